cimport cython
from ..comms.geometry.views cimport View
from ..runtime.graph.bases cimport Base, Gate
from . cimport native, numbers

cdef Gate gate
cdef dict OURS, PLAIN, CPP_TYPES
cdef object _array_class, _scalar_class, NumpyArray, REPLICATED
cdef Base _NOWHERE
cdef long CLOSED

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
    @cython.locals(result=Handle)
    cpdef _viewing(self, host)
    cdef _find_host(self)
    @cython.locals(base=Base)
    cpdef bint _has_host(self) except -1

cpdef done()
cpdef bint is_open() except -1
cpdef bint is_array(value) except -1
cpdef bint is_small(Handle array) except -1
@cython.locals(array=Handle)
cpdef over(Base base, View view, bint writeable)
@cython.locals(array=Handle)
cpdef over_scalar(value)
cpdef View view_of(Handle array)
@cython.locals(head=Base, array=Handle)
cpdef wrap(result)
@cython.locals(array=Handle)
cpdef hosted(value)
@cython.locals(array=Handle, arrays=list)
cpdef bint ready(operands, Handle target, bint may_join) except -1
@cython.locals(axis=Py_ssize_t, shape=tuple, extents=list)
cpdef broadcast_size(operands)
@cython.locals(array=Handle)
cpdef bint is_large(operand) except -1
cpdef writable_host(Handle array)
