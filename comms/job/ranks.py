"""The ranks of a job: their communicator, their share of each node, and how they wait for each other."""

import ctypes
import os
import pickle
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NoReturn, TypeVar, cast

import numpy
from mpi4py import MPI
from numpy.typing import NDArray

from ...kernels.build.crew import crew
from ...kernels.monitor import counters, timeline
from . import binding, launcher
from .failure import Disagreement, is_forked
from .gather import Gathering, Parts, even_parts, pieces
from .launcher import variable
from .lockstep import checksum, history
from .watch import LOOK_SECONDS, Watch, first_odd

_EAGER_POLLS = 20_000
_MEETING_TAG, _PARTS_TAG = 0, 1

Value = TypeVar("Value")


class _Unreachable:
    """In place of a communicator. A forked child would take its parent's messages."""

    def __getattr__(self, name: str) -> NoReturn:
        raise RuntimeError(
            "a process that was forked from one of several ranks cannot reach the others: give it NumPy arrays, or "
            "start it with multiprocessing.get_context('spawn'), which makes it a job of its own"
        )


class Job:
    def __init__(self, communicator: MPI.Intracomm) -> None:
        if is_forked() and MPI.COMM_WORLD.Get_size() > 1:
            communicator = cast(MPI.Intracomm, _Unreachable())
        launcher.refuse_mismatch()
        self.rank, self.size = communicator.Get_rank(), communicator.Get_size()
        self.watch, self.crowded = Watch(), True
        self.arrivals: dict[int, Any] = {}  # by sender, the channels whose fingerprints the next wait checks
        self.comm, duplicated = communicator.Idup()
        self.wait([duplicated])
        self.meetings = self.comm.Dup()  # for allgathers, so that they cannot pair up with halos
        self.watch.start(self.comm)
        self._share_out_node()
        crew.cores, crew.announce = self.cores, self.watch.compiling
        name = self.comm.bcast(secrets.token_hex(8))
        with self.together("joining"):
            crew.join(name)

    def _share_out_node(self) -> None:
        node = self.comm.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank = node.Get_rank()
        self.cores = binding.own_cores()
        overlaps = [not cores.isdisjoint(self.cores) for cores in node.allgather(self.cores)]
        self.sharers, self._seat = sum(overlaps), sum(overlaps[: self.local_rank])
        node.Free()
        if self.size < max(MPI.COMM_WORLD.Get_size(), launcher.tasks_started()):
            # The ranks outside the communicator use the node too, and only the launcher can tell of them.
            self.sharers = max(self.sharers, launcher.local_size() * len(self.cores) // (os.cpu_count() or 1))
            self.local_rank = launcher.local_rank()
            self._seat = self.local_rank % self.sharers
        share = max(len(self.cores) // self.sharers, 1)
        self.threads = variable("OMP_NUM_THREADS") or min(share, variable("SLURM_CPUS_PER_TASK") or share)
        self.crowded = self.threads * self.sharers > len(self.cores)

    def cut_off(self) -> None:
        """In a forked child: from here on, whatever needs another rank fails."""
        self.arrivals.clear()
        if self.size > 1:
            self.comm = self.meetings = cast(MPI.Intracomm, _Unreachable())

    def bind_threads(self, openmp: ctypes.CDLL) -> None:
        binding.spread(openmp, self.threads, self._seat, self.sharers)

    def configure_openmp(self) -> None:
        """Must come before the OpenMP library is loaded."""
        os.sched_setaffinity(0, self.cores)  # another OpenMP library may have pinned this thread
        if self.crowded:
            os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        elif "OMP_WAIT_POLICY" not in os.environ:
            # Long enough to bridge the Python between two launches, short enough to leave a compiler its cores.
            os.environ.setdefault("GOMP_SPINCOUNT", "20000")

    def wait(self, requests: Sequence[Any]) -> None:
        """Every wait for another rank goes through here. It takes MPI's requests, or one `Gathering`."""
        counters.host_waits += 1
        done = requests[0].Test if len(requests) == 1 else partial(MPI.Request.Testall, requests)
        if not done():
            with timeline.span("waits", "wait for messages"):
                polls, patience = 0, _EAGER_POLLS // 50 if self.crowded else _EAGER_POLLS
                since = looked = 0.0
                while not done():
                    polls += 1
                    timely = polls > patience or not polls % 64  # on a busy host, each poll may yield the core
                    if timely and (now := time.monotonic()) > looked + LOOK_SECONDS:
                        if since:
                            self.watch.look(since)
                        since, looked = since or now, now
                    if self.crowded and polls > patience:
                        time.sleep(50e-6)  # a rank that is this late is compiling or descheduled, and needs the core
                    elif self.crowded or polls > patience:
                        os.sched_yield()
        while self.arrivals:
            sender, channel = self.arrivals.popitem()
            fingerprint, channel.fingerprint.value = channel.fingerprint.value, 0
            if fingerprint and fingerprint != history.fingerprint:  # a halo that was still valid has not travelled
                self.watch.out_of_step(sender)

    def compare(self, seals: NDArray[numpy.int64]) -> None:
        """Raise unless every rank has come here with the same history."""
        listed = seals.tolist()
        if listed.count(history.seal()) != self.size:
            for rank, seal in enumerate(listed):
                if not history.has_operations_of(seal):
                    self.watch.out_of_step(rank)
            self.watch.has_disagreed = True
            raise Disagreement(self.watch.account_of_values(first_odd(listed)))
        history.agreed()

    def confirm(self) -> None:
        """Before results are handed out without a collective. It sends nothing if the last one has covered all work."""
        if self.size > 1 and history.seal() != history.compared and not is_forked():
            self.meet("confirming results")

    def meet(self, subject: str, number: int = 0) -> list[int]:
        """Wait until all ranks have come for the same `subject`, and return each one's `number`.

        A blocking collective is safe right after this.
        """
        if self.size == 1:
            return [number]
        history.advance(checksum(subject))
        everyone = numpy.empty((self.size, 2), numpy.int64)
        everyone[self.rank] = history.seal(), number
        self.arrivals.clear()
        self.wait([Gathering(self.meetings, _MEETING_TAG, even_parts(everyone.ctypes.data, 16, self.size), everyone)])
        self.compare(everyone[:, 0])
        return list(everyone[:, 1].tolist())

    def barrier(self) -> None:
        self.meet("a barrier")

    def share(self, value: Value, subject: str = "") -> list[Value]:
        """Each rank's small Python value. It is pickled, so it must not hold array data."""
        if self.size == 1:
            return [value]
        own = pickle.dumps(value)
        starts = [0, *accumulate(self.meet(f"sharing {subject}", len(own)))]
        everyone = numpy.empty(starts[-1], numpy.uint8)
        everyone.data[starts[self.rank] : starts[self.rank + 1]] = own
        self.allgather(everyone, starts)
        return [pickle.loads(everyone.data[start:stop]) for start, stop in pairwise(starts)]

    def collect(self, value: Value, subject: str = "") -> list[Value] | None:
        """Like `share`, for values that only rank 0 needs."""
        self.meet(f"collecting {subject}")
        return self.meetings.gather(value)

    def combine(self, value: Value, join: Callable[[Value, Value], Value]) -> Value | None:
        """The ranks' small Python values, joined in pairs, on rank 0. It blocks, so all ranks must be known to come."""
        return value if self.size == 1 else cast("Value | None", self.meetings.reduce(value, join))

    def allgather(self, memory: NDArray[Any], starts: Sequence[int]) -> None:
        """Fill in the other ranks' parts of a contiguous host array. They lie between these offsets, in bytes."""
        self.wait([Gathering(self.meetings, _PARTS_TAG, Parts(memory.ctypes.data, starts), memory)])

    def broadcast(self, memory: Any, root: int = 0, meanwhile: Sequence[Callable[[], object]] = ()) -> None:
        """Overwrite contiguous memory with that of `root`. It makes progress between the parts of `meanwhile`."""
        buffer = MPI.buffer.frombuffer(memory)
        requests = [self.comm.Ibcast(piece, root) for piece in pieces(buffer.address, buffer.nbytes)]
        for work in meanwhile:
            MPI.Request.Testall(requests)
            work()
        self.wait(requests)

    @contextmanager
    def together(self, subject: str = "") -> Iterator[None]:
        """For a block without messages: if it fails on any rank, all raise the error of the lowest such rank."""
        failure = None
        try:
            yield
        except Exception as error:
            failure = error
        failed = self.meet(subject, failure is not None)
        if any(failed):
            first = failed.index(True)
            reported = self.meetings.bcast(failure, first) if self.size > 1 else None
            if self.rank != first:
                failure = reported
            assert failure is not None
            if first and not all(failed):
                failure.add_note(f"This happened on rank {first}.")
            raise failure
