"""Merges neighbouring axes into one loop, wherever every array steps through them as through a single axis."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod

from .body import Shape

Run = list[int]  # axes that one loop walks together, slowest first; an empty run is a loop of one turn
Walk = tuple[Shape, list[Shape]]  # a shape, and the strides of some arrays along it


def merge(axes: Iterable[int], walks: Sequence[Walk]) -> list[Run]:
    """The fewest runs that take the axes in this order, and serve all the walks."""
    runs: list[Run] = []
    for axis in axes:
        if runs and all([_joins(shape, strides, runs[-1][-1], axis) for shape, strides in walks]):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _joins(shape: Shape, strides: list[Shape], outer: int, inner: int) -> bool:
    extent = shape[inner]
    for own in strides:
        slow, fast = own[outer], own[inner]
        if slow != fast * extent:
            return False
    return True


@lru_cache(maxsize=1024)
def fewest_loops(shape: Shape, axes: Sequence[int], *strides: Shape) -> tuple[Shape, ...]:
    """The loops over these axes, slowest first. Each has its extent, and then the stride of each array."""
    runs = merge([axis for axis in axes if shape[axis] != 1], [(shape, list(strides))])
    return tuple([(prod([shape[axis] for axis in run]), *[own[run[-1]] for own in strides]) for run in runs])


def pattern(shape: Shape, strides: list[Shape], guide: int) -> tuple[int, ...]:
    """All that the order of the loops, their merging and the kinds of access depend on."""
    facts = [guide]
    for axis in range(len(shape)):
        facts.append(shape[axis] == 1)
        for own in strides:
            stride = own[axis]
            facts.append(min(max(stride, -2), 2) + 2)
        for other in range(len(shape)):
            if other != axis:
                stride, rival = strides[guide][axis], strides[guide][other]
                facts.append(2 * (abs(stride) > abs(rival)) + _joins(shape, strides, axis, other))
    return tuple(facts)
