"""Algorithms as nodes: scans, redistributions and library calls wait in the window like any other operation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy

from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import Shape, View, whole
from ...comms.job.lockstep import checksum
from ...kernels.operations import DType
from ..nodes import CALL, UPDATE
from ..plan.steps import Stored
from . import agreement, flush, record, taping
from .bases import Base, Viewed
from .window import window

SCAN, REDISTRIBUTE, LIBRARY = "scan", "redistribute", "library call"


class Result(NamedTuple):
    shape: Shape
    dtype: DType


def _untangled(base: Base, view: View) -> Viewed:
    """Only fused kernels read windows across the cuts."""
    straddles = view.tangled and record.known_layout(base) is not REPLICATED
    return (record.copy(base, view), view.points()) if straddles else (base, view)


def _apart(operand: Viewed, target: Base) -> Viewed:
    base, view = _untangled(operand[0], operand[1])
    return record.apart(base, view, target)


def _record_call(algorithm: "Algorithm", bases: list[Base], given: Sequence[Viewed], arguments: Any) -> None:
    operands: list[Any] = [_untangled(operand[0], operand[1]) for operand in given]
    target, read = bases[0], [operand[0] for operand in operands]
    operands.append([arguments])
    for base in bases[1:]:
        operands.append((base, whole(base.shape)))
    with record.sharing(read):
        record.append(CALL, algorithm, target, whole(target.shape), operands, len(bases) - 1)


class Algorithm:
    """`function` takes computed operands, each a base and a view, and then plain arguments. It returns a base, several
    or none. It may record and flush work of its own, since the window is empty while a step runs."""

    takes = False
    touches_memory = True
    rules: Sequence[Any] = ()  # for its gradient

    def __init__(self, kind: str, function: Callable[..., Any], can_fail: bool = False) -> None:
        self.can_fail = can_fail  # on the values of its operands
        self.kind, self.function, self.name = kind, function, function.__name__.strip("_")
        self.code = checksum(self.name)

    @numpy.errstate(all="ignore")  # the state of the line that happens to flush is not this step's
    def execute(self, operands: list[Stored], arguments: tuple[Any, ...]) -> list[Stored]:
        viewed = [(Base(lent.view.base_shape, lent.dtype, lent.layout, lent.buffer), lent.view) for lent in operands]
        for base, _ in viewed:
            base.pinned = True  # it only lends the buffer
        try:
            with agreement.algorithm(), taping.paused:
                found = self.function(*viewed, *arguments)
            results = [found] if isinstance(found, Base) else found or []
            flush.flush("")
        except BaseException:
            window.clear()
            raise
        return [Stored(whole(base.shape), base.dtype, base.layout or REPLICATED, base.buffer) for base in results]

    def record(self, operands: Sequence[Viewed], results: Sequence[Result], *arguments: Any) -> list[Base]:
        bases = [Base(*result) for result in results]
        self.record_into(bases, operands, *arguments)
        return bases

    def record_into(self, bases: Sequence[Base], operands: Sequence[Viewed], *arguments: Any) -> None:
        _record_call(self, list(bases), operands, arguments)

    def make(self, operands: Sequence[Viewed], shape: Shape, dtype: DType, *arguments: Any) -> Base:
        base = Base(shape, dtype)
        _record_call(self, [base], operands, arguments)
        return base

    def update(self, target: Viewed, operands: Sequence[Viewed], *arguments: Any) -> None:
        """The function gets the target as its first operand, and the others as they were before."""
        self.update_all([target], [_apart(operand, target[0]) for operand in operands], *arguments)

    def update_all(self, targets: Sequence[Viewed], operands: Sequence[Viewed], *arguments: Any) -> None:
        """The function gets the targets first. The other operands may share memory with them."""
        first, *others = targets
        for base, _ in others:
            taping.before_unseen_write(base)
        read = [*others, *(_untangled(*operand) for operand in operands)]
        with record.sharing([base for base, _ in (first, *read)]):
            record.append(UPDATE, self, first[0], first[1], [*read, [arguments]], None)
            for base, view in others:
                record.append(UPDATE, _ALSO_WRITTEN, base, view, [[()]], None)


class BareAlgorithm(Algorithm):
    """Its function neither records nor computes with NumPy, which spares most of a call's cost. Operands are `Stored`,
    and so is the one result, if there is any."""

    def execute(self, operands: list[Stored], arguments: tuple[Any, ...]) -> list[Stored]:
        found = self.function(*operands, *arguments)
        return [] if found is None else [found]


class Relabelling(BareAlgorithm):
    """It only gives a buffer a name, so the launches before and after it may stay in one batch."""

    touches_memory = False


def _also_written(target: Stored) -> None:
    """A node has one target. This one stands for a further target of the node before it."""


_ALSO_WRITTEN = Relabelling(LIBRARY, _also_written)


def _same_memory(source: Stored, shape: Shape, dtype: DType, layout_for: Callable[[Layout], Layout]) -> Stored:
    return Stored(whole(shape), dtype, layout_for(source.layout), source.buffer)


_ALIAS = Relabelling(REDISTRIBUTE, _same_memory)


def alias(base: Base, shape: Shape, dtype: DType, layout_for: Callable[[Layout], Layout]) -> Base:
    """Another reading of the memory of a base, which may be pending. `layout_for` maps its layout to the new one."""
    if base.buffer is not None and base.layout is not None:
        return base.alias(shape, dtype, layout_for(base.layout))
    child = Base(shape, dtype, None if base.layout is None else layout_for(base.layout))
    child.parent, child.mirror = base.parent or base, base.mirror
    child.join(base)
    if window.is_recording():
        window.trace.aliases[child] = base, partial(alias, shape=shape, dtype=dtype, layout_for=layout_for)
    flush.queue(CALL, _ALIAS, child, whole(shape), [(base, whole(base.shape)), [(shape, dtype, layout_for)]], 0)
    return child
