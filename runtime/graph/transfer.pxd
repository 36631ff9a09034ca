cimport cython
from ...kernels.policy cimport Limits
from . cimport record, turns
from .bases cimport Base, allocate
from .window cimport Window

cdef Limits limits
cdef Window window

@cython.locals(base=Base)
cpdef Base upload(values, dtype, layout=*)
