cimport cython
from ...comms.geometry.views cimport View, are_alike, mix
from ...kernels.axes cimport pattern
from ...kernels.lower cimport Resizable
from ...kernels.policy cimport Limits
from .actions cimport Compute

cdef Limits limits
cdef object REPLICATED, Read, Total, counters, timeline, BY_KERNEL
cdef long _MOST_RESIZED

@cython.final
cdef class Binding:
    cdef public list actions, results, spare_slots, missing
    cdef public bint spares_operand, local

@cython.final
cdef class _Local:
    cdef object _formula, _signature, _body
    cdef list _arrays, _constants, _allocated, _results, _itemsizes
    cdef dict _entries, _bindings, _resizable
    cdef Compute _model
    cdef bint _spares, _has_work
    @cython.locals(known=tuple)
    cdef Binding find(self, tuple views, code)
    @cython.locals(points=View, view=View, step=Compute, resized=bint)
    cdef Binding bind(self, tuple views, code, way)
    @cython.locals(points=View, earlier=Resizable)
    cdef bint _lower(self, Compute step, tuple views, list strides, way) except -1

@cython.final
cdef class Variant:
    cdef public object formula
    cdef object _stored, _spared, _recipe, _offers
    cdef dict _bindings
    cdef _Local _local
    cpdef Binding bind(self, tuple views, tuple layouts, layout, way)

@cython.locals(view=View)
cdef bint _is_local(tuple views, tuple layouts) except -1
@cython.locals(view=View, code=long)
cdef long _hash_of_forms(tuple views) except -1
