cimport cython

cdef object INT64, UINT64, counters, timeline

@cython.final
cdef class Pointer:
    cdef readonly object address, dtype

cdef _type_of(value)
