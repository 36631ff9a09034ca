"""Reshapes: the same memory where the layout allows it, a redistribution where it does not."""

from math import prod

from ...comms.geometry.layouts import REPLICATED, Layout, flattened, in_flat_order, reshaped
from ...comms.geometry.views import Shape, View, whole
from ..context import context
from . import record
from .bases import OUTSIDE, Base


def laid_out(base: Base, view: View, layout: Layout) -> Base:
    """A computed base with the view's values in `layout`: `base` itself if it is one."""
    record.compute(base)
    if not view.whole or base.layout is not layout:
        base = record.copy(base, view, layout)
        record.compute(base)
    return base


def _taken_over(base: Base, shape: Shape, layout: Layout) -> Base:
    """A temporary's memory under another shape."""
    return Base(shape, base.dtype, layout, base.buffer)


def _moved(base: Base, view: View, shape: Shape) -> Base:
    """A new base with the view's elements, in row-major order."""
    state, size = context(), prod(shape)
    if not view.whole:
        base, view = record.copy(base, view), whole(view.shape)
        record.compute(base)
        assert base.layout is not None
        if (same_blocks := reshaped(base.layout, view.shape, shape)) is not None:
            return _taken_over(base, shape, same_blocks)
    record.compute(base)
    if base.layout is REPLICATED or state.replicates(size):
        replica = record.copy(base, view, REPLICATED)
        record.compute(replica)
        return _taken_over(replica, shape, REPLICATED)
    assert base.layout is not None
    if flattened(base.layout, view.shape) is None:
        base = laid_out(base, view, in_flat_order(view.shape, state.ranks))
    target = in_flat_order(shape, state.ranks)
    assert base.layout is not None
    source_line, target_line = flattened(base.layout, view.shape), flattened(target, shape)
    assert source_line is not None and target_line is not None
    base = laid_out(base.alias((size,), base.dtype, source_line), whole((size,)), target_line)
    # The usual layout of the new shape is the one in which other arrays will meet it.
    return record.copy(base.alias(shape, base.dtype, target), whole(shape), state.default_layout(shape))


class _Mirror:
    def __init__(self, source: Base, view: View) -> None:
        self._source, self._view = source, view
        self._seen = source.head().version

    def _copy_in(self, base: Base) -> Base:
        """The copy itself, of which `base` may be an alias."""
        while base.parent is not None and base.parent.mirror is self:
            base = base.parent
        return base

    def pull(self, base: Base) -> None:
        source, copy = self._source, self._copy_in(base)
        if source.mirror is not None:
            source.mirror.pull(source)
        if source.head().version != self._seen or source.head() is OUTSIDE:
            view = whole(copy.shape)
            record.store(copy, view, (_moved(source, self._view, copy.shape), view))
            self._seen = source.head().version

    def push(self, base: Base) -> None:
        copy = self._copy_in(base)
        copy.mirror = None  # its new values must not be pulled over
        try:
            values = _moved(copy, whole(copy.shape), self._view.shape)
        finally:
            copy.mirror = self
        record.write(self._source, self._view, (values, whole(values.shape)))
        self._seen = self._source.head().version


def reshape(base: Base, view: View, shape: Shape, linked: bool) -> Base:
    """The elements of a view that is not empty, under another shape. If `linked`, writes to either show in both."""
    if linked and view.whole:
        record.compute(base)
        assert base.layout is not None
        if (layout := reshaped(base.layout, base.shape, shape)) is not None:
            return base.alias(shape, base.dtype, layout)
    result = _moved(base, view, shape)
    if linked:
        result.mirror = _Mirror(base, view)
    return result
