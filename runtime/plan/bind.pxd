cimport cython
from ...comms.geometry.views cimport View
from .actions cimport Compute

@cython.final
cdef class Binding:
    cdef public list actions, results, spare_slots, missing
    cdef public bint spares_operand, resized

@cython.locals(view=View)
cdef bint _is_local(tuple views, tuple layouts) except -1
