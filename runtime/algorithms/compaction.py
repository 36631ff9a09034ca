"""Keeping the marked elements of an array, in row-major order."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

import numpy

from ...comms.geometry.layouts import REPLICATED, Layout, flattened, in_flat_order, make_layout, seen_through
from ...comms.geometry.views import View, whole
from ...comms.transport import alltoall
from ...kernels.launch import Pointer
from ...kernels.operations import BOOL, INT64
from ...kernels.policy import COMPACTED_POINT
from ...kernels.workunits import indexed, on_warps
from ...kernels.workunits.on_warps import LANES, TILE_BITS
from ..context import context
from ..graph import record
from ..graph.bases import Base, allocate
from ..graph.record import laid_out
from .by_indices import gather
from .scratch import (
    Room,
    add_up,
    address,
    advanced,
    chunks,
    flat_shard,
    in_a_row,
    is_flat,
    run,
    scratch,
    words,
    words_of,
)


def in_stretches(counts: Sequence[int], owners: Sequence[int]) -> Layout:
    """One axis, of which each of these ranks has so many elements."""
    return make_layout([[0, *accumulate(counts)]], [owners])


def evened(base: Base) -> Base:
    """The values of a computed base with one axis, in the usual layout of their shape."""
    state, old = context(), base.layout
    new = state.default_layout(base.shape)
    assert old is not None
    if old is new:
        return base
    if new is REPLICATED or list(old.boxes) != sorted(old.boxes):
        return record.copy(base, whole(base.shape), new)

    def overlaps(own: Layout, others: Layout) -> list[int]:
        (span,) = own.boxes.get(state.rank, [range(0)])
        spans = (others.boxes.get(rank, [range(0)])[0] for rank in range(state.ranks))
        return [max(min(span.stop, s.stop) - max(span.start, s.start), 0) * base.dtype.itemsize for s in spans]

    # These cuts depend on the data and will not come again, so a plan and a persistent exchange would be wasted.
    result = allocate(base.shape, base.dtype, new)
    source, target = address(base.shard()), address(result.shard())
    state.network.swap(source, overlaps(old, new), target, overlaps(new, old))
    return result


def _flat_layout(base: Base, view: View) -> Layout:
    """A layout whose blocks are stretches of the row-major order: the view's own, if it is one."""
    state = context()
    if state.replicates(view.size):
        return REPLICATED
    assert base.layout is not None
    own = seen_through(base.layout, view)
    usable = own is not REPLICATED and not view.broadcasts and flattened(own, view.shape) is not None
    return own if usable else in_flat_order(view.shape, state.ranks)


class _MarkedInChunks:
    """The marks in this rank's shard of a computed mask, counted by the threads of a CPU."""

    def __init__(self, truths: Base, size: int) -> None:
        self._chunks, length = chunks(size)
        self._starts = scratch(self._chunks + 1)
        self._truths, self._marks = truths, (words_of(truths), length, size)
        run(indexed.count_marks, self._chunks, self._starts, *self._marks)
        add_up(self._starts)

    def count(self) -> int:
        return int(self._starts[-1])

    def list(self, target: Pointer, first: int) -> None:
        run(indexed.list_marked, self._chunks, target, self._starts, *self._marks, first)

    def keep(self, target: Pointer, values: Base) -> None:
        run(indexed.keep_marked, self._chunks, target, self._starts, *self._marks, words_of(values))


class _MarkedInTiles:
    """The same on a GPU. Counts are added up within tiles, within rows of tiles, and then over those rows."""

    def __init__(self, truths: Base, size: int) -> None:
        tiles = max(-(-size >> TILE_BITS), 1)
        rows = -(-tiles >> TILE_BITS)
        self._size, self._items = size, -(-size >> TILE_BITS) * 256
        self._room = Room(LANES * tiles + tiles + rows + 1)
        notes = self._room.pointer
        of_tiles = advanced(notes, LANES * tiles)
        self._total = of_rows = advanced(of_tiles, tiles)
        self._counts = notes, of_tiles, of_rows
        run(on_warps.note_marks, LANES * tiles, notes, of_tiles, words_of(truths), size)
        run(on_warps.add_up_rows, LANES * rows, of_tiles, of_rows, 1 << TILE_BITS, tiles)
        if rows > 1:
            self._total = advanced(of_rows, rows)
            run(on_warps.add_up_rows, LANES, of_rows, self._total, rows, rows)

    def count(self) -> int:
        return int(context().space.read(self._total.address, INT64, 1)[0])

    def list(self, target: Pointer, first: int) -> None:
        run(on_warps.list_noted, self._items, target, *self._counts, first)

    def keep(self, target: Pointer, values: Base) -> None:
        run(on_warps.keep_noted, self._items, target, *self._counts, self._size, words_of(values))


def _marked(truths: Base) -> _MarkedInChunks | _MarkedInTiles:
    state = context()
    assert truths.layout is not None
    size = prod(truths.layout.local_shape(truths.shape, state.rank))
    return (_MarkedInTiles if state.space.lockstep else _MarkedInChunks)(truths, size)


def compact(mask: tuple[Base, View], source: tuple[Base, View] | None = None, known: int | None = None) -> Base:
    """The elements of `source` where a boolean mask with the same axes is set; without a source, their positions.

    If their count is `known`, a rank that holds them all need not wait for its device.
    """
    state, shape = context(), mask[1].shape
    dtype = INT64 if source is None else source[0].dtype
    if not mask[1].size:
        return allocate((0,), dtype)
    record.compute((source or mask)[0])
    layout = _flat_layout(*(source or mask))
    truths = laid_out(*mask, layout)
    values = None if source is None else laid_out(*source, layout)
    marked = _marked(truths)
    total = own = known if known is not None and layout is REPLICATED else marked.count()
    kept = REPLICATED
    if layout is not REPLICATED:
        totals = alltoall.share(state.job, numpy.array([own]))[list(layout.boxes), 0].tolist()
        total = sum(totals)
        kept = in_stretches(totals, list(layout.boxes)) if total else REPLICATED
    result = allocate((total,), dtype, kept)
    if own and (box := layout.box(shape, state.rank)) is not None:
        if values is None:
            marked.list(words_of(result), int(numpy.ravel_multi_index([span.start for span in box], shape)))
        else:
            marked.keep(words_of(result), values)
    return evened(result)


class Sieve:
    """A mask in a job of one rank, counted once for all the arrays that it selects from."""

    def __init__(self, mask: tuple[Base, View], known: int | None = None) -> None:
        self._marked = _marked(laid_out(*mask, REPLICATED))
        self.count = self._marked.count() if known is None else known
        self.is_sparse = self.count * COMPACTED_POINT < mask[1].size
        self._positions: Base | None = None

    def positions(self) -> Base:
        """Those of a sparse mask are kept, so nobody may change them."""
        positions = self._positions
        if positions is None:
            positions = allocate((self.count,), INT64, REPLICATED)
            if self.count:
                self._marked.list(words_of(positions), 0)
            self._positions = positions if self.is_sparse else None
        return positions

    def keep(self, base: Base, view: View) -> Base:
        if self.is_sparse and not is_flat(view):
            return gather((base, view), (self.positions(), whole((self.count,))), range(len(view.shape)))
        values, result = in_a_row(base, view, REPLICATED), allocate((self.count,), base.dtype, REPLICATED)
        if not self.is_sparse:
            self._marked.keep(words_of(result), values)
        elif self.count:
            run(indexed.take, self.count, words_of(result), words_of(values), words_of(self.positions()))
        return result


class Packed:
    """The marked elements of this rank's shard, with their places in it. Packing needs no message."""

    def __init__(self, truths: Base, values: Base, total: int) -> None:
        """Both are computed, and have one layout. `total` counts the marks of all ranks."""
        self._shape, self._layout, marked = values.shape, values.layout, _marked(truths)
        self.dtype, self._total, count = values.dtype, total, marked.count()
        self._places, self._values = scratch(count), scratch(count, values.dtype)
        if count:
            marked.list(words(self._places), 0)
            marked.keep(words(self._values), values)

    def size(self) -> int:
        return self._total

    def compacted(self) -> Base:
        """Collective."""
        truths, values = allocate(self._shape, BOOL, self._layout), allocate(self._shape, self.dtype, self._layout)
        flat_shard(truths).fill(False)
        flat_shard(truths)[self._places] = True
        flat_shard(values).fill(0)  # the ranks compare all elements of a whole array
        flat_shard(values)[self._places] = self._values
        return compact((truths, whole(self._shape)), (values, whole(self._shape)))
