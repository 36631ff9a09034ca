"""A rank's way through the program, as numbers that ranks compare where they meet.

The fingerprint follows the operations on arrays that are large enough to be sharded. Source lines, scalars, and whether
an array is still referenced have no part in it. The host values that have gone into sharded work are summed up apart
from it: ranks that differ in those alone still send the right messages, and so can all raise the same error.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mpi4py import MPI

from ...kernels.settings import settings
from . import checksums

checksum, mapped_file = checksums.checksum, checksums.mapped_file
_REMEMBERED = 1 << 14
_VALUE_BITS = 32  # of a seal
_VALUE_MASK = (1 << _VALUE_BITS) - 1


@dataclass(slots=True)
class Source:
    """A line of the program, and the checksum of the host values that it has given to sharded work."""

    line: str
    values: int = 0


class History:
    """`fingerprint` sums up the steps that this rank has taken, and `values` the host values in them."""

    __slots__ = ("fingerprint", "values", "compared", "sources", "_steps")

    def __init__(self) -> None:
        self.fingerprint = 1
        self.values = 0
        self.compared = self.seal()
        self.sources: dict[object, Source] = {}
        self._steps = deque([(0, self.fingerprint)], _REMEMBERED)  # whole pairs, since another thread may look

    def advance(self, *facts: int) -> None:
        self.fingerprint = hash((self.fingerprint, facts))
        self._steps.append((self._steps[-1][0] + 1, self.fingerprint))

    def latest(self) -> tuple[int, int]:
        """The count of steps so far, and their fingerprint."""
        return self._steps[-1]

    def seal(self) -> int:
        """The fingerprint and the values in one word, which travels with every collective."""
        return self.fingerprint & ~_VALUE_MASK | self.values & _VALUE_MASK

    def has_operations_of(self, seal: int) -> bool:
        return seal >> _VALUE_BITS == self.fingerprint >> _VALUE_BITS

    def has_values_of(self, seal: int) -> bool:
        return not (seal ^ self.values) & _VALUE_MASK

    def agreed(self) -> None:
        """All ranks have been seen to have the same seal."""
        self.compared = self.seal()
        if len(self.sources) > _REMEMBERED:  # of a program that keeps making new code
            self.sources.clear()

    def number(self, base: Any, size: int) -> None:
        """Give a base that no window defines its serial, which tells it from others, alike on all ranks."""
        if size >= max(settings().shard_min, 2) and MPI.COMM_WORLD.Get_size() > 1:
            self.advance(size)
            base.serial = self.fingerprint

    def contradiction(self, others: Sequence[tuple[int, int]]) -> int | None:
        """Which of these `latest` steps of other ranks has a count that this rank has reached by another way."""
        steps = self._steps.copy()
        for number, (count, fingerprint) in enumerate(others):
            if 0 <= count - steps[0][0] < len(steps) and steps[count - steps[0][0]][1] != fingerprint:
                return number
        return None


history = History()
