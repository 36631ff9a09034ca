"""The tape: an entry for each node that is recorded while a function runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from threading import get_ident
from typing import Any
from weakref import ref

from .._core import handle
from .._core.rules import Rule
from ..comms.geometry.views import View, whole
from ..kernels.errors import GradientError
from ..kernels.operations import Operator, copy_as
from ..kernels.policy import REDERIVED
from ..runtime.algorithms.reshape import RESHAPE
from ..runtime.graph import flush, record, taping
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.calls import LIBRARY
from ..runtime.graph.scalars import Scalar
from ..runtime.nodes import CALL, DEFINE, REDUCE, UPDATE, WRITE
from . import aliases, slopes
from .entries import NEVER, OUTSIDE, Entry, Read, Value, escape, no_rule
from .keeping import Keeper, snapshot
from .scalars import Scalars

_STATEMENT = 8  # entries: reads of one array that lie no further apart may be one stencil
_LONG_LIVED = 256  # entries: the terms of an older value's cotangent are not left to pile up


def _is_sliver(view: View) -> bool:
    return 4 * view.size < prod(view.base_shape)


def _holds_followed(arguments: Any) -> bool:
    if isinstance(arguments, list | tuple):
        return any([_holds_followed(item) for item in arguments])
    if type(arguments) is Scalar:
        return taping.follows(arguments.base)
    return handle.is_followed(arguments) or (handle.is_array(arguments) and taping.follows(arguments._base))


def _wanted(entry: Entry) -> tuple[int, ...]:
    """The places of the followed operands."""
    places = []
    for place in range(len(entry.operands)):
        if type(entry.operands[place]) is Read:
            read = entry.operands[place]
            if read.value.active:
                places.append(place)
    return tuple(places)


def _needed_places(entry: Entry) -> Sequence[int]:
    rule = entry.rule
    if type(rule) is Rule:
        return rule.places(_wanted(entry))
    return () if rule is None else rule.places


class Tape:
    """It knows the present value of each base that it has met, by the base's identity."""

    def __init__(self, memory: int | None) -> None:
        self.entries: list[Entry] = []
        self.keeper = Keeper(memory)
        self.selects = False  # a gradient goes through `where`, whose other branch may hold NaNs
        self._present: dict[int, tuple[ref[Base], Value]] = {}
        self._derived_from: dict[Value, Value] = {}  # for the value of an alias, that of its source
        self._scalars = Scalars(self)
        self._thread, self._pauses, self._memories = get_ident(), 0, 0
        self._is_aside = self._is_blind = False

    # What the rest of Granum tells the tape, and asks of it

    def pause(self, change: int) -> None:
        if get_ident() == self._thread:
            self._pauses += change

    def _is_paused(self) -> bool:
        return self._pauses > 0 and get_ident() == self._thread

    def follows(self, base: Base) -> bool:
        if (self._pauses or self._is_blind) and get_ident() == self._thread:
            return False
        value = self._known(base.head())
        return base in self._scalars.waiting if value is None else value.active

    def check_read(self, base: Base) -> None:
        if self.follows(base):
            raise escape()

    def combine(self, operator: Operator, operands: Sequence[Scalar]) -> Scalar | None:
        return self._scalars.combine(operator, operands)

    def element(self, base: Base, view: View) -> Scalar | None:
        return self._scalars.element(base, view)

    def before_unseen_write(self, base: Base) -> None:
        if self._is_paused() or (value := self._known(head := base.head())) is None:
            return
        if value.active:
            raise escape()
        del self._present[id(head)]
        if value.base is head:
            value.base = snapshot(head)
            flush.flush("a gradient needs what is to be overwritten")

    def note_unset(self, base: Base) -> None:
        if self.is_taping() and 0 not in base.shape:
            entry = Entry(DEFINE, copy_as(base.dtype), whole(base.shape), [None], base.layout)
            entry.results = (self._born(base, len(self.entries), False),)
            self.entries.append(entry)

    def is_taping(self) -> bool:
        return not (self._pauses or self._is_aside) and get_ident() == self._thread

    def note(self, kind: str, operator: Any, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
        if self._pauses or self._is_aside or get_ident() != self._thread:
            if not self._is_paused():
                self._pass(kind, target, operands, escape())
            return
        if kind is DEFINE or kind is REDUCE:
            self.enter(kind, operator, [target], view, operands, detail)
        elif kind is CALL:
            self._call(operator, target, view, operands, detail)
        elif kind is UPDATE and not operator.rules:
            self._pass(kind, target, operands, no_rule(operator.name))
        elif (target.head().pinned and target.exposed) or not aliases.is_understood(target):
            self._pass(kind, target, operands, escape())
        else:
            self._write(kind, operator, target, view, operands)
        if self.keeper.is_due:
            self.keeper.consider(len(self.entries), kind is WRITE and not _is_sliver(view))

    # What the functions of this package do with it

    @contextmanager
    def aside(self, blind: bool = False) -> Iterator[None]:
        """Work in this block is not taped. It must not change what the tape follows, nor read that unless `blind`."""
        before = self._is_aside, self._is_blind
        self._is_aside, self._is_blind = True, blind or self._is_blind
        try:
            yield
        finally:
            self._is_aside, self._is_blind = before

    def close(self) -> None:
        """The function has ended. Without a cycle, the tape's arrays go as soon as it does."""
        self._scalars.close()
        self._present.clear()
        self._derived_from.clear()

    def watch(self, base: Base) -> Value:
        """Follow a new base."""
        value = self._born(base, OUTSIDE, True)
        self.keeper.fix(value, base)
        return value

    def enter_opaque(self, rule: Rule, operands: Sequence[Viewed], results: Sequence[Base]) -> None:
        """New bases have been computed aside."""
        entry = Entry(CALL, None, whole(()), [*[self.read(*operand) for operand in operands], [()]], None)
        entry.rule = rule
        entry.results = [self._born(base, len(self.entries), base.dtype.kind in "fc") for base in results]
        for value, base in zip(entry.results, results):
            self.keeper.fix(value, base)
        self.entries.append(entry)

    def enter_constant(self, base: Base, view: View) -> Base:
        """A copy that the tape can compute again, and does not follow."""
        entry = Entry(DEFINE, copy_as(base.dtype), view.points(), [self.read(base, view)], None)
        with taping.paused:
            copy = record.copy(base, view)
        entry.results = (self._born(copy, len(self.entries), False),)
        self.entries.append(entry)
        return copy

    # Values

    def _known(self, base: Base) -> Value | None:
        found = self._present.get(id(base))
        return found[1] if found is not None and found[0]() is base else None

    def _born(self, base: Base, position: int, active: bool, memory: int = 0) -> Value:
        if not memory:
            memory = self._memories = self._memories + 1
        value = Value(base, position, memory, active)
        self._present[id(base)] = ref(base), value
        return value

    def _value_of(self, base: Base) -> Value:
        if base.family is not None:
            return self._value_of_alias(base)
        if (value := self._known(base)) is not None:
            return value
        if base in self._scalars.waiting:
            return self._scalars.enter(base)
        return self._from_outside(base, base)

    def _from_outside(self, base: Base, holder: Base) -> Value:
        value = self._born(base, OUTSIDE, False)
        self.keeper.fix(value, holder)
        return value

    def _value_of_alias(self, base: Base) -> Value:
        """To the tape an alias is a copy, which is made again whenever its source has changed."""
        origin = aliases.origin_of(base)
        value = self._known(base)
        if value is None or self._derived_from.get(value) is not self._value_of(origin.source):
            read = self.read(origin.source, origin.view)
            entry = Entry(CALL, aliases.DERIVE, whole(base.shape), [read, [(origin.form, base.shape)]], None)
            entry.rule = aliases.DERIVE.rules[0] if read.value.active else None
            value = self._born(base, len(self.entries), read.value.active)
            entry.results, self._derived_from[value] = (value,), read.value
            self.entries.append(entry)
        return value

    def _read_unsteady(self, base: Base, view: View, anywhere: bool) -> Read:
        """Of memory that may change unseen. One copy serves for as long as it is found to be right."""
        self.check_read(base)
        with taping.paused:
            if _is_sliver(view) and not anywhere:
                copy = record.copy(base, view)
                return Read(self._from_outside(copy, copy), view.points())
            value = self._known(base)
            if value is None or value.base is None or aliases.differ(value.base, base):
                value = self._from_outside(base, snapshot(base))
        return Read(value, view)

    def read(self, base: Base, view: View, anywhere: bool = False) -> Read:
        """With `anywhere`, the view tells only where the reading starts."""
        if (base.pinned or base.family is not None) and (base.exposed or not aliases.is_understood(base)):
            return self._read_unsteady(base, view, anywhere)
        value, position = self._value_of(base), len(self.entries)
        last, value.last_read = value.last_read, position
        if value.born < self.keeper.cut and last < self.keeper.cut and not value.fixed:
            self.keeper.carry(value, base)
        is_old = value.born == OUTSIDE or position - value.born > _LONG_LIVED
        return Read(value, view, is_old and last != NEVER and position - last > _STATEMENT)

    # Entries

    def _pass(self, kind: str, target: Base, operands: Sequence[Any], refusal: GradientError) -> None:
        """Work that gets no entry."""
        writes = kind is WRITE or kind is UPDATE
        if any([self.follows(operand[0]) for operand in operands if type(operand) is tuple]):
            raise refusal
        if (writes and self.follows(target)) or (kind is UPDATE and _holds_followed(operands[-1])):
            raise refusal
        if writes:
            self.before_unseen_write(target)

    def _call(self, algorithm: Any, target: Base, view: View, operands: Sequence[Any], further: int) -> None:
        given = list(operands[: len(operands) - further])
        if _holds_followed(given[-1]):
            raise no_rule(algorithm.name)
        if algorithm is RESHAPE:
            given[-1] = [(target.shape,)]  # computed again, it must not take over the memory of a checkpoint
        results = [target, *[base for base, _ in operands[len(given) :]]]
        entry = self.enter(CALL, algorithm, results, view, given, None)
        if algorithm.kind is LIBRARY:
            self.keeper.largest_call = max(self.keeper.largest_call, entry.results[0].nbytes())
        source = entry.operands[0]
        if algorithm is RESHAPE and source.value.base is given[0][0] and source.value.born != OUTSIDE:
            source.value.base = snapshot(given[0][0])

    def _write(self, kind: str, operator: Any, target: Base, view: View, operands: Sequence[Any]) -> None:
        covers = kind is WRITE and view.whole
        previous = self._known(target) if covers else self.read(target, view).value
        entry = self._prepared(kind, operator, view, operands, None, [target], None if covers else previous)
        if previous is not None and previous.base is target:
            previous.base = snapshot(target)
        active = entry.rule is not None
        value = self._born(target, len(self.entries), active, 0 if covers or previous is None else previous.memory)
        entry.results = (value,)
        self.entries.append(entry)
        if target.family is not None:
            origin = aliases.origin_of(target)
            self._store(target, value, origin)

    def _store(self, alias: Base, value: Value, origin: aliases.Origin) -> None:
        """What has been written through an alias goes to its source."""
        source = origin.source
        previous = self.read(source, origin.view).value
        entry = Entry(UPDATE, aliases.STORE, origin.view, [Read(value, whole(alias.shape)), [(origin.form,)]], None)
        active = value.active or previous.active
        entry.previous, entry.rule = previous, aliases.STORE.rules[0] if active else None
        if previous.base is source:
            previous.base = snapshot(source)
        stored = self._derived_from[value] = self._born(source, len(self.entries), active, previous.memory)
        entry.results = (stored,)
        self.entries.append(entry)
        if source.family is not None:
            self._store(source, stored, aliases.origin_of(source))

    def enter(
        self, kind: str, operator: Any, results: Sequence[Base], view: View, operands: Sequence[Any], detail: Any
    ) -> Entry:
        """For a node that makes new bases."""
        entry = self._prepared(kind, operator, view, operands, detail, results, None)
        position, rule = len(self.entries), entry.rule
        self.entries.append(entry)
        if rule is None:
            entry.results = tuple([self._born(base, position, False) for base in results])
            return entry
        entry.results = tuple([self._born(base, position, base.dtype.kind in "fc") for base in results])
        for place in _needed_places(entry):
            if place < 0:
                entry.needs = (*entry.needs, *self._need(entry.results[~place], results[~place]))
        return entry

    def _prepared(
        self,
        kind: str,
        operator: Any,
        view: View,
        operands: Sequence[Any],
        detail: Any,
        results: Sequence[Base],
        previous: Value | None,
    ) -> Entry:
        """An entry that lacks only its results. It raises if a gradient would have to go through it, and cannot."""
        reads: list[Any] = []
        active = previous is not None and previous.active
        for operand in operands:
            if type(operand) is tuple:
                operand = read = self.read(operand[0], operand[1], operator.takes and not reads)
                active = active or read.value.active
            reads.append(operand)
        entry = Entry(kind, operator, view, reads, detail)
        entry.previous = previous
        if active and any([base.dtype.kind in "fc" for base in results]):
            entry.rule = self._rule_for(entry)
            for place in _needed_places(entry):
                if place >= 0 and type(reads[place]) is Read:
                    self._need_operand(entry, place, operands[place][0])
        return entry

    def _rule_for(self, entry: Entry) -> Any:
        """None if the result depends on no followed operand."""
        operator, wanted = entry.operator, _wanted(entry)
        if entry.kind is CALL or entry.kind is UPDATE:
            for rule in operator.rules:
                if rule.fits(wanted, entry.operands[-1][0]):
                    return rule
            raise no_rule(f"this use of {operator.name}" if operator.rules else operator.name)
        self.selects = self.selects or operator.name == "where"
        return slopes.rule_for(entry.kind, operator, wanted)

    def _need_operand(self, entry: Entry, place: int, base: Base) -> None:
        read = entry.operands[place]
        value = read.value
        if not ((value.fixed and value.born == OUTSIDE) or value.needed) and _is_sliver(read.view):
            base = record.copy(base, read.view)  # which spares a copy of the whole at each write
            read = entry.operands[place] = self.read(base, read.view.points())
        entry.needs = (*entry.needs, *self._need(read.value, base))

    def _need(self, value: Value, base: Base) -> Sequence[Value]:
        """Returns what must be at hand on the way back: the value, or those from which it quickly follows."""
        if value.fixed:
            return ()
        if not value.needed:
            if (sources := self._sources(value)) is not None:
                return sources
            self.keeper.need(value, base)
        return () if value.fixed else (value,)

    def _sources(self, value: Value) -> list[Value] | None:
        """Values that are needed anyway, if a few elementwise operations lead from them to this one."""
        sources: list[Value] = []
        open_values = [value]
        for _ in range(REDERIVED):
            entry = self.entries[open_values.pop().born]
            if entry.kind is not DEFINE or entry.operator.functions or entry.operator.takes or None in entry.operands:
                return None
            for operand in entry.inputs():
                if not operand.fixed:
                    (sources if operand.needed else open_values).append(operand)
            if not open_values:
                return sources
        return None
