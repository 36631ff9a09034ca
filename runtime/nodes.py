"""The recorded form of an operation. It names bases by slot, so that equal windows compare equal."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..comms.geometry.layouts import Layout
from ..comms.geometry.views import Shape, View
from ..kernels.operations import DType, Operator

DEFINE, WRITE, REDUCE = range(3)
CONSTANT, INDEX = -1, -2


class Op(NamedTuple):
    """DEFINE computes a new base, WRITE stores through `view`, and REDUCE computes a new base without some axes.

    `view.shape` is the shape of the points, and of every operand's view. An operand is (slot, view),
    (CONSTANT, position among the window's constants) or (INDEX, the weight of each axis). `detail` is a REDUCE's
    axes, or the layout that a DEFINE must have.
    """

    kind: int
    operator: Operator
    slot: int
    view: View
    operands: tuple[tuple[int, Any], ...]
    detail: Any

    def reads(self) -> Iterator[tuple[int, View]]:
        return (operand for operand in self.operands if operand[0] >= 0)

    def result_shape(self) -> Shape:
        shape = self.view.shape
        return tuple(n for axis, n in enumerate(shape) if axis not in self.detail) if self.kind == REDUCE else shape


class Slot(NamedTuple):
    """What a plan knows of a base. Slots of one `family` may share memory; a lone base's family is its slot."""

    dtype: DType
    layout: Layout | None
    family: int
