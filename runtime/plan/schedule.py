"""Schedules: the steps of a window, for any offsets and extents.

fuse       cuts the operations into groups                              fusion.py
store      decides which results reach memory, and when each dies       here
block      runs several sweeps in one pass over memory                  blocking/
           or several steps along the rows of a matrix                  rows.py
name       makes each group a formula, shared with other windows        formulas.py
place      chooses the layout of a step's points, as it comes to run    placement.py
bind       turns it into this rank's messages and launches              bind.py
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from ...comms.geometry.views import View
from ...kernels import monitor, policy
from ...kernels.budgets import plans
from ...kernels.monitor import counters, timeline
from ...kernels.operations import DType
from ...kernels.policy import limits
from ..context import Context
from ..nodes import DEFINE, UPDATE, WRITE, Op, Read, Slot
from . import fusion, rows
from .bind import Variant
from .blocking.chains import Finder
from .blocking.plan import Arrangement, Geometry, Survey
from .blocking.prospects import APART, FITS, Note, Prospect
from .blocking.step import Blocked
from .facts import Facts
from .formulas import formula_of
from .fusion import Group
from .steps import Call, Frame, Fused, Step, run_steps

_OP_BYTES, _STEP_BYTES = 500, 1500  # of a schedule or an arrangement


class Recipe(NamedTuple):
    """How to compute a slot that its group has not stored: by these operations, from these slots."""

    slot: int
    group: Group
    ops: list[Op]
    inputs: set[int]


@dataclass
class _Blocking:
    """That of one geometry. It has `steps` once it has been searched."""

    prospect: Prospect
    notes: list[Note]
    steps: list[Step] | None = None


class Schedule:
    """`results` are the live slots that it computes. `spared` is a slot that is not stored unless it has to be."""

    def __init__(
        self, ops: Sequence[Op], slots: Sequence[Slot], live: Sequence[bool], spared: int | None, views: list[View]
    ) -> None:
        counters.schedules += 1
        self.facts, alive = Facts(views), {slot for slot, is_live in enumerate(live) if is_live}
        groups = list(fusion.groups(ops, slots, self.facts, limits.alone))
        self._carried = _carried(ops, groups, touched := _touched_by(ops, groups))
        stored = alive | self._carried
        self.recipe = None if spared is None else _recipe(ops, slots, groups, self._carried, stored, spared)
        self.ops, self.nbytes = ops, _OP_BYTES * len(ops) + _STEP_BYTES * len(groups)
        self._dtypes = [slot.dtype for slot in slots]
        self.results = [slot for op in ops for slot in op.results() if live[slot]]
        self._slots, self._groups, self._alive, self._stored = slots, groups, alive, stored
        self.steps = self._steps(groups, touched)
        maps = Counter([ops[step.ops[0]].points for step in self.steps if step.kind == "map"])
        self._map_points = [points for points, count in maps.items() if count > 1]  # slices that shrink form no chain
        self._runs = [run for run in rows.runs_among(ops, groups, views) if not self._spares_in(run)]
        self._by_rows: dict[tuple[rows.Run, ...], list[Step]] = {}
        self._survey: Survey | None = None
        self._blockings: dict[Geometry, _Blocking] = {}

    def _spares_in(self, run: rows.Run) -> bool:
        return self.recipe is not None and self.recipe.group in self._groups[run.start : run.start + run.length]

    def _steps(self, groups: list[Group], touched: list[set[int]]) -> list[Step]:
        steps, slots = [], self._slots
        deaths = _deaths(touched, self._alive | (self.recipe.inputs if self.recipe else set()))
        related = {number for number, slot in enumerate(slots) if slot.family != number}
        related |= {slots[number].family for number in related}
        for group, dying in zip(groups, deaths):
            step = self._step(group, self._stored, set(dying) - related)
            step.ops, step.released = group.numbers, dying
            steps.append(step)
        return steps

    def _step(self, group: Group, stored: set[int], dying: set[int]) -> Step:
        ops = [self.ops[number] for number in group.numbers]
        if ops[0].is_algorithm:
            return Call(ops[0], self._dtypes)
        recipe = self.recipe if self.recipe and self.recipe.group is group else None
        leads = group.whole is not None and group.whole[0] == group.numbers[0]
        whole = [self.ops[number] for number in group.whole or ()] if leads else None
        return fused(ops, self._dtypes, stored, dying, recipe, whole, follows=group.whole is not None)

    def run(self, state: Context, frame: Frame, origins: Sequence[str] = ()) -> None:
        """`origins` has the user's source line of each operation, if a trace or a profile wants it."""
        frame.steps = self.steps
        for points in self._map_points:
            if frame.views[points].size >= limits.blocks_from:
                frame.steps = self._blocked(state, frame, origins)
                break
        else:
            if origins and len(self.steps) > 2 and self._map_points:
                why = "GRANUM_BLOCKING is off" if state.settings.blocking == "off" else FITS
                timeline.remark(f"{APART} {why}", origins[-1])
        if self._runs and frame.steps is self.steps:
            frame.steps = self._with_row_passes(state, frame.views)
        if state.settings.debug:
            monitor.debug(monitor.FLUSHES, f"flush: {len(self.ops)} operations in {len(frame.steps)} steps")
        run_steps(state, frame, origins, self._report if state.settings.debug >= monitor.STEPS else None)

    def _with_row_passes(self, state: Context, views: list[View]) -> list[Step]:
        large = tuple([run for run in self._runs if views[run.points].size >= policy.ROW_PASS_POINTS * state.ranks])
        if large not in self._by_rows:
            steps = self._by_rows[large] = list(self.steps)
            for start, length, _ in large:
                steps[start] = rows.RowPass(steps[start : start + length])
        return self._by_rows[large]

    def _blocked(self, state: Context, frame: Frame, origins: Sequence[str]) -> list[Step]:
        self._survey = self._survey or Survey(self.ops)
        geometry = self._survey.geometry(frame.views, frame.layouts)
        if (found := self._blockings.get(geometry)) is None:
            fixed = [view for view in geometry.views if isinstance(view, View)]
            prospect = Prospect(state, self.ops, self.steps, frame.views, self._dtypes, self._surely_stored(), fixed)
            found = plans.keep(self._blockings, geometry, _Blocking(prospect, list(prospect.notes)), self.nbytes)
        at_once = frame.way is not None or state.settings.blocking == "on" or state.settings.jit == "always"
        due = bool(found.prospect.stretches) and (at_once or found.prospect.is_due())
        if due and found.steps is None:
            self._search(found, frame.views, geometry)
        for number, note in found.notes if origins else ():
            timeline.remark(note, origins[number])
        if origins and found.prospect.stretches and not due:
            timeline.remark(f"{APART} the loop is still too short to repay a better plan", origins[-1])
        return found.steps if due and found.steps else self.steps

    def _surely_stored(self) -> set[int]:
        """What is alive differs between ranks, so this counts on what nothing has read yet."""
        return self._carried | ({op.slot for op in self.ops} - {slot for op in self.ops for slot, _ in op.reads()})

    def _search(self, blocking: _Blocking, views: list[View], geometry: Geometry) -> None:
        finder = Finder(self.ops, self._slots, views, geometry.apart, limits.by_numpy)
        arrangement = Arrangement(finder, self._groups, blocking.prospect, self._alive, geometry.moving)
        steps = self.steps
        if arrangement.blocks:
            groups = arrangement.groups
            steps = list(steps) if groups == self._groups else self._steps(groups, _touched_by(self.ops, groups))
        for placed in arrangement.blocks:
            members = steps[placed.start : placed.start + placed.length]
            steps[placed.start] = Blocked(placed, members, self.ops, blocking.prospect)
        blocking.notes += arrangement.notes
        blocking.steps = steps

    def later(self) -> Fused:
        """The step that computes the spared slot."""
        assert self.recipe is not None
        return fused(self.recipe.ops, self._dtypes, {self.recipe.slot}, set(), follows=True)

    def _report(self, frame: Frame) -> None:
        """Name the way of the step that has just run, and of those whose work it has done."""
        step, together = frame.steps[frame.done], frame.steps[frame.done : frame.covered]
        if together:
            way = f"block of {step.sweeps} sweeps" if isinstance(step, Blocked) else "row pass"
        elif not isinstance(step, Call) and frame.taken is not None:
            way = " and ".join({task.way: 0 for action in frame.taken.actions for task in action.tasks()}) or "nothing"
        else:
            way = "algorithm"
        for own in together or [step]:
            names = " ".join(self.ops[number].operator.name for number in own.ops)
            monitor.debug(monitor.STEPS, f"  {own.kind} by {way}: {names}")


def fused(
    ops: Sequence[Op],
    dtypes: Sequence[DType],
    stored: set[int],
    dying: set[int],
    recipe: Recipe | None = None,
    whole: list[Op] | None = None,
    follows: bool = False,
) -> Fused:
    formula, numbering = formula_of(ops, dtypes)
    own = {slot: number for number, slot in enumerate(numbering.slots)}
    spared, reads = None, []
    if recipe is not None:
        spared = own[recipe.slot]
        reads = [Read(own[slot], numbering.views.index(view)) for op in recipe.ops for slot, view in op.reads()]
    kept = frozenset(number for slot, number in own.items() if slot in stored) & formula.flow.defined
    key = kept, frozenset(number for slot, number in own.items() if slot in dying), spared, tuple(reads)
    variant = formula.variants.get(key) or plans.keep(formula.variants, key, Variant(formula, *key), _STEP_BYTES)
    return Fused(cast(Variant, variant), numbering, whole, follows)


def _touched_by(ops: Sequence[Op], groups: list[Group]) -> list[set[int]]:
    """The slots that each group reads or writes. A call's further results are among its operands."""
    return [
        {ops[k].slot for k in numbers} | {read.slot for k in numbers for read in ops[k].operands if type(read) is Read}
        for numbers, _ in groups
    ]


def _carried(ops: Sequence[Op], groups: list[Group], touched: list[set[int]]) -> set[int]:
    """The slots that some group uses without having defined them."""
    carried: set[int] = set()
    for group, slots in zip(groups, touched):
        carried |= slots - {ops[number].slot for number in group.numbers if ops[number].kind == DEFINE}
    return carried


def _deaths(touched: list[set[int]], kept: set[int]) -> list[list[int]]:
    """For each group, the slots that it is the last to need."""
    last = {slot: place for place, slots in enumerate(touched) for slot in slots}
    deaths: list[list[int]] = [[] for _ in touched]
    for slot, place in last.items():
        if slot not in kept:
            deaths[place].append(slot)
    return deaths


def _recipe(
    ops: Sequence[Op], slots: Sequence[Slot], groups: list[Group], carried: set[int], stored: set[int], slot: int
) -> Recipe | None:
    """The operand of a reduction is usually alive only because the call that reduces it has not returned."""
    group = next((g for g in groups if any(ops[k].kind == DEFINE and ops[k].slot == slot for k in g.numbers)), None)
    if group is None or slot in carried:
        return None
    inputs, steps, first = {slot}, [], 0
    for number in sorted(group.numbers, reverse=True):
        op = ops[number]
        if op.kind == DEFINE and op.slot in inputs and (op.slot == slot or op.slot not in stored):
            steps.append(op)
            inputs.update(source for source, _ in op.reads())
            first = number
    overwritten = {slots[op.slot].family for op in ops[first:] if op.kind in (WRITE, UPDATE)}
    if any(slots[source].family in overwritten for source in inputs):
        return None
    return Recipe(slot, group, steps[::-1], inputs - {op.slot for op in steps})
