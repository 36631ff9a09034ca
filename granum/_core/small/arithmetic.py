"""Small arithmetic, through NumPy. The functions here return NotImplemented for work that it cannot do at once."""

from typing import Any

import numpy

from ...kernels.policy import limits
from .. import handle, native
from ..handle import Handle
from . import door

NumpyArray = numpy.ndarray


def _fits(first: Any, second: Any) -> bool:
    """Whether an elementwise operation on two of NumPy's operands is small."""
    if type(first) is not NumpyArray:
        return type(second) is not NumpyArray or native.size(second) <= limits.at_once
    if type(second) is not NumpyArray or native.same_shape(first, second):
        return native.size(first) <= limits.at_once
    few, many = native.size(first), native.size(second)
    return max(few, many) <= limits.at_once and (
        few * many <= limits.at_once or door.broadcast_size((first, second)) <= limits.at_once
    )


def elementwise(function: Any, left: Any, right: Any) -> Any:
    """`function(left, right)` through NumPy, or NotImplemented."""
    if not door.is_open() or door.is_large(left) or door.is_large(right):
        return NotImplemented
    first, second = door.hosted(left), door.hosted(right)
    if first is NotImplemented or second is NotImplemented:
        if door.broadcast_size((left, right)) > limits.at_once or not door.ready((left, right), None, True):
            return NotImplemented
        first, second = door.hosted(left), door.hosted(right)
    if first is NotImplemented or second is NotImplemented or not _fits(first, second):
        return NotImplemented
    result = door.wrap(function(first, second))
    door.done()
    return result


def product(left: Any, right: Any) -> Any:
    """`left @ right`, if both are ready and so small that their shapes need no look."""
    first, second = door.hosted(left), door.hosted(right)
    if type(first) is not NumpyArray or type(second) is not NumpyArray or not door.is_open():
        return NotImplemented
    few, many = native.size(first), native.size(second)
    if max(few, many) > limits.at_once or (few * many > limits.at_once and not first.ndim == second.ndim == 1):
        return NotImplemented
    result = door.wrap(first @ second)
    door.done()
    return result


def unary(function: Any, operand: Any) -> Any:
    if not door.is_open() or door.is_large(operand):
        return NotImplemented
    host = door.hosted(operand)
    if host is NotImplemented and handle.is_array(operand) and door.ready([operand], None, True):
        host = door.hosted(operand)
    if host is NotImplemented or not _fits(host, None):
        return NotImplemented
    result = door.wrap(function(host))
    door.done()
    return result


def in_place(function: Any, array: Handle, other: Any) -> Any:
    if not (array._writeable and door.is_small(array)) or door.is_large(other):
        return NotImplemented
    operand = door.hosted(other)
    if operand is NotImplemented or not door.may_write(array):
        operand = door.hosted(other) if door.ready([other], array, True) else NotImplemented
    if operand is NotImplemented:
        return NotImplemented
    target = door.unlock(array)
    try:
        function(target, operand)
    finally:
        door.lock(target)
    door.done()
    return array
