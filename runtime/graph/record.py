"""Records operations. Shapes and dtypes have been checked by now; nothing runs until a flush."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...comms.geometry.layouts import Layout
from ...comms.geometry.views import Shape, View, broadcast, whole
from ...kernels.interpret import cast
from ...kernels.monitor import timeline
from ...kernels.operations import DType, Operator, copy_as, identity
from ...kernels.spaces.memory import stamps
from ..context import context
from ..nodes import CONSTANT, DEFINE, INDEX, REDUCE, WRITE
from ..tracing import user_line
from .bases import OUTSIDE, Base, allocate
from .foreign import wait_for_device
from .scalars import Scalar
from .window import LONGEST, window

_MOST_HELD = 128 << 20  # bytes a rank, of new arrays that only the window may be keeping alive
versions = itertools.count(1)


class Position(NamedTuple):
    """An operand whose value is a point's global indices, weighted and summed."""

    weights: Shape


# A view of a base in the shape of the points, a Position, a Scalar, or a Python number that fits the operator.
Operand = tuple[Base, View] | Position | Scalar | bool | int | float | complex


def _record(kind: int, operator: Operator, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
    related = target.parent is not None
    for operand in operands:
        if type(operand) is tuple and (operand[0].parent is not None or operand[0].mirror is not None):
            related = True
    if related and window.trace is None:
        _record_related(kind, operator, target, view, operands, detail)
    else:
        _append(kind, operator, target, view, operands, detail)
    if len(window.ops) >= LONGEST and window.trace is None:
        window.flush_front()


def _record_related(kind: int, operator: Operator, target: Base, view: View, operands: Any, detail: Any) -> None:
    """Work on memory that other bases, or other libraries, may share. Those can use it at any time, so it runs now."""
    sources = [operand[0] for operand in operands if type(operand) is tuple]
    for base in sources:
        if base.mirror is not None:
            base.mirror.pull(base)
    _append(kind, operator, target, view, operands, detail)
    if any(base.head() is OUTSIDE for base in (target, *sources)):
        settle()
        wait_for_device()


def settle() -> None:
    """Run all that is pending, after what other libraries have queued."""
    wait_for_device()
    window.flush()


def _append(kind: int, operator: Operator, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
    slots, recorded = window.slots, []
    for operand in operands:
        if type(operand) is tuple:
            recorded.append((slots.setdefault(operand[0], len(slots)), operand[1]))
        else:
            recorded.append(_other_operand(operand, operator.inputs[len(recorded)], view.shape))
    window.ops.append((kind, operator, slots.setdefault(target, len(slots)), view, tuple(recorded), detail))
    if timeline.recording:
        window.origins.append(user_line())


def _other_operand(operand: Any, dtype: DType, shape: Shape) -> tuple[int, Any]:
    if type(operand) is Position:
        return INDEX, operand.weights
    if type(operand) is Scalar:
        if operand.size:
            base, view = operand.base, broadcast(whole(()), shape)
            if base is None:
                assert operand.operator is not None
                base, view = Base(shape, operand.dtype), whole(shape)
                _append(DEFINE, operand.operator, base, view, operand.operands, None)
            return window.slots.setdefault(base, len(window.slots)), view
        value = operand.value()
        operand = (value if operand.dtype == dtype else cast(value, dtype)).item()
    constants = window.constants
    position = len(constants)
    if dtype.kind == "c":
        constants += (operand.real, operand.imag)
    else:
        constants.append(operand)
    return CONSTANT, position


def define(operator: Operator, view: View, operands: Sequence[Operand], layout: Layout | None = None) -> Base:
    """A new base with the operator's result at each point of `view`, which is whole."""
    if not view.size:
        return allocate(view.shape, operator.output)
    base = Base(view.shape, operator.output)
    _record(DEFINE, operator, base, view, operands, layout)
    return base


def copy(base: Base, view: View, layout: Layout | None = None) -> Base:
    return define(copy_as(base.dtype), whole(view.shape), [(base, view)], layout)


def write(base: Base, view: View, source: Operand) -> None:
    """Store `source`, cast to the base's dtype, through a view."""
    mirror = base.mirror if window.trace is None else None
    if mirror is not None:
        mirror.pull(base)
    store(base, view, source)
    if mirror is not None:
        mirror.push(base)


def store(base: Base, view: View, source: Any) -> None:
    """`write`, without regard for a mirror."""
    if not view.size:
        return
    head = base.head()
    # The arguments of a fused function may share memory in a later call.
    if type(source) is tuple and (source[0].head() is head or (window.trace is not None and source[0].layout)):
        if source[0] is base and source[1] is view:
            return
        # As two operations, the read and the write are parted if they overlap, and fused again if they do not.
        source = copy(*source), whole(view.shape)
    _record(WRITE, copy_as(base.dtype), base, view, [source], None)
    head.version = next(versions)


def reduce(operator: Operator, base: Base, view: View, axes: Shape) -> Base:
    """A new base without the ascending `axes`, of which there is at least one.

    `operator` joins two values of its own dtype, in any order.
    """
    shape = tuple(extent for axis, extent in enumerate(view.shape) if axis not in axes)
    if not view.size:
        return define(copy_as(operator.output), whole(shape), [identity(operator).item()])
    result = Base(shape, operator.output)
    _record(REDUCE, operator, result, whole(view.shape), [(base, view)], axes)
    return result


def reduce_to_scalar(operator: Operator, base: Base, view: View) -> Scalar:
    """Starts at once on every rank, so that any one of them can read the result alone."""
    if not view.size:
        return Scalar(operator.output, identity(operator))
    result = Base((), operator.output)
    _record(REDUCE, operator, result, whole(view.shape), [(base, view)], tuple(range(len(view.shape))))
    if window.trace is not None:
        return Scalar(result.dtype, base=result)
    window.flush(base)
    return Scalar.of(result)


def reduce_to_scalars(reductions: Sequence[tuple[Operator, Base, View]]) -> list[Scalar]:
    """Several at once: those of one shape share a pass, and those of one dtype a message."""
    results = [reduce(operator, base, view, tuple(range(len(view.shape)))) for operator, base, view in reductions]
    if window.trace is not None:
        return [Scalar(result.dtype, base=result) for result in results]
    window.flush()
    return [Scalar.of(result) for result in results]


def new_base(shape: Shape, dtype: DType, layout: Layout | None = None) -> Base:
    """A base with memory but no values. A loop that keeps making these gets flushed, so that old ones can go."""
    nbytes = whole(shape).size * dtype.itemsize // context().ranks
    if window.held_bytes > _MOST_HELD and window.trace is None:
        window.flush()
    base = allocate(shape, dtype, layout)
    if window.trace is not None:
        window.trace.append(base)
    window.held_bytes += nbytes if window.ops else 0
    return base


def compute(base: Base) -> None:
    """Run all that is pending, after which the base has its layout and its values."""
    if base.mirror is not None:
        base.mirror.pull(base)
    if base.buffer is not None and base.buffer.exposed:
        wait_for_device()
    window.flush()


def changed(base: Base) -> None:
    """Tell halos and mirrors that a computed base was written to outside the window. Collective."""
    assert base.buffer is not None
    base.buffer.stamp, base.head().version = next(stamps), next(versions)
    if base.buffer.exposed:
        wait_for_device()
    if base.mirror is not None:
        base.mirror.push(base)


type(window).define = staticmethod(define)
