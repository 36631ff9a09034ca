"""The pass itself: puts a window's groups in a new order, with blocks among them."""

from collections.abc import Sequence
from math import inf, prod
from typing import Any, NamedTuple

from ....comms.geometry.layouts import REPLICATED, Box
from ....comms.geometry.views import View
from ...context import Context, context
from ...nodes import DEFINE, WRITE, Op
from ..formulas import Formula, formula_of
from ..fusion import Group
from . import costs
from .block import Block, Builder, Names, overwritten_by
from .chains import Chain, Finder, Link
from .grid import Refusal, Stage

FITS = "its arrays fit in the cache"


class Geometry(NamedTuple):
    """All that an arrangement learns of a window's views.

    The window only reads small parts of the slots that are `apart`, or only writes them, as in `trace[t] = u[9, 9]`.
    Of those that are `moving`, only the distances between the parts matter.
    """

    apart: frozenset[int]
    moving: frozenset[int]
    views: tuple[object, ...]


class Survey:
    """Finds the geometry of a window, for any views."""

    def __init__(self, ops: Sequence[Op]) -> None:
        reads = [read for op in ops for read in op.reads()]
        made = {slot for op in ops if op.kind != WRITE for slot in (op.slot, *op.results())}
        one_way = ({slot for slot, _ in reads} ^ {op.slot for op in ops if op.kind == WRITE}) - made
        self._one_way: dict[int, list[int]] = {slot: [] for slot in one_way}
        fixed = {op.points for op in ops}
        for slot, view in dict.fromkeys([*reads, *[(op.slot, op.view) for op in ops]]):
            (self._one_way[slot].append if slot in one_way else fixed.add)(view)
        self._fixed = sorted(fixed)

    def geometry(self, views: Sequence[View], layouts: Sequence[Any]) -> Geometry:
        apart, moving, described = [], [], list[object]([views[number] for number in self._fixed])
        for slot, numbers in self._one_way.items():
            seen = [views[number] for number in numbers]
            if 4 * max([view.size for view in seen]) <= prod(seen[0].base_shape):
                apart.append(slot)
                if layouts[slot] is REPLICATED:
                    moving.append(slot)
                    described += [_from(seen[0], view) for view in seen]
                    continue
            described += seen
        return Geometry(frozenset(apart), frozenset(moving), tuple(described))


def _from(anchor: View, view: View) -> tuple[object, ...]:
    offsets = [own - first for own, first in zip(view.offsets, anchor.offsets)]
    return view.base_shape, view.shape, view.axes, view.shifts, *offsets


class Placed(NamedTuple):
    """A block that stands for `length` groups from the place `start` on."""

    start: int
    length: int
    block: Block
    names: Names


class Arrangement:
    """`notes` tell the profile, at the line of an operation, why something is not blocked.

    `formulas` has the points on which the blocks run each formula.
    """

    def __init__(self, finder: Finder, groups: Sequence[Group], alive: set[int], moving: frozenset[int]) -> None:
        self._finder, self._alive, self._moving, self._state = finder, alive, moving, context()
        self._dtypes = [slot.dtype for slot in finder.slots]
        self._last_use = {slot: k for k, group in enumerate(groups) for slot in self._used([group])}
        self._places = {group.numbers[0]: k for k, group in enumerate(groups)}
        self._read = {slot for op in finder.ops for slot, _ in op.reads()}
        self.groups: list[Group] = []
        self.blocks: list[Placed] = []
        self.notes: list[tuple[int, str]] = []
        self.formulas: dict[tuple[Formula, int], int] = {}
        while len(self.groups) < len(groups):
            self._take(groups[len(self.groups) :])

    def _used(self, groups: Sequence[Group]) -> set[int]:
        ops = [self._finder.ops[number] for group in groups for number in group.numbers]
        return {slot for op in ops for slot in (op.slot, *dict(op.reads()))}

    def _take(self, groups: Sequence[Group]) -> None:
        """The first group, and all that it starts a chain with."""
        try:
            chain = self._finder.chain(groups)
        except Refusal:
            self.groups.append(groups[0])
            return
        if chain.ending:
            ender = groups[len(chain.before) + len(chain.links)]
            if chain.links or self._finder.ops[ender.numbers[0]].kind in (DEFINE, WRITE):
                self.notes.append((ender.numbers[-1], f"no block goes past this, since {chain.ending}"))
        self.groups += chain.before
        start = len(self.groups)
        self.groups += [link.group for link in chain.links] or groups[:1]
        if _sweeps(chain.links) > 1:
            try:
                self._cut(chain, start)
            except Refusal as refusal:
                self.notes.append((chain.links[0].group.numbers[-1], f"not blocked, since {refusal}"))

    def _cut(self, chain: Chain, start: int) -> None:
        state, links, builder = self._state, chain.links, Builder(chain.grid, self._dtypes, self._moving)
        ends = {link.group.numbers[0]: count for count, link in enumerate(links, 1)}
        forced, ratios, refusals = state.settings.blocking == "on", {}, list[Refusal]()

        def doomed_after(run: Sequence[Link]) -> dict[int, Box]:
            return overwritten_by(_stages(links[ends[run[-1].group.numbers[0]] :]))

        def guess(run: Sequence[Link]) -> Block:
            """What is alive differs between ranks, so the costs count on what nothing has read yet."""
            stages = _stages(run)
            unread = {op.slot for stage in stages for op in stage.ops} - self._read
            return builder.block(stages, self._needed_after(run) | unread, doomed_after(run))[0]

        def ratio(run: Sequence[Link]) -> float:
            try:
                return costs.time_ratio(state, chain.grid, guess(run)) if _sweeps(run) > 1 else inf
            except Refusal as refusal:
                refusals.append(refusal)
                return inf

        def pays(ratio: float) -> bool:
            return ratio < inf if forced else costs.pays(ratio)

        if not forced and costs.fits_in_cache(state, chain.grid, guess(links[:1])):
            raise Refusal(FITS)
        for depth in costs.device_of(state).depths:
            runs = costs.cut(links, depth)
            ratios[depth] = ratio(runs[len(runs) > 2])
            if len(runs) == 2 and ratios[depth] < inf:  # the rest is too large a part of the chain to leave out
                first, rest = map(len, runs)
                ratios[depth] = (first * ratios[depth] + rest * min(ratio(runs[1]), 1)) / len(links)
        if not pays(min(ratios.values())):
            raise refusals[-1] if refusals and min(ratios.values()) == inf else Refusal("it would not pay")
        done = 0
        for run in costs.cut(links, min(ratios, key=ratios.__getitem__)):
            done += len(run)
            if pays(ratio(run)):
                kept, doomed = self._needed_after(run) | self._alive, doomed_after(run)
                self.blocks.append(
                    Placed(start + done - len(run), len(run), *builder.block(_stages(run), kept, doomed))
                )
                self._count(run)

    def _needed_after(self, run: Sequence[Link]) -> set[int]:
        end = self._places[run[-1].group.numbers[0]]
        return {slot for slot in self._used([link.group for link in run]) if self._last_use[slot] > end}

    def _count(self, run: Sequence[Link]) -> None:
        for link in run:
            ops = [self._finder.ops[number] for number in link.group.numbers]
            if _sweeps([link]):
                key = formula_of(ops, self._dtypes)[0], self._finder.views[ops[0].points].size
                self.formulas[key] = self.formulas.get(key, 0) + 1

    def is_due(self, state: Context) -> bool:
        """Counts this window's sweeps."""
        verdicts = [formula.repays_a_block(points, count) for (formula, points), count in self.formulas.items()]
        return any(verdicts) or state.settings.blocking == "on"


def _stages(links: Sequence[Link]) -> list[Stage]:
    return [stage for link in links for stage in link.stages]


def _sweeps(links: Sequence[Link]) -> int:
    return sum([any([stage.sweep for stage in link.stages]) for link in links])
