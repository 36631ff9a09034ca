"""CUDA's streams, and the batches of their work that `include/queue_cuda.cpp` runs or replays as graphs."""

import ctypes
import itertools
import struct
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import cupy

from ..monitor import counters
from .host import HELD, Stream

runtime = cupy.cuda.runtime
_FOLLOW, _CALL = 0, 1  # in place of a kernel's entry point
_WORD = struct.Struct("=q")
_Caller = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
_serials = itertools.count()


@lru_cache(maxsize=4096)
def _held_call(identity: Hashable) -> bytes:
    """Its serial is never used again, so a graph cannot be taken for that of other work."""
    return HELD.pack(_CALL, 1, 0) + _WORD.pack(next(_serials))


class CudaStream(Stream):
    runner: "Batches"

    def __init__(self, name: str, instance: ctypes.c_void_p, native: Any) -> None:
        super().__init__(name, instance)
        self.native = native
        self._reached = cupy.cuda.Event(disable_timing=True)

    def submit(self) -> None:
        if self.held:
            self.runner.submit(self.held)

    def follow(self, other: Stream) -> None:
        assert isinstance(other, CudaStream)
        if self.held is not None and self.held is other.held:
            return self.held.append(self.lane + HELD.pack(_FOLLOW, 0, 0))
        self.submit()
        other.submit()
        other._reached.record(other.native)
        self.native.wait_event(other._reached)

    def finish(self) -> None:
        self.submit()
        counters.host_waits += 1
        self.native.synchronize()
        for check in self.checks:
            check()

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self.submit()
        runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, self.native.ptr)

    def call(self, work: Callable[[int], None], identity: Hashable | None) -> None:
        if self.held is not None and identity is not None:
            self.held.append(self.lane + _held_call(identity))
            self.runner.calls.append(work)
        else:
            self.submit()
            work(self.native.ptr)

    def timestamp(self) -> Any:
        self.submit()
        return self.native.record()


class Batches:
    """Lets two streams hold their work. Each has a recorder: a stream of its priority on which nothing ever runs."""

    def __init__(self, library: ctypes.CDLL, lanes: Sequence[CudaStream], recorders: Sequence[Stream]) -> None:
        self.calls: list[Callable[[int], None]] = []  # those of other libraries in the batch
        self._recorders, self._failure = recorders, list[BaseException]()
        self._streams = (ctypes.c_void_p * 4)(*[stream.instance for stream in (*lanes, *recorders)])
        self._caller, self._replayed = _Caller(self._call), ctypes.pointer(ctypes.c_int())
        self._submit = library.granum_submit
        self._submit.restype = ctypes.c_char_p
        for number, stream in enumerate(lanes):
            stream.runner, stream.lane = self, _WORD.pack(number)
        lanes[0].batches = True

    def submit(self, held: list[bytes]) -> None:
        batch, count = b"".join(held), len(held)
        held.clear()
        error = self._submit(batch, count, self._streams, self._caller, self._replayed)
        self.calls.clear()
        if self._failure:
            raise self._failure.pop()
        if error:
            raise RuntimeError(f"Kokkos could not run a batch of kernels: {error.decode()}")
        counters.graph_launches += self._replayed[0]

    def _call(self, number: int, native: int) -> int:
        """Returns 1 if it has succeeded, since an exception cannot pass through C++."""
        try:
            self.calls[number](native)
        except BaseException as error:
            self._failure.append(error)
            return 0
        return 1
