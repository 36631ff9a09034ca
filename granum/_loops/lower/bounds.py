"""Checks of indices, made once before a loop and not in each turn, so that the compiler can vectorise it."""

import ast
from functools import lru_cache
from typing import NamedTuple

import numpy

from .. import syntax
from . import indexing
from .expressions import Expressions
from .flow import Scope
from .values import Array, Code, Held, Number, Unsupported
from .writer import Cause, Writer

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


def _is_shift(node: ast.expr) -> bool:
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


class IndexChecks:
    """Guesses that indices are not negative, except on the `doubted` lines, and checks them at both ends of a loop."""

    def __init__(self, writer: Writer, expressions: Expressions, doubted: set[int] | None) -> None:
        self._writer, self._expressions = writer, expressions
        self._doubted = None if doubted is None else set(doubted)

    def trusts(self, line: int) -> bool:
        return self._doubted is not None and line not in self._doubted

    def write(self, loop: ast.For, scope: Scope, variable: str, ends: list[Number]) -> None:
        """`ends` are the first and the last value of the loop's `variable`."""
        writer, checked = self._writer, dict[tuple[str, Code], bool]()
        for access in linear_accesses(loop):
            if not (self.trusts(loop.lineno) and self.trusts(access.position.lineno)):
                continue
            before, mark, lines = scope.variables, writer.mark(), writer.later()
            try:
                with writer.into(lines):
                    array = self._expressions.value(access.array)
                    if not isinstance(array, Array) or access.axis >= len(array.shape):
                        continue
                    key = ast.dump(access.position), array.shape[access.axis]
                    if key not in checked:
                        places = []
                        for end in ends:
                            scope.variables = before | {variable: Held(end)}
                            places.append(self._expressions.number(access.position))
                        checked[key] = self._check_ends(places, key[1], access.position)
                if checked[key]:
                    self._expressions.proven[access.position] = key[1]
            except Unsupported:
                lines.clear()
                writer.back_to(mark)
            finally:
                scope.variables = before

    def _check_ends(self, places: list[Number], extent: Code, position: ast.expr) -> bool:
        """Unless the index is likely to count from the end, or could wrap around between the ends."""
        exact = [(int,), (numpy.int64,)] if _is_shift(position) else [(int,)]
        if any(place.kinds not in exact or indexing.wraps(place) for place in places):
            return False
        if any((self._writer.sample(place.code) or 0) < 0 for place in places):
            if self._doubted is not None:
                self._doubted.add(position.lineno)
            return False
        for code in dict.fromkeys(place.code for place in places):
            self._writer.check(f"pk.uint64({code}) >= pk.uint64({extent})", Cause.GUESS)
        return True
