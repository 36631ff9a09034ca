"""The operands of elementwise rules: plain views of one shape, with Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from .._core.handle import over
from ..comms.geometry.views import View, with_unit_axes
from ..kernels.operations import DType, Operator, copy_as, resolve
from ..runtime.graph import record
from ..runtime.graph.bases import Base


def apply(name: str, *inputs: Any) -> Any:
    """An operation of the table. At least one input is an `Algebra`, and the others may be numbers."""
    for value in inputs:
        if isinstance(value, Algebra):
            return value.operate(name, inputs)
    raise TypeError(f"{name} needs an array")


def _operator(name: str) -> Callable[..., Any]:
    return lambda self, *other: self.operate(name, (self, *other))


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: self.operate(name, (other, self))


class Algebra:
    """What the rules of `partials` are written in. They work on arrays, and on the source of users' functions."""

    __slots__ = ()

    @property
    def is_complex(self) -> bool:
        return False

    def operate(self, name: str, inputs: tuple[Any, ...]) -> Self:
        raise NotImplementedError

    def through(self, function: Any) -> Self:
        """For a function of one number that is not in the table."""
        raise NotImplementedError

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("add", "subtract", "multiply", "divide"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = map(_reflected, ("add", "subtract", "multiply", "divide"))
    __neg__, __lt__, __gt__ = map(_operator, ("negative", "less", "greater"))


class Points(Algebra):
    """Unlike an array it may be rolled, and without axes it stays in the window."""

    __slots__ = ("base", "view")

    def __init__(self, base: Base, view: View) -> None:
        self.base, self.view = base, view

    @property
    def is_complex(self) -> bool:
        return self.base.dtype.kind == "c"

    def operate(self, name: str, inputs: tuple[Any, ...]) -> Points:
        kinds = [value.base.dtype if type(value) is Points else float for value in inputs]
        operands = [(value.base, value.view) if type(value) is Points else float(value) for value in inputs]
        return defined(resolve(name, *kinds), self.view.points(), operands)

    def through(self, function: Any) -> Points:
        plain = self.unrolled()
        result = function(over(plain.base, with_unit_axes(plain.view, (1, *plain.view.shape)), False))
        return Points(result._base, with_unit_axes(result._view, plain.view.shape))

    def copy(self, dtype: DType | None = None) -> Points:
        return defined(
            copy_as(self.base.dtype if dtype is None else dtype), self.view.points(), [(self.base, self.view)]
        )

    def cast(self, dtype: DType) -> Points:
        """A complex number loses its imaginary part."""
        if self.base.dtype == dtype:
            return self
        return apply("real", self).cast(dtype) if self.is_complex and dtype.kind == "f" else self.copy(dtype)

    def unrolled(self) -> Points:
        """Fit to be indexed."""
        return self.copy() if self.view.rolled else self


def defined(operator: Operator, points: View, operands: list[Any]) -> Points:
    return Points(record.define(operator, points, operands), points)
