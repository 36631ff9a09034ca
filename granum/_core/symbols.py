"""Numbers that a fused function is passed.

A symbol does Python's own arithmetic on the number of the recorded call, and notes each step, so that a later call can
repeat the steps on its own numbers. Wherever the value decides what gets recorded, it notes a condition too.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy

from ..kernels.operations import DType, copy_as
from ..runtime.graph.replay import Parameter
from ..runtime.graph.scalars import Scalar
from . import handle, numbers
from .namespace import public

NUMBER_TYPES = frozenset((int, float, complex, *numbers.OURS, *numbers.PLAIN))
_ANY = object()


class Arithmetic:
    """`values` are the numbers of the recorded call, then constants and results. Each step makes one from others."""

    def __init__(self, arguments: list[Any]) -> None:
        self.values = list(arguments)
        self._steps: list[tuple[Callable[..., Any], list[int], type, Any]] = []

    def step(self, function: Callable[..., Any], *operands: Any, decides: bool = False) -> "Symbol":
        places = [self._place(operand) for operand in operands]
        value = function(*[self.values[place] for place in places])
        self._steps.append((function, places, type(value), value if decides else _ANY))
        self.values.append(value)
        return Symbol(self, len(self.values) - 1)

    def call(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """A pure function. If it makes a number of numbers, or of one sequence of them, that is a step."""
        if function is sum:
            arguments = (list(arguments[0]), *arguments[1:])
        listed = len(arguments) == 1 and type(arguments[0]) in (list, tuple)
        operands = arguments[0] if listed else arguments
        if options or Symbol not in map(type, operands) or not all(map(_is_number, operands)):
            return function(*arguments, **options)
        return self.outcome((lambda *numbers: function(numbers)) if listed else function, *operands)

    def outcome(self, function: Callable[..., Any], *operands: Any) -> Any:
        """A symbol if the result is a number. A truth value or a tuple is itself, and so decides."""
        result = self.step(function, *operands)
        return result if _is_symbolic(result.sample) else result.fixed()

    def _place(self, operand: Any) -> int:
        return operand.place if type(operand) is Symbol else self.step(lambda: operand).place

    def repeat(self, arguments: list[Any]) -> list[Any] | None:
        """The values for other numbers, or None if those would have been recorded differently."""
        values = list(arguments)
        for function, places, kind, expected in self._steps:
            try:
                value = function(*[values[place] for place in places])
            except (ArithmeticError, ValueError, TypeError):
                return None
            if type(value) is not kind or (expected is not _ANY and value != expected):
                return None
            values.append(value)
        return values


def _is_symbolic(value: Any) -> bool:
    return type(value) in NUMBER_TYPES and numbers.PLAIN.get(type(value), type(value)) is not numpy.bool


def _is_number(value: Any) -> bool:
    return type(value) in NUMBER_TYPES or type(value) in (Symbol, bool)


def _fixed(value: Any) -> Any:
    return value.fixed() if type(value) is Symbol else value


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: "Symbol", other: Any) -> Any:
        if _is_number(other):
            return self.arithmetic.outcome(function, *((other, self) if reflected else (self, other)))
        if hasattr(type(other), "_outranks_numbers"):
            return NotImplemented
        return function(other, self.fixed()) if reflected else function(self.fixed(), other)

    return method


class Symbol:
    _outranks_numbers = True
    __slots__ = ("arithmetic", "place")

    def __init__(self, arithmetic: Arithmetic, place: int) -> None:
        self.arithmetic, self.place = arithmetic, place

    @property
    def sample(self) -> Any:
        return self.arithmetic.values[self.place]

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """What `isinstance` falls back on."""
        return numbers.PLAIN.get(type(self.sample), type(self.sample))

    def test(self, condition: Callable[[Any], Any]) -> bool:
        return self.arithmetic.step(lambda number: bool(condition(number)), self, decides=True).sample

    def fixed(self) -> Any:
        """The value. The recording then holds for that value alone."""
        self.arithmetic.step(repr, self, decides=True)  # which tells the zeros apart, and finds NaN equal
        return self.sample

    def as_scalar(self, dtype: DType) -> Scalar:
        """A formula whose only operand is a constant."""
        convert = float if dtype.kind == "f" and type(self.sample) is float else lambda n: dtype.type(n).item()
        parameter = Parameter(self.arithmetic.step(convert, self).place, dtype, lambda: dtype.type(self.fixed()))
        formula = Scalar(dtype)
        formula.operator, formula.operands, formula.size = copy_as(dtype), [parameter], 1  # type: ignore[list-item]
        return formula

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc.nout == 1 and all(map(_is_number, inputs)):
            return self.arithmetic.outcome(ufunc, *inputs)
        if any(handle.is_array(value) or handle.is_scalar(value) for value in inputs):
            return getattr(getattr(public, ufunc.__name__), method)(*inputs, **options)
        return getattr(ufunc, method)(*map(_fixed, inputs), **options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return numpy.asarray(self.fixed(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.sample, name):
            raise AttributeError(f"{type(self.sample).__name__!r} object has no attribute {name!r}")
        if name in ("dtype", "shape", "ndim", "size"):
            return getattr(self.sample, name)
        if name in ("real", "imag"):
            return self.arithmetic.step(operator.attrgetter(name), self)
        return getattr(self.fixed(), name)

    def __bool__(self) -> bool:
        return self.test(bool)


def _add_methods() -> None:
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"):
        function = getattr(operator, f"__{name}__")
        setattr(Symbol, f"__{name}__", _binary(function))
        setattr(Symbol, f"__r{name}__", _binary(function, reflected=True))
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        setattr(Symbol, f"__{name}__", _binary(getattr(operator, name)))
    for unary in (operator.neg, operator.pos, operator.abs, operator.invert):
        setattr(Symbol, f"__{unary.__name__}__", lambda self, f=unary: self.arithmetic.step(f, self))
    of_value = {"index": operator.index, "int": int, "float": float, "complex": complex, "hash": hash, "repr": repr}
    for name, function in (of_value | {"round": round, "format": format, "divmod": divmod, "str": str}).items():
        setattr(Symbol, f"__{name}__", lambda self, *rest, f=function: f(self.fixed(), *rest))


_add_methods()
