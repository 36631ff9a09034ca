cimport cython
from ...kernels.policy cimport Limits
from ...runtime.graph cimport readers, turns
from ...runtime.graph.bases cimport Base
from .. cimport handle, native, numbers
from ..handle cimport Handle

cdef Limits limits
cdef dict OURS, PLAIN, CPP_TYPES
cdef object NumpyArray
cdef long CLOSED, _calls

cpdef done()
cpdef bint is_open() except -1
cpdef bint is_small(Handle array) except -1
@cython.locals(array=Handle)
cpdef bint is_large(operand) except -1
@cython.locals(head=Base)
cpdef wrap(result)
@cython.locals(array=Handle)
cpdef hosted(value)
@cython.locals(array=Handle, arrays=list)
cpdef bint ready(operands, Handle target, bint may_join) except -1
cpdef bint may_write(Handle array) except -1
cpdef unlock(Handle array)
cpdef lock(host)
cpdef bint store_element(Handle array, index, value) except -1
@cython.locals(axis=Py_ssize_t, shape=tuple, extents=list)
cpdef broadcast_size(operands)
