from . cimport native

cdef object _bool, _NUMPYS_TRUE, _NUMPYS_FALSE, _TRUE, _FALSE
cdef dict _OPERATORS, _ours, _plain
cpdef operate(name, left, right)
cpdef plain(number)
cpdef ours(value)
