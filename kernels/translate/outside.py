"""What stands in a function's namespace for the things from outside that are no numbers."""

from dataclasses import is_dataclass
from types import CodeType
from typing import Any, NamedTuple

import numpy

from ..errors import WorkunitError
from ..operations import CPP_TYPES, DType
from .source import Source

LARGEST_TABLE = 256
MEMBERS = "_workunit_members"  # a class's attribute: its annotated members, each with its dtype if it is a number
BY_VALUE = "_workunit_struct"  # a class's attribute, from `pk.classtype`
SEED = "@seed"  # the parameter from which a launch's random numbers follow

NUMBERS = (int, float, complex, numpy.number, numpy.bool)


def bare_member(owner: Any, name: str, module: dict[str, Any]) -> Any:
    """PyKokkos reads `n` in a method as `self.n`. Python would take a global, so that must not say otherwise."""
    member = getattr(owner, name, None)
    other = module.get(name, member)
    if other is not member and not (isinstance(other, NUMBERS) and isinstance(member, NUMBERS) and other == member):
        raise WorkunitError(
            f"{name} is both a global and a member, and the two differ: write self.{name}, or rename one"
        )
    return member


class Frozen:
    """Stands for a function whose `source` says all that there is to know."""

    def __init__(self, name: str, code: CodeType, source: Source) -> None:
        self.__name__, self.__code__, self.source = name, code, source


class Table(NamedTuple):
    """A tuple, a list or a small array of numbers. An item is a constant, or the name of the parameter that has it.

    Only an array has a `dtype`. `spelling` tells 1 from 1.0, and 0.0 from -0.0.
    """

    shape: tuple[int, ...]
    items: tuple[Any, ...]
    dtype: DType | None
    spelling: str | bytes


def as_table(value: Any) -> Table | None:
    if type(value) is numpy.ndarray:
        if value.ndim and 0 < value.size <= LARGEST_TABLE and value.dtype in CPP_TYPES:
            return Table(value.shape, tuple(value.flat), value.dtype, value.tobytes())
    elif isinstance(value, tuple | list) and 0 < len(value) <= LARGEST_TABLE:
        if all(isinstance(item, NUMBERS) for item in value):
            return Table((len(value),), tuple(value), None, repr(value))
        rows = [row for row in map(as_table, value) if row is not None]
        items = tuple([item for row in rows for item in row.items])
        if len(rows) == len(value) and len({row.shape for row in rows}) == 1 and len(items) <= LARGEST_TABLE:
            return Table((len(rows), *rows[0].shape), items, rows[0].dtype, repr([row.spelling for row in rows]))
    return None


class Method(NamedTuple):
    """`numbers` are the arguments for its further parameters."""

    name: str
    function: Frozen
    numbers: tuple[Any, ...]


class Struct(NamedTuple):
    """A class whose objects a workunit can make."""

    made_from: type
    methods: tuple[Method, ...]


def is_struct(value: Any) -> bool:
    return isinstance(value, type) and (hasattr(value, BY_VALUE) or hasattr(value, "_fields") or is_dataclass(value))
