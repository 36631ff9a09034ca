"""Turns what users pass into arrays, with NumPy's errors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy
from numpy.typing import DTypeLike

from ..comms.geometry.layouts import Layout
from ..comms.geometry.views import with_unit_axes
from ..kernels.operations import CPP_TYPES
from ..runtime.graph import transfer
from . import numbers, orders, sources, traps
from .forms import as_dtype, dtype_of_values
from .handle import (
    from_base,
    host_scalar,
    is_any_scalar,
    is_array,
    is_followed,
    is_ours,
    is_subclass,
    over_scalar,
    plain,
)
from .namespace import public
from .symbols import Symbol

if TYPE_CHECKING:
    from .array import ndarray
    from .scalars import scalar

_SCALAR_TYPES = frozenset(dtype.type for dtype in CPP_TYPES)
_NUMBERS = frozenset((bool, int, float, complex))
_AS_THEY_ARE = _NUMBERS | {numpy.ndarray, list, tuple}


def holds_arrays(value: Any) -> bool:
    """Whether nested lists contain a Granum array, which NumPy would gather."""
    if not isinstance(value, (list, tuple)) or not value:
        return is_ours(value) and not is_any_scalar(value)
    if type(value[0]) in _NUMBERS:
        return False
    return any(map(holds_arrays, value)) if numpy.iterable(value[0]) or is_ours(value[0]) else False


def as_array(value: Any, dtype: DTypeLike | None = None, layout: Layout | None = None) -> ndarray:
    """Plain Granum arrays pass unchanged, whatever `dtype` and `layout` are. Host values are copied now."""
    if is_array(value):
        return value
    if type(value) in numbers.PLAIN:
        return host_scalar(numbers.plain(value))
    if is_ours(value):
        return plain(value) if is_subclass(value) else value
    if type(value) is Symbol:
        return over_scalar(value.as_scalar(as_dtype(type(value.sample) if dtype is None else dtype)))
    if dtype is None and type(value) in _SCALAR_TYPES:
        return host_scalar(value)
    if type(value) is public.flatiter:
        return value.copy()
    if holds_arrays(value) or is_followed(value):
        dtype = None if dtype is None else as_dtype(dtype)  # objects may differ in shape
        return public.ascontiguousarray(public.stack([as_array(item, dtype) for item in value]))
    if type(value) not in _AS_THEY_ARE:
        if is_ours(value := sources.without_mask(sources.unwrapped(value))):
            return as_array(value)
        if sources.is_sliceable(value):
            return from_base(sources.read(value, None if dtype is None else as_dtype(dtype), layout))
    # An array is cast shard by shard; Python's numbers are checked against the dtype by NumPy.
    values = numpy.asarray(value) if isinstance(value, numpy.ndarray) else numpy.asarray(value, dtype)
    target = dtype_of_values(values.dtype) if dtype is None else as_dtype(dtype)
    if values.ndim == 0:
        return host_scalar(values.astype(target)[()])
    sources.require_same_map(values)
    if traps.are_set():
        values = values.astype(target, copy=False)  # all of it, so that all ranks trap
    order = orders.of_operands(values.shape, values.strides) if values.ndim > 1 else orders.ROW_MAJOR
    layout = orders.turned_layout(layout, values.shape, order)
    return orders.turned_back(transfer.upload(values.transpose(order) if order else values, target, layout), order)


def as_mask(where: Any) -> ndarray:
    """The `where` argument of a ufunc."""
    mask = as_array(where, None if hasattr(where, "dtype") else bool)
    if mask.dtype.kind != "b":
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool') according to the rule 'safe'")
    return mask


def as_scalar(array: ndarray) -> scalar:
    """A snapshot of an array of one element. Collective, unless it is a scalar already."""
    if is_any_scalar(array):
        return as_array(array)  # type: ignore[return-value]
    return over_scalar(transfer.element(array._base, with_unit_axes(array._view, ())))
