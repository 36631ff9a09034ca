"""The last pass: binds a formula to this turn's views and layouts, which gives the actions of this rank."""

from collections.abc import Sequence
from functools import lru_cache, partial
from math import prod

from ...comms.geometry import halos
from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import Shape, View, are_alike, mix, select, whole
from ...kernels import upstream
from ...kernels.axes import pattern
from ...kernels.body import ZERO, Access, Block, contiguous_strides
from ...kernels.budgets import plans
from ...kernels.build.modules import Kernel
from ...kernels.launch import unloaded
from ...kernels.lower import Lowering, Resizable
from ...kernels.monitor import counters, timeline
from ...kernels.operations import DType, Operator
from ...kernels.policy import Way, limits
from ...kernels.stand_in import lowering_for
from ...kernels.table import Table, table_format
from ..context import context
from ..nodes import DEFINE, REDUCE, Op, Position, Read
from . import placement
from .actions import Action, Compute, Gather, Piece
from .assemble import Assembly, Work, guide
from .dataflow import Dataflow, Donors, Total
from .formulas import BY_KERNEL, Formula

_TASK_BYTES = 2000
_MOST_RESIZED = 32  # these are cheap to make, and a slice that shrinks would keep the garbage collector busy


class Binding:
    """`results` has the layout of each slot that the formula makes. Its actions use `spare_slots` more slots.

    One that is `local` gets its offsets as it runs, so it serves slices that only move.
    """

    def __init__(
        self,
        actions: list[Action],
        results: list[tuple[int, Layout]],
        spare_slots: list[None],
        spares_operand: bool,
        local: bool = False,
    ) -> None:
        self.actions, self.results, self.spare_slots = actions, results, spare_slots
        self.spares_operand, self.local = spares_operand, local
        self.missing: list[Kernel] = []  # those of its kernels that are not known to be loaded


class Variant:
    """A formula, with what the rest of its window means for it.

    Only `stored` definitions reach memory, and they may take over the buffers of `dying` slots. The `spared` one is
    left out if the reads of its `recipe` need no message, since it can then be computed later by one rank alone.
    """

    def __init__(
        self,
        formula: Formula,
        stored: frozenset[int],
        dying: frozenset[int],
        spared: int | None,
        recipe: Sequence[Read],
    ) -> None:
        self.formula, self._stored, self._spared, self._recipe = formula, stored, spared, recipe
        flow = formula.flow
        touched = [slot for slot, _ in (*flow.reads, *flow.outputs)]
        self._offers = [
            slot
            for slot in sorted(dying)
            if Read(slot, 0) in flow.reads and touched.count(slot) == 1 and slot not in flow.taken_from
        ]
        self._bindings: dict[tuple[object, ...], Binding] = {}
        self._local: _Local | None = None

    def bind(
        self, views: tuple[View, ...], layouts: tuple[Layout | None, ...], layout: Layout | None, way: Way
    ) -> Binding:
        """`layout` is that of the points, if it is settled."""
        if _is_local(views, layouts) and (layout is None or layout is REPLICATED):
            code = _hash_of_forms(views) * 8 + 4 * (layout is None) + way
            if self._local is not None and (known := self._local.find(views, code)) is not None:
                return known
            if limits.alone or (layout or placement.choose_layout(self.formula.ops, views, layouts)) is REPLICATED:
                if self._local is None:
                    stored, donors = self._storage(REPLICATED, None, True)
                    self._local = _Local(self.formula, stored, donors, self._spared is not None)
                return self._local.bind(views, code, way)
        key = views, layouts, layout, way
        binding = self._bindings.get(key)
        if binding is None:
            counters.bindings += 1
            layout = layout or placement.choose_layout(self.formula.ops, views, layouts)
            binding = self._spread(views, list(layouts), layout, way)
            tasks = [task for action in binding.actions for task in action.tasks()]
            binding.missing = unloaded(tasks)
            plans.keep(self._bindings, key, binding, _TASK_BYTES * (len(tasks) + 1))
        return binding

    def _storage(
        self, layout: Layout, layouts: Sequence[Layout | None] | None, spares: bool
    ) -> tuple[frozenset[int], Donors]:
        """What is stored, and which results overwrite a dying operand: that spares memory and, on a CPU, a read."""
        flow, dtypes = self.formula.flow, self.formula.dtypes
        stored = self._stored - {self._spared} if spares else self._stored
        offers = [slot for slot in self._offers if layouts is None or layouts[slot] is layout]
        donors = []
        for slot in sorted(flow.defined & stored):
            donor = next((donor for donor in offers if dtypes[donor] == dtypes[slot]), None)
            if donor is not None:
                offers.remove(donor)
                donors.append((slot, donor))
        return stored, tuple(donors)

    def _spread(self, views: tuple[View, ...], layouts: list[Layout | None], layout: Layout, way: Way) -> Binding:
        formula, dtypes = self.formula, list(self.formula.dtypes)
        work = Work(formula.flow, views, layout, formula.reduced, way)
        results = [(op.slot, layout) for op in formula.ops if op.kind == DEFINE]
        reductions = [op for op in formula.ops if op.kind == REDUCE]
        joining: list[Action] = []
        if reductions:
            how = placement.plan_reduction(layout, views[0].shape, formula.reduced)
            results += [(op.slot, how.layout) for op in reductions]
            work.targets = {op.slot: (op.slot, 0) for op in reductions}
            if how.contributors:
                joining = _join_across_ranks(work, reductions, how, dtypes, layouts)
        for slot, result in results:
            layouts[slot] = result
        reads = (halos.Read(slot, layouts[slot] or REPLICATED, views[view], 0) for slot, view in self._recipe)
        spares = self._spared is not None and all(halos.is_aligned(read, layout) for read in reads)
        compute = Assembly(work, dtypes, layouts, *self._storage(layout, layouts, spares)).step
        spare_slots = [None] * (len(dtypes) - len(formula.dtypes))
        return Binding([compute, *joining], results, spare_slots, spares)


def _is_local(views: tuple[View, ...], layouts: tuple[Layout | None, ...]) -> bool:
    for layout in layouts:
        if layout is not None and layout is not REPLICATED:
            return False
    for view in views:
        if view.rolled:
            return False
    return not upstream.ENABLED


class _Local:
    """Binds work on replicated arrays, which is one block and needs no geometry."""

    def __init__(self, formula: Formula, stored: frozenset[int], donors: Donors, spares: bool) -> None:
        flow, self._formula, self._spares = formula.flow, formula, spares
        signature = flow.signature(stored, donors)
        self._signature, self._body, self._arrays = signature, signature.body, signature.accessed
        in_memory = [array for array in signature.arrays if not isinstance(array, Position)]
        table = Table(len(in_memory), formats=map(table_format, self._body.constants))
        self._entries: dict[object, int] = dict(zip(in_memory, table.slots))
        self._constants, self._allocated = table.values, signature.allocated
        self._model = model = Compute([array.slot for array in in_memory], table)
        model.constants, model.written, model.donations = signature.constants, signature.written, list(donors)
        model.firsts = [(a.view if type(a) is Read else 0, formula.dtypes[a.slot].itemsize) for a in in_memory]
        self._results = [(slot, REPLICATED) for op in formula.ops for slot in op.results()]
        self._itemsizes = [dtype.itemsize for dtype in formula.dtypes]
        self._has_work = bool(self._body.stores or self._body.reductions)
        self._bindings: dict[int, tuple[tuple[View, ...], Binding]] = {}  # by a code for the views' forms
        self._resizable: dict[object, Resizable | None] = {}

    def find(self, views: tuple[View, ...], code: int) -> Binding | None:
        known = self._bindings.get(code)
        return known[1] if known is not None and are_alike(views, known[0], True) else None

    def bind(self, views: tuple[View, ...], code: int, way: Way) -> Binding:
        counters.bindings += 1
        points, strides = views[0], []
        allocations = [(slot, points.size * self._itemsizes[slot]) for slot in self._allocated]
        for array in self._arrays:
            if type(array) is Read:
                view = views[array.view]
                strides.append(view.strides)
            elif type(array) is Total:
                count, steps = _totals(points.shape, self._formula.reduced)
                allocations.append((array.slot, count * self._itemsizes[array.slot]))
                strides.append(steps)
            elif type(array) is Position:
                strides.append(array.weights)
        if self._formula.flow.defined:
            strides.append(points.strides)
        step = self._model.with_allocations(allocations)
        if self._has_work and limits.alone:  # several ranks must get the same bits, whatever is alive on each
            step.piece = partial(self._piece, points.shape, strides)
        binding = Binding([step], self._results, [], self._spares, True)
        resized = self._has_work and self._lower(step, views, strides, way)
        if not (resized and hasattr(step.interior[0].kernel, "entry")):  # type: ignore[attr-defined]
            binding.missing = unloaded(step.interior)
        if not resized or len(self._bindings) < _MOST_RESIZED:
            plans.keep(self._bindings, code, (views, binding), _TASK_BYTES)
        return binding

    def _piece(self, shape: Shape, strides: list[Shape]) -> Piece:
        accesses = [Access(self._entries.get(a, ZERO), 0, own) for a, own in zip([*self._arrays, None], strides)]
        return Piece(self._body, Block(shape, tuple(accesses)), self._constants)

    def _lower(self, step: Compute, views: tuple[View, ...], strides: list[Shape], way: Way) -> bool:
        """Returns whether new numbers in an earlier launch were enough, as for slices that grow or shrink."""
        formula, points, key = self._formula, views[0], None
        leading = guide(formula.flow, self._signature, views) if len(points.shape) > 1 else 0
        if way is BY_KERNEL and not timeline.recording:
            key = pattern(points.shape, strides, leading)
            earlier = self._resizable.get(key)
            if earlier is not None and (task := earlier.resized(points.shape, strides)) is not None:
                step.interior = [task]
                return True
        state, block = context(), self._piece(points.shape, strides).block
        lowering = lowering_for(way, state.space, state.ranks > 1)
        step.interior = lowering.tasks(self._body, [block], self._constants, formula.reduced, leading)[0]
        step.scratch_bytes = lowering.scratch_bytes
        if key is not None and isinstance(lowering, Lowering):
            plans.keep(self._resizable, key, lowering.resizable, _TASK_BYTES)
        return False


def _hash_of_forms(views: tuple[View, ...]) -> int:
    code = 0
    for view in views:
        code = mix(code, view.form)
    return code


def _totals(shape: Shape, reduced: Shape) -> tuple[int, Shape]:
    """The count of a reduction's results, and their strides along the axes of its points."""
    if len(reduced) == len(shape):
        return 1, (0,) * len(shape)
    kept = tuple([1 if axis in reduced else extent for axis, extent in enumerate(shape)])
    return prod(kept), tuple([0 if axis in reduced else step for axis, step in enumerate(contiguous_strides(kept))])


def _join_across_ranks(
    work: Work, reductions: list[Op], how: placement.Reduction, dtypes: list[DType], layouts: list[Layout | None]
) -> list[Action]:
    """Send the work's results to new slots, and return what joins those parts: itself a reduction."""
    work.contributes_everywhere = how.gathered
    parts = context().ranks if how.gathered else len(how.contributors)
    shape = (parts, *(extent for axis, extent in enumerate(work.views[0].shape) if axis not in work.reduced))
    gathers: list[Action] = []
    views, joins = [whole(shape)], []

    def new_slot(dtype: DType, layout: Layout | None) -> int:
        dtypes.append(dtype)
        layouts.append(layout)
        return len(dtypes) - 1

    for dtype in dict.fromkeys(op.operator.output for op in reductions):
        alike = [op for op in reductions if op.operator.output == dtype]
        stacked = whole((parts, len(alike), *shape[1:]))
        if how.gathered:
            partials, source = new_slot(dtype, None), new_slot(dtype, REPLICATED)
            gathers.append(Gather(partials, source, stacked.size // parts * dtype.itemsize, purpose=dtype))
        else:
            layout = placement.partials_layout(work.layout, work.reduced, how.contributors, len(alike))
            partials = source = new_slot(dtype, layout)
        for place, op in enumerate(alike):
            work.targets[op.slot] = (partials, place)
            joins.append((op.operator, op.slot, Read(source, len(views))))
            views.append(select(stacked, [slice(None), place, *[slice(None)] * (len(shape) - 1)]))
    flow = _joining_flow(tuple(joins), tuple(dtypes))
    targets = {op.slot: (op.slot, 0) for op in reductions}
    joined = Work(flow, views, placement.with_whole_axis(how.layout, parts), (0,), work.way, targets)
    return [*gathers, Assembly(joined, dtypes, layouts).step]


@lru_cache(maxsize=256)
def _joining_flow(joins: tuple[tuple[Operator, int, Read], ...], dtypes: tuple[DType, ...]) -> Dataflow:
    return Dataflow([Op(REDUCE, operator, slot, 0, 0, (read,), (0,)) for operator, slot, read in joins], dtypes)
