cimport cython
from ...comms.geometry.views cimport View

@cython.locals(number=Py_ssize_t, view=View, entries=list)
cdef list _addresses(scratch, list buffers, list slots, list firsts, views)

cdef class Action:
    cpdef run(self, state, list buffers, constants, views)

cdef class Compute(Action):
    cdef public list slots, allocations, donations, written, firsts, constants, interior, boundary
    cdef public object table, scratch_bytes, sends, receives, packs
    cdef public bint reduces
    @cython.locals(other=Compute)
    cpdef Compute with_allocations(self, list allocations)
    @cython.locals(entries=list)
    cpdef run(self, state, list buffers, constants, views)
