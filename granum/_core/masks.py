"""Selections by a boolean mask.

`b[mask]` is kept as all of `b` beside its mask for as long as only elementwise operations use it, so that
`a[mask] = f(b[mask])` is one `where`. Any other use compacts it.

The ledger shrinks the selections of all threads, so whatever looks into one must do so within a single turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy

from ..comms.geometry.layouts import seen_through
from ..kernels import policy
from ..kernels.budgets import Budget
from ..kernels.monitor import counters
from ..kernels.operations import BOOL, INT64, Operator, resolve
from ..kernels.policy import limits
from ..runtime.algorithms.compaction import Packed, compact
from ..runtime.context import context
from ..runtime.graph import flush, readers, record, turns
from ..runtime.graph.bases import Base, Viewed
from . import traps
from .handle import from_base, is_array, over_selection, view_of

if TYPE_CHECKING:
    from .array import ndarray

_masks = Budget(policy.MASK_BYTES, policy.LEAST_MASKS)


def _share(array: ndarray) -> int:
    """An array's bytes on each rank, as all of them reckon it, and those of its objects."""
    return 1000 + array.nbytes // (1 if context().replicates(array.size) else context().ranks)


class Mask:
    """The values that a boolean array had at one time, and their count once that is known."""

    def __init__(self, array: ndarray) -> None:
        self.marks: Viewed = record.copy(array._base, array._view), array._view.points()
        self.counted: int | None = None

    def count(self) -> int:
        if self.counted is None:
            self.counted = int(record.reduce_to_scalar(resolve("add", INT64, INT64), *self.marks).value())
        return self.counted


def _known_mask(marks: ndarray) -> Mask | None:
    return readers.findings(marks._base).get(("mask", marks._view))


@turns.in_one
def positions(marks: ndarray) -> ndarray:
    """In row-major order. They are shared, so nobody may change them."""
    base, key = marks._base, ("positions", marks._view)
    found: ndarray | None = readers.findings(base).get(key)
    if found is None:
        mask = _known_mask(marks)
        found = from_base(compact((base, marks._view), None, mask.counted if mask else None))
        readers.remember(base, key, found, _masks, _share(found))
    return found


class _Selection:
    """`source` is an array that had these `values` when it was picked. If it still has, they need never be stored."""

    def __init__(self, mask: Mask, values: ndarray, source: ndarray | None) -> None:
        self.mask, self.values, self.dtype, self.source = mask, values, values.dtype, source
        self._version = 0 if source is None else source._head.version
        self.number = self.last_used = _ledger.made

    def size(self) -> int:
        return self.mask.count()

    def use(self) -> None:
        _ledger.unused.discard(self.number)
        self.last_used = _ledger.made

    def compacted(self) -> Base:
        self.use()
        source = self.source
        if source is not None and source._head.version == self._version and not source._base.exposed:
            self.values = source
        try:
            return compact(self.mask.marks, (self.values._base, self.values._view), self.mask.counted)
        except BaseException:
            if self.values is source:
                self.values = from_base(record.copy(source._base, source._view))
            raise


class _Ledger:
    """Keeps selections from piling up, each as large as its source.

    Ranks may differ in which of them are alive. So flushes follow from the operations alone, and shrinking is local.
    """

    def __init__(self) -> None:
        self.made = 0
        self.unused: set[int] = set()  # the numbers of those in the window that no operation has taken yet
        self._picks = 0  # in the window
        self._derived = 0  # in the window, since the last pick
        self._flushes = 0
        self._large: list[ref[ndarray]] = []

    def make_room(self, nbytes: int, is_pick: bool) -> None:
        """For one more. A pick while none is unused begins a statement, where a flush parts nothing."""
        most = limits.stored_selections
        waiting = max(len(self.unused), self._picks // (2 if self.unused else 1) if is_pick else 0)
        if not is_pick and self._derived >= policy.LONGEST_DERIVATION:
            waiting = max(waiting, self._derived)
        full = self._flushes == counters.flushes and waiting >= most and waiting * nbytes > policy.MOST_HELD
        if full:
            flush.flush("selections fill memory")
        if self._flushes != counters.flushes:
            self.unused, self._picks, self._derived, self._flushes = set(), 0, 0, counters.flushes
        if most < policy.UNLIMITED:
            self._shrink(policy.IDLE_SELECTIONS[not (full or is_pick)])

    def _shrink(self, idle: int) -> None:
        arrays = [array for reference in self._large if (array := reference()) is not None]
        self._large = []
        for array in filter(_is_lazy, arrays):
            selection = array._lazy
            values, marks = selection.values._base, selection.mask.marks[0]
            if values.buffer is None or self.made - selection.last_used < idle:
                self._large.append(ref(array))
            elif limits.alone:
                selection.source = None  # its thread may be writing to it
                view_of(array)  # which compacts it
            elif values.layout is marks.layout:
                array._hold(Packed(marks, values, selection.size()))

    def enter(self, mask: Mask, values: ndarray, source: ndarray | None = None) -> ndarray:
        self.made += 1
        self._picks += source is not None
        self._derived = self._derived + 1 if source is None else 0
        self.unused.add(self.made)
        array = over_selection(_Selection(mask, values, source))
        self._large.append(ref(array))
        return array


_ledger = _Ledger()


def _is_lazy(value: Any) -> bool:
    """Whether it is a selection that still has its values at all places."""
    return is_array(value) and type(value._lazy) is _Selection


@turns.in_one
def pick(source: ndarray, marks: ndarray) -> ndarray:
    """`source[marks]`, where both have one shape."""
    base, view = source._base, source._view
    _ledger.make_room(_share(source), True)
    key = "mask", marks._view
    mask = _known_mask(marks) or readers.remember(marks._base, key, Mask(marks), _masks, _share(marks))
    spared = source.size - mask.count() * policy.COMPACTED_POINT if limits.counts_selections else 0
    # Where the marks lie on other ranks than the values, the selection could not shrink later.
    apart = spared > 0 and base.layout is not None and seen_through(base.layout, view) is not mask.marks[0].layout
    if not source.size or apart or spared > policy.COMPACTION_POINTS * context().ranks:
        return from_base(compact(mask.marks, (base, view)))
    return _ledger.enter(mask, from_base(record.copy(base, view)), source._through(view))


def _common_mask(operands: Sequence[Any]) -> Mask | None:
    """The mask by which all operands with axes have been selected, if there is one."""
    mask = None
    for operand in operands:
        if is_array(operand):
            if not _is_lazy(operand) or mask not in (None, operand._lazy.mask):
                return None
            mask = operand._lazy.mask
    return mask


def _everywhere(operand: Any) -> Any:
    """A selection's values at all places, marked or not."""
    if not is_array(operand):
        return operand
    operand._lazy.use()
    return operand._lazy.values


class _Guarded(Operator):
    """Runs another only where its last operand is set."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(f"{operator.name}_if", (*operator.inputs, BOOL), operator.output)
        self.functions, self.interpretable, self._operator = operator.functions, operator.interpretable, operator

    def spell(self, operands: list[str]) -> str:
        return f"({self._operator.spell(operands[:-1])}) if {operands[-1]} else pk.{self.output.name}(0)"

    def evaluate(self, *operands: Any) -> Any:
        *values, marks = numpy.broadcast_arrays(*operands)
        result = numpy.zeros(marks.shape, self.output)
        result[marks] = self._operator.evaluate(*[value[marks] for value in values])
        return result


_guarded = lru_cache(maxsize=256)(_Guarded)


def _at_all_places(mask: Mask, operator: Operator, operands: Sequence[Any]) -> tuple[Operator, list[Any]]:
    """The same work over the whole source. A function of its own may loop or trap, so it skips the unmarked."""
    spread = [_everywhere(operand) for operand in operands]
    return (_guarded(operator), [*spread, from_base(mask.marks[0])]) if operator.functions else (operator, spread)


@turns.in_one
def on_selections(run: Callable[..., ndarray], operator: Operator, operands: Sequence[Any]) -> ndarray | None:
    """The result of elementwise work, as a selection, if its operands are selections by one mask."""
    if (mask := _common_mask(operands)) is None:
        return None
    values = run(*_at_all_places(mask, operator, operands))
    _ledger.make_room(_share(values), False)
    return _ledger.enter(mask, values)


@turns.in_one
def values_behind(value: Any, marks: Any) -> Any:
    """The values at all places, if `value` is a selection by these marks."""
    # Under traps, converting the values that are left out could raise a false alarm.
    fits = _is_lazy(value) and is_array(marks) and not traps.are_set() and value._lazy.mask is _known_mask(marks)
    return _everywhere(value) if fits else None


@turns.in_one
def replace(target: ndarray, values: ndarray) -> bool:
    """`target[...] = values`, if both are selections by one mask. No view of such a target exists."""
    if _common_mask([target, values]) is None or target.dtype != values.dtype:
        return False
    target._hold(values._lazy)
    values._lazy.use()
    return True
