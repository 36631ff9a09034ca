"""Particles that follow their cells. A particle is one row in each of several arrays, which are cut by rows alike.

Moving touches only the rows that leave or arrive: the arrivals fill the holes, and then the end of the shard grows or
fills the rest. So a shard has spare room, and a steady loop copies none of the rows that stay.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

import numpy

from ...comms.geometry.boxes import images, volume
from ...comms.geometry.layouts import REPLICATED, Box, Layout, make_layout
from ...comms.geometry.views import Shape
from ...comms.transport import alltoall
from ...kernels.operations import INT64
from ...kernels.policy import MOST_PARTICLE_ROOM, PARTICLE_ROOM, PARTICLE_TILE
from ...kernels.workunits import indexed
from ...kernels.workunits import particles as workunits
from ..context import context
from ..graph import record
from ..graph.bases import Base, allocate
from .routing import Route, Strided
from .scratch import Local, add_up, address, chunks, flat_shard, on_device, run, scratch, table, words
from .shards import copy_into


class Cells(NamedTuple):
    """A grid that spans `lengths` from the origin. It is replicated only in a job of one rank."""

    shape: Shape
    lengths: tuple[float, ...]
    wraps: tuple[bool, ...]
    layout: Layout

    @property
    def block(self) -> Box:
        return self.layout.box(self.shape, context().rank) or (range(0),) * len(self.shape)

    @property
    def periods_across_ranks(self) -> Shape:
        """The period of each axis on which a rank may hold a cell only as an image, and otherwise 0."""
        if self.layout is REPLICATED:
            return (0,) * len(self.shape)
        axes = zip(self.shape, self.wraps, self.layout.owners)
        return tuple(extent if wraps and len(owners) > 1 else 0 for extent, wraps, owners in axes)

    def around(self, widths: Shape) -> Box:
        """This rank's block with a margin, which may pass the grid's edges."""
        grown = (range(span.start - width, span.stop + width) for span, width in zip(self.block, widths))
        return tuple(grown) if all(self.block) else self.block


def by_rows(rows: Shape, owners: Sequence[int], shape: Shape) -> Layout:
    """The layout of `shape` with these cuts of its first axis, and no others."""
    return make_layout([rows, *((0, extent) for extent in shape[1:])], [owners, *[(0,)] * len(shape[1:])])


@lru_cache(maxsize=64)
def _grid(cells: Cells, positions: bool) -> Local:
    numbers = []
    for extent, length, span in zip(cells.shape, cells.lengths, cells.block):
        scale = extent / length if positions else 1
        top = max(extent, length * scale) if positions else extent - 1
        numbers += [scale, top, span.start, span.stop, length if positions else extent]
    return on_device(numpy.array(numbers, float))


@lru_cache(maxsize=64)
def _targets(cells: Cells, widths: Shape) -> Local:
    """For each axis, the blocks whose margins meet this rank's block or its periodic images."""
    alone, entries = cells.layout is REPLICATED, []
    for axis, (extent, width, own) in enumerate(zip(cells.shape, widths, cells.block)):
        cuts, owners = ((0, extent), (0,)) if alone else (cells.layout.cuts[axis], cells.layout.owners[axis])
        found: list[int] = []
        for (start, stop), owner in zip(pairwise(cuts), owners):
            low, high = start - width, stop + width
            for (shift,) in images((own,), (extent * cells.wraps[axis],), (range(low, high),)):
                found += low - shift, high - shift, owner, shift - low, high - low, shift // extent
        entries.append(found)
    starts = accumulate(map(len, entries), initial=len(entries) + 1)
    return on_device(numpy.array([*starts, *(number for found in entries for number in found)], INT64))


def _number(memory: Local) -> int:
    return int(context().space.read(address(memory), INT64, 1)[0])


def _count(base: Base) -> int:
    assert base.layout is not None
    return base.layout.local_shape(base.shape, context().rank)[0]


def _described(where: Base, row: int) -> str:
    assert where.layout is not None
    first = (where.layout.box(where.shape, context().rank) or (range(0),))[0].start
    kind = "position" if where.dtype.kind == "f" else "cell"
    return f"the {kind} {context().space.to_host(where.shard()[row : row + 1])[0].tolist()} in row {first + row}"


def _outside(cells: Cells, where: Base, row: int) -> IndexError:
    size = f"the lengths {cells.lengths}" if where.dtype.kind == "f" else f"the shape {cells.shape}"
    return IndexError(f"{_described(where, row)} lies outside the grid, which has {size}")


def _away(cells: Cells, where: Base) -> tuple[Local, Local]:
    """The ascending rows that may lie outside this rank's block, and their cells in row-major order."""
    kernels, rows, length = workunits.in_axes(len(cells.shape)), _count(where), PARTICLE_TILE[context().space.device]
    tiles, values, grid = -(-rows // length), flat_shard(where), _grid(cells, where.dtype.kind == "f")
    total, starts = scratch(1), scratch(tiles + 1)
    run(kernels.count_away, tiles, total, starts, values, grid, length, rows)
    count = _number(total) if rows else 0
    listed, flat = scratch(count), scratch(count)
    if count:
        add_up(starts)
        run(kernels.list_away, tiles, total, listed, flat, starts, values, grid, table(*cells.shape), length)
        if (row := _number(total)) < rows:
            raise _outside(cells, where, row)
    return listed, flat


def _taken(source: Local, rows: Local, width: int) -> Local:
    taken = scratch(len(rows) * width, source.dtype)
    run(workunits.take_rows, len(rows), words(taken), words(source), rows, width)
    return taken


def _put(target: Local, places: Local, source: Local, width: int) -> None:
    run(workunits.put_rows, len(places), words(target), places, words(source), width)


def _sent(route: Route, rows: Local, width: int) -> Local:
    return route.send(Strided(rows, 0, (width, 1)), (len(rows) // width, width))


def move(cells: Cells, arrays: Sequence[Base]) -> None:
    """Collective. The arrays are computed, and on several ranks have no alias. The first says where its rows belong."""
    state, rows = context(), _count(arrays[0])
    with state.job.together("moving particles"):
        holes, flat = _away(cells, arrays[0])
    if state.ranks == 1:
        return
    owners, blocks = scratch(len(flat)), list[int]()
    for extent, cuts, parts in reversed(list(zip(cells.shape, cells.layout.cuts, cells.layout.owners))):
        blocks += extent, len(parts), *cuts[:-1], *parts
    run(indexed.find_owners, len(flat), owners, flat, table(*blocks), len(cells.shape), cells.layout.origin)
    route = Route(owners)
    arriving, kept = route.arriving, rows - len(holes) + route.arriving
    cuts = (0, *accumulate(alltoall.share(state.job, numpy.array([kept]))[:, 0].tolist()))
    places = scratch(max(arriving, len(holes)))
    run(workunits.find_places, len(places), places, holes, len(holes), arriving, rows)
    for base in arrays:
        old, width = flat_shard(base), prod(base.shape[1:])
        arrived = _sent(route, _taken(old, holes, width), width)
        with record.writing(base):
            new = _resized(base, by_rows(cuts, range(state.ranks), base.shape), kept * width)
            _put(new, places[:arriving], arrived, width)
            _put(new, places[arriving:], old[kept * width :], width)


def _resized(base: Base, layout: Layout, size: int) -> Local:
    """The shard in its new layout, with the elements that it had at the same places."""
    assert base.buffer is not None
    old, nbytes = flat_shard(base), size * base.dtype.itemsize
    moves = not nbytes <= base.buffer.nbytes <= max(nbytes * MOST_PARTICLE_ROOM, 4096)
    base.layout, base.buffer = layout, context().space.pool.take(int(nbytes * PARTICLE_ROOM)) if moves else base.buffer
    base.epoch += 1
    base.release()
    new = flat_shard(base)
    if moves:
        copy_into(new[: len(old)], old[:size])
    return new


class _Copies(NamedTuple):
    """`cells` has the cell of each own particle. The rest has an item for each copy that some block wants of one."""

    cells: Base
    rows: Local
    owners: Local
    keys: Local  # its cell, in the row-major order of that block with its margin
    images: Local  # its position as seen from there


def _copies(cells: Cells, where: Base, widths: Shape) -> _Copies:
    """Collective."""
    kernels, rows, axes = workunits.in_axes(len(cells.shape)), _count(where), len(cells.shape)
    values, grid, targets = flat_shard(where), _grid(cells, where.dtype.kind == "f"), _targets(cells, widths)
    located, first, starts = allocate(where.shape, INT64, where.layout), scratch(1), scratch(rows + 1)
    own = flat_shard(located)
    with context().job.together("locating particles"):
        run(kernels.locate, rows, first, own, starts, values, grid, table(*cells.shape), targets)
        if rows and (row := _number(first)) < rows:
            if context().space.to_host(own[row * axes : (row + 1) * axes]).min() < 0:
                raise _outside(cells, where, row)
            raise ValueError(f"{_described(where, row)} belongs to another rank: call move first")
    add_up(starts)
    count = _number(starts[-1:]) if rows else 0
    found = _Copies(located, scratch(count), scratch(count), scratch(count), scratch(count * axes, where.dtype))
    run(kernels.list_copies, rows, *found[1:], starts, own, values, grid, targets, max(cells.layout.origin, 0))
    return found


def _bin(keys: Local, bins: int) -> Local:
    """Replace each key by its place in a stable sort. Returns where each bin starts and stops."""
    space, spans = context().space, scratch(2 * bins).reshape(bins, 2)
    if not len(keys):
        spans.fill(0)
    elif space.lockstep:
        order = space.xp.argsort(keys, kind="stable")
        edges = space.xp.searchsorted(keys[order], space.xp.arange(bins + 1))
        spans[:, 0], spans[:, 1], keys[order] = edges[:-1], edges[1:], space.xp.arange(len(keys))
    else:
        count = min(chunks(len(keys))[0], len(keys) // bins + 1)
        tallies, length = scratch(count * bins), -(-len(keys) // count)
        run(indexed.count_owners, count, tallies, bins, keys, length, len(keys))
        add_up(tallies, bins)
        spans[:, 1] = tallies[-bins:].cumsum()
        spans[:, 0] = firsts = spans[:, 1] - tallies[-bins:]
        run(indexed.owners_to_slots, count, tallies, firsts, bins, keys, length, len(keys))
    return spans


def _arranged(rows: Local, places: Local, width: int) -> Local:
    arranged = scratch(len(rows), rows.dtype)
    _put(arranged, places, rows, width)
    return arranged


def sort(cells: Cells, arrays: Sequence[Base]) -> None:
    """Collective: put each rank's rows in the order of their cells, after `move`."""
    places = _copies(cells, arrays[0], (0,) * len(cells.shape)).keys
    _bin(places, volume(cells.block))
    for base in arrays:
        with record.writing(base):
            copy_into(flat_shard(base), _arranged(flat_shard(base), places, prod(base.shape[1:])))


class Neighbours(NamedTuple):
    """`rows` has a rank's copies from each array, in the order of their cells. `spans` is for `Cells.around`."""

    cells: Base
    spans: Local
    rows: list[Local]


def neighbours(cells: Cells, arrays: Sequence[Base], widths: Shape) -> Neighbours:
    """Collective: all particles within `widths` cells of this rank's block, its own among them."""
    copies = _copies(cells, arrays[0], widths)
    route = Route(copies.owners) if context().ranks > 1 else None
    places = copies.keys if route is None else _sent(route, copies.keys, 1)
    found = Neighbours(copies.cells, _bin(places, volume(cells.around(widths))), [])
    for number, base in enumerate(arrays):
        width = prod(base.shape[1:])
        rows = _taken(flat_shard(base), copies.rows, width) if number else copies.images
        rows = _arranged(rows if route is None else _sent(route, rows, width), places, width)
        found.rows.append(rows.reshape(len(places), *base.shape[1:]))
    return found
