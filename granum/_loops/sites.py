"""What stands in the head of a user's loop.

The loop's own code always stays in place. Its site gives it the turns in stretches, and between two stretches a
compiled nest may take any number of turns from it.
"""

import ast
import sys
import threading
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from operator import length_hint
from typing import Any

from ..kernels.policy import LOOP_ENTRY, LOOP_REPLAYED, UNLIMITED, limits
from ..runtime.graph.window import window
from . import syntax, walks
from .account import Account, clock
from .frames import variables_of
from .nest import Compiler
from .variants import Progress, Variants


class Bypass:
    """What becomes of a site in another process, to which its function is sent."""

    call = staticmethod(lambda function, *arguments: function(*arguments))
    over = staticmethod(lambda walked: walked)
    turns = staticmethod(lambda: repeat(()))
    returned = staticmethod(lambda: False)


class Site:
    def __init__(self, loop: syntax.Loop, file: str, compiler: Compiler) -> None:
        turn = syntax.turn_of(loop)
        self._weight = syntax.weight(turn)
        self._account = Account(self._weight)
        self._variants = Variants(loop, file, self._account, compiler)
        uneven = any(isinstance(node, syntax.Loop | ast.Call) for node in syntax.walk(turn))
        self._is_even = not (uneven or self._variants.may_end_early or self._account.eager)  # its count tells its work
        self._results: dict[int, Any] = {}  # of `return`, by thread

    def __reduce__(self) -> tuple[Any, ...]:
        return Bypass, ()

    call = staticmethod(walks.described)

    def over(self, walked: Any) -> Any:
        """What the `for` loop walks over, in place of this."""
        count = walks.length(walked)
        if count is None:
            return walked
        account, work = self._account, count * self._weight
        if account.closed:
            clock.work += 0 if self._variants.may_end_early else work
        elif self._is_even and not limits.recorder and not self._variants.nests and not account.is_due(work):
            clock.work += work
            account.past += work
        else:
            return chain.from_iterable(self._stretches(Progress(walked, count)))
        return walks.begun(walked)

    def turns(self) -> Iterable[Any]:
        """Of a `while` loop."""
        return repeat(()) if self._account.closed else chain.from_iterable(self._stretches(Progress(None, UNLIMITED)))

    def returned(self) -> bool:
        """Whether the turn that has ended the loop has met a `return`."""
        return threading.get_ident() in self._results

    def result(self) -> Any:
        return self._results.pop(threading.get_ident())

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
                        if ending.returns:
                            self._results[threading.get_ident()] = ending.result
                        if not ending.goes_on:
                            return
                        size = 1
                        continue
                elif size * account.turn_work < LOOP_ENTRY:
                    size = int(LOOP_ENTRY / account.turn_work) + 1
                size = min(UNLIMITED if account.closed else size, progress.count - progress.done)
                turns = walks.turns(progress.walked, progress.done, size)
                before, undecided = clock.work, not (account.failures or account.closed)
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
            account.past += progress.in_python
            account.last_entry = progress.in_python + progress.compiled
