"""What one rank sends and fetches for a group, and where it then finds each element.

A halo, a roll, a transpose and a gather are all the same intersection of boxes.
"""

import itertools
from collections.abc import Iterator, Sequence
from math import gcd
from typing import NamedTuple

from .boxes import overlap, owners_of, position_within, span_overlap, strides_of, volume
from .layouts import REPLICATED, Box, Layout, preimage, seen_through
from .messages import Demand, Message, plan
from .views import Shape, View, ascending, leaders


class Read(NamedTuple):
    """A view that a group reads. Reads of one base have the same `source`."""

    source: int
    layout: Layout
    view: View
    itemsize: int


class Location(NamedTuple):
    """Where a read finds a cell: in the rank's own shard if `message` is None. All in elements but `offset`."""

    message: int | None
    offset: int
    strides: Shape


def is_aligned(read: Read, space: Layout) -> bool:
    """Whether every rank holds all that it reads. All ranks agree on this."""
    if read.layout is REPLICATED:
        return True
    if space is REPLICATED or seen_through(read.layout, read.view) is not space:
        return False
    if read.view.tangled and any(len(read.layout.owners[axis]) > 1 for axis in _tangled_axes(read.view)):
        return False
    return not any(shift and len(owners) > 1 for shift, owners in zip(read.view.shifts, space.owners))


def _tangled_axes(view: View) -> set[int]:
    walked = [axis for axis, step in view.axes if step]
    return {axis for axis in walked if walked.count(axis) > 1}


def reach(view: View, points: Box) -> Box:
    """The smallest dense box of the base that holds all that some points read. The view has no shifts."""
    first, last = list(view.offsets), list(view.offsets)
    for span, (axis, step) in zip(points, view.axes):
        if step:
            first[axis] += min(step * span[0], step * span[-1])
            last[axis] += max(step * span[0], step * span[-1])
    return tuple(range(low, high + 1) for low, high in zip(first, last))


def _laps(view: View, axis: int) -> list[tuple[range, int]]:
    """The stretches of an axis between wrap-arounds, each with the base index that index 0 would have."""
    (base_axis, step), shift, extent = view.axes[axis], view.shifts[axis], view.shape[axis]
    origin = view.offsets[base_axis] - step * shift
    return [(range(shift), origin + step * extent), (range(shift, extent), origin)][0 if shift else 1 :]


def _landing(view: View, axis: int, span: range, held: range) -> Iterator[tuple[range, range]]:
    """The stretches of `span` that read from the base indices `held`, each with the indices that it reads."""
    step = view.axes[axis][1]
    for lap, origin in _laps(view, axis):
        if found := span_overlap(span_overlap(lap, span), preimage(origin, step, view.shape[axis], held)):
            yield found, ascending(range(origin + step * found.start, origin + step * found.stop, step))


def _wanted(view: View, work: Box, shard: Box) -> list[Box]:
    """The boxes of `shard` that the points of `work` read."""
    if view.tangled:
        box = overlap(reach(view, work), shard)
        return [box] if all(box) else []
    spans = [[range(offset, offset + 1)] if offset in held else [] for offset, held in zip(view.offsets, shard)]
    for axis, (base_axis, step) in enumerate(view.axes):
        if step:
            spans[base_axis] = [read for _, read in _landing(view, axis, work[axis], shard[base_axis])]
    return list(itertools.product(*spans))


def _suppliers(read: Read, work: Box) -> set[int]:
    boxes = _wanted(read.view, work, tuple(map(range, read.view.base_shape)))
    return owners_of(read.layout, zip(*boxes))


def _nearby(view: View, axis: int, held: range) -> range:
    """Along an axis of a tangled view, some indices among which lie all that reach the base indices `held`."""
    (base_axis, step), every = view.axes[axis], tuple(map(range, view.shape))
    others = reach(view, (*every[:axis], range(1), *every[axis + 1 :]))[base_axis]
    starts = range(held.start - len(others) + 1 - abs(step), held.stop + abs(step))
    return preimage(others.start, step, view.shape[axis], starts)


def _customers(read: Read, shard: Box, space: Layout, ranks: int) -> set[int]:
    view = read.view
    if not _wanted(view, tuple(map(range, view.shape)), shard):
        return set()
    if space is REPLICATED:
        return set(range(ranks))
    spans = [[range(extent)] for extent in view.shape]
    for axis, (base_axis, step) in enumerate(view.axes):
        if step and view.tangled:
            spans[axis] = [_nearby(view, axis, shard[base_axis])]
        elif step:
            spans[axis] = [found for found, _ in _landing(view, axis, range(view.shape[axis]), shard[base_axis])]
    return owners_of(space, spans)


def _hull(a: range, b: range) -> range:
    """The shortest range that holds both."""
    step = gcd(a.step * (len(a) > 1), b.step * (len(b) > 1), a[0] - b[0]) or 1
    return range(min(a[0], b[0]), max(a[-1], b[-1]) + 1, step)


def _coalesce(boxes: list[Box]) -> list[Box]:
    """Join boxes whose hull is no larger than both together, such as the shifted rows of a stencil."""
    joined: list[Box] = []
    for box in boxes:
        for position, other in enumerate(joined):
            hull = tuple(map(_hull, box, other))
            if volume(hull) <= volume(box) + volume(other):
                joined[position] = hull
                break
        else:
            joined.append(box)
    return joined


def _messages(
    reads: Sequence[Read], shape: Shape, space: Layout, rank: int, ranks: int, sending: bool
) -> list[Message]:
    # The boxes of a tangled view stay apart from others, since they are copied into a patch as they are.
    alike: dict[tuple[int, View | None], list[Read]] = {}
    for read in reads:
        alike.setdefault((read.source, read.view if read.view.tangled else None), []).append(read)
    demands = []
    for group in alike.values():
        (source, layout, view, itemsize), peers = group[0], set[int]()
        if (own := layout.boxes.get(rank) if sending else space.box(shape, rank)) is None:
            continue
        for read in group:
            peers |= _customers(read, own, space, ranks) if sending else _suppliers(read, own)
        swaps = []
        for peer in peers - {rank}:
            work, shard = (space.box(shape, peer), own) if sending else (own, layout.boxes[peer])
            assert work is not None
            swaps += [(peer, box) for box in _coalesce([b for read in group for b in _wanted(read.view, work, shard)])]
        demands.append(Demand(source, itemsize, view.base_shape, swaps))
    return plan(demands)


class Halos:
    """The geometry of one group on one rank. `space` is the layout of the group's points."""

    def __init__(self, reads: Sequence[Read], shape: Shape, space: Layout, rank: int, ranks: int) -> None:
        self._reads, self._rank = reads, rank
        self.work = space.box(shape, rank)
        self._remote = [not is_aligned(read, space) for read in reads]
        remote = list(itertools.compress(reads, self._remote))
        self.receives = _messages(remote, shape, space, rank, ranks, sending=False) if remote else []
        self.sends = _messages(remote, shape, space, rank, ranks, sending=True) if remote else []
        self._message_from = {message.peer: number for number, message in enumerate(self.receives)}

    def cells(self) -> list[Box]:
        """Disjoint boxes that cover this rank's points. In each, every read finds its elements in one place."""
        if self.work is None:
            return []
        borders = [{span.start, span.stop} for span in self.work]
        for read, remote in zip(self._reads, self._remote):
            if read.view.tangled:
                self._fence_own_part(read, borders)
                continue
            for axis, (base_axis, step) in enumerate(read.view.axes):
                if not step or not (remote or read.view.shifts[axis]):
                    continue
                span, everything = self.work[axis], range(read.view.base_shape[base_axis])
                for lap, indices in _landing(read.view, axis, span, everything):
                    borders[axis].add(lap.start)
                    for block in read.layout.blocks(base_axis, indices) if remote else ():
                        held = range(*read.layout.cuts[base_axis][block : block + 2])
                        borders[axis].update(found.start for found, _ in _landing(read.view, axis, lap, held))
        return list(itertools.product(*([range(*ends) for ends in itertools.pairwise(sorted(b))] for b in borders)))

    def _fence_own_part(self, read: Read, borders: list[set[int]]) -> None:
        """Part the points whose windows lie within the rank's shard from those that need a patch."""
        view, shard = read.view, read.layout.box(read.view.base_shape, self._rank)
        if shard is None or self.work is None:
            return
        for base_axis, axis in leaders(view).items():
            first = reach(view, (*self.work[:axis], range(1), *self.work[axis + 1 :]))[base_axis]
            starts = range(shard[base_axis].start, shard[base_axis].stop - len(first) + 1)
            inside = span_overlap(preimage(first.start, view.axes[axis][1], view.shape[axis], starts), self.work[axis])
            if starts and inside:
                borders[axis].update((inside.start, inside.stop))

    def patch(self, read: Read, cell: Box) -> Box | None:
        """The box that must be put together for a tangled read, unless the rank holds all of it."""
        if not read.view.tangled or read.layout is REPLICATED:
            return None
        box, shard = reach(read.view, cell), read.layout.boxes.get(self._rank)
        return None if shard is not None and overlap(box, shard) == box else box

    def locate(self, read: Read, cell: Box) -> Location:
        view, layout = read.view, read.layout
        first, steps, last = list(view.offsets), [0] * len(view.offsets), list(view.offsets)
        for span, extent, shift, (axis, step) in zip(cell, view.shape, view.shifts, view.axes):
            if step:
                first[axis] += step * ((span.start - shift) % extent)
                steps[axis], last[axis] = step, first[axis] + step * (len(span) - 1)
        owner = self._rank
        if layout is not REPLICATED:
            owner = layout.origin + sum([layout.owners[k][layout.block(k, index)] for k, index in enumerate(first)])
        message, offset = self._message_from.get(owner), 0
        if message is None:
            box = layout.box(view.base_shape, owner) or ()
        else:
            _, box, offset = next(
                part
                for part in self.receives[message].parts
                if part.source == read.source and all(map(_holds, part.box, first, steps, last))
            )
        return Location(message, offset + position_within(box, first) * read.itemsize, strides_of(view, box))


def _holds(span: range, first: int, step: int, last: int) -> bool:
    return first in span and last in span and (first == last or step % span.step == 0)
