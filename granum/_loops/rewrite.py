"""Compiles the user's code with a site in the head of each loop. Nothing else changes, not even a line number.

    for i in range(n): ...        for i in SITE.over(range(n)): ...
    while test: ...               for () in SITE.turns():
                                      if not test: break
                                      ...

A site is a constant of the code, so it needs no name in the user's module.
"""

import ast
import inspect
import pickle
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from . import definitions, syntax
from .frames import in_cell
from .sites import Site

_MARK = "\0granum's loop "
_WALKS = ("enumerate", "zip", "reversed")
_READ_BYTECODE = ("numba", "cython", "taichi")  # they compile functions themselves, and know no sites


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            yield from (name.partition(".")[0] for name in names)


class _Hooks(ast.NodeTransformer):
    """Changes a copy of the tree. `originals` leads from its loops to those that stay as they were written."""

    def __init__(self, originals: dict[ast.AST, ast.AST], file: str) -> None:
        self._originals, self._file = originals, file
        self.sites: dict[str, Site] = {}
        self._in_class = False

    def _scope(self, node: ast.AST, in_class: bool) -> ast.AST:
        outer, self._in_class = self._in_class, in_class
        self.generic_visit(node)
        self._in_class = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return self._scope(node, True)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        """Reading a frame's variables from outside would disturb a function that does so itself."""
        return node if syntax.read(node.body) & (syntax.LOOK_AT_FRAME - {"super"}) else self._scope(node, False)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_For(self, node: syntax.Loop) -> Any:
        original: Any = self._originals[node]
        self.generic_visit(node)
        pauses = any(isinstance(part, ast.Yield | ast.YieldFrom | ast.Await) for part in syntax.walk([original]))
        once = isinstance(node, ast.For) and isinstance(node.target, ast.Tuple) and not node.target.elts
        if self._in_class or pauses or once or (isinstance(node, ast.While) and node.orelse):
            return node
        mark = f"{_MARK}{len(self.sites)}"
        self.sites[mark] = Site(original, self._file, _compile_rest)

        def ask(method: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
            return ast.copy_location(
                ast.Call(ast.Attribute(ast.Constant(mark), method, ast.Load()), [*arguments], []), place
            )  # type: ignore[type-var, return-value]

        def unbegun(walked: ast.expr) -> ast.expr:
            match walked:
                case ast.Call(ast.Name(name) as function, arguments, []) if name in _WALKS:
                    return ask("call", walked, function, *map(unbegun, arguments))
            return walked

        if isinstance(node, ast.For):
            node.iter = ask("over", node.iter, unbegun(node.iter))
        else:
            test = ast.copy_location(ast.If(node.test, [ast.Pass()], [ast.Break()]), node.test)
            loop = ast.For(ast.Tuple([], ast.Store()), ask("turns", node.test), [test, *node.body], [])
            node = ast.copy_location(loop, node)
        if not syntax.returns(original):
            return node
        leaving = ast.If(ask("returned", node), [ast.Return(ask("result", node))], [])
        if node.orelse:  # the loop has not run out, so its else must not run
            node.orelse.insert(0, ast.copy_location(leaving, node))
            return node
        return [node, ast.copy_location(leaving, node)]

    visit_While = visit_For


def _with_sites(code: CodeType, sites: dict[str, Site]) -> CodeType:
    constants = [
        _with_sites(value, sites)
        if type(value) is CodeType
        else sites.get(value, value)
        if type(value) is str
        else value
        for value in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))


def compiled(tree: Any, file: str, translate: Callable[[Any], CodeType] | None = None) -> CodeType:
    """`translate` stands in for Python's `compile`."""
    changed = pickle.loads(pickle.dumps(tree))  # far quicker than `deepcopy`
    hooks = _Hooks(dict(zip(ast.walk(changed), ast.walk(tree))), file)
    if not set(_imports(tree)) & set(_READ_BYTECODE):
        changed = ast.fix_missing_locations(hooks.visit(changed))
    code = _with_sites(
        translate(changed) if translate else compile(changed, file, "exec", dont_inherit=True), hooks.sites
    )
    definitions.enter(tree, code)
    return code


def _compile_rest(tree: ast.Module, like: CodeType) -> CodeType:
    return compiled(tree, like.co_filename).replace(co_name=like.co_name, co_qualname=like.co_qualname)


@lru_cache(maxsize=64)
def _twins(text: str, file: str) -> dict[CodeType, CodeType]:
    """For the code of each function in a file, the same with sites."""
    if (module := definitions.plain_module(text, file)) is None:
        return {}
    tree, plain, _ = module
    by_place: dict[tuple[str, int], list[CodeType]] = {}
    for code in definitions.codes_in(compiled(tree, file)):
        by_place.setdefault((code.co_qualname, code.co_firstlineno), []).append(code)
    pairs = ((code, by_place.get((code.co_qualname, code.co_firstlineno), [])) for code in definitions.codes_in(plain))
    return {code: twins[0] for code, twins in pairs if len(twins) == 1 and twins[0].co_freevars == code.co_freevars}


def _within_reach(function: FunctionType, arguments: tuple[Any, ...]) -> Iterator[Any]:
    """What the function may call, as far as its names tell."""
    names = {name for code in definitions.codes_in(function.__code__) for name in code.co_names}
    found = [*map(function.__globals__.get, names), *map(in_cell, function.__closure__ or ()), *arguments]
    for value in found:
        yield value
        kind = value if isinstance(value, type) else type(value)
        for owner in [value] if kind is ModuleType else kind.__mro__:
            yield from (vars(owner)[name] for name in (*names, "__call__") if name in vars(owner))


def give_sites(function: Any, arguments: tuple[Any, ...] = (), seen: set[Any] | None = None) -> None:
    """To a user's function and to those that it calls. They keep their identity, and their meaning for any caller."""
    seen = set() if seen is None else seen
    if type(function) is MethodType:
        function, arguments = function.__func__, (function.__self__, *arguments)
    if type(function) in (staticmethod, classmethod):
        function = function.__func__
    function = inspect.unwrap(function) if type(function) is FunctionType else function
    if not definitions.is_users(function) or function in seen:
        return
    seen.add(function)
    code = function.__code__
    if syntax.has_loops(code):
        function.__code__ = _twins(definitions.text_of(function), code.co_filename).get(code, code)
    for value in _within_reach(function, arguments):
        give_sites(value, arguments, seen)
