from . cimport arithmetic, handle, subscripts
from .handle cimport Handle

cdef object operator

cdef class Operators(Handle):
    pass

cdef _operate(Handle array, function, name, left, right)
cdef _operate_alone(Handle array, function, name)
cdef _operate_in_place(Handle array, function, name, other)
