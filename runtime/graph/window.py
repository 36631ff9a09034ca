"""The window: the operations recorded since the last flush, and the flush that runs them."""

import signal
import threading
from _signal import getsignal  # type: ignore[import-not-found]  # `signal.getsignal` is far slower
from collections.abc import Sequence
from types import FrameType
from typing import Any
from weakref import ref

from ...comms.job.lockstep import course
from ...kernels.monitor import timeline
from ..context import context
from ..nodes import CONSTANT, INDEX, REDUCE, WRITE, Op
from ..plan.fusion import cheapest_cut
from ..plan.plans import Key, Plan, plan_for
from ..plan.steps import Buffers
from .bases import Base

LONGEST = 512  # operations


class _Leftover:
    """How to compute a base that a flush left pending. It is dropped as soon as the base dies."""

    def __init__(self, base: Base, slot: int, plan: Plan, buffers: Buffers, constants: list[Any]) -> None:
        self.base = ref(base, _drop_leftover)
        self.slot, self.key, self.constants = slot, plan.leftover, constants
        self.buffers = [buffer if number in plan.leftover_inputs else None for number, buffer in enumerate(buffers)]

    def settle(self) -> None:
        if (base := self.base()) is not None and self.key is not None:
            for step in plan_for(self.key).steps:
                step.run(context(), self.buffers, self.constants)
            base.buffer = self.buffers[self.slot]


def _drop_leftover(_: object) -> None:
    window.leftover = None


class Window:
    __slots__ = ("ops", "slots", "constants", "origins", "held_bytes", "leftover", "trace", "interrupted")

    def __init__(self) -> None:
        self.leftover: _Leftover | None = None
        self.interrupted = False
        self.trace: list[Base] | None = None  # while a fused function is recorded: the bases it has allocated
        self.clear()

    define: Any = None

    def clear(self) -> None:
        self.ops: list[Any] = []  # plain tuples with the fields of Op, which are quicker to make
        self.slots: dict[Base, int] = {}
        self.constants: list[Any] = []
        self.origins: list[str] = []
        self.held_bytes = 0

    def refuse_in_trace(self, action: str) -> None:
        """For work that replaying a fused function's operations would not repeat."""
        if self.trace is not None:
            raise TypeError(f"a function under granum.fuse cannot {action}: do that outside it")

    def flush_front(self) -> None:
        """Run the first part of a full window. A loop is cut between its turns, so that its windows repeat."""
        length = len(self.ops)
        self.flush(count=cheapest_cut([Op(*op) for op in self.ops], length // 2, length * 3 // 4))

    def flush(self, operand: Base | None = None, count: int | None = None) -> None:
        """Run the recorded operations, or the first `count`. `operand` is not stored unless it turns out to live on."""
        if self.trace is not None:
            self.refuse_in_trace("read a value, or use an operation that needs its operands at once, such as a reshape")
        if self.ops or self.leftover is not None:
            if getsignal(signal.SIGINT) is signal.default_int_handler:
                _take_over_interrupts()
            try:
                self._flush(operand, count)
            finally:
                interrupted, self.interrupted = self.interrupted, False
            if interrupted:
                raise KeyboardInterrupt

    def _flush(self, operand: Base | None, count: int | None) -> None:
        if self.leftover is not None:
            self.leftover.settle()
            self.leftover = None
        if not self.ops:
            return
        ops, slots, constants, origins = self.ops, self.slots, self.constants, self.origins
        self.clear()
        if count is not None:
            self._record_again(range(count, len(ops)), ops, list(slots), constants, origins)
            ops = ops[:count]
        pending = slots.get(operand, -1) if operand is not None else -1
        described = tuple([(b.dtype, b.layout, n if b.parent is None else _family(b, slots)) for b, n in slots.items()])
        buffers: Buffers = [base.buffer for base in slots]
        inputs = [course.serials.get(base, 0) for base in slots if base.buffer is not None] if course.serials else []
        # Once the window lets go, the bases that remain are those that somebody can still read.
        references = [ref(base) for base in slots]
        del slots
        bases = [reference() for reference in references]
        key: Key = (tuple(ops), described, tuple([base is not None for base in bases]), pending, None)
        self._run(key, bases, buffers, constants, origins, inputs)

    def _run(
        self, key: Key, bases: list[Any], buffers: Buffers, constants: list[Any], origins: list[str], inputs: list[int]
    ) -> None:
        state, plan, done = context(), None, 0
        try:
            plan = plan_for(key)
            if state.ranks > 1:
                course.run_window(plan, key[0], inputs, bases)
            if state.settings.debug:
                plan.report()
            buffers += plan.extra_slots
            for step in plan.steps:
                if self.interrupted:
                    raise KeyboardInterrupt
                if origins and step.ops:
                    timeline.origin = origins[max(step.ops)]
                step.run(state, buffers, constants)
                for slot in step.released:
                    buffers[slot] = None
                done += 1
        except BaseException:
            self._keep_unfinished(key, plan, done, bases, buffers, constants, origins)
            raise
        for slot in plan.results:
            bases[slot].layout, bases[slot].buffer = plan.layouts[slot], buffers[slot]
        if plan.leftover is not None:
            self.leftover = _Leftover(bases[key[3]], key[3], plan, buffers, constants)

    def _keep_unfinished(
        self,
        key: Key,
        plan: Plan | None,
        done: int,
        bases: list[Any],
        buffers: Buffers,
        constants: list[Any],
        origins: list[str],
    ) -> None:
        """After a failed compile or allocation, what has not run is pending again, so that no array is lost."""
        ops = [Op(*op) for op in key[0]]
        finished = {number for step in plan.steps[:done] for number in step.ops} if plan else set()
        if plan is not None and plan.leftover is not None:
            finished -= {number for number, op in enumerate(ops) if op.slot == key[3]}
        # The scalar that the failed call was to return is of no use to anybody.
        wanted = {slot for slot, base in enumerate(bases) if base is not None}
        wanted -= {op.slot for op in ops if op.kind == REDUCE and not op.result_shape()}
        numbers = []
        for number in range(len(ops) - 1, -1, -1):
            op = ops[number]
            if number not in finished and (op.slot in wanted or (op.kind == WRITE and key[1][op.slot][2] != op.slot)):
                wanted.update([op.slot, *dict(op.reads())])
                numbers.append(number)
        shapes = {slot: view.base_shape for op in ops for slot, view in (*op.reads(), (op.slot, op.view))}
        redefined = {ops[number].slot for number in numbers if ops[number].kind != WRITE}
        revived = [base or Base(shapes.get(slot, ()), key[1][slot][0]) for slot, base in enumerate(bases)]
        for slot, base in enumerate(revived):
            if slot not in redefined:
                base.layout, base.buffer = plan.layouts[slot] if plan else key[1][slot][1], buffers[slot]
        later = self.ops, list(self.slots), self.constants, self.origins
        self.clear()
        self._record_again(numbers[::-1], ops, revived, constants, origins)
        self._record_again(range(len(later[0])), *later)

    def _record_again(
        self, numbers: Sequence[int], ops: list[Any], bases: list[Base], constants: list[Any], origins: list[str]
    ) -> None:
        slots = self.slots
        for number in numbers:
            kind, operator, slot, view, operands, detail = ops[number]
            renamed = []
            for (source, where), dtype in zip(operands, operator.inputs):
                if source == CONSTANT:
                    renamed.append((CONSTANT, len(self.constants)))
                    self.constants += constants[where : where + (2 if dtype.kind == "c" else 1)]
                else:
                    renamed.append((INDEX if source == INDEX else slots.setdefault(bases[source], len(slots)), where))
            self.ops.append((kind, operator, slots.setdefault(bases[slot], len(slots)), view, tuple(renamed), detail))
            self.origins += origins[number : number + 1]


def _take_over_interrupts() -> None:
    """Once, not for each flush: changing a handler costs as much as a small flush. A job of several ranks just ends."""
    if context().ranks == 1 and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, _on_interrupt)


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    """Python's own handler, except that a flush stops between two steps: a step that is cut short would run twice."""
    while frame is not None and frame.f_code is not plan_for.__code__:
        if frame.f_code is Window._flush.__code__:
            window.interrupted = True
            return
        frame = frame.f_back
    raise KeyboardInterrupt


def _family(base: Base, slots: dict[Base, int]) -> int:
    """The slot of the family's head, or a number past the slots that stands for it."""
    head = base.head()
    if head in slots:
        return slots[head]
    return len(slots) + next(number for other, number in slots.items() if other.head() is head)


window = Window()
