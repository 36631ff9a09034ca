"""A rank's rows of a sparse matrix.

Entries that meet the rank's own part of a vector are kept apart from those that need a halo, so that the first are
multiplied while the halo travels.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from ...comms.transport import alltoall
from ...kernels.operations import INT64
from ...kernels.workunits.csr import add_to_rows, multiply_rows, pack_elements
from ..context import context
from .scratch import address, run, run_length
from .shards import Work, exchange, unset

_ROWS_PER_ITEM = 256
_PROGRESS_PARTS = 4


class Entries(NamedTuple):
    values: Any
    columns: Any
    starts: Any


def _uploaded(values: NDArray[Any]) -> Any:
    stored = unset(values.shape, values.dtype)
    if values.size:
        context().space.from_host(stored, values)
    return stored


def _stored(values: NDArray[Any], columns: NDArray[Any], starts: NDArray[Any]) -> Entries:
    index = numpy.int32 if max(len(values), columns.max(initial=0)) < 2**31 else numpy.int64
    return Entries(_uploaded(values), _uploaded(columns.astype(index)), _uploaded(starts.astype(index)))


def _by_peer(elements: Any, counts: NDArray[Any]) -> dict[int, Any]:
    stretches = enumerate(pairwise([0, *counts.cumsum().tolist()]))
    return {peer: elements[start:stop] for peer, (start, stop) in stretches if start < stop}


class LocalRows:
    def __init__(self, entries: Entries, cuts: list[int] | None) -> None:
        """Collective. `entries` are on the host. Rank r has a vector from `cuts[r]` on, or all of it without cuts."""
        self.count = len(entries.starts) - 1
        self.sent: dict[int, Any] = {}
        self.received: dict[int, range] = {}
        if cuts is None:
            self.interior = _stored(*entries)
            return
        state, (values, columns, starts) = context(), entries
        first, end = cuts[state.rank : state.rank + 2]
        own = (columns >= first) & (columns < end)
        own_starts = numpy.concatenate([[0], own.cumsum()])[starts]
        self.interior = _stored(values[own], columns[own] - first, own_starts)
        halo, places = numpy.unique(columns[~own], return_inverse=True)
        other_starts = starts - own_starts
        rows = numpy.flatnonzero(numpy.diff(other_starts))
        self.boundary = _stored(values[~own], places, numpy.append(other_starts[rows], other_starts[-1]))
        self.boundary_rows = _uploaded(rows)
        # Each rank tells the owners once which of their elements it will always want.
        counts = numpy.diff(numpy.searchsorted(halo, cuts))
        asked = alltoall.swap_counts(state.job, counts)
        wishes, wanted = _uploaded(halo - numpy.repeat(cuts[:-1], counts)), unset((int(asked.sum()),), INT64)
        alltoall.swap(state.network, address(wishes), (8 * counts).tolist(), address(wanted), (8 * asked).tolist())
        self.sent, self.received = _by_peer(wanted, asked), _by_peer(range(len(halo)), counts)

    def _interior_work(self, x: Any, y: Any) -> list[Work]:
        space, length = context().space, run_length(_ROWS_PER_ITEM)
        parts = _PROGRESS_PARTS if (self.sent or self.received) and not space.asynchronous else 1
        product = (y, x, *self.interior, y.dtype.type(0))
        return [
            partial(run, multiply_rows, -(-(end - begin) // length), *product, begin, end, length)
            for begin, end in pairwise(self.count * part // parts for part in range(parts + 1))
        ]

    def multiply(self, x: Any, y: Any) -> None:
        """Collective. `x` and `y` are this rank's contiguous parts of the vectors."""
        space, size = context().space, x.itemsize

        def pack(peer: int, start: int) -> None:
            wanted = self.sent[peer]
            run(pack_elements, len(wanted), space.array(start, x.dtype, wanted.shape), x, wanted)

        sizes = [{peer: len(part) * size for peer, part in parts.items()} for parts in (self.sent, self.received)]
        arrived = exchange(sizes[0], sizes[1], pack, self._interior_work(x, y))
        if arrived:
            halo = unset((sum(map(len, self.received.values())),), x.dtype)
            for peer, span in self.received.items():
                space.compute.copy(address(halo) + span.start * size, arrived[peer], len(span) * size)
            run(add_to_rows, len(self.boundary_rows), y, halo, *self.boundary, self.boundary_rows)
