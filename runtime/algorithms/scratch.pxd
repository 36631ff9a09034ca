cimport cython
from ...comms.geometry.views cimport View
from ...kernels.launch cimport Pointer
from ...kernels.policy cimport Limits
from ..graph.bases cimport Base
from ..graph.record cimport laid_out

cdef Limits limits
cdef dict _WORDS

@cython.final
cdef class Room:
    cdef object _buffer
    cdef readonly Pointer pointer

cpdef Base in_a_row(Base base, View view, layout)
cpdef Pointer pointer(Base base)
cpdef Pointer words_of(Base base)
cpdef Pointer advanced(Pointer elements, count)
