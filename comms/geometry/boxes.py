"""Boxes of indices, and which ranks have the ones that meet a box."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod

from .layouts import REPLICATED, Box, Layout
from .views import Shape, View


def extents(box: Box | None) -> Shape:
    return (0,) if box is None else tuple(map(len, box))


def volume(box: Box) -> int:
    return prod(map(len, box))


def span_overlap(a: range, b: range) -> range:
    return range(a.start if a.start > b.start else b.start, a.stop if a.stop < b.stop else b.stop)  # max is slow


def overlap(first: Box, second: Box) -> Box:
    """What two dense boxes share. Some of its spans are empty if that is nothing."""
    return tuple(map(span_overlap, first, second))


def common(first: Box | None, second: Box | None) -> Box | None:
    """`overlap`, with None for nothing."""
    if first is None or second is None:
        return None
    return box if all(box := overlap(first, second)) else None


def moved(box: Box, shift: Shape) -> Box:
    return tuple([range(span.start + by, span.stop + by) for span, by in zip(box, shift)])


def spread(box: Box, shifts: Box) -> Box:
    """All that the box covers under any of these shifts."""
    return tuple([range(span.start + by.start, span.stop + by.stop - 1) for span, by in zip(box, shifts)])


def box_of(corner: Sequence[int], extents: Sequence[int]) -> Box:
    return tuple([range(start, start + extent) for start, extent in zip(corner, extents)])


def corner_of(box: Box) -> Shape:
    return tuple([span.start for span in box])


def dot(point: Sequence[int], strides: Sequence[int]) -> int:
    return sum([index * stride for index, stride in zip(point, strides)])


def meet(first: Box, second: Box) -> bool:
    return all(overlap(first, second))


def hull(boxes: Iterable[Box]) -> Box:
    return tuple([range(min([s.start for s in spans]), max([s.stop for s in spans])) for spans in zip(*boxes)])


def contains(outer: Box, inner: Box) -> bool:
    return all([a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, inner)])


def without(box: Box, hole: Box | None) -> list[Box]:
    """Disjoint boxes that cover the rest. The largest have whole rows."""
    if hole is None or not all(hole := overlap(box, hole)):
        return [box]
    sides = (
        (*hole[:axis], side, *box[axis + 1 :])
        for axis in range(len(box))
        for side in (range(box[axis].start, hole[axis].start), range(hole[axis].stop, box[axis].stop))
    )
    return [side for side in sides if all(side)]


def images(box: Box, periods: Shape, within: Box) -> Iterator[Shape]:
    """The shifts by whole periods under which the box meets another. An axis whose period is 0 does not repeat."""
    choices = []
    for span, period, other in zip(box, periods, within):
        if period:
            first = ((other.start - span.stop) // period + 1) * period
            choices.append(range(first, other.stop - span.start, period))
        else:
            choices.append(range(span.start < other.stop and other.start < span.stop))
    return itertools.product(*choices)


def within(box: Box, outer: Box) -> tuple[slice, ...]:
    return tuple([slice(span.start - origin.start, span.stop - origin.start) for span, origin in zip(box, outer)])


def strides_within(box: Box, steps: Sequence[int]) -> Shape:
    """The strides of walks with these steps, one along each axis, over a packed box."""
    return tuple(step // span.step * volume(box[axis + 1 :]) for axis, (span, step) in enumerate(zip(box, steps)))


def position_within(box: Box, point: Sequence[int]) -> int:
    return sum(span.index(index) * volume(box[axis + 1 :]) for axis, (span, index) in enumerate(zip(box, point)))


def strides_of(view: View, box: Box) -> Shape:
    """The strides of a view's axes in a packed box of its base."""
    return tuple([step // box[axis].step * volume(box[axis + 1 :]) if step else 0 for axis, step in view.axes])


def start_of(view: View, points: Box, shard: Box) -> int:
    """The position in a packed shard of the first of some points of a view without shifts."""
    first = list(view.offsets)
    for span, (axis, step) in zip(points, view.axes):
        if step:
            first[axis] += step * span.start
    return position_within(shard, first)


@dataclass(frozen=True, eq=False, slots=True)
class Tiling:
    """The boxes of a layout."""

    layout: Layout
    shape: Shape

    def __getitem__(self, rank: int) -> Box | None:
        return self.layout.box(self.shape, rank)


@dataclass(frozen=True, eq=False, slots=True)
class FewBoxes:
    """Of all ranks' boxes, those that this rank has to do with."""

    known: dict[int, Box]

    def __getitem__(self, rank: int) -> Box | None:
        return self.known.get(rank)


Boxes = Tiling | FewBoxes | tuple[Box | None, ...]  # indexed by rank


@lru_cache(maxsize=1024)
def boxes_of(layout: Layout, shape: Shape) -> Tiling:
    return Tiling(layout, shape)


def owners_of(layout: Layout, spans: Iterable[Iterable[range]]) -> set[int]:
    """The owners of the blocks that touch any of each axis's spans, which ascend and lie within the layout."""
    parts = [
        {layout.owners[axis][block] for span in options if span for block in layout.blocks(axis, span)}
        for axis, options in enumerate(spans)
    ]
    return {layout.origin + sum(choice) for choice in itertools.product(*parts)}


def overlaps(boxes: Boxes, box: Box, ranks: int) -> Iterable[tuple[int, Box]]:
    """The ranks whose boxes meet `box`, each with the part that they have in common."""
    if isinstance(boxes, Tiling) and (layout := boxes.layout) is not REPLICATED:
        owners, spans = [layout.origin], []
        for axis, (span, cuts) in enumerate(zip(box, layout.cuts)):
            blocks = layout.blocks(axis, span)
            owners = [so_far + layout.owners[axis][block] for so_far in owners for block in blocks]
            spans.append([range(max(cuts[block], span.start), min(cuts[block + 1], span.stop)) for block in blocks])
        return zip(owners, itertools.product(*spans))
    candidates = boxes.known if isinstance(boxes, FewBoxes) else range(ranks)
    return [(rank, part) for rank in candidates if (part := common(boxes[rank], box)) is not None]
