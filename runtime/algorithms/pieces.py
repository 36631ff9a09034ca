"""Which pieces of its blocks a rank swaps with whom. The work is in proportion to its peers, not to the job."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from ...comms.geometry.layouts import REPLICATED, Box, Layout
from ...comms.geometry.views import Shape

_ALIGNMENT = 16
_SLIVERS = 4  # a piece travels whole if so many of its size fit into one round's part of a block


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
Routes = tuple[tuple[Boxes, Boxes, int, bool], ...]  # sources, targets, the item size, and whether to add


class Piece(NamedTuple):
    route: int
    slices: tuple[slice, ...]
    shape: Shape
    offset: int  # in the message
    add: bool


class Traffic(NamedTuple):
    """One way of one round: the pieces by peer, this rank included, and the bytes of the messages."""

    pieces: dict[int, list[Piece]]
    sizes: dict[int, int]


def extents(box: Box | None) -> Shape:
    return (0,) if box is None else tuple(map(len, box))


def common(first: Box | None, second: Box | None) -> Box | None:
    if first is None or second is None:
        return None
    box = tuple([range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second)])
    return box if all(box) else None


def within(box: Box, outer: Box) -> tuple[slice, ...]:
    return tuple([slice(span.start - origin.start, span.stop - origin.start) for span, origin in zip(box, outer)])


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


def _covers(held: Box | None, wanted: Box | None) -> bool:
    return common(held, wanted) == wanted


def _in_rounds(box: Box, rounds: int) -> list[tuple[int, Box]]:
    axis = max(range(len(box)), key=lambda axis: min(len(box[axis]), 4 * rounds))
    length = -(-len(box[axis]) // rounds)
    spans = (box[axis][first : first + length] for first in range(0, len(box[axis]), length))
    return [(turn, (*box[:axis], span, *box[axis + 1 :])) for turn, span in enumerate(spans)]


@lru_cache(maxsize=1024)
def _least_block(boxes: Boxes) -> int:
    """The size of the smallest box, as far as all ranks can know it."""
    if not isinstance(boxes, Tiling) or boxes.layout is REPLICATED:
        return 0
    return prod(min(stop - start for start, stop in itertools.pairwise(cuts)) for cuts in boxes.layout.cuts)


@lru_cache(maxsize=1024)
def traffic(routes: Routes, rounds: int, sending: bool, rank: int, ranks: int) -> list[Traffic]:
    """What a rank sends or receives in each round. Both ends of a link work out the same pieces."""
    turns = [Traffic({}, {}) for _ in range(rounds)]
    for number, (sources, targets, itemsize, add) in enumerate(routes):
        own, others = (sources[rank], targets) if sending else (targets[rank], sources)
        if own is None or not all(own):
            continue
        disjoint = isinstance(sources, Tiling) and sources.layout is not REPLICATED
        if isinstance(sources, Tiling) and not (disjoint or add):  # every rank has it all, so nothing travels
            others = FewBoxes({} if (box_here := others[rank]) is None else {rank: box_here})
        # Among many peers, it is they that are shared out over the rounds, so that each gets one message.
        sliver = 0 if add or rounds == 1 else min(map(_least_block, (sources, targets))) // (rounds * _SLIVERS)
        found = sorted(overlaps(others, own, ranks))
        for position, (peer, whole) in enumerate(found):
            sender, receiver = (rank, peer) if sending else (peer, rank)
            if not (add or disjoint or peer == rank) and _covers(sources[receiver], targets[receiver]):
                continue
            if rounds == 1 or prod(map(len, whole)) <= sliver:
                parts = [(((sender + receiver) * 0x9E3779B1 & 0xFFFFFFFF) * rounds >> 32, whole)]
            else:
                parts = _in_rounds(whole, rounds)
            for turn, box in parts:
                later = add and not sending and any(common(held, box) for _, held in itertools.islice(found, position))
                (pieces, sizes), shape = turns[turn], tuple(map(len, box))
                offset = -(-sizes.get(peer, 0) // _ALIGNMENT) * _ALIGNMENT
                pieces.setdefault(peer, []).append(Piece(number, within(box, own), shape, offset, later))
                sizes[peer] = offset + prod(shape) * itemsize
    for _, sizes in turns:
        sizes.pop(rank, None)
    return turns
