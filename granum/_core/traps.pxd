cimport cython

cdef object _numpys_state
cdef tuple _last

@cython.locals(last=tuple)
cpdef bint are_set() except -1
