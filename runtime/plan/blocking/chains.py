"""Finds chains: runs of groups that lie on one grid. Small work that does not, and need not wait, goes first."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ....comms.geometry.views import View
from ...nodes import Op, Read, Slot
from ..formulas import is_exact
from ..fusion import Group
from .grid import Grid, Refusal, Stage, grid_for


class Link(NamedTuple):
    """A group, with a stage for each of its independent parts."""

    group: Group
    stages: list[Stage]


@dataclass
class Chain:
    """Its groups run as `before`, then `links`. `ending` says why the next group has not joined."""

    grid: Grid
    before: list[Group] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    ending: str = ""
    read: set[int] = field(default_factory=set)  # families, by the links
    written: set[int] = field(default_factory=set)


class Finder(NamedTuple):
    """`small` is the size up to which NumPy may stand in for a kernel for good."""

    ops: Sequence[Op]
    slots: Sequence[Slot]
    views: Sequence[View]
    apart: Container[int]
    small: int

    def chain(self, groups: Sequence[Group]) -> Chain:
        """The longest that begins with the first of these maps."""
        chain = Chain(grid_for(self._ops(groups[0]), self.views, self.slots, self.apart))
        for group in groups:
            ops = self._ops(group)
            read = {self.slots[slot].family for op in ops for slot, _ in op.reads()}
            written = {self.slots[op.slot].family for op in ops}
            try:
                chain.links.append(Link(group, self._stages(ops, chain.grid)))
            except Refusal as refusal:
                waits = bool(written & (chain.read | chain.written) or read & chain.written)
                if waits or not chain.links or not self._is_small(group, chain.grid):
                    chain.ending = str(refusal)
                    break
                chain.before.append(group)
            else:
                chain.read |= read
                chain.written |= written
        return chain

    def _ops(self, group: Group) -> list[Op]:
        return [self.ops[number] for number in group.numbers]

    def _stages(self, ops: list[Op], grid: Grid) -> list[Stage]:
        stages = [grid.stage(part) for part in _parts(ops)]
        if self.views[ops[0].points].size <= self.small and not all(map(is_exact, ops)):
            raise Refusal("NumPy computes a function on a few points, and a kernel might round it otherwise")
        return stages

    def _is_small(self, group: Group, grid: Grid) -> bool:
        return group.whole is None and not grid.is_sweep(self.views[self.ops[group.numbers[0]].points].size)


def _parts(ops: list[Op]) -> list[list[Op]]:
    """Sets of a group's operations that touch nothing of what the others write, and so can run in any order."""
    if len(ops) == 1:
        return [ops]
    written = {Read(op.slot, op.view) for op in ops}
    parts: list[tuple[set[Read], list[int]]] = []
    for number, op in enumerate(ops):
        accesses, members = {*op.reads(), Read(op.slot, op.view)} & written, [number]
        for other in [part for part in parts if not accesses.isdisjoint(part[0])]:
            parts.remove(other)
            accesses, members = accesses | other[0], members + other[1]
        parts.append((accesses, members))
    return [[ops[number] for number in sorted(members)] for _, members in parts]
