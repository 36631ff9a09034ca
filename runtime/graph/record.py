"""Records operations. Shapes and dtypes have been checked by now; nothing runs until a flush."""

from collections.abc import Sequence
from math import prod
from typing import Any

from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import Shape, View, may_overlap, whole
from ...kernels.interpret import cast
from ...kernels.operations import FLOAT64, DType, Operator, copy_as, identity
from ...kernels.spaces.memory import stamps
from ..context import context
from ..nodes import DEFINE, KEEP_WHOLE, REDUCE, WRITE
from ..nodes import Position as Position
from . import residence, turns
from .bases import Base, allocate, gate
from .foreign import wait_for_device
from .scalars import Scalar, evaluate
from .window import window

_MOST_HELD = 16 << 20  # bytes a rank, of new arrays that only the window may be keeping alive
_LARGEST_FORMULA = 16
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
    if gate.whole_max and view.size > gate.most and residence.charge(kind, target, view, prepared):
        detail = detail or KEEP_WHOLE
    if shared:
        append_shared(kind, operator, target, view, prepared, detail)
    else:
        window.append(kind, operator, target, view, prepared, detail)


def append_shared(kind: str, operator: Any, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
    """Work on memory that other bases may share. If other libraries do, which can use it at any time, it runs now."""
    sources = [operand[0] for operand in operands if type(operand) is tuple]
    for base in sources:
        if base.mirror is not None:
            base.mirror.pull(base)
    window.append(kind, operator, target, view, operands, detail)
    if window.trace is None and any([base.exposed for base in (target, *sources)]):
        settle()
        wait_for_device()


def settle() -> None:
    """Run all that is pending, after what other libraries have queued."""
    wait_for_device()
    window.flush("memory is shared with another library")


def _scalar_operand(operand: Any, dtype: DType, view: View) -> Any:
    if type(operand) is Scalar:
        number = operand
        if number.size:
            if number.base is not None:
                return number.base, view.everywhere()
            return define(number.operator, view.points(), number.operands), view.points()
        value = number.value()
        operand = (value if number.dtype == dtype else cast(value, dtype)).item()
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
    head = base.head()
    if type(source) is tuple and _may_share(source[0], base) and not _lie_apart(source[0], source[1], base, view):
        if source[0] is base and source[1] == view:
            return
        # As two operations, the read and the write are parted if they overlap, and fused again if they do not.
        source = copy(source[0], source[1]), view.points()
    if base.mirror is not None:
        base.mirror.pull(base)
    head.version += 1
    _record(WRITE, copy_as(base.dtype), base, view, [source], None)
    if head.writes is not None:
        tell_mirrors(base, view)


def _may_share(source: Base, target: Base) -> bool:
    if source.head() is target.head() or (source.head().pinned and source.exposed and target.exposed):
        return True
    # The arguments of a fused function may share memory in a later call.
    return window.trace is not None and source.head().layout is not None


def _lie_apart(source: Base, read: View, target: Base, written: View) -> bool:
    return source is target and source.mirror is None and not may_overlap(read, written)


def apart(source: Base, view: View, target: Base) -> tuple[Base, View]:
    """An operand's present values, which writing to `target` will not change."""
    return (copy(source, view), view.points()) if _may_share(source, target) else (source, view)


def tell_mirrors(base: Base, view: View) -> None:
    """Of a write that has been recorded, and counted in the version."""
    head = base.head()
    if base.mirror is not None:
        base.mirror.push(base, view)
    elif base.dtype.itemsize == head.dtype.itemsize:
        head.writes.append((head.version, view))


def reduce(operator: Operator, base: Base, view: View, axes: Shape) -> Base:
    """A new base without the ascending `axes`, of which there is at least one.

    `operator` joins two values of its own dtype, in any order.
    """
    shape = tuple([extent for axis, extent in enumerate(view.shape) if axis not in axes])
    if not view.size:
        return define(copy_as(operator.output), whole(shape), [identity(operator).item()])
    result = Base(shape, operator.output)
    _record(REDUCE, operator, result, view.points(), [(base, view)], axes)
    return result


def reduce_to_scalar(operator: Operator, base: Base, view: View) -> Scalar:
    """On several ranks it starts at once, so that any one of them can read the result alone."""
    if not view.size:
        return Scalar(operator.output, identity(operator))
    if view.size <= gate.defers:
        result = Base((), operator.output)
        _record(REDUCE, operator, result, view.points(), [(base, view)], _ALL_AXES[len(view.shape)])
        return Scalar(result.dtype, None, result)
    return reduce_to_scalars([(operator, base, view)], base)[0]


def reduce_to_scalars(reductions: Sequence[tuple[Operator, Base, View]], spared: Base | None = None) -> list[Scalar]:
    """Several at once: those of one shape share a pass, and those of one dtype a message."""
    turns.take()
    try:
        results = [reduce(operator, base, view, tuple(range(len(view.shape)))) for operator, base, view in reductions]
        if window.trace is not None or max([view.size for _, _, view in reductions]) <= gate.defers:
            return [Scalar(result.dtype, base=result) for result in results]
        window.flush("a reduction to a scalar", spared)
    finally:
        turns.give()
    return [Scalar.of(result) for result in results]


def element(base: Base, view: View) -> Scalar:
    """A view without axes, as a scalar that is read when the window runs. Without a layout, it fuses with its use."""
    result = Scalar(base.dtype, base=copy(base, view, None if gate.defers else REPLICATED))
    if window.trace is not None:
        result.reader = window.trace.reader(base, view)
    return result


def combine(operator: Operator, operands: Sequence[Scalar]) -> Scalar:
    """Scalars alone. Outside a fused function this never touches MPI, so one rank may do it while others do not."""
    size = 0
    for operand in operands:
        size += operand.size
    on_host = size >= _LARGEST_FORMULA and window.trace is None and not gate.defers
    if on_host or not size or (not gate.asynchronous and all([operand.known for operand in operands])):
        return Scalar(operator.output, evaluate(operator, operands))
    formula = Scalar(operator.output)
    formula.operator, formula.operands, formula.size = operator, operands, size + 1
    if formula.size > _LARGEST_FORMULA:
        base = define(operator, whole(()), operands)
        if window.trace is None:  # a running total must not keep all of its terms
            return Scalar(operator.output, base=base)
        formula.base, formula.size = base, 1
    return formula


def new_base(shape: Shape, dtype: DType, layout: Layout | None = None) -> Base:
    """A base with memory but no values. A loop that keeps making these gets flushed, so that old ones can go."""
    nbytes = prod(shape) * dtype.itemsize // context().ranks
    if window.held_bytes > _MOST_HELD and window.trace is None:
        window.flush("new arrays fill memory")
    base = allocate(shape, dtype, layout)
    if window.node.length:
        window.held_bytes += nbytes
    return base


def compute(base: Base, reason: str = "a value is needed") -> None:
    """Run all that is pending, after which the base has its layout and its values."""
    if base.mirror is not None:
        base.mirror.pull(base)
    if base.buffer is not None and base.buffer.exposed:
        wait_for_device()
    window.flush(reason)


def changed(base: Base) -> None:
    """Tell halos and mirrors that a computed base was written to outside the window. Collective."""
    assert base.buffer is not None
    base.buffer.stamp = next(stamps)
    base.head().version += 1
    if base.buffer.exposed:
        wait_for_device()
    if base.mirror is not None:
        base.mirror.push(base, whole(base.shape))


def findings(base: Base) -> dict[Any, Any]:
    """Room for what has been found out about a base's values. It is emptied when they change."""
    head = base.head()
    if base.exposed:
        return {}
    if window.trace is not None:  # a later call may have other values
        return window.trace.findings.setdefault((base, head.version), {})
    if base.findings is None or base.findings[0] != head.version:
        base.findings = head.version, {}
    return base.findings[1]


def known_layout(base: Base) -> Layout | None:
    return REPLICATED if context().ranks == 1 else base.layout
