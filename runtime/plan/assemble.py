"""Makes a group ready to run on this rank: its messages, its blocks and their launches."""

import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy

from ...comms.geometry.halos import Halos, Message, Read, position_within, strides_within
from ...comms.geometry.layouts import REPLICATED, Box, Layout
from ...comms.geometry.views import Shape, whole
from ...kernels import upstream
from ...kernels.body import ZERO, Access, Block, Body, contiguous_strides
from ...kernels.interpret import Interpreter
from ...kernels.launch import Task, table_format
from ...kernels.lower import Lowering
from ...kernels.operations import DType
from ..context import context
from ..nodes import INDEX, REDUCE, Op
from .dataflow import Array, Dataflow
from .steps import Compute

_FIRST_SLOT_ENTRY = 2


@dataclass
class Group:
    """Operations that run as one kernel over points laid out as `layout`."""

    ops: list[Op]
    layout: Layout
    numbers: list[int] = field(default_factory=list)
    interpreted: bool = False
    # Where each reduction's results go: a slot, and their place among the results that share it.
    targets: dict[int, tuple[int, int]] = field(default_factory=dict)
    contributes_everywhere: bool = False  # a rank without points still delivers the identity

    @property
    def shape(self) -> Shape:
        return self.ops[0].view.shape

    @property
    def reduced(self) -> Shape:
        return next((op.detail for op in self.ops if op.kind == REDUCE), ())


class Assembly:
    def __init__(self, group: Group, flow: Dataflow, dtypes: Sequence[DType], layouts: Sequence[Layout | None]) -> None:
        self._group, self._flow, self._dtypes, self._layouts = group, flow, dtypes, layouts
        state = self._state = context()
        # Messages come from every recorded read, also from those that only dead results need.
        reads = [self._read(array) for array in flow.loads if array[0] != INDEX]
        self._halos = Halos(reads, group.shape, group.layout, state.rank, state.ranks)
        serial = self._serial = group.layout is REPLICATED and state.ranks > 1
        self._lowering = Interpreter(state.space) if group.interpreted else Lowering(state.space.backend, serial)
        self._entries: dict[int, int] = {}
        self._kept = [axis for axis in range(len(group.shape)) if axis not in group.reduced]

    def _read(self, array: Array) -> Read:
        slot, view = array
        layout = self._layouts[slot]
        assert layout is not None
        return Read(slot, layout, view, self._dtypes[slot].itemsize)

    def step(self, stored: Collection[int], donors: Mapping[int, int]) -> Compute:
        group, halos = self._group, self._halos
        body, arrays, positions = self._flow.body(stored, donors)
        slots = [group.targets[slot][0] if view is None else slot for slot, view in arrays if slot != INDEX]
        slots += [part.source for message in halos.sends for part in message.parts]
        self._entries = {slot: entry for entry, slot in enumerate(dict.fromkeys(slots), _FIRST_SLOT_ENTRY)}
        step = Compute(ops=group.numbers, slots=list(self._entries), sends=halos.sends, receives=halos.receives)
        step.reduces = bool(body.reductions)
        table = "q" * (_FIRST_SLOT_ENTRY + len(step.slots) + len(halos.sends) + len(halos.receives))
        constants = []
        for position, dtype in zip(positions, body.constants):
            constants.append(len(table))
            table += table_format(dtype)
            step.constants += range(position, position + len(table_format(dtype)))
        step.table = struct.Struct(f"={table}")
        step.packs = [self._pack(number, message) for number, message in enumerate(halos.sends)]
        if body.stores or body.reductions:
            self._add_kernels(step, body, arrays, constants)
        step.scratch_bytes = self._lowering.scratch_bytes
        self._add_memory(step, stored, donors)
        return step

    def _add_memory(self, step: Compute, stored: Collection[int], donors: Mapping[int, int]) -> None:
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
            return tuple(range(extent if axis in self._kept else 0) for axis, extent in enumerate(self._group.shape))
        return self._halos.work

    def _add_kernels(self, step: Compute, body: Body, arrays: list[Array], constants: list[int]) -> None:
        work = self._work()
        if work is None:
            return
        # The order of a sum must not depend on which results are alive, so every access has a say in the loops.
        everything = [*arrays, *(array for array in self._flow.loads if array not in arrays)]
        first_receive = _FIRST_SLOT_ENTRY + len(self._entries) + len(self._halos.sends)
        placed = []
        for cell in self._halos.cells() or [work]:
            accesses = [self._access(array, cell, work, first_receive) for array in everything]
            if self._flow.defined:
                accesses.append(Access(ZERO, 0, contiguous_strides(tuple(map(len, work)))))
            placed.append((any(access.entry >= first_receive for access in accesses), cell, accesses))
        placed.sort(key=lambda entry: entry[0])
        blocks, begun = [], set[Box]()
        for _, cell, accesses in placed:
            results = tuple(cell[axis] for axis in self._kept)
            blocks.append(Block(tuple(map(len, cell)), tuple(accesses), results not in begun))
            begun.add(results)
        lowered = None
        if upstream.ENABLED and not self._group.interpreted:
            lowered = upstream.tasks(body, blocks, constants, not self._kept and not self._serial)
        if lowered is None:
            lowered = self._lowering.tasks(body, blocks, constants, self._group.reduced, self._guide(body, everything))
        for (remote, _, _), tasks in zip(placed, lowered):
            (step.boundary if remote else step.interior).extend(tasks)

    def _guide(self, body: Body, arrays: list[Array]) -> int:
        """The access whose order in memory the loops follow: a map's first result, a reduction's largest operand."""
        if not body.reductions:
            return body.stores[0][0]
        loads = [array for array in self._flow.loads if array[0] != INDEX]
        if not loads:
            return len(arrays) if self._flow.defined else body.reductions[0][0]
        return arrays.index(max(loads, key=lambda array: prod(map(len, array[1].footprint()))))

    def _access(self, array: Array, cell: Box, work: Box, first_receive: int) -> Access:
        slot, view = array
        if slot == INDEX:
            return Access(ZERO, sum(weight * span.start for weight, span in zip(view, cell)), view)
        if view is None:
            target, place = self._group.targets[slot]
            box = tuple(work[axis] for axis in self._kept)
            first = place * prod(map(len, box)) + position_within(box, [cell[axis].start for axis in self._kept])
            strides = dict(zip(self._kept, strides_within(box, [1] * len(box))))
            offset = first * self._dtypes[slot].itemsize
            return Access(self._entries[target], offset, tuple(strides.get(axis, 0) for axis in range(len(cell))))
        if not all(cell):
            return Access(ZERO, 0, contiguous_strides(view.shape))
        message, offset, steps = self._halos.place(self._read(array), cell)
        return Access(self._entries.get(slot, ZERO) if message is None else first_receive + message, offset, steps)

    def _pack(self, number: int, message: Message) -> list[Task]:
        tasks: list[Task] = []
        shapes = {slot: view.base_shape for slot, view in self._flow.loads if slot != INDEX}
        for source, box, offset in message.parts:
            read = self._read((source, whole(shapes[source])))
            shard, shape = read.layout.boxes[self._state.rank], tuple(map(len, box))
            first = position_within(shard, [span.start for span in box]) * read.itemsize
            origin = Access(self._entries[source], first, strides_within(shard, [span.step for span in box]))
            target = Access(_FIRST_SLOT_ENTRY + len(self._entries) + number, offset, contiguous_strides(shape))
            # Dtypes of one size share a kernel.
            word = numpy.dtype("c16" if read.itemsize == 16 else f"u{read.itemsize}")
            copy = Body((word, word), stores=((1, "x0"),))
            tasks += self._lowering.tasks(copy, [Block(shape, (origin, target))], guide=1)[0]
        return tasks
