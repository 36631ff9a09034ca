from ..runtime.graph.bases cimport Gate
from . cimport handle, native, numbers
from .handle cimport Handle

cdef Gate gate
cdef object NumpyArray
cdef frozenset _INTEGERS, _NUMBERS

cpdef get(Handle array, index)
cpdef put(Handle array, index, value)
cpdef bint put_at_once(Handle array, value) except -1
cdef bint _store(Handle array, index, value) except -1
cdef bint _is_integer(item) except -1
cdef bint _is_basic(index) except -1
cdef bint _selects_little(host, index) except -1
cdef bint _is_flat_list(value) except -1
cdef _selection_size(Handle array, tuple items)
cdef _host_index(Handle array, index, value, Handle target)
cdef _take(Handle array, index)
cdef bint _scatter(Handle array, index, value) except -1
