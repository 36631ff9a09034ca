"""Routes: each of a rank's points goes to the rank that owns it, and an answer may come back."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from ...comms.geometry.views import Shape
from ...comms.transport import alltoall
from ...kernels.axes import fewest_loops
from ...kernels.body import contiguous_strides
from ...kernels.workunits import indexed
from ..context import context
from .scratch import Local, add_up, address, chunks, on_device, run, run_length, scratch, table, words

ROUND_BYTES = 32 << 20  # a swap this small, over all ranks, is not worth cutting into rounds
_FEW_RANKS = 4
_MOST_ARRIVING = 16  # times what a rank sends in a round: two shares


class Strided(NamedTuple):
    """Elements of a flat array. One axis is listed: it counts points, and the others make up a point's row."""

    memory: Local
    origin: int
    strides: Shape


def geometry(shape: Shape, listed: int, dense: Shape, spread: Shape) -> tuple[list[Shape], int]:
    """Each axis's extent and strides, in as few axes as possible, and which of them is the listed one."""
    before = fewest_loops(shape, range(listed), dense, spread)
    after = fewest_loops(shape, range(listed + 1, len(shape)), dense, spread)
    return [*before, (shape[listed], dense[listed], spread[listed]), *after], len(before)


def copy_rows(shape: Shape, listed: int, dense: Strided, spread: Strided, places: Local, outward: bool = False) -> None:
    """Fill `dense` from the `places` of `spread`, or the other way if `outward`, when equal places get any row."""
    if 0 in shape:
        return
    axes, position = geometry(shape, listed, dense.strides, spread.strides)
    length = run_length()
    runs = -(-axes[-1][0] // length)
    items = prod(axis[0] for axis in axes[:-1]) * runs
    arrays = words(dense.memory), words(spread.memory), places, table(*(n for axis in axes for n in axis))
    run(indexed.copy_rows, items, *arrays, len(axes) - 1, position, length, runs, dense.origin, spread.origin, outward)


def line(memory: Local) -> Strided:
    return Strided(memory, 0, (1,))


def packed(memory: Local, shape: Shape, listed: int) -> Strided:
    """Whole rows, one after the other, as they travel."""
    row = shape[:listed] + shape[listed + 1 :]
    strides = contiguous_strides(row)
    return Strided(memory, 0, (*strides[:listed], prod(row), *strides[listed:]))


def round_length(points: int, point_bytes: int) -> int:
    """How many of a rank's points to send at once. If those of a few ranks all go to one, it gets half a share."""
    ranks = min(context().ranks, _FEW_RANKS)
    return max(-(-points // (2 * ranks)), ROUND_BYTES // (ranks * point_bytes), 1)


def in_rounds(
    points: range, length: int, route_of: Callable[[slice], "Route"], senders: int = 1
) -> Iterator[tuple[slice, "Route"]]:
    """Collective: stretches of the points in order, each with its route. A stretch is shared by so many `senders`.

    Each sends `length` points, unless too many would then arrive on one rank.
    """
    job, most = context().job, _MOST_ARRIVING * length
    waiting = [points[start : start + length * senders] for start in range(0, len(points), length * senders)][::-1]
    while waiting:
        span = waiting.pop()
        route = route_of(stretch := slice(span.start, span.stop))
        busiest = max(job.meet("a round", route.arriving)) if job.size > _MOST_ARRIVING else 0
        if busiest <= most or len(span) == 1:
            yield stretch, route
        else:
            shorter = max(len(span) * most // busiest, 1)
            waiting += [span[start : start + shorter] for start in range(0, len(span), shorter)][::-1]


def swap_rows(values: Local, sent: Sequence[int], received: Sequence[int], width: int = 1) -> Local:
    """Collective. The counts are of rows of `width` elements, one count for each rank."""
    arrived, size = scratch(sum(received) * width, values.dtype), width * values.dtype.itemsize
    outgoing, incoming = ([count * size for count in counts] for counts in (sent, received))
    context().network.swap(address(values), outgoing, address(arrived), incoming)
    return arrived


class Route:
    """Collective. Points arrive in the order of their senders' ranks, and each sender's in their own order.

    `slots` tells where each point lies among those that this rank sends; it takes over the memory of `owners`.
    """

    def __init__(self, owners: Local) -> None:
        state, total = context(), len(owners)
        width = state.ranks + 8 * (not state.space.lockstep)  # keeps the threads' counters on separate cache lines
        count, length = chunks(total, width)
        tallies = scratch(count * width)
        run(indexed.count_owners, count, tallies, width, owners, length, total)
        add_up(tallies, width)
        sent = state.space.to_host(tallies[-width:])[: state.ranks].copy()
        run(indexed.owners_to_slots, count, tallies, on_device(sent.cumsum() - sent), width, owners, length, total)
        self.slots = owners
        self._sent, self._received = sent.tolist(), alltoall.swap_counts(state.job, sent).tolist()
        self.arriving: int = sum(self._received)

    def send(self, rows: Strided, shape: Shape, listed: int = 0) -> Local:
        """The rows that arrive here, packed."""
        outgoing = scratch(prod(shape), rows.memory.dtype)
        copy_rows(shape, listed, rows, packed(outgoing, shape, listed), self.slots, outward=True)
        return swap_rows(outgoing, self._sent, self._received, prod(shape[:listed] + shape[listed + 1 :]))

    def answer(self, answers: Local, rows: Strided, shape: Shape, listed: int = 0) -> None:
        """Bring a packed row for each point that arrived back to the point's own place in `rows`."""
        incoming = swap_rows(answers, self._received, self._sent, prod(shape[:listed] + shape[listed + 1 :]))
        copy_rows(shape, listed, rows, packed(incoming, shape, listed), self.slots)
