"""Taking rows to listed places on a GPU, with the result of a loop over the points.

Where their order shows, the points are sorted by place, a stretch at a time, and one thread serves each group of equal
places. The host waits for none of it.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy

from ...comms.geometry.views import Shape
from ...kernels.axes import fewest_loops
from ...kernels.launch import Pointer
from ...kernels.operations import FLOAT64, DType
from ...kernels.policy import COMPARED_POINTS, LONG_GROUP
from ...kernels.workunits import depositing, on_warps
from ...kernels.workunits.depositing import POINT_BITS
from ...kernels.workunits.on_warps import DIGIT_BITS, LANES, TILE_BITS
from .scratch import Local, Room, advanced, as_words, run, table

STRETCH = 1 << POINT_BITS
_COUNTS = numpy.dtype("i4")  # within a stretch
_FOLDED_IN_WARPS = ("add", "subtract", "multiply", "minimum", "maximum")  # their code is short enough to unroll


class Rows(NamedTuple):
    """Where the element lies whose indices are all zero, and the strides from there."""

    origin: Pointer
    strides: Shape


class Index(NamedTuple):
    """So many int64 row-major positions in some neighbouring axes."""

    places: Pointer
    points: int
    axes: range


class _Groups(NamedTuple):
    """Those of the stretch that begins at point `first`."""

    first: int
    number: int
    entries: Room
    starts: Room


class Grouping:
    """Keeps the groups of an index array that serves again and again, from the first time that they are needed."""

    def __init__(self) -> None:
        self.stretches: list[_Groups] | None = None


class _Geometry(NamedTuple):
    """As the workunits take it. A row has `width` elements."""

    axes: Local
    along: int
    indexed: int
    inner: int
    width: int


@lru_cache(maxsize=128)
def _geometry(shape: Shape, axes: range, spread: Shape, dense: Shape) -> _Geometry:
    row = shape[: axes.start] + shape[axes.stop :]
    strides = dense[: axes.start] + dense[axes.start + 1 :], spread[: axes.start] + spread[axes.stop :]
    along, indexed = fewest_loops(row, range(len(row)), *strides), fewest_loops(shape, axes, spread) or ((1, 0),)
    pairs = [*[(extent, step) for extent, step, _ in along], *[(extent, step) for extent, _, step in along], *indexed]
    numbers = table(*[number for pair in pairs for number in pair])
    return _Geometry(numbers, len(along), len(indexed), prod(shape[axes.stop :]), prod(row))


def _sorted_entries(places: Pointer, count: int, extent: int) -> Room:
    entries = Room(count)
    if count <= COMPARED_POINTS:
        run(depositing.sort_by_comparing, count, entries.pointer, places, count)
        return entries
    tiles, digits = -(-count >> TILE_BITS), 1 << DIGIT_BITS
    counts, totals, spare, source = Room(digits * tiles, _COUNTS), Room(digits, _COUNTS), Room(count), places
    for shift in range(POINT_BITS, POINT_BITS + max((extent - 1).bit_length(), 1), DIGIT_BITS):
        entries, spare = spare, entries
        arguments = entries.pointer, source, counts.pointer, totals.pointer, count, tiles, shift
        run(on_warps.sort_by_digit, LANES * tiles, *arguments, 0)
        run(on_warps.add_up_rows, LANES * digits, counts.pointer, totals.pointer, tiles, digits * tiles)
        run(on_warps.sort_by_digit, LANES * tiles, *arguments, 1)
        source = entries.pointer
    return entries


def _grouped(index: Index, extent: int) -> Iterator[_Groups]:
    for first in range(0, index.points, STRETCH):
        count = min(STRETCH, index.points - first)
        entries, groups = _sorted_entries(advanced(index.places, first), count, extent), min(extent, count)
        starts = Room(groups + 1, _COUNTS)
        run(depositing.find_groups, groups + 1, starts.pointer, entries.pointer, count, int(extent <= count))
        yield _Groups(first, groups, entries, starts)


def needs_groups(operation: str | None, target: DType, values: DType, ordered: bool) -> bool:
    """Atomics do for sums that are the same in any order. Those of float32 would drop subnormal numbers."""
    if operation != "add":
        return ordered or operation is not None
    if target.kind in "iu":
        return target.itemsize < 4 or numpy.promote_types(target, values).kind not in "iu"
    return ordered or target != FLOAT64 or values.kind == "c"


def deliver(
    target: Rows,
    shape: Shape,
    index: Index,
    values: Rows,
    operation: str | None,
    ordered: bool,
    grouping: Grouping | None = None,
) -> None:
    """As `by_indices.scatter`, within this rank. In `values`, one axis for the points replaces the indexed ones."""
    if not index.points or 0 in shape:
        return
    spread, dense, axes = target.origin, values.origin, index.axes
    sorts = needs_groups(operation, spread.dtype, dense.dtype, ordered)
    if operation is None:
        spread, dense = as_words(spread), as_words(dense)
    *geometry, width = _geometry(shape, axes, target.strides, values.strides)
    near = values.strides[axes.start]
    if not sorts:
        workunit = depositing.spreader(operation is not None)
        return run(workunit, index.points * width, spread, dense, near, *geometry, index.points, index.places)
    stretches: Iterable[_Groups] = _grouped(index, prod(shape[axes.start : axes.stop]))
    if grouping is not None:
        stretches = grouping.stretches = grouping.stretches or list(stretches)
    for first, groups, entries, starts in stretches:
        points = min(STRETCH, index.points - first)
        in_warps = operation in _FOLDED_IN_WARPS and points > max(LONG_GROUP * groups, COMPARED_POINTS)
        fold = (depositing.warp_folder if in_warps else depositing.folder)(operation, spread.dtype)
        items, part = groups * width * (LANES if in_warps else 1), advanced(dense, first * near)
        run(fold, items, spread, part, near, *geometry, groups, entries.pointer, starts.pointer)
