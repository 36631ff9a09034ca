cimport cython
from .bases cimport Base, Gate
from .window cimport Window

cdef Gate gate
cdef Window window

@cython.final
@cython.freelist(16)
cdef class Scalar:
    cdef public object dtype, operator, operands, reader, _value
    cdef public Base base
    cdef public long size
    cpdef value(self)
