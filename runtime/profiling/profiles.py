"""When a profile begins and ends. Ranks join their accounts only where all of them are known to have come."""

import os
import sys

from ...comms.job import failure
from ...comms.job.ranks import Job
from ...kernels.monitor import timeline
from ...kernels.policy import limits
from ...kernels.settings import settings
from ...kernels.shutdown import at_shutdown
from . import report
from .accounts import Summary
from .clock import Clock


def _use(clock: Clock | None) -> None:
    timeline.profile = clock
    timeline.attributing = clock is not None or settings().trace is not None
    limits.watched = clock is not None or settings().debug > 1


class Profile:
    """It begins when it is made. No operation may be pending then."""

    def __init__(self, job: Job) -> None:
        if timeline.profile is None:
            _use(clock := Clock())
            clock.start_sampling()
        self._job, self._clock = job, timeline.profile
        self._ledger = self._clock.open()
        self._final: Summary | None = None
        failure.report_signals()
        failure.last_words.append(self.of_this_rank)

    def _summary(self) -> Summary:
        return self._final or self._clock.summary(self._ledger, self._job.rank)

    def freeze(self) -> None:
        """What follows, such as Granum's own way out, does not count."""
        if not failure.is_forked():
            self._final = self._summary()

    def of_this_rank(self) -> str:
        """Without a message, and from any thread."""
        rank, size = self._job.rank, self._job.size
        summary, whose = self._summary(), f"rank {rank} of {size}"
        table = "" if rank else report.in_full(summary, whose if size > 1 else "1 rank")
        return table + (report.in_brief(summary, whose) if size > 1 else "")

    def of_all_ranks(self) -> str:
        """Empty, but on the first rank. All ranks must be known to come."""
        summary = self._job.combine(self._summary(), Summary.joined)
        if summary is None:
            return ""
        return report.in_full(summary, f"{summary.ranks} ranks, as means," if summary.ranks > 1 else "1 rank")

    def end(self) -> None:
        self._clock.close(self._ledger)
        if self.of_this_rank in failure.last_words:
            failure.last_words.remove(self.of_this_rank)
        if not self._clock.ledgers:
            _use(None)


def start_for_job(job: Job) -> None:
    profile = Profile(job)

    def finish() -> None:
        if not failure.is_forked():
            sys.stderr.write(profile.of_all_ranks())
            profile.end()

    if job.size > 1:
        failure.ending.afterwards.append(finish)
        at_shutdown(profile.freeze)
    else:
        at_shutdown(finish)


def _forked() -> None:
    """The sampler may have held the clock's lock."""
    timeline.profile = None
    failure.last_words.clear()


os.register_at_fork(after_in_child=_forked)
