"""The order in which a new array's axes lie in memory, by NumPy's rules. It decides whether a reshape is a view.

Every base is row-major, so an array in another order is a transposed view of one.
"""

import operator
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy

from ..comms.geometry.layouts import Layout, seen_through
from ..comms.geometry.views import Shape, View, permute, whole
from ..runtime.graph.bases import Base
from . import handle

if TYPE_CHECKING:
    from .array import ndarray

Order = tuple[int, ...]  # the axes, from the slowest to the fastest
ROW_MAJOR: Order = ()


@lru_cache(maxsize=16)
def letter(order: Any, default: str) -> str:
    """What an `order` argument says: C, F, A or K."""
    numpy.empty(0).copy(order)  # refuses anything else
    return default if order is None else order.upper()


def _unless_row_major(axes: Iterable[int], shape: Shape) -> Order:
    order = tuple(axes)
    long = [axis for axis in order if shape[axis] > 1]
    return ROW_MAJOR if long == sorted(long) or 0 in shape else order


def named(order: Any, shape: Shape) -> Order:
    """For an array that has no model."""
    if letter(order, "C") in "AK":
        raise ValueError("only 'C' or 'F' order is permitted")
    return _unless_row_major(reversed(range(len(shape))), shape) if letter(order, "C") == "F" else ROW_MAJOR


def like(model: Any, order: Any, shape: Shape) -> Order:
    """For a copy of one of our arrays or of NumPy's."""
    if order != "K" and (order := letter(order, "K")) != "K":
        return named("F" if order == "F" or (order == "A" and model.flags.fnc) else "C", shape)
    if len(shape) < 2 or len(shape) != model.ndim:
        return ROW_MAJOR
    return _by_strides(shape, (model._view if handle.is_array(model) else model).strides, model.shape)


@lru_cache(maxsize=256)
def _by_strides(shape: Shape, strides: Shape, model: Shape) -> Order:
    long = iter(sorted([axis for axis, extent in enumerate(model) if extent != 1], key=lambda k: -abs(strides[k])))
    return _unless_row_major([axis if extent == 1 else next(long) for axis, extent in enumerate(model)], shape)


def _inserted(axes: Iterable[int], operands: tuple[Shape, ...], passes: Callable[[int, int], bool]) -> list[int]:
    """An insertion sort. An axis passes another if all operands that walk both agree, and stops if one objects."""
    order: list[int] = []
    for axis in axes:
        place = len(order)
        for earlier, other in reversed(list(enumerate(order))):
            votes = [passes(abs(steps[axis]), abs(steps[other])) for steps in operands if steps[axis] and steps[other]]
            if not all(votes):
                break
            place = earlier if votes else place
        order.insert(place, axis)
    return order


@lru_cache(maxsize=256)
def of_operands(shape: Shape, *strides: Shape) -> Order:
    """For the result of a ufunc, given the strides of its broadcast operands."""
    return _unless_row_major(_inserted(reversed(range(len(shape))), strides, operator.lt)[::-1], shape)


@lru_cache(maxsize=256)
def of_outer_axes(shape: Shape, *strides: Shape) -> Order:
    """For a contraction. The strides go on over the axes that are summed."""
    walked = _inserted(reversed(range(len(strides[0]))), strides, operator.lt)[::-1]
    return _unless_row_major([axis for axis in walked if axis < len(shape)], shape)


@lru_cache(maxsize=256)
def of_parts(shape: Shape, *parts: View) -> Order:
    """For a concatenation. Unlike in a ufunc, an axis that is broadcast has a vote, as the fastest."""
    strides = tuple(tuple((abs(step) + 1) * (n > 1) for n, step in zip(view.shape, view.strides)) for view in parts)
    return _unless_row_major(_inserted(range(len(shape)), strides, operator.gt), shape)


def turned(view: View, order: Order) -> View:
    """With the axes in this order."""
    return permute(view, order) if order else view


def turned_layout(layout: Layout | None, shape: Shape, order: Order) -> Layout | None:
    return seen_through(layout, turned(whole(shape), order)) if layout and order else layout


@lru_cache(maxsize=256)
def inverse(order: Order) -> Order:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def turned_back(base: Base, order: Order) -> "ndarray":
    """The array whose axes, in this order, are those of the base."""
    return handle.over(base, turned(whole(base.shape), inverse(order))) if order else handle.from_base(base)
