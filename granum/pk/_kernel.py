"""A user's workunit at one set of argument types: its launches, and what they leave for the host to read."""

import ctypes
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy

from .._core.forms import as_dtype
from .._core.scalars import scalar
from .._core.symbols import Symbol
from ..comms.geometry.views import Shape
from ..kernels.language import AccType, Type, ViewType
from ..kernels.launch import Launch
from ..kernels.operations import TABLE, DType, identity, resolve
from ..kernels.spaces.host import address
from ..kernels.spaces.memory import Buffer
from ..kernels.table import Argument, Table, fixed, looked_up
from ..kernels.translate import FAULT, ExtentNeeded, Pattern, Source, translate_launch
from ..runtime.context import context
from ..runtime.graph.foreign import wait_for_device

_TOTALS = 64  # a report starts with a fault's four words and its spare room; then each total has a slot
_SLOT = 16
_MOST_TOTALS = 32
_FORMATS = {"i1": "b7x", "i2": "h6x", "i4": "i4x", "i8": "q", "u1": "B7x", "u2": "H6x", "u4": "I4x", "u8": "Q"}
_libc = ctypes.CDLL(None)


@cache
def mailbox() -> tuple[Buffer, Any]:
    """Where kernels leave their report, as a buffer and as an array of the space."""
    space = context().space
    memory = space.xp.zeros(_TOTALS + _SLOT * _MOST_TOTALS, numpy.uint8)
    wait_for_device()  # these zeros, and the user's first arrays, may come from another stream
    return Buffer(address(memory), memory.nbytes, memory), memory


def as_number(value: Any) -> Any:
    """An argument as a number of Python or NumPy, or None if it is no number."""
    value = value.fixed() if type(value) is Symbol else value
    value = value.to_numpy()[()] if isinstance(value, scalar) else value
    return value if isinstance(value, int | float | complex | numpy.generic) else None


def number_type(value: Any) -> DType:
    return as_dtype(numpy.int64 if type(value) is int else numpy.asarray(value).dtype)


def number_words(value: Any) -> tuple[Any, ...]:
    number = value.item() if isinstance(value, numpy.generic) else value
    return (number.real, number.imag) if isinstance(number, complex) else (number,)


class UserKernel:
    def __init__(self, workunit: Callable[..., Any], pattern: Pattern, given: Mapping[str, Type]) -> None:
        self._source, self.given = Source.of(workunit), given
        self.translation = translate_launch(self._source, pattern, given)
        self.totals = {name: kind for name, kind in self.translation.parameters.items() if isinstance(kind, AccType)}
        if len(self.totals) > _MOST_TOTALS:
            raise self._source.error(self._source.parse(), f"a workunit has at most {_MOST_TOTALS} accumulators")
        self.views = {name: kind for name, kind in given.items() if isinstance(kind, ViewType)}
        self.formats = {name: self._format(name, kind) for name, kind in given.items() if isinstance(kind, numpy.dtype)}
        self.report_bytes = _TOTALS + _SLOT * len(self.totals) if self.totals or self.translation.sites else 0
        self._numbers = Table(formats=["qq", *self.formats.values()])
        self.prints = self.translation.prints
        context().space.modules.load([self.translation.kernel])

    def _format(self, name: str, given: DType) -> str:
        """How a number lies in the table. Packing refuses an integer that its parameter cannot hold."""
        declared = self.translation.parameters[name]
        assert isinstance(declared, numpy.dtype)
        if given.kind in "fc" and not numpy.can_cast(given, declared, "same_kind"):
            raise self._source.error(self._source.parse(), f"{name} is declared as {declared}, but is {given}")
        if declared.kind == "c":
            return "dd" if given.kind == "c" else "d8x"
        return "d" if declared.kind == "f" else _FORMATS.get(declared.str[1:], "q")

    def check_numbers(self, bounds: range, numbers: Sequence[Any]) -> None:
        """For a launch that will fill its table only later."""
        try:
            self._numbers.pack(0, 0, bounds.start, bounds.stop, *numbers)
        except struct.error as error:
            raise overflow(error) from None

    def launch(self, items: int, arguments: Mapping[str, Argument], box: int, fresh: bool) -> Launch:
        """`arguments` has the policy, the numbers and the arrays. `box` is the mailbox's table entry."""
        complete = {**arguments, "fresh": fixed(int(fresh)), FAULT: looked_up(box)}
        complete.update((name, (box, _TOTALS + _SLOT * number)) for number, name in enumerate(self.totals))
        return Launch(self.translation, items, complete)

    def before(self) -> None:
        if self.prints:
            sys.stdout.flush()

    def after(self) -> None:
        if self.prints:
            context().space.compute.finish()
            _libc.fflush(None)

    def report(self, ran: bool) -> bytes:
        """Waits for the launches."""
        if not ran:
            starts = (identity(resolve(kind.operation, kind.dtype, kind.dtype)) for kind in self.totals.values())
            slots = (start.astype(kind.dtype).tobytes() for start, kind in zip(starts, self.totals.values()))
            return bytes(_TOTALS) + b"".join(slot.ljust(_SLOT, b"\0") for slot in slots)
        return context().space.to_host(mailbox()[1]).tobytes()[: self.report_bytes]

    def result(self, reports: Sequence[bytes], initial: Sequence[Any]) -> Any:
        """Raise the first fault, or join the totals in order."""
        for report in reports if self.translation.sites else ():
            site, index, low, high = struct.unpack_from("=4q", report)
            if site:
                mailbox()[1][:_TOTALS] = 0
                message = self.translation.sites[site - 1]
                if "{index}" not in message:
                    raise ValueError(message)
                raise IndexError(message.replace("{index}", str(index)).replace("{low}:{high}", f"{low}:{high}"))
        totals = []
        for number, kind in enumerate(self.totals.values()):
            parts = [numpy.frombuffer(report, kind.dtype, 1, _TOTALS + _SLOT * number)[0] for report in reports]
            total, *others = *parts, *map(kind.dtype.type, initial[number : number + 1])
            for other in others:
                total = TABLE[kind.operation].evaluate(total, other)
            totals.append(total.item())
        return None if not totals else totals[0] if len(totals) == 1 else tuple(totals)


_Axis = tuple[str, int]
_fixed_axes: WeakKeyDictionary[Any, list[_Axis]] = WeakKeyDictionary()  # of each workunit's arrays


def user_kernel(
    workunit: Callable[..., Any], pattern: Pattern, given: Mapping[str, Type], shapes: Mapping[str, Shape]
) -> UserKernel:
    """It is made for one extent of each axis along which the workunit computes on whole rows."""
    axes = _fixed_axes.setdefault(workunit, [])
    while True:
        extents = tuple([((name, axis), shapes[name][axis]) for name, axis in axes if axis < len(shapes.get(name, ()))])
        try:
            return _translated(workunit, pattern, tuple(given.items()), extents)
        except ExtentNeeded as needed:
            axes.append((needed.args[0], needed.args[1]))


@lru_cache(maxsize=1024)
def _translated(
    workunit: Callable[..., Any],
    pattern: Pattern,
    given: tuple[tuple[str, Type], ...],
    extents: tuple[tuple[_Axis, int], ...],
) -> UserKernel:
    types, known = dict(given), dict(extents)
    for name, kind in given:
        if isinstance(kind, ViewType):
            types[name] = replace(kind, extents=tuple(known.get((name, axis), ~axis) for axis in range(kind.rank)))
    return UserKernel(workunit, pattern, types)


def overflow(error: struct.error) -> OverflowError:
    return OverflowError(f"an integer does not fit the type of its parameter, or a bound 64 bits: {error}")
