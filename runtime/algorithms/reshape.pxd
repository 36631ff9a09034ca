cimport cython
from ...comms.geometry.views cimport View
from ...kernels.policy cimport Limits
from ..graph cimport calls
from ..graph.bases cimport Base

cdef Limits limits
cdef object REPLICATED

@cython.locals(copy=Base)
cpdef Base copied(Base base, View view, shape)
cdef bint _has_strides(View view, strides) except -1
@cython.locals(view=View, points=View)
cpdef tuple strided(Base base, offset, shape, strides)
cdef bint _is_whole(Base base) except -1
cpdef tuple linked(Base base, View view, shape, steps)
