cimport cython
from .actions cimport Action
from .bind cimport Binding

@cython.locals(place=Py_ssize_t)
cdef list _picked(list items, list places)
@cython.locals(number=Py_ssize_t)
cdef bint _are(list items, list places, expected) except -1

@cython.final
cdef class Frame:
    cdef public list views, constants, layouts, buffers
    cdef public object way, shared_layout, spared, steps
    cdef public long done, covered

cdef class Step:
    cdef public list ops, released
    cdef public str kind
    cpdef run(self, state, Frame frame, rest)

cdef class Fused(Step):
    cdef public object variant, whole
    cdef public list slots, views, constants
    cdef public bint follows
    cdef tuple _last
    @cython.locals(binding=Binding, own=list, action=Action)
    cpdef run(self, state, Frame frame, rest)

@cython.locals(step=Step, buffers=list, batch=list)
cpdef run_steps(steps, state, Frame frame, origins)
