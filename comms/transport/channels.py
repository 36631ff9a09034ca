"""Persistent exchanges: buffers and MPI requests that outlive the step that made them."""

import ctypes
from collections import OrderedDict

from mpi4py import MPI

from ...kernels.monitor import counters
from ...kernels.spaces.host import Space
from ..geometry.messages import Message
from ..job.gather import pieces
from ..job.lockstep import history
from ..job.ranks import Job
from .collectives import Allgather, tag_for
from .staging import Port

_FINGERPRINT_BYTES = 8
_CHANNELS_PER_LINK = 8
_CACHED_BYTES = 256 << 20
_LEAST_LINK_BYTES = 16 << 20
_COLLECTIVES = 32


class Channel(Port):
    """One end of a recurring message. `carrying` holds the stamps of the buffers whose elements are in it.

    In host memory, the message ends with the sender's `fingerprint`.
    """

    __slots__ = ("peer", "requests", "carrying", "fingerprint")
    peer: int
    requests: list[MPI.Prequest]
    carrying: object
    fingerprint: ctypes.c_int64 | None


class Network:
    """A rank's channels and collectives.

    Both ends of a link see the same sequence of messages, so they keep, reuse and drop the same channels, and agree
    without a word on which halos are still valid.
    """

    def __init__(self, job: Job, space: Space, staged: bool) -> None:
        self.job, self.space, self.staged = job, space, staged
        self.on_host = staged or space.on_host
        self._links: dict[tuple[int, bool], OrderedDict[str, Channel]] = {}
        self._link_bytes = max(_CACHED_BYTES // job.size, _LEAST_LINK_BYTES)
        self._collectives: OrderedDict[object, Allgather] = OrderedDict()

    def channel(self, message: Message, sending: bool) -> Channel:
        """The channel for a message that may travel before the next wait, which checks its fingerprint."""
        channel = self._find(message, sending)
        if channel.fingerprint is not None:
            if sending:
                channel.fingerprint.value = history.fingerprint
            else:
                self.job.arrivals[message.peer] = channel
        return channel

    def _find(self, message: Message, sending: bool) -> Channel:
        link = self._links.get((message.peer, sending))
        if link is None:
            link = self._links[message.peer, sending] = OrderedDict()
        channel = link.get(message.key)
        if channel is not None:
            link.move_to_end(message.key)
            return channel
        while link and (
            len(link) >= _CHANNELS_PER_LINK or sum(c.nbytes for c in link.values()) + message.nbytes > self._link_bytes
        ):
            # Slices that move each step keep their size, and take over an older channel.
            key = next((key for key, old in link.items() if old.nbytes == message.nbytes), next(iter(link)))
            if link[key].nbytes == message.nbytes:
                channel = link.pop(key)
                break
            _close(link.pop(key))
        channel = link[message.key] = channel or self._open(message, sending)
        channel.carrying = None
        return channel

    def _open(self, message: Message, sending: bool) -> Channel:
        spare = _FINGERPRINT_BYTES * self.on_host
        channel = Channel(self.space, message.nbytes, self.staged, spare)
        channel.fingerprint = None
        if self.on_host:
            channel.fingerprint = ctypes.c_int64.from_address(channel.wire.address + message.nbytes)
            channel.fingerprint.value = 0
        start = self.job.comm.Send_init if sending else self.job.comm.Recv_init
        channel.peer = message.peer
        # MPI may start requests in any order, so each piece of a long message has its own tag.
        parts = pieces(channel.wire.address, message.nbytes + spare)
        channel.requests = [start(part, message.peer, tag) for tag, part in enumerate(parts, tag_for(message.nbytes))]
        counters.requests_created += len(channel.requests)
        return channel

    def allgather(self, purpose: object, nbytes: int) -> Allgather:
        """Collective. Results that are in use together need different purposes."""
        key = (purpose, nbytes)
        if key not in self._collectives:
            if len(self._collectives) >= _COLLECTIVES:
                self._collectives.popitem(last=False)[1].close()
            self.job.meet(f"a reduction of {nbytes} bytes")
            self._collectives[key] = Allgather(self.job, self.space, nbytes, self.staged, self.on_host)
        self._collectives.move_to_end(key)
        return self._collectives[key]

    def broadcast_port(self, nbytes: int) -> Port:
        # Open MPI documents its non-blocking collectives as unfit for device memory.
        return Port(self.space, nbytes, self.staged or (not self.on_host and MPI.get_vendor()[0] == "Open MPI"))

    def open_requests(self) -> int:
        return len(self._collectives) + sum(len(c.requests) for link in self._links.values() for c in link.values())

    def close(self) -> None:
        """Collective: free every request and buffer. Later exchanges open new ones."""
        for link in self._links.values():
            for channel in link.values():
                _close(channel)
        for collective in self._collectives.values():
            collective.close()
        self._links.clear()
        self.job.arrivals.clear()
        self._collectives.clear()


def _close(channel: Channel) -> None:
    for request in channel.requests:
        request.Free()
