cimport cython
from ..comms.geometry.views cimport View
from ..runtime.graph cimport record
from ..runtime.graph.bases cimport Base
from .cotangents cimport Cotangents, Scaled
from .entries cimport Entry, Read, Value
from .points cimport Points
from .tape cimport Tape

cdef object DEFINE, REDUCE, UPDATE, WRITE
cdef dict _SIGNS

@cython.final
cdef class Backward:
    cdef Tape _tape
    cdef readonly Cotangents cotangents
    @cython.locals(position=long, entry=Entry, value=Value)
    cpdef walk(self, long start, long stop)
    @cython.locals(read=Read)
    cdef _apply(self, Entry entry)
    cdef Points _value(self, Entry entry, long place)
    @cython.locals(amount=Scaled, read=Read)
    cdef _define(self, Entry entry)
    cdef Scaled _through(self, Entry entry, slope, Scaled amount, dict values)
