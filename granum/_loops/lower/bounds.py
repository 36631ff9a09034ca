"""Checks of indices, made once before a loop and not in each turn, so that the compiler can vectorise it."""

import ast
from functools import lru_cache
from typing import NamedTuple

from .. import syntax

_CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.If, ast.For, ast.While)


class Access(NamedTuple):
    array: ast.expr
    axis: int
    position: ast.expr


def _degree(node: ast.expr, variable: str, changing: set[str]) -> int:
    """As a polynomial in the loop's variable: 2 stands for anything that is not linear."""
    match node:
        case ast.Constant(int()):
            return 0
        case ast.Name(name):
            return 2 if name in changing else int(name == variable)
        case ast.Attribute(owner):
            return 2 * bool(_degree(owner, variable, changing))
        case ast.UnaryOp(ast.USub(), operand):
            return _degree(operand, variable, changing)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as operator, right):
            degrees = _degree(left, variable, changing), _degree(right, variable, changing)
            return min(sum(degrees), 2) if isinstance(operator, ast.Mult) else max(degrees)
    return 2


def is_shift(node: ast.expr) -> bool:
    match node:
        case ast.Name() | ast.BinOp(ast.Name(), ast.Add() | ast.Sub(), ast.Name() | ast.Constant()):
            return True
    return False


@lru_cache(maxsize=64)
def linear_accesses(loop: ast.For) -> list[Access]:
    """Those that every turn makes, in an array that stays, at an index that is linear in the loop's variable."""
    changing = syntax.assigned(loop.body)
    leaves = any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in syntax.walk(loop.body))
    if leaves or not isinstance(loop.target, ast.Name):
        return []
    found = []
    tests = [statement.test for statement in loop.body if isinstance(statement, ast.If)]
    for node in syntax.walk([*loop.body, *tests], _CONDITIONAL):
        if isinstance(node, ast.Subscript) and not _degree(node.value, loop.target.id, changing):
            for axis, index in enumerate(node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]):
                if _degree(index, loop.target.id, changing) <= 1:
                    found.append(Access(node.value, axis, index))
    return found
