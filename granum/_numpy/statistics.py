"""Statistics, each a few fused reductions. Nothing of the operand's size is stored on the way."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from .._core import elementwise
from .._core.array import ndarray
from .._core.convert import as_array, as_mask
from .._core.elementwise import apply, call
from .._core.forms import as_axes, as_dtype
from ..comms.geometry.views import Shape
from ..kernels.body import contiguous_strides
from ..kernels.operations import FLOAT64, INT64, DType
from . import reductions
from .creation import empty, full, positions
from .reductions import finish, prod, reduction, wide
from .shapes import broadcast_to, concatenate, squeeze
from .ufuncs import clip

__all__ = [
    "argmin", "argmax", "var", "std", "ptp", "count_nonzero", "average", "cov", "corrcoef", "nansum", "nanprod",
    "nanmin", "nanmax", "nanargmin", "nanargmax", "nanmean", "nanvar", "nanstd",
]  # fmt: skip


def _across(name: str, array: ndarray, axes: Shape, dtype: DTypeLike | None = None) -> ndarray:
    """A reduction whose result broadcasts against its operand. That of all axes is a scalar, which costs no array."""
    return reduction(name, array, axes, dtype, None, len(axes) < array.ndim, None, True)


def _without_nan(array: ndarray, filler: Any) -> ndarray:
    return apply("where", array != array, filler, array) if array.dtype.kind in "fc" else array


def _place_of(name: str, a: Any, axis: Any, out: Any, keepdims: bool) -> ndarray:
    """The extreme is found first, then the first place that holds it. `fmin` and `fmax` pass over NaN."""
    array = as_array(a)
    whole = axis is None or (not array.ndim and axis in (0, -1))
    axes = tuple(range(array.ndim)) if whole else (normalize_axis_index(axis, array.ndim),)
    if 0 in (array.shape[k] for k in axes):
        raise ValueError(f"attempt to get arg{name.removeprefix('f')[:3]} of an empty sequence")
    if out is not None and not numpy.can_cast(out.dtype, INT64):
        raise TypeError(f"Cannot cast array data from {out.dtype!r} to {INT64!r} according to the rule 'safe'")
    extreme = _across(name, array, axes)
    skips_nan = name in ("fmin", "fmax")
    if skips_nan and array.dtype.kind in "fc" and (extreme != extreme).any():
        raise ValueError("All-NaN slice encountered")
    if not array.ndim:
        return finish(as_array(0), (), (), keepdims, out)

    def found() -> ndarray:
        if skips_nan:
            return apply("equal", _without_nan(array, math.inf if name == "fmin" else -math.inf), extreme)
        return apply("logical_or", array == extreme, array != array)

    weights = contiguous_strides(array.shape) if whole else tuple(int(k in axes) for k in range(array.ndim))
    first = reductions.min(apply("where", found(), positions(array.shape, weights), array.size), axes)
    return finish(first, array.shape, axes, keepdims, out)


def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> ndarray:
    """The index of the first least element along `axis`, or its flat index. Two passes, which store nothing."""
    return _place_of("minimum", a, axis, out, keepdims)


def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> ndarray:
    """The index of the first greatest element along `axis`, or its flat index. Two passes, which store nothing."""
    return _place_of("maximum", a, axis, out, keepdims)


def nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> ndarray:
    """As `argmin`, leaving out NaN. A line of nothing else is a ValueError, so pending work runs."""
    return _place_of("fmin", a, axis, out, keepdims)


def nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> ndarray:
    """As `argmax`, leaving out NaN. A line of nothing else is a ValueError, so pending work runs."""
    return _place_of("fmax", a, axis, out, keepdims)


class _Sample:
    """The elements that count: those that `where` picks, less the NaNs if they are skipped.

    Masks are worked out afresh for each pass, so that they fuse into it and are never stored.
    """

    def __init__(self, a: Any, axis: Any, where: Any, skips_nan: bool) -> None:
        self.array = as_array(a)
        self.axes = as_axes(axis, self.array.ndim)
        self.skips_nan = skips_nan and self.array.dtype.kind in "fc"
        self.where = None if where is True else as_mask(where)
        shape = self.array.shape
        if self.where is not None and elementwise.broadcast_shapes(self.where.shape, shape) != shape:
            raise ValueError(f"a where mask cannot be broadcast to the shape {shape}")
        self.count: Any = math.prod(shape[k] for k in self.axes)
        self.masked = self.skips_nan or self.where is not None
        if self.masked:
            self.count = _across("add", self._mask(), self.axes)

    def _mask(self) -> Any:
        if not self.skips_nan:
            return broadcast_to(self.where, self.array.shape) if self.array.ndim else self.where
        return self.array == self.array if self.where is None else (self.array == self.array) & self.where

    def chosen(self, values: ndarray) -> ndarray:
        return apply("where", self._mask(), values, values.dtype.type(0)) if self.masked else values

    def mean(self, dtype: DType) -> ndarray:
        return call("divide", (_across("add", self.chosen(self.array), self.axes, dtype), self.count))

    def finish(self, result: ndarray, dtype: DType, keepdims: bool, out: Any) -> ndarray:
        """Give a result of `_across` its final form."""
        if result.ndim:
            result = result[tuple(0 if k in self.axes else slice(None) for k in range(result.ndim))]
        return finish(result.astype(dtype), self.array.shape, self.axes, keepdims, out)

    def result_dtype(self, dtype: DTypeLike | None) -> DType:
        if dtype is None:
            return self.array.dtype if self.array.dtype.kind in "fc" else FLOAT64
        if self.skips_nan and as_dtype(dtype).kind not in "fc":
            raise TypeError("If a is inexact, then dtype must be inexact")
        return as_dtype(dtype)


def _squared_length(values: ndarray) -> ndarray:
    if values.dtype.kind != "c":
        return values * values
    return apply("square", apply("real", values)) + apply("square", apply("imag", values))


def _spread(name: str, root: bool, skips_nan: bool) -> Callable[..., ndarray]:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> ndarray:
        if correction is not None and ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        sample = _Sample(a, axis, where, skips_nan)
        array, target = sample.array, sample.result_dtype(dtype)
        freedom = sample.count - (ddof if correction is None else correction)
        if not isinstance(freedom, ndarray) and freedom <= 0:
            warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=2)
        working = numpy.promote_types(array.dtype, FLOAT64)
        centre = sample.mean(working) if mean is None else as_array(mean).astype(working)
        total = _across("add", sample.chosen(_squared_length(array - centre)), sample.axes)
        result = total / apply("where", freedom > 0, freedom, math.nan if sample.skips_nan else 0.0)
        if dtype is None:
            target = numpy.finfo(target).dtype
        return sample.finish(apply("sqrt", result) if root else result, target, keepdims, out)

    spread.__name__ = spread.__qualname__ = name
    spread.__doc__ = (
        f"The {'standard deviation' if root else 'variance'} over `axis`{', leaving out NaN' * skips_nan}. "
        "The sum of squares is divided by the count less `ddof`.\n\n"
        "Two fused passes in double precision, which store nothing: the mean, then the squared distances from it."
    )
    return spread


var = _spread("var", root=False, skips_nan=False)
std = _spread("std", root=True, skips_nan=False)
nanvar = _spread("nanvar", root=False, skips_nan=True)
nanstd = _spread("nanstd", root=True, skips_nan=True)


def nanmean(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ndarray:
    """As `mean`, leaving out NaN. One more fused pass counts the elements; no cleaned copy is stored."""
    sample = _Sample(a, axis, where, skips_nan=True)
    target = sample.result_dtype(dtype)
    return sample.finish(sample.mean(wide(target)), target, keepdims, out)


def nansum(a: Any, axis: Any = None, *arguments: Any, **options: Any) -> ndarray:
    """As `sum`, with the same arguments, taking NaN for 0. No cleaned copy is stored."""
    return reductions.sum(_without_nan(as_array(a), 0), axis, *arguments, **options)


def nanprod(a: Any, axis: Any = None, *arguments: Any, **options: Any) -> ndarray:
    """As `prod`, with the same arguments, taking NaN for 1. No cleaned copy is stored."""
    return prod(_without_nan(as_array(a), 1), axis, *arguments, **options)


def nanmin(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> ndarray:
    """As `min`, leaving out NaN unless there is nothing else. One fused pass."""
    return reduction("fmin", a, axis, None, out, keepdims, initial, where)


def nanmax(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> ndarray:
    """As `max`, leaving out NaN unless there is nothing else. One fused pass."""
    return reduction("fmax", a, axis, None, out, keepdims, initial, where)


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> ndarray:
    """The greatest element minus the least, over `axis` or of all."""
    array = as_array(a)
    result = elementwise.call("subtract", (array.max(axis, keepdims=keepdims), array.min(axis, keepdims=keepdims)))
    return result if out is None else elementwise.deliver("subtract", result, out)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> ndarray:
    """The number of true elements over `axis`, or of all. Fused, so a mask such as `x > 0` is never stored."""
    return reductions.sum(as_array(a).astype(bool, copy=False), axis, INT64, keepdims=keepdims)


def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    """The mean over `axis` under `weights`; with `returned`, also their sum.

    Weights that sum to zero are a ZeroDivisionError, so with weights the pending work runs.
    """
    array = as_array(a)
    if weights is None:
        result = array.mean(axis, keepdims=keepdims)
        share = array.size / result.size
        if not returned:
            return result
        scale = as_array(share, result.dtype)
    else:
        factors = aligned_weights(as_array(weights), array.shape, axis)
        dtype = numpy.result_type(array.dtype, factors.dtype, *[FLOAT64] * (array.dtype.kind in "biu"))
        scale = reductions.sum(factors, axis, dtype, keepdims=keepdims)
        if (scale == 0).any():
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = reductions.sum(array.astype(dtype, copy=False) * factors, axis, dtype, keepdims=keepdims) / scale
    if not returned:
        return result
    return result, scale if scale.shape == result.shape else full(result.shape, scale)


def aligned_weights(weights: ndarray, shape: Shape, axis: Any) -> ndarray:
    """Weights that broadcast against an array of this shape."""
    if weights.shape == shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(axis, len(shape))
    if weights.shape != tuple(shape[k] for k in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    in_order = weights.transpose(sorted(range(len(axes)), key=axes.__getitem__))
    return in_order[tuple(slice(None) if k in axes else None for k in range(len(shape)))]


def _variables(name: str, values: ndarray, rowvar: bool) -> ndarray:
    """One variable a row."""
    if values.ndim > 2:
        raise ValueError(f"{name} has more than 2 dimensions")
    return values[(None,) * (2 - values.ndim)] if values.ndim < 2 else values if rowvar else values.T


def _observation_weights(name: str, given: Any, count: int) -> ndarray:
    weights = as_array(given).astype(FLOAT64, copy=False)
    if name == "fweights" and not (weights == apply("rint", weights)).all():
        raise TypeError("fweights must be integer")
    if weights.ndim != 1:
        raise RuntimeError(f"cannot handle multidimensional {name}")
    if weights.size != count:
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    if (weights < 0).any():
        raise ValueError(f"{name} cannot be negative")
    return weights


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: DTypeLike | None = None,
) -> ndarray:
    """The covariance matrix of the rows of `m`, or of its columns if `rowvar` is false.

    It stores one centred copy of the observations, for the matrix product.
    """
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    parts = [_variables("m", as_array(m), rowvar)]
    if y is not None:
        other = as_array(y)
        parts.append(_variables("y", other, rowvar or other.shape[:1] == (1,)))
    target = as_dtype(numpy.result_type(FLOAT64, *(part.dtype for part in parts)) if dtype is None else dtype)
    if not len(parts[0]):
        return empty((0, 0))
    rows = (parts[0] if y is None else concatenate(parts)).astype(target, copy=False)
    count, lost = rows.shape[1], int(not bias) if ddof is None else ddof
    frequencies = None if fweights is None else _observation_weights("fweights", fweights, count)
    trust = None if aweights is None else _observation_weights("aweights", aweights, count)
    weights = trust if frequencies is None else frequencies if trust is None else frequencies * trust
    freedom = count - lost
    if weights is not None:
        total = float(weights.sum())
        freedom = total - lost * (1 if trust is None else float((weights * trust).sum()) / total)  # type: ignore[assignment]
    if freedom <= 0:
        warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=2)
    centred = (rows - average(rows, 1, weights, keepdims=True)).astype(target, copy=False)
    weighted = centred if weights is None else centred * weights
    product = centred @ weighted.conj().T
    return squeeze(product * (1 / freedom if freedom > 0 else math.inf))


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> ndarray:
    """Pearson's correlation between each two rows, or columns if `rowvar` is false. It costs what `cov` does."""
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    on_diagonal = positions(covariance.shape, (1, -1)) == 0
    deviations = apply("sqrt", apply("where", on_diagonal, apply("real", covariance), 0).sum(1))
    result = covariance / deviations[:, None] / deviations
    if result.dtype.kind != "c":
        return clip(result, -1, 1)
    return apply("make_complex", *(clip(apply(part, result), -1, 1) for part in ("real", "imag")))
