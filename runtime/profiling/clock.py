"""The clock is read whenever an operation ends and whenever the phase changes, and what has passed goes to one line.

The work of a step goes to the line that recorded its last operation. Memory grows with the lines, not with the run.
"""

import sys
import threading
import time
from collections import defaultdict

from ...kernels.monitor import BUILDER_THREAD, counters, timeline, user_line
from .accounts import Account, Summary, summary_of

_SAMPLE_SECONDS = 0.02


class Ledger:
    """The accounts of one profile. Several are open where profiles are nested."""

    def __init__(self) -> None:
        self.accounts, self.began = defaultdict[str, Account](Account), time.perf_counter()


class Clock:
    """`timeline.profile`, while any ledger is open."""

    def __init__(self) -> None:
        self.ledgers: list[Ledger] = []
        self._last, self._sent, self._gathered = time.perf_counter(), counters.bytes_sent, counters.bytes_gathered
        self._phase, self._step_line = "python", ""
        self._thread, self._lock = threading.get_ident(), threading.RLock()

    def start_sampling(self) -> None:
        threading.Thread(target=self._sample, name="granum-profile", daemon=True).start()

    def _charge(self, line: str, operations: int = 0) -> None:
        with self._lock:
            now, sent, gathered = time.perf_counter(), counters.bytes_sent, counters.bytes_gathered
            for ledger in self.ledgers:
                account = ledger.accounts[line]
                account.seconds[self._phase] += now - self._last
                account.sent += sent - self._sent
                account.gathered += gathered - self._gathered
                account.operations += operations
            self._last, self._sent, self._gathered = now, sent, gathered

    def _catch_up(self) -> None:
        """From any thread."""
        frame = sys._current_frames().get(self._thread)
        self._charge(self._step_line or (user_line(frame) if frame else ""))

    def _sample(self) -> None:
        """Long stretches without an operation belong to the line that is running, not to the next operation's."""
        while timeline.profile is self:
            time.sleep(_SAMPLE_SECONDS)
            if not self._step_line and time.perf_counter() - self._last > _SAMPLE_SECONDS / 2:
                self._catch_up()

    def open(self) -> Ledger:
        with self._lock:
            self._catch_up()
            self.ledgers.append(ledger := Ledger())
        return ledger

    def summary(self, ledger: Ledger, rank: int) -> Summary:
        with self._lock:
            self._catch_up()
            return summary_of(ledger.accounts, rank, self._last - ledger.began)

    def close(self, ledger: Ledger) -> None:
        with self._lock:
            self.ledgers.remove(ledger)

    def tick(self, phase: str = "") -> str:
        """An operation has been recorded, or in the phase "kernels", run at once."""
        line, before = self._step_line or user_line(), self._phase
        self._phase = phase or before
        self._charge(line, operations=1)
        self._phase = before
        return line

    def enter(self, phase: str) -> str | None:
        """Returns the phase that ends. The builder's thread takes none of the script's time."""
        if threading.current_thread().name == BUILDER_THREAD:
            return None
        self._charge(self._step_line or user_line())
        before, self._phase = self._phase, phase
        return before

    def begin_flush(self, reason: str) -> tuple[str, str]:
        line, outer = self._step_line or user_line(), (self._phase, self._step_line)
        with self._lock:
            self._charge(line)
            for ledger in self.ledgers if reason and not self._step_line else ():
                ledger.accounts[line].flushes[reason] += 1
        self._phase, self._step_line = "planning", line
        return outer

    def begin_step(self, origin: str) -> None:
        self._charge(self._step_line)
        self._phase, self._step_line = "planning", origin

    def remark(self, text: str, origin: str) -> None:
        with self._lock:
            for ledger in self.ledgers:
                ledger.accounts[origin or self._step_line].remarks[text] += 1

    def end_flush(self, outer: tuple[str, str]) -> None:
        self._charge(self._step_line)
        self._phase, self._step_line = outer
