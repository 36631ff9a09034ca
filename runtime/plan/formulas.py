"""Formulas: groups under their own numbering, so that equal ones are one object whichever window they come from.

A formula also knows how much work it has done, and from that whether a kernel pays.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...kernels.budgets import Budget, plans
from ...kernels.operations import COMPARISONS, DType
from ...kernels.policy import limits
from ...kernels.table import table_format
from ..context import Context
from ..nodes import REDUCE, Constant, Op, Operand, Read
from .dataflow import Dataflow

# Work counts points times passes over them, of which NumPy makes about a billion a second.
_WORTH_A_LOOK = 1 << 21  # finding a kernel in the cache takes some milliseconds
_WORTH_A_COMPILE = 1 << 23
_WORTH_A_WAIT = 1 << 26
_LEAST_POINTS = 4096  # what the calls of NumPy alone count for
_FUNCTION_PASSES = 8  # what `sin` or a complex product counts for
_OP_BYTES, _TALLY_BYTES = 1500, 200
# NumPy and a kernel give the same bits for these, on real numbers.
_EXACT = frozenset((
    "copy", "take", "where", "add", "subtract", "multiply", "divide", "negative", "positive", "square", "sqrt",
    "reciprocal", "absolute", "fabs", "floor", "ceil", "trunc", "rint", "isnan", "isinf", "isfinite", *COMPARISONS,
))  # fmt: skip


class Way(NamedTuple):
    """How to run a formula this time. NumPy stands in for a kernel that is not `allowed`, or not built and not
    `awaited`. One that is `wanted` gets built in the background."""

    allowed: bool = False
    wanted: bool = False
    awaited: bool = False


THROUGH_NUMPY, BY_KERNEL = Way(), Way(True, True, True)
_WAYS = [[Way(allowed, wanted) for wanted in (False, True)] for allowed in (False, True)]


def is_exact(op: Op) -> bool:
    kinds = {dtype.kind for dtype in (*op.operator.inputs, op.operator.output)}
    if op.operator.name in ("copy", "take", "where") or kinds <= set("biu"):
        return True
    return op.kind != REDUCE and "c" not in kinds and op.operator.name in _EXACT


# Ranks forget plans at different times, but must agree on the work done. So that is tallied apart from the formulas.
_work: dict[int, int] = {}
_tallies = Budget(4 << 20)


def _forget_tally(code: int) -> None:
    if _work[code] < _WORTH_A_WAIT:  # beyond that the steps stop counting, and a kernel stays loaded anyway
        del _work[code]


def forget_work() -> None:
    _tallies.clear()
    _work.clear()


class Formula:
    def __init__(self, ops: tuple[Op, ...], dtypes: tuple[DType, ...]) -> None:
        self.ops, self.dtypes, self.flow = ops, dtypes, Dataflow(ops, dtypes)
        self.reduced: tuple[int, ...] = next((op.detail for op in ops if op.kind == REDUCE), ())
        self.variants: dict[object, object] = {}
        self._code = hash((ops, dtypes))
        self.exact = all(map(is_exact, ops))
        self._interpretable = all(op.operator.interpretable for op in ops)
        cheap = (is_exact(op) or op.kind == REDUCE or op.operator.name in ("maximum", "minimum") for op in ops)
        self.passes = len(self.flow.loads) + sum(1 if is_cheap else _FUNCTION_PASSES for is_cheap in cheap)

    def __hash__(self) -> int:
        return self._code

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self._code == other._code

    def way(self, state: Context, points: int, count: bool = True) -> Way:
        """Where the two ways may differ in their bits, this depends on global sizes alone, so that ranks agree."""
        if not self._interpretable or state.settings.jit == "always" or not state.space.on_host:
            return BY_KERNEL
        small = points <= limits.by_numpy
        if small and not self.exact:
            return THROUGH_NUMPY  # as it would have gone at once, had nothing been pending
        work = _work.get(self._code, 0) + max(points, _LEAST_POINTS) * self.passes
        if count:
            if self._code not in _work:
                _tallies.charge(_TALLY_BYTES, _forget_tally, self._code)
            _work[self._code] = work
        if work >= _WORTH_A_WAIT and not small:
            return BY_KERNEL
        return _WAYS[self.exact and work >= _WORTH_A_LOOK][work >= _WORTH_A_COMPILE]


class Numbering(NamedTuple):
    """The window's slot, view and constant for each of a formula's own."""

    slots: list[int]
    views: list[int]
    constants: list[int]


_formulas: dict[tuple[tuple[Op, ...], tuple[DType, ...]], Formula] = {}


def formula_of(ops: Sequence[Op], dtypes: Sequence[DType]) -> tuple[Formula, Numbering]:
    """Its view 0 is that of its points."""
    slots: dict[int, int] = {}
    views = {ops[0].points: 0}
    constants: list[int] = []

    def renamed(operand: Operand, dtype: DType) -> Operand:
        if type(operand) is Read:
            return Read(slots.setdefault(operand.slot, len(slots)), views.setdefault(operand.view, len(views)))
        if type(operand) is Constant:
            position = len(constants)
            constants.extend(range(operand.position, operand.position + len(table_format(dtype))))
            return Constant(position)
        return operand

    own = []
    for op in ops:
        operands = tuple(map(renamed, op.operands, op.operator.inputs))
        slot, view = slots.setdefault(op.slot, len(slots)), views.setdefault(op.view, len(views))
        own.append(Op(op.kind, op.operator, slot, view, 0, operands, op.detail))
    key = tuple(own), tuple(dtypes[slot] for slot in slots)
    formula = _formulas.get(key) or plans.keep(_formulas, key, Formula(*key), _OP_BYTES * (len(own) + 1))
    return formula, Numbering(list(slots), list(views), constants)
