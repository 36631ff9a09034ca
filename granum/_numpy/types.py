"""Questions about dtypes and kinds of values. None of them reads an element of an array."""

from typing import Any

import numpy

from .._core.array import ndarray, scalar
from .._core.convert import as_array, holds_arrays
from ..kernels.operations import DType

__all__ = [
    "result_type", "can_cast", "finfo", "iinfo", "common_type", "min_scalar_type", "isscalar", "iscomplexobj",
    "isrealobj",
]  # fmt: skip


def _dtype_of_array(value: Any) -> Any:
    return value.dtype if isinstance(value, ndarray) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    return numpy.result_type(*map(_dtype_of_array, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    return numpy.can_cast(_dtype_of_array(from_), to, casting)


def finfo(dtype: Any) -> Any:
    return numpy.finfo(_dtype_of_array(dtype))


def iinfo(int_type: Any) -> Any:
    return numpy.iinfo(_dtype_of_array(int_type))


def common_type(*arrays: Any) -> Any:
    return numpy.common_type(*(numpy.empty(0, array.dtype) for array in arrays))


def min_scalar_type(a: Any, /) -> DType:
    if isinstance(a, ndarray):
        return a.dtype if a.ndim else numpy.min_scalar_type(a.to_numpy())
    return numpy.min_scalar_type(a)


def isscalar(element: Any) -> bool:
    return isinstance(element, scalar) or numpy.isscalar(element)


def iscomplexobj(x: Any) -> bool:
    if isinstance(x, ndarray) or holds_arrays(x):
        return as_array(x).dtype.kind == "c"
    return numpy.iscomplexobj(x)


def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)
