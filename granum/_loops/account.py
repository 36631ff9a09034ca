"""The work that Python has done in a loop, and what follows from it: when the loop is typed, compiled or given up.

Work is counted in operations on numbers. No clock and no cache has a say, so each run and each rank decides alike.
"""

import threading
from functools import cache

from ..comms.job import library
from ..kernels import policy
from ..kernels.policy import limits
from ..kernels.settings import settings
from .lower.plan import Plan


class _Clock(threading.local):
    work = 0.0  # that Python has done in loops
    undecided = 0  # running loops that may yet be compiled, with the loops inside them


clock = _Clock()


_world_size = cache(library.world_size)


def is_alone() -> bool:
    """Whether no other rank must get the same bits. A loop never starts the job, so this may come before that."""
    return limits.alone or _world_size() == 1


def device_slowness() -> int:
    return policy.DEVICE_SLOWNESS if limits.asynchronous else 1


class Account:
    def __init__(self, weight: int) -> None:
        self.eager = settings().loops == "on"
        self.closed = settings().loops == "off"  # the loop is left to Python for good
        self.turn_work = float(weight)  # with the loops inside it
        self.past = self.last_entry = 0.0  # the work of all earlier entries, and of the last one
        self.next_look = 0.0 if self.eager else float(policy.LOOP_LOOK)
        self.slowness = 1.0  # what the calls of NumPy and of the user's functions make of the counted work
        self.least_entry = 0.0  # an entry with less work is Python's, whatever has been compiled
        self.failures = self._entries = 0
        self._credit = float(policy.LOOP_CREDIT)  # what the nests have saved, less what their exits have cost

    def may_skip(self) -> bool:
        """Whether a short entry may go uncounted. Some are counted, since the loops inside it may have grown."""
        self._entries += 1
        return self._entries % policy.COUNTED_ENTRY > 0

    def note_entry(self, in_python: float, compiled: float) -> None:
        self.past, self.last_entry = self.past + in_python, in_python + compiled
        self.least_entry = 0 if self.eager else policy.LOOP_ENTRY / (self.slowness * device_slowness())

    def worth(self, work: float) -> float:
        """A loop that has been entered before will be entered again, unless an outer one is compiled with it."""
        return (work + self.past * (policy.INNER_PAST if clock.undecided else policy.PAST)) * device_slowness()

    def is_due(self, work: float) -> bool:
        """For a look at its types, if this entry has so much work."""
        return self.worth(work) >= self.next_look

    def repays(self, plan: Plan, work: float) -> bool:
        lines, loops = plan.text.count("\n"), plan.text.count(" for ")
        cost = (policy.LOOP_COMPILE + policy.LINE_COMPILE * lines + policy.INNER_COMPILE * loops**2) / plan.slowness
        cost /= policy.SHARDED_SLOWNESS if plan.is_spread else 1
        self.slowness = plan.slowness
        if self.eager:
            return True
        if work * plan.slowness * device_slowness() < policy.LOOP_ENTRY:
            self.next_look = self.worth(work) * policy.LOOP_PATIENCE
        else:
            self.next_look = cost
        return self.is_due(work)

    def put_off(self, work: float) -> None:
        """A look has failed. Other types or sizes may come later."""
        self.failures += 1
        self.closed = self.failures >= policy.LOOP_LOOKS
        self.next_look = self.worth(work) * policy.LOOP_PATIENCE

    def start_anew(self) -> None:
        """A nest has been compiled. Another one must be earned by the work that this one cannot take."""
        self.past, self.next_look = 0.0, min(self.next_look, policy.LOOP_LOOK)

    def note_run(self, saved: float, exited: bool) -> None:
        self._credit = min(self._credit + saved, policy.LOOP_CREDIT) - policy.LOOP_EXIT * exited
        self.closed = self._credit < 0
