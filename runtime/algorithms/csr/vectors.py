"""A sparse matrix with a vector. The rows that need no halo are multiplied while the halo travels."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

from ....kernels.operations import FLOAT64
from ....kernels.workunits import csr
from ...context import context
from ..scratch import Local, run, run_length, scratch
from ..shards import sum_over_ranks
from .pattern import Matrix

_ROWS_PER_ITEM = 256
_PROGRESS_PARTS = 4


class Form(NamedTuple):
    """What a pass makes of the product before it stores it. `kernels/workunits/csr.py` lists the kinds."""

    kind: int = csr.PRODUCT
    b: Local = None
    weights: Local = None
    damping: float = 1.0


_PLAIN = Form()


def multiply(matrix: Matrix, x: Local, y: Local, form: Form = _PLAIN) -> Local:
    """`x` and `y` are this rank's contiguous parts of the vectors. Returns the items' sums, if the form has any."""
    (pattern, values), space = matrix, context().space
    halo, length = pattern.halo, run_length(_ROWS_PER_ITEM)
    parts = _PROGRESS_PARTS if halo.has_messages and not space.asynchronous else 1
    ends = [pattern.count * part // parts for part in range(parts + 1)]
    stretches = [(csr.INTERIOR if halo.size else csr.ALL_ROWS, *pair) for pair in pairwise(ends)]
    stretches.append((csr.BOUNDARY, 0, len(halo.waiting)))
    items = [-(-(end - begin) // length) for _, begin, end in stretches]
    dots, arrived = scratch(sum(items) * (form.kind == csr.WITH_DOT), FLOAT64), scratch(halo.size, x.dtype)

    workunit = csr.multiply_rows if form.kind == csr.PRODUCT else csr.multiply_rows_into_form
    product = y, x, values, halo.places, pattern.starts, y.dtype.type(0)
    b, weights = x if form.b is None else form.b, values if form.weights is None else form.weights  # or never read
    shared = *product, form.kind, b, weights, form.damping, halo.waits, halo.waiting, halo.own, arrived
    *interior, boundary = (
        partial(run, workunit, items[number], *shared, dots[sum(items[:number]) :], *stretch, length)
        for number, stretch in enumerate(stretches)
    )
    halo.fetch(x, arrived, interior)
    boundary()
    return dots


def product(matrix: Matrix, x: Local, form: Form = _PLAIN) -> Local:
    """As `multiply`, into new memory of the dtype of `x`."""
    y = scratch(matrix.pattern.count, x.dtype)
    multiply(matrix, x, y, form)
    return y


def multiply_and_dot(matrix: Matrix, x: Local, y: Local, dot: Local) -> None:
    """For a square matrix: `y = A @ x`, and in the same pass `dot[0] = vdot(x, y).real`, alike on all ranks."""
    multiply(matrix, x, y, Form(csr.WITH_DOT)).sum(out=dot.reshape(()))
    if matrix.pattern.frame.row_cuts:
        sum_over_ranks(dot)


def read_diagonal(matrix: Matrix, offset: int, diagonal: Local) -> None:
    """For each of this rank's rows r, the element in column r + offset."""
    pattern, first = matrix.pattern, matrix.pattern.frame.rows.start
    run(csr.read_diagonal, pattern.count, diagonal, matrix.values, pattern.columns, pattern.starts, first + offset)
