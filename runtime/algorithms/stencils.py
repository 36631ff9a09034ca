"""Runs a hand-written kernel over global indices: the interior on the shards, the boundary on small patches.

A patch is one strided box with all that a slab of the boundary reads, put together from the rank's shard and the
halos. So the kernel indexes plain arrays, and is the same for both.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ...comms.geometry.boxes import boxes_of, common, extents, start_of, strides_of, volume
from ...comms.geometry.layouts import REPLICATED, Box, Layout, make_layout, seen_through
from ...comms.geometry.margins import grown, points_of, readers
from ...comms.geometry.messages import Demand, Flow, Message, aligned_size, plan, swaps
from ...comms.geometry.views import Shape, View
from ...kernels.body import SCRATCH, ZERO, Access, contiguous_strides
from ...kernels.launch import Argument, Launch, Task
from ...kernels.lower import Lowering
from ..context import context
from ..plan.actions import Compute
from ..plan.assemble import FIRST_SLOT_ENTRY, copy_tasks


class Field(NamedTuple):
    """A view of a base in `layout`: replicated, or `aligned` with the indices. `reach` is the halo's widths."""

    layout: Layout
    view: View
    itemsize: int
    reach: Shape


class _Stored(NamedTuple):
    """A box of a field in memory."""

    box: Box
    access: Access

    def at(self, corner: Sequence[int], itemsize: int) -> Access:
        entry, offset, strides = self.access
        distance = sum((index - span.start) * stride for index, span, stride in zip(corner, self.box, strides))
        return Access(entry, offset + distance * itemsize, strides)


@lru_cache(maxsize=256)
def aligned(home: Layout, indices: int, shape: Shape) -> Layout:
    """The layout of `shape` with the first cuts of `home`, and its other axes whole."""
    if home is REPLICATED or 0 in shape:
        return REPLICATED
    inner = [*(cuts[1:-1] for cuts in home.cuts[:indices]), *[()] * (len(shape) - indices)]
    cuts = [(0, *(min(cut, extent) for cut in points), extent) for points, extent in zip(inner, shape)]
    return make_layout(cuts, [*home.owners[:indices], *[(0,)] * (len(shape) - indices)], home.origin)


def _packed(entry: int, offset: int, box: Box) -> _Stored:
    return _Stored(box, Access(entry, offset, contiguous_strides(extents(box))))


class Stencil:
    """The table holds: zero, scratch, the fields, one spare buffer, the messages; `entries` counts these."""

    def __init__(self, points: Box, home: Layout, fields: Sequence[Field]) -> None:
        state = context()
        self._points, self._home, self._fields, self._rank = points, home, fields, state.rank
        self._lowering = Lowering(state.space.backend, False)
        self._layouts = [seen_through(f.layout, f.view) if f.view.size else REPLICATED for f in fields]
        self._haloed = [k for k, field in enumerate(fields) if any(field.reach) and self._layouts[k] is not REPLICATED]
        self._sends, self._receives = self._messages(sending=True), self._messages(sending=False)
        self.spare_entry = FIRST_SLOT_ENTRY + len(fields)
        self.entries = self.spare_entry + 1 + len(self._sends) + len(self._receives)
        self._shards = [self._shard(number) for number in range(len(fields))]

    def _messages(self, sending: bool) -> list[Message]:
        demands, rank = [], self._rank
        for number in self._haloed:
            _, view, itemsize, reach = self._fields[number]
            shards = boxes_of(self._layouts[number], view.shape)
            flow = Flow(shards, readers(self._points, self._home, reach, view.shape, shards[rank], rank), itemsize)
            remote = [(peer, box) for peer, box in swaps(flow, sending, rank, context().ranks) if peer != rank]
            demands.append(Demand(number, itemsize, view, remote))
        return plan(demands)

    def _shard(self, number: int) -> _Stored:
        (layout, view, itemsize, _), entry = self._fields[number], FIRST_SLOT_ENTRY + number
        box, shard = self._layouts[number].box(view.shape, self._rank), layout.box(view.base_shape, self._rank)
        if box is None or shard is None or not view.size:
            return _packed(entry, 0, (range(0),) * len(view.shape))
        return _Stored(box, Access(entry, start_of(view, box, shard) * itemsize, strides_of(view, shard)))

    def _copy(self, number: int, source: _Stored, target: _Stored) -> list[Task]:
        """The launches that copy what two boxes share."""
        if (box := common(source.box, target.box)) is None:
            return []
        corner, itemsize = [span.start for span in box], self._fields[number].itemsize
        return copy_tasks(self._lowering, box, source.at(corner, itemsize), target.at(corner, itemsize), itemsize)

    def _views(self, memories: list[_Stored]) -> list[Argument]:
        """The words of each field, as if all of it lay around the stored box."""
        arguments = []
        for (_, view, itemsize, _), stored in zip(self._fields, memories):
            entry, offset, strides = stored.at([0] * len(view.shape), itemsize)
            numbers = (*view.shape, *(stride * itemsize for stride in strides))
            arguments.append((entry, offset, *(word for number in numbers for word in (ZERO, number))))
        return arguments

    def step(self, launch: Callable[[Box, list[Argument]], Launch]) -> Compute:
        """`launch` is called for each box of points, in the order in which they run."""
        step = Compute(list(range(len(self._fields) + 1)))
        step.sends, step.receives = self._sends, self._receives
        for entry, message in enumerate(self._sends, self.spare_entry + 1):
            copies = (self._copy(k, self._shards[k], _packed(entry, offset, box)) for k, box, offset in message.parts)
            step.packs.append([task for tasks in copies for task in tasks])
        if (work := points_of(self._points, self._home, self._rank)) is not None:
            margins = [max(widths) for widths in zip(*(self._fields[k].reach for k in self._haloed))]
            interior = points_of(self._points, self._home, self._rank, margins) if self._receives else work
            if interior is not None:
                step.interior.append(launch(interior, self._views(self._shards)))
            for slab in [work] if interior is None else _around(interior, work):
                memories = [self._patch(step, k, slab) if k in self._haloed else s for k, s in enumerate(self._shards)]
                step.boundary.append(launch(slab, self._views(memories)))
        context().space.modules.load(task.kernel for task in step.tasks() if isinstance(task, Launch))
        return step

    def _patch(self, step: Compute, number: int, slab: Box) -> _Stored:
        _, view, itemsize, reach = self._fields[number]
        patch = _packed(SCRATCH, step.scratch_bytes, grown(slab, reach, view.shape))
        step.scratch_bytes += aligned_size(volume(patch.box) * itemsize)
        sources = [self._shards[number]]
        for entry, message in enumerate(self._receives, self.entries - len(self._receives)):
            sources += [_packed(entry, part.offset, part.box) for part in message.parts if part.source == number]
        step.boundary += [task for source in sources for task in self._copy(number, source, patch)]
        return patch


def _around(inner: Box, outer: Box) -> Iterator[Box]:
    """Disjoint slabs that cover the rest of `outer`."""
    for axis, (inside, outside) in enumerate(zip(inner, outer)):
        for span in (range(outside.start, inside.start), range(inside.stop, outside.stop)):
            if span:
                yield (*inner[:axis], span, *outer[axis + 1 :])
