"""Functions that join, split, repeat and pad arrays."""

import operator
from collections.abc import Callable
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_shape
from .._core.index.arrays import reshaped
from ..comms.geometry.views import Shape
from ..kernels.operations import INT64
from ..runtime.graph.bases import check_room
from . import creation, shapes
from .creation import arange, empty, zeros
from .padding import pad
from .scans import cumsum
from .selection import lined_up, take
from .shapes import (
    along,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_to,
    concatenate,
    expand_dims,
    moveaxis,
    reshape,
    with_axes,
)
from .sorting import searchsorted

__all__ = [
    "vstack", "hstack", "dstack", "column_stack", "block", "append", "unstack", "array_split", "split", "hsplit",
    "vsplit", "dsplit", "tile", "repeat", "resize", "pad", "apply_along_axis", "apply_over_axes",
]  # fmt: skip


def vstack(tup: Any, *, dtype: DTypeLike | None = None, casting: Any = "same_kind") -> ndarray:
    """Join arrays along their first axis, taking a vector for one row. A copy, as with `concatenate`."""
    return concatenate(map(atleast_2d, tup), 0, dtype=dtype, casting=casting)


def hstack(tup: Any, *, dtype: DTypeLike | None = None, casting: Any = "same_kind") -> ndarray:
    """Join vectors end to end, and other arrays along their second axis. A copy, as with `concatenate`."""
    parts = list(map(atleast_1d, tup))
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype, casting=casting)


def dstack(tup: Any) -> ndarray:
    """Join arrays along their third axis, which those with fewer axes get. A copy, as with `concatenate`."""
    return concatenate(map(atleast_3d, tup), 2)


def column_stack(tup: Any) -> ndarray:
    """A matrix with the given vectors, or the given matrices' columns, side by side. A copy."""
    return concatenate([part if part.ndim > 1 else atleast_2d(part).T for part in map(as_array, tup)], 1)


def _leaves(nested: Any, depth: int = 0) -> list[tuple[int, int]]:
    """The depth and the count of axes of each block."""
    if isinstance(nested, tuple):
        raise TypeError("Only lists can be used to arrange blocks, not tuples")
    if not isinstance(nested, list):
        return [(depth, shapes.ndim(nested))]
    if not nested:
        raise ValueError("a list of blocks cannot be empty")
    return [leaf for item in nested for leaf in _leaves(item, depth + 1)]


def block(arrays: Any) -> ndarray:
    """One array from nested lists of blocks; the innermost lists run along the last axis. Each level is a copy."""
    depths, ndims = zip(*_leaves(arrays))
    if len(set(depths)) > 1:
        raise ValueError("List depths are mismatched.")
    ndim = max(depths[0], *ndims)

    def joined(nested: Any, depth: int) -> ndarray:
        if not depth:
            return creation.array(nested, copy=None, ndmin=ndim)
        return concatenate([joined(item, depth - 1) for item in nested], -depth)

    return joined(arrays, depths[0]) if depths[0] else creation.array(arrays)


def append(arr: Any, values: Any, axis: int | None = None) -> ndarray:
    """A new array with `values` after `arr`; without an axis, both are flattened.

    All of `arr` is copied and spread over the ranks anew. In a loop, collect the parts and `concatenate` once.
    """
    return concatenate(map(as_array, (arr, values)), axis)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[ndarray, ...]:
    """A view for each position along `axis`, as a tuple."""
    return tuple(moveaxis(with_axes(x, 1), axis, 0))


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    """Views of consecutive stretches: so many of nearly equal length, or those between the given positions.

    Nothing moves, so a stretch may lie on only some of the ranks. `resplit` spreads it out.
    """
    array = as_array(ary)
    axis = normalize_axis_index(axis, array.ndim)
    if shapes.ndim(indices_or_sections):
        ends = [0, *numpy.asarray(indices_or_sections).tolist(), None]
    elif (sections := int(indices_or_sections)) > 0:
        each, extra = divmod(array.shape[axis], sections)
        ends = [0, *accumulate(each + (number < extra) for number in range(sections))]
    else:
        raise ValueError("number sections must be larger than 0.")
    return [along(array, axis, start, stop) for start, stop in pairwise(ends)]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    """As `array_split`, but a count of sections must divide the axis. The results are views."""
    array = as_array(ary)
    if not shapes.ndim(indices_or_sections) and array.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(array, indices_or_sections, axis)


def hsplit(ary: Any, indices_or_sections: Any) -> list[ndarray]:
    """`split` along the second axis, or along the only one. The results are views."""
    array = with_axes(ary, 1)
    return split(array, indices_or_sections, int(array.ndim > 1))


def vsplit(ary: Any, indices_or_sections: Any) -> list[ndarray]:
    """`split` along the first of at least two axes. The results are views."""
    return split(with_axes(ary, 2), indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[ndarray]:
    """`split` along the third axis. The results are views."""
    return split(with_axes(ary, 3), indices_or_sections, 2)


def _stretched(array: ndarray, wide: Shape, shape: Shape) -> ndarray:
    """A new array of `shape`, with the elements of `array` broadcast to `wide`."""
    check_room(shape, array.dtype)
    return reshape(broadcast_to(array, wide), shape, copy=True)


def tile(A: Any, reps: Any) -> ndarray:
    """A new array with `reps` copies of `A` along each axis. Where broadcasting would do, it needs no memory."""
    array, counts = as_array(A), as_shape(reps)
    ndim = max(array.ndim, len(counts))
    if prod(counts) == 1:
        return creation.array(array, ndmin=ndim)
    pairs = list(zip((1,) * (ndim - len(counts)) + counts, (1,) * (ndim - array.ndim) + array.shape))
    spaced = reshape(array, [n for _, extent in pairs for n in (1, extent)])
    return _stretched(spaced, sum(pairs, ()), tuple(map(prod, pairs)))


def repeat(a: Any, repeats: Any, axis: int | None = None) -> ndarray:
    """Each element, or each slice along `axis`, `repeats` times in a row.

    Counts that differ cost a running sum, a search and an indexing by arrays, and run the pending work.
    """
    array, counts = as_array(a), repeats if isinstance(repeats, ndarray) else numpy.asarray(repeats)
    array, axis = lined_up(array, axis)
    if hasattr(repeats, "dtype") and counts.ndim and counts.dtype.kind not in "biu":
        raise TypeError(f"Cannot cast array data from {counts.dtype!r} to {INT64!r} according to the rule 'safe'")
    before, extent, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    if counts.shape in ((), (1,)):
        (count,) = as_shape(int(counts.item()))
        spaced = expand_dims(array, axis + 1)
        return _stretched(spaced, (*before, extent, count, *after), (*before, extent * count, *after))
    if counts.shape != (extent,):
        raise ValueError(f"operands could not be broadcast together with shape ({extent},) {counts.shape}")
    if (counts < 0).any():
        raise ValueError("repeats may not contain negative values.")
    ends = cumsum(counts, dtype=INT64)
    return take(array, searchsorted(ends, arange(int(ends[-1]) if extent else 0), "right"), axis)


def resize(a: Any, new_shape: Any) -> ndarray:
    """A new array of `new_shape`, filled with the elements of `a` in row-major order, over and over."""
    line, shape = reshape(a, -1), as_shape(new_shape)
    if not line.size:
        return zeros(shape, line.dtype)
    size = prod(shape)
    check_room(shape, line.dtype)
    return reshaped(pad(line[:size], (0, max(size - line.size, 0)), "wrap"), shape)


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> ndarray:
    """Call `func1d` on each line along `axis`, and assemble the results.

    This is a Python loop in which all ranks work on one line at a time, as a Granum view. It is slow for many lines:
    prefer an `axis` argument, or `map_overlap`.
    """
    array = as_array(arr)
    axis = normalize_axis_index(operator.index(axis), array.ndim)
    lines, results = moveaxis(array, axis, -1), None
    for index in numpy.ndindex(lines.shape[:-1]):
        value = as_array(func1d(lines[index], *args, **kwargs))
        if results is None:
            results = empty((*array.shape[:axis], *value.shape, *array.shape[axis + 1 :]), value.dtype)
        results[(*index[:axis], ..., *index[axis:])] = value
    if results is None:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    return results


def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> ndarray:
    """Call `func(a, axis)` for each of `axes` in turn, keeping a reduced axis with length one."""
    array = as_array(a)
    for axis in numpy.atleast_1d(axes).tolist():
        result = as_array(func(array, axis + array.ndim if axis < 0 else axis))
        if array.ndim - result.ndim not in (0, 1):
            raise ValueError("function is not returning an array of the correct shape")
        array = result if result.ndim == array.ndim else expand_dims(result, axis)
    return array
