cimport cython

cdef class Buffer:
    cdef public object address, nbytes, owner, stamp
    cdef public bint exposed

@cython.final
cdef class _Lease(Buffer):
    cdef public object pool
