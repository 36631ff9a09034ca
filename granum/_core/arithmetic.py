"""Small arithmetic, through NumPy. The functions here return NotImplemented for work that it cannot do at once."""

from typing import Any

import numpy

from ..runtime.graph.bases import gate
from . import handle, native

NumpyArray = numpy.ndarray


def _fits(first: Any, second: Any) -> bool:
    """Whether an elementwise operation on two of NumPy's operands is small."""
    if type(first) is not NumpyArray:
        return type(second) is not NumpyArray or native.size(second) <= gate.most
    if type(second) is not NumpyArray or native.same_shape(first, second):
        return native.size(first) <= gate.most
    few, many = native.size(first), native.size(second)
    return max(few, many) <= gate.most and (
        few * many <= gate.most or handle.broadcast_size((first, second)) <= gate.most
    )


def elementwise(function: Any, left: Any, right: Any) -> Any:
    """`function(left, right)` through NumPy, or NotImplemented."""
    if not handle.is_open() or handle.is_large(left) or handle.is_large(right):
        return NotImplemented
    first, second = handle.hosted(left), handle.hosted(right)
    if first is NotImplemented or second is NotImplemented:
        if handle.broadcast_size((left, right)) > gate.most or not handle.ready((left, right), None, True):
            return NotImplemented
        first, second = handle.hosted(left), handle.hosted(right)
    if first is NotImplemented or second is NotImplemented or not _fits(first, second):
        return NotImplemented
    result = handle.wrap(function(first, second))
    handle.done()
    return result


def product(left: Any, right: Any) -> Any:
    """`left @ right`, if both are ready and so small that their shapes need no look."""
    first, second = handle.hosted(left), handle.hosted(right)
    if type(first) is not NumpyArray or type(second) is not NumpyArray or not handle.is_open():
        return NotImplemented
    few, many = native.size(first), native.size(second)
    if max(few, many) > gate.most or (few * many > gate.most and not first.ndim == second.ndim == 1):
        return NotImplemented
    result = handle.wrap(first @ second)
    handle.done()
    return result


def unary(function: Any, operand: Any) -> Any:
    if not handle.is_open() or handle.is_large(operand):
        return NotImplemented
    host = handle.hosted(operand)
    if host is NotImplemented and handle.is_array(operand) and handle.ready([operand], None, True):
        host = handle.hosted(operand)
    if host is NotImplemented or not _fits(host, None):
        return NotImplemented
    result = handle.wrap(function(host))
    handle.done()
    return result
