"""Sorting integers and floats of 32 or 64 bits: whole rows by the space's library, one long row by sample sort."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy
from numpy.typing import NDArray

from ...comms.geometry.layouts import REPLICATED, Layout, balanced
from ...comms.geometry.views import Shape, View
from ...comms.transport import alltoall
from ...kernels.operations import INT64
from ...kernels.workunits import ordering
from ..context import context
from ..graph import record
from ..graph.bases import Base, allocate
from ..graph.record import laid_out
from .compaction import evened, in_stretches
from .routing import copy_rows, line
from .scratch import Local, address, flat_shard, on_device, run, run_length, scratch, words
from .searching import search_local

LEAST_RUN = 1 << 16  # keys that are worth a thread; an indirect sort of so many stays in the cache
# With 32 samples from each rank for each rank, none gets more than 1/16 too much. Past 90 ranks there are fewer, and
# the excess is a matter of chance: about an eighth, and half for the unluckiest of thousands.
_SAMPLES_PER_RANK, _ALL_SAMPLES, _FEWEST_SAMPLES = 32, 1 << 18, 64


def _in_threads(work: Callable[[slice], None], rows: int, length: int) -> None:
    """NumPy sorts on one thread, but lets others run."""
    count = max(min(context().space.threads, rows, rows * length // LEAST_RUN), 1)
    parts = [slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]
    if count == 1 or not threading.main_thread().is_alive():  # Python gives an exit handler no pool
        return work(slice(0, rows))
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, parts))


def _sort_rows(keys: Local, length: int) -> None:
    if len(keys):
        rows = keys.reshape(-1, length)
        _in_threads(lambda part: rows[part].sort(axis=-1), len(rows), length)


def _argsort_rows(keys: Local, order: Local, length: int) -> None:
    """Stable. NumPy's own stable sort of wide keys is slower than its vectorised one and a second that parts ties."""
    if not len(keys):
        return
    space, rows, orders = context().space, keys.reshape(-1, length), order.reshape(-1, length)
    twice = not space.vendor.sorts_stably_at_speed and keys.dtype.itemsize > 2 and 64 <= length < 1 << 31

    def work(part: slice) -> None:
        chosen = part if len(rows) > 1 else 0  # CuPy sorts one axis faster than one row
        orders[chosen] = space.xp.argsort(rows[chosen], axis=-1, kind=None if twice else "stable")

    _in_threads(work, len(rows), length)
    if twice:
        run(ordering.number_ties, len(rows), order, keys, length)
        _sort_rows(order, length)
        run(ordering.drop_numbers, len(order), order)


def _keys(base: Base, view: View, layout: Layout, indirect: bool) -> Base:
    """Fit for the library's sort, and a copy if that is to be in place."""
    signs_matter = base.dtype.kind == "f" and context().space.vendor.sorts_by_bits
    if indirect and not signs_matter:
        return laid_out(base, view, layout)
    keys = record.copy(base, view, layout)
    record.compute(keys)
    if signs_matter:
        run(ordering.drop_signs, keys.shard().size, flat_shard(keys), indirect)
    return keys


def row_layout(shape: Shape) -> Layout | None:
    """A layout that leaves the last axis whole, unless there are too few rows to occupy most ranks."""
    state = context()
    if state.replicates(prod(shape)):
        return REPLICATED
    layout = balanced(shape, state.ranks, tuple(range(len(shape) - 1)))
    return layout if 2 * len(layout.boxes) > state.ranks else None


def sort_rows(base: Base, view: View, layout: Layout, indirect: bool) -> Base:
    """The keys sorted along the last axis, which `layout` does not cut; if `indirect`, their indices."""
    keys = _keys(base, view, layout, indirect)
    if indirect:
        order = allocate(view.shape, INT64, layout)
        _argsort_rows(flat_shard(keys), flat_shard(order), view.shape[-1])
        return order
    _sort_rows(flat_shard(keys), view.shape[-1])
    return keys


def _like(base: Base) -> Base:
    return allocate(base.shape, base.dtype, base.layout)


def _merge(columns: list[Base], cuts: Sequence[int]) -> None:
    """Merge this rank's sorted runs of the first column. A second column's elements go with their keys."""
    cuts, spare = sorted(set(cuts)), None
    length = run_length(1 << 14, on_gpu=16)
    while len(cuts) > 2:
        spare = spare or [_like(column) for column in columns]
        (keys, *tags), (new_keys, *new_tags) = map(flat_shard, columns), map(flat_shard, spare)
        unused = scratch(0)
        arrays = new_keys, *(new_tags or [unused]), keys, *(tags or [unused])
        ends = [*cuts, cuts[-1]]
        for start, middle, stop in zip(ends[::2], ends[1::2], ends[2::2]):
            run(ordering.merge, -(-(stop - start) // length), *arrays, start, middle, stop, length, bool(tags))
        columns[:], spare = spare, list(columns)
        cuts = sorted({*cuts[::2], cuts[-1]})


def _sorted_shards(base: Base, view: View, layout: Layout, indirect: bool) -> list[Base]:
    """Each rank's keys in order, and if `indirect`, where they were."""
    state = context()
    source = _keys(base, view, layout, indirect)
    keys = flat_shard(source)
    count = len(keys)
    length = max(-(-count // state.space.threads), LEAST_RUN)
    if indirect and not state.space.vendor.sorts_stably_at_speed:
        length = LEAST_RUN
    even = count // length * length
    if indirect:
        columns = [_like(source), allocate(view.shape, INT64, layout)]
        order, box = flat_shard(columns[1]), layout.box(view.shape, state.rank)
        first = box[0].start if box else 0
        _argsort_rows(keys[:even], order[:even], length)
        _argsort_rows(keys[even:], order[even:], count - even)
        run(ordering.arrange, count, words(flat_shard(columns[0])), order, words(keys), length, first)
    else:
        columns = [source]
        if count:  # a thread's part is one run
            _in_threads(lambda part: keys[part.start * length : part.stop * length].sort(), -(-count // length), length)
    _merge(columns, [*range(0, count, length), count])
    return columns


def sample_spots(layout: Layout) -> NDArray[numpy.int64]:
    """For each block of a line, evenly spaced positions. Each has its own phase, or all would sample one quantile."""
    cuts, blocks = numpy.array(layout.cuts[0])[:, None], len(layout.owners[0])
    count = min(_SAMPLES_PER_RANK * blocks, max(_ALL_SAMPLES // blocks, _FEWEST_SAMPLES))
    phases = numpy.arange(blocks)[:, None] * 2531 % 4096  # the golden section
    spots: NDArray[numpy.int64] = (numpy.arange(count) * 4096 + phases) * (cuts[1:] - cuts[:-1]) // (count * 4096)
    spots += cuts[:-1]
    return spots


def choose_splitters(samples: NDArray[Any], ranks: int) -> NDArray[numpy.int64]:
    """The numbers of the samples that part the ranks. Equal ones count in their order."""
    return numpy.argsort(samples, kind="stable")[numpy.arange(1, ranks) * len(samples) // ranks]


def _send_counts(keys: Local, layout: Layout, size: int) -> list[int]:
    """How many of this rank's sorted keys go to each rank. Ties are split by position, so equal keys spread too."""
    state, spots, holders = context(), sample_spots(layout), list(layout.boxes)
    start, count = layout.boxes[state.rank][0].start if len(keys) else size, spots.shape[1]
    samples = scratch(count, keys.dtype)
    if len(keys):
        copy_rows((count,), 0, line(samples), line(keys), on_device(spots[holders.index(state.rank)] - start))
    samples = alltoall.share(state.job, state.space.to_host(samples))[holders].ravel()
    chosen = choose_splitters(samples, state.ranks)
    splitters = on_device(samples[chosen])
    least, most = (state.space.to_host(search_local(keys, splitters, right)) for right in (False, True))
    cuts = numpy.clip(spots.ravel()[chosen] - start, least, most)
    return [stop - begin for begin, stop in pairwise([0, *cuts.tolist(), len(keys)])]


def sort_line(base: Base, view: View, indirect: bool) -> Base:
    """The keys of a one-dimensional view in order; if `indirect`, their indices, with equal keys in their order."""
    state = context()
    layout = state.default_layout(view.shape)
    columns = _sorted_shards(base, view, layout, indirect)
    if layout is REPLICATED:
        return columns[-1]
    sent = _send_counts(flat_shard(columns[0]), layout, view.size)
    received = alltoall.swap_counts(state.job, numpy.array(sent)).tolist()
    totals = alltoall.share(state.job, numpy.array([sum(received)]))[:, 0].tolist()
    layout = in_stretches(totals, range(state.ranks))
    for number, column in enumerate(columns):
        columns[number] = allocate(view.shape, column.dtype, layout)
        outgoing, incoming = ([count * column.dtype.itemsize for count in counts] for counts in (sent, received))
        addresses = address(column.shard()), address(columns[number].shard())
        state.network.swap(addresses[0], outgoing, addresses[1], incoming)
    del column
    _merge(columns, [0, *accumulate(received)])
    return evened(columns[-1])
