"""The steps of a schedule. A map or a reduction is `Fused`; a scan, a redistribution or a library call is a `Call`."""

from collections.abc import Callable, Sequence
from typing import Any

from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import View, are_alike
from ...kernels.build.modules import Kernel
from ...kernels.monitor import timeline
from ...kernels.operations import DType
from ...kernels.policy import WORTH_A_COMPILE, Way
from ..context import Context
from ..nodes import UPDATE, Constant, Op
from . import placement
from .bind import Binding, Variant
from .formulas import BY_KERNEL, Numbering


class Frame:
    """What a schedule runs on: this turn's views and constants, and each slot's layout and buffer so far."""

    def __init__(
        self,
        views: list[View],
        constants: list[Any],
        layouts: list[Any],
        buffers: list[Any],
        way: Way | None = None,
        shared_layout: Layout | None = None,
    ) -> None:
        self.views, self.constants, self.layouts, self.buffers = views, constants, layouts, buffers
        self.way = way  # for all formulas, in place of their own
        self.shared_layout = shared_layout  # of kernels that were cut from one group
        self.spared: Way | None = None  # how the spared operand would have been computed, once a step has left it out
        self.taken: Binding | None = None  # by the last map or reduction
        self.steps: Sequence[Step] = ()
        self.done = 0  # steps
        self.covered = 0  # steps whose work a block has done, counted from the first of all


class Stored:
    """A view of a computed base, as an algorithm gets and gives it."""

    def __init__(self, view: View, dtype: DType, layout: Layout, buffer: Any) -> None:
        self.view, self.dtype, self.layout, self.buffer = view, dtype, layout, buffer


class Step:
    """`ops` are the numbers of its operations in the window. After it, no step needs the `released` slots."""

    def __init__(self, kind: str) -> None:
        self.kind, self.ops, self.released = kind, list[int](), list[int]()

    def run(self, state: Context, frame: Frame) -> None:
        raise NotImplementedError

    def rehearse(self, state: Context, frame: Frame) -> list[Kernel]:
        """Set the layouts of the results without running, and return the kernels that running would wait for."""
        raise NotImplementedError


def _picked(items: list[Any], places: list[int]) -> list[Any]:
    return [items[place] for place in places]


def _are(items: list[Any], places: list[int], expected: Any) -> bool:
    for number in range(len(places)):
        if items[places[number]] is not expected[number]:
            return False
    return True


class Fused(Step):
    """`whole` has the operations whose layout this step chooses; a step that `follows` takes that layout."""

    def __init__(self, variant: Variant, numbering: Numbering, whole: list[Op] | None, follows: bool) -> None:
        self.variant, self.whole, self.follows = variant, whole, follows
        self.slots, self.views, self.constants = numbering
        Step.__init__(self, "reduce" if variant.formula.flow.reductions else "map")
        self._last: Binding | None = None  # the kernels for these views and layouts
        self._last_way = BY_KERNEL
        self._last_views: tuple[View, ...] = ()
        self._last_layouts: list[Any] = []

    def layout(self, frame: Frame, ops: Sequence[Op]) -> Layout:
        """That of its points. `ops` are its operations in the window."""
        return self._given_layout(frame) or placement.choose_layout(ops, frame.views, frame.layouts)

    def _given_layout(self, frame: Frame) -> Layout | None:
        if self.whole is not None:
            frame.shared_layout = placement.choose_layout(self.whole, frame.views, frame.layouts)
        return frame.shared_layout if self.follows else None

    def bind(self, frame: Frame, views: tuple[View, ...], way: Way) -> Binding:
        layout = self._given_layout(frame) if self.follows else None
        return self.variant.bind(views, tuple(_picked(frame.layouts, self.slots)), layout, way)

    def way(self, frame: Frame) -> Way:
        return frame.way or self.variant.formula.way(frame.views[self.views[0]].size)

    def _ready(self, state: Context, frame: Frame, views: tuple[View, ...], way: Way) -> Binding | None:
        """The binding to kernels, unless something stands in for them this time."""
        formula = self.variant.formula
        if way is not BY_KERNEL and not formula.prefers_kernel(way, views[0].size):
            return None
        binding, wait = self.bind(frame, views, BY_KERNEL), way is BY_KERNEL
        if binding.missing and not have_kernels(state, frame, binding.missing, wait, formula.work >= WORTH_A_COMPILE):
            return None
        if not self.follows:
            self._last, self._last_way = binding, way
            self._last_views, self._last_layouts = views, _picked(frame.layouts, self.slots)
        return binding

    def run(self, state: Context, frame: Frame) -> None:
        slots, buffers, layouts, compiled, way = self.slots, frame.buffers, frame.layouts, self._last, self._last_way
        views = tuple(_picked(frame.views, self.views))
        if not (
            compiled is not None
            and are_alike(views, self._last_views, compiled.local)
            and _are(layouts, slots, self._last_layouts)
        ):
            way = frame.way or self.variant.formula.way(views[0].size)
            compiled = self._ready(state, frame, views, way)
        binding = frame.taken = compiled or self.bind(frame, views, way)
        if timeline.profile is not None:
            timeline.profile.enter("kernels")
        own, constants = _picked(buffers, slots), _picked(frame.constants, self.constants)
        own += binding.spare_slots
        for action in binding.actions:
            action.run(state, own, constants, views)
        self.keep_results(frame, binding, own)
        if binding.spares_operand:
            frame.spared = way

    def keep_results(self, frame: Frame, binding: Binding, own: list[Any]) -> None:
        for number, layout in binding.results:
            frame.layouts[self.slots[number]], frame.buffers[self.slots[number]] = layout, own[number]

    def rehearse(self, state: Context, frame: Frame) -> list[Kernel]:
        views = tuple([frame.views[k] for k in self.views])
        binding = self.bind(frame, views, self.way(frame))
        for number, layout in binding.results:
            frame.layouts[self.slots[number]] = layout
        return binding.missing


class Call(Step):
    def __init__(self, op: Op, dtypes: Sequence[DType]) -> None:
        Step.__init__(self, op.operator.kind)
        self.op, self.dtypes, self._results = op, dtypes, list(op.results())
        self._reads = [(op.slot, op.view), *op.reads()] if op.kind == UPDATE else list(op.reads())
        self._arguments = next(operand.position for operand in op.operands if type(operand) is Constant)

    def run(self, state: Context, frame: Frame) -> None:
        operands = [Stored(frame.views[v], self.dtypes[s], frame.layouts[s], frame.buffers[s]) for s, v in self._reads]
        if timeline.profile is not None:
            timeline.profile.enter("kernels")
        for slot, result in zip(self._results, self.op.operator.execute(operands, frame.constants[self._arguments])):
            frame.layouts[slot], frame.buffers[slot] = result.layout, result.buffer

    def rehearse(self, state: Context, frame: Frame) -> list[Kernel]:
        """The layouts are a guess. A wrong one costs a compile, and nothing else."""
        for number, slot in enumerate(self.op.results()):
            frame.layouts[slot] = REPLICATED if number else state.default_layout(frame.views[self.op.view].shape)
        return []


def have_kernels(state: Context, frame: Frame, missing: list[Kernel], wait: bool, wanted: bool = True) -> bool:
    """Strike from `missing` what can run now. Without a `wait`, the rest is built in the background if `wanted`."""
    if wait:
        state.space.compute.submit()  # the rank that compiles may first need a message of the batch
        state.builder.load([*missing, *_rehearse(state, frame)])
    missing[:] = [kernel for kernel in missing if not state.builder.offers(kernel, wanted)]
    return not missing


def _rehearse(state: Context, frame: Frame) -> list[Kernel]:
    """The kernels that the remaining steps will wait for, so that one compiler run can serve them all."""
    ahead, kernels = Frame(frame.views, [], list(frame.layouts), [], frame.way, frame.shared_layout), []
    for number in range(frame.done, len(frame.steps)):
        ahead.done = number
        if ahead.done >= ahead.covered:
            kernels += frame.steps[number].rehearse(state, ahead)
    return kernels


def run_steps(state: Context, frame: Frame, origins: Sequence[str], report: Callable[[Frame], None] | None) -> None:
    """On a GPU, the launches between two calls or waits go as one batch, which a graph replays if it recurs."""
    steps, buffers, stream = frame.steps, frame.buffers, state.space.compute
    batch: list[bytes] | None = None
    if stream.batches and not origins and (len(steps) > 1 or state.network.transport.on_streams):
        batch = []
    try:
        for step in steps:
            if frame.done >= frame.covered:
                if origins:
                    timeline.begin_step(origins[max(step.ops)])
                if batch is not None:
                    joins = type(step) is Fused or (type(step) is Call and not step.op.operator.touches_memory)
                    if not joins:
                        stream.submit()
                    stream.held = batch if joins else None
                step.run(state, frame)
                if report is not None:
                    report(frame)
            for slot in step.released:
                buffers[slot] = None
            frame.done += 1
    finally:
        if batch:
            stream.submit()
        stream.held = None
