"""GRANUM_PROFILE: where a script's time goes, by its own source lines.

The clock is read whenever an operation ends and whenever the phase changes, and what has passed goes to one line. The
work of a step goes to the line that recorded its last operation. Memory grows with the lines, not with the run.
"""

import linecache
import os
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from ..comms.job.ranks import Job
from ..kernels.monitor import BUILDER_THREAD, counters, timeline, user_line
from ..kernels.shutdown import at_shutdown

PHASES = ("python", "planning", "compiling", "kernels", "waiting")
_SHOWN = 20
_SAMPLE_SECONDS = 0.02


@dataclass
class Account:
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    flushes: Counter[str] = field(default_factory=Counter)
    sent: int = 0
    gathered: int = 0


class Profile:
    def __init__(self) -> None:
        self._accounts: dict[str, Account] = {}
        self._remarks: Counter[tuple[str, str]] = Counter()
        self._began = self._last = time.perf_counter()
        self._phase, self._step_line = "python", ""
        self._sent = self._gathered = 0
        self._thread, self._lock = threading.get_ident(), threading.RLock()
        threading.Thread(target=self._sample, name="granum-profile", daemon=True).start()

    def _charge(self, line: str) -> Account:
        with self._lock:
            account = self._accounts.get(line) or self._accounts.setdefault(line, Account())
            now = time.perf_counter()
            account.seconds[self._phase] += now - self._last
            account.sent += counters.bytes_sent - self._sent
            account.gathered += counters.bytes_gathered - self._gathered
            self._last, self._sent, self._gathered = now, counters.bytes_sent, counters.bytes_gathered
        return account

    def _sample(self) -> None:
        """Long stretches without an operation belong to the line that is running, not to the next operation's."""
        while timeline.profile is None or timeline.profile is self:
            time.sleep(_SAMPLE_SECONDS)
            frame = sys._current_frames().get(self._thread)
            if frame is not None and not self._step_line and time.perf_counter() - self._last > _SAMPLE_SECONDS / 2:
                self._charge(user_line(frame))

    def tick(self, phase: str = "") -> str:
        """An operation has been recorded, or in the phase "kernels", run at once."""
        line, before = self._step_line or user_line(), self._phase
        self._phase = phase or before
        self._charge(line)
        self._phase = before
        return line

    def enter(self, phase: str) -> str | None:
        """Returns the phase that ends. The builder's thread takes none of the script's time."""
        if threading.current_thread().name == BUILDER_THREAD:
            return None
        self.tick()
        before, self._phase = self._phase, phase
        return before

    def begin_flush(self, reason: str) -> tuple[str, str]:
        line, outer = self._step_line or user_line(), (self._phase, self._step_line)
        account = self._charge(line)
        if reason and not self._step_line:
            account.flushes[reason] += 1
        self._phase, self._step_line = "planning", line
        return outer

    def begin_step(self, origin: str) -> None:
        self._charge(self._step_line)
        self._phase, self._step_line = "planning", origin

    def remark(self, text: str, origin: str) -> None:
        self._remarks[origin or self._step_line, text] += 1

    def end_flush(self, outer: tuple[str, str]) -> None:
        self._charge(self._step_line)
        self._phase, self._step_line = outer

    def report(self) -> str:
        with self._lock:
            accounts = sorted(self._accounts.items(), key=lambda item: -sum(item[1].seconds.values()))
        wall = time.perf_counter() - self._began
        counted = sum(sum(account.seconds.values()) for line, account in accounts if line)
        headings = "".join(f"{name:>10}" for name in ("ms", *PHASES, "flushes", "sent", "gathered"))
        lines = [f"granum: profile of rank 0: {counted:.3f} of {wall:.3f} s since the first array", f"{headings}  line"]
        reasons: Counter[tuple[str, str]] = Counter()
        for line, account in accounts:
            reasons.update({(line, reason): count for reason, count in account.flushes.items()})
        for line, account in [item for item in accounts if item[0]][:_SHOWN]:
            times = "".join(f"{1e3 * s:10.1f}" for s in (sum(account.seconds.values()), *account.seconds.values()))
            counts = "".join(f"{count:10}" for count in (account.flushes.total(), account.sent, account.gathered))
            path, _, number = line.rpartition(":")
            text = linecache.getline(path, int(number)).strip()[:80]
            lines.append(f"{times}{counts}  {os.path.basename(line)}  {text}")
        for (line, reason), count in reasons.most_common(_SHOWN // 2):
            lines.append(f"granum: {count} flush{'es' * (count != 1)} at {os.path.basename(line)}: {reason}")
        for (line, text), count in self._remarks.most_common(_SHOWN // 2):
            lines.append(f"granum: {count} time{'s' * (count != 1)} at {os.path.basename(line)}: {text}")
        return "\n".join(lines) + "\n"


def start(job: Job) -> Profile | None:
    """Only the first rank keeps a profile."""
    if job.rank:
        return None
    profile = timeline.profile = Profile()
    timeline.attributing = True
    at_shutdown(lambda: sys.stderr.write(profile.report()))
    return profile
