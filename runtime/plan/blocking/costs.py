"""Whether blocking pays, and at which depth. Costs are times, in units of one byte's way between memory and device."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from ....comms.geometry.boxes import extents, hull, volume
from ....comms.geometry.layouts import Layout, balanced
from ....comms.geometry.views import Shape
from ....kernels import policy
from ....kernels.emit.writer import ceil_divide
from ...context import Context
from . import cores, pipeline, warps
from .binding import Binder
from .block import Block, Move, Reach, moves_of, overwritten_by, reach_of
from .chains import Link
from .grid import Grid, Refusal, Stage


class Tile(NamedTuple):
    """Its results have a `size`. Every stage computes at least the `cells` of a plane, needed or not."""

    size: tuple[float, ...]
    cells: tuple[int, int] = (0, 0)
    effort: float = 1  # of an operation, over the usual
    slowdown: float = 1


def _tile_of_core(state: Context, block: Block, reach: Reach, moves: Sequence[Move], shape: Shape) -> Tile:
    halo = tuple([len(span) - 1 for span in hull({*reach.fields.values(), *reach.stages})])
    rings = cores.rings_for(moves, block.fields)
    return Tile((shape[0], *cores.tile_for(shape, halo, rings, state.cache_bytes)[:2]))


def _tile_of_warp(state: Context, block: Block, reach: Reach, moves: Sequence[Move], shape: Shape) -> Tile:
    quiet, warp = pipeline.lower(block, quiet=True), pipeline.warp_for(block)
    point = sum([block.fields[field].dtype.itemsize for field in {t.field for t in quiet.loads + quiet.stores}])
    if 2 * point * prod(shape) > policy.BLOCK_ROOM * state.capacity:
        raise Refusal("the GPU may have no room for its spare buffers")
    largest = warps.walk_length(warp, shape), warp.height, warp.width
    size = tuple([extent / ceil_divide(extent, most) for extent, most in zip(shape, largest)])
    spilling = warp.rows * warp.columns * pipeline.registers(block) / pipeline.REGISTERS
    effort = (1 + 1 / warp.columns) / 1.25  # a lane's first and last columns need shuffles
    return Tile(size, warp.cells, effort, max(spilling, 1) ** 2)


def _total_of_core(computing: float, copying: float, blind: float) -> float:
    """A core copies short rows, in turn with its computing, and fetches each cache line before it stores to it."""
    return computing + 1.4 * (copying + blind)


def _total_of_warp(computing: float, copying: float, blind: float) -> float:
    return max(computing, copying) + min(computing, copying) / 2  # the two overlap in part


class Device(NamedTuple):
    """`total` gives a block's time from those of its computing, its copying, and its stores to unread arrays."""

    name: str
    depths: tuple[int, ...]
    total: Callable[[float, float, float], float]
    tile: Callable[[Context, Block, Reach, Sequence[Move], Shape], Tile]
    binder: Callable[[Context, Block, Sequence[Layout]], Binder]


DEVICES = {
    "cpu": Device("cpu", policy.BLOCK_DEPTHS["cpu"], _total_of_core, _tile_of_core, cores.Cores),
    "gpu": Device("gpu", policy.BLOCK_DEPTHS["gpu"], _total_of_warp, _tile_of_warp, warps.Warps),
}


def device_of(state: Context) -> Device:
    return DEVICES[state.space.device]


class _Flow(NamedTuple):
    """The fields that a stage reads, each with the depth that this adds, and those that it writes."""

    reads: dict[int, int]
    writes: list[int]


def _flow(stage: Stage) -> _Flow:
    reads: dict[int, int] = {}
    for field, shift in stage.reads.values():
        reads[field] = max(reads.get(field, 0), *map(abs, shift)) if stage.sweep else 0
    return _Flow(reads, [field for field, _ in stage.writes.values()])


class Cutter:
    """Cuts a chain's links into runs, at any depth."""

    def __init__(self, links: Sequence[Link]) -> None:
        self._flows = [[_flow(stage) for stage in link.stages] for link in links]

    def runs(self, depth: int) -> Iterator[range]:
        """In each, the shifts of no sequence of sweeps add up to more than `depth`, unless one alone does."""
        start, stages, deepest, depths = 0, 0, 0, dict[int, int]()
        for place, flows in enumerate(self._flows):
            found = _depths(flows, depths)
            deeper = deepest and max(found.values()) > max(depth, deepest)
            if place > start and (deeper or stages + len(flows) > policy.BLOCK_STAGES):
                yield range(start, place)
                start, stages, deepest, depths = place, 0, 0, {}
                found = _depths(flows, depths)
            depths |= found
            stages, deepest = stages + len(flows), max(deepest, *found.values())
        yield range(start, len(self._flows))


def _depths(flows: Sequence[_Flow], depths: dict[int, int]) -> dict[int, int]:
    """Of the fields that a link writes."""
    found: dict[int, int] = {}
    for reads, writes in flows:
        deepest = max([depths.get(field, 0) + by for field, by in reads.items()], default=0)
        for field in writes:
            found[field] = max(depths.get(field, 0), deepest)
    return found


def local_extents(state: Context, shape: Shape) -> Shape:
    """Of the first rank's shard, were a grid of this shape laid out in the usual way."""
    return shape if state.replicates(prod(shape)) else balanced(shape, state.ranks).local_shape(shape, 0)


def pays(ratio: float) -> bool:
    return ratio < policy.BLOCK_TIME_RATIO


def time_ratio(state: Context, grid: Grid, block: Block) -> float:
    """The time of a block, over that of its stages one by one."""
    device, shape, fields = device_of(state), local_extents(state, extents(grid.domain)), block.fields
    share = prod(shape) / volume(grid.domain)
    reach, moves = reach_of(block.stages), moves_of(block)
    tile, exchange = device.tile(state, block, reach, moves, shape), policy.EXCHANGE_COST * (share < 1)
    operation, rereading = policy.OPERATION_COST[device.name], policy.REREADING[device.name]

    def overlapping(shifts: Sequence[range], cells: tuple[int, int] = (0, 0)) -> float:
        length, height, width = [size + len(span) - 1 for span, size in zip(shifts, tile.size)]
        return length * max(height, cells[0]) * max(width, cells[1]) / prod(tile.size)

    sizes = [field.dtype.itemsize * field.whole for field in fields]
    traffics = {move.stage: sum([sizes[f] for f in (*dict(move.reads), *dict(move.writes))]) for move in moves}
    plain, computing, copying, blind = 0.0, 0.0, 0.0, 0.0
    for number, (stage, shifts) in enumerate(zip(block.stages, reach.stages)):
        points = volume(stage.box) * share
        neighbours = sum([sizes[field] for field, _ in stage.reads]) - sum([sizes[f] for f in dict(stage.reads)])
        traffic = traffics.get(number, 0) + neighbours * policy.NEIGHBOUR_READING[device.name]
        plain += points * max(traffic, stage.work * operation)
        if exchange and any([any(shift) for _, shift in stage.reads]):
            plain += exchange
        computing += points * stage.work * operation * tile.effort * overlapping(shifts, tile.cells)
    unread, results = overwritten_by(block.stages), dict(block.results)
    for move in moves:
        if move.stage is None:
            field = (move.reads or move.writes)[0].field
            if move.reads:
                points = sum(map(volume, results[field]))
                blind += (field in unread) * points * share * fields[field].dtype.itemsize
            else:
                points = volume(fields[field].box) - (volume(unread[field]) if field in unread else 0)
                points *= 1 + (overlapping(reach.fields[field]) - 1) * rereading
            copying += points * share * fields[field].dtype.itemsize
    blocked = device.total(computing, copying, blind) + exchange
    return tile.slowdown * blocked / plain if plain else 1.0
