"""A block on CPU cores. Each tile streams down the first axis, with the last rows of its fields in rings in the cache.

Results go back in place. So what a tile needs of its neighbours' old values is saved before any tile begins.
"""

from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from ....comms.geometry.boxes import (
    box_of,
    corner_of,
    dot,
    extents,
    images,
    meet,
    moved,
    overlap,
    spread,
    volume,
    without,
)
from ....comms.geometry.layouts import Box, Layout
from ....comms.geometry.views import Shape
from ....kernels.body import SCRATCH, contiguous_strides
from ....kernels.emit.tiles import PREFETCH, Kind, copy_of
from ....kernels.emit.writer import ceil_divide
from ....kernels.launch import Task
from ....kernels.tiles import Order, Place, Tiles, record_bytes, tile_kernel
from ...context import Context
from ..patches import Held
from .binding import Binder, Region
from .block import Block, Code, Move
from .grid import AXES, NO_SHIFT, Field, Tap

_LANES = 8  # rows begin and end at multiples of this, where they may
_LINE_BYTES = 64
_STEP_BYTES = 64 << 10  # of the rows that one stage hands to the next
_LINE_OF_POINTS = 24 << 10  # bytes of a tile that is one row
_WIDTH = 512
_NARROWEST = 64
_MOST_ROWS = 64
_ROUNDS = 4  # of the interior: between them, messages get on


class Rings(NamedTuple):
    """Each move runs `lags` rows behind the front, so a field needs only its last `rows` rows.

    Fields whose lives do not meet take turns in one ring.
    """

    lags: list[int]
    of_field: dict[int, int]
    itemsizes: list[int]
    rows: int


def rings_for(moves: Sequence[Move], fields: Sequence[Field]) -> Rings:
    last_use = {field: number for number, move in enumerate(moves) for field, _ in (*move.reads, *move.writes)}
    lags, of_field, itemsizes, free = list[int](), dict[int, int](), list[int](), list[int]()
    written: dict[int, int] = {}  # how far behind the front each ring was last written
    touched: dict[int, int] = {}
    lag, behind = 0, [0]
    for number, (reads, writes, _) in enumerate(moves):
        used = dict.fromkeys([field for field, _ in (*reads, *writes)])
        for field in [field for field in used if field not in of_field]:
            size = fields[field].dtype.itemsize
            ring = of_field[field] = next((ring for ring in free if itemsizes[ring] == size), len(itemsizes))
            if ring in free:
                free.remove(ring)
            else:
                itemsizes.append(size)
        for taps, earlier in ((reads, written), (writes, touched)):
            lag = max([lag, *[earlier[of_field[f]] + shift[0] for f, shift in taps if of_field[f] in earlier]])
        lags.append(lag)
        for taps, records in ((reads, [touched]), (writes, [touched, written])):
            for field, shift in taps:
                behind.append(lag - shift[0])
                for record in records:
                    record[of_field[field]] = max(record.get(of_field[field], behind[-1]), behind[-1])
        free += [of_field[field] for field in used if last_use[field] == number]
    return Rings(lags, of_field, itemsizes, max(behind) - min(behind) + 1)


def tile_for(shape: Shape, halo: Shape, rings: Rings, cache: int) -> tuple[int, int, int]:
    """The height and the width of a tile whose rings stay near the core, and how many rows a move takes at a time."""
    point = max(sum(rings.itemsizes), 1)
    points = 2 * cache // (point * rings.rows)
    if shape[0] == shape[1] == 1:
        width = max(_LINE_OF_POINTS // point, _WIDTH)
    else:
        width = max(min(_WIDTH, points - halo[2]), _NARROWEST)
    width = _evenly(shape[2], width, _LANES)
    height = _evenly(shape[1], max(points // (width + halo[2]) - halo[1], 2 * halo[1], 1), 1)
    rows = _STEP_BYTES // (point * (height + halo[1]) * (width + halo[2]))
    return height, width, min(max(rows, 1), _MOST_ROWS, shape[0])


def _evenly(extent: int, most: int, unit: int) -> int:
    return ceil_divide(ceil_divide(extent, ceil_divide(extent, most)), unit) * unit


def _kind_of(code: Code) -> tuple[Kind, list[Tap]]:
    """With a tap for each of its rows. Shifts along a row are compiled in, which spares registers."""
    rows: dict[Tap, int] = {}
    arrays = [(rows.setdefault(Tap(field, (*shift[:2], 0)), len(rows)), shift[2]) for field, shift in code.taps]
    return Kind(code.body, tuple(arrays)), list(rows)


class Cores(Binder):
    def __init__(self, state: Context, block: Block, layouts: Sequence[Layout]) -> None:
        super().__init__(state, block, layouts)
        self.rings = rings_for(self.moves, block.fields)
        kinds = {_kind_of(stage.code)[0] for stage in block.stages if stage.code.body.stores}
        kinds |= {copy_of(block.fields[field].dtype) for field in self.rings.of_field}
        kernel, workers = tile_kernel(frozenset([*kinds, PREFETCH])), state.space.threads
        plans = [_Tiling(self, region) for region in self.regions(dict(block.results))]
        share = max([plan.worker_bytes for plan in plans], default=0)
        memory = self.reserve(share * workers)
        saving, interior = list[Task](), list[Task]()
        for plan in plans:
            tiles, total = Tiles(kernel, plan.region.box, plan.size, workers, memory, share), prod(plan.counts)
            saving += plan.patching
            if plan.saves:
                saving += tiles.tasks(plan.saves, _MOST_ROWS, 1)
            rounds = _ROUNDS if self.step.sends and not plan.region.remote else 1
            tasks = tiles.tasks(plan.orders, plan.rows, max(min(rounds, total // workers), 1))
            (self.step.boundary if plan.region.remote else interior).extend(tasks)
        self.step.interior = [*saving, *interior]


class _Tiling:
    """The orders for the tiles of a region. Boxes called `near` count from a tile's first corner."""

    def __init__(self, binder: Cores, region: Region) -> None:
        self._binder, self.region, self._block = binder, region, binder.block
        rings, shape, halo = binder.rings, extents(region.box), binder.halo()
        depths = tuple([len(span) - 1 for span in halo])
        height, width, self.rows = tile_for(shape, depths, rings, binder.state.cache_bytes)
        across, workers = ceil_divide(shape[1], height) * ceil_divide(shape[2], width), binder.state.space.threads
        parts = 1 if across >= 16 * workers else workers // gcd(across, workers)
        self.size = ceil_divide(shape[0], max(min(parts, shape[0] // (2 * depths[0] + 1)), 1)), height, width
        self.counts = tuple(map(ceil_divide, shape, self.size))
        self._tile = box_of(NO_SHIFT, self.size)
        sweep = max(self._block.stages, key=lambda stage: volume(stage.box))
        self._phase = (max(sweep.box[2].start - region.box[2].start, 0)) % _LANES
        self._lay_out_rings(halo)
        self.patching: list[Task] = []  # saves what the region needs from outside
        self.saves: list[Order] = []  # what its tiles need from each other
        self.orders = [order for move, lag in zip(binder.moves, rings.lags) for order in self._orders(move, lag)]
        self._add_prefetches()
        self.worker_bytes = self._ring_bytes + max(record_bytes(self.orders), record_bytes(self.saves))

    def _add_prefetches(self) -> None:
        """Between the sweeps, ask bit by bit for the memory that the next front copies: it arrives meanwhile."""
        large = [order for order in self.orders if 4 * volume(order.box) > volume(self.region.box)]
        large = [order for order in large if 4 * volume(order.near) > volume(self._tile)]
        far = [(order, place) for order in large for place in order.places if not place.rows and place.strides[2]]
        sweeps = [order for order in large if all([place.rows for place in order.places])]
        if self.size[0] == 1 or not far or not sweeps:
            return
        axis, parts = 1 if self.size[1] > 1 else 2, max(len(sweeps) // len(far), 1)
        for number, (order, place) in enumerate(far):
            span = order.near[axis]
            length = ceil_divide(len(span), parts)
            for part, start in enumerate(span[::length]):
                near = (*order.near[:axis], range(start, min(start + length, span.stop)), *order.near[axis + 1 :])
                sweep = sweeps[(number * parts + part) % len(sweeps)]
                ahead = self.rows * (self.orders.index(order) < self.orders.index(sweep))
                self.orders.insert(
                    self.orders.index(sweep), Order(PREFETCH, order.lag - ahead, order.box, near, (place,))
                )

    def _aligned(self, near: Box) -> Box:
        """With whole vectors in each row. What is computed beyond the box, nothing will need."""
        start, stop = near[2].start - self._phase, near[2].stop - self._phase
        return (*near[:2], range(start - start % _LANES + self._phase, stop + -stop % _LANES + self._phase))

    def _lay_out_rings(self, halo: Box) -> None:
        rings, near = self._binder.rings, self._aligned(spread(self._tile, halo))
        self._plane = (*near[:2], range(near[2].start - _LANES, near[2].stop + _LANES))
        self._ring_rows, self._ring_bytes = rings.rows + self.rows - 1, 0
        self._ring_places = []
        for size in rings.itemsizes:
            # Rows and planes of an odd count of cache lines spread over all of the cache's sets.
            row = (ceil_divide(len(self._plane[2]) * size, _LINE_BYTES) | 1) * _LINE_BYTES
            plane = row * (len(self._plane[1]) | 1)
            self._ring_places.append((self._ring_bytes, (plane, row, size)))
            self._ring_bytes += plane * self._ring_rows

    def _in_ring(self, tap: Tap) -> Place:
        start, strides = self._ring_places[self._binder.rings.of_field[tap.field]]
        flat = (0, *strides[1:])
        origin = (
            start + dot(tap.shift, flat) - dot(corner_of(self._plane), flat) - dot(corner_of(self.region.box), flat)
        )
        steps = tuple([-size * stride for size, stride in zip(self.size, flat)])
        return Place(SCRATCH, origin, strides, steps, self._ring_rows, tap.shift[0])

    def _orders(self, move: Move, lag: int) -> Iterator[Order]:
        if move.stage is not None:
            stage, shifts = self._block.stages[move.stage], self._binder.shares.reach.stages[move.stage]
            kind, rows = _kind_of(stage.code)
            near, places = self._aligned(spread(self._tile, shifts)), tuple(map(self._in_ring, rows))
            wanted = spread(self.region.box, shifts)
            wanted = (*wanted[:2], range(wanted[2].start - _LANES, wanted[2].stop + _LANES))
            for shift in images(stage.box, self._block.periods, wanted):
                box = overlap(moved(stage.box, shift), wanted)
                yield Order(kind, lag, box, near, places, self._binder.first_constant + stage.code.constants)
        elif move.writes:
            tap = move.writes[0]
            for box, near, source in self._sources(tap.field):
                yield Order(copy_of(self._block.fields[tap.field].dtype), lag, box, near, (source, self._in_ring(tap)))
        elif (own := self._binder.own((tap := move.reads[0]).field)) is not None:
            kind = copy_of(self._block.fields[tap.field].dtype)
            for box in self.region.results.get(tap.field, ()):
                yield Order(kind, lag, box, self._tile, (self._in_ring(tap), _place(own)))

    def _sources(self, field: int) -> Iterator[tuple[Box, Box, Place]]:
        """Where the tiles find a field's old values."""
        binder, region = self._binder, self.region.box
        near, changed = binder.cone(field, self._tile), binder.changed.get(field)
        margins = None
        for held in binder.received(field, region):
            yield held.box, near, _place(held)
        for held in binder.at_hand(field, region):
            if changed is None or not any(images(changed, self._block.periods, held.box)):
                yield held.box, near, _place(held)
                continue
            # Only the region that stores a field can count on its old values there.
            own = overlap(held.box, region) if field in self.region.results and meet(held.box, region) else None
            for box in without(held.box, own):
                yield box, near, _place(binder.patch(box, held.itemsize, [held], self.patching))
            if own is not None:
                yield own, self._tile, _place(held)
                margins = margins or self._margins(field)
                for side, place in margins:
                    self._save(field, own, side, _place(held), place)
                    yield own, side, place

    def _margins(self, field: int) -> list[tuple[Box, Place]]:
        """Room for each tile's copy of what it reads from other tiles."""
        cone, size, margins = self._binder.cone(field, self._tile), self._block.fields[field].dtype.itemsize, []
        shared = tuple([cone[axis] if self.counts[axis] > 1 else self._tile[axis] for axis in AXES])
        for side in without(shared, self._tile):
            steps = [step * size for step in contiguous_strides((*self.counts, *extents(side)))]
            strides, start = tuple(steps[3:]), self._binder.reserve(steps[0] * self.counts[0])
            origin = start - dot(corner_of(side), strides) - dot(corner_of(self.region.box), strides)
            margins.append(
                (side, Place(SCRATCH, origin, strides, tuple([steps[k] - self.size[k] * strides[k] for k in AXES])))
            )
        return margins

    def _save(self, field: int, box: Box, near: Box, source: Place, target: Place) -> None:
        self.saves.append(Order(copy_of(self._block.fields[field].dtype), 0, box, near, (source, target)))


def _place(held: Held) -> Place:
    return Place(held.entry, held.origin, held.strides)
