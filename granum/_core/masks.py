"""Selections by a boolean mask.

`b[mask]` is kept as all of `b` beside its mask for as long as only elementwise operations use it, so that
`a[mask] = f(b[mask])` is one `where`, and `b[mask].sum()` one pass. Any other use compacts it, and so does much work.

The ledger shrinks the selections of all threads, so whatever looks into one must do so within a single turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from threading import get_ident
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy

from ..comms.geometry.layouts import REPLICATED, seen_through
from ..comms.geometry.views import View
from ..kernels import policy
from ..kernels.budgets import Budget
from ..kernels.monitor import counters
from ..kernels.operations import BOOL, INT64, Operator, resolve
from ..kernels.policy import limits
from ..runtime.algorithms.compaction import Packed, Sieve, compact
from ..runtime.context import context
from ..runtime.graph import flush, origins, readers, record, taping, turns
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.scalars import Scalar
from ..runtime.graph.window import window
from . import traps
from .handle import from_base, is_array, over_selection, view_of

if TYPE_CHECKING:
    from .array import ndarray

_masks = Budget(policy.MASK_BYTES, policy.LEAST_MASKS)
_COUNTING = resolve("add", INT64, INT64)
_LEFT_OUT = {"add": 0, "logical_or": 0, "logical_and": 1}  # what counts for nothing in these reductions


def _share(array: ndarray) -> int:
    """An array's bytes on each rank, as all of them reckon it, and those of its objects."""
    size = view_of(array).size
    sharers = 1 if limits.alone or context().replicates(size) else context().ranks
    return 1000 + size * array._base.dtype.itemsize // sharers


def _sifts() -> bool:
    """Whether what is alive may decide what is compacted."""
    return limits.alone and policy.checks_at_once()


class Mask:
    """The values that a boolean array had at one time, and their count once that is known."""

    def __init__(self, array: ndarray) -> None:
        self.origin = origins.origin_of(array._base, array._view)
        self.marks: Viewed = record.copy(array._base, array._view), array._view.points()
        self.counted: int | None = None
        self.tally: Scalar | None = None  # the count, from a pass that had other work too
        self.work = 0  # operations on its selections, since the last pick
        self.picks: list[tuple[int, ref[ndarray]]] = []  # not compacted yet, with their threads
        self._sieve: Sieve | None = None

    def equals(self, other: Mask) -> bool:
        return self is other or origins.are_equal(self.origin, other.origin)

    def has_much_work(self) -> bool:
        return self.work >= policy.LAZY_OPERATIONS and policy.checks_at_once()

    @turns.in_one
    def count(self) -> int:
        if self.counted is None and self.tally is None and _sifts():
            return self.sieve().count
        if self.counted is None:
            tally = record.reduce_to_scalar(_COUNTING, *self.marks) if self.tally is None else self.tally
            self.counted = int(tally.value())
        return self.counted

    def sieve(self) -> Sieve:
        """This runs the window, which would store a whole copy for each pick. So those are compacted too."""
        if self._sieve is not None and not self.picks:
            return self._sieve
        picks, self.picks = self.picks, []
        arrays: list[Any] = [reference() for thread, reference in picks if thread == get_ident()]
        plain = [array for array in arrays if _is_lazy(array) and array._lazy.mask is self]
        with _WithoutCopies([array._lazy for array in plain]):
            if self._sieve is None:
                self._sieve = Sieve(self.marks, self.counted)
                self.counted = self._sieve.count
            for array in plain:
                view_of(array)
        return self._sieve

    def compact(self, base: Base, view: View) -> Base:
        return self.sieve().keep(base, view) if _sifts() else compact(self.marks, (base, view), self.counted)


def _known_mask(marks: ndarray) -> Mask | None:
    return readers.findings(marks._base).get(("mask", marks._view))


@turns.in_one
def positions(marks: ndarray) -> ndarray:
    """In row-major order. They are shared, so nobody may change them."""
    base, key = marks._base, ("positions", marks._view)
    found: ndarray | None = readers.findings(base).get(key)
    if found is None:
        mask = _known_mask(marks)
        if mask is not None and marks.size and _sifts():
            found = from_base(mask.sieve().positions())
        else:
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

    def can_borrow(self) -> bool:
        source = self.source
        if source is None or source is self.values:
            return False
        return source._head.version == self._version and not source._base.exposed

    def compacted(self) -> Base:
        self.use()
        if self.mask.picks:
            self.mask.picks = [pick for pick in self.mask.picks if getattr(pick[1](), "_lazy", None) is not self]
        with _WithoutCopies([self]):
            base = self.mask.compact(self.values._base, self.values._view)
            self.source = None
        return base


class _WithoutCopies:
    """Around work that runs the window: unchanged sources give the values, and their copies die unstored."""

    def __init__(self, selections: list[_Selection]) -> None:
        self._selections = [selection for selection in selections if selection.can_borrow()]

    def __enter__(self) -> None:
        for selection in self._selections:
            selection.values = selection.source  # type: ignore[assignment]

    def __exit__(self, *failure: object) -> None:
        for selection in self._selections:
            if (source := selection.source) is not None:
                selection.values = from_base(record.copy(source._base, source._view))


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
        references, self._large = self._large, []
        for reference in references:
            array: Any = reference()
            if not _is_lazy(array):
                continue
            selection = array._lazy
            if self.made - selection.last_used < idle or (values := selection.values._base).buffer is None:
                self._large.append(reference)
            elif limits.alone:
                view_of(array)  # which compacts it
            elif values.layout is (marks := selection.mask.marks[0]).layout:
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
    # With nothing pending, a count parts nothing. On a GPU it would still be a wait.
    idle = not (window.node.length or limits.asynchronous) and source.size >= policy.SIFTED_FROM and _sifts()
    mask = _known_mask(marks) or readers.remember(
        marks._base, ("mask", marks._view), Mask(marks), _masks, _share(marks)
    )
    spared = source.size - mask.count() * policy.COMPACTED_POINT if limits.counts_selections else 0
    # Where the marks lie on other ranks than the values, the selection could not shrink later.
    apart = spared > 0 and base.layout is not None and seen_through(base.layout, view) is not mask.marks[0].layout
    layout = None
    if apart and base.layout is REPLICATED and mask.marks[0].layout is not None:  # each rank has what its marks need
        apart, layout = False, mask.marks[0].layout
    if not source.size or apart or spared > policy.COMPACTION_POINTS * context().ranks:
        return from_base(compact(mask.marks, (base, view)))
    if mask.has_much_work() or (idle and mask.sieve().is_sparse):
        return from_base(mask.compact(base, view))
    array, mask.work = _ledger.enter(mask, from_base(record.copy(base, view, layout)), source._through(view)), 0
    if _sifts():
        mask.picks = [*[pick for pick in mask.picks if pick[1]() is not None], (get_ident(), ref(array))]
    return array


def _common_mask(operands: Sequence[Any]) -> Mask | None:
    """The mask by which all operands with axes have been selected, if there is one."""
    mask: Mask | None = None
    for operand in operands:
        if is_array(operand):
            if not _is_lazy(operand) or (mask is not None and not mask.equals(operand._lazy.mask)):
                return None
            mask = mask or operand._lazy.mask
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

    def may_spin(self) -> bool:
        return self._operator.may_spin()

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
    if (mask := _common_mask(operands)) is None or mask.has_much_work():
        return None
    if taping.tape is not None:  # a gradient could not follow the result when that is compacted
        return None
    mask.work += 1
    values = run(*_at_all_places(mask, operator, operands))
    _ledger.make_room(_share(values), False)
    return _ledger.enter(mask, values)


@turns.in_one
def values_behind(value: Any, marks: Any) -> Any:
    """The values at all places, if `value` is a selection by these marks."""
    # Under traps, converting the values that are left out could raise a false alarm.
    if not is_array(marks) or traps.are_set():
        return None
    known = _known_mask(marks)  # first, since it compacts marks that are a selection, and so perhaps the value
    if not _is_lazy(value):
        return None
    mask = value._lazy.mask
    fits = mask.equals(known) if known else origins.are_equal(mask.origin, origins.origin_of(marks._base, marks._view))
    return _everywhere(value) if fits else None


@turns.in_one
def reduced(array: ndarray, operator: Operator) -> Scalar | None:
    """The sum of a selection, or whether any or all of it is true, from the pass that finds and counts its marks."""
    if not _is_lazy(array) or operator.name not in _LEFT_OUT:
        return None
    selection, mask, dtype = array._lazy, array._lazy.mask, array.dtype
    selection.use()
    with _WithoutCopies([selection]):
        filler, (marks, points) = dtype.type(_LEFT_OUT[operator.name]).item(), mask.marks
        operands = [mask.marks, (selection.values._base, selection.values._view), filler]
        terms = record.define(resolve("where", BOOL, dtype, dtype), points, operands)
        total, mask.tally = record.reduce_to_scalars([(operator, terms, points), (_COUNTING, marks, points)], terms)
        del terms
    return total


@turns.in_one
def compact_indices(index: Any, value: Any = None) -> bool:
    """Whether selections serve as indices. They are then compacted, with the value, and may prove small."""
    items = index if type(index) is tuple else (index,)
    if not any(map(_is_lazy, items)):
        return False
    for array in filter(_is_lazy, (*items, value)):
        view_of(array)
    return True


@turns.in_one
def replace(target: ndarray, values: ndarray) -> bool:
    """`target[...] = values`, if both are selections by one mask. No view of such a target exists."""
    if _common_mask([target, values]) is None or target.dtype != values.dtype:
        return False
    target._hold(values._lazy)
    values._lazy.use()
    return True
