"""Small selections, which NumPy reads and assigns at once. For the others these give NotImplemented, or False."""

from typing import Any

import numpy

from ...kernels.policy import UNLIMITED, limits
from .. import handle, native, numbers
from ..handle import Handle
from ..numbers import OURS, PLAIN
from . import door

NumpyArray = numpy.ndarray
_INTEGERS = frozenset(kind for kind in (*OURS, *PLAIN) if issubclass(kind, numpy.integer))
_NUMBERS = frozenset((*OURS, *PLAIN, int, float, complex, bool))


def read(array: Handle, index: Any) -> Any:
    found = None
    if array._epoch == array._head.readable and limits.at_once > 0:
        found = native.element(array._host, index)
    if found is None:
        if not _is_basic(index):
            return _take(array, index)
        if array._head.readable != array._head.epoch or not array._has_host():
            return NotImplemented
        found = array._host[index]
        if type(found) is NumpyArray:
            return array._viewing(found)
        found = numbers.ours(found)
    array._head.touches += 1
    door.done()
    return found


def assign(array: Handle, index: Any, value: Any) -> bool:
    """A basic index must find the array and the value ready: otherwise the work may do better in the window."""
    if door.store_element(array, index, value):
        return True
    if not _is_basic(index):
        return _scatter(array, index, value)
    if array._epoch != array._head.epoch:
        array._has_host()  # which finds it, if there is one
    if limits.at_once <= 0 or not door.may_write(array):
        return False
    source = value if type(value) in _NUMBERS else door.hosted(value)
    if source is NotImplemented or not (array._size <= limits.at_once or _selects_little(array._host, index)):
        return False
    _write(array, index, source, handle.is_array(value) and value._head is array._head)
    return True


def fill(array: Handle, value: Any, index: Any) -> bool:
    """`array[index] = value`, where the index selects all of it, after waiting for pending work if that is best."""
    if not (door.is_small(array) and array._writeable and door.ready([value], array, True)):
        return False
    source = value if _is_flat_list(value) else door.hosted(value)
    if source is not NotImplemented:
        _write(array, index, source, True)
    return source is not NotImplemented


def _write(array: Handle, index: Any, source: Any, may_overlap: bool) -> None:
    if may_overlap and type(source) is NumpyArray:
        source = source.copy()  # NumPy misreads some lines that overlap their target
    host = door.unlock(array)
    try:
        host[index] = numbers.plain(source) if type(source) in PLAIN else source
    finally:
        door.lock(host)
    door.done()


def _is_integer(item: Any) -> bool:
    return type(item) is int or type(item) in _INTEGERS


def _is_basic(index: Any) -> bool:
    if type(index) is not tuple:
        return type(index) is slice or _is_integer(index) or index is None or index is Ellipsis
    for item in index:
        if not (type(item) is slice or _is_integer(item) or item is None or item is Ellipsis):
            return False
    return True


def _selects_little(host: Any, index: Any) -> bool:
    if native.is_element(host, index):
        return True
    found = host[index]
    return type(found) is not NumpyArray or native.size(found) <= limits.at_once


def _is_flat_list(value: Any) -> bool:
    if type(value) is not list and type(value) is not tuple:
        return False
    return len(value) <= limits.at_once and all([type(item) in _NUMBERS for item in value])


def _selection_size(array: Handle, items: tuple[Any, ...]) -> int:
    """At least as many elements as an advanced index selects."""
    arrays, firsts, marks = [], [], 1
    for item in items:
        if _is_flat_list(item):
            item = numpy.asarray(item)
        if _is_basic(item) and type(item) is not tuple:
            firsts.append(item)
        elif (type(item) is not NumpyArray and not handle.is_array(item)) or door.is_large(item):
            return UNLIMITED
        elif item.dtype.kind == "b":
            firsts += [0] * item.ndim
            marks = max(marks, item.size)
        else:
            firsts.append(0)
            arrays.append(item)
    count = max(marks, arrays[0].size if len(arrays) == 1 else door.broadcast_size(arrays))
    shape = array._extents()
    if len(shape) == len(firsts) == 1:
        return count
    try:
        return min(count * NumpyArray(shape, bool, b"\0", 0, (0,) * len(shape))[tuple(firsts)].size, UNLIMITED)
    except IndexError:
        return UNLIMITED


def _host_index(array: Handle, index: Any, value: Any, target: Handle | None) -> Any:
    """An advanced index as NumPy takes it, with the array and the value made ready; or NotImplemented."""
    if not handle.is_array(array) or array._lazy is not None or not door.is_open():
        return NotImplemented
    items = index if type(index) is tuple else (index,)
    if _selection_size(array, items) > limits.at_once:
        return NotImplemented
    operands = (array, value, *items)
    waiting = target is not None and not door.may_write(array)
    for operand in operands:
        waiting = waiting or (handle.is_array(operand) and door.hosted(operand) is NotImplemented)
    if waiting and not door.ready(operands, target, False):
        return NotImplemented
    return tuple([door.hosted(item) if handle.is_array(item) else item for item in items])


def _take(array: Handle, index: Any) -> Any:
    both = handle.is_array(array) and handle.is_array(index)
    places = door.hosted(index) if both and not door.is_large(index) else NotImplemented
    if places is NotImplemented or door.hosted(array) is NotImplemented or not door.is_open() or array._host.ndim != 1:
        places = _host_index(array, index, None, None)
    if places is NotImplemented:
        return NotImplemented
    found = array._host[places]
    door.done()
    return door.wrap(found)


def _scatter(array: Handle, index: Any, value: Any) -> bool:
    if not array._writeable or door.is_large(value):
        return False
    places = _host_index(array, index, value, array)
    source = value if _is_flat_list(value) else door.hosted(value)
    if places is NotImplemented or source is NotImplemented:
        return False
    _write(array, places, source, True)
    return True
