from ...kernels.policy cimport Limits
from .. cimport handle, native, numbers
from ..handle cimport Handle
from . cimport door

cdef Limits limits
cdef object NumpyArray
cdef frozenset _INTEGERS, _NUMBERS

cpdef read(Handle array, index)
cpdef bint assign(Handle array, index, value) except -1
cpdef bint fill(Handle array, value, index) except -1
cdef _write(Handle array, index, source, bint may_overlap)
cdef bint _is_integer(item) except -1
cdef bint _is_basic(index) except -1
cdef bint _selects_little(host, index) except -1
cdef bint _is_flat_list(value) except -1
cdef _selection_size(Handle array, tuple items)
cdef _host_index(Handle array, index, value, Handle target)
cdef _take(Handle array, index)
cdef bint _scatter(Handle array, index, value) except -1
