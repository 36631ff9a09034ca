"""Elements and parts of the arrays that a workunit is given."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ..language import ViewType
from . import intervals
from .values import Value, convert

if TYPE_CHECKING:
    from .expressions import Expressions


class ExtentNeeded(Exception):
    """The kernel must be made for one extent of an argument. Its `args` are the parameter and the axis."""


def known_shape(kind: ViewType) -> tuple[int, ...]:
    extents = [extent for extent in kind.extents if extent is not None]
    if len(extents) != kind.rank:
        raise TypeError("the size of this part of an array is not a constant: write a loop over its elements")
    if min(extents) < 0:
        raise ExtentNeeded(kind.origin, ~min(extents))
    return tuple(extents)


def index_site(expressions: Expressions, node: ast.AST) -> int:
    message = f"{ast.unparse(node)} uses the index {{index}}, but this work item may use only {{low}}:{{high}}"
    return expressions.unit.site(expressions.source, node, message)


def element(expressions: Expressions, view: Value, indices: list[str], node: ast.AST) -> Value:
    kind = view.type
    assert isinstance(kind, ViewType)
    if kind.summed:
        raise TypeError(f"{kind.origin} is passed as pk.Sum, so it takes only += and -=, and cannot be read")
    if kind.checked:
        return Value(f"item.element({index_site(expressions, node)}, {view.code}, {', '.join(indices)})", kind.dtype)
    return Value(f"{view.code}({', '.join(indices)})", kind.dtype)


def _position(expressions: Expressions, view: Value, axis: int, item: ast.expr) -> str:
    """A negative constant counts from the end."""
    from_end = isinstance(item, ast.UnaryOp) and re.fullmatch(r"-[1-9]\d*", ast.unparse(item))
    return f"{view.code}.extent[{axis}] + " * bool(from_end) + expressions.index(item)


def deposit(expressions: Expressions, view: Value, items: list[ast.expr], terms: list[Value], node: ast.AST) -> str:
    """`rho[i, j] += x` on a `pk.Sum`. Several terms go along its last axis. deposits.hpp says where they end up."""
    kind = view.type
    assert isinstance(kind, ViewType)
    if len(items) + (len(terms) > 1) != kind.rank:
        raise TypeError(f"{kind.origin} has {kind.rank} axes, and a deposit needs an index for each")
    if len(terms) > 1 and len(terms) != known_shape(replace(kind, rank=1, extents=kind.extents[-1:]))[0]:
        raise TypeError(f"{len(terms)} terms do not fit the last axis of {kind.origin}")
    site, held = index_site(expressions, node), expressions.unit.temporary()
    codes = ", ".join(_position(expressions, view, *pair) for pair in enumerate(items))
    lines = [f"const int64_t {held}[] = {{{codes or 0}}};"]
    for place, term in enumerate(terms):
        indices = [f"{held}[{axis}]" for axis in range(len(items))] + [f"int64_t({place})"] * (len(terms) > 1)
        lines.append(f"{view.code}.add(item, {site}, {convert(term, kind.dtype).code}, {', '.join(indices)});")
    return " ".join(lines)


def subscript(expressions: Expressions, view: Value, items: list[ast.expr], node: ast.Subscript) -> Value:
    """An element, or a part that is a view itself."""
    kind, code, position = view.type, view.code, partial(_position, expressions, view)
    assert isinstance(kind, ViewType)
    if len(items) > kind.rank:
        raise TypeError(f"too many indices in {ast.unparse(node)}: the array has {kind.rank} axes")
    if kind.summed or (len(items) == kind.rank and not any(isinstance(item, ast.Slice) for item in items)):
        return element(expressions, view, [position(*pair) for pair in enumerate(items)], node)
    extents = list(kind.extents or [None] * kind.rank)
    for axis, item in reversed(list(enumerate(items))):
        if not isinstance(item, ast.Slice):
            if kind.checked:
                code = f"item.part<{axis}>({index_site(expressions, node)}, {code}, {position(axis, item)})"
            else:
                code += f".at<{axis}>({position(axis, item)})"
            kind = replace(kind, rank=kind.rank - 1, unit=-1 if kind.unit == axis else kind.unit - (kind.unit > axis))
            if kind.limited is not None:
                kind = replace(kind, limited=kind.limited - (axis < kind.limited))
            del extents[axis]
        elif item.step is not None:
            raise TypeError("a slice of an argument has no step in a workunit")
        elif item.lower or item.upper:
            start, stop = (expressions.index(end) if end else 0 for end in (item.lower, item.upper))
            code += f".slice<{axis}>({start}, {stop or '0x7fffffffffffffffLL'})"
            extents[axis] = _sliced(expressions, extents[axis], item)
    return Value(code, replace(kind, extents=tuple(extents) if kind.extents else ()))


def constant_slice(expressions: Expressions, node: ast.Slice) -> slice | None:
    parts = (node.lower, node.upper, node.step)
    numbers = [part and intervals.constant(expressions, part) for part in parts]
    return slice(*numbers) if numbers.count(None) == parts.count(None) and numbers[2] != 0 else None


def _sliced(expressions: Expressions, extent: int | None, node: ast.Slice) -> int | None:
    if extent is None or (part := constant_slice(expressions, node)) is None:
        return None
    return extent if extent < 0 else len(range(extent)[part])
