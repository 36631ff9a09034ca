cimport cython
from ...kernels.policy cimport Limits
from .. cimport handle, native, numbers
from ..handle cimport Handle
from . cimport arithmetic, door

cdef Limits limits
cdef object NumpyArray
cdef dict CPP_TYPES
cdef frozenset _SETTINGS
cdef long MOST_OPERANDS

cpdef surfaced(result)
cpdef count(operand)

@cython.final
cdef class _Operands:
    cdef long largest, room, pairs
    cdef list arrays
    cdef bint refused, waiting, read_only
    cdef begin(self, long largest, bint read_only)
    @cython.locals(array=Handle)
    cdef convert(self, value)
    cdef _count(self, long size)
    @cython.locals(array=Handle)
    cdef result(self, found)
    @cython.locals(view=Handle)
    cdef _view(self, Handle array, found)

cdef class Shortcut:
    cdef object _numpys, _method, _estimate
    cdef long _reach, _out_place
    cdef bint _may_join, _pairwise, _read_only
    @cython.locals(operands=_Operands)
    cpdef attempt(self, tuple arguments, dict options)
    cdef bint _is_only_target(self, Handle out, tuple arguments) except -1

cdef class ElementwiseShortcut(Shortcut):
    cdef long _inputs
