"""Launches on Granum arrays: collective, in global indices, each index on the rank that owns it."""

import operator
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

import numpy

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype
from .._core.scalars import scalar
from .._core.symbols import Symbol
from ..comms.geometry.layouts import REPLICATED, Box, Layout, balanced, seen_through
from ..comms.geometry.views import Shape, View, whole
from ..comms.transport import alltoall
from ..kernels.body import ZERO
from ..kernels.emit import openmp
from ..kernels.language import Type, ViewType
from ..kernels.launch import Argument, Launch
from ..kernels.monitor import counters
from ..kernels.translate import POLICY, Pattern
from ..runtime.algorithms.stencils import Field, Stencil, aligned
from ..runtime.context import context
from ..runtime.graph import record
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.calls import LIBRARY, Algorithm
from ..runtime.graph.foreign import borrow, fill, wait_for_device
from ..runtime.plan.actions import Compute
from . import _views
from ._kernel import UserKernel, mailbox, number_type, number_words, overflow
from ._policies import Policy
from ._reach import only_sets_own, uses


class Halo:
    """A Granum array that a workunit reads up to `width` from its own index: one width, or one for each index."""

    __slots__ = ("array", "width")

    def __init__(self, array: Any, width: int | Sequence[int]) -> None:
        self.array = as_array(array)
        self.width = tuple(map(operator.index, width if isinstance(width, Sequence) else [width]))
        if not self.width or min(self.width) < 0:
            raise ValueError("the width of a halo cannot be negative or missing")


class Whole:
    """A Granum array that a workunit reads anywhere. Every rank gets all of it."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = as_array(array)


class _Operand:
    """An array argument. `reach` is None if all of it can be read."""

    __slots__ = ("base", "view", "reach", "refusal", "declared")

    def __init__(self, name: str, value: Any, indices: int) -> None:
        self.declared = type(value) is Halo
        self.reach: Shape | None = None
        if type(value) in (ndarray, Halo, Whole):
            array = value if type(value) is ndarray else value.array
            self.base, self.view = array._base, array._view
            self.refusal = "" if array._writeable else "it is read-only"
        else:
            local = borrow(value.data if type(value) is _views.View else value)[0]
            self.base, self.view = record.new_base(local.shape, as_dtype(local.dtype), REPLICATED), whole(local.shape)
            fill(self.base.shard(), local)
            self.refusal = "beside Granum arrays, the arrays of one rank are only read"
        if not self.view.shape:
            raise ValueError(f"the array {name} has no axes: pass it as a number")
        if type(value) in (Halo, Whole):
            self.refusal = f"it is passed as pk.{type(value).__name__}"
        if type(value) in (ndarray, Halo):
            width = value.width if self.declared else (0,)
            self.reach = width * indices if len(width) == 1 else width
            if len(self.reach) != indices:
                raise ValueError(f"the halo of {name} needs one width, or {indices}")
            if len(self.view.shape) < indices:
                raise ValueError(f"{name} has fewer axes than the policy has indices: pass it as pk.Whole({name})")


def _layout(base: Base, view: View) -> Layout:
    assert base.layout is not None
    return seen_through(base.layout, view) if view.size else REPLICATED


@lru_cache(maxsize=1024)
def _kernel(workunit: Callable[..., Any], pattern: Pattern, checked: bool, described: tuple[Any, ...]) -> UserKernel:
    given: dict[str, Type] = {}
    for name, dtype, *array in described:
        if not array:
            given[name] = dtype
            continue
        rank, contiguous, reach, refusal, declared, large = array
        # A declared halo is trusted where the text does not contradict it. Any other doubt is checked as it runs.
        doubtful = reach is not None and any(
            not declared if offset is None else offset > width
            for offsets in uses(workunit, pattern.rank, name)
            for offset, width in zip(offsets, reach)
        )
        careful = checked or doubtful
        unit = rank - 1 if contiguous and not careful else -1
        streamed = large and pattern == Pattern("for", rank) and unit > 0 and only_sets_own(workunit, rank, name)
        given[name] = ViewType(dtype, rank, unit, name, refusal, declared, careful, streamed)
    return UserKernel(workunit, pattern, given)


def _is_contiguous(view: View) -> bool:
    """Along its last axis; a copy of it then is, too."""
    return view.axes[-1] == (len(view.base_shape) - 1, 1) or view.shape[-1] == 1


def _home(arrays: list[Viewed], indices: int) -> Layout:
    """The layout whose leading cuts deal out the indices: that of the first sharded array."""
    for base, view in arrays:
        if (layout := _layout(base, view)) is not REPLICATED:
            whole_rows = all(len(owners) == 1 for owners in layout.owners[indices:])
            return layout if whole_rows else balanced(view.shape, context().ranks, tuple(range(indices)))
    return REPLICATED


_steps: dict[tuple[Any, ...], tuple[Compute, bool]] = {}


def _step(kernel: UserKernel, policy: Policy, home: Layout, fields: dict[str, Field]) -> tuple[Compute, bool]:
    """The step, and whether this rank has any index. Its slots are the fields and then the mailbox."""
    stencil = Stencil(policy.box, home, list(fields.values()))
    layout, numbers = "=" + "q" * stencil.entries, {}
    for name, spelling in kernel.formats.items():
        numbers[name] = (struct.calcsize(layout) // 8, 0)
        layout += spelling
    reaches = {name: field.reach for name, field in fields.items()}
    launches: list[Launch] = []

    def launch(box: Box, views: list[Argument]) -> Launch:
        items, words = policy.words(box)
        arguments = {
            POLICY: tuple(part for word in words for part in (ZERO, word)),
            **numbers,
            **dict(zip(fields, views)),
        }
        launches.append(kernel.launch(items, arguments, reaches, stencil.spare_entry, not launches))
        return launches[-1]

    step = stencil.step(launch)
    step.table, step.reduces = struct.Struct(layout), bool(kernel.totals)
    step.constants = list(range(sum(len(spelling) if spelling == "dd" else 1 for spelling in kernel.formats.values())))
    return step, bool(launches)


def _gathered(report: bytes) -> list[bytes]:
    everyone = alltoall.share(context().job, numpy.frombuffer(report, numpy.uint8))
    counters.messages += 1
    counters.bytes_sent += len(report)
    return [part.tobytes() for part in everyone]


def launch_sharded(
    workunit: Callable[..., Any], pattern: str, policy: Policy, checked: bool, values: dict[str, Any], initial: Any
) -> Any:
    if pattern == "scan" or policy.mode == "Serial":
        raise TypeError("scans and the Serial space run on one rank's arrays: pass `x.local`, or use granum.cumsum")
    state, indices = context(), len(policy.box)
    operands: dict[str, _Operand] = {}
    described: list[tuple[Any, ...]] = []
    numbers: list[Any] = []
    for name, value in values.items():
        value = value.fixed() if type(value) is Symbol else value
        value = value.to_numpy()[()] if isinstance(value, scalar) else value
        if isinstance(value, int | float | complex | numpy.generic):
            described.append((name, number_type(name, value)))
            numbers += number_words(value)
        else:
            operands[name] = _Operand(name, value, indices)
    for name, a in operands.items():
        large = a.view.size * a.base.dtype.itemsize >= openmp.CACHE_BYTES * state.ranks
        large = large and not state.space.lockstep and a.view.shape[-1] >= openmp.STREAMED_ROW
        large = large and sum(other.base.head() is a.base.head() for other in operands.values()) == 1
        form = len(a.view.shape), _is_contiguous(a.view)
        described.append((name, a.base.dtype, *form, a.reach, a.refusal, a.declared, large))
    kernel = _kernel(workunit, Pattern(pattern, policy.rank), checked, tuple(described))
    written = kernel.translation.written
    try:
        struct.pack(f"=2q{''.join(kernel.formats.values())}", policy.box[0].start, policy.box[0].stop, *numbers)
    except struct.error as error:
        raise overflow(error) from None
    names = sorted(operands, key=lambda name: name not in written)
    call = _Call(kernel, policy, {name: operands[name].reach for name in names}, list(operands), numbers)
    arrays = [(operands[name].base, operands[name].view) for name in names]
    targets = len(written.intersection(names))
    if targets and not (kernel.report_bytes or kernel.translation.prints):
        _LAUNCH.update_all(arrays[:targets], arrays[targets:], call)
        return None
    for base, _ in arrays:
        record.compute(base)
    reports = _run(arrays, call)
    return kernel.result(reports, initial) if kernel.report_bytes else None


class _Call(NamedTuple):
    """`reaches` follows the arrays, of which the written ones come first. `order` is that of the arguments."""

    kernel: UserKernel
    policy: Policy
    reaches: dict[str, Shape | None]
    order: list[str]
    numbers: list[Any]


def _run(arrays: Sequence[Viewed], call: _Call) -> list[bytes]:
    """On computed arrays. Returns the reports of the ranks, if the kernel makes any."""
    state, (kernel, policy, reaches, order, numbers) = context(), call
    indices, written, given = len(policy.box), kernel.translation.written, dict(zip(reaches, arrays))
    home = _home([given[name] for name, reach in reaches.items() if reach is not None], indices)

    bases: dict[str, Base] = {}
    fields: dict[str, Field] = {}
    for name in order:
        (base, view), layout = given[name], _layout(*given[name])
        wanted = REPLICATED if reaches[name] is None else aligned(home, indices, view.shape)
        if layout is not wanted and (layout is not REPLICATED or name in written):
            base, view = record.copy(base, view, wanted), whole(view.shape)
            record.compute(base)
        assert base.layout is not None
        bases[name], fields[name] = base, Field(base.layout, view, base.dtype.itemsize, reaches[name] or ())
    key = (kernel, policy.box, policy.words(policy.box), home, *fields.values())
    if key not in _steps:
        if len(_steps) >= 256:
            _steps.clear()
        _steps[key] = _step(kernel, policy, home, fields)
    step, works = _steps[key]
    with ExitStack() as writes:
        for name in filter(written.__contains__, order):
            writes.enter_context(record.writing(bases[name]))
        kernel.before()
        step.run(state, [*(base.buffer for base in bases.values()), mailbox()[0]], numbers, ())
        kernel.after()

    if any(base.buffer is not None and base.buffer.exposed for base in bases.values()):
        wait_for_device()
    for name, (base, view) in given.items():
        if name in written and bases[name] is not base:
            record.write(base, view, (bases[name], fields[name].view))
    if not kernel.report_bytes:
        return []
    reports = [kernel.report(works)] if state.ranks == 1 else _gathered(kernel.report(works))
    return reports[:1] if home is REPLICATED else reports


def _workunit(*given: Any) -> None:
    _run(given[:-1], given[-1])


_LAUNCH = Algorithm(LIBRARY, _workunit)
