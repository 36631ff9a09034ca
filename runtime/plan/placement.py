"""Chooses the layout of a group's points, and of the partial results of its reductions."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from ...comms.geometry.layouts import REPLICATED, Layout, balanced, make_layout, seen_through
from ...comms.geometry.views import Shape, View
from ...kernels.policy import KEPT_PER_RANK, MOST_GATHERED
from ..context import context
from ..nodes import DEFINE, KEEP_WHOLE, REDUCE, WRITE, Op


def choose_layout(ops: Sequence[Op], views: Sequence[View], layouts: Sequence[Layout | None]) -> Layout:
    """Work runs where its results must be; failing that, where its operands are."""
    state, shape = context(), views[ops[0].points].shape
    if state.ranks == 1:
        return REPLICATED
    for op in ops:
        if op.kind == WRITE and (target := layouts[op.slot]) is not None:
            return seen_through(target, views[op.view])
        if op.kind == DEFINE and isinstance(op.detail, Layout):
            return op.detail
    offers = [
        seen_through(layout, views[view])
        for slot, view in dict.fromkeys(read for op in ops for read in op.reads())
        if (layout := layouts[slot]) is not None and layout is not REPLICATED and not views[view].broadcasts
    ]
    if offers and shape:
        return _middle(offers)
    if any(op.detail == KEEP_WHOLE for op in ops):
        return REPLICATED
    reduced = next((op.detail for op in ops if op.kind == REDUCE), ())
    kept = tuple(axis for axis in range(len(shape)) if axis not in reduced)
    longest = max((shape[k] for k in kept), default=0)
    if reduced and not state.replicates(prod(shape)) and longest >= KEPT_PER_RANK * state.ranks:
        return balanced(shape, state.ranks, kept)
    return state.default_layout(shape)


def _middle(offers: list[Layout]) -> Layout:
    """Of the most widely spread operands, the median cuts: for a stencil, those of its centre."""
    grids: dict[object, list[Layout]] = {}
    for offer in offers:
        grids.setdefault((offer.owners, offer.origin), []).append(offer)
    alike = max(grids.values(), key=lambda alike: (prod(map(len, alike[0].owners)), len(alike)))
    middle = (len(alike) - 1) // 2
    cuts = [[sorted(points)[middle] for points in zip(*axis)] for axis in zip(*(offer.cuts for offer in alike))]
    return make_layout(cuts, alike[0].owners, alike[0].origin)


class Reduction(NamedTuple):
    """How a reduction over a layout is finished.

    With no `contributors`, each rank's results are final. Otherwise each result has a part on several ranks, whose
    numbers differ by these amounts, and the parts are `gathered` by all or fetched by the result's owner.
    """

    layout: Layout
    contributors: Shape = ()
    gathered: bool = False


def plan_reduction(space: Layout, shape: Shape, axes: Shape) -> Reduction:
    if space is REPLICATED:
        return Reduction(REPLICATED)
    state = context()
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    result = tuple(shape[axis] for axis in kept)
    contributors = [0]
    for axis in axes:
        contributors = [so_far + owner for so_far in contributors for owner in space.owners[axis]]
    small = not kept or (state.replicates(prod(result)) and prod(result) * state.ranks <= MOST_GATHERED)
    if small and all(len(space.owners[axis]) == 1 for axis in kept):
        return Reduction(REPLICATED, tuple(contributors), gathered=True)
    if len(contributors) == 1:
        return Reduction(make_layout([space.cuts[k] for k in kept], [space.owners[k] for k in kept], space.origin))
    return Reduction(balanced(result, state.ranks), tuple(contributors))


def partials_layout(space: Layout, axes: Shape, contributors: Shape, count: int) -> Layout:
    """The layout of `count` partial results, with the shape (contributors, count, *kept)."""
    kept = [axis for axis in range(len(space.cuts)) if axis not in axes]
    cuts = [range(len(contributors) + 1), (0, count), *(space.cuts[axis] for axis in kept)]
    return make_layout(cuts, [contributors, (0,), *(space.owners[axis] for axis in kept)], space.origin)


def with_whole_axis(layout: Layout, extent: int) -> Layout:
    """The same layout behind a first axis that is not cut."""
    return (
        layout
        if layout is REPLICATED
        else make_layout([(0, extent), *layout.cuts], [(0,), *layout.owners], layout.origin)
    )
