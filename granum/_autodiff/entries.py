"""What a tape is made of. It names values and not bases, so it keeps no array alive unless it chooses to."""

from collections.abc import Sequence
from math import prod
from typing import Any

from ..comms.geometry.views import Shape, View
from ..kernels.errors import GradientError
from ..kernels.operations import DType
from ..runtime.context import context
from ..runtime.graph.bases import Base

OUTSIDE = -1  # the place of a value that no entry has made
NEVER = -1 << 40
_LEAST_BYTES = 512  # that a small array takes, with its objects


class Value:
    """All elements of a base, from one write to the next. The values of one base have the same `memory`.

    An `active` one depends on what the gradient is taken for. `base` holds its elements while it is kept, and a `fixed`
    one is always kept, since the tape cannot compute it again. The backward pass reads those that are `needed`.
    """

    def __init__(self, base: Base, born: int, memory: int, active: bool) -> None:
        self.shape: Shape = base.shape
        self.dtype: DType = base.dtype
        self.born, self.memory, self.active, self.last_read = born, memory, active, NEVER
        self.base: Base | None = None
        self.fixed = self.needed = False

    def nbytes(self) -> int:
        """On each rank, as all of them reckon it."""
        size, state = prod(self.shape), context()
        return max(size * self.dtype.itemsize // (1 if state.replicates(size) else state.ranks), _LEAST_BYTES)


class Read:
    """An operand. On the way back, one that `settles` is the last for a while to add to its value's cotangent."""

    def __init__(self, value: Value, view: View, settles: bool = False) -> None:
        self.value, self.view, self.settles = value, view, settles


class Entry:
    """A node, with a `Read` for each of its arrays. A write turns the `previous` value, unless it covers that, into
    its result. An entry that a gradient goes through has a `rule`, which `needs` some values."""

    def __init__(self, kind: str, operator: Any, view: View, operands: list[Any], detail: Any) -> None:
        self.kind, self.operator, self.view, self.operands, self.detail = kind, operator, view, operands, detail
        self.results: Sequence[Value] = ()
        self.previous: Value | None = None
        self.rule: Any = None
        self.needs: Sequence[Value] = ()

    def inputs(self) -> list[Value]:
        values = [operand.value for operand in self.operands if type(operand) is Read]
        return values if self.previous is None else [*values, self.previous]


def no_rule(name: str) -> GradientError:
    return GradientError(
        f"{name} has no rule for its gradient: give it one with granum.custom_vjp, or make its operands constants with "
        "granum.stop_gradient"
    )


def escape() -> GradientError:
    return GradientError(
        "a value that depends on the differentiated argument is leaving Granum, as through float(), .local, NumPy or a "
        "function without a rule, so the gradient would miss it: keep it a Granum array, give the step a rule with "
        "granum.custom_vjp, or make it a constant with granum.stop_gradient"
    )
