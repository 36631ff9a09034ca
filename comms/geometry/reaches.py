"""The boxes that the points of a user's launch read of an array, and the ranks between which those travel.

The points are dealt out by a layout of their own, their *home*. An array's ties say which axes go with them.
"""

from functools import lru_cache
from typing import NamedTuple

from ...kernels.ties import Ties
from .boxes import common, images, moved, overlap, owners_of, span_overlap
from .layouts import REPLICATED, Box, Layout, balanced, make_layout
from .messages import Swaps
from .views import Shape


@lru_cache(maxsize=256)
def home_of(layout: Layout, shape: Shape, ties: Ties, ranks: int) -> Layout:
    """The points go where a sharded array has their elements. If its other axes are cut, it is cut anew."""
    axes = tuple(tie.axis for tie in ties)
    if any(len(owners) > 1 for axis, owners in enumerate(layout.owners) if axis not in axes):
        layout = balanced(shape, ranks, axes)
    cuts = [[tie.index_cut(cut) for cut in layout.cuts[tie.axis]] for tie in ties]
    return make_layout(cuts, [layout.owners[axis] for axis in axes], layout.origin)


@lru_cache(maxsize=256)
def aligned(home: Layout, ties: Ties, shape: Shape) -> Layout:
    """The layout of `shape` whose tied axes are cut as the points are, and whose other axes are whole."""
    if home is REPLICATED or 0 in shape or not ties:
        return REPLICATED
    cuts: list[Shape] = [(0, extent) for extent in shape]
    owners: list[Shape] = [(0,)] * len(shape)
    for tie in ties:
        extent = shape[tie.axis]
        cuts[tie.axis] = (0, *(min(tie.element_cut(cut), extent) for cut in home.cuts[tie.index][1:-1]), extent)
        owners[tie.axis] = home.owners[tie.index]
    return make_layout(cuts, owners, home.origin)


def points_of(points: Box, home: Layout, rank: int) -> Box | None:
    """Those in a rank's block. The outer blocks have no outer end."""
    if home is REPLICATED:
        return common(points, points)
    if (block := home.boxes.get(rank)) is None:
        return None
    spans = [
        range(span.start or every.start, span.stop if span.stop < cuts[-1] else every.stop)
        for span, cuts, every in zip(block, home.cuts, points)
    ]
    return common(tuple(spans), points)


class Reach(NamedTuple):
    """An array as the points see it."""

    shape: Shape
    ties: Ties

    @property
    def periods(self) -> Shape:
        """The extent of each axis that wraps, and 0 for the others."""
        wrapping = {tie.axis for tie in self.ties if tie.wraps}
        return tuple(extent * (axis in wrapping) for axis, extent in enumerate(self.shape))

    def read_by(self, points: Box) -> Box:
        """It passes the array's ends only where that wraps."""
        spans = list(map(range, self.shape))
        for tie in self.ties:
            span = tie.reads(points[tie.index])
            spans[tie.axis] = span if tie.wraps else span_overlap(span, spans[tie.axis])
        return tuple(spans)

    def confined_to(self, points: Box, shard: Box) -> Box | None:
        """The points that read nothing but the shard."""
        spans = []
        for tie, every in zip(self.ties, points):
            held, inside = shard[tie.axis], tie.confined_to(shard[tie.axis])
            start = inside.start if tie.wraps or held.start else every.start
            spans.append(range(start, inside.stop if tie.wraps or held.stop < self.shape[tie.axis] else every.stop))
        return common(tuple(spans), points)

    def swaps(self, points: Box, home: Layout, layout: Layout, rank: int, sending: bool) -> Swaps:
        """What a rank sends of its shard, or receives for its points. Both layouts are sharded."""
        peers = self._readers(points, home, layout, rank) if sending else self._holders(points, home, layout, rank)
        found = []
        for peer in sorted(peers - {rank}):
            reader, holder = (peer, rank) if sending else (rank, peer)
            if (work := points_of(points, home, reader)) is not None and all(wanted := self.read_by(work)):
                shard = layout.boxes[holder]
                parts = [overlap(moved(wanted, shift), shard) for shift in images(wanted, self.periods, shard)]
                found += [(peer, part) for part in dict.fromkeys(parts)]
        return found

    def _holders(self, points: Box, home: Layout, layout: Layout, rank: int) -> set[int]:
        if (work := points_of(points, home, rank)) is None:
            return set()
        spans = [
            [span_overlap(image, range(extent)) for image in _images(span, period, range(extent))]
            for span, period, extent in zip(self.read_by(work), self.periods, self.shape)
        ]
        return owners_of(layout, spans)

    def _readers(self, points: Box, home: Layout, layout: Layout, rank: int) -> set[int]:
        if (shard := layout.boxes.get(rank)) is None or not all(points):
            return set()
        spans, everything, periods = [], self.read_by(points), self.periods
        for tie, cuts in zip(self.ties, home.cuts):
            readers = map(tie.readers, _images(shard[tie.axis], periods[tie.axis], everything[tie.axis]))
            # Points beyond the home's ends belong to its outer blocks.
            spans.append([range(min(max(r.start, 0), cuts[-1] - 1), max(min(r.stop, cuts[-1]), 1)) for r in readers])
        return owners_of(home, spans)


def _images(span: range, period: int, within: range) -> list[range]:
    return [moved((span,), shift)[0] for shift in images((span,), (period,), (within,))]
