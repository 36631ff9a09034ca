"""Functions that pick or set elements by indices or by masks."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._core import elementwise, host_targets, orders
from .._core.array import ndarray
from .._core.convert import as_array, as_scalar
from .._core.elementwise import apply, broadcast_shapes
from .._core.forms import as_shape
from .._core.handle import host_scalar
from .._core.index import arrays as index_arrays
from .._core.index import basic
from .._core.index.arrays import Places, as_index, as_values, reshaped, stretched
from .._core.index.checks import checked, extremes
from .._core.namespace import public
from .._core.scalars import scalar
from ..kernels.body import contiguous_strides
from ..kernels.operations import BOOL, INT64, TABLE, resolve
from .creation import arange, asarray, empty, in_order, ones, positions
from .shapes import concatenate, moveaxis, stack

__all__ = [
    "take", "put", "take_along_axis", "put_along_axis", "nonzero", "flatnonzero", "argwhere", "compress", "extract",
    "place", "putmask", "choose", "select", "delete", "insert", "ravel_multi_index", "unravel_index", "trim_zeros",
]  # fmt: skip


def flat(a: Any) -> ndarray:
    """The elements in row-major order, for reading at once."""
    array = as_array(a)
    return reshaped(array, (array.size,))


def lined_up(array: ndarray, axis: int | None) -> tuple[ndarray, int]:
    """For functions that work along one axis, which without one is that of all elements."""
    if axis is None or not array.ndim:
        array = array.reshape(-1)
    return array, normalize_axis_index(axis or 0, array.ndim)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, item, ...)


def into(out: Any, result: ndarray, casting: str = "same_kind") -> ndarray:
    if out is None:
        return result
    if getattr(out, "shape", result.shape) != result.shape:
        raise ValueError(f"output array has the shape {out.shape}, but the result has {result.shape}")
    return elementwise.deliver("positive", result, out, casting)


def _truth(condition: Any) -> ndarray:
    return as_array(condition).astype(BOOL, copy=False)


def _integers(indices: Any) -> Any:
    index = as_index(indices)
    if hasattr(indices, "dtype") and index.ndim and index.dtype.kind not in "biu":
        raise TypeError(f"Cannot cast array data from {index.dtype!r} to {INT64!r} according to the rule 'same_kind'")
    return index.astype(INT64, copy=False)


def _confined(index: Any, extent: int, mode: str) -> Any:
    """The indices that the modes "wrap" and "clip" make; "raise" leaves them."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    if mode == "raise" or not extent:
        return index
    return index % extent if mode == "wrap" else index.clip(0, extent - 1)


def _listed(array: ndarray, axes: range, index: Any, mode: str) -> Places:
    extent = prod(array.shape[axes.start : axes.stop])
    (valid,) = checked([_confined(index, extent, mode)], [extent], [axes.start])
    return Places(array, axes, as_array(valid))


def _with_axes(array: ndarray) -> ndarray:
    return array if array.ndim else array[None]


def _target(a: Any, function: str) -> ndarray:
    if type(a) is not ndarray:
        raise TypeError(f"{function}: the array to change must be an array, not {type(a).__name__}")
    index_arrays.check_writeable(a)
    return _with_axes(a)


def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> ndarray:
    """The slices at `indices` along `axis`, or those elements of the flattened array.

    Only the chosen ones travel. An index out of range is an IndexError on every rank, unless `mode` is "wrap" or
    "clip".
    """
    array, index = _with_axes(as_array(a)), _integers(indices)
    first = 0 if axis is None else normalize_axis_index(axis, array.ndim)
    axes = range(first, array.ndim if axis is None else first + 1)
    result = index_arrays.gather(_listed(array, axes, index if index.ndim else numpy.array([int(index)]), mode))
    return into(out, result if index.ndim else result[(*[slice(None)] * first, 0)], "unsafe")


def _cycled(values: ndarray, count: int) -> ndarray:
    """The first `count` of the values repeated without end; a single value stays single."""
    if values.size >= count or values.size == 1:
        return values[:count]
    return take(values, positions((count,), (1,)), mode="wrap")


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    """Set the elements at the flat indices `ind` to `v`, repeated as needed. Of equal indices the last wins."""
    if isinstance(a, numpy.ndarray):
        return host_targets.change(numpy.put, a, ind, v, mode)
    array, index = _target(a, "put"), _integers(ind)
    values = flat(as_values(v, array))
    if index.size and not array.size:
        raise IndexError("cannot replace elements of an empty array")
    if values.size:
        index = flat(index) if isinstance(index, ndarray) else index.reshape(-1)
        index_arrays.scatter(_listed(array, range(array.ndim), index, mode), _cycled(values, index.size))


def _along_axis(array: ndarray, indices: Any, axis: int | None) -> Places:
    index = as_array(indices)
    if index.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if axis is None:
        if index.ndim != 1:
            raise ValueError("when axis=None, `indices` must have a single dimension.")
        array = _with_axes(array)
        return _listed(array, range(array.ndim), index, "raise")
    axis = normalize_axis_index(axis, array.ndim)
    if index.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    lines = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
    if any(n != m and 1 not in (n, m) for n, m in zip(lines, index.shape)):
        raise IndexError(f"shape mismatch: indices of shape {index.shape} do not fit an array of shape {array.shape}")
    shape, strides = broadcast_shapes(lines, index.shape), contiguous_strides(array.shape)
    if prod(shape):
        (index,) = checked([index], [array.shape[axis]], [axis])
    starts = positions(shape, tuple(stride * (extent > 1) for stride, extent in zip(strides, lines)))
    return Places(array, range(array.ndim), starts + index.astype(INT64, copy=False) * strides[axis])


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> ndarray:
    """From each line along `axis`, the elements at that line's own `indices`, such as those of `argsort`."""
    array, index = as_array(arr), as_array(indices)
    result = index_arrays.gather(_along_axis(array, index, axis))
    return in_order(result, orders.of_operands(result.shape, stretched(index, result.shape)._view.strides))


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    """In each line along `axis`, set the elements at that line's own `indices`. Of equal ones the last wins."""
    if isinstance(arr, numpy.ndarray):
        return host_targets.change(numpy.put_along_axis, arr, indices, values, axis)
    array = _target(arr, "put_along_axis")
    index_arrays.scatter(_along_axis(array, indices, axis), as_values(values, array))


def ufunc_at(name: str, a: Any, indices: Any, b: Any = None) -> None:
    """`ufunc.at` for an operation of the table: repeated indices are applied one after the other, in order."""
    array, arity = _target(a, f"{name}.at"), TABLE[name].arity
    if (b is None) != (arity == 1):
        raise ValueError(
            "second operand needed for ufunc" if b is None else "second operand provided when ufunc is unary"
        )
    values = host_scalar(array.dtype.type(0)) if b is None else as_array(b)
    inputs = resolve(name, *(array.dtype, values.dtype)[:arity]).inputs
    if name == "power" and inputs[1].kind == "i" and bool((values < 0).any()):
        raise ValueError("Integers to negative integer powers are not allowed.")
    if any(map(basic.is_advanced, indices if isinstance(indices, tuple) else (indices,))):
        places = index_arrays.locate(a, indices)
        index_arrays.scatter(places, values, name)
    else:
        view = basic.view_of(a, indices)
        view[...] = apply(name, *(view, values)[:arity])


def flatnonzero(a: Any) -> ndarray:
    """The flat indices of the true elements, in order. Their count depends on the data, so pending work runs."""
    return index_arrays.marked(_with_axes(_truth(a))).copy()  # type: ignore[no-any-return]


def _unravelled(index: ndarray, shape: tuple[int, ...]) -> tuple[ndarray, ...]:
    parts = []
    for extent in shape[:0:-1]:
        above = apply("quotient", index, max(extent, 1))
        parts.append(index - above * extent)
        index = above
    return (index, *parts[::-1])


def nonzero(a: Any) -> tuple[ndarray, ...]:
    """For each axis, the indices of the true elements, spread evenly over the ranks.

    Their count depends on the data, so pending work runs. Where a mask would do, it is cheaper.
    """
    array = as_array(a)
    if not array.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.")
    return _unravelled(flatnonzero(array), array.shape)


def argwhere(a: Any) -> ndarray:
    """The indices of the true elements, one element a row. Their count depends on the data, so pending work runs."""
    array = as_array(a)
    return stack(nonzero(array)).T if array.ndim else empty((int(bool(array)), 0), INT64)


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> ndarray:
    """The slices along `axis` for which the vector `condition` is true, as a new array."""
    array, mask = as_array(a), _truth(condition)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    array, axis = lined_up(flat(array) if axis is None else array, axis)
    if mask.size > array.shape[axis]:
        return take(array, flatnonzero(mask), axis, out)
    return into(out, array[along(axis, slice(mask.size))][along(axis, mask)])


def extract(condition: Any, arr: Any) -> ndarray:
    """The elements for which `condition` is true, as a new vector that is spread evenly over the ranks."""
    array, mask = as_array(arr), _truth(condition)
    return array[mask] if mask.shape == array.shape else compress(flat(mask), array)


def _mask_for(array: ndarray, mask: Any, function: str) -> ndarray:
    marks = _truth(mask)
    if marks.size != array.size:
        raise ValueError(f"{function}: mask and data must be the same size")
    return reshaped(marks, array.shape)


def place(arr: Any, mask: Any, vals: Any) -> None:
    """Put the first values of `vals`, repeated as needed, in the places of `arr` where `mask` is true."""
    if isinstance(arr, numpy.ndarray):
        return host_targets.change(numpy.place, arr, mask, vals)
    array = _target(arr, "place")
    marks, values = _mask_for(array, mask, "place"), flat(as_values(vals, array))
    if values.size == 1:
        array[marks] = values
    elif (index := flatnonzero(marks)).size:
        if not values.size:
            raise ValueError("Cannot insert from an empty array!")
        index_arrays.scatter(Places(array, range(array.ndim), index, distinct=True), _cycled(values, index.size))


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    """Where `mask` is true, set `a` to the element of `values` at the same flat index, repeating `values`."""
    if isinstance(a, numpy.ndarray):
        return host_targets.change(numpy.putmask, a, mask, values)
    array = _target(a, "putmask")
    marks, given = _mask_for(array, mask, "putmask"), as_values(values, array)
    if given.size == 1:
        array[marks] = flat(given)
    elif given.size:
        if given.shape != array.shape:
            given = take(given, positions(array.shape, contiguous_strides(array.shape)), mode="wrap")
        array[...] = apply("where", marks, given, array)


def _common(values: Sequence[Any], wrap_last: bool = False) -> list[ndarray]:
    """In one dtype. A Python integer that does not fit it is an error, except as the default of NumPy's `select`."""
    prepared = [elementwise.prepare(value) for value in values]
    dtype = numpy.result_type(*(value.dtype if isinstance(value, ndarray) else value for value in prepared))
    if wrap_last and type(prepared[-1]) is int:
        prepared[-1] = numpy.asarray(prepared[-1])
    return [as_array(value, dtype).astype(dtype, copy=False) for value in prepared]


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> ndarray:
    """At each place, the element of `choices[a]`. Every choice is read, so keep the list short."""
    index, options = as_array(a), _common(list(choices)) if len(choices) else []
    if not options:
        raise ValueError("0-length sequence.")
    index = _confined(index.astype(INT64, casting="safe", copy=False), len(options), mode)
    if mode == "raise" and bool(((index < 0) | (index >= len(options))).any()):
        raise ValueError("invalid entry in choice array")
    result = options[0]
    for number, option in enumerate(options):
        result = apply("where", index == number, option, result)
    return into(out, result, "unsafe")


def select(condlist: Any, choicelist: Any, default: Any = 0) -> ndarray:
    """At each place, the choice of the first true condition, or `default`. It fuses with its neighbours."""
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if not len(condlist):
        raise ValueError("select with an empty condition list is not possible")
    conditions = [as_array(condition) for condition in condlist]
    for number, condition in enumerate(conditions):
        if condition.dtype != BOOL:
            raise TypeError(f"invalid entry {number} in condlist: should be boolean ndarray")
    *options, result = _common([*choicelist, default], wrap_last=True)
    for condition, option in zip(conditions[::-1], options[::-1]):
        result = apply("where", condition, option, result)
    return asarray(result)


def _lined_up(arr: Any, axis: int | None) -> tuple[ndarray, int]:
    array = flat(arr) if axis is None else as_array(arr)
    return array, normalize_axis_index(axis or 0, array.ndim)


def _single(position: Any, extent: int, axis: int, beyond: int = 0) -> int:
    number = int(position.item())
    if not -extent <= number < extent + beyond:
        raise IndexError(f"index {number} is out of bounds for axis {axis} with size {extent}")
    return number + extent * (number < 0)


def delete(arr: Any, obj: Any, axis: int | None = None) -> ndarray:
    """A copy without the slices that `obj` names along `axis`. What remains is spread over the ranks anew."""
    array, axis = _lined_up(arr, axis)
    extent, index = array.shape[axis], obj if isinstance(obj, slice) else as_index(obj)
    if not isinstance(index, slice) and index.dtype.kind == "b":
        if index.shape != (extent,):
            raise ValueError(
                f"boolean array argument obj to delete must be one dimensional and match the axis length of {extent}"
            )
        return array[along(axis, ~index)]
    if not isinstance(index, slice) and index.size == 1 and index.dtype.kind in "iu":
        gone = _single(index, extent, axis)
        rest = concatenate([array[along(axis, slice(gone))], array[along(axis, slice(gone + 1, None))]], axis)
    else:
        kept = ones(extent, BOOL)
        kept[index] = False
        rest = array[along(axis, kept)]
        if not isinstance(index, slice):  # NumPy too takes these by a mask
            return rest
    return in_order(rest, orders.like(array, "A", rest.shape))


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> ndarray:
    """A copy with `values` before the positions `obj` along `axis`, spread over the ranks anew."""
    array, axis = _lined_up(arr, axis)
    extent, new = array.shape[axis], as_values(values, array)
    index = as_array(arange(*obj.indices(extent)) if isinstance(obj, slice) else as_index(obj))
    if index.ndim > 1 or (index.dtype == BOOL and not index.ndim):
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    if index.dtype.kind not in "biu":
        raise (TypeError if index.size == 1 else IndexError)("the places at which to insert must be integers")
    index = flatnonzero(index) if index.dtype == BOOL else index.astype(INT64, copy=False)
    if index.size == 1:
        start, new = _single(index, extent, axis, beyond=1), new[(None,) * (array.ndim - new.ndim) + (...,)]
        new = new if index.ndim else moveaxis(new, 0, axis)
        shape = (*array.shape[:axis], new.shape[axis], *array.shape[axis + 1 :])
        middle = stretched(index_arrays.fitted(new, shape), shape)
        return concatenate([array[along(axis, slice(start))], middle, array[along(axis, slice(start, None))]], axis)
    if index.size:
        for end in extremes([index])[0]:
            _single(numpy.int64(end), extent, axis, beyond=1)
    # Each new element moves on by as many places as there are new elements before it.
    index = index + (index < 0) * extent
    index[public.argsort(index, stable=True)] += positions(index.shape, (1,))
    result = empty((*array.shape[:axis], extent + index.size, *array.shape[axis + 1 :]), array.dtype)
    old = ones(result.shape[axis], BOOL)
    old[index] = False
    result[along(axis, index)] = new
    result[along(axis, old)] = array
    return result


def _check_order(order: str) -> None:
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> ndarray:
    """Flat indices into the shape `dims`, from one array of indices for each axis."""
    _check_order(order)
    shape, indices = as_shape(dims), [as_array(index) for index in multi_index]
    modes = [mode] * len(shape) if isinstance(mode, str) else list(mode)
    if len(indices) != len(shape) or len(modes) != len(shape):
        raise ValueError(f"parameters multi_index and mode must be sequences of length {len(shape)}")
    if any(index.dtype.kind not in "biu" for index in indices):
        raise TypeError("only int indices permitted")
    if prod(shape) >= 2**63:
        raise ValueError("invalid dims: array size defined by dims is larger than the maximum possible size.")
    indices = [_confined(index.astype(INT64, copy=False), n, how) for index, n, how in zip(indices, shape, modes)]
    if prod(broadcast_shapes(*(index.shape for index in indices))) and any(
        least < 0 or greatest >= extent for (least, greatest), extent in zip(extremes(indices), shape)
    ):
        raise ValueError("invalid entry in coordinates array")
    result = as_array(0)
    for index, extent in list(zip(indices, shape))[:: 1 if order == "C" else -1]:
        result = result * extent + index
    return result


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[ndarray, ...]:
    """One array of indices for each axis of `shape`, from flat indices such as those of `argmax`."""
    _check_order(order)
    extents, index = as_shape(shape), as_array(indices)
    if index.dtype.kind not in "biu":
        raise TypeError("only int indices permitted")
    if index.ndim and not extents:
        raise ValueError("multiple indices are not supported for 0d arrays")
    index = index.astype(INT64) if index.ndim else as_scalar(index).astype(INT64)
    for end in extremes([index])[0] if index.size else ():
        if not 0 <= end < prod(extents):
            raise ValueError(f"index {end} is out of bounds for array with size {prod(extents)}")
    turn = 1 if order == "C" else -1
    return _unravelled(index, extents[::turn])[::turn] if extents else ()


def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    """A view without the zeros at the front ("f") and at the back ("b"). Runs the pending work."""
    sides = trim.lower()
    if sides not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    array = as_array(filt)
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim)
    window = [slice(None)] * array.ndim
    for k in axes:
        steps = positions(array.shape, tuple(int(other == k) for other in range(array.ndim)))
        start = operator.index(apply("where", array != 0, steps, array.shape[k]).min(initial=array.shape[k]))
        stop = operator.index(apply("where", array != 0, steps + 1, 0).max(initial=0))
        window[k] = slice(start if "f" in sides else 0, stop if "b" in sides else None) if stop else slice(0)
    if isinstance(filt, list | tuple) and array.ndim == 1:
        return filt[window[0]]
    return array if type(array) is scalar else array[(*window, ...)]
