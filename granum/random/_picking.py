"""Random integers, permutations and samples."""

import operator
from math import prod
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array, holds_arrays
from .._numpy import scans
from .._numpy.creation import empty, positions
from .._numpy.records.array import Records
from .._numpy.scans import cumsum
from .._numpy.selection import take
from .._numpy.sorting import argsort, searchsorted
from .._numpy.ufuncs import where
from ..comms.geometry.views import Shape
from ..kernels.body import contiguous_strides
from ..kernels.operations import FLOAT64, INT64, UINT64
from ..runtime.graph.bases import check_room
from . import _laws as laws
from ._distributions import CHECKER, Distributions, extremes, shape_for, single
from ._stream import draw

_FEWEST_BITS = 8  # a Feistel network on fewer reaches too few permutations


def _bound(value: Any) -> Any:
    """A Python integer, or an array of integers with axes."""
    if type(value) is int:
        return value
    array = as_array(value)
    return (array if array.dtype.kind in "iu" else array.astype(INT64)) if array.ndim else int(array)


def _unsigned(bound: Any) -> Any:
    return bound % 2**64 if type(bound) is int else bound.astype(UINT64)


def holds_no_numbers(values: Any) -> bool:
    """Such as a list of strings, which only NumPy can pick from."""
    return not holds_arrays(values) and numpy.asarray(values).dtype.kind not in "biufc"


def checked_chances(p: Any, count: int) -> ndarray:
    chances = as_array(p)
    tolerance = numpy.finfo(chances.dtype if chances.dtype.kind == "f" else FLOAT64).eps ** 0.5
    if chances.shape != (count,):
        raise ValueError("p must be 1-dimensional" if chances.ndim != 1 else "a and p must have same size")
    if not chances.min() >= 0:
        raise ValueError("Probabilities are negative or contain NaN")
    if not abs(chances.sum(dtype=FLOAT64) - 1) <= tolerance:
        raise ValueError("Probabilities do not sum to 1")
    return chances.astype(FLOAT64, copy=False)


def count_to_choose_from(population: Any, axis: int, shape: Shape, replace: bool) -> int:
    if not population.ndim and population.dtype.kind not in "iu":
        raise ValueError("a must be a sequence or an integer")
    count: int = population.shape[normalize_axis_index(axis, population.ndim)] if population.ndim else int(population)
    if count <= 0 and 0 not in shape:
        raise ValueError("a must be a positive integer, or not empty, unless no samples are taken")
    if not replace and prod(shape) > max(count, 0):
        raise ValueError("Cannot take a larger sample than population when replace is False")
    return count


class Picking(Distributions):
    def _integers(self, low: Any, high: Any, size: Any, dtype: DTypeLike, endpoint: bool) -> Any:
        low, high = (0, _bound(low)) if high is None else (_bound(low), _bound(high))
        shape, options = shape_for(size, low, high), dict[str, Any](dtype=dtype, endpoint=endpoint)
        if not shape:
            return single(self._host.integers(low, high, **options), size)
        if not prod(shape):
            return empty(shape, CHECKER.integers(1, size=0, **options).dtype)
        for ends in extremes(low, high):
            CHECKER.integers(*ends, **options)
        wrong = low > high if endpoint else low >= high
        if wrong if isinstance(wrong, bool) else wrong.any():
            raise ValueError("low > high" if endpoint else "low >= high")
        highest = _unsigned(_unsigned(high - (not endpoint)) - _unsigned(low))
        return (laws.up_to(draw(self._bits, shape, INT64), highest) + _unsigned(low)).astype(dtype)

    def _distinct(self, count: int, shape: Shape) -> ndarray:
        """The start of a random permutation. Each element is worked out alone, without a sort or a message."""
        check_room(shape, INT64)
        bits = max((count - 1).bit_length(), _FEWEST_BITS)
        key, rounds = int(self._host.bit_generator.random_raw()), 3 if bits > 2 * _FEWEST_BITS else 6
        return laws.shuffled(positions(shape, contiguous_strides(shape)), count, key, bits, rounds)

    def _weighted(self, chances: ndarray, shape: Shape, replace: bool) -> ndarray:
        if replace:
            # A sum in parallel need not rise evenly to the last bit, and must never rise at a chance of 0.
            running = where(chances > 0, cumsum(chances), 0.0)
            ends = scans.accumulate("maximum", running)
            return searchsorted(ends / ends[-1], draw(self._bits, shape), side="right")
        size = prod(shape)
        if (chances > 0).sum() < size:
            raise ValueError("Fewer non-zero entries in p than size")
        with numpy.errstate(divide="ignore"):  # what has no chance never arrives
            arrivals = self._draw(laws.standard_exponential, chances.shape) / chances
        return argsort(arrivals)[:size].reshape(shape, copy=True)

    def _choice(self, a: Any, size: Any, replace: bool, p: Any, axis: int) -> Any:
        if holds_no_numbers(a) or (size is None and not holds_arrays(a) and not holds_arrays(p)):
            return self._host.choice(a, size, replace, p, axis)
        population, shape = as_array(a), shape_for(size)
        count = count_to_choose_from(population, axis, shape, replace)
        if p is not None:
            places = self._weighted(checked_chances(p, count), shape or (1,), replace)
        elif replace or not prod(shape):
            places = self._integers(0, count, shape or (1,), INT64, endpoint=False)
        else:
            places = self._distinct(count, shape or (1,))
        picked = places if shape else int(places[0])
        return take(population, picked, axis) if population.ndim else picked if shape else single(picked, size)

    def _permutation(self, x: Any, axis: int) -> Any:
        if isinstance(x, Records):
            axis = normalize_axis_index(axis, x.ndim)
            return x[(*[slice(None)] * axis, self._permutation(x.shape[axis], 0))]
        if holds_no_numbers(x):
            return self._host.permutation(x, axis)
        array = as_array(x)
        if not array.ndim and array.dtype.kind in "iu":
            count = max(operator.index(array), 0)
            return self._distinct(count, (count,))
        count = array.shape[normalize_axis_index(axis, array.ndim)]
        return take(array, self._distinct(count, (count,)), axis)

    def _shuffle(self, x: Any, axis: int) -> None:
        if not isinstance(x, ndarray | Records):
            self._host.shuffle(x, axis)
        elif not x.ndim:
            raise TypeError("len() of unsized object")
        else:
            x[...] = self._permutation(x, axis)
