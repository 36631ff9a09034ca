"""Advanced indexing: integer arrays and boolean masks, among the items of a basic index."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from ...comms.geometry.layouts import REPLICATED
from ...comms.geometry.views import NO_AXIS, Shape, View, broadcast, make_view, permute
from ...kernels.budgets import Budget
from ...kernels.operations import INT64, take_from
from ...kernels.policy import GROUPING_BYTES, HOST_INDICES, LEAST_GROUPINGS, limits
from ...runtime.algorithms import by_indices, reshape
from ...runtime.algorithms.grouping import Grouping, needs_groups
from ...runtime.context import context
from ...runtime.graph import readers, record, taping
from ...runtime.graph.bases import Base
from .. import convert, elementwise, masks, orders
from ..handle import (
    from_base,
    is_array,
    is_ours,
    over,
)
from ..namespace import public
from . import basic, checks

if TYPE_CHECKING:
    from ..array import ndarray

_FIRST_AXIS = range(1)
_groupings = Budget(GROUPING_BYTES, LEAST_GROUPINGS)


class Places(NamedTuple):
    """Valid row-major positions in some neighbouring axes of an array. `distinct` if none can come twice."""

    array: ndarray
    axes: range
    flat: ndarray
    distinct: bool = False

    @property
    def shape(self) -> Shape:
        shape = self.array.shape
        return shape[: self.axes.start] + self.flat.shape + shape[self.axes.stop :]


class _Item(NamedTuple):
    """An index array, the first of the axes that it indexes, and that axis's number for messages."""

    values: Any
    axis: int
    named: int

    @property
    def is_mask(self) -> bool:
        return bool(self.values.dtype.kind == "b")

    @property
    def axes(self) -> range:
        return range(self.axis, self.axis + (self.values.ndim if self.is_mask else 1))


def viewed(array: ndarray) -> tuple[Base, View]:
    return array._base, array._view


def stretched(array: ndarray, shape: Shape) -> ndarray:
    return over(array._base, broadcast(array._view, shape), writeable=False)


def reshaped(array: ndarray, shape: Shape) -> ndarray:
    """Under another shape, for reading at once."""
    if array.shape == shape:
        return array
    in_place = array._view.whole and record.known_layout(array._base) is REPLICATED
    if in_place or not array.size or [n for n in shape if n != 1] == [n for n in array.shape if n != 1]:
        return public.reshape(array, shape)
    return from_base(reshape.copied(*viewed(array), shape))


def as_index(item: Any) -> Any:
    """An array of any dtype, which stays on the host if it is there and small. An empty list holds integers."""
    if is_ours(item) or convert.holds_arrays(item):
        return convert.as_array(item)
    values = numpy.asarray(item)
    if not values.size and not isinstance(item, numpy.ndarray):
        return values.astype(INT64)
    return convert.as_array(values) if values.size > HOST_INDICES and values.dtype.kind in "biu" else values


def marked(mask: Any) -> Any:
    """The row-major positions at which a boolean array with axes is set."""
    return masks.positions(mask) if is_ours(mask) else numpy.flatnonzero(mask)


def _normal(item: Any) -> Any:
    if not basic.is_advanced(item):
        return item
    values = as_index(item)
    if values.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return values if values.ndim else bool(values)


def _parse(array: ndarray, index: Any) -> tuple[ndarray, list[_Item], bool]:
    """The view that the basic items select, the arrays that index it, and whether these and the integers adjoin."""
    items = [_normal(item) for item in (index if isinstance(index, tuple) else (index,))]
    are_arrays = [(is_ours(item) or isinstance(item, numpy.ndarray)) and item.ndim > 0 for item in items]
    widths = [
        (item.ndim if item.dtype.kind == "b" else 1)
        if many
        else int(not (item is None or item is ... or type(item) is bool))
        for item, many in zip(items, are_arrays)
    ]
    plain: list[Any] = []
    arrays, advanced, axis, named = [], [], 0, 0
    for position, (item, many, width) in enumerate(zip(items, are_arrays, widths)):
        width = array.ndim - sum(widths) if item is ... else width
        if many:
            arrays.append(_Item(item, axis, named))
            plain += [slice(None)] * width
        elif type(item) is bool:
            arrays.append(_Item(numpy.array([item]), axis, named))
            plain.append(None)
        else:
            plain.append(item)
        if not (item is None or item is ... or type(item) is slice):
            advanced.append(position)
        axis += width if many or item is ... else item is None or type(item) in (slice, bool)
        named += width
    view = basic.view_of(array, tuple(plain))
    for mask in (item for item in arrays if item.is_mask):
        for k, (extent, given) in enumerate(zip(view.shape[mask.axis :], mask.values.shape), mask.named):
            if given not in (extent, 0):
                raise IndexError(
                    f"boolean index did not match indexed array along axis {k}; "
                    f"size of axis is {extent} but size of corresponding boolean axis is {given}"
                )
    return view, arrays, advanced[-1] - advanced[0] == len(advanced) - 1


def _places(view: ndarray, items: list[_Item], adjoining: bool) -> Places:
    indices = [marked(item.values) if item.is_mask else item.values for item in items]
    try:
        shape = elementwise.broadcast_shapes(*(index.shape for index in indices))
    except ValueError:
        listed = " ".join(str(index.shape).replace(" ", "") for index in indices)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed}"
        ) from None
    extents = [prod(view.shape[axis] for axis in item.axes) for item in items]
    if prod(shape):
        numbers = [k for k, item in enumerate(items) if not item.is_mask]
        valid = checks.checked(
            [indices[k] for k in numbers], [extents[k] for k in numbers], [items[k].named for k in numbers]
        )
        for k, index in zip(numbers, valid):
            indices[k] = index
        if prod(shape) > HOST_INDICES or any(is_ours(index) for index in indices):
            indices = list(map(convert.as_array, indices))
        flat = indices[0]
        for index, extent in zip(indices[1:], extents[1:]):
            flat = flat * extent + index
    else:
        flat = numpy.empty(shape, INT64)
    indexed = [axis for item in items for axis in item.axes]
    first = indexed[0] if adjoining else 0
    others = [axis for axis in range(view.ndim) if axis not in indexed]
    ordered = view._through(permute(view._view, (*others[:first], *indexed, *others[first:])))
    distinct = all(item.is_mask for item in items)
    return Places(ordered, range(first, first + len(indexed)), convert.as_array(flat), distinct)


def _lists_rows(array: ndarray, index: Any) -> bool:
    """Whether the index is one array of integers, which needs no parsing."""
    return is_array(index) and index.dtype.kind in "iu" and index.ndim > 0 and array.ndim > 0 and index.size > 0


def locate(array: ndarray, index: Any) -> Places:
    if _lists_rows(array, index):
        return Places(array, _FIRST_AXIS, checks.checked([index], array.shape[:1], [0])[0])
    return _places(*_parse(array, index))


def _distances(places: Places) -> ndarray:
    """How many elements of its base lie between the first of the indexed ones and each place."""
    view, rest, distances = places.array._view, places.flat, None
    if len(places.axes) == 1 and view.strides[places.axes.start] == 1:
        return rest
    runs: list[tuple[int, int]] = []  # of axes that follow each other in memory, the fastest first
    for axis in reversed(places.axes):
        if runs and view.strides[axis] == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * view.shape[axis], runs[-1][1]
        elif view.shape[axis] > 1:
            runs.append((view.shape[axis], view.strides[axis]))
    for number, (extent, stride) in enumerate(runs, 1):
        index = rest
        if number < len(runs):
            rest = elementwise.apply("quotient", index, extent)
            index = index - rest * extent
        index = index if stride == 1 else index * stride
        distances = index if distances is None else distances + index
    return rest if distances is None else distances


def gather(places: Places) -> ndarray:
    """From a source that every rank holds, this is an elementwise operation, which fuses like any other."""
    array, axes, flat, _ = places
    state, shape = context(), places.shape
    if not prod(shape):
        return public.empty(shape, array.dtype)
    if record.known_layout(array._base) is not REPLICATED or array._base.mirror is not None:
        if not state.replicates(array.size) and array.size * state.ranks > prod(shape):
            return from_base(by_indices.GATHER.make([viewed(array), viewed(flat)], shape, array.dtype, axes))
        array = from_base(record.copy(*viewed(array), REPLICATED))  # no larger than a rank's share of the result
    view = array._view
    walked = (*view.axes[: axes.start], *[NO_AXIS] * flat.ndim, *view.axes[axes.stop :])
    rows = array._base, make_view(view.base_shape, shape, walked, view.offsets)
    distances = _distances(Places(array, axes, flat))
    if distances.shape != shape:
        distances = stretched(distances[(..., *[None] * (array.ndim - axes.stop))], shape)
    return from_base(record.define(take_from(array.dtype), rows[1].points(), [rows, viewed(distances)]))


def fitted(value: ndarray, shape: Shape) -> ndarray:
    """`value` with as many axes as `shape`, to which it can be broadcast."""
    extra = value.ndim - len(shape)
    if prod(value.shape[: max(extra, 0)]) != 1 or any(n not in (1, m) for n, m in zip(value.shape[::-1], shape[::-1])):
        given, wanted = (str(extents).replace(" ", "") for extents in (value.shape, shape))
        raise ValueError(
            f"shape mismatch: value array of shape {given} could not be broadcast to indexing result of shape {wanted}"
        )
    return value[(0,) * extra + (None,) * -extra + (...,)]


def kept_grouping(index: ndarray, extent: int) -> Grouping | None:
    """From the second use of an unchanged index array on, as of a mesh's cells, a GPU need not sort it again."""
    if not limits.paged or taping.tape is not None:
        return None
    base, key = index._base, ("grouping", index._view, extent)
    known = readers.findings(base)
    if key in known:
        return known[key]
    if (*key, "used") in known:
        return readers.remember(base, key, Grouping(), _groupings, 1000 + 12 * index.size)
    checks.note(base, (*key, "used"), True)
    return None


def scatter(places: Places, value: ndarray, operation: str | None = None) -> None:
    """Store values of the array's dtype, or join values into it by an operation of the table."""
    array, axes, flat, distinct = places
    selected = places.shape
    value = value if value.shape == selected else fitted(value, selected)
    if not prod(selected):
        return
    extents, points = array.shape, flat.size
    shape = (*extents[: axes.start], points, *extents[axes.stop :])
    same_for_all = prod(value.shape[axes.start : axes.start + flat.ndim]) == 1
    if same_for_all:
        value = stretched(value[(slice(None),) * axes.start + (0,) * (flat.ndim - 1)], shape)
    elif value.shape != shape:
        value = reshaped(value if value.shape == selected else stretched(value, selected), shape)
    index, ordered = viewed(reshaped(flat, (points,))), not (distinct or same_for_all)
    if not limits.alone or by_indices.lanes_for(points) or taping.tape is not None:
        return by_indices.SCATTER.update(viewed(array), [index, viewed(value)], axes, operation, ordered)
    if index[1].strides != (1,):
        index = record.copy(*index), index[1].points()
    sorts = needs_groups(operation, array.dtype, value.dtype, ordered)
    kept = kept_grouping(flat, prod(extents[axes.start : axes.stop])) if sorts else None
    by_indices.SCATTER_IN_PLACE.update(viewed(array), [index, viewed(value)], axes, operation, ordered, kept)


def check_writeable(array: ndarray) -> None:
    if not array._writeable:
        raise ValueError("assignment destination is read-only")


def as_values(value: Any, target: ndarray) -> ndarray:
    values = convert.as_array(value, target.dtype)
    return values if is_array(values) and values.dtype is target.dtype else values.astype(target.dtype, copy=False)


def _in_numpys_order(places: Places) -> ndarray:
    """As `gather`. The axes of the index lie outermost, and the others as they do in the array."""
    array, axes, flat, _ = places
    if array.ndim == len(axes):
        order = orders.like(flat, "K", flat.shape) if not flat._view.broadcasts else orders.ROW_MAJOR
        places = Places(array, axes, flat.transpose(order)) if order else places
    else:
        others = [axis for axis in orders.like(array, "K", array.shape) or range(array.ndim) if axis not in axes]
        places = Places(array._through(permute(array._view, (*axes, *others))), range(len(axes)), flat)
        moved = [axis if axis < axes.start else axis + flat.ndim - len(axes) for axis in others]
        order = (*range(axes.start, axes.start + flat.ndim), *moved)
    return orders.turned_back(gather(places)._base, order)


def _marks_elements(array: ndarray, index: Any) -> bool:
    """Whether the index is one mask of the array's shape, which needs no parsing."""
    return is_array(index) and index.dtype.kind == "b" and index.ndim > 0 and index.shape == array.shape


def select(array: Any, index: Any) -> ndarray:
    if _lists_rows(array, index):
        return _in_numpys_order(locate(array, index))
    if _marks_elements(array, index) and taping.tape is None:
        return masks.pick(array, index)
    view, items, adjoining = _parse(array, index)
    # A gradient goes back through the positions.
    if len(items) == 1 and items[0].is_mask and items[0].values.shape == view.shape and taping.tape is None:
        return masks.pick(view, convert.as_array(items[0].values))
    return _in_numpys_order(_places(view, items, adjoining))


def assign(array: Any, index: Any, value: Any) -> None:
    plain = is_array(array) and _marks_elements(array, index)
    view, items, adjoining = (array, [_Item(index, 0, 0)], True) if plain else _parse(array, index)
    mask = items[0]
    by_one_mask = len(items) == 1 and mask.is_mask and mask.values.shape == view.shape
    if by_one_mask and (behind := masks.values_behind(value, mask.values)) is not None:
        return elementwise.assign(view, elementwise.apply("where", mask.values, as_values(behind, view), view))
    values = as_values(value, array)
    if len(items) == 1 and mask.is_mask and mask.values.size:
        if values.ndim > 1 and mask.values.ndim == view.ndim == array.ndim:
            raise TypeError(
                "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input, "
                f"input has {values.ndim} dimensions"
            )
        row = view.shape[mask.axes.stop :]
        if values.size == 1 or (adjoining and values.ndim <= len(row)):
            marks = convert.as_array(mask.values)[(..., *[None] * len(row))]
            filler = fitted(values, row) if values.ndim else values
            return elementwise.assign(view, elementwise.apply("where", marks, filler, view))
    if plain:
        return scatter(Places(array, range(array.ndim), masks.positions(index), True), values)
    scatter(_places(view, items, adjoining), values)
