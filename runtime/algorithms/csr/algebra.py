"""Sums and products of sparse matrices."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy

from ....comms.transport import alltoall
from ....kernels.operations import DType
from ....kernels.workunits import csr_building as building
from ...context import context
from ...graph import agreement
from ..routing import swap_rows
from ..scratch import Local, on_device, run, run_length, scratch
from ..shards import copy_into
from .pattern import Frame, Matrix, Pattern, converted, counts_to_starts, even_cuts, index_type, new_counts

_TABLE_SLOTS = 1 << 24  # of all items of a product together, unless a single row needs more
_LEAST_ROWS = 64  # that are worth a thread of a CPU
_CACHE_LINE = 16  # elements that keep the lists of two threads apart


class Rows(NamedTuple):
    """Compressed rows that belong to no pattern."""

    starts: Local
    columns: Local
    values: Local


def _rows_of(matrix: Matrix) -> Rows:
    return Rows(matrix.pattern.starts, matrix.pattern.columns, matrix.values)


def _built(workunit: Callable[..., None], items: int, count: int, dtypes: Sequence[DType], *inputs: Any) -> list[Local]:
    """Run a workunit that first counts and then fills. Returns the starts of `count` rows, and what it has filled."""
    starts = new_counts(count)
    run(workunit, items, starts, *[scratch(0, dtype) for dtype in dtypes], *inputs, False)
    total = counts_to_starts(starts)
    filled = [scratch(total, dtype) for dtype in dtypes]
    run(workunit, items, starts, *filled, *inputs, True)
    return [starts, *filled]


def _swapped(rows: Rows, sent: Sequence[int], received: Sequence[int]) -> Rows:
    """So many rows go to each rank in turn, and so many come from each."""
    space, job = context().space, context().job
    space.take_stream()
    entries_sent = numpy.diff(space.to_host(rows.starts[on_device(numpy.cumsum([0, *sent]))])).astype(numpy.int64)
    entries = entries_sent.tolist(), alltoall.swap_counts(job, entries_sent).tolist()
    starts = new_counts(sum(received))
    copy_into(starts[1:], swap_rows(converted(rows.starts[1:] - rows.starts[:-1], starts.dtype), sent, received))
    counts_to_starts(starts)
    return Rows(starts, swap_rows(rows.columns, *entries), swap_rows(rows.values, *entries))


def in_frame(matrix: Matrix, frame: Frame) -> Matrix:
    """The same matrix, cut as a sharded frame says. It may share the memory of `matrix`."""
    old, rows, space = matrix.pattern.frame, _rows_of(matrix), context().space
    if old == frame:
        return matrix
    assert frame.row_cuts is not None
    if old.row_cuts is None:
        agreement.require([space.to_host(part) for part in rows])
        space.take_stream()
        starts = rows.starts[frame.rows.start : frame.rows.stop + 1]
        begin, end = space.to_host(starts)[[0, -1]].tolist()
        rows = Rows(starts - begin, rows.columns[begin:end], rows.values[begin:end])
    elif old.row_cuts != frame.row_cuts:
        sent, received = (
            [max(min(own.stop, stop) - max(own.start, start), 0) for start, stop in pairwise(cuts)]
            for own, cuts in ((old.rows, frame.row_cuts), (frame.rows, old.row_cuts))
        )
        rows = _swapped(rows, sent, received)
    return Matrix(Pattern(frame, rows.starts, rows.columns), rows.values)


def without_zeros(matrix: Matrix) -> Matrix:
    pattern, dtypes = matrix.pattern, (matrix.pattern.columns.dtype, matrix.values.dtype)
    starts, columns, values = _built(building.drop_zeros, pattern.count, pattern.count, dtypes, *_rows_of(matrix))
    return Matrix(Pattern(pattern.frame, starts, columns), values)


class Union(NamedTuple):
    """The entries of two patterns together, and for each its number in either, or -1. None stands for no change."""

    pattern: Pattern | None  # unless it is one of the two, which its plans must not keep alive
    from_left: Local | None
    from_right: Local | None


def union(left: Pattern, right: Pattern) -> Union:
    """Of two patterns in one frame."""
    if right not in left.unions:
        dtypes = left.columns.dtype, left.starts.dtype, right.starts.dtype
        inputs = left.starts, left.columns, right.starts, right.columns
        starts, columns, *sources = _built(building.unite_rows, left.count, left.count, dtypes, *inputs)
        both = Pattern(left.frame, starts, columns)
        kept = [None if part.nnz == both.nnz else source for part, source in zip((left, right), sources)]
        left.unions[right] = Union(None if both.nnz in (left.nnz, right.nnz) else both, *kept)
    return left.unions[right]  # type: ignore[no-any-return]


def _with_halo(matrix: Matrix, reader: Pattern) -> Rows:
    """This rank's rows, and behind them those of the halo of `reader`."""
    own, halo = _rows_of(matrix), reader.halo
    if reader.frame.row_cuts is None:
        return own
    count, dtypes = len(halo.wanted), (own.columns.dtype, own.values.dtype)
    others = _swapped(
        Rows(*_built(building.take_rows, count, count, dtypes, *own, halo.wanted)), halo.sent, halo.received
    )
    if not halo.size:
        return own
    entries = len(own.columns) + len(others.columns)
    joined = Rows(scratch(halo.own + halo.size + 1, index_type(entries)), *[scratch(entries, kind) for kind in dtypes])
    others = others._replace(starts=converted(others.starts[1:] + len(own.columns), joined.starts.dtype))
    for target, first, second in zip(joined, own, others):
        copy_into(target[: len(first)], first)
        copy_into(target[len(first) :], second)
    return joined


def _most_terms(left: Pattern, right: Rows) -> int:
    length = run_length(1024, on_gpu=8)
    most = scratch(-(-left.count // length))
    run(building.count_terms, len(most), most, left.starts, left.halo.places, right.starts, left.count, length)
    return int(most.max()) if len(most) else 0


def matrix_product(left: Matrix, right: Matrix) -> Matrix:
    """Of two matrices of one dtype. A rank fetches the rows of `right` that its own rows of `left` name."""
    (height, inner), width, space = left.pattern.frame.shape, right.pattern.frame.shape[1], context().space
    if left.pattern.frame.row_cuts is None and (cuts := right.pattern.frame.row_cuts):
        left = in_frame(left, Frame((height, inner), even_cuts(height), cuts))
    if (cuts := left.pattern.frame.column_cuts) != right.pattern.frame.row_cuts:
        right = in_frame(right, Frame.of((inner, width), cuts, right.pattern.frame.column_cuts))
    pattern, rows, count = left.pattern, _with_halo(right, left.pattern), left.pattern.count

    terms = min(_most_terms(pattern, rows), width)
    size = 1 << (2 * terms).bit_length()
    items = max(min(count if space.lockstep else min(count // _LEAST_ROWS, space.threads), _TABLE_SLOTS // size), 1)
    # A slot for each column is quicker, where that takes no more room than the operands do.
    hashed = width > max(size, (len(pattern.columns) + len(rows.columns)) // items)
    size, length = size if hashed else width, max(-(-count // items), 1)
    items = -(-count // length)
    marks, keys = scratch(items * size, index_type(count)), scratch(items * size * hashed, rows.columns.dtype)
    room = terms + (1 if space.lockstep else _CACHE_LINE)
    tables = marks, keys, scratch(items * size, rows.values.dtype), size, hashed, scratch(items * room), room
    inputs = pattern.starts, pattern.halo.places, left.values, *rows, *tables, count, length
    dtypes = rows.columns.dtype, rows.values.dtype
    starts, columns, values = _built(building.multiply_matrices, items, count, dtypes, *inputs)
    frame = Frame.of((height, width), pattern.frame.row_cuts, right.pattern.frame.column_cuts)
    return Matrix(Pattern(frame, starts, columns), values)
