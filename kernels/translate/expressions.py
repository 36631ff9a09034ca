"""Python expressions to typed C++."""

import ast
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from types import ModuleType
from typing import Any, Protocol

import numpy

from ..language import SCALAR_TYPES, ListType, SmallType, SpanType, TupleType, Type, ViewType
from ..operations import BOOL, CPP_TYPES, FLOAT32, FLOAT64, INT64, TABLE, promote, resolve
from . import intervals, intrinsics, small, structs, teams, views
from .annotations import scalar_type
from .grids import SEQUENCES, Unrolled, fitted, joined, pack, parts_of
from .outside import NUMBERS, Struct, Table, is_struct
from .source import Source
from .unit import Unit
from .values import Value, apply, concrete, convert, is_weak, kind_of, last_name, literal, weakened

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


class Scope(Protocol):
    """The function whose expressions these are."""

    nested: dict[str, ast.FunctionDef]

    def call(self, helper: Any, arguments: list[Value]) -> Value: ...

    def call_nested(self, name: str, arguments: list[Value]) -> Value: ...

    def closure(self, name: str, given: Sequence[Type | type]) -> tuple[str, list[Type], Type | type]: ...

    def share(self, value: Value) -> None: ...


def is_library_function(function: Any, node: ast.expr) -> bool:
    """These are matched by name, never translated."""
    module, name = str(function.__module__), last_name(node)
    if re.match(r"granum($|\._|\.linalg)", module):
        is_ufunc = isinstance(node, ast.Attribute) and (name in TABLE or name in SYNONYMS)
        return is_ufunc or name in small.MAKERS | small.FUNCTIONS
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


def subscripts(node: ast.Subscript) -> tuple[ast.expr, list[ast.expr]]:
    """The array and its indices, with `a[i][j]` read as `a[i, j]`."""
    items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if isinstance(node.value, ast.Subscript):
        array, earlier = subscripts(node.value)
        if not any(isinstance(item, ast.Slice) for item in earlier):
            return array, earlier + items
    return node.value, items


class Expressions:
    """Translates the expressions of one function. Errors are TypeErrors; the statement adds the place."""

    def __init__(self, source: Source, unit: Unit, scope: Scope) -> None:
        self.source, self.unit, self.scope, self.closure = source, unit, scope, scope.closure
        self.variables: dict[str, Value] = {}
        self.local_names: set[str] = set()  # those that hide a global even before they are assigned
        self.intervals: dict[str, intervals.Interval] = {}  # of the variables for which they are known here

    @contextmanager
    def naming(self, name: str, value: Value, interval: intervals.Interval | None) -> Iterator[None]:
        """For the body of a loop or of a comprehension."""
        outer, known = self.variables.get(name), self.intervals.pop(name, None)
        self.variables[name] = value
        self.intervals.update({name: interval} if interval else {})
        yield
        self.intervals.pop(name, None)
        self.intervals.update({name: known} if known else {})
        del self.variables[name]
        self.variables.update({name: outer} if outer else {})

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
        """An element or a part of an argument that is about to be written."""
        self.about_to_write(self.value(subscripts(node)[0]))
        return self._Subscript(node)

    def about_to_write(self, array: Value) -> None:
        if isinstance(array.type, TupleType | SmallType):
            raise TypeError("a tuple cannot be changed, and neither can a local array by an atomic operation")
        if isinstance(array.type, ViewType):
            if array.type.read_only:
                raise TypeError(f"{array.type.origin} cannot be written: {array.type.read_only}")
            self.unit.written.add(array.type.origin)

    def outside(self, node: ast.expr) -> Any:
        """What a name, or a module's attribute, stands for outside the workunit."""
        if isinstance(node, ast.Attribute):
            module = self.outside(node.value)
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
        if isinstance(found := self.outside(node), NUMBERS):
            return literal(found)
        if isinstance(found, Table):
            return small.from_outside(self, found, node)
        raise TypeError(f"{node.id} is not a parameter, an assigned variable, or a number or an array from outside")

    def _Attribute(self, node: ast.Attribute) -> Value:
        root = node.value
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and root.id not in self.variables and type(self.outside(root)) is not Table:
            if node.attr in _CONSTANTS and root.id not in self.source.bound:
                return literal(_CONSTANTS[node.attr])
            if isinstance(number := self.outside(node), NUMBERS):
                return literal(number)
            raise TypeError(f"a workunit cannot use {ast.unparse(node)}: it is no number or array")
        owner = self.value(node.value)
        if isinstance(owner.type, TupleType):
            return structs.attribute(self, owner, node.attr)
        if node.attr in ("shape", "size", "ndim") and isinstance(owner.type, ViewType | SmallType):
            extents = intrinsics.shape(owner)
            if node.attr == "size":
                return reduce(lambda a, b: apply("multiply", a, b), extents)
            return pack(self, extents) if node.attr == "shape" else literal(len(extents))
        if node.attr == "T" and (turned := small.function(self, "transpose", [owner], node)) is not None:
            return turned
        if node.attr in ("real", "imag"):
            return self._on_elements(partial(apply, node.attr), [owner], node)
        raise TypeError(f"a workunit cannot use {ast.unparse(node)}")

    def _Tuple(self, node: ast.Tuple) -> Value:
        values = [self.value(item) for item in node.elts]
        for value in values:
            self.scope.share(value)
        return pack(self, values)

    def _List(self, node: ast.List | ast.ListComp | ast.GeneratorExp) -> Value:
        made = small.listed(self, node)
        assert made is not None
        return made

    _ListComp = _GeneratorExp = _List

    def _Subscript(self, node: ast.Subscript) -> Value:
        match node:
            case ast.Subscript(ast.Attribute(owner, "shape"), ast.Constant() as axis):
                return intrinsics.extent(self.value(owner), axis)
        root, items = subscripts(node)
        array = self.value(root)
        while isinstance(array.type, TupleType) and items and (place := intervals.constant(self, items[0])) is not None:
            if not -len(array.type.dtypes) <= place < len(array.type.dtypes):
                raise TypeError("tuple index out of range")
            array, items = parts_of(array)[place], items[1:]
        if not items:
            return array
        if isinstance(array.type, ViewType):
            return views.subscript(self, array, items, node)
        if isinstance(array.type, SmallType | TupleType):
            return small.subscript(self, array, items, node)
        if not isinstance(array.type, SpanType | ListType) or len(items) > 1:
            raise TypeError(f"{ast.unparse(node.value)} is not an array")
        return Value(f"{array.code}[{self.index(items[0])}]", array.type.dtype)

    def _on_elements(self, operation: Callable[..., Value], operands: list[Value], node: ast.AST) -> Value:
        if not any(isinstance(operand.type, SEQUENCES) for operand in operands):
            return operation(*operands)
        if not any(map(small.is_array, operands)) and not isinstance(getattr(node, "func", None), ast.Attribute):
            raise TypeError("a number or an array is needed here: make one of a list or a tuple with np.array")
        work = Unrolled(self, node)
        return work.packed(work.each(operation, operands))

    def _BinOp(self, node: ast.BinOp) -> Value:
        if (repeated := small.listed(self, node)) is not None:
            return repeated
        operands = [self.value(node.left), self.value(node.right)]
        if isinstance(node.op, ast.MatMult) and (product := small.function(self, "matmul", operands, node)) is not None:
            return product
        return self._on_elements(partial(self.binary, node.op), operands, node)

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
        if isinstance(node.op, ast.Not):
            kind_of(operand)
        result = self._on_elements(partial(apply, OPERATORS[type(node.op)]), [operand], node)
        return weakened(result) if is_weak(operand) else result

    def _Compare(self, node: ast.Compare) -> Value:
        sides = [self.value(side) for side in (node.left, *node.comparators)]
        if len(sides) == 2 and any(isinstance(side.type, SEQUENCES) for side in sides):
            return self._on_elements(partial(self.binary, node.ops[0]), sides, node)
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
        if not any(isinstance(branch.type, SEQUENCES) for branch in branches):
            kind = promote(tuple(map(kind_of, branches)))
        elif (kind := joined(*(branch.type for branch in branches))) is None:
            raise TypeError("the two results of this choice differ in kind or in shape")
        for branch in branches:
            self.scope.share(branch)
        chosen, other = (fitted(self, branch, kind).code for branch in branches)
        root = small.OUTSIDE * any(branch.root for branch in branches) * isinstance(kind, SmallType)
        return Value(f"({self.condition(node.test)} ? {chosen} : {other})", kind, root=root)

    def _Call(self, node: ast.Call) -> Value:
        name, helper = last_name(node.func), self.outside(node.func)
        helper = getattr(helper, "scalar_function", helper)
        is_nested = isinstance(node.func, ast.Name) and name in self.scope.nested
        is_helper = hasattr(helper, "__code__") and not is_library_function(helper, node.func)
        if isinstance(helper, Struct) or is_struct(helper):
            return structs.make(self, helper, node)
        name = name.rpartition(".")[2]  # of a library's function that an object holds
        if name in small.MAKERS and not (is_nested or is_helper or self._is_method(node.func)):
            return small.make(self, name, node)
        if node.keywords:
            raise TypeError("calls in a workunit take positional arguments only")
        if is_nested:
            return self.scope.call_nested(name, [self.value(argument) for argument in node.args])
        if is_helper:
            return self.scope.call(helper, [self.value(argument) for argument in node.args])
        if isinstance(node.func, ast.Attribute) and self._is_method(node.func):
            return self._method(self.value(node.func.value), name, node)
        if name == "rand":
            return intrinsics.random(self, node)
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
        arguments = [self.value(argument) for argument in node.args]
        if name == "len" and len(arguments) == 1 and isinstance(arguments[0].type, SEQUENCES):
            return intrinsics.extent(arguments[0], 0)
        if (whole := small.function(self, name, arguments, node)) is not None:
            return whole
        if name in ("min", "max") and any(isinstance(argument.type, SEQUENCES) for argument in arguments):
            raise TypeError(f"{name} takes numbers, or one array")
        return self._on_elements(lambda *numbers: self._function(name, node, list(numbers)), arguments, node)

    def _is_method(self, function: ast.expr) -> bool:
        """Whether it belongs to something of the kernel's, not to a module."""
        root = function
        while isinstance(root, ast.Attribute):
            root = root.value
        if root is function or not isinstance(root, ast.Name):
            return root is not function
        return root.id in self.variables or isinstance(self.outside(root), Table)

    def _method(self, owner: Value, name: str, node: ast.Call) -> Value:
        if isinstance(owner.type, TupleType):
            return structs.call(self, owner, name, [self.value(argument) for argument in node.args])
        if name == "astype" and len(node.args) == 1 and small.is_array(owner):
            work = Unrolled(self, node)
            return work.packed(work.grid(owner), "array", small.element_type(self, node.args[0]))
        if name in small.FUNCTIONS:
            whole = small.function(self, name, [owner, *map(self.value, node.args)], node)
            if whole is not None:
                return whole
        return intrinsics.method(owner, name, node.args)

    def _function(self, name: str, node: ast.Call, arguments: list[Value]) -> Value:
        if name == "weak" and len(arguments) == 1:
            return weakened(arguments[0])
        if name == "divmod" and len(arguments) == 2:
            parts = [apply(operation, *arguments) for operation in ("floor_divide", "remainder")]
            return pack(self, parts)
        if name in _SPECIAL and len(arguments) == 1:
            real = promote((resolve("cbrt", kind_of(arguments[0])).output, FLOAT32))
            return Value(f"{CPP_TYPES[real]}({_SPECIAL[name]}({convert(arguments[0], real).code}))", real)
        if name == "complex" and len(arguments) == 2:
            return apply("make_complex", *arguments)
        if name == "int" and self.unit.has_items and len(arguments) == 1 and concrete(arguments[0]) == FLOAT64:
            return Value(f"item.integer({arguments[0].code})", INT64)
        if name != "real" and (dtype := scalar_type(node.func)) is not None and len(arguments) == 1:
            return convert(arguments[0], INT64 if name == "int" else dtype)
        if name in ("shuffle", "shuffle_down") and len(arguments) == 2:
            return Value(f"granum::{name}({arguments[0].code}, {arguments[1].code})", arguments[0].type)
        if name == "ballot" and len(arguments) == 1:  # a bit for each lane of a warp
            return Value(f"__ballot_sync(0xffffffff, {convert(arguments[0], BOOL).code})", SCALAR_TYPES["uint32"])
        if name == "advanced" and not self.source.written_by_hand:  # the span that begins so many elements further on
            return Value(f"({arguments[0].code} + ({arguments[1].code}))", arguments[0].type)
        if name == "barrier" and not self.source.written_by_hand:
            return Value("granum::barrier()", type(None))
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
