from ..runtime.graph cimport transfer
from . cimport orders, traps
from .handle cimport from_base, is_array, is_subclass, over_scalar

cdef frozenset _NUMBERS, _AS_THEY_ARE, _SCALAR_TYPES

cpdef bint holds_arrays(value) except -1
