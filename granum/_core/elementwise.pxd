cimport cython
from ..comms.geometry.views cimport View
from ..runtime.graph cimport record
from ..runtime.graph.bases cimport Base
from . cimport handle
from .handle cimport Handle

cdef frozenset _WEAK
cdef dict PLAIN

cpdef kind_of_number(value)
cpdef bint is_weak(value) except -1
@cython.locals(array=Handle, view=View, points=View, base=Base, position=Py_ssize_t, alike=bint)
cdef _apply(name, tuple inputs)
@cython.locals(view=View, base=Base)
cpdef assign(target, value)
