"""Follows values through a group's operations, and writes down the body of its kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...kernels.body import Body
from ...kernels.operations import DType, Operator
from ...kernels.table import table_format
from ..nodes import DEFINE, REDUCE, Constant, Op, Operand, Position, Read


class Total(NamedTuple):
    """The result of a reduction, as an array of its kernel."""

    slot: int


Array = Read | Position | Total
_REGISTERS = 12  # values that may be alive at once, before their order matters
Donors = tuple[tuple[int, int], ...]  # a result's slot, and that of the operand whose buffer it takes over


class Signature(NamedTuple):
    """A body, with what each of its arrays is and where each number of its constants is found.

    The order of a sum must not depend on which results are alive, so all that is `accessed` has a say in the loops:
    the arrays, and then the loads that only dead results need. The `allocated` slots get new buffers, and the
    `written` ones change in place.
    """

    body: Body
    arrays: list[Array]
    constants: list[int]
    accessed: list[Array]
    allocated: list[int]
    written: list[int]


class _Node(NamedTuple):
    """A load (x), a whole array (a), a constant (c), or an operator applied to earlier nodes (t)."""

    kind: str
    origin: Any
    operands: tuple[int, ...] = ()


class Dataflow:
    def __init__(self, ops: Sequence[Op], dtypes: Sequence[DType]) -> None:
        self._dtypes = dtypes
        self._numbers: dict[_Node, int] = {}  # equal nodes are computed once
        self._current: dict[Operand, int] = {}
        self._signatures: dict[tuple[frozenset[int], Donors], Signature] = {}
        self.outputs: dict[Read, int] = {}
        self.reductions: list[tuple[int, Operator, int]] = []
        self.defined = {op.slot for op in ops if op.kind == DEFINE}
        for op in ops:
            self._record(op)
        self._nodes = list(self._numbers)
        self.loads: list[Read | Position] = list(dict.fromkeys(n.origin for n in self._nodes if n.kind in "xa"))
        self.reads = [load for load in self.loads if type(load) is Read]
        terms = self._needed_by([value for _, _, value in self.reductions])
        self.reduced_reads = [read for read in self.reads if self._numbers.get(_Node("x", read)) in terms]
        self.taken_from = {node.origin.slot for node in self._nodes if node.kind == "a"}

    def _number(self, node: _Node) -> int:
        return self._numbers.setdefault(node, len(self._numbers))

    def _operand(self, operand: Operand, dtype: DType) -> int:
        if type(operand) is Constant:
            return self._number(_Node("c", (operand.position, dtype)))
        return self._current[operand] if operand in self._current else self._number(_Node("x", operand))

    def _record(self, op: Op) -> None:
        if op.operator.takes:
            operands = self._number(_Node("a", op.operands[0])), self._operand(op.operands[1], op.operator.inputs[1])
        else:
            operands = tuple(map(self._operand, op.operands, op.operator.inputs))  # type: ignore[assignment]
        if op.kind == REDUCE:
            self.reductions.append((op.slot, op.operator, operands[0]))
            return
        source = op.operands[0] if op.operator.name == "copy" else None
        plain = type(source) is Constant or (type(source) is Read and self._dtypes[source.slot] == op.operator.output)
        value = operands[0] if plain else self._number(_Node("t", op.operator, operands))
        self._current[Read(op.slot, op.view)] = self.outputs[Read(op.slot, op.view)] = value

    def signature(self, stored: frozenset[int], donors: Donors) -> Signature:
        """Of the kernel that computes the writes, the reductions and the `stored` definitions.

        A result that takes over a donor's buffer is the same array as the donor.
        """
        if (stored, donors) not in self._signatures:
            self._signatures[stored, donors] = self._write_down(stored, dict(donors))
        return self._signatures[stored, donors]

    def _needed_by(self, results: list[int]) -> set[int]:
        needed = set(results)
        for number in range(max(results, default=-1), -1, -1):
            if number in needed:
                needed.update(self._nodes[number].operands)
        return needed

    def _in_order(self, needed: set[int], results: list[int]) -> list[int]:
        """As the program has them, unless computing each just before its first use keeps fewer values alive."""
        as_written = sorted(needed)
        if (pressure := self._pressure(as_written)) <= _REGISTERS:
            return as_written
        depths: dict[int, int] = {}
        for number in as_written:
            depths[number] = max([depths[operand] + 1 for operand in self._nodes[number].operands], default=0)
        on_demand: dict[int, None] = {}
        waiting = results[::-1]
        while waiting:
            missing = [operand for operand in self._nodes[waiting[-1]].operands if operand not in on_demand]
            if missing:
                waiting.append(max(missing, key=depths.__getitem__))
            else:
                on_demand[waiting.pop()] = None
        return list(on_demand) if self._pressure(list(on_demand)) < pressure else as_written

    def _pressure(self, order: list[int]) -> int:
        """The most intermediates that are alive at once."""
        last_use = {operand: number for number in order for operand in self._nodes[number].operands}
        alive, most = set[int](), 0
        for number in order:
            kind, _, operands = self._nodes[number]
            alive -= {operand for operand in operands if last_use[operand] == number}
            if kind == "t":
                alive.add(number)
            most = max(most, len(alive))
        return most

    def _write_down(self, stored: frozenset[int], donors: dict[int, int]) -> Signature:
        outputs = {key: v for key, v in self.outputs.items() if key.slot in stored or key.slot not in self.defined}
        results = [*outputs.values(), *(value for _, _, value in self.reductions)]
        arrays: dict[Array, int] = {}
        constants: list[tuple[int, DType]] = []
        steps: list[tuple[Operator, tuple[str, ...]]] = []
        names: dict[int, str] = {}
        for number in self._in_order(self._needed_by(results), results):
            kind, origin, operands = self._nodes[number]
            if kind in "xa":
                names[number] = f"{kind}{arrays.setdefault(origin, len(arrays))}"
            elif kind == "c":
                names[number] = f"c{len(constants)}"
                constants.append(origin)
            else:
                names[number] = f"t{len(steps)}"
                steps.append((origin, tuple(names[operand] for operand in operands)))
        stores = tuple(
            (arrays.setdefault(Read(donors.get(slot, slot), view), len(arrays)), names[value])
            for (slot, view), value in outputs.items()
        )
        reductions = tuple(
            (arrays.setdefault(Total(slot), len(arrays)), operator, names[value])
            for slot, operator, value in self.reductions
        )
        dtypes = tuple(None if isinstance(array, Position) else self._dtypes[array.slot] for array in arrays)
        body = Body(dtypes, tuple(dtype for _, dtype in constants), tuple(steps), stores, reductions)
        positions = [first + part for first, dtype in constants for part in range(len(table_format(dtype)))]
        accessed = [*arrays, *(load for load in self.loads if load not in arrays)]
        written = [*{slot for slot, _ in self.outputs if slot not in self.defined}, *donors]
        return Signature(body, list(arrays), positions, accessed, sorted(self.defined & stored - set(donors)), written)
