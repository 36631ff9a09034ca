cdef list _waiting
cdef tuple _SIGNALS
cdef object _acquire, _release
cpdef take()
cpdef give()
