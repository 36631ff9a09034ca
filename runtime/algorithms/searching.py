"""Finding the places of values among sorted keys, and counting how often each place occurs."""

from math import prod
from typing import Any

import numpy

from ...comms.geometry.layouts import REPLICATED, Layout, on_grid, seen_through
from ...comms.geometry.views import View, whole
from ...comms.transport import alltoall
from ...kernels.operations import INT64, resolve
from ...kernels.workunits import ordering
from ..context import context
from ..graph import record
from ..graph.bases import Base, Viewed, allocate
from ..graph.calls import REDISTRIBUTE, Algorithm
from ..graph.record import laid_out
from .routing import Route, in_rounds, line, round_length
from .scratch import Local, chunks, flat_shard, in_a_row, on_device, run, scratch

MOST_TALLIED = 1 << 16  # bins, of which each thread has a copy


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


def tally(indices: Viewed, weights: Viewed | None, bins: int) -> Base:
    """The count, or the sum of the weights, of each of the int64 indices below `bins`. No other may occur."""
    layout = _where_it_lies(*indices)
    places = flat_shard(in_a_row(*indices, layout))
    amounts = places if weights is None else flat_shard(in_a_row(*weights, layout))
    # Sums of floats on replicas must have the same bits, whatever threads a rank has.
    alone = layout is REPLICATED and context().ranks > 1
    count = 1 if alone else min(chunks(len(places))[0], max(len(places) // bins, 1))
    width = bins + 8  # keeps the threads' sums on separate cache lines
    sums = scratch(count * width, amounts.dtype)
    length = -(-len(places) // count)
    run(ordering.tally, count, sums, width, places, amounts, weights is not None, length, len(places))
    result = allocate((bins,), amounts.dtype, REPLICATED) if layout is REPLICATED else _partials((bins,), amounts.dtype)
    run(ordering.add_tallies, bins, flat_shard(result), sums, width, count)
    return result if layout is REPLICATED else _summed(result)


def _tally(indices: Viewed, *rest: Any) -> Base:
    *weights, bins = rest
    return tally(indices, next(iter(weights), None), bins)


SEARCH, TALLY = Algorithm(REDISTRIBUTE, search), Algorithm(REDISTRIBUTE, _tally)
