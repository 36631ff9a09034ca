cimport cython
from ..comms.geometry.views cimport View, select
from ..runtime.graph.bases cimport Gate
from . cimport handle
from .handle cimport Handle

cdef Gate gate

@cython.locals(key=list)
cdef tuple _hashable(index)
cdef bint _is_plain(bound) except -1
@cython.locals(shape=tuple, axis=Py_ssize_t, items=list, gap=Py_ssize_t, indexed=Py_ssize_t)
cdef View _selected(View view, tuple key)
@cython.locals(view=View, key=tuple)
cpdef get(Handle array, index)
@cython.locals(view=View, key=tuple)
cpdef put(Handle array, index, value)
