"""Distinct elements and set operations, all through sorting."""

from math import prod
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_index

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.index.arrays import reshaped
from ..kernels.operations import BOOL, INT64
from .creation import arange, asarray, empty, full, ones, zeros
from .scans import cumsum
from .selection import flat, flatnonzero, take
from .shapes import concatenate, moveaxis
from .sorting import argsort, lexsort, searchsorted, sort

__all__ = [
    "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values", "isin", "union1d", "intersect1d",
    "setdiff1d", "setxor1d",
]  # fmt: skip

_MOST_COMPARED = 8  # `isin` compares with so few candidates one by one, which fuses


class UniqueAllResult(NamedTuple):
    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueCountsResult(NamedTuple):
    values: ndarray
    counts: ndarray


class UniqueInverseResult(NamedTuple):
    values: ndarray
    inverse_indices: ndarray


def _firsts(ordered: ndarray, equal_nan: bool = False) -> ndarray:
    """Marks the first of each run of equal elements, or of equal rows."""
    marks = ones(len(ordered), BOOL)
    differs = ordered[1:] != ordered[:-1]
    if ordered.ndim > 1:
        differs = differs.any(axis=tuple(range(1, ordered.ndim)))
    elif equal_nan and ordered.dtype.kind in "fc":
        differs = differs & ~apply("isnan", ordered[:-1])
    marks[1:] = differs
    return marks


def _row_order(items: ndarray) -> ndarray:
    if items.ndim == 1:
        return argsort(items)
    if not items.size:
        return arange(len(items))
    return lexsort(reshaped(items, (len(items), prod(items.shape[1:]))).T[::-1])


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`; on request also their first places, the inverse and the counts.

    It costs a sort across the ranks, and gathers nothing. The values are in order, whatever `sorted` is.
    """
    array = as_array(ar)
    items = flat(array) if axis is None else moveaxis(array, normalize_axis_index(axis, array.ndim), 0)
    if return_index or return_inverse or items.ndim > 1:
        order = _row_order(items)
        ordered = take(items, order, 0)
    else:
        ordered = sort(items)
    firsts = _firsts(ordered, equal_nan)
    results = [moveaxis(ordered[firsts], 0, axis or 0)]
    del ordered
    if return_index:
        results.append(order[firsts])
    if return_inverse:
        inverse = empty(len(items), INT64)
        inverse[order] = cumsum(firsts) - 1
        results.append(reshaped(inverse, array.shape) if axis is None else inverse)
    if return_counts:
        starts = flatnonzero(firsts)
        ends = full(starts.shape, len(items))
        ends[:-1] = starts[1:]
        results.append(ends - starts)
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: Any, /) -> UniqueAllResult:
    """The distinct values with their first places, the inverse and the counts. Each NaN is distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct values, in order, and how often each occurs. Each NaN is distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct values, in order, and the indices into them that rebuild `x`. Each NaN is distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> ndarray:
    """The distinct values, in order. Each NaN is distinct."""
    return as_array(unique(x, equal_nan=False))


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> ndarray:
    """Where `element` is among `test_elements`. Up to 8 of those are fused comparisons; more are sorted first."""
    if kind not in (None, "sort", "table"):
        raise ValueError(f"Invalid kind: {kind!r}. Please use None, 'sort' or 'table'.")
    values, candidates = as_array(element), flat(test_elements)
    if candidates.size <= _MOST_COMPARED:
        found = zeros(values.shape, BOOL)
        for candidate in candidates.to_numpy():
            found = found | (values == candidate)
    else:
        candidates = sort(candidates)
        found = take(candidates, searchsorted(candidates, values), mode="clip") == values
    return asarray(~found if invert else found)


def union1d(ar1: Any, ar2: Any) -> ndarray:
    """The distinct values of either array, in order. It sorts across the ranks."""
    return as_array(unique(concatenate([ar1, ar2], axis=None)))


def _distinct(ar: Any, assume_unique: bool) -> ndarray:
    return flat(ar if assume_unique else unique(ar))


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """The distinct values of both arrays, in order; on request also their first places. It sorts across the ranks."""
    if not return_indices:
        both = sort(concatenate([_distinct(ar1, assume_unique), _distinct(ar2, assume_unique)]))
        return both[:-1][both[1:] == both[:-1]]
    (first, first_places), (second, second_places) = (unique(ar, return_index=True) for ar in (ar1, ar2))
    both, places = concatenate([first, second]), concatenate([first_places, second_places])
    order = argsort(both)
    both, places = both[order], places[order]
    twice = both[1:] == both[:-1]
    return both[:-1][twice], places[:-1][twice], places[1:][twice]


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> ndarray:
    """The distinct values of `ar1` that `ar2` lacks. It sorts across the ranks."""
    values = _distinct(ar1, assume_unique)
    return values[isin(values, ar2, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> ndarray:
    """The distinct values that only one of the arrays has, in order. It sorts across the ranks."""
    both = sort(concatenate([_distinct(ar1, assume_unique), _distinct(ar2, assume_unique)]))
    return both[_firsts(both) & _firsts(both[::-1])[::-1]]
