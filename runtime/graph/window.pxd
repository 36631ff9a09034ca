cimport cython
from ...comms.geometry.views cimport View
from ...kernels.policy cimport Limits
from .bases cimport Base
from .trie cimport Node, constant_code, read_code

cdef Limits limits
cdef Node root
cdef long MOST_HELD

@cython.final
cdef class Window:
    cdef public object trace
    cdef public Node node
    cdef public dict slots, numbers, heads
    cdef public list bases, views, constants, origins
    cdef public long fingerprint, held_bytes, from_numpy, joined, largest, next_look
    cpdef clear(self)
    cpdef bint is_recording(self) except -1
    @cython.locals(head=Base)
    cpdef long slot(self, Base base, bint written) except -1
    cdef long number(self, View view) except -1
    @cython.locals(codes=list, base=Base, read=View, own=long, points=long, code=long)
    cpdef add(self, kind, operator, Base target, View view, operands, detail)
    @cython.locals(node=Node)
    cpdef add_again(self, list nodes, list bases, list views, list constants)
    @cython.locals(base=Base, read=View)
    cpdef mark(self, kind, operator, Base target, View view, operands)
    @cython.locals(base=Base, fields=tuple)
    cpdef tuple describe(self, list layouts)
