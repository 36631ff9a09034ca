"""Runs a hand-written kernel over global indices: the interior on the shards, the boundary on small patches.

So the kernel indexes plain arrays, and is the same for both.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ...comms.geometry.boxes import boxes_of, start_of, strides_of, without
from ...comms.geometry.layouts import REPLICATED, Box, Layout, make_layout, seen_through
from ...comms.geometry.margins import grown, points_of, readers
from ...comms.geometry.messages import Demand, Flow, Message, plan, swaps
from ...comms.geometry.views import Shape, View
from ...kernels.launch import Launch, unloaded
from ...kernels.lower import Lowering
from ...kernels.table import Argument, fixed
from ..context import context
from ..plan.patches import Held, StepBuilder, held


class Field(NamedTuple):
    """A view of a base in `layout`: replicated, or `aligned` with the indices. `reach` is the halo's widths."""

    layout: Layout
    view: View
    itemsize: int
    reach: Shape


@lru_cache(maxsize=256)
def aligned(home: Layout, indices: int, shape: Shape) -> Layout:
    """The layout of `shape` with the first cuts of `home`, and its other axes whole."""
    if home is REPLICATED or 0 in shape:
        return REPLICATED
    inner = [*(cuts[1:-1] for cuts in home.cuts[:indices]), *[()] * (len(shape) - indices)]
    cuts = [(0, *(min(cut, extent) for cut in points), extent) for points, extent in zip(inner, shape)]
    return make_layout(cuts, [*home.owners[:indices], *[(0,)] * (len(shape) - indices)], home.origin)


class Stencil(StepBuilder):
    """Its slots are the fields and then one spare buffer. The kernel's numbers have these `formats`."""

    def __init__(self, points: Box, home: Layout, fields: Sequence[Field], formats: Iterable[str]) -> None:
        state = context()
        self._points, self._home, self._fields, self._rank = points, home, fields, state.rank
        self._layouts = [seen_through(f.layout, f.view) if f.view.size else REPLICATED for f in fields]
        self._haloed = [k for k, field in enumerate(fields) if any(field.reach) and self._layouts[k] is not REPLICATED]
        sends, receives = self._messages(sending=True), self._messages(sending=False)
        super().__init__(Lowering(state.space.backend, False), range(len(fields) + 1), sends, receives, formats)
        self._shards = [self._shard(number) for number in range(len(fields))]
        self.add_packs(self._shards.__getitem__)

    def _messages(self, sending: bool) -> list[Message]:
        demands, rank = [], self._rank
        for number in self._haloed:
            _, view, itemsize, reach = self._fields[number]
            shards = boxes_of(self._layouts[number], view.shape)
            flow = Flow(shards, readers(self._points, self._home, reach, view.shape, shards[rank], rank), itemsize)
            remote = [(peer, box) for peer, box in swaps(flow, sending, rank, context().ranks) if peer != rank]
            demands.append(Demand(number, itemsize, view, remote))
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
            margins = [max(widths) for widths in zip(*(self._fields[k].reach for k in self._haloed))]
            interior = points_of(self._points, self._home, self._rank, margins) if step.receives else work
            if interior is not None:
                step.interior.append(launch(interior, self._views(self._shards)))
            for slab in without(work, interior):
                memories = [self._patched(k, slab) if k in self._haloed else s for k, s in enumerate(self._shards)]
                step.boundary.append(launch(slab, self._views(memories)))
        context().space.modules.load(unloaded(step.tasks()))

    def _patched(self, number: int, slab: Box) -> Held:
        _, view, itemsize, reach = self._fields[number]
        sources = [self._shards[number], *self.arrived(number, itemsize)]
        return self.patch(grown(slab, reach, view.shape), itemsize, sources, self.step.boundary)

    def _views(self, memories: list[Held]) -> list[Argument]:
        """The words of each field, as if all of it lay around the box that is held."""
        return [
            (memory.entry, memory.origin, *fixed(*field.view.shape, *memory.strides))
            for field, memory in zip(self._fields, memories)
        ]
