"""Records a function's operations once, on stand-ins for its arguments, and runs their schedule again and again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, NoReturn

from ...comms.geometry.layouts import REPLICATED
from ...comms.geometry.views import View
from ...comms.job.lockstep import history
from ...kernels.monitor import counters, timeline
from ...kernels.operations import DType
from ...kernels.policy import everything_recorded, limits
from ..context import context
from ..nodes import UPDATE, WRITE, Op
from ..plan.formulas import BY_KERNEL
from ..plan.steps import Frame
from . import agreement, readers, turns
from .bases import Base
from .flush import flush
from .foreign import wait_for_device
from .transfer import download_computed
from .window import window


class Unreplayable(BaseException):
    """Ends a recording. It is no `Exception`, so that library code which handles errors lets it through."""


class Parameter(NamedTuple):
    """Stands, among the constants, for the number at `position` of a replay, or for one part of it."""

    position: int
    dtype: DType
    value: Callable[[], Any]
    part: str = ""

    @property
    def known(self) -> bool:
        return False

    @property
    def real(self) -> "Parameter":
        return self._replace(part="real")

    @property
    def imag(self) -> "Parameter":
        return self._replace(part="imag")


class _Reading(NamedTuple):
    """An element of a given array, whose value went into the recording."""

    slot: int
    view: View
    value: bytes


class Trace:
    """A recording in progress. `inputs` stand in for the arguments, and have the first slots."""

    def __init__(self, arguments: Sequence[Base]) -> None:
        self.inputs = [Base(base.shape, base.dtype, base.layout) for base in arguments]
        self.actual = dict(zip(self.inputs, arguments))
        self.findings: dict[Any, dict[Any, Any]] = {}
        self.readings: list[_Reading] = []
        self.aliases: dict[Base, tuple[Base, Callable[[Base], Base]]] = {}  # each one's source, and how it was made
        self.conditions: dict[Any, tuple[Callable[[], Any], Any]] = {}
        self.obstacle = ""
        self.outputs: set[int] = set()
        self.derived: dict[int, tuple[int, Callable[[Base], Base]]] = {}  # views that are made anew from their sources
        for stand_in, base in self.actual.items():
            stand_in.serial = int(bool(base.serial))
            window.slot(stand_in, False)

    def refuse(self, action: str) -> NoReturn:
        """The function does what a replay cannot."""
        self.obstacle = self.obstacle or action
        raise Unreplayable(action)

    def reader(self, base: Base, view: View) -> Callable[[], Any] | None:
        """What finds the value that an element had when the function was called, if it still has that."""
        actual, slot, earlier = self.actual.get(base, base), window.slot(base, False), window.node
        if actual.buffer is None:
            return None

        def read() -> Any:
            bases = list(window.bases)
            written = (bases[op.slot].head() for op in earlier.ops() if op.kind in (WRITE, UPDATE))
            if any(self.actual.get(head, head).head() is actual.head() for head in written):
                flush()  # which refuses
            value = download_computed(actual, view)
            self.readings.append(_Reading(slot, view, value.tobytes()))
            return value[()]

        return read

    def wanted(self, base: Base) -> int:
        """The slot of a result."""
        slot = window.slot(base, False)
        if base in self.aliases:
            source, make = self.aliases[base]
            self.derived[slot] = self.wanted(source), make
        elif base.buffer is None and base.mirror is not None:
            self.derived[slot] = self.wanted(base.mirror.source), base.mirror.again(base.shape)
        else:
            self.outputs.add(slot)
        return slot


def depends_on(read: Callable[..., Any], *arguments: Any) -> None:
    """What is being recorded holds only while `read(*arguments)` is equal to what it is now."""
    if window.is_recording():
        window.trace.conditions[read, *arguments] = partial(read, *arguments), read(*arguments)


@contextmanager
def recording(arguments: Sequence[Base]) -> Iterator[Trace]:
    """Operations in this block do not run. Unless it makes a `Replay` of them, they are lost. The window is empty."""
    context()
    try:
        window.trace = Trace(arguments)
        with everything_recorded():
            yield window.trace
    finally:
        heads = [base.head() for base in window.slots]
        window.trace = None
        window.clear()
        for head in heads:
            if head.buffer is not None:
                head.release()


def _fingerprint(ops: list[Op], views: list[View]) -> int:
    """Of the large operations. Unlike the window's, it does not tell when each rank has made its recording."""
    large = []
    for op in ops:
        touched = [views[op.view], *[views[view] for _, view in op.reads()]]
        if max([view.size for view in touched]) >= limits.sharded_from:
            large.append((op.operator.code, *[view.code for view in touched]))
    return hash(tuple(large))


class Results:
    """The bases of one replay, by slot."""

    def __init__(self, replay: "Replay", frame: Frame, given: dict[int, Base]) -> None:
        self._replay, self._frame, self._bases = replay, frame, given

    def base(self, slot: int) -> Base:
        if slot not in self._bases:
            if slot in self._replay.derived:
                source, make = self._replay.derived[slot]
                self._bases[slot] = make(self.base(source))
            else:
                base = Base(*self._replay.forms[slot], self._frame.layouts[slot], self._frame.buffers[slot])
                base.serial = hash((history.fingerprint, slot)) if self._replay.fingerprint and base.shape else 0
                self._bases[slot] = base
        return self._bases[slot]


class Replay:
    """The window's operations. The bases that they are given are the arguments, and those `captured` from outside."""

    def __init__(self, trace: Trace) -> None:
        for head in list(window.heads):
            window.slot(head, False)
        bases, ops = list(window.bases), window.node.ops()
        self.forms, self.derived, self.fingerprint = (
            [(base.shape, base.dtype) for base in bases],
            trace.derived,
            window.fingerprint and _fingerprint(ops, list(window.views)),
        )
        self._node, self._views, self._constants = window.node, list(window.views), window.constants
        self._origins, self._readings = window.origins, trace.readings
        self._parameters = [(k, c.position, c.part) for k, c in enumerate(self._constants) if type(c) is Parameter]
        self._constants = [None if type(constant) is Parameter else constant for constant in self._constants]
        self._captured = {slot: base for slot, base in enumerate(bases) if base.buffer is not None}
        self._layouts = [base.layout if base.buffer is not None or base in trace.actual else None for base in bases]
        self._described = window.describe(self._layouts)
        given = {*range(len(trace.inputs)), *self._captured}
        self._live = tuple(slot in given or slot in trace.outputs for slot in range(len(bases)))
        self._heads = [window.slots[base.head()] for base in bases]
        self._written = {self._heads[op.slot] for op in ops if op.kind in (WRITE, UPDATE)} & given
        self._results = list(self._written | (trace.outputs - given))
        self._conditions = list(trace.conditions.values())
        self.can_fail = any([op.is_algorithm and op.operator.can_fail for op in ops])
        self._kinships: dict[tuple[int, ...], tuple[Any, ...]] = {}

    def writes_exposed(self, arguments: list[Base]) -> bool:
        return any([(self._captured.get(slot) or arguments[slot]).exposed for slot in self._written])

    def fits(self, arguments: list[Base]) -> bool:
        """Whether the given bases lie as they did, and have the elements that the recording has read."""
        for read, value in self._conditions:
            if read() != value:
                return False
        for slot, base in self._captured.items():
            if base.layout is not self._layouts[slot] or base.mirror is not None:
                return False
        for slot, view, value in self._readings:
            base = self._captured.get(slot) or arguments[slot]
            if download_computed(base, view).tobytes() != value:
                return False
            for written in self._written:  # the value was read on the grounds that nothing had changed it
                other = self._captured.get(written) or arguments[written]
                if written != self._heads[slot] and other.head() is base.head():
                    return False
        return True

    def _slots(self, given: dict[int, Base]) -> tuple[Any, ...]:
        """Arguments that the recording took for strangers may share memory this time."""
        for base in given.values():
            if base.pinned or base.family is not None:
                return self._related_slots(given)
        return self._described if len(set(given.values())) == len(given) else self._related_slots(given)

    def _related_slots(self, given: dict[int, Base]) -> tuple[Any, ...]:
        firsts: dict[Any, int] = {}
        kinship = tuple([firsts.setdefault(None if b.exposed else b.head(), slot) for slot, b in given.items()])
        if kinship not in self._kinships:
            first_of, past = dict(zip(given, kinship)), 2 * len(self._heads)
            shared = {first for slot, first in first_of.items() if first != slot}
            self._kinships[kinship] = tuple(
                (dtype, home, past + first_of[head] if first_of.get(head) in shared else family)
                for (dtype, home, family), head in zip(self._described, self._heads)
            )
        return self._kinships[kinship]

    def run(self, arguments: list[Base], values: Sequence[Any]) -> Results:
        """Nothing is pending."""
        state, given = context(), dict(enumerate(arguments)) | self._captured
        frame = Frame(self._views, list(self._constants), list(self._layouts), [None] * len(self._layouts), BY_KERNEL)
        for place, position, part in self._parameters:
            frame.constants[place] = getattr(values[position], part) if part else values[position]
        exposed = False
        for slot, base in given.items():
            frame.buffers[slot], exposed = base.buffer, exposed or (base.head().pinned and base.exposed)
        sharded = agreement.run_on(given.values(), frame.constants, bool(self.fingerprint))
        if self.fingerprint:
            history.advance(self.fingerprint, *[one.serial for one in given.values() if one.shape])
        for slot in self._written:
            readers.before_write(given[slot], None, False)
        if not self._node.length:
            return Results(self, frame, given)
        if limits.alone:
            turns.make_handlers_wait()
        counters.flushes += 1
        outer = timeline.profile and timeline.profile.begin_flush("a fused function is called")
        try:
            if exposed:
                wait_for_device()
            origins = self._origins if timeline.attributing else ()  # it may have been recorded in a profile
            self._node.schedule(self._slots(given), self._live, None, self._views).run(state, frame, origins)
            if exposed:
                wait_for_device()
        finally:
            if outer:
                timeline.profile.end_flush(outer)
        if sharded and any([frame.layouts[slot] is REPLICATED for slot in self._results]):
            agreement.confirm()
        return Results(self, frame, given)
