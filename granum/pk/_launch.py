"""`parallel_for` and its kin. On arrays of one rank they launch at once, on that rank alone."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.scalars import scalar
from .._core.symbols import Symbol
from ..kernels.language import Type, ViewType
from ..kernels.operations import CPP_TYPES
from ..kernels.translate import POLICY, Pattern
from ..runtime.context import context
from ..runtime.graph.flush import forbid_replay
from ..runtime.graph.foreign import borrow, wait_for_device
from ._kernel import UserKernel, mailbox, number_type, number_words, overflow
from ._policies import Defaults, Policy, RangePolicy
from ._sharded import Halo, Whole, launch_sharded
from ._views import View

__all__ = ["parallel_for", "parallel_reduce", "parallel_scan"]

_MOST_PREPARED = 1024
_MAILBOX = 1  # its table entry
# NumPy's ABI puts an array's address right behind the object's header. `ctypes.data` would take half of a launch.
_DATA, _pointer_at = object.__basicsize__, ctypes.c_int64.from_address
_C_ORDER, _F_ORDER, _ALIGNED, _WRITEABLE = 0x1, 0x2, 0x100, 0x400


class _Prepared:
    """Its table holds: zero, the mailbox, the policy's words, and those of each argument in turn."""

    def __init__(self, workunit: Callable[..., Any], pattern: Pattern, words: int, given: dict[str, Type]) -> None:
        self.kernel = kernel = UserKernel(workunit, pattern, given)
        layout, entry = "=qq", _MAILBOX + 1
        arguments = {}
        for name, kind in {POLICY: None, **given}.items():
            count = 1 + 2 * kind.rank if isinstance(kind, ViewType) else words if kind is None else 1
            arguments[name] = tuple(word for number in range(entry, entry + count) for word in (number, 0))
            layout += kernel.formats.get(name, "q" * count)
            entry = struct.calcsize(layout) // 8
        self.launch, self.pack = kernel.launch(0, arguments, {}, _MAILBOX, True), struct.Struct(layout).pack
        self.mailbox = mailbox()[0].address
        self.plain = not (kernel.report_bytes or kernel.translation.prints)


_prepared: dict[tuple[Any, ...], _Prepared] = {}


def _view_type(name: str, dtype: Any, rank: int, flags: int, checked: bool) -> ViewType:
    if dtype not in CPP_TYPES or not flags & _ALIGNED or not rank:
        raise TypeError(f"the array {name} must have axes, and hold aligned numbers in native byte order (not {dtype})")
    unit = -1 if checked else rank - 1 if flags & _C_ORDER else 0 if flags & _F_ORDER else -1
    return ViewType(dtype, rank, unit, name, "" if flags & _WRITEABLE else "it is read-only", checked=checked)


class _Guests:
    """The arrays of one launch on a GPU that are not CuPy's, on Granum's stream."""

    def __init__(self) -> None:
        self.copies: dict[object, tuple[Any, Any, list[str]]] = {}
        self.shared = False

    def admit(self, name: str, value: Any, managed: bool) -> tuple[Any, int, tuple[int, ...]]:
        """The dtype, NumPy's flags, and the words of an array."""
        space = context().space
        array, writeable = borrow(value)
        if not isinstance(array, numpy.ndarray):
            foreign = array is not value or not space.owns_stream()
            if foreign:
                wait_for_device()
            self.shared |= foreign
            address = array.data.ptr
        elif managed:
            self.shared, address = True, array.ctypes.data
        else:
            array = self._copy(name, array)
            address = array.data.ptr
        order = _C_ORDER * array.flags.c_contiguous | _F_ORDER * array.flags.f_contiguous
        return array.dtype, order | _ALIGNED | _WRITEABLE * writeable, (address, *array.shape, *array.strides)

    def _copy(self, name: str, host: Any) -> Any:
        key = (host.ctypes.data, host.dtype, host.shape, host.strides)
        if key not in self.copies:
            _view_type(name, host.dtype, host.ndim, _ALIGNED, False)
            self.copies[key] = host, context().space.xp.empty(host.shape, host.dtype), []
            if host.size:
                context().space.from_host(self.copies[key][1], host)
        self.copies[key][2].append(name)
        return self.copies[key][1]

    def leave(self, written: frozenset[str]) -> None:
        space = context().space
        if self.shared or self.copies:
            space.compute.finish()
        for host, copy, names in self.copies.values():
            if written.intersection(names) and host.size:
                host[...] = space.to_host(copy)


def _launch(pattern: str, arguments: tuple[Any, ...], values: dict[str, Any]) -> Any:
    if arguments and type(arguments[0]) is str:
        arguments = arguments[1:]
    if len(arguments) < 2 or (len(arguments) > 2 and pattern == "for"):
        raise TypeError(f"parallel_{pattern} takes ([label,] policy, workunit), and the workunit's arguments by name")
    policy, workunit = arguments[:2]
    state = context()
    if type(policy) is int and not Defaults.mode:
        rank, mode, items, words = 1, "", policy, [0, policy, 1, 1]
    else:
        policy = policy if isinstance(policy, Policy) else RangePolicy(0, policy)
        rank, mode, (items, described) = policy.rank, policy.mode, policy.words(policy.box)
        words = [*described]
    checked, count = mode == "Debug" or Defaults.checked, len(words)
    guests = None if state.space.on_host else _Guests()
    key: list[Any] = [workunit, pattern, rank, mode, checked]
    for name, value in values.items():
        kind = type(value)
        if kind is float or kind is int:
            key.append((name, kind))
            words.append(value)
            continue
        array = value.data if kind is View else value
        if type(array) is not numpy.ndarray or guests is not None:
            if kind is ndarray or kind is Halo or kind is Whole:
                policy = policy if isinstance(policy, Policy) else RangePolicy(0, policy)
                return launch_sharded(workunit, pattern, policy, checked, values, arguments[2:])
            if kind is Symbol:
                continue  # a Granum array follows
            if kind is scalar or isinstance(value, int | float | complex | numpy.generic):
                number = value.to_numpy()[()] if isinstance(value, scalar) else value
                key.append((name, number_type(name, number)))
                words += number_words(number)
                continue
            if guests is not None:
                dtype, flags, described = guests.admit(name, array, kind is View and value.managed)
                key.append((name, dtype, len(described) // 2, flags))
                words += described
                continue
            array = borrow(array)[0]
        key.append((name, array.dtype, array.ndim, array.flags.num))
        words += (_pointer_at(id(array) + _DATA).value, *array.shape, *array.strides)
    forbid_replay("launch a workunit on arrays of another library")
    try:
        prepared = _prepared[tuple(key)]
    except (KeyError, TypeError):
        given: dict[str, Type] = {
            entry[0]: _view_type(entry[0], entry[1], entry[2], entry[3], checked)
            if len(entry) > 2
            else numpy.dtype(entry[1])
            for entry in key[5:]
        }
        prepared = _Prepared(workunit, Pattern(pattern, rank, mode == "Serial"), count, given)
        if len(_prepared) >= _MOST_PREPARED:
            _prepared.clear()
        _prepared[tuple(key)] = prepared
    try:
        table = prepared.pack(0, prepared.mailbox, *words)
    except struct.error as error:
        raise overflow(error) from None
    launch, kernel = prepared.launch, prepared.kernel
    if not prepared.plain:
        kernel.before()
    if items > 0:
        launch.words[1] = items
        launch.run(table, state.space.compute)
    if guests is not None:
        guests.leave(kernel.translation.written)
    if prepared.plain:
        return None
    kernel.after()
    return kernel.result([kernel.report(items > 0)], arguments[2:]) if kernel.report_bytes else None


def parallel_for(*arguments: Any, **values: Any) -> None:
    """`parallel_for([label,] policy, workunit, **values)`: run the workunit for each index of the policy."""
    _launch("for", arguments, values)


def parallel_reduce(*arguments: Any, **values: Any) -> Any:
    """`parallel_reduce([label,] policy, workunit[, initial], **values)`: the total, or a tuple of several."""
    return _launch("reduce", arguments, values)


def parallel_scan(*arguments: Any, **values: Any) -> Any:
    """`parallel_scan([label,] policy, workunit, **values)`: a running sum over a range. Returns the total."""
    if any(arguments[2 + isinstance(arguments[0], str) :]) if arguments else False:
        raise ValueError("a scan starts from zero")
    return _launch("scan", arguments, values)
