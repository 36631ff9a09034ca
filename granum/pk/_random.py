"""Random numbers in workunits. Each follows from a launch's seed, the work item's indices and its count of draws."""

import operator
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy

from ..runtime.context import context
from ..runtime.graph.flush import forbid_replay

__all__ = ["RandomPool", "Random_XorShift64_Pool", "Random_XorShift1024_Pool", "rand"]


class RandomPool:
    """Seeds `pk.rand`, as a member of the workunit's object or as an argument. Each launch draws new numbers."""

    def __init__(self, seed: int, num_states: int = 0) -> None:
        self._seeds = numpy.random.PCG64(operator.index(seed) % 2**64)


Random_XorShift64_Pool = Random_XorShift1024_Pool = RandomPool


def rand(dtype: Any) -> Any:
    """In a workunit: a real number from 0 up to 1, or an integer from 0 to the largest of its type."""
    raise TypeError("only a workunit can call pk.rand: outside, use granum.random")


@cache
def _usual_pool(collective: bool) -> RandomPool:
    """The ranks draw alike in the launches that they share, and differently in their own."""
    return RandomPool(0 if collective else 1 + context().rank)


def next_seed(workunit: Any, objects: Mapping[str, Any] | None, collective: bool) -> numpy.uint64:
    forbid_replay("draw random numbers")
    members = getattr(getattr(workunit, "__self__", None), "__dict__", {})
    pools = (value for value in (*(objects or {}).values(), *members.values()) if isinstance(value, RandomPool))
    return numpy.uint64(next(pools, _usual_pool(collective))._seeds.random_raw())
