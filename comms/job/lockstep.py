"""The course that a rank has taken through the program, as one number that ranks compare where they meet.

It follows the operations on arrays that are large enough to be sharded. Source lines, scalars, and whether an array
is still referenced have no part in it.
"""

import zlib
from collections import deque
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from mpi4py import MPI

from ...kernels.settings import settings
from ..geometry.views import View

_REMEMBERED = 1 << 14


def checksum(text: str) -> int:
    """Unlike `hash`, the same in every process."""
    return zlib.crc32(text.encode(errors="replace"))


class Course:
    """`mark` sums up the `position` steps that this rank has taken. Serials tell bases apart, alike on all ranks."""

    __slots__ = ("position", "mark", "serials", "_marks", "_outlines")

    def __init__(self) -> None:
        self.position, self.mark = 0, 1
        self.serials: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._marks = deque([self.mark], _REMEMBERED)
        self._outlines: WeakKeyDictionary[object, tuple[int, list[int]]] = WeakKeyDictionary()

    def advance(self, *facts: int) -> None:
        self.mark = hash((self.mark, facts))
        self.position += 1
        self._marks.append(self.mark)

    def number(self, base: object, size: int) -> None:
        """Note a base that no window defines."""
        if size >= max(settings().shard_min, 2) and MPI.COMM_WORLD.Get_size() > 1:
            self.advance(size)
            self.serials[base] = self.mark

    def run_window(self, plan: object, ops: Sequence[Any], inputs: list[int], bases: Sequence[object]) -> None:
        """`inputs` are the serials of the window's computed bases, and `bases` has the live ones by slot."""
        outline = self._outlines.get(plan)
        if outline is None:
            outline = self._outlines[plan] = _outline(ops)
        signature, defined = outline
        if signature:
            self.advance(signature, *filter(None, inputs))
            for serial, slot in enumerate(defined, self.mark):
                if bases[slot] is not None:
                    self.serials[bases[slot]] = serial

    def contradicts(self, position: int, mark: int) -> bool:
        """Whether this rank has been at another rank's position, by another way."""
        steps_back = self.position - position
        return 0 <= steps_back < len(self._marks) and self._marks[-1 - steps_back] != mark


def _outline(ops: Sequence[Any]) -> tuple[int, list[int]]:
    """A hash of the large operations, or 0, and the slots of their results. Small work may have shifted the slots."""
    least, facts = settings().shard_min, []
    results: dict[int, int] = {}
    for kind, operator, slot, view, operands, _ in ops:
        if view.shape and view.size >= least:
            reads = [(results.get(source, -1), _geometry(read)) for source, read in operands if source >= 0]
            facts.append((kind, checksum(operator.name), operator.output.num, _geometry(view), *reads))
            results.setdefault(slot, len(results))
    return hash(tuple(facts)) if facts else 0, list(results)


def _geometry(view: View) -> int:
    return hash((view.shape, view.axes, view.offsets, view.shifts))


course = Course()
