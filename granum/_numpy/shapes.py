"""Functions that rearrange arrays."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from .._core import elementwise, orders
from .._core.array import ndarray
from .._core.convert import as_array, as_scalar, holds_arrays
from .._core.forms import as_axes, as_dtype, as_extents, as_shape, listed_axes
from .._core.handle import from_base, over
from .._core.index.arrays import reshaped
from .._core.memory import phantom
from .._core.scalars import scalar
from ..comms.geometry import views
from ..comms.geometry.views import Shape
from ..kernels.operations import DType, Kind, promote
from ..runtime.algorithms import reshape as reshaping
from ..runtime.graph import record
from .creation import copy as copy_of
from .creation import empty, unset

__all__ = [
    "shape", "ndim", "size", "reshape", "ravel", "transpose", "permute_dims", "swapaxes", "moveaxis", "squeeze",
    "expand_dims", "broadcast_to", "roll", "concatenate", "stack", "concat", "matrix_transpose", "rollaxis", "flip",
    "fliplr", "flipud", "rot90", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
]  # fmt: skip


def shape(a: Any) -> Shape:
    """The extents of the whole array, not of this rank's part, which is `a.local.shape`."""
    return as_array(a).shape if isinstance(a, ndarray) or holds_arrays(a) else numpy.shape(a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """The number of elements of the whole array, or its extent along `axis`."""
    extents = shape(a)
    return prod(extents[k] for k in as_axes(axis, len(extents)))


def along(array: ndarray, axis: int, start: int | None, stop: int | None, step: int | None = None) -> ndarray:
    """A slice along one axis, which is not negative."""
    return array[(slice(None),) * axis + (slice(start, stop, step),)]


def on_axis(line: ndarray, axis: int, ndim: int) -> ndarray:
    """A one-dimensional array, as a view that broadcasts along all other axes."""
    return line[tuple(slice(None) if k == axis else None for k in range(ndim))]


@lru_cache(maxsize=256)
def _new_extents(old: Shape, wanted: Shape) -> tuple[Shape, bool]:
    """With NumPy's errors; and whether they differ from the old ones only in axes of length one."""
    extents = numpy.ndarray(old, bool, b"\0", 0, (0,) * len(old)).reshape(wanted).shape
    return extents, [n for n in extents if n != 1] == [n for n in old if n != 1]


@lru_cache(maxsize=256)
def _walk_of_view(old: Shape, steps: Shape, extents: Shape) -> tuple[Shape | None, orders.Order]:
    """The strides of NumPy's reshape, unless it makes a copy; and the order of its axes in memory."""
    try:
        strides = as_strided(numpy.zeros(1, bool), old, steps).reshape(extents, copy=False).strides
    except ValueError:
        return None, orders.ROW_MAJOR
    return strides, orders.of_operands(extents, strides)


def _reshapes_by_columns(array: ndarray, order: Any) -> bool:
    if (letter := orders.letter(order, "C")) == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    return letter == "F" or (letter == "A" and phantom(array).flags.fnc)


def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> ndarray:
    """The same elements in another shape, in which one extent may be -1.

    It is a view wherever NumPy's result is one, also if its elements had to move between ranks. Adding or dropping axes
    of length one moves nothing.
    """
    array = as_array(a)
    if shape is None:  # NumPy keeps the shape, and ignores the options
        return transpose(array, range(array.ndim))
    extents, only_units = _new_extents(array.shape, as_extents(shape))
    if order != "C" and _reshapes_by_columns(array, order):
        return reshape(array.T, extents[::-1], copy=copy).T
    if not array.size:
        return empty(extents, array.dtype)
    if only_units:
        result = array._through(views.with_unit_axes(array._view, extents))
        return copy_of(result, "C") if copy else result
    base, view = array._base, array._view
    strides = view.strides if base.mirror is None else tuple([stride // array.itemsize for stride in array.strides])
    steps, turn = (None, orders.ROW_MAJOR) if copy else _walk_of_view(view.shape, strides, extents)
    if steps is None and copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    if steps is None:
        return from_base(reshaping.copied(base, view, extents))
    if turn and not (view.broadcasts or view.tangled):
        # In the order of memory, so that a mirror's base lies as NumPy's view does.
        straight = transpose(array, orders.of_operands(view.shape, view.strides) or range(array.ndim))
        return transpose(reshape(straight, [extents[axis] for axis in turn]), orders.inverse(turn))
    return over(*reshaping.linked(base, view, extents, steps), array._writeable)


def reshape_temporary(array: ndarray, shape: Shape) -> ndarray:
    """For an array that nobody else holds: the result need not write back to it."""
    return as_scalar(array) if not shape else reshaped(array, shape)


def ravel(a: Any, order: str = "C") -> ndarray:
    """The elements as a vector: a view of a contiguous array, otherwise a copy. They may move between ranks."""
    array, order = as_array(a), orders.letter(order, "C")
    if order == "K":
        array, order = transpose(array, orders.of_operands(array.shape, array.strides) or range(array.ndim)), "C"
    flags = phantom(array).flags
    contiguous = flags.f_contiguous if order == "F" else flags.c_contiguous or (order == "A" and flags.f_contiguous)
    return reshape(array, -1, order, copy=None if contiguous else True)


def transpose(a: Any, axes: Sequence[int] | None = None) -> ndarray:
    """A view with the axes reversed, or in the order `axes`. Nothing moves until it meets another layout."""
    array = as_array(a)
    order = tuple(range(array.ndim))[::-1] if axes is None else listed_axes(axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return array if type(array) is scalar else array._through(views.permute(array._view, order))


permute_dims = transpose


def swapaxes(a: Any, axis1: int, axis2: int) -> ndarray:
    """A view with two axes exchanged. Nothing moves until it meets another layout."""
    array = as_array(a)
    order = list(range(array.ndim))
    first, second = normalize_axis_index(axis1, len(order)), normalize_axis_index(axis2, len(order))
    order[first], order[second] = second, first
    return array._through(views.permute(array._view, tuple(order)))


def moveaxis(a: Any, source: Any, destination: Any) -> ndarray:
    """A view with the axes `source` at the places `destination`. Nothing moves until it meets another layout."""
    array = as_array(a)
    # NumPy works out the order on an empty array whose extents are the numbers of its axes.
    return transpose(array, numpy.moveaxis(numpy.empty(range(array.ndim)), source, destination).shape)


def rollaxis(a: Any, axis: int, start: int = 0) -> ndarray:
    """A view with `axis` in front of the axis `start`. `moveaxis` is the plainer way."""
    array = as_array(a)
    return transpose(array, numpy.rollaxis(numpy.empty(range(array.ndim)), axis, start).shape)


def matrix_transpose(x: Any, /) -> ndarray:
    """A view with the last two axes exchanged."""
    return swapaxes(with_axes(x, 2), -1, -2)


def with_axes(a: Any, fewest: int) -> ndarray:
    """`a` as an array, which must have so many axes or more."""
    array = as_array(a)
    if array.ndim < fewest:
        raise ValueError(f"Input must be at least {fewest}-dimensional, but it is {array.ndim}-dimensional")
    return array


def flip(m: Any, axis: Any = None) -> ndarray:
    """A view that runs backwards along `axis`, or along all axes. Nothing moves until it meets another layout."""
    array = as_array(m)
    axes = as_axes(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if k in axes else 1) for k in range(array.ndim))]


def flipud(m: Any) -> ndarray:
    """A view with the rows in reverse order."""
    return flip(with_axes(m, 1), 0)


def fliplr(m: Any) -> ndarray:
    """A view with the columns in reverse order."""
    return flip(with_axes(m, 2), 1)


def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> ndarray:
    """A view turned by `k` quarter turns, from the first of `axes` towards the second."""
    array = as_array(m)
    if len(axes) != 2:
        raise ValueError("len(axes) must be 2.")
    first, second = normalize_axis_tuple(axes, array.ndim)
    turned = flip(array, [(), second, (first, second), first][k % 4])
    return swapaxes(turned, first, second) if k % 2 else turned


def _at_least(expand: Callable[..., Any], arrays: Sequence[Any]) -> Any:
    shapes = [(array, expand(phantom(array)).shape) for array in map(as_array, arrays)]
    results = tuple(array if array.shape == extents else reshape(array, extents) for array, extents in shapes)
    return results[0] if len(results) == 1 else results


def atleast_1d(*arys: Any) -> Any:
    """Each argument as an array with one axis or more; a tuple if there are several."""
    return _at_least(numpy.atleast_1d, arys)


def atleast_2d(*arys: Any) -> Any:
    """Each argument as a view with two axes or more, a vector as a row; a tuple if there are several."""
    return _at_least(numpy.atleast_2d, arys)


def atleast_3d(*arys: Any) -> Any:
    """Each argument as a view with three axes or more, a matrix as (m, n, 1); a tuple if there are several."""
    return _at_least(numpy.atleast_3d, arys)


def squeeze(a: Any, axis: Any = None) -> ndarray:
    """A view without the axes of length one, or without those that `axis` names. Nothing moves."""
    array = as_array(a)
    if axis is None:
        return reshape(array, tuple([extent for extent in array.shape if extent != 1]))
    return reshape(array, phantom(array).squeeze(axis).shape)


def expand_dims(a: Any, axis: Any = 0) -> ndarray:
    """A view with new axes of length one at the places `axis`. Nothing moves."""
    array = as_array(a)
    return reshape(array, numpy.expand_dims(phantom(array), axis).shape)


def broadcast_to(array: Any, shape: Any, subok: bool = False) -> ndarray:
    """A read-only view that repeats `array` to fill `shape`. It takes no memory."""
    source, extents = as_array(array), as_shape(shape)
    if elementwise.broadcast_shapes(source.shape, extents) != extents:
        raise ValueError(f"cannot broadcast an array of shape {source.shape} to the shape {extents}")
    return ndarray(source._base, views.broadcast(source._view, extents), writeable=False)


broadcast_shapes = numpy.broadcast_shapes


def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[ndarray, ...]:
    """The arrays in their common shape. Those that had to be stretched are read-only views."""
    arrays = list(map(as_array, args))
    common = elementwise.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(array if array.shape == common else broadcast_to(array, common) for array in arrays)


def roll(a: Any, shift: Any, axis: Any = None) -> ndarray:
    """A copy shifted by `shift` along `axis`; what leaves at one end enters at the other.

    With an `axis` it fuses with what reads it: the wrap-around costs a halo, and no temporary.
    """
    array = as_array(a)
    if axis is None:
        return reshaped(roll(reshaped(array, (array.size,)), shift, 0), array.shape)
    shifts = [0] * array.ndim
    if type(shift) is int and type(axis) is int:
        shifts[normalize_axis_index(axis, array.ndim)] = shift
    else:
        pairs = numpy.broadcast(shift, numpy.array(normalize_axis_tuple(axis, array.ndim, allow_duplicate=True), int))
        if pairs.ndim > 1:
            raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
        for amount, turned in pairs:
            shifts[turned] += int(amount)
    array = copy_of(array) if array._view.tangled else array
    order = orders.like(array, "K", array.shape)
    view = views.rolled(orders.turned(array._view, order), tuple([shifts[k] for k in order] or shifts))
    return orders.turned_back(record.copy(array._base, view), order)


@lru_cache(maxsize=256)
def _joined_dtype(typed_kinds: tuple[tuple[type, Kind], ...], wanted: DType | None, casting: Any) -> DType:
    """Each kind comes with its type, since `float` equals a dtype but promotes in another way."""
    kinds = tuple([kind for _, kind in typed_kinds])
    target = as_dtype(promote(kinds) if wanted is None else wanted)
    for kind in kinds:
        if not numpy.can_cast(promote((kind, target)) if isinstance(kind, type) else kind, target, casting):
            raise TypeError(
                f"Cannot cast array data from {numpy.dtype(kind)!r} to {target!r} according to the rule {casting!r}"
            )
    return target


def concatenate(
    arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> ndarray:
    """Join arrays along an axis that they have. The result has a layout of its own, so elements may change ranks."""
    given = list(map(elementwise.prepare, arrays))
    parts = [as_array(part) if axis is not None else reshape(part, -1) for part in given]
    if not parts:
        raise ValueError("need at least one array to concatenate")
    if not parts[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    axis, first = normalize_axis_index(axis or 0, parts[0].ndim), parts[0].shape
    kinds = tuple(dict.fromkeys([(type(kind), kind) for kind in map(elementwise.kind_of, given)]))
    target = _joined_dtype(kinds, getattr(out, "dtype", None) if dtype is None else as_dtype(dtype), casting)
    for part in parts:
        shape = part.shape
        if len(shape) != len(first) or shape[:axis] != first[:axis] or shape[axis + 1 :] != first[axis + 1 :]:
            raise ValueError(
                f"all the input array dimensions except for the concatenation axis must match exactly, "
                f"but got {first} and {shape}"
            )
    ends = [0, *accumulate([part.shape[axis] for part in parts])]
    extents = (*first[:axis], ends[-1], *first[axis + 1 :])
    if getattr(out, "shape", extents) != extents:
        raise ValueError("Output array is the wrong shape")
    result = unset(extents, target, orders.of_parts(extents, *{part._view for part in parts}))
    for part, (start, stop) in zip(parts, pairwise(ends)):
        along(result, axis, start, stop)[...] = part
    return result if out is None else elementwise.deliver("concatenate", result, out)


concat = concatenate


def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> ndarray:
    """Join arrays of one shape along a new axis. A copy, as with `concatenate`."""
    parts = [as_array(part) for part in arrays]
    if not parts:
        raise ValueError("need at least one array to stack")
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting)
