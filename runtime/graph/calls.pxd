from ...comms.geometry.views cimport View
from . cimport flush
from .bases cimport Base
from .window cimport Window

cdef Window window
cdef object CALL, UPDATE, REPLICATED

cpdef tuple _untangled(Base base, View view)
