"""Steps that go along the rows of one large matrix, in one pass over it: products with vectors, softmax and the like.

Each is bound as usual. If the pieces of this rank need no message and each row depends on itself alone, one kernel
does them all. No message changes, and on a CPU no bit, so ranks need not agree on it.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

from ...comms.geometry.views import Shape, View
from ...kernels import upstream
from ...kernels.body import ZERO, Access, Block, Body
from ...kernels.budgets import plans
from ...kernels.build.modules import Kernel
from ...kernels.emit.openmp import LANES
from ...kernels.emit.rows import ALONG_ROWS, OVER_ROWS, Stage
from ...kernels.launch import Task, unloaded
from ...kernels.lower import ROW_EMITTERS, Lowering
from ...kernels.monitor import counters, timeline
from ...kernels.policy import ROW_PASS_STEPS
from ...kernels.table import FIRST_SLOT, Table
from ..context import Context, context
from ..nodes import REDUCE, WRITE, Op
from .actions import Compute
from .assemble import leading_read
from .bind import Binding
from .formulas import BY_KERNEL, THROUGH_NUMPY
from .fusion import MOST_ARRAYS, Group
from .steps import Frame, Fused, Step, have_kernels

_MEMBER_BYTES = 4000
_HEADER = Table()


class Run(NamedTuple):
    """So many groups from the place `start` on. The first and the last have these `points`."""

    start: int
    length: int
    points: int


def runs_among(ops: Sequence[Op], groups: Sequence[Group], views: Sequence[View]) -> Iterator[Run]:
    """Each begins with a reduction along one axis of a matrix, and ends with a group that reads the matrix again."""
    members = [[ops[number] for number in group.numbers] for group in groups]
    able = [group.whole is None and all(map(_may_join, own)) for group, own in zip(groups, members)]
    start = 0
    while start < len(groups):
        points, length = members[start][0].points, 1
        if able[start] and len(views[points].shape) == 2 and any([op.kind == REDUCE for op in members[start]]):
            shape = views[points].shape
            touched = {slot for op in members[start] for slot in (op.slot, *dict(op.reads()))}
            summed = _summed(members[start])
            for place in range(start + 1, min(start + ROW_PASS_STEPS, len(groups))):
                own = members[place]
                wide, narrow = own[0].points == points, views[own[0].points].shape in (shape[:1], (shape[0], 1))
                if not able[place] or not (wide or (narrow and all([op.kind != REDUCE for op in own]))):
                    break
                if not _read(own).isdisjoint(summed):
                    break
                if wide and any([slot in touched for slot in _read(own)]):
                    length = place - start + 1
                touched.update([op.slot for op in own])
                summed |= _summed(own)
        if length > 1:
            yield Run(start, length, points)
        start += length


def _may_join(op: Op) -> bool:
    plain = not (op.is_algorithm or op.kind == WRITE or op.operator.takes)
    if plain and ROW_EMITTERS[context().space.backend].pads_rows and op.operator.may_spin():
        return False
    return plain and (op.kind != REDUCE or op.detail in (ALONG_ROWS, OVER_ROWS))


def _read(ops: list[Op]) -> set[int]:
    return {slot for op in ops for slot, _ in op.reads()}


def _summed(ops: list[Op]) -> set[int]:
    return {op.slot for op in ops if op.kind == REDUCE and op.detail == OVER_ROWS}


class _Member(NamedTuple):
    step: Fused
    views: tuple[View, ...]
    binding: Binding

    @property
    def compute(self) -> Compute:
        return cast(Compute, self.binding.actions[0])


class _Merged(NamedTuple):
    tasks: list[Task]
    scratch_bytes: int


class _Merger:
    """Numbers the arrays and constants of all members. The table is a header, and then the members' own tables."""

    def __init__(self, members: Sequence[_Member]) -> None:
        self._roots: dict[object, object] = {}  # the slot whose buffer a result has taken over
        self._made: set[object] = set()
        self._written: set[object] = set()
        for member in members:
            for slot, donor in member.compute.donations:
                self._roots[self._name(member, slot)] = self._name(member, donor)
            self._made.update(self._name(member, slot) for slot, _ in member.compute.allocations)
            self._written.update(self._name(member, donor) for _, donor in member.compute.donations)
        self._written |= self._made
        self._numbers: dict[object, int] = {}
        self.accesses: list[Access] = []
        self.constants: list[int] = []
        self._arrays: list[Any] = []
        self._constant_types: list[Any] = []
        self._stages: list[Stage] = []
        self._unfinished: set[object] = set()  # results that exist only after the pass
        self.shape: Shape = ()
        self.fits, first_entry = True, FIRST_SLOT
        for member in members:
            self.fits = self.fits and self._add(member, first_entry)
            first_entry += member.compute.table.entries
        self.fits = self.fits and len(self._arrays) <= MOST_ARRAYS

    def _name(self, member: _Member, slot: int) -> object:
        slots = member.step.slots
        name = slots[slot] if slot < len(slots) else (member.step, slot)
        return self._roots.get(name, name)

    def stages(self) -> list[Stage]:
        shared = {"arrays": tuple(self._arrays), "constants": tuple(self._constant_types)}
        return [stage._replace(body=stage.body._replace(**shared)) for stage in self._stages]

    def _add(self, member: _Member, first_entry: int) -> bool:
        if member.compute.piece is None:
            return False
        (body, block, constants), reduced = member.compute.piece(), member.step.variant.formula.reduced
        self.shape = self.shape or block.shape
        wide = block.shape == self.shape
        if len(self.shape) != 2 or min(self.shape) < 2:  # a schedule serves any count of axes
            return False
        if not (wide or (block.shape in (self.shape[:1], (self.shape[0], 1)) and not reduced)):
            return False
        if reduced == OVER_ROWS and _sums_down_columns(member):
            return False
        numbers, totals = [], [array for array, _, _ in body.reductions]
        for array, (dtype, (entry, offset, strides)) in enumerate(zip(body.arrays, block.accesses)):
            access = Access(first_entry + entry, offset, (strides[0], strides[1] if wide else 0))
            name = None if entry == ZERO else self._name(member, member.compute.slots[entry - FIRST_SLOT])
            firsts = member.compute.firsts
            view = member.step.views[firsts[entry - FIRST_SLOT][0]] if firsts and entry != ZERO else None
            number = self._number(name, view, dtype, access, array in totals)
            if number is None:
                return False
            numbers.append(number)
        if reduced == OVER_ROWS or len(member.binding.actions) > 1:
            self._unfinished.update(
                self._name(member, op.slot) for op in member.step.variant.formula.ops if op.kind == REDUCE
            )
        self._stages.append(Stage(_renumbered(body, numbers, len(self.constants)), wide, reduced))
        self.constants += [first_entry + entry for entry in constants]
        self._constant_types += body.constants
        return True

    def _number(self, name: object, view: int | None, dtype: Any, access: Access, is_total: bool) -> int | None:
        """None if a row could depend on another. `view` is the one whose offset the table has, if any."""
        if name in self._unfinished or access.strides[1] not in (0, 1):
            return None
        key: object = name, view, access.offset, access.strides
        if name in self._written and not (is_total and name in self._numbers):
            key = name  # it is a whole buffer, so equal strides mean equal elements
            if not access.strides[1] and name not in self._made:  # lanes of a GPU would race to read and write it
                return None
        number = self._numbers.setdefault(key, len(self.accesses))
        if number == len(self.accesses):
            self.accesses.append(access)
            self._arrays.append(dtype)
        return number if self.accesses[number].strides == access.strides else None


def _sums_down_columns(member: _Member) -> bool:
    """Whether its own kernel would go in another order, as it does where an outer product makes short rows."""
    read, columns = leading_read(member.step.variant.formula.flow, member.views), member.views[0].shape[1]
    return context().space.on_host and columns < LANES and read is not None and not member.views[read.view].strides[1]


def _renumbered(body: Body, arrays: list[int], first_constant: int) -> Body:
    def renamed(name: str) -> str:
        number = int(name[1:])
        return {"t": name, "c": f"c{first_constant + number}"}.get(name[0]) or f"x{arrays[number]}"

    return Body(
        (),
        steps=tuple([(operator, tuple(map(renamed, operands))) for operator, operands in body.steps]),
        stores=tuple([(arrays[array], renamed(name)) for array, name in body.stores]),
        reductions=tuple([(arrays[array], operator, renamed(name)) for array, operator, name in body.reductions]),
    )


def _merge(state: Context, members: Sequence[_Member]) -> _Merged | None:
    merger, backend = _Merger(members), state.space.backend
    if not merger.fits or merger.shape[1] > ROW_EMITTERS[backend].longest_row or upstream.ENABLED:
        return None
    lowering = Lowering(backend, False)
    tasks = lowering.row_tasks(merger.stages(), Block(merger.shape, tuple(merger.accesses)), merger.constants)
    return _Merged(tasks, lowering.scratch_bytes)


class RowPass(Step):
    """Stands for the first of its `members`, and does the work of all if it can."""

    def __init__(self, members: Sequence[Step]) -> None:
        super().__init__("reduce")
        self.members = cast(Sequence[Fused], members)
        self.ops, self.released = members[0].ops, members[0].released
        self._kernels: dict[tuple[Binding, ...], _Merged | None] = {}

    def _bind(self, state: Context, frame: Frame) -> tuple[list[_Member], _Merged | None, Frame]:
        after, members = Frame(frame.views, [], list(frame.layouts), [], frame.way, frame.shared_layout), []
        if any([step.way(frame) is THROUGH_NUMPY and not step.variant.formula.exact for step in self.members]):
            return [], None, after  # small work keeps NumPy's bits
        for step in self.members:
            views = tuple([frame.views[view] for view in step.views])
            members.append(_Member(step, views, step.bind(after, views, BY_KERNEL)))
            for number, layout in members[-1].binding.results:
                after.layouts[step.slots[number]] = layout
        key = tuple([member.binding for member in members])
        if key not in self._kernels:
            plans.keep(self._kernels, key, _merge(state, members), _MEMBER_BYTES * len(members))
        return members, self._kernels[key], after

    def _is_awaited(self, frame: Frame) -> bool:
        return any([step.way(frame) is BY_KERNEL for step in self.members])

    def run(self, state: Context, frame: Frame) -> None:
        members, merged, _ = self._bind(state, frame)
        missing = [] if merged is None else _missing(members, merged)
        if merged is None or (missing and not have_kernels(state, frame, missing, self._is_awaited(frame))):
            self.members[0].run(state, frame)
            return
        if timeline.profile is not None:
            timeline.remark(f"{len(members)} steps share one pass over the rows")
            timeline.profile.enter("kernels")
        pool = state.space.pool
        scratch = pool.take(merged.scratch_bytes)
        table, joins = _HEADER.pack(0, scratch.address), []
        for step, views, binding in members:
            compute, constants = cast(Compute, binding.actions[0]), [frame.constants[k] for k in step.constants]
            own = [frame.buffers[slot] for slot in step.slots] + binding.spare_slots
            compute.allocate(pool, own)
            table += compute.filled_table(None, own, constants, views)
            compute.hand_over(own)
            step.keep_results(frame, binding, own)
            joins.append((own, constants))
        for task in merged.tasks:
            task.queue(table, state.space.compute)
        for (step, views, binding), (own, constants) in zip(members, joins):
            for action in binding.actions[1:]:
                action.run(state, own, constants, views)
            step.keep_results(frame, binding, own)
        counters.row_passes += 1
        frame.covered = frame.done + len(members)

    def rehearse(self, state: Context, frame: Frame) -> list[Kernel]:
        members, merged, after = self._bind(state, frame)
        if merged is None or not self._is_awaited(frame):
            return self.members[0].rehearse(state, frame)
        frame.layouts[:], frame.covered = after.layouts, frame.done + len(members)
        return _missing(members, merged)


def _missing(members: Sequence[_Member], merged: _Merged) -> list[Kernel]:
    joins = [task for member in members for action in member.binding.actions[1:] for task in action.tasks()]
    return unloaded([*merged.tasks, *joins])
