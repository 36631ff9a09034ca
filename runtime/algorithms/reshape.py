"""Reshapes and diagonals: the same memory where the layout allows it, and a mirror where it does not."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from math import prod

import numpy

from ...comms.geometry.layouts import REPLICATED, Layout, flattened, in_flat_order, reshaped
from ...comms.geometry.views import Shape, View, from_strides, permute, select, whole
from ...kernels.operations import INT64, DType, resolve
from ...kernels.policy import MIRROR_PART, limits
from ..context import context
from ..graph import calls, flush, readers, record, taping
from ..graph.bases import Base, Viewed
from ..graph.calls import REDISTRIBUTE, Algorithm, Relabelling
from ..graph.record import laid_out
from ..nodes import UPDATE
from ..plan.steps import Stored
from .by_indices import SCATTER, gather, scatter

_REMEMBERED_WRITES = 32


def _taken_over(base: Base, shape: Shape, layout: Layout) -> Base:
    """A temporary's memory under another shape."""
    return Base(shape, base.dtype, layout, base.buffer)


def _reshape(source: Viewed, shape: Shape, may_share: bool = False) -> Base:
    """A new base with the view's elements, in row-major order."""
    (base, view), state, size = source, context(), prod(shape)
    if not view.whole:
        base, view, may_share = record.copy(base, view), view.points(), True
    record.compute(base)
    assert base.layout is not None
    if may_share and (same_blocks := reshaped(base.layout, view.shape, shape)) is not None:
        return _taken_over(base, shape, same_blocks)
    if base.layout is REPLICATED or state.replicates(size):
        replica = record.copy(base, view, REPLICATED)
        record.compute(replica)
        return _taken_over(replica, shape, REPLICATED)
    if flattened(base.layout, view.shape) is None:
        base = laid_out(base, view, in_flat_order(view.shape, state.ranks))
    target = in_flat_order(shape, state.ranks)
    assert base.layout is not None
    source_line, target_line = flattened(base.layout, view.shape), flattened(target, shape)
    assert source_line is not None and target_line is not None
    base = laid_out(base.alias((size,), base.dtype, source_line), whole((size,)), target_line)
    # The usual layout of the new shape is the one in which other arrays will meet it.
    return record.copy(base.alias(shape, base.dtype, target), whole(shape), state.default_layout(shape))


def _positions(shape: Shape, weights: Shape, first: int) -> Viewed:
    return record.define(resolve("add", INT64, INT64), whole(shape), [record.Position(weights), first]), whole(shape)


def _element(view: View, position: int) -> View:
    return select(view, [int(index) for index in numpy.unravel_index(position, view.shape)])


def _carry(target: Viewed, source: Viewed, parts: list[View] | None) -> None:
    """Copy between two shapes of one size: all elements, or those at the row-major positions of some views."""
    if target[0].buffer is source[0].buffer:
        return
    if parts is None:
        record.write(*target, (_reshape(source, target[1].shape, may_share=True), target[1].points()))
    for part in parts or ():
        if part.size == 1:
            record.write(target[0], _element(target[1], part.offset), (source[0], _element(source[1], part.offset)))
            continue
        line = whole((part.size,))
        places = _reshape(_positions(part.shape, part.strides, part.offset), line.shape, may_share=True), line
        values = gather(source, places, range(len(source[1].shape))), line
        scatter(target, places, values, range(len(target[1].shape)), ordered=False)


def _diagonal(square: Viewed) -> Base:
    *stack, side, _ = square[1].shape
    return gather(square, _positions((side,), (side + 1,), 0), range(len(stack), len(stack) + 2))


def _follow_diagonal(target: Viewed, square: Viewed, _: object) -> None:
    record.write(*target, (_diagonal(square), target[1]))


def _new_memory(shape: Shape, dtype: DType) -> Stored:
    return Stored(whole(shape), dtype, REPLICATED, context().space.pool.take(prod(shape) * dtype.itemsize))


def _same_elements(source: Stored, shape: Shape) -> Stored:
    return Stored(whole(shape), source.dtype, REPLICATED, source.buffer)


_NEW_MEMORY, _TAKE_OVER = Relabelling(REDISTRIBUTE, _new_memory), Relabelling(REDISTRIBUTE, _same_elements)
RESHAPE, _CARRY = Algorithm(REDISTRIBUTE, _reshape), Algorithm(REDISTRIBUTE, _carry)
DIAGONAL, _FOLLOW_DIAGONAL = Algorithm(REDISTRIBUTE, _diagonal), Algorithm(REDISTRIBUTE, _follow_diagonal)


class _Mirror:
    """A write to the copy goes to the source at once; one to the source reaches the copy when that is next used.

    `steps` are the strides that NumPy's view would have.
    """

    _follow = _CARRY

    def __init__(self, copy: Base, source: Base, view: View, steps: Shape) -> None:
        self.source, self.view, self.steps = source, view, steps
        head = source.head()
        self._seen = head.version
        self._dense = view.whole and source.mirror is None and source.dtype.itemsize == head.dtype.itemsize
        self._dense = self._dense and type(self) is _Mirror
        copy.mirror = self
        copy.join(source)
        head.pinned = head.pinned or not self._dense or source.dtype != copy.dtype
        if head.writes is None:
            head.writes = deque(maxlen=_REMEMBERED_WRITES)

    def again(self, shape: Shape) -> Callable[[Base], Base]:
        return partial(_mirrored_reshape, view=self.view, shape=shape, steps=self.steps)

    def _missed(self) -> list[View] | None:
        """The writes since the copy was last right, if they are all known and small."""
        head = self.source.head()
        parts = [view for version, view in head.writes if version > self._seen]
        known = self._dense and not head.exposed and len(parts) == head.version - self._seen
        return parts if known and MIRROR_PART * sum(part.size for part in parts) <= self.view.size else None

    def pull(self, base: Base) -> None:
        copy, source = base.parent or base, self.source
        if copy is base and base.buffer is not None and base.buffer is source.buffer:
            base.parent, base.mirror = source.parent or source, source.mirror  # nothing had to move after all
            readers.before_read(base)
        elif source.head().version != self._seen or source.exposed:
            operands = [(source, self.view), [(self._missed(),)]]
            self._seen = source.head().version
            readers.before_read(source)
            flush.queue(UPDATE, self._follow, copy, whole(copy.shape), operands, None)

    def push(self, base: Base, written: View) -> None:
        copy, source, head = base.parent or base, self.source, base.head()
        alike = base.dtype.itemsize == copy.dtype.itemsize
        parts = [written] if alike and MIRROR_PART * written.size <= self.view.size else None
        self._seen = head.version
        flush.queue(UPDATE, _CARRY, source, self.view, [(copy, whole(copy.shape)), [(parts,)]], None)
        if source.mirror is not None:
            source.mirror.push(source, self.view)
        elif self._dense and alike:
            head.writes.append((head.version, written))


class _Diagonal(_Mirror):
    _follow = _FOLLOW_DIAGONAL

    def again(self, shape: Shape) -> Callable[[Base], Base]:
        return partial(_mirrored_diagonal, square=self.view)

    def push(self, base: Base, written: View) -> None:
        *stack, side, _ = self.view.shape
        copy, self._seen = base.parent or base, base.head().version
        operands = [_positions((side,), (side + 1,), 0), (copy, whole(copy.shape))]
        arguments = range(len(stack), len(stack) + 2), None, False
        flush.queue(UPDATE, SCATTER, self.source, self.view, [*operands, [arguments]], None)
        readers.after_write(self.source, self.view)


def is_diagonal(mirror: object) -> bool:
    return type(mirror) is _Diagonal


def _mirrored_reshape(source: Base, view: View, shape: Shape, steps: Shape) -> Base:
    copy = RESHAPE.make([(source, view)], shape, source.dtype, shape, True)
    _Mirror(copy, source, view, steps)
    return copy


def _mirrored_diagonal(source: Base, square: View) -> Base:
    copy = DIAGONAL.make([(source, square)], square.shape[:-1], source.dtype)
    _Diagonal(copy, source, square, (*square.strides[:-2], sum(square.strides[-2:])))
    return copy


def mirrored(source: Base, view: View, layout: Layout, steps: Shape) -> Base:
    """A computed base in this layout that is kept equal to the view."""
    copy = record.copy(source, view, layout)
    record.compute(copy)
    _Mirror(copy, source, view, steps)
    return copy


@lru_cache(maxsize=256)
def _back_to_whole(view: View) -> Shape | None:
    """If the view is a transpose of all of its base, the order of its axes that undoes that."""
    if view.whole or len(view.shape) != len(view.base_shape):
        return None
    unit = iter([own for own, extent in enumerate(view.shape) if extent == 1])
    walkers = {axis: own for own, (axis, _) in enumerate(view.axes)}
    order = tuple([next(unit, -1) if n == 1 else walkers.get(axis, -1) for axis, n in enumerate(view.base_shape)])
    return order if -1 not in order and permute(view, order).whole else None


def copied(base: Base, view: View, shape: Shape) -> Base:
    """A new base with the elements of a view that is not empty, under another shape."""
    if not limits.alone:
        return RESHAPE.make([(base, view)], shape, base.dtype, shape)
    if taping.tape is not None:
        return RESHAPE.make([(record.copy(base, view), view.points())], shape, base.dtype, shape, True)
    if base.buffer is None and (order := _back_to_whole(view)) is not None:
        # The kernel that computes the values stores them where they belong, in place of a second pass.
        copy = _NEW_MEMORY.make([], view.shape, base.dtype, view.shape, base.dtype)
        record.write(copy, permute(view.points(), order), (base, whole(base.shape)))
    else:
        copy = record.copy(base, view)  # which fuses with what computes them
    return _TAKE_OVER.make([(copy, view.points())], shape, base.dtype, shape)


def _instead(new: Layout, _: Layout) -> Layout:
    return new


_on_all_ranks = partial(_instead, REPLICATED)


def _has_strides(view: View, strides: Shape) -> bool:
    return strides == view.strides or all([n == 1 or a == b for n, a, b in zip(view.shape, strides, view.strides)])


def strided(base: Base, offset: int, shape: Shape, strides: Shape) -> Viewed:
    """Any strided walk over a replicated base."""
    view = from_strides(base.shape, offset, shape, strides)
    if view is None or view.tangled:
        size, points = prod(base.shape), whole(shape)
        if points.size == size and _has_strides(points, strides):
            return calls.alias(base, shape, base.dtype, _on_all_ranks), points
        base = calls.alias(base, (size,), base.dtype, _on_all_ranks)
        view = from_strides(base.shape, offset, shape, strides)
    assert view is not None
    return base, view


def _is_whole(base: Base) -> bool:
    """Whether every rank holds the base's own memory. A small one is worth the flush that tells."""
    if record.known_layout(base) is None and prod(base.shape) <= limits.at_once:
        flush.flush("small work needs a value")
    return record.known_layout(base) is REPLICATED and base.mirror is None


def _as_run(view: View) -> slice | None:
    """The view's row-major positions in its base, if they are evenly spaced."""
    axes = [(own, packed) for n, own, packed in zip(view.shape, view.strides, view.points().strides) if n > 1]
    if not axes or view.broadcasts or view.tangled:
        return None
    step = axes[-1][0]
    if any(own != step * packed for own, packed in axes):
        return None
    stop = view.offset + step * view.size
    return slice(view.offset, stop if stop >= 0 else None, step)


def linked(base: Base, view: View, shape: Shape, steps: Shape) -> Viewed:
    """A reshape of a view that is not empty, which NumPy gives as a view with these strides.

    It starts again from the oldest base that has just these elements, so a chain of reshapes stays flat. A mirror
    that other libraries write to is newer than its source.
    """
    if view.whole and base.parent is not None and base.parent.dtype == base.dtype:
        view, base = whole(base.parent.shape), base.parent
    if base.parent is None and type(mirror := base.mirror) is _Mirror and not base.exposed:
        if view.whole:
            view, base = mirror.view, mirror.source
        elif len(mirror.view.shape) == 1 and (run := _as_run(view)) is not None:
            view, base = select(mirror.view, [run]), mirror.source
    if view.shape == shape:
        return base, view
    if _is_whole(base):
        return strided(base, view.offset, shape, steps)
    if view.whole and base.layout and not base.mirror and (layout := reshaped(base.layout, base.shape, shape)):
        return calls.alias(base, shape, base.dtype, partial(_instead, layout)), whole(shape)
    if view.tangled:  # which is read-only
        return copied(base, view, shape), whole(shape)
    return _mirrored_reshape(base, view, shape, steps), whole(shape)


def diagonal(base: Base, square: View) -> Viewed:
    """Of the last two axes, which have one length."""
    if _is_whole(base):
        return strided(base, square.offset, square.shape[:-1], (*square.strides[:-2], sum(square.strides[-2:])))
    if square.tangled:
        base, square = record.copy(base, square), square.points()
    return _mirrored_diagonal(base, square), whole(square.shape[:-1])
