"""Scalars: immutable values that every rank holds. Working with them alone never touches the window or MPI,
so one rank may do it while the others do not."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy

from ...comms.geometry.views import whole
from ...kernels.interpret import cast
from ...kernels.operations import DType, Operator
from ..context import context
from .bases import Base
from .window import window

_LARGEST_FORMULA = 16
# Python's operators, which make Python numbers of Python numbers.
_OPERATORS = frozenset(
    ("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power", "square", "reciprocal", "negative",
     "positive", "absolute", "left_shift", "right_shift", "bitwise_and", "bitwise_or", "bitwise_xor", "invert")
)  # fmt: skip
_WEAK = {"i": int, "f": float, "c": complex}


class Scalar:
    """A value on the host, a result still on the device, or a formula of those that kernels work out themselves.

    Reading a scalar never changes which of the three it is, since only some ranks may have read it.
    """

    __slots__ = ("dtype", "base", "operator", "operands", "size", "weak", "_value")

    def __init__(self, dtype: DType, value: Any = None, base: Base | None = None, weak: type | None = None) -> None:
        self.weak = weak  # the type of the Python number that it stands for, in a fused function
        self.dtype, self._value, self.base = dtype, value, base
        self.operator: Operator | None = None
        self.operands: Sequence[Scalar] = ()
        self.size = 0 if base is None else 1  # of the formula; 0 for a value on the host

    @classmethod
    def of(cls, base: Base) -> "Scalar":
        """The element of a computed, replicated base without axes."""
        if context().space.asynchronous:
            return cls(base.dtype, base=base)
        assert base.buffer is not None
        return cls(
            base.dtype, numpy.frombuffer(ctypes.string_at(base.buffer.address, base.dtype.itemsize), base.dtype)[0]
        )

    def value(self) -> Any:
        """As a NumPy scalar. It may wait for the device."""
        if self._value is None:
            if self.base is not None and self.base.buffer is None:
                raise TypeError("a function under granum.fuse cannot read a value that it computes: return it")
            if self.base is not None:
                self._value = context().space.to_host(self.base.shard())[()]
            elif self.operator is not None:
                self._value = evaluate(self.operator, self.operands)
        return self._value


def evaluate(operator: Operator, operands: Sequence[Scalar]) -> Any:
    values = [
        operand.value() if operand.dtype == dtype else cast(operand.value(), dtype)[()]
        for operand, dtype in zip(operands, operator.inputs)
    ]
    result = operator.evaluate(*values)
    return result if type(result) is operator.output.type else numpy.asarray(result, operator.output)[()]


def combine(operator: Operator, operands: Sequence[Scalar]) -> Scalar:
    size = sum([operand.size for operand in operands])
    if size == 0 or (size >= _LARGEST_FORMULA and window.trace is None):
        return Scalar(operator.output, evaluate(operator, operands))
    formula = Scalar(operator.output)
    formula.operator, formula.operands, formula.size = operator, operands, size + 1
    if window.trace is not None:
        _note_in_trace(formula, operator)
    return formula


def _note_in_trace(formula: Scalar, operator: Operator) -> None:
    if operator.name in _OPERATORS and all(operand.weak for operand in formula.operands):
        formula.weak = _WEAK.get(formula.dtype.kind)
    if formula.size > _LARGEST_FORMULA:
        formula.base, formula.size = window.define(operator, whole(()), formula.operands), 1
