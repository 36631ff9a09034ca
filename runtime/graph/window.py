"""The window: the operations recorded since the last flush, and the flush that runs them."""

from collections.abc import Sequence
from sys import getrefcount
from typing import Any
from weakref import ref

from ...comms.geometry.layouts import REPLICATED
from ...comms.geometry.views import View
from ...comms.job.lockstep import history
from ...kernels.monitor import counters, timeline
from ..context import context
from ..nodes import CALL, DEFINE, REDUCE, UPDATE, Op, Read
from ..plan.schedule import Schedule
from ..plan.steps import Frame
from . import pace, turns
from .bases import BUSY, CLOSED, Base, gate
from .trie import Node, as_slots, constant_code, read_code, trie

LONGEST, _SHORTEST = max(pace.LENGTHS), min(pace.LENGTHS)
_descriptions: dict[Any, Any] = {}  # equal ones are one object, which makes comparing them quick


class _Leftover:
    """How to compute a base that a flush has not stored. Its inputs go as soon as the base dies."""

    def __init__(self, schedule: Schedule, frame: Frame, bases: list[Any]) -> None:
        recipe = schedule.recipe
        assert recipe is not None
        self._schedule, self._slot, self._frame = schedule, recipe.slot, frame
        self._base = ref(bases[recipe.slot], self._drop)
        frame.buffers = [buffer if slot in recipe.inputs else None for slot, buffer in enumerate(frame.buffers)]
        self.heads = [ref(bases[slot].head()) for slot in (recipe.slot, *recipe.inputs) if bases[slot] is not None]

    def _drop(self, _: object) -> None:
        self._frame.buffers = []

    def settle(self) -> None:
        base, frame, slot = self._base(), self._frame, self._slot
        if base is not None:
            frame.way, frame.shared_layout, frame.layouts[slot], frame.done = frame.spared, base.layout, None, 0
            for op in self._schedule.recipe.ops:  # type: ignore[union-attr]
                frame.layouts[op.slot] = None
            step = self._schedule.later()
            step.run(context(), frame, [step])
            base.buffer = frame.buffers[slot]
        self._base = None  # type: ignore[assignment]  # its callback holds this object


class Window:
    """`slots` and `views` number the bases and the views. `fingerprint` sums up the large operations, for lockstep.

    While a fused function is recorded, `trace` is its recording and nothing may run.
    """

    def __init__(self) -> None:
        self.leftover: _Leftover | None = None
        self._trace: Any = None
        self.clear()

    def clear(self) -> None:
        self.node: Node = trie.start()
        self.slots: dict[Base, int] = {}
        self.views: dict[View, int] = {}
        self.heads: dict[Base, None] = {}  # of the families that have a member here
        self.constants: list[Any] = []
        self.origins: list[str] = []
        self.fingerprint = self.held_bytes = self.joined = self.largest = 0
        self._next_look = _SHORTEST

    @property
    def trace(self) -> Any:
        """Another thread's recording is none of the caller's business."""
        return self._trace if self._trace is not None and turns.is_mine() else None

    @trace.setter
    def trace(self, recording: Any) -> None:
        self._trace = recording

    @property
    def pending(self) -> bool:
        return self.node.length > 0 or self.leftover is not None

    def refuse_in_trace(self, action: str) -> None:
        """For work that replaying a fused function's operations would not repeat."""
        if self.trace is not None:
            raise TypeError(f"a function under granum.fuse cannot {action}: do that outside it")

    def slot(self, base: Base, written: bool) -> int:
        head = base.head()
        if head is not base:
            self.heads[head] = None
        head.writable = BUSY
        if written:
            head.readable = BUSY
        number = self.slots.get(base)
        if number is None:
            number = self.slots[base] = len(self.slots)
        return number

    def number(self, view: View) -> int:
        number = self.views.get(view)
        if number is None:
            number = self.views[view] = len(self.views)
        return number

    def append(self, kind: str, operator: Any, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
        """An operand is (base, view), a Position, or a list of constants."""
        if gate.most == CLOSED:
            gate.open()
        turns.take()
        try:
            self._append(kind, operator, target, view, operands, detail)
            if view.size >= gate.sharded_from or (gate.sharded_from < 1 << 62 and kind in (CALL, UPDATE)):
                self._add_to_mark(operator, target, view, operands)
            if view.size > gate.most:
                self.joined = 0
            if timeline.attributing:
                self.origins.append(timeline.note_line())
            if self.node.length >= self._next_look and self.trace is None:
                self._flush_if_full()
        finally:
            turns.give()

    def _flush_if_full(self) -> None:
        own = pace.of_work(self.largest) if gate.sharded_from == 1 << 62 else None  # ranks must cut their windows alike
        self._next_look = LONGEST if own is None else own.length
        if self.node.length >= self._next_look:
            front, schedules = self.node.front(), counters.schedules
            self._flush_guarded("the window is full", None, front)
            if own is not None:
                own.note(front.length, counters.schedules > schedules)

    def _append(self, kind: str, operator: Any, target: Base, view: View, operands: Any, detail: Any) -> None:
        codes: list[Any] = []
        for operand in operands:
            if type(operand) is tuple:
                base, read = operand
                codes.append(read_code(self.slot(base, False), self.number(read)))
            elif type(operand) is list:
                codes.append(constant_code(len(self.constants), len(operand)))
                self.constants.extend(operand)
            else:
                codes.append(operand)
        own, self.largest = self.number(view), max(self.largest, view.size)
        points = own if view.whole else self.number(view.points())
        code = read_code(self.slot(target, True), own)
        self.node = self.node.after(kind, operator, code, points, codes, detail, view.size <= gate.small)

    def _add_to_mark(self, operator: Any, target: Base, view: View, operands: Sequence[Any]) -> None:
        """Source lines, scalars and small work have no part in it."""
        reads = [operand for operand in operands if type(operand) is tuple]
        if view.shape and max([view.size] + [read.size for _, read in reads]) >= gate.sharded_from:
            facts = [(base.serial, read.code) for base, read in reads if read.base_shape]
            self.fingerprint = hash((self.fingerprint, operator.code, view.code, target.serial, tuple(facts)))
            if target.buffer is None and not target.serial:
                target.serial = hash((self.fingerprint, history.fingerprint))

    def flush(self, reason: str = "a value is needed", spared: Base | None = None) -> None:
        """Run the recorded operations. `spared` is not stored unless it turns out to live on."""
        turns.take()
        try:
            if self.trace is not None:
                self.refuse_in_trace("read a value that it computes, or make an array whose shape depends on one")
            if self.node.length or self.leftover is not None:
                self._flush_guarded(reason, spared, self.node)
        finally:
            turns.give()

    def _flush_guarded(self, reason: str, spared: Base | None, front: Node) -> None:
        if context().ranks == 1:  # a job of several ranks must be able to end while it waits
            turns.make_handlers_wait()
        profile = timeline.profile
        outer = None if profile is None else profile.begin_flush(reason if front.length else "")
        try:
            self.settle_leftover()
            if front.length:
                self._flush(spared, front)
        finally:
            if profile is not None:
                profile.end_flush(outer)

    def settle_leftover(self) -> None:
        """This needs no message, so one rank alone may do it."""
        leftover = self.leftover
        if leftover is not None:
            leftover.settle()
            self.leftover = None
            self._release([head() for head in leftover.heads])

    def _flush(self, spared: Base | None, front: Node) -> None:
        state, node, slots, heads, origins = context(), self.node, self.slots, self.heads, self.origins
        counters.flushes += 1
        if self.fingerprint:
            history.advance(self.fingerprint)
        frame = Frame(list(self.views), self.constants, [base.layout for base in slots], [b.buffer for b in slots])
        described, pending = describe(slots, frame.layouts), slots.get(spared) if spared is not None else None
        rest, bases = node.path(front.length), list(slots)
        needed = [bases[slot] for later in rest for slot in later.slots()]
        self.clear()
        del slots
        _let_go(bases)
        schedule = None
        try:
            schedule = front.schedule(described, tuple([base is not None for base in bases]), pending, frame.views)
            schedule.run(state, frame, origins)
        except BaseException:
            self._keep_unfinished(node, schedule, frame, bases, as_slots(described), origins)
            self._release([*bases, *heads])
            raise
        for slot in schedule.results:
            bases[slot].layout, bases[slot].buffer = frame.layouts[slot], frame.buffers[slot]
        if needed:
            self._record_again(rest, frame, bases, origins[front.length :])
        self._release(bases)
        self._release(list(heads))
        if frame.spared is not None:
            self._leave(_Leftover(schedule, frame, bases))

    def _leave(self, leftover: _Leftover) -> None:
        self.leftover = leftover
        for reference in leftover.heads:
            reference().writable = BUSY  # type: ignore[union-attr]
        leftover.heads[0]().readable = BUSY  # type: ignore[union-attr]

    def _release(self, bases: list[Any]) -> None:
        busy = self.node.length > 0
        for base in bases:
            if base is not None and not (busy and (base in self.slots or base in self.heads)):
                base.release()

    def _keep_unfinished(
        self, end: Node, schedule: Schedule | None, frame: Frame, bases: list[Any], slots: Any, origins: list[str]
    ) -> None:
        """After a failed compile or allocation, what has not run is pending again, so that no array is lost."""
        ops, nodes = end.ops(), end.path(0)
        finished = {number for step in frame.steps[: frame.done] for number in step.ops}
        if schedule is not None and schedule.recipe is not None and frame.spared is not None:
            finished -= {number for number, op in enumerate(ops) if op.slot == schedule.recipe.slot}
        wanted = {slot for slot, base in enumerate(bases) if base is not None}
        # The scalar that the failed call was to return is of no use to anybody.
        wanted -= {op.slot for op in ops if op.kind == REDUCE and len(op.detail) == len(frame.views[op.view].shape)}
        numbers = []
        for number in range(len(ops) - 1, -1, -1):
            op = ops[number]
            seen = not wanted.isdisjoint((op.slot, *op.results())) or slots[op.slot][2] != op.slot
            stored = op.kind == DEFINE and frame.buffers[op.slot] is not None and number in finished
            if seen and not stored and (number not in finished or op.kind == DEFINE):
                wanted.update([op.slot, *dict(op.reads())])
                numbers.append(number)
        remaining = [ops[number] for number in reversed(numbers)]
        shapes = {slot: frame.views[view].base_shape for op in ops for slot, view in _views_of(op)}
        redefined = {slot for op in remaining for slot in op.results()}
        revived = [base or Base(shapes.get(slot, ()), slots[slot][0]) for slot, base in enumerate(bases)]
        for slot, base in enumerate(revived):
            if slot not in redefined:
                base.layout, base.buffer = frame.layouts[slot], frame.buffers[slot]
            if bases[slot] is None and slots[slot][2] != slot and slots[slot][2] < len(bases):
                base.family = revived[slots[slot][2]]
        self.clear()
        numbers.reverse()
        self._record_again([nodes[k] for k in numbers], frame, revived, [origins[k] for k in numbers if origins])

    def _record_again(self, nodes: list[Node], frame: Frame, bases: list[Any], origins: list[str]) -> None:
        for node in nodes:
            operands = node.operands_among(bases, frame.views, frame.constants)
            target, view = operands.pop(0)
            self._append(node.kind, node.operator, target, view, operands, node.detail)
        self.origins += origins


def _let_go(bases: list[Any]) -> None:
    """Leave those in the list that somebody else holds, and so can still read."""
    for slot in range(len(bases)):
        if _holders(bases, slot) == _LIST_ALONE:  # most are temporaries, for which a weak reference would be wasted
            bases[slot] = None
    references = [(slot, ref(bases[slot])) for slot in range(len(bases)) if bases[slot] is not None]
    for slot, _ in references:
        bases[slot] = None
    for slot, reference in references:
        bases[slot] = reference()


def _holders(items: list[Any], place: int) -> int:
    return getrefcount(items[place])


_LIST_ALONE = _holders([object()], 0)


def _views_of(op: Op) -> list[Read]:
    return [Read(op.slot, op.view), *[operand for operand in op.operands if type(operand) is Read]]


def describe(slots: dict[Base, int], layouts: list[Any]) -> tuple[Any, ...]:
    """The fields of each base's `Slot`, with None for a family that is its own slot."""
    homes: dict[Any, int] = {REPLICATED: 0}
    families: dict[Any, int] = {}
    one_rank, described = gate.sharded_from == 1 << 62, []
    fields: Any = None, None, None
    for base, number in slots.items():
        layout, family = layouts[number], None
        if base.family is not None or base.pinned:
            family = _family(base, slots, families)
        home = 0 if one_rank else None if layout is None else homes.setdefault(layout, len(homes))
        if fields[0] is not base.dtype or fields[1] is not home or fields[2] is not family:
            fields = base.dtype, home, family
            fields = _descriptions.setdefault(fields, fields) if family is None else fields
        described.append(fields)
    return tuple(described)


def _family(base: Base, slots: dict[Base, int], families: dict[Any, int]) -> int:
    """The slot of the family's head, or a number past the slots. All exposed bases are one family."""
    head: Any = None if base.exposed else base.head()
    return slots[head] if head in slots and not head.pinned else families.setdefault(head, len(slots) + len(families))


def forget_plans() -> None:
    """Start afresh, as after a change of the settings."""
    window.flush()
    trie.forget()
    window.clear()
    pace.forget_paces()
    gate.most = CLOSED


window = Window()
