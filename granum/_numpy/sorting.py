"""Sorting and searching. Every argsort is stable, so results do not depend on the number of ranks."""

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from .._core.array import ndarray
from .._core.convert import as_array, as_scalar
from .._core.elementwise import apply
from .._core.handle import from_base
from .._core.index.arrays import viewed
from .._core.rules import Call, rule
from ..comms.geometry.layouts import Layout
from ..kernels.operations import BOOL, FLOAT16, FLOAT32, INT64
from ..runtime.algorithms import searching, sorting
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.calls import LIBRARY, Algorithm
from .creation import empty
from .selection import flat, put_along_axis, take, take_along_axis
from .shapes import moveaxis

__all__ = ["sort", "argsort", "partition", "argpartition", "lexsort", "sort_complex", "searchsorted", "digitize"]

_SORTED_AS = {BOOL: numpy.dtype("u1"), FLOAT16: FLOAT32}


def _lined_up(a: Any, axis: int | None) -> tuple[ndarray, int]:
    array = flat(a) if axis is None else as_array(a)
    return array, normalize_axis_index(-1 if axis is None else axis, array.ndim)


def _check_options(kind: Any, order: Any, stable: Any) -> None:
    numpy.empty(0).sort(kind=kind, order=order, stable=stable)


def _sort(keys: Viewed, layout: Layout | None, indirect: bool) -> Base:
    return sorting.sort_line(*keys, indirect) if layout is None else sorting.sort_rows(*keys, layout, indirect)


_SORT = Algorithm(LIBRARY, _sort)


def _along_last(keys: ndarray, indirect: bool) -> ndarray:
    layout = None if keys.ndim == 1 else sorting.row_layout(keys.shape)
    if keys.ndim == 1 or layout is not None:
        return from_base(_SORT.make([viewed(keys)], keys.shape, INT64 if indirect else keys.dtype, layout, indirect))
    result = empty(keys.shape, INT64 if indirect else keys.dtype)
    for number in range(len(keys)):
        result[number] = _along_last(keys[number], indirect)
    return result


def _ordered(array: ndarray, axis: int, indirect: bool) -> ndarray:
    if not array.size:
        return empty(array.shape, INT64 if indirect else array.dtype)
    if array.dtype.kind == "c":
        real, imag = apply("real", array), apply("imag", array)
        nans = apply("isnan", real).astype("u1") * 2 + apply("isnan", imag)
        order = lexsort([imag, real, nans] if nans.any() else [imag, real], axis)
        return order if indirect else take_along_axis(array, order, axis)
    keys = array.astype(_SORTED_AS.get(array.dtype, array.dtype), copy=False)
    result = moveaxis(_along_last(moveaxis(keys, axis, -1), indirect), -1, axis)
    return result.astype(INT64 if indirect else array.dtype, copy=False)


def _reversed_order(array: ndarray) -> ndarray:
    """Its own inverse, which keeps NaN last."""
    return -array if array.dtype.kind in "fc" else ~array


def sort(
    a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: bool = False
) -> ndarray:
    """A copy in order along `axis`, with NaN last. `kind` makes no difference.

    Many lines are dealt out whole to the ranks; a few long ones are sorted across them. Nothing is gathered.
    """
    _check_options(kind, order, stable)
    array, axis = _lined_up(a, axis)
    if descending:
        return _reversed_order(_ordered(_reversed_order(array), axis, indirect=False))
    return _ordered(array, axis, indirect=False)


def argsort(
    a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: bool = False
) -> ndarray:
    """The indices that sort `a` along `axis`. Always stable, so they are the same on any number of ranks."""
    _check_options(kind, order, stable)
    array = as_array(a)
    array, axis = _lined_up(array if array.ndim else array[None], axis)
    return _ordered(_reversed_order(array) if descending else array, axis, indirect=True)


def _check_partition(array: ndarray, kth: Any, axis: int, kind: Any, order: Any) -> None:
    numpy.empty(1).partition(0, kind=kind, order=order)
    places = numpy.asarray(kth)
    if places.dtype.kind not in "iub":
        raise TypeError("Partition index must be integer")
    if places.dtype == BOOL or places.ndim > 1:
        raise ValueError("kth must be an integer or a sequence of integers")
    for place in places.ravel().tolist():
        if array.size and not -array.shape[axis] <= place < array.shape[axis]:
            raise ValueError(f"kth(={place}) out of bounds ({array.shape[axis]})")


def partition(
    a: Any, kth: Any, axis: int | None = -1, kind: Any = "introselect", order: Any = None, *, descending: bool = False
) -> ndarray:
    """A copy with element `kth` in its sorted place, and no greater one before it. Granum sorts fully for this."""
    array, axis = _lined_up(a, axis)
    _check_partition(array, kth, axis, kind, order)
    return sort(array, axis, descending=descending)


def argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: Any = "introselect", order: Any = None, *, descending: bool = False
) -> ndarray:
    """The indices that partition `a` at `kth`. Granum sorts fully for this, as `argsort` does."""
    array, axis = _lined_up(a, axis)
    _check_partition(array, kth, axis, kind, order)
    return argsort(array, axis, descending=descending)


def lexsort(keys: Any, axis: int = -1) -> ndarray:
    """The indices that sort by several keys, of which the last decides first. It costs an `argsort` for each."""
    columns = [as_array(key) for key in keys]
    if not columns:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if len({column.shape for column in columns}) > 1:
        raise ValueError("all keys need to be the same shape")
    if not columns[0].ndim:
        return as_array(0)
    order = argsort(columns[0], axis)
    for column in columns[1:]:
        order = take_along_axis(order, argsort(take_along_axis(column, order, axis), axis), axis)
    return order


def sort_complex(a: Any) -> ndarray:
    """A sorted copy as complex numbers, by real part and then by imaginary part."""
    result = sort(a)
    return result.astype(numpy.sort_complex(numpy.empty(0, result.dtype)).dtype, copy=False)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> ndarray:
    """The places at which the values `v` would go into the sorted vector `a`. Both may be sharded."""
    keys, values = as_array(a), as_array(v)
    if side not in ("left", "right"):
        raise ValueError(f"search side must be one of 'left' or 'right' (got {side!r})")
    if keys.ndim != 1:
        raise ValueError(f"searchsorted needs a one-dimensional array, not one of shape {keys.shape}")
    if sorter is not None:
        order = as_array(sorter)
        if order.dtype.kind not in "iu":
            raise TypeError("sorter must only contain integers")
        if order.shape != keys.shape:
            raise ValueError("sorter.size must equal a.size")
        if ((order < 0) | (order >= keys.size)).any():
            raise ValueError("Sorter index out of range.")
        keys = take(keys, order)
    wanted = values if values.ndim else values[None]
    found = from_base(searching.SEARCH.make([viewed(keys), viewed(wanted)], wanted.shape, INT64, side == "right"))
    return found if values.ndim else as_scalar(found)


def digitize(x: Any, bins: Any, right: bool = False) -> ndarray:
    """The number of the bin that each element falls into, for increasing or decreasing edges `bins`."""
    values, edges = as_array(x), as_array(bins)
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise TypeError("x and bins may not be complex")
    if edges.ndim != 1:
        raise ValueError("bins must be one-dimensional")
    side = "left" if right else "right"
    if not (edges[1:] < edges[:-1]).any():
        return searchsorted(edges, values, side)
    if (edges[1:] > edges[:-1]).any():
        raise ValueError("bins must be monotonically increasing or decreasing")
    return edges.size - searchsorted(edges[::-1], values, side)


@rule(_SORT, {0: (0,)})
def _gradient_of_sort(call: Call) -> list[Any]:
    result = empty(*call.operands[0])
    put_along_axis(result, _along_last(call.values[0], True), call.cotangent, -1)
    return [result]
