"""Makes a group ready to run on this rank: its messages, its blocks and their launches."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod

import numpy

from ...comms.geometry import halos
from ...comms.geometry.boxes import overlap, position_within, strides_of, strides_within
from ...comms.geometry.halos import Halos
from ...comms.geometry.layouts import REPLICATED, Box, Layout
from ...comms.geometry.messages import Message
from ...comms.geometry.views import Shape, View, whole
from ...kernels import upstream
from ...kernels.body import SCRATCH, ZERO, Access, Block, Body, contiguous_strides
from ...kernels.interpret import Interpreter
from ...kernels.launch import Task, table_format
from ...kernels.lower import Lowering
from ...kernels.operations import DType
from ..context import context
from ..nodes import Position, Read
from .actions import Compute, Piece
from .dataflow import Array, Dataflow, Donors, Signature, Total

FIRST_SLOT_ENTRY = 2
_PATCH_ALIGNMENT = 256


@dataclass
class Work:
    """What one kernel does, on points that have the shape of `views[0]` and are laid out as `layout`."""

    flow: Dataflow
    views: Sequence[View]
    layout: Layout
    reduced: Shape
    interpreted: bool
    # Where each reduction's results go: a slot, and their place among the results that share it.
    targets: dict[int, tuple[int, int]] = field(default_factory=dict)
    contributes_everywhere: bool = False  # a rank without points still delivers the identity


def lay_out_table(step: Compute, signature: Signature) -> list[int]:
    """Give a step with slots and messages its table, and return the entry of each constant."""
    table = "q" * (FIRST_SLOT_ENTRY + len(step.slots) + len(step.sends) + len(step.receives))
    entries = []
    for position, dtype in zip(signature.constants, signature.body.constants):
        entries.append(len(table))
        table += table_format(dtype)
        step.constants += range(position, position + len(table_format(dtype)))
    step.table = struct.Struct(f"={table}")
    return entries


def guide(flow: Dataflow, body: Body, arrays: list[Array], views: Sequence[View]) -> int:
    """The access whose order in memory the loops follow: a map's first result, a reduction's largest operand."""
    if not body.reductions:
        return body.stores[0][0]
    if not flow.reads:
        return len(arrays) if flow.defined else body.reductions[0][0]
    return arrays.index(max(flow.reads, key=lambda read: _distinct(views[read.view])))


def _distinct(view: View) -> int:
    return prod([extent for extent, stride in zip(view.shape, view.strides) if stride])


class Assembly:
    def __init__(self, group: Work, dtypes: Sequence[DType], layouts: Sequence[Layout | None]) -> None:
        self._group, self._flow, self._dtypes, self._layouts = group, group.flow, dtypes, layouts
        state, self._shape = context(), group.views[0].shape
        self._state = state
        # Messages come from every recorded read, also from those that only dead results need.
        reads = [self._read(slot, group.views[view]) for slot, view in group.flow.reads]
        self._halos = Halos(reads, self._shape, group.layout, state.rank, state.ranks)
        serial = self._serial = group.layout is REPLICATED and state.ranks > 1
        self._lowering = Interpreter(state.space) if group.interpreted else Lowering(state.space.backend, serial)
        self._entries: dict[int, int] = {}
        self._patching: list[Task] = []
        self._kept = [axis for axis in range(len(self._shape)) if axis not in group.reduced]

    def _read(self, slot: int, view: View) -> halos.Read:
        layout = self._layouts[slot]
        assert layout is not None
        return halos.Read(slot, layout, view, self._dtypes[slot].itemsize)

    def step(self, stored: frozenset[int], donors: Donors) -> Compute:
        group, sends, signature = self._group, self._halos.sends, self._flow.signature(stored, donors)
        slots = [array.slot for array in signature.arrays if type(array) is Read]
        slots += [group.targets[array.slot][0] for array in signature.arrays if type(array) is Total]
        slots += [part.source for message in sends for part in message.parts]
        self._entries = {slot: entry for entry, slot in enumerate(dict.fromkeys(slots), FIRST_SLOT_ENTRY)}
        step = Compute(list(self._entries))
        step.sends, step.receives = sends, self._halos.receives
        step.reduces = bool(signature.body.reductions)
        constants = lay_out_table(step, signature)
        step.packs = [self._pack(number, message) for number, message in enumerate(sends)]
        if signature.body.stores or signature.body.reductions:
            self._add_kernels(step, signature.body, signature.arrays, constants)
        step.scratch_bytes = self._lowering.scratch_bytes
        self._add_memory(step, stored, dict(donors))
        return step

    def _add_memory(self, step: Compute, stored: frozenset[int], donors: dict[int, int]) -> None:
        group, flow = self._group, self._flow
        work = self._work()
        points = 0 if work is None else prod(map(len, work))
        results = 0 if work is None else prod(len(work[axis]) for axis in self._kept)
        counts = {slot: points for slot in flow.defined if slot in stored and slot not in donors}
        for slot, _ in group.targets.values():
            counts[slot] = counts.get(slot, 0) + results
        step.allocations = [(slot, count * self._dtypes[slot].itemsize) for slot, count in counts.items()]
        step.donations = list(donors.items())
        step.written = [*{slot for slot, _ in flow.outputs if slot not in flow.defined}, *donors]

    def _work(self) -> Box | None:
        if self._halos.work is None and self._group.contributes_everywhere:
            return tuple(range(extent if axis in self._kept else 0) for axis, extent in enumerate(self._shape))
        return self._halos.work

    def _add_kernels(self, step: Compute, body: Body, arrays: list[Array], constants: list[int]) -> None:
        work = self._work()
        if work is None:
            return
        # The order of a sum must not depend on which results are alive, so every access has a say in the loops.
        everything = [*arrays, *(array for array in self._flow.loads if array not in arrays)]
        first_receive = FIRST_SLOT_ENTRY + len(self._entries) + len(self._halos.sends)
        placed = []
        for cell in self._halos.cells() or [work]:
            patches = len(self._patching)
            accesses = [
                self._access(array, cell, work, first_receive, number < len(arrays))
                for number, array in enumerate(everything)
            ]
            if self._flow.defined:
                accesses.append(Access(ZERO, 0, contiguous_strides(tuple(map(len, work)))))
            remote = len(self._patching) > patches or any([access.entry >= first_receive for access in accesses])
            placed.append((remote, cell, accesses))
        placed.sort(key=lambda entry: entry[0])
        blocks, begun = [], set[Box]()
        for _, cell, accesses in placed:
            results = tuple(cell[axis] for axis in self._kept)
            blocks.append(Block(tuple(map(len, cell)), tuple(accesses), results not in begun))
            begun.add(results)
        if len(blocks) == 1 and not (step.sends or step.receives or self._patching or self._serial):
            step.piece = partial(Piece, body, blocks[0], constants)
        lowered = None
        if upstream.ENABLED and not self._group.interpreted:
            lowered = upstream.tasks(body, blocks, constants, not self._kept and not self._serial)
        if lowered is None:
            leading = guide(self._flow, body, everything, self._group.views)
            lowered = self._lowering.tasks(body, blocks, constants, self._group.reduced, leading)
        step.boundary += self._patching
        for (remote, _, _), tasks in zip(placed, lowered):
            (step.boundary if remote else step.interior).extend(tasks)

    def _access(self, array: Array, cell: Box, work: Box, first_receive: int, used: bool) -> Access:
        if isinstance(array, Position):
            return Access(ZERO, sum([weight * span.start for weight, span in zip(array.weights, cell)]), array.weights)
        if isinstance(array, Total):
            target, place = self._group.targets[array.slot]
            box = tuple([work[axis] for axis in self._kept])
            first = place * prod(map(len, box)) + position_within(box, [cell[axis].start for axis in self._kept])
            strides = dict(zip(self._kept, strides_within(box, [1] * len(box))))
            offset = first * self._dtypes[array.slot].itemsize
            return Access(self._entries[target], offset, tuple([strides.get(axis, 0) for axis in range(len(cell))]))
        read = self._read(array.slot, self._group.views[array.view])
        if not all(cell):
            return Access(ZERO, 0, contiguous_strides(read.view.shape))
        if (patch := self._halos.patch(read, cell)) is not None:
            return self._patched(read, cell, patch, first_receive, used)
        message, offset, steps = self._halos.locate(read, cell)
        entry = self._entries.get(array.slot, ZERO) if message is None else first_receive + message
        return Access(entry, offset, steps)

    def _patched(self, read: halos.Read, cell: Box, patch: Box, first_receive: int, used: bool) -> Access:
        """Windows straddle the cuts, so what they read there is first put together in scratch memory."""
        start, size = self._lowering.scratch_bytes, read.itemsize
        self._lowering.scratch_bytes += -(-prod(map(len, patch)) * size // _PATCH_ALIGNMENT) * _PATCH_ALIGNMENT
        sources = [
            (entry, part.offset, part.box)
            for entry, message in enumerate(self._halos.receives, first_receive)
            for part in message.parts
            if part.source == read.source and all(span.step == 1 for span in part.box)
        ]
        if used and (shard := read.layout.boxes.get(self._state.rank)) is not None:
            sources.append((self._entries[read.source], 0, shard))
        for entry, offset, box in sources:
            if used and all(shared := overlap(box, patch)):
                origin, target = _within(entry, offset, box, shared, size), _within(SCRATCH, start, patch, shared, size)
                self._patching += copy_tasks(self._lowering, shared, origin, target, size)
        corner = [span.start for span in halos.reach(read.view, tuple(span[:1] for span in cell))]
        return Access(SCRATCH, start + position_within(patch, corner) * size, strides_of(read.view, patch))

    def _pack(self, number: int, message: Message) -> list[Task]:
        tasks: list[Task] = []
        shapes = {slot: self._group.views[view].base_shape for slot, view in self._flow.reads}
        for source, box, offset in message.parts:
            read = self._read(source, whole(shapes[source]))
            origin = _within(self._entries[source], 0, read.layout.boxes[self._state.rank], box, read.itemsize)
            target = Access(FIRST_SLOT_ENTRY + len(self._entries) + number, offset, contiguous_strides(_shape(box)))
            tasks += copy_tasks(self._lowering, box, origin, target, read.itemsize)
        return tasks


def copy_tasks(lowering: Lowering | Interpreter, box: Box, origin: Access, target: Access, itemsize: int) -> list[Task]:
    word = numpy.dtype("c16" if itemsize == 16 else f"u{itemsize}")  # dtypes of one size share a kernel
    copy = Body((word, word), stores=((1, "x0"),))
    return lowering.tasks(copy, [Block(_shape(box), (origin, target))], guide=1)[0]


def _shape(box: Box) -> Shape:
    return tuple(map(len, box))


def _within(entry: int, offset: int, packed: Box, box: Box, itemsize: int) -> Access:
    """A box inside another that lies packed at an offset from a table entry."""
    first = position_within(packed, [span.start for span in box])
    return Access(entry, offset + first * itemsize, strides_within(packed, [span.step for span in box]))
