"""Compiles the user's code with a site in the head of each loop. Nothing else changes, not even a line number.

    for i in range(n): ...        for i in SITE.over(range(n)): ...
    while test: ...               for () in SITE.turns():
                                      if not test: break
                                      ...

After the loop, its site is asked whether a turn has left the function. A site is a constant of the code, so it needs no
name in the user's module.
"""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .._core.fusing.cells import in_cell
from . import definitions, syntax
from .account import is_alone
from .sites import Site, SiteByCaller
from .syntax import placed

_MARK = "\0granum's loop "
_WALKS = ("enumerate", "zip", "reversed")
_PAUSES = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)
_numba_is_named = False  # by one of the program's files so far


def _uses_numba(tree: ast.AST) -> bool:
    """It compiles functions from their bytecode, whichever file they are in, and would stumble over a site."""
    global _numba_is_named
    for node in syntax.walk([tree], (ast.expr,)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            _numba_is_named |= any(name.partition(".")[0] == "numba" for name in names)
    return _numba_is_named or "numba" in sys.modules


class _Hooks(syntax.Rewriter):
    def __init__(self, file: str, in_functions: bool) -> None:
        self._file, self._in_functions = file, in_functions
        self.sites: dict[str, Site] = {}
        self._in_class = False

    def _scope(self, node: ast.AST, in_class: bool) -> ast.AST:
        outer, self._in_class = self._in_class, in_class
        node = self.copied(node)
        self._in_class = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return self._scope(node, True)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        """Reading a frame's variables from outside would disturb a function that does so itself."""
        return self._scope(node, False) if self._in_functions and not syntax.look_at_frame(node.body) else node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_For(self, original: syntax.Loop) -> Any:
        node = self.copied(original)
        pauses = any(isinstance(part, _PAUSES) for part in syntax.walk([original]))
        once = isinstance(node, ast.For) and isinstance(node.target, ast.Tuple) and not node.target.elts
        if self._in_class or pauses or once or (isinstance(node, ast.While) and node.orelse):
            return node
        mark = f"{_MARK}{len(self.sites)}"
        self.sites[mark] = (Site if is_alone() else SiteByCaller)(original, self._file, _compile_rest)

        def ask(method: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
            return placed(ast.Call(ast.Attribute(ast.Constant(mark), method, ast.Load()), [*arguments], []), place)

        def unbegun(walked: ast.expr) -> ast.expr:
            match walked:
                case ast.Call(ast.Name(name) as function, arguments, []) if name in _WALKS:
                    return ask("call", walked, function, *map(unbegun, arguments))
            return walked

        if isinstance(node, ast.For):
            node.iter = ask("over", node.iter, unbegun(node.iter))
        else:
            test = placed(ast.If(node.test, [ast.Pass()], [ast.Break()]), node.test)
            node = placed(ast.For(ast.Tuple([], ast.Store()), ask("turns", node.test), [test, *node.body], []), node)
        endings = ast.Attribute(ast.Constant(mark), "endings", ast.Load())
        leave = ast.Return(ask("result", node)) if syntax.returns(original) else ast.Pass()
        leaving = placed(ast.If(ast.BoolOp(ast.And(), [endings, ask("returned", node)]), [leave], []), node)
        if node.orelse:  # the loop has not run out, so its else must not run
            node.orelse.insert(0, leaving)
            return node
        return [node, leaving]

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
    return _compiled(tree, file, not _uses_numba(tree), translate)


def _compiled(tree: Any, file: str, in_functions: bool, translate: Callable[[Any], CodeType] | None = None) -> CodeType:
    hooks = _Hooks(file, in_functions)
    try:
        changed = hooks.visit(tree)
    except RecursionError:  # hundreds of `elif`s
        changed = tree
    plain = translate(changed) if translate else compile(changed, file, "exec", dont_inherit=True)
    definitions.enter(tree, code := _with_sites(plain, hooks.sites))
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
    for code in definitions.codes_in(_compiled(tree, file, True)):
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


def _twin(function: FunctionType) -> CodeType:
    code = function.__code__
    return _twins(definitions.text_of(function), code.co_filename).get(code, code) if syntax.has_loops(code) else code


def _give_sites(function: Any, arguments: tuple[Any, ...], seen: set[Any]) -> None:
    if type(function) is MethodType:
        function, arguments = function.__func__, (function.__self__, *arguments)
    if type(function) in (staticmethod, classmethod):
        function = function.__func__
    function = inspect.unwrap(function) if type(function) is FunctionType else function
    if not definitions.is_users(function) or function in seen:
        return
    seen.add(function)
    function.__code__ = _twin(function)
    for value in _within_reach(function, arguments):
        _give_sites(value, arguments, seen)


def give_sites(function: Any, arguments: tuple[Any, ...]) -> Any:
    """To a user's function and to those that it calls. Returns what is to be called in its place.

    They keep their identity, and their meaning for any caller. But Numba may be given them too, and then only a copy of
    the first gets sites.
    """
    if "numba" not in sys.modules:
        _give_sites(function, arguments, set())
    elif definitions.is_users(function):
        copy = FunctionType(_twin(function), function.__globals__, None, function.__defaults__, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy
    return function
