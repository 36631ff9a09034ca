"""How arrays are handed to NumPy and back. It sees them read-only, so a write that was not declared is an error."""

from typing import Any

import numpy

from ...kernels import monitor
from ...kernels.monitor import timeline
from ...kernels.operations import CPP_TYPES
from ...kernels.policy import CLOSED, UNLIMITED, limits
from ...runtime.context import context
from ...runtime.graph import readers, turns
from ...runtime.graph.bases import Base
from ...runtime.graph.residence import make_ready, stays_on_shards
from .. import handle, native, numbers, orders
from ..handle import Handle
from ..numbers import OURS, PLAIN

NumpyArray = numpy.ndarray
_calls = 0


def done() -> None:
    """NumPy has done one piece of work."""
    global _calls
    _calls += 1
    if limits.watched:
        monitor.debug(monitor.STEPS, f"at once, by NumPy: {monitor.user_line()}")
        if timeline.profile is not None:
            timeline.profile.tick("kernels")


def calls_so_far() -> int:
    return _calls


def is_open() -> bool:
    """Whether NumPy may do any work at once."""
    if limits.at_once == CLOSED:
        context()
    return limits.at_once > 0


def is_small(array: Handle) -> bool:
    return handle.is_array(array) and is_open() and array._size <= limits.at_once


def is_large(operand: Any) -> bool:
    if not handle.is_array(operand):
        return False
    array = operand
    return array._size > limits.at_once


def wrap(result: Any) -> Any:
    """Our array or scalar for what NumPy has just made."""
    if type(result) is not NumpyArray:
        return numbers.ours(result)
    if not native.is_fresh(result):
        order = orders.of_operands(result.shape, result.strides)
        if order:
            array = wrap(result.transpose(order).copy())
            return array._viewing(array._host.transpose(orders.inverse(order)))
        result = result.copy()
    native.allow_writes(result, False)
    head = native.blank(Base)
    head.begin_as(result)
    return handle.over_host(head, head, 1, result, True)


def hosted(value: Any) -> Any:
    """An operand as NumPy takes it, or NotImplemented."""
    if handle.is_array(value):
        array = value
        if array._epoch != array._head.readable:
            return NotImplemented
        array._head.touches += 1
        return array._host
    kind = type(value)
    if kind is float or kind is int or kind is complex or kind is bool or kind in OURS:
        return value
    if kind in PLAIN:
        return numbers.plain(value)
    if kind is NumpyArray:
        return value if value.dtype in CPP_TYPES else NotImplemented
    return value._scalar.value() if handle.is_scalar(value) and value._scalar.known else NotImplemented


def ready(operands: Any, target: Handle | None, may_join: bool) -> bool:
    """Make the arrays among the operands of some small work fit for NumPy, unless the work should be recorded."""
    arrays: list[Any] = [operand for operand in operands if handle.is_array(operand)]
    for array in arrays:
        if array._lazy is not None:
            return False
    if may_join and not limits.alone:
        touched = arrays if target is None else [*arrays, target]
        if stays_on_shards([(array._base, array._view) for array in touched]):
            return False
    if not make_ready([array._base for array in arrays], None if target is None else target._base, may_join):
        return False
    for array in arrays:
        array._find_host()
    if target is not None:
        target._find_host()
    return True


def may_write(array: Handle) -> bool:
    """Whether NumPy can write to it now."""
    return array._epoch == array._head.writable and array._writeable


def unlock(array: Handle) -> Any:
    """Declare an output for which `may_write` holds. Returns its NumPy array, which the caller must `lock` again.

    Other threads wait until then.
    """
    turns.take()
    try:
        readers.before_write(array._head, None, False)
    except BaseException:
        turns.give()
        raise
    array._head.touches += 1
    native.allow_writes(array._host, True)
    return array._host


def lock(host: Any) -> None:
    native.allow_writes(host, False)
    turns.give()


def store_element(array: Handle, index: Any, value: Any) -> bool:
    """`array[index] = value`, if the array is ready, and one element gets a number that needs no check."""
    if limits.at_once <= 0 or not may_write(array):
        return False
    turns.take()
    try:
        if not (may_write(array) and native.set_element(array._host, index, value)):  # it may have waited for its turn
            return False
        readers.before_write(array._head, None, False)  # nothing is pending, so it only outdates what was found
    finally:
        turns.give()
    array._head.touches += 1
    done()
    return True


def broadcast_size(operands: Any) -> int:
    """Of the result of an elementwise operation, as if the shapes fitted."""
    extents: list[int] = []
    for operand in operands:
        if handle.is_array(operand) and operand._lazy is not None:
            return UNLIMITED
        if type(operand) is NumpyArray or handle.is_array(operand):
            shape = operand.shape
            extents += [1] * (len(shape) - len(extents))
            for axis in range(len(shape)):
                extents[axis] = max(extents[axis], shape[-1 - axis])
    size = 1
    for extent in extents:
        size *= extent
    return min(size, UNLIMITED)
