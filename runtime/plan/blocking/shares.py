"""A block on the ranks: who computes what, and the one exchange that brings each rank all that this depends on."""

from collections.abc import Sequence
from typing import NamedTuple

from ....comms.geometry.boxes import contains, hull, images, meet, moved, overlap, spread, volume, without
from ....comms.geometry.layouts import REPLICATED, Box, Layout
from ....comms.geometry.messages import Demand, Message, plan
from ....kernels.policy import BLOCK_OVERLAP
from .block import Block, overwritten_by, reach_of
from .grid import NOWHERE, Field, Refusal


class Duty(NamedTuple):
    """A rank computes the results on its `home`. Small ones that it must have from elsewhere lie `abroad`."""

    home: Box | None
    abroad: dict[Box, list[int]]

    def boxes(self) -> list[Box]:
        return [*([self.home] if self.home else []), *self.abroad]


class Parcel(NamedTuple):
    """A message, with the field and the place on the grid of each of its parts."""

    message: Message
    places: list[tuple[int, Box]]


def on_grid(field: Field, part: Box) -> Box | None:
    """Where a box of the field's base lies, if anywhere."""
    spans = list(field.box)
    for axis, first, span in zip(field.axes, field.first, part):
        if axis != NOWHERE:
            start = field.box[axis].start - first
            spans[axis] = range(span.start + start, span.stop + start)
        elif first not in span:
            return None
    box = overlap(tuple(spans), field.box)
    return box if all(box) else None


def in_base(field: Field, box: Box) -> Box:
    """The elements that give a box of the field its values."""
    spans = []
    for axis, first in zip(field.axes, field.first):
        start = first if axis == NOWHERE else first + box[axis].start - field.box[axis].start
        spans.append(range(start, start + (1 if axis == NOWHERE else len(box[axis]))))
    return tuple(spans)


class Shares:
    """`layouts` has that of each slot. Nothing here depends on which results are alive, so ranks agree on it.

    `inputs` are the boxes of each field whose values from before the block may be needed.
    """

    def __init__(self, block: Block, layouts: Sequence[Layout], rank: int, ranks: int) -> None:
        self._block, self._layouts, self._rank = block, layouts, rank
        self.reach, overwritten = reach_of(block.stages), overwritten_by(block.stages)
        self.inputs = {
            number: without(field.box, overwritten.get(number))
            for number, field in enumerate(block.fields)
            if number not in block.defines
        }
        self._alike: dict[object, list[int]] = {}  # the fields that change, by where their shards lie
        for number in dict.fromkeys([field for stage in block.stages for field, _ in stage.writes]):
            field = block.fields[number]
            place = layouts[field.slot], field._replace(slot=0), number in block.defines
            self._alike.setdefault(place, []).append(number)
        self._sweep = max([volume(stage.box) for stage in block.stages])
        self.duty = self._duty(rank)
        self.sends: list[Parcel] = []
        self.receives: list[Parcel] = []
        if any([layout is not REPLICATED for layout in layouts]):
            self._exchange([self._duty(peer) for peer in range(ranks)])

    def packed(self, field: int, rank: int) -> Box | None:
        """The box of the field's base that a rank holds."""
        return self._layouts[self._block.fields[field].slot].box(self._block.fields[field].shape, rank)

    def shard(self, number: int, rank: int) -> Box | None:
        field = self._block.fields[number]
        if self._layouts[field.slot] is REPLICATED:
            return field.box
        packed = self.packed(number, rank)
        return None if packed is None else on_grid(field, packed)

    def _is_large(self, number: int) -> bool:
        field = self._block.fields[number]
        return 4 * volume(field.box) > self._sweep or (field.whole and number not in self._block.defines)

    def _duty(self, rank: int) -> Duty:
        shards = [(alike, box) for alike in self._alike.values() if (box := self.shard(alike[0], rank)) is not None]
        large = [box for alike, box in shards if self._is_large(alike[0])]
        duty = Duty(hull(large) if large else None, {})
        for alike, box in shards:
            if duty.home is None or not contains(duty.home, box):
                duty.abroad.setdefault(box, []).extend(alike)
        return duty

    def _exchange(self, duties: list[Duty]) -> None:
        everything = hull([self._block.fields[alike[0]].box for alike in self._alike.values()])
        if sum([volume(duty.home) for duty in duties if duty.home]) > BLOCK_OVERLAP * volume(everything):
            raise Refusal("its arrays are sharded in different ways")
        peers = [peer for peer in range(len(duties)) if peer != self._rank]
        self.sends = self._parcels([(peer, self._rank, duties[peer]) for peer in peers])
        self.receives = self._parcels([(peer, peer, self.duty) for peer in peers])

    def _parcels(self, links: list[tuple[int, int, Duty]]) -> list[Parcel]:
        """Each link has a peer, the rank that holds the values, and the duty that needs them."""
        demands, places = [], dict[int, list[tuple[int, Box]]]()
        for number in self.inputs:
            field, swaps = self._block.fields[number], []
            for peer, holder, duty in links:
                for box in self._wanted(number, holder, duty):
                    swaps.append((peer, in_base(field, box)))
                    places.setdefault(peer, []).append((number, box))
            demands.append(Demand(field.slot, field.dtype.itemsize, field.shape, swaps))
        return [Parcel(message, places[message.peer]) for message in plan(demands)]

    def _wanted(self, field: int, holder: int, duty: Duty) -> list[Box]:
        """Disjoint boxes of the holder's shard, on which a rank's duty depends."""
        found: list[Box] = []
        if self._layouts[self._block.fields[field].slot] is REPLICATED or (shard := self.shard(field, holder)) is None:
            return found
        for box in duty.boxes():
            cone = spread(box, self.reach.fields[field])
            for shift in images(cone, self._block.periods, shard):
                near = overlap(moved(cone, shift), shard)
                fresh = [overlap(near, read) for read in self.inputs[field] if meet(near, read)]
                for earlier in found:
                    fresh = [rest for piece in fresh for rest in without(piece, earlier)]
                found += fresh
        return found
