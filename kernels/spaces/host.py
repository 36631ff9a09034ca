"""Execution spaces: where buffers live, and the streams that work on them."""

import ctypes
import itertools
import mmap
import os
import struct
import time
from collections.abc import Callable, Hashable
from types import SimpleNamespace
from typing import Any

import numpy
from numpy.typing import NDArray

from ..build.background import Builder
from ..build.kokkos import Kokkos
from ..build.modules import ModuleCache
from ..build.toolchain import Toolchain
from ..errors import SetupError
from ..monitor import counters
from ..settings import settings
from ..shutdown import at_shutdown
from ..workunits import prebuilt
from .memory import Block, Buffer, Pool, address_of_bytes
from .vendor import Vendor

Shape = tuple[int, ...]
DType = numpy.dtype[Any]
_PAGE, _HUGE_PAGE = 4096, 2 << 20
_SC_LEVEL2_CACHE_SIZE, _LEAST_CACHE = 191, 512 << 10  # glibc's name, and what is assumed where it knows no size
# NumPy makes an array over a part of a buffer far sooner than one from an address.
_ALL_MEMORY = memoryview((ctypes.c_char * (1 << 60)).from_address(_PAGE))
HELD = struct.Struct("=qqq")  # `Held` in queue_cuda.cpp, after the lane


class Stream:
    """An ordered queue of work. On the host, work is done when its call returns, so nothing has to wait.

    While `held` is a list, launches may gather there, to go as one batch. Whatever else uses the stream submits them
    first. Only a stream that `batches` is given such a list, which it may lend to the boundary stream for an exchange.
    """

    batches = False
    lane = b""  # names the stream in a batch

    def __init__(self, name: str, instance: ctypes.c_void_p) -> None:
        self.name, self.instance = name, instance
        self.held: list[bytes] | None = None
        self.checks: list[Callable[[], None]] = []  # run after each wait for a device

    def submit(self) -> None:
        """Queue the launches that are held."""

    def follow(self, other: "Stream") -> None:
        """Work queued here from now on starts after all that `other` has been given so far."""

    def finish(self) -> None:
        """Block the host until the queue is empty."""

    def copy(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(target, source, nbytes)

    def call(self, work: Callable[[int], None], identity: Hashable | None) -> None:
        """Have another library queue `work` on the native stream. A graph may repeat it for that of equal identity."""
        work(0)

    def timestamp(self) -> Any:
        return time.perf_counter()


def host_array(address: int, dtype: DType, shape: Shape, strides: Shape | None, owner: object) -> NDArray[Any]:
    if not address:  # an empty shard has no memory, and older releases of NumPy refuse the address
        return numpy.empty(shape, dtype)
    interface = {"version": 3, "data": (address, False), "typestr": dtype.str, "shape": shape, "strides": strides}
    if dtype.kind == "V":
        interface["descr"] = dtype.descr  # some releases of NumPy crash without it
    return numpy.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def address(array: Any) -> int:
    """Of the first element of an array of any space's own module."""
    return int(array.ctypes.data if isinstance(array, numpy.ndarray) else array.data.ptr)


class Space:
    """The OpenMP space, and the interface that the CUDA space overrides. `xp` is the array module of its memory."""

    device = "cpu"
    asynchronous = False  # work is only queued when its call returns
    on_host = True  # NumPy can reach this memory, and so stand in for a kernel
    lockstep = False  # threads are many and step together, so neighbouring elements should go to neighbouring items
    dlpack_kind = 1
    xp: Any = numpy

    def __init__(self, toolchain: Toolchain, threads: int, device_id: int = 0) -> None:
        self.backend, self.threads, self.device_id = toolchain.backend, threads, device_id
        self.kokkos = Kokkos(toolchain, prebuilt.LIBRARY if self.on_host else None)
        self.kokkos.build()
        self.library = ctypes.CDLL(str(self.kokkos.library), ctypes.RTLD_GLOBAL)
        self.library.granum_start.restype = ctypes.c_char_p
        self.library.granum_stream.restype = ctypes.c_void_p
        if error := self.library.granum_start(threads, device_id):
            raise SetupError(f"Kokkos did not start: {error.decode()}")
        at_shutdown(self.library.granum_stop)
        self.modules, self.builder = self._open_modules()
        self.vendor = self._open_vendor()
        self._staggers = itertools.cycle(range(0, 16 * 4352, 4352))
        self.pool = Pool(self._allocate, settings().pool_reserve, self._submit)
        self.compute = self._stream("compute", urgent=False)
        self.boundary = self._stream("boundary", urgent=True)
        self.copies = self._stream("copies", urgent=True)

    def _open_modules(self) -> tuple[ModuleCache, Builder]:
        modules = ModuleCache(self.kokkos)
        return modules, Builder(modules)

    def _open_vendor(self) -> Vendor:
        return Vendor(self.threads)

    def _submit(self) -> None:
        """Before memory is given back: launches that are held may still need it."""

    def _stream(self, name: str, urgent: bool) -> Stream:
        return Stream(name, ctypes.c_void_p(self.library.granum_stream(None)))

    def _allocate(self, nbytes: int) -> Block:
        if nbytes < _HUGE_PAGE:
            small = numpy.empty(nbytes + 64, numpy.uint8)
            return -(-small.ctypes.data // 64) * 64, small
        # Untouched pages go to the thread that first writes them. Staggered starts keep the arrays of one loop
        # from competing for the same cache sets.
        stagger = next(self._staggers)
        try:
            pages = mmap.mmap(-1, nbytes + stagger, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        except (OSError, OverflowError):
            raise MemoryError from None
        _libc.madvise(ctypes.c_void_p(start := _address_of(pages)), ctypes.c_size_t(len(pages)), mmap.MADV_HUGEPAGE)
        return start + stagger, pages

    def enter_thread(self) -> None:
        """Before the calling thread's first work in this space."""

    def take_stream(self) -> None:
        """Have calls of `xp` and of vendor libraries queue on the compute stream, in order with the kernels."""

    def owns_stream(self) -> bool:
        """Whether calls of `xp` queue on the compute stream now."""
        return True

    def wait_for_others(self) -> None:
        """Other libraries use streams of their own, which Granum cannot know."""

    def release_cached(self) -> None:
        self.pool.trim(0)
        self.vendor.release_cached()

    def capacity(self) -> int:
        """All the memory of this space, in bytes."""
        return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE

    def cache_bytes(self) -> int:
        """The size of the largest cache that a core has to itself."""
        return max(int(_libc.sysconf(_SC_LEVEL2_CACHE_SIZE)), _LEAST_CACHE)

    def staging(self, nbytes: int) -> Buffer:
        """Host memory that streams can copy to and from without blocking."""
        memory = numpy.empty(nbytes, numpy.uint8)
        return Buffer(memory.ctypes.data, nbytes, memory)

    def array(
        self, address: int, dtype: DType, shape: Shape, strides: Shape | None = None, owner: object = None
    ) -> Any:
        """An `xp` array over this space's memory, without a copy. Strides are in bytes."""
        if owner is None and address >= _PAGE:
            return numpy.ndarray(shape, dtype, _ALL_MEMORY, address - _PAGE, strides)
        return host_array(address, dtype, shape, strides, owner)

    def shared_zeros(self, shape: Shape, dtype: DType) -> NDArray[Any]:
        """A NumPy array that kernels can reach too."""
        return numpy.zeros(shape, dtype)

    def borrow(self, source: Any) -> tuple[Any, bool]:
        """An `xp` array over another library's array on a GPU, and whether it may be written."""
        raise ValueError("this array is on a GPU, but the job runs on the CPU: set GRANUM_BACKEND=cuda")

    def to_device(self, values: Any) -> Any:
        """As an `xp` array; not a copy if the values are in this space already."""
        return numpy.asarray(values)

    def to_host(self, array: Any) -> NDArray[Any]:
        """The values of an `xp` array, after all queued work; not a copy if they are on the host already."""
        return numpy.asarray(array)

    def read(self, address: int, dtype: DType, shape: int | Shape) -> NDArray[Any]:
        """A copy on the host of contiguous elements, after all queued work."""
        values = numpy.empty(shape, dtype)
        if values.size:
            self.compute.copy(_address_of(values), address, values.nbytes)
        self.compute.finish()
        counters.bytes_to_host += values.nbytes * (not self.on_host)
        return values

    def write(self, address: int, dtype: DType, values: NDArray[Any]) -> None:
        """Queue the store of a few elements. The caller may change them as soon as this returns."""
        data = (values if values.dtype is dtype else values.astype(dtype)).tobytes()
        if data:
            self.compute.copy(address, address_of_bytes(data), len(data))
        counters.bytes_to_device += len(data) * (not self.on_host)

    def from_host(self, array: Any, values: NDArray[Any]) -> None:
        array[...] = values

    def seconds(self, timestamp: Any) -> float:
        return float(timestamp)

    def gpus(self) -> tuple[str | None, int]:
        """The address on the bus of this rank's GPU, and how many the rank can see."""
        return None, 0

    def describe(self) -> str:
        return f"OpenMP, {self.threads} thread{'s' * (self.threads != 1)}"


_libc = ctypes.CDLL(None)
_as_character = ctypes.c_char.from_buffer


def _address_of(memory: Any) -> int:
    """Of contiguous bytes that may be written. An array's `ctypes` takes several times as long."""
    return ctypes.addressof(_as_character(memory))
