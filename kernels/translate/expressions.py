"""Python expressions to typed C++."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from types import ModuleType
from typing import Any, Protocol

import numpy

from ..language import BUILTIN_TYPES, SCALAR_TYPES, AccType, ListType, SpanType, TeamType, TupleType, Type, ViewType
from ..operations import BOOL, CPP_TYPES, FLOAT32, INT64, TABLE, DType, promote, resolve
from . import intrinsics, teams
from .source import Source
from .unit import Unit
from .values import Value, apply, concrete, convert, cpp_type, is_weak, kind_of, last_name, literal, weakened

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "invert",
    ast.Not: "logical_not",
}
SYNONYMS = {"abs": "absolute", "pow": "power", "min": "minimum", "max": "maximum", "atan2": "arctan2"}
SYNONYMS |= {"round": "rint", "conj": "conjugate"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}
_CONSTANTS = {"e": math.e, "pi": math.pi, "tau": math.tau, "inf": math.inf, "nan": math.nan}

_SPECIAL = {"lgamma": "std::lgamma", "tgamma": "std::tgamma", "gamma": "std::tgamma", "rsqrt": "1 / std::sqrt"}
_SPECIAL |= {"cyl_bessel_j0": "::j0", "cyl_bessel_j1": "::j1"}
_REDUCERS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}
_JOINS = ("add", "multiply", "minimum", "maximum", "fmin", "fmax", "gcd", "hypot", "logaddexp", "logaddexp2")


class Scope(Protocol):
    """The function whose expressions these are."""

    nested: dict[str, ast.FunctionDef]

    def call(self, helper: Callable[..., Any], arguments: list[Value]) -> Value: ...

    def closure(self, name: str, given: Sequence[Type | type]) -> tuple[str, list[Type], Type | type]: ...


def scalar_type(node: ast.expr) -> DType | None:
    if isinstance(node, ast.Name) and node.id in BUILTIN_TYPES:
        return BUILTIN_TYPES[node.id]
    return SCALAR_TYPES.get(last_name(node))


def annotated_type(node: ast.expr) -> Type:
    if (dtype := scalar_type(node)) is not None:
        return dtype
    if last_name(node) == "TeamMember":
        return TeamType()
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isprintable():
        try:
            return annotated_type(ast.parse(node.value, mode="eval").body)
        except SyntaxError:
            pass
    if isinstance(node, ast.Subscript):
        element, *options = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        container, dtype = last_name(node.value), scalar_type(element)
        if dtype is not None and container == "Span":
            return SpanType(dtype)
        if dtype is not None and container in ("list", "List"):
            return ListType(dtype)
        if dtype is not None and container == "Acc":
            operation = last_name(options[0]) if options else "add"
            operation = _REDUCERS.get(operation, operation)
            if operation not in TABLE or not (operation in _JOINS or operation.endswith(("_and", "_or", "_xor"))):
                raise TypeError(f"an accumulator cannot join its parts by {ast.unparse(options[0])}")
            return AccType(dtype, operation)
        if dtype is not None and (view := re.fullmatch(r"(?:Scratch)?View([1-8])D", container)):
            return ViewType(dtype, int(view[1]))
        dtypes = [dtype for item in (element, *options) if (dtype := scalar_type(item)) is not None]
        if container in ("tuple", "Tuple") and len(dtypes) == 1 + len(options):
            return TupleType(tuple(dtypes))
    raise TypeError(f"{ast.unparse(node)} is not a type of the workunit language")


def _is_library_function(function: Any, node: ast.expr) -> bool:
    """These are matched by name, never translated."""
    module, name = str(function.__module__), last_name(node)
    if module.startswith("granum._") and isinstance(node, ast.Attribute):
        return name in TABLE or name in SYNONYMS
    return re.match(r"(numpy|pykokkos|granum\.pk)\b", module) is not None


def _typed_as(value: Value) -> Value:
    return value if value.like is None else literal(value.like)


def _beside(value: Value, other: Value, comparing: bool) -> Value:
    """A Python integer takes 64 bits where squeezing it into the other operand's dtype would change the answer."""
    if value.type is not int or not isinstance(other.type, numpy.dtype) or other.type.kind not in "iu":
        return value
    limits, digits = numpy.iinfo(other.type), re.fullmatch(r"(int64_t)?\(?(-?\d+)(ULL)?\)?", _typed_as(value).code)
    if digits is None:
        fits = not comparing
    else:
        number = int(digits[2]) - 2**64 * (bool(digits[1]) and int(digits[2]) >= 2**63)
        fits = number >= 2**63 or (number <= limits.max and (number >= limits.min or not comparing))
    return value if fits else convert(value, INT64)


def passed(arguments: list[Value], parameters: Sequence[Type]) -> str:
    pairs = zip(arguments, parameters)
    return ", ".join(
        convert(value, kind).code if isinstance(kind, numpy.dtype) else value.code for value, kind in pairs
    )


class Expressions:
    """Translates the expressions of one function. Errors are TypeErrors; the statement adds the place."""

    def __init__(self, source: Source, unit: Unit, scope: Scope) -> None:
        self.source, self.unit, self._scope, self.closure = source, unit, scope, scope.closure
        self.variables: dict[str, Value] = {}
        self.local_names: set[str] = set()  # those that hide a global even before they are assigned

    def value(self, node: ast.expr) -> Value:
        handler: Callable[[Any], Value] | None = getattr(self, f"_{type(node).__name__}", None)
        if handler is None:
            raise TypeError(f"a workunit cannot use {ast.unparse(node)}")
        return handler(node)

    def condition(self, node: ast.expr) -> str:
        if isinstance(node, ast.BoolOp):
            return f"({(' && ' if isinstance(node.op, ast.And) else ' || ').join(map(self.condition, node.values))})"
        return convert(self.value(node), BOOL).code

    def place(self, node: ast.Subscript) -> Value:
        """An element that is about to be written."""
        array = self.value(node.value)
        if isinstance(array.type, TupleType):
            raise TypeError("a tuple cannot be changed")
        if isinstance(array.type, ViewType):
            if array.type.read_only:
                raise TypeError(f"{array.type.origin} cannot be written: {array.type.read_only}")
            self.unit.written.add(array.type.origin)
        return self._Subscript(node)

    def pack(self, values: list[Value], kind: TupleType) -> Value:
        if len(values) != len(kind.dtypes):
            raise TypeError(f"a tuple of {len(kind.dtypes)} numbers is needed here")
        fields = " ".join(f"{CPP_TYPES[dtype]} item{k};" for k, dtype in enumerate(kind.dtypes))
        if (definition := f"struct {cpp_type(kind)} {{ {fields} }};") not in self.unit.definitions:
            self.unit.definitions.insert(0, definition)
        return Value(f"{cpp_type(kind)}{{{', '.join(convert(*pair).code for pair in zip(values, kind.dtypes))}}}", kind)

    def _global(self, node: ast.expr) -> Any:
        """What a name, or a module's attribute, stands for outside the workunit."""
        if isinstance(node, ast.Attribute):
            module = self._global(node.value)
            return vars(module).get(node.attr) if isinstance(module, ModuleType) else None
        if isinstance(node, ast.Name) and node.id not in self.variables and node.id not in self.local_names:
            return self.source.namespace.get(node.id)
        return None

    def index(self, node: ast.expr) -> str:
        value = self.value(node)
        if concrete(value).kind not in "iub":
            raise TypeError(f"{ast.unparse(node)} must be an integer")
        return convert(value, INT64).code

    def _Constant(self, node: ast.Constant) -> Value:
        if not isinstance(node.value, int | float | complex):
            raise TypeError(f"a workunit cannot use the constant {node.value!r}")
        return literal(node.value)

    def _Name(self, node: ast.Name) -> Value:
        if node.id in self.variables:
            return self.variables[node.id]
        if isinstance(number := self._global(node), int | float | complex | numpy.number | numpy.bool):
            return literal(number)
        raise TypeError(f"{node.id} is not a parameter, an assigned variable or a global number")

    def _Attribute(self, node: ast.Attribute) -> Value:
        if node.attr in _CONSTANTS and last_name(node.value) not in self.variables:
            return literal(_CONSTANTS[node.attr])
        if isinstance(number := self._global(node), int | float | complex | numpy.number | numpy.bool):
            return literal(number)
        if node.attr == "size" and isinstance((view := self.value(node.value)).type, ViewType):
            return reduce(
                lambda a, b: apply("multiply", a, b), (intrinsics.extent(view, k) for k in range(view.type.rank))
            )
        if node.attr in ("real", "imag"):
            return apply(node.attr, self.value(node.value))
        raise TypeError(f"a workunit cannot use {ast.unparse(node)}")

    def _Tuple(self, node: ast.Tuple) -> Value:
        values = [self.value(item) for item in node.elts]
        return self.pack(values, TupleType(tuple(map(concrete, values))))

    def _Subscript(self, node: ast.Subscript) -> Value:
        shaped = node.value.value if isinstance(node.value, ast.Attribute) and node.value.attr == "shape" else None
        array = self.value(shaped or node.value)
        if isinstance(array.type, ViewType):
            return intrinsics.extent(array, node.slice) if shaped else self._of_view(array.code, array.type, node)
        if isinstance(array.type, TupleType) and isinstance(node.slice, ast.Constant) and not shaped:
            if isinstance(number := node.slice.value, int) and number < len(array.type.dtypes):
                return Value(f"{array.code}.item{number:d}", array.type.dtypes[number])
            raise TypeError("tuple index out of range")
        if not isinstance(array.type, SpanType | ListType) or shaped:
            raise TypeError(f"{ast.unparse(node.value)} is not an array")
        return Value(f"{array.code}[{self.index(node.slice)}]", array.type.dtype)

    def _of_view(self, code: str, kind: ViewType, node: ast.Subscript) -> Value:
        """An element, or a part that is a view itself."""
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if len(items) > kind.rank:
            raise TypeError(f"too many indices: {ast.unparse(node.value)} has {kind.rank} axes")

        def position(axis: int, item: ast.expr, whole: str = code) -> str:
            from_end = isinstance(item, ast.UnaryOp) and re.fullmatch(r"-[1-9]\d*", ast.unparse(item))
            return f"{whole}.extent[{axis}] + " * bool(from_end) + self.index(item)

        if kind.checked:
            message = f"{ast.unparse(node)} uses the index {{index}}, but this work item may use only {{low}}:{{high}}"
            code += f".from({self.unit.site(self.source, node, message)})"
        if len(items) == kind.rank and not any(isinstance(item, ast.Slice) for item in items):
            return Value(f"{code}({', '.join(position(*pair) for pair in enumerate(items))})", kind.dtype)
        for axis, item in reversed(list(enumerate(items))):
            if not isinstance(item, ast.Slice):
                code += f".at<{axis}>({position(axis, item)})"
                kind = replace(
                    kind, rank=kind.rank - 1, unit=-1 if kind.unit == axis else kind.unit - (kind.unit > axis)
                )
            elif item.step is not None:
                raise TypeError("a slice in a workunit has no step")
            elif item.lower or item.upper:
                start, stop = self.index(item.lower) if item.lower else 0, self.index(item.upper) if item.upper else 0
                code += f".slice<{axis}>({start}, {stop or 'INT64_MAX'})"
        return Value(code, kind)

    def _BinOp(self, node: ast.BinOp) -> Value:
        return self.binary(node.op, self.value(node.left), self.value(node.right))

    def binary(self, operator: ast.AST, left: Value, right: Value) -> Value:
        if type(operator) not in OPERATORS:
            raise TypeError(f"a workunit cannot use the operator {type(operator).__name__}")
        comparing = isinstance(operator, ast.cmpop)
        left, right = _beside(left, right, comparing), _beside(right, left, comparing)
        if isinstance(operator, ast.Pow) and _typed_as(right) == literal(2) and concrete(left) != BOOL:
            result = apply("square", left)
        else:
            if (
                isinstance(operator, ast.Pow)
                and left.type is right.type is int
                and _typed_as(right).code.startswith("(-")
            ):
                left = Value(left.code, float)
            result = apply(OPERATORS[type(operator)], left, right)
        return weakened(result) if is_weak(left) and is_weak(right) else result

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        number = node.operand.value if isinstance(node.operand, ast.Constant) else None
        if isinstance(node.op, ast.USub) and isinstance(number, int | float | complex):
            return literal(-number)
        operand = self.value(node.operand)
        result = apply(OPERATORS[type(node.op)], operand)
        return weakened(result) if is_weak(operand) else result

    def _Compare(self, node: ast.Compare) -> Value:
        sides = [self.value(side) for side in (node.left, *node.comparators)]
        links = [self.binary(*link).code for link in zip(node.ops, sides, sides[1:])]
        return Value(links[0] if len(links) == 1 else f"({' && '.join(links)})", BOOL)

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        values = [self.value(operand) for operand in node.values]
        dtype = promote(tuple(map(kind_of, values)))
        if dtype == BOOL:
            return Value(self.condition(node), BOOL)
        # As in Python, the result is the first operand that settles the matter.
        settles = "!" * isinstance(node.op, ast.And) + convert(Value("operand", dtype), BOOL).code
        *firsts, last = (convert(value, dtype).code for value in values)
        tests = "".join(f"if (auto operand = {first}; {settles}) return operand; " for first in firsts)
        return Value(f"[&] {{ {tests}return {last}; }}()", dtype)

    def _IfExp(self, node: ast.IfExp) -> Value:
        branches = self.value(node.body), self.value(node.orelse)
        dtype = promote(tuple(map(kind_of, branches)))
        chosen, other = (convert(branch, dtype).code for branch in branches)
        return Value(f"({self.condition(node.test)} ? {chosen} : {other})", dtype)

    def _Call(self, node: ast.Call) -> Value:
        if node.keywords:
            raise TypeError("calls in a workunit take positional arguments only")
        name, helper = last_name(node.func), self._global(node.func)
        helper = getattr(helper, "scalar_function", helper)
        if isinstance(node.func, ast.Name) and name in self._scope.nested:
            arguments = [self.value(argument) for argument in node.args]
            code, parameters, result = self.closure(name, [value.type for value in arguments])
            return Value(f"{code}({passed(arguments, parameters)})", result)
        if hasattr(helper, "__code__") and not _is_library_function(helper, node.func):
            return self._scope.call(helper, [self.value(argument) for argument in node.args])
        if name.startswith("atomic_"):
            return intrinsics.atomic(self, name, node.args)
        if name == "printf":
            return intrinsics.printf(self, node.args)
        if name in intrinsics.PAST_CACHE:
            return intrinsics.past_cache(self, name, node.args)
        if name == "span_at" and len(node.args) == 2 and (dtype := scalar_type(node.args[1])) is not None:
            return Value(f"reinterpret_cast<{CPP_TYPES[dtype]}*>({self.index(node.args[0])})", SpanType(dtype))
        if name == "prefetch" and len(node.args) in (1, 2):
            spans = [self.value(span).code for span in node.args[:-1]]
            return intrinsics.prefetch(" + ".join([*spans, f"({self.index(node.args[-1])})"]))
        if name in teams.PATTERNS:
            return teams.nested(self, name, node.args)
        if isinstance(node.func, ast.Attribute) and last_name(node.func.value) in self.variables:
            return intrinsics.method(self.value(node.func.value), name, node.args)
        return self._function(name, node, [self.value(argument) for argument in node.args])

    def _function(self, name: str, node: ast.Call, arguments: list[Value]) -> Value:
        if name == "len" and len(arguments) == 1 and isinstance(arguments[0].type, ViewType):
            return intrinsics.extent(arguments[0], 0)
        if name == "weak" and len(arguments) == 1:
            return weakened(arguments[0])
        if name == "divmod" and len(arguments) == 2:
            parts = [apply(operation, *arguments) for operation in ("floor_divide", "remainder")]
            return self.pack(parts, TupleType(tuple(map(concrete, parts))))
        if name in _SPECIAL and len(arguments) == 1:
            real = promote((resolve("cbrt", kind_of(arguments[0])).output, FLOAT32))
            return Value(f"{CPP_TYPES[real]}({_SPECIAL[name]}({convert(arguments[0], real).code}))", real)
        if name == "complex" and len(arguments) == 2:
            return apply("make_complex", *arguments)
        if name != "real" and (dtype := scalar_type(node.func)) is not None and len(arguments) == 1:
            return convert(arguments[0], INT64 if name == "int" else dtype)
        if name in ("shuffle", "shuffle_down") and len(arguments) == 2:
            return Value(f"granum::{name}({arguments[0].code}, {arguments[1].code})", arguments[0].type)
        if name == "leave" and not self.source.written_by_hand:
            return Value(f"goto after_block{int(arguments[0].code)}", type(None))
        if name.startswith("libm_") and not self.source.written_by_hand:  # the C library's, which Python calls too
            return Value(f"std::{name[5:]}({', '.join(value.code for value in arguments)})", arguments[0].type)
        if name.startswith("bits_as_"):
            return self._reinterpret(name.removeprefix("bits_as_"), arguments)
        if name in ("min", "max") and len(arguments) > 2:
            return reduce(lambda a, b: apply(SYNONYMS[name], a, b), arguments)
        if (name := SYNONYMS.get(name, name)) in TABLE:
            return apply(name, *arguments)
        raise TypeError(f"a workunit cannot call {ast.unparse(node.func)}")

    def _reinterpret(self, type_name: str, arguments: list[Value]) -> Value:
        dtype = SCALAR_TYPES.get(type_name)
        if dtype is None or len(arguments) != 1 or concrete(arguments[0]).itemsize != dtype.itemsize:
            raise TypeError(f"bits_as_{type_name} takes one number of the same size")
        bits = convert(arguments[0], concrete(arguments[0]))
        return Value(f"granum::bit_cast<{CPP_TYPES[dtype]}>({bits.code})", dtype)
