"""Finds the host values that go into sharded work, so that ranks which disagree on them are stopped.

    what goes in                        counts by
    a constant, an option, a host array its checksum
    a small view of a sharded array     where it lies; the fingerprint has the large ones
    an array that every rank holds      its `digest`: the checksum of its elements, or of all that it was recorded from

They are summed up in `history.values`, which the ranks compare in each collective, without a message of its own. Work
on whole arrays alone adds nothing, so one rank may still do it by itself. NumPy writes to such arrays at no extra
cost: that outdates the digest, and the elements are read again when sharded work next needs them.

A whole array is read without a collective. So a window that fills one from sharded arrays ends with a comparison,
unless one of its reductions has made that.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from sys import _getframe
from typing import Any

from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import Shape, View, whole
from ...comms.job.lockstep import Source, checksum, history
from ...kernels.monitor import calling_frame, script_frame
from ...kernels.policy import limits
from ..context import context
from ..nodes import CALL, DEFINE, REDUCE, UPDATE, WRITE
from . import postponed
from .bases import BUSY, Base
from .window import window

_algorithms = 0  # that are running
_publishing = False  # the window has sharded work that writes to a whole array


def enter(kind: str, target: Base, view: View, operands: Sequence[Any], detail: Any) -> bool:
    """Account for a node that is about to be recorded. False asks for a flush, and then for another try."""
    global _publishing
    if _algorithms or window.trace is not None or (kind is CALL and target.family is not None):  # that is an alias
        return True
    head, writes = target.head(), kind is WRITE or kind is UPDATE
    further = operands[len(operands) - detail :] if kind is CALL else ()
    if writes:
        spreads = not is_whole(target)
        _overwritten(head)
    elif kind is DEFINE and isinstance(detail, Layout):
        spreads = detail is not REPLICATED
    else:
        spreads = (kind is REDUCE or not target.kept_whole) and _is_large(view.shape)
    values = 0 if view.size >= limits.sharded_from or not writes else checksum(view.code)
    wholes = []
    for operand in operands[: len(operands) - len(further)] if further else operands:
        if type(operand) is not tuple:
            values = checksum(operand, values) if type(operand) is list else values
            continue
        base, read = operand
        if is_whole(base):
            wholes.append(operand)
            spreads = spreads or (kind is not DEFINE and kind is not WRITE and _is_large(read.shape))
        else:
            spreads = True
            if read.size < limits.sharded_from:
                values = checksum(read.code, values)
            if base.head().digest:  # work on whole arrays has been fused with sharded work, and is cut as that is
                values = checksum(base.head().digest, values)

    known = True
    for base, read in wholes:
        if _is_known(base.head()) or not (_is_pending(base.head()) or (not spreads and _is_large(base.head().shape))):
            values = _values_of(base, read, values)
        elif spreads:
            return False
        else:
            known = False  # a pass over a large array can wait until sharded work needs the result

    if spreads:
        _publishing = _publishing or _may_publish(kind, target, operands, detail)
        if values:
            _add(values)
        values = 0
    if not writes:
        for base, _ in [(target, view), *further] if further else [(target, view)]:
            base.spread, base.digest, base.digested = spreads, values, 0 if known else -1
    elif not known:
        head.digested = -1
    elif not spreads:
        head.digest = checksum(values, head.digest)
    return True


def _may_publish(kind: str, target: Base, operands: Sequence[Any], detail: Any) -> bool:
    """Whether sharded work may leave its result whole on every rank, by other messages than a reduction's."""
    if target.layout is not None:
        return target.layout is REPLICATED
    if kind is REDUCE or (_is_large(target.shape) and not target.kept_whole and detail is not REPLICATED):
        return False
    if kind is DEFINE and detail is not REPLICATED and target.shape:
        for operand in operands:
            if type(operand) is tuple and not is_whole(operand[0]) and not operand[1].broadcasts:
                return False  # it is cut as that operand is
    return True


def take_publishing() -> bool:
    """For the flush that begins: whether it must end with `confirm`."""
    global _publishing
    publishing, _publishing = _publishing, False
    return publishing


def confirm() -> None:
    """Collective. It sends nothing if the ranks have compared all host values so far."""
    if not history.has_values_of(history.compared):
        context().job.confirm()


def _is_large(shape: Shape) -> bool:
    return len(shape) > 0 and prod(shape) >= limits.sharded_from


def is_whole(base: Base) -> bool:
    """Whether each rank works out all of it by itself."""
    if base.layout is None:
        return not base.head().spread and base.mirror is None
    return base.layout is REPLICATED and base.mirror is None


def _is_known(head: Base) -> bool:
    """Whether the digest holds. Reading a device's memory would stall it, so there it has to."""
    return not (head.pinned and head.exposed) and (head.digested == head.version or limits.asynchronous)


def _is_pending(head: Base) -> bool:
    if head.readable == BUSY:
        postponed.settle()  # it needs no message, and so no flush
    return head.readable == BUSY


def _values_of(base: Base, view: View, earlier: int) -> int:
    """Of a whole array that is known or computed."""
    head = base.head()
    earlier = checksum(view.code, earlier)
    if not _is_known(head):
        if _is_large(head.shape) and 2 * view.size < prod(base.shape) and not limits.asynchronous:
            return checksum(base.on_host(view), earlier)
        _learn(head)
    return checksum(head.digest, earlier)


def _learn(head: Base) -> None:
    head.digest, head.digested = checksum(context().space.to_host(head.shard())), head.version


def _overwritten(head: Base) -> None:
    """A recorded write has just raised the version. The digest goes on to stand for the elements that it leaves."""
    if head.digested == head.version - 1 and head.digested >= 0:
        head.digested = head.version
    elif head.layout is REPLICATED and not (_is_known(head) or _is_large(head.shape) or _is_pending(head)):
        _learn(head)


def _add(values: int) -> None:
    history.values = checksum(values, history.values)
    frame: Any = _getframe()
    source = history.sources.get(_place(frame))
    if source is None:
        frame = script_frame(frame) or calling_frame(frame) or frame
        source = history.sources.get(_place(frame))
    if source is None:
        source = history.sources[_place(frame)] = Source(f"{frame.f_code.co_filename}:{frame.f_lineno}")
    source.values = checksum(values, source.values)


def _place(frame: Any) -> tuple[str, int, int]:
    """Finding the number of its line would take far longer."""
    code = frame.f_code
    return code.co_filename, code.co_firstlineno, frame.f_lasti


def require(values: Any) -> None:
    """These host values go into sharded work outside the window."""
    if not (limits.alone or _algorithms):
        _add(checksum(values))


def made_from(base: Base, values: Any) -> None:
    """A new base has been filled outside the window, with elements that follow from these host values."""
    if not (limits.alone or _algorithms):
        if base.layout is REPLICATED or window.trace is not None:
            base.digest, base.digested = checksum(values), base.version
        else:
            _add(checksum(values))


def run_on(bases: Iterable[Base], values: Any, large: bool = False) -> bool:
    """Work outside the window is about to use computed bases and host values. Returns whether it is sharded."""
    if limits.alone or _algorithms:
        return False
    digest = checksum(values)
    for base in bases:
        if is_whole(base):
            postponed.settle()
            digest = _values_of(base, whole(base.shape), digest)
        else:
            large, digest = True, checksum(base.digest, digest)
    if large:
        _add(digest)
    return large


@contextmanager
def algorithm() -> Iterator[None]:
    """Its operands have been accounted for. What it records by itself may well differ from rank to rank."""
    global _algorithms
    _algorithms += 1
    try:
        yield
    finally:
        _algorithms -= 1
