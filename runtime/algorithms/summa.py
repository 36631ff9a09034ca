"""The distributed matrix product.

Its points have the axes (*stack, m, n, k). They are split as the left operand is, as the right one is, or as the
result would be, whichever costs least. A rank walks its part of k in panels, and fetches what it lacks of the next
panel while it multiplies this one. Where k is cut, the partial products are summed at the end.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from ...comms.geometry.boxes import Boxes, FewBoxes, boxes_of, common, overlaps, volume, within
from ...comms.geometry.layouts import REPLICATED, Box, Layout, balanced, make_layout, seen_through
from ...comms.geometry.views import Shape, View
from ..context import context
from ..graph import record
from ..graph.bases import Base
from .blas import gemm, gemm_on_bases
from .shards import Delivery, Shards, Work, copy_into, move, new_shards, rounds_for, shards_of, sum_over_ranks

_PRODUCTS_PER_MOVE = 64  # multiplications that take as long as one element's way to another rank
_LEAST_PANEL = 1 << 16  # elements
_PANELS_PER_SHARE = 24
_NARROWEST = 32
_PROGRESS_ROWS = 1024


class _Step(NamedTuple):
    """For each operand: the boxes that this rank and its customers fetch, if any, and where it has its own panel."""

    fetched: tuple[Boxes | None, ...]
    held: tuple[tuple[slice, ...] | None, ...]
    busy: bool


class _Plan(NamedTuple):
    layout: Layout
    steps: list[_Step]
    partials: Boxes | None


def _needs(work: Box, shapes: tuple[Shape, Shape]) -> Iterator[Box]:
    """The boxes of the two operands that some points read."""
    *stack, m, n, k = work
    for shape, core in zip(shapes, ((m, k), (k, n))):
        yield (*(span if extent > 1 else range(1) for span, extent in zip(stack, shape)), *core)


def _splits(left: Layout, right: Layout, shapes: tuple[Shape, Shape], points: Shape) -> Iterator[Layout]:
    stack = list(range(len(points) - 3))
    m, n, k = range(len(stack), len(points))
    result = balanced(points[:-1], context().ranks)
    for layout, shape, axes in ((left, shapes[0], (m, k)), (right, shapes[1], (k, n)), (result, points, (m, n))):
        if layout is not REPLICATED:
            cuts: list[Shape] = [(0, extent) for extent in points]
            owners: list[Shape] = [(0,)] * len(points)
            for own, axis in enumerate((*stack, *axes)):
                if shape[own] > 1:
                    cuts[axis], owners[axis] = layout.cuts[own], layout.owners[own]
            yield make_layout(cuts, owners, layout.origin)


def _corners(layout: Layout, shape: Shape) -> NDArray[numpy.float64]:
    """Where each rank's box starts and stops, with the shape (2, axes, ranks). Without a box, both are 0."""
    corners = numpy.zeros((2, len(shape), context().ranks))
    if layout is REPLICATED:
        corners[1] = numpy.array(shape)[:, None]
        return corners
    blocks = numpy.indices([len(owners) for owners in layout.owners]).reshape(len(shape), -1)
    ranks = layout.origin + sum(numpy.array(owners)[block] for owners, block in zip(layout.owners, blocks))
    for axis, (cuts, block) in enumerate(zip(layout.cuts, blocks)):
        corners[:, axis, ranks] = numpy.array(cuts)[[block, block + 1]]
    return corners


def _cost(split: Layout, points: Shape, shapes: tuple[Shape, Shape], holdings: list[NDArray[numpy.float64]]) -> float:
    """Of the busiest rank, in elements moved."""
    works, summed = _corners(split, points), len(split.owners[-1]) > 1
    lengths = works[1] - works[0]
    costs = 2 * summed * lengths[:-1].prod(axis=0) + lengths.prod(axis=0) / _PRODUCTS_PER_MOVE
    *stack, m, n, k = range(len(points))
    for shape, core, held in zip(shapes, ((m, k), (k, n)), holdings):
        axes = [axis for axis in stack if shape[axis] > 1]
        need, held = works[:, [*axes, *core]], held[:, [*axes, -2, -1]]
        own = (numpy.minimum(need[1], held[1]) - numpy.maximum(need[0], held[0])).clip(0)
        costs += (need[1] - need[0]).prod(axis=0) - own.prod(axis=0)
    return float(costs.max())


class _Walk(NamedTuple):
    """A rank's stretches of k, between `cuts`. It starts with the panel `first`, and goes round."""

    cuts: list[int]
    first: int

    def panels(self, span: range) -> Iterator[tuple[int, range]]:
        """Those that meet a stretch of k, each with the number of its step."""
        cuts, count = self.cuts, len(self.cuts) - 1
        for panel in range(max(bisect_right(cuts, span.start) - 1, 0), min(bisect_left(cuts, span.stop), count)):
            yield (panel - self.first) % count, range(cuts[panel], cuts[panel + 1])


@lru_cache(maxsize=64)
def _cuts(k: range, width: int, seams: frozenset[int]) -> list[int]:
    cuts: list[int] = []
    for start, stop in pairwise(sorted({k.start, k.stop} | {seam for seam in seams if seam in k})):
        cuts += range(start, stop, -(-(stop - start) // -(-(stop - start) // width)))
    return [*cuts, k.stop]


def _walk(work: Box, shapes: tuple[Shape, Shape], held: list[Box | None], seams: frozenset[int], budget: int) -> _Walk:
    """It starts where the rank's own part does, so that the ranks ask different owners."""
    k = work[-1]
    lacking = [
        (need, box, axis) for need, box, axis in zip(_needs(work, shapes), held, (-1, -2)) if common(need, box) != need
    ]
    moved = sum(volume(need) for need, _, _ in lacking)
    if moved <= budget:
        return _Walk([k.start, k.stop], 0)
    cuts = _cuts(k, max(budget * len(k) // moved, _NARROWEST), seams)
    own = next((box[axis].start for _, box, axis in lacking if box is not None), 0)
    return _Walk(cuts, min(bisect_left(cuts, own), len(cuts) - 1))


def _with_k(need: Box, side: int, k: range) -> Box:
    return (*need[:-2], k, need[-1]) if side else (*need[:-1], k)


def _readers(held: Box, side: int, shape: Shape, points: Shape) -> Box:
    """The points that read a box of an operand."""
    *stack, m, n, _ = map(range, points)
    stack = [own if extent > 1 else every for own, every, extent in zip(held, stack, shape)]
    return (*stack, m, held[-1], held[-2]) if side else (*stack, held[-2], n, held[-1])


@lru_cache(maxsize=512)
def _plan(left: Layout, right: Layout, shapes: tuple[Shape, Shape], shape: Shape) -> _Plan:
    """A rank plans its own walk, and those parts of its customers' walks that it serves."""
    state, points = context(), (*shape, shapes[0][-1])
    holdings, corners = list(map(boxes_of, (left, right), shapes)), list(map(_corners, (left, right), shapes))
    split = min(_splits(left, right, shapes, points), key=lambda split: _cost(split, points, shapes, corners))
    works = boxes_of(split, points)
    seams = frozenset(cut for layout, axis in ((left, -1), (right, -2)) if layout.cuts for cut in layout.cuts[axis])
    budget = max(sum(map(prod, (*shapes, shape))) // (state.ranks * _PANELS_PER_SHARE), _LEAST_PANEL)

    def fetches(rank: int, side: int, span: range) -> Iterator[tuple[int, Box]]:
        if work := works[rank]:
            need = list(_needs(work, shapes))[side]
            for number, k in _walk(work, shapes, [held[rank] for held in holdings], seams, budget).panels(span):
                yield number, _with_k(need, side, k)

    fetched: list[dict[int, dict[int, Box]]] = [{}, {}]
    in_place: list[dict[int, tuple[slice, ...]]] = [{}, {}]
    busy = 0
    for side, held in enumerate(holdings):
        box = held[state.rank]
        for number, need in fetches(state.rank, side, range(points[-1])):
            busy = max(busy, number + 1)
            if box and common(need, box) == need:
                in_place[side][number] = within(need, box)
            else:
                fetched[side][number] = {state.rank: need}
        if box and held.layout is not REPLICATED:
            for rank, part in overlaps(works, _readers(box, side, shapes[side], points), state.ranks):
                for number, need in fetches(rank, side, part[-1]) if rank != state.rank else ():
                    fetched[side].setdefault(number, {})[rank] = need
    steps = [
        _Step(
            tuple([FewBoxes(side[number]) if number in side else None for side in fetched]),
            tuple([side.get(number) for side in in_place]),
            number < busy,
        )
        for number in range(max([busy, *(number + 1 for side in fetched for number in side)]))
    ]
    if len(split.owners[-1]) > 1:
        return _Plan(REPLICATED, steps, tuple((work := works[rank]) and work[:-1] for rank in range(state.ranks)))
    return _Plan(make_layout(split.cuts[:-1], split.owners[:-1], split.origin), steps, None)


def _multiplications(a: Any, b: Any, c: Any, sign: int, in_parts: bool) -> list[Work]:
    """On the host, messages only make progress between calls."""
    rows = c.shape[-2]
    length = max(_PROGRESS_ROWS, -(-rows // 4)) if in_parts and not context().space.asynchronous else rows
    if length >= rows:
        return [partial(gemm, a, b, c, sign)]
    parts = [(..., slice(first, first + length), slice(None)) for first in range(0, rows, length)]
    return [partial(gemm, a[part], b, c[part], sign) for part in parts]


def multiply(left: Base, left_view: View, right: Base, right_view: View, shape: Shape) -> Base:
    """The product, of the given shape, of two views with one BLAS dtype and as many axes. Neither is empty."""
    assert left.layout is not None and right.layout is not None
    state = context()
    if left.layout is REPLICATED and right.layout is REPLICATED and state.replicates(prod(shape)):
        result = record.new_base(shape, left.dtype, REPLICATED)
        if not gemm_on_bases(left, left_view, right, right_view, result):
            gemm(shards_of(left, left_view).values, shards_of(right, right_view).values, result.shard())
        return result
    operands = shards_of(left, left_view), shards_of(right, right_view)
    layouts = seen_through(left.layout, left_view), seen_through(right.layout, right_view)
    plan = _plan(*layouts, (left_view.shape, right_view.shape), shape)
    result = record.new_base(shape, left.dtype, None if plan.partials else plan.layout)
    product = new_shards(plan.partials, left.dtype).values if plan.partials else result.shard()
    pending: list[Work] = []
    for number, step in enumerate(plan.steps):
        deliveries, panels = [], []
        for operand, boxes, index in zip(operands, step.fetched, step.held):
            if boxes is not None:
                deliveries.append(Delivery(operand, new_shards(boxes, left.dtype)))
            panels.append(operand.values[index] if index else deliveries[-1].target.values if step.busy else None)
        if deliveries or pending:
            move(deliveries, pending)
        more = number + 1 < len(plan.steps)
        pending = _multiplications(panels[0], panels[1], product, min(number, 1), more) if step.busy else []
    for work in pending:
        work()
    if plan.partials:
        result.shard().fill(0)
    if plan.partials and result.layout is REPLICATED:
        if box := plan.partials[state.rank]:
            copy_into(result.shard()[within(box, tuple(map(range, shape)))], product)
        sum_over_ranks(result.shard())
    elif plan.partials:
        assert result.layout is not None
        total = Shards(boxes_of(result.layout, shape), result.shard())
        move([Delivery(Shards(plan.partials, product), total, add=True)], rounds=rounds_for(shape, left.dtype))
    return result
