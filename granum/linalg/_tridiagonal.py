"""Batches of tridiagonal systems."""

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from .._core import elementwise
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.handle import from_base
from .._core.library_calls import library_call, like_first
from ..comms.geometry.layouts import REPLICATED
from ..comms.geometry.views import Shape
from ..kernels.operations import FLOAT32, promote
from ..runtime.algorithms import tridiagonal
from ..runtime.context import context
from ..runtime.graph import record
from ..runtime.graph.record import laid_out

_NAMES = ("lower", "diagonal", "upper")


def _fitted(name: str, given: ndarray, shape: Shape, axis: int) -> ndarray:
    """A diagonal with the axes of the right-hand side, and only the entries that lie within the matrix."""
    values, rows = given, shape[axis]
    if given.ndim <= 1:
        values = given[tuple(slice(None) if given.ndim and k == axis else None for k in range(len(shape)))]
    allowed = [(1, n, n - 1) if k == axis and name != "diagonal" else (1, n) for k, n in enumerate(shape)]
    if values.ndim != len(shape) or any(extent not in extents for extent, extents in zip(values.shape, allowed)):
        raise ValueError(
            f"`{name}` of the shape {given.shape} does not fit systems along axis {axis} of {shape}: it is a number, "
            f"a vector along that axis, or has {len(shape)} axes and broadcasts"
        )
    return values[_band(name, axis)] if values.shape[axis] == rows else values


def _band(name: str, axis: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, {"lower": slice(1, None), "upper": slice(-1)}.get(name, slice(None)))


def solve_tridiagonal(lower: Any, diagonal: Any, upper: Any, b: Any, axis: int = 0) -> ndarray:
    """Solve `lower[i] * x[i - 1] + diagonal[i] * x[i] + upper[i] * x[i + 1] = b[i]` for each line of `b` along `axis`.

    Each diagonal is a number, a vector along the axis, or an array that has the axes of `b` and broadcasts to it.
    `lower[0]` and `upper[-1]` are not used, and may be left out. Rows are exchanged as in LAPACK, so any regular matrix
    will do; a singular one raises `LinAlgError`. The result has the layout of `b`, even where that cuts the axis.
    """
    *given, source = map(elementwise.prepare, (lower, diagonal, upper, b))
    dtype = numpy.promote_types(promote((*map(elementwise.kind_of, (*given, source)), float)), FLOAT32)
    source = as_array(source)
    shape, axis = source.shape, normalize_axis_index(axis, source.ndim)
    diagonals = [_fitted(name, as_array(value, dtype), shape, axis) for name, value in zip(_NAMES, given)]
    if not source.size:
        return source.astype(dtype)
    return _solve(source.astype(dtype, copy=False), diagonals[0], diagonals[1], diagonals[2], axis)


@library_call(like_first, can_fail=True)
def _solve(source: ndarray, lower: ndarray, diagonal: ndarray, upper: ndarray, axis: int) -> ndarray:
    shape, dtype, diagonals = source.shape, source.dtype, (lower, diagonal, upper)
    right = laid_out(source._base, source._view)

    # One matrix for all lines is factored once on every rank, if that is no more than a rank's share.
    shared = all(extent == 1 for values in diagonals for k, extent in enumerate(values.shape) if k != axis)
    shared = shared and source.size // shape[axis] >= max(context().ranks, 2)
    work = []
    for name, values in zip(_NAMES, diagonals):
        base = (
            record.new_base((shape[axis],), dtype, REPLICATED)
            if shared
            else record.new_base(shape, dtype, right.layout)
        )
        lines = from_base(base)
        if shared:
            lines = lines[tuple(slice(None) if k == axis else None for k in range(len(shape)))]
        elementwise.assign(lines[_band(name, axis)], values)  # recorded however small, so that the layout stays
        if name != "diagonal":
            elementwise.assign(lines[(*[slice(None)] * axis, slice(1) if name == "lower" else slice(-1, None))], 0)
        work.append(base)
    for base in work:
        record.compute(base)
    return from_base(tridiagonal.solve(work[0], work[1], work[2], right, axis))
