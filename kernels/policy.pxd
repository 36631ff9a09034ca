cimport cython

@cython.final
cdef class Limits:
    cdef public long at_once, by_numpy, moving, sharded_from, whole_max, blocks_from, worth_a_flush
    cdef public long pending_scalars, stored_selections
    cdef public bint alone, counts_selections, asynchronous, paged, watched
    cdef public object recorder
