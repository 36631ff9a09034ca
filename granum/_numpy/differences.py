"""Finite differences, and their sums."""

import math
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._core import orders
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply, call, prepare
from ..kernels.operations import BOOL, FLOAT64
from .creation import unset
from .scans import cumsum
from .shapes import along, broadcast_to, concatenate, moveaxis, on_axis, reshape, with_axes

__all__ = ["diff", "ediff1d", "gradient", "trapezoid", "unwrap"]


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> ndarray:
    """Each element minus the one before it along `axis`, `n` times over. A fused stencil, on halos."""
    if n == 0:
        return as_array(a)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    array = with_axes(a, 1)
    axis = normalize_axis_index(axis, array.ndim)
    if prepend is not None or append is not None:
        layer = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
        parts = [as_array(part) for part in (prepend, array, append) if part is not None]
        array = concatenate([part if part.ndim else broadcast_to(part, layer) for part in parts], axis)
    name = "not_equal" if array.dtype == BOOL else "subtract"
    for _ in range(min(n, max(array.shape[axis], 1))):
        array = call(name, (along(array, axis, 1, None), along(array, axis, None, -1)))
    return array


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> ndarray:
    """The differences between neighbours in the flattened array, with `to_begin` and `to_end` around them."""
    line = reshape(ary, -1)
    parts = [as_array(part) for part in (to_begin, line[1:] - line[:-1], to_end) if part is not None]
    return concatenate(parts, None, dtype=line.dtype) if len(parts) > 1 else parts[0]


def _spacing(given: Any, extent: int) -> Any:
    """One distance, or an array of the distances between uneven coordinates."""
    spacing = prepare(given)
    if not getattr(spacing, "ndim", 0):
        return spacing
    if spacing.shape != (extent,):
        raise ValueError("distances must be scalars, or 1d and of the length of the corresponding dimension")
    steps = diff(spacing.astype(FLOAT64) if spacing.dtype.kind in "iu" else spacing)
    return steps[0] if steps.size and (steps == steps[0]).all() else steps


def _one_sided(f: ndarray, near: Any, far: Any) -> Any:
    """The derivative to second order at the front of `f`, whose first two steps are `near` and `far`."""
    span = near + far
    return f[:1] * (-(near + span) / (near * span)) + f[1:2] * (span / (near * far)) - f[2:3] * (near / (far * span))


def _derivative(array: ndarray, axis: int, spacing: Any, order: int) -> ndarray:
    result = unset(array.shape, array.dtype, orders.like(array, "K", array.shape))
    f, slope = moveaxis(array, axis, 0), moveaxis(result, axis, 0)
    if getattr(spacing, "ndim", 0):
        steps = on_axis(spacing, 0, array.ndim)
        behind, ahead = steps[:-1], steps[1:]
        span = behind + ahead
        weights = -ahead / (behind * span), (ahead - behind) / (behind * ahead), behind / (ahead * span)
        slope[1:-1] = weights[0] * f[:-2] + weights[1] * f[1:-1] + weights[2] * f[2:]
        front, back = (steps[:1], steps[1:2]), (steps[-1:], steps[-2:-1])
    else:
        slope[1:-1] = (f[2:] - f[:-2]) / (2.0 * spacing)
        # As a NumPy number, a spacing of 0 gives infinities and no exception.
        step = spacing if isinstance(spacing, ndarray) or spacing else as_array(0.0)
        front = back = (step * 1.0,) * 2
    if order == 1:
        slope[:1], slope[-1:] = (f[1:2] - f[:1]) / front[0], (f[-1:] - f[-2:-1]) / back[0]
    else:
        slope[:1], slope[-1:] = _one_sided(f, *front), _one_sided(f[::-1], -back[0], -back[1])
    return result


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """The derivative along each axis: central differences inside, and one-sided ones at the edges.

    The further arguments are spacings or coordinates. Several axes give a tuple. It is a stencil, on halos.
    """
    array = as_array(f)
    axes = tuple(range(array.ndim)) if axis is None else normalize_axis_tuple(axis, array.ndim)
    if not varargs or (len(varargs) == 1 and not getattr(prepare(varargs[0]), "ndim", 0)):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    if any(array.shape[k] <= edge_order for k in axes):
        raise ValueError("Shape of array too small for a gradient: at least (edge_order + 1) elements are required.")
    spacings = [_spacing(given, array.shape[k]) for given, k in zip(varargs, axes)]
    if array.dtype.kind in "iu":
        array = array.astype(FLOAT64)
    results = tuple(_derivative(array, k, spacing, edge_order) for k, spacing in zip(axes, spacings))
    return results[0] if len(results) == 1 else results


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """The integral along `axis` by the trapezoid rule, at the points `x` or at steps of `dx`. One fused sum."""
    heights = as_array(y)
    counted = normalize_axis_index(axis, heights.ndim)
    if x is not None:
        places = as_array(x)
        dx = on_axis(diff(places), counted, heights.ndim) if places.ndim == 1 else diff(places, axis=axis)
    return (apply("multiply", dx, along(heights, counted, 1, None) + along(heights, counted, None, -1)) / 2.0).sum(axis)


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = math.tau) -> ndarray:
    """Angles with multiples of `period` added, so that no step along `axis` jumps. It costs a running sum."""
    phase = as_array(p)
    steps, axis = diff(phase, axis=axis), normalize_axis_index(axis, phase.ndim)
    dtype = numpy.result_type(steps.dtype, getattr(period, "dtype", period))
    half, odd = divmod(period, 2) if dtype.kind in "iu" else (period / 2, False)
    wrapped = (steps + half) % period - half
    if not odd:
        wrapped = apply("where", (wrapped == -half) & (steps > 0), half, wrapped)
    small = abs(steps) < (period / 2 if discont is None else discont)
    result = phase.astype(dtype)
    tail = along(result, axis, 1, None)
    tail[...] = tail + cumsum(apply("where", small, 0, wrapped - steps), axis)
    return result
