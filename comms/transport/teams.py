"""Messages between teams, each of which is a job of its own."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy
from mpi4py import MPI
from numpy.typing import NDArray

from ...kernels.shutdown import at_shutdown
from ..job import gather
from ..job.failure import is_forked
from ..job.ranks import Job

_ENDED = 0  # in place of a subject's code


class Piece(NamedTuple):
    """Contiguous values on the host, and the rank of the other team that they go to or come from."""

    peer: int
    values: NDArray[Any]


class Links:
    """`own` is the communicator of this rank's `team`."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._world, self._firsts = MPI.COMM_WORLD.Dup(), [0, *accumulate(sizes)]
        if len(set(self._world.allgather(tuple(sizes)))) > 1:
            raise ValueError("all ranks must ask for the same teams")
        self.team = bisect_right(self._firsts, self._world.Get_rank()) - 1
        self.own = MPI.Intracomm(self._world.Split(self.team))
        self._has_ended = False

    def open(self, job: Job) -> None:
        self._job = job
        at_shutdown(self._leave)

    def _range_of(self, code: int) -> tuple[int, int]:
        """The least and the greatest of all ranks' codes."""
        own, found = numpy.array([-code, code]), numpy.empty(2, numpy.int64)
        self._job.wait([self._world.Iallreduce(own, found, MPI.MAX)])
        return -int(found[0]), int(found[1])

    def agree(self, subject: str) -> None:
        """Raises on every rank, unless all have come for the same."""
        self._job.meet("other teams")
        code = 1 + int.from_bytes(hashlib.blake2b(subject.encode(), digest_size=7).digest())
        least, greatest = (_ENDED, _ENDED) if self._has_ended else self._range_of(code)
        if least == _ENDED:
            self._has_ended = True
            raise RuntimeError(f"team {self.team} asks for the {subject}, but another team has ended")
        if least != greatest:
            asked = dict(self._world.allgather((self.team, subject)))
            other = next(team for team, theirs in asked.items() if theirs != subject)
            raise ValueError(f"team {self.team} asks for the {subject}, but team {other} for the {asked[other]}")

    def _leave(self) -> None:
        """So that no team waits for this one in vain."""
        if not (self._has_ended or is_forked() or MPI.Is_finalized()):
            self._range_of(_ENDED)

    def _transfer(self, post: Callable[..., MPI.Request], team: int, pieces: Sequence[Piece]) -> None:
        requests = [
            post(part, self._firsts[team] + peer)
            for peer, values in pieces
            for part in gather.pieces(values.ctypes.data, values.nbytes)
        ]
        if requests:
            self._job.wait(requests)

    def send(self, team: int, pieces: Sequence[Piece]) -> None:
        self._transfer(self._world.Isend, team, pieces)

    def receive(self, team: int, pieces: Sequence[Piece]) -> None:
        self._transfer(self._world.Irecv, team, pieces)
