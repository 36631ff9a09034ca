"""Cuts a window into groups, each of which is one kernel. It sees the recorded operations and nothing else.

Every operation gets a level. Two that touch the same elements at the same point may share one; any other hazard
puts them on different levels. The connected operations of one level and shape can be fused.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ...comms.geometry.views import Shape, View, may_overlap
from ..nodes import DEFINE, REDUCE, WRITE, Op, Slot

MOST_OPS, MOST_ARRAYS = 192, 32  # in one kernel: past these, compiles drag and registers spill
_MOST_WAITING = 4  # stored intermediates that one level may read before later work is held back


class _Touch(NamedTuple):
    op: int
    slot: int
    view: View | None  # None for the result of a reduction, which no point holds alone
    writes: bool


def _touches(number: int, op: Op) -> list[_Touch]:
    reads = [_Touch(number, slot, view, False) for slot, view in op.reads()]
    return [*reads, _Touch(number, op.slot, None if op.kind == REDUCE else op.view, True)]


def _gap(first: _Touch, second: _Touch) -> int | None:
    """How many levels must lie between two touches of one family, of which one writes; None if they are unrelated."""
    if first.slot != second.slot or first.view is None or second.view is None:
        return 1
    if first.view is second.view:
        return 0
    return 1 if may_overlap(first.view, second.view) else None


def _earliest_levels(ops: Sequence[Op], slots: Sequence[Slot], one_rank: bool) -> list[int]:
    levels: list[int] = []
    history: dict[int, list[_Touch]] = {}
    written: dict[int, list[_Touch]] = {}
    defined_at: dict[int, int] = {}
    claims: dict[tuple[int, Shape, bool], object] = {}
    waiting: dict[int, set[int]] = {}
    floor = 0
    for number, op in enumerate(ops):
        level, touches = floor, _touches(number, op)
        for touch in touches:
            for earlier in (history if touch.writes else written).get(slots[touch.slot].family, ())[::-1]:
                if levels[earlier.op] >= level and (gap := _gap(earlier, touch)) is not None:
                    level = levels[earlier.op] + gap
        # A kernel has one layout and one set of reduced axes; an operation that needs others moves on.
        if (claim := _claim(op, slots, defined_at.get(op.slot) == level, one_rank)) is not None:
            while claims.setdefault((level, op.view.shape, op.kind == REDUCE), claim) != claim:
                level += 1
        levels.append(level)
        if op.kind == DEFINE:
            defined_at[op.slot] = level
        for touch in touches:
            history.setdefault(slots[touch.slot].family, []).append(touch)
            if touch.writes:
                written.setdefault(slots[touch.slot].family, []).append(touch)
            elif defined_at.get(touch.slot) == level - 1:
                waiting.setdefault(level, set()).add(touch.slot)
        # Otherwise the turns of a loop would run side by side, with the temporaries of all of them in memory.
        if len(waiting.get(level, ())) >= _MOST_WAITING:
            floor = level
    return levels


def _claim(op: Op, slots: Sequence[Slot], beside_definition: bool, one_rank: bool) -> object:
    if op.kind == REDUCE:
        return op.detail
    if op.kind == DEFINE:
        return op.detail and (op.detail, op.view)
    if beside_definition:
        return None
    return (None if one_rank else slots[op.slot].layout or op.slot, op.view)


def _delay(ops: Sequence[Op], slots: Sequence[Slot], levels: list[int]) -> None:
    """Move each definition up to its first use, so that it fuses there and need not be stored."""
    future: dict[int, list[_Touch]] = {}
    future_writes: dict[int, list[_Touch]] = {}
    used: set[int] = set()
    for number in range(len(ops) - 1, -1, -1):
        op, touches = ops[number], _touches(number, ops[number])
        if op.kind == DEFINE and op.detail is None and op.slot in used:
            level = len(ops) * 2
            for touch in touches[::-1]:
                for later in (future if touch.writes else future_writes).get(slots[touch.slot].family, ())[::-1]:
                    if levels[later.op] <= level and (gap := _gap(touch, later)) is not None:
                        level = levels[later.op] - gap
            levels[number] = level
        for touch in touches:
            used.add(touch.slot)
            future.setdefault(slots[touch.slot].family, []).append(touch)
            if touch.writes:
                future_writes.setdefault(slots[touch.slot].family, []).append(touch)


def _connected(members: list[int], ops: Sequence[Op]) -> list[list[int]]:
    leader: dict[int, int] = {}

    def find(slot: int) -> int:
        while leader.setdefault(slot, slot) != slot:
            leader[slot] = leader[leader[slot]]
            slot = leader[slot]
        return slot

    for number in members:
        for slot, _ in ops[number].reads():
            leader[find(ops[number].slot)] = find(slot)
    parts: dict[int, list[int]] = {}
    for number in members:
        parts.setdefault(find(ops[number].slot), []).append(number)
    return list(parts.values())


def stages(ops: Sequence[Op], slots: Sequence[Slot], one_rank: bool) -> Iterator[list[list[int]]]:
    """For each level and shape, in an order fit to run: the independent sets of operations, by their numbers."""
    levels = _earliest_levels(ops, slots, one_rank)
    _delay(ops, slots, levels)
    members: dict[tuple[int, Shape], list[int]] = {}
    for number in sorted(range(len(ops)), key=levels.__getitem__):
        members.setdefault((levels[number], ops[number].view.shape), []).append(number)
    return (_connected(numbers, ops) for numbers in members.values())


def fitting(ops: Sequence[Op]) -> int:
    """How many of these operations fit into one kernel."""
    uses = Counter(slot for op in ops for slot, _ in op.reads())
    arrays: set[tuple[int, View]] = set()
    defined: set[int] = set()
    for count, op in enumerate(ops[:MOST_OPS]):
        arrays.update(read for read in op.reads() if read[0] not in defined)
        if op.kind == DEFINE:
            defined.add(op.slot)
        if op.kind != DEFINE or not uses[op.slot]:
            arrays.add((op.slot, op.view))
        if len(arrays) > MOST_ARRAYS:
            return max(count, 1)
    return min(len(ops), MOST_OPS)


def cheapest_cut(ops: Sequence[Op], first: int, last: int) -> int:
    """The place in `first..last` across which the fewest elements are carried. In a loop, that is between turns."""
    last_use = {slot: number for number, op in enumerate(ops) for slot, _ in op.reads()}
    change = [0] * (len(ops) + 2)
    for number, op in enumerate(ops):
        if op.kind != WRITE and op.slot in last_use:
            size = op.view.size if op.kind == DEFINE else 1
            change[number + 1] += size
            change[last_use[op.slot] + 1] -= size
    carried = list(accumulate(change))
    return min(range(last, first - 1, -1), key=carried.__getitem__)


def split(members: list[int], ops: Sequence[Op]) -> Iterator[list[int]]:
    """Connected operations, as a sequence of kernels."""
    while members:
        chosen = [ops[number] for number in members]
        count = fitting(chosen)
        if count < len(members):
            count = cheapest_cut(chosen, (count + 1) // 2, count)
        yield members[:count]
        members = members[count:]
