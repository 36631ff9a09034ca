"""Python's operators on arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .namespace import public

Binary = Callable[[Any, Any], "ndarray"]


def _defers(other: Any) -> bool:
    return getattr(other, "__array_ufunc__", True) is None


def _operator(name: str) -> Binary:
    def method(self: ndarray, other: Any) -> Any:
        if type(other) in _PLAIN:
            return elementwise.apply(name, self, other)
        return NotImplemented if _defers(other) else elementwise.operate(name, self, other)

    return method


def _operators(name: str) -> tuple[Binary, Binary, Binary]:
    """The plain, reflected and in-place methods."""

    def reflected(self: ndarray, other: Any) -> ndarray:
        return elementwise.apply(name, other, self)

    def in_place(self: ndarray, other: Any) -> ndarray:
        if type(self) is scalar:
            return plain(self, other)
        return elementwise.deliver(name, elementwise.apply(name, self, other), self)

    plain = _operator(name)
    return plain, reflected, in_place


def _unary(name: str) -> Callable[[Any], ndarray]:
    return lambda self: elementwise.apply(name, self)


class Operators:
    __slots__ = ()

    def __matmul__(self: Any, other: Any) -> Any:
        return NotImplemented if _defers(other) else public.matmul(self, other)

    def __rmatmul__(self: Any, other: Any) -> ndarray:
        return public.matmul(other, self)

    def __imatmul__(self: Any, other: Any) -> ndarray:
        return elementwise.deliver("matmul", public.matmul(self, other), self)

    def __divmod__(self: Any, other: Any) -> tuple[ndarray, ndarray]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> tuple[ndarray, ndarray]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("less", "less_equal", "greater", "greater_equal"))
    __neg__, __pos__, __abs__, __invert__ = map(_unary, ("negative", "positive", "absolute", "invert"))

    def __eq__(self: Any, other: Any) -> Any:
        return elementwise.equality("equal", self, other)

    def __ne__(self: Any, other: Any) -> Any:
        return elementwise.equality("not_equal", self, other)


# These modules import the class above.

from .array import ndarray, scalar  # noqa: E402

# isort: split
from . import elementwise  # noqa: E402

_PLAIN = frozenset((ndarray, scalar, int, float))
