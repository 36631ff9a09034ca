"""What a loop's text tells before it runs."""

import ast
from collections.abc import Iterable, Iterator
from copy import copy
from dis import opname
from functools import lru_cache
from types import CodeType
from typing import Any, TypeVar

Loop = ast.For | ast.While
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign)
_CALL_WEIGHT = 3
_USUAL_TURNS = 200
# Python could not finish a turn with one of these outside the loop's own frame.
_BOUND_TO_FRAME = (*_SCOPES, *_COMPREHENSIONS, ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)
_NEVER_COMPILED = (ast.Try, ast.TryStar, ast.With, ast.Match, ast.Delete, ast.NamedExpr)
_DECLARATIONS = (ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal)
_LOOK_AT_FRAME = ("locals", "vars", "eval", "exec", "dir")
Node = TypeVar("Node", bound=ast.AST)


class Rewriter:
    """Like `ast.NodeTransformer`, but it changes copies, and never goes into expressions, which may be very deep."""

    def visit(self, node: ast.AST) -> Any:
        return getattr(self, f"visit_{type(node).__name__}", self.copied)(node)

    def copied(self, node: Node) -> Node:
        """With the statements in it visited. Each of them may turn into a list of several."""
        node = copy(node)
        for field, parts in ast.iter_fields(node):
            if field in ("body", "orelse", "finalbody", "handlers", "cases") and isinstance(parts, list):
                visited = [new if isinstance(new, list) else [new] for new in map(self.visit, parts)]
                setattr(node, field, [part for new in visited for part in new])
        return node


def placed(node: Node, like: ast.AST) -> Node:
    """New nodes get the place of `like` in the source."""
    if not hasattr(node, "col_offset"):
        for child in ast.iter_child_nodes(ast.copy_location(node, like)):
            placed(child, like)
    return node


def walk(nodes: Iterable[ast.AST], skipped: tuple[type, ...] = _SCOPES) -> Iterator[ast.AST]:
    """These nodes and all below them, but nothing inside the `skipped` kinds."""
    waiting = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, (ast.Name, ast.Constant, skipped)):
            waiting += ast.iter_child_nodes(node)


def turn_of(loop: Loop) -> list[ast.AST]:
    """What each turn runs."""
    return [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in walk(nodes) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def read(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in walk(nodes) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


@lru_cache(maxsize=64)
def carried(loop: Loop) -> list[str]:
    """The variables that the loop assigns, and that a turn may read before it has done so."""
    early: set[str] = set()

    def follow(statements: Iterable[ast.AST], known: set[str]) -> set[str]:
        for node in statements:
            if isinstance(node, ast.If):
                early.update(read([node.test]) - known)
                known = follow(node.body, known) & follow(node.orelse, known)
            elif isinstance(node, Loop):
                early.update(read([node.iter] if isinstance(node, ast.For) else []) - known)
                follow(turn_of(node), known)
                follow(node.orelse, known)
            else:
                early.update((read([node]) | (assigned([node]) if isinstance(node, ast.AugAssign) else set())) - known)
                known = known | assigned([node])
        return known

    follow(turn_of(loop), set())
    return sorted(early & assigned(turn_of(loop)))


def weight(nodes: Iterable[ast.AST]) -> int:
    """The operations that Python runs for these nodes, apart from those of inner loops and of called functions."""
    found = walk(nodes, (*_SCOPES, ast.For, ast.While))
    return 1 + sum(_CALL_WEIGHT if isinstance(node, ast.Call) else isinstance(node, _OPERATIONS) for node in found)


def has_inner_loops(loop: Loop) -> bool:
    return any(isinstance(node, Loop) for node in walk(loop.body))


def is_flat(nodes: Iterable[ast.AST]) -> bool:
    """Whether they seem to lead to no loop, not even through a call. A wrong guess only costs time."""
    for node in walk(nodes):
        match node:
            case ast.Call(ast.Attribute(ast.Name("math")) | ast.Name("abs" | "min" | "max" | "int" | "float" | "len")):
                pass
            case ast.Call() | ast.For() | ast.While():
                return False
    return True


def guessed_work(loop: Loop, turns: int) -> int:
    """If each loop inside it had as many turns as it has itself, and a few hundred at least."""
    inner = [node for node in walk(loop.body, (*_SCOPES, ast.For, ast.While)) if isinstance(node, Loop)]
    return turns * (weight(turn_of(loop)) + sum(guessed_work(node, max(turns, _USUAL_TURNS)) for node in inner))


def breaks(loop: Loop) -> bool:
    """Whether a `break` of this very loop stands in it."""
    own = list(walk(loop.body, (*_SCOPES, ast.For, ast.While)))
    otherwise = [statement for node in own if isinstance(node, Loop) for statement in node.orelse]
    return any(isinstance(node, ast.Break) for node in (*own, *walk(otherwise)))


def returns(loop: Loop) -> bool:
    return any(isinstance(node, ast.Return) for node in walk(loop.body))


def obstacle(nodes: Iterable[ast.AST]) -> str:
    """Why these statements cannot be compiled, whatever their values are; or nothing."""
    for node in walk(nodes):
        if isinstance(node, (*_BOUND_TO_FRAME, *_NEVER_COMPILED, *_DECLARATIONS)):
            return f"line {getattr(node, 'lineno', 0)} has a {type(node).__name__}"
        name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
        if name.startswith("__") or name == "super" or (name := _looks_at_frame(node)):
            return f"line {getattr(node, 'lineno', 0)} uses {name}"
    return ""


def _looks_at_frame(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name(name), arguments) if name in _LOOK_AT_FRAME:
            return "" if name in ("vars", "dir") and arguments else name
    return ""


def look_at_frame(nodes: Iterable[ast.AST]) -> bool:
    return any(map(_looks_at_frame, walk(nodes)))


def has_loops(code: CodeType) -> bool:
    """Without its source."""
    inner = any(type(constant) is CodeType and has_loops(constant) for constant in code.co_consts)
    return inner or any("BACKWARD" in opname[operation] for operation in code.co_code[::2])
