"""Finding the places of values among sorted keys, and counting how often each place occurs."""

from math import prod
from typing import Any

import numpy

from ...comms.geometry.layouts import REPLICATED, Layout, on_grid, seen_through
from ...comms.geometry.views import View, whole
from ...comms.transport import alltoall
from ...kernels.launch import Pointer
from ...kernels.operations import INT64, DType, resolve
from ...kernels.policy import FEW_BINS
from ...kernels.workunits import depositing, ordering
from ..context import context
from ..graph import record
from ..graph.bases import Base, Viewed, allocate
from ..graph.calls import REDISTRIBUTE, Algorithm
from ..graph.record import laid_out
from . import grouping
from .grouping import Grouping, Index, Rows
from .routing import Route, in_rounds, line, round_length
from .scratch import Local, Room, chunks, flat_shard, in_a_row, on_device, pointer, run, scratch

MOST_TALLIED = 1 << 16  # bins, of which each thread has a copy
_ADDED_AT_ONCE = 64  # copies, by one thread of a GPU


def search_local(keys: Local, wanted: Local, right: bool, first: int = 0, found: Local = None) -> Local:
    found = scratch(len(wanted)) if found is None else found
    workunit = ordering.search_complex if "c" in (keys.dtype.kind, wanted.dtype.kind) else ordering.search_real
    run(workunit, len(wanted), found, keys, len(keys), wanted, right, first)
    return found


def _where_it_lies(base: Base, view: View) -> Layout:
    """The view's own layout, unless that leaves many ranks idle."""
    state = context()
    record.compute(base)
    assert base.layout is not None
    own = seen_through(base.layout, view) if view.size else REPLICATED
    return own if own is not REPLICATED and 2 * len(own.boxes) > state.ranks else state.default_layout(view.shape)


def search(keys: Viewed, values: Viewed, right: bool, even: bool = False) -> Base:
    """For each value, how many of the sorted keys come before it; if `right`, equal ones too.

    `even` tells that the keys are real and evenly spaced, which makes it quicker.
    """
    state, size, shape = context(), keys[1].size, values[1].shape
    routed = not (state.replicates(size) or size * state.ranks <= values[1].size)
    layout = _where_it_lies(*values)
    if routed and layout is REPLICATED and values[1].size:
        return _search_everywhere(keys, values, right)
    wanted, result = flat_shard(laid_out(*values, layout)), allocate(shape, INT64, layout)
    if not values[1].size:
        return result
    own = flat_shard(laid_out(*keys, state.default_layout((size,)) if routed else REPLICATED))
    if routed:
        _search_at_owners(own, size, wanted, right, result)
    elif even and right:
        run(ordering.search_even, len(wanted), flat_shard(result), own, size, wanted)
    else:
        search_local(own, wanted, right, found=flat_shard(result))
    return result


def _search_at_owners(own: Local, size: int, wanted: Local, right: bool, result: Base) -> None:
    state, layout = context(), result.layout
    assert layout is not None
    lengths = numpy.array([state.default_layout((size,)).local_shape((size,), k)[0] for k in range(state.ranks)])
    last = state.space.to_host(own[-1:]) if len(own) else numpy.zeros(1, own.dtype)
    # A rank without keys repeats the last key of the one before it.
    holders = numpy.maximum.accumulate(numpy.arange(state.ranks) * (lengths > 0))
    splitters = on_device(alltoall.share(state.job, last)[holders[:-1], 0])
    most = max(prod(map(len, box)) for box in layout.boxes.values())
    rounds = in_rounds(range(most), round_length(most, 32), lambda s: Route(search_local(splitters, wanted[s], right)))
    for stretch, route in rounds:
        part = wanted[stretch]
        answers = search_local(own, route.send(line(part), part.shape), right, int(lengths[: state.rank].sum()))
        route.answer(answers, line(flat_shard(result))._replace(origin=stretch.start), part.shape)


def _partials(shape: tuple[int, ...], dtype: numpy.dtype[numpy.generic]) -> Base:
    """An array of `shape` for each rank."""
    stacked = (context().ranks, *shape)
    return allocate(stacked, dtype, on_grid(stacked, (context().ranks, *[1] * len(shape))))


def _summed(partials: Base) -> Base:
    return record.reduce(resolve("add", partials.dtype, partials.dtype), partials, whole(partials.shape), (0,))


def _search_everywhere(keys: Viewed, values: Viewed, right: bool) -> Base:
    """Values that every rank holds: each counts among its own keys."""
    own = flat_shard(laid_out(*keys, _where_it_lies(*keys)))
    wanted, counts = flat_shard(laid_out(*values, REPLICATED)), _partials(values[1].shape, INT64)
    search_local(own, wanted, right, found=flat_shard(counts))
    return _summed(counts)


def tally(indices: Viewed, weights: Viewed | None, bins: int, kept: Grouping | None = None) -> Base:
    """The count, or the sum of the weights, of each of the int64 indices below `bins`. No other may occur."""
    layout = _where_it_lies(*indices)
    places = in_a_row(*indices, layout)
    amounts = places if weights is None else in_a_row(*weights, layout)
    result = allocate((bins,), amounts.dtype, REPLICATED) if layout is REPLICATED else _partials((bins,), amounts.dtype)
    points = Index(pointer(places), prod(layout.local_shape(indices[1].shape, context().rank)), range(1))
    if groups_points(amounts.dtype, bins):
        _clear(pointer(result), bins)
        grouping.deliver(Rows(pointer(result), (1,)), (bins,), points, Rows(pointer(amounts), (1,)), "add", True, kept)
    elif context().space.lockstep:
        _tally_in_turns(pointer(result), bins, points, pointer(amounts), weights is not None)
    else:
        # Sums of floats on replicas must have the same bits, whatever threads a rank has.
        total, alone = points.points, layout is REPLICATED and context().ranks > 1
        count = 1 if alone else min(chunks(total)[0], max(total // bins, 1))
        width = bins + 8  # keeps the threads' sums on separate cache lines
        sums, terms = Room(count * width, amounts.dtype), (points.places, pointer(amounts), weights is not None)
        run(ordering.tally, count, sums.pointer, width, *terms, -(-total // count), total)
        run(ordering.add_tallies, bins, pointer(result), sums.pointer, width, count)
    return result if layout is REPLICATED else _summed(result)


def groups_points(dtype: DType, bins: int) -> bool:
    return context().space.lockstep and dtype.kind in "fc" and bins > FEW_BINS


def _clear(sums: Pointer, size: int) -> None:
    items = -(-size // 8)
    run(depositing.clear, items, sums, items, size)


def _tally_in_turns(totals: Pointer, bins: int, index: Index, amounts: Pointer, weighted: bool) -> None:
    """Threads share the copies of integer sums, which only keep them from all waiting for the same few elements."""
    total, shared = index.points, amounts.dtype.kind in "iu"
    most = min(_ADDED_AT_ONCE**2, MOST_TALLIED // bins) if shared else chunks(total)[0]
    copies = 1 << max(min(most, total // bins), 1).bit_length() - 1
    items = -(-total // 8) if shared else min(copies, total)
    sums = Room(copies * bins, amounts.dtype)
    _clear(sums.pointer, copies * bins)
    run(depositing.tally_in_turns, items, sums.pointer, bins, copies, index.places, amounts, weighted, items, total)
    while copies > _ADDED_AT_ONCE:
        copies //= _ADDED_AT_ONCE
        fewer = Room(copies * bins, amounts.dtype)
        run(ordering.add_tallies, copies * bins, fewer.pointer, sums.pointer, copies * bins, _ADDED_AT_ONCE)
        sums = fewer
    run(ordering.add_tallies, bins, totals, sums.pointer, bins, copies)


def _tally(indices: Viewed, *rest: Any) -> Base:
    *weights, bins, kept = rest
    return tally(indices, next(iter(weights), None), bins, kept)


SEARCH, TALLY = Algorithm(REDISTRIBUTE, search), Algorithm(REDISTRIBUTE, _tally)
