"""Sliding windows."""

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from .._core.array import ndarray
from .._core.convert import as_array, as_shape
from .._numpy.shapes import along, concatenate, swapaxes
from .._numpy.shapes import broadcast_arrays as broadcast_arrays
from .._numpy.shapes import broadcast_to as broadcast_to
from ..runtime.graph.bases import check_room

_PIECES = 8


def _windows(array: ndarray, axis: int, width: int) -> ndarray:
    """Wide windows are joined from a few narrower ones, so the work is that of writing the result."""
    count = array.shape[axis] - width + 1
    if width == 0:
        return broadcast_to(numpy.zeros((), array.dtype), (*array.shape[:axis], count, *array.shape[axis + 1 :], 0))
    if width == 1:
        return array[..., None]
    if count < width:
        return swapaxes(_windows(array, axis, count), axis, -1)
    piece = -(-width // _PIECES)
    narrow, parts = _windows(array, axis, piece), []
    for done in range(0, width, piece):
        start = min(done, width - piece)
        parts.append(along(narrow, axis, start, start + count)[..., done - start :])
    return concatenate(parts, -1)


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> ndarray:
    """A read-only copy, where NumPy gives a view: it takes as much memory as its shape says."""
    if writeable:
        raise ValueError("Granum's sliding windows are a copy, so they cannot be writeable")
    array, widths = as_array(x), as_shape(window_shape)
    shape = numpy.lib.stride_tricks.sliding_window_view(numpy.broadcast_to(False, array.shape), widths, axis).shape
    check_room(shape, array.dtype)
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim, allow_duplicate=True)
    source = array._base
    for k, width in zip(axes, widths):
        array = _windows(array, k, width)
    result = array.copy() if array._base is source else array
    return ndarray(result._base, result._view, writeable=False)
