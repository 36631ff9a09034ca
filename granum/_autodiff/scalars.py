"""Scalars that a tape follows. Each lies in a base, so that it can be an operand of entries.

Arithmetic on known scalars is done on the host at once, as it always is. One rank alone may do that, so the tape hears
of a result only when all ranks use it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from ..comms.geometry.layouts import REPLICATED
from ..comms.geometry.views import View, whole
from ..kernels.operations import DType, Operator
from ..kernels.policy import limits
from ..runtime.context import context
from ..runtime.graph import agreement, flush, record, taping, transfer
from ..runtime.graph.bases import BUSY, Base, allocate
from ..runtime.graph.scalars import Scalar, evaluate
from ..runtime.nodes import DEFINE
from . import slopes
from .entries import Value, escape

if TYPE_CHECKING:
    from .tape import Tape

_POINT = whole(())


class _Formula(NamedTuple):
    operator: Operator
    operands: Sequence[Scalar]


def holding(number: Any, dtype: DType) -> Base:
    """A computed base without axes. One rank alone may make it."""
    base, values = allocate((), dtype), numpy.asarray(number, dtype)
    context().space.from_host(base.shard(), values)
    agreement.made_from(base, values)
    return base


class Scalars:
    """`waiting` has the results that have no entry yet."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self.waiting: dict[Base, _Formula] = {}

    def close(self) -> None:
        del self._tape
        self.waiting.clear()

    def element(self, base: Base, view: View) -> Scalar | None:
        if self._tape.follows(base):
            result = Scalar(base.dtype, base=record.copy(base, view, None if limits.alone else REPLICATED))
            if not limits.alone:
                flush.flush()  # one rank alone may read it
            return result
        is_ready = base.buffer is not None and base.head().readable != BUSY and not (base.head().pinned or base.mirror)
        if limits.alone and not limits.paged and is_ready:  # as `wavelet[t]` is, which must not end the window
            return Scalar(base.dtype, transfer.download_computed(base, view)[()])
        return None

    def combine(self, operator: Operator, operands: Sequence[Scalar]) -> Scalar | None:
        wanted = tuple([place for place, operand in enumerate(operands) if taping.follows(operand.base)])
        if not wanted:
            return None
        varies = operator.output.kind in "fc" and slopes.rule_for(DEFINE, operator, wanted) is not None
        if varies and not self._tape.is_taping():
            raise escape()
        is_pending = any([each.size and (each.base is None or each.base.buffer is None) for each in operands])
        if varies and limits.alone and (is_pending or limits.asynchronous):
            return Scalar(operator.output, base=record.define(operator, _POINT, operands))
        with taping.paused:
            number = evaluate(operator, operands)
        if not varies:
            return Scalar(operator.output, number)
        base = holding(number, operator.output)
        self.waiting[base] = _Formula(operator, operands)
        return Scalar(operator.output, number, base)

    def enter(self, last: Base) -> Value:
        """Gives entries to a waiting result, and to those that it comes from."""
        stack = [last]
        while True:
            base = stack[-1]
            operator, operands = self.waiting[base]
            if earlier := next((each.base for each in operands if each.base in self.waiting), None):
                stack.append(earlier)
                continue
            given = [self._operand(operand, dtype) for operand, dtype in zip(operands, operator.inputs)]
            del self.waiting[stack.pop()]
            value = self._tape.enter(DEFINE, operator, [base], _POINT, given, None).results[0]
            self._tape.keeper.drop(value)
            self._tape.keeper.fix(value, base)  # a kernel might round it otherwise
            if not stack:
                return value

    def _operand(self, scalar: Scalar, dtype: DType) -> Any:
        if taping.follows(scalar.base):
            return scalar.base, _POINT
        number = numpy.asarray(scalar.value()).astype(dtype).item()
        return [number.real, number.imag] if dtype.kind == "c" else [number]
