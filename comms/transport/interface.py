"""What a transport does for array data. Messages between two ranks pair up in the order in which they are started."""

import ctypes
from collections.abc import Callable, Sequence

from ...kernels.launch import Task
from ...kernels.spaces.host import Space
from ...kernels.spaces.memory import Buffer
from ..job.ranks import Job
from .staging import Port

Work = Callable[[], object]


class Channel(Port):
    """One end of a recurring message. `carrying` holds the stamps of the buffers whose elements are in it.

    In host memory, the message ends with the sender's `fingerprint`.
    """

    __slots__ = ("peer", "carrying", "fingerprint")

    def __init__(self, space: Space, peer: int, nbytes: int, staged: bool = False, spare: int = 0) -> None:
        super().__init__(space, nbytes, staged, spare)
        self.peer = peer
        self.carrying: object = None
        self.fingerprint: ctypes.c_int64 | None = None

    def close(self) -> None:
        """Free what the transport keeps for it."""


class Flight:
    """Messages that are under way. Those on a stream need no help from the host."""

    def progress(self) -> bool:
        """Help them along, and tell whether they need no more of that."""
        return True

    def land(self) -> None:
        """Work that is queued on the boundary stream from here on finds them in their channels."""


class Allgather:
    """Brings each rank's partial results to all, which then join them in one order and get the same bits."""

    def run(self, partials: Buffer) -> Buffer:
        """Every rank's `partials`, one after the other, in memory that the next run overwrites."""
        raise NotImplementedError

    def close(self) -> None:
        """Free what the transport keeps for it."""


class Transport:
    """All of its work is in the order of the compute stream, unless a method says otherwise."""

    name: str
    staged = False  # through the host's memory
    on_streams = False  # the device sends and receives, and the host never waits

    def __init__(self, job: Job, space: Space) -> None:
        self.job, self.space = job, space

    def open(self, peer: int, nbytes: int, sending: bool) -> Channel:
        raise NotImplementedError

    def start(self, outgoing: Sequence[Channel], incoming: Sequence[Channel]) -> Flight:
        """Send and receive, after all that the boundary stream has been given."""
        raise NotImplementedError

    def joins_batch(self, tasks: Sequence[Task], table: bytes) -> bool:
        """Whether an exchange with these tasks can wait in a batch of launches, which a graph may replay."""
        return False

    def allgather(self, nbytes: int) -> Allgather:
        raise NotImplementedError

    def broadcast_port(self, nbytes: int) -> Port:
        raise NotImplementedError

    def broadcast(self, port: Port, nbytes: int, root: int, meanwhile: Sequence[Work]) -> None:
        """Overwrite the start of a port's buffer with that of `root`."""
        raise NotImplementedError

    def swap(self, source: int, sent: Sequence[int], target: int, received: Sequence[int]) -> None:
        """Collective. Rank k's stretch lies between the offsets k and k + 1 of `sent`, and of `received`.

        A rank's own stretch is left out.
        """
        raise NotImplementedError

    def stop(self) -> None:
        """At the end of the program: wait until the other ranks have all that this one has sent."""
