"""The source of a user's function, and only if it is what the function was compiled from."""

import ast
import linecache
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import finalize

from ..kernels.monitor import is_library

_by_identity: dict[int, ast.FunctionDef] = {}  # of the code that has been given sites


class Module(NamedTuple):
    """A file as it is now. Code objects are equal if their instructions, names and lines are."""

    tree: ast.Module
    code: CodeType
    definitions: dict[CodeType, ast.FunctionDef]


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from codes_in(constant)


def _as_def(function: ast.Lambda) -> ast.FunctionDef:
    (definition,) = ast.parse("def anonymous(): pass").body
    assert isinstance(definition, ast.FunctionDef)
    definition.body = [ast.copy_location(ast.Return(function.body), function.body)]
    return definition


def _definitions(tree: ast.AST, code: CodeType) -> Iterator[tuple[CodeType, ast.FunctionDef]]:
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    places = [
        ("<lambda>", node.lineno)
        if isinstance(node, ast.Lambda)
        else (node.name, min([node.lineno, *[part.lineno for part in node.decorator_list]]))
        for node in nodes
    ]
    counts = Counter(places)
    by_place = {place: node for place, node in zip(places, nodes) if counts[place] == 1}
    for part in codes_in(code):
        if (node := by_place.get((part.co_name, part.co_firstlineno))) is not None:
            yield part, _as_def(node) if isinstance(node, ast.Lambda) else node


def enter(tree: ast.AST, code: CodeType) -> None:
    """This code has been compiled from this tree."""
    for part, node in _definitions(tree, code):
        _by_identity[id(part)] = node
        finalize(part, _by_identity.pop, id(part), None)


def is_users(value: Any) -> bool:
    return type(value) is FunctionType and not is_library(value.__code__.co_filename)


def definition(function: FunctionType) -> ast.FunctionDef | None:
    code = function.__code__
    if id(code) in _by_identity:
        return _by_identity[id(code)]
    module = plain_module(text_of(function), code.co_filename)
    return None if module is None else module.definitions.get(code)


def text_of(function: FunctionType) -> str:
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


@lru_cache(maxsize=64)
def plain_module(text: str, file: str) -> Module | None:
    """A file that has changed since its import may not even be Python."""
    try:
        with warnings.catch_warnings(action="ignore"):  # its import has given them
            tree = ast.parse(text, file)
            code = compile(tree, file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    return Module(tree, code, dict(_definitions(tree, code)))
