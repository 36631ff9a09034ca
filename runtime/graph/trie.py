"""Every window so far, as paths in a trie of operations. The node that a window has reached is its cache key."""

from typing import Any

from ...comms.geometry.views import View
from ...kernels.budgets import plans
from ..nodes import Constant, Op, Read, Slot
from ..plan.fusion import repeating_cut
from ..plan.schedule import Schedule

_VIEW_MASK = (1 << 32) - 1
_NODE_BYTES = 700
_MOST_ALTERNATIVES = 8  # schedules of one structure, for views that overlap in other ways


def read_code(slot: int, view: int) -> int:
    return slot << 32 | view


def constant_code(position: int, count: int) -> int:
    return ~(position << 2 | count)


class Node:
    """The fields of an `Op`. Operands are positions, or the codes above, which are quicker to make and to compare.

    `target` is the code of its slot and view.
    """

    def __init__(self, parent: "Node | None") -> None:
        self.parent = parent
        self.length: int = 0 if parent is None else parent.length + 1
        self.kind = self.operator = self.detail = self.operands = None  # type: Any
        self.target, self.points, self.small = 0, 0, False
        self.children: dict[Any, Node] = {}
        self._op: Op | None = None
        self._last: Node | None = None
        self._cut = 0
        self._schedules: Any = None  # lists of alternatives, by their key
        self._latest: Any = None  # a key of those, and its value

    def after(self, kind: str, operator: Any, target: int, points: int, operands: Any, detail: Any, small: bool) -> Any:
        child = self._last  # a loop takes the same way again, and comparing is quicker than hashing
        if (
            child is not None
            and (child.kind is kind and child.operator is operator and child.small == small)
            and (child.target == target and child.points == points and child.operands == operands)
            and (child.detail is detail or child.detail == detail)
        ):
            return child
        key = kind, operator, target, points, tuple(operands), detail, small
        child = self.children.get(key)
        if child is None:
            child = self.children[key] = Node(self)
            child.kind, child.operator, child.target, child.points = kind, operator, target, points
            child.operands, child.detail, child.small = operands, detail, small
            plans.charge(_NODE_BYTES, _forget_child, self, key)
        self._last = child
        return child

    def op(self) -> Op:
        if self._op is None:
            (slot, view), operands = _operand(self.target), tuple([_operand(code) for code in self.operands])
            self._op = Op(self.kind, self.operator, slot, view, self.points, operands, self.detail, self.small)
        return self._op

    def path(self, start: int) -> "list[Node]":
        """The nodes that lead here, from the one of this number on."""
        nodes, node = [], self
        while node.length > start:
            nodes.append(node)
            node = node.parent  # type: ignore[assignment]
        return nodes[::-1]

    def ops(self) -> list[Op]:
        return [node.op() for node in self.path(0)]

    def target_slot(self) -> int:
        return self.target >> 32

    def slots(self) -> list[int]:
        codes = [self.target, *self.operands]
        return [code >> 32 for code in codes if type(code) is int and code >= 0]

    def operands_among(self, bases: list[Any], views: list[View], constants: list[Any]) -> list[Any]:
        """The target and the operands, as the window was given them."""
        operands = []
        for operand in [self.target, *self.operands]:
            if type(operand) is int:
                code = operand
                if code >= 0:
                    operand = bases[code >> 32], views[code & _VIEW_MASK]
                else:
                    operand = constants[~code >> 2 : (~code >> 2) + (~code & 3)]
            operands.append(operand)
        return operands

    def front(self) -> "Node":
        """The first part of a full window. A loop is cut between its turns, so that its windows repeat."""
        if not self._cut:
            self._cut = repeating_cut(self.ops(), self.length // 4, self.length * 7 // 8)
        node = self
        while node.parent is not None and node.length > self._cut:
            node = node.parent
        return node

    def schedule(
        self, slots: tuple[Any, ...], live: tuple[bool, ...], spared: int | None, views: list[View]
    ) -> Schedule:
        """`slots` are as `describe` gives them."""
        key = slots, live, spared
        if self._latest is None or self._latest[0] != key:
            self._schedules = self._schedules or {}
            self._latest = key, self._schedules.get(key, [])
        alternatives: list[Schedule] = self._latest[1]
        for schedule in alternatives:
            if schedule.facts.hold_for(views):
                return schedule
        schedule = Schedule(self.ops(), as_slots(slots), live, spared, views)
        alternatives[:] = [schedule, *alternatives[: _MOST_ALTERNATIVES - 1]]
        self._schedules[key] = alternatives
        plans.charge(schedule.nbytes, _forget_schedules, self, key)
        return schedule


def _forget_child(node: Node, key: Any) -> None:
    del node.children[key]
    node._last = None


def _forget_schedules(node: Node, key: Any) -> None:
    node._schedules.pop(key, None)
    node._latest = None


def _operand(code: Any) -> Any:
    if type(code) is not int:
        return code
    return Read(code >> 32, code & _VIEW_MASK) if code >= 0 else Constant(~code >> 2)


def as_slots(described: tuple[Any, ...]) -> list[Slot]:
    return [Slot(dtype, home, own if family is None else family) for own, (dtype, home, family) in enumerate(described)]


root = Node(None)  # of an empty window
