cimport cython
from ...comms.geometry.views cimport View, may_overlap
from . cimport turns
from .bases cimport Base, Gate
from .scalars cimport Scalar
from .window cimport Window

cdef Gate gate
cdef Window window
cdef object FLOAT64, DEFINE, WRITE

@cython.locals(base=Base, shared=bint, number=long, prepared=list)
cdef _record(kind, operator, Base target, View view, operands, detail)
@cython.locals(number=Scalar)
cdef _scalar_operand(operand, dtype, View view)
cpdef Base define(operator, View view, operands, layout=*)
cpdef Base copy(Base base, View view, layout=*)
@cython.locals(head=Base)
cpdef write(Base base, View view, source)
cdef bint _may_share(Base source, Base target) except -1
cdef bint _lie_apart(Base source, View read, Base target, View written) except -1
@cython.locals(result=Base)
cpdef reduce_to_scalar(operator, Base base, View view)
@cython.locals(size=long, operand=Scalar, formula=Scalar, on_host=bint)
cpdef Scalar combine(operator, operands)
