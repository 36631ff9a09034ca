"""What binding a block means on either kind of device: its table, its messages, and where each element lies.

+--+--------------+     A rank's home, with neighbours to the north and west. The interior depends on the rank's
|  rim            |     own shards alone, and runs while the halos travel. The rims are as thick as the halos
+--+--------------+     are deep.
|  |   interior   |
+--+--------------+
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ....comms.geometry.boxes import (
    corner_of,
    hull,
    images,
    meet,
    overlap,
    spread,
    volume,
    without,
)
from ....comms.geometry.layouts import Box, Layout
from ....kernels.lower import Lowering
from ....kernels.table import table_format
from ...context import Context
from ..patches import Held, StepBuilder, held
from .block import Block, moves_of, written_by
from .grid import AXES, Field
from .shares import Shares, in_base


class Region(NamedTuple):
    """A box of a rank's duty, and the parts of it that each field takes as results."""

    box: Box
    results: dict[int, list[Box]]
    remote: bool  # whether it waits for the messages


def _on_grid(field: Field, part: Held, box: Box) -> Held:
    """A box of the field, among elements of its base."""
    along = dict(zip(field.axes, part.strides))
    strides = tuple([along.get(axis, 0) // part.itemsize for axis in AXES])
    return held(box, part.entry, part.offset(corner_of(in_base(field, box))), part.itemsize, strides)


class Binder(StepBuilder):
    """A subclass adds the launches, and may use `spares` slots past those of the block."""

    def __init__(self, state: Context, block: Block, layouts: Sequence[Layout]) -> None:
        self.state, self.block, self.moves = state, block, moves_of(block)
        self.shares = shares = Shares(block, layouts, state.rank, state.ranks)
        self.changed = written_by(block.stages)
        self.loaded = [move.writes[0].field for move in self.moves if move.stage is None and move.writes]
        self.spares = self._spares(len(layouts))
        used = {block.fields[field].slot: field for field in (*shares.inputs, *dict(block.results))}
        sends, receives = ([parcel.message for parcel in parcels] for parcels in (shares.sends, shares.receives))
        formats = [table_format(dtype) for stage in block.stages for dtype in stage.code.body.constants]
        super().__init__(Lowering(state.space.backend, False), [*used, *self.spares.values()], sends, receives, formats)
        self.first_constant = self.table.receives.stop
        self.step.constants = list(range(self.table.entries - self.first_constant))
        self.step.written = list({block.fields[field].slot for field in self.changed if field not in block.defines})
        made = [field for field, _ in block.results if field in block.defines]
        self.step.allocations = [(block.fields[field].slot, self.shard_bytes(field)) for field in made]
        self.add_packs(lambda slot: self._whole_shard(used[slot]))

    def _spares(self, first: int) -> dict[int, int]:
        """A slot for each field whose new values go to another buffer than its old ones."""
        return {}

    def shard_bytes(self, field: int) -> int:
        packed = self.shares.packed(field, self.state.rank)
        return 0 if packed is None else volume(packed) * self.block.fields[field].dtype.itemsize

    def _whole_shard(self, number: int) -> Held:
        field, packed = self.block.fields[number], self.shares.packed(number, self.state.rank)
        assert packed is not None
        return held(packed, self.entries[field.slot], 0, field.dtype.itemsize)

    def own(self, number: int) -> Held | None:
        """The field in this rank's shard."""
        box = self.shares.shard(number, self.state.rank)
        return None if box is None else _on_grid(self.block.fields[number], self._whole_shard(number), box)

    def cone(self, field: int, box: Box) -> Box:
        """All of a field on which the results on a box depend."""
        return spread(box, self.shares.reach.fields[field])

    def _within(self, sources: list[Held], cone: Box) -> list[Held]:
        periods = self.block.periods
        return [piece.moved(shift).on(cone) for piece in sources for shift in images(piece.box, periods, cone)]

    def at_hand(self, field: int, box: Box) -> list[Held]:
        """The old values in this rank's shard on which a box depends."""
        own = self.own(field)
        pieces = [own.on(read) for read in self.shares.inputs[field] if meet(own.box, read)] if own else []
        return self._within(pieces, self.cone(field, box))

    def received(self, number: int, box: Box) -> list[Held]:
        """The old values in messages on which a box depends."""
        field = self.block.fields[number]
        pieces = [
            _on_grid(field, held(part.box, entry, part.offset, field.dtype.itemsize), place)
            for entry, (message, places) in zip(self.table.receives, self.shares.receives)
            for part, (receiver, place) in zip(message.parts, places)
            if receiver == number
        ]
        return self._within(pieces, self.cone(number, box))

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
        pieces = [(field, piece.box) for field in self.loaded for piece in self.received(field, home)]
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
