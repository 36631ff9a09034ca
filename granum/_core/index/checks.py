"""The bounds of index arrays. An unchanged array is looked through once."""

from collections.abc import Sequence
from typing import Any

from ...kernels.budgets import Budget
from ...kernels.operations import INT64, resolve
from ...kernels.policy import INDEX_PARTS, checks_at_once, limits
from ...runtime.graph import readers, record
from ...runtime.graph.bases import Base, Viewed
from ...runtime.graph.calls import LIBRARY, Algorithm
from ..handle import from_base, is_array, over
from ..small import door

_bounds = Budget(1 << 20)


def note(base: Base, key: Any, value: Any) -> Any:
    """Enter a small finding about an index array, and return it."""
    return readers.remember(base, key, value, _bounds, 1000)


def extremes(arrays: Sequence[Any]) -> list[tuple[int, int]]:
    """The least and greatest of each integer array, as int64 and from at most one flush. None is empty."""
    found: list[Any] = []
    wanted = []
    for array in arrays:
        if not is_array(array) or not array.ndim:
            found.append({"extremes": (int(array.astype(INT64).min()), int(array.astype(INT64).max()))})
            continue
        key = "integers", array._view
        known = readers.findings(array._base).get(key) or note(array._base, key, {})
        if not known and door.is_small(array) and door.ready([array], None, False):
            known["extremes"] = extremes([array._host])[0]
        if not known:
            wanted.append((known, array))
        found.append(known)
    operators = [resolve(name, INT64, INT64) for name in ("minimum", "maximum")]
    reductions = [(operator, array._base, array._view) for _, array in wanted for operator in operators]
    values = (int(result.value()) for result in (record.reduce_to_scalars(reductions) if wanted else ()))
    for known, _ in wanted:
        known["extremes"] = next(values), next(values)
    return [known["extremes"] for known in found]


def _refuse_outside(least: int, greatest: int, extent: int, axis: int) -> None:
    if least < -extent or greatest >= extent:
        wrong = greatest if greatest >= extent else least
        raise IndexError(f"index {wrong} is out of bounds for axis {axis} with size {extent}")


def _check_bounds(index: Viewed, extent: int, axis: int) -> Base:
    _refuse_outside(*extremes([over(*index)])[0], extent, axis)
    return record.copy(*index)


_CHECK_BOUNDS = Algorithm(LIBRARY, _check_bounds, can_fail=True)


def _checked_in_each_call(index: Any, extent: int, axis: int) -> Any:
    """A fused function may get other indices each time."""
    if not is_array(index) or not index.ndim:
        _refuse_outside(*extremes([index])[0], extent, axis)
    else:
        index = from_base(_CHECK_BOUNDS.make([(index._base, index._view)], index.shape, INT64, extent, axis))
    return index + (index < 0) * extent


def _is_part_of_valid(index: Any, extent: int) -> bool:
    """On a GPU each check is a wait, so an array of which several parts have served is looked through whole."""
    if not limits.paged or index._view.whole or not index._base.shape:
        return False
    known = readers.findings(index._base)
    known["parts"] = known.get("parts", 0) + 1
    if known["parts"] <= INDEX_PARTS:
        return False
    if "whole" not in known:
        known["whole"] = extremes([from_base(index._base)])[0]
    least, greatest = known["whole"]
    return least >= 0 and greatest < extent


def checked(indices: Sequence[Any], extents: Sequence[int], axes: Sequence[int]) -> list[Any]:
    """Integer arrays as int64 without negative values, or IndexError."""
    first = indices[0] if len(indices) == 1 else None
    if is_array(first) and first.size and _is_part_of_valid(first, extents[0]):
        return [first if first.dtype is INT64 else first.astype(INT64, copy=False)]
    if any(not index.size for index in indices):
        return [index.astype(INT64, copy=False) for index in indices]
    if not checks_at_once():
        return list(map(_checked_in_each_call, (index.astype(INT64, copy=False) for index in indices), extents, axes))
    valid = []
    for index, (least, greatest), extent, axis in zip(indices, extremes(indices), extents, axes):
        _refuse_outside(least, greatest, extent, axis)
        index = index if is_array(index) and index.dtype is INT64 else index.astype(INT64, copy=False)
        valid.append(index + (index < 0) * extent if least < 0 else index)
    return valid
