"""What binding a block means on either kind of device: its table, its messages, and where each element lies.

+--+--------------+     A rank's home, with neighbours to the north and west. The interior depends on the rank's
|  rim            |     own shards alone, and runs while the halos travel. The rims are as thick as the halos
+--+--------------+     are deep.
|  |   interior   |
+--+--------------+
"""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ....comms.geometry.boxes import overlap, volume
from ....comms.geometry.layouts import Box, Layout
from ....comms.geometry.views import Shape
from ....kernels.body import SCRATCH, Access, contiguous_strides
from ....kernels.launch import Task, table_format
from ....kernels.lower import Lowering
from ...context import Context
from ..actions import Compute
from ..assemble import FIRST_SLOT_ENTRY, copy_tasks
from .block import Block, moves_of, written_by
from .boxes import AXES, corner_of, dot, extents_of, hull, images, meet, moved, spread, without
from .grid import Field
from .shares import Shares, in_base

_ALIGNMENT = 256


class Held(NamedTuple):
    """Values of a field on a box. Those at a point lie `origin + point . strides` bytes past a table's address."""

    box: Box
    entry: int
    origin: int
    strides: Shape

    def on(self, box: Box) -> "Held":
        return self._replace(box=overlap(self.box, box))

    def moved(self, shift: Shape) -> "Held":
        return Held(moved(self.box, shift), self.entry, self.origin - dot(shift, self.strides), self.strides)

    def access(self, box: Box, itemsize: int) -> Access:
        strides = tuple([stride // itemsize for stride in self.strides])
        return Access(self.entry, self.origin + dot(corner_of(box), self.strides), strides)


class Region(NamedTuple):
    """A box of a rank's duty, and the parts of it that each field takes as results."""

    box: Box
    results: dict[int, list[Box]]
    remote: bool  # whether it waits for the messages


def _held(field: Field, packed: Box, box: Box, entry: int, offset: int = 0) -> Held:
    """A box of the field, among elements of its base that lie `packed` at an offset from a table entry."""
    steps = [step * field.dtype.itemsize for step in contiguous_strides(extents_of(packed))]
    along = dict(zip(field.axes, steps))
    strides = tuple([along.get(axis, 0) for axis in AXES])
    first = dot(corner_of(in_base(field, box)), steps) - dot(corner_of(packed), steps)
    return Held(box, entry, offset + first - dot(corner_of(box), strides), strides)


class Binder:
    """Makes `action`. A subclass adds the launches, and may use `spares` slots past those of the block."""

    def __init__(self, state: Context, block: Block, layouts: Sequence[Layout]) -> None:
        self.state, self.block, self.moves = state, block, moves_of(block)
        self.shares = shares = Shares(block, layouts, state.rank, state.ranks)
        self.changed = written_by(block.stages)
        self.loaded = [move.writes[0].field for move in self.moves if move.stage is None and move.writes]
        self.lowering = Lowering(state.space.backend, False)
        self.spares = self._spares(len(layouts))
        used = [block.fields[field].slot for field in (*shares.inputs, *dict(block.results))]
        slots = list(dict.fromkeys([*used, *self.spares.values()]))
        self.entries = {slot: entry for entry, slot in enumerate(slots, FIRST_SLOT_ENTRY)}
        self.action = action = Compute(slots)
        action.sends, action.receives = ([p.message for p in parcels] for parcels in (shares.sends, shares.receives))
        self.first_constant = FIRST_SLOT_ENTRY + len(slots) + len(action.sends) + len(action.receives)
        constants = "".join([table_format(dtype) for stage in block.stages for dtype in stage.code.body.constants])
        action.table = struct.Struct(f"={'q' * self.first_constant}{constants}")
        action.constants = list(range(len(constants)))
        action.written = list({block.fields[field].slot for field in self.changed if field not in block.defines})
        made = [field for field, _ in block.results if field in block.defines]
        action.allocations = [(block.fields[field].slot, self.shard_bytes(field)) for field in made]
        action.packs = [self._pack(number) for number in range(len(action.sends))]

    def _spares(self, first: int) -> dict[int, int]:
        """A slot for each field whose new values go to another buffer than its old ones."""
        return {}

    def shard_bytes(self, field: int) -> int:
        packed = self.shares.packed(field, self.state.rank)
        return 0 if packed is None else volume(packed) * self.block.fields[field].dtype.itemsize

    def own(self, number: int) -> Held | None:
        """The field in this rank's shard."""
        field, rank = self.block.fields[number], self.state.rank
        packed, box = self.shares.packed(number, rank), self.shares.shard(number, rank)
        return None if packed is None or box is None else _held(field, packed, box, self.entries[field.slot])

    def _pack(self, number: int) -> list[Task]:
        tasks, (message, places) = list[Task](), self.shares.sends[number]
        for part, (field, box) in zip(message.parts, places):
            own, entry = self.own(field), FIRST_SLOT_ENTRY + len(self.entries) + number
            assert own is not None
            target = _held(self.block.fields[field], part.box, box, entry, part.offset)
            once = tuple([span if stride else span[:1] for span, stride in zip(box, target.strides)])
            tasks += self.copy(field, own.on(once), target)
        return tasks

    def copy(self, field: int, source: Held, target: Held) -> list[Task]:
        """All of the source."""
        size, box = self.block.fields[field].dtype.itemsize, source.box
        return copy_tasks(self.lowering, box, source.access(box, size), target.access(box, size), size)

    def reserve(self, nbytes: int) -> int:
        """Scratch memory."""
        start = self.action.scratch_bytes
        self.action.scratch_bytes += -(-nbytes // _ALIGNMENT) * _ALIGNMENT
        return start

    def patch(self, field: int, box: Box) -> Held:
        """Room in scratch memory for a box of the field."""
        size = self.block.fields[field].dtype.itemsize
        strides = tuple([step * size for step in contiguous_strides(extents_of(box))])
        return Held(box, SCRATCH, self.reserve(volume(box) * size) - dot(corner_of(box), strides), strides)

    def cone(self, field: int, box: Box) -> Box:
        """All of a field on which the results on a box depend."""
        return spread(box, self.shares.reach.fields[field])

    def _within(self, sources: list[Held], cone: Box) -> list[Held]:
        periods = self.block.periods
        return [held.moved(shift).on(cone) for held in sources for shift in images(held.box, periods, cone)]

    def at_hand(self, field: int, box: Box) -> list[Held]:
        """The old values in this rank's shard on which a box depends."""
        own = self.own(field)
        pieces = [own.on(read) for read in self.shares.inputs[field] if meet(own.box, read)] if own else []
        return self._within(pieces, self.cone(field, box))

    def received(self, field: int, box: Box) -> list[Held]:
        """The old values in messages on which a box depends."""
        first = FIRST_SLOT_ENTRY + len(self.entries) + len(self.shares.sends)
        pieces = [
            _held(self.block.fields[field], part.box, place, entry, part.offset)
            for entry, (message, places) in enumerate(self.shares.receives, first)
            for part, (number, place) in zip(message.parts, places)
            if number == field
        ]
        return self._within(pieces, self.cone(field, box))

    def regions(self, results: Mapping[int, Sequence[Box]]) -> list[Region]:
        """They cover this rank's part of the results."""
        home, abroad = self.shares.duty
        away = {field for fields in abroad.values() for field in fields}
        boxes = [(box, set(fields)) for box, fields in abroad.items()]
        if home is not None:
            interior = self._interior(home)
            boxes += [(box, set(results) - away) for box in (interior, *without(home, interior)) if all(box)]
        regions = []
        for box, fields in boxes:
            shards = {field: overlap(own.box, box) for field in results if field in fields and (own := self.own(field))}
            parts = {
                f: [overlap(shard, part) for part in results[f] if meet(shard, part)] for f, shard in shards.items()
            }
            if any(parts.values()):
                remote = any([self.received(field, box) for field in self.loaded])
                regions.append(Region(box, {field: found for field, found in parts.items() if found}, remote))
        return regions

    def _interior(self, home: Box) -> Box:
        """The home without the sides that depend on messages."""
        spans = list(home)
        pieces = [(field, held.box) for field in self.loaded for held in self.received(field, home)]
        for field, piece in sorted(pieces, key=lambda entry: -volume(entry[1])):
            shifts = self.shares.reach.fields[field]
            if all(spans) and meet(self.cone(field, tuple(spans)), piece):
                choices = [
                    (*spans[:axis], side, *spans[axis + 1 :])
                    for axis, (span, foreign, by) in enumerate(zip(spans, piece, shifts))
                    for side in (
                        range(foreign.stop - by.start, span.stop),
                        range(span.start, foreign.start - by.stop + 1),
                    )
                ]
                spans = list(max(choices, key=volume))
        return tuple(spans)

    def halo(self) -> Box:
        """The shifts from a result to all that is read or computed for it."""
        return hull([*self.shares.reach.fields.values(), *self.shares.reach.stages])
