"""The course that a rank has taken through the program, as one number that ranks compare where they meet.

It follows the operations on arrays that are large enough to be sharded. Source lines, scalars, and whether an array
is still referenced have no part in it.
"""

import zlib
from collections import deque
from typing import Any

from mpi4py import MPI

from ...kernels.settings import settings

_REMEMBERED = 1 << 14


def checksum(text: str) -> int:
    """Unlike `hash`, the same in every process."""
    return zlib.crc32(text.encode(errors="replace"))


class Course:
    """`mark` sums up the `position` steps that this rank has taken."""

    __slots__ = ("position", "mark", "_marks")

    def __init__(self) -> None:
        self.position, self.mark = 0, 1
        self._marks = deque([self.mark], _REMEMBERED)

    def advance(self, *facts: int) -> None:
        self.mark = hash((self.mark, facts))
        self.position += 1
        self._marks.append(self.mark)

    def number(self, base: Any, size: int) -> None:
        """Give a base that no window defines its serial, which tells it from others, alike on all ranks."""
        if size >= max(settings().shard_min, 2) and MPI.COMM_WORLD.Get_size() > 1:
            self.advance(size)
            base.serial = self.mark

    def contradicts(self, position: int, mark: int) -> bool:
        """Whether this rank has been at another rank's position, by another way."""
        steps_back = self.position - position
        return 0 <= steps_back < len(self._marks) and self._marks[-1 - steps_back] != mark


course = Course()
