"""Sliding windows."""

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_shape
from .._numpy.shapes import broadcast_arrays as broadcast_arrays
from .._numpy.shapes import broadcast_to as broadcast_to
from ..comms.geometry.views import sliding

__all__ = ["broadcast_arrays", "broadcast_to", "sliding_window_view"]


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> ndarray:
    """A read-only view of every window of `window_shape`, with the windows' own axes last.

    It fuses with what reads it, as in `.mean(-1)`. Windows that cross from one rank to the next are read through a
    halo.
    """
    if writeable:
        raise ValueError("Granum's sliding windows cannot be writeable")
    array, widths = as_array(x), as_shape(window_shape)
    numpy.lib.stride_tricks.sliding_window_view(numpy.broadcast_to(False, array.shape), widths, axis)  # its errors
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim, allow_duplicate=True)
    view = array._view
    for k, width in zip(axes, widths):
        view = sliding(view, k, width)
    return ndarray(array._base, view, writeable=False)
