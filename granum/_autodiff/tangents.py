"""The derivative of a user's scalar function by one of its parameters, as another such function.

Beside each variable that depends on the parameter runs its tangent, through the same branches and loops.
"""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import replace
from types import ModuleType
from typing import Any

from ..kernels.errors import GradientError
from ..kernels.operations import TABLE, Operator
from ..kernels.translate import Source
from ..kernels.translate.annotations import scalar_type
from ..kernels.translate.expressions import OPERATORS, SYNONYMS, is_library_function
from ..kernels.translate.values import last_name
from .partials import PARTIALS, slope_of
from .points import Algebra

_OTHER_NAMES = {"lgamma": "gammaln", "tgamma": "gamma", "cyl_bessel_j0": "j0", "cyl_bessel_j1": "j1"}
_LINEAR = ("add", "subtract", "negative", "positive", "where")
Tangent = ast.expr | None  # None stands for zero


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    """No name of the user's can hide this one."""
    return ast.Call(ast.Attribute(ast.Name("the table", ast.Load()), name, ast.Load()), list(arguments), [])


def _calls(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) == name


def _or_zero(tangent: Tangent) -> ast.expr:
    return ast.Constant(0.0) if tangent is None else tangent


def _beside(name: str) -> ast.Name:
    return ast.Name(f"tangent of {name}", ast.Load())


class _Text(Algebra):
    def __init__(self, node: ast.expr, namespace: dict[str, Any]) -> None:
        self.node, self._namespace = node, namespace

    def operate(self, name: str, inputs: tuple[Any, ...]) -> _Text:
        nodes = [value.node if type(value) is _Text else ast.Constant(value) for value in inputs]
        return _Text(_call(name, *nodes), self._namespace)

    def through(self, function: Any) -> _Text:
        self._namespace[name := f"function {function.__name__}"] = function
        return _Text(ast.Call(ast.Name(name, ast.Load()), [self.node], []), self._namespace)


class _Deriver:
    """`varying` has the names that have a tangent."""

    def __init__(self, source: Source, varying: Collection[str]) -> None:
        self._source, self._tree = source, source.parse()
        self.namespace, self.varying = dict(source.namespace), set(varying)
        self._whole = {
            target.id if isinstance(target, ast.Name) else target.arg
            for node in ast.walk(self._tree)
            if isinstance(node, ast.AnnAssign | ast.arg)
            and isinstance(target := getattr(node, "target", node), ast.Name | ast.arg)
            and node.annotation is not None
            and getattr(scalar_type(node.annotation), "kind", "f") in "iub"
        }
        self._helpers: dict[tuple[Any, ...], ast.Name] = {}

    def _refusal(self, node: ast.AST, what: str) -> GradientError:
        text = f"Granum cannot differentiate {what} in an elementwise function: give it a rule with granum.custom_vjp"
        return GradientError(str(self._source.error(node, text)))

    def derived(self, first: list[ast.stmt], parameters: list[str]) -> Source:
        for node in ast.walk(self._tree):
            if isinstance(getattr(node, "value", None), complex) or last_name(node).startswith(("complex", "make_")):  # type: ignore[arg-type]
                raise self._refusal(node, "complex numbers")
            if isinstance(node, ast.NamedExpr):
                raise self._refusal(node, "an assignment within an expression")
        count = -1
        while count < len(self.varying):  # a loop may carry a dependence back to an earlier line
            count, body = len(self.varying), self._block(self._tree.body)
        own = {argument.arg for argument in self._tree.args.posonlyargs + self._tree.args.args}
        given = {target.id for node in first for target in node.targets} | {_beside(name).id for name in parameters}  # type: ignore[attr-defined]
        zeroed = [_beside(name) for name in sorted(self.varying & own) if _beside(name).id not in given]
        self._tree.body = [*first, *[ast.Assign([name], ast.Constant(0.0)) for name in zeroed], *body]
        self._tree.args.args += [ast.arg(_beside(name).id) for name in parameters]
        self._tree.returns = None
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Assign | ast.For):
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    for name in target.elts if isinstance(target, ast.Tuple) else [target]:
                        name.ctx = ast.Store()  # type: ignore[attr-defined]
        return replace(self._source, tree=ast.fix_missing_locations(self._tree), namespace=self.namespace)

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [ast.copy_location(new, old) for old in statements for new in self._statement(old)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Assign(targets=targets, value=value):
                return [*self._assigned(targets, value), node]
            case ast.AnnAssign(target=target, value=value):
                return [*([] if value is None else self._assigned([target], value)), node]
            case ast.AugAssign(target=target, op=op, value=value):
                return [*self._assigned([target], ast.copy_location(ast.BinOp(target, op, value), node)), node]
            case ast.If() | ast.While():
                return [type(node)(node.test, self._block(node.body), self._block(node.orelse))]
            case ast.For(target=target, iter=values) if _calls(values, "range") or not self._varies(values):
                body = [*self._assigned([target], ast.Constant(0)), *self._block(node.body)]
                return [ast.For(target, node.iter, body, self._block(node.orelse))]
            case ast.Return(value=ast.expr() as value):
                return [ast.Return(self._of_all(value))]
            case ast.Expr(value=value) if _calls(value, "printf") or not self._varies(value):
                return [node]
            case ast.Break() | ast.Continue() | ast.Pass():
                return [node]
        raise self._refusal(node, "this statement")

    def _assigned(self, targets: list[ast.expr], value: ast.expr) -> list[ast.stmt]:
        """The tangents are set first, from the old values."""
        places = [place for target in targets for place in (target.elts if isinstance(target, ast.Tuple) else [target])]
        names = [place.id for place in places if isinstance(place, ast.Name)]
        if self._tangent(value) is not None:
            if len(names) < len(places):
                raise self._refusal(value, "a store into a list")
            self.varying.update(names)
        if self.varying.isdisjoint(names):
            return []
        if len(names) < len(places):
            raise self._refusal(value, "a store into a list")
        self.varying.update(names)
        besides: list[ast.expr] = [
            ast.Tuple([_beside(last_name(name)) for name in target.elts], ast.Load())
            if isinstance(target, ast.Tuple)
            else _beside(last_name(target))
            for target in targets
        ]
        return [ast.Assign(besides, self._of_all(value))]

    def _of_all(self, node: ast.expr) -> ast.expr:
        """With an item for each one of a tuple, also where all are zero."""
        if isinstance(node, ast.Tuple):
            return ast.Tuple([self._of_all(item) for item in node.elts], ast.Load())
        if isinstance(node, ast.Call) and (helper := self._helper(node)) is not None:
            return self._of_helper(node, helper)
        if isinstance(node, ast.Call) and _calls(node, "divmod"):
            rest = self._of_operation(node, "remainder", node.args)
            return ast.Tuple([ast.Constant(0.0), _or_zero(rest)], ast.Load())
        return _or_zero(self._tangent(node))

    def _varies(self, node: ast.expr) -> bool:
        return any([isinstance(part, ast.Name) and part.id in self.varying for part in ast.walk(node)])

    def _tangent(self, node: ast.expr) -> Tangent:
        if not self._varies(node):
            return None
        match node:
            case ast.Name(id=name):
                return None if name in self._whole else _beside(name)
            case ast.Compare() | ast.UnaryOp(op=ast.Not()):
                return None
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self._of_operation(node, OPERATORS[type(op)], [left, right])
            case ast.UnaryOp(op, operand):
                return self._of_operation(node, OPERATORS[type(op)], [operand])
            case ast.IfExp(test, body, orelse):
                return ast.IfExp(test, _or_zero(self._tangent(body)), _or_zero(self._tangent(orelse)))
            case ast.Tuple():
                return self._of_all(node)
            case ast.Call(func=function, keywords=[]) if not self._varies(function):
                return self._of_call(node)
            case ast.BoolOp(values=values) if all([self._tangent(value) is None for value in values]):
                return None
            case ast.Subscript(value=value) if self._tangent(value) is None:
                return None
        raise self._refusal(node, ast.unparse(node))

    def _global(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            module = self._global(node.value)
            return vars(module).get(node.attr) if isinstance(module, ModuleType) else None
        return self.namespace.get(node.id) if isinstance(node, ast.Name) else None

    def _helper(self, node: ast.Call) -> Any:
        """The function that a call names, if its derivative is to come from its source."""
        found = self._global(node.func)
        helper = getattr(found, "scalar_function", found)
        is_special = type(found).__name__ == "SpecialFunction"
        is_text = hasattr(helper, "__code__") and not is_special and not is_library_function(helper, node.func)
        return helper if is_text else None

    def _of_call(self, node: ast.Call) -> Tangent:
        name, arguments = last_name(node.func).rpartition(".")[2], node.args
        if self._helper(node) is not None or name == "divmod":
            return self._of_all(node)
        if type(special := self._global(node.func)).__name__ == "SpecialFunction":
            return self._of_operation(node, special.__name__, arguments)
        if name == "weak" or (name != "real" and (dtype := scalar_type(node.func)) is not None):
            return self._tangent(arguments[0]) if name == "weak" or dtype.kind == "f" else None  # type: ignore[union-attr]
        if name in ("min", "max") and len(arguments) > 2:
            arguments = [ast.Call(node.func, arguments[:-1], []), arguments[-1]]
        return self._of_operation(node, _OTHER_NAMES.get(name) or SYNONYMS.get(name, name), arguments)

    def _of_helper(self, node: ast.Call, helper: Any) -> ast.expr:
        tangents = {k: tangent for k, value in enumerate(node.args) if (tangent := self._tangent(value)) is not None}
        if (key := (helper, *tangents)) not in self._helpers:
            source, name = Source.of(helper), f"derivative {len(self._helpers)}"
            parameters = [_parameters(source)[place] for place in tangents]
            self.namespace[name] = _Deriver(source, parameters).derived([], parameters).as_function("derivative")
            self._helpers[key] = ast.Name(name, ast.Load())
        return ast.Call(self._helpers[key], [*node.args, *tangents.values()], [])

    def _of_operation(self, node: ast.expr, name: str, operands: list[ast.expr]) -> Tangent:
        """For real numbers, the rule that gives a cotangent gives a tangent too."""
        if name not in PARTIALS:
            if name in TABLE:  # its result is whole, or a truth
                return None
            raise self._refusal(node, ast.unparse(node))
        values, total = [_Text(each, self.namespace) for each in (*operands, node)], None
        for place, (function, operand) in enumerate(zip(PARTIALS[name], operands)):
            if function is not None and (tangent := self._tangent(operand)) is not None:
                given = [values[needed] for needed in slope_of(place, function).places]
                term = function(_Text(tangent, self.namespace), *given).node
                if name not in _LINEAR and name not in ("multiply", "square"):
                    term = ast.IfExp(_call("equal", tangent, ast.Constant(0)), ast.Constant(0.0), term)
                total = term if total is None else _call("add", total, term)
        return total


def _parameters(source: Source) -> list[str]:
    arguments = source.parse().args
    return [argument.arg for argument in arguments.posonlyargs + arguments.args]


def derivative(operator: Operator, place: int, source: Source) -> Source:
    """By the parameter at `place`."""
    if any([dtype.kind == "c" for dtype in (*operator.inputs, operator.output)]):
        raise GradientError(
            "Granum cannot differentiate an elementwise function of complex numbers: give it a rule with "
            "granum.custom_vjp"
        )
    name = _parameters(source)[place]
    return _Deriver(source, [name]).derived([ast.Assign([_beside(name)], ast.Constant(1.0))], [])
