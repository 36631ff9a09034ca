cimport cython
from ...kernels.policy cimport Limits
from .bases cimport Base

cdef Limits limits

@cython.final
cdef class Scalar:
    cdef public object dtype, operator, operands, reader, _value
    cdef public Base base
    cdef public long size
    cpdef value(self)
