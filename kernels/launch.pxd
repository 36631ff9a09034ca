cimport cython

cdef object INT64, UINT64, counters, timeline

@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Pointer:
    cdef readonly object address, dtype

cdef _type_of(value)
