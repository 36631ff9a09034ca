"""The order of packing, messages and kernels across the streams.

compute    --+---- interior --------------------------------+--
boundary     +- pack -+- NCCL ----------------+- boundary --+
copies                +- out -+        +- in -+                    (only when staged)
MPI                           +- send -+
"""

from collections.abc import Sequence

from ...kernels.launch import Task
from ...kernels.monitor import counters
from .interface import Channel, Transport


class Exchange:
    """One run of a group's messages, with the kernels that they hide behind."""

    def __init__(self, transport: Transport, outgoing: Sequence[Channel], incoming: Sequence[Channel]) -> None:
        self._transport, self._space, self._outgoing, self._incoming = transport, transport.space, outgoing, incoming

    def run(
        self, table: bytes, packs: list[Task], interior: list[Task], boundary: list[Task], overlap: bool, ordered: bool
    ) -> None:
        """`ordered` keeps the boundary behind the interior, as a reduction needs."""
        compute, side = self._space.compute, self._space.boundary
        counters.messages += len(self._outgoing)
        counters.bytes_sent += sum([channel.nbytes for channel in self._outgoing])
        batch = compute.held
        if batch is not None:  # a graph needs its streams joined, so all of the exchange is held, or none
            if self._transport.joins_batch([*packs, *interior, *boundary], table):
                side.held = batch
            else:
                compute.submit()
                compute.held = None
        try:
            side.follow(compute)
            for task in packs:
                task.queue(table, side)
            if overlap:
                self._overlapped(table, interior, boundary, ordered)
            else:
                self._in_turn(table, [*interior, *boundary])
        finally:
            compute.held, side.held = batch, None

    def _in_turn(self, table: bytes, tasks: list[Task]) -> None:
        space = self._space
        self._transport.start(self._outgoing, self._incoming).land()
        space.compute.follow(space.boundary)
        for task in tasks:
            task.queue(table, space.compute)

    def _overlapped(self, table: bytes, interior: list[Task], boundary: list[Task], ordered: bool) -> None:
        space, transport = self._space, self._transport
        if not space.asynchronous:
            flight = transport.start(self._outgoing, self._incoming)
            for task in interior:
                task.run_while(table, space.compute, flight.progress)
        elif transport.on_streams:
            flight = transport.start(self._outgoing, self._incoming)
            for task in interior:
                task.queue(table, space.compute)
        else:  # the device gets its long work before the host blocks on the packing
            for task in interior:
                task.queue(table, space.compute)
            flight = transport.start(self._outgoing, self._incoming)
        flight.land()
        if ordered:
            space.boundary.follow(space.compute)
        for task in boundary:
            task.queue(table, space.boundary)
        space.compute.follow(space.boundary)
