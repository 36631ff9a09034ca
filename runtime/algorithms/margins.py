"""Boxes of an array with a margin around them, which may lie on other ranks or beyond the array's edges."""

import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ...comms.geometry.layouts import REPLICATED, Box, Layout
from ...comms.geometry.views import Shape, whole
from ...kernels.workunits import filters
from ...kernels.workunits.filters import CONSTANT, WRAP
from ..context import context
from ..graph.bases import Base
from . import blocks
from .blocks import Block, Route
from .pieces import Boxes, FewBoxes, common, extents, within


class Margin(NamedTuple):
    """Along one axis: its widths, and how the array continues past its ends."""

    before: int
    after: int
    mode: int
    constant: Any = 0
    past_edges: bool = True


Margins = tuple[Margin, ...]
_folded: Callable[[int, int, int], int] = filters.folded  # the kernels' own rule


def _needed_span(span: range, extent: int, margin: Margin) -> range:
    low, high = span.start - margin.before, span.stop + margin.after
    if margin.mode == WRAP:
        return range(low, high) if high - low < extent else range(extent)
    ends = [max(low, 0), min(high, extent) - 1]
    if margin.mode != CONSTANT:
        ends += (_folded(position, extent, margin.mode) for position in (*range(low, 0), *range(extent, high)))
    return range(min(ends), max(ends) + 1)


def _blocks_near(layout: Layout, axis: int, span: range, margin: Margin) -> set[int]:
    """No margin, folded or wrapped, reaches further from its shard than its longer side."""
    extent, reach = layout.cuts[axis][-1], max(margin.before, margin.after)
    shifts = (0, extent, -extent) if margin.mode == WRAP else (0,)
    spans = (range(max(span.start - reach + shift, 0), min(span.stop + reach + shift, extent)) for shift in shifts)
    return {block for near in spans if near for block in layout.blocks(axis, near)}


@lru_cache(maxsize=256)
def _neighbours(layout: Layout, shape: Shape, margins: Margins) -> FewBoxes:
    """The shards of this rank and of those with which it may swap margins."""
    rank = context().rank
    own = layout.box(shape, rank)
    if own is None or layout is REPLICATED:
        return FewBoxes({} if own is None else {rank: own})
    owners = [
        [layout.owners[axis][block] for block in _blocks_near(layout, axis, span, margin)]
        for axis, (span, margin) in enumerate(zip(own, margins))
    ]
    ranks = (layout.origin + sum(parts) for parts in itertools.product(*owners))
    return FewBoxes({peer: layout.boxes[peer] for peer in ranks})


@lru_cache(maxsize=256)
def needed(boxes: FewBoxes, shape: Shape, margins: Margins) -> FewBoxes:
    """What holds all values of each box and its margins. It passes the array's ends only where that wraps."""
    return FewBoxes({rank: tuple(map(_needed_span, box, shape, margins)) for rank, box in boxes.known.items()})


def _turned(box: Box, turns: Shape, shape: Shape) -> Box:
    return tuple(range(s.start + t * n, s.stop + t * n) for s, t, n in zip(box, turns, shape))


@lru_cache(maxsize=256)
def _pieces(boxes: FewBoxes, shape: Shape) -> list[tuple[FewBoxes, tuple[slice, ...]]]:
    """The boxes cut where they wrap: each piece's place in the array, and in its own box for this rank.

    Ranks leave out the pieces that none of their neighbours has, and all keep the rest in one order.
    """
    rank, everything, filled = context().rank, tuple(map(range, shape)), boxes.known.values()
    pieces = []
    turns = [
        [0] + [1] * any(box[k].start < 0 for box in filled) + [-1] * any(box[k].stop > extent for box in filled)
        for k, extent in enumerate(shape)
    ]
    for turn in itertools.product(*turns):
        moved = {peer: _turned(box, turn, shape) for peer, box in boxes.known.items()}
        parts = {peer: part for peer, box in moved.items() if (part := common(box, everything))}
        pieces.append((FewBoxes(parts), within(parts[rank], moved[rank]) if rank in parts else ()))
    return pieces


def routes(base: Base, boxes: Boxes, values: Any) -> list[Route]:
    """What fills `values` with this rank's box of a computed base."""
    source = blocks.block_of(base, whole(base.shape))
    return [Route(source, Block(parts, values[place])) for parts, place in _pieces(boxes, base.shape)]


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
def regions(layout: Layout, shape: Shape, margins: Margins) -> tuple[Box | None, list[FewBoxes]]:
    """This rank's points that need nothing but its shard, and the slabs that cover the rest, here and next door."""
    cuts = [] if layout is REPLICATED else layout.owners
    cut = [axis for axis, owners in enumerate(cuts) if len(owners) > 1 and any(margins[axis][:2])]
    parts: list[dict[int, Box]] = [{} for _ in range(2 * len(cut) + 1)]
    for rank, box in _neighbours(layout, shape, margins).known.items():
        for known, part in zip(parts, _regions(box, shape, margins, cut)):
            if all(part):
                known[rank] = part
    *slabs, interior = parts
    return interior.get(context().rank), [FewBoxes(slab) for slab in slabs if slab]


def extended(base: Base, margins: Margins) -> tuple[Any, tuple[slice, ...]]:
    """A copy of this rank's shard with its margins, and the shard's place in it. Collective.

    A rank without a shard gets None.
    """
    assert base.layout is not None
    state, reach = context(), tuple(margin._replace(constant=0) for margin in margins)
    boxes = _neighbours(base.layout, base.shape, reach)
    sources = needed(boxes, base.shape, reach)
    own, held = boxes[state.rank], sources[state.rank]
    if own is None or held is None:
        blocks.move(routes(base, sources, blocks.unset((0,), base.dtype)))
        return None, ()
    wanted = tuple(
        range(span.start - margin.before, span.stop + margin.after) if margin.past_edges else present
        for span, present, margin in zip(own, held, margins)
    )
    room = tuple(range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(wanted, held))
    values = blocks.unset(extents(room), base.dtype)
    blocks.move(routes(base, sources, values[within(held, room)]))
    for axis, (span, filled, extent, margin) in enumerate(zip(room, held, base.shape, margins)):
        lines = values.swapaxes(0, axis)
        for side in filter(None, (range(span.start, filled.start), range(filled.stop, span.stop))):
            place = slice(side.start - span.start, side.stop - span.start)
            if margin.mode == CONSTANT:
                lines[place] = margin.constant
            else:
                lines[place] = lines[
                    state.space.xp.asarray([_folded(p, extent, margin.mode) - span.start for p in side])
                ]
    return values[within(wanted, room)], within(own, wanted)
