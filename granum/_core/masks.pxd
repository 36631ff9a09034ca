cimport cython
from ..comms.geometry.views cimport View
from ..kernels.policy cimport Limits
from ..runtime.graph cimport flush, origins, readers, record
from ..runtime.graph.bases cimport Base
from ..runtime.graph.window cimport Window
from . cimport traps
from .handle cimport Handle, from_base, is_array, over_selection, view_of

cdef Limits limits
cdef Window window

cdef long _share(Handle array) except -1
cdef bint _sifts() except -1
cdef _known_mask(Handle marks)

@cython.final
cdef class _Selection:
    cdef readonly object mask, dtype
    cdef public Handle values, source
    cdef readonly long number, last_used
    cdef long _version
    cpdef use(self)
    cpdef bint can_borrow(self) except -1

@cython.final
cdef class _WithoutCopies:
    cdef list _selections

@cython.final
cdef class _Ledger:
    cdef public long made
    cdef public set unused
    cdef public list _large
    cdef long _picks, _derived, _flushes
    @cython.locals(most=long, waiting=long)
    cpdef make_room(self, nbytes, bint is_pick)
    @cython.locals(array=Handle, selection=_Selection, references=list)
    cdef _shrink(self, long idle)
    cpdef enter(self, mask, values, source=*)

@cython.locals(array=Handle)
cdef bint _is_lazy(value) except -1
cdef _common_mask(operands)
cdef _everywhere(operand)
