"""Python's operators on arrays. Each tries NumPy at once, and is recorded if that misses."""

import operator
from typing import TYPE_CHECKING, Any

import numpy

from . import deferral, elementwise, handle, numbers
from .forms import NotNumeric
from .handle import Handle
from .index import access
from .namespace import public
from .ordinary import dispatch, subclasses
from .small import arithmetic, door

if TYPE_CHECKING:
    from .array import ndarray


def _operate(array: Any, function: Any, name: str, left: Any, right: Any) -> Any:
    result = arithmetic.elementwise(function, left, right) if door.is_small(array) else NotImplemented
    return dispatch.operate(array, function, name, left, right) if result is NotImplemented else result


def _operate_alone(array: Any, function: Any, name: str) -> Any:
    result = arithmetic.unary(function, array) if door.is_small(array) else NotImplemented
    if result is not NotImplemented:
        return result
    if handle.is_subclass(array):
        return subclasses.operate(function, name, (array,))
    return elementwise.as_unary_operator(name, array)


def _operate_in_place(array: Any, function: Any, name: str, other: Any) -> Any:
    if handle.is_scalar(array):  # which never changes
        is_number = elementwise.is_weak(other) or isinstance(other, numpy.generic)
        if (is_number or handle.is_ours(other)) and not dispatch.is_unusual(other):
            return elementwise.as_operator(array, name, array, other)
        return function(numbers.ours(array._scalar.value()), other)
    result = arithmetic.in_place(function, array, other)
    if result is not NotImplemented:
        return result
    if handle.is_subclass(array) or handle.is_subclass(other):
        return subclasses.operate(function, name, (array, other), True)
    try:
        return elementwise.in_place(array, name, other)
    except NotNumeric:
        return getattr(public, name)(array, other, out=array)


class Operators(Handle):
    def __getitem__(self, index: Any) -> "ndarray":
        if handle.is_subclass(self):
            return subclasses.keep(operator.getitem, self, index)
        return access.get(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        access.put(handle.plain(self) if handle.is_subclass(self) else self, index, value)

    def __matmul__(self, other: Any) -> "ndarray":
        result = arithmetic.product(self, other)
        if result is not NotImplemented or deferral.refuses_ufuncs(other):
            return result
        if handle.is_subclass(self) or handle.is_subclass(other):
            return subclasses.operate(operator.matmul, "matmul", (self, other))
        if handle.is_array(other) or not deferral.yields_to(other):
            return public.matmul(self, other)
        return deferral.operate("matmul", self, other)

    def __add__(self, other: Any) -> "ndarray":
        return _operate(self, operator.add, "add", self, other)

    def __radd__(self, other: Any) -> "ndarray":
        return _operate(self, operator.add, "add", other, self)

    def __iadd__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.iadd, "add", other)

    def __sub__(self, other: Any) -> "ndarray":
        return _operate(self, operator.sub, "subtract", self, other)

    def __rsub__(self, other: Any) -> "ndarray":
        return _operate(self, operator.sub, "subtract", other, self)

    def __isub__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.isub, "subtract", other)

    def __mul__(self, other: Any) -> "ndarray":
        return _operate(self, operator.mul, "multiply", self, other)

    def __rmul__(self, other: Any) -> "ndarray":
        return _operate(self, operator.mul, "multiply", other, self)

    def __imul__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.imul, "multiply", other)

    def __truediv__(self, other: Any) -> "ndarray":
        return _operate(self, operator.truediv, "divide", self, other)

    def __rtruediv__(self, other: Any) -> "ndarray":
        return _operate(self, operator.truediv, "divide", other, self)

    def __itruediv__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.itruediv, "divide", other)

    def __floordiv__(self, other: Any) -> "ndarray":
        return _operate(self, operator.floordiv, "floor_divide", self, other)

    def __rfloordiv__(self, other: Any) -> "ndarray":
        return _operate(self, operator.floordiv, "floor_divide", other, self)

    def __ifloordiv__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.ifloordiv, "floor_divide", other)

    def __mod__(self, other: Any) -> "ndarray":
        return _operate(self, operator.mod, "remainder", self, other)

    def __rmod__(self, other: Any) -> "ndarray":
        return _operate(self, operator.mod, "remainder", other, self)

    def __imod__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.imod, "remainder", other)

    def __pow__(self, other: Any) -> "ndarray":
        return _operate(self, operator.pow, "power", self, other)

    def __rpow__(self, other: Any) -> "ndarray":
        return _operate(self, operator.pow, "power", other, self)

    def __ipow__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.ipow, "power", other)

    def __lshift__(self, other: Any) -> "ndarray":
        return _operate(self, operator.lshift, "left_shift", self, other)

    def __rlshift__(self, other: Any) -> "ndarray":
        return _operate(self, operator.lshift, "left_shift", other, self)

    def __ilshift__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.ilshift, "left_shift", other)

    def __rshift__(self, other: Any) -> "ndarray":
        return _operate(self, operator.rshift, "right_shift", self, other)

    def __rrshift__(self, other: Any) -> "ndarray":
        return _operate(self, operator.rshift, "right_shift", other, self)

    def __irshift__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.irshift, "right_shift", other)

    def __and__(self, other: Any) -> "ndarray":
        return _operate(self, operator.and_, "bitwise_and", self, other)

    def __rand__(self, other: Any) -> "ndarray":
        return _operate(self, operator.and_, "bitwise_and", other, self)

    def __iand__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.iand, "bitwise_and", other)

    def __or__(self, other: Any) -> "ndarray":
        return _operate(self, operator.or_, "bitwise_or", self, other)

    def __ror__(self, other: Any) -> "ndarray":
        return _operate(self, operator.or_, "bitwise_or", other, self)

    def __ior__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.ior, "bitwise_or", other)

    def __xor__(self, other: Any) -> "ndarray":
        return _operate(self, operator.xor, "bitwise_xor", self, other)

    def __rxor__(self, other: Any) -> "ndarray":
        return _operate(self, operator.xor, "bitwise_xor", other, self)

    def __ixor__(self, other: Any) -> "ndarray":
        return _operate_in_place(self, operator.ixor, "bitwise_xor", other)

    def __lt__(self, other: Any) -> "ndarray":
        return _operate(self, operator.lt, "less", self, other)

    def __le__(self, other: Any) -> "ndarray":
        return _operate(self, operator.le, "less_equal", self, other)

    def __gt__(self, other: Any) -> "ndarray":
        return _operate(self, operator.gt, "greater", self, other)

    def __ge__(self, other: Any) -> "ndarray":
        return _operate(self, operator.ge, "greater_equal", self, other)

    def __eq__(self, other: Any) -> Any:
        return _operate(self, operator.eq, "equal", self, other)

    def __ne__(self, other: Any) -> Any:
        return _operate(self, operator.ne, "not_equal", self, other)

    def __neg__(self) -> "ndarray":
        return _operate_alone(self, operator.neg, "negative")

    def __pos__(self) -> "ndarray":
        return _operate_alone(self, operator.pos, "positive")

    def __abs__(self) -> "ndarray":
        return _operate_alone(self, operator.abs, "absolute")

    def __invert__(self) -> "ndarray":
        return _operate_alone(self, operator.invert, "invert")
