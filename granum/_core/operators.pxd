from . cimport elementwise, handle
from .handle cimport Handle
from .index cimport access
from .ordinary cimport dispatch
from .small cimport arithmetic, door

cdef object operator

cdef class Operators(Handle):
    pass

cdef _operate(Handle array, function, name, left, right)
cdef _operate_alone(Handle array, function, name)
cdef _operate_in_place(Handle array, function, name, other)
