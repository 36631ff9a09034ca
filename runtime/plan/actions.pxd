cimport cython
from ...comms.geometry.views cimport View
from ...kernels.spaces.memory cimport Buffer, Pool

cdef object stamps

@cython.locals(number=Py_ssize_t, view=View, entries=list, buffer=Buffer, size=long, place=Py_ssize_t)
cdef list _addresses(Buffer scratch, list buffers, list slots, list firsts, views)

cdef class Action:
    cpdef run(self, state, list buffers, constants, views)

cdef class Compute(Action):
    cdef public list slots, allocations, donations, written, firsts, constants, interior, boundary
    cdef public object table, scratch_bytes, sends, receives, packs, piece
    cdef public bint reduces
    @cython.locals(other=Compute)
    cpdef Compute with_allocations(self, list allocations)
    @cython.locals(pool=Pool)
    cpdef run(self, state, list buffers, constants, views)
    cpdef allocate(self, Pool pool, list buffers)
    @cython.locals(entries=list)
    cpdef bytes filled_table(self, scratch, list buffers, constants, views)
    cpdef hand_over(self, list buffers)
