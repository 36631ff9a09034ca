"""Basic indexing: integers, slices, None and Ellipsis. The result is a view."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import cython
import numpy

from ...comms.geometry.views import View, mix, select

if TYPE_CHECKING:
    from ..array import ndarray

_MOST_RECENT = 251  # more would keep the garbage collector busy


@cython.no_gc
@cython.freelist(32)
@cython.cclass
class _Selection:
    def __init__(self, source: View, items: tuple[Any, ...], view: View) -> None:
        self.source, self.items, self.view = source, items, view


_recent: list[Any] = [None] * _MOST_RECENT  # by hash; slices that move pass through without any upkeep


def selected(source: View, items: tuple[Any, ...]) -> View:
    """`items` are plain. A loop gets the same objects again, which are quick to compare."""
    code = source.code
    for item in items:
        if type(item) is slice:
            span = item
            code = mix(mix(code, hash(span.start)), hash(span.stop))
        else:
            code = mix(code, hash(item))
    known = _recent[code % _MOST_RECENT]
    if known is None or not known.source.equals(source) or not _are_same(known.items, items):
        known = _recent[code % _MOST_RECENT] = _Selection(source, items, select(source, items))
    return known.view


def _are_same(items: tuple[Any, ...], others: tuple[Any, ...]) -> bool:
    if len(items) != len(others):
        return False
    for place in range(len(items)):
        item, other = items[place], others[place]
        if type(item) is slice and type(other) is slice:
            span, other_span = item, other
            if span.start != other_span.start or span.stop != other_span.stop or span.step != other_span.step:
                return False
        elif item != other:
            return False
    return True


def _is_plain(item: Any) -> bool:
    if type(item) is not slice:
        return type(item) is int or item is None or item is Ellipsis
    span = item
    return _is_plain_bound(span.start) and _is_plain_bound(span.stop) and _is_plain_bound(span.step)


def _is_plain_bound(bound: Any) -> bool:
    return bound is None or type(bound) is int


def items_of(index: Any) -> tuple[Any, ...] | None:
    """With Python's integers in place of all others; None if the index is an advanced one."""
    items = tuple(index) if isinstance(index, tuple) else (index,)
    for item in items:
        if not _is_plain(item):
            return _converted(items)
    return items


def _converted(items: tuple[Any, ...]) -> tuple[Any, ...] | None:
    plain = []
    for item in items:
        if type(item) is slice:
            item = slice(_slice_bound(item.start), _slice_bound(item.stop), _slice_bound(item.step))
        elif not _is_plain(item):
            if is_advanced(item):
                return None
            item = _integer(item)
        plain.append(item)
    return tuple(plain)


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


def view_of(array: ndarray, index: Any) -> ndarray:
    """What a basic index selects, as a view even if it is one element."""
    items = items_of(index)
    assert items is not None
    return array._through(selected(array._view, items))
