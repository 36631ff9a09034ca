"""Selections by a boolean mask.

`b[mask]` is kept as all of `b` beside its mask for as long as only elementwise operations use it, so that
`a[mask] = f(b[mask])` is one `where`. Any other use compacts it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from ..comms.geometry.views import whole
from ..kernels.operations import INT64, resolve
from ..kernels.policy import COMPACTED_POINT, COMPACTION_POINTS, limits
from ..runtime.algorithms.compaction import compact
from ..runtime.context import context
from ..runtime.graph import readers, record
from ..runtime.graph.bases import Viewed
from . import traps
from .handle import (
    from_base,
    is_array,
    over_selection,
)

if TYPE_CHECKING:
    from .array import ndarray

_selections: list[ref[ndarray]] = []


class Mask:
    """The values that a boolean array had at one time, and what has been worked out from them."""

    def __init__(self, array: ndarray) -> None:
        self.marks: Viewed = record.copy(array._base, array._view), array._view.points()
        self.counted: int | None = None
        self._positions: ndarray | None = None

    @staticmethod
    def of(array: ndarray) -> Mask:
        findings, key = readers.findings(array._base), ("mask", array._view)
        if key not in findings:
            findings[key] = Mask(array)
        return findings[key]

    def count(self) -> int:
        if self.counted is None:
            self.counted = int(record.reduce_to_scalar(resolve("add", INT64, INT64), *self.marks).value())
        return self.counted

    def positions(self) -> ndarray:
        """In row-major order. They are shared, so nobody may change them."""
        if self._positions is None:
            self._positions = from_base(compact(self.marks, None, self.counted))
        return self._positions


class _Selection(NamedTuple):
    """`source` is an array that had these `values` at a `version`. If it still has, they need never be stored."""

    mask: Mask
    values: ndarray
    source: ndarray | None = None
    version: int = 0

    def compacted(self, array: Any) -> Viewed:
        """`array` is the one that holds this selection."""
        mask, values, source, version = self
        if source is not None and source._head.version == version and not source._base.exposed:
            values = source
            array._hold(_Selection(mask, values))
        try:
            base = compact(mask.marks, (values._base, values._view), mask.counted)
        except BaseException:
            if values is source:
                array._hold(_Selection(mask, from_base(record.copy(values._base, values._view))))
            raise
        return base, whole(base.shape)


def picked(mask: Mask, values: ndarray, source: ndarray | None = None) -> ndarray:
    array = over_selection(_Selection(mask, values, source, 0 if source is None else source._head.version))
    if limits.alone:
        _compact_old_ones()
        _selections.append(ref(array))
    return array


def _compact_old_ones() -> None:
    alive = [array for reference in _selections if (array := reference()) is not None and array._lazy is not None]
    _selections[:] = map(ref, alive)
    for array in [array for array in alive if array._lazy.values._base.buffer is not None][: -limits.stored_selections]:
        array._point_at(*array._lazy.compacted(array))


def pick(source: ndarray, marks: ndarray) -> ndarray:
    """`source[marks]`, where both have one shape."""
    mask = Mask.of(marks)
    spared = source.size - mask.count() * COMPACTED_POINT if limits.counts_selections else 0
    if not source.size or spared > COMPACTION_POINTS * context().ranks:
        return from_base(compact(mask.marks, (source._base, source._view)))
    return picked(mask, from_base(record.copy(source._base, source._view)), source._through(source._view))


def common_mask(operands: Sequence[Any]) -> Mask | None:
    """The mask by which all operands with axes have been selected, if there is one."""
    mask = None
    for operand in operands:
        if is_array(operand):
            if operand._lazy is None or mask not in (None, operand._lazy.mask):
                return None
            mask = operand._lazy.mask
    return mask


def everywhere(operand: Any) -> Any:
    """A selection's values at all places, marked or not."""
    return operand._lazy.values if is_array(operand) else operand


def is_picked_by(value: Any, marks: Any) -> bool:
    # Under traps, converting the values that are left out could raise a false alarm.
    lazy = value._lazy if is_array(value) and is_array(marks) and not traps.are_set() else None
    return lazy is not None and lazy.mask is readers.findings(marks._base).get(("mask", marks._view))


def replace(target: ndarray, values: ndarray) -> bool:
    """`target[...] = values`, if both are selections by one mask. No view of such a target exists."""
    if common_mask([target, values]) is None or target.dtype != values.dtype:
        return False
    target._hold(values._lazy)
    return True
