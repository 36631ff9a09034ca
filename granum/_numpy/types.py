"""Questions about dtypes and kinds of values. None of them reads an element of an array."""

from typing import Any

import numpy

from .._core.array import ndarray
from .._core.convert import as_array, holds_arrays
from .._core.scalars import scalar
from ..kernels.operations import DType

__all__ = [
    "result_type", "can_cast", "finfo", "iinfo", "common_type", "min_scalar_type", "isscalar", "iscomplexobj",
    "isrealobj",
]  # fmt: skip


def _dtype_of_array(value: Any) -> Any:
    return value.dtype if isinstance(value, ndarray) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that NumPy's promotion gives these arrays, dtypes and numbers. No element is read."""
    return numpy.result_type(*map(_dtype_of_array, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether the rule `casting` allows one dtype, or an array's, to become another."""
    return numpy.can_cast(_dtype_of_array(from_), to, casting)


def finfo(dtype: Any) -> Any:
    """The precision and the limits of a floating-point dtype, or of an array's."""
    return numpy.finfo(_dtype_of_array(dtype))


def iinfo(int_type: Any) -> Any:
    """The limits of an integer dtype, or of an array's."""
    return numpy.iinfo(_dtype_of_array(int_type))


def common_type(*arrays: Any) -> Any:
    """The narrowest floating-point or complex type that suits all the arrays."""
    return numpy.common_type(*(numpy.empty(0, array.dtype) for array in arrays))


def min_scalar_type(a: Any, /) -> DType:
    """The narrowest dtype that holds a number. An array with axes gives its own dtype."""
    if isinstance(a, ndarray):
        return a.dtype if a.ndim else numpy.min_scalar_type(a.to_numpy())
    return numpy.min_scalar_type(a)


def isscalar(element: Any) -> bool:
    """Whether this is a scalar of Python, NumPy or Granum. An array without axes is none."""
    return isinstance(element, scalar) or numpy.isscalar(element)


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex, whatever the values are."""
    if isinstance(x, ndarray) or holds_arrays(x):
        return as_array(x).dtype.kind == "c"
    return numpy.iscomplexobj(x)


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex, whatever the values are."""
    return not iscomplexobj(x)
