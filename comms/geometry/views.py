"""Views: strided windows on a base."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from weakref import WeakValueDictionary

Shape = tuple[int, ...]
Axis = tuple[int, int]  # the base axis that a view axis walks, and its step
NO_AXIS: Axis = (-1, 0)  # a view axis that is broadcast, or of length one


class View:
    """Maps indices to those of a base. Views are shared, so identity is equality.

    Index i along an axis reads base index `offsets[base_axis] + step * ((i - shift) % extent)`.
    """

    __slots__ = ("base_shape", "shape", "axes", "offsets", "shifts", "size", "whole", "__weakref__")

    def __init__(self, base_shape: Shape, shape: Shape, axes: tuple[Axis, ...], offsets: Shape, shifts: Shape) -> None:
        self.base_shape, self.shape, self.axes, self.offsets, self.shifts = base_shape, shape, axes, offsets, shifts
        self.size = prod(shape)
        in_order = all(n == 1 or axis == (k, 1) for k, (n, axis) in enumerate(zip(shape, axes)))
        self.whole = shape == base_shape and in_order and not any(shifts)

    @property
    def broadcasts(self) -> bool:
        return any(n > 1 and axis is NO_AXIS for n, axis in zip(self.shape, self.axes))

    def footprint(self) -> tuple[range, ...]:
        """The base indices that the view touches, ascending."""
        spans = [range(offset, offset + 1) for offset in self.offsets]
        for extent, (axis, step) in zip(self.shape, self.axes):
            if step:
                spans[axis] = ascending(range(self.offsets[axis], self.offsets[axis] + extent * step, step))
        return tuple(spans)

    def __repr__(self) -> str:
        return (
            f"View({self.shape} of {self.base_shape}, axes={self.axes}, offsets={self.offsets}, shifts={self.shifts})"
        )


_views: WeakValueDictionary[tuple[object, ...], View] = WeakValueDictionary()


def ascending(span: range) -> range:
    return span if span.step > 0 else span[::-1]


def make_view(
    base_shape: Shape, shape: Sequence[int], axes: Sequence[Axis], offsets: Sequence[int], shifts: Shape = ()
) -> View:
    walked = tuple(axis if extent != 1 and axis[1] else NO_AXIS for extent, axis in zip(shape, axes))
    key = (base_shape, tuple(shape), walked, tuple(offsets), shifts or (0,) * len(shape))
    view = _views.get(key)
    if view is None:
        view = _views[key] = View(*key)
    return view


@lru_cache(maxsize=1024)
def whole(shape: Shape) -> View:
    return make_view(shape, shape, [(axis, 1) for axis in range(len(shape))], (0,) * len(shape))


def select(view: View, index: Sequence[int | slice | None]) -> View:
    """Basic indexing. `index` covers every axis, and its integers are in range and not negative."""
    shape, axes, offsets = [], [], list(view.offsets)
    remaining = zip(view.shape, view.axes)
    for item in index:
        if item is None:
            shape.append(1)
            axes.append(NO_AXIS)
            continue
        extent, (axis, step) = next(remaining)
        if isinstance(item, slice):
            span = range(extent)[item]
            shape.append(len(span))
            axes.append((axis, step * span.step))
            item = span.start if span else 0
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
