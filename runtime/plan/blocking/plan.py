"""The pass itself: puts a window's groups in a new order, with blocks among them."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from math import inf, prod
from typing import Any, NamedTuple

from ....comms.geometry.layouts import REPLICATED, Box
from ....comms.geometry.views import View
from ...context import context
from ...nodes import WRITE, Op
from ..fusion import Group
from . import costs
from .block import Block, Builder, Names, overwritten_by
from .chains import Chain, Finder, Link
from .grid import Refusal, Stage
from .prospects import APART, FITS, NO_GAIN, PARTED, Note, Prospect

_FEW_RUNS = 4  # of which the last, which may be short, is too large a part of the chain to leave out of its cost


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
    """A window's `groups` in their new order, with the `blocks` that lie in the stretches of its prospect."""

    def __init__(
        self, finder: Finder, groups: Sequence[Group], prospect: Prospect, alive: set[int], moving: frozenset[int]
    ) -> None:
        self._finder, self._alive, self._moving, self._state = finder, alive, moving, context()
        self._uncached = prospect.uncached
        self._dtypes = [slot.dtype for slot in finder.slots]
        self._places = {group.numbers[0]: k for k, group in enumerate(groups)}
        self._used = [_slots_of([finder.ops[number] for number in group.numbers]) for group in groups]
        self._last_use = {slot: k for k, slots in enumerate(self._used) for slot in slots}
        self._read = {slot for op in finder.ops for slot, _ in op.reads()}
        self.groups: list[Group] = []
        self.blocks: list[Placed] = []
        self.notes: list[Note] = []
        for stretch in prospect.stretches:
            self.groups += groups[len(self.groups) : stretch.start]
            while len(self.groups) < stretch.stop:
                self._take(groups[len(self.groups) : stretch.stop])
        self.groups += groups[len(self.groups) :]

    def _take(self, groups: Sequence[Group]) -> None:
        """The first group, and all that it starts a chain with."""
        try:
            chain = self._finder.chain(groups)
        except Refusal:
            self.groups.append(groups[0])
            return
        if chain.ending:
            ender = groups[len(chain.before) + len(chain.links)]
            self.notes.append(Note(ender.numbers[-1], f"{PARTED} {chain.ending}"))
        self.groups += chain.before
        start = len(self.groups)
        self.groups += [link.group for link in chain.links] or groups[:1]
        if _sweeps(chain.links) > 1:
            try:
                self._cut(chain, start)
            except Refusal as refusal:
                self.notes.append(Note(chain.links[0].group.numbers[-1], f"{APART} {refusal}"))

    def _cut(self, chain: Chain, start: int) -> None:
        state, links, forced = self._state, chain.links, self._state.settings.blocking == "on"
        if not forced and self._uncached.isdisjoint([link.group.numbers[0] for link in links]):
            raise Refusal(FITS)
        builder, cutter = Builder(chain.grid, self._dtypes, self._moving), costs.Cutter(links)
        ratios, refusals = dict[Block, float](), list[Refusal]()  # most runs of a loop make the same block

        @cache
        def doomed_after(end: int) -> dict[int, Box]:
            return overwritten_by(_stages(links[end:]))

        @cache
        def ratio(run: range) -> float:
            """What is alive differs between ranks, so the costs count on what nothing has read yet."""
            own = links[run.start : run.stop]
            if _sweeps(own) < 2:
                return inf
            stages = _stages(own)
            unread = {op.slot for stage in stages for op in stage.ops} - self._read
            block = builder.block(stages, self._needed_after(own) | unread, doomed_after(run.stop))[0]
            try:
                return ratios.get(block) or ratios.setdefault(block, costs.time_ratio(state, chain.grid, block))
            except Refusal as refusal:
                refusals.append(refusal)
                return inf

        @cache
        def ratio_at(depth: int) -> float:
            runs = list(islice(cutter.runs(depth), _FEW_RUNS + 1))
            typical, rest = ratio(runs[len(runs) > 2]), runs[-1]
            if not 1 < len(runs) <= _FEW_RUNS or typical == inf:
                return typical
            return (rest.start * typical + len(rest) * min(ratio(rest), 1)) / len(links)

        def pays(ratio: float) -> bool:
            return ratio < inf if forced else costs.pays(ratio)

        depth = min(costs.device_of(state).depths, key=ratio_at)
        if not pays(ratio_at(depth)):
            raise refusals[-1] if refusals and ratio_at(depth) == inf else Refusal(NO_GAIN)
        for run in cutter.runs(depth):
            if pays(ratio(run)):
                own = links[run.start : run.stop]
                kept = self._needed_after(own) | self._alive
                block, names = builder.block(_stages(own), kept, doomed_after(run.stop))
                self.blocks.append(Placed(start + run.start, len(run), block, names))

    def _needed_after(self, run: Sequence[Link]) -> set[int]:
        places = [self._places[link.group.numbers[0]] for link in run]
        return {slot for place in places for slot in self._used[place] if self._last_use[slot] > places[-1]}


def _slots_of(ops: Sequence[Op]) -> set[int]:
    return {slot for op in ops for slot in (op.slot, *dict(op.reads()))}


def _stages(links: Sequence[Link]) -> list[Stage]:
    return [stage for link in links for stage in link.stages]


def _sweeps(links: Sequence[Link]) -> int:
    return sum([any([stage.sweep for stage in link.stages]) for link in links])
