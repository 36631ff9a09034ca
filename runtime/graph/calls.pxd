cimport cython
from ...comms.geometry.views cimport View
from . cimport flush, record
from .bases cimport Base
from .window cimport Window

cdef Window window
cdef object CALL, UPDATE, REPLICATED

cpdef tuple _untangled(Base base, View view)
@cython.locals(operands=list, target=Base)
cdef _record_call(algorithm, list bases, given, tuple arguments)
@cython.locals(child=Base)
cpdef Base alias(Base base, shape, dtype, layout_for)
