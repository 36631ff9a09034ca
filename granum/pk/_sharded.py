"""Launches on Granum arrays: collective, in global indices, each index on the rank that owns it."""

import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

import numpy

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype
from .._core.handle import is_subclass, plain
from ..comms.geometry.layouts import REPLICATED, Box, Layout, balanced, seen_through
from ..comms.geometry.views import Shape, View, whole
from ..comms.transport import alltoall
from ..kernels.budgets import plans
from ..kernels.emit import openmp
from ..kernels.language import Type, ViewType
from ..kernels.launch import Launch
from ..kernels.monitor import counters
from ..kernels.operations import DType
from ..kernels.table import Argument, fixed, looked_up
from ..kernels.translate import POLICY, Pattern
from ..runtime.algorithms.stencils import Field, Stencil, aligned
from ..runtime.context import context
from ..runtime.graph import agreement, record
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.calls import LIBRARY, Algorithm
from ..runtime.graph.foreign import borrow, fill, wait_for_device
from ..runtime.plan.actions import Compute
from . import _views
from ._kernel import UserKernel, as_number, mailbox, number_type, number_words
from ._policies import Defaults, Policy
from ._reach import Array, doubtful, only_sets_own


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


class _Form(NamedTuple):
    """All of an array argument on which the kernel depends. Stores to a `large` one may bypass the cache."""

    dtype: DType
    rank: int
    contiguous: bool
    reach: Shape | None
    refusal: str
    declared: bool
    large: bool


class _Operand:
    """An array argument. `reach` is None if all of it can be read."""

    __slots__ = ("base", "view", "reach", "refusal", "declared")

    def __init__(self, name: str, value: Any, indices: int) -> None:
        value = plain(value) if is_subclass(value) else value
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
            agreement.made_from(self.base, local)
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

    def form(self, operands: Iterable["_Operand"]) -> _Form:
        state, base, view = context(), self.base, self.view
        # A copy of a view that is contiguous along its last axis is so too.
        contiguous = view.axes[-1] == (len(view.base_shape) - 1, 1) or view.shape[-1] == 1
        large = view.size * base.dtype.itemsize >= openmp.CACHE_BYTES * state.ranks
        large = large and not state.space.lockstep and view.shape[-1] >= openmp.STREAMED_ROW
        large = large and sum(other.base.head() is base.head() for other in operands) == 1
        return _Form(base.dtype, len(view.shape), contiguous, self.reach, self.refusal, self.declared, large)


def _layout(base: Base, view: View) -> Layout:
    assert base.layout is not None
    return seen_through(base.layout, view) if view.size else REPLICATED


@lru_cache(maxsize=1024)
def _kernel(
    workunit: Callable[..., Any],
    pattern: Pattern,
    checked: frozenset[str],
    forms: tuple[tuple[str, DType | _Form], ...],
) -> UserKernel:
    given: dict[str, Type] = {}
    for name, form in forms:
        if not isinstance(form, _Form):
            given[name] = form
            continue
        dtype, rank, contiguous, _, refusal, declared, large = form
        careful = name in checked
        unit = rank - 1 if contiguous and not careful else -1
        streamed = large and pattern == Pattern("for", rank) and unit > 0 and only_sets_own(workunit, rank, name)
        given[name] = ViewType(dtype, rank, unit, name, refusal, declared, careful, streamed)
    return UserKernel(workunit, pattern, given)


def _to_check(
    workunit: Callable[..., Any], policy: Policy, operands: dict[str, _Operand], values: dict[str, Any]
) -> frozenset[str]:
    """The arrays whose indices the kernel tests as it runs."""
    if policy.mode == "Debug" or Defaults.checked:
        return frozenset(operands)
    arrays = tuple([Array(name, operand.view.shape, operand.reach) for name, operand in operands.items()])
    # Most workunits are cleared without their integers, which may be new in each launch.
    if not (found := doubtful(workunit, policy.rank, policy.box, arrays, ())):
        return found
    numbers = [(name, as_number(value)) for name, value in values.items() if name not in operands]
    integers = tuple([(name, int(number)) for name, number in numbers if isinstance(number, int | numpy.int64)])
    return doubtful(workunit, policy.rank, policy.box, arrays, integers)


def _home(arrays: list[Viewed], indices: int) -> Layout:
    """The layout whose leading cuts deal out the indices: that of the first sharded array."""
    for base, view in arrays:
        if (layout := _layout(base, view)) is not REPLICATED:
            whole_rows = all(len(owners) == 1 for owners in layout.owners[indices:])
            return layout if whole_rows else balanced(view.shape, context().ranks, tuple(range(indices)))
    return REPLICATED


class _Part(NamedTuple):
    """This rank's part of a launch: its `step`, whose slots are the fields and then the mailbox."""

    step: Compute
    has_indices: bool


_parts: dict[object, _Part] = {}


def _part(kernel: UserKernel, policy: Policy, home: Layout, fields: dict[str, Field]) -> _Part:
    stencil = Stencil(policy.box, home, list(fields.values()), kernel.formats.values())
    numbers = {name: looked_up(entry) for name, entry in zip(kernel.formats, stencil.table.values)}
    reaches = {name: field.reach for name, field in fields.items()}
    launches: list[Launch] = []

    def launch(box: Box, views: list[Argument]) -> Launch:
        items, words = policy.words(box)
        arguments = {POLICY: fixed(*words), **numbers, **dict(zip(fields, views))}
        launches.append(kernel.launch(items, arguments, reaches, stencil.table.slots[-1], not launches))
        return launches[-1]

    stencil.add_launches(launch)
    stencil.step.reduces = bool(kernel.totals)
    stencil.step.constants = list(range(sum(2 if spelling == "dd" else 1 for spelling in kernel.formats.values())))
    return _Part(stencil.step, bool(launches))


def _gathered(report: bytes) -> list[bytes]:
    everyone = alltoall.share(context().job, numpy.frombuffer(report, numpy.uint8))
    counters.messages += 1
    counters.bytes_sent += len(report)
    return [part.tobytes() for part in everyone]


def launch_sharded(
    workunit: Callable[..., Any], pattern: str, policy: Policy, values: dict[str, Any], initial: Any
) -> Any:
    if pattern == "scan" or policy.mode == "Serial":
        raise TypeError("scans and the Serial space run on one rank's arrays: pass `x.local`, or use granum.cumsum")
    operands: dict[str, _Operand] = {}
    forms: list[tuple[str, DType | _Form]] = []
    numbers: list[Any] = []
    for name, value in values.items():
        if (number := as_number(value)) is not None:
            forms.append((name, number_type(number)))
            numbers += number_words(number)
        else:
            operands[name] = _Operand(name, value, len(policy.box))
    forms += [(name, operand.form(operands.values())) for name, operand in operands.items()]
    checked = _to_check(workunit, policy, operands, values)
    kernel = _kernel(workunit, Pattern(pattern, policy.rank), checked, tuple(forms))
    written = kernel.translation.written
    kernel.check_numbers(policy.box[0], numbers)
    names = sorted(operands, key=lambda name: name not in written)
    spans = [(span.start, span.stop) for span in policy.box]
    call = _Call(kernel, policy, {name: operands[name].reach for name in names}, list(operands), numbers, spans)
    arrays = [(operands[name].base, operands[name].view) for name in names]
    targets = len(written.intersection(names))
    if targets and not (kernel.report_bytes or kernel.prints):
        _LAUNCH.update_all(arrays[:targets], arrays[targets:], call)
        return None
    for base, _ in arrays:
        record.compute(base)
    agreement.run_on([base for base, _ in arrays], call, large=True)
    reports = _run(arrays, call)
    return kernel.result(reports, initial) if kernel.report_bytes else None


class _Call(NamedTuple):
    """`reaches` follows the arrays, of which the written ones come first. `order` is that of the arguments."""

    kernel: UserKernel
    policy: Policy
    reaches: dict[str, Shape | None]
    order: list[str]
    numbers: list[Any]
    spans: list[tuple[int, int]]  # the policy's, as numbers that the ranks compare


def _run(arrays: Sequence[Viewed], call: _Call) -> list[bytes]:
    """On computed arrays. Returns the reports of the ranks, if the kernel makes any."""
    state, (kernel, policy, reaches, order, numbers, _) = context(), call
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
    step, works = _parts.get(key) or plans.keep(_parts, key, _part(kernel, policy, home, fields), 8000)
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
