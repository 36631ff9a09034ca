"""Formulas: groups under their own numbering, so that equal ones are one object whichever window they come from.

A formula also knows how much work it has done, and from that whether a kernel pays.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...kernels import upstream
from ...kernels.budgets import Budget, plans
from ...kernels.operations import COMPARISONS, DType
from ...kernels.policy import FUNCTION_PASSES, LEAST_POINTS, WORTH_A_LOOK, Way, limits
from ...kernels.stand_in import has_loop
from ...kernels.table import table_format
from ..nodes import REDUCE, Constant, Op, Operand, Read
from .dataflow import Dataflow

BY_KERNEL, BY_STAND_IN, THROUGH_NUMPY = Way
_OP_BYTES, _TALLY_BYTES = 1500, 200
# NumPy and a kernel give the same bits for these, on real numbers.
_EXACT = frozenset((
    "copy", "take", "where", "add", "subtract", "multiply", "divide", "negative", "positive", "square", "sqrt",
    "reciprocal", "absolute", "fabs", "floor", "ceil", "trunc", "rint", "isnan", "isinf", "isfinite", *COMPARISONS,
))  # fmt: skip


def is_exact(op: Op) -> bool:
    kinds = {dtype.kind for dtype in (*op.operator.inputs, op.operator.output)}
    if op.operator.name in ("copy", "take", "where") or kinds <= set("biu"):
        return True
    return op.kind != REDUCE and "c" not in kinds and op.operator.name in _EXACT


class _Tally:
    """Sums by formula or by window. They lie apart from the plans, which each rank forgets in its own time."""

    def __init__(self) -> None:
        self._sums, self._budget = dict[int, int](), Budget(2 << 20)

    def add(self, code: int, work: int) -> int:
        total = self._sums.get(code, 0) + work
        if code in self._sums:
            self._sums[code] = total
        else:
            self._budget.keep(self._sums, code, total, _TALLY_BYTES)
        return total

    def clear(self) -> None:
        self._budget.clear()


_work = _Tally()
missed_savings = _Tally()  # by blocks, which change the messages: unlike `_work`, it is the same on all ranks
small_slices = _Tally()  # how often each has been taken of a sharded array, which is the same on all ranks too


def forget_work() -> None:
    _work.clear()
    missed_savings.clear()
    small_slices.clear()


def _truncates(op: Op, dtypes: Sequence[DType]) -> bool:
    """What NumPy makes of a float that an integer cannot hold may depend on its place in the array."""
    return op.operator.inputs[0].kind in "iu" and any(dtypes[slot].kind in "fc" for slot, _ in op.reads())


class Formula:
    def __init__(self, ops: tuple[Op, ...], dtypes: tuple[DType, ...]) -> None:
        self.ops, self.dtypes, self.flow = ops, dtypes, Dataflow(ops, dtypes)
        self.reduced: tuple[int, ...] = next((op.detail for op in ops if op.kind == REDUCE), ())
        self.variants: dict[object, object] = {}
        self._code, self.work = hash((ops, dtypes)), 0
        self.exact = all(is_exact(op) and not _truncates(op, dtypes) for op in ops)
        self.when_small = THROUGH_NUMPY if all(op.operator.interpretable for op in ops) else BY_KERNEL
        able = all(has_loop(op.operator) for op in ops) and (self.exact or not upstream.ENABLED)
        self.when_large = BY_STAND_IN if able else BY_KERNEL
        cheap = (is_exact(op) or op.kind == REDUCE or op.operator.name in ("maximum", "minimum") for op in ops)
        self.passes = len(self.flow.loads) + sum(1 if is_cheap else FUNCTION_PASSES for is_cheap in cheap)

    def __hash__(self) -> int:
        return self._code

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self._code == other._code

    def way(self, points: int) -> Way:
        """What runs it while its kernel is not at hand. This follows from global sizes alone, so ranks agree."""
        if not limits.by_numpy:
            return BY_KERNEL
        return self.when_small if points <= limits.by_numpy else self.when_large

    def prefers_kernel(self, way: Way, points: int) -> bool:
        """Counts a run. Small work must keep the bits that it would have had at once, had nothing been pending."""
        self.work = _work.add(self._code, max(points, LEAST_POINTS) * self.passes)
        return self.work >= WORTH_A_LOOK and (way is BY_STAND_IN or self.exact)


class Numbering(NamedTuple):
    """The window's slot, view and constant for each of a formula's own."""

    slots: list[int]
    views: list[int]
    constants: list[int]


_formulas: dict[object, Formula] = {}


def _renamed(
    operand: Operand, dtype: DType, slots: dict[int, int], views: dict[int, int], constants: list[int]
) -> tuple[int, int] | int | Operand:
    if type(operand) is Read:
        return slots.setdefault(operand.slot, len(slots)), views.setdefault(operand.view, len(views))
    if type(operand) is Constant:
        position = len(constants)
        constants.extend(range(operand.position, operand.position + len(table_format(dtype))))
        return position
    return operand


def _as_operand(renamed: Any) -> Operand:
    return Read(*renamed) if type(renamed) is tuple else Constant(renamed) if type(renamed) is int else renamed


def formula_of(ops: Sequence[Op], dtypes: Sequence[DType]) -> tuple[Formula, Numbering]:
    """Its view 0 is that of its points."""
    slots: dict[int, int] = {}
    views = {ops[0].points: 0}
    constants: list[int] = []
    own = []  # plain tuples, since most formulas are known, and named ones take far longer to make
    for op in ops:
        typed = zip(op.operands, op.operator.inputs)
        operands = tuple([_renamed(operand, dtype, slots, views, constants) for operand, dtype in typed])
        slot, view = slots.setdefault(op.slot, len(slots)), views.setdefault(op.view, len(views))
        own.append((op.kind, op.operator, slot, view, operands, op.detail))
    key = tuple(own), tuple([dtypes[slot] for slot in slots])
    if (formula := _formulas.get(key)) is None:
        named = [
            Op(kind, operator, slot, view, 0, tuple(map(_as_operand, operands)), detail)
            for kind, operator, slot, view, operands, detail in own
        ]
        formula = plans.keep(_formulas, key, Formula(tuple(named), key[1]), _OP_BYTES * (len(own) + 1))
    return formula, Numbering(list(slots), list(views), constants)
