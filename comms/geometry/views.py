"""Views: strided windows on a base."""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd
from typing import Any

Shape = tuple[int, ...]
Axis = tuple[int, int]  # the base axis that a view axis walks, and its step
NO_AXIS: Axis = (-1, 0)  # a view axis that is broadcast, or of length one
_MOST_SHARED = 1 << 13


class View:
    """Maps indices to those of a base.

    Index i along an axis adds `step * ((i - shift) % extent)` to `offsets[base_axis]`. The view is `tangled` if several
    of its axes walk one of the base, as sliding windows do. `offset` and `strides` count elements of the whole base.
    """

    def __init__(self, base_shape: Shape, shape: Shape, axes: tuple[Axis, ...], offsets: Shape, shifts: Shape) -> None:
        self.base_shape, self.shape, self.axes, self.offsets, self.shifts = base_shape, shape, axes, offsets, shifts
        self.key = (base_shape, shape, axes, offsets, shifts)
        self.code = hash(self.key)  # of integers alone, so the same in every process
        steps, offset = [1] * len(base_shape), 0
        for axis in range(len(base_shape) - 1, -1, -1):
            offset += offsets[axis] * steps[axis]
            if axis:
                steps[axis - 1] = steps[axis] * base_shape[axis]
        strides, walked, size, in_order = [], [], 1, True
        for own in range(len(shape)):
            axis, step = axes[own]
            size *= shape[own]
            strides.append(step * steps[axis] if step else 0)
            if step:
                walked.append(axis)
            if shape[own] != 1 and (axis != own or step != 1):
                in_order = False
        self.offset, self.strides, self.size = offset, tuple(strides), size
        self.form = shape, self.strides  # what a moving slice keeps
        self.rolled = any(shifts)
        self.tangled = len(walked) > 1 and len(set(walked)) < len(walked)
        self.whole = in_order and shape == base_shape and not self.rolled
        self._points: View | None = None

    def __hash__(self) -> int:
        return self.code

    def __eq__(self, other: Any) -> bool:
        return self is other or (type(other) is View and self.key == other.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return View, self.key

    def points(self) -> "View":
        """The whole view of this shape."""
        if self.whole:
            return self
        if self._points is None:
            self._points = whole(self.shape)
        return self._points

    @property
    def broadcasts(self) -> bool:
        return any(n > 1 and not axis[1] for n, axis in zip(self.shape, self.axes))

    def footprint(self) -> tuple[range, ...]:
        """Ascending base indices among which lie all that the view touches."""
        spans = [range(offset, offset + 1) for offset in self.offsets]
        for extent, (axis, step) in zip(self.shape, self.axes):
            if step:
                span, reach = spans[axis], (extent - 1) * step
                stride = gcd(step, span.step) if len(span) > 1 else abs(step)
                spans[axis] = range(span.start + min(reach, 0), span.stop + max(reach, 0), stride)
        return tuple(spans)

    def __repr__(self) -> str:
        return (
            f"View({self.shape} of {self.base_shape}, axes={self.axes}, offsets={self.offsets}, shifts={self.shifts})"
        )


_views: dict[tuple[object, ...], View] = {}  # equal views are mostly one object, which makes comparing them quick


def ascending(span: range) -> range:
    return span if span.step > 0 else span[::-1]


def make_view(
    base_shape: Shape, shape: Sequence[int], axes: Sequence[Axis], offsets: Sequence[int], shifts: Shape = ()
) -> View:
    walked = tuple([axes[own] if shape[own] != 1 and axes[own][1] else NO_AXIS for own in range(len(shape))])
    key = (base_shape, tuple(shape), walked, tuple(offsets), shifts or (0,) * len(shape))
    view = _views.get(key)
    if view is None:
        if len(_views) >= _MOST_SHARED:
            _views.clear()
        view = _views[key] = View(*key)
    return view


@lru_cache(maxsize=4096)
def from_strides(base_shape: Shape, offset: int, shape: Shape, strides: Shape) -> View | None:
    """The view that walks a row-major base by these strides, unless some axis of it runs across those of the base."""
    if 0 in shape:
        return make_view(base_shape, shape, [NO_AXIS] * len(shape), (0,) * len(base_shape))
    steps, offsets, axes = whole(base_shape).strides, [], []
    for step in steps:
        index, offset = divmod(offset, step) if step else (0, offset)
        offsets.append(index)
    lowest, highest = list(offsets), list(offsets)
    for extent, stride in zip(shape, strides):
        if extent == 1 or not stride:
            axes.append(NO_AXIS)
            continue
        axis = 0
        while not 0 < steps[axis] <= abs(stride):
            axis += 1
        step, rest = divmod(stride, steps[axis])
        (highest if step > 0 else lowest)[axis] += step * (extent - 1)
        if rest or lowest[axis] < 0 or highest[axis] >= base_shape[axis]:
            return None
        axes.append((axis, step))
    return make_view(base_shape, shape, axes, offsets)


@lru_cache(maxsize=1024)
def whole(shape: Shape) -> View:
    return make_view(shape, shape, [(axis, 1) for axis in range(len(shape))], (0,) * len(shape))


def select(view: View, index: Sequence[int | slice | None]) -> View:
    """Basic indexing. `index` covers every axis, and its integers are in range and not negative."""
    shape, axes, offsets, own = [], [], list(view.offsets), 0
    for item in index:
        if item is None:
            shape.append(1)
            axes.append(NO_AXIS)
            continue
        extent, (axis, step) = view.shape[own], view.axes[own]
        own += 1
        if isinstance(item, slice):
            start, stop, stride = item.indices(extent)
            length = max(-((start - stop) // stride), 0)
            shape.append(length)
            axes.append((axis, step * stride))
            item = start if length else 0
        if step:
            offsets[axis] += step * item
    return make_view(view.base_shape, shape, axes, offsets)


@lru_cache(maxsize=1024)
def permute(view: View, order: Shape) -> View:
    return make_view(view.base_shape, [view.shape[k] for k in order], [view.axes[k] for k in order], view.offsets)


@lru_cache(maxsize=1024)
def broadcast(view: View, shape: Shape) -> View:
    """`shape` is known to be compatible."""
    return make_view(view.base_shape, shape, (NO_AXIS,) * (len(shape) - len(view.shape)) + view.axes, view.offsets)


@lru_cache(maxsize=1024)
def with_unit_axes(view: View, shape: Shape) -> View:
    """The same elements in a shape that differs only in axes of length one."""
    walked = iter(axis for extent, axis in zip(view.shape, view.axes) if extent != 1)
    return make_view(view.base_shape, shape, [NO_AXIS if n == 1 else next(walked) for n in shape], view.offsets)


@lru_cache(maxsize=1024)
def rolled(view: View, shifts: Shape) -> View:
    """The view with each axis turned cyclically. It can be read, but not indexed further."""
    turns = tuple(shift % n if n and axis[1] else 0 for shift, n, axis in zip(shifts, view.shape, view.axes))
    return make_view(view.base_shape, view.shape, view.axes, view.offsets, turns)


def sliding(view: View, axis: int, width: int) -> View:
    """Windows of `width` along an axis, which lie along a new last axis."""
    shape = (*view.shape[:axis], view.shape[axis] - width + 1, *view.shape[axis + 1 :], width)
    return make_view(view.base_shape, shape, (*view.axes, view.axes[axis]), view.offsets)


def leaders(view: View) -> dict[int, int]:
    """For each base axis that is walked, the longest view axis that walks it. Cuts go across that one."""
    by_length = sorted(range(len(view.shape)), key=lambda own: (view.shape[own], -own))
    return {view.axes[own][0]: own for own in by_length if view.axes[own][1]}


def _meet(a: range, b: range) -> bool:
    if a[-1] < b[0] or b[-1] < a[0]:
        return False
    if len(a) == 1 or len(b) == 1:
        return a[0] in b or b[0] in a
    return a.step != b.step or (a[0] - b[0]) % a.step == 0


@lru_cache(maxsize=4096)
def may_overlap(first: View, second: View) -> bool:
    """Whether two views of one base, neither empty, can share an element."""
    return all(map(_meet, first.footprint(), second.footprint()))
