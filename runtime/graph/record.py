"""Records operations. Shapes and dtypes have been checked by now; nothing runs until a flush."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import Shape, View, may_overlap, whole
from ...kernels.interpret import cast
from ...kernels.operations import FLOAT64, DType, Operator, copy_as, identity
from ...kernels.policy import LARGEST_FORMULA, MOST_HELD, limits
from ...kernels.spaces.memory import stamps
from ..context import context
from ..nodes import DEFINE, KEEP_WHOLE, REDUCE, UPDATE, WRITE
from ..nodes import Position as Position
from . import flush, readers, residence, taping, turns
from .bases import Base, allocate
from .foreign import wait_for_device
from .scalars import Scalar, evaluate
from .window import window

_ALL_AXES = [tuple(range(ndim)) for ndim in range(65)]

# A view of a base in the shape of the points, a Position, a Scalar, or a number that fits the operator.
Operand = Any


def _record(kind: str, operator: Operator, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
    prepared, shared, number = [], target.pinned or target.family is not None, 0
    for operand in operands:
        if type(operand) is tuple:
            base = operand[0]
            shared = shared or base.pinned or base.family is not None
        elif type(operand) is not Position:
            operand = _scalar_operand(operand, operator.inputs[number], view)
        prepared.append(operand)
        number += 1
    if limits.whole_max and view.size > limits.at_once and residence.charge(kind, target, view, prepared):
        detail = detail or KEEP_WHOLE
    if shared:
        with sharing([target, *[operand[0] for operand in prepared if type(operand) is tuple]]):
            append(kind, operator, target, view, prepared, detail)
    else:
        append(kind, operator, target, view, prepared, detail)


def append(kind: str, operator: Any, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
    if taping.tape is not None:
        taping.tape.note(kind, operator, target, view, operands, detail)
    if kind is WRITE or kind is UPDATE:
        turns.take()
        try:
            readers.before_write(target, view, True)
            flush.queue(kind, operator, target, view, operands, detail)
            readers.after_write(target, view)
        finally:
            turns.give()
    else:
        flush.queue(kind, operator, target, view, operands, detail)


class sharing:
    """Around work on memory that other bases may share. If other libraries do, and so use it at will, it runs now."""

    def __init__(self, bases: list[Base]) -> None:
        self._bases = bases

    def __enter__(self) -> None:
        for base in self._bases:
            readers.before_read(base)

    def __exit__(self, *failure: Any) -> None:
        for base in self._bases:
            if base.head().pinned and base.exposed and failure[0] is None and not window.is_recording():
                settle()
                return wait_for_device()


def settle() -> None:
    """Run all that is pending, after what other libraries have queued."""
    wait_for_device()
    flush.flush("memory is shared with another library")


def _scalar_operand(operand: Any, dtype: DType, view: View) -> Any:
    if type(operand) is Scalar:
        number = operand
        if number.size:
            if number.base is not None:
                return number.base, view.everywhere()
            return define(number.operator, view.points(), number.operands), view.points()
        value = number.value()
        value = value if number.dtype == dtype else cast(value, dtype)
        operand = float(value) if dtype is FLOAT64 else value.item()  # the first is far quicker
    return [operand.real, operand.imag] if dtype is not FLOAT64 and dtype.kind == "c" else [operand]


def define(operator: Any, view: View, operands: Sequence[Operand], layout: Layout | None = None) -> Base:
    """A new base with the operator's result at each point of `view`, which is whole."""
    if not view.size:
        return allocate(view.shape, operator.output)
    base = Base(view.shape, operator.output)
    _record(DEFINE, operator, base, view, operands, layout)
    return base


def copy(base: Base, view: View, layout: Layout | None = None) -> Base:
    return define(copy_as(base.dtype), view.points(), [(base, view)], layout)


def laid_out(base: Base, view: View, layout: Layout | None = None) -> Base:
    """A computed base with the view's values in `layout`, or else where they lie: `base` itself if it is one."""
    if view.whole:
        compute(base)
    if not view.whole or (layout is not None and base.layout is not layout):
        base = copy(base, view, layout)
        compute(base)
    return base


def write(base: Base, view: View, source: Operand) -> None:
    """Store `source`, cast to the base's dtype, through a view."""
    if not view.size:
        return
    if type(source) is tuple and _may_share(source[0], base) and not _lie_apart(source[0], source[1], base, view):
        if source[0] is base and source[1] == view:
            return
        # As two operations, the read and the write are parted if they overlap, and fused again if they do not.
        source = copy(source[0], source[1]), view.points()
    _record(WRITE, copy_as(base.dtype), base, view, [source], None)


def _may_share(source: Base, target: Base) -> bool:
    if source.head() is target.head() or (source.head().pinned and source.exposed and target.exposed):
        return True
    # The arguments of a fused function may share memory in a later call.
    return window.is_recording() and source.head().layout is not None


def _lie_apart(source: Base, read: View, target: Base, written: View) -> bool:
    return source is target and source.mirror is None and not may_overlap(read, written)


def apart(source: Base, view: View, target: Base) -> tuple[Base, View]:
    """An operand's present values, which writing to `target` will not change."""
    return (copy(source, view), view.points()) if _may_share(source, target) else (source, view)


def reduce(operator: Operator, base: Base, view: View, axes: Shape) -> Base:
    """A new base without the ascending `axes`, of which there is at least one.

    `operator` joins two values of its own dtype, in any order.
    """
    everything = len(axes) == len(view.shape)
    shape = () if everything else tuple([extent for axis, extent in enumerate(view.shape) if axis not in axes])
    if not view.size:
        return define(copy_as(operator.output), whole(shape), [identity(operator).item()])
    result = Base(shape, operator.output)
    _record(REDUCE, operator, result, view.points(), [(base, view)], axes)
    return result


def reduce_to_scalar(operator: Operator, base: Base, view: View) -> Scalar:
    """On several ranks it starts at once, so that any one of them can read the result alone."""
    if not view.size:
        return Scalar(operator.output, identity(operator))
    return reduce_to_scalars([(operator, base, view)], base)[0]


def reduce_to_scalars(reductions: Sequence[tuple[Operator, Base, View]], spared: Base | None = None) -> list[Scalar]:
    """Several at once: those of one shape share a pass, and those of one dtype a message."""
    turns.take()
    try:
        results = [reduce(operator, base, view, _ALL_AXES[len(view.shape)]) for operator, base, view in reductions]
        is_followed = limits.alone and taping.tape is not None and taping.follows(results[0])  # so it is no number yet
        if is_followed or max([view.size for _, _, view in reductions]) <= limits.pending_scalars:
            return [Scalar(result.dtype, base=result) for result in results]
        flush.flush("a reduction to a scalar", spared)
    finally:
        turns.give()
    return [Scalar.of(result) for result in results]


def combine(operator: Operator, operands: Sequence[Scalar]) -> Scalar:
    """Scalars alone. Outside a fused function this never touches MPI, so one rank may do it while others do not."""
    size = 0
    for operand in operands:
        size += operand.size
    if size and taping.tape is not None and (taped := taping.tape.combine(operator, operands)) is not None:
        return taped
    on_host = size >= LARGEST_FORMULA and not limits.pending_scalars
    if on_host or not size or (not limits.asynchronous and all([operand.known for operand in operands])):
        return Scalar(operator.output, evaluate(operator, operands))
    formula = Scalar(operator.output)
    formula.operator, formula.operands, formula.size = operator, operands, size + 1
    if formula.size > LARGEST_FORMULA:
        base = define(operator, whole(()), operands)
        if not window.is_recording():  # a running total must not keep all of its terms
            return Scalar(operator.output, base=base)
        formula.base, formula.size = base, 1
    return formula


def new_base(shape: Shape, dtype: DType, layout: Layout | None = None) -> Base:
    """A base with memory, for the caller to fill. A loop that keeps making these is flushed, so that old ones go."""
    flush.forbid_replay("fill an array outside its operations, as random numbers and other libraries' arrays do")
    if window.held_bytes > MOST_HELD:
        flush.flush("new arrays fill memory")
    base = allocate(shape, dtype, layout)
    if window.node.length:
        window.held_bytes += prod(shape) * dtype.itemsize // (1 if base.layout is REPLICATED else context().ranks)
    return base


def compute(base: Base, reason: str = "a value is needed") -> None:
    """Run all that is pending, after which the base has its layout and its values."""
    if taping.tape is not None:
        taping.tape.check_read(base)
    readers.before_read(base)
    if base.buffer is not None and base.buffer.exposed:
        wait_for_device()
    flush.flush(reason)


@contextmanager
def writing(base: Base) -> Iterator[None]:
    """Around launches that write to a computed base outside the window. Collective."""
    assert base.buffer is not None
    turns.take()
    try:
        readers.before_write(base, None, False)
        yield
        base.buffer.stamp = next(stamps)
        readers.after_write(base, whole(base.shape))
        if base.exposed:
            settle()
    finally:
        turns.give()


def known_layout(base: Base) -> Layout | None:
    return REPLICATED if limits.alone else base.layout
