"""The ranks of a job: their communicator, their share of each node, and how they wait for each other."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy
from mpi4py import MPI
from numpy.typing import NDArray

from ...kernels.monitor import timeline
from .lockstep import checksum, course
from .watch import LOOK_SECONDS, Watch

LARGEST_MESSAGE = 1 << 30  # bytes: longer data goes in pieces, since many MPIs count in 32 bits
_EAGER_POLLS = 20_000

Value = TypeVar("Value")


class Job:
    def __init__(self, communicator: MPI.Intracomm) -> None:
        self.rank, self.size = communicator.Get_rank(), communicator.Get_size()
        self.watch, self.crowded = Watch(), True
        self.arrivals: dict[int, Any] = {}  # by sender, the channels whose marks the next wait checks
        self.comm, duplicated = communicator.Idup()
        self.wait([duplicated])
        self._meetings = self.comm.Dup()  # apart from the data, so that a meeting can only pair up with a meeting
        self.watch.start(self.comm)
        self._share_out_node()

    def _share_out_node(self) -> None:
        node = self.comm.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank = node.Get_rank()
        self.cores = os.sched_getaffinity(0)
        self.sharers: int = sum(not cores.isdisjoint(self.cores) for cores in node.allgather(self.cores))
        node.Free()
        if self.size < MPI.COMM_WORLD.Get_size():
            # The ranks outside the communicator use the node too, and only the launcher can tell of them.
            ranks = variable("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
            self.sharers = max(self.sharers, ranks * len(self.cores) // (os.cpu_count() or 1))
            self.local_rank = variable("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
        share = max(len(self.cores) // self.sharers, 1)
        self.threads = variable("OMP_NUM_THREADS") or min(share, variable("SLURM_CPUS_PER_TASK") or share)
        self.crowded = self.threads * self.sharers > len(self.cores)

    def configure_openmp(self) -> None:
        """Must come before the OpenMP library is loaded."""
        if self.crowded:
            os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        elif "OMP_WAIT_POLICY" not in os.environ:
            # Long enough to bridge the Python between two launches, short enough to leave a compiler its cores.
            os.environ.setdefault("GOMP_SPINCOUNT", "20000")

    def wait(self, requests: Sequence[MPI.Request]) -> None:
        """Every wait for another rank goes through here."""
        # MPICH's Testall reports a false error for a persistent collective.
        done = requests[0].Test if len(requests) == 1 else partial(MPI.Request.Testall, requests)
        if not done():
            with timeline.span("waits", "wait for messages"):
                polls, patience = 0, _EAGER_POLLS // 50 if self.crowded else _EAGER_POLLS
                since = looked = 0.0
                while not done():
                    polls += 1
                    if polls > patience and (now := time.monotonic()) > looked + LOOK_SECONDS:
                        if since:
                            self.watch.look(since)
                        since, looked = since or now, now
                    if self.crowded and polls > patience:
                        time.sleep(50e-6)  # a rank that is this late is compiling or descheduled, and needs the core
                    elif self.crowded or polls > patience:
                        os.sched_yield()
        while self.arrivals:
            sender, channel = self.arrivals.popitem()
            mark, channel.mark.value = channel.mark.value, 0
            if mark and mark != course.mark:  # a halo that was still valid has not travelled
                self.watch.out_of_step(sender)

    def compare(self, marks: NDArray[numpy.int64]) -> None:
        """End the job unless every rank has come here by the same course."""
        listed = marks.tolist()
        if listed.count(course.mark) != self.size:
            self.watch.out_of_step(next(rank for rank, mark in enumerate(listed) if mark != course.mark))

    def meet(self, subject: str, number: int = 0) -> list[int]:
        """Wait until all ranks have come for the same `subject`, and return each one's `number`.

        A blocking collective is safe right after this.
        """
        if self.size == 1:
            return [number]
        course.advance(checksum(subject))
        own, everyone = numpy.array([course.mark, number], numpy.int64), numpy.empty((self.size, 2), numpy.int64)
        self.arrivals.clear()
        self.wait([self._meetings.Iallgather(own, everyone)])
        self.compare(everyone[:, 0])
        return list(everyone[:, 1].tolist())

    def barrier(self) -> None:
        self.meet("a barrier")

    def share(self, value: Value, subject: str = "") -> list[Value]:
        """Each rank's small Python value. It is pickled, so it must not hold array data."""
        self.meet(f"sharing {subject}")
        return [value] if self.size == 1 else self._meetings.allgather(value)

    def broadcast(self, memory: Any, root: int = 0) -> None:
        """Overwrite small host memory with that of `root`."""
        self.wait([self.comm.Ibcast(memory, root)])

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
            reported = self._meetings.bcast(failure, first) if self.size > 1 else None
            if self.rank != first:
                failure = reported
            assert failure is not None
            if first and not all(failed):
                failure.add_note(f"This happened on rank {first}.")
            raise failure


def variable(*names: str) -> int:
    """The leading number in the first of these environment variables that has one, or 0."""
    values = (os.environ.get(name, "").split(",")[0].strip() for name in names)
    return next((int(value) for value in values if value.isdecimal()), 0)


def pieces(address: int, nbytes: int) -> list[Any]:
    """Memory as MPI buffers, each short enough for one message."""
    return [
        [MPI.buffer.fromaddress(address + start, min(LARGEST_MESSAGE, nbytes - start)), MPI.BYTE]
        for start in range(0, nbytes, LARGEST_MESSAGE)
    ]
