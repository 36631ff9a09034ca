"""The operands of elementwise rules: plain views of one shape, with Python's operators."""

from __future__ import annotations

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


class Algebra:
    """What the rules of `partials` are written in. They work on arrays, and on the source of users' functions."""

    @property
    def is_complex(self) -> bool:
        return False

    def operate(self, name: str, inputs: tuple[Any, ...]) -> Self:
        raise NotImplementedError

    def through(self, function: Any) -> Self:
        """For a function of one number that is not in the table."""
        raise NotImplementedError

    def __add__(self, other: Any) -> Self:
        return self.operate("add", (self, other))

    def __radd__(self, other: Any) -> Self:
        return self.operate("add", (other, self))

    def __sub__(self, other: Any) -> Self:
        return self.operate("subtract", (self, other))

    def __rsub__(self, other: Any) -> Self:
        return self.operate("subtract", (other, self))

    def __mul__(self, other: Any) -> Self:
        return self.operate("multiply", (self, other))

    def __rmul__(self, other: Any) -> Self:
        return self.operate("multiply", (other, self))

    def __truediv__(self, other: Any) -> Self:
        return self.operate("divide", (self, other))

    def __rtruediv__(self, other: Any) -> Self:
        return self.operate("divide", (other, self))

    def __neg__(self) -> Self:
        return self.operate("negative", (self,))


class Points(Algebra):
    """Unlike an array it may be rolled, and without axes it stays in the window."""

    def __init__(self, base: Base, view: View) -> None:
        self.base, self.view = base, view

    @property
    def is_complex(self) -> bool:
        return self.base.dtype.kind == "c"

    def operate(self, name: str, inputs: tuple[Any, ...]) -> Points:
        kinds: list[Any] = []
        operands: list[Any] = []
        for value in inputs:
            if type(value) is Points:
                points = value
                kinds.append(points.base.dtype)
                operands.append((points.base, points.view))
            else:
                kinds.append(float)
                operands.append(float(value))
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
