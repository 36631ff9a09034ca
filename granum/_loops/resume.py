"""Has Python finish a turn that the compiled nest has left halfway, on the program's own variables and lines."""

import ast
from collections.abc import Mapping, Sequence
from copy import copy
from types import CodeType
from typing import Any, NamedTuple

from . import walks
from .frames import Variables
from .lower.flow import RESULT
from .lower.statements import walk_name
from .lower.writer import Step
from .syntax import Rewriter, placed

_GOES_ON, _RETURNED = " goes on", " returned"


class Returned(BaseException):
    """Stands for `return`, which only a function could run."""


class Ending(NamedTuple):
    """How a turn has ended: with the loop going on, with a `break`, or with the function's `result`."""

    goes_on: bool
    returns: bool = False
    result: Any = None
    error: StopIteration | None = None  # which, coming from a site, would pass for the end of the loop


class _WithHidden(Variables):
    """Names with a space in front belong to the generated code."""

    def __init__(self, variables: Variables, hidden: dict[str, Any]) -> None:
        self._variables, self._hidden = variables, hidden
        self.globals, self.builtins, self.code, self.shared = (
            variables.globals,
            variables.builtins,
            variables.code,
            variables.shared,
        )

    def values_of(self, names: list[str]) -> list[Any]:
        return [self._hidden.get(name, value) for name, value in zip(names, self._variables.values_of(names))]

    def assign(self, values: Mapping[str, Any]) -> None:
        self._hidden.update({name: value for name, value in values.items() if is_hidden(name)})
        self._variables.assign({name: value for name, value in values.items() if not is_hidden(name)})


def is_hidden(name: str) -> bool:
    return name.startswith(" ")


class _OutsideFunction(Rewriter):
    """Has a function's statements mean the same under `exec`."""

    def visit_Return(self, node: ast.Return) -> ast.AST:
        call = ast.Call(ast.Name(_RETURNED, ast.Load()), [node.value or ast.Constant(None)], [])
        return placed(ast.Raise(call, None), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return placed(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)


def _once(body: list[ast.stmt], afterwards: list[ast.stmt], loop: ast.stmt) -> ast.stmt:
    """The rest of a turn. A `break` in it skips what comes `afterwards`, and a `continue` leads there."""
    one_turn = ast.Tuple([ast.Tuple([], ast.Load())], ast.Load())
    return placed(ast.For(ast.Tuple([], ast.Store()), one_turn, body or [ast.Pass()], afterwards), loop)


def rest_of(steps: Sequence[Step], outermost: bool, after_call: bool) -> ast.Module:
    """What remains of one function. If `outermost`, it begins in the compiled loop, of which one turn remains."""
    rest: list[ast.stmt] = []
    for depth in reversed(range(len(steps))):
        statements, position, loop = steps[depth]
        own = statements[max(position, 0) + (depth < len(steps) - 1) :]
        if after_call and depth == len(steps) - 1:
            own[0] = copy(own[0])
            own[0].value = placed(ast.Name(RESULT, ast.Load()), own[0])  # type: ignore[attr-defined]
        rest = rest + own
        if loop is None:
            continue
        remaining: ast.stmt = copy(loop)
        if outermost and not depth:
            remaining = placed(ast.Assign([ast.Name(_GOES_ON, ast.Store())], ast.Constant(True)), loop)
        elif isinstance(remaining, ast.For):
            remaining.iter = placed(ast.Name(walk_name(remaining), ast.Load()), remaining.iter)
        rest = [remaining if position < 0 else _once(rest, [remaining], loop)]
    return _OutsideFunction().copied(ast.Module(rest, []))


def run(code: CodeType, steps: Sequence[Step], variables: Variables, hidden: dict[str, Any]) -> Ending:
    """`hidden` has what each inner loop walks over, with its turn, and perhaps the result of a call."""
    for _, position, loop in steps:
        if isinstance(loop, ast.For) and (name := walk_name(loop)) in hidden:
            walked, turn = hidden[name]
            hidden[name] = walks.rest(walked, turn + (position >= 0))
    hidden |= {_GOES_ON: False, _RETURNED: Returned}
    try:
        exec(code, variables.globals, _WithHidden(variables, hidden))
    except Returned as returned:
        return Ending(False, True, returned.args[0])
    return Ending(hidden[_GOES_ON])
