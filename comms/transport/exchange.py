"""The order of packing, messages and kernels across the streams.

compute    --+---- interior --------------------------------+--
boundary     +- pack -+                       +- boundary --+
copies                +- out -+        +- in -+                    (only when staged)
MPI                           +- send -+
"""

import time
from collections.abc import Sequence
from functools import partial

from mpi4py import MPI

from ...kernels.launch import Task
from ...kernels.monitor import Span, counters, timeline
from ...kernels.spaces.host import Stream
from ...kernels.spaces.memory import Buffer
from .channels import Channel, Network
from .collectives import Allgather
from .staging import stage


def _finish(stream: Stream) -> None:
    with timeline.span("waits", f"wait for {stream.name}"):
        stream.finish()


class Exchange:
    """One run of a group's messages, with the kernels that they hide behind."""

    def __init__(self, network: Network, outgoing: Sequence[Channel], incoming: Sequence[Channel]) -> None:
        self._network, self._space, self._outgoing, self._incoming = network, network.space, outgoing, incoming
        self._requests = [request for channel in (*incoming, *outgoing) for request in channel.requests]
        self._started = self._ended = 0.0

    def run(
        self, table: bytes, packs: list[Task], interior: list[Task], boundary: list[Task], overlap: bool, ordered: bool
    ) -> None:
        """`ordered` keeps the boundary behind the interior, as a reduction needs."""
        space = self._space
        space.boundary.follow(space.compute)
        for task in packs:
            task.run(table, space.boundary)
        if not overlap:
            self._start()
            self._complete()
            space.compute.follow(space.boundary)
            for task in (*interior, *boundary):
                task.run(table, space.compute)
            return
        if space.asynchronous:
            # The device gets its long work before the host blocks on the packing.
            for task in interior:
                task.run(table, space.compute)
            self._start()
        else:
            self._start()
            for task in interior:
                task.run_while(table, space.compute, self._progress)
        self._complete()
        if ordered:
            space.boundary.follow(space.compute)
        for task in boundary:
            task.run(table, space.boundary)
        space.compute.follow(space.boundary)

    def _start(self) -> None:
        """MPI knows no streams: the host waits until the packing, and all earlier use of the buffers, is over."""
        last = self._space.boundary
        if self._network.staged:
            last = self._space.copies
            last.follow(self._space.boundary)
            for channel in self._outgoing:
                stage(last, channel.wire.address, channel.buffer.address, channel.nbytes)
        if self._space.asynchronous:
            _finish(last)
        counters.messages += len(self._outgoing)
        counters.bytes_sent += sum(channel.nbytes for channel in self._outgoing)
        self._started = time.perf_counter()
        MPI.Prequest.Startall(self._requests)

    def _progress(self) -> bool:
        if not self._ended and MPI.Request.Testall(self._requests):
            self._ended = time.perf_counter()
        return bool(self._ended)

    def _complete(self) -> None:
        self._network.job.wait(self._requests)
        if timeline.recording:
            span = partial(Span, "messages", begin=self._started, end=self._ended or time.perf_counter())
            timeline.spans += [span(f"to rank {c.peer}", nbytes=c.nbytes) for c in self._outgoing]
            timeline.spans += [span(f"from rank {c.peer}", nbytes=c.nbytes) for c in self._incoming]
        if self._network.staged:
            for channel in self._incoming:
                stage(self._space.copies, channel.buffer.address, channel.wire.address, channel.nbytes)
            self._space.boundary.follow(self._space.copies)


def gather_partials(network: Network, collective: Allgather, partials: Buffer) -> Buffer:
    """Every rank's `partials`, one after the other, in memory that the next use of `collective` overwrites."""
    compute, own, everyone = network.space.compute, collective.own, collective.all
    if network.staged:
        stage(compute, own.wire.address, partials.address, own.nbytes)
    else:
        compute.copy(own.wire.address, partials.address, own.nbytes)
    if network.space.asynchronous:
        _finish(compute)
    with timeline.span("messages", "reduction", own.nbytes):
        collective.run()
    stage(compute, everyone.buffer.address, everyone.wire.address, everyone.nbytes)
    return everyone.buffer
