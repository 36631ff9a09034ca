cimport cython
from ...comms.geometry.views cimport View, may_overlap

@cython.final
cdef class Facts:
    cdef object _views
    cdef dict _overlaps, _sizes
    cpdef bint overlap(self, first, second) except -1
