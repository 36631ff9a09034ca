"""The sums that a launch makes at any indices of an array: gathered apart from it, and added once all is well.

    a term within the rank's block --> its thread's copy of the block, or one copy with atomics --+--> the array
    any other term, a stray        --> a list --> the rank that owns its element -----------------+

Nothing tells how many strays there will be. If a list overflows, the launch is made again with a longer one.
"""

from typing import NamedTuple

from ...comms.geometry.boxes import volume
from ...comms.geometry.layouts import REPLICATED, Box, Layout
from ...comms.geometry.views import Shape, whole
from ...kernels.operations import INT64, DType, resolve
from ...kernels.policy import LEAST_STRAYS, POINTS_A_STRAY, copies_pay
from ...kernels.spaces.memory import Buffer
from ...kernels.table import Argument, fixed, looked_up
from ...kernels.workunits import ordering
from ..context import context
from ..graph import record
from ..graph.bases import Viewed, allocate
from . import by_indices
from .scratch import Local, address, flat_shard, run, scratch
from .shards import copy_into, sum_over_ranks

BUFFERS = 4  # of one sum: the copies of its block, and the counts, places and terms of its strays
_LINE = 8  # words from one part's count to the next


class Tally(NamedTuple):
    """How a rank gathers one sum. Each of the launch's `parts` has `room` for so many strays."""

    shape: Shape
    dtype: DType
    wraps: tuple[bool, ...]
    block: Box
    parts: int
    atomically: bool
    room: int

    @property
    def copies(self) -> int:
        return 1 if self.atomically else self.parts

    @property
    def copy_size(self) -> int:
        """Copies share no cache line."""
        return 0 if self.copies == 1 else (volume(self.block) + 31) // 16 * 16

    def words(self, first: int) -> Argument:
        """Those of a `granum::Deposits`, if its buffers have the table entries from `first` on."""
        axes = zip(self.shape, self.block, self.wraps)
        numbers = [number for extent, span, wraps in axes for number in (extent, span.start, len(span), wraps)]
        numbers += self.parts, self.atomically, self.copy_size, self.room
        return looked_up(first) + fixed(*numbers) + looked_up(first + 1, BUFFERS - 1)


class Work(NamedTuple):
    """A rank's share of a launch. `shared` says that the ranks share the points out, and do not each run them all.

    The points run in so many `parts`, which are `serial` if no two threads ever work on one.
    """

    points: int
    parts: int
    serial: bool
    shared: bool


class Deposits:
    """One run's sums for an array in `layout`. `expected` counts the strays of one part."""

    def __init__(
        self, shape: Shape, dtype: DType, layout: Layout, wraps: tuple[bool, ...], work: Work, expected: int
    ) -> None:
        block = layout.box(shape, context().rank) or (range(0),) * len(shape)
        atomically = not work.serial or not copies_pay(work.parts, volume(block), work.points)
        room = 0
        if work.shared and layout is not REPLICATED:
            room = 1 << max(expected * 5 // 4, work.points // (work.parts * POINTS_A_STRAY), LEAST_STRAYS).bit_length()
        self.tally = tally = Tally(shape, dtype, wraps, block, work.parts, atomically, room)
        self._total, self._shared = allocate(shape, dtype, layout), work.shared
        self._copies = flat_shard(self._total) if tally.copies == 1 else scratch(tally.copies * tally.copy_size, dtype)
        self._counts = scratch(work.parts * _LINE)
        self._places, self._terms = scratch(work.parts * room), scratch(work.parts * room, dtype)
        self._copies.fill(0)
        if room:
            self._counts.fill(0)
        self._found: list[int] = []

    def buffers(self) -> list[Buffer]:
        arrays = self._copies, self._counts, self._places, self._terms
        return [Buffer(address(array), array.nbytes, array) for array in arrays]

    def count_strays(self) -> int:
        """After the launch: the most that one part had."""
        if self.tally.room:
            self._found = context().space.to_host(self._counts)[::_LINE].tolist()
        return max(self._found, default=0)

    def add_to(self, target: Viewed, strays_anywhere: bool) -> None:
        """Collective."""
        state, tally, (base, view) = context(), self.tally, target
        if not view.size:
            return
        total = flat_shard(self._total)
        if tally.copies > 1:
            run(ordering.add_tallies, len(total), total, self._copies, tally.copy_size, tally.copies)
        if strays_anywhere:
            by_indices.add_from_each(
                self._total, self._listed(self._places, INT64), self._listed(self._terms, base.dtype)
            )
        if self._total.layout is REPLICATED and state.ranks > 1:
            if not self._shared and state.rank:  # each has made all terms, in an order that may round otherwise
                total.fill(0)
            sum_over_ranks(total)
        operands = [(base, view), (self._total, whole(view.shape))]
        added = record.define(resolve("add", base.dtype, base.dtype), view.points(), operands)
        record.write(base, view, (added, view.points()))

    def _listed(self, lists: Local, dtype: DType) -> Local:
        if len(self._found) == 1:
            return lists[: self._found[0]]
        joined, start = scratch(sum(self._found), dtype), 0
        for part, count in enumerate(self._found):
            copy_into(joined[start : start + count], lists[part * self.tally.room :][:count])
            start += count
        return joined
