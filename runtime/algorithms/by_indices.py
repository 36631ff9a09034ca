"""Redistribution by indices: gathering rows from any places of a view, and scattering rows to them.

Some neighbouring axes of the view are indexed, by row-major positions in those axes alone; the others make up a
row. Where the layout cuts the rows, each piece travels among the ranks that hold that piece, so the view stays put.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from math import prod

from ...comms.geometry.layouts import REPLICATED, Layout, balanced, make_layout, seen_through
from ...comms.geometry.views import Shape, View, broadcast, select, whole
from ...kernels.body import contiguous_strides
from ...kernels.launch import Pointer
from ...kernels.policy import FEWEST_LANES
from ...kernels.workunits import indexed
from ..context import context
from ..graph import record
from ..graph.bases import Base, Viewed, allocate
from ..graph.calls import REDISTRIBUTE, Algorithm, BareAlgorithm
from ..graph.record import laid_out
from ..plan.steps import Stored
from . import grouping
from .grouping import Grouping, Index, Rows
from .routing import Route, Strided, copy_rows, geometry, in_rounds, line, packed, round_length
from .scratch import Local, flat_shard, pointer_into, run, run_length, scratch, table, words

_LEAST_PARALLEL = 1 << 15  # elements


class _Rows:
    """This rank's part of a computed view, whose `axes` are indexed."""

    def __init__(self, base: Base, view: View, axes: range) -> None:
        assert base.layout is not None
        rank = context().rank
        self.view, self.axes, self.listed = view, axes, axes.start
        self.layout = seen_through(base.layout, view)
        self.others = [axis for axis in range(len(view.shape)) if axis not in axes]
        self.box = self.layout.box(view.shape, rank) or tuple(map(range, view.shape))
        own = base.layout.box(base.shape, rank) or tuple(map(range, base.shape))
        steps = contiguous_strides(tuple(map(len, own)))
        self.memory = flat_shard(base)
        self.origin = sum((offset - span.start) * step for offset, span, step in zip(view.offsets, own, steps))
        self.strides = tuple(step and step * steps[axis] for axis, step in view.axes)
        shared = self.layout is not REPLICATED
        self.cut = shared and any(len(self.layout.owners[axis]) > 1 for axis in self.others)
        self.routed = shared and (not self.cut or any(len(self.layout.owners[axis]) > 1 for axis in axes))

    def around(self, values: Shape, middle: Shape) -> Shape:
        return (*values[: self.axes.start], *middle, *values[self.axes.stop :])

    def shape(self, points: int) -> Shape:
        return self.around(tuple(map(len, self.box)), (points,))

    def start(self) -> int:
        """Where this rank's piece of the row at position 0 would lie."""
        return self.origin + sum(self.box[axis].start * self.strides[axis] for axis in self.others)

    def at(self, flat: Local) -> tuple[Strided, Local]:
        """The memory, and the places in it of positions that this rank holds."""
        step = self.strides[self.axes[-1]]
        if any(self.strides[axis - 1] != self.strides[axis] * self.view.shape[axis] for axis in self.axes[1:]):
            offsets, step = scratch(len(flat)), 1
            axes = table(*(n for axis in self.axes for n in (self.view.shape[axis], self.strides[axis])))
            run(indexed.find_offsets, len(flat), offsets, flat, axes, len(self.axes))
            flat = offsets
        return Strided(self.memory, self.start(), self.around(self.strides, (step,))), flat

    def route(self, flat: Local) -> Route:
        layout, numbers = self.layout, []
        for axis in self.axes[::-1]:
            numbers += [self.view.shape[axis], len(layout.owners[axis]), *layout.cuts[axis][:-1], *layout.owners[axis]]
        home = layout.origin + sum(layout.owners[k][layout.block(k, self.box[k].start)] for k in self.others)
        owners = scratch(len(flat))
        run(indexed.find_owners, len(flat), owners, flat, table(*numbers), len(self.axes), home)
        return Route(owners)

    def dense_layout(self, points: Shape) -> Layout:
        """A layout for the rows of these points, in which each piece lies on a rank that can exchange it."""
        layout, start, stop = self.layout, self.axes.start, self.axes.stop
        if not self.cut:
            shape = self.around(self.view.shape, points)
            return balanced(shape, context().ranks, tuple(range(start, start + len(points))))
        peers = sorted(map(sum, product(*layout.owners[start:stop])))
        cuts, owners = [[0, extent] for extent in points], [[0] for _ in points]
        longest = points.index(max(points))
        cuts[longest], owners[longest] = [-(-max(points) * k // len(peers)) for k in range(len(peers) + 1)], peers
        return make_layout(
            [*layout.cuts[:start], *cuts, *layout.cuts[stop:]],
            [*layout.owners[:start], *owners, *layout.owners[stop:]],
            layout.origin,
        )


def _beside(index: Viewed, layout: Layout, first: int) -> Local:
    """This rank's indices, for dense rows in `layout` whose axes from `first` on are those of the index."""
    base, view = index
    if layout is not REPLICATED:
        own = slice(first, first + len(view.shape))
        cuts, owners = list(layout.cuts[own]), list(layout.owners[own])
        holders = tuple(map(sum, product(*layout.owners[: own.start], *layout.owners[own.stop :])))
        if len(holders) > 1:
            view = broadcast(view, (len(holders), *view.shape))
            cuts, owners = [tuple(range(len(holders) + 1)), *cuts], [holders, *owners]
        layout = make_layout(cuts, owners, layout.origin)
    return flat_shard(laid_out(base, view, layout))


def _point_bytes(view: View, axes: range, itemsize: int) -> int:
    return 24 + view.size // prod(view.shape[axes.start : axes.stop]) * itemsize


def gather(source: Viewed, index: Viewed, axes: range) -> Base:
    """The view's rows at valid int64 positions. The axes of the index take the place of `axes`."""
    state, (base, view), points = context(), source, index[1].shape
    shape = (*view.shape[: axes.start], *points, *view.shape[axes.stop :])
    size = prod(shape)
    if not size:
        return allocate(shape, base.dtype)
    record.compute(base)
    assert base.layout is not None
    if base.layout is not REPLICATED:
        if state.replicates(view.size) or view.size * state.ranks <= size:
            # The table is no larger than a rank's share of the result.
            base, view = laid_out(base, view, REPLICATED), whole(view.shape)
        elif size > view.size and 2 * len(seen_through(base.layout, view).boxes) <= state.ranks:
            base, view = laid_out(base, view, state.default_layout(view.shape)), whole(view.shape)
    rows = _Rows(base, view, axes)
    layout = state.default_layout(shape) if rows.layout is REPLICATED else rows.dense_layout(points)
    flat = _beside(index, layout, axes.start)
    result = allocate(shape, base.dtype, layout)
    if rows.layout is REPLICATED and (box := layout.box(shape, state.rank)) is not None:
        rows.box = (*box[: axes.start], *rows.box[axes.start : axes.stop], *box[axes.start + len(points) :])
    dense = Strided(flat_shard(result), 0, contiguous_strides(rows.shape(len(flat))))
    if rows.routed:
        most = max(prod(map(len, box[axes.start : axes.start + len(points)])) for box in layout.boxes.values())
        length = round_length(most, _point_bytes(view, axes, base.dtype.itemsize))
        for stretch, route in in_rounds(range(most), length, lambda stretch: rows.route(flat[stretch])):
            _fetch(rows, route, flat[stretch], dense._replace(origin=stretch.start * dense.strides[rows.listed]))
    else:
        copy_rows(rows.shape(len(flat)), rows.listed, dense, *rows.at(flat))
    return (
        record.copy(result, whole(shape), REPLICATED) if state.replicates(size) and layout is not REPLICATED else result
    )


def _fetch(rows: _Rows, route: Route, flat: Local, dense: Strided) -> None:
    wanted = route.send(line(flat), (len(flat),))
    shape = rows.shape(len(wanted))
    answers = scratch(prod(shape), rows.memory.dtype)
    copy_rows(shape, rows.listed, packed(answers, shape, rows.listed), *rows.at(wanted))
    route.answer(answers, dense, rows.shape(len(flat)), rows.listed)


def scatter(
    target: Viewed, index: Viewed, values: Viewed, axes: range, operation: str | None = None, ordered: bool = True
) -> None:
    """Store rows at the valid int64 positions of a one-dimensional index, or join them by an operation of the table.

    `values` has the shape that `gather` would give, and shares no memory with the target. Equal positions are served
    in the order of the index; they need not be `ordered` if such positions have equal rows.
    """
    state, (base, view), total = context(), target, index[1].size
    if not values[1].size:
        return
    record.compute(base)
    if base.layout is REPLICATED and not state.replicates(values[1].size):
        sharded = laid_out(base, view, balanced(view.shape, state.ranks)), whole(view.shape)
        scatter(sharded, index, values, axes, operation, ordered)
        record.write(base, view, sharded)
        return
    rows = _Rows(base, view, axes)
    # A round takes one stretch of the whole index, so that later rows arrive later.
    length = round_length(-(-total // state.ranks), _point_bytes(view, axes, values[0].dtype.itemsize))

    @lru_cache(maxsize=1)
    def positions(start: int, stop: int) -> tuple[Layout, Local]:
        layout = REPLICATED if rows.layout is REPLICATED else rows.dense_layout((stop - start,))
        return layout, _beside((index[0], select(index[1], [slice(start, stop)])), layout, rows.listed)

    rounds: Iterable[tuple[slice, Route | None]]
    if rows.routed:
        rounds = in_rounds(range(total), length, lambda s: rows.route(positions(s.start, s.stop)[1]), state.ranks)
    else:
        step = length * state.ranks if values[1].broadcasts else total
        rounds = [(slice(start, min(start + step, total)), None) for start in range(0, total, step)]
    with record.writing(base):
        for stretch, route in rounds:
            part = select(
                values[1], [stretch if k == rows.listed else slice(None) for k in range(len(values[1].shape))]
            )
            layout, flat = positions(stretch.start, stretch.stop)
            _deliver(rows, route, flat, flat_shard(laid_out(values[0], part, layout)), operation, ordered)


def _rows_of(array: Stored) -> Rows:
    view, dtype = array.view, array.dtype
    return Rows(Pointer(array.buffer.address + view.offset * dtype.itemsize, dtype), view.strides)


def _scatter_in_place(
    target: Stored,
    index: Stored,
    values: Stored,
    axes: range,
    operation: str | None,
    ordered: bool,
    kept: Grouping | None,
) -> None:
    """For one rank with a GPU, and a contiguous index. Nothing travels, so the values serve where they lie."""
    places = Index(_rows_of(index).origin, index.view.size, axes)
    grouping.deliver(_rows_of(target), target.view.shape, places, _rows_of(values), operation, ordered, kept)


def add_from_each(base: Base, flat: Local, values: Local) -> None:
    """Collective: add each rank's own values at its own row-major positions of a new, sharded base."""
    rows = _Rows(base, whole(base.shape), range(len(base.shape)))
    _deliver(rows, rows.route(flat), flat, values, "add", True)


def _deliver(
    rows: _Rows, route: Route | None, flat: Local, values: Local, operation: str | None, ordered: bool
) -> None:
    shape = rows.shape(len(flat))
    dense = Strided(values, 0, contiguous_strides(shape))
    if route is not None:
        flat, values = route.send(line(flat), (len(flat),)), route.send(dense, shape, rows.listed)
        shape = rows.shape(len(flat))
        dense = packed(values, shape, rows.listed)
    if not lanes_for(prod(shape)):
        target = Rows(pointer_into(rows.memory, rows.start()), rows.strides)
        extents = rows.around(tuple(map(len, rows.box)), rows.view.shape[rows.axes.start : rows.axes.stop])
        index = Index(pointer_into(flat), len(flat), rows.axes)
        grouping.deliver(target, extents, index, Rows(pointer_into(values), dense.strides), operation, ordered)
    elif operation is None and not ordered:
        copy_rows(shape, rows.listed, dense, *rows.at(flat), outward=True)
    elif len(flat):
        _update(shape, rows.listed, dense, *rows.at(flat), operation)


def lanes_for(elements: int) -> int:
    """Each thread of a CPU looks through all places for those of its lane. A GPU has no lanes, and groups them."""
    space = context().space
    if space.lockstep:
        return 0
    return 1 << space.threads.bit_length() - 1 if elements >= _LEAST_PARALLEL else 1


def _update(shape: Shape, listed: int, dense: Strided, spread: Strided, places: Local, operation: str | None) -> None:
    lanes = lanes_for(prod(shape))
    memory = (dense.memory, spread.memory) if operation else (words(dense.memory), words(spread.memory))
    if prod(shape) == len(places):
        if lanes < FEWEST_LANES and spread.memory.nbytes <= context().cache_bytes:
            lanes = 1
        steps = dense.strides[listed], spread.strides[listed]
        run(indexed.depositor(operation), lanes, *memory, places, *steps, spread.origin, len(places), lanes)
        return
    axes, position = geometry(shape, listed, dense.strides, spread.strides)
    points = axes.pop(position)
    axes = [(lanes, *points[1:]), *(axes or [(1, 0, 0)])]
    length = run_length()
    runs = -(-axes[-1][0] // length)
    arrays = *memory, places, table(*(n for axis in axes for n in axis))
    items = prod(axis[0] for axis in axes[:-1]) * runs
    run(indexed.updater(operation), items, *arrays, len(axes) - 1, length, runs, spread.origin, len(places), lanes)


GATHER, SCATTER = Algorithm(REDISTRIBUTE, gather), Algorithm(REDISTRIBUTE, scatter)
SCATTER_IN_PLACE = BareAlgorithm(REDISTRIBUTE, _scatter_in_place)
