"""A block on a GPU. Tiles overlap by the halo, so a field whose old values are read gets its results in a spare buffer.

What a rim needs of the shard and of the messages is first put together in a patch, so that one kernel serves all.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

from ....comms.geometry.boxes import extents, hull, meet, overlap, without
from ....comms.geometry.layouts import Box, Layout
from ....kernels.body import ZERO
from ....kernels.emit.pipelines import Pipeline, Warp
from ....kernels.emit.warps import UNROLLED, bound_names, emit
from ....kernels.emit.writer import ceil_divide
from ....kernels.launch import Launch, Task
from ....kernels.lower import translate_bodies
from ....kernels.table import Argument, fixed, looked_up, table_format
from ....kernels.translate import Translation
from ...context import Context
from ..patches import Held
from .binding import Binder, Region
from .block import Block
from .pipeline import boxes_of, lower, warp_for

_NOTHING: Box = (range(0),) * 3
_SIDE_BY_SIDE = 4  # warps in a team, where each is a tile of its own
# A walk begins with a halo, so it should be long. It is cut so that the device has many warps, and at least a few.
_MANY_WARPS, _LONG_WALK = 1 << 13, 8  # halos
_FEW_WARPS, _SHORT_WALK = 1 << 11, 2


@lru_cache(maxsize=256)
def _translated(pipeline: Pipeline, quiet: Pipeline, warp: Warp) -> Translation:
    bodies = [update.body for update in pipeline.updates]
    team = warp.threads if warp.stacked > 1 else _SIDE_BY_SIDE * warp.lanes
    return translate_bodies("cuda", emit(pipeline, quiet, warp), bodies, team=team)


def walk_length(warp: Warp, shape: Sequence[int]) -> int:
    """The planes of which one tile stores the results."""
    turns = shape[0] * ceil_divide(shape[1], warp.height) * ceil_divide(shape[2], warp.width) * warp.stacked
    length = max(turns // _MANY_WARPS, _LONG_WALK * len(warp.halo[0]))
    length = max(min(length, turns // _FEW_WARPS), _SHORT_WALK * len(warp.halo[0]))
    return ceil_divide(shape[0], ceil_divide(shape[0], length))


class Warps(Binder):
    def __init__(self, state: Context, block: Block, layouts: Sequence[Layout]) -> None:
        self.general, self.quiet, self.warp = lower(block), lower(block, quiet=True), warp_for(block)
        super().__init__(state, block, layouts)
        results = dict(block.results)
        for field, spare in self.spares.items():
            self.step.allocations.append((spare, self.shard_bytes(field)))
            if (own := self.own(field)) is not None:
                for unchanged in without(own.box, hull(results[field])):
                    self.step.interior += self.copy(own.on(unchanged), self._target(field, own))
        for region in self.regions(results):
            (self.step.boundary if region.remote else self.step.interior).extend(self._tasks(region))

    def _spares(self, first: int) -> dict[int, int]:
        read = {load.field: self.shares.inputs[load.field] for load in self.general.loads}
        clashing = [
            f for f, boxes in self.block.results if boxes and any(meet(hull(boxes), b) for b in read.get(f, ()))
        ]
        return {field: spare for spare, field in enumerate(clashing, first)}

    def _target(self, field: int, own: Held) -> Held:
        return own._replace(entry=self.entries[self.spares[field]]) if field in self.spares else own

    def _tasks(self, region: Region) -> list[Task]:
        general, warp, shape = self.general, self.warp, extents(region.box)
        length, rim = walk_length(warp, shape), len(warp.halo[0]) + self.quiet.longest + UNROLLED - 1
        rim *= shape[0] > 4 * rim
        counts = list(map(ceil_divide, (shape[0] - 2 * rim, *shape[1:]), (length, warp.height, warp.width)))
        counts[0] += 2 * bool(rim)
        numbers = {"length": length, "rim": rim, "lead": rim or length, "end": region.box[0].stop}
        numbers |= {f"tiles{axis}": count for axis, count in enumerate(counts)}
        numbers |= {f"corner{axis}": span.start for axis, span in enumerate(region.box)} | {"patched": region.remote}
        numbers |= {f"period{axis}": period for axis, period in enumerate(self.block.periods)}
        arguments = {name: fixed(int(number)) for name, number in numbers.items()}
        tasks: list[Task] = []
        for _, field, _ in general.loads:
            held, boxes = self._patched(field, region.box, tasks) if region.remote else self._in_shard(field)
            arguments |= self._memory(f"source{field}", held, boxes)
        for _, field, _ in general.stores:
            own = self.own(field)
            target = own and self._target(field, own)
            arguments |= self._memory(f"target{field}", target, region.results.get(field, []))
        for number, box in enumerate(boxes_of(self.block)):
            arguments |= _bounds(f"box{number}", box)
        for update in general.updates:
            entry = self.first_constant + self.block.stages[update.stage].code.constants
            for name, dtype in zip(update.constants, update.body.constants):
                arguments[name] = looked_up(entry)
                entry += len(table_format(dtype))
        return [*tasks, Launch(_translated(general, self.quiet, warp), prod(counts) * warp.threads, arguments)]

    def _in_shard(self, field: int) -> tuple[Held | None, list[Box]]:
        own = self.own(field)
        return own, [overlap(own.box, box) for box in self.shares.inputs[field] if meet(own.box, box)] if own else []

    def _patched(self, field: int, box: Box, tasks: list[Task]) -> tuple[Held | None, list[Box]]:
        pieces = [*self.at_hand(field, box), *self.received(field, box)]
        if not pieces:
            return None, []
        patch = self.patch(hull([piece.box for piece in pieces]), pieces[0].itemsize, pieces, tasks)
        return patch, [patch.box]

    def _memory(self, name: str, held: Held | None, boxes: list[Box]) -> dict[str, Argument]:
        """The boxes are what remains of one when another is taken away."""
        held = held or Held(_NOTHING, ZERO, 0, (0, 0, 0), 1)
        holes = [outer := hull(boxes)] if boxes else []
        for box in boxes:
            holes = [rest for hole in holes for rest in without(hole, box)]
        arguments: dict[str, Argument] = {name: (held.entry, held.origin)}
        arguments |= {
            f"{name}_stride{axis}": fixed(stride // held.itemsize) for axis, stride in enumerate(held.strides)
        }
        return (
            arguments | _bounds(name, outer if boxes else _NOTHING) | _bounds(f"{name}_hole", hull(holes) or _NOTHING)
        )


def _bounds(area: str, box: Box) -> dict[str, Argument]:
    ends = [zip(bound_names(area, axis), (span.start, span.stop)) for axis, span in enumerate(box)]
    return {name: fixed(end) for pair in ends for name, end in pair}
