"""Tridiagonal systems along one axis. Where that is cut, the sweeps pass through the ranks as a pipeline.

turn      0    1    2    3    4
rank 0   [a]  [b]  [c]               The lines go in batches. No array moves: two numbers for each line
rank 1        [a]  [b]  [c]          are handed on. The arithmetic is that of one rank, so the result
rank 2             [a]  [b]  [c]     has the same bits in any layout.
"""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any

import numpy

from ...comms.geometry.boxes import FewBoxes
from ...comms.geometry.layouts import REPLICATED, Box, Layout
from ...comms.geometry.views import Shape
from ...kernels.emit.writer import ceil_divide
from ...kernels.operations import DType
from ...kernels.workunits import tridiagonal
from ..context import context
from ..graph import record
from ..graph.bases import Base
from . import shards
from .scratch import flat_shard, run, run_length, scratch, table
from .shards import Delivery, Shards

_BYTE = numpy.dtype(numpy.uint8)
_MOST_BATCHES = 32
_SMALLEST_BATCH = {"cpu": 64, "gpu": 1 << 15}  # lines; fewer would leave the processor idle
_WIDEST, _NARROWEST, _INTERLEAVED = 1024, 8, 4


def _line_count(box: Box, axis: int) -> int:
    return prod(map(len, box)) // len(box[axis])


def _batch(lines: int, number: int, batches: int) -> range:
    return range(lines * number // batches, lines * (number + 1) // batches) if 0 <= number < batches else range(0)


@lru_cache(maxsize=1024)
def _handover(layout: Layout, axis: int, batches: int, turn: int, direction: int, rank: int) -> tuple[FewBoxes, ...]:
    """What a rank and the two beside it send and receive after a turn, as boxes of (sender, carry, line)."""
    owners, sent, received = layout.owners[axis][::direction], dict[int, Box](), dict[int, Box]()
    if (box := layout.boxes.get(rank)) is not None:
        own = range(len(owners))[::direction][layout.block(axis, box[axis].start)]
        for stage in range(max(own - 1, 0), min(own + 1, len(owners) - 1)):
            sender, receiver = (rank + owners[other] - owners[own] for other in (stage, stage + 1))
            if batch := _batch(_line_count(box, axis), turn - stage, batches):
                sent[sender] = received[receiver] = (range(sender, sender + 1), range(2), batch)
    return FewBoxes(sent), FewBoxes(received)


class _Lines:
    """This rank's stretch of the lines along an axis."""

    def __init__(self, shape: Shape, layout: Layout, axis: int) -> None:
        state = context()
        self._layout, self._axis, self._batches = layout, axis, 1
        self._stages = 1 if layout is REPLICATED else len(layout.owners[axis])
        box = layout.box(shape, state.rank)
        self.rows = range(0) if box is None else box[axis]
        self.count, self.ends = 0 if box is None else _line_count(box, axis), self.rows.stop == shape[axis]
        self._stage = layout.block(axis, self.rows.start) if self._stages > 1 else 0
        if self._stages > 1:
            usual = prod(shape) // shape[axis] * self._stages // len(layout.boxes)
            self._batches = max(min(4 * self._stages, _MOST_BATCHES, usual // _SMALLEST_BATCH[state.space.device]), 1)
        if box is not None:
            self._choose_tiles(prod(map(len, box[:axis])), prod(map(len, box[axis + 1 :])))

    def _choose_tiles(self, outer: int, inner: int) -> None:
        """Lines that are neighbours in memory fill vectors. Of others, a few side by side hide each other's latency."""
        plane = len(self.rows) * inner
        if inner >= min(_NARROWEST, outer):
            share = ceil_divide(self.count, self._batches * context().space.threads * _NARROWEST) * _NARROWEST
            self._lanes, strides, width = inner, (1, plane), min(share, _WIDEST)
        else:
            self._lanes, strides, width = outer, (plane, 1), _INTERLEAVED
        self._width = min(width, run_length())
        self._tiles = ceil_divide(self._lanes, self._width)
        self._tiling = table(len(self.rows), inner, self._lanes, *strides, self._width, self._tiles, self.count)

    def _tile_of(self, line: int) -> int:
        return line // self._lanes * self._tiles + line % self._lanes // self._width

    def carry(self, first: int, dtype: DType) -> Any:
        values = shards.unset((2, self.count), dtype)
        values[0], values[1] = first, 0
        return values

    def sweep(self, workunit: Callable[..., None], direction: int, carry: Any, *arguments: Any) -> None:
        """Collective."""
        stage, rank = range(self._stages)[::direction][self._stage], context().rank
        turns = self._batches + self._stages - 1
        for turn in range(turns):
            if batch := _batch(self.count, turn - stage, self._batches):
                first = self._tile_of(batch[0])
                items = self._tile_of(batch[-1]) + 1 - first
                run(workunit, items, self._tiling, first, batch.start, batch.stop, carry, *arguments)
            if self._stages > 1 and turn + 1 < turns:
                sent, received = [
                    Shards(boxes, carry if (box := boxes[rank]) is None else carry[None, :, box[2].start : box[2].stop])
                    for boxes in _handover(self._layout, self._axis, self._batches, turn, direction, rank)
                ]
                shards.move([Delivery(sent, received)])


def solve(lower: Base, diagonal: Base, upper: Base, b: Base, axis: int) -> Base:
    """A new, computed base in the layout of `b`. Collective; all four are computed and have one dtype.

    The diagonals are overwritten. They are laid out as `b`, or they are the replicated vectors of the one matrix of
    all lines. The first element of each line of `lower` is zero, and so is the last of `upper`.
    """
    assert b.layout is not None
    shared, lines = diagonal.shape != b.shape, _Lines(b.shape, b.layout, axis)
    matrices = _Lines(diagonal.shape, REPLICATED, 0) if shared else lines
    factors, pivots, firsts = map(flat_shard, (lower, diagonal, upper))
    seconds, swapped = scratch(pivots.size, b.dtype), scratch(pivots.size, _BYTE)
    left_over, singular = matrices.carry(1, b.dtype), scratch(matrices.count, _BYTE)
    singular[...] = 0
    matrices.sweep(tridiagonal.factor, 1, left_over, factors, pivots, firsts, seconds, swapped, singular)
    failed = bool(singular.any() or (matrices.ends and not left_over[0].all()))
    if failed if shared else any(context().job.meet("a tridiagonal solve", failed)):
        raise numpy.linalg.LinAlgError("Singular matrix")

    result = record.new_base(b.shape, b.dtype, b.layout)
    x, carry = flat_shard(result), lines.carry(0, b.dtype)
    own = slice(lines.rows.start if shared else 0, None)
    lines.sweep(tridiagonal.forward, 1, carry, x, flat_shard(b), factors[own], swapped[own], shared)
    lines.sweep(
        tridiagonal.backward, -1, carry, x, pivots[own], firsts[own], seconds[own], left_over, shared, lines.ends
    )
    return result
