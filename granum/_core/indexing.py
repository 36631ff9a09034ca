"""Basic indexing: integers, slices, None and Ellipsis. The result is a view, or a scalar."""

import operator
from functools import lru_cache
from typing import Any

import numpy

from ..comms.geometry.views import View, select
from . import elementwise, index_arrays, probes
from .array import ndarray, scalar

_PLAIN_BOUNDS = frozenset((int, type(None)))


def _hashable(index: Any) -> tuple[Any, ...] | None:
    """A basic index with its slices as tuples, or None if the index is an advanced one."""
    key: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) is slice:
            start, stop, step = bounds = item.start, item.stop, item.step
            if not (type(start) in _PLAIN_BOUNDS and type(stop) in _PLAIN_BOUNDS and type(step) in _PLAIN_BOUNDS):
                bounds = tuple(map(_slice_bound, bounds))  # type: ignore[assignment]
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


@lru_cache(maxsize=4096)
def _select(view: View, key: tuple[Any, ...]) -> View:
    if key.count(Ellipsis) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    indexed = len(key) - key.count(None) - key.count(Ellipsis)
    if indexed > len(view.shape):
        raise IndexError(
            f"too many indices for array: array is {len(view.shape)}-dimensional, but {indexed} were indexed"
        )
    gap = key.index(Ellipsis) if Ellipsis in key else len(key)
    index: list[int | slice | None] = []
    axes = enumerate(view.shape)
    for item in (*key[:gap], *[(None, None, None)] * (len(view.shape) - indexed), *key[gap + 1 :]):
        if item is not None:
            axis, extent = next(axes)
            if type(item) is int and not -extent <= item < extent:
                raise IndexError(f"index {item} is out of bounds for axis {axis} with size {extent}")
            item = item % extent if type(item) is int else slice(*item)
        index.append(item)
    return select(view, index)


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
    if view.shape or Ellipsis in key:
        return array._through(view)
    return array if type(array) is scalar else probes.read(array._through(view))


def put(array: ndarray, index: Any, value: Any) -> None:
    key = _hashable(index)
    if key is None:
        return index_arrays.put(array, index, value)
    target = array._through(_select(array._view, key))
    if not target._put_at_once(value):
        elementwise.assign(target, value)
