cdef list _waiting
cdef tuple _SIGNALS
cdef long _owner, _depth, _queued
cdef object _gate
cdef bint _is_shut
cpdef take()
cpdef give()
cpdef bint is_mine() noexcept
cpdef _enter()
cdef _wait_at_gate()
cpdef _leave()
