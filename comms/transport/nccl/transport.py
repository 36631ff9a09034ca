"""The transport over NCCL. A kernel before and after each transfer tells the sentry how far the device has come."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy

from ....kernels.launch import Pointer, Repeated, Task
from ....kernels.monitor import Span, timeline
from ....kernels.operations import INT64
from ....kernels.spaces.host import Space, Stream
from ....kernels.spaces.memory import Buffer
from ....kernels.workunits import transfers
from ...job.failure import ending
from ...job.lockstep import history
from ...job.ranks import Job
from ..interface import Allgather, Channel, Flight, Transport, Work
from ..staging import Port
from .library import Nccl, Stretch
from .sentry import Sentry

_ON_STREAM = Flight()
_WORDS, _BYTES = Pointer(0, INT64), Pointer(0, numpy.dtype("u1"))


def queue_call(nccl: Nccl, stream: Stream, call: Callable[..., None], *arguments: Any) -> None:
    """A call of `nccl`, which may join the stream's batch. Its arguments must be hashable."""
    stream.call(partial(call, *arguments), (call, arguments) if nccl.suits_graphs else None)


class NcclTransport(Transport):
    on_streams = True

    def __init__(self, job: Job, space: Space, nccl: Nccl) -> None:
        super().__init__(job, space)
        self.name, self.nccl = "NCCL", nccl
        self._mark = Repeated(space, transfers.mark, 1, _WORDS, _WORDS)
        self.sentry = Sentry(job, space, nccl)
        ending.before.append(self.stop)

    def transfer(self, stream: Stream, label: str, nbytes: int, call: Callable[..., None], *arguments: Any) -> None:
        """The caller marks its beginning and its end."""
        self.sentry.note_transfer()
        begin = stream.timestamp() if timeline.recording else None
        queue_call(self.nccl, stream, call, *arguments)
        if timeline.recording:
            timeline.spans.append(Span("messages", label, begin, stream.timestamp(), nbytes))

    def _marked(self, stream: Stream, label: str, nbytes: int, call: Callable[..., None], *arguments: Any) -> None:
        self._mark.queue(stream, *self.sentry.addresses)
        self.transfer(stream, label, nbytes, call, *arguments)
        self._mark.queue(stream, *self.sentry.addresses)

    def _exchange(self, stream: Stream, label: str, sent: list[Stretch], received: list[Stretch]) -> None:
        outgoing, incoming = (tuple([part for part in parts if part.nbytes]) for parts in (sent, received))
        if outgoing or incoming:
            self._marked(stream, label, sum([part.nbytes for part in sent]), self.nccl.exchange, outgoing, incoming)

    def open(self, peer: int, nbytes: int, sending: bool) -> Channel:
        return Channel(self.space, peer, nbytes)

    def start(self, outgoing: Sequence[Channel], incoming: Sequence[Channel]) -> Flight:
        sent, received = ([Stretch(c.peer, c.buffer.address, c.nbytes) for c in side] for side in (outgoing, incoming))
        self._exchange(self.space.boundary, "exchange", sent, received)
        return _ON_STREAM

    def joins_batch(self, tasks: Sequence[Task], table: bytes) -> bool:
        return self.nccl.suits_graphs and self._mark.may_be_held() and all([task.may_be_held(table) for task in tasks])

    def allgather(self, nbytes: int) -> Allgather:
        return _Allgather(self, nbytes)

    def broadcast_port(self, nbytes: int) -> Port:
        return Port(self.space, nbytes, staged=False)

    def broadcast(self, port: Port, nbytes: int, root: int, meanwhile: Sequence[Work]) -> None:
        compute, side = self.space.compute, self.space.boundary
        side.follow(compute)
        self._marked(side, "broadcast", nbytes, self.nccl.broadcast, port.buffer.address, nbytes, root)
        try:
            for work in meanwhile:
                work()
        finally:
            compute.follow(side)

    def swap(self, source: int, sent: Sequence[int], target: int, received: Sequence[int]) -> None:
        peers = [peer for peer in range(self.job.size) if peer != self.job.rank]
        outgoing, incoming = (
            [Stretch(peer, address + starts[peer], starts[peer + 1] - starts[peer]) for peer in peers]
            for address, starts in ((source, sent), (target, received))
        )
        self._exchange(self.space.compute, "all-to-all", outgoing, incoming)

    def stop(self) -> None:
        self.sentry.stop()


class _Allgather(Allgather):
    """A sum of tables, each of which is zero but for one rank's part and seal.

    That is exact, and NCCL sums over trees, while it gathers round a ring of all ranks.
    """

    def __init__(self, transport: NcclTransport, nbytes: int) -> None:
        self._transport, self._nbytes = transport, nbytes
        space, ranks = transport.space, transport.job.size
        part_words = -(-max(nbytes, 1) * ranks // 8)
        self._words = part_words + ranks
        self._table = space.pool.take(8 * self._words)
        self._seals = self._table.address + 8 * part_words
        kinds = _WORDS, _WORDS, _BYTES, _WORDS, _BYTES, 0, 0, 0, 0
        self._fill_in = Repeated(space, transfers.fill_in, 8 * part_words, *kinds)
        self._compare = Repeated(space, transfers.compare_seals, 1, _WORDS, _WORDS, _WORDS, 0, 0)

    def run(self, partials: Buffer) -> Buffer:
        transport, table, nbytes = self._transport, self._table.address, self._nbytes
        compute, signs = transport.space.compute, transport.sentry.addresses
        place = transport.job.rank, transport.job.size
        self._fill_in.queue(compute, *signs, table, self._seals, partials.address, nbytes, history.seal(), *place)
        transport.transfer(compute, "reduction", nbytes, transport.nccl.add_words, table, self._words)
        self._compare.queue(compute, *signs, self._seals, *place)
        history.agreed()  # or else the sentry lets no result out
        return self._table
