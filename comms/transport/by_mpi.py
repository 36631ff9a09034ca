"""Array data by MPI: straight from the buffers, or staged through the host. The host waits for each message."""

import ctypes
import time
from collections.abc import Sequence
from functools import partial

import numpy
from mpi4py import MPI

from ...kernels.monitor import Span, counters, timeline
from ...kernels.spaces.host import Space, Stream, host_array
from ...kernels.spaces.memory import Buffer, size_class
from ..job import gather
from ..job.lockstep import history
from ..job.ranks import Job
from .interface import Allgather, Channel, Flight, Transport, Work
from .staging import Port, stage

_FIRST_TAG = 1000  # lower tags are free for other exchanges
_SIZE_TAGS = 30011  # a prime that keeps tags below 32,767, which is all that MPI guarantees
_SWAP_TAG = 17
_FINGERPRINT_BYTES = 8
_LARGEST_KEPT = 64 << 20  # bytes of pinned memory, which is slow to allocate


def _tag_for(nbytes: int) -> int:
    """Ranks that are out of step must not pair up messages of different lengths."""
    return _FIRST_TAG + nbytes % _SIZE_TAGS


def _finish(stream: Stream) -> None:
    with timeline.span("waits", f"wait for {stream.name}"):
        stream.finish()


class MpiChannel(Channel):
    __slots__ = ("requests",)
    requests: list[MPI.Prequest]

    def close(self) -> None:
        for request in self.requests:
            request.Free()


class MpiFlight(Flight):
    """MPI knows no streams: the host first waits until the packing, and all earlier use of the buffers, is over."""

    def __init__(self, transport: Transport, outgoing: Sequence[MpiChannel], incoming: Sequence[MpiChannel]) -> None:
        self._transport, self._outgoing, self._incoming = transport, outgoing, incoming
        self._requests = [request for channel in (*incoming, *outgoing) for request in channel.requests]
        space = transport.space
        last = space.boundary
        if transport.staged:
            last = space.copies
            last.follow(space.boundary)
            for channel in outgoing:
                stage(last, channel.wire.address, channel.buffer.address, channel.nbytes)
        if space.asynchronous:
            _finish(last)
        self._started, self._ended = time.perf_counter(), 0.0
        MPI.Prequest.Startall(self._requests)

    def progress(self) -> bool:
        if not self._ended and MPI.Request.Testall(self._requests):
            self._ended = time.perf_counter()
        return bool(self._ended)

    def land(self) -> None:
        transport, space = self._transport, self._transport.space
        transport.job.wait(self._requests)
        if timeline.recording:
            span = partial(Span, "messages", begin=self._started, end=self._ended or time.perf_counter())
            timeline.spans += [span(f"to rank {c.peer}", nbytes=c.nbytes) for c in self._outgoing]
            timeline.spans += [span(f"from rank {c.peer}", nbytes=c.nbytes) for c in self._incoming]
        if transport.staged:
            for channel in self._incoming:
                stage(space.copies, channel.buffer.address, channel.wire.address, channel.nbytes)
            space.boundary.follow(space.copies)


class MpiAllgather(Allgather):
    """Each rank's seal travels behind its results; beside them, in host memory, if they stay on the device."""

    def __init__(self, job: Job, space: Space, nbytes: int, staged: bool, on_host: bool) -> None:
        self._job, self._space, self._staged, self._on_host = job, space, staged, on_host
        self.own, self.all = Port(space, nbytes, staged), Port(space, nbytes * job.size, staged)
        part = numpy.dtype(f"V{nbytes}")
        self._table = numpy.zeros(job.size, [*[("part", part)] * on_host, ("seal", "i8")])
        self._seals = self._table["seal"]
        memories = [gather.even_parts(self._table.ctypes.data, self._table.itemsize, job.size)]
        if on_host:
            parts = self._table["part"]
            self._packing = parts[job.rank : job.rank + 1], host_array(self.own.wire.address, part, (1,), None, None)
            self._unpacking = host_array(self.all.wire.address, part, (job.size,), None, None), parts
        else:
            memories.append(gather.even_parts(self.all.wire.address, nbytes, job.size))
            self.own.buffer = self.own.wire = Buffer(self.all.wire.address + job.rank * nbytes, nbytes, self.all.wire)
        turns, comm = gather.rounds(job.rank, job.size), job.meetings
        self._rounds = [gather.requests(t, memories, _tag_for(nbytes), comm.Recv_init, comm.Send_init) for t in turns]
        counters.requests_created += sum(map(len, self._rounds))

    def run(self, partials: Buffer) -> Buffer:
        compute, own, everyone = self._space.compute, self.own, self.all
        if self._staged:
            stage(compute, own.wire.address, partials.address, own.nbytes)
        else:
            compute.copy(own.wire.address, partials.address, own.nbytes)
        if self._space.asynchronous:
            _finish(compute)
        with timeline.span("messages", "reduction", own.nbytes):
            self._send_round()
        stage(compute, everyone.buffer.address, everyone.wire.address, everyone.nbytes)
        return everyone.buffer

    def _send_round(self) -> None:
        job = self._job
        self._seals[job.rank] = history.seal()
        if self._on_host:
            self._packing[0][...] = self._packing[1]
        for requests in self._rounds:
            MPI.Prequest.Startall(requests)
            job.wait(requests)
        job.compare(self._seals)
        if self._on_host:
            self._unpacking[0][...] = self._unpacking[1]

    def close(self) -> None:
        for requests in self._rounds:
            for request in requests:
                request.Free()


class MpiTransport(Transport):
    def __init__(self, job: Job, space: Space, staged: bool) -> None:
        super().__init__(job, space)
        self.name, self.staged = "staged MPI" if staged else "MPI", staged
        self.on_host = staged or space.on_host  # as the memory is that MPI sees
        self._wires: dict[str, Buffer] = {}

    def open(self, peer: int, nbytes: int, sending: bool) -> Channel:
        spare = _FINGERPRINT_BYTES * self.on_host
        channel = MpiChannel(self.space, peer, nbytes, self.staged, spare)
        if self.on_host:
            channel.fingerprint = ctypes.c_int64.from_address(channel.wire.address + nbytes)
            channel.fingerprint.value = 0
        start = self.job.comm.Send_init if sending else self.job.comm.Recv_init
        # MPI may start requests in any order, so each piece of a long message has its own tag.
        parts = gather.pieces(channel.wire.address, nbytes + spare)
        channel.requests = [start(part, peer, tag) for tag, part in enumerate(parts, _tag_for(nbytes))]
        counters.requests_created += len(channel.requests)
        return channel

    def start(self, outgoing: Sequence[Channel], incoming: Sequence[Channel]) -> Flight:
        return MpiFlight(self, outgoing, incoming)  # type: ignore[arg-type]  # `open` has made them

    def allgather(self, nbytes: int) -> Allgather:
        return MpiAllgather(self.job, self.space, nbytes, self.staged, self.on_host)

    def broadcast_port(self, nbytes: int) -> Port:
        # Open MPI documents its non-blocking collectives as unfit for device memory.
        return Port(self.space, nbytes, self.staged or (not self.on_host and MPI.get_vendor()[0] == "Open MPI"))

    def broadcast(self, port: Port, nbytes: int, root: int, meanwhile: Sequence[Work]) -> None:
        compute = self.space.compute
        if self.job.rank == root:
            stage(compute, port.wire.address, port.buffer.address, nbytes)
        compute.finish()
        self.job.broadcast(MPI.buffer.fromaddress(port.wire.address, nbytes), root, meanwhile)
        if self.job.rank != root:
            stage(compute, port.buffer.address, port.wire.address, nbytes)

    def swap(self, source: int, sent: Sequence[int], target: int, received: Sequence[int]) -> None:
        job, compute = self.job, self.space.compute
        outgoing, incoming = source, target
        if self.staged:
            wires = self._wire("out", sent[-1]), self._wire("in", received[-1])
            outgoing, incoming = wires[0].address, wires[1].address
            self._stage_others(outgoing, source, sent)
        compute.finish()
        with timeline.span("messages", "all-to-all", sent[-1] - sent[job.rank + 1] + sent[job.rank]):
            peers = [(job.rank + distance) % job.size for distance in range(1, job.size)]
            receives = [
                job.comm.Irecv(piece, peer, _SWAP_TAG)
                for peer in peers[::-1]
                for piece in gather.Parts(incoming, received).of(range(peer, peer + 1))
            ]
            sends = [
                job.comm.Isend(piece, peer, _SWAP_TAG)
                for peer in peers
                for piece in gather.Parts(outgoing, sent).of(range(peer, peer + 1))
            ]
            if receives or sends:
                job.wait([*receives, *sends])
        if self.staged:
            self._stage_others(target, incoming, received)
            compute.finish()  # the wire may be freed or filled again

    def _wire(self, purpose: str, nbytes: int) -> Buffer:
        wire = self._wires.get(purpose)
        if wire is None or wire.nbytes < nbytes:
            wire = self.space.staging(size_class(nbytes))
            if nbytes <= _LARGEST_KEPT:
                self._wires[purpose] = wire
        return wire

    def _stage_others(self, target: int, source: int, starts: Sequence[int]) -> None:
        """Copy all stretches but this rank's own."""
        rank = self.job.rank
        for begin, end in ((0, starts[rank]), (starts[rank + 1], starts[-1])):
            stage(self.space.compute, target + begin, source + begin, end - begin)
