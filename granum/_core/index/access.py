"""The one way into reading and assigning by an index. NumPy does what is small; the rest is recorded."""

import sys
from types import FrameType
from typing import Any

import numpy

from ...kernels.policy import checks_at_once, limits
from ...runtime.graph import pages, record, residence, shard_elements, taping, transfer
from ...runtime.graph.bases import BUSY, Base
from ...runtime.graph.scalars import Scalar
from ...runtime.graph.window import window
from .. import elementwise, handle, masks, numbers
from ..handle import Handle
from ..numbers import OURS, PLAIN
from ..small import door, subscripts
from ..small.shortcuts import surfaced
from . import arrays, basic
from .destinations import site_of

_BY_ARRAY = [0]  # an advanced index


def get(array: Handle, index: Any) -> Any:
    found = subscripts.read(array, index)
    if found is not NotImplemented:
        return found
    items = basic.items_of(index)
    if items is None:
        found = subscripts.read(array, index) if masks.compact_indices(index) else NotImplemented
        return surfaced(arrays.select(array, index)) if found is NotImplemented else found
    view = basic.selected(handle.view_of(array), items)
    if not view.shape and Ellipsis not in items:
        return _element(array, view)
    if handle.is_array(array):
        return handle.over(array._known_base, view, array._writeable)
    return handle.over(array._base, view, True)


def _element(array: Handle, view: Any) -> Any:
    """A real number, whatever is pending, unless the program cannot see it."""
    if not handle.is_array(array):
        return surfaced(array)
    waits = limits.alone and array._head.readable == BUSY and checks_at_once()
    if waits and _may_wait(array._known_base, view, sys._getframe()):
        return handle.over_scalar(Scalar(array.dtype, base=record.copy(array._known_base, view)))
    if door.is_open():
        element = handle.over(array._known_base, view, False)
        if door.ready([element], None, False):
            return numbers.ours(element._host[()])
        if shard_elements.serves(array._known_base):
            return numbers.ours(shard_elements.read(array._known_base, view))
    value = transfer.element(array._known_base, view)
    return handle.over_scalar(value) if value.size else numbers.ours(value.value())


def _may_wait(base: Base, view: Any, frame: FrameType) -> bool:
    site = site_of(frame)
    if site.is_only_stored(frame):
        return limits.paged or residence.may_join()
    # A GPU would have to finish its work on arrays first. Loops over elements alone do better with pages, and an
    # integer may be an index.
    stalls = limits.paged and window.largest > 1 and not pages.has(base, view.offset)
    return stalls and base.dtype.kind == "f" and site.is_only_computed_with(frame)


def put(array: Handle, index: Any, value: Any) -> None:
    if subscripts.assign(array, index, value):
        return
    items = basic.items_of(index)
    if not array._writeable:
        raise ValueError("assignment destination is read-only")
    if items is None and masks.compact_indices(index, value) and subscripts.assign(array, index, value):
        return
    if items is None:
        return arrays.assign(array, index, _as_stored(value, array, _BY_ARRAY))
    view = basic.selected(handle.view_of(array), items)
    if handle.is_array(value) and _is_there(value, array._known_base, view):
        return
    target = handle.over(array._known_base, view, True)
    is_element = not view.shape and Ellipsis not in items
    if subscripts.fill(target, value, () if is_element else Ellipsis):
        return
    value = _as_stored(value, array, 0 if is_element else Ellipsis)
    base, is_number = array._known_base, is_element and type(value) is array.dtype.type
    if is_number and limits.paged:
        pages.store(base, view, value.item())
    elif not (is_number and shard_elements.serves(base) and shard_elements.store(base, view, value)):
        elementwise.assign(target, value)


def _is_there(value: Handle, base: Base, view: Any) -> bool:
    """As at the end of `a[i:j] += x`, which assigns the slice to itself."""
    return value._known_base is base and value._known_view is view


def _as_stored(value: Any, array: Handle, index: Any) -> Any:
    """A number in the array's dtype, with the errors that NumPy raises for such an index. Other values pass."""
    dtype = array.dtype
    if handle.is_scalar(value) and dtype.kind in "iu" and not numpy.can_cast(value.dtype, dtype):
        with taping.paused:  # an integer has no gradient to lose
            value = value._scalar.value()
    elif type(value) in PLAIN:
        value = numbers.plain(value)
    if type(value) is dtype.type or not (type(value) is float or type(value) is int or type(value) in OURS):
        return value
    cell = numpy.empty(1, dtype)
    cell[index] = value
    return cell[0]
