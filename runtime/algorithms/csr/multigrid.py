"""Smoothed aggregation: ever coarser matrices, and the V-cycle through them.

Aggregates form around roots that are at least three strong links apart. The roots are elected by keys that follow from
the global row, and aggregates reach across the cuts, so the levels are the same for any count of ranks or threads.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy

from ....kernels.operations import FLOAT64, INT64
from ....kernels.workunits import aggregation, csr
from ...context import context
from ..scratch import Local, run, scratch
from ..shards import copy_into
from .algebra import in_frame, matrix_product, without_zeros
from .assembly import transposed
from .pattern import Cuts, Frame, Matrix, Pattern, counts_to_starts, index_type, new_counts, uploaded
from .vectors import Form, product

_COARSEST = 300  # unknowns, which one rank solves for by a dense inverse
_LEAST_SHARE = 2000  # rows of a coarse level for each rank that has any: fewer would not repay their messages
_LEAST_COARSENING = 0.8  # a level that keeps more of its unknowns is the last
_WEAK = 0.25  # a link below this part of the strongest ones at both its ends
_PROLONGATION_DAMPING = 1.6  # above the usual 4/3, since the weights rest on an upper bound of the eigenvalues
_OVERCORRECTION = 1.25  # aggregates are stiffer than the errors that they stand for, so their corrections fall short


def _chebyshev_dampings(degree: int, lowest: float) -> tuple[float, ...]:
    """Steps of Jacobi's method that together damp the eigenvalues from `lowest` to 1 best, and amplify none."""
    cosines = [math.cos(math.pi * (step + 0.5) / degree) for step in range(degree)]
    return tuple(2 / (1 + lowest + (1 - lowest) * cosine) for cosine in cosines)


_FINE_DAMPINGS = _chebyshev_dampings(2, 0.15)
_COARSE_DAMPINGS = _chebyshev_dampings(3, 0.08)  # these levels are cheaper, and their aggregates larger


class Level(NamedTuple):
    """The last level has no transfers. If it is small, it has the `inverse` of its matrix."""

    matrix: Matrix
    weights: Local = None
    prolongation: Matrix | None = None
    restriction: Matrix | None = None
    inverse: Matrix | None = None


def _of_all_ranks(pattern: Pattern, number: int) -> list[int]:
    return context().job.meet("aggregating", number) if pattern.frame.row_cuts else [number]


def _weights_and_smoother(matrix: Matrix) -> tuple[Local, Matrix]:
    """The weights of Jacobi's method, and one damped step of it over the strong links, as a matrix."""
    (pattern, values), halo = matrix, matrix.pattern.halo
    rows, zero = (values, halo.places, pattern.starts), values.dtype.type(0)
    weights, scales, strongest = scratch(pattern.count, values.dtype), halo.extended(FLOAT64), halo.extended(FLOAT64)
    run(aggregation.measure_rows, pattern.count, weights, scales, *rows, zero)
    halo.complete(scales)
    run(aggregation.find_strongest, pattern.count, strongest, scales, *rows)
    halo.complete(strongest)
    steps = scratch(len(values), values.dtype)
    run(aggregation.make_smoother, pattern.count, steps, strongest, scales, *rows, zero, _WEAK, _PROLONGATION_DAMPING)
    has_zeros = any(_of_all_ranks(pattern, not steps.all()))
    return weights, without_zeros(Matrix(pattern, steps)) if has_zeros else Matrix(pattern, steps)


def _roots(links: Pattern) -> Local:
    """Whether each of this rank's nodes is one."""
    halo, graph = links.halo, (links.halo.places, links.starts)
    keys, nearby, undecided = halo.extended(INT64), halo.extended(INT64), scratch(1)
    run(aggregation.draw_keys, links.count, keys, nearby, *graph, links.frame.rows.start)
    while True:
        undecided.fill(0)
        halo.complete(keys)
        run(aggregation.spread_keys, links.count, nearby, keys, *graph)
        halo.complete(nearby)
        run(aggregation.elect_roots, links.count, keys, undecided, nearby, *graph)
        if not any(_of_all_ranks(links, int(context().space.to_host(undecided)[0]))):
            return keys[: links.count] == aggregation.ROOT


def _coarse_cuts(cuts: tuple[int, ...]) -> Cuts:
    """The first of each group of neighbouring ranks takes over the aggregates of the others."""
    ranks = len(cuts) - 1
    group = -(-ranks // max(cuts[-1] // _LEAST_SHARE, 1))
    return tuple(cuts[min(-(-rank // group) * group, ranks)] for rank in range(ranks + 1))


def _aggregates(smoother: Matrix) -> Matrix:
    """A matrix with a column for each aggregate, and a one for each of its nodes."""
    (links, strengths), xp = smoother, context().space.xp
    halo, frame, is_root, numbers = links.halo, links.frame, _roots(links), new_counts(links.count)
    numbers[1:] = is_root
    cuts = (0, *accumulate(_of_all_ranks(links, counts_to_starts(numbers))))
    labels, joined = (halo.extended(index_type(cuts[-1])) for _ in range(2))
    labels[: links.count] = xp.where(is_root, numbers[:-1] + (cuts[context().rank] if frame.row_cuts else 0), -1)
    for _ in range(2):
        halo.complete(labels)
        run(aggregation.join_aggregates, links.count, joined, labels, strengths, halo.places, links.starts)
        labels, joined = joined, labels
    labels, starts = labels[: links.count], new_counts(links.count)
    starts[1:] = labels >= 0
    ones = scratch(counts_to_starts(starts), strengths.dtype)
    ones.fill(1)
    coarse = Frame((frame.shape[0], cuts[-1]), frame.row_cuts, frame.row_cuts and _coarse_cuts(cuts))
    return Matrix(Pattern(coarse, starts, labels[labels >= 0]), ones)


def _inverse(matrix: Matrix) -> Matrix:
    """Of a small matrix, with its rows cut as those are. It is a pseudo-inverse, for problems that fix no constant."""
    space, frame, size = context().space, matrix.pattern.frame, matrix.pattern.frame.shape[0]
    on_first = frame._replace(row_cuts=frame.row_cuts and (0, *[size] * context().ranks))
    pattern, values = in_frame(matrix, on_first)
    inverse = numpy.zeros((pattern.count, size), numpy.promote_types(values.dtype, FLOAT64))
    if pattern.count:
        inverse[space.to_host(pattern.entry_rows()), space.to_host(pattern.columns)] = space.to_host(values)
        sizes = numpy.sqrt(abs(inverse.diagonal()))
        scales = numpy.outer(*[1 / numpy.where(sizes, sizes, 1)] * 2)
        space.vendor.prepare()
        noise = float(numpy.finfo(values.dtype).eps) ** 0.75
        inverse = scales * numpy.linalg.pinv(numpy.nan_to_num(inverse * scales), noise)
    starts, columns = numpy.arange(pattern.count + 1) * size, numpy.tile(numpy.arange(size), pattern.count)
    dense = Pattern(on_first, uploaded(starts, index_type(size**2)), uploaded(columns, index_type(size)))
    return in_frame(Matrix(dense, uploaded(inverse.reshape(-1), values.dtype)), frame)


def coarsen(matrix: Matrix) -> list[Level]:
    """The levels of a square matrix of floats, from the finest on. They do not share its values."""
    finest, *coarser = _levels(matrix)
    values = scratch(len(matrix.values), matrix.values.dtype)  # last, to get the memory that the smoother had
    copy_into(values, matrix.values)
    return [finest._replace(matrix=Matrix(matrix.pattern, values)), *coarser]


def _levels(matrix: Matrix) -> list[Level]:
    levels: list[Level] = []
    while (size := matrix.pattern.frame.shape[0]) > _COARSEST:
        weights, smoother = _weights_and_smoother(matrix)
        aggregates = _aggregates(smoother)
        if not 0 < aggregates.pattern.frame.shape[1] <= _LEAST_COARSENING * size:
            return [*levels, Level(matrix, weights)]
        prolongation = matrix_product(smoother, aggregates)
        del smoother, aggregates
        restriction = transposed(prolongation)
        if matrix.values.dtype.kind == "c":
            context().space.xp.conjugate(restriction.values, out=restriction.values)
        levels.append(Level(matrix, weights, prolongation, restriction))
        matrix = matrix_product(restriction, matrix_product(matrix, prolongation))
    return [*levels, Level(matrix, inverse=_inverse(matrix))]


def cycle(levels: list[Level], b: Local, depth: int = 0) -> Local:
    """An approximate solution. As a matrix it is Hermitian and definite if that of the finest level is."""
    matrix, weights, prolongation, restriction, inverse = levels[depth]
    if inverse is not None:
        return product(inverse, b)
    dampings, x = _COARSE_DAMPINGS if depth else _FINE_DAMPINGS, scratch(len(b), b.dtype)
    run(aggregation.relax_from_zero, len(b), x, b, weights, dampings[0])
    for damping in dampings[1:]:
        x = product(matrix, x, Form(csr.RELAXED, b, weights, damping))
    if prolongation is not None and restriction is not None:
        coarse = product(restriction, product(matrix, x, Form(csr.RESIDUAL, b)))
        x = product(prolongation, cycle(levels, coarse, depth + 1), Form(csr.ADDED, x, damping=_OVERCORRECTION))
    for damping in dampings:
        x = product(matrix, x, Form(csr.RELAXED, b, weights, damping))
    return x
