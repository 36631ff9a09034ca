"""The first pass: cuts a window into groups, each of which is one kernel or one algorithm.

Every operation gets a level. Two that touch the same elements at the same point may share one; any other hazard
puts them on different levels. The connected operations of one level and shape can be fused.

The result depends on the structure of the window and on the `Facts` alone, so all ranks agree on it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ...comms.geometry.layouts import Layout
from ...kernels.policy import MOST_WAITING, WAITING_BYTES, limits
from ..nodes import DEFINE, REDUCE, WRITE, Op, Read, Slot
from .facts import Facts
from .formulas import is_exact

MOST_OPS, MOST_ARRAYS = 512, 32  # in one kernel: past these, compiles drag and registers spill
_FUNCTION_OPS, _COMPLEX_OPS = 3, 20  # what `sin` counts for, and arithmetic on complex numbers, which compiles slowly
_LARGE_WEIGHT = 1000


class Group(NamedTuple):
    """The numbers of operations that run as one step. Kernels cut from one `whole` must have one layout."""

    numbers: list[int]
    whole: list[int] | None = None


_ANY_ELEMENT = -1  # in place of a view, where a point may touch any element
_UNRELATED = -1


class _Touch:
    def __init__(self, slot: int, view: int, writes: bool, small: bool) -> None:
        self.slot, self.view, self.writes, self.small = slot, view, writes, small

    def __hash__(self) -> int:
        return (self.slot << 32) + (self.view + 1 << 2) + 2 * self.writes + self.small

    def __eq__(self, other: object) -> bool:
        return hash(self) == hash(other)  # which holds all of the fields


def _touches(op: Op) -> list[_Touch]:
    if op.is_algorithm:
        touches = [_Touch(slot, _ANY_ELEMENT, False, False) for slot, _ in op.reads()]
        return touches + [_Touch(slot, _ANY_ELEMENT, True, False) for slot in op.results() or [op.slot]]
    touches = [_Touch(slot, view, False, op.small) for slot, view in op.reads()]
    if op.operator.takes:
        touches[0] = _Touch(touches[0].slot, _ANY_ELEMENT, False, op.small)
    return [*touches, _Touch(op.slot, _ANY_ELEMENT if op.kind == REDUCE else op.view, True, op.small)]


def _gap(first: _Touch, second: _Touch, facts: Facts) -> int:
    """How many levels must lie between two touches of one family, of which one writes, unless they are unrelated."""
    if first.slot != second.slot or _ANY_ELEMENT in (first.view, second.view):
        return 1
    if first.view == second.view:
        return 0
    # Small work gains nothing from fusing, and its views often move.
    return 1 if first.small or second.small or facts.overlap(first.view, second.view) else _UNRELATED


class _Hazards:
    """The touches so far, by family. A loop repeats them, and only the highest level of each matters."""

    def __init__(self, slots: Sequence[Slot], facts: Facts) -> None:
        self._families, self._facts = [slot.family for slot in slots], facts
        self._all: defaultdict[int, dict[_Touch, int]] = defaultdict(dict)
        self._writes: defaultdict[int, dict[_Touch, int]] = defaultdict(dict)

    def lowest_level(self, touches: Iterable[_Touch], level: int) -> int:
        """From `level` on, at which an operation may make these touches."""
        for touch in touches:
            others = (self._all if touch.writes else self._writes)[self._families[touch.slot]]
            for other, its_level in reversed(others.items()):
                if its_level >= level and (gap := _gap(other, touch, self._facts)) != _UNRELATED:
                    level = its_level + gap
        return level

    def add(self, touches: list[_Touch], level: int) -> None:
        for touch in touches:
            family = self._families[touch.slot]
            known = self._all[family]
            highest = known[touch] = max(known.pop(touch, level), level)
            if touch.writes:
                self._writes[family][touch] = highest


class _Levels:
    def __init__(self, ops: Sequence[Op], slots: Sequence[Slot], facts: Facts) -> None:
        self._ops, self._slots, self._facts = ops, slots, facts
        self._touches = [_touches(op) for op in ops]
        self.levels: list[int] = []
        self._place_early()
        self._delay()

    def _place_early(self) -> None:
        levels, earlier = self.levels, _Hazards(self._slots, self._facts)
        defined_at: dict[int, int] = {}
        claims: dict[tuple[int, int, bool], object] = {}
        floor = top = 0
        for op, touches in zip(self._ops, self._touches):
            if op.is_algorithm:
                # Algorithms keep their order among all other work.
                levels.append(top + 1)
                floor = top = top + 2
                continue
            level = earlier.lowest_level(touches, floor)
            # A kernel has one layout and one set of reduced axes; an operation that needs others moves on.
            if (claim := self._claim(op, defined_at.get(op.slot) == level)) is not None:
                while claims.setdefault((level, op.points, op.kind == REDUCE), claim) != claim:
                    level += 1
            levels.append(level)
            top = max(top, level)
            if op.kind == DEFINE:
                defined_at[op.slot] = level
            earlier.add(touches, level)

    def _claim(self, op: Op, beside_definition: bool) -> object:
        """What all operations of a kernel that claim anything must agree on."""
        if op.kind == REDUCE:
            return op.detail
        if op.kind == DEFINE:
            return op.detail if isinstance(op.detail, Layout) else None
        if beside_definition:
            return None
        if limits.alone and not op.small:  # `f[..., i] =` for each i, in one pass
            return self._facts.without_component(op.view)
        home = self._slots[op.slot].home
        return ("the layout of", op.slot, op.view) if home is None else (home, op.view)

    def _delay(self) -> None:
        """Move each definition up to its first use, so that it fuses there and need not be stored."""
        levels, later = self.levels, _Hazards(self._slots, self._facts)  # seen from the end, so levels are negative
        used: set[int] = set()
        beyond = max(levels, default=0) + 1
        for number in range(len(self._ops) - 1, -1, -1):
            op, touches = self._ops[number], self._touches[number]
            if op.kind == DEFINE and not isinstance(op.detail, Layout) and op.slot in used:
                levels[number] = -later.lowest_level(reversed(touches), -beyond)
            used.update([touch.slot for touch in touches])
            later.add(touches, -levels[number])


def _frugal_levels(ops: Sequence[Op], slots: Sequence[Slot], facts: Facts) -> list[int]:
    """Levels alone would run the turns of a loop side by side, with the temporaries of all of them in memory.

    Where that takes too much, the two halves get levels of their own, which ends in the order of the program at worst.
    """
    levels = _Levels(ops, slots, facts).levels
    if not _is_wasteful(ops, levels, slots, facts):
        return levels
    cut = cheapest_cut(ops, max(3 * len(ops) // 8, 1), 5 * len(ops) // 8)
    first = _frugal_levels(ops[:cut], slots, facts)
    after = max(first) + 1
    return first + [after + level for level in _frugal_levels(ops[cut:], slots, facts)]


def _is_wasteful(ops: Sequence[Op], levels: list[int], slots: Sequence[Slot], facts: Facts) -> bool:
    """Whether the results that wait between two levels take much more memory than those between two lines."""
    made = {slot: number for number, op in enumerate(ops) if not op.small for slot in op.results()}
    users: dict[int, list[int]] = {}
    for number, op in enumerate(ops):
        for slot in (op.slot, *dict(op.reads())):
            if made.get(slot, number) != number:
                users.setdefault(slot, []).append(number)

    def lives(times: Sequence[int]) -> dict[int, range]:
        """A result that nothing uses here is meant for later."""
        end = max(times) + 1
        return {s: range(times[k], max(map(times.__getitem__, users.get(s, ())), default=end)) for s, k in made.items()}

    fused = lives(levels)
    waiting = {slot: fused[slot] for slot in users if fused[slot]}
    if _peak(waiting, dict.fromkeys(waiting, 1)) <= MOST_WAITING + 1:  # most windows need not know any size
        return False
    sizes = {slot: facts.result_size(ops[number], slot) * slots[slot].dtype.itemsize for slot, number in made.items()}
    allowed = max(MOST_WAITING * max(sizes[slot] for slot in waiting), WAITING_BYTES)
    return _peak(fused, sizes) > _peak(lives(range(len(ops))), sizes) + allowed


def _peak(lives: dict[int, range], sizes: dict[int, int]) -> int:
    changes: Counter[int] = Counter()
    for slot, life in lives.items():
        changes[life.start] += sizes[slot]
        changes[life.stop] -= sizes[slot]
    return max(accumulate(changes[time] for time in sorted(changes)), default=0)


def _leader(leaders: dict[int, int], slot: int) -> int:
    while leaders.setdefault(slot, slot) != slot:
        leaders[slot] = leaders[leaders[slot]]
        slot = leaders[slot]
    return slot


def _connected(members: list[int], ops: Sequence[Op]) -> list[list[int]]:
    leaders: dict[int, int] = {}
    for number in members:
        for slot, _ in ops[number].reads():
            leaders[_leader(leaders, ops[number].slot)] = _leader(leaders, slot)
    parts: dict[int, list[int]] = {}
    for number in members:
        parts.setdefault(_leader(leaders, ops[number].slot), []).append(number)
    return list(parts.values())


def _home(ops: Sequence[Op], homes: list[object]) -> object:
    """A name for the layout in which these operations will run. Equal names mean equal layouts."""
    for op in ops:
        if op.kind == WRITE and homes[op.slot] is not None:
            return homes[op.slot] if op.view == op.points else (homes[op.slot], op.view)
        if op.kind == DEFINE and isinstance(op.detail, Layout):
            return op.detail
    reads = ((homes[slot], view, op.points) for op in ops for slot, view in op.reads() if homes[slot])
    offers = frozenset(home if view == points else (home, view) for home, view, points in reads)
    return next(iter(offers)) if len(offers) == 1 else offers or ("the usual one", ops[0].points)


def groups(ops: Sequence[Op], slots: Sequence[Slot], facts: Facts, one_rank: bool) -> Iterator[Group]:
    """In an order fit to run."""
    levels = _frugal_levels(ops, slots, facts)
    stages: dict[tuple[int, int | None], list[int]] = {}
    for number in sorted(range(len(ops)), key=levels.__getitem__):
        op = ops[number]
        stages.setdefault((levels[number], None if op.is_algorithm else op.points), []).append(number)
    homes: list[object] = [slot.home for slot in slots]
    for (_, points), stage in stages.items():
        if points is None:
            for slot in ops[stage[0]].results():
                homes[slot] = ("made by an algorithm", slot)
            yield Group(stage)
            continue
        found: list[Group] = []
        hosts: dict[object, list[int]] = {}
        for members in _connected(stage, ops):
            chosen = [ops[number] for number in members]
            home = None if one_rank else _home(chosen, homes)
            for op in chosen:
                if op.kind != WRITE:
                    homes[op.slot] = home if op.kind == DEFINE else (home, op.detail)
            kernels = list(_split(members, ops))
            if len(kernels) > 1:
                found += [Group(numbers, members) for numbers in kernels]
            elif (host := hosts.get(home)) and _fits([ops[number] for number in host + members]):
                host += members  # unrelated work on the same points shares a kernel
            else:
                hosts[home] = kernels[0]
                found.append(Group(kernels[0]))
        yield from found


def _fits(ops: Sequence[Op]) -> bool:
    return _fitting(ops) == len(ops)


def _fitting(ops: Sequence[Op]) -> int:
    """How many of these operations fit into one kernel."""
    if len(ops) <= MOST_ARRAYS // 4:
        return len(ops)
    uses = Counter(slot for op in ops for slot, _ in op.reads())
    arrays: set[Read] = set()
    defined: set[int] = set()
    length = 0
    for count, op in enumerate(ops):
        length += 1 if is_exact(op) else _COMPLEX_OPS if op.operator.inputs[0].kind == "c" else _FUNCTION_OPS
        arrays.update(read for read in op.reads() if read.slot not in defined)
        if op.kind == DEFINE:
            defined.add(op.slot)
        if op.kind != DEFINE or not uses[op.slot]:
            arrays.add(Read(op.slot, op.view))
        if len(arrays) > MOST_ARRAYS or length > MOST_OPS:
            return max(count, 1)
    return len(ops)


def cheapest_cut(ops: Sequence[Op], first: int, last: int) -> int:
    """The place in `first..last` across which the fewest arrays are carried. In a loop, that is between turns."""
    return cheapest_cuts(ops, first, last)[0]


def repeating_cut(ops: Sequence[Op], first: int, last: int) -> int:
    """A cheapest cut, if possible after whole turns of a loop: the next window then finds this one's schedule."""
    cuts, names = cheapest_cuts(ops, first, last), [(op.kind, op.operator, op.small) for op in ops]
    return next((cut for cut in cuts if names[cut:] == names[: len(ops) - cut]), cuts[0])


def cheapest_cuts(ops: Sequence[Op], first: int, last: int) -> list[int]:
    """All of them, from the last to the first."""
    last_use = {slot: number for number, op in enumerate(ops) for slot, _ in op.reads()}
    change = [0] * (len(ops) + 2)
    for number, op in enumerate(ops):
        for slot in op.results():
            if slot in last_use:
                # The result of a reduction or an algorithm is stored wherever the cut is.
                weight = _LARGE_WEIGHT if op.kind == DEFINE and not op.small else 1
                change[number + 1] += weight
                change[last_use[slot] + 1] -= weight
    carried = list(accumulate(change))
    least = min(carried[first : last + 1])
    return [cut for cut in range(last, first - 1, -1) if carried[cut] == least]


def _split(members: list[int], ops: Sequence[Op]) -> Iterator[list[int]]:
    """Connected operations, as a sequence of kernels."""
    while members:
        chosen = [ops[number] for number in members]
        count = _fitting(chosen)
        if count < len(members):
            count = cheapest_cut(chosen, (count + 1) // 2, count)
        yield members[:count]
        members = members[count:]
