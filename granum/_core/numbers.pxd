from . cimport native

cdef object _bool, _NUMPYS_TRUE, _NUMPYS_FALSE, _TRUE, _FALSE
cpdef plain(number)
cpdef ours(value)
