"""The CUDA space. CuPy supplies memory, streams and events; Kokkos runs the kernels."""

import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, cast

import numpy
from numpy.typing import NDArray

from ..build.background import Builder
from ..build.modules import ModuleCache
from ..build.stand_ins import DeviceModules
from ..build.toolchain import cuda_toolchain
from ..errors import SetupError
from ..monitor import counters
from ..settings import settings
from .host import DType, Shape, Space, Stream, host_array
from .memory import Block, Buffer
from .vendor import Vendor

try:
    import cupy

    from .cuda_streams import Batches, CudaStream
    from .cuda_vendor import CudaVendor
except ImportError as error:
    raise SetupError(
        "GRANUM_BACKEND=cuda needs CuPy: install Granum with its cuda12 or cuda13 extra, to match your toolkit, "
        f"or use GRANUM_BACKEND=openmp ({str(error).strip().splitlines()[0]})"
    ) from None

runtime = cupy.cuda.runtime
_MOST_STAGED_AT_ONCE = 1 << 16  # bytes of pageable memory that the driver takes over without waiting for the stream


class _Inherited:
    """Takes the place of all that leads to the device, in a child process."""

    def __getattr__(self, name: str) -> Any:
        raise SetupError(
            "this process was forked from one that uses a GPU, which CUDA does not let it share: "
            'start workers with multiprocessing.get_context("spawn"), or give them NumPy arrays and let them use NumPy'
        )

    def finish(self) -> None:
        """The child has queued nothing."""


def _count_devices() -> int:
    try:
        return int(runtime.getDeviceCount())
    except RuntimeError as error:
        raise SetupError(
            f"GRANUM_BACKEND=cuda found no usable GPU ({error}): check nvidia-smi and CUDA_VISIBLE_DEVICES, "
            "or use GRANUM_BACKEND=openmp"
        ) from None


class CudaSpace(Space):
    device = "gpu"
    asynchronous = lockstep = True
    on_host = False
    dlpack_kind = 2
    xp = cupy
    compute: CudaStream
    boundary: CudaStream

    def __init__(self, local_rank: int) -> None:
        self._device = cupy.cuda.Device(local_rank % _count_devices())
        self._device.use()
        super().__init__(cuda_toolchain(self._device.compute_capability), 1, self._device.id)
        if settings().graphs != "off" and hasattr(self.library, "granum_submit"):
            recorders = self._stream("recorder", urgent=False), self._stream("recorder", urgent=True)
            Batches(self.library, (self.compute, self.boundary), recorders)
        self.compute.native.__enter__()  # unlike `use`, this outlasts the user's `with stream` blocks
        self._epoch = self.compute.timestamp()
        self._epoch.synchronize()
        self._epoch_seconds = time.perf_counter()
        os.register_at_fork(after_in_child=self._disown)

    def _open_modules(self) -> tuple[ModuleCache, Builder]:
        modules = DeviceModules(self.kokkos, self.library)
        return modules, modules.builder

    def _open_vendor(self) -> Vendor:
        return CudaVendor(self.threads)

    def _disown(self) -> None:
        self._parents = self.pool, self.compute  # freeing these would call CUDA
        self.pool = self.compute = self.vendor = self.xp = cast(Any, _Inherited())

    def _submit(self) -> None:
        self.compute.submit()

    def _stream(self, name: str, urgent: bool) -> Stream:
        native = cupy.cuda.Stream(non_blocking=True, priority=-1 if urgent else 0)
        return CudaStream(name, ctypes.c_void_p(self.library.granum_stream(ctypes.c_void_p(native.ptr))), native)

    def _allocate(self, nbytes: int) -> Block:
        try:
            memory = cupy.cuda.Memory(nbytes)
        except (runtime.CUDARuntimeError, OverflowError) as error:
            if getattr(error, "status", runtime.errorMemoryAllocation) != runtime.errorMemoryAllocation:
                raise
            cupy.get_default_memory_pool().free_all_blocks()
            raise MemoryError from None
        return memory.ptr, memory

    def enter_thread(self) -> None:
        """CUDA's choice of a device holds for one thread, and each begins on GPU 0."""
        self._device.use()

    def take_stream(self) -> None:
        self.compute.submit()
        current = cupy.cuda.get_current_stream()
        if current != self.compute.native:
            self.compute.native.wait_event(current.record())
            self.compute.native.use()

    @contextmanager
    def _borrowed_stream(self) -> Iterator[None]:
        current = cupy.cuda.get_current_stream()
        self.take_stream()
        try:
            yield
        finally:
            current.use()

    def owns_stream(self) -> bool:
        return bool(self.compute.native.ptr == cupy.cuda.get_current_stream().ptr)

    def wait_for_others(self) -> None:
        self.compute.submit()
        runtime.deviceSynchronize()
        self.compute.finish()

    def capacity(self) -> int:
        return int(self._device.mem_info[1])

    def staging(self, nbytes: int) -> Buffer:
        memory = cupy.cuda.PinnedMemory(nbytes)
        return Buffer(memory.ptr, nbytes, memory)

    def array(
        self, address: int, dtype: DType, shape: Shape, strides: Shape | None = None, owner: object = None
    ) -> Any:
        if 0 in shape:
            return cupy.empty(shape, dtype)
        reaches = [(n - 1) * stride for n, stride in zip(shape, strides or ())]
        below = sum(reach for reach in reaches if reach < 0)
        extent = sum(map(abs, reaches)) + dtype.itemsize if strides else prod(shape) * dtype.itemsize
        memory = cupy.cuda.UnownedMemory(address + below, extent, owner, self.device_id)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, -below), strides)

    def shared_zeros(self, shape: Shape, dtype: DType) -> NDArray[Any]:
        if 0 in shape:
            return numpy.zeros(shape, dtype)
        block = self.xp.cuda.malloc_managed(prod(shape) * dtype.itemsize)
        zeros = host_array(block.ptr, dtype, shape, None, block)
        zeros[...] = 0
        return zeros

    def borrow(self, source: Any) -> tuple[Any, bool]:
        # CuPy follows each protocol's rule for the producer's stream.
        if isinstance(source, cupy.ndarray):
            device, writeable = source.data.device_id, True
        elif (interface := getattr(source, "__cuda_array_interface__", None)) is not None:
            start, writeable = interface["data"][0], not interface["data"][1]
            device = runtime.pointerGetAttributes(start).device if start else self.device_id
        else:
            device, writeable = source.__dlpack_device__()[1], True
        if device not in (self.device_id, -1):  # an array without elements may be on none
            raise ValueError(f"this array is on GPU {device}, but this rank works on GPU {self.device_id}")
        described = isinstance(source, cupy.ndarray) or hasattr(source, "__cuda_array_interface__")
        return self.xp.asarray(source) if described else self.xp.from_dlpack(source), writeable

    def to_device(self, values: Any) -> Any:
        if isinstance(values, cupy.ndarray):
            return values
        values = numpy.asarray(values)
        array = self.xp.empty(values.shape, values.dtype)
        if values.size:
            self.from_host(array, values)
        return array

    def to_host(self, array: Any) -> NDArray[Any]:
        if self._is_plain(array):
            return self.read(array.data.ptr, array.dtype, array.shape)
        counters.bytes_to_host += array.nbytes
        with self._borrowed_stream():
            values = numpy.asarray(array.get())
        self.compute.finish()
        return values

    def _is_plain(self, array: Any) -> bool:
        """Whether one copy on the compute stream does, which is far quicker than CuPy's way."""
        return bool(array.size and array.flags.c_contiguous and self.owns_stream())

    def from_host(self, array: Any, values: NDArray[Any]) -> None:
        values = numpy.asarray(values)
        if values.shape != array.shape:
            values = numpy.broadcast_to(values, array.shape)
        if array.nbytes <= _MOST_STAGED_AT_ONCE and self._is_plain(array):
            return self.write(array.data.ptr, array.dtype, values)
        counters.bytes_to_device += array.nbytes
        values = numpy.asarray(values, array.dtype, order="C")
        with self._borrowed_stream():
            if array.flags.c_contiguous:
                array.set(values)
            else:
                array[...] = cupy.asarray(values)
        # The caller may change its values as soon as this returns.
        self.compute.finish()

    def seconds(self, timestamp: Any) -> float:
        if isinstance(timestamp, float):
            return timestamp
        return self._epoch_seconds + float(cupy.cuda.get_elapsed_time(self._epoch, timestamp)) / 1000

    def gpus(self) -> tuple[str | None, int]:
        return self._device.pci_bus_id, runtime.getDeviceCount()

    def describe(self) -> str:
        return f"CUDA, GPU {self.device_id} ({runtime.getDeviceProperties(self.device_id)['name'].decode()})"
