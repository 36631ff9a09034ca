"""Layouts: where each axis is cut, and which rank owns each block."""

import itertools
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from math import prod
from weakref import WeakValueDictionary

from .views import Shape, View, leaders

Box = tuple[range, ...]


class Layout:
    """Block (j, k, ...) spans `cuts[0][j:j+2]`, `cuts[1][k:k+2]`, ... and lies on the rank
    `origin + owners[0][j] + owners[1][k] + ...`. No block is empty; a rank may have none.

    Layouts are shared, so identity is equality.
    """

    def __init__(self, cuts: tuple[Shape, ...], owners: tuple[Shape, ...], origin: int) -> None:
        self.cuts, self.owners, self.origin = cuts, owners, origin

    @cached_property
    def boxes(self) -> dict[int, Box]:
        """Each owner's shard, in the order of the blocks."""
        spans = [[range(*ends) for ends in itertools.pairwise(cuts)] for cuts in self.cuts]
        ranks = [self.origin]
        for owners in self.owners:
            ranks = [so_far + owner for so_far in ranks for owner in owners]
        return dict(zip(ranks, itertools.product(*spans)))

    def box(self, shape: Shape, rank: int) -> Box | None:
        return tuple(map(range, shape)) if self is REPLICATED else self.boxes.get(rank)

    def local_shape(self, shape: Shape, rank: int) -> Shape:
        box = self.box(shape, rank)
        return (0,) * max(len(shape), 1) if box is None else tuple(map(len, box))

    def block(self, axis: int, index: int) -> int:
        return bisect_right(self.cuts[axis], index) - 1

    def blocks(self, axis: int, span: range) -> range:
        """The blocks from the first to the last that an ascending span touches."""
        return range(self.block(axis, span[0]), self.block(axis, span[-1]) + 1)

    def __repr__(self) -> str:
        return "replicated" if self is REPLICATED else f"Layout(cuts={self.cuts}, owners={self.owners}+{self.origin})"


REPLICATED = Layout((), (), -1)  # every rank holds everything
_layouts: WeakValueDictionary[tuple[object, ...], Layout] = WeakValueDictionary()


def make_layout(cuts: Sequence[Sequence[int]], owners: Sequence[Sequence[int]], origin: int = 0) -> Layout:
    """The shared layout with these cuts, less its empty blocks. The shape must not be empty."""
    kept_cuts, kept_owners = [], []
    for axis_cuts, axis_owners in zip(cuts, owners):
        filled = [k for k in range(len(axis_owners)) if axis_cuts[k] < axis_cuts[k + 1]]
        lowest = min(axis_owners[k] for k in filled)
        origin += lowest
        kept_cuts.append((0, *(axis_cuts[k + 1] for k in filled)))
        kept_owners.append(tuple(axis_owners[k] - lowest for k in filled))
    key = (tuple(kept_cuts), tuple(kept_owners), origin)
    layout = _layouts.get(key)
    if layout is None:
        layout = _layouts[key] = Layout(*key)
    return layout


@lru_cache(maxsize=256)
def on_grid(shape: Shape, grid: Shape) -> Layout:
    """Even blocks on a process grid whose ranks are in row-major order."""
    cuts = [[-(-extent * k // parts) for k in range(parts + 1)] for extent, parts in zip(shape, grid)]
    return make_layout(cuts, [[k * prod(grid[axis + 1 :]) for k in range(parts)] for axis, parts in enumerate(grid)])


def _prime_factors(number: int) -> Iterator[int]:
    factor = 2
    while number > 1:
        while number % factor == 0:
            number //= factor
            yield factor
        factor += 1


@lru_cache(maxsize=256)
def balanced(shape: Shape, ranks: int, axes: Shape | None = None) -> Layout:
    """Blocks as near to cubes as the rank count allows, cutting only `axes` if they are given."""
    grid = [1] * len(shape)
    for factor in sorted(_prime_factors(ranks), reverse=True):
        grid[max(axes or range(len(shape)), key=lambda axis: shape[axis] / grid[axis])] *= factor
    return on_grid(shape, tuple(grid))


def preimage(offset: int, step: int, extent: int, span: range) -> range:
    """The indices below `extent` for which `offset + step * index` lies between the ends of `span`."""
    near, far = (span.start, span.stop - 1) if step > 0 else (span.stop - 1, span.start)
    first = min(max(-((offset - near) // step), 0), extent)
    return range(first, max(min((far - offset) // step + 1, extent), first))


@lru_cache(maxsize=4096)
def seen_through(layout: Layout, view: View) -> Layout:
    """The layout of a view's own indices, ignoring its shifts. Broadcast axes are not cut."""
    if layout is REPLICATED or view.whole:
        return layout
    cuts, owners, leading = [], [], leaders(view)
    for own, (extent, (axis, step)) in enumerate(zip(view.shape, view.axes)):
        if not step or leading[axis] != own:
            cuts.append([0, extent])
            owners.append([0])
            continue
        blocks = range(len(layout.owners[axis]))[:: 1 if step > 0 else -1]
        spans = (range(*layout.cuts[axis][block : block + 2]) for block in blocks)
        cuts.append([0, *(preimage(view.offsets[axis], step, extent, span).stop for span in spans)])
        owners.append([layout.owners[axis][block] for block in blocks])
    fixed = set(range(len(view.offsets))) - {axis for axis, _ in view.axes}
    return make_layout(
        cuts, owners, layout.origin + sum(layout.owners[k][layout.block(k, view.offsets[k])] for k in fixed)
    )


def in_flat_order(shape: Shape, ranks: int) -> Layout:
    """A layout whose every block is one stretch of the row-major order, on at least half of the ranks."""
    grid = []
    for extent in shape:
        grid.append(min(extent, ranks))
        ranks = ranks // extent if extent < ranks else 1
    return on_grid(shape, tuple(grid))


def flattened(layout: Layout, shape: Shape) -> Layout | None:
    """The same blocks as a one-dimensional layout, if each is a stretch of the row-major order."""
    cut = [axis for axis, owners in enumerate(layout.owners) if len(owners) > 1]
    if any(len(layout.owners[axis]) != shape[axis] for axis in range(cut[-1] if cut else 0)):
        return None
    sizes = (prod(map(len, box)) for box in layout.boxes.values())
    return make_layout([[0, *itertools.accumulate(sizes)]], [list(layout.boxes)])


@lru_cache(maxsize=256)
def reshaped(layout: Layout, shape: Shape, new_shape: Shape) -> Layout | None:
    """The layout in which every rank's memory already holds its shard of `new_shape`, if there is one."""
    if layout is REPLICATED:
        return layout
    if len(new_shape) == 1:
        return flattened(layout, shape)
    cuts, owners = [[0, extent] for extent in new_shape], [[0] for _ in new_shape]
    starts = {prod(new_shape[:axis]): axis for axis, extent in enumerate(new_shape) if extent > 1}
    for axis, axis_owners in enumerate(layout.owners):
        if len(axis_owners) == 1:
            continue
        target = starts.get(prod(shape[:axis]))
        if target is None:
            return None
        row, new_row = prod(shape[axis + 1 :]), prod(new_shape[target + 1 :])
        if any(cut * row % new_row for cut in layout.cuts[axis]):
            return None
        cuts[target], owners[target] = [cut * row // new_row for cut in layout.cuts[axis]], list(axis_owners)
    return make_layout(cuts, owners, layout.origin)
