"""From triplets to compressed rows: each goes to the rank of its row, where they are sorted and duplicates added."""

from typing import NamedTuple

from ....kernels.operations import INT64
from ....kernels.workunits import csr_building as building
from ....kernels.workunits.ordering import search_real
from ...context import context
from ..routing import Route, copy_rows, line
from ..scratch import Local, run, scratch, table
from .pattern import Frame, Matrix, Pattern, converted, counts_to_starts, index_type, new_counts

_LEAST_CHUNK = 1 << 14  # triplets that are worth a thread


class _ByRow(NamedTuple):
    """Triplets in the order of their rows. `order` has the place that each had before."""

    starts: Local
    columns: Local
    order: Local


def _dealt(rows: Local, columns: Local, span: range) -> _ByRow:
    """A counting sort, for a CPU. Each chunk tallies all rows, so together they may not outnumber the triplets."""
    total, count, index = len(rows), len(span), index_type(len(rows))
    chunks = max(min(total // max(count, _LEAST_CHUNK), context().space.threads), 1)
    tallies, starts = scratch(chunks * count, index), new_counts(count)
    triplets = rows, span.start, count, -(-total // chunks), total
    run(building.tally_rows, chunks, tallies, *triplets)
    run(building.join_tallies, count, starts, tallies, count, chunks)
    counts_to_starts(starts)
    dealt, order = scratch(total, columns.dtype), scratch(total, index)
    run(building.deal_to_rows, chunks, dealt, order, starts, tallies, columns, *triplets)
    return _ByRow(starts, dealt, order)


def _sorted(rows: Local, columns: Local, span: range, width: int) -> _ByRow:
    """By the vendor's sort, for a GPU, where one thread must not be left to sort a long row."""
    xp = context().space.xp
    context().space.take_stream()
    if len(span) * width < 2**63:
        order = xp.argsort((rows.astype(INT64) - span.start) * width + columns, kind="stable")
    else:
        order = xp.lexsort(xp.stack([columns.astype(INT64), rows.astype(INT64)]))
    starts = xp.searchsorted(rows[order], xp.arange(span.start, span.stop + 1, dtype=rows.dtype))
    return _ByRow(starts, columns[order], converted(order, index_type(len(rows))))


def gathered(values: Local, order: Local, runs: Local | None = None) -> Local:
    """`values[order]`, with zero for a negative place, and added up between the `runs`."""
    result, merged = scratch(len(order) if runs is None else len(runs) - 1, values.dtype), runs is not None
    run(building.gather_values, len(result), result, values, order, runs if merged else order, merged)
    return result


class Assembly:
    """The way of some triplets to their entries. `rows` and `columns` are this rank's, and lie within the frame."""

    def __init__(self, frame: Frame, rows: Local, columns: Local) -> None:
        self._route, self._runs, span = None, None, frame.rows
        if cuts := frame.row_cuts:
            owners = scratch(len(rows))
            run(search_real, len(rows), owners, table(*cuts[1:]), len(cuts) - 2, rows, True, 0)
            self._route = Route(owners)
            rows = self._sent(rows)
            columns = self._sent(columns)
        by_vendor = context().space.vendor.sorts_stably_at_speed and len(rows)
        starts, columns, self._order = (
            _sorted(rows, columns, span, frame.shape[1]) if by_vendor else _dealt(rows, columns, span)
        )
        del rows
        distinct = new_counts(len(span))
        run(building.sort_rows, len(span), distinct, columns, self._order, starts)
        if (entries := counts_to_starts(distinct)) < len(columns):
            repeated, columns = columns, scratch(entries, columns.dtype)
            self._runs = scratch(entries + 1, self._order.dtype)
            self._runs[:1] = 0
            run(building.merge_duplicates, len(span), columns, self._runs, distinct, repeated, starts)
        self.pattern = Pattern(frame, distinct, columns)

    def _sent(self, values: Local) -> Local:
        return values if self._route is None else self._route.send(line(values), values.shape)

    def entries(self, values: Local) -> Local:
        """The values of the pattern's entries, from one for each triplet."""
        return gathered(self._sent(values), self._order, self._runs)

    def by_triplet(self, entries: Local) -> Local:
        """The way back: for each triplet, the value of its entry."""
        space, arrived = context().space, scratch(len(self._order), entries.dtype)
        space.take_stream()
        if self._runs is not None:
            places = space.xp.arange(len(arrived), dtype=self._runs.dtype)
            entries = gathered(entries, space.xp.searchsorted(self._runs[1:], places, "right"))
        copy_rows(arrived.shape, 0, line(entries), line(arrived), converted(self._order, INT64), outward=True)
        if self._route is None:
            return arrived
        own = scratch(len(self._route.slots), entries.dtype)
        self._route.answer(arrived, line(own), own.shape)
        return own


def transposition(pattern: Pattern) -> Assembly:
    return Assembly(pattern.frame.transposed(), pattern.columns, pattern.entry_rows())


def transposed(matrix: Matrix) -> Matrix:
    plan = transposition(matrix.pattern)
    return Matrix(plan.pattern, plan.entries(matrix.values))
