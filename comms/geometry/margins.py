"""Boxes of an array with a margin around them, which may lie on other ranks or beyond the array's edges."""

import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ...kernels.workunits import filters
from ...kernels.workunits.filters import CONSTANT, WRAP
from .boxes import FewBoxes, common, moved, owners_of, within
from .layouts import REPLICATED, Box, Layout
from .views import Shape


class Margin(NamedTuple):
    """Along one axis: its widths, and how the array continues past its ends."""

    before: int
    after: int
    mode: int
    constant: Any = 0
    past_edges: bool = True


Margins = tuple[Margin, ...]
folded: Callable[[int, int, int], int] = filters.folded  # the kernels' own rule


def _needed_span(span: range, extent: int, margin: Margin) -> range:
    low, high = span.start - margin.before, span.stop + margin.after
    if margin.mode == WRAP:
        return range(low, high) if high - low < extent else range(extent)
    ends = [max(low, 0), min(high, extent) - 1]
    if margin.mode != CONSTANT:
        ends += (folded(position, extent, margin.mode) for position in (*range(low, 0), *range(extent, high)))
    return range(min(ends), max(ends) + 1)


def _near(span: range, extent: int, margin: Margin) -> list[range]:
    """No margin, folded or wrapped, reaches further from its shard than its longer side."""
    reach, shifts = max(margin.before, margin.after), (0, extent, -extent) if margin.mode == WRAP else (0,)
    return [range(max(span.start - reach + shift, 0), min(span.stop + reach + shift, extent)) for shift in shifts]


@lru_cache(maxsize=256)
def neighbours(layout: Layout, shape: Shape, margins: Margins, rank: int) -> FewBoxes:
    """The shards of a rank and of those with which it may swap margins."""
    own = layout.box(shape, rank)
    if own is None or layout is REPLICATED:
        return FewBoxes({} if own is None else {rank: own})
    return FewBoxes({peer: layout.boxes[peer] for peer in owners_of(layout, map(_near, own, shape, margins))})


@lru_cache(maxsize=256)
def needed(boxes: FewBoxes, shape: Shape, margins: Margins) -> FewBoxes:
    """What holds all values of each box and its margins. It passes the array's ends only where that wraps."""
    return FewBoxes({rank: tuple(map(_needed_span, box, shape, margins)) for rank, box in boxes.known.items()})


@lru_cache(maxsize=256)
def unwrapped(boxes: FewBoxes, shape: Shape, rank: int) -> list[tuple[FewBoxes, tuple[slice, ...]]]:
    """The boxes cut where they wrap: where each piece lies in the array, and where in its box for this rank.

    Ranks leave out the pieces that none of their neighbours has, and all keep the rest in one order.
    """
    everything, filled = tuple(map(range, shape)), boxes.known.values()
    pieces = []
    turns = [
        [0]
        + [extent] * any(box[k].start < 0 for box in filled)
        + [-extent] * any(box[k].stop > extent for box in filled)
        for k, extent in enumerate(shape)
    ]
    for turn in itertools.product(*turns):
        turned = {peer: moved(box, turn) for peer, box in boxes.known.items()}
        parts = {peer: part for peer, box in turned.items() if (part := common(box, everything))}
        pieces.append((FewBoxes(parts), within(parts[rank], turned[rank]) if rank in parts else ()))
    return pieces


def _regions(box: Box, shape: Shape, margins: Margins, cut: list[int]) -> Iterator[Box]:
    """A slab on each side of each cut axis, then the interior. Any of them may be empty."""
    for axis in cut:
        span, (before, after, mode, *_) = box[axis], margins[axis]
        # At an edge that folds, the far side of a short shard does not cover all that the fold reaches.
        wide = max(before, after) + 1
        folds = mode != WRAP and len(span) > wide
        low = 0 if folds and span.start == 0 else min(before, len(span))
        high = len(span) if folds and span.stop == shape[axis] else max(len(span) - after, low)
        yield (*box[:axis], span[:low], *box[axis + 1 :])
        yield (*box[:axis], span[high:], *box[axis + 1 :])
        box = (*box[:axis], span[low:high], *box[axis + 1 :])
    yield box


@lru_cache(maxsize=256)
def regions(layout: Layout, shape: Shape, margins: Margins, rank: int) -> tuple[Box | None, list[FewBoxes]]:
    """A rank's points that need nothing but its shard, and the slabs that cover the rest, here and next door."""
    cuts = [] if layout is REPLICATED else layout.owners
    cut = [axis for axis, owners in enumerate(cuts) if len(owners) > 1 and any(margins[axis][:2])]
    parts: list[dict[int, Box]] = [{} for _ in range(2 * len(cut) + 1)]
    for peer, box in neighbours(layout, shape, margins, rank).known.items():
        for known, part in zip(parts, _regions(box, shape, margins, cut)):
            if all(part):
                known[peer] = part
    *slabs, interior = parts
    return interior.get(rank), [FewBoxes(slab) for slab in slabs if slab]
