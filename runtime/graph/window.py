"""The window: the operations recorded since the last flush, with their bases, views and constants numbered."""

from collections.abc import Sequence
from typing import Any

from ...comms.geometry.layouts import REPLICATED
from ...comms.geometry.views import View
from ...comms.job.lockstep import history
from ...kernels.policy import MOST_HELD, limits
from ...kernels.spaces.memory import Buffer
from ..nodes import CALL, UPDATE
from . import turns
from .bases import Base
from .trie import Node, constant_code, read_code, root

_descriptions: dict[Any, Any] = {}  # equal ones are one object, which makes comparing them quick


class Window:
    """`slots` and `numbers` have the places in `bases` and `views`. `fingerprint` sums up the large operations.

    While a fused function is recorded, `trace` is its recording and nothing may run.
    """

    def __init__(self) -> None:
        self.trace: Any = None
        self.clear()

    def clear(self) -> None:
        self.node: Node = root
        self.bases: list[Base] = []
        self.views: list[View] = []
        self.slots: dict[Base, int] = {}
        self.numbers: dict[View, int] = {}
        self.heads: dict[Base, None] = {}  # of the families that have a member here
        self.constants: list[Any] = []
        self.origins: list[str] = []
        self.fingerprint = self.held_bytes = self.from_numpy = self.joined = self.largest = self.next_look = 0

    def is_recording(self) -> bool:
        """Another thread's recording is none of the caller's business."""
        return self.trace is not None and turns.is_mine()

    def slot(self, base: Base, written: bool) -> int:
        head = base.head()
        if head is not base:
            self.heads[head] = None
        head.hold(written)
        number = self.slots.get(base)
        if number is None:
            number = self.slots[base] = len(self.slots)
            self.bases.append(base)
            if type(base.buffer) is Buffer:  # NumPy has made it, and perhaps nothing else keeps it alive
                self.from_numpy += min(base.buffer.nbytes, MOST_HELD >> 4)  # a few large ones must not end fusion
                if self.from_numpy > MOST_HELD:
                    self.next_look = 0
        return number

    def number(self, view: View) -> int:
        number = self.numbers.get(view)
        if number is None:
            number = self.numbers[view] = len(self.views)
            self.views.append(view)
        return number

    def add(self, kind: str, operator: Any, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
        """An operand is (base, view), a Position, or a list of constants."""
        codes: list[Any] = []
        for operand in operands:
            if type(operand) is tuple:
                base, read = operand
                codes.append(read_code(self.slot(base, False), self.number(read)))
            elif type(operand) is list:
                codes.append(constant_code(len(self.constants), len(operand)))
                self.constants.extend(operand)
            else:
                codes.append(operand)
        own, self.largest = self.number(view), max(self.largest, view.size)
        points = own if view.whole else self.number(view.points())
        code = read_code(self.slot(target, True), own)
        self.node = self.node.after(kind, operator, code, points, codes, detail, view.size <= limits.moving)

    def add_again(self, nodes: list[Node], bases: list[Any], views: list[View], constants: list[Any]) -> None:
        """Nodes of an earlier window, with what its numbers stood for."""
        for node in nodes:
            operands = node.operands_among(bases, views, constants)
            target, view = operands.pop(0)
            self.add(node.kind, node.operator, target, view, operands, node.detail)

    def mark(self, kind: str, operator: Any, target: Base, view: View, operands: Sequence[Any]) -> None:
        """Add an operation to the fingerprint. Source lines, scalars and small work have no part in that."""
        if view.size < limits.sharded_from and kind not in (CALL, UPDATE):
            return
        reads = [operand for operand in operands if type(operand) is tuple]
        if view.shape and max([view.size] + [read.size for _, read in reads]) >= limits.sharded_from:
            facts = [(base.serial, read.code) for base, read in reads if read.base_shape]
            self.fingerprint = hash((self.fingerprint, operator.code, view.code, target.serial, tuple(facts)))
            if target.buffer is None and not target.serial:
                target.serial = hash((self.fingerprint, history.fingerprint))

    def describe(self, layouts: list[Any]) -> tuple[Any, ...]:
        """The fields of each base's `Slot`, with None for a family that is its own slot."""
        homes: dict[Any, int] = {REPLICATED: 0}
        families: dict[Any, int] = {}
        described = []
        fields: Any = None, None, None
        for base, number in self.slots.items():
            layout, family = layouts[number], None
            if base.family is not None or base.pinned:
                family = self._family(base, families)
            home = 0 if limits.alone else None if layout is None else homes.setdefault(layout, len(homes))
            if fields[0] is not base.dtype or fields[1] is not home or fields[2] is not family:
                fields = base.dtype, home, family
                fields = _descriptions.setdefault(fields, fields) if family is None else fields
            described.append(fields)
        return tuple(described)

    def _family(self, base: Base, families: dict[Any, int]) -> int:
        """The slot of the family's head, or a number past the slots. All exposed bases are one family."""
        head: Any = None if base.exposed else base.head()
        if head in self.slots and not head.pinned:
            return self.slots[head]
        return families.setdefault(head, len(self.slots) + len(families))


window = Window()
