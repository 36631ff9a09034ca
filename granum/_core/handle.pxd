cimport cython
from ..comms.geometry.views cimport View
from ..kernels.policy cimport Limits
from ..runtime.graph.bases cimport Base
from . cimport native

cdef Limits limits
cdef object _array_class, _scalar_class, _compiled_class, NumpyArray, REPLICATED
cdef Base _NOWHERE

cdef class Handle:
    cdef public object _host, _lazy
    cdef public Base _head
    cdef Base _known_base
    cdef View _known_view
    cdef long _epoch, _size
    cdef public bint _writeable
    cdef object __weakref__
    cpdef _point_at(self, Base base, View view)
    cpdef _hold(self, lazy)
    cdef _resolve(self)
    cdef _settle(self)
    cpdef _extents(self)
    cpdef _viewing(self, host)
    cdef _find_host(self)
    @cython.locals(base=Base)
    cpdef bint _has_host(self) except -1

cpdef bint is_array(value) noexcept
cpdef bint is_scalar(value) noexcept
cpdef bint is_subclass(value) noexcept
cpdef bint is_ours(value) except -1
cpdef bint is_any_scalar(value) except -1
cpdef blank(kind)
@cython.locals(other=Handle)
cpdef as_class(Handle array, kind)
@cython.locals(array=Handle)
cpdef over(Base base, View view, bint writeable=*)
@cython.locals(array=Handle)
cpdef over_host(Base head, Base base, long epoch, host, bint writeable)
@cython.locals(array=Handle)
cpdef over_selection(selection)
@cython.locals(array=Handle)
cpdef over_scalar(value)
cpdef from_base(Base base)
cpdef View view_of(Handle array)
