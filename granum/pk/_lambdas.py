"""A lambda as a workunit. Its value is the new total of a reduction, or the work item's element of an array."""

import ast
from dataclasses import replace
from functools import lru_cache

from ..kernels.translate import Frozen

RESULT = "@result"  # the parameter for that array


@lru_cache(maxsize=1024)
def as_statement(workunit: Frozen, pattern: str, rank: int, stores: bool) -> Frozen:
    definition = workunit.source.parse()
    (ending,), parameters = definition.body, definition.args.args
    assert isinstance(ending, ast.Return) and ending.value is not None
    names: list[ast.expr] = [ast.Name(parameter.arg, ast.Load()) for parameter in parameters]
    statement: ast.stmt = ast.Expr(ending.value)
    if stores:
        element = ast.Subscript(ast.Name(RESULT, ast.Load()), ast.Tuple(names[:rank], ast.Load()), ast.Store())
        statement = ast.Assign([element], ending.value)
        parameters.insert(len(parameters) - len(workunit.source.lifted), ast.arg(RESULT))
    elif pattern != "for" and len(parameters) > max(rank, 1):
        statement = ast.Assign([ast.Name(parameters[max(rank, 1)].arg, ast.Store())], ending.value)
    definition.body = [ast.fix_missing_locations(ast.copy_location(statement, ending))]
    return Frozen("anonymous", workunit.__code__, replace(workunit.source, tree=definition))
