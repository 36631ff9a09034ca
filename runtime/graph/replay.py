"""Records a function's operations once, on stand-ins for its arguments, and runs their plan again and again."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import ref

from ...comms.geometry.views import whole
from ...kernels.operations import DType, copy_as
from ..context import context
from ..nodes import DEFINE, WRITE
from ..plan.plans import Plan, plan_for
from . import record
from .bases import OUTSIDE, Base
from .foreign import wait_for_device
from .scalars import Scalar
from .window import window


class Parameter(NamedTuple):
    """Stands, among the constants, for the number at `position` of a replay, or for one part of it."""

    position: int
    dtype: DType
    part: str = ""

    @property
    def real(self) -> "Parameter":
        return self._replace(part="real")

    @property
    def imag(self) -> "Parameter":
        return self._replace(part="imag")

    def value(self) -> Any:
        raise TypeError(
            "a function under granum.fuse cannot read the value of a number that it is passed: "
            "name that parameter in `static`, or work with it through Granum's functions"
        )


def stand_in(position: int, dtype: DType, weak: type | None) -> Scalar:
    """A formula whose only operand is a constant."""
    formula, parameter = Scalar(dtype, weak=weak), Parameter(position, dtype)
    formula.operator, formula.operands, formula.size = copy_as(dtype), [parameter], 1  # type: ignore[list-item]
    return formula


@contextmanager
def recording(inputs: Sequence[Base]) -> Iterator[None]:
    """Operations in this block do not run. Its last act is to make a `Replay` of them."""
    window.flush()
    window.trace, window.slots = [], {base: slot for slot, base in enumerate(inputs)}
    try:
        yield
    finally:
        window.trace = None
        window.clear()


class Replay:
    """The window's operations, of which the first `inputs` slots are arguments and `outputs` are wanted."""

    def __init__(self, inputs: int, outputs: Sequence[Base]) -> None:
        assert window.trace is not None
        self.output_slots = [window.slots.setdefault(base, len(window.slots)) for base in outputs]
        bases, ops = list(window.slots), window.ops
        written = {op[2] for op in ops if op[0] == WRITE}
        # An array that the function allocated, and changes or returns, must be a new one in each call.
        for slot in sorted(written.union(self.output_slots)):
            if (base := bases[slot]) in window.trace:
                view = whole(base.shape)
                if view.size:
                    ops.insert(0, (DEFINE, copy_as(base.dtype), slot, view, ((len(bases), view),), base.layout))
                    bases[slot] = Base(base.shape, base.dtype)
                    bases.append(base)
        self._ops, self._constants = tuple(ops), window.constants
        self._parameters = [(k, c.position, c.part) for k, c in enumerate(self._constants) if type(c) is Parameter]
        self._forms = [(base.dtype, base.layout) for base in bases]
        self._captured = [(slot, base) for slot, base in enumerate(bases) if base.buffer is not None]
        given = [*range(inputs), *(slot for slot, _ in self._captured)]
        self._live = tuple(slot in given or slot in self.output_slots for slot in range(len(bases)))
        self._given, self._blank = given, [None] * (len(bases) - inputs)
        self._written = [position for position, slot in enumerate(given) if slot in written]
        self._made = [ref(base) for slot, base in enumerate(bases) if slot not in given[inputs:]]
        self._plans: dict[tuple[int, ...], Plan] = {}

    def check_nothing_escaped(self) -> None:
        """Call this once the function's arguments and results have been dropped."""
        if any(made() is not None for made in self._made):
            gc.collect()
        if any(made() is not None for made in self._made):
            raise TypeError("a function under granum.fuse cannot keep an array or a scalar for later: return it")

    def _plan(self, families: tuple[int, ...]) -> Plan:
        family = dict(zip(self._given, families))
        described = tuple((*form, family.get(slot, slot)) for slot, form in enumerate(self._forms))
        plan = self._plans[families] = plan_for((self._ops, described, self._live, -1, False))
        return plan

    def run(self, bases: list[Base], numbers: Sequence[Any]) -> tuple[Plan, list[Any]]:
        """The plan, and the buffer of each slot. Nothing is pending, and the list of `bases` is used up."""
        buffers: list[Any] = [base.buffer for base in bases]
        buffers += self._blank
        for slot, base in self._captured:
            buffers[slot] = base.buffer
            bases.append(base)
        families: tuple[int, ...] = ()
        related = len(set(bases)) < len(bases)
        for base in bases:
            if base.parent is not None or base.mirror is not None:
                related = True
        if related:
            for base in bases:
                record.compute(base)
            heads = [base.head() for base in bases]
            families = tuple([self._given[heads.index(head)] for head in heads])
        plan, state, constants = self._plans.get(families) or self._plan(families), context(), self._constants
        for place, position, part in self._parameters:
            constants[place] = getattr(numbers[position], part) if part else numbers[position]
        buffers += plan.extra_slots
        for step in plan.steps:
            step.run(state, buffers, constants)
            for slot in step.released:
                buffers[slot] = None
        for position in self._written:
            base = bases[position]
            if related:
                record.changed(base)
            else:
                base.version = next(record.versions)
        if related and OUTSIDE in heads:
            wait_for_device()
        return plan, buffers
