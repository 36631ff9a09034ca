"""Runs a hand-written kernel over global indices: the interior on the shards, the boundary on small patches.

So the kernel indexes plain arrays, and is the same for both.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...comms.geometry.boxes import common, extents, images, start_of, strides_of, volume, without
from ...comms.geometry.layouts import REPLICATED, Box, Layout, seen_through
from ...comms.geometry.messages import Demand, Message, plan
from ...comms.geometry.reaches import Reach, aligned, points_of
from ...comms.geometry.views import View, whole
from ...kernels.budgets import plans
from ...kernels.launch import Launch, unloaded
from ...kernels.lower import Lowering
from ...kernels.spaces.memory import Buffer
from ...kernels.table import Argument, fixed
from ...kernels.ties import Ties
from ..context import context
from ..graph import record
from ..graph.bases import Viewed
from ..plan.actions import Compute
from ..plan.patches import Held, StepBuilder, held
from .scratch import Local, address, scratch


class Field(NamedTuple):
    """A view of a base in `layout`: replicated, or aligned with the points by its `ties`."""

    layout: Layout
    view: View
    itemsize: int
    ties: Ties

    @property
    def reach(self) -> Reach:
        return Reach(self.view.shape, self.ties)


class Stencil(StepBuilder):
    """Its slots are the fields and then so many `further` buffers. The kernel's numbers have these `formats`."""

    def __init__(
        self, points: Box, home: Layout, fields: Sequence[Field], further: int, formats: Iterable[str]
    ) -> None:
        state = context()
        self._points, self._home, self._fields, self._rank = points, home, fields, state.rank
        self._layouts = [seen_through(f.layout, f.view) if f.view.size else REPLICATED for f in fields]
        self._haloed = [k for k in range(len(fields)) if self._needs_patches(k)]
        sends, receives = self._messages(sending=True), self._messages(sending=False)
        super().__init__(Lowering(state.space.backend, False), range(len(fields) + further), sends, receives, formats)
        self._shards = [self._shard(number) for number in range(len(fields))]
        self.add_packs(self._shards.__getitem__)

    def _needs_patches(self, number: int) -> bool:
        field, sharded = self._fields[number], self._layouts[number] is not REPLICATED
        return field.view.size > 0 and any(tie.has_halo if sharded else tie.wraps for tie in field.ties)

    def _messages(self, sending: bool) -> list[Message]:
        demands = []
        for number in self._haloed:
            field, layout = self._fields[number], self._layouts[number]
            if layout is not REPLICATED:
                swaps = field.reach.swaps(self._points, self._home, layout, self._rank, sending)
                demands.append(Demand(number, field.itemsize, field.view, swaps))
        return plan(demands)

    def _shard(self, number: int) -> Held:
        (layout, view, itemsize, _), entry = self._fields[number], self.entries[number]
        box, shard = self._layouts[number].box(view.shape, self._rank), layout.box(view.base_shape, self._rank)
        if box is None or shard is None or not view.size:
            return held((range(0),) * len(view.shape), entry, 0, itemsize)
        return held(box, entry, start_of(view, box, shard) * itemsize, itemsize, strides_of(view, shard))

    def add_launches(self, launch: Callable[[Box, list[Argument]], Launch]) -> None:
        """`launch` is called for each box of points, in the order in which they run."""
        step = self.step
        if (work := points_of(self._points, self._home, self._rank)) is not None:
            interior: Box | None = work
            for number in self._haloed:
                shard = self._shards[number].box
                interior = common(interior, self._fields[number].reach.confined_to(work, shard) if all(shard) else None)
            if interior is not None:
                step.interior.append(launch(interior, self._views(self._shards)))
            for slab in without(work, interior):
                memories = [self._patched(k, slab) if k in self._haloed else s for k, s in enumerate(self._shards)]
                step.boundary.append(launch(slab, self._views(memories)))
        context().space.modules.load(unloaded(step.tasks()))

    def add_copy(self, number: int, slot: int) -> None:
        """In place of launches: copy all that this rank's points may read of a field, packed."""
        if (work := points_of(self._points, self._home, self._rank)) is not None:
            field = self._fields[number]
            target = held(field.reach.read_by(work), self.entries[slot], 0, field.itemsize)
            self.step.boundary += [
                task for part in self._sources(number, target.box) for task in self.copy(part, target)
            ]
        context().space.modules.load(unloaded(self.step.tasks()))

    def _sources(self, number: int, wanted: Box) -> list[Held]:
        field = self._fields[number]
        parts = [part for part in (self._shards[number], *self.arrived(number, field.itemsize)) if all(part.box)]
        return [part.moved(shift) for part in parts for shift in images(part.box, field.reach.periods, wanted)]

    def _patched(self, number: int, slab: Box) -> Held:
        field = self._fields[number]
        wanted = field.reach.read_by(slab)
        return self.patch(wanted, field.itemsize, self._sources(number, wanted), self.step.boundary)

    def _views(self, memories: list[Held]) -> list[Argument]:
        """The words of each field, as if all of it lay around the box that is held."""
        return [
            (memory.entry, memory.origin, *fixed(*field.view.shape, *memory.strides))
            for field, memory in zip(self._fields, memories)
        ]


_copies: dict[object, Compute] = {}


def copy_with_margin(array: Viewed, home: Layout, ties: Ties) -> tuple[Local, Box]:
    """Collective: what the points of a rank may read of a computed array, with its box."""
    state, (base, view), wanted = context(), array, aligned(home, ties, array[1].shape)
    assert base.layout is not None
    if base.layout is not REPLICATED and (view.tangled or seen_through(base.layout, view) is not wanted):
        base, view = record.laid_out(base, view, wanted), whole(view.shape)
    assert base.layout is not None
    field = Field(base.layout, view, base.dtype.itemsize, ties)
    points = tuple(range(view.shape[tie.axis]) for tie in ties)
    if (step := _copies.get((home, field))) is None:
        stencil = Stencil(points, home, [field], 1, ())
        stencil.add_copy(0, 1)
        step = plans.keep(_copies, (home, field), stencil.step, 8000)
    work = points_of(points, home, state.rank)
    box = (range(0),) * len(view.shape) if work is None else field.reach.read_by(work)
    copy = scratch(volume(box), base.dtype)
    step.run(state, [base.buffer, Buffer(address(copy), copy.nbytes, copy)], (), ())
    return copy.reshape(extents(box)), box
