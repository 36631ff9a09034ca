"""Launches: a kernel with its arguments, ready to run any number of times."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import numpy

from .build.modules import Kernel
from .language import AccType
from .monitor import Span, counters, timeline
from .operations import INT64, UINT64, DType
from .policy import HELD_ITEMS, HELD_WORDS
from .spaces.host import HELD, Space, Stream
from .table import Argument, Table, fixed, looked_up, table_format
from .translate import Source, Translation, translate
from .workunits import prebuilt

_SLICES = 16
_UNTIMED = nullcontext()
_calling = threading.RLock()  # all calls of a workunit share its launch


class Task:
    """Work on one block that can be queued on a stream."""

    __slots__ = ()
    way = "kernel"  # for GRANUM_DEBUG

    def run(self, table: bytes, stream: Stream) -> None:
        raise NotImplementedError

    def queue(self, table: bytes, stream: Stream) -> None:
        """Run, or join the stream's batch."""
        self.run(table, stream)

    def may_be_held(self, table: bytes) -> bool:
        """Whether it would join a batch."""
        return False

    def run_while(self, table: bytes, stream: Stream, progress: Callable[[], bool]) -> None:
        """Run, calling `progress` now and then until it returns true."""
        self.run(table, stream)
        progress()


class Launch(Task):
    __slots__ = ("kernel", "words", "items", "nbytes", "divisible", "_held")

    def __init__(
        self, translation: Translation, items: int, arguments: Mapping[str, Argument], nbytes: int = 0
    ) -> None:
        self.kernel, self.items, self.nbytes = translation.kernel, items, nbytes
        self.divisible = not any(isinstance(kind, AccType) for kind in translation.parameters.values())
        words = [0, items]
        for name, kind in translation.parameters.items():
            words += arguments[name]
            if isinstance(kind, numpy.dtype) and kind.kind == "c":
                words += (words[-2] + 1, words[-1])
        if not self.divisible:
            words += arguments["fresh"]
        self.words = (ctypes.c_int64 * len(words))(*words)
        self.kernel.words, self._held = len(words), b""

    def with_items(self, items: int) -> "Launch":
        """Another launch, whose words may be changed until it first runs."""
        other = Launch.__new__(Launch)
        other.kernel, other.items, other.nbytes, other.divisible = self.kernel, items, 0, self.divisible
        other.words, other._held = type(self.words).from_buffer_copy(self.words), b""
        other.words[1] = items
        return other

    def queue(self, table: bytes, stream: Stream) -> None:
        held = stream.held
        if held is not None and (self._held or self.may_be_held(table)):
            counters.launches += 1
            held.append(stream.lane + self._held + table)
        else:
            self.run(table, stream)

    def may_be_held(self, table: bytes) -> bool:
        kernel = self.kernel
        if not self._held and kernel.address and kernel.words < HELD_WORDS and 0 < self.items <= HELD_ITEMS:
            self._held = HELD.pack(kernel.address, kernel.words, len(table)) + bytes(self.words)
        return bool(self._held)

    def run(self, table: bytes, stream: Stream) -> None:
        counters.launches += 1
        if stream.held:
            stream.submit()
        if timeline.recording:
            self._traced(table, stream, self.nbytes)
        elif error := self.kernel.entry(self.words, table, stream.instance):
            raise RuntimeError(f"Kokkos could not run {self.kernel.label}: {error.decode()}")

    def _traced(self, table: bytes, stream: Stream, nbytes: int) -> None:
        begin = stream.timestamp()
        self._enter(table, stream)
        name = f"{timeline.origin} {self.kernel.label}".strip()
        timeline.spans.append(Span(stream.name, name, begin, stream.timestamp(), nbytes))

    def _enter(self, table: bytes, stream: Stream) -> None:
        if error := self.kernel.entry(self.words, table, stream.instance):
            raise RuntimeError(f"Kokkos could not run {self.kernel.label}: {error.decode()}")

    def run_while(self, table: bytes, stream: Stream, progress: Callable[[], bool]) -> None:
        # Slicing a reduction would change its rounding.
        if not self.divisible or self.items < 4 * _SLICES:
            return super().run_while(table, stream, progress)
        counters.launches += 1
        done = 0
        try:
            while done < self.items:
                end = self.items if progress() else min(done + self.items // _SLICES, self.items)
                self.words[:2] = [done, end]
                if timeline.recording:
                    self._traced(table, stream, self.nbytes * (end - done) // self.items)
                else:
                    self._enter(table, stream)
                done = end
        finally:
            self.words[:2] = [0, self.items]


def unloaded(tasks: Iterable[Task]) -> list[Kernel]:
    """The kernels that must be loaded before these tasks can run."""
    return [task.kernel for task in tasks if isinstance(task, Launch) and not hasattr(task.kernel, "entry")]


class Pointer:
    """Contiguous elements in the execution space, as the argument of a `pk.Span` or a `pk.Acc`."""

    def __init__(self, address: int, dtype: DType) -> None:
        self.address, self.dtype = address, dtype


def _type_of(value: Any) -> Any:
    """A dtype, which for a pointer stands in a tuple."""
    if type(value) is Pointer:
        return (value.dtype,)
    if type(value) is int and value < 1 << 63:
        return INT64
    return value.dtype if isinstance(value, numpy.generic) else numpy.asarray(value).dtype


def _translation(space: Space, workunit: Callable[..., None], kinds: tuple[Any, ...]) -> Translation:
    symbol, types = prebuilt.SYMBOLS.get((workunit, kinds)), prebuilt.types_of(kinds)
    if symbol is None or not space.on_host:
        return translate(Source.of(workunit), (INT64, *types))
    kernel, entry = Kernel(workunit.__name__, "", str, symbol), space.library[symbol]
    entry.restype, kernel.entry = ctypes.c_char_p, entry
    return Translation(kernel, dict(zip(workunit.__code__.co_varnames[1:], types)))


@lru_cache(maxsize=1024)
def _prepare(
    space: Space, workunit: Callable[..., None], kinds: tuple[Any, ...]
) -> tuple[Launch, Table, list[DType | None]]:
    translation = _translation(space, workunit, kinds)
    scalars = [kind if isinstance(kind, numpy.dtype) else None for kind in translation.parameters.values()]
    table = Table(formats=["q" if dtype is None else table_format(dtype) for dtype in scalars])
    arguments = {"fresh": fixed(1)} | dict(zip(translation.parameters, map(looked_up, table.values)))
    return Launch(translation, 0, arguments), table, scalars


class Repeated:
    """A workunit around a message, which joins batches. `kinds` stand for its addresses and integers."""

    def __init__(self, space: Space, workunit: Callable[..., None], items: int, *kinds: Pointer | int) -> None:
        launch, self._table, _ = _prepare(space, workunit, tuple([_type_of(kind) for kind in kinds]))
        if not hasattr(launch.kernel, "entry"):
            space.modules.load([launch.kernel])
        self._launch, self._blank = launch.with_items(items), bytes(8 * self._table.entries)

    def may_be_held(self) -> bool:
        return self._launch.may_be_held(self._blank)

    def queue(self, stream: Stream, *numbers: int) -> None:
        self._launch.queue(self._table.pack(0, 0, *numbers), stream)
        counters.launches -= 1  # it counts as a part of its message


def call(space: Space, workunit: Callable[..., None], items: int, *values: Any) -> None:
    """Queue a written-out workunit for the indices below `items`, on this rank alone.

    `values` follow its parameters after the index. Those without annotations take their types from the values.
    """
    launch, table, scalars = _prepare(space, workunit, tuple([_type_of(value) for value in values]))
    if items <= 0:
        return
    if not hasattr(launch.kernel, "entry"):
        space.modules.load([launch.kernel])
    entries: list[Any] = [0, 0]
    for place in range(len(values)):
        value, dtype = values[place], scalars[place]
        if dtype is None:
            entries.append(value.address)
        elif (dtype is INT64 and type(value) is int) or (dtype is UINT64 and type(value) is numpy.uint64):
            entries.append(value)
        else:
            number = dtype.type(value).item()
            entries += (number.real, number.imag) if dtype.kind == "c" else (number,)
    with _calling, timeline.during("kernels") if timeline.profile else _UNTIMED:
        launch.words[1] = items
        launch.run(table.pack(*entries), space.compute)
