cimport cython
from ...runtime.graph cimport turns
from ...runtime.graph.bases cimport Base
from ...runtime.graph.replay cimport Replay
from .. cimport handle, traps
from ..handle cimport Handle
from .guards cimport Guards

@cython.final
cdef class _Call:
    cdef public list key, arrays, numbers, containers, objects, bases
    cdef public str obstacle

@cython.final
cdef class _Recording:
    cdef public object arithmetic
    cdef public str obstacle
    cdef public bint branches, lasting
    cdef Replay _replay
    cdef Guards _guards
    cdef object _build
    cdef list _updates, _identities
    cdef public list objects
    cdef set _reached
    cdef bint _compares_identity
    cdef values_for(self, _Call call)
    cdef run(self, _Call call, values)

@cython.final
cdef class _Fused:
    cdef object _function
    cdef object __weakref__
    cdef public dict _known
    cdef list _owning
    cdef str _obstacle
    cdef int _misses
    cdef bint _first, _votes
    @cython.locals(array=Handle, base=Base, candidate=_Recording)
    cdef tuple _find(self, _Call call, given)
    @cython.locals(call=_Call, found=_Recording, outcome=int)
    cpdef attempt(self, given)

cdef _key_of(value)
@cython.locals(array=Handle)
cdef _flatten(values, _Call call)
