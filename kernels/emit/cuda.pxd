cimport cython

cdef bint _is_light(body) except -1
cdef long _depth(body) except -1
@cython.locals(depth=long)
cpdef tile(body, loops, tuple shape, serial)
