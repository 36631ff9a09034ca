"""Execution policies: the indices, or the teams, that a launch runs."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..kernels.errors import SetupError
from ..kernels.points import deal
from ..kernels.settings import choice, settings
from ..runtime.context import context
from ._names import ExecutionSpace

__all__ = [
    "RangePolicy", "MDRangePolicy", "TeamPolicy", "PerTeam", "PerThread", "Rank", "AUTO", "get_default_space",
    "set_default_space", "ExecutionSpaceInstance", "set_device_id", "get_device_id", "enable_uvm", "disable_uvm",
]  # fmt: skip

AUTO = object()
_MOST_AXES = 6
_MOST_LANES = 32


class Defaults:
    mode = ""  # "Serial" or "Debug", where the space changes how a workunit runs
    checked = choice("GRANUM_CHECK_BOUNDS", ("off", "on")) == "on"


def _mode(space: Any) -> str:
    """Every space runs on the job's backend. A GPU that the job does not have is refused."""
    name = ExecutionSpace(getattr(space, "value", space)).name
    if name == "HIP" or (name == "Cuda" and settings().backend != "cuda"):
        raise SetupError(f"this job runs on {settings().backend}, not on {name}: GRANUM_BACKEND chooses the space")
    return Defaults.mode if name == "Default" else name if name in ("Serial", "Debug") else ""


def set_default_space(space: Any) -> None:
    """Choose the space of policies that name none: `Serial` runs indices in order, and `Debug` checks them."""
    Defaults.mode = _mode(space)


def get_default_space() -> ExecutionSpace:
    """The space of policies that name none; unless it has been set, that of `GRANUM_BACKEND`."""
    return ExecutionSpace(Defaults.mode or ("Cuda" if settings().backend == "cuda" else "OpenMP"))


@contextmanager
def default_space(space: Any) -> Iterator[None]:
    usual, Defaults.mode = Defaults.mode, _mode(space)
    try:
        yield
    finally:
        Defaults.mode = usual


class ExecutionSpaceInstance:
    """A space with a stream of CuPy's. Launches run on Granum's own stream, and wait for the others' work on arrays."""

    def __init__(self, space: Any, stream: Any = None) -> None:
        _mode(space)
        self.value = getattr(space, "value", space)


def get_device_id() -> int:
    """The number of this rank's GPU."""
    return context().space.device_id


def set_device_id(device: int) -> None:
    """A rank keeps to one GPU, so only that one can be named."""
    if device != get_device_id():
        raise SetupError(f"this rank works on device {get_device_id()}: for several GPUs, start one rank for each")


def enable_uvm() -> None:
    """Accepted for PyKokkos's sake. On a GPU, every `View` lies in managed memory."""


disable_uvm = enable_uvm


class Policy:
    """`rank` counts the indices, and is 0 for teams. `box` has the range of each index, or the league."""

    __slots__ = ("rank", "mode", "box")
    rank: int
    mode: str
    box: tuple[range, ...]

    def words(self, box: Sequence[range]) -> tuple[int, tuple[int, ...]]:
        """For a part of the box: the count of work items, and the words that describe it to the kernel."""
        space = context().space
        items, words = deal(box, space.lockstep, space.threads)
        return min(items, 1) if self.mode == "Serial" else items, words


class RangePolicy(Policy):
    """`RangePolicy([space,] begin, end)`."""

    __slots__ = ()

    def __init__(self, *arguments: Any) -> None:
        if len(arguments) not in (2, 3):
            raise TypeError("RangePolicy takes ([space,] begin, end)")
        self.rank, self.box = 1, (range(*arguments[-2:]),)
        self.mode = _mode(arguments[0]) if len(arguments) == 3 else Defaults.mode

    @property
    def begin(self) -> int:
        """The first index."""
        return self.box[0].start

    @property
    def end(self) -> int:
        """One past the last index."""
        return self.box[0].stop


class Rank(NamedTuple):
    """The number of axes of an `MDRangePolicy`, and their order. Granum takes it as a hint."""

    n: int
    iter_outer: Any = None
    iter_inner: Any = None


class MDRangePolicy(Policy):
    """One index for each axis. Granum chooses the tiles and their order, so `tiling` and `rank` are only hints."""

    __slots__ = ()

    def __init__(
        self, begin: Sequence[int], end: Sequence[int], tiling: Any = None, space: Any = None, rank: Rank | None = None
    ) -> None:
        if not 1 <= len(begin) == len(end) <= _MOST_AXES:
            raise ValueError(f"MDRangePolicy takes as many begins as ends, from 1 to {_MOST_AXES}")
        self.rank, self.box = len(begin), tuple(map(range, begin, end))
        self.mode = Defaults.mode if space is None else _mode(space)


class PerTeam(NamedTuple):
    """Bytes of scratch memory for each team, for `TeamPolicy.set_scratch_size`."""

    value: int


class PerThread(NamedTuple):
    """Bytes of scratch memory for each thread of a team, for `TeamPolicy.set_scratch_size`."""

    value: int


class TeamPolicy(Policy):
    """`TeamPolicy([space,] league_size, team_size[, vector_length])`. A size that is no integer is chosen."""

    __slots__ = ("league_size", "_sizes", "_scratch")

    def __init__(self, *arguments: Any) -> None:
        spaced = bool(arguments) and hasattr(arguments[0], "value")
        self.mode = _mode(arguments[0]) if spaced else Defaults.mode
        if len(arguments) - spaced not in (2, 3):
            raise TypeError("TeamPolicy takes ([space,] league_size, team_size[, vector_length])")
        if self.mode == "Serial":
            raise ValueError("teams do not run in the Serial space")
        league, *sizes = arguments[spaced:]
        threads, lanes = (operator.index(n) if hasattr(n, "__index__") else None for n in (*sizes, AUTO)[:2])
        self.league_size = operator.index(league)
        if not 0 <= self.league_size < 2**63 or not (threads is None or 0 < threads < 2**31):
            raise ValueError("a league has from 0 to 2**63 - 1 teams, each of at least one thread")
        if lanes is not None and (lanes < 1 or lanes & (lanes - 1)):
            raise ValueError("the vector length must be a power of two")
        self.rank, self.box = 0, (range(league),)
        self._sizes, self._scratch = (threads or 0, min(lanes or 1, _MOST_LANES)), [0, 0, 0, 0]

    def set_scratch_size(self, level: int, *amounts: PerTeam | PerThread) -> "TeamPolicy":
        """Reserve bytes for each team, or for each thread, in the fast level 0 or the large level 1."""
        for amount in amounts:
            if level not in (0, 1) or not isinstance(amount, PerTeam | PerThread) or not 0 <= amount.value < 2**31:
                raise ValueError("set_scratch_size takes the level 0 or 1, and pk.PerTeam(n) or pk.PerThread(n) bytes")
            self._scratch[2 * isinstance(amount, PerThread) + level] = amount.value
        return self

    def words(self, box: Sequence[range]) -> tuple[int, tuple[int, ...]]:
        """For a part of the league: the count of teams, and the words that describe them to the kernel."""
        return len(box[0]), (box[0].start, self.league_size, *self._sizes, *self._scratch)
