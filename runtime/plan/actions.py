"""What a bound map or reduction does on this rank. Everything that can be worked out ahead is in `assemble`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...comms.geometry.messages import Message
from ...comms.geometry.views import View
from ...comms.transport.exchange import Exchange
from ...comms.transport.interface import Channel
from ...kernels.body import Block, Body
from ...kernels.launch import Task
from ...kernels.spaces.memory import Pool, stamps
from ...kernels.table import Table
from ..context import Context

Buffers = list[Any]  # a Buffer for each slot that has one


class Piece(NamedTuple):
    """The work of a group that is one block, before it is lowered. `constants` are table entries."""

    body: Body
    block: Block
    constants: list[int]


class Action:
    def tasks(self) -> list[Task]:
        return []

    def run(self, state: Context, buffers: Buffers, constants: Sequence[Any], views: Sequence[View]) -> None:
        raise NotImplementedError


class Compute(Action):
    """A group on this rank. Its table gets the addresses of `slots` and of the messages, and the `constants`."""

    def __init__(self, slots: list[int], table: Table) -> None:
        self.slots, self.table, self.scratch_bytes, self.reduces = slots, table, 0, False
        self.allocations: list[tuple[int, int]] = []  # slot, bytes
        self.donations: list[tuple[int, int]] = []  # slot, donor
        self.written: list[int] = []
        # For each of `slots`, if its entry is to point at a view's first element: the view, and an element's size.
        self.firsts: list[tuple[int, int]] = []
        self.constants: list[int] = []
        self.sends: Sequence[Message] = ()
        self.receives: Sequence[Message] = ()
        self.packs: list[list[Task]] = []  # for each of `sends`
        self.interior: list[Task] = []
        self.boundary: list[Task] = []
        self.piece: Callable[[], Piece] | None = None  # if it is one, and has no messages

    def with_allocations(self, allocations: list[tuple[int, int]]) -> "Compute":
        """Another with the same table, and no tasks yet."""
        other = Compute.__new__(Compute)  # a slice that shrinks needs one in each turn, so it shares all the lists
        other.slots, other.table = self.slots, self.table
        other.scratch_bytes, other.reduces, other.piece = 0, False, None
        other.allocations, other.donations, other.written = allocations, self.donations, self.written
        other.firsts, other.constants, other.sends, other.receives = self.firsts, self.constants, (), ()
        other.packs, other.interior, other.boundary = self.packs, self.interior, self.boundary
        return other

    def tasks(self) -> list[Task]:
        return [*(task for tasks in self.packs for task in tasks), *self.interior, *self.boundary]

    def run(self, state: Context, buffers: Buffers, constants: Sequence[Any], views: Sequence[View]) -> None:
        space = state.space
        pool, stream = space.pool, space.compute
        self.allocate(pool, buffers)
        scratch = pool.take(self.scratch_bytes) if self.scratch_bytes else None
        if self.sends or self.receives:
            entries = _addresses(scratch, buffers, self.slots, self.firsts, views)
            self._exchange(state, buffers, entries, [constants[k] for k in self.constants])
        else:
            table = self.filled_table(scratch, buffers, constants, views)
            for task in self.interior:
                task.queue(table, stream)
            for task in self.boundary:
                task.queue(table, stream)
        self.hand_over(buffers)

    def allocate(self, pool: Pool, buffers: Buffers) -> None:
        for slot, nbytes in self.allocations:
            buffers[slot] = pool.take(nbytes)

    def filled_table(self, scratch: Any, buffers: Buffers, constants: Sequence[Any], views: Sequence[View]) -> bytes:
        entries = _addresses(scratch, buffers, self.slots, self.firsts, views)
        for position in self.constants:
            entries.append(constants[position])
        return self.table.pack(*entries)

    def hand_over(self, buffers: Buffers) -> None:
        for slot, donor in self.donations:
            buffers[slot] = buffers[donor]
        for slot in self.written:
            buffers[slot].stamp = next(stamps)

    def _exchange(self, state: Context, buffers: Buffers, entries: list[int], scalars: list[Any]) -> None:
        network = state.network
        outgoing = [network.channel(message, True) for message in self.sends]
        incoming = [network.channel(message, False) for message in self.receives]
        table = self.table.pack(*entries, *[channel.buffer.address for channel in outgoing + incoming], *scalars)
        stale = [k for k, channel in enumerate(outgoing) if _renew(channel, self.sends[k], buffers)]
        incoming = [channel for channel, message in zip(incoming, self.receives) if _renew(channel, message, buffers)]
        if stale or incoming:
            packs = [task for k in stale for task in self.packs[k]]
            exchange = Exchange(network.transport, [outgoing[k] for k in stale], incoming)
            exchange.run(table, packs, self.interior, self.boundary, state.settings.overlap != "off", self.reduces)
        else:
            for task in self.interior + self.boundary:
                task.queue(table, state.space.compute)


def _addresses(scratch: Any, buffers: Buffers, slots: list[int], firsts: list[Any], views: Sequence[View]) -> list[Any]:
    entries = [0, 0 if scratch is None else scratch.address]
    for number in range(len(slots)):
        buffer = buffers[slots[number]]
        address = buffer.address
        if firsts:
            place, size = firsts[number]
            view = views[place]
            if view.offset:
                address += view.offset * size
        entries.append(address)
    return entries


def _renew(channel: Channel, message: Message, buffers: Buffers) -> bool:
    """Whether the message must travel: it need not if none of its bases has changed since it last did."""
    sources = [buffers[part.source] for part in message.parts]
    contents = [next(stamps) if source.exposed else source.stamp for source in sources]
    stale = contents != channel.carrying
    channel.carrying = contents
    return stale


class Gather(Action):
    """Gives `target` the partial results in `source` of all ranks."""

    def __init__(self, source: int, target: int, nbytes: int, purpose: object) -> None:
        self.source, self.target, self.nbytes, self.purpose = source, target, nbytes, purpose

    def run(self, state: Context, buffers: Buffers, constants: Sequence[Any], views: Sequence[View]) -> None:
        buffers[self.target] = state.network.allgather(self.purpose, buffers[self.source], self.nbytes)
