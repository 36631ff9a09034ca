cimport cython
from ...comms.geometry.views cimport View, may_overlap
from ...kernels.policy cimport Limits
from . cimport flush, readers, turns
from .bases cimport Base, allocate
from .scalars cimport Scalar
from .window cimport Window

cdef Limits limits
cdef Window window
cdef object FLOAT64, DEFINE, WRITE, UPDATE

@cython.locals(base=Base, shared=bint, number=long, prepared=list)
cdef _record(kind, operator, Base target, View view, operands, detail)
cpdef append(kind, operator, Base target, View view, operands, detail)

@cython.final
cdef class sharing:
    cdef list _bases

@cython.locals(number=Scalar)
cdef _scalar_operand(operand, dtype, View view)
cpdef Base define(operator, View view, operands, layout=*)
cpdef Base copy(Base base, View view, layout=*)
cpdef Base laid_out(Base base, View view, layout=*)
cpdef write(Base base, View view, source)
cdef bint _may_share(Base source, Base target) except -1
cdef bint _lie_apart(Base source, View read, Base target, View written) except -1
cpdef Base reduce(operator, Base base, View view, axes)
@cython.locals(size=long, operand=Scalar, formula=Scalar, on_host=bint)
cpdef Scalar combine(operator, operands)
@cython.locals(base=Base)
cpdef Base new_base(shape, dtype, layout=*)
cpdef compute(Base base, reason=*)
cpdef known_layout(Base base)
