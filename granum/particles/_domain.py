"""The grid to which particles belong, and the three collective calls on it."""

from collections.abc import Sequence
from math import inf, prod
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import numpy

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_shape
from .._core.handle import from_base, is_ours
from .._core.layouts import Split, chosen_layout
from ..comms.geometry.boxes import extents
from ..comms.geometry.layouts import REPLICATED, Layout, balanced, seen_through
from ..comms.geometry.views import Shape, View, whole
from ..kernels.operations import CPP_TYPES
from ..kernels.ties import Tie
from ..pk._operands import Nearby, for_each, widths, wrapping
from ..runtime.algorithms import particles
from ..runtime.algorithms.stencils import copy_with_margin
from ..runtime.context import context
from ..runtime.graph import agreement, record, residence
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.flush import forbid_replay

_MOST_AXES = 6


class Neighbours(NamedTuple):
    """Cell lists. The particles of the cell (i, j) are the rows `range(spans[i, j, 0], spans[i, j, 1])` of each of
    `copies`. `cells` is an ordinary array, with the cell of each particle; the rest is for workunits to read.
    """

    cells: ndarray
    spans: Nearby
    copies: tuple[Nearby, ...]


class Domain:
    """A grid of `shape` cells that spans `lengths` from the origin; without those, a cell is 1 long.

    Along the axes that `wrap` it is periodic. `split` says how it is cut over the ranks, as for an array.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        lengths: float | Sequence[float] | None = None,
        wrap: bool | Sequence[bool] = False,
        split: Split = None,
    ) -> None:
        cells, ranks = as_shape(shape), context().ranks
        if not 1 <= len(cells) <= _MOST_AXES or min(cells) < 1 or prod(cells) >= 2**53:
            raise ValueError(
                f"a domain has 1 to {_MOST_AXES} axes and from 1 to 2**53 - 1 cells, not the shape {shape}"
            )
        sides = for_each(tuple(map(float, numpy.ravel(cells if lengths is None else lengths))), len(cells), "lengths")
        if not all(0 < side < inf and extent / side < inf for side, extent in zip(sides, cells)):
            raise ValueError(f"the lengths of a domain are positive and finite, not {lengths}")
        layout = chosen_layout(split, cells) or REPLICATED
        if layout is REPLICATED and ranks > 1:  # however few the cells are, the particles are shared out
            layout = balanced(cells, ranks)
        self._cells = particles.Cells(cells, sides, wrapping(wrap, len(cells)), layout)
        self._homes: WeakSet[Layout] = WeakSet()  # of arrays whose rows have been put on the ranks of their cells
        self._elsewhere: WeakKeyDictionary[Base, dict[View, Layout]] = WeakKeyDictionary()  # where others belong

    @property
    def shape(self) -> Shape:
        """The count of cells along each axis."""
        return self._cells.shape

    @property
    def lengths(self) -> tuple[float, ...]:
        """The size along each axis."""
        return self._cells.lengths

    def __repr__(self) -> str:
        return f"Domain({self.shape}, lengths={self.lengths}, wrap={self._cells.wraps})"

    def move(self, where: ndarray, *others: ndarray, sort: bool = False) -> None:
        """Reorder the rows of all these arrays alike, in place, so that each lies on the rank that owns its cell.

        `where` has a column for each axis: of positions, or of cells if it holds integers. With `sort`, each rank's
        rows are also put in the order of their cells. Collective. After an error, no row has moved.
        """
        arrays = (where, *others)
        for array in arrays:
            if not is_ours(array):
                raise TypeError(f"move changes Granum arrays in place, and cannot take a {type(array).__name__}")
            if not array._writeable:
                raise ValueError("an array that is to move is read-only")
        self._check(arrays, sort)
        if not len(where):
            return
        given = list(dict.fromkeys((array._base, array._view) for array in arrays if array.size))
        layouts = self._row_layouts(given)
        bases = [_movable(base, view, layout) for (base, view), layout in zip(given, layouts)]
        agreement.run_on(bases, [base.shape for base in bases])
        particles.move(self._cells, bases)
        if sort:
            particles.sort(self._cells, bases)
        for (base, view), moved in zip(given, bases):
            assert moved.layout is not None
            self._homes.add(moved.layout)
            if moved is not base and (sort or context().ranks > 1):
                record.write(base, view, (moved, whole(view.shape)))
                self._elsewhere.setdefault(base, {})[view] = moved.layout

    def near(self, field: Any, width: int | Sequence[int] = 1) -> Nearby:
        """A copy of a field on the grid, which the work item of a particle may read within `width` cells of its own.

        The field's first axes are the grid's. Along an axis that wraps, indices may pass the ends. Collective.
        """
        forbid_replay("copy what lies near its particles")
        array, cells, reach = as_array(field), self._cells, self._widths(width)
        if array.shape[: len(cells.shape)] != cells.shape or not array.size or array.dtype not in CPP_TYPES:
            raise ValueError(
                f"a field holds numbers and starts with the grid's axes {cells.shape}, unlike {array.shape}"
            )
        ties = tuple(Tie(axis, axis, reach[axis], wraps=wraps) for axis, wraps in enumerate(cells.wraps))
        record.compute(array._base)
        agreement.run_on([array._base], (ties, cells.shape), large=True)
        local, box = copy_with_margin((array._base, array._view), cells.layout, ties)
        return Nearby(local, array.shape, box, cells.periods_across_ranks, self._home_of)

    def neighbours(self, where: ndarray, *others: Any, width: int | Sequence[int] = 1) -> Neighbours:
        """Cell lists with copies of these arrays' rows, for all particles within `width` cells of a rank's own.

        Call `move` first. Beyond the grid's edges lie periodic images, with shifted positions, or else empty cells.
        Collective.
        """
        arrays, reach = list(map(as_array, (where, *others))), self._widths(width)
        self._check(arrays, reach)
        if not all(prod(array.shape[1:]) for array in arrays):
            raise ValueError("a row to copy has at least one element")
        highest = max(extent + width - 1 for extent, width in zip(self.shape, reach))
        if arrays[0].dtype.kind == "i" and highest > numpy.iinfo(arrays[0].dtype).max:
            raise ValueError(f"cells of {arrays[0].dtype} cannot count up to {highest}, as their copies must")
        given = [(array._base, array._view) for array in arrays]
        layouts = self._row_layouts(given)
        bases = [record.laid_out(base, view, layout) for (base, view), layout in zip(given, layouts)]
        agreement.run_on(bases, [base.shape for base in bases])
        found, box = particles.neighbours(self._cells, bases, reach), (*self._cells.around(reach), range(2))
        self._homes.add(layouts[0])
        residence.settle(found.cells)
        spans = Nearby(found.spans.reshape(extents(box)), (*self.shape, 2), box, (0,) * len(reach), self._home_of)
        copies = (Nearby(rows, rows.shape, tuple(map(range, rows.shape)), (), self._home_of) for rows in found.rows)
        return Neighbours(from_base(found.cells), spans, tuple(copies))

    def _home_of(self, base: Base, view: View) -> Layout | None:
        """For a computed array of particles, the layout in which its rows lie beside their cells."""
        assert base.layout is not None
        own = seen_through(base.layout, view)
        return self._elsewhere.get(base, {}).get(view) or (own if own in self._homes else None)

    def _row_layouts(self, arrays: Sequence[Viewed]) -> list[Layout]:
        """All cut as the first array is, if that is by rows alone, and otherwise evenly."""
        (base, view), ranks = arrays[0], context().ranks
        if ranks == 1 or not view.size:
            return [REPLICATED] * len(arrays)
        record.compute(base)
        assert base.layout is not None
        model = self._home_of(base, view) or seen_through(base.layout, view)
        if model is REPLICATED or any(len(owners) > 1 for owners in model.owners[1:]):
            model = balanced(view.shape[:1], ranks)
        owners = [model.origin + owner for owner in model.owners[0]]
        return [particles.by_rows(model.cuts[0], owners, view.shape) for _, view in arrays]

    def _widths(self, width: int | Sequence[int]) -> Shape:
        return for_each(widths(width), len(self.shape), "width")

    def _check(self, arrays: Sequence[ndarray], options: object) -> None:
        forbid_replay("move or copy particles")
        where, axes = arrays[0], len(self.shape)
        if where.dtype.kind not in "if" or where.dtype == numpy.float16:
            raise TypeError(f"positions are real numbers, and cells are signed integers, not {where.dtype}")
        if where.shape[1:] != (axes,) and (axes, where.ndim) != (1, 1):
            raise ValueError(
                f"positions or cells need a column for each of {axes} axes, unlike the shape {where.shape}"
            )
        for array in arrays:
            if array.shape[:1] != where.shape[:1] or array.dtype not in CPP_TYPES:
                raise ValueError(
                    f"each array needs {len(where)} rows of numbers, unlike {array.shape} of {array.dtype}"
                )
        agreement.require((self._cells, options))


def _movable(base: Base, view: View, layout: Layout) -> Base:
    """The computed base in that layout. If others read its memory as it lies, it must stay so, and a copy moves."""
    state = context()
    record.compute(base)
    if state.ranks == 1:
        return record.laid_out(base, view)
    shared = not view.whole or base.family is not None or base.pinned
    if not shared and base.members is not None:  # it has been reshaped, which one rank alone may still hold
        shared = base.layout is REPLICATED or any(state.job.meet("particles' reshapes", len(base.members)))
    if shared:
        base = record.copy(base, view, layout)
        record.compute(base)
    elif base.layout is not layout:
        residence.move(base, layout)
    residence.settle(base)
    return base
