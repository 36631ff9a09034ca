"""Seeing and choosing how an array is cut over the ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy

from ..comms.geometry.layouts import REPLICATED, Layout, balanced, make_layout, seen_through
from ..comms.geometry.views import Shape
from ..kernels.operations import DType, Operator
from ..kernels.policy import limits
from ..runtime.context import context
from ..runtime.graph import record, taping
from ..runtime.graph.transfer import slices
from . import elementwise, orders, sharing
from .array import ndarray
from .convert import as_array
from .forms import as_axes
from .handle import from_base
from .scalars import scalar

__all__ = ["ArrayLayout", "layout", "resplit"]

_MOST_LISTED = 8


@dataclass(frozen=True, repr=False)
class ArrayLayout:
    """Where the elements of an array lie. Print it, compare it, or pass it as `split`; one rank alone may."""

    shape: Shape
    _blocks: Layout

    @property
    def replicated(self) -> bool:
        """Whether every rank holds the whole array."""
        return self._blocks is REPLICATED

    @property
    def split(self) -> Shape:
        """The axes that are cut."""
        return tuple(axis for axis, cuts in enumerate(self._blocks.cuts) if len(cuts) > 2)

    def slices(self, rank: int) -> tuple[slice, ...] | None:
        """The part that a rank holds, or None if it holds nothing."""
        box = self._blocks.box(self.shape, range(context().ranks)[rank])
        return None if box is None else slices(box)

    def __repr__(self) -> str:
        if self.replicated:
            return f"{self.shape}, whole on every rank"
        cuts = self._blocks.cuts
        grid = " x ".join(str(len(points) - 1) for points in cuts)
        largest = tuple(max(stop - start for start, stop in pairwise(points)) for points in cuts)
        lines = [f"{self.shape} in {grid} blocks of at most {largest}"]
        owners = sorted(self._blocks.boxes.items())
        for rank, box in owners[:_MOST_LISTED]:
            lines.append(f"  rank {rank}: [{', '.join(f'{span.start}:{span.stop}' for span in box)}]")
        if len(owners) > _MOST_LISTED:
            lines.append(f"  and {len(owners) - _MOST_LISTED} more ranks")
        return "\n".join(lines)


Split = int | Sequence[int] | ArrayLayout | None


@taping.paused
def layout(x: Any, /) -> ArrayLayout:
    """How `x` is cut over the ranks, and will stay. Collective, and runs the pending work, which decides that."""
    array = as_array(x)
    return ArrayLayout(array.shape, blocks_of(array if isinstance(array, scalar) else sharing.placed(array)))


@taping.paused
def blocks_of(array: ndarray) -> Layout:
    """Where the elements lie for now: small work may yet gather them."""
    if isinstance(array, scalar) or not array.size:
        return REPLICATED
    base = array._base
    record.compute(base)
    assert base.layout is not None
    return seen_through(base.layout, array._view)


def chosen_layout(split: Split, shape: Shape) -> Layout | None:
    """What a `split` argument asks for; None leaves the choice open."""
    if split is None:
        return None
    if isinstance(split, ArrayLayout):
        if split.shape != shape:
            raise ValueError(f"the layout of an array of shape {split.shape} does not fit the shape {shape}")
        return split._blocks
    axes, ranks = as_axes(split, len(shape)), context().ranks
    return balanced(shape, ranks, axes) if axes and ranks > 1 and all(shape) else REPLICATED


def is_unusual(model: Any, shape: Shape) -> bool:
    """Whether a new array of this shape may need to be told to lie as `model` does."""
    state = context()
    if state.ranks == 1 or type(model) is not ndarray or model.shape != shape or not (shape and all(shape)):
        return False
    base, view = model._base, model._view
    if base.kept_whole or view.broadcasts or view.tangled:
        return False
    return base.layout is None or seen_through(base.layout, view) is not state.default_layout(shape)


def padded(model: ndarray, widths: Sequence[Sequence[int]]) -> ArrayLayout | None:
    """An unusual layout with the outer blocks grown by the widths, so that padding moves nothing."""
    if not is_unusual(model, model.shape):
        return None
    if model._base.layout is None and model.size < limits.worth_a_flush:
        return None
    blocks = seen_through(model._base.layout, model._view) if model._base.layout else blocks_of(model)
    if blocks is REPLICATED or blocks is context().default_layout(model.shape):
        return None
    shape = tuple(extent + sum(pair) for extent, pair in zip(model.shape, widths))
    cuts = [[0, *(cut + pair[0] for cut in axis[1:-1]), n] for axis, pair, n in zip(blocks.cuts, widths, shape)]
    grown = make_layout(cuts, blocks.owners, blocks.origin)
    return ArrayLayout(shape, grown) if len(grown.boxes) == context().ranks else None


class _Beside(Operator):
    """Gives its second operand. The first is there because work runs where its operands are."""

    def spell(self, operands: list[str]) -> str:
        return operands[1]

    def evaluate(self, *operands: Any) -> Any:
        return numpy.broadcast_arrays(*operands)[1].copy()


@cache
def _beside(model: DType, dtype: DType) -> Operator:
    return _Beside("beside", (model, dtype), dtype)


def placed_as(model: ndarray, values: ndarray) -> ndarray:
    """`values` in the layout of `model`. That may be undecided yet, and running its work now would end fusion."""
    base, view = model._base, model._view
    operands = [(base, view), (values._base, values._view)]
    replicated = REPLICATED if base.layout is REPLICATED and not context().replicates(math.prod(base.shape)) else None
    order = orders.like(values, "K", model.shape)
    return elementwise.define(_beside(model.dtype, values.dtype), model.shape, operands, order, replicated)


def resplit(x: Any, /, split: Split) -> ndarray:
    """A copy of `x` that is cut only along the axes `split`, or as the `layout` of another array is.

    With `()` every rank holds all of it, and None gives the default layout. Only the elements that change ranks travel.
    """
    array = as_array(x)
    target = chosen_layout(split, array.shape) or context().default_layout(array.shape)
    return from_base(record.copy(array._base, array._view, target))
