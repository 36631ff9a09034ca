"""Where small work runs: whether it joins the window or NumPy does it at once, and which arrays stay whole for it.

On several ranks, small work on a sharded array costs messages, while large work on a replicated one is done by every
rank. A base's credit weighs the one against the other, in points. It follows from the operations alone.
"""

from collections.abc import Sequence
from math import prod
from typing import Any
from weakref import WeakSet

from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import View, whole
from ...kernels.monitor import counters
from ...kernels.operations import copy_as
from ...kernels.policy import (
    ACCESS_POINTS,
    COSTLY_GATHER_POINTS,
    COSTLY_WHOLE,
    GATHER_POINTS,
    MOST_EDGE_WORK,
    MOST_JOINED,
    NEW_SLICE_POINTS,
    REPEATED_SLICE_POINTS,
    limits,
)
from ..context import context
from ..nodes import DEFINE, WRITE
from ..plan.formulas import small_slices
from . import agreement, flush, postponed, turns
from .bases import BUSY, Base, Viewed
from .window import window

_settled: WeakSet[Base] = WeakSet()  # heads whose layout the user has seen
_fed_by_shards: WeakSet[Base] = WeakSet()  # heads that had to gather a large result while they were whole
_in_a_row = 0  # small operations on shards, since the last large work


def make_ready(bases: Sequence[Base], target: Base | None, joins: bool) -> bool:
    """For small work that reads `bases` and writes `target`: whether NumPy can now do it. If not, it is recorded."""
    everything = [*bases, target] if target is not None else bases
    turns.take()
    try:
        postponed.settle()
        if any([base.head().readable == BUSY for base in bases]) or (target and target.head().writable == BUSY):
            if joins and not any(map(_may_be_gathered, everything)) and may_join():
                return False
            flush.flush("small work needs a value")
        for base in dict.fromkeys(everything):
            if _is_sharded(base):
                _count_access(base)
        return not any(map(_is_sharded, everything))
    finally:
        turns.give()


def stays_on_shards(accesses: Sequence[Viewed]) -> bool:
    """For small work that could join the window: whether it does, to run where a large operand lies.

    The edges of a loop's field cost little there, since they keep their bindings. A slice that moves needs new ones,
    and a long run of small work is the program's main work.
    """
    global _in_a_row
    large = [(base.head(), view) for base, view in accesses if _is_large_and_spread(base)]
    _in_a_row += bool(large)
    for head, view in large:
        points = REPEATED_SLICE_POINTS if small_slices.add(view.code, 1) > 1 else NEW_SLICE_POINTS
        if _in_a_row > MOST_EDGE_WORK:
            points = ACCESS_POINTS
        head.credit = min(_credit(head) + points, _most_credit(head))
    if not large or any([_deserves_gathering(head) for head, _ in large]):
        return False
    window.joined = 0  # NumPy could not take over after a flush
    return True


def _is_large_and_spread(base: Base) -> bool:
    """Whether it is sharded, or will be once it is computed."""
    if base.mirror is not None or base.layout is REPLICATED or (base.layout is None and base.head().kept_whole):
        return False
    return prod(base.head().shape) > max(limits.at_once, limits.sharded_from)


def may_join() -> bool:
    """Whether one more small operation may join the window, which it then counts as doing."""
    window.joined += 1
    return window.joined <= MOST_JOINED


def _is_sharded(base: Base) -> bool:
    return base.mirror is not None or (base.layout is not None and base.layout is not REPLICATED)


def _may_be_gathered(base: Base) -> bool:
    """Whether small work on it must be counted. Otherwise that may join the window, as a loop's edges had better."""
    return _is_sharded(base) and (
        base.mirror is not None or prod(base.head().shape) <= max(limits.whole_max, limits.at_once)
    )


def _price(head: Base) -> int:
    size = prod(head.shape)
    return size * (COSTLY_GATHER_POINTS if size > COSTLY_WHOLE and _is_sharded(head) else GATHER_POINTS)


def _most_credit(head: Base) -> int:
    return 2 * (_price(head) + GATHER_POINTS * ACCESS_POINTS)


def _credit(head: Base) -> int:
    if head.touches:
        head.credit, head.touches = min(head.credit + head.touches * ACCESS_POINTS, _most_credit(head)), 0
    return head.credit


def _is_free_to_move(head: Base) -> bool:
    return prod(head.shape) <= limits.whole_max and not head.pinned and head not in _settled


def _deserves_gathering(head: Base) -> bool:
    return _credit(head) >= _price(head) + ACCESS_POINTS and _is_free_to_move(head)


def _count_access(base: Base) -> None:
    head = base.head()
    size = prod(head.shape)
    if _is_free_to_move(head):
        head.touches += 1
        if _deserves_gathering(head) or size <= limits.at_once:
            counters.bytes_gathered += size * head.dtype.itemsize
            move(head, REPLICATED)
            head.kept_whole = True
            for member in filter(None, [reference() for reference in tuple(head.members or ())]):
                member.layout, member.buffer, member.parent, member.mirror = REPLICATED, head.buffer, head, None


def move(head: Base, layout: Layout) -> None:
    """Give a head another layout. Its arrays and their views stay valid. Collective."""
    view = whole(head.shape)
    moved = Base(head.shape, head.dtype)
    flush.queue(DEFINE, copy_as(head.dtype), moved, view, [(head, view)], layout)
    flush.flush("an array changes its layout")
    head.layout, head.buffer, head.values, head.kept_whole = layout, moved.buffer, None, False
    head.epoch += 1
    head.release()


def spread(base: Base) -> None:
    """Shard a base that is whole only for the sake of small work, unless others read its memory as it lies."""
    if base.kept_whole and base.layout is REPLICATED and base.members is None and not base.pinned:
        move(base, context().default_layout(base.shape))


def settle(base: Base) -> None:
    """Give a computed base the layout that it will keep, whatever small work follows."""
    spread(base)
    if limits.whole_max:
        _settled.add(base.head())


def charge(kind: str, target: Base, view: View, operands: Sequence[Any]) -> bool:
    """Count large work against its target. Returns whether a new base should stay whole, as its operands are."""
    global _in_a_row
    _in_a_row = 0
    if kind == WRITE:
        head = target.head()
        if head.kept_whole and any(
            [type(operand) is tuple and not agreement.is_whole(operand[0]) for operand in operands]
        ):
            _fed_by_shards.add(head)
        points = 2 + GATHER_POINTS if head in _fed_by_shards else 2
        head.credit = max(_credit(head) - points * view.size, 0)
        if not head.credit:
            spread(head)
    elif kind == DEFINE:
        for operand in operands:
            if type(operand) is tuple and prod(operand[0].head().shape) >= max(limits.sharded_from, view.size):
                target.credit = max(target.credit, _credit(operand[0].head()) - view.size)
        target.kept_whole = target.credit > 0
    return kind == DEFINE and target.kept_whole
