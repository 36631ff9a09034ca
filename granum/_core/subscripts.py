"""`array[index]`, to read and to assign. NumPy does small selections at once; `indexing` records the others."""

from typing import TYPE_CHECKING, Any

import numpy

from ..runtime.graph.bases import gate
from . import handle, native, numbers
from .handle import UNKNOWN_SIZE, Handle
from .numbers import OURS, PLAIN

if TYPE_CHECKING:
    from .array import ndarray

NumpyArray = numpy.ndarray
_INTEGERS = frozenset(kind for kind in (*OURS, *PLAIN) if issubclass(kind, numpy.integer))
_NUMBERS = frozenset((*OURS, *PLAIN, int, float, complex, bool))


def get(array: Handle, index: Any) -> "ndarray":
    if array._epoch == array._head.readable and gate.most > 0:
        found = native.element(array._host, index)
        if found is None and _is_basic(index):
            found = array._host[index]
            if type(found) is NumpyArray:
                return array._viewing(found)
            found = numbers.ours(found)
        if found is not None:
            array._head.touches += 1
            handle.done()
            return found
    if not _is_basic(index):
        found = _take(array, index)
        if found is not NotImplemented:
            return found
    elif array._head.readable == array._head.epoch and array._has_host():
        return get(array, index)
    return array._get(index)  # type: ignore[attr-defined]


def put(array: Handle, index: Any, value: Any) -> None:
    if gate.probe is not None:
        gate.probe.note_store(array, index, value)
    if array._epoch != array._head.epoch:
        array._has_host()
    if array._epoch == array._head.writable and array._writeable and gate.most > 0 and _store(array, index, value):
        array._head.version += 1
        array._head.touches += 1
        handle.done()
    elif _is_basic(index) or not _scatter(array, index, value):
        array._put(index, value)  # type: ignore[attr-defined]


def put_at_once(array: Handle, value: Any) -> bool:
    """`array[...] = value`, if that is small work and need not join the window."""
    if not (handle.is_small(array) and array._writeable and handle.ready([value], array, True)):
        return False
    source = numpy.asarray(value, array.dtype) if _is_flat_list(value) else handle.hosted(value)
    if source is NotImplemented:
        return False
    array._head.version += 1
    array._host[...] = source.copy() if type(source) is NumpyArray else source
    handle.done()
    return True


def _is_integer(item: Any) -> bool:
    return type(item) is int or type(item) in _INTEGERS


def _is_basic(index: Any) -> bool:
    if type(index) is not tuple:
        return type(index) is slice or _is_integer(index) or index is None or index is Ellipsis
    for item in index:
        if not (type(item) is slice or _is_integer(item) or item is None or item is Ellipsis):
            return False
    return True


def _store(array: Handle, index: Any, value: Any) -> bool:
    """`array[index] = value` for an array that is ready, if the index is basic and selects little."""
    if native.set_element(array._host, index, value):
        return True
    source = handle.hosted(value) if _is_basic(index) else NotImplemented
    if source is NotImplemented or not (array._size <= gate.most or _selects_little(array._host, index)):
        return False
    if handle.is_array(value) and value._head is array._head:
        source = source.copy()  # NumPy misreads some lines that overlap their target
    array._host[index] = source
    return True


def _selects_little(host: Any, index: Any) -> bool:
    found = host[index]
    return type(found) is not NumpyArray or native.size(found) <= gate.most


def _is_flat_list(value: Any) -> bool:
    if type(value) is not list and type(value) is not tuple:
        return False
    return len(value) <= gate.most and all([type(item) in _NUMBERS for item in value])


def _selection_size(array: Handle, items: tuple[Any, ...]) -> int:
    """At least as many elements as an advanced index selects."""
    arrays, firsts, marks = [], [], 1
    for item in items:
        if _is_flat_list(item):
            item = numpy.asarray(item)
        if _is_basic(item) and type(item) is not tuple:
            firsts.append(item)
        elif (type(item) is not NumpyArray and not handle.is_array(item)) or handle.is_large(item):
            return UNKNOWN_SIZE
        elif item.dtype.kind == "b":
            firsts += [0] * item.ndim
            marks = max(marks, item.size)
        else:
            firsts.append(0)
            arrays.append(item)
    count = max(marks, arrays[0].size if len(arrays) == 1 else handle.broadcast_size(arrays))
    shape = array._extents()
    if len(shape) == len(firsts) == 1:
        return count
    try:
        return min(count * NumpyArray(shape, bool, b"\0", 0, (0,) * len(shape))[tuple(firsts)].size, UNKNOWN_SIZE)
    except IndexError:
        return UNKNOWN_SIZE


def _host_index(array: Handle, index: Any, value: Any, target: Handle | None) -> Any:
    """An advanced index as NumPy takes it, with the array and the value made ready; or NotImplemented."""
    if not handle.is_array(array) or array._lazy is not None or not handle.is_open():
        return NotImplemented
    items = index if type(index) is tuple else (index,)
    if _selection_size(array, items) > gate.most:
        return NotImplemented
    operands = (array, value, *items)
    waiting = target is not None and array._epoch != array._head.writable
    for operand in operands:
        waiting = waiting or (handle.is_array(operand) and handle.hosted(operand) is NotImplemented)
    if waiting and not handle.ready(operands, target, False):
        return NotImplemented
    return tuple([handle.hosted(item) if handle.is_array(item) else item for item in items])


def _take(array: Handle, index: Any) -> Any:
    both = handle.is_array(array) and handle.is_array(index)
    places = handle.hosted(index) if both and not handle.is_large(index) else NotImplemented
    if (
        places is NotImplemented
        or handle.hosted(array) is NotImplemented
        or not handle.is_open()
        or array._host.ndim != 1
    ):
        places = _host_index(array, index, None, None)
    if places is NotImplemented:
        return NotImplemented
    found = array._host[places]
    handle.done()
    return handle.wrap(found)


def _scatter(array: Handle, index: Any, value: Any) -> bool:
    if not array._writeable or handle.is_large(value):
        return False
    places = _host_index(array, index, value, array)
    source = value if _is_flat_list(value) else handle.hosted(value)
    if places is NotImplemented or source is NotImplemented:
        return False
    array._head.version += 1
    array._host[places] = source.copy() if type(source) is NumpyArray else source
    handle.done()
    return True
