"""What a compiled function asks of its arguments."""

from typing import Any

import numpy

from ...kernels.operations import CPP_TYPES, DType
from .values import (
    NONE,
    Formula,
    Group,
    Number,
    Thing,
    Unsupported,
    Value,
    constant,
)

ZERO, ONE = constant(0), constant(1)


def need(value: Value, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise Unsupported("a function is given an argument that it is not compiled for")
    return value


def known(value: Value) -> Any:
    """An argument that shapes the code."""
    if isinstance(value, Group) and value.kind == "tuple":
        return tuple(map(known, value.items))
    if isinstance(value, Number) and value.constant is None:
        raise Unsupported("an axis or an option is not a constant")
    if isinstance(value, Thing) and not value.exact:
        raise Unsupported("an option is not a constant")
    return value.constant if isinstance(value, Number) else need(value, Thing).value


def known_dtype(value: Value, default: DType) -> DType:
    dtype = default if value == NONE else numpy.dtype(known(value))
    if dtype not in CPP_TYPES:
        raise Unsupported(f"arrays of {dtype} are not compiled")
    return dtype


def known_axes(axis: Value, source: Formula) -> list[int]:
    given, rank = known(axis), len(source.shape)
    axes = list(range(rank)) if given is None else list(given) if type(given) is tuple else [given]
    if (
        not axes
        or any(type(k) is not int or not -rank <= k < rank for k in axes)
        or len({k % rank for k in axes}) < len(axes)
    ):
        raise Unsupported("the axes of a reduction do not fit its array")
    return sorted(k % rank for k in axes)
