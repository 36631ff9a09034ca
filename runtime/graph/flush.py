"""Running the window: when it is full, or when a value is needed."""

from collections.abc import Sequence
from sys import getrefcount
from typing import Any
from weakref import ref

from ...comms.geometry.views import View
from ...comms.job.lockstep import history
from ...kernels.budgets import plans
from ...kernels.monitor import counters, timeline
from ...kernels.policy import CLOSED, MOST_HELD, WINDOW_LENGTHS, limits
from ..context import context
from ..plan.formulas import forget_work
from ..plan.steps import Frame
from . import agreement, pace, postponed, turns
from .bases import Base
from .recovery import keep_unfinished
from .trie import Node, as_slots
from .window import window

_LONGEST, _SHORTEST = max(WINDOW_LENGTHS), min(WINDOW_LENGTHS)


def queue(kind: str, operator: Any, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
    """Add a node to the window, and run the first part of that if it is full."""
    if limits.at_once == CLOSED:
        context()
    turns.take()
    try:
        while not (limits.alone or agreement.enter(kind, target, view, operands, detail)):
            flush("the ranks compare an array that each has worked out")
        window.add(kind, operator, target, view, operands, detail)
        if not limits.alone:
            window.mark(kind, operator, target, view, operands)
        if view.size > limits.at_once:
            window.joined = 0
        if timeline.attributing:
            window.origins.append(timeline.note_line())
        if window.node.length >= max(window.next_look, _SHORTEST) and window.trace is None:
            _flush_if_full()
    finally:
        turns.give()


def _flush_if_full() -> None:
    own = pace.of_work(window.largest) if limits.alone else None  # ranks must cut their windows alike
    window.next_look = _LONGEST if own is None else own.length
    if window.node.length >= window.next_look or window.from_numpy > MOST_HELD:
        front, schedules = window.node.front(), counters.schedules
        _flush("the window is full", None, front)
        if own is not None:
            own.note(front.length, counters.schedules > schedules)


def is_pending() -> bool:
    return window.node.length > 0 or postponed.is_waiting()


def flush(reason: str = "a value is needed", spared: Base | None = None) -> None:
    """Run the recorded operations. `spared` is not stored unless it turns out to live on."""
    turns.take()
    try:
        forbid_replay("read a value that it computes, or make an array whose shape depends on one")
        if is_pending():
            _flush(reason, spared, window.node)
    finally:
        turns.give()


def forbid_replay(action: str) -> None:
    """For work that replaying a fused function's operations would not repeat. The function then just runs."""
    if window.is_recording():
        window.trace.refuse(action)


def _flush(reason: str, spared: Base | None, front: Node) -> None:
    if limits.alone:  # a job of several ranks must be able to end while it waits
        turns.make_handlers_wait()
    profile = timeline.profile
    outer = None if profile is None else profile.begin_flush(reason if front.length else "")
    try:
        postponed.settle()
        if front.length:
            _run(spared, front)
    finally:
        if profile is not None:
            profile.end_flush(outer)


def _run(spared: Base | None, front: Node) -> None:
    """Run the window as far as `front`. The rest of it begins the next one."""
    state, end, origins, bases = context(), window.node, window.origins, window.bases
    counters.flushes += 1
    publishing = agreement.take_publishing()
    if window.fingerprint:
        history.advance(window.fingerprint)
    frame = Frame(window.views, window.constants, [b.layout for b in bases], [b.buffer for b in bases])
    described, spared_slot = window.describe(frame.layouts), None if spared is None else window.slots.get(spared)
    rest = end.path(front.length)
    needed = [bases[slot] for later in rest for slot in later.slots()]
    heads = _weak_heads(bases) if window.heads else {}
    window.clear()
    _let_go(bases)
    schedule = None
    try:
        schedule = front.schedule(described, tuple([b is not None for b in bases]), spared_slot, frame.views)
        schedule.run(state, frame, origins)
    except BaseException:
        keep_unfinished(end, schedule, frame, bases, as_slots(described), origins)
        _release(_memories(bases, heads))
        raise
    for slot in schedule.results:
        bases[slot].layout, bases[slot].buffer = frame.layouts[slot], frame.buffers[slot]
    if needed:
        window.add_again(rest, bases, frame.views, frame.constants)
        window.origins += origins[front.length :]
    memories = _memories(bases, heads)
    held = () if frame.spared is None else postponed.leave(schedule, frame, bases, memories)
    _release(memories)
    for head, written in held:  # with no Python in between, during which another thread could write
        head.hold(written)
    if publishing:
        agreement.confirm()


def _weak_heads(bases: list[Any]) -> dict[int, Any]:
    """By the slot of each alias. Its memory may outlive it, and must not live on for the window's sake."""
    return {slot: ref(base.family) for slot, base in enumerate(bases) if base.family is not None}


def _memories(bases: list[Any], heads: dict[int, Any]) -> list[Any]:
    """For each slot, the head that keeps the state of its memory, unless nobody can reach that any more."""
    return [heads[slot]() if slot in heads else bases[slot] for slot in range(len(bases))] if heads else bases


def _release(heads: list[Any]) -> None:
    busy = window.node.length > 0
    for head in heads:
        if head is not None and not (busy and (head in window.slots or head in window.heads)):
            head.release()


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


def forget_plans() -> None:
    """Start afresh, as after a change of the settings."""
    flush()
    plans.clear()
    forget_work()
    window.clear()
    pace.forget_paces()
    context().set_limits()
