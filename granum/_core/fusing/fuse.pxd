cimport cython
from ...runtime.graph cimport turns
from ...runtime.graph.bases cimport Base
from ...runtime.graph.replay cimport Replay
from .. cimport handle
from ..handle cimport Handle

@cython.final
cdef class _Call:
    cdef public list key, arrays, numbers, containers

@cython.final
cdef class _Recording:
    cdef public object arithmetic
    cdef Replay replay
    cdef object _captures, _build, _updates
    cdef values_for(self, _Call call, list bases)
    cdef run(self, _Call call, list bases, values)

@cython.locals(array=Handle)
cdef _flatten(values, _Call call)
@cython.locals(call=_Call, array=Handle, base=Base, bases=list, candidate=_Recording, new=_Recording)
cdef tuple _replay(function, dict known, given)
