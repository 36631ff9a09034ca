cimport cython

cdef object _ALIGNMENT

cdef class Buffer:
    cdef public object address, nbytes, owner, stamp
    cdef public bint exposed

@cython.final
cdef class _Lease(Buffer):
    cdef public Pool pool
    cdef object used

cpdef address_of_bytes(bytes data)
cpdef size_class(nbytes)

@cython.final
cdef class Pool:
    cdef public dict free
    cdef public object in_use, held
    cdef public object _allocate
    cdef object _before_freeing, _sizes, _reserve, _unused_reserve
    @cython.locals(blocks=list)
    cpdef Buffer take(self, nbytes)
