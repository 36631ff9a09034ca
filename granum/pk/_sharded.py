"""Launches on Granum arrays: collective, in global indices, each index on the rank that owns it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.forms import as_dtype
from .._core.handle import is_subclass, plain
from ..comms.geometry.layouts import REPLICATED, Box
from ..comms.geometry.views import Shape, whole
from ..kernels.emit import openmp
from ..kernels.language import Type, ViewType
from ..kernels.policy import UNLIMITED, limits
from ..kernels.ties import Ties, leading
from ..kernels.translate import Pattern
from ..runtime.context import context
from ..runtime.graph import agreement, record
from ..runtime.graph.flush import forbid_replay
from ..runtime.graph.foreign import borrow, fill
from . import _views
from ._collective import LAUNCH, Call, Summed, Use, run
from ._kernel import as_number, number_type, number_words, user_kernel
from ._operands import Halo, Nearby, Own, Sum, Whole
from ._policies import Defaults, Policy
from ._reach import Array, doubtful, only_sets_own

_ONLY_READ = "beside Granum arrays, the arrays of one rank are only read"


def _limited(kind: ViewType, axes: int, periods: Shape) -> ViewType:
    """Of an array of which only a box is held along its first `axes`."""
    return replace(kind, steady=False, limited=axes, unwrapped=tuple(k for k in range(axes) if not periods[k]))


class _Operand:
    """An array argument whose elements the work items use in place. It has no `ties` if they may use any."""

    __slots__ = ("base", "view", "ties", "refusal", "declared")

    def __init__(self, name: str, value: Any, points: Box, strict: bool) -> None:
        value = plain(value) if is_subclass(value) else value
        self.declared = type(value) is Halo
        self.ties: Ties = ()
        if type(value) in (ndarray, Halo, Own, Whole):
            array = value if type(value) is ndarray else value.array
            self.base, self.view = array._base, array._view
            self.refusal = "" if array._writeable else "it is read-only"
        else:
            local = borrow(value.data if isinstance(value, _views.View) else value)[0]
            self.base, self.view = record.new_base(local.shape, as_dtype(local.dtype), REPLICATED), whole(local.shape)
            fill(self.base.shard(), local)
            agreement.made_from(self.base, local)
            self.refusal = _ONLY_READ
        if not self.view.shape:
            raise ValueError(f"the array {name} has no axes: pass it as a number")
        if type(value) is ndarray and strict:
            self._tie(name, leading(len(points)), points)
        elif isinstance(value, Own):
            ties = value._ties(name, len(points))
            self._tie(name, ties, points)
            if value._is_copy or any(tie.coarser > 1 for tie in ties):
                self.refusal = _ONLY_READ if value._is_copy else "at its scale, several work items share each element"
            if not (strict or any(tie.wraps for tie in ties)):
                self.ties = ()
        if type(value) in (Halo, Whole):
            self.refusal = f"it is passed as pk.{type(value).__name__}"

    def _tie(self, name: str, ties: Ties, points: Box) -> None:
        self.ties, shape = ties, self.view.shape
        if len(shape) < len(points):
            raise ValueError(f"{name} has fewer axes than the policy has indices: pass it as pk.Whole({name})")
        for tie, span in zip(ties, points):
            if tie.wraps and span and not 0 <= span.start < span.stop <= tie.index_cut(shape[tie.axis]):
                raise IndexError(f"{name} wraps, so the policy's {span} must lie within its axis {tie.axis}")

    def use(self, checked: bool, strict: bool) -> Use:
        """On one rank, a kernel that tests its indices finds any element in the array itself."""
        if not (checked and self.ties):
            return Use(self.ties, ())
        bounds = [(0, extent, 0) for extent in self.view.shape]
        for tie in self.ties:
            if tie.wraps:
                period = self.view.shape[tie.axis]
                bounds[tie.axis] = (-UNLIMITED // 2, UNLIMITED // 2, period) if strict else (0, period, period)
        return Use(self.ties if strict else (), sum(bounds, ()))

    def kind(self, name: str, use: Use, checked: bool) -> ViewType:
        view, rank = self.view, len(self.view.shape)
        # A copy of a view that is contiguous along its last axis is so too.
        unit = rank - 1 if view.axes[-1] == (len(view.base_shape) - 1, 1) or view.shape[-1] == 1 else -1
        kind = ViewType(self.base.dtype, rank, unit, name, self.refusal, self.declared, checked)
        axes = 1 + max([tie.axis for tie in self.ties], default=0)
        return _limited(replace(kind, ties=use.ties), axes, use.limits[2::3]) if use.limits else kind

    def is_large(self, operands: Iterable["_Operand"]) -> bool:
        """Whether stores to it may bypass the cache."""
        state, base, view = context(), self.base, self.view
        large = view.size * base.dtype.itemsize >= openmp.CACHE_BYTES * state.ranks
        large = large and not state.space.lockstep and view.shape[-1] >= openmp.STREAMED_ROW
        return large and sum(other.base.head() is base.head() for other in operands) == 1


def _to_check(
    workunit: Callable[..., Any], policy: Policy, operands: dict[str, _Operand], values: dict[str, Any]
) -> frozenset[str]:
    """The arrays whose indices the kernel tests as it runs."""
    if policy.mode == "Debug" or Defaults.checked:
        return frozenset(operands)
    arrays = tuple([Array(name, operand.view.shape, operand.ties) for name, operand in operands.items()])
    # Most workunits are cleared without their integers, which may be new in each launch.
    if not (found := doubtful(workunit, policy.rank, policy.box, arrays, ())):
        return found
    numbers = [(name, as_number(value)) for name, value in values.items() if name not in operands]
    integers = tuple([(name, int(number)) for name, number in numbers if isinstance(number, int | numpy.int64)])
    return doubtful(workunit, policy.rank, policy.box, arrays, integers)


def launch_sharded(
    workunit: Callable[..., Any], pattern: str, policy: Policy, values: dict[str, Any], initial: Any
) -> Any:
    if pattern == "scan" or policy.mode == "Serial":
        raise TypeError("scans and the Serial space run on one rank's arrays: pass `x.local`, or use granum.cumsum")
    # One rank holds all elements, so only a run that looks for faults need keep each work item within its reach.
    strict = not limits.alone or policy.mode == "Debug" or Defaults.checked
    operands: dict[str, _Operand] = {}
    sums: dict[str, Summed] = {}
    nearby: dict[str, Nearby] = {}
    given: dict[str, Type] = {}
    shapes: dict[str, Shape] = {}
    numbers: list[Any] = []
    for name, value in values.items():
        if type(value) is Sum:
            sums[name], shapes[name] = Summed(value.array._base, value.array._view, value._wrap), value.array.shape
            given[name] = ViewType(value.array.dtype, value.array.ndim, origin=name, summed=True)
        elif type(value) is Nearby:
            nearby[name], shapes[name], rank = value, value.shape, len(value.shape)
            kind = ViewType(value.local.dtype, rank, rank - 1, name, "it is a copy", checked=True)
            given[name] = _limited(kind, value._grid_axes, value._periods)
        elif (number := as_number(value)) is not None:
            given[name] = number_type(number)
            numbers += number_words(number)
        else:
            operands[name] = _Operand(name, value, policy.box, strict)
    checked = _to_check(workunit, policy, operands, values)
    uses = {name: operand.use(name in checked, strict) for name, operand in operands.items()}
    for name, operand in operands.items():
        kind, shapes[name] = operand.kind(name, uses[name], name in checked), operand.view.shape
        streams = pattern == "for" and kind.rank == policy.rank and kind.unit > 0 and not (sums or kind.checked)
        streams = streams and operand.is_large(operands.values()) and only_sets_own(workunit, kind.rank, name)
        given[name] = replace(kind, streamed=True) if streams else kind
    kernel = user_kernel(workunit, Pattern(pattern, policy.rank), given, shapes)
    written = kernel.translation.written
    kernel.check_numbers(policy.box[0], numbers)
    names = sorted(operands, key=lambda name: name not in written)
    spans = [(span.start, span.stop) for span in policy.box]
    call = Call(kernel, policy, {name: uses[name] for name in names}, list(operands), numbers, sums, nearby, spans)
    arrays = [(operands[name].base, operands[name].view) for name in names]
    targets = len(written.intersection(names))
    if targets and not (kernel.report_bytes or kernel.prints or sums or nearby):
        LAUNCH.update_all(arrays[:targets], arrays[targets:], call)
        return None
    if nearby:
        forbid_replay("launch a workunit on what lies near its particles")
    bases = [base for base, _ in arrays] + [summed.base for summed in sums.values()]
    for base in bases:
        record.compute(base)
    agreement.run_on(bases, call, large=True)
    return run(arrays, call, initial)
