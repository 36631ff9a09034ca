cimport cython
from ...comms.geometry.views cimport View
from ..plan.steps cimport Frame
from . cimport turns
from .bases cimport Base, Gate
from .trie cimport Node, Trie, constant_code, read_code

cdef Gate gate
cdef Trie trie
cdef long BUSY, CLOSED, _LIST_ALONE
cdef object timeline, getrefcount

@cython.final
cdef class Window:
    cdef public object leftover, _trace
    cdef public Node node
    cdef public dict slots, views, heads
    cdef public list constants, origins
    cdef public long fingerprint, held_bytes, joined, largest
    cdef long _next_look
    cpdef clear(self)
    @cython.locals(front=Node)
    cdef _flush_if_full(self)
    @cython.locals(head=Base)
    cpdef long slot(self, Base base, bint written) except -1
    cdef long number(self, View view) except -1
    cpdef append(self, kind, operator, Base target, View view, operands, detail)
    @cython.locals(codes=list, base=Base, read=View, own=long, points=long, code=long)
    cdef _append(self, kind, operator, Base target, View view, operands, detail)
    @cython.locals(base=Base, read=View)
    cdef _add_to_mark(self, operator, Base target, View view, operands)
    @cython.locals(node=Node, slots=dict, bases=list, frame=Frame, base=Base, b=Base, later=Node)
    cdef _flush(self, Base spared, Node front)
    @cython.locals(base=Base, busy=bint)
    cdef _release(self, list bases)
    @cython.locals(node=Node)
    cdef _record_again(self, list nodes, Frame frame, list bases, origins)

@cython.locals(slot=Py_ssize_t)
cdef _let_go(list bases)
cdef long _holders(list items, Py_ssize_t place) except -1
@cython.locals(base=Base, one_rank=bint, fields=tuple)
cpdef tuple describe(dict slots, list layouts)
