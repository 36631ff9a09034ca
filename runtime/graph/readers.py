"""The one rule for pending work: whatever will read some memory is known to that memory's head, and not to an alias.

    reader                                        known by            a write
    a node in the window, a postponed result      `head.writable`     runs it first, or is recorded behind it
    a mirror                                      `head.writes`       is logged, for it to catch up with
    a selection, a mask, bounds, a GPU's pages    `head.version`      outdates what was found

Every write calls `before_write`, whether the window, NumPy, a fused function or an algorithm makes it. It holds
the turn from then until it is made or recorded, so that for other threads the values and the version change together.
"""

from typing import Any
from weakref import ref

from ...comms.geometry.views import View
from ...kernels.budgets import Budget
from ...kernels.policy import limits
from . import flush, postponed, taping, turns
from .bases import BUSY, Base
from .window import window


def before_write(base: Base, view: View | None, recorded: bool) -> None:
    """`view` is what will change, or None if that is not told. A `recorded` write takes its place behind the window."""
    head = base.head()
    if not recorded and limits.at_once <= 0:  # a tape shuts the door to NumPy, and this is quicker to ask
        taping.before_unseen_write(base)
    if head.writable == BUSY and not recorded:
        settle(head)
    head.version += 1
    head.findings = None
    told = head.writes is not None and view is not None and base.mirror is None
    if told and base.dtype.itemsize == head.dtype.itemsize:
        head.writes.append((head.version, view))


def settle(head: Base) -> None:
    """Run whatever waits to read or write this memory."""
    turns.take()
    try:
        postponed.settle()  # first, since the window must run on all ranks or on none
        if head.writable == BUSY:
            flush.flush("pending work reads what is to be written")
    finally:
        turns.give()


def before_read(base: Base) -> None:
    """A mirror catches up with the writes to its source."""
    if base.mirror is not None:
        base.mirror.pull(base)


def after_write(base: Base, view: View) -> None:
    """A mirror passes on what has been written, or recorded to be written, through it."""
    if base.mirror is not None:
        base.mirror.push(base, view)


def findings(base: Base) -> dict[Any, Any]:
    """Room for what has been found out about a base's values. It is emptied when they change."""
    head = base.head()
    if base.exposed:
        return {}
    if window.is_recording():  # a later call may have other values
        return window.trace.findings.setdefault((base, head.version), {})
    if base.findings is None or base.findings[0] != head.version:
        base.findings = head.version, {}
    return base.findings[1]


def remember(base: Base, key: Any, value: Any, budget: Budget, nbytes: int) -> Any:
    """Enter a finding, and return it. One spares messages, so all ranks must charge the budget alike."""
    findings(base)[key] = value
    if not window.is_recording():
        budget.charge(nbytes, _forget, ref(base), base.head().version, key)
    return value


def _forget(reference: Any, version: int, key: Any) -> None:
    base = reference()
    if base is not None and base.findings is not None and base.findings[0] == version:
        base.findings[1].pop(key, None)
