"""Whether a window is worth a search for blocks: what they could save at best, against what finding them costs.

A window runs sweep by sweep until the savings that it has missed would have paid for its planning. So a short run plans
nothing, and a long one loses no more by waiting than it spends on planning. Both sides are counted from operations and
sizes, in the units of `costs.py`, so all ranks begin together. Work on small arrays does not count, since one rank
may do that alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import prod
from typing import NamedTuple, cast

from ....comms.geometry.views import View
from ....kernels import policy
from ....kernels.operations import DType
from ...context import Context
from ...nodes import DEFINE, WRITE, Op
from ..formulas import Formula, missed_savings
from ..steps import Fused, Step
from .block import work_of
from .costs import device_of, local_extents
from .grid import grid_shape

FITS = "its arrays fit in the cache"
NO_GAIN = "it would not pay"
APART = "each sweep makes its own pass over memory, since"
PARTED = "the sweeps before and after this cannot share a pass over memory, since"


class Note(NamedTuple):
    """Tells the profile, at the line of an operation, why something is not blocked."""

    op: int
    text: str


class _Sweep(NamedTuple):
    """A large map. A block spares it at most its wait for memory."""

    formula: Formula
    first_op: int
    saving: int
    cached: bool


class Prospect:
    """Blocks may pay within the `stretches` of steps. `uncached` has the first operation of each sweep through memory.

    The slots that are `stored` reach memory on every rank. Windows whose `fixed` views differ are searched anew.
    """

    def __init__(
        self,
        state: Context,
        ops: Sequence[Op],
        steps: Sequence[Step],
        views: Sequence[View],
        dtypes: Sequence[DType],
        stored: set[int],
        fixed: Iterable[View],
    ) -> None:
        self._state, self._ops, self._views, self._dtypes, self._stored = state, ops, views, dtypes, stored
        self.stretches: list[range] = []
        self.notes: list[Note] = []
        sweeps: list[_Sweep] = []
        for stretch in _stretches_of_maps(steps):
            sweeps += self._consider(stretch, steps)
        self.uncached = {sweep.first_op for sweep in sweeps if not sweep.cached}
        self._saving = sum([sweep.saving for sweep in sweeps])
        codes = {formula: _code_of(formula) for formula in dict.fromkeys([sweep.formula for sweep in sweeps])}
        self._formulas = list(dict.fromkeys(codes.values()))
        self._code = hash((*[codes[sweep.formula] for sweep in sweeps], frozenset(filter(_has_large_base, fixed))))
        large = {number for number, view in enumerate(views) if _has_large_base(view)}
        searched = [step for stretch in self.stretches for step in _maps(steps, stretch)]
        planned = [len(step.ops) for step in searched if not large.isdisjoint(step.views)]
        rate = policy.BYTES_A_SECOND[device_of(state).name]
        self._planning = rate * (policy.STEP_PLANNING * len(planned) + policy.OPERATION_PLANNING * sum(planned))
        self._preparing = rate * policy.KERNEL_PLANNING
        self._waiting = rate * policy.KERNEL_WAIT[device_of(state).name]
        self.repays_a_wait = True  # where runs are not counted, the user has asked for kernels

    def _consider(self, stretch: range, steps: Sequence[Step]) -> list[_Sweep]:
        """The sweeps of a stretch, if it is to be searched."""
        least = max(policy.limits.blocks_from, 2)  # a lone point is no grid
        large = [step for step in _maps(steps, stretch) if self._views[step.views[0]].size >= least]
        if large and stretch.stop < len(steps):
            last = self._ops[number := steps[stretch.stop].ops[-1]]
            why = f"it calls {last.operator.name}" if last.is_algorithm else "it holds a reduction"
            self.notes.append(Note(number, f"{PARTED} {why}"))
        if len(large) < 2:
            return []
        sweeps = [self._sweep(step) for step in large]
        cached, bound = all([s.cached for s in sweeps]), not any([s.saving for s in sweeps])
        if (cached or bound) and self._state.settings.blocking != "on":
            self.notes.append(Note(large[0].ops[-1], f"{APART} {FITS if cached else NO_GAIN}"))
            return []
        self.stretches.append(stretch)
        return sweeps

    def _sweep(self, step: Fused) -> _Sweep:
        formula, device = step.variant.formula, device_of(self._state).name
        read = {step.slots[slot] for slot, _ in formula.flow.reads}
        written = {step.slots[op.slot] for op in formula.ops if op.kind == WRITE}
        written |= {step.slots[op.slot] for op in formula.ops if op.kind == DEFINE} & self._stored
        points = self._views[step.views[0]]
        shape = grid_shape([self._views[view] for view in step.views], points.size) or points.shape
        local = prod(local_extents(self._state, shape))
        waiting = self._bytes(read) + self._bytes(written) - work_of(formula) * policy.OPERATION_COST[device]
        saving = int(max(waiting, 0) * points.size) * local // prod(shape)
        cached = self._bytes(read | written) * local < policy.CACHED_GRID[device]
        return _Sweep(formula, step.ops[0], saving // (policy.CACHE_SPEED_UP if cached else 1), cached)

    def _bytes(self, slots: set[int]) -> int:
        return sum([self._dtypes[slot].itemsize for slot in slots])

    def is_due(self) -> bool:
        """Counts a run. Each window pays for its own search, and all that share formulas pay for their kernel."""
        window = missed_savings.add(self._code, self._saving)
        formulas = [missed_savings.add(code, self._saving) for code in self._formulas]
        self.repays_a_wait = window >= self._waiting
        may_begin = self.repays_a_wait or self._state.ranks == 1  # which can go on without the kernels
        return may_begin and window >= self._planning and min(formulas) >= self._preparing


def _code_of(formula: Formula) -> int:
    """Its own hash takes in the addresses of layouts, which each rank frees and makes again in its own time."""
    return hash(tuple([(op.operator.code, op.slot, op.view, op.operands) for op in formula.ops]))


def _has_large_base(view: View) -> bool:
    return prod(view.base_shape) >= policy.limits.blocks_from


def _maps(steps: Sequence[Step], stretch: range) -> Sequence[Fused]:
    return cast(Sequence[Fused], steps[stretch.start : stretch.stop])


def _stretches_of_maps(steps: Sequence[Step]) -> Iterator[range]:
    start = 0
    for are_maps, alike in groupby([isinstance(step, Fused) and step.kind == "map" for step in steps]):
        stretch = range(start, start + len(list(alike)))
        if are_maps:
            yield stretch
        start = stretch.stop
