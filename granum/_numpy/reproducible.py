"""Sums of floats whose bits do not depend on the order of the terms.

Each term is scaled by a power of two that follows from the largest magnitude, and cut into limbs at fixed binary
places. Limbs are added as integers, which is exact. What lies below the last limb is rounded away term by term, and
comes to less than one rounding of the largest term.
"""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.elementwise import apply, run
from .._core.handle import host_scalar
from ..comms.geometry.views import Shape
from ..kernels.budgets import Budget
from ..kernels.operations import FLOAT64, INT64, UINT64, DType, Operator, resolve
from ..kernels.policy import checks_at_once
from ..runtime.graph import record
from ..runtime.graph.bases import Base
from ..runtime.graph.flush import flush
from ..runtime.graph.scalars import Scalar

Reduce = Callable[[str, ndarray, Shape, DType], ndarray]

_BIN = 16  # binary places: magnitudes within a bin get the same scale, so it can be guessed
_LOWEST_EXPONENT = -1000
_guess_budget = Budget(1 << 19)  # not that of the plans, since all ranks must guess alike


class _Bits(Operator):
    __slots__ = ()

    def spell(self, operands: list[str]) -> str:
        return f"pk.bits_as_uint64({operands[0]})"

    def evaluate(self, *operands: Any) -> Any:
        return numpy.asarray(operands[0]).view(UINT64)


_BITS = _Bits("bits", (FLOAT64,), UINT64)
_guesses: dict[object, int] = {}
_recent = [_BIN // 2] * 3


def _places(count: int) -> range:
    """After how many binary places each limb ends. `count` limbs of that width fit into 63 bits."""
    width = min(50, 62 - count.bit_length())
    return range(width, 53 + _BIN + count.bit_length() + width, width)


def _anchor(place: int) -> float:
    """Adding this rounds a number at that place, and leaves it as an integer in the low bits."""
    return math.ldexp(1.5, 52 - place)


def _excess(place: int, count: int) -> int:
    return int(numpy.float64(_anchor(place)).view(UINT64)) * count % 2**64


def _limbs(scaled: ndarray, places: range) -> Iterator[ndarray]:
    for place in places:
        shifted = scaled + _anchor(place)
        yield run(_BITS, [shifted])
        if place != places[-1]:
            scaled = scaled - (shifted - _anchor(place))


def _bin_of(exponent: Any) -> Any:
    """The edges lie away from 1, near which many arrays have their largest element."""
    return (exponent + _BIN // 2 - 1) // _BIN * _BIN + _BIN // 2


def _beyond_finite(terms: ndarray, axes: Shape, reduce: Reduce) -> ndarray:
    """The sum of the infinities and NaNs alone, with one kind of NaN."""
    total = reduce("add", apply("where", apply("isfinite", terms), 0.0, terms), axes, FLOAT64)
    return apply("where", total != total, math.nan, total)


def _record_pass(array: ndarray, exponent: int, places: range) -> list[Base]:
    """The temporaries end with this call, so none is stored."""
    terms, axes = array.astype(FLOAT64, copy=False), tuple(range(array.ndim))
    parts = [("add", limb) for limb in _limbs(terms * math.ldexp(1.0, -exponent), places)]
    # As integers, magnitudes keep their order and NaN is the largest; and all results share one message.
    parts.append(("maximum", run(_BITS, [abs(terms)])))
    return [record.reduce(resolve(name, UINT64, UINT64), part._base, part._view, axes) for name, part in parts]


def _sum_all(array: ndarray, reduce: Reduce) -> ndarray:
    """One pass with a guessed scale, which also finds the right one; a second pass if they differ.

    A loop repeats its magnitudes, so the guess is the scale that last followed the recent ones.
    """
    places, history = _places(array.size), (array.shape, *_recent)
    exponent = _guesses.get(history, _recent[-1])
    while True:
        results = _record_pass(array, exponent, places)
        flush("a reduction to a scalar", array._base)
        *sums, bits = [Scalar.of(result).value() for result in results]
        largest = float(bits.view(FLOAT64))
        if not largest:
            return host_scalar(numpy.float64(0))
        if not math.isfinite(largest):
            return _beyond_finite(array.astype(FLOAT64), tuple(range(array.ndim)), reduce)
        guessed, exponent = exponent, max(_bin_of(math.frexp(largest)[1]), _LOWEST_EXPONENT)
        if guessed == exponent:
            break
    if _guesses.get(history) != exponent:
        _guess_budget.keep(_guesses, history, exponent, 500)
    _recent[:] = *_recent[1:], exponent
    total = sum(
        ((int(limbs) - _excess(place, array.size) + 2**63) % 2**64 - 2**63) << (places[-1] - place)
        for limbs, place in zip(sums, places)
    )
    try:
        return host_scalar(numpy.float64(float(total * Fraction(2) ** (exponent - places[-1]))))
    except OverflowError:
        return host_scalar(numpy.float64(math.copysign(math.inf, total)))


def _sum_along(array: ndarray, axes: Shape, reduce: Reduce) -> ndarray:
    """Two passes, with a scale for each result."""
    terms, count = array.astype(FLOAT64, copy=False), math.prod(array.shape[axis] for axis in axes)
    largest = reduce("maximum", abs(terms), axes, FLOAT64)
    exponent = apply("maximum", _bin_of(apply("exponent", largest)), _LOWEST_EXPONENT)
    scale = apply("ldexp", numpy.float64(1), -exponent)
    if scale.ndim:
        scale = scale[tuple(None if axis in axes else slice(None) for axis in range(array.ndim))]
    places = _places(count)
    sums = [reduce("add", limb, axes, UINT64) for limb in _limbs(terms * scale, places)]
    total: Any = 0.0
    for limbs, place in zip(sums[::-1], places[::-1]):
        total = total + (limbs - numpy.uint64(_excess(place, count))).astype(INT64) * math.ldexp(1.0, -place)
    total = apply("ldexp", total, exponent)
    return apply("where", apply("isfinite", largest), total, _beyond_finite(terms, axes, reduce))


def reproducible_sum(array: ndarray, axes: Shape, dtype: DType, reduce: Reduce) -> ndarray:
    """The sum of an array that is not empty, in a float or complex `dtype`. `reduce` joins in any order."""
    if array.dtype.kind == "c" and dtype.kind == "c":
        parts = [reproducible_sum(apply(part, array), axes, FLOAT64, reduce) for part in ("real", "imag")]
        return apply("make_complex", *parts).astype(dtype, copy=False)
    at_once = len(axes) == array.ndim and checks_at_once()
    return (_sum_all(array, reduce) if at_once else _sum_along(array, axes, reduce)).astype(dtype, copy=False)
