cimport cython
from ...comms.geometry.views cimport View
from . cimport turns
from .bases cimport Base, Gate
from .window cimport Window

cdef Gate gate
cdef Window window

@cython.locals(base=Base, shared=bint, number=long, prepared=list)
cdef _record(kind, operator, Base target, View view, operands, detail)
cdef _scalar_operand(operand, dtype, shape)
cpdef Base define(operator, View view, operands, layout=*)
cpdef Base copy(Base base, View view, layout=*)
@cython.locals(head=Base)
cpdef write(Base base, View view, source)
cdef bint _may_share(Base source, Base target) except -1
