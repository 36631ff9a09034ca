"""The host's side of translate/cpp/points.hpp: how a box of indices is dealt out to work items."""

from collections.abc import Sequence
from math import prod

_DEPTH = 4
_WIDEST = 4096
_ITEMS_A_THREAD = 8


def deal(box: Sequence[range], lockstep: bool, threads: int) -> tuple[int, tuple[int, ...]]:
    """The count of work items, and the words of a `granum::Points`."""
    if len(box) == 1:
        return len(box[0]), (box[0].start, len(box[0]), 1, 1)
    extents = list(map(len, box))
    points = prod(extents)
    if points >= 2**63:
        raise OverflowError("a policy has at most 2**63 - 1 points")
    along, width = (-2, _DEPTH) if lockstep else (-1, min(points // (threads * _ITEMS_A_THREAD), _WIDEST) or 1)
    tiles = -(-extents[along] // width)
    return points and points // extents[along] * tiles, (*[span.start for span in box], *extents, width, tiles)
