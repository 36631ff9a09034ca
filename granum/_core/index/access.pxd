cimport cython
from ...comms.geometry.views cimport View
from ...kernels.policy cimport Limits
from .. cimport elementwise, handle, numbers
from ..handle cimport Handle
from ..small cimport door, subscripts
from ..small.shortcuts cimport surfaced
from . cimport basic

cdef Limits limits
cdef dict OURS, PLAIN

@cython.locals(view=View, items=tuple)
cpdef get(Handle array, index)
@cython.locals(element=Handle, waits=bint)
cdef _element(Handle array, View view)
cdef bint _may_wait(base, View view, frame) except -1
@cython.locals(view=View, items=tuple, is_element=bint)
cpdef put(Handle array, index, value)
cdef bint _is_there(Handle value, base, View view) noexcept
cdef _as_stored(value, Handle array, index)
