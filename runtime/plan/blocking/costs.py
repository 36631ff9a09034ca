"""Whether blocking pays, and at which depth. Costs are times, in units of one byte's way between memory and device."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from ....comms.geometry.boxes import extents, hull, volume
from ....comms.geometry.layouts import Layout, balanced
from ....comms.geometry.views import Shape
from ....kernels import policy
from ...context import Context
from . import cores, pipeline, warps
from .binding import Binder
from .block import Block, moves_of, overwritten_by, reach_of
from .chains import Link
from .grid import Grid, Refusal


class Tile(NamedTuple):
    """Its results have a `size`. If it has `lanes`, every stage computes so many points of a row, needed or not."""

    size: Shape
    lanes: int = 0
    slowdown: float = 1


def _tile_of_core(state: Context, block: Block, shape: Shape) -> Tile:
    reach = reach_of(block.stages)
    halo = tuple([len(span) - 1 for span in hull([*reach.fields.values(), *reach.stages])])
    rings = cores.rings_for(moves_of(block), block.fields)
    return Tile((shape[0], *cores.tile_for(shape, halo, rings, state.cache_bytes)[:2]))


def _tile_of_warp(state: Context, block: Block, shape: Shape) -> Tile:
    quiet, warp = pipeline.lower(block, quiet=True), pipeline.warp_for(block)
    point = sum([block.fields[field].dtype.itemsize for field in {t.field for t in quiet.loads + quiet.stores}])
    if 2 * point * prod(shape) > policy.BLOCK_ROOM * state.capacity:
        raise Refusal("the GPU may have no room for its spare buffers")
    size = warps.walk_length(warp, shape), min(warp.height, shape[1]), min(warp.width, shape[2])
    spilling = warp.rows * warp.columns * pipeline.registers(block) / pipeline.REGISTERS
    return Tile(size, warp.lanes * warp.columns, max(spilling, 1) ** 2)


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
    tile: Callable[[Context, Block, Shape], Tile]
    binder: Callable[[Context, Block, Sequence[Layout]], Binder]


DEVICES = {
    "cpu": Device("cpu", policy.BLOCK_DEPTHS["cpu"], _total_of_core, _tile_of_core, cores.Cores),
    "gpu": Device("gpu", policy.BLOCK_DEPTHS["gpu"], _total_of_warp, _tile_of_warp, warps.Warps),
}


def device_of(state: Context) -> Device:
    return DEVICES[state.space.device]


def cut(links: Sequence[Link], depth: int) -> list[Sequence[Link]]:
    """Runs of links in which the shifts of no sequence of sweeps add up to more than `depth`, unless one alone does."""
    runs: list[Sequence[Link]] = []
    start, stages, depths = 0, 0, dict[int, int]()
    for place, link in enumerate(links):
        found = _depths(link, depths)
        deeper = max(found.values()) > max([depth, *depths.values()])
        if place > start and ((deeper and any(depths.values())) or stages + len(link.stages) > policy.BLOCK_STAGES):
            runs.append(links[start:place])
            start, stages, depths = place, 0, {}
            found = _depths(link, depths)
        depths |= found
        stages += len(link.stages)
    return [*runs, links[start:]]


def _depths(link: Link, depths: dict[int, int]) -> dict[int, int]:
    """Of the fields that a link writes."""
    found: dict[int, int] = {}
    for stage in link.stages:
        reads = [depths.get(field, 0) + stage.sweep * max(map(abs, shift)) for field, shift in stage.reads.values()]
        found |= {field: max([depths.get(field, 0), *reads]) for field, _ in stage.writes.values()}
    return found


def local_extents(state: Context, grid: Grid) -> Shape:
    """Of the first rank's shard, were the grid laid out in the usual way."""
    shape = extents(grid.domain)
    return shape if state.replicates(prod(shape)) else balanced(shape, state.ranks).local_shape(shape, 0)


def fits_in_cache(state: Context, grid: Grid, block: Block) -> bool:
    stage = max(block.stages, key=lambda stage: volume(stage.box))
    point = sum([block.fields[field].dtype.itemsize for field in {tap.field for tap in stage.code.taps}])
    return point * prod(local_extents(state, grid)) < policy.CACHED_GRID[device_of(state).name]


def pays(ratio: float) -> bool:
    return ratio < policy.BLOCK_TIME_RATIO


def time_ratio(state: Context, grid: Grid, block: Block) -> float:
    """The time of a block, over that of its stages one by one."""
    device, shape, fields = device_of(state), local_extents(state, grid), block.fields
    share = prod(shape) / volume(grid.domain)
    reach, moves = reach_of(block.stages), moves_of(block)
    tile, exchange = device.tile(state, block, shape), policy.EXCHANGE_COST * (share < 1)
    operation, rereading = policy.OPERATION_COST[device.name], policy.REREADING[device.name]

    def overlapping(shifts: Sequence[range], lanes: int = 0) -> float:
        counts = [size + len(span) - 1 for span, size in zip(shifts, tile.size)]
        return counts[0] * counts[1] * max(counts[2], lanes) / prod(tile.size)

    plain, computing, copying, blind = 0.0, 0.0, 0.0, 0.0
    for stage, shifts in zip(block.stages, reach.stages):
        points = volume(stage.box) * share
        touched = [field for taps in (stage.code.loads(), stage.code.stores()) for field in {tap.field for tap in taps}]
        traffic = sum([fields[field].dtype.itemsize for field in touched if fields[field].whole])
        plain += points * max(traffic, stage.work * operation)
        plain += exchange * any([any(shift) for _, shift in stage.reads])
        computing += points * stage.work * operation * overlapping(shifts, tile.lanes)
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
