from ..runtime.graph cimport transfer
from . cimport orders, traps
from .forms cimport dtype_of_values
from .handle cimport from_base, is_any_scalar, is_array, is_ours, is_subclass, over_scalar

cdef frozenset _NUMBERS, _AS_THEY_ARE, _SCALAR_TYPES

cpdef bint holds_arrays(value) except -1
