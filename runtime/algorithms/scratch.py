"""What eager steps need on one rank: flat arrays of the execution space, and workunits called on them."""

from collections.abc import Callable
from functools import lru_cache
from math import isqrt, prod
from typing import Any

import numpy

from ...comms.geometry.layouts import Layout
from ...comms.geometry.views import View, whole
from ...kernels import launch
from ...kernels.body import contiguous_strides
from ...kernels.launch import Pointer
from ...kernels.operations import INT64, DType
from ...kernels.policy import limits
from ...kernels.spaces.host import address as address
from ...kernels.workunits import indexed
from ..context import context
from ..graph.bases import Base
from ..graph.record import laid_out

Local = Any  # a contiguous array of the space's own module
_WORDS: dict[int, DType] = {dtype.itemsize: dtype for dtype in map(numpy.dtype, ("u1", "u2", "u4", "i8", "c16"))}
_MOST_GPU_CHUNKS = 1 << 16


def scratch(count: int, dtype: DType = INT64) -> Local:
    space = context().space
    space.take_stream()
    buffer = space.pool.take(count * dtype.itemsize)
    return space.array(buffer.address, dtype, (count,), owner=buffer)


class Room:
    """Scratch memory for workunits alone. An array of a GPU's own module takes as long to make as a launch."""

    def __init__(self, count: int, dtype: DType = INT64) -> None:
        self._buffer = context().space.pool.take(count * dtype.itemsize)
        self.pointer = Pointer(self._buffer.address, dtype)


def flat_shard(base: Base) -> Local:
    context().space.take_stream()
    return base.shard().reshape(-1)


def is_flat(view: View) -> bool:
    """Whether a view goes through all of its base in the order of memory, as `a[:, 0]` of one column does."""
    if view.whole:
        return True
    steps = zip(view.shape, view.strides, contiguous_strides(view.shape))
    covers = view.size == prod(view.base_shape) and not view.offset and not view.rolled
    return covers and all(extent == 1 or stride == dense for extent, stride, dense in steps)


def in_a_row(base: Base, view: View, layout: Layout) -> Base:
    """As `laid_out`, for a reader of flat memory: the result may have another shape."""
    return laid_out(base, whole(base.shape) if limits.alone and is_flat(view) else view, layout)


def words(array: Local) -> Pointer:
    """Elements that are only moved, so that all dtypes of one size share a kernel."""
    return Pointer(address(array), _WORDS[array.dtype.itemsize])


def pointer(base: Base) -> Pointer:
    """The shard of a computed base."""
    assert base.buffer is not None
    return Pointer(base.buffer.address, base.dtype)


def words_of(base: Base) -> Pointer:
    assert base.buffer is not None
    return Pointer(base.buffer.address, _WORDS[base.dtype.itemsize])


def as_words(elements: Pointer) -> Pointer:
    return Pointer(elements.address, _WORDS[elements.dtype.itemsize])


def advanced(elements: Pointer, count: int) -> Pointer:
    return Pointer(elements.address + count * elements.dtype.itemsize, elements.dtype) if count else elements


def pointer_into(array: Local, first: int = 0) -> Pointer:
    return Pointer(address(array) + first * array.dtype.itemsize, array.dtype)


def on_device(values: Any) -> Local:
    """Small host data, which the caller no longer needs."""
    context().space.take_stream()
    return context().space.to_device(numpy.ascontiguousarray(values))


@lru_cache(maxsize=256)
def table(*numbers: int) -> Local:
    """Integers that workunits only read."""
    return on_device(numpy.array(numbers, INT64))


def run(workunit: Callable[..., None], items: int, *values: Any) -> None:
    space = context().space
    if items > 0:
        array = space.xp.ndarray
        arguments = [Pointer(address(v), v.dtype) if isinstance(v, array) else v for v in values]
        launch.call(space, workunit, items, *arguments)


def chunks(total: int, state_per_chunk: int = 1) -> tuple[int, int]:
    """The count and length of the stretches into which to cut a pass that must go through each in order."""
    space = context().space
    count = min(total // 4096, space.threads)
    if space.lockstep:
        count = min(total // 32, _MOST_GPU_CHUNKS, 8 * _MOST_GPU_CHUNKS // state_per_chunk)
    count = max(count, 1)
    return count, -(-total // count)


def add_up(tallies: Local, width: int = 1) -> None:
    """Replace the chunks' rows of `width` tallies by their running sums, where they lie."""
    count = len(tallies) // width
    if context().space.on_host:
        rows = tallies.reshape(count, width)
        rows.cumsum(axis=0, out=rows)
        return
    length = isqrt(count) + 1
    items = -(-count // length) * width
    totals = scratch(items)
    for carrying in (False, True):
        run(indexed.add_up_tallies, items, tallies, totals, width, length, count, carrying)


def run_length(on_cpu: int = 2048, on_gpu: int = 1) -> int:
    """How many neighbouring elements one item takes. On a GPU, neighbours belong to neighbouring threads."""
    return on_gpu if context().space.lockstep else on_cpu
