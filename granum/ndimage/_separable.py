"""Smoothing and derivatives, one axis after the other. As in SciPy, each pass is stored in the output's dtype."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.polynomial import polynomial
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from ..kernels.operations import DType
from ..kernels.workunits.filters import SUM
from ._common import as_axes, as_mode, axis_by_axis, by_parts, deliver, per_axis, result_dtype, window
from ._linear import convolve1d, correlate1d
from ._windows import running


def _bell(sigma: float, order: int, radius: int) -> NDArray[numpy.float64]:
    """A derivative of the sampled Gaussian, which is the Gaussian times a polynomial."""
    places = numpy.arange(-radius, radius + 1)
    bell = numpy.exp(-0.5 / (sigma * sigma) * places**2)
    factor: Any = numpy.ones(1)
    for _ in range(order):
        factor = polynomial.polysub(polynomial.polyder(factor), polynomial.polymulx(factor) * (1 / (sigma * sigma)))
    return numpy.asarray(polynomial.polyval(places, factor) * (bell / bell.sum()))


def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> ndarray:
    """Smooth along `axis` with a Gaussian of standard deviation `sigma`, or with its derivative of that `order`.

    The filter reaches `radius` elements to each side, by default `truncate * sigma`. See `correlate1d` for the rest.
    """
    reach = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if not isinstance(reach, Integral) or int(reach) < 0:
        raise ValueError(f"the radius must be a nonnegative integer, not {reach}")
    if order < 0:
        raise ValueError("order must be non-negative")
    return convolve1d(input, _bell(float(sigma), order, int(reach)), axis, output, mode, cval)


def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> ndarray:
    """`gaussian_filter1d` along each of `axes`, by default all. `sigma`, `order`, `mode` and `radius` may be given
    for each axis; one whose sigma is 0 is left alone."""
    options = {"sigma": sigma, "order": order, "mode": mode, "cval": cval, "truncate": truncate, "radius": radius}
    return axis_by_axis(gaussian_filter1d, input, output, axes, lambda width: width > 1e-15, **options)


def uniform_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> ndarray:
    """The running mean of `size` elements along `axis`. A NaN spoils only the windows that hold it.

    See `correlate1d` for the other arguments.
    """
    source, places = as_array(input), window(size, origin)
    axis, dtype = normalize_axis_index(axis, source.ndim), result_dtype(source, output)

    def means(values: ndarray, fill: float, dtype: DType) -> ndarray:
        return running(SUM, values, axis, places, as_mode(mode), fill, dtype)

    return deliver(by_parts(means, source, cval, dtype), source, dtype, output)


def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> ndarray:
    """The mean of a box around each element. `size`, `mode` and `origin` may be given for each of `axes`."""

    def means(values: ndarray, size: Any, **options: Any) -> ndarray:
        return uniform_filter1d(values, int(size), **options)

    return axis_by_axis(means, input, output, axes, lambda n: n > 1, size=size, mode=mode, cval=cval, origin=origin)


def _edges(input: Any, axis: int, output: Any, mode: Any, cval: Any, smoothing: list[int]) -> ndarray:
    source = as_array(input)
    axis, dtype = normalize_axis_index(axis, source.ndim), result_dtype(source, output)
    modes = per_axis(mode, range(source.ndim))
    result = correlate1d(source, [-1, 0, 1], axis, dtype, modes[axis], cval)
    for other in range(source.ndim):
        if other != axis:
            result = correlate1d(result, smoothing, other, dtype, modes[other], cval)
    return deliver(result, source, dtype, output)


def sobel(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> ndarray:
    """The central difference along `axis`, smoothed by [1, 2, 1] along the others. `mode` may be given for each."""
    return _edges(input, axis, output, mode, cval, [1, 2, 1])


def prewitt(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> ndarray:
    """The central difference along `axis`, smoothed by [1, 1, 1] along the others. `mode` may be given for each."""
    return _edges(input, axis, output, mode, cval, [1, 1, 1])


def _summed(
    term: Callable[[ndarray, int, DType, Any], ndarray], input: Any, output: Any, mode: Any, axes: Any, norm: bool
) -> ndarray:
    """The sum, or the Euclidean `norm`, of `term(source, axis, dtype, mode)` over the axes."""
    source = as_array(input)
    dtype, listed = result_dtype(source, output), as_axes(axes, source.ndim)
    result = source
    for axis, own_mode in zip(listed, per_axis(mode, listed)):
        part = term(source, axis, dtype, own_mode)
        part = part * part if norm else part
        result = part if result is source else result + part
    return deliver(apply("sqrt", result) if norm and listed else result, source, dtype, output)


def laplace(input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None) -> ndarray:
    """The sum of the second differences along `axes`, by default all. `mode` may be given for each."""

    def difference(source: ndarray, axis: int, dtype: DType, mode: str) -> ndarray:
        return correlate1d(source, [1, -2, 1], axis, dtype, mode, cval)

    return _summed(difference, input, output, mode, axes, False)


def _of_gaussians(
    order: int, input: Any, sigma: Any, output: Any, mode: Any, cval: Any, axes: Any, options: dict[str, Any]
) -> ndarray:
    smoothed = axes if order == 2 else None  # SciPy's gradient smooths along all axes

    def derivative(source: ndarray, axis: int, dtype: DType, mode: str) -> ndarray:
        orders = [order * (other == axis) for other in as_axes(smoothed, source.ndim)]
        return gaussian_filter(source, sigma, orders, dtype, mode, cval, axes=smoothed, **options)

    return _summed(derivative, input, output, mode, axes, order == 1)


def gaussian_laplace(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> ndarray:
    """The Laplacian of the input smoothed by a Gaussian. `kwargs` go to `gaussian_filter`."""
    return _of_gaussians(2, input, sigma, output, mode, cval, axes, kwargs)


def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> ndarray:
    """The length of the gradient of the input smoothed by a Gaussian. `kwargs` go to `gaussian_filter`."""
    return _of_gaussians(1, input, sigma, output, mode, cval, axes, kwargs)
