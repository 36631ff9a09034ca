cimport cython
from ...comms.geometry.views cimport View
from ...kernels.policy cimport Limits
from . cimport turns
from .bases cimport Base
from .window cimport Window

cdef Limits limits
cdef Window window

cdef bint _is_large_and_spread(Base base) except -1
cdef bint _is_sharded(Base base) except -1
cdef _credit(Base head)
@cython.locals(head=Base)
cpdef bint charge(kind, Base target, View view, operands) except -1
