cimport cython
from ..comms.geometry.views cimport View
from ..runtime.graph cimport record
from ..runtime.graph.bases cimport Base
from .entries cimport Value
from .points cimport Points

@cython.final
cdef class Scaled:
    cdef readonly Points points
    cdef readonly double scale
    cpdef Points product(self)

@cython.final
cdef class _Term:
    cdef readonly View view
    cdef readonly Scaled amount

@cython.locals(amount=Scaled, other=Scaled)
cdef Scaled _summed(list amounts)
cdef bint _is_sweep(View view) except -1

@cython.final
cdef class Cotangents:
    cdef dict _arrays, _terms, _pads
    cpdef bint has(self, Value value) except -1
    cpdef add(self, Value value, View view, Scaled amount)
    cpdef Scaled take(self, Value value)
    cpdef settle(self, Value value)
    cpdef Base array(self, Value value)
    cdef Base _own_array(self, Value value)
    cdef _add_to_array(self, Value value, View view, Scaled amount)
    @cython.locals(term=_Term, view=View)
    cdef list _spread(self, Value value, terms)
    @cython.locals(amount=Scaled, view=View, points=Points, pad=Points, total=Scaled)
    cdef list _gathered(self, Value value, stencil)
