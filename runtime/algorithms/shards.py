"""Shards as vendor libraries take them, and their way between ranks outside the window."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy

from ...comms.geometry.boxes import Boxes, boxes_of, extents, start_of, strides_of, within
from ...comms.geometry.layouts import REPLICATED, Layout, seen_through
from ...comms.geometry.messages import Flow, Message, Part, plain_message, traffic
from ...comms.geometry.views import Shape, View
from ...comms.job import gather
from ...comms.transport.exchange import Exchange
from ...kernels.axes import fewest_loops
from ...kernels.launch import Task
from ...kernels.operations import DType
from ...kernels.policy import COPIED_BY_KERNEL
from ...kernels.spaces.host import Stream
from ...kernels.workunits.blocks import copy_block
from ..context import context
from ..graph import record
from ..graph.bases import Base
from .scratch import run, run_length, scratch

Work = Callable[[], object]
_ROUND_BYTES = 1 << 19
_MOST_ROUNDS = 8


class Shards(NamedTuple):
    """The box that each rank has of some array, and this rank's elements."""

    boxes: Boxes
    values: Any


class Delivery(NamedTuple):
    """Each target box gets what the source boxes have of it. With `add`, they are added to it, by rank."""

    source: Shards
    target: Shards
    add: bool = False


@lru_cache(maxsize=4096)
def _geometry(layout: Layout, view: View, itemsize: int) -> tuple[Boxes, int, Shape, Shape | None]:
    rank, boxes = context().rank, boxes_of(seen_through(layout, view), view.shape)
    box, shard = boxes[rank], layout.box(view.base_shape, rank)
    if box is None or shard is None or view.whole:
        return boxes, 0, extents(box), None
    strides = tuple(stride * itemsize for stride in strides_of(view, shard))
    return boxes, start_of(view, box, shard) * itemsize, extents(box), strides


def shards_of(base: Base, view: View) -> Shards:
    """A view, not empty, of a computed base, in place."""
    assert base.layout is not None and base.buffer is not None
    context().space.take_stream()
    boxes, offset, shape, strides = _geometry(base.layout, view, base.dtype.itemsize)
    return Shards(boxes, context().space.array(base.buffer.address + offset, base.dtype, shape, strides, base.buffer))


def unset(shape: Shape, dtype: DType) -> Any:
    """A local array in memory of the pool."""
    return scratch(prod(shape), dtype).reshape(shape)


def new_shards(boxes: Boxes, dtype: DType) -> Shards:
    return Shards(boxes, unset(extents(boxes[context().rank]), dtype))


def copy_into(target: Any, source: Any, add: bool = False) -> None:
    """`target[...] = source` or `target += source`, for local arrays of one shape that do not overlap."""
    state = context()
    if not target.size or (target.size < COPIED_BY_KERNEL and state.settings.jit != "always"):
        if add:
            with numpy.errstate(all="ignore"):
                target += source
        else:
            target[...] = source
        return
    to, at = (tuple([stride // array.itemsize for stride in array.strides]) for array in (target, source))
    axes = fewest_loops(target.shape, tuple(sorted(range(len(to)), key=to.__getitem__, reverse=True)), to, at)
    if len(axes) > 4:
        shortest = min((extent, axis) for axis, extent in enumerate(target.shape) if extent > 1)[1]
        for pair in zip(target.swapaxes(0, shortest), source.swapaxes(0, shortest)):
            copy_into(pair[0], pair[1], add)
        return
    shape, to_steps, at_steps = zip(*[(1, 0, 0)] * (4 - len(axes)), *axes)
    runs = -(-shape[3] // run_length())
    arguments = (int(add), run_length(), runs, *shape[1:], *to_steps, *at_steps)
    run(copy_block, prod(shape[:3]) * runs, target, source, *arguments)


class _Meanwhile(Task):
    __slots__ = ("work",)

    def __init__(self, work: Work) -> None:
        self.work = work

    def run(self, table: bytes, stream: Stream) -> None:
        self.work()


def exchange(
    outgoing: dict[int, int], incoming: dict[int, int], pack: Callable[[int, int], None], meanwhile: Sequence[Work]
) -> dict[int, int]:
    """Send and receive so many bytes for each peer over persistent channels, which make progress between the parts
    of `meanwhile`. `pack(peer, address)` fills a message. Returns where each one arrived, until the next exchange."""
    state = context()
    sending, receiving = (
        [state.network.channel(plain_message(peer, nbytes), out) for peer, nbytes in sizes.items()]
        for sizes, out in ((outgoing, True), (incoming, False))
    )
    for channel in sending:
        pack(channel.peer, channel.buffer.address)
    if sending or receiving:
        tasks: list[Task] = [_Meanwhile(work) for work in meanwhile]
        overlap = state.settings.overlap != "off"
        Exchange(state.network.transport, sending, receiving).run(b"", [], tasks, [], overlap, False)
    else:
        for work in meanwhile:
            work()
    return {channel.peer: channel.buffer.address for channel in receiving}


def move(deliveries: Sequence[Delivery], meanwhile: Sequence[Work] = (), rounds: int = 1) -> None:
    """Collective: one message each way between two ranks in a round. More `rounds` need smaller buffers."""
    flows = tuple([Flow(source.boxes, target.boxes, target.values.itemsize, add) for source, target, add in deliveries])
    state = context()
    sent, received = (traffic(flows, rounds, sending, state.rank, state.ranks) for sending in (True, False))
    for turn in range(rounds):
        _move(deliveries, sent[turn], received[turn], () if turn else meanwhile)


def _move(
    deliveries: Sequence[Delivery], sent: list[Message], received: list[Message], meanwhile: Sequence[Work]
) -> None:
    space, rank, parts = context().space, context().rank, {message.peer: message.parts for message in sent}

    def packed(start: int, part: Part) -> Any:
        return space.array(start + part.offset, deliveries[part.source].target.values.dtype, extents(part.box))

    def held(array: Shards, part: Part) -> Any:
        return array.values[within(part.box, array.boxes[rank] or ())]

    def pack(peer: int, start: int) -> None:
        for part in parts[peer]:
            copy_into(packed(start, part), held(deliveries[part.source].source, part))

    outgoing, incoming = ({m.peer: m.nbytes for m in messages if m.peer != rank} for messages in (sent, received))
    arrived = exchange(outgoing, incoming, pack, meanwhile)
    for message in received:
        for part in message.parts:
            source, target, add = deliveries[part.source]
            values = held(source, part) if message.peer == rank else packed(arrived[message.peer], part)
            copy_into(held(target, part), values, add)


def sum_over_ranks(values: Any) -> None:
    """Collective: replace a small contiguous array by the sum of all ranks', with the same bits on each."""
    state = context()

    def at(start: int) -> Any:
        return state.space.array(start, values.dtype, values.shape)

    for turn in gather.rounds(state.rank, state.ranks):
        sizes = dict.fromkeys(turn.targets, values.nbytes), {turn.source: values.nbytes}
        other = at(exchange(*sizes, lambda _, start: copy_into(at(start), values), ())[turn.source])
        if turn.source > state.rank:
            copy_into(values, other, add=True)
        else:  # of two NaNs, the first is kept
            copy_into(other, values, add=True)
            copy_into(values, other)


def rounds_for(shape: Shape, dtype: DType) -> int:
    return max(min(prod(shape) * dtype.itemsize // (context().ranks * _ROUND_BYTES), _MOST_ROUNDS), 1)


def redistributed(base: Base, view: View, layout: Layout) -> Base:
    """A new, computed base with the view's values, moved through buffers of a small part of a shard."""
    record.compute(base)
    result = record.new_base(view.shape, base.dtype, layout)
    delivery = Delivery(shards_of(base, view), Shards(boxes_of(layout, view.shape), result.shard()))
    move([delivery], rounds=1 if base.layout is REPLICATED else rounds_for(view.shape, base.dtype))
    return result


def shards_in(base: Base, view: View, layout: Layout) -> Shards:
    """The view's values in `layout`, to be read only: in place if they lie so already."""
    record.compute(base)
    assert base.layout is not None
    if seen_through(base.layout, view) is layout:
        return shards_of(base, view)
    return Shards(boxes_of(layout, view.shape), redistributed(base, view, layout).shard())
