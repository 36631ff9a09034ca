"""An allgather in O(log P) messages a rank. Those of MPI that do not block may send to every rank.

The ranks are halved again and again. From the smallest groups up, each rank swaps what its half knows with a rank of
the other half. What a half knows is one stretch of the result, so nothing is copied or reordered.

    ranks     0   1   2   3   4
                          +---+        3 and 4 know [3:5]
              +---+   +---+---+        0 and 1 know [0:2]; 2 swaps with 3, and also sends to 4
              +---+---+---+---+        0 swaps with 2, and 1 with 3; 0 also sends to 4
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from mpi4py import MPI

LARGEST_MESSAGE = 1 << 30  # bytes: longer data goes in pieces, since many MPIs count in 32 bits


class Round(NamedTuple):
    """The parts of the ranks `known` go to `targets`, and those of `learnt` come from `source`."""

    known: range
    targets: range
    learnt: range
    source: int


class Parts(NamedTuple):
    """Memory in which the part of rank k lies between the offsets `starts[k]` and `starts[k + 1]`."""

    address: int
    starts: Sequence[int]

    def of(self, ranks: range) -> list[Any]:
        start = self.starts[ranks.start]
        return pieces(self.address + start, self.starts[ranks.stop] - start)


def even_parts(address: int, nbytes: int, ranks: int) -> Parts:
    return Parts(address, range(0, nbytes * (ranks + 1), nbytes) if nbytes else [0] * (ranks + 1))


def pieces(address: int, nbytes: int) -> list[Any]:
    """Memory as MPI buffers, each short enough for one message."""
    return [
        [MPI.buffer.fromaddress(address + start, min(LARGEST_MESSAGE, nbytes - start)), MPI.BYTE]
        for start in range(0, nbytes, LARGEST_MESSAGE)
    ]


@lru_cache(maxsize=16)
def rounds(rank: int, size: int) -> tuple[Round, ...]:
    found, group = [], range(size)
    while len(group) > 1:
        low, high = group[: len(group) // 2], group[len(group) // 2 :]
        group, other = (low, high) if rank in low else (high, low)
        seat = group.index(rank)
        found.append(Round(group, other[seat :: len(group)], other, other[seat % len(other)]))
    return tuple(found[::-1])


def requests(
    turn: Round, memories: Sequence[Parts], tag: int, receive: Callable[..., Any], send: Callable[..., Any]
) -> list[Any]:
    """One round's requests. MPI may start persistent ones in any order, so each piece has a tag of its own."""
    incoming, outgoing = (
        list(enumerate((piece for memory in memories for piece in memory.of(ranks)), tag))
        for ranks in (turn.learnt, turn.known)
    )
    receives = [receive(piece, turn.source, own_tag) for own_tag, piece in incoming]
    return receives + [send(piece, target, own_tag) for target in turn.targets for own_tag, piece in outgoing]


class Gathering:
    """An allgather that is under way. It moves on only while it is tested, and `owner` keeps its memory alive."""

    def __init__(self, comm: MPI.Intracomm, tag: int, memory: Parts, owner: object) -> None:
        turns = rounds(comm.Get_rank(), comm.Get_size())
        self._later = (requests(turn, [memory], tag, comm.Irecv, comm.Isend) for turn in turns)
        self._current, self._owner = next(self._later, None), owner

    def Test(self) -> bool:
        while self._current is not None and MPI.Request.Testall(self._current):
            self._current = next(self._later, None)
        return self._current is None
