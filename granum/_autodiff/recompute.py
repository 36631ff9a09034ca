"""Computes values again from the kept ones, by recording their entries once more. The user's code does not run."""

from collections.abc import Callable, Iterable
from typing import Any

from ..comms.geometry.layouts import REPLICATED, Layout
from ..comms.geometry.views import whole
from ..runtime.graph import record
from ..runtime.graph.bases import Base
from ..runtime.graph.calls import Result
from ..runtime.nodes import CALL, DEFINE, REDUCE, WRITE
from .entries import Entry, Read, Value
from .tape import Tape


def constant(operand: Any) -> Any:
    """An operand that is no array, as `record` takes it. None stands for elements that were not set."""
    if type(operand) is list:
        return operand[0] if len(operand) == 1 else complex(*operand)
    return 0 if operand is None else operand


def _operands(entry: Entry, base_of: Callable[[Value], Base]) -> list[Any]:
    return [(base_of(each.value), each.view) if type(each) is Read else constant(each) for each in entry.operands]


def define(entry: Entry, base_of: Callable[[Value], Base]) -> Base:
    operands = _operands(entry, base_of)
    if entry.operator.takes and record.known_layout(table := operands[0][0]) is not REPLICATED:
        operands[0] = record.copy(table, whole(table.shape), REPLICATED), operands[0][1]
    if entry.operands[0] is None:
        operands = [entry.operator.output.type(0).item()]
    return record.define(entry.operator, entry.view, operands, entry.detail if type(entry.detail) is Layout else None)


def _again(entry: Entry, base_of: Callable[[Value], Base]) -> list[Base]:
    if entry.kind is DEFINE:
        return [define(entry, base_of)]
    operands, operator = _operands(entry, base_of), entry.operator
    if entry.kind is REDUCE:
        return [record.reduce(operator, operands[0][0], operands[0][1], entry.detail)]
    if entry.kind is CALL:
        forms = [Result(value.shape, value.dtype) for value in entry.results]
        return operator.record(operands[:-1], forms, *operands[-1])  # type: ignore[no-any-return]
    if entry.previous is None:
        return [record.define(operator, entry.view, operands)]
    target = base_of(entry.previous)
    if entry.previous.base is not None:
        target = record.copy(target, whole(target.shape))
    if entry.kind is WRITE:
        record.write(target, entry.view, operands[0])
    else:
        operator.update((target, entry.view), operands[:-1], *operands[-1])
    return [target]


def restore(tape: Tape, values: Iterable[Value]) -> None:
    """Has the values kept. Only the entries that lead to them run."""
    wanted = {value for value in values if value.base is None}
    entries = tape.entries
    positions: set[int] = set()
    uses: dict[Value, int] = {}
    missing = list(wanted)
    while missing:
        if (position := missing.pop().born) not in positions:
            positions.add(position)
            for value in entries[position].inputs():
                if value.base is None:
                    uses[value] = uses.get(value, 0) + 1
                    missing.append(value)
    passing: dict[Value, Base] = {}

    def base_of(value: Value) -> Base:
        if value.base is not None:
            return value.base
        uses[value] -= 1
        return passing[value] if uses[value] else passing.pop(value)

    def run(entry: Entry) -> None:
        for value, base in zip(entry.results, _again(entry, base_of)):
            if value in wanted:
                tape.keeper.keep(value, base)
            elif value in uses:
                passing[value] = base

    for position in sorted(positions):
        run(entries[position])
