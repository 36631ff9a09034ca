"""Where boxes of arrays lie during a step, and the copies between those places. Every kind of step is built on this.

A pack copies parts of a shard into a message. A patch is a box in scratch memory, put together from the shard and
the messages that arrived, for a kernel that must find all of it in one strided array.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy

from ...comms.geometry.boxes import common, corner_of, dot, extents, moved, overlap, volume
from ...comms.geometry.layouts import Box
from ...comms.geometry.messages import Message
from ...comms.geometry.views import Shape
from ...kernels.body import SCRATCH, Access, Block, Body, contiguous_strides
from ...kernels.interpret import Interpreter
from ...kernels.launch import Task
from ...kernels.lower import Lowering, scratch_size
from ...kernels.table import Table
from .actions import Compute


class Held(NamedTuple):
    """Values on a dense box. The one at a point lies `origin + point . strides` bytes past an entry's address."""

    box: Box
    entry: int
    origin: int
    strides: Shape
    itemsize: int

    def on(self, box: Box) -> "Held":
        return self._replace(box=overlap(self.box, box))

    def moved(self, shift: Shape) -> "Held":
        return self._replace(box=moved(self.box, shift), origin=self.origin - dot(shift, self.strides))

    def offset(self, point: Sequence[int]) -> int:
        return self.origin + dot(point, self.strides)

    def access(self, box: Box) -> Access:
        """The box may have steps."""
        strides = tuple([stride * span.step // self.itemsize for stride, span in zip(self.strides, box)])
        return Access(self.entry, self.offset(corner_of(box)), strides)


def held(box: Box, entry: int, offset: int, itemsize: int, strides: Shape | None = None) -> Held:
    """A box whose first element lies at `offset`. It is packed, unless it has `strides`, which count elements."""
    steps = tuple([stride * itemsize for stride in strides or contiguous_strides(extents(box))])
    return Held(box, entry, offset - dot(corner_of(box), steps), steps, itemsize)


class StepBuilder:
    """Makes a `step`, to which a subclass adds its launches. `entries` has the table entry of each slot."""

    def __init__(
        self,
        lowering: Lowering | Interpreter,
        slots: Iterable[int],
        sends: Sequence[Message],
        receives: Sequence[Message],
        formats: Iterable[str],
    ) -> None:
        distinct = list(dict.fromkeys(slots))
        self.lowering, self.table = lowering, Table(len(distinct), len(sends), len(receives), formats)
        self.entries = dict(zip(distinct, self.table.slots))
        self.step = Compute(distinct, self.table)
        self.step.sends, self.step.receives = sends, receives

    def add_packs(self, shard_of: Callable[[int], Held]) -> None:
        """`shard_of` finds the source of a message's part."""
        for entry, message in zip(self.table.sends, self.step.sends):
            tasks: list[Task] = []
            for source, box, offset in message.parts:
                tasks += self._copy(box, shard_of(source), Access(entry, offset, contiguous_strides(extents(box))))
            self.step.packs.append(tasks)

    def arrived(self, source: int, itemsize: int) -> list[Held]:
        """The dense boxes of an array that the messages bring."""
        return [
            held(part.box, entry, part.offset, itemsize)
            for entry, message in zip(self.table.receives, self.step.receives)
            for part in message.parts
            if part.source == source and all([span.step == 1 for span in part.box])
        ]

    def reserve(self, nbytes: int) -> int:
        """Scratch memory. Returns its offset."""
        start = self.lowering.scratch_bytes
        self.step.scratch_bytes = self.lowering.scratch_bytes = start + scratch_size(nbytes)
        return start

    def patch(self, box: Box, itemsize: int, sources: Iterable[Held], tasks: list[Task]) -> Held:
        """Add the copies that fill it to `tasks`."""
        patch = held(box, SCRATCH, self.reserve(volume(box) * itemsize), itemsize)
        for source in sources:
            tasks += self.copy(source, patch)
        return patch

    def copy(self, source: Held, target: Held) -> list[Task]:
        """What the two boxes share."""
        box = common(source.box, target.box)
        return [] if box is None else self._copy(box, source, target.access(box))

    def _copy(self, box: Box, source: Held, target: Access) -> list[Task]:
        word = numpy.dtype("c16" if source.itemsize == 16 else f"u{source.itemsize}")  # one kernel for each size
        copy = Body((word, word), stores=((1, "x0"),))
        return self.lowering.tasks(copy, [Block(extents(box), (source.access(box), target))], guide=1)[0]
