"""Where a sparse matrix has entries. Matrices that differ only in their values share a pattern, and all its plans."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy
from numpy.typing import NDArray

from ....comms.geometry.layouts import REPLICATED, Layout, make_layout
from ....comms.transport import alltoall
from ....kernels.operations import BOOL, INT64, DType
from ....kernels.workunits.csr import pack_elements
from ....kernels.workunits.csr_building import list_rows
from ...context import context
from ..routing import swap_rows
from ..scratch import Local, add_up, address, on_device, run, scratch, words
from ..shards import Work, copy_into, exchange

Cuts = tuple[int, ...] | None  # rank r has the indices from cuts[r] to cuts[r + 1]; without cuts, each has all

# A link keeps only a few channels, one for each size. The many small halos of a multigrid cycle share these.
_SHARED_SIZES = (1 << 10, 1 << 12, 1 << 14, 1 << 16)


def even_cuts(length: int) -> tuple[int, ...]:
    return tuple(-(-length * rank // context().ranks) for rank in range(context().ranks + 1))


def layout_of(cuts: Cuts) -> Layout:
    return make_layout([cuts], [range(context().ranks)]) if cuts and cuts[-1] else REPLICATED


def own_span(cuts: Cuts, length: int) -> range:
    return range(*cuts[context().rank : context().rank + 2]) if cuts else range(length)


def index_type(largest: int) -> DType:
    return numpy.dtype(numpy.int32) if largest < 2**31 else INT64


def converted(values: Local, dtype: DType) -> Local:
    """In the pool's memory, unless they have that dtype already."""
    if values.dtype == dtype:
        return values
    result = scratch(len(values), dtype)
    copy_into(result, values)
    return result


def uploaded(values: NDArray[Any], dtype: DType) -> Local:
    stored = scratch(len(values), dtype)
    if len(values):
        context().space.from_host(stored, values)
    return stored


def new_counts(rows: int) -> Local:
    """Room for the length of row r at r + 1."""
    counts = scratch(rows + 1)
    counts[:1] = 0
    return counts


def counts_to_starts(counts: Local) -> int:
    """In place. Returns the total."""
    add_up(counts)
    return int(context().space.to_host(counts[-1:])[0])


class Frame(NamedTuple):
    """The shape of a matrix, and how the vectors on its two sides are cut."""

    shape: tuple[int, int]
    row_cuts: Cuts
    column_cuts: Cuts

    @classmethod
    def of(cls, shape: tuple[int, int], row_cuts: Cuts, column_cuts: Cuts = None) -> "Frame":
        """Both vectors of a square matrix are cut as its rows are, so that a solver never has to move them."""
        square = row_cuts is None or shape[0] == shape[1]
        return cls(shape, row_cuts, row_cuts if square else column_cuts or even_cuts(shape[1]))

    @classmethod
    def usual(cls, shape: tuple[int, int], entries: int) -> "Frame":
        return cls.of(shape, None if context().replicates(max(entries, *shape)) else even_cuts(shape[0]))

    @property
    def rows(self) -> range:
        """This rank's."""
        return own_span(self.row_cuts, self.shape[0])

    def transposed(self) -> "Frame":
        return Frame(self.shape[::-1], self.column_cuts, self.row_cuts)


class Pattern:
    """`starts` and `columns` are of this rank's rows. The columns are global, and ascend within a row."""

    def __init__(self, frame: Frame, starts: Local, columns: Local) -> None:
        self.frame, self.count = frame, len(starts) - 1
        self.starts = converted(starts, index_type(len(columns)))
        self.columns = converted(columns, index_type(frame.shape[1]))
        self.entry_cuts: Cuts = None
        if frame.row_cuts:
            self.entry_cuts = (0, *accumulate(context().job.meet(f"a sparse pattern {frame.shape}", len(columns))))
        self.nnz = self.entry_cuts[-1] if self.entry_cuts else len(columns)
        self.row_layout, self.column_layout = layout_of(frame.row_cuts), layout_of(frame.column_cuts)
        self.entry_layout = layout_of(self.entry_cuts)
        # Plans that spare messages. One can be asked for only while its patterns live, which then holds on all ranks.
        self.transposition: Any = None
        self.unions: WeakKeyDictionary[Pattern, Any] = WeakKeyDictionary()

    @cached_property
    def halo(self) -> "Halo":
        return Halo(self)

    def entry_rows(self) -> Local:
        """The global row of each entry."""
        rows = scratch(len(self.columns), index_type(self.frame.shape[0]))
        run(list_rows, self.count, rows, self.starts, self.frame.rows.start)
        return rows


class Matrix(NamedTuple):
    pattern: Pattern
    values: Local


def _by_peer(counts: Sequence[int]) -> dict[int, slice]:
    return {peer: slice(*ends) for peer, ends in enumerate(pairwise([0, *accumulate(counts)])) if ends[0] < ends[1]}


def _message_bytes(stretches: dict[int, slice], itemsize: int) -> dict[int, int]:
    sizes = {peer: (stretch.stop - stretch.start) * itemsize for peer, stretch in stretches.items()}
    return {peer: next((shared for shared in _SHARED_SIZES if size <= shared), size) for peer, size in sizes.items()}


class Halo:
    """The `size` elements of a vector that this rank's rows need of other ranks, in ascending order.

    `places` has each entry's index among the rank's `own` elements followed by the halo. `wanted` lists the elements
    that the others need of this rank: `sent` has their count for each rank, as `received` has for the halo.
    """

    def __init__(self, pattern: Pattern) -> None:
        state, cuts, columns = context(), pattern.frame.column_cuts, pattern.columns
        span = own_span(cuts, pattern.frame.shape[1])
        self.own, self.size, self.places = len(span), 0, columns
        self.waits, self.waiting, self.wanted = scratch(0, BOOL), scratch(0), scratch(0)
        self.sent = self.received = [0] * state.ranks
        if cuts is not None:
            needed = self._find(pattern, span)
            counts = numpy.diff(numpy.searchsorted(needed, cuts))
            self.received, self.sent = counts.tolist(), alltoall.swap_counts(state.job, counts).tolist()
            wishes = uploaded(needed - numpy.repeat(cuts[:-1], counts), INT64)
            self.wanted = swap_rows(wishes, self.received, self.sent)
        self._outgoing, self._incoming = _by_peer(self.sent), _by_peer(self.received)
        self.has_messages = bool(self._outgoing or self._incoming)

    def _find(self, pattern: Pattern, span: range) -> NDArray[Any]:
        """Returns the halo's columns, on the host."""
        space, xp, columns = context().space, context().space.xp, pattern.columns
        self.places = scratch(len(columns), columns.dtype)
        xp.subtract(columns, span.start, out=self.places)
        entries = xp.flatnonzero((columns < span.start) | (columns >= span.stop)) if len(columns) else columns
        if not len(entries):
            return numpy.zeros(0, INT64)
        needed, numbers = xp.unique(columns[entries], return_inverse=True)
        self.places[entries] = (numbers + self.own).astype(columns.dtype)
        rows = xp.unique(xp.searchsorted(pattern.starts, entries.astype(pattern.starts.dtype), side="right") - 1)
        self.size, self.waiting, self.waits = len(needed), on_device(space.to_host(rows)), scratch(pattern.count, BOOL)
        self.waits.fill(False)
        self.waits[rows] = True
        return space.to_host(needed).astype(INT64)

    def fetch(self, x: Local, halo: Local, meanwhile: Sequence[Work] = ()) -> None:
        """Fill `halo` from the other ranks' own parts `x`, over persistent channels."""
        space, size = context().space, x.itemsize

        def pack(peer: int, start: int) -> None:
            wanted = self.wanted[self._outgoing[peer]]
            run(pack_elements, len(wanted), words(space.array(start, x.dtype, wanted.shape)), words(x), wanted)

        arrived = exchange(_message_bytes(self._outgoing, size), _message_bytes(self._incoming, size), pack, meanwhile)
        for peer, part in self._incoming.items():
            space.compute.copy(address(halo) + part.start * size, arrived[peer], (part.stop - part.start) * size)

    def extended(self, dtype: DType) -> Local:
        """Room for a rank's part of a vector with the halo behind it."""
        return scratch(self.own + self.size, dtype)

    def complete(self, extended: Local) -> None:
        self.fetch(extended[: self.own], extended[self.own :])
