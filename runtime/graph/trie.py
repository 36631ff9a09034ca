"""Every window so far, as paths in a trie of operations. The node that a window has reached is its cache key."""

from typing import Any

from ...comms.geometry.views import View
from ..nodes import Constant, Op, Position, Read, Slot
from ..plan.blocking.step import forget_bindings
from ..plan.formulas import forget_formulas
from ..plan.fusion import cheapest_cut
from ..plan.schedule import Schedule

_MOST_NODES = 1 << 17
_MOST_SCHEDULES = 1024
_MOST_ALTERNATIVES = 8  # schedules of one structure, for views that overlap in other ways


class Node:
    """`key` has the fields of an `Op`. Its operands are plain, since tuples and integers are quicker to make."""

    def __init__(self, parent: "Node | None", key: Any) -> None:
        self.parent, self.key = parent, key
        self.length: int = 0 if parent is None else parent.length + 1
        self.children: dict[Any, Node] = {}
        self._op: Op | None = None
        self._last: Node | None = None
        self._cut = 0
        self._schedules: dict[Any, list[Schedule]] | None = None

    def after(self, key: Any) -> "Node":
        child = self._last
        if child is None or child.key != key:  # a loop takes the same way again, and comparing is quicker than hashing
            child = self.children.get(key)
            if child is None:
                child = self.children[key] = Node(self, key)
                trie.nodes += 1
            self._last = child
        return child

    def op(self) -> Op:
        if self._op is None:
            op = Op(*self.key)
            self._op = op._replace(operands=tuple([_operand(operand) for operand in op.operands]))
        return self._op

    def ops(self) -> list[Op]:
        ops, node = [], self
        while node.parent is not None:
            ops.append(node.op())
            node = node.parent
        return ops[::-1]

    def front(self) -> "Node":
        """The first part of a full window. A loop is cut between its turns, so that its windows repeat."""
        if not self._cut:
            self._cut = cheapest_cut(self.ops(), self.length // 4, self.length * 7 // 8)
        node = self
        while node.parent is not None and node.length > self._cut:
            node = node.parent
        return node

    def schedule(
        self, slots: tuple[Any, ...], live: tuple[bool, ...], spared: int | None, views: list[View]
    ) -> Schedule:
        """`slots` have the fields of a `Slot`."""
        if self._schedules is None:
            self._schedules = {}
        alternatives = self._schedules.setdefault((slots, live, spared), [])
        for schedule in alternatives:
            if schedule.fits(views):
                return schedule
        schedule = Schedule(self.ops(), [Slot(*slot) for slot in slots], live, spared, views)
        alternatives[:] = [schedule, *alternatives[: _MOST_ALTERNATIVES - 1]]
        trie.schedules += 1
        return schedule


def _operand(plain: Any) -> Read | Constant | Position:
    return Read(*plain) if type(plain) is tuple else Constant(plain) if type(plain) is int else plain


class Trie:
    def __init__(self) -> None:
        self.root = Node(None, None)
        self.nodes = self.schedules = 0

    def start(self) -> Node:
        """The node of an empty window. A program that never repeats itself starts afresh now and then."""
        if self.nodes > _MOST_NODES or self.schedules > _MOST_SCHEDULES:
            self.root, self.nodes, self.schedules = Node(None, None), 0, 0
        return self.root

    def forget(self) -> None:
        self.root, self.nodes, self.schedules = Node(None, None), 0, 0
        forget_formulas()
        forget_bindings()


trie = Trie()
