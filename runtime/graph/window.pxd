cimport cython
from ...comms.geometry.views cimport View
from ..plan.steps cimport Frame
from . cimport turns
from .bases cimport Base, Gate
from .trie cimport Node, Trie

cdef Gate gate
cdef Trie trie
cdef long BUSY, CLOSED

@cython.final
cdef class Window:
    cdef public object leftover, _trace
    cdef public Node node
    cdef public dict slots, views, heads
    cdef public list constants, origins
    cdef public long fingerprint, held_bytes, joined
    cpdef clear(self)
    @cython.locals(head=Base)
    cpdef slot(self, Base base, bint written)
    cdef number(self, View view)
    cpdef append(self, kind, operator, Base target, View view, operands, detail)
    cdef _append(self, kind, operator, Base target, View view, operands, detail)
    @cython.locals(base=Base, read=View)
    cdef _add_to_mark(self, operator, Base target, View view, operands)
    @cython.locals(node=Node, slots=dict, bases=list, frame=Frame, base=Base, b=Base)
    cdef _flush(self, Base spared, Node front)
    @cython.locals(base=Base, busy=bint)
    cdef _release(self, list bases)

cdef list ops_between(Node front, Node node)
@cython.locals(base=Base, one_rank=bint)
cpdef tuple describe(dict slots, list layouts)
