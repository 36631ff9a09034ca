"""Turns what users pass into arrays, dtypes, shapes and axes, with NumPy's errors."""

import operator
from functools import lru_cache
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from ..comms.geometry.layouts import Layout
from ..comms.geometry.views import Shape, with_unit_axes
from ..kernels.operations import CPP_TYPES, DType
from ..runtime.context import context
from ..runtime.graph import record, transfer
from ..runtime.graph.window import window
from . import numbers, sources
from .array import from_base, ndarray
from .namespace import public
from .scalars import host_scalar, scalar
from .symbols import Symbol

MOST_AXES = 64
_SCALAR_TYPES = frozenset(dtype.type for dtype in CPP_TYPES)


def as_dtype(dtype: DTypeLike | None) -> DType:
    return _supported(numpy.dtype(dtype))


@lru_cache(maxsize=64)
def _supported(dtype: DType) -> DType:
    native = dtype.newbyteorder("=")
    if native not in CPP_TYPES:
        raise TypeError(f"Granum arrays hold booleans, integers, float16/32/64 or complex64/128, not {native}")
    if not dtype.isnative:
        raise TypeError(
            f"Granum arrays have the machine's byte order, so none can be {dtype.str!r}: "
            f"for bytes in that order, call x.to_numpy().astype({dtype.str!r})"
        )
    return numpy.dtype(native.name)


def dtype_of_values(stored: DType) -> DType:
    """The dtype for data that lies in a file or on the host, in either byte order."""
    return _supported(stored if stored.isnative else stored.newbyteorder("="))


def as_shape(shape: Any) -> Shape:
    many = type(shape) is tuple or (type(shape) is not int and numpy.iterable(shape))
    extents = tuple(map(operator.index, shape)) if many else (operator.index(shape),)
    if extents and min(extents) < 0:
        raise ValueError("negative dimensions are not allowed")
    if len(extents) > MOST_AXES:
        raise ValueError(f"maximum supported dimension for an ndarray is currently {MOST_AXES}, found {len(extents)}")
    return extents


def as_axes(axis: Any, ndim: int) -> Shape:
    """Ascending axes; None means all."""
    if axis is None:
        return tuple(range(ndim))
    plain = type(axis) is int or (type(axis) is tuple and set(map(type, axis)) <= {int})
    return (_ascending if plain else _ascending.__wrapped__)(axis, ndim)


@lru_cache(maxsize=256)
def _ascending(axis: Any, ndim: int) -> Shape:
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


def check_device(device: Any) -> None:
    if device is not None and device != context().space.device:
        raise ValueError(
            f"arrays of this job live on {context().space.device!r}, not on {device!r}: set GRANUM_BACKEND"
        )


def holds_arrays(value: Any) -> bool:
    """Whether nested lists contain a Granum array, which NumPy would gather."""
    if not isinstance(value, list | tuple) or not value:
        return isinstance(value, ndarray) and not isinstance(value, scalar)
    return any(map(holds_arrays, value)) if numpy.iterable(value[0]) or isinstance(value[0], ndarray) else False


def as_array(value: Any, dtype: DTypeLike | None = None, layout: Layout | None = None) -> ndarray:
    """Granum arrays pass unchanged, whatever `dtype` and `layout` are. Host values are copied now."""
    if type(value) is ndarray:
        return value
    if type(value) in numbers.PLAIN:
        return host_scalar(numbers.plain(value))
    if isinstance(value, ndarray):
        return value
    if type(value) is Symbol:
        return scalar(value.as_scalar(as_dtype(type(value.sample) if dtype is None else dtype)))
    if dtype is None and type(value) in _SCALAR_TYPES:
        return host_scalar(value)
    if type(value) is public.flatiter:
        return value.copy()
    if holds_arrays(value):
        return public.stack([as_array(item, dtype) for item in value])
    if type(value) is not numpy.ndarray:
        if isinstance(value := sources.without_mask(sources.unwrapped(value)), ndarray):
            return value
        if sources.is_sliceable(value):
            return from_base(sources.read(value, None if dtype is None else as_dtype(dtype), layout))
    # An array is cast shard by shard; Python's numbers are checked against the dtype by NumPy.
    values = numpy.asarray(value) if isinstance(value, numpy.ndarray) else numpy.asarray(value, dtype)
    target = dtype_of_values(values.dtype) if dtype is None else as_dtype(dtype)
    if values.ndim == 0:
        return host_scalar(values.astype(target)[()])
    return from_base(transfer.upload(values, target, layout))


def as_mask(where: Any) -> ndarray:
    """The `where` argument of a ufunc."""
    mask = as_array(where, None if hasattr(where, "dtype") else bool)
    if mask.dtype.kind != "b":
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool') according to the rule 'safe'")
    return mask


def as_scalar(array: ndarray) -> scalar:
    """A snapshot of an array of one element. Collective, unless it is a scalar already."""
    if isinstance(array, scalar):
        return as_array(array)  # type: ignore[return-value]
    if window.trace is not None:
        return scalar(record.element(array._base, with_unit_axes(array._view, ())))
    return host_scalar(array.to_numpy().reshape(())[()])
