"""The blocked Walsh-Hadamard transform. Stored weights depend on its blocks and its signs: never change those."""

import operator
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.handle import from_base
from .._numpy.creation import empty_like, positions
from ..comms.geometry.layouts import REPLICATED, balanced
from ..comms.geometry.views import whole
from ..kernels.launch import call
from ..kernels.operations import UINT64, promote
from ..kernels.workunits.hadamard import transform_tile
from ..runtime.algorithms.scratch import pointer
from ..runtime.context import context
from ..runtime.graph import record
from ..runtime.graph.bases import Viewed
from ..runtime.graph.calls import LIBRARY, Algorithm
from ._arithmetic import widened

# The elements of one work item, and how many of them at most are neighbouring columns. A core's tile stays in its
# first cache; on a GPU, neighbouring threads take neighbouring columns.
_TILES = {"cpu": (4096, 256), "gpu": (16, 1)}


def checked_seed(seed: int | None) -> int | None:
    if seed is not None and not 0 <= (seed := operator.index(seed)) < 2**64:
        raise ValueError(f"the seed must be None or from 0 to 2**64 - 1, not {seed}")
    return seed


def _blocks(length: int) -> Iterator[tuple[int, int]]:
    """The start and the size of each block: the binary digits of the length, largest first."""
    start = 0
    while start < length:
        size = 1 << (length - start).bit_length() - 1
        yield start, size
        start += size


def _signed(x: ndarray, axis: int, seed: int | None) -> ndarray:
    """Element k changes its sign if output k of SplitMix64 has its top bit set."""
    if seed is None:
        return x
    state = (positions((x.shape[axis],), (1,)).astype(UINT64) + 1) * 0x9E3779B97F4A7C15 + seed
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
    state = (state ^ state >> 27) * 0x94D049BB133111EB
    return apply("where", (state >= 2**63)[(..., *[None] * (x.ndim - 1 - axis))], -x, x)


def _transform_whole_lines(x: ndarray, axis: int) -> ndarray:
    """Each rank transforms the lines that it holds, in a copy whose `axis` is not cut."""
    state, others = context(), tuple(other for other in range(x.ndim) if other != axis)
    layout = REPLICATED if state.replicates(x.size) or not others else balanced(x.shape, state.ranks, others)
    base = record.copy(x._base, x._view, layout)
    _IN_PLACE.update((base, whole(base.shape)), [], axis)
    return from_base(base)


def _hadamard_in_place(lines: Viewed, axis: int) -> None:
    state, base = context(), lines[0]
    assert base.layout is not None
    shape, data = base.layout.local_shape(base.shape, state.rank), pointer(base)
    rows, length, columns = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
    tile, widest = _TILES[state.space.device]
    with record.writing(base):
        for start, size in _blocks(length):
            done, scale = 1, size**-0.5
            while done < size:
                step = done * columns
                width = min(step, widest)
                points = min(size // done, 1 << (tile // width).bit_length() - 1)
                groups = size // (done * points)
                geometry = start * columns, length * columns, groups, points, step, width
                items = rows * groups * -(-step // width)
                call(state.space, transform_tile, items, data, *geometry, numpy.finfo(base.dtype).dtype.type(scale))
                done, scale = done * points, 1.0


_IN_PLACE = Algorithm(LIBRARY, _hadamard_in_place)


def _transform(x: ndarray, axis: int) -> ndarray:
    state = context()
    if state.replicates(x.size) or x.size // x.shape[axis] >= state.ranks:
        return _transform_whole_lines(x, axis)
    # Too few lines to share out. A block's transform is that of the rows and then the columns of a square.
    result = empty_like(x)
    for start, size in _blocks(x.shape[axis]):
        place, side = (*[slice(None)] * axis, slice(start, start + size)), 1 << size.bit_length() // 2
        square = x[place].reshape((*x.shape[:axis], side, size // side, *x.shape[axis + 1 :]))
        square = _transform_whole_lines(_transform_whole_lines(square, axis + 1), axis)
        result[place] = square.reshape(result[place].shape)
    return result


def _rotate(input: Any, dim: int, before: int | None, after: int | None) -> ndarray:
    x = as_array(input)
    axis, dtype = normalize_axis_index(dim, x.ndim), promote((x.dtype, float))
    rotated = _transform(_signed(widened(x.astype(dtype, copy=False)), axis, before), axis)
    return _signed(rotated, axis, after).astype(dtype, copy=False)


def hadamard(input: Any, dim: int = -1, *, seed: int | None = None) -> ndarray:
    """The orthonormal Walsh-Hadamard transform along `dim`, in Sylvester's order.

    The length is split into powers of two, largest first, which are transformed apart: 768 is 512 + 256. With a seed,
    signs are flipped at random beforehand.
    """
    return _rotate(input, dim, checked_seed(seed), None)


def inverse_hadamard(input: Any, dim: int = -1, *, seed: int | None = None) -> ndarray:
    """Undoes `hadamard` with the same seed."""
    return _rotate(input, dim, None, checked_seed(seed))
