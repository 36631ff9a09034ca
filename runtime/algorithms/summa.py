"""The distributed matrix product.

Its points have the axes (*stack, m, n, k). They are split as the left operand is, as the right one is, or as the
result would be, whichever costs least. A rank walks its part of k in panels, and fetches what it lacks of the next
panel while it multiplies this one. Where k is cut, the partial products are summed at the end.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

from ...comms.geometry.layouts import REPLICATED, Box, Layout, balanced, make_layout, seen_through
from ...comms.geometry.views import Shape, View
from ..context import context
from ..graph import record
from ..graph.bases import Base
from .blas import gemm
from .blocks import Block, Boxes, Route, Work, block_of, boxes_of, common, extents, move, new_block, rounds_for, within

_PRODUCTS_PER_MOVE = 64  # multiplications that take as long as one element's way to another rank
_LEAST_PANEL = 1 << 16  # elements
_PANELS_PER_SHARE = 24
_NARROWEST = 32
_PROGRESS_ROWS = 1024


class _Step(NamedTuple):
    """For each operand: the boxes that the ranks fetch, or None if none does, and where this rank has its panel."""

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


def _size(box: Box | None) -> int:
    return prod(extents(box))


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


def _cost(split: Layout, shapes: tuple[Shape, Shape], holdings: list[Boxes]) -> float:
    """Of the busiest rank, in elements moved."""
    summed = len(split.owners[-1]) > 1
    return max(
        sum(_size(need) - _size(common(need, held[rank])) for need, held in zip(_needs(work, shapes), holdings))
        + 2 * summed * _size(work[:-1])
        + _size(work) / _PRODUCTS_PER_MOVE
        for rank, work in split.boxes.items()
    )


def _panels(
    work: Box, shapes: tuple[Shape, Shape], held: list[Box | None], seams: set[int], budget: int
) -> list[range]:
    """A rank's stretches of k. It starts where its own part does, so that the ranks ask different owners."""
    k = work[-1]
    lacking = [
        (need, box, axis) for need, box, axis in zip(_needs(work, shapes), held, (-1, -2)) if common(need, box) != need
    ]
    moved = sum(_size(need) for need, _, _ in lacking)
    if moved <= budget:
        return [k]
    width = max(budget * len(k) // moved, _NARROWEST)
    panels = []
    for start, stop in pairwise(sorted({k.start, k.stop} | {seam for seam in seams if seam in k})):
        even = -(-(stop - start) // -(-(stop - start) // width))
        panels += [range(first, min(first + even, stop)) for first in range(start, stop, even)]
    own = next((box[axis].start for _, box, axis in lacking if box is not None), 0)
    return sorted(panels, key=lambda panel: panel.start < own)


@lru_cache(maxsize=512)
def _plan(left: Layout, right: Layout, shapes: tuple[Shape, Shape], shape: Shape) -> _Plan:
    state, points = context(), (*shape, shapes[0][-1])
    holdings = [boxes_of(left, shapes[0]), boxes_of(right, shapes[1])]
    split = min(_splits(left, right, shapes, points), key=lambda split: _cost(split, shapes, holdings))
    works = boxes_of(split, points)
    seams = {cut for layout, axis in ((left, -1), (right, -2)) if layout.cuts for cut in layout.cuts[axis]}
    budget = max(sum(map(prod, (*shapes, shape))) // (state.ranks * _PANELS_PER_SHARE), _LEAST_PANEL)
    walks = [
        [tuple(_needs((*work[:-1], k), shapes)) for k in _panels(work, shapes, list(held), seams, budget)]
        if work
        else []
        for work, *held in zip(works, *holdings)
    ]
    steps = []
    for number in range(max(map(len, walks))):
        fetched, in_place = [], []
        for side, held in enumerate(holdings):
            needs = [walk[number][side] if number < len(walk) else None for walk in walks]
            lacking = tuple(None if common(need, box) == need else need for need, box in zip(needs, held))
            fetched.append(lacking if any(lacking) else None)
            need, box = needs[state.rank], held[state.rank]
            in_place.append(within(need, box) if need and box and not lacking[state.rank] else None)
        steps.append(_Step(tuple(fetched), tuple(in_place), number < len(walks[state.rank])))
    if len(split.owners[-1]) > 1:
        return _Plan(REPLICATED, steps, tuple(work and work[:-1] for work in works))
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
    state, operands = context(), (block_of(left, left_view), block_of(right, right_view))
    if left.layout is REPLICATED and right.layout is REPLICATED and state.replicates(prod(shape)):
        result = record.new_base(shape, left.dtype, REPLICATED)
        gemm(operands[0].values, operands[1].values, result.shard())
        return result
    layouts = seen_through(left.layout, left_view), seen_through(right.layout, right_view)
    plan = _plan(*layouts, (left_view.shape, right_view.shape), shape)
    result = record.new_base(shape, left.dtype, None if plan.partials else plan.layout)
    product = new_block(plan.partials, left.dtype).values if plan.partials else result.shard()
    pending: list[Work] = []
    for number, step in enumerate(plan.steps):
        routes, panels = [], []
        for operand, boxes, index in zip(operands, step.fetched, step.held):
            if boxes is not None:
                routes.append(Route(operand, new_block(boxes, left.dtype)))
            panels.append(operand.values[index] if index else routes[-1].target.values if step.busy else None)
        if routes or pending:
            move(routes, pending)
        more = number + 1 < len(plan.steps)
        pending = _multiplications(panels[0], panels[1], product, min(number, 1), more) if step.busy else []
    for work in pending:
        work()
    if plan.partials:
        assert result.layout is not None
        total = Block(boxes_of(result.layout, shape), result.shard())
        move([Route(Block(plan.partials, product), total, add=True)], rounds=rounds_for(shape, left.dtype))
    return result
