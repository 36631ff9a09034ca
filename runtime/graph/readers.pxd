cimport cython
from ...comms.geometry.views cimport View
from ...kernels.policy cimport Limits
from .bases cimport Base
from .window cimport Window

cdef Limits limits
cdef Window window
cdef long BUSY

@cython.locals(head=Base)
cpdef before_write(Base base, View view, bint recorded)
cpdef before_read(Base base)
cpdef after_write(Base base, View view)
@cython.locals(head=Base)
cpdef dict findings(Base base)
