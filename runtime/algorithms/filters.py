"""Filters over a neighbourhood: the interior straight from the shard, while the patches of the boundary travel."""

from math import prod
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from ...comms.geometry import margins
from ...comms.geometry.boxes import FewBoxes, extents, within
from ...comms.geometry.layouts import Box
from ...comms.geometry.views import whole
from ...kernels.emit.writer import ceil_divide
from ...kernels.operations import INT64, DType
from ...kernels.workunits import filters
from ..context import context
from ..graph import record
from ..graph.bases import Base, Viewed
from ..graph.calls import LIBRARY, Algorithm
from . import shards
from .scratch import on_device, run, run_length, table
from .shards import Delivery, Shards


class Filter(NamedTuple):
    """`shifts[term]` has the places of a term's two values, from the point. Only EVEN and ODD use the second."""

    join: int
    shifts: NDArray[numpy.int64]
    weights: NDArray[numpy.float64]
    modes: tuple[int, ...]
    constant: float
    divisor: float = 1.0


def _filling(base: Base, boxes: FewBoxes, values: Any) -> list[Delivery]:
    """What fills `values` with this rank's box of a computed base."""
    source, pieces = shards.shards_of(base, whole(base.shape)), margins.unwrapped(boxes, base.shape, context().rank)
    return [Delivery(source, Shards(parts, values[slices])) for parts, slices in pieces]


def extended(base: Base, around: margins.Margins) -> tuple[Any, tuple[slice, ...]]:
    """A copy of this rank's shard with its margins, and where the shard lies in it. Collective.

    A rank without a shard gets None.
    """
    assert base.layout is not None
    state, reach = context(), tuple(margin._replace(constant=0) for margin in around)
    boxes = margins.neighbours(base.layout, base.shape, reach, state.rank)
    sources = margins.needed(boxes, base.shape, reach)
    own, held = boxes[state.rank], sources[state.rank]
    if own is None or held is None:
        shards.move(_filling(base, sources, shards.unset((0,), base.dtype)))
        return None, ()
    wanted = tuple(
        range(span.start - margin.before, span.stop + margin.after) if margin.past_edges else present
        for span, present, margin in zip(own, held, around)
    )
    room = tuple(range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(wanted, held))
    values = shards.unset(extents(room), base.dtype)
    shards.move(_filling(base, sources, values[within(held, room)]))
    for axis, (span, filled, extent, margin) in enumerate(zip(room, held, base.shape, around)):
        lines = values.swapaxes(0, axis)
        for side in filter(None, (range(span.start, filled.start), range(filled.stop, span.stop))):
            beyond = slice(side.start - span.start, side.stop - span.start)
            if margin.mode == filters.CONSTANT:
                lines[beyond] = margin.constant
            else:
                origins = [margins.folded(index, extent, margin.mode) - span.start for index in side]
                lines[beyond] = lines[state.space.xp.asarray(origins)]
    return values[within(wanted, room)], within(own, wanted)


def filtered(source: Viewed, how: Filter, dtype: DType) -> Base:
    """A new, computed base in the layout of the view, which has axes and elements. Collective."""
    base = record.laid_out(*source)
    assert base.layout is not None
    state, shape = context(), base.shape
    result = record.new_base(shape, dtype, base.layout)
    before, after = (-how.shifts.min((0, 1), initial=0)).tolist(), how.shifts.max((0, 1), initial=0).tolist()
    reach = tuple(map(margins.Margin, before, after, how.modes))
    # The axes behind the last one that the filter looks along are one with it.
    ndim = max((axis + 1 for axis in range(len(shape)) if before[axis] or after[axis]), default=1)
    shifts, weights = on_device(how.shifts[..., :ndim].astype(INT64)), on_device(how.weights)
    own = base.layout.box(shape, state.rank)

    def apply(box: Box | None, values: Any, held: Box | None) -> None:
        if box is None or own is None or held is None:
            return
        target = result.shard()[within(box, own)]
        axes: list[int] = []
        for k in range(ndim):
            axes += (
                len(box[k]),
                box[k].start,
                shape[k],
                how.modes[k],
                held[k].start,
                len(held[k]),
                before[k],
                after[k],
            )
            axes += (prod(map(len, held[k + 1 :])), prod(map(len, own[k + 1 :])))
        rows, inner = prod(target.shape[: ndim - 1]), prod(target.shape[ndim:])
        workunit, items = filters.filter_points, target.size
        if run_length() > 1:
            workunit, items = filters.filter_runs, rows * ceil_divide(target.size // rows, filters.RUN)
        terms = (shifts, weights, len(how.weights), how.join, float(how.constant), float(how.divisor))
        run(workunit, items, target, values, table(*axes), ndim, inner, *terms)

    interior, slabs = margins.regions(base.layout, shape, reach, state.rank)
    needs = [margins.needed(slab, shape, reach) for slab in slabs]
    patches = [shards.unset(extents(need[state.rank]), base.dtype) for need in needs]
    deliveries = [delivery for need, patch in zip(needs, patches) for delivery in _filling(base, need, patch)]
    shards.move(deliveries, [lambda: apply(interior, base.shard(), own)])
    for slab, need, patch in zip(slabs, needs, patches):
        apply(slab[state.rank], patch, need[state.rank])
    return result


FILTER = Algorithm(LIBRARY, filtered)
