"""Arrays that a library stores in a regular grid of chunks, each of which it reads or writes whole."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from math import prod
from typing import Any

from numpy.typing import NDArray

from ...comms.geometry.layouts import REPLICATED, Box, Layout, balanced, make_layout, seen_through
from ...comms.geometry.views import Shape, View, whole
from ...kernels.operations import DType
from ..context import context
from ..graph import record
from ..graph.bases import Base
from ..graph.transfer import local_part, slices
from . import storage


def _grid(shape: Shape, chunk: Shape) -> Shape:
    return tuple(-(-extent // size) for extent, size in zip(shape, chunk))


def covering(box: Box, chunk: Shape) -> Box:
    """The indices of the chunks that a box touches."""
    return tuple(range(span.start // size, -(-span.stop // size)) for span, size in zip(box, chunk))


def _pieces(box: Box | None, shard: Any, chunk: Shape) -> Iterator[tuple[Box, Any]]:
    """A shard in slabs that part only between chunks, each with its place in the whole array."""
    if box is None or not all(box):
        return
    touched = covering(box, chunk)
    for slab in storage.slabs(tuple(map(len, touched)), prod(chunk) * shard.dtype.itemsize):
        part = tuple(
            range(max((first.start + span.start) * size, own.start), min((first.start + span.stop) * size, own.stop))
            for first, span, size, own in zip(touched, slab, chunk, box)
        )
        yield part, shard[(*(slice(p.start - own.start, p.stop - own.start) for p, own in zip(part, box)), ...)]


def _layout_for_reading(shape: Shape, chunk: Shape) -> Layout:
    """A cut along an axis with few chunks would have several ranks decode each of them."""
    state = context()
    axes = tuple(axis for axis, count in enumerate(_grid(shape, chunk)) if count >= state.ranks)
    plain = state.default_layout(shape)
    return plain if plain is REPLICATED or not axes else balanced(shape, state.ranks, axes)


def read(
    fetch: Callable[[tuple[slice, ...]], NDArray[Any]],
    shape: Shape,
    dtype: DType,
    chunk: Shape | None,
    layout: Layout | None,
) -> Base:
    """Each rank fetches its own part. Collective, and an error on any rank is raised on all."""
    state, chunk = context(), chunk or (1,) * len(shape)
    base = record.new_base(shape, dtype, layout or _layout_for_reading(shape, chunk))
    assert base.layout is not None
    with state.job.together(f"reading {shape} {dtype}"):
        for box, piece in _pieces(base.layout.box(shape, state.rank), base.shard(), chunk):
            state.space.from_host(piece, fetch(slices(box)))
    return base


def _largest_block(layout: Layout) -> Shape:
    return tuple(max(stop - start for start, stop in pairwise(cuts)) for cuts in layout.cuts)


def fitting(base: Base, view: View) -> Shape:
    """Chunks of at most half a slab that, where the cuts are even, do not lie across two ranks."""
    record.compute(base)
    assert base.layout is not None
    sharded = view.size and base.layout is not REPLICATED
    block = _largest_block(seen_through(base.layout, view)) if sharded else view.shape
    return fitting_block(block, base.dtype.itemsize)


def fitting_block(block: Shape, itemsize: int) -> Shape:
    """Chunks of at most half a slab that divide the block, if some size near the limit does."""
    chunk, most = [max(extent, 1) for extent in block], max(storage.SLAB_BYTES // 2 // max(itemsize, 1), 1)
    for axis, extent in enumerate(chunk):
        limit = min(max(most // prod(chunk[axis + 1 :]), 1), extent)
        chunk[axis] = next((size for size in range(limit, limit // 4, -1) if extent % size == 0), limit)
    return tuple(chunk)


def _layout_for_writing(present: Layout, shape: Shape, chunk: Shape) -> Layout:
    """Cut only between chunks: near the present cuts, unless that leaves the work to a few ranks."""
    spread = balanced(_grid(shape, chunk), context().ranks if shape else 1)
    cuts = [[min(cut * size, extent) for cut in axis] for axis, size, extent in zip(spread.cuts, chunk, shape)]
    even = make_layout(cuts, spread.owners, spread.origin)
    if present is REPLICATED:
        return even
    cuts = [
        [*(min((cut + size // 2) // size * size, extent) for cut in axis[:-1]), extent]
        for axis, size, extent in zip(present.cuts, chunk, shape)
    ]
    near = make_layout(cuts, present.owners, present.origin)
    return near if prod(_largest_block(near)) <= 1.5 * prod(_largest_block(even)) else even


def write(store: Callable[[Box, NDArray[Any]], None], base: Base, view: View, chunk: Shape) -> None:
    """Hand each chunk whole to `store` on exactly one rank. Collective, and an error on any rank is raised on all."""
    state = context()
    if not view.size:
        return
    base, view = storage.computed(base, view)
    assert base.layout is not None
    present = seen_through(base.layout, view)
    layout = _layout_for_writing(present, view.shape, chunk)
    if present is not REPLICATED and present is not layout:
        base, view = record.copy(base, view, layout), whole(view.shape)
        record.compute(base)
    box, shard = layout.box(view.shape, state.rank), local_part(base, view)[1]
    if present is REPLICATED and box is not None:
        shard = shard[(*slices(box), ...)]
    with state.job.together(f"writing {view.shape} in chunks of {chunk}"):
        for part, piece in _pieces(box, shard, chunk):
            store(part, state.space.to_host(piece))
