"""Correlations and convolutions. Terms are added in the order that gives SciPy's bits, since integers are truncated."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from ..kernels.operations import DType
from ..kernels.workunits.filters import EVEN, ODD, WEIGHTED
from ..runtime.algorithms.filters import Filter
from ._common import along, as_axes, as_mode, by_parts, deliver, marked, middle, per_axis, result_dtype, run

_NEGLIGIBLE = numpy.finfo(numpy.float64).eps

Terms = tuple[int, NDArray[numpy.int64], NDArray[numpy.float64]]  # the join, the shifts and the weights


def _as_weights(weights: Any) -> NDArray[Any]:
    """On every rank's host."""
    values = numpy.asarray(weights.to_numpy() if isinstance(weights, ndarray) else weights)
    return values.astype(numpy.complex128 if values.dtype.kind == "c" else numpy.float64)


def _weighted_sums(
    source: ndarray, weights: NDArray[Any], terms: Callable[[NDArray[Any]], Terms], output: Any, mode: Any, cval: Any
) -> ndarray:
    modes, dtype = (as_mode(mode),) * source.ndim, result_dtype(source, output, weights.dtype.kind == "c")

    def with_real(factors: NDArray[Any], dtype: DType) -> ndarray:
        listed = terms(factors)
        return by_parts(lambda part, fill, kind: run(part, Filter(*listed, modes, fill), kind), source, cval, dtype)

    if weights.dtype.kind != "c":
        return deliver(with_real(weights, dtype), source, dtype, output)
    of_real, of_imag = with_real(weights.real, dtype), with_real(-weights.imag, dtype)  # conjugated
    result = apply("make_complex", of_real.real - of_imag.imag, of_real.imag + of_imag.real)
    return deliver(result, source, dtype, output)


def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> ndarray:
    """The weighted sum of each element's neighbours along `axis`. Every rank holds all of `weights`.

    `mode` continues the array past its edges: "reflect", "mirror", "nearest", "wrap", or "constant" with `cval`.
    `output` is an array to fill or a dtype; `origin` moves the filter towards lower indices.
    """
    source, factors = as_array(input), _as_weights(weights)
    if factors.ndim != 1 or not factors.size:
        raise RuntimeError("no filter weights given: they must be a sequence of at least one number")
    axis, size = normalize_axis_index(axis, source.ndim), len(factors)
    places = numpy.arange(size) - middle(size, origin)

    def terms(values: NDArray[Any]) -> Terms:
        half = size // 2
        front, back = values[:half], values[:half:-1]
        for join, sign in ((EVEN, 1), (ODD, -1)) if size % 2 else ():
            if not (abs(front - sign * back) > _NEGLIGIBLE).any():
                order = numpy.roll(numpy.arange(half + 1), 1)
                return join, along(axis, source.ndim, places[order], places[::-1][order]), values[order]
        order = numpy.roll(numpy.arange(size), 1)
        return WEIGHTED, along(axis, source.ndim, places[order]), values[order]

    with numpy.errstate(invalid="ignore"):
        return _weighted_sums(source, factors, terms, output, mode, cval)


def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> ndarray:
    """The convolution with `weights` along `axis`: `correlate1d` with the weights reversed and not conjugated."""
    factors = _as_weights(weights)
    return correlate1d(input, numpy.flip(factors).conj(), axis, output, mode, cval, -origin - (factors.size % 2 == 0))


def _check_rank(weights: NDArray[Any], axes: list[int]) -> None:
    if weights.ndim != len(axes) or not weights.size:
        raise RuntimeError(f"weights of the shape {weights.shape} do not fit a filter along {len(axes)} axes")


def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> ndarray:
    """The weighted sum of each element's neighbourhood. `weights` has an axis for each of `axes`, by default all.

    Every rank holds all of `weights`. The other arguments are those of `correlate1d`.
    """
    source, factors = as_array(input), _as_weights(weights)
    listed = as_axes(axes, source.ndim)
    _check_rank(factors, listed)

    def terms(values: NDArray[Any]) -> Terms:
        counted = abs(values) > _NEGLIGIBLE
        return WEIGHTED, marked(counted, listed, source.ndim, origin), values[counted]

    return _weighted_sums(source, factors, terms, output, mode, cval)


def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> ndarray:
    """The convolution with `weights`: `correlate` with the weights reversed along each axis and not conjugated."""
    source, factors = as_array(input), _as_weights(weights)
    listed = as_axes(axes, source.ndim)
    _check_rank(factors, listed)
    sizes = dict(zip(sorted(listed), factors.shape))
    origins = [-shift - (sizes[axis] % 2 == 0) for axis, shift in zip(listed, per_axis(origin, listed))]
    return correlate(source, numpy.flip(factors).conj(), output, mode, cval, origins, axes=listed)
