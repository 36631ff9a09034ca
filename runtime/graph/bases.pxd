cimport cython
from ...kernels.policy cimport Limits

cdef Limits limits

@cython.final
cdef class Base:
    cdef public object shape, dtype, layout, buffer, mirror, values, members, writes, findings
    cdef public Base parent, family
    cdef public long epoch, readable, writable, version, serial, touches, credit, digest, digested
    cdef public bint pinned, kept_whole, spread
    cdef object __weakref__
    cpdef begin_as(self, values)
    cpdef Base head(self)
    @cython.locals(head=Base)
    cpdef join(self, Base relative)
    cpdef set hold_whole(self)
    cpdef hold(self, bint written)
    cpdef release(self)
    cpdef on_host(self, view)

cpdef check_room(shape, dtype)
cdef _check_bytes(state, shape, dtype, nbytes)
cpdef Base allocate(shape, dtype, layout=*)
