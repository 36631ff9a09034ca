"""The recorded form of an operation.

It names bases by slot and views by number, so two windows that differ only in offsets and extents have the same nodes.
"""

from typing import Any, NamedTuple

from ..comms.geometry.views import Shape
from ..kernels.operations import DType

DEFINE = "define"  # computes a new base, point by point
WRITE = "write"  # stores through a view
REDUCE = "reduce"  # computes a new base without some axes
CALL = "call"  # runs an algorithm that makes new bases
UPDATE = "update"  # runs an algorithm that changes a base

KEEP_WHOLE = "keep whole"  # a DEFINE's wish to be replicated, unless an operand is sharded


class Read(NamedTuple):
    """An operand that is a view of a base."""

    slot: int
    view: int


class Constant(NamedTuple):
    """An operand that is found among the window's constants."""

    position: int


class Position(NamedTuple):
    """An operand whose value is a point's global indices, weighted and summed."""

    weights: Shape


Operand = Read | Constant | Position


def _reads_among(operands: tuple[Operand, ...]) -> list[Read]:
    return [operand for operand in operands if type(operand) is Read]


class Op(NamedTuple):
    """`slot` and `view` are the target. `points` is the number of the whole view that has the shape of the work.

    `detail` is a REDUCE's axes, the layout that a DEFINE must have, or how many of a CALL's last operands are further
    results.
    """

    kind: str
    operator: Any
    slot: int
    view: int
    points: int
    operands: tuple[Operand, ...]
    detail: Any
    small: bool = False

    @property
    def is_algorithm(self) -> bool:
        return self.kind in (CALL, UPDATE)

    def reads(self) -> list[Read]:
        return _reads_among(self.operands[: len(self.operands) - self.detail] if self.kind == CALL else self.operands)

    def results(self) -> list[int]:
        """The slots of the new bases."""
        if self.kind == CALL:
            return [self.slot, *[read.slot for read in _reads_among(self.operands[len(self.operands) - self.detail :])]]
        return [self.slot] if self.kind in (DEFINE, REDUCE) else []


class Slot(NamedTuple):
    """What a schedule knows of a base.

    Slots with the same `home` have the same layout: 0 is replicated, and None is still open. Slots of one `family` may
    share memory; a lone base's family is its slot.
    """

    dtype: DType
    home: int | None
    family: int
