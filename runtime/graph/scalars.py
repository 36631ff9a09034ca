"""Scalars: immutable values that every rank holds. Working with them alone never touches the window or MPI,
so one rank may do it while the others do not."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ...kernels.interpret import cast
from ...kernels.operations import DType, Operator
from ...kernels.policy import limits
from ..context import context
from . import taping
from .bases import Base
from .flush import flush


class Scalar:
    """A value on the host, a result still on the device, or a formula of those that kernels work out themselves.

    Reading a scalar never changes which of the three it is, since only some ranks may have read it.
    """

    def __init__(self, dtype: DType, value: Any = None, base: Base | None = None) -> None:
        self.reader: Callable[[], Any] | None = None  # finds the value of an element whose read is recorded
        self.dtype, self._value, self.base = dtype, value, base
        self.operator: Operator | None = None
        self.operands: Sequence[Scalar] = ()
        self.size = 0 if base is None else 1  # of the formula; 0 for a value on the host

    @classmethod
    def of(cls, base: Base) -> "Scalar":
        """The element of a computed, replicated base without axes."""
        if limits.asynchronous or (taping.tape is not None and taping.follows(base)):
            return cls(base.dtype, base=base)
        assert base.buffer is not None
        return cls(base.dtype, context().space.array(base.buffer.address, base.dtype, ())[()])

    @property
    def known(self) -> bool:
        """Whether reading the value neither runs nor waits for anything."""
        if not self.size:
            return True
        if limits.asynchronous or (taping.tape is not None and taping.follows(self.base)):
            return False
        return self.base.buffer is not None if self.base else all([operand.known for operand in self.operands])

    def value(self) -> Any:
        """As a NumPy scalar. It may wait for the device."""
        if self.base is not None and taping.tape is not None:
            taping.tape.check_read(self.base)
        if self._value is None:
            if self.reader is not None:
                self._value = self.reader()
            elif self.base is not None and (self.operator is None or self.base.buffer is not None):
                if self.base.buffer is None:
                    flush()
                assert self.base.buffer is not None
                self._value = context().space.read(self.base.buffer.address, self.dtype, 1)[0]
            elif self.operator is not None:
                with numpy.errstate(all="ignore"):  # a trap belongs to the line that made the formula
                    self._value = evaluate(self.operator, self.operands)
        return self._value


def evaluate(operator: Operator, operands: Sequence[Scalar]) -> Any:
    values = [
        operand.value() if operand.dtype == dtype else cast(operand.value(), dtype)[()]
        for operand, dtype in zip(operands, operator.inputs)
    ]
    result = operator.evaluate(*values)
    return result if type(result) is operator.output.type else numpy.asarray(result, operator.output)[()]
