"""Basic indexing: integers, slices, None and Ellipsis. The result is a view, or a scalar."""

import operator
from functools import lru_cache
from typing import Any

import numpy

from ..comms.geometry.views import View, select
from ..runtime.graph.bases import gate
from ..runtime.graph.window import window
from . import device_elements, elementwise, handle, index_arrays, probes
from .array import ndarray, scalar


def _is_plain(bound: Any) -> bool:
    return bound is None or type(bound) is int


def _hashable(index: Any) -> tuple[Any, ...] | None:
    """A basic index with its slices as tuples, or None if the index is an advanced one."""
    key: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) is slice:
            start, stop, step = bounds = item.start, item.stop, item.step
            if not (_is_plain(start) and _is_plain(stop) and _is_plain(step)):
                bounds = _slice_bound(start), _slice_bound(stop), _slice_bound(step)
            key.append(bounds)
        elif type(item) is int or item is None or item is Ellipsis:
            key.append(item)
        elif is_advanced(item):
            return None
        else:
            key.append(_integer(item))
    return tuple(key)


def is_advanced(item: Any) -> bool:
    if hasattr(item, "dtype"):
        return bool(item.ndim or item.dtype == numpy.bool_)
    return isinstance(item, bool | list | tuple | range)


def _slice_bound(bound: Any) -> int | None:
    try:
        return None if bound is None else operator.index(bound)
    except TypeError:
        raise TypeError("slice indices must be integers or None or have an __index__ method") from None


def _integer(item: Any) -> int:
    try:
        return operator.index(item)
    except TypeError:
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays "
            "are valid indices"
        ) from None


def _selected(view: View, key: tuple[Any, ...]) -> View:
    shape, indexed, gap = view.shape, 0, -1
    for axis in range(len(key)):
        if key[axis] is Ellipsis:
            if gap >= 0:
                raise IndexError("an index can only have a single ellipsis ('...')")
            gap = axis
        elif key[axis] is not None:
            indexed += 1
    if indexed > len(shape):
        raise IndexError(f"too many indices for array: array is {len(shape)}-dimensional, but {indexed} were indexed")
    if gap >= 0 or indexed < len(shape):
        gap = gap if gap >= 0 else len(key)
        key = key[:gap] + ((None, None, None),) * (len(shape) - indexed) + key[gap + 1 :]
    items: list[Any] = []
    axis = 0
    for item in key:
        if type(item) is int:
            if not -shape[axis] <= item < shape[axis]:
                raise IndexError(f"index {item} is out of bounds for axis {axis} with size {shape[axis]}")
            item %= shape[axis]
        elif item is not None:
            item = slice(item[0], item[1], item[2])
        axis += item is not None
        items.append(item)
    return select(view, items)


@lru_cache(maxsize=4096)
def _select(view: View, key: tuple[Any, ...]) -> View:
    return _selected(view, key)


def view_of(array: ndarray, index: Any) -> ndarray:
    """What a basic index selects, as a view even if it is one element."""
    key = _hashable(index)
    assert key is not None
    return array._through(_select(array._view, key))


def get(array: ndarray, index: Any) -> Any:
    key = _hashable(index)
    if key is None:
        return index_arrays.get(array, index)
    view = _select(array._view, key)
    if not view.shape and Ellipsis not in key:
        if type(array) is scalar:
            return array
        if not handle.is_open() and gate.defers and window.trace is None:
            return device_elements.read(array._base, view)
        return probes.read(array._through(view))
    return handle.over(array._known_base, view, array._writeable) if type(array) is ndarray else array._through(view)


def put(array: ndarray, index: Any, value: Any) -> None:
    key = _hashable(index)
    if key is None:
        return index_arrays.put(array, index, value)
    view = _select(array._view, key)
    if gate.defers and not view.shape and array._writeable and device_elements.store(array._base, view, value):
        return
    target = handle.over(array._base, view, array._writeable)
    if not (handle.is_small(target) and target._put_at_once(value)):
        elementwise.assign(target, value)
