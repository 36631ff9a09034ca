"""Follows values through a group's operations, and writes down the body of its kernel."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ...comms.geometry.views import View
from ...kernels.body import Body
from ...kernels.operations import DType, Operator
from ..nodes import CONSTANT, DEFINE, INDEX, REDUCE, Op

Array = tuple[int, Any]  # (slot, view), (INDEX, weights), or (slot, None) for the result of a reduction


class _Node(NamedTuple):
    """A load, a constant (whose `origin` is its position and dtype), or an operator applied to earlier nodes."""

    kind: str
    origin: Any
    operands: tuple[int, ...] = ()


class Dataflow:
    def __init__(self, ops: Sequence[Op], dtypes: Sequence[DType]) -> None:
        self._dtypes = dtypes
        self._numbers: dict[_Node, int] = {}  # equal nodes are computed once
        self._current: dict[Array, int] = {}
        self.outputs: dict[tuple[int, View], int] = {}
        self.reductions: list[tuple[int, Operator, int]] = []
        self.defined = {op.slot for op in ops if op.kind == DEFINE}
        for op in ops:
            self._record(op)
        self._nodes = list(self._numbers)
        self.loads: list[Array] = [node.origin for node in self._nodes if node.kind == "x"]

    def _number(self, node: _Node) -> int:
        return self._numbers.setdefault(node, len(self._numbers))

    def _operand(self, operand: Array, dtype: DType) -> int:
        if operand[0] == CONSTANT:
            return self._number(_Node("c", (operand[1], dtype)))
        return self._current[operand] if operand in self._current else self._number(_Node("x", operand))

    def _record(self, op: Op) -> None:
        operands = tuple(map(self._operand, op.operands, op.operator.inputs))
        if op.kind == REDUCE:
            self.reductions.append((op.slot, op.operator, operands[0]))
            return
        source = op.operands[0][0] if op.operands else INDEX
        plain = op.operator.name == "copy" and (
            source == CONSTANT or (source >= 0 and self._dtypes[source] == op.operator.output)
        )
        value = operands[0] if plain else self._number(_Node("t", op.operator, operands))
        self._current[op.slot, op.view] = self.outputs[op.slot, op.view] = value

    def body(self, stored: Collection[int], donors: Mapping[int, int]) -> tuple[Body, list[Array], list[int]]:
        """The body that computes the writes, the reductions and the `stored` definitions, with its arrays and the
        positions of its constants. A result that takes over a donor's buffer is the same array as the donor."""
        outputs = {key: value for key, value in self.outputs.items() if key[0] in stored or key[0] not in self.defined}
        needed = {*outputs.values(), *(value for _, _, value in self.reductions)}
        for number in range(len(self._nodes) - 1, -1, -1):
            if number in needed:
                needed.update(self._nodes[number].operands)
        arrays: dict[Array, int] = {}
        constants: list[tuple[int, DType]] = []
        steps: list[tuple[Operator, tuple[str, ...]]] = []
        names: dict[int, str] = {}
        for number in sorted(needed):
            kind, origin, operands = self._nodes[number]
            if kind == "x":
                names[number] = f"x{arrays.setdefault(origin, len(arrays))}"
            elif kind == "c":
                names[number] = f"c{len(constants)}"
                constants.append(origin)
            else:
                names[number] = f"t{len(steps)}"
                steps.append((origin, tuple(names[operand] for operand in operands)))
        stores = tuple(
            (arrays.setdefault((donors.get(slot, slot), view), len(arrays)), names[value])
            for (slot, view), value in outputs.items()
        )
        reductions = tuple(
            (arrays.setdefault((slot, None), len(arrays)), operator, names[value])
            for slot, operator, value in self.reductions
        )
        dtypes = tuple(None if slot == INDEX else self._dtypes[slot] for slot, _ in arrays)
        body = Body(dtypes, tuple(dtype for _, dtype in constants), tuple(steps), stores, reductions)
        return body, list(arrays), [position for position, _ in constants]
