"""Medians and quantiles, read from sorted rows. The methods are those of Hyndman and Fan, under NumPy's names."""

import warnings
from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from .._core import orders
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.index.arrays import reshaped, stretched
from .._core.namespace import public
from ..comms.geometry.views import Shape
from ..kernels.operations import FLOAT64, INT64
from .creation import in_order
from .reductions import mean
from .scans import cumsum
from .selection import along, into, take, take_along_axis
from .shapes import moveaxis, stack
from .sorting import argsort, sort
from .statistics import aligned_weights

_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}
_METHODS = (
    "linear", "midpoint", "inverted_cdf", "averaged_inverted_cdf", "closest_observation", *_ROUNDINGS,
    *_PLOTTING_POSITIONS,
)  # fmt: skip


class _Rows(NamedTuple):
    """Rows in order. `count` tells how many elements of each take part: one integer, or a last axis of length one."""

    ordered: ndarray
    count: Any

    @classmethod
    def of(cls, ordered: ndarray, skip_nan: bool) -> "_Rows":
        if not skip_nan or ordered.dtype.kind not in "fc":
            return cls(ordered, ordered.shape[-1])
        count = (~apply("isnan", ordered)).sum(axis=-1, keepdims=ordered.ndim > 1)
        if (count == 0).any():
            warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=4)
        return cls(ordered, apply("maximum", count, 1) if count.ndim else max(int(count), 1))

    @property
    def xp(self) -> Any:
        """The module in which to work out places."""
        return public if isinstance(self.count, ndarray) else numpy

    def at(self, places: Any) -> ndarray:
        """The elements at whole-numbered places, which are kept inside each row."""
        places = self.xp.maximum(self.xp.minimum(places, self.count - 1), 0).astype(INT64)
        if places.ndim == 1:
            return take(self.ordered, places, -1)
        return take_along_axis(self.ordered, places, -1)

    def spoiled(self, result: ndarray) -> ndarray:
        """NaN for the rows in which one takes part."""
        if isinstance(self.count, ndarray) or self.ordered.dtype.kind not in "fc":
            return result
        last = self.ordered[..., self.count - 1 : self.count]
        return apply("where", apply("isnan", last), last, result)


def _as_rows(array: ndarray, axes: Shape) -> ndarray:
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    shape = (*(array.shape[axis] for axis in kept), prod(array.shape[axis] for axis in axes))
    return reshaped(array.transpose([*kept, *axes]), shape)


def _axes(axis: Any, ndim: int) -> Shape:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def _finish(result: ndarray, leading: Shape, array: ndarray, axes: Shape, keepdims: bool, out: Any) -> ndarray:
    """The last axis of `result` becomes the `leading` ones."""
    rest = [1 if axis in axes else extent for axis, extent in enumerate(array.shape) if keepdims or axis not in axes]
    result = reshaped(moveaxis(result, -1, 0), (*leading, *rest))
    return into(out, result.copy() if result.ndim else result[()], "unsafe")


def _median(a: Any, axis: Any, out: Any, keepdims: bool, skip_nan: bool) -> ndarray:
    array = as_array(a)
    axes = _axes(axis, array.ndim)
    if not array.size:
        return mean(array, axes, out=out, keepdims=keepdims)
    rows = _Rows.of(sort(_as_rows(array, axes)), skip_nan)
    if isinstance(rows.count, ndarray):
        lower, upper = rows.at((rows.count - 1) // 2), rows.at(rows.count // 2)
        middle = apply("where", rows.count % 2, lower, stack([lower, upper]).mean(axis=0))
    else:
        middle = rows.ordered[..., (rows.count - 1) // 2 : rows.count // 2 + 1].mean(axis=-1, keepdims=True)
    result = _finish(rows.spoiled(middle), (), array, axes, keepdims, out)
    if out is not None or len(axes) != 1:
        return result
    model = array[along(axes[0], slice(1) if keepdims else 0)]
    return in_order(result, orders.like(model, "K", result.shape))


def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False) -> ndarray:
    """The middle value over `axis`, or the mean of the middle two. It costs a full sort, and gathers nothing."""
    return _median(a, axis, out, keepdims, skip_nan=False)


def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> ndarray:
    """As `median`, leaving out NaN. It costs a full sort, and gathers nothing."""
    return _median(a, axis, out, keepdims, skip_nan=True)


def _places(xp: Any, method: str, count: Any, levels: Any) -> tuple[Any, Any]:
    """The place of the element at or below each level, and the weight of the next, if the method interpolates."""
    if method in _ROUNDINGS or (method == "linear" and levels.dtype.kind != "f"):
        return getattr(xp, _ROUNDINGS.get(method, "floor"))((count - 1) * levels), None
    if method == "inverted_cdf":
        return xp.ceil(count * levels - 1), None
    if method == "closest_observation":
        return xp.rint(count * levels) - 1, None
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        exact = count * levels + (alpha + levels * (1 - alpha - beta)) - 1
    else:
        exact = count * levels - 1 if method == "averaged_inverted_cdf" else (count - 1) * levels
    below = xp.floor(exact)
    if method in ("midpoint", "averaged_inverted_cdf"):
        return below, (xp.ceil(exact - below) + (method != "midpoint")) / 2
    return below, exact - below


def _interpolated(rows: _Rows, levels: Any, method: str, weak: bool) -> ndarray:
    below, weight = _places(rows.xp, method, rows.count, levels)
    lower = rows.at(below)
    if weight is None:
        return lower
    upper = rows.at(below + 1)
    dtype = numpy.result_type(lower.dtype, 1.0 if weak else levels.dtype)
    step, near, far = upper - lower, *(as_array(part).astype(dtype) for part in (weight, 1 - weight))
    # Starting from the nearer end keeps the result exact there.
    return apply("where", weight >= 0.5, upper - step * far, lower + step * near)


def _weights_as_rows(weights: Any, array: ndarray, axis: Any) -> ndarray:
    amounts = _as_rows(aligned_weights(as_array(weights), array.shape, axis), _axes(axis, array.ndim))
    if (amounts < 0).any():
        raise ValueError("Weights must be non-negative.")
    return amounts


def _weighted(values: ndarray, weights: ndarray, levels: Any, skip_nan: bool) -> ndarray:
    order = argsort(values)
    rows = _Rows.of(take_along_axis(values, order), skip_nan)
    weights = take_along_axis(stretched(weights, values.shape), order)
    if skip_nan:
        weights = apply("where", apply("isnan", rows.ordered) & ~apply("isnan", rows.ordered[..., :1]), 0, weights)
    shares = cumsum(weights, -1, FLOAT64)
    shares = shares / shares[..., -1:]
    if apply("isnan", shares[..., -1:]).any():
        raise ValueError("Weights included NaN, inf or were all zero.")
    shares = shares.astype(levels.dtype if levels.dtype.kind == "f" else FLOAT64)[..., None, :]
    places = ((shares < levels[:, None]) | (shares == 0)).sum(axis=-1)
    return rows.spoiled(take_along_axis(rows.ordered, apply("minimum", places, rows.count - 1)))


def _quantile(
    a: Any, q: Any, whole: int, axis: Any, out: Any, method: str, keepdims: bool, weights: Any, skip_nan: bool
) -> ndarray:
    array, levels, weak = as_array(a), numpy.asarray(q), type(q) in (int, float)
    axes, levels = _axes(axis, array.ndim), levels if whole == 1 else numpy.asarray(levels / whole)
    if array.dtype.kind == "c":
        raise TypeError("a must be an array of real numbers")
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"{'Quantiles' if whole == 1 else 'Percentiles'} must be in the range [0, {whole}]")
    if method not in _METHODS:
        raise ValueError(f"{method!r} is not a valid method. Use one of: {', '.join(_METHODS)}")
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
    values = _as_rows(array, axes)
    if not values.shape[-1]:
        if not skip_nan:
            raise IndexError("cannot take a quantile of no elements")
        return mean(array, axes, out=out, keepdims=keepdims)
    if weights is None:
        rows = _Rows.of(sort(values), skip_nan)
        result = rows.spoiled(_interpolated(rows, levels.ravel(), method, weak))
    else:
        result = _weighted(values, _weights_as_rows(weights, array, axis), levels.ravel(), skip_nan)
    return _finish(result, levels.shape, array, axes, keepdims, out)


def _public(name: str, whole: int, skip_nan: bool) -> Callable[..., ndarray]:
    def function(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> ndarray:
        return _quantile(a, q, whole, axis, out, method, keepdims, weights, skip_nan)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"The values over `axis` at the levels `q`, from 0 to {whole}{', leaving out NaN' * skip_nan}.\n\n"
        "A call costs a full sort, and gathers nothing. Ask for all levels at once."
    )
    return function


quantile, nanquantile = _public("quantile", 1, False), _public("nanquantile", 1, True)
percentile, nanpercentile = _public("percentile", 100, False), _public("nanpercentile", 100, True)
