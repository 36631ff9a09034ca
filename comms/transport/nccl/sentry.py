"""Watches the transfers on a GPU for a host that does not wait for them.

Behind a transfer that never ends, the program may block in any call of CUDA: a launch, a library, a copy. So a thread
does what a long wait for MPI would do. It calls no CUDA, and reads a few words that the device writes to host memory.
"""

import threading
import time
from collections import deque

import numpy

from ....kernels.monitor import user_line
from ....kernels.operations import INT64
from ....kernels.spaces.host import Space, host_array
from ....kernels.workunits.transfers import JUDGED, PASSED, SIGNS, VERDICT
from ...job.failure import GRACE_SECONDS, Disagreement, this_rank
from ...job.ranks import Job
from ...job.watch import LOOK_SECONDS
from .library import Nccl

_REMEMBERED = 4096  # transfers: more than CUDA lets the host queue ahead


class Sentry:
    """`addresses` are the first arguments of the workunits in `transfers.py`."""

    def __init__(self, job: Job, space: Space, nccl: Nccl) -> None:
        self._watch, self._space, self._nccl = job.watch, space, nccl
        self._accounts = job.comm.Dup()  # the program's thread may be giving an account of its own
        zeros = numpy.zeros(len(SIGNS), INT64)
        shown, self._kept = space.staging(zeros.nbytes), space.pool.take(zeros.nbytes)
        self.addresses = shown.address, self._kept.address
        self._signs = host_array(shown.address, INT64, zeros.shape, None, shown)
        self._signs[...] = zeros
        space.from_host(space.array(self._kept.address, INT64, zeros.shape), zeros)
        self._lines: deque[tuple[int, str]] = deque(maxlen=_REMEMBERED)  # of each transfer, by its number
        self._queued = 0
        self._account, self._judging = "", threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_watch, name="granum-sentry", daemon=True)
        self._thread.start()
        space.compute.checks.append(self.check)

    def note_transfer(self) -> None:
        self._lines.append((self._queued, user_line()))
        self._queued += 1

    def check(self) -> None:
        """After each wait for the device, so that no result of ranks that disagree is ever read."""
        if self._signs[VERDICT]:
            self._judge()
            self._watch.has_disagreed = True
            raise Disagreement(self._account)

    def _judge(self) -> None:
        """All ranks see that values differ, and their sentries come for the account, whatever the programs do."""
        with self._judging:
            verdict = int(self._signs[VERDICT])
            if verdict > 0:
                with self._watch.ending_the_job():
                    self._watch.out_of_step(verdict - 1, line=self._line_of(int(self._signs[JUDGED])))
            if verdict and not self._account:
                self._account = self._watch.account_of_values(-verdict, self._accounts)

    def _line_of(self, passed: int) -> str:
        return dict(self._lines.copy()).get(passed // 2, "")

    def _keep_watch(self) -> None:
        seen, since = 0, 0.0
        while not self._stopped.wait(LOOK_SECONDS):
            self._judge()
            passed = int(self._signs[PASSED])
            if passed != seen:
                seen, since = passed, time.monotonic()
            elif passed % 2:
                with self._watch.ending_the_job():
                    self._look(since, self._line_of(passed))

    def _look(self, since: float, line: str) -> None:
        self._watch.look(since, line)
        # Ranks out of step make NCCL fail too, and the watch has more to say on those.
        if time.monotonic() > since + GRACE_SECONDS and (failure := self._nccl.failure()):
            self._watch.fail(f"{this_rank()} cannot send or receive, which ends the job\n{failure}", line)

    def stop(self) -> None:
        """Once the device has done all its work. The ranks compare their values again as they end."""
        if self._stopped.is_set():
            return
        self._space.compute.checks.remove(self.check)
        try:
            self._space.compute.finish()
        finally:
            self._stopped.set()
            self._thread.join()
        self._judge()
