"""Dense boxes on a grid of three axes. An axis with a period repeats, so a box has an image in each repeat."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ....comms.geometry.boxes import overlap
from ....comms.geometry.layouts import Box
from ....comms.geometry.views import Shape

AXES = range(3)


def moved(box: Box, shift: Shape) -> Box:
    return tuple([range(span.start + by, span.stop + by) for span, by in zip(box, shift)])


def spread(box: Box, shifts: Box) -> Box:
    """All that the box covers under any of these shifts."""
    return tuple([range(span.start + by.start, span.stop + by.stop - 1) for span, by in zip(box, shifts)])


def box_of(corner: Sequence[int], extents: Sequence[int]) -> Box:
    return tuple([range(start, start + extent) for start, extent in zip(corner, extents)])


def corner_of(box: Box) -> Shape:
    return tuple([span.start for span in box])


def extents_of(box: Box) -> Shape:
    return tuple(map(len, box))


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
        for axis in AXES
        for side in (range(box[axis].start, hole[axis].start), range(hole[axis].stop, box[axis].stop))
    )
    return [side for side in sides if all(side)]


def images(box: Box, periods: Shape, within: Box) -> Iterator[Shape]:
    """The shifts by whole periods under which the box meets another."""
    choices = []
    for span, period, other in zip(box, periods, within):
        if period:
            first = ((other.start - span.stop) // period + 1) * period
            choices.append(range(first, other.stop - span.start, period))
        else:
            choices.append(range(span.start < other.stop and other.start < span.stop))
    return itertools.product(*choices)
