cimport cython
from ..comms.geometry.views cimport View, broadcast
from ..runtime.graph cimport record, turns
from ..runtime.graph.bases cimport Base
from ..runtime.graph.scalars cimport Scalar
from . cimport handle, orders, traps
from .handle cimport Handle
from .small.shortcuts cimport surfaced

cdef frozenset _WEAK
cdef dict PLAIN, _loops
cdef object FLOAT64

cpdef call(name, tuple inputs)
cpdef as_unary_operator(name, array)
cdef bint _is_own(value) except -1
cpdef as_operator(array, name, left, right)
cpdef in_place(array, name, other)
cpdef kind_of_number(value)
cpdef bint is_weak(value) except -1
@cython.locals(recent=tuple, known=list)
cdef _resolved(str name, list kinds)
@cython.locals(before=long, stride=long)
cdef bint _is_row_major(View view) except -1
@cython.locals(
    array=Handle, view=View, first=View, points=View, base=Base, position=Py_ssize_t, alike=bint, number=Scalar
)
cdef _apply(str name, tuple inputs)
cdef _order_of(tuple shape, list operands)
@cython.locals(view=View)
cdef _stretched(tuple operand, tuple shape)
@cython.locals(shape=tuple, place=Py_ssize_t)
cdef tuple _common_shape(list shapes)
cdef _write(Base base, View view, source)
cpdef define(operator, shape, list operands, order, layout=*)
cpdef operand(value, dtype, shape)
@cython.locals(view=View, base=Base)
cpdef assign(Handle target, value)
@cython.locals(view=View, base=Base)
cpdef deliver(name, result, out, casting=*, where=*)
