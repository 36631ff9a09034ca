"""What stands in the head of a user's loop.

The loop's own code always stays in place. Its site gives it the turns in stretches, and between two stretches a
compiled nest may take any number of turns from it.
"""

import sys
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, repeat
from operator import length_hint
from typing import Any, NamedTuple

from ..kernels.monitor import timeline
from ..kernels.policy import LOOP_ENTRY, LOOP_LOOK, LOOP_REPLAYED, UNLIMITED, limits
from ..runtime.graph.window import window
from . import syntax, walks
from .account import Account, clock, is_alone
from .frames import variables_of
from .nest import Compiler
from .resume import Ending
from .variants import Progress, Variants


class Bypass:
    """What becomes of a site in another process, to which its function is sent, and under `vectorize`."""

    call = staticmethod(lambda function, *arguments: function(*arguments))
    over = staticmethod(lambda walked: walked)
    turns = staticmethod(lambda: repeat(()))
    endings = None


class _Later(NamedTuple):
    """The turns from `first` on, for which nothing is made unless the loop gets so far."""

    site: "Site"
    walked: Any
    turns: int
    first: int

    def __iter__(self) -> Iterator[Any]:
        return self.site.stretches(self.walked, self.turns, self.first)


class Site:
    bypass = Bypass()

    def __init__(self, loop: syntax.Loop, file: str, compiler: Compiler) -> None:
        turn = syntax.turn_of(loop)
        self._weight = syntax.weight(turn)
        self._account = Account(self._weight)
        self._variants = Variants(loop, file, self._account, compiler)
        self._is_flat = syntax.is_flat(turn) and not self._account.eager
        self._is_even = self._is_flat and not self._variants.may_end_early  # its count tells its work
        self._few_turns = LOOP_ENTRY // self._weight + 1
        self._later = _Later(self, None, UNLIMITED, self._few_turns)
        self.endings: dict[int, Ending] = {}  # of turns that have left the function, by thread

    def __reduce__(self) -> tuple[Any, ...]:
        return Bypass, ()

    call = staticmethod(walks.described)

    def over(self, walked: Any) -> Any:
        """What the `for` loop walks over, in place of this."""
        count = walks.length(walked)
        if timeline.profile is not None:
            self._variants.tell_profile()
            if type(walked) is list and len(walked) * self._weight >= LOOP_LOOK:
                self._variants.remark("it walks over a list, and not over a range or an array")
        if count is None:
            return walked
        account, work = self._account, count * self._weight
        short = count * account.turn_work < account.least_entry
        if account.closed:
            clock.work += 0 if self._variants.may_end_early else work
        elif (short and account.may_skip()) or (self._is_even and self._is_cold(work)):
            clock.work += work
            account.past += work
        elif self._variants.may_end_early and type(walked) is range and (first := self._uncounted_turns()) < count:
            return chain(
                walked[:first], _Later(self, walked, count, first) if first else self.stretches(walked, count, 0)
            )
        else:
            return self.stretches(walked, count, 0)
        return walked if type(walked) is range else walks.begun(walked)

    def turns(self) -> Iterable[Any]:
        """Of a `while` loop."""
        if timeline.profile is not None:
            self._variants.tell_profile()
        if self._account.closed:
            return repeat(())
        first = self._uncounted_turns()
        return chain(repeat((), first), self._later) if first else self.stretches(None, UNLIMITED, 0)

    def _is_cold(self, work: int) -> bool:
        return not (limits.recorder or self._variants.nests or self._account.is_due(work))

    def _uncounted_turns(self) -> int:
        """A loop that has lately ended soon is taken to do so again, since counting would cost more than its turns."""
        account = self._account
        if account.last_entry >= account.least_entry or not account.may_skip():
            return 0
        clock.work += account.last_entry
        account.past += account.last_entry
        return self._few_turns

    def stretches(self, walked: Any, count: int, first: int) -> Iterator[Any]:
        return chain.from_iterable(self._stretches(Progress(walked, count, first)))

    def returned(self) -> bool:
        """Whether the turn that has ended the loop has met a `return`."""
        ending = self.endings.get(threading.get_ident())
        if ending is not None and ending.error is not None:
            del self.endings[threading.get_ident()]
            raise ending.error
        return ending is not None

    def result(self) -> Any:
        return self.endings.pop(threading.get_ident()).result

    def _is_worth_a_try(self, progress: Progress) -> bool:
        account, variants = self._account, self._variants
        if account.closed:
            return False
        if limits.recorder and window.is_recording():
            long = progress.settled and progress.in_python + variants.ahead(progress) > LOOP_REPLAYED
            if long and not account.failures and not variants.obstacle():
                window.trace.refuse("unroll a long loop")
            return False
        if variants.nests:
            return variants.gain(progress) >= LOOP_ENTRY
        return variants.is_new or account.is_due(progress.in_python + variants.ahead(progress))

    def _stretches(self, progress: Progress) -> Iterator[Iterable[Any]]:
        account, size = self._account, 1
        try:
            while progress.done < progress.count:
                if self._is_worth_a_try(progress):
                    ending = self._variants.advance(variables_of(sys._getframe(1)), progress)
                    if ending is not None:
                        if ending.returns or ending.error is not None:
                            self.endings[threading.get_ident()] = ending
                        if not ending.goes_on:
                            return
                        size = 1
                        continue
                elif size * account.turn_work < LOOP_ENTRY:
                    size = int(LOOP_ENTRY / account.turn_work) + 1
                size = min(UNLIMITED if account.closed else size, progress.count - progress.done)
                turns = walks.turns(progress.walked, progress.done, size)
                before, undecided = clock.work, not (account.failures or account.closed) and is_alone()
                clock.undecided += undecided
                try:
                    yield turns
                finally:  # also after a `break`
                    clock.undecided -= undecided
                    if taken := size - length_hint(turns):
                        clock.work += taken * self._weight
                        progress.in_python += clock.work - before
                        account.turn_work = (clock.work - before) / taken
                progress.done, progress.settled, size = progress.done + size, True, 2 * size
        finally:
            account.note_entry(progress.in_python, progress.compiled)


class SiteByCaller(Site):
    """On several ranks. What one rank alone asks of a function must not sway how the calls of all ranks run, or their
    bits would differ. Such a call comes from another line, so each chain of callers has a site of its own.
    """

    def __init__(self, loop: syntax.Loop, file: str, compiler: Compiler) -> None:
        super().__init__(loop, file, compiler)
        self._new_site = partial(Site, loop, file, compiler)
        self._sites: dict[frozenset[tuple[int, int]], Site] = {}

    def over(self, walked: Any) -> Any:
        count = walks.length(walked)
        if count is None:
            return super().over(walked)
        if not (self._is_flat and count < self._few_turns):
            return self._for_caller().over(walked)
        clock.work += count * self._weight
        return walked if type(walked) is range else walks.begun(walked)

    def turns(self) -> Iterable[Any]:
        """Finding the callers would cost more than a few turns."""
        if not self._is_flat:
            return self._for_caller().turns()
        clock.work += self._weight
        return chain(repeat((), self._few_turns), self._later)

    def stretches(self, walked: Any, count: int, first: int) -> Iterator[Any]:
        return self._for_caller().stretches(walked, count, first)

    def _for_caller(self) -> Site:
        frame, places = sys._getframe(), []
        while frame.f_code.co_name != "<module>" and frame.f_back is not None:
            frame = frame.f_back
            places.append((frame.f_code.co_firstlineno, frame.f_lasti))
        site = self._sites.get(callers := frozenset(places))
        if site is None:
            site = self._sites[callers] = self._new_site()
            site.endings = self.endings
        return site
