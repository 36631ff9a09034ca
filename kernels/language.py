"""The names of the workunit language that the translator gives a meaning: types, loop kinds and decorators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy

from .operations import CPP_TYPES, DType
from .ties import Ties

Function = TypeVar("Function", bound=Callable[..., Any])

SCALAR_TYPES: dict[str, DType] = {dtype.name: dtype for dtype in CPP_TYPES} | {
    "double": numpy.dtype("float64"),
    "real": numpy.dtype("float64"),
    "float": numpy.dtype("float32"),
}
BUILTIN_TYPES: dict[str, DType] = {
    "int": numpy.dtype("int32"),
    "float": numpy.dtype("float64"),
    "bool": numpy.dtype("bool"),
    "complex": numpy.dtype("complex128"),
}


@dataclass(frozen=True)
class SpanType:
    """`pk.Span[T]`: contiguous memory that no other argument overlaps where either is written."""

    dtype: DType


@dataclass(frozen=True)
class ListType:
    """`list[T]`: a local array of fixed length."""

    dtype: DType


@dataclass(frozen=True)
class AccType:
    """`pk.Acc[T]` is a sum; `pk.Acc[T, pk.maximum]` names another operation of the table."""

    dtype: DType
    operation: str = "add"


@dataclass(frozen=True)
class ViewType:
    """`pk.View2D[T]` and the like: a strided array. `unit` is an axis known to be contiguous, or -1.

    `origin` is the workunit's parameter that it comes from. If it must not be written, `read_only` says why.
    Nothing writes the elements that a `steady` view reads; a `checked` one tests every index. Of a `streamed` one
    each work item sets its own element and nothing else, so on a CPU the stores can go past the cache.

    A view that is `limited` on so many first axes has limits from the launch, and along its `ties` from the work item.
    A `summed` one takes only deposits, and `a[i] += x` on an `atomic` one is a single step. Of `extents`, one that
    the kernel is not made for is `~axis` of the origin, or None if it varies within a launch.
    """

    dtype: DType
    rank: int
    unit: int = -1
    origin: str = ""
    read_only: str = ""
    steady: bool = False
    checked: bool = False
    streamed: bool = False
    limited: int | None = None
    ties: Ties = ()
    unwrapped: tuple[int, ...] = ()  # the limited axes that have no period
    summed: bool = False
    atomic: bool = False
    extents: tuple[int | None, ...] = ()


@dataclass(frozen=True)
class TeamType:
    """`pk.TeamMember`."""


@dataclass(frozen=True)
class TupleType:
    """`a, b`, whose parts may be small arrays or tuples too. An object with `names` for them is one as well."""

    dtypes: tuple[Any, ...]
    names: tuple[str, ...] = ()
    made_from: type | None = None


@dataclass(frozen=True)
class SmallType:
    """A user's local array, list or tuple of one dtype, which `kind` tells apart. `weak` ones hold Python's floats."""

    dtype: DType
    shape: tuple[int, ...]
    kind: str = "array"
    weak: bool = False


Type = DType | SpanType | ListType | AccType | ViewType | TeamType | TupleType | SmallType


def workunit(function: Function) -> Function:
    """Mark a function as the body of a parallel loop. It is translated when it is first launched."""
    return function


def function(helper: Function) -> Function:
    """Mark a function that workunits call."""
    return helper
