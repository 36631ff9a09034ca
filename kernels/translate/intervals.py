"""The least and the greatest value of an integer, where the text alone shows them."""

from __future__ import annotations

import ast
import operator
from typing import TYPE_CHECKING

import numpy

from ..language import SmallType, TupleType
from .outside import Table
from .values import last_name

if TYPE_CHECKING:
    from .expressions import Expressions

Interval = tuple[int, int]  # both ends are included

_MONOTONIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv}
_ANY = (-(2**63), 2**63 - 1)


def constant(expressions: Expressions, node: ast.expr) -> int | None:
    low, high = interval(expressions, node)
    return low if low == high else None


def counter(expressions: Expressions, bounds: list[ast.expr]) -> Interval:
    """Of a loop over `range(*bounds)`."""
    ends = [interval(expressions, bound) for bound in bounds]
    start, stop, step = [(0, 0), *ends, (1, 1)] if len(ends) == 1 else [*ends, (1, 1)][:3]
    return (start[0], stop[1] - 1) if step[0] > 0 else (stop[0] + 1, start[1]) if step[1] < 0 else _ANY


def interval(expressions: Expressions, node: ast.expr) -> Interval:
    low, high = _ends(expressions, node) or _ANY
    return (low, high) if _ANY[0] <= low and high <= _ANY[1] else _ANY


def _ends(expressions: Expressions, node: ast.expr) -> Interval | None:
    match node:
        case ast.Constant(value=int(number)):
            return int(number), int(number)
        case ast.Name(id=name) if name in expressions.variables:
            return expressions.intervals.get(name)
        case ast.Name() | ast.Attribute() if isinstance(number := expressions.outside(node), int | numpy.integer):
            return int(number), int(number)
        case ast.UnaryOp(ast.USub(), operand):
            return _ends(expressions, ast.BinOp(ast.Constant(0), ast.Sub(), operand))
        case ast.BinOp(left, sign, right):
            return _arithmetic(sign, interval(expressions, left), interval(expressions, right))
        case ast.IfExp(_, body, orelse):
            lows, highs = zip(interval(expressions, body), interval(expressions, orelse))
            return min(lows), max(highs)
        case ast.Call(function, [_, _, *_] as arguments) if last_name(function) in ("min", "max"):
            choose = min if last_name(function) == "min" else max
            lows, highs = zip(*(interval(expressions, argument) for argument in arguments))
            return None if expressions.outside(function) else (choose(lows), choose(highs))
        case ast.Call(ast.Name("len"), [array]):
            return _extent(expressions, array, 0)
        case ast.Subscript(ast.Attribute(array, "shape"), ast.Constant(value=int(axis))):
            return _extent(expressions, array, axis)
        case ast.Subscript():
            while isinstance(node, ast.Subscript):
                node = node.value
            table = expressions.outside(node)
            if isinstance(table, Table) and all(type(item) in (int, numpy.int64) for item in table.items):
                return int(min(table.items)), int(max(table.items))
    return None


def _arithmetic(sign: ast.operator, left: Interval, right: Interval) -> Interval | None:
    if isinstance(sign, ast.Mod | ast.FloorDiv) and right[0] <= 0:
        return None
    if isinstance(sign, ast.Mod):
        return (left[0] % right[0],) * 2 if left[0] == left[1] and right[0] == right[1] else (0, right[1] - 1)
    if isinstance(sign, ast.BitAnd) and right[0] >= 0:
        return 0, right[1]
    if type(sign) not in _MONOTONIC or _ANY in (left, right):
        return None
    ends = [_MONOTONIC[type(sign)](a, b) for a in left for b in right]
    return (min(ends), max(ends)) if max(map(abs, ends)) < 2**31 else None


def may_wrap(expressions: Expressions, node: ast.expr) -> bool:
    """Whether it adds or multiplies integers so narrow that its interval may not hold."""
    steps = (part for part in ast.walk(node) if isinstance(part, ast.BinOp | ast.UnaryOp))
    kinds = (expressions.value(step).type for step in steps if not isinstance(step.op, ast.Mod | ast.BitAnd | ast.Not))
    return any(
        isinstance(kind, numpy.dtype) and kind.kind in "iu" and kind.str[1:] not in ("i4", "i8") for kind in kinds
    )


def _extent(expressions: Expressions, array: ast.expr, axis: int) -> Interval | None:
    kind = expressions.value(array).type
    shape = kind.shape if isinstance(kind, SmallType) else (len(kind.dtypes),) if isinstance(kind, TupleType) else ()
    return (shape[axis], shape[axis]) if axis < len(shape) else None
