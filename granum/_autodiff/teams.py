"""Teams of ranks. Each runs Granum by itself, on shots or members of its own, and their arrays can be joined."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy

from .._core import handle, numbers
from .._core.convert import as_array
from ..comms.geometry.boxes import common, volume, within
from ..comms.geometry.layouts import REPLICATED, Layout, balanced
from ..comms.geometry.views import Shape, whole
from ..comms.job import library
from ..comms.transport.teams import Links, Piece
from ..kernels.errors import SetupError
from ..kernels.monitor import counters
from ..runtime.context import context, has_started, start_on
from ..runtime.graph import agreement, flush, record, taping
from ..runtime.graph.bases import Base
from . import trees
from .entries import no_rule

__all__ = ["teams"]

Item = TypeVar("Item")


class Teams:
    """What `granum.teams` returns. This rank's team is number `index` of `count`, and has `size` ranks.

    All ranks of all teams must call `sum`, `mean` and `broadcast` together. They take arrays, numbers, or tuples, lists
    and dicts of them, and give every team the same bits. Each shard goes straight to the ranks that hold its place.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self._sizes, self._links = list(sizes), Links(sizes)
        self.count, self.index, self.size = len(sizes), self._links.team, sizes[self._links.team]
        start_on(self._links.own)
        self._links.open(context().job)

    def __repr__(self) -> str:
        return f"<team {self.index} of {self.count}, with {self.size} ranks>"

    def share(self, items: Iterable[Item]) -> list[Item]:
        """This team's run of the items, whose length goes with the team's size. It may be empty."""
        listed, before, ranks = list(items), sum(self._sizes[: self.index]), sum(self._sizes)
        return listed[-(-len(listed) * before // ranks) : -(-len(listed) * (before + self.size) // ranks)]

    def sum(self, x: Any) -> Any:
        """The sum of all teams' `x`."""
        return self._joined("sum", x, self._summed)

    def mean(self, x: Any) -> Any:
        """The mean of all teams' `x`, each of which counts once."""
        return trees.mapped(lambda total: total / self.count, self.sum(x))

    def broadcast(self, x: Any, root: int = 0) -> Any:
        """A copy of the `x` of the team `root`. The other teams' `x` gives only the shapes and the dtypes."""
        if not 0 <= operator.index(root) < self.count:
            raise ValueError(f"root must be a team from 0 to {self.count - 1}, not {root}")
        return self._joined(f"broadcast from team {root}", x, lambda base: self._spread(base, root))

    def _joined(self, name: str, tree: Any, join: Callable[[Base], Base]) -> Any:
        flush.forbid_replay("join the arrays of teams")
        arrays = [as_array(leaf) for leaf in trees.leaves(tree)]
        if any([taping.follows(array._base) for array in arrays]):
            raise no_rule(f"teams.{name}")
        if name == "sum":
            arrays = [array.astype(int) if array.dtype.kind == "b" else array for array in arrays]
        forms = trees.rebuilt(tree, [f"{array.dtype}{list(array.shape)}" for array in arrays])
        self._links.agree(f"{name} of {forms}, sharded from {context().settings.shard_min} elements")
        found = []
        for array in arrays:
            own = record.copy(array._base, array._view, self._layout(array.shape, self.index))
            joined = handle.from_base(join(own) if array.size else own)
            found.append(numbers.ours(joined.to_numpy()[()]) if handle.is_scalar(array) else joined)
        return trees.rebuilt(tree, found)

    def _layout(self, shape: Shape, team: int) -> Layout:
        """Each team can work out the others'."""
        size, ranks = whole(shape).size, self._sizes[team]
        is_whole = ranks == 1 or not shape or size < max(context().settings.shard_min, 1)
        return REPLICATED if is_whole else balanced(shape, ranks)

    def _summed(self, base: Base) -> Base:
        """Up a binomial tree and down again, so that one team alone rounds each sum."""
        distance = 1
        while distance < self.count:
            if self.index % (2 * distance) == distance:
                self._send(base, self.index - distance)
            elif not self.index % (2 * distance) and self.index + distance < self.count:
                total = handle.from_base(base)
                total += handle.from_base(self._received(base, self.index + distance))
            distance *= 2
        return self._spread(base, 0)

    def _spread(self, base: Base, root: int) -> Base:
        place, distance = (self.index - root) % self.count, 1
        while distance < self.count:
            if place < distance and place + distance < self.count:
                self._send(base, (self.index + distance) % self.count)
            elif distance <= place < 2 * distance:
                base = self._received(base, (self.index - distance) % self.count)
            distance *= 2
        return base

    def _pieces(self, shape: Shape, sender: int, receiver: int) -> list[tuple[int, tuple[slice, ...]]]:
        """The other team's ranks that this one exchanges with, each with the part of this rank's shard."""
        rank, sends = context().rank, self.index == sender
        other = receiver if sends else sender
        own, theirs = self._layout(shape, self.index).box(shape, rank), self._layout(shape, other)
        everyone_has_it = self._layout(shape, sender) is REPLICATED
        pieces = []
        for peer in range(self._sizes[other]):
            source, target = (rank, peer) if sends else (peer, rank)
            if own is None or (everyone_has_it and target % self._sizes[sender] != source):
                continue
            if (box := common(own, theirs.box(shape, peer))) is not None and volume(box):
                pieces.append((peer, within(box, own)))
        return pieces

    def _send(self, base: Base, team: int) -> None:
        computed = record.laid_out(base, whole(base.shape), self._layout(base.shape, self.index))
        context().job.confirm()
        shard, parts = computed.shard(), self._pieces(base.shape, self.index, team)
        pieces = [Piece(peer, context().space.to_host(shard[(*part, ...)]).copy()) for peer, part in parts]
        counters.messages += len(pieces)
        counters.bytes_sent += sum([piece.values.nbytes for piece in pieces])
        self._links.send(team, pieces)

    def _received(self, like: Base, team: int) -> Base:
        base = record.new_base(like.shape, like.dtype, self._layout(like.shape, self.index))
        parts = [(peer, base.shard()[(*part, ...)]) for peer, part in self._pieces(like.shape, team, self.index)]
        pieces = [Piece(peer, numpy.empty(part.shape, like.dtype)) for peer, part in parts]
        self._links.receive(team, pieces)
        for (_, part), piece in zip(parts, pieces):
            context().space.from_host(part, piece.values)
        if base.layout is REPLICATED:
            agreement.made_from(base, context().space.to_host(base.shard()))
        return base


def teams(size: int | Sequence[int] = 1) -> Teams:
    """Divide the job into teams of `size` neighbouring ranks. Call it on every rank, before any array.

    The last team has the ranks that are left, and a list gives each team's size. From then on an array is sharded over
    this rank's team alone, and `granum.comm` is the team's communicator.
    """
    ranks = library.WORLD.Get_size()
    sizes = [operator.index(each) for each in (size if isinstance(size, Sequence) else [size])]
    if not sizes or min(sizes) < 1:
        raise ValueError(f"a team has at least one rank, not {size}")
    if not isinstance(size, Sequence):
        sizes = [min(sizes[0], ranks - first) for first in range(0, ranks, sizes[0])]
    if sum(sizes) != ranks:
        raise ValueError(f"teams of {sizes} ranks do not make up a job of {ranks}")
    if has_started():
        raise SetupError("Granum has already started: call teams before the first array and the first use of comm")
    return Teams(sizes)
