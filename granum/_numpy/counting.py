"""Counting into bins."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.handle import from_base
from .._core.index.arrays import as_index, kept_grouping, reshaped, viewed
from .._core.index.checks import extremes
from ..kernels.operations import BOOL, FLOAT64, INT64
from ..runtime.algorithms import searching
from .creation import array, zeros
from .quantiles import median, nanmedian, nanpercentile, nanquantile, percentile, quantile
from .selection import ufunc_at
from .shapes import ndim
from .statistics import std

__all__ = [
    "bincount", "histogram", "histogram2d", "histogramdd", "histogram_bin_edges", "median", "nanmedian", "quantile",
    "nanquantile", "percentile", "nanpercentile",
]  # fmt: skip


def _tally(indices: ndarray, weights: ndarray | None, bins: int) -> ndarray:
    """The indices are valid, and the weights have a dtype fit for sums."""
    if indices.size and bins <= searching.MOST_TALLIED:
        operands = [indices] if weights is None else [indices, weights]
        dtype = operands[-1].dtype
        kept = kept_grouping(indices, bins) if searching.groups_points(dtype, bins) else None
        return from_base(searching.TALLY.make(list(map(viewed, operands)), (bins,), dtype, bins, kept))
    totals = zeros(bins, INT64 if weights is None else weights.dtype)
    ufunc_at("add", totals, indices, 1 if weights is None else weights)
    return totals


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> ndarray:
    """How often each of 0, 1, 2, ... occurs in `x`, or the sum of its `weights`.

    The length depends on the data, so pending work runs. Each rank counts its own part, and the counts are summed.
    """
    indices, bins = as_array(as_index(x)), operator.index(minlength)
    if indices.ndim != 1:
        raise ValueError(f"bincount needs a one-dimensional array, not one of shape {indices.shape}")
    if bins < 0:
        raise ValueError("'minlength' must not be negative")
    indices = indices.astype(INT64, casting="same_kind", copy=False)
    if not indices.size:
        return zeros(bins, INT64)
    if weights is not None:
        weights = as_array(weights).astype(FLOAT64, casting="safe", copy=False)
        if weights.shape != indices.shape:
            raise ValueError("The weights and list don't have the same length.")
    ((least, greatest),) = extremes([indices])
    if least < 0:
        raise ValueError("'list' argument must have no negative elements")
    return _tally(indices, weights, max(bins, greatest + 1))


def _ends(values: ndarray, needed: bool = True) -> Any:
    """A host array with the same dtype and extremes, from which NumPy works out edges and their errors."""
    ends = [values.min(), values.max()] if values.size and needed else []
    return numpy.array([end.to_numpy() for end in ends], values.dtype)


def _doane_width(values: ndarray, spread: float) -> float:
    size, deviation = values.size, float(std(values))
    if size <= 2 or not deviation:
        return 0.0
    skewness = float((((values - values.mean()) / deviation) ** 3).mean())
    error = math.sqrt(6 * (size - 2) / ((size + 1) * (size + 3)))
    return spread / (1 + math.log2(size) + math.log2(1 + abs(skewness) / error))


def _stone_width(values: ndarray, spread: float, limits: tuple[Any, Any]) -> float:
    size = values.size

    def risk(bins: int) -> float:
        shares = histogram(values, bins, limits)[0] / size
        return (2 - (size + 1) * float((shares * shares).sum())) * bins / spread

    return spread / min(range(1, max(100, math.isqrt(size)) + 1), key=risk) if size > 1 and spread else 0.0


def _estimated_width(rule: str, values: ndarray, limits: tuple[Any, Any]) -> float:
    least, greatest = _ends(values).tolist()
    size, spread = values.size, greatest - least
    by_size = {"sqrt": math.sqrt(size), "sturges": math.log2(size) + 1, "rice": 2 * size ** (1 / 3)}
    if rule in by_size:
        return float(spread / by_size[rule])
    if rule == "scott":
        return float((24 * math.sqrt(math.pi) / size) ** (1 / 3) * float(std(values)))
    if rule == "doane":
        return _doane_width(values, spread)
    if rule == "stone":
        return _stone_width(values, spread, limits)
    lower, upper = percentile(values, [25, 75]).tolist()
    width = 2 * (upper - lower) * size ** (-1 / 3)
    return float(width if rule == "fd" else min(max(width, spread / by_size["sqrt"] / 2), spread / by_size["sturges"]))


def _given_edges(bins: Any) -> ndarray:
    edges = array(bins)
    if edges.ndim != 1:
        raise ValueError("`bins` must be 1d, when an array")
    if (edges[:-1] > edges[1:]).any():
        raise ValueError("`bins` must increase monotonically, when an array")
    return edges


def _samples(a: Any, weights: Any) -> tuple[ndarray, ndarray | None]:
    values, amounts = as_array(a), None if weights is None else as_array(weights)
    if amounts is not None and amounts.shape != values.shape:
        raise ValueError("weights should have the same shape as a.")
    if not values.ndim:
        values, amounts = values[None], None if amounts is None else amounts[None]
    return values.astype("u1") if values.dtype == BOOL else values, amounts


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> ndarray:
    """The edges that `histogram` would use. A rule such as "fd" or "auto" sorts the data."""
    values, _ = _samples(a, weights)
    if ndim(bins):
        return _given_edges(bins)
    limits: Any = None if range is None else [end.to_numpy()[()] if isinstance(end, ndarray) else end for end in range]
    ends = _ends(values, needed=limits is None)
    if isinstance(bins, str):
        numpy.histogram_bin_edges(ends[:0], bins, limits, None if weights is None else ends[:0])  # checks the rule
        first, last = numpy.histogram_bin_edges(ends, 1, limits).tolist()
        values = values if limits is None else values[(values >= first) & (values <= last)]
        width = _estimated_width(bins, values, (first, last)) if values.size else 0
        bins = math.ceil((last - first) / (max(width, 1) if values.dtype.kind in "iu" else width)) if width else 1
    return as_array(numpy.histogram_bin_edges(ends, operator.index(bins), limits))


def _binned(columns: Sequence[ndarray], edges: Sequence[ndarray], weights: ndarray | None, bins: Any) -> ndarray:
    """Each axis gets a bin at either end for what lies outside, NaN included, which is then dropped."""
    shape, index = tuple(len(cuts) + 1 for cuts in edges), None
    for values, cuts, extent, asked in zip(columns, edges, shape, bins):
        even = not ndim(asked) and values.dtype.kind != "c"
        place = from_base(searching.SEARCH.make([viewed(cuts), viewed(values)], values.shape, INT64, True, even))
        place = place - (values == cuts[-1])
        index = place if index is None else index * extent + place
    del place
    totals = _tally(as_array(index), weights, math.prod(shape))
    return reshaped(totals, shape)[(slice(1, -1),) * len(shape)]


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[ndarray, ndarray]:
    """The counts of `a` in bins, and the bins' edges. `bins` is a count, the edges, or the name of a rule.

    Each rank counts its own part. Giving `range` or the edges saves the passes that find the extremes.
    """
    values, amounts = _samples(a, weights)
    edges = histogram_bin_edges(values, bins, range, amounts)
    if amounts is None:
        counts = _binned([values], [edges], None, [bins]).copy()
    else:
        wide = numpy.promote_types(amounts.dtype, FLOAT64) if amounts.dtype.kind in "fc" else INT64
        counts = _binned([values], [edges], amounts.astype(wide, copy=False), [bins]).astype(amounts.dtype)
    return counts / (edges[1:] - edges[:-1]).astype(FLOAT64) / counts.sum() if density else counts, edges


def _columns(sample: Any) -> list[ndarray]:
    """An (N, D) array holds points; anything else holds the coordinates, axis by axis."""
    if getattr(sample, "ndim", 0) == 2:
        return list(as_array(sample).T)
    columns = [as_array(column) for column in sample] if len(sample) and ndim(sample[0]) else [as_array(sample)]
    if any(column.ndim != 1 or column.shape != columns[0].shape for column in columns):
        raise ValueError("the coordinates must be one-dimensional and of one length")
    dtype = numpy.result_type(*(column.dtype for column in columns))
    return [column.astype(dtype, copy=False) for column in columns]


def _axis_edges(values: ndarray, bins: Any, limits: Any) -> ndarray:
    if ndim(bins):
        return _given_edges(bins)
    return as_array(numpy.histogramdd(_ends(values, needed=limits is None)[:, None], [bins], [limits])[1][0])


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[ndarray, list[ndarray]]:
    """The counts of points in a grid of bins, and each axis's edges. Each rank counts its own points.

    `sample` is an array with one point a row, or a list with one vector of coordinates for each axis.
    """
    columns = _columns(sample)
    all_bins = list(bins) if numpy.iterable(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else list(range)
    if len(all_bins) != len(columns) or len(ranges) != len(columns):
        raise ValueError("bins and range must have one entry for each dimension of the sample")
    amounts = None if weights is None else _samples(columns[0], as_array(weights).astype(FLOAT64, casting="safe"))[1]
    edges = [_axis_edges(*axis) for axis in zip(columns, all_bins, ranges)]
    result = counts = _binned(columns, edges, amounts, all_bins).astype(FLOAT64)
    if density:
        for axis, cuts in enumerate(edges):
            result = result / apply("subtract", cuts[1:], cuts[:-1])[(..., *[None] * (len(edges) - axis - 1))]
        result = result / counts.sum()
    return result, edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[ndarray, ndarray, ndarray]:
    """The counts of the points (x, y) in a grid of bins, and the edges along x and y. See `histogramdd`."""
    shared_edges = hasattr(bins, "__len__") and len(bins) > 2
    counts, edges = histogramdd([x, y], [bins, bins] if shared_edges else bins, range, density, weights)
    return counts, edges[0], edges[1]
