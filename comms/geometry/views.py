"""Views: strided windows on a base."""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd
from typing import Any

import cython

Shape = tuple[int, ...]
Axis = tuple[int, int]  # the base axis that a view axis walks, and its step
NO_AXIS: Axis = (-1, 0)  # a view axis that is broadcast, or of length one
_MOST_AXES = 256  # NumPy's 64, and room for what an operation adds on its way
_ZEROS = [(0,) * ndim for ndim in range(_MOST_AXES)]
_FORWARD = [(axis, 1) for axis in range(_MOST_AXES)]
_CODE_MASK = (1 << 40) - 1
_LARGEST = (1 << 63) - 1
_LOWEST_BOUND, _HIGHEST_BOUND = -_LARGEST, _LARGEST


@cython.no_gc
@cython.freelist(32)
@cython.cclass
class View:
    """Maps indices to those of a base.

    Index i along an axis adds `step * ((i - shift) % extent)` to `offsets[base_axis]`. The view is `tangled` if several
    of its axes walk one of the base, as sliding windows do. `offset` and `strides` count elements of the whole base.
    """

    def __init__(self, base_shape: Shape, shape: Shape, axes: tuple[Axis, ...], offsets: Shape, shifts: Shape) -> None:
        self.base_shape, self.shape, self.axes, self.offsets, self.shifts = base_shape, shape, axes, offsets, shifts
        self._points: View | None = None
        self._stretched: View | None = None  # its latest broadcast
        self._everywhere: View | None = None
        self._measure()

    def _measure(self) -> None:
        base_shape, shape, axes, offsets, shifts = self.base_shape, self.shape, self.axes, self.offsets, self.shifts
        offset = code = 0
        for axis in range(len(base_shape)):
            extent, index = base_shape[axis], offsets[axis]
            offset, code = offset * extent + index, mix(code, extent)
        strides, size, form = [], 1, len(shape)
        self.whole, self.rolled, self.tangled = shape == base_shape, False, False
        for own in range(len(shape)):
            extent, shift, (axis, step) = shape[own], shifts[own], axes[own]
            if extent and size > _LARGEST // extent:
                raise ValueError("array is too big; its size is larger than the maximum possible size.")
            stride = step * _count_from(base_shape, axis + 1) if step else 0
            strides.append(stride)
            size, form, code = size * extent, mix(mix(form, extent), stride), mix(code, shift)
            self.rolled = self.rolled or shift != 0
            self.whole = self.whole and not shift and (extent == 1 or (axis == own and step == 1))
            for earlier in range(own if step else 0):
                self.tangled = self.tangled or axes[earlier][0] == axis
        self.offset, self.strides, self.size = offset, tuple(strides), size
        self.form = form  # a hash of what a moving slice keeps
        self.code = mix(mix(code, form), offset)  # the same in every process

    def __hash__(self) -> int:
        return self.code

    def __eq__(self, other: Any) -> bool:
        return type(other) is View and self.equals(other)

    def equals(self, other: "View") -> bool:
        if self is other or self.code != other.code:
            return self is other
        placed = self.offsets == other.offsets and self.shifts == other.shifts and self.base_shape == other.base_shape
        return placed and self.shape == other.shape and self.axes == other.axes

    def moves_to(self, other: "View") -> bool:
        """Whether the two differ at most in where they begin."""
        if self is other:
            return True
        alike = self.form == other.form and not (self.rolled or other.rolled)
        return alike and self.shape == other.shape and self.strides == other.strides

    def __reduce__(self) -> tuple[Any, ...]:
        return View, (self.base_shape, self.shape, self.axes, self.offsets, self.shifts)

    def points(self) -> "View":
        """The whole view of this shape."""
        if self.whole:
            return self
        if self._points is None:
            self._points = whole(self.shape)
        return self._points

    def everywhere(self) -> "View":
        """A base without axes, broadcast to this shape."""
        if self._everywhere is None:
            self._everywhere = View((), self.shape, (NO_AXIS,) * len(self.shape), (), _ZEROS[len(self.shape)])
        return self._everywhere

    @property
    def broadcasts(self) -> bool:
        return any(n > 1 and not axis[1] for n, axis in zip(self.shape, self.axes))

    def footprint(self, axis: int) -> tuple[int, int, int]:
        """The least and greatest index that the view touches on an axis of the base, and a step that all lie on."""
        least = greatest = self.offsets[axis]
        spacing = 0
        for own in range(len(self.shape)):
            extent, (walked, step) = self.shape[own], self.axes[own]
            if walked == axis:
                least += min((extent - 1) * step, 0)
                greatest += max((extent - 1) * step, 0)
                spacing = gcd(step, spacing) if spacing else abs(step)
        return least, greatest, spacing

    def __repr__(self) -> str:
        return (
            f"View({self.shape} of {self.base_shape}, axes={self.axes}, offsets={self.offsets}, shifts={self.shifts})"
        )


def are_alike(views: tuple[View, ...], earlier: tuple[View, ...], freely: bool) -> bool:
    """Whether these views are the earlier ones, or have only moved, if they may do so `freely`."""
    for number in range(len(views)):
        view, other = views[number], earlier[number]
        if not (view.moves_to(other) if freely else view.equals(other)):
            return False
    return True


def mix(code: int, number: int) -> int:
    """One step of a hash, small enough for a machine integer."""
    return (code * 1000003 + (number & _CODE_MASK)) & _CODE_MASK


def _count_from(shape: Shape, first: int) -> int:
    count = 1
    for axis in range(first, len(shape)):
        extent = shape[axis]
        count *= extent
    return count


def ascending(span: range) -> range:
    return span if span.step > 0 else span[::-1]


def make_view(
    base_shape: Shape, shape: Sequence[int], axes: Sequence[Axis], offsets: Sequence[int], shifts: Shape = ()
) -> View:
    walked = tuple([axes[own] if shape[own] != 1 and axes[own][1] else NO_AXIS for own in range(len(shape))])
    return View(base_shape, tuple(shape), walked, tuple(offsets), shifts or _ZEROS[len(shape)])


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


@lru_cache(maxsize=256)
def whole(shape: Shape) -> View:
    axes = [NO_AXIS if shape[axis] == 1 else _FORWARD[axis] for axis in range(len(shape))]
    return View(shape, shape, tuple(axes), _ZEROS[len(shape)], _ZEROS[len(shape)])


def select(view: View, index: Sequence[Any]) -> View:
    """Basic indexing by Python's integers, slices of them, None and Ellipsis, with NumPy's errors."""
    items, shape, axes, offsets, own = tuple(index), [], [], list(view.offsets), 0
    skipped = _unindexed(view, items)
    for item in items:
        if item is None:
            shape.append(1)
            axes.append(NO_AXIS)
            continue
        if item is Ellipsis:
            shape += view.shape[own : own + skipped]
            axes += view.axes[own : own + skipped]
            own += skipped
            continue
        extent, walked = view.shape[own], view.axes[own]
        axis, step = walked
        if type(item) is slice:
            span = item
            stride = 1 if span.step is None else _bounded(span.step)
            if not stride:
                raise ValueError("slice step cannot be zero")
            first, last = (0, extent) if stride > 0 else (extent - 1, -1)
            start = first if span.start is None else _position(span.start, extent, stride)
            stop = last if span.stop is None else _position(span.stop, extent, stride)
            length = max(-((start - stop) // stride), 0)
            shape.append(length)
            if length == 1 or not step:
                axes.append(NO_AXIS)
            else:
                axes.append(walked if stride == 1 or not length else (axis, step * stride))
            start = start if length else 0
        else:
            start = _bounded(item)
            if not -extent <= start < extent:
                raise IndexError(f"index {item} is out of bounds for axis {own} with size {extent}")
            start = start + extent if start < 0 else start
        if step and start:
            offsets[axis] += step * start
        own += 1
    for rest in range(own, len(view.shape)):
        shape.append(view.shape[rest])
        axes.append(view.axes[rest])
    return View(view.base_shape, tuple(shape), tuple(axes), tuple(offsets), _ZEROS[len(shape)])


def _unindexed(view: View, items: tuple[Any, ...]) -> int:
    """The count of axes for which the index has no item."""
    indexed = gaps = 0
    for item in items:
        gaps += item is Ellipsis
        indexed += item is not Ellipsis and item is not None
    ndim = len(view.shape)
    if gaps > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if indexed > ndim:
        raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {indexed} were indexed")
    return ndim - indexed


def _bounded(number: Any) -> int:
    return int(min(max(number, _LOWEST_BOUND), _HIGHEST_BOUND))


def _position(bound: Any, extent: int, stride: int) -> int:
    """As `slice.indices` has it, which is far slower."""
    position = _bounded(bound)
    position = position + extent if position < 0 else position
    return min(max(position, 0), extent) if stride > 0 else min(max(position, -1), extent - 1)


@lru_cache(maxsize=1024)
def permute(view: View, order: Shape) -> View:
    return make_view(view.base_shape, [view.shape[k] for k in order], [view.axes[k] for k in order], view.offsets)


def broadcast(view: View, shape: Shape) -> View:
    """`shape` is known to be compatible."""
    if view.shape == shape and not view.rolled:
        return view
    known = view._stretched
    if known is None or known.shape != shape:
        axes = (NO_AXIS,) * (len(shape) - len(view.shape)) + view.axes
        known = view._stretched = View(view.base_shape, shape, axes, view.offsets, _ZEROS[len(shape)])
    return known


@lru_cache(maxsize=1024)
def with_unit_axes(view: View, shape: Shape) -> View:
    """The same elements in a shape that differs only in axes of length one."""
    if shape == view.shape and not view.rolled:
        return view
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


def may_overlap(first: View, second: View) -> bool:
    """Whether two views of one base, neither empty, can share an element."""
    for axis in range(min(len(first.offsets), len(second.offsets))):
        low, high, step = first.footprint(axis)
        other_low, other_high, other_step = second.footprint(axis)
        if high < other_low or other_high < low:
            return False
        if (step == other_step or not (step and other_step)) and (low - other_low) % max(step, other_step, 1):
            return False
    return True
