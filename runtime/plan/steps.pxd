cimport cython
from ...comms.geometry.views cimport are_alike
from .actions cimport Action
from .bind cimport Binding, Variant

cdef object timeline, BY_KERNEL

@cython.locals(place=Py_ssize_t)
cdef list _picked(list items, list places)
@cython.locals(number=Py_ssize_t)
cdef bint _are(list items, list places, list expected) except -1

@cython.final
cdef class Frame:
    cdef public list views, constants, layouts, buffers
    cdef public object way, shared_layout, spared, taken, steps
    cdef public long done, covered

@cython.final
cdef class Stored:
    cdef readonly object view, dtype, layout, buffer

cdef class Step:
    cdef public list ops, released
    cdef public str kind
    cpdef run(self, state, Frame frame)

cdef class Fused(Step):
    cdef public Variant variant
    cdef public object whole
    cdef public list slots, views, constants
    cdef public bint follows
    cdef Binding _last
    cdef object _last_way
    cdef tuple _last_views
    cdef list _last_layouts
    @cython.locals(number=Py_ssize_t)
    cpdef keep_results(self, Frame frame, Binding binding, list own)
    cpdef Binding bind(self, Frame frame, tuple views, way)
    @cython.locals(binding=Binding)
    cdef Binding _ready(self, state, Frame frame, tuple views, way)
    @cython.locals(binding=Binding, compiled=Binding, views=tuple, number=Py_ssize_t, own=list, action=Action)
    cpdef run(self, state, Frame frame)

cdef class Call(Step):
    cdef public object op, dtypes
    cdef list _results, _reads
    cdef Py_ssize_t _arguments
    @cython.locals(result=Stored)
    cpdef run(self, state, Frame frame)

@cython.locals(step=Step, buffers=list, batch=list, slot=Py_ssize_t)
cpdef run_steps(state, Frame frame, origins, report)
