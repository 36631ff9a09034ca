cimport cython
from ..comms.geometry.views cimport View
from ..runtime.graph.bases cimport Base

@cython.final
cdef class Value:
    cdef public object shape, dtype
    cdef public long born, memory, last_read
    cdef public bint active, fixed, needed
    cdef public Base base
    cpdef long nbytes(self) except -1

@cython.final
cdef class Read:
    cdef public Value value
    cdef public View view
    cdef public bint settles

@cython.final
cdef class Entry:
    cdef public object kind, operator, detail, results, rule, needs
    cdef public View view
    cdef public list operands
    cdef public Value previous
    cpdef list inputs(self)
