"""What eager steps need on one rank: flat arrays of the execution space, and workunits called on them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy

from ...kernels import launch
from ...kernels.operations import INT64, DType
from ..context import context
from ..graph.bases import Base

Local = Any  # a contiguous array of the space's own module
_WORDS: dict[int, DType] = {dtype.itemsize: dtype for dtype in map(numpy.dtype, ("u1", "u2", "u4", "i8", "c16"))}
_MOST_GPU_CHUNKS = 1 << 16


def scratch(count: int, dtype: DType = INT64) -> Local:
    space = context().space
    space.take_stream()
    buffer = space.pool.take(count * dtype.itemsize)
    return space.array(buffer.address, dtype, (count,), owner=buffer)


def flat_shard(base: Base) -> Local:
    context().space.take_stream()
    return base.shard().reshape(-1)


def address(array: Local) -> int:
    return int(array.ctypes.data if isinstance(array, numpy.ndarray) else array.data.ptr)


def words(array: Local) -> launch.Pointer:
    """Elements that are only moved, so that all dtypes of one size share a kernel."""
    return launch.Pointer(address(array), _WORDS[array.dtype.itemsize])


def on_device(values: Any) -> Local:
    """Small host data, which the caller no longer needs."""
    context().space.take_stream()
    return context().space.xp.asarray(numpy.ascontiguousarray(values))


@lru_cache(maxsize=256)
def table(*numbers: int) -> Local:
    """Integers that workunits only read."""
    return on_device(numpy.array(numbers, INT64))


def run(workunit: Callable[..., None], items: int, *values: Any) -> None:
    space = context().space
    if items > 0:
        arguments = (launch.Pointer(address(v), v.dtype) if isinstance(v, space.xp.ndarray) else v for v in values)
        launch.call(space, workunit, items, *arguments)


def chunks(total: int, state_per_chunk: int = 1) -> tuple[int, int]:
    """The count and length of the stretches into which to cut a pass that must go through each in order."""
    space = context().space
    count = min(total // 4096, space.threads)
    if space.device == "gpu":
        count = min(total // 32, _MOST_GPU_CHUNKS, 8 * _MOST_GPU_CHUNKS // state_per_chunk)
    count = max(count, 1)
    return count, -(-total // count)


def run_length(on_gpu: int = 1) -> int:
    """How many neighbouring elements one item takes. On a GPU, neighbours belong to neighbouring threads."""
    return on_gpu if context().space.device == "gpu" else 2048
