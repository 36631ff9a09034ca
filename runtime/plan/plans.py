"""Plans: windows made ready to run, and the cache that holds them."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

from ...comms.geometry.halos import Read, is_aligned
from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import select, whole
from ...kernels import monitor
from ...kernels.launch import Launch
from ...kernels.operations import DType
from ..context import context
from ..nodes import DEFINE, REDUCE, WRITE, Op, Slot
from . import fusion, placement
from .assemble import Assembly, Group
from .dataflow import Dataflow
from .steps import Compute, Gather, Step

_MOST_PLANS = 512
_MOST_REMEMBERED = 16384
_MOST_INTERPRETED = 1 << 16  # points

# The operations, the slots, which slots are alive, the slot that may be left pending or -1, and whether to
# interpret, if that is settled.
Key = tuple[tuple[Any, ...], tuple[Any, ...], tuple[bool, ...], int, bool | None]

_plans: OrderedDict[Key, "Plan"] = OrderedDict()
_met: set[tuple[object, ...]] = set()


def plan_for(key: Key) -> "Plan":
    plan = _plans.get(key)
    if plan is not None:
        if len(_plans) > _MOST_PLANS // 2:  # hashing a key is slow, and order matters only near the bound
            _plans.move_to_end(key)
        return plan
    plan = Plan(*key)
    if not plan.provisional:
        _plans[key] = plan
        if len(_plans) > _MOST_PLANS:
            _plans.popitem(last=False)
    return plan


def forget_plans() -> None:
    _plans.clear()
    _met.clear()


def _first_small_sight(ops: Sequence[Op]) -> bool:
    """Whether to spare a group its compile. It depends on global sizes and counts alone, so that ranks agree."""
    if context().settings.jit == "always" or ops[0].view.size > _MOST_INTERPRETED:
        return False
    structure = tuple((op.kind, op.operator, *(min(slot, 0) for slot, _ in op.operands)) for op in ops)
    if structure in _met or not all(op.operator.interpretable for op in ops):
        return False
    if len(_met) >= _MOST_REMEMBERED:
        forget_plans()
    _met.add(structure)
    return True


class Plan:
    """`results` are the live slots that the plan computes, with their layouts.

    `leftover` is the key of the plan that computes the pending slot later, from the slots `leftover_inputs`.
    """

    def __init__(
        self, ops: Sequence[Any], slots: Sequence[Any], live: Sequence[bool], pending: int, interpreted: bool | None
    ) -> None:
        self._ops, self._slots = [Op(*op) for op in ops], [Slot(*slot) for slot in slots]
        self._dtypes = [slot.dtype for slot in self._slots]
        self.layouts = [slot.layout for slot in self._slots]
        self.leftover: Key | None = None
        self.leftover_inputs: set[int] = set()
        groups = list(self._groups())
        for group in groups:
            group.interpreted = _first_small_sight(group.ops) if interpreted is None else interpreted
        self.provisional = interpreted is None and any(group.interpreted for group in groups)
        pieces = [piece for group in groups for piece in (group, *self._finish_reductions(group))]
        flows = {id(piece): Dataflow(piece.ops, self._dtypes) for piece in pieces if isinstance(piece, Group)}
        self._stored = {slot for slot, alive in enumerate(live) if alive}
        for flow in flows.values():
            self._stored.update(slot for slot, _ in (*flow.loads, *flow.outputs) if slot not in flow.defined)
        if pending >= 0:
            self._leave_pending(pending, groups)
        self.results = [op.slot for op in self._ops if op.kind != WRITE and live[op.slot]]
        self.steps = self._steps(pieces, flows, {slot for slot, alive in enumerate(live) if alive})
        self.extra_slots = [None] * (len(self._dtypes) - len(slots))
        tasks = (task for step in self.steps for task in step.tasks())
        context().space.modules.load(task.kernel for task in tasks if isinstance(task, Launch))

    def _groups(self) -> Iterator[Group]:
        ops = self._ops
        for stage in fusion.stages(ops, self._slots, context().ranks == 1):
            groups: list[Group] = []
            for members in stage:
                layout = placement.choose_layout([ops[number] for number in members], self.layouts)
                kernels = list(fusion.split(members, ops))
                for numbers in kernels:
                    chosen = [ops[number] for number in numbers]
                    self._assign_layouts(chosen, layout)
                    # Unrelated work on the same points shares a kernel, if it fits.
                    host = next((g for g in groups[::-1] if g.layout is layout), None) if len(kernels) == 1 else None
                    if host is not None and fusion.fitting(host.ops + chosen) == len(host.ops) + len(chosen):
                        host.ops += chosen
                        host.numbers += numbers
                    else:
                        groups.append(Group(chosen, layout, numbers))
            yield from groups

    def _assign_layouts(self, ops: list[Op], layout: Layout) -> None:
        for op in ops:
            if op.kind == DEFINE:
                self.layouts[op.slot] = layout
            elif op.kind == REDUCE:
                self.layouts[op.slot] = placement.plan_reduction(layout, op.view.shape, op.detail).layout

    def _new_slot(self, dtype: DType, layout: Layout | None) -> int:
        self._dtypes.append(dtype)
        self.layouts.append(layout)
        return len(self._dtypes) - 1

    def _finish_reductions(self, group: Group) -> list[Group | Step]:
        """Direct a group's reductions, and return what joins their parts across ranks: itself a reduction."""
        reductions = [op for op in group.ops if op.kind == REDUCE]
        group.targets = {op.slot: (op.slot, 0) for op in reductions}
        how = placement.plan_reduction(group.layout, group.shape, group.reduced) if reductions else None
        if how is None or not how.contributors:
            return []
        group.contributes_everywhere = how.gathered
        parts = context().ranks if how.gathered else len(how.contributors)
        shape = (parts, *reductions[0].result_shape())
        gathers: list[Group | Step] = []
        joins = []
        for dtype in dict.fromkeys(op.operator.output for op in reductions):
            alike = [op for op in reductions if op.operator.output == dtype]
            stacked = whole((parts, len(alike), *shape[1:]))
            partials = source = self._new_slot(dtype, None)
            if how.gathered:
                source = self._new_slot(dtype, REPLICATED)
                nbytes = stacked.size // parts * dtype.itemsize
                gathers.append(Gather(source=partials, target=source, nbytes=nbytes, purpose=dtype))
            else:
                self.layouts[source] = placement.partials_layout(
                    group.layout, group.reduced, how.contributors, len(alike)
                )
            for place, op in enumerate(alike):
                group.targets[op.slot] = (partials, place)
                view = select(stacked, [slice(None), place, *[slice(None)] * (len(shape) - 1)])
                joins.append(Op(REDUCE, op.operator, op.slot, whole(shape), ((source, view),), (0,)))
        targets = {op.slot: (op.slot, 0) for op in joins}
        return [*gathers, Group(joins, placement.with_whole_axis(how.layout, parts), [], group.interpreted, targets)]

    def _leave_pending(self, pending: int, groups: list[Group]) -> None:
        """Do not store the operand of a reduction, if it can be computed later without a message.

        It is usually a temporary that is alive only because the call that reduces it has not returned.
        """
        group = next((g for g in groups if any(op.kind == DEFINE and op.slot == pending for op in g.ops)), None)
        others = (op for other in groups if other is not group for op in other.ops)
        if group is None or any(slot == pending for op in others for slot, _ in op.reads()):
            return
        inputs, recipe, first = {pending}, [], 0
        for number, op in zip(group.numbers[::-1], group.ops[::-1]):
            if op.kind == DEFINE and op.slot in inputs and (op.slot == pending or op.slot not in self._stored):
                recipe.append(op._replace(detail=group.layout))
                inputs.update(slot for slot, _ in op.reads())
                first = number
        overwritten = {self._slots[op.slot].family for op in self._ops[first:] if op.kind == WRITE}
        if any(slot in overwritten or self._slots[slot].family != slot for slot in inputs):
            return
        reads = (Read(slot, self.layouts[slot] or REPLICATED, view, 0) for op in recipe for slot, view in op.reads())
        if not all(is_aligned(read, group.layout) for read in reads):
            return
        computed = {op.slot for op in recipe}
        self._stored.remove(pending)
        self.leftover_inputs = inputs - computed
        slots = tuple(
            Slot(slot.dtype, None if number in computed else self.layouts[number], number)
            for number, slot in enumerate(self._slots)
        )
        live = tuple(number == pending or number not in computed for number in range(len(slots)))
        self.leftover = (tuple(recipe[::-1]), slots, live, -1, group.interpreted)

    def _steps(self, pieces: list[Group | Step], flows: dict[int, Dataflow], live: set[int]) -> list[Step]:
        last_use: dict[int, int] = {}
        for number, piece in enumerate(pieces):
            if isinstance(piece, Gather):
                last_use[piece.source] = number
            elif isinstance(piece, Group):
                last_use.update((slot, number) for op in piece.ops for slot in (op.slot, *dict(op.reads())))
        shared = {slot.family for number, slot in enumerate(self._slots) if slot.family != number}
        steps = []
        for number, piece in enumerate(pieces):
            dying = [
                s for s, last in last_use.items() if last == number and s not in live and s not in self.leftover_inputs
            ]
            if isinstance(piece, Group):
                flow = flows[id(piece)]
                private = [s for s in dying if s < len(self._slots) and self._slots[s].family == s and s not in shared]
                donors = self._donors(piece, flow, private)
                piece = Assembly(piece, flow, self._dtypes, self.layouts).step(self._stored, donors)
            piece.released = dying
            steps.append(piece)
        return steps

    def _donors(self, group: Group, flow: Dataflow, dying: list[int]) -> dict[int, int]:
        """Results that overwrite a dying operand, which spares memory and, on a CPU, a read of the target."""
        view = whole(group.shape)
        touched = (*flow.loads, *flow.outputs)
        spare = [
            slot
            for slot in dying
            if (slot, view) in flow.loads
            and self.layouts[slot] is group.layout
            and sum(other == slot for other, _ in touched) == 1
        ]
        donors = {}
        for slot, _ in flow.outputs:
            donor = next((donor for donor in spare if self._dtypes[donor] == self._dtypes[slot]), None)
            if slot in flow.defined and slot in self._stored and donor is not None:
                spare.remove(donor)
                donors[slot] = donor
        return donors

    def report(self) -> None:
        monitor.debug(monitor.FLUSHES, f"flush: {len(self._ops)} operations in {len(self.steps)} steps")
        for step in self.steps:
            if isinstance(step, Compute):
                monitor.debug(
                    monitor.STEPS,
                    f"  {' '.join(self._ops[number].operator.name for number in step.ops) or 'join partial results'}: "
                    f"{len(step.interior)} interior and {len(step.boundary)} boundary launches, "
                    f"{len(step.sends)} messages",
                )
