"""The planner of which boxes go to whom. A rank's work is in proportion to its peers, not to the job.

    a fused group's views (halos.py) --------------+
                                                   +--> a Demand for each array --> plan --> a Message for each peer
    dense boxes that ranks have and want --> swaps-+

Both ends of a link work out the same parts in the same order, so no message describes itself.
"""

import itertools
from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import NamedTuple

from .boxes import Boxes, FewBoxes, Tiling, common, overlaps, volume
from .layouts import REPLICATED, Box

_ALIGNMENT = 16
_SLIVERS = 4  # a box travels whole if so many of its size fit into one round's part of a block

Swaps = list[tuple[int, Box]]  # boxes that go one way between this rank and others, each with that peer


class Demand(NamedTuple):
    """The boxes of the array numbered `source` that a rank sends, or those that it receives.

    `form` tells what the boxes are boxes of. It is None if what has arrived is never used a second time.
    """

    source: int
    itemsize: int
    form: object
    swaps: Swaps


class Part(NamedTuple):
    """A strided box of an array, packed in row-major order at `offset` bytes into a message."""

    source: int
    box: Box
    offset: int


class Message(NamedTuple):
    """All that goes one way between two ranks.

    `key` is the same for messages that take the same elements from arrays of the same form.
    """

    peer: int
    parts: tuple[Part, ...]
    nbytes: int
    key: str


def plain_message(peer: int, nbytes: int, parts: tuple[Part, ...] = ()) -> Message:
    """One whose contents are used once, so that any channel of its length will do."""
    return Message(peer, parts, nbytes, f"{nbytes} bytes")


def aligned_size(nbytes: int) -> int:
    return -(-nbytes // _ALIGNMENT) * _ALIGNMENT


def plan(demands: Iterable[Demand]) -> list[Message]:
    """One message for each peer, in the order of their ranks."""
    parts: dict[int, list[Part]] = {}
    sizes: dict[int, int] = {}
    keys: dict[int, list[object]] = {}
    for source, itemsize, form, swaps in demands:
        for peer, box in swaps:
            offset = aligned_size(sizes[peer]) if peer in sizes else 0
            parts.setdefault(peer, []).append(Part(source, box, offset))
            sizes[peer] = offset + volume(box) * itemsize
            if form is not None:
                keys.setdefault(peer, []).append((itemsize, form, box))
    return [
        Message(peer, tuple(parts[peer]), nbytes, repr(keys[peer]))
        if peer in keys
        else plain_message(peer, nbytes, tuple(parts[peer]))
        for peer, nbytes in sorted(sizes.items())
    ]


class Flow(NamedTuple):
    """Each target box is to get what the source boxes have of it. With `add`, it gets all that overlap there."""

    sources: Boxes
    targets: Boxes
    itemsize: int
    add: bool = False


def swaps(flow: Flow, sending: bool, rank: int, ranks: int) -> Swaps:
    """The boxes of a flow that a rank sends or receives. It is its own peer for those that stay."""
    sources, targets, _, add = flow
    own, others = (sources[rank], targets) if sending else (targets[rank], sources)
    if own is None or not all(own):
        return []
    if add or (isinstance(sources, Tiling) and sources.layout is not REPLICATED):
        return list(overlaps(others, own, ranks))
    if isinstance(sources, Tiling):  # every rank has it all, so nothing travels
        others = FewBoxes({} if (here := others[rank]) is None else {rank: here})

    def lacks(receiver: int) -> bool:
        return common(sources[receiver], targets[receiver]) != targets[receiver]

    return [pair for pair in overlaps(others, own, ranks) if pair[0] == rank or lacks(pair[0] if sending else rank)]


@lru_cache(maxsize=1024)
def _least_block(boxes: Boxes) -> int:
    """The size of the smallest box, as far as all ranks can know it."""
    if not isinstance(boxes, Tiling) or boxes.layout is REPLICATED:
        return 0
    return prod(min(stop - start for start, stop in itertools.pairwise(cuts)) for cuts in boxes.layout.cuts)


def _in_rounds(flow: Flow, found: Swaps, rounds: int, rank: int) -> list[Swaps]:
    """Large boxes are sliced. Among many peers, it is they that are shared out, so that each gets one message."""
    if rounds == 1:
        return [found]
    sliver = 0 if flow.add else min(_least_block(flow.sources), _least_block(flow.targets)) // (rounds * _SLIVERS)
    turns: list[Swaps] = [[] for _ in range(rounds)]
    for peer, box in found:
        if volume(box) <= sliver:
            turns[((rank + peer) * 0x9E3779B1 & 0xFFFFFFFF) * rounds >> 32].append((peer, box))
            continue
        axis = max(range(len(box)), key=lambda axis: min(len(box[axis]), 4 * rounds))
        length = -(-len(box[axis]) // rounds)
        for turn, first in zip(turns, range(0, len(box[axis]), length)):
            turn.append((peer, (*box[:axis], box[axis][first : first + length], *box[axis + 1 :])))
    return turns


@lru_cache(maxsize=1024)
def traffic(flows: tuple[Flow, ...], rounds: int, sending: bool, rank: int, ranks: int) -> list[list[Message]]:
    """What a rank sends or receives in each round, with a message to itself for the boxes that stay."""
    found = [_in_rounds(flow, swaps(flow, sending, rank, ranks), rounds, rank) for flow in flows]
    return [
        plan(Demand(number, flow.itemsize, None, found[number][turn]) for number, flow in enumerate(flows))
        for turn in range(rounds)
    ]
