"""Calls of public functions: small ones go to NumPy's function of the same name, and known scalars become numbers."""

import functools
import inspect
from collections.abc import Callable
from math import prod
from typing import Any

import numpy

from ...kernels.operations import CPP_TYPES
from ...kernels.policy import MOST_OPERANDS, limits
from .. import handle, native, numbers, traps
from ..handle import Handle
from . import arithmetic, door

NumpyArray = numpy.ndarray
_SETTINGS = frozenset((str, type(None), type, slice, *(type(dtype) for dtype in CPP_TYPES)))
NO_OUT = 1 << 30

Estimate = Callable[[tuple[Any, ...], dict[str, Any]], int]


def surfaced(result: Any) -> Any:
    """With real numbers in place of scalars whose values are known."""
    if handle.is_array(result):
        return result
    if isinstance(result, Handle):
        value = getattr(result, "_scalar", None)
        return result if value is None or not value.known else numbers.ours(value.value())
    if isinstance(result, tuple) or type(result) is list:
        return getattr(type(result), "_make", type(result))([surfaced(item) for item in result])
    return result


def surfacing(function: Any) -> Any:
    @functools.wraps(function)
    def public(*arguments: Any, **options: Any) -> Any:
        return surfaced(function(*arguments, **options))

    return traps.silenced(public)


class _Operands:
    """Turns the arguments of one call into NumPy's. `refused` tells that it must be recorded, and `waiting` that some
    array is not ready."""

    def begin(self, largest: int, read_only: bool) -> None:
        self.largest, self.room, self.read_only = largest, MOST_OPERANDS * largest, read_only
        self.arrays: list[Any] = []
        self.pairs = 1  # the product of all operands' sizes, as long as that is small
        self.refused = self.waiting = False

    def convert(self, value: Any) -> Any:
        if type(value) is list or type(value) is tuple:
            self.room -= len(value)
            self.pairs = self.largest + 1
            self.refused = self.refused or self.room < 0
            if self.refused:
                return None
            items = [self.convert(item) for item in value]
            return items if type(value) is list else tuple(items)
        host = door.hosted(value)
        if handle.is_array(value):
            array = value
            self.arrays.append(array)
            self.waiting = self.waiting or host is NotImplemented
            self._count(array._size)
        elif type(host) is NumpyArray:
            self.arrays.append(host)
            self._count(native.size(host))
        elif host is NotImplemented:
            self.refused = self.refused or type(value) not in _SETTINGS
            return value
        return host

    def _count(self, size: int) -> None:
        if size > self.largest or size > self.room:
            self.refused = True
        else:
            self.room -= size
            self.pairs = min(self.pairs * size, self.largest + 1)

    def result(self, found: Any) -> Any:
        """Our form of what NumPy returned."""
        if type(found) is NumpyArray:
            if found.dtype not in CPP_TYPES:
                self.refused = True
                return None
            owner = found.base
            for operand in self.arrays:
                if type(operand) is NumpyArray:
                    found = found.copy("K") if found is operand else found
                    continue
                array = operand
                if found is array._host:
                    return array
                if owner is not None and owner is array._head.values:
                    return self._view(array, found)
            return door.wrap(found)
        if isinstance(found, tuple) or type(found) is list:
            return getattr(type(found), "_make", type(found))([self.result(item) for item in found])
        return numbers.ours(found)

    def _view(self, array: Any, found: Any) -> Any:
        if limits.whole_max:
            array._head.hold_whole()
        self.refused = self.refused or found.dtype != array._host.dtype
        view = array._viewing(found)
        view._writeable = view._writeable and not self.read_only
        return view


class Shortcut:
    """How one function goes to NumPy. `estimate` gives the size of the work, if that may exceed the largest operand's.

    Operands may be `reach` times as large as small work. `out_place` is the position of the parameter `out`, or 0 for
    a function that changes its first argument. `method` does the same as `numpys` more quickly, given an array.
    The views that a `read_only` function gives cannot be written.
    """

    def __init__(
        self,
        numpys: Any,
        estimate: Estimate | None = None,
        reach: int = 1,
        out_place: int = NO_OUT,
        joins: bool = False,
        method: Any = None,
        read_only: bool = False,
    ) -> None:
        self._numpys, self._method, self._estimate, self._reach = numpys, method, estimate, reach
        self._out_place, self._may_join, self._read_only = out_place, joins, read_only
        self._pairwise = estimate in (broadcast, product, all_pairs)  # never more than the product of the sizes

    def attempt(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """The result, or NotImplemented if the call must be recorded."""
        if self._numpys is None or not door.is_open():
            return NotImplemented
        out = arguments[self._out_place] if len(arguments) > self._out_place else options.get("out")
        if out is None and self._out_place == 0:
            return NotImplemented
        if out is None and "where" in options and not limits.alone and type(self._numpys) is numpy.ufunc:
            return NotImplemented  # NumPy would leave elements unset, and so different on each rank
        if out is not None and not (handle.is_array(out) and out._writeable and self._is_only_target(out, arguments)):
            return NotImplemented
        for _ in range(2):
            operands = _Operands.__new__(_Operands)
            operands.begin(self._reach * limits.at_once, self._read_only)
            given = [operands.convert(argument) for argument in arguments]
            named = {name: operands.convert(value) for name, value in options.items()} if options else options
            doubtful = self._estimate is not None and not (self._pairwise and operands.pairs <= limits.at_once)
            if operands.refused or (doubtful and self._estimate(arguments, options) > limits.at_once):  # type: ignore[misc]
                return NotImplemented
            if not operands.waiting and (out is None or door.may_write(out)):
                break
            if not door.ready(operands.arrays, out, self._may_join):
                return NotImplemented
        else:
            return NotImplemented
        target = None if out is None else door.unlock(out)
        try:
            by_method = self._method is not None and given and type(given[0]) is NumpyArray
            found = (self._method if by_method else self._numpys)(*given, **named)
        except TypeError:
            return NotImplemented  # Granum may take arguments that NumPy does not, and has its own words for the rest
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            return NotImplemented  # an option has made an output of an input, as `overwrite_input` does
        finally:
            if target is not None:
                door.lock(target)
        result = operands.result(found)
        door.done()
        return NotImplemented if operands.refused else result

    def _is_only_target(self, out: Handle, arguments: tuple[Any, ...]) -> bool:
        if self._out_place:
            return len(arguments) <= self._out_place + 1
        # Some of NumPy's functions that work in place would read what they have just written.
        return not any([handle.is_array(other) and other._head is out._head for other in arguments[1:]])


def broadcast(arguments: tuple[Any, ...], options: dict[str, Any]) -> int:
    operands = (*arguments, *options.values()) if options else arguments
    size = door.broadcast_size(operands)
    for operand in operands:
        if type(operand) is list or type(operand) is tuple:
            size *= count(operand)
    return size


def _shape(operand: Any) -> tuple[int, ...]:
    return tuple(operand.shape) if hasattr(operand, "shape") else (count(operand),) * 2


def product(arguments: tuple[Any, ...], options: dict[str, Any]) -> int:
    if len(arguments) < 2:
        return all_pairs(arguments, options)
    left, right = _shape(arguments[0]), _shape(arguments[1])
    if not (left and right):
        return prod(left + right)
    if len(left) > 2 or len(right) > 2:
        return prod(left[:-1]) * prod(right[:-2]) * prod(right[-1:])
    return (left[0] if len(left) == 2 else 1) * (right[1] if len(right) == 2 else 1)


def all_pairs(arguments: tuple[Any, ...], options: dict[str, Any]) -> int:
    return prod([count(operand) for operand in (*arguments, *options.values())])


def count(operand: Any) -> int:
    """Of the elements in an array, or in nested lists of arrays and numbers."""
    if type(operand) is list or type(operand) is tuple:
        return sum([count(item) for item in operand])
    return operand.size if type(operand) is NumpyArray or handle.is_array(operand) else 1


class ElementwiseShortcut(Shortcut):
    """The call of a ufunc. A subclass supplies `_recorded`."""

    def __init__(self, numpys: Any) -> None:
        self._inputs = 0 if numpys is None else numpys.nin if numpys.nout == 1 else -1
        Shortcut.__init__(self, numpys, broadcast, 1, NO_OUT if numpys is None else numpys.nin, True)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        result = NotImplemented
        if options or len(arguments) != self._inputs:
            result = self.attempt(arguments, options)
        elif self._inputs == 2:
            result = arithmetic.elementwise(self._numpys, arguments[0], arguments[1])
        elif self._inputs == 1:
            result = arithmetic.unary(self._numpys, arguments[0])
        return surfaced(self._recorded(*arguments, **options)) if result is NotImplemented else result  # type: ignore[attr-defined]


def place_of_out(function: Any) -> int:
    parameters = inspect.signature(function).parameters
    positional = [name for name, parameter in parameters.items() if parameter.kind < parameter.VAR_POSITIONAL]
    return positional.index("out") if "out" in positional else NO_OUT


def with_shortcut(ours: Any, shortcut: Shortcut) -> Any:
    """The public form of a function."""

    @functools.wraps(ours)
    def public(*arguments: Any, **options: Any) -> Any:
        result = shortcut.attempt(arguments, options)
        return surfaced(ours(*arguments, **options)) if result is NotImplemented else result

    return public


def method(name: str) -> Callable[..., Any]:
    """A method that is the public function of this name."""

    def call(*arguments: Any, **options: Any) -> Any:
        return getattr(arguments[0]._functions, name)(*arguments, **options)

    call.__name__, call.__doc__ = name, f"See `granum.{name}`."
    return call
