"""Makes a group ready to run on this rank: its messages, its blocks and their launches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod

from ...comms.geometry import halos
from ...comms.geometry.boxes import corner_of, extents, position_within, strides_of, strides_within
from ...comms.geometry.halos import Halos
from ...comms.geometry.layouts import REPLICATED, Box, Layout
from ...comms.geometry.views import Shape, View
from ...kernels import upstream
from ...kernels.body import SCRATCH, ZERO, Access, Block, contiguous_strides
from ...kernels.operations import DType
from ...kernels.policy import Way
from ...kernels.stand_in import lowering_for
from ...kernels.table import table_format
from ..context import context
from ..nodes import Position, Read
from .actions import Piece
from .dataflow import Array, Dataflow, Donors, Signature, Total
from .patches import Held, StepBuilder, held


@dataclass
class Work:
    """What one kernel does, on points that have the shape of `views[0]` and are laid out as `layout`."""

    flow: Dataflow
    views: Sequence[View]
    layout: Layout
    reduced: Shape
    way: Way
    # Where each reduction's results go: a slot, and their place among the results that share it.
    targets: dict[int, tuple[int, int]] = field(default_factory=dict)
    contributes_everywhere: bool = False  # a rank without points still delivers the identity


def guide(flow: Dataflow, signature: Signature, views: Sequence[View]) -> int:
    """The access whose order in memory the loops follow: a map's first result, a reduction's largest operand."""
    if not signature.body.reductions:
        return signature.body.stores[0][0]
    if (read := leading_read(flow, views)) is None:
        return len(signature.accessed) if flow.defined else signature.body.reductions[0][0]
    return signature.accessed.index(read)


def leading_read(flow: Dataflow, views: Sequence[View]) -> Read | None:
    """Of those that the reductions need: what else shares their kernel must not change their order."""
    return max(flow.reduced_reads, key=lambda read: _distinct(views[read.view]), default=None)


def _distinct(view: View) -> int:
    return prod([extent for extent, stride in zip(view.shape, view.strides) if stride])


class Assembly(StepBuilder):
    """Only the `stored` definitions reach memory, and some take over the buffers of `donors`."""

    def __init__(
        self,
        group: Work,
        dtypes: Sequence[DType],
        layouts: Sequence[Layout | None],
        stored: frozenset[int] = frozenset(),
        donors: Donors = (),
    ) -> None:
        self._group, self._flow, self._dtypes, self._layouts = group, group.flow, dtypes, layouts
        state, signature, self._shape = context(), group.flow.signature(stored, donors), group.views[0].shape
        self._kept = [axis for axis in range(len(self._shape)) if axis not in group.reduced]
        self._serial = group.layout is REPLICATED and state.ranks > 1
        # Messages come from every recorded read, also from those that only dead results need.
        reads = [self._read(slot, group.views[view]) for slot, view in group.flow.reads]
        self._halos = Halos(reads, self._shape, group.layout, state.rank, state.ranks)
        slots = [array.slot for array in signature.arrays if type(array) is Read]
        slots += [group.targets[array.slot][0] for array in signature.arrays if type(array) is Total]
        slots += [part.source for message in self._halos.sends for part in message.parts]
        lowering = lowering_for(group.way, state.space, self._serial)
        formats = map(table_format, signature.body.constants)
        super().__init__(lowering, slots, self._halos.sends, self._halos.receives, formats)
        step, work = self.step, self._work()
        step.constants, step.written, step.donations = signature.constants, signature.written, list(donors)
        step.allocations, step.reduces = self._allocations(signature, work), bool(signature.body.reductions)
        sources = {read.source: read for read in reads}
        self.add_packs(lambda slot: self._shard(sources[slot]))
        if work is not None and (signature.body.stores or signature.body.reductions):
            self._add_kernels(signature, work)

    def _read(self, slot: int, view: View) -> halos.Read:
        layout = self._layouts[slot]
        assert layout is not None
        return halos.Read(slot, layout, view, self._dtypes[slot].itemsize)

    def _shard(self, read: halos.Read) -> Held:
        return held(read.layout.boxes[context().rank], self.entries[read.source], 0, read.itemsize)

    def _allocations(self, signature: Signature, work: Box | None) -> list[tuple[int, int]]:
        results = 0 if work is None else prod(len(work[axis]) for axis in self._kept)
        counts = dict.fromkeys(signature.allocated, prod(extents(work)))
        for slot, _ in self._group.targets.values():
            counts[slot] = counts.get(slot, 0) + results
        return [(slot, count * self._dtypes[slot].itemsize) for slot, count in counts.items()]

    def _work(self) -> Box | None:
        if self._halos.work is None and self._group.contributes_everywhere:
            return tuple(range(extent if axis in self._kept else 0) for axis, extent in enumerate(self._shape))
        return self._halos.work

    def _add_kernels(self, signature: Signature, work: Box) -> None:
        step, body, constants = self.step, signature.body, self.table.values
        placed = []
        for cell in self._halos.cells() or [work]:
            patching = len(step.boundary)
            accesses = [
                self._access(array, cell, work, number < len(signature.arrays))
                for number, array in enumerate(signature.accessed)
            ]
            if self._flow.defined:
                accesses.append(Access(ZERO, 0, contiguous_strides(extents(work))))
            remote = len(step.boundary) > patching or any([access.entry in self.table.receives for access in accesses])
            placed.append((remote, cell, accesses))
        placed.sort(key=lambda entry: entry[0])
        blocks, begun = [], set[Box]()
        for _, cell, accesses in placed:
            results = tuple(cell[axis] for axis in self._kept)
            blocks.append(Block(extents(cell), tuple(accesses), results not in begun))
            begun.add(results)
        if len(blocks) == 1 and not (step.sends or step.receives or step.boundary or self._serial):
            step.piece = partial(Piece, body, blocks[0], constants)
        lowered = None
        if upstream.ENABLED and self._group.way is Way.KERNEL:
            lowered = upstream.tasks(body, blocks, constants, not self._kept and not self._serial)
        if lowered is None:
            leading = guide(self._flow, signature, self._group.views)
            lowered = self.lowering.tasks(body, blocks, constants, self._group.reduced, leading)
        step.scratch_bytes = self.lowering.scratch_bytes
        for (remote, _, _), tasks in zip(placed, lowered):
            (step.boundary if remote else step.interior).extend(tasks)

    def _access(self, array: Array, cell: Box, work: Box, used: bool) -> Access:
        if isinstance(array, Position):
            return Access(ZERO, sum([weight * span.start for weight, span in zip(array.weights, cell)]), array.weights)
        if isinstance(array, Total):
            target, place = self._group.targets[array.slot]
            box = tuple([work[axis] for axis in self._kept])
            first = place * prod(map(len, box)) + position_within(box, [cell[axis].start for axis in self._kept])
            strides = dict(zip(self._kept, strides_within(box, [1] * len(box))))
            offset = first * self._dtypes[array.slot].itemsize
            return Access(self.entries[target], offset, tuple([strides.get(axis, 0) for axis in range(len(cell))]))
        read = self._read(array.slot, self._group.views[array.view])
        if not all(cell):
            return Access(ZERO, 0, contiguous_strides(read.view.shape))
        if (patch := self._halos.patch(read, cell)) is not None:
            return self._patched(read, cell, patch, used)
        message, offset, steps = self._halos.locate(read, cell)
        entry = self.entries.get(array.slot, ZERO) if message is None else self.table.receives[message]
        return Access(entry, offset, steps)

    def _patched(self, read: halos.Read, cell: Box, box: Box, used: bool) -> Access:
        """Windows straddle the cuts, so what they read there is first put together in scratch memory."""
        sources = self.arrived(read.source, read.itemsize) if used else []
        if used and context().rank in read.layout.boxes:
            sources.append(self._shard(read))
        patch = self.patch(box, read.itemsize, sources, self.step.boundary)
        corner = corner_of(halos.reach(read.view, tuple(span[:1] for span in cell)))
        return Access(SCRATCH, patch.offset(corner), strides_of(read.view, box))
