"""The built-in functions, and those of `math`, that a compiled loop can call."""

from collections.abc import Sequence
from typing import Any

import numpy

from ...kernels.operations import BOOL, FLOAT64, INT64
from . import arrays, numbers
from .arguments import ONE, ZERO, need
from .arrays import Many
from .operators import operate
from .values import (
    EXACT,
    KINDS,
    LEAST,
    MOST,
    NONE,
    Group,
    Number,
    Thing,
    Unsupported,
    Value,
    as_dtype,
    constant,
    holder,
    integer,
    is_integral,
    limits_of,
    number,
    outside,
)
from .writer import Writer

_OF_MATH = {name: f"pk.libm_{name}" for name in (*numbers.LIBM.values(), "asinh", "acosh", "atanh", "cbrt", "fmod")}
_OF_MATH |= {name: f"pk.{name}" for name in ("sqrt", "fabs", "copysign", "isnan", "isinf", "isfinite")}
_BINARY = ("pow", "atan2", "hypot", "fmod", "copysign")


def chosen(writer: Writer, test: str, a: Number, b: Number) -> Number:
    """`a if test else b`, where both have been computed."""
    kinds = tuple(sorted({*a.kinds, *b.kinds}, key=KINDS.index))
    storage = holder(kinds)
    least, most = limits_of(storage)
    for value in (a, b):
        writer.check(outside(value, least, most) if value.storage.kind in "iu" else "")
    test = test if a.tag == b.tag else writer.let(test, BOOL)
    tag = a.tag if a.tag == b.tag else writer.let(f"{a.tag} if {test} else {b.tag}")
    code = writer.let(f"{as_dtype(a, storage)} if {test} else {as_dtype(b, storage)}", storage)
    return Number(code, kinds, tag, a.ours or b.ours, max(min(a.low, b.low), least), min(max(a.high, b.high), most))


class Builtins:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def _extreme(self, comparison: str, values: Sequence[Value]) -> Number:
        """A later one must beat the best so far, which a NaN never does."""
        values = need(values[0], Group).items if len(values) == 1 and arrays.is_sequence(values[0]) else values
        if len(values) < 2:
            raise Unsupported("min and max of Python are compiled for several numbers")
        best, *others = [numbers.named(self._writer, need(value, Number)) for value in values]
        for other in others:
            bounds = (min if comparison == "less" else max)(
                (best.low, best.high), (other.low, other.high), key=lambda b: b[comparison == "less"]
            )
            beats = numbers.operate(self._writer, comparison, other, best)
            best = chosen(self._writer, beats.code, other, best)
            if all(map(is_integral, best.kinds)):
                best = (
                    best._replace(high=min(best.high, bounds[1]))
                    if comparison == "less"
                    else best._replace(low=max(best.low, bounds[0]))
                )
        return best

    def min(self, *values: Value) -> Number:
        return self._extreme("less", values)

    def max(self, *values: Value) -> Number:
        return self._extreme("greater", values)

    def abs(self, value: Value, /) -> Any:
        return operate(self._writer, "absolute", value)

    def pow(self, base: Value, exponent: Value, /) -> Any:
        return operate(self._writer, "power", base, exponent)

    def divmod(self, a: Value, b: Value, /) -> Value:
        a, b = (numbers.named(self._writer, need(value, Number)) for value in (a, b))
        return Group("tuple", (operate(self._writer, "floor_divide", a, b), operate(self._writer, "remainder", a, b)))

    def len(self, value: Value, /) -> Number:
        if isinstance(value, Group) and arrays.is_sequence(value):
            return constant(len(value.items))
        return integer(need(value, Many).shape[0])

    def bool(self, value: Value, /) -> Number:
        return number(numbers.truth(need(value, Number)), bool)

    def int(self, value: Value, /) -> Number:
        given = need(value, Number)
        bounds = (given.low, min(given.high, MOST)) if given.storage.kind in "biu" else None
        return (
            given
            if given.kinds == (int,)
            else number(numbers.converted(self._writer, given, INT64), int, False, bounds)
        )

    def float(self, value: Value, /) -> Number:
        if isinstance(value, Thing) and type(value.value) is str:
            return constant(float(value.value))
        return number(numbers.converted(self._writer, need(value, Number), FLOAT64), float)

    def complex(self, real: Value, imag: Value = ZERO) -> Number:
        return number(f"complex({self.float(need(real, Number)).code}, {self.float(need(imag, Number)).code})", complex)

    def round(self, value: Value, /) -> Number:
        return self._rounded("rint", need(value, Number))

    def _rounded(self, how: str, value: Number) -> Number:
        if value.kinds == (int,):
            return value
        if numpy.bool in value.kinds or (value.storage.kind != "f" and how == "rint"):
            raise Unsupported("one of NumPy's integers is rounded")
        if value.storage.kind != "f":
            self._writer.check(outside(value, -EXACT, EXACT))
        return self.int(number(f"pk.{how}({self.float(value).code})", float))

    def _of_math(self, name: str, *values: Value) -> Number:
        """Where the result is not finite, Python may raise."""
        if name in ("floor", "ceil") and len(values) == 1:
            return self._rounded(name, need(values[0], Number))
        if name not in _OF_MATH or len(values) != 1 + (name in _BINARY):
            raise Unsupported(f"math.{name} is not compiled")
        codes = [self._writer.let(self.float(need(value, Number)).code, FLOAT64) for value in values]
        code = f"{_OF_MATH[name]}({', '.join(codes)})"
        if name.startswith("is"):
            return number(code, bool)
        result = self._writer.let(code, FLOAT64)
        self._writer.check("" if name in ("fabs", "copysign") else f"not pk.isfinite({result})")
        return number(result, float)

    def range(self, *given: Value) -> Group:
        if not 1 <= len(given) <= 3:
            raise Unsupported("range takes one to three numbers")
        bounds = [numbers.named(self._writer, numbers.as_index(need(value, Number))) for value in given]
        start, stop, step = ([ZERO] * (len(bounds) == 1) + bounds + [ONE])[:3]
        far = [outside(bound, LEAST // 4, MOST // 4) for bound in (start, stop, step)]
        zero = "" if step.low > 0 or step.high < 0 else f"{step.code} == 0"
        self._writer.check(" or ".join(filter(None, [*far, zero])))
        near = [
            one._replace(low=max(one.low, LEAST // 4), high=min(one.high, MOST // 4)) for one in (start, stop, step)
        ]
        return Group("range", tuple(near))

    def enumerate(self, iterable: Value, start: Value = ZERO) -> Group:
        first = numbers.as_index(need(start, Number))
        self._writer.check(outside(first, LEAST // 4, MOST // 4))
        return Group("enumerate", (iterable, first))

    def zip(self, first: Value, *others: Value) -> Group:
        return Group("zip", (first, *others))

    def reversed(self, value: Value, /) -> Group:
        """Only the head of a loop may use it, so it passes for the range itself."""
        start, stop, step = (
            need(value, Group).items if isinstance(value, Group) and value.kind == "range" else (NONE,) * 3
        )
        if not (isinstance(step, Number) and step.constant in (1, -1)):
            raise Unsupported("reversed is compiled for ranges with a step of one")
        ends = [operate(self._writer, "subtract", end, step) for end in (stop, start)]
        return Group("reversed", (*ends, constant(-step.constant)))
