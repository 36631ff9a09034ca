from .. cimport elementwise, handle, traps
from ..handle cimport Handle

cdef object NumpyArray
cdef tuple _OTHER_SCALARS
cdef dict _ARRAYS_BY_TYPE

cdef bint _is_numpy_array(value) except -1
cdef bint _is_numpys(value) except -1
cpdef bint is_unusual(value) except -1
cdef bint _any_unusual(tuple arguments, dict options) except -1
cdef bint _is_number(value) noexcept
cdef bint _are_plain(tuple arguments) except -1
cpdef operate(Handle array, function, name, left, right)
