"""Scans: running sums, products and the like along one axis.

Each line is cut into runs. The totals of the runs are scanned, by the same steps, and then carried into the runs.
Across ranks a whole shard is one run, so only totals travel. A scan `in_order` cuts nothing, and the ranks take turns.
"""

from math import prod

import numpy

from ...comms.geometry.layouts import REPLICATED, Layout, balanced, make_layout
from ...comms.geometry.views import View, rolled, select, whole
from ...kernels.emit.writer import ceil_divide
from ...kernels.launch import Pointer, call
from ...kernels.operations import DType, copy_as
from ...kernels.workunits.scan import sweep_with
from ..context import context
from ..graph import record
from ..graph.bases import Base, allocate
from ..graph.record import laid_out
from .scratch import pointer

OPERATIONS = frozenset([
    "add", "multiply", "maximum", "minimum", "fmax", "fmin", "gcd", "lcm", "hypot", "logaddexp", "logaddexp2",
    "bitwise_and", "bitwise_or", "bitwise_xor", "logical_and", "logical_or", "logical_xor",
])  # fmt: skip

_CPU_COLUMNS, _CPU_TILE, _CPU_ENOUGH_ITEMS = 1024, 1 << 15, 64
_GPU_RUN, _GPU_COALESCED, _GPU_ENOUGH_ITEMS = 16, 16, 1 << 16
_MOST_REPLICATED_TOTALS = 4096


def tiling(outer: int, length: int, inner: int, dtype: DType) -> tuple[int, int]:
    """The steps along the axis and the columns of one work item. Where it shows in the rounding, sizes alone decide."""
    space = context().space
    if space.lockstep:
        return length if inner >= _GPU_COALESCED and outer * inner >= _GPU_ENOUGH_ITEMS else _GPU_RUN, 1
    tiles = ceil_divide(inner, _CPU_COLUMNS)
    width = ceil_divide(inner, tiles)
    alone = space.threads == 1 and dtype.kind in "biu"
    return length if alone or outer * tiles >= _CPU_ENOUGH_ITEMS else _CPU_TILE // width, width


class _Lines:
    """The scan of the (outer, length, inner) elements that this rank holds of `source`."""

    def __init__(
        self, name: str, source: Base, shape: tuple[int, int, int], dtype: DType, working: DType, in_order: bool = False
    ) -> None:
        self._name, self._source, self._shape, self._dtype, self._working = name, source, shape, dtype, working
        outer, length, inner = shape
        self._run, self._width = tiling(outer, length, inner, working)
        self._run = length if in_order else self._run
        self._runs = ceil_divide(length, self._run)
        self._above: _Lines | None = None
        if self._runs > 1:
            totals = self._per_run()
            self._sweep(totals)
            self._above = _Lines(name, totals, (outer, self._runs, inner), working, working)

    def _per_run(self) -> Base:
        return allocate((self._shape[0], self._runs, self._shape[2]), self._working, REPLICATED)

    def _sweep(
        self, totals: Base | None, target: Base | None = None, carries: Base | None = None, seeds: Base | None = None
    ) -> None:
        outer, length, inner = self._shape
        tiles = ceil_divide(inner, self._width)
        call(
            context().space,
            sweep_with(self._name),
            outer * self._runs * tiles,
            pointer(self._source),
            pointer(target) if target else Pointer(0, self._dtype),
            *(pointer(base) if base else Pointer(0, self._working) for base in (totals, carries, seeds)),
            self._working.type(0),
            *(length, inner, self._run, self._runs, self._width, tiles, seeds is not None, target is not None),
        )

    def total(self, totals: Base) -> None:
        """Write the total of each line."""
        if self._above is None:
            self._sweep(totals)
        else:
            self._above.total(totals)

    def finish(self, target: Base, seeds: Base | None) -> None:
        """Write the running values. `seeds` has what comes before each line."""
        carries = None
        if self._above is not None:
            carries = self._per_run()
            self._above.finish(carries, seeds)
            self._above = None
        self._sweep(self._per_run() if self._width > 1 else None, target, carries, seeds)


def _seeds(name: str, lines: _Lines | None, base: Base, layout: Layout, axis: int, working: DType) -> Base:
    """For each shard but the first along the axis, the total of all those before it. Collective."""
    blocks = len(layout.owners[axis])
    shape = (*base.shape[:axis], blocks, *base.shape[axis + 1 :])
    one_each = make_layout(
        [*layout.cuts[:axis], range(blocks + 1), *layout.cuts[axis + 1 :]], layout.owners, layout.origin
    )
    totals = allocate(shape, working, one_each)
    if lines is not None:
        lines.total(totals)
    others = tuple(k for k in range(len(shape)) if k != axis)
    few = not others or prod(shape) <= _MOST_REPLICATED_TOTALS
    totals = laid_out(totals, whole(shape), REPLICATED if few else balanced(shape, context().ranks, others))
    totals = scan(name, totals, whole(shape), axis, working, working)
    return laid_out(totals, rolled(whole(shape), tuple(int(k == axis) for k in range(len(shape)))), one_each)


def _last_before(result: Base, layout: Layout, axis: int, block: int) -> Base:
    """The running values just before a block along the axis, on the ranks of that block. Collective."""
    cuts, owners, start = list(layout.cuts), list(layout.owners), layout.cuts[axis][block]
    cuts[axis], owners[axis] = (0, 1), (layout.owners[axis][block],)
    last = select(whole(result.shape), [*[slice(None)] * axis, slice(start - 1, start)])
    return laid_out(result, last, make_layout(cuts, owners, layout.origin))


def scan(name: str, base: Base, view: View, axis: int, dtype: DType, working: DType, in_order: bool = False) -> Base:
    """A new, computed base. Elements are cast to `dtype`, joined in `working`, and stored as `dtype`."""
    if not view.size:
        return allocate(view.shape, dtype)
    if not numpy.can_cast(base.dtype, dtype):
        base = record.define(copy_as(dtype), whole(view.shape), [(base, view)])
    elif not view.whole:
        base = record.copy(base, view)
    record.compute(base)
    layout, lines, seeds = base.layout, None, None
    assert layout is not None
    result = allocate(base.shape, dtype, layout)
    if (box := layout.box(base.shape, context().rank)) is not None:
        local = tuple(map(len, box))
        lines = _Lines(name, base, (prod(local[:axis]), local[axis], prod(local[axis + 1 :])), dtype, working, in_order)
    if layout is not REPLICATED and in_order:
        for block, start in enumerate(layout.cuts[axis][:-1]):
            seeds = _last_before(result, layout, axis, block) if block else None
            if box is not None and lines is not None and box[axis].start == start:
                lines.finish(result, seeds)
        return result
    if layout is not REPLICATED and len(layout.owners[axis]) > 1:
        seeds = _seeds(name, lines, base, layout, axis, working)
    if box is not None and lines is not None:
        lines.finish(result, seeds if box[axis].start else None)
    return result
