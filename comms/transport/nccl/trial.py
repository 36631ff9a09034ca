"""Starts NCCL, and tries each kind of message. On a network that it cannot use it hangs, hence a thread and a limit."""

import threading
from collections.abc import Callable

import numpy

from ....kernels.errors import SetupError
from ....kernels.operations import INT64
from ....kernels.spaces.host import Space
from ...job.failure import said_on_crash
from ...job.ranks import Job
from .library import Nccl, Stretch
from .transport import queue_call

TRIAL_SECONDS = 30.0
_ABORT_SECONDS = 5.0
_WORDS = (8, 1 << 15)  # short and long messages go in different ways
_TURNS = 6  # enough for a graph
_REMEDY = "set GRANUM_GPU_DIRECT=off to stage through the host"


class _Errand(threading.Thread):
    """Work that may never end."""

    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__(name="granum-trial", daemon=True)
        self._work, self.failure = work, ""
        self.start()

    def run(self) -> None:
        try:
            self._work()
        except Exception as error:
            self.failure = str(error)


class _Trial:
    def __init__(self, job: Job, space: Space, nccl: Nccl, token: bytes) -> None:
        self._job, self._space, self._nccl, self._token = job, space, nccl, token
        self._buffer = space.pool.take(3 * 8 * max(_WORDS))
        self.streams = threading.Lock()  # whoever has it may use the space

    def run(self) -> None:
        self._space.enter_thread()
        self._nccl.connect(self._token, self._job.rank, self._job.size)
        with self.streams:
            right = [self._passes(words, turn) for words in _WORDS for turn in range(_TURNS)]
        if not all(right):
            raise SetupError("NCCL has delivered wrong values")

    def _passes(self, words: int, turn: int) -> bool:
        """Every second rank's messages come to be replayed as a graph, and must still pair up with the others'."""
        rank, ranks, nccl, compute = self._job.rank, self._job.size, self._nccl, self._space.compute
        before, after, nbytes = (rank - 1) % ranks, (rank + 1) % ranks, 8 * words
        own, passed, spread = (self._buffer.address + part * nbytes for part in range(3))
        values = numpy.full((3, words), rank + turn, INT64)
        compute.copy(own, values.ctypes.data, values.nbytes)
        compute.held = [] if compute.batches and rank % 2 else None
        try:
            queue_call(nccl, compute, nccl.exchange, (Stretch(after, own, nbytes),), (Stretch(before, passed, nbytes),))
            queue_call(nccl, compute, nccl.add_words, own, words)
            queue_call(nccl, compute, nccl.broadcast, spread, nbytes, ranks - 1)
            compute.submit()
        finally:
            compute.held = None
        expected = [sum(range(turn, turn + ranks)), before + turn, ranks - 1 + turn]
        return numpy.array_equal(self._space.read(own, INT64, 3 * words), numpy.repeat(expected, words))


def connect(job: Job, space: Space, nccl: Nccl) -> str:
    """Collective: why `nccl` cannot be used, or nothing."""
    try:
        with job.together("starting NCCL"):
            token = b"" if job.rank else nccl.new_token()
    except RuntimeError as error:
        return str(error)
    trial = _Trial(job, space, nccl, job.share(token, "the token of NCCL")[0])
    with said_on_crash(f"granum: NCCL has crashed in its trial: {_REMEDY}\n"):
        errand = _Errand(trial.run)
        errand.join(TRIAL_SECONDS)
    late = errand.is_alive()
    with job.watch.compiling():  # GRANUM_TIMEOUT may be shorter than the trial
        outcomes = job.share((late, errand.failure), "the trial of NCCL")
    failures = [f"{failure} on rank {rank}" for rank, (_, failure) in enumerate(outcomes) if failure]
    if not failures and not any(late for late, _ in outcomes):
        return ""
    reason = failures[0] if failures else f"NCCL has not passed its trial in {TRIAL_SECONDS:g} seconds"
    _Errand(nccl.abort)
    with job.together("ending the trial of NCCL"):
        if not trial.streams.acquire(timeout=_ABORT_SECONDS):
            raise SetupError(f"{reason}, and it still holds the GPU: {_REMEDY}")
    return reason
