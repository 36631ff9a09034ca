"""The PCG64 stream as arrays: element i in row-major order is draw i, wherever it is stored."""

import itertools
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.handle import from_base
from .._core.small import door
from ..comms.geometry.boxes import corner_of, dot, extents
from ..comms.geometry.layouts import REPLICATED, Box
from ..comms.geometry.views import Shape
from ..kernels.axes import fewest_loops
from ..kernels.body import contiguous_strides
from ..kernels.emit.writer import ceil_divide
from ..kernels.launch import Pointer, call
from ..kernels.operations import FLOAT32, FLOAT64, INT64, UINT64, DType
from ..kernels.policy import limits
from ..kernels.workunits import pcg64
from ..runtime.algorithms.scratch import pointer
from ..runtime.context import context
from ..runtime.graph import agreement, record
from ..runtime.graph.bases import Base, allocate

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_STATES = 1 << 128
_KINDS = {FLOAT64: pcg64.DOUBLES, FLOAT32: pcg64.SINGLES, INT64: pcg64.WORDS}
_LANES_AND_RUN = {"cpu": (1, 4096), "gpu": (32, 32)}
_BUSY_THREADS, _SHORTEST_RUN = 1 << 16, 4


def _split(*numbers: int) -> list[numpy.uint64]:
    return [numpy.uint64(word) for number in numbers for word in divmod(number % _STATES, 1 << 64)]


def _repeated(factor: int, weight: int, times: int) -> list[tuple[int, int]]:
    """A jump takes a state to `factor * state + weight * increment`. These are 0 to `times` of it in a row."""
    jumps = [(1, 0)]
    for _ in range(times):
        jumps.append((jumps[-1][0] * factor % _STATES, (jumps[-1][1] * factor + weight) % _STATES))
    return jumps


_SHORT_JUMPS = _repeated(_MULTIPLIER, 1, 32)


@lru_cache(maxsize=64)
def _stepping(increment: int, lanes: int) -> list[numpy.uint64]:
    """The increment, and the factor and offset of a step by so many words."""
    factor, weight = _SHORT_JUMPS[lanes]
    return _split(increment, factor, weight * increment)


@cache
def _jump_table() -> Base:
    """The jump for every value of every digit of a distance."""
    rows, unit = [], (_MULTIPLIER, 1)
    for _ in range(64 // pcg64.JUMP_BITS):
        *jumps, unit = _repeated(*unit, 1 << pcg64.JUMP_BITS)
        rows += [_split(*jump) for jump in jumps]
    table = allocate((len(rows), 4), UINT64, REPLICATED)
    context().space.from_host(table.shard(), numpy.array(rows, UINT64))
    return table


def _loops(shape: Shape, box: Box) -> list[Shape]:
    """The extents and strides with which a box walks the row-major order: three or more, the last of stride 1."""
    if (own := extents(box)) == shape:
        return [(1, 0), (1, 0), (prod(shape), 1)]
    loops = list(fewest_loops(own, range(len(box)), contiguous_strides(shape)))
    if not loops or loops[-1][1] != 1:
        loops.append((1, 1))
    return [(1, 0)] * (3 - len(loops)) + loops


def _fill(base: Base, box: Box, state: dict[str, Any], first: int) -> None:
    space, address = context().space, pointer(base).address
    *outer, (planes, plane_stride), (rows, row_stride), (width, _) = _loops(base.shape, box)
    words = width // 2 + 1 if base.dtype == FLOAT32 else width
    lanes, run = _LANES_AND_RUN[space.device]
    lanes = min(lanes, words)
    if space.lockstep:  # a middle size would leave most of a GPU idle
        run = min(max(planes * rows * words // _BUSY_THREADS, _SHORTEST_RUN), run)
    runs = ceil_divide(words, lanes * run)
    position, increment = state["state"]["state"], state["state"]["inc"]
    numbers = [*_split(position), *_stepping(increment, lanes), numpy.uint64(state["uinteger"])]
    if any(corner := corner_of(box)):
        first += dot(corner, contiguous_strides(base.shape))
    for offsets in itertools.product(*(range(0, extent * stride, stride) for extent, stride in outer)):
        call(
            space,
            pcg64.fill_random,
            planes * rows * runs * lanes,
            *(Pointer(address, dtype) for dtype in _KINDS),
            _KINDS[base.dtype],
            pointer(_jump_table()),
            *numbers,
            *(first + sum(offsets), plane_stride, row_stride, rows, width, runs, run, lanes),
        )
        address += planes * rows * width * base.dtype.itemsize


def draw(bits: numpy.random.PCG64, shape: Shape, dtype: DType = FLOAT64) -> ndarray:
    """Floats in [0, 1) or whole int64 words, as NumPy would draw them; `bits` ends in the state that NumPy's would."""
    size = prod(shape)
    if door.is_open() and shape and 0 < size <= limits.at_once and size < limits.sharded_from:
        door.done()
        words = dtype == INT64
        drawn: ndarray = door.wrap(
            bits.random_raw(shape).view(INT64) if words else numpy.random.Generator(bits).random(shape, dtype)
        )
        return drawn
    base = record.new_base(shape, dtype)
    assert base.layout is not None
    if not size:
        return from_base(base)
    state: Any = bits.state
    agreement.made_from(base, state)
    spare = state["has_uint32"] if dtype == FLOAT32 else 0
    if (box := base.layout.box(shape, context().rank)) is not None:
        _fill(base, box, state, -spare)
    if dtype != FLOAT32:
        bits.advance(size)
        if not (state["has_uint32"] or state["uinteger"]):  # which `advance` clears
            return from_base(base)
        state["state"] = bits.state["state"]
    else:
        state["has_uint32"] = (size - spare) % 2
        if size > spare:
            state["uinteger"] = bits.advance((size - spare - 1) // 2).random_raw() >> 32
            state["state"] = bits.state["state"]
    bits.state = state
    return from_base(base)
