"""The nests of one loop: one for each set of types that has been worth a compile."""

import ast
import traceback
import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from .._core import traps
from ..kernels import policy
from ..kernels.errors import SetupError
from ..kernels.monitor import STEPS, debug, is_library, timeline
from ..kernels.operations import INT64
from ..kernels.policy import UNLIMITED
from ..kernels.settings import settings
from ..kernels.translate import Source, translate
from ..runtime.graph import taping
from . import memory, shards, syntax
from .account import Account, clock, device_slowness, is_alone
from .frames import Variables
from .host import host
from .lower.plan import Assumptions, Plan, plan
from .lower.values import Unsupported
from .lower.writer import Cause
from .nest import Compiler, Nest, Stop
from .resume import Ending

GOES_ON = Ending(True)
FAULT = "the loop compiler has a fault"


@dataclass(slots=True)
class Progress:
    """Of one entry into a loop. A `while` loop has no end of turns, and walks over nothing."""

    walked: Any
    count: int
    done: int = 0
    in_python: float = 0.0  # the work so far
    compiled: float = 0.0
    settled: bool = False  # the last turn was Python's, so that the variables have the types of a running loop


def _hindrance() -> str:
    if taping.tape is not None:
        return "a gradient's tape must see each operation"
    if settings().reproducible:
        return "GRANUM_REPRODUCIBLE is set"
    strict = any([action == "error" and issubclass(RuntimeWarning, kind) for action, _, kind, _, _ in warnings.filters])
    return "floating-point errors are to be raised" if strict or traps.are_set() else ""


class Variants:
    def __init__(self, loop: syntax.Loop, file: str, account: Account, compiler: Compiler) -> None:
        self._loop, self._origin, self._account, self._compiler = loop, f"{file}:{loop.lineno}", account, compiler
        self.may_end_early = isinstance(loop, ast.While) or syntax.breaks(loop) or syntax.returns(loop)
        self.nests: list[Nest] = []
        self.is_new = True
        self.reason = ""  # for which the loop was last left to Python
        self._carried: list[str] = []
        self._first_kinds: dict[str, set[type]] = {}
        self._doubted: set[int] | None = set()
        self._compiles = 0

    def obstacle(self) -> str:
        if self._loop.orelse and syntax.breaks(self._loop):
            return "it has an else"
        return syntax.obstacle(syntax.turn_of(self._loop))

    def ahead(self, progress: Progress) -> float:
        """The work that this entry still has for Python."""
        if self.may_end_early:
            return max(progress.in_python + progress.compiled, self._account.last_entry)
        return (progress.count - progress.done) * self._account.turn_work

    def gain(self, progress: Progress) -> float:
        """The same, with what the calls of NumPy and of the user's functions add to it."""
        if self._account.eager:
            return UNLIMITED
        return self.ahead(progress) * device_slowness() * self._account.slowness

    def advance(self, variables: Variables, progress: Progress) -> Ending | None:
        """Have a nest run some turns. None means that the next one is Python's."""
        is_new, self.is_new = self.is_new, False
        if is_new:
            self._carried = syntax.carried(self._loop)
        if hindrance := _hindrance():
            self.remark(hindrance)
            return None
        for nest in self.nests:
            stop = nest.run(variables, progress.walked, progress.done, progress.count, self.gain(progress))
            if isinstance(stop, Stop):
                return self._after(nest, stop, variables, progress)
            if not stop.misfit:
                self.remark(stop.reason)
                return None
        if not progress.done:
            for name, value in zip(self._carried, variables.values_of(self._carried)):
                self._first_kinds.setdefault(name, set()).add(type(value))
        if progress.settled:
            due = self._account.is_due(progress.in_python + self.ahead(progress))
        else:  # one turn of a deep nest may already take long
            deep = is_new and not self.may_end_early and syntax.has_inner_loops(self._loop)
            due = deep and self._account.is_due(syntax.guessed_work(self._loop, progress.count))
        if not due or (new := self._compile(variables, progress)) is None:
            return None
        stop = new.run(variables, progress.walked, progress.done, progress.count, self.gain(progress))
        if isinstance(stop, Stop):
            return self._after(new, stop, variables, progress)
        self.remark(stop.reason)
        return None

    def _plan(self, variables: Variables, progress: Progress) -> Plan:
        if obstacle := self.obstacle() or "its types keep changing" * (self._compiles >= policy.LOOP_VARIANTS):
            raise Unsupported(obstacle)
        middle = progress.done if self.may_end_early else (progress.done + progress.count) // 2
        assumptions = Assumptions(self._first_kinds, len(self.nests) > 1, self._doubted)
        made, arrays = plan(self._loop, variables, progress.walked, middle, assumptions)
        sharded = [root for root, array in enumerate(arrays) if not memory.can_be_whole(array)]
        if sharded and not shards.may_divide(made, sharded):
            raise Unsupported("its arrays are sharded")
        if made.gap and not is_alone():  # after `if rank == 0: print(...)`, one rank alone would round as NumPy does
            raise Unsupported(f"{made.gap}, which on several ranks rules out the whole loop")
        if made.turn_work * policy.LOOP_PATIENCE > policy.LONG_TURN:
            raise Unsupported(Cause.LONG.value)
        pairs = [pair for pair in combinations(range(len(arrays)), 2) if not set(pair).isdisjoint(made.written)]
        if any(memory.share_memory(arrays[a], arrays[b]) for a, b in pairs):
            made, _ = plan(self._loop, variables, progress.walked, middle, assumptions._replace(aliased=True))
        return made._replace(is_spread=any(map(memory.is_spread, arrays)))

    def _compile(self, variables: Variables, progress: Progress) -> Nest | None:
        account = self._account
        try:
            with timeline.during("planning"):
                made = self._plan(variables, progress)
                if not progress.settled:
                    account.turn_work = max(account.turn_work, made.turn_work)
                if not account.repays(made, progress.in_python + self.ahead(progress)):
                    return None
                translation = translate(Source(made.text), (INT64, INT64))
        except (SetupError, OSError, MemoryError):
            raise
        except Exception as error:  # nothing has run, and Python can run whatever has gone wrong here
            if not isinstance(error, Unsupported | RecursionError):
                if not is_library(traceback.extract_tb(error.__traceback__)[-1].filename):
                    raise  # by a signal handler
                error = Unsupported(f"{FAULT} ({type(error).__name__}: {error})")
            if progress.settled:
                account.put_off(progress.in_python + self.ahead(progress))
                self.remark(str(error))
            return None
        debug(STEPS, f"compiling the loop at {self._origin}")
        self.nests.insert(0, Nest(made, translation, host()))
        self._compiles, self.reason = self._compiles + 1, ""
        account.start_anew()
        return self.nests[0]

    def _after(self, nest: Nest, stop: Stop, variables: Variables, progress: Progress) -> Ending | None:
        self.reason = ""
        cause, steps, account = stop.exit.cause, stop.exit.place.levels[0].steps, self._account
        clock.work += policy.LOOP_ENTRY
        progress.done, progress.compiled, progress.settled = stop.turn, progress.compiled + stop.work, False
        account.note_run(stop.work * nest.plan.slowness, cause is Cause.CHECK)
        if cause in (Cause.DONE, Cause.PAUSE, Cause.BREAK):
            return Ending(False) if cause is Cause.BREAK else GOES_ON
        if cause is Cause.GUESS:  # its work has earned the next nest too
            self.nests = [other for other in self.nests if other is not nest]
            self._doubted = {*self._doubted, stop.exit.line} if self._doubted == set() else None
            account.next_look, account.past = 0.0, account.past + stop.work
        elif account.closed or cause in (Cause.LONG, Cause.LARGE):
            account.closed = True
            self.remark(stop.exit.reason or f"on line {stop.exit.line} {cause.value}")
        if not steps or (len(steps) == 1 and steps[0].position < 0):
            return None
        progress.done, progress.settled = stop.turn + 1, True
        return nest.finish_turn(stop, variables, self._compiler)

    def remark(self, reason: str) -> None:
        if reason != self.reason:
            self.reason = reason
            debug(STEPS, f"the loop at {self._origin} is not compiled, since {reason}")
            self.tell_profile()

    def tell_profile(self) -> None:
        """At each entry, since a profile may begin at any time."""
        if self.reason:
            timeline.remark(f"this loop is not compiled, since {self.reason}", self._origin)
