cimport cython
from ..plan.steps cimport Frame
from . cimport readers, turns
from .bases cimport Base
from .trie cimport Node

@cython.final
cdef class Results:
    cdef Replay _replay
    cdef Frame _frame
    cdef dict _bases
    @cython.locals(base=Base)
    cpdef Base base(self, slot)

@cython.final
cdef class Replay:
    cdef public object forms, derived, fingerprint, can_fail
    cdef Node _node
    cdef list _views, _constants, _origins, _readings, _parameters, _layouts, _heads, _results, _conditions
    cdef dict _captured, _kinships
    cdef tuple _described, _live
    cdef set _written
    @cython.locals(base=Base)
    cpdef bint fits(self, list arguments) except -1
    @cython.locals(base=Base)
    cdef _slots(self, dict given)
    @cython.locals(base=Base, frame=Frame, given=dict, exposed=bint)
    cpdef Results run(self, list arguments, values)
