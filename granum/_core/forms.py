"""Turns what users pass into dtypes, shapes and axes, with NumPy's errors."""

import operator
import sys
from functools import lru_cache
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from ..comms.geometry.views import Shape
from ..kernels.operations import DType
from ..runtime.context import context

MOST_AXES = 64


class NotNumeric(TypeError):
    """A dtype that Granum's arrays cannot have. The public functions then leave the call to NumPy."""


def is_masked_array(value: Any) -> bool:
    """Without importing `numpy.ma`, which takes as long as thousands of operations."""
    return "numpy.ma" in sys.modules and isinstance(value, numpy.ma.MaskedArray)


def is_numeric(dtype: DType) -> bool:
    """Whether Granum's arrays can hold its values."""
    return dtype.char in "?bhilqBHILQefdFD"


def as_dtype(dtype: DTypeLike | None) -> DType:
    return _supported(numpy.dtype(dtype))


@lru_cache(maxsize=64)
def _supported(dtype: DType) -> DType:
    if not is_numeric(dtype):
        raise NotNumeric(f"Granum arrays hold booleans, integers, float16/32/64 or complex64/128, not {dtype}")
    if not dtype.isnative:
        raise TypeError(
            f"Granum arrays have the machine's byte order, so none can be {dtype.str!r}: "
            f"for bytes in that order, call x.to_numpy().astype({dtype.str!r})"
        )
    return numpy.dtype(dtype.name)


def dtype_of_values(stored: DType) -> DType:
    """The dtype for data that lies in a file or on the host, in either byte order."""
    return _supported(stored if stored.isnative else stored.newbyteorder("="))


def _are_integers(numbers: Any) -> bool:
    """Whether it is a tuple of Python's own."""
    if type(numbers) is not tuple:
        return False
    for number in numbers:
        if type(number) is not int:
            return False
    return True


def as_extents(shape: Any) -> Shape:
    """One integer or several, of any sign."""
    if _are_integers(shape):
        return shape
    many = type(shape) is not int and numpy.iterable(shape)
    return tuple(map(operator.index, shape)) if many else (operator.index(shape),)


def as_shape(shape: Any) -> Shape:
    extents = as_extents(shape)
    if extents and min(extents) < 0:
        raise ValueError("negative dimensions are not allowed")
    if len(extents) > MOST_AXES:
        raise ValueError(f"maximum supported dimension for an ndarray is currently {MOST_AXES}, found {len(extents)}")
    return extents


def as_axes(axis: Any, ndim: int) -> Shape:
    """Ascending axes; None means all."""
    if axis is None:
        return tuple(range(ndim))
    return _normalized(axis, ndim) if type(axis) is int else tuple(sorted(listed_axes(axis, ndim)))


def listed_axes(axes: Any, ndim: int) -> Shape:
    """In the order given."""
    return _normalized(axes, ndim) if type(axes) is int or _are_integers(axes) else normalize_axis_tuple(axes, ndim)


_normalized = lru_cache(maxsize=256)(normalize_axis_tuple)


def check_device(device: Any) -> None:
    if device is not None and device != context().space.device:
        raise ValueError(
            f"arrays of this job live on {context().space.device!r}, not on {device!r}: set GRANUM_BACKEND"
        )
