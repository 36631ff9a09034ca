cimport cython
from ...kernels.policy cimport Limits
from .. cimport handle, native
from ..handle cimport Handle
from . cimport door

cdef Limits limits
cdef object NumpyArray

@cython.locals(few=Py_ssize_t, many=Py_ssize_t)
cdef bint _fits(first, second) except -1
cpdef elementwise(function, left, right)
@cython.locals(few=Py_ssize_t, many=Py_ssize_t)
cpdef product(left, right)
cpdef unary(function, operand)
cpdef in_place(function, Handle array, other)
