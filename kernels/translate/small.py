"""Local arrays, lists and tables from outside: making them, indexing them, and NumPy's functions on them."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy

from ..language import SmallType, TupleType, ViewType
from ..operations import BOOL, FLOAT64, INT64, UINT64, DType
from . import intervals, views
from .annotations import scalar_type
from .grids import SEQUENCES, Grid, Unrolled, element_of, pack, stacked
from .outside import LARGEST_TABLE, Table
from .values import Value, apply, concrete, convert, cpp_type, literal

if TYPE_CHECKING:
    from .expressions import Expressions

OUTSIDE = "@outside"  # the root of a table, which nothing may change

_LARGEST = 4096  # elements, on the stack of each thread
_FILLS = {"zeros": 0, "empty": 0, "ones": 1, "full": None}
_FOLDS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum", "any": "logical_or"}
_FOLDS |= {"all": "logical_and", "amin": "minimum", "amax": "maximum", "mean": "add", "norm": "add"}
MAKERS = {*_FILLS, *(f"{name}_like" for name in _FILLS), "array", "asarray", "eye", "identity"}
FUNCTIONS = {*_FOLDS, "dot", "matmul", "cross", "outer", "trace", "transpose", "copy", "clip"}


def is_array(value: Value) -> bool:
    """Whether operators work on its elements."""
    return isinstance(value.type, ViewType) or (isinstance(value.type, SmallType) and value.type.kind == "array")


def from_outside(expressions: Expressions, table: Table, node: ast.expr) -> Value:
    constant = not isinstance(table.items[0], str)
    items = [literal(item) if constant else expressions.variables[item] for item in table.items]
    if len(table.shape) == 1 and len({concrete(item) for item in items}) > 1:
        return pack(expressions, items)
    kind = "tuple" if table.dtype is None else "array"
    made = Unrolled(expressions, node).packed(Grid(table.shape, items), kind, table.dtype)
    code = expressions.unit.constant(cpp_type(made.type), made.code) if constant else made.code
    return Value(code, made.type, root=OUTSIDE)


def filled(expressions: Expressions, kind: SmallType, value: Value) -> Value:
    if min(kind.shape) < 1 or math.prod(kind.shape) > _LARGEST:
        raise TypeError(f"a local array has from 1 to {_LARGEST} elements")
    expressions.unit.need("small")
    return Value(f"{cpp_type(kind)}::filled({convert(value, kind.dtype).code})", kind)


def _size(expressions: Expressions, node: ast.expr) -> int:
    if (size := intervals.constant(expressions, node)) is None:
        raise TypeError(f"the size of a local array is a constant, which {ast.unparse(node)} is not")
    return size


def listed(expressions: Expressions, node: ast.expr, dtype: DType | None = None) -> Value | None:
    """`[a, b]`, `[a] * n` or a comprehension, if it is one of those."""
    work = Unrolled(expressions, node)
    match node:
        case ast.BinOp(ast.List([element]), ast.Mult(), count) | ast.BinOp(count, ast.Mult(), ast.List([element])):
            value = expressions.value(element)
            return filled(expressions, SmallType(dtype or concrete(value), (_size(expressions, count),), "list"), value)
        case ast.List(elements):
            return work.packed(stacked([work.grid(expressions.value(element)) for element in elements]), "list", dtype)
        case ast.ListComp() | ast.GeneratorExp():
            return work.packed(_comprehended(expressions, work, node.elt, node.generators), "list", dtype)
    return None


def _comprehended(expressions: Expressions, work: Unrolled, element: ast.expr, loops: list[ast.comprehension]) -> Grid:
    match loops:
        case [ast.comprehension(ast.Name(name), ast.Call(ast.Name("range"), [_, *_] as bounds), []), *_]:
            numbers = [_size(expressions, bound) for bound in bounds]
            if len(numbers) > 3 or numbers[2:] == [0] or len(turns := range(*numbers)) > LARGEST_TABLE:
                raise TypeError(f"a comprehension runs over a range of at most {LARGEST_TABLE} numbers")
            steps = [(literal(turn), (turn, turn)) for turn in turns]
        case [ast.comprehension(ast.Name(name), source, []), *_]:
            whole = work.grid(expressions.value(source))
            if len(whole.shape) != 1:
                raise TypeError("a comprehension runs over a range or over one axis of numbers")
            steps = [
                (item, intervals.interval(expressions, ast.Subscript(source, ast.Constant(0)))) for item in whole.items
            ]
        case _:
            raise TypeError("a comprehension in a workunit is `[... for name in ...]`, without if")
    rows = []
    for value, interval in steps:
        with expressions.naming(name, value, interval):
            if len(loops) == 1:
                rows.append(work.grid(expressions.value(element)))
            else:
                inner = _comprehended(expressions, work, element, loops[1:])
                rows += [inner.arranged(lambda places, k=k: places[k]) for k in range(inner.shape[0])]  # type: ignore[misc]
    return stacked(rows)


def make(expressions: Expressions, name: str, node: ast.Call) -> Value:
    """`np.zeros(3)`, `np.array([a, b])` and their kin."""
    count = 1 + name.startswith("full")
    first, options = node.args[:count], [*node.args[count:], *(keyword.value for keyword in node.keywords)]
    if len(first) != count or len(options) > 1 or any(keyword.arg != "dtype" for keyword in node.keywords):
        raise TypeError(f"in a workunit, {name} takes {count} argument{'s' * (count > 1)} and a dtype")
    dtype, work = element_type(expressions, options[0]) if options else None, Unrolled(expressions, node)
    if name in ("array", "asarray"):
        given = expressions.value(first[0])
        if name == "asarray" and is_array(given) and dtype in (None, getattr(given.type, "dtype", None)):
            return given
        return work.packed(work.grid(given), "array", dtype)
    if name in ("eye", "identity"):
        side = _size(expressions, first[0])
        if not 0 < side * side <= LARGEST_TABLE:
            raise TypeError(f"a workunit computes on arrays of 1 to {LARGEST_TABLE} elements: write a loop")
        return work.packed(Grid((side, side), list(map(literal, numpy.eye(side).ravel().tolist()))), "array", dtype)
    value = expressions.value(first[1]) if count == 2 else literal(_FILLS[name.removesuffix("_like")])
    if name.endswith("_like"):
        model = Unrolled(expressions, node).grid(expressions.value(first[0]))
        shape, natural = model.shape or (0,), concrete(model.items[0])
    else:
        sizes = first[0].elts if isinstance(first[0], ast.Tuple | ast.List) else first[:1]
        shape, natural = tuple(_size(expressions, size) for size in sizes), concrete(value) if count == 2 else FLOAT64
    return filled(expressions, SmallType(dtype or natural, shape or (0,)), value)


def element_type(expressions: Expressions, node: ast.expr) -> DType:
    """As NumPy reads it, for which `int` has 64 bits."""
    match node:
        case ast.Name("int"):
            return INT64
        case ast.Attribute(array, "dtype") if isinstance(kind := expressions.value(array).type, SmallType | ViewType):
            return kind.dtype
        case ast.Constant(str(text)):
            node = ast.Name(numpy.dtype(text).name)
    if (dtype := scalar_type(node)) is None:
        raise TypeError(f"{ast.unparse(node)} is not a type of the workunit language")
    return dtype


def _position(expressions: Expressions, item: ast.expr, extent: int, node: ast.AST) -> str:
    """Tested as the kernel runs, unless the text shows it to be within bounds."""
    code, (low, high) = expressions.index(item), intervals.interval(expressions, item)
    if low == high and not -extent <= low < extent:
        raise TypeError(f"the index {low} is out of bounds for an axis of {extent}")
    if low == high:
        return str(low % extent)
    if low >= 0 and high < extent and not intervals.may_wrap(expressions, item):
        return code
    if not expressions.unit.has_items:
        raise TypeError(f"{ast.unparse(item)} may be out of bounds: write min(max(k, 0), n - 1) or k % n for an index")
    return f"item.inside({views.index_site(expressions, node)}, {code}, {extent})"


def select(expressions: Expressions, work: Unrolled, array: Value, items: list[ast.expr], node: ast.AST) -> Grid:
    """The elements that a subscript names. They can be assigned to."""
    kind = array.type
    assert isinstance(kind, SmallType)
    if len(items) > len(kind.shape):
        raise TypeError(f"too many indices in {ast.unparse(node)}: the array has {len(kind.shape)} axes")
    terms, key = [], list[int | slice]()
    for axis, item in enumerate(items):
        if not isinstance(item, ast.Slice):
            terms.append(
                f"{_position(expressions, item, kind.shape[axis], node)} * {math.prod(kind.shape[axis + 1 :])}"
            )
            key.append(0)
        elif (part := views.constant_slice(expressions, item)) is not None:
            key.append(part)
        else:
            raise TypeError("a slice of a local array or a tuple has constant ends")
    places, start = numpy.arange(math.prod(kind.shape)).reshape(kind.shape)[tuple(key)], " + ".join(terms or ["0"])
    if not places.shape:
        return Grid((), [element_of(kind, f"{array.code}.at[{start}]", array.root)])
    code, start = work.hold(array).code, work.hold(Value(f"({start})", INT64)).code
    return Grid(places.shape, [element_of(kind, f"{code}.at[{start} + {place}]") for place in places.flat])


def subscript(expressions: Expressions, array: Value, items: list[ast.expr], node: ast.AST) -> Value:
    work = Unrolled(expressions, node)
    if isinstance(array.type, TupleType):
        array, work = work.packed(work.grid(array), "tuple"), Unrolled(expressions, node)
    assert isinstance(array.type, SmallType)
    grid = select(expressions, work, array, items, node)
    if not grid.shape:
        return grid.items[0]
    part = work.packed(grid, array.type.kind, array.type.dtype)
    return Value(part.code, replace(array.type, shape=grid.shape), root=array.root, copied=True)


def _folded(operation: str, items: Sequence[Value]) -> Value:
    return reduce(lambda a, b: apply(operation, a, b), items)


def _product(left: Grid, right: Grid) -> Grid:
    if not (0 < len(left.shape) <= 2 and 0 < len(right.shape) <= 2 and left.shape[-1] == right.shape[0]):
        raise TypeError(f"the shapes {left.shape} and {right.shape} do not fit a matrix product")
    inner, columns = right.shape[0], math.prod(right.shape[1:])
    rows = [left.items[start : start + inner] for start in range(0, len(left.items), inner)]
    pairs = (zip(row, right.items[column::columns]) for row in rows for column in range(columns))
    sums = [_folded("add", [apply("multiply", a, b) for a, b in terms]) for terms in pairs]
    return Grid(left.shape[:-1] + right.shape[1:], sums)


def _cross(left: Grid, right: Grid) -> Grid:
    if not left.shape == right.shape == (3,):
        raise TypeError("a cross product takes two vectors of 3 elements")
    a, b = left.items, right.items
    pairs = ((apply("multiply", a[j], b[k]), apply("multiply", a[k], b[j])) for j, k in ((1, 2), (2, 0), (0, 1)))
    return Grid((3,), [apply("subtract", *pair) for pair in pairs])


def _outer(left: Grid, right: Grid) -> Grid:
    return Grid((len(left.items), len(right.items)), [apply("multiply", a, b) for a in left.items for b in right.items])


_OF_TWO: dict[str, Callable[[Grid, Grid], Grid]] = {
    "dot": _product,
    "matmul": _product,
    "cross": _cross,
    "outer": _outer,
}


def _fold(name: str, items: list[Value]) -> Value:
    dtype = concrete(items[0])
    if name in ("any", "all"):
        items = [convert(item, BOOL) for item in items]
    elif dtype.kind in "biu" and name in ("sum", "prod", "mean", "norm"):
        wide = FLOAT64 if name in ("mean", "norm") else UINT64 if dtype.kind == "u" else INT64
        items = [convert(item, wide) for item in items]
    if name == "norm":
        return apply("sqrt", _folded("add", [apply("square", apply("absolute", item)) for item in items]))
    total = _folded(_FOLDS[name], items)
    return apply("divide", total, literal(len(items))) if name == "mean" else total


def function(expressions: Expressions, name: str, arguments: list[Value], node: ast.AST) -> Value | None:
    """A function or a method of whole arrays, if there is one of that name for these arguments."""
    work = Unrolled(expressions, node)
    if name == "clip" and len(arguments) == 3:
        return work.packed(work.each(lambda x, low, high: apply("minimum", apply("maximum", x, low), high), arguments))
    if not arguments or not all(isinstance(argument.type, SEQUENCES) for argument in arguments):
        return None
    if name in _OF_TWO and len(arguments) == 2:
        return work.packed(_OF_TWO[name](*map(work.grid, arguments)))
    if name not in FUNCTIONS or len(arguments) != 1:
        return None
    grid = work.grid(arguments[0])
    if name == "copy":
        return work.packed(grid, getattr(arguments[0].type, "kind", "array"))
    if name == "transpose":
        return work.packed(grid.arranged(numpy.transpose))._replace(root=arguments[0].root or OUTSIDE, copied=True)
    if name == "trace":
        name, grid = "sum", grid.arranged(numpy.diagonal)
    elif len(grid.shape) > 1 and isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        raise TypeError(f"write np.{name}(...) for all the elements of an array with several axes")
    return work.result(_fold(name, grid.items)) if name in _FOLDS else None
