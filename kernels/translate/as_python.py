"""Rewrites a function of Python's numbers as one of the workunit language that knows where the two differ.

Python's integers have no limit, its booleans count as integers, and its arithmetic raises where C's gives infinity or
NaN. The new function computes in 64 bits, and returns a last item, `doubt`, which is true wherever Python might have
done anything else. What is not listed here raises `NotShown`.
"""

import ast
import builtins
import itertools
import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy

from .outside import Frozen
from .source import Source

_EXACT = 2**53  # integers below this are the same as floats
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}
_BITWISE = {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_TESTS = ("isnan", "isinf", "isfinite")
_ROUNDINGS = ("floor", "ceil", "trunc")
_OF_ONE = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh
    arcsin arccos arctan arcsinh arccosh arctanh erf erfc fabs absolute floor ceil trunc"""
_ARITIES = dict.fromkeys(_OF_ONE.split(), 1) | dict.fromkeys(("atan2", "arctan2", "hypot", "copysign"), 2)


class NotShown(Exception):
    """The function may mean something else in the workunit language."""


class _Term(NamedTuple):
    text: str
    is_float: bool  # for certain


class Rewritten(NamedTuple):
    """`results` tells of each whether it is a float for certain. Without `doubts`, the last item is always false."""

    source: Source
    results: list[bool]
    several: bool
    doubts: bool


class _Module:
    """The new function. The old one, those that it calls and the checks are nested in it, and share `doubt`."""

    def __init__(self, uses_numpy: bool) -> None:
        self.lines: list[str] = []
        self.names = (f"n{number}" for number in itertools.count())
        self.doubts = self.adds_booleans = False
        self.uses_numpy = uses_numpy  # whose booleans, unlike Python's, do not add up

    def checked(self, operands: Sequence[str], result: str, fine: str = "") -> str:
        """Both formulas name the operands `a` and `b`, each of which is worked out once."""
        name = next(self.names)
        self.doubts |= bool(fine)
        check = [f"    doubt = doubt or not ({fine})"] if fine else []
        self.lines += [f"def {name}({', '.join('ab'[: len(operands)])}):", f"    r = {result}", *check, "    return r"]
        return f"{name}({', '.join(operands)})"


class _Function:
    """One call of one function. `results` is set by its returns."""

    def __init__(self, module: _Module, source: Source, floats: Sequence[bool]) -> None:
        self._module, self._namespace, tree = module, source.namespace, source.parse()
        given = tree.args
        parameters = [parameter.arg for parameter in given.posonlyargs + given.args]
        if given.vararg or given.kwarg or given.kwonlyargs or len(parameters) != len(floats):
            raise NotShown
        stored = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        self._names = {name: next(module.names) for name in (*parameters, *stored)}
        self._floats = {*stored, *parameters} - {name for name, is_float in zip(parameters, floats) if not is_float}
        self.name, start, floats_before = next(module.names), len(module.lines), None
        while floats_before != self._floats:  # a variable is taken for a float until something else is assigned to it
            del module.lines[start:]
            floats_before, self._assigned = set(self._floats), set(parameters)
            self.results: list[bool] = []
            self.several = False
            body = self._block(tree.body)
        own = [self._names[name] for name in parameters]
        module.lines.append(f"def {self.name}({', '.join(f'given_{name}' for name in own)}):")
        module.lines += [*(f"    {name} = given_{name}" for name in own), *body]

    def _block(self, statements: list[ast.stmt]) -> list[str]:
        return [f"    {line}" for statement in statements for line in self._statement(statement)]

    def _branch(self, statements: list[ast.stmt]) -> tuple[list[str], set[str]]:
        """Also gives the variables that have values after it."""
        before = set(self._assigned)
        lines = self._block(statements or [ast.Pass()])
        after, self._assigned = self._assigned, before
        return lines, after

    def _store(self, targets: Sequence[ast.expr], terms: list[_Term]) -> list[str]:
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        if not len(names) == len(targets) == len(terms):
            raise NotShown
        self._assigned.update(names)
        self._floats -= {name for name, term in zip(names, terms) if not term.is_float}
        return [f"{', '.join(map(self._names.__getitem__, names))} = {', '.join(term.text for term in terms)}"]

    def _statement(self, node: ast.stmt) -> list[str]:
        leave = "    if doubt: break"  # a wrong value could keep a loop going
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=items)):
                return self._store(targets, list(map(self._term, items)))
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                return self._store([target], [self._term(value)])
            case ast.AugAssign(target=target, op=operator, value=value):
                return self._store([target], [self._term(ast.BinOp(target, operator, value))])
            case ast.If(test=test, body=body, orelse=orelse):
                condition = self._term(test).text
                (yes, after_yes), (no, after_no) = self._branch(body), self._branch(orelse)
                self._assigned = after_yes & after_no
                return [f"if {condition}:", *yes, "else:", *no]
            case ast.While(test=test, body=body, orelse=[]):
                return [f"while {self._term(test).text}:", leave, *self._branch(body)[0]]
            case ast.For(ast.Name(id=name), ast.Call(function, bounds, []), body, []) if self._find(function) is range:
                if len(bounds) > 2 and not (
                    ast.unparse(bounds[2]).lstrip("-").isdigit() and ast.literal_eval(bounds[2])
                ):
                    raise NotShown
                header = f"for {self._names[name]} in range({', '.join(self._term(bound).text for bound in bounds)}):"
                before, self._floats = self._assigned, self._floats - {name}
                self._assigned = before | {name}
                lines, self._assigned = self._block(body), before
                return [header, leave, *lines]
            case ast.Return(value=ast.expr() as value):
                return self._return(value)
            case ast.Break() | ast.Continue():
                return [ast.unparse(node)]
            case ast.Pass() | ast.Expr(ast.Constant()):
                return ["pass"]
        raise NotShown

    def _return(self, value: ast.expr) -> list[str]:
        several = isinstance(value, ast.Tuple)
        terms = list(map(self._term, value.elts if isinstance(value, ast.Tuple) else [value]))
        if (several and len(terms) < 2) or len(self.results) not in (0, len(terms)):
            raise NotShown
        self.results = [term.is_float and earlier for term, earlier in zip(terms, self.results or [True] * len(terms))]
        self.several, self._assigned = several, set(self._names)  # nothing follows
        return [f"return {', '.join(term.text for term in terms)}"]

    def _find(self, node: ast.expr) -> Any:
        """What a name from outside, or its attribute, stands for."""
        if isinstance(node, ast.Attribute):
            module = self._find(node.value)
            return getattr(module, node.attr, None) if isinstance(module, ModuleType) else None
        if isinstance(node, ast.Name) and node.id not in self._names:
            return self._namespace.get(node.id, getattr(builtins, node.id, None))
        raise NotShown

    def _term(self, node: ast.expr) -> _Term:
        match node:
            case ast.Name(id=name) if name in self._assigned:
                return _Term(self._names[name], name in self._floats)
            case ast.Name() | ast.Attribute():
                return _constant(self._find(node))
            case ast.Constant(value=number):
                return _constant(number)
            case ast.UnaryOp(ast.Not(), operand):
                return _Term(f"(not {self._term(operand).text})", False)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return self._arithmetic("*", self._term(operand), _constant(-1 if isinstance(sign, ast.USub) else 1))
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return self._arithmetic(_ARITHMETIC[type(operator)], self._term(left), self._term(right))
            case ast.BinOp(left, operator, right) if type(operator) in _BITWISE:
                return _Term(f"({self._term(left).text} {_BITWISE[type(operator)]} {self._term(right).text})", False)
            case ast.Compare(left, operators, others) if all(type(operator) in _COMPARISONS for operator in operators):
                links = (
                    f"{_COMPARISONS[type(sign)]} {self._term(other).text}" for sign, other in zip(operators, others)
                )
                return _Term(f"({self._term(left).text} {' '.join(links)})", False)
            case ast.BoolOp(operator, values):
                terms = list(map(self._term, values))
                word = " and " if isinstance(operator, ast.And) else " or "
                return _Term(f"({word.join(term.text for term in terms)})", all(term.is_float for term in terms))
            case ast.IfExp(test, body, orelse):
                yes, no = self._term(body), self._term(orelse)
                return _Term(f"({yes.text} if {self._term(test).text} else {no.text})", yes.is_float and no.is_float)
            case ast.Call(function, arguments, []):
                return self._call(self._find(function), list(map(self._term, arguments)))
        raise NotShown

    def _arithmetic(self, sign: str, left: _Term, right: _Term) -> _Term:
        is_float, fine = left.is_float or right.is_float, []
        literals = [term.text.strip("(-)").replace(".", "", 1).isdigit() for term in (left, right)]
        if right.text in ("(-1)", "1") and sign == "*" and not left.is_float:  # a sign, which NumPy's booleans refuse
            self._module.adds_booleans |= not literals[0]
            return (
                _constant(int(left.text.strip("()")) * int(right.text.strip("()")))
                if literals[0]
                else _Term(f"({left.text} * {right.text})", False)
            )
        self._module.adds_booleans |= not (is_float or any(literals))
        # Multiplying by one makes a boolean an integer.
        operands = [
            term.text if term.is_float or known else f"({term.text} * 1)"
            for term, known in zip((left, right), literals)
        ]
        if sign in ("/", "//", "%") and not (literals[1] and float(right.text.strip("()"))):
            fine.append("b != 0")
        if sign == "**":
            fine.append("isfinite(r) or isnan(a) or isnan(b)" if is_float else "b >= 0")
        if sign in ("+", "-", "*", "**") and not is_float:
            fine.append(f"abs(float(a) {sign} float(b)) < {_EXACT // 2}")
        if not fine:
            return _Term(f"({operands[0]} {sign} {operands[1]})", is_float or sign == "/")
        formula = "a ** 2" if sign == "**" and right.text == "2" else f"a {sign} b"
        return _Term(self._module.checked(operands, formula, " and ".join(fine)), is_float or sign == "/")

    def _call(self, function: Any, terms: list[_Term]) -> _Term:
        module, texts, name = self._module, [term.text for term in terms], getattr(function, "__name__", "")
        if type(function) is Frozen:
            called = _Function(module, function.source, [term.is_float for term in terms])
            if len(called.results) != 1:
                raise NotShown
            return _Term(f"{called.name}({', '.join(texts)})", called.results[0])
        if (function is min or function is max) and len(terms) > 1:
            text = texts[0]
            for other in texts[1:]:  # NaN wins only in the first place
                text = module.checked([text, other], f"b if b {'<' if function is min else '>'} a else a")
            return _Term(text, all(term.is_float for term in terms))
        is_math = function is getattr(math, name, NotShown)
        is_ufunc = type(function).__name__ == "ufunc" and all(term.is_float for term in terms)
        module.uses_numpy |= is_ufunc
        if len(terms) == 1:
            if function is float or function is bool:
                return _Term(f"{name}({texts[0]})", function is float)
            if function is abs:
                module.adds_booleans |= not terms[0].is_float
                return _Term(f"abs({texts[0]} * 1)", terms[0].is_float)
            if function is int or function is round or (is_math and name in _ROUNDINGS):
                formula = f"int({'trunc' if function is int else name}(float(a)))"
                return _Term(module.checked(texts, formula, f"abs(float(a)) < {_EXACT // 2}"), False)
            if (is_math or is_ufunc) and name in _TESTS:
                return _Term(f"{name}(float({texts[0]}))", False)
        if (is_math or is_ufunc) and _ARITIES.get(name) == len(terms):
            formula = f"{name}({', '.join(['float(a)', 'float(b)'][: len(terms)])})"
            return _Term(module.checked(texts, formula, "isfinite(r) or isnan(a)"), True)
        raise NotShown


def _constant(number: Any) -> _Term:
    if type(number) is float:
        text = repr(abs(number)) if math.isfinite(number) else f"math.{abs(number)!r}"
        return _Term(f"(-{text})" if math.copysign(1, number) < 0 else text, True)
    if type(number) is bool or (type(number) is int and abs(number) < _EXACT):
        return _Term(f"({number})" if number < 0 else str(number), False)
    raise NotShown


def as_python(source: Source, dtypes: Sequence[Any], uses_numpy: bool, targets: Sequence[Any]) -> Rewritten:
    """For arguments of these dtypes, which arrive as Python's numbers, and results that will be cast to `targets`."""
    module, arguments = _Module(uses_numpy), []
    for place, dtype in enumerate(dtypes):
        if dtype.kind not in "bifu" or dtype == numpy.uint64:
            raise NotShown
        arguments.append(f"{ {'b': 'bool', 'f': 'float'}.get(dtype.kind, 'int') }(x{place})")
        if dtype == numpy.int64:
            arguments[-1] = module.checked(arguments[-1:], "a", f"{-_EXACT} < a < {_EXACT}")
    function = _Function(module, source, [dtype.kind == "f" for dtype in dtypes])
    if (module.uses_numpy and module.adds_booleans) or len(targets) not in (0, len(function.results)):
        raise NotShown
    names = [f"y{place}" for place in range(len(function.results))]
    ending = [f"{', '.join(names)} = {function.name}({', '.join(arguments)})"]
    for name, dtype in zip(names, targets):
        if dtype.kind in "iu":
            low, high = max(numpy.iinfo(dtype).min, -_EXACT), min(numpy.iinfo(dtype).max, _EXACT)
            ending.append(f"{name} = {module.checked([name], 'a', f'{low} <= float(a) <= {high}')}")
    body = ["doubt = False", *module.lines, *ending, f"return {', '.join(names)}, doubt"]
    header = f"def vectorized({', '.join(f'x{place}' for place in range(len(dtypes)))}):"
    text = "\n".join([header, *(f"    {line}" for line in body), ""])
    return Rewritten(Source(text), function.results, function.several, module.doubts)
