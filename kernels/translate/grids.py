"""Tuples and small arrays, taken apart into their numbers and put together again. All of it is unrolled."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from ..language import SmallType, TupleType, ViewType
from ..operations import FLOAT64, DType, Kind, promote
from . import views
from .outside import LARGEST_TABLE
from .values import NOTHING, Value, convert, cpp_type, is_weak, kind_of

if TYPE_CHECKING:
    from .expressions import Expressions

SEQUENCES = (SmallType, TupleType, ViewType)


class Grid(NamedTuple):
    """Numbers in C order. One alone has the shape ()."""

    shape: tuple[int, ...]
    items: list[Value]

    def arranged(self, arrange: Callable[[Any], Any]) -> Grid:
        """`arrange` is something of NumPy's that only moves elements."""
        try:
            places = numpy.asarray(arrange(numpy.arange(len(self.items)).reshape(self.shape)))
        except (ValueError, IndexError) as error:
            raise TypeError(str(error)) from None
        return Grid(places.shape, [self.items[place] for place in places.flat])

    def broadcast(self, shape: tuple[int, ...]) -> Grid:
        return self.arranged(lambda places: numpy.broadcast_to(places, shape))


def stacked(rows: Sequence[Grid]) -> Grid:
    if len({row.shape for row in rows}) != 1:
        raise TypeError("an array needs at least one element, and rows of one length")
    return Grid((len(rows), *rows[0].shape), [item for row in rows for item in row.items])


def element_of(kind: SmallType, code: str, root: str = "") -> Value:
    return Value(code, float if kind.weak else kind.dtype, root=root)


class Unrolled:
    """One expression or statement over grids. Each of its operands is evaluated once, in order."""

    def __init__(self, expressions: Expressions, node: ast.AST) -> None:
        self._expressions, self._node = expressions, node
        self.lines: list[str] = []

    def hold(self, value: Value, copy: bool = False) -> Value:
        if not copy and re.fullmatch(r"[\w.]+|\(-[\w.]+\)", value.code):
            return value
        name = self._expressions.unit.temporary()
        self.lines.append(f"{'auto&&' if isinstance(value.type, SmallType) else 'const auto'} {name} = {value.code};")
        return value._replace(code=name)

    def grid(self, value: Value) -> Grid:
        value, kind = self.hold(value), value.type
        if isinstance(kind, TupleType):
            return stacked([self.grid(part) for part in parts_of(value)])
        if not isinstance(kind, SmallType | ViewType):
            kind_of(value)
            return Grid((), [value])
        shape = kind.shape if isinstance(kind, SmallType) else views.known_shape(kind)
        if not 0 < math.prod(shape) <= LARGEST_TABLE:
            raise TypeError(f"a workunit computes on arrays of 1 to {LARGEST_TABLE} elements: write a loop")
        if isinstance(kind, SmallType):
            return Grid(shape, [element_of(kind, f"{value.code}.at[{place}]") for place in range(math.prod(shape))])
        places = ([f"int64_t({index})" for index in indices] for indices in numpy.ndindex(*shape))
        return Grid(shape, [views.element(self._expressions, value, place, self._node) for place in places])

    def each(self, operation: Callable[..., Value], operands: Sequence[Value]) -> Grid:
        grids = list(map(self.grid, operands))
        try:
            shape = numpy.broadcast_shapes(*(grid.shape for grid in grids))
        except ValueError:
            raise TypeError(f"the shapes {' and '.join(str(grid.shape) for grid in grids)} do not broadcast") from None
        return Grid(shape, [operation(*items) for items in zip(*(grid.broadcast(shape).items for grid in grids))])

    def packed(self, grid: Grid, kind: str = "array", dtype: DType | None = None) -> Value:
        """As an array, a list or a tuple."""
        if not grid.shape:
            return self.result(grid.items[0] if dtype is None else convert(grid.items[0], dtype))
        if not grid.items:
            raise TypeError("an array in a workunit has at least one element")
        weak = dtype is None and kind != "array" and all(map(is_weak, grid.items))
        dtype = promote(tuple(map(kind_of, grid.items))) if dtype is None else dtype
        made = SmallType(dtype, grid.shape, kind, weak and kind == "tuple" and dtype == FLOAT64)
        self._expressions.unit.need("small")
        codes = ", ".join(convert(item, dtype).code for item in grid.items)
        return self.result(Value(f"({cpp_type(made)}{{{{{codes}}}}})", made))

    def result(self, value: Value) -> Value:
        if not self.lines:
            return value
        self._expressions.unit.need("small")
        return Value(f"[&]() GRANUM_INLINED {{ {' '.join(self.lines)} return {value.code}; }}()", value.type)


def parts_of(value: Value) -> list[Value]:
    """Of a tuple that is held."""
    assert isinstance(value.type, TupleType)
    return [Value(f"{value.code}.item{place}", kind) for place, kind in enumerate(value.type.dtypes)]


def stored_type(value: Value) -> Any:
    """What a variable or a part of a tuple becomes when it takes this value."""
    return value.type if isinstance(value.type, SEQUENCES) else numpy.dtype(kind_of(value))


def joined(held: Any, new: Any) -> Any:
    """The type that holds both, or None. Signed and unsigned 64-bit integers stay as they were."""
    if isinstance(held, TupleType) and isinstance(new, TupleType):
        parts = tuple(map(joined, held.dtypes, new.dtypes))
        fits = len(held.dtypes) == len(new.dtypes) and held.made_from is new.made_from
        return replace(held, dtypes=parts) if fits and all(part is not None for part in parts) else None
    if isinstance(held, SmallType) and isinstance(new, SmallType):
        if (held.shape, held.kind) != (new.shape, new.kind):
            return None
        return replace(held, dtype=joined(held.dtype, new.dtype), weak=held.weak and new.weak)
    if isinstance(held, ViewType) and isinstance(new, ViewType) and replace(new, extents=held.extents) == held:
        return held if held == new else replace(held, extents=())
    if NOTHING in (held, new) or not all(isinstance(kind, numpy.dtype | type) for kind in (held, new)):
        return held if held == new else None
    if isinstance(held, type) and isinstance(new, type):
        return type(held() + new())
    both: Kind = promote((held, new))
    kinds = {numpy.dtype(held).kind, numpy.dtype(new).kind}
    return held if kinds == {"i", "u"} and numpy.dtype(both).kind == "f" else both


def fitted(expressions: Expressions, value: Value, kind: Any) -> Value:
    """The value as that type, which `joined` has found."""
    if isinstance(kind, numpy.dtype):
        return convert(value, kind)
    if not isinstance(kind, SmallType | TupleType) or cpp_type(value.type) == cpp_type(kind):
        return value
    work = Unrolled(expressions, ast.Pass())
    if isinstance(kind, SmallType):
        return work.packed(work.grid(value), kind.kind, kind.dtype)
    return work.result(pack(expressions, parts_of(work.hold(value)), kind))


def pack(expressions: Expressions, values: Sequence[Value], kind: TupleType | None = None) -> Value:
    kind = kind or TupleType(tuple(map(stored_type, values)))
    if len(values) != len(kind.dtypes):
        raise TypeError(f"a tuple of {len(kind.dtypes)} numbers is needed here")
    codes = ", ".join(fitted(expressions, *pair).code for pair in zip(values, kind.dtypes))
    expressions.unit.define(kind)
    return Value(f"{cpp_type(kind)}{{{codes}}}", kind)
