cimport cython

@cython.locals(facts=list, axis=long, other=long, own=tuple, stride=long, rival=long)
cpdef tuple pattern(tuple shape, list strides, long guide)
@cython.locals(extent=long, slow=long, fast=long, own=tuple)
cdef bint _joins(tuple shape, list strides, long outer, long inner) except -1
