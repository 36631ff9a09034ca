"""A block on a GPU. Warps overlap by the halo, so a field whose old values are read gets its results in a spare buffer.

What a rim needs of the shard and of the messages is first put together in a patch, so that one kernel serves all.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

from ....comms.geometry.boxes import overlap
from ....comms.geometry.layouts import Box, Layout
from ....kernels.body import ZERO
from ....kernels.emit.warps import Pipeline, Warp, bound_names, emit
from ....kernels.emit.writer import ceil_divide
from ....kernels.launch import Argument, Launch, Task, table_format
from ....kernels.translate import Source, Translation, translate
from ...context import Context
from .binding import Binder, Held, Region
from .block import Block
from .boxes import extents_of, hull, meet, without
from .pipeline import lower, warp_for

_NOTHING: Box = (range(0),) * 3
_ENOUGH_WARPS = 1 << 14
_SHORTEST_WALK = 8  # halos


@lru_cache(maxsize=256)
def _translated(pipeline: Pipeline, warp: Warp) -> Translation:
    operators = [operator for update in pipeline.updates for operator, _ in update.body.steps]
    return translate(Source(emit(pipeline, warp), namespace={f.__name__: f for op in operators for f in op.functions}))


def walk_length(warp: Warp, extents: Sequence[int]) -> int:
    """The planes of which one warp stores the results."""
    across = ceil_divide(extents[1], warp.height) * ceil_divide(extents[2], warp.width)
    length = max(extents[0] * across // _ENOUGH_WARPS, _SHORTEST_WALK * len(warp.halo[0]))
    return ceil_divide(extents[0], ceil_divide(extents[0], length))


class Warps(Binder):
    def __init__(self, state: Context, block: Block, layouts: Sequence[Layout]) -> None:
        self.lowered = lower(block)
        self.warp = warp_for(block, self.lowered.pipeline)
        super().__init__(state, block, layouts)
        results = dict(block.results)
        for field, spare in self.spares.items():
            self.action.allocations.append((spare, self.shard_bytes(field)))
            if (own := self.own(field)) is not None:
                for unchanged in without(own.box, hull(results[field])):
                    self.action.interior += self.copy(field, own.on(unchanged), self._target(field, own))
        for region in self.regions(results):
            (self.action.boundary if region.remote else self.action.interior).extend(self._tasks(region))

    def _spares(self, first: int) -> dict[int, int]:
        read = {field: self.shares.inputs[field] for field in self.lowered.loaded}
        clashing = [
            f for f, boxes in self.block.results if boxes and any(meet(hull(boxes), b) for b in read.get(f, ()))
        ]
        return {field: spare for spare, field in enumerate(clashing, first)}

    def _target(self, field: int, own: Held) -> Held:
        return own._replace(entry=self.entries[self.spares[field]]) if field in self.spares else own

    def _tasks(self, region: Region) -> list[Task]:
        lowered, warp, extents = self.lowered, self.warp, extents_of(region.box)
        length = walk_length(warp, extents)
        counts = list(map(ceil_divide, extents, (length, warp.height, warp.width)))
        numbers = {"tiles1": counts[1], "tiles2": counts[2], "length": length, "end": region.box[0].stop}
        numbers |= {f"corner{axis}": span.start for axis, span in enumerate(region.box)} | {"patched": region.remote}
        numbers |= {f"period{axis}": period for axis, period in enumerate(self.block.periods)}
        arguments: dict[str, Argument] = {name: (ZERO, int(number)) for name, number in numbers.items()}
        tasks: list[Task] = []
        for number, field in enumerate(lowered.loaded):
            held, boxes = self._patched(field, region.box, tasks) if region.remote else self._in_shard(field)
            arguments |= self._memory(f"source{number}", field, held, boxes)
        for number, field in enumerate(lowered.stored):
            own = self.own(field)
            target = own and self._target(field, own)
            arguments |= self._memory(f"target{number}", field, target, region.results.get(field, []))
        for number, box in enumerate(lowered.boxes):
            arguments |= _bounds(f"box{number}", box)
        for number, stage in enumerate(lowered.stages):
            entry = self.first_constant + stage.code.constants
            for position, dtype in enumerate(stage.code.body.constants):
                arguments[f"constant{number}_{position}"] = entry, 0
                entry += len(table_format(dtype))
        return [*tasks, Launch(_translated(lowered.pipeline, warp), prod(counts) * warp.lanes, arguments)]

    def _in_shard(self, field: int) -> tuple[Held | None, list[Box]]:
        own = self.own(field)
        return own, [overlap(own.box, box) for box in self.shares.inputs[field] if meet(own.box, box)] if own else []

    def _patched(self, field: int, box: Box, tasks: list[Task]) -> tuple[Held | None, list[Box]]:
        pieces = [*self.at_hand(field, box), *self.received(field, box)]
        if not pieces:
            return None, []
        patch = self.patch(field, hull([piece.box for piece in pieces]))
        tasks += [task for piece in pieces for task in self.copy(field, piece, patch)]
        return patch, [patch.box]

    def _memory(self, name: str, field: int, held: Held | None, boxes: list[Box]) -> dict[str, Argument]:
        """The boxes are what remains of one when another is taken away."""
        held, size = held or Held(_NOTHING, ZERO, 0, (0, 0, 0)), self.block.fields[field].dtype.itemsize
        holes = [outer := hull(boxes)] if boxes else []
        for box in boxes:
            holes = [rest for hole in holes for rest in without(hole, box)]
        arguments: dict[str, Argument] = {name: (held.entry, held.origin)}
        arguments |= {f"{name}_stride{axis}": (ZERO, stride // size) for axis, stride in enumerate(held.strides)}
        return (
            arguments | _bounds(name, outer if boxes else _NOTHING) | _bounds(f"{name}_hole", hull(holes) or _NOTHING)
        )


def _bounds(area: str, box: Box) -> dict[str, Argument]:
    ends = [zip(bound_names(area, axis), (span.start, span.stop)) for axis, span in enumerate(box)]
    return {name: (ZERO, end) for pair in ends for name, end in pair}
