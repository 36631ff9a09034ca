"""A rank's network: buffers and requests that outlive the step that made them, over one transport."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import accumulate

from ...kernels.monitor import counters
from ...kernels.spaces.memory import Buffer
from ..geometry.messages import Message
from ..job.lockstep import history
from .interface import Allgather, Channel, Transport, Work
from .staging import Port

_CHANNELS_PER_LINK = 8
_CACHED_BYTES = 256 << 20
_LEAST_LINK_BYTES = 16 << 20
_COLLECTIVES = 32


class Network:
    """A rank's channels and collectives.

    Both ends of a link see the same sequence of messages, so they keep, reuse and drop the same channels, and agree
    without a word on which halos are still valid.
    """

    def __init__(self, transport: Transport) -> None:
        self.transport, self.job, self.space = transport, transport.job, transport.space
        self._links: dict[tuple[int, bool], OrderedDict[str, Channel]] = {}
        self._link_bytes = max(_CACHED_BYTES // self.job.size, _LEAST_LINK_BYTES)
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
            link.pop(key).close()
        channel = link[message.key] = channel or self.transport.open(message.peer, message.nbytes, sending)
        channel.carrying = None
        return channel

    def allgather(self, purpose: object, partials: Buffer, nbytes: int) -> Buffer:
        """Collective: every rank's `partials`, one after the other, until the next call for this purpose and size."""
        key = (purpose, nbytes)
        if key not in self._collectives:
            if len(self._collectives) >= _COLLECTIVES:
                self._collectives.popitem(last=False)[1].close()
            self.space.compute.submit()  # another rank may be waiting for a message in the batch
            self.job.meet(f"a reduction of {nbytes} bytes")
            self._collectives[key] = self.transport.allgather(nbytes)
        self._collectives.move_to_end(key)
        counters.messages += 1
        counters.bytes_sent += nbytes
        history.advance(nbytes)
        return self._collectives[key].run(partials)

    def broadcast(self, port: Port, nbytes: int, root: int, meanwhile: Sequence[Work]) -> None:
        """Collective: overwrite the start of a port's buffer with that of `root`."""
        if self.job.rank == root:
            counters.messages += 1
            counters.bytes_sent += nbytes
        self.transport.broadcast(port, nbytes, root, meanwhile)

    def swap(self, source: int, sent: Sequence[int], target: int, received: Sequence[int]) -> None:
        """Collective. At both addresses of the execution space, the ranks' stretches of so many bytes lie in order."""
        rank = self.job.rank
        sent_starts, received_starts = ([0, *accumulate(sizes)] for sizes in (sent, received))
        counters.messages += sum([nbytes > 0 for peer, nbytes in enumerate(sent) if peer != rank])
        counters.bytes_sent += sent_starts[-1] - sent[rank]
        if sent[rank]:
            self.space.compute.copy(target + received_starts[rank], source + sent_starts[rank], sent[rank])
        if self.job.size > 1:
            self.transport.swap(source, sent_starts, target, received_starts)

    def count_open(self) -> int:
        return len(self._collectives) + sum(map(len, self._links.values()))

    def close(self) -> None:
        """Collective: free every request and buffer. Later exchanges open new ones."""
        for link in self._links.values():
            for channel in link.values():
                channel.close()
        for collective in self._collectives.values():
            collective.close()
        self._links.clear()
        self.job.arrivals.clear()
        self._collectives.clear()
