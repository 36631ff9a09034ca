cimport cython
from ...comms.geometry.views cimport View
from ...kernels.policy cimport Limits
from ..plan.steps cimport Frame
from . cimport agreement, turns
from .bases cimport Base
from .trie cimport Node
from .window cimport Window

cdef Limits limits
cdef Window window
cdef long CLOSED, _LIST_ALONE, _LONGEST, _SHORTEST
cdef object timeline, getrefcount

cpdef queue(kind, operator, Base target, View view, operands, detail)
@cython.locals(front=Node)
cdef _flush_if_full()
cpdef bint is_pending() except -1
cpdef flush(reason=*, Base spared=*)
cpdef forbid_replay(action)
cdef _flush(reason, Base spared, Node front)
@cython.locals(end=Node, bases=list, frame=Frame, b=Base, later=Node, heads=dict)
cdef _run(Base spared, Node front)
@cython.locals(base=Base)
cdef dict _weak_heads(list bases)
cdef list _memories(list bases, dict heads)
@cython.locals(head=Base, busy=bint)
cdef _release(list heads)
@cython.locals(slot=Py_ssize_t)
cdef _let_go(list bases)
cdef long _holders(list items, Py_ssize_t place) except -1
