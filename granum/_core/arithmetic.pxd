cimport cython
from ..runtime.graph.bases cimport Gate
from . cimport handle, native

cdef Gate gate
cdef object NumpyArray

@cython.locals(few=Py_ssize_t, many=Py_ssize_t)
cdef bint _fits(first, second) except -1
cpdef elementwise(function, left, right)
@cython.locals(few=Py_ssize_t, many=Py_ssize_t)
cpdef product(left, right)
cpdef unary(function, operand)
