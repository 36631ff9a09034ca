"""Whether blocking pays, and at which depth. Costs are times, in units of one byte's way between memory and device."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from ....comms.geometry.boxes import volume
from ....comms.geometry.layouts import balanced
from ....comms.geometry.views import Shape
from ...context import Context
from . import cores
from .block import Block, moves_of, overwritten_by, reach_of
from .boxes import extents_of, hull
from .chains import Link
from .grid import Grid

MOST_STAGES = 256
_WORTH_IT = 0.9  # of the time without blocking
_MESSAGE = 1 << 18  # an exchange, whatever its size


class Device(NamedTuple):
    """`operation` is the cost of one on a point, `depths` are those worth trying, and `cached` bytes need no memory."""

    operation: float
    depths: tuple[int, ...]
    cached: int


_DEVICES = {"cpu": Device(0.55, (32, 16, 8, 6, 4, 3, 2, 1), 16 << 20), "gpu": Device(0.3, (), 32 << 20)}


def device_of(state: Context) -> Device:
    return _DEVICES[state.space.device]


def cut(links: Sequence[Link], depth: int) -> list[Sequence[Link]]:
    """Runs of links in which the shifts of no sequence of sweeps add up to more than `depth`, unless one alone does."""
    runs: list[Sequence[Link]] = []
    start, stages, depths = 0, 0, dict[int, int]()
    for place, link in enumerate(links):
        found = _depths(link, depths)
        deeper = max(found.values()) > max([depth, *depths.values()])
        if place > start and ((deeper and any(depths.values())) or stages + len(link.stages) > MOST_STAGES):
            runs.append(links[start:place])
            start, stages, depths = place, 0, {}
            found = _depths(link, depths)
        depths |= found
        stages += len(link.stages)
    return [*runs, links[start:]]


def _depths(link: Link, depths: dict[int, int]) -> dict[int, int]:
    """Of the fields that a link writes."""
    found = {}
    for stage in link.stages:
        reads = [depths.get(field, 0) + stage.sweep * max(map(abs, shift)) for field, shift in stage.reads.values()]
        found |= {field: max([depths.get(field, 0), *reads]) for field, _ in stage.writes.values()}
    return found


def local_extents(state: Context, grid: Grid) -> Shape:
    """Of the first rank's shard, were the grid laid out in the usual way."""
    extents = extents_of(grid.domain)
    return extents if state.replicates(prod(extents)) else balanced(extents, state.ranks).local_shape(extents, 0)


def fits_in_cache(state: Context, grid: Grid, block: Block) -> bool:
    stage = max(block.stages, key=lambda stage: volume(stage.box))
    point = sum([block.fields[field].dtype.itemsize for field in {tap.field for tap in stage.code.taps}])
    return point * prod(local_extents(state, grid)) < device_of(state).cached


def pays(ratio: float) -> bool:
    return ratio < _WORTH_IT


def time_ratio(state: Context, grid: Grid, block: Block) -> float:
    """The time of a block, over that of its stages one by one."""
    device, extents, fields = device_of(state), local_extents(state, grid), block.fields
    share = prod(extents) / volume(grid.domain)
    reach, moves = reach_of(block.stages), moves_of(block)
    halo = tuple([len(span) - 1 for span in hull([*reach.fields.values(), *reach.stages])])
    tile = (extents[0], *cores.tile_for(extents, halo, cores.rings_for(moves, fields), state.cache_bytes)[:2])
    exchange = _MESSAGE * (share < 1)

    def overlapping(shifts: Sequence[range]) -> float:
        return prod([1 + (len(span) - 1) / size for span, size in zip(shifts, tile)])

    plain, computing, copying = 0.0, 0.0, 0.0
    for stage, shifts in zip(block.stages, reach.stages):
        points = volume(stage.box) * share
        touched = [field for taps in (stage.code.loads(), stage.code.stores()) for field in {tap.field for tap in taps}]
        traffic = sum([fields[field].dtype.itemsize for field in touched if fields[field].whole])
        plain += points * max(traffic, stage.work * device.operation)
        plain += exchange * any([any(shift) for _, shift in stage.reads])
        computing += points * stage.work * device.operation * overlapping(shifts)
    unread, results = overwritten_by(block.stages), dict(block.results)
    for move in moves:
        if move.stage is None:
            field = (move.reads or move.writes)[0].field
            if move.reads:
                points = sum(map(volume, results[field]))
            else:
                points = volume(fields[field].box) - (volume(unread[field]) if field in unread else 0)
                points *= overlapping(reach.fields[field])
            copying += points * share * fields[field].dtype.itemsize
    blocked = max(computing, copying) + min(computing, copying) / 2 + exchange  # the two overlap in part
    return blocked / plain if plain else 1.0
