"""A rank's way through the program, as one number that ranks compare where they meet.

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


class History:
    """`fingerprint` sums up the `position` steps that this rank has taken."""

    __slots__ = ("position", "fingerprint", "_fingerprints")

    def __init__(self) -> None:
        self.position, self.fingerprint = 0, 1
        self._fingerprints = deque([self.fingerprint], _REMEMBERED)

    def advance(self, *facts: int) -> None:
        self.fingerprint = hash((self.fingerprint, facts))
        self.position += 1
        self._fingerprints.append(self.fingerprint)

    def number(self, base: Any, size: int) -> None:
        """Give a base that no window defines its serial, which tells it from others, alike on all ranks."""
        if size >= max(settings().shard_min, 2) and MPI.COMM_WORLD.Get_size() > 1:
            self.advance(size)
            base.serial = self.fingerprint

    def contradicts(self, position: int, fingerprint: int) -> bool:
        """Whether this rank has been at another rank's position, by another way."""
        steps_back = self.position - position
        return 0 <= steps_back < len(self._fingerprints) and self._fingerprints[-1 - steps_back] != fingerprint


history = History()
