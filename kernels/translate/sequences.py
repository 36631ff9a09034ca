"""Loops over the elements of tuples and arrays, rewritten as loops over a range."""

import ast

from .expressions import Expressions
from .grids import SEQUENCES
from .paths import stored_names


def as_range_loop(expressions: Expressions, loop: ast.For) -> list[ast.stmt]:
    """`for w in weights`, also through `enumerate` and `zip`."""
    turn, before, lengths = f"#{expressions.unit.temporary()}", list[ast.stmt](), list[ast.expr]()

    def current(source: ast.expr) -> ast.expr:
        match source:
            case ast.Call(ast.Name("enumerate"), [inner], []):
                return ast.Tuple([ast.Name(turn, ast.Load()), current(inner)], ast.Load())
            case ast.Call(ast.Name("zip"), [_, *_] as sources, []):
                return ast.Tuple(list(map(current, sources)), ast.Load())
        if not isinstance(expressions.value(source).type, SEQUENCES):
            raise TypeError("a loop in a workunit runs over a range, a tuple, a list or an array")
        if not isinstance(source, ast.Name) or source.id in stored_names(loop):
            name = f"#{expressions.unit.temporary()}"
            before.append(ast.Assign([ast.Name(name, ast.Store())], source))
            source = ast.Name(name, ast.Load())
        lengths.append(ast.Call(ast.Name("len", ast.Load()), [source], []))
        return ast.Subscript(source, ast.Name(turn, ast.Load()), ast.Load())

    first = ast.Assign([loop.target], current(loop.iter))
    count = lengths[0] if len(lengths) == 1 else ast.Call(ast.Name("min", ast.Load()), lengths, [])
    turns = ast.Call(ast.Name("range", ast.Load()), [count], [])
    statements = [*before, ast.For(ast.Name(turn, ast.Store()), turns, [first, *loop.body], [])]
    return [ast.fix_missing_locations(ast.copy_location(statement, loop)) for statement in statements]
