"""Sliding windows, and other walks over an array's memory."""

import operator
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_shape
from .._core.handle import from_base
from .._numpy.shapes import broadcast_arrays as broadcast_arrays
from .._numpy.shapes import broadcast_to as broadcast_to
from ..comms.geometry.views import from_strides, sliding

__all__ = ["as_strided", "broadcast_arrays", "broadcast_to", "sliding_window_view"]


def as_strided(x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True) -> ndarray:
    """A view that starts where `x` does, and walks its memory by `strides`, in bytes.

    It is read-only unless each of its axes runs along another axis of that memory. A walk that leaves the memory is a
    ValueError.
    """
    array = as_array(x)
    base, extents = array._base, array.shape if shape is None else as_shape(shape)
    steps = array.strides if strides is None else tuple(map(operator.index, strides))
    if len(steps) != len(extents) or any(step % array.itemsize for step in steps):
        raise ValueError(f"as_strided needs a stride of whole elements for each axis of {extents}, not {steps}")
    memory, steps = from_base(base), tuple(step // array.itemsize for step in steps)
    if not memory.flags.c_contiguous:
        raise ValueError("the memory of this reshaped array lies on other ranks: pass `x.copy()`")
    reaches = [step * (extent - 1) for step, extent in zip(steps, extents)]
    lowest, highest = (array._view.offset + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
    if all(extents) and (lowest < 0 or highest >= memory.size):
        raise ValueError("these strides reach outside the array's memory")
    view = from_strides(base.shape, array._view.offset, extents, steps)
    if view is None:
        base = memory.reshape(-1)._base
        view = from_strides(base.shape, array._view.offset, extents, steps)
    if view is None:
        raise ValueError("the memory of this reshaped array lies on other ranks: pass `x.copy()`")
    return ndarray(base, view, writeable and array._writeable and not (view.tangled or view.broadcasts))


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
