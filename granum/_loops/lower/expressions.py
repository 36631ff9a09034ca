"""A loop's expressions, as typed values."""

import ast
from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Protocol, cast

import numpy

from ...kernels.operations import INT64
from ...kernels.translate.expressions import OPERATORS
from ..frames import Variables as Frame
from . import arrays, flow, indexing, library, numbers, operators
from .arrays import Many
from .flow import Edge, Scope
from .indexing import Index, Item, Selection, Span
from .inputs import Inputs, Source
from .values import (
    LEAST,
    MOST,
    Code,
    Group,
    Held,
    Number,
    Thing,
    Unsupported,
    Value,
    constant,
    moves,
    number,
    settled,
)
from .writer import Writer

NAMES = {**OPERATORS, ast.MatMult: "matmul"}
_WRAPPING = (ast.Add, ast.Sub, ast.Mult, ast.BitXor)  # whose low bits follow from the operands' low bits


class Caller(Protocol):
    """What writes the statements that these expressions stand in."""

    scopes: list[Scope]

    def inline(self, function: int, arguments: list[Value], options: dict[str, Value], node: ast.Call) -> Value: ...

    def trusts(self, line: int) -> bool: ...


class Expressions:
    def __init__(self, writer: Writer, inputs: Inputs, frame: Frame, caller: Caller) -> None:
        self._writer, self._inputs, self._frame, self._caller = writer, inputs, frame, caller
        self.proven: dict[ast.expr, Code] = {}  # indices that are known to lie below an extent
        self.shares_variables = False  # a called function reads one that the loop assigns

    def value(self, node: ast.expr) -> Value:
        handler: Callable[[Any], Value] | None = getattr(self, f"_{type(node).__name__}", None)
        if handler is None:
            raise Unsupported(f"line {node.lineno} has a {type(node).__name__}")
        return handler(node)

    def number(self, node: ast.expr) -> Number:
        if not isinstance(value := self.value(node), Number):
            raise Unsupported(f"{ast.unparse(node)} on line {node.lineno} is not a number")
        return value

    def condition(self, node: ast.expr) -> Number:
        """Python's `bool` of it, which may be a constant."""
        if isinstance(node, ast.BoolOp):
            links = [partial(self.condition, part) for part in node.values]
            return cast(Number, self._chain(links, isinstance(node.op, ast.And)))
        value = self.number(node)
        return number(numbers.truth(value), bool) if value.constant is None else constant(bool(value.constant))

    def either(self, test: Number, first: Callable[[], Value], second: Callable[[], Value]) -> Any:
        """Only the one that the test picks is computed."""
        writer, name, edges = self._writer, f"e{self._writer.serial()}", []
        if test.constant is not None:
            return first() if test.constant else second()
        for header, compute in ((f"if {test.code}", first), ("else", second)):
            with writer.block(header):
                value = arrays.stored(writer, compute())
                writer.move(list(moves(value, held := settled(value, name), [])))
                edges.append(Edge(writer.later(), {name: Held(held)}, writer.place))
        return flow.meet(writer, edges, str)[name].value

    def _chain(self, links: Sequence[Callable[[], Value]], all_hold: bool) -> Any:
        """As `and` or `or`: the first that settles the matter."""
        if not isinstance(first := links[0](), Number):
            raise Unsupported(f"line {self._writer.line} asks whether an array is true")
        if len(links) == 1:
            return first
        first = numbers.named(self._writer, first)
        test = first if first.constant is not None else number(numbers.truth(first), bool)
        ways: list[Callable[[], Value]] = [lambda: self._chain(links[1:], all_hold), lambda: first]
        return self.either(test, *(ways if all_hold else ways[::-1]))

    def _Constant(self, node: ast.Constant) -> Value:
        return constant(node.value) if isinstance(node.value, int | float | complex) else Thing(node.value)

    def _Name(self, node: ast.Name) -> Value:
        name, scope, top = node.id, self._caller.scopes[-1], self._caller.scopes[0]
        if name not in scope.own_names and scope.function is not None:
            function = self._inputs.objects[scope.function]
            in_cell = name in function.__code__.co_freevars
            if name in top.own_names and in_cell:
                raise Unsupported(f"{function.__name__} reads {name}, which the loop assigns")
            is_shared = name in top.own_names and self._frame.is_global(name)
            if not (is_shared and function.__globals__ is self._frame.globals):
                return self._inputs.read(Source("cell" if in_cell else "global", name, scope.function))
            scope, self.shares_variables = top, True
        if name not in scope.own_names:
            return self._inputs.read(Source("variable", name))
        if name not in scope.variables:
            raise Unsupported(f"{name} has no value on line {node.lineno}")
        held = scope.variables[name]
        self._writer.check("" if held.bound == 1 else f"not {held.bound}")
        return held.value

    def _Attribute(self, node: ast.Attribute) -> Value:
        return self._attribute(self.value(node.value), node.attr)

    def _attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Number | Many):
            return operators.attribute(self._writer, owner, name)
        if not isinstance(owner, Thing) or owner.source is None:
            raise Unsupported(f"the attribute {name} on line {self._writer.line} is not compiled")
        if type(owner.value) is ModuleType and owner.value.__name__ in ("numpy", "granum"):
            getattr(owner.value, name, None)  # they import their submodules on first use
        return self._inputs.read(Source("attribute", name, owner.source))

    def _Tuple(self, node: ast.Tuple | ast.List) -> Value:
        return Group("tuple" if isinstance(node, ast.Tuple) else "list", tuple(map(self.value, node.elts)))

    _List = _Tuple

    def _BinOp(self, node: ast.BinOp) -> Any:
        if isinstance(node.op, ast.BitAnd | ast.Mod) and isinstance(node.left, ast.BinOp):
            return self._low_bits(node)
        return operators.operate(self._writer, NAMES[type(node.op)], self.value(node.left), self.value(node.right))

    def _low_bits(self, node: ast.BinOp) -> Any:
        """Hashes and generators keep the low bits of integers that outgrow 64. Those need not be worked out in full."""
        leaves: dict[ast.expr, Any] = {}

        def visit(part: ast.expr) -> None:
            if isinstance(part, ast.BinOp) and isinstance(part.op, _WRAPPING):
                visit(part.left)
                visit(part.right)
            else:
                leaves[part] = self.value(part)

        visit(node.left)
        right = self.value(node.right)
        wraps = all(isinstance(value, Number) and value.kinds == (int,) for value in (*leaves.values(), right))
        if wraps and isinstance(right, Number):
            power_of_two = (right.constant or 0) > 0 and not right.constant & (right.constant - 1)
            wraps = right.low >= 0 if isinstance(node.op, ast.BitAnd) else power_of_two

        def combined(part: ast.expr) -> Any:
            if part in leaves:
                leaf = leaves[part]
                return number(f"pk.int64({leaf.code})", numpy.int64, False, (leaf.low, leaf.high)) if wraps else leaf
            assert isinstance(part, ast.BinOp)
            return operators.operate(self._writer, NAMES[type(part.op)], combined(part.left), combined(part.right))

        left = combined(node.left)
        left = number(left.code, int, False, (max(left.low, LEAST), min(left.high, MOST))) if wraps else left
        return operators.operate(self._writer, NAMES[type(node.op)], left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if not isinstance(node.op, ast.Not):
            return operators.operate(self._writer, NAMES[type(node.op)], self.value(node.operand))
        test = self.condition(node.operand)
        return number(f"(not {test.code})", bool) if test.constant is None else constant(not test.constant)

    def _Compare(self, node: ast.Compare) -> Any:
        sides = [self.value(node.left)]

        def link(operator: ast.cmpop, right: ast.expr) -> Any:
            side = self.value(right)
            sides.append(numbers.named(self._writer, side) if isinstance(side, Number) and len(node.ops) > 1 else side)
            return self._compared(operator, *sides[-2:])

        links = [partial(link, *pair) for pair in zip(node.ops, node.comparators)]
        return links[0]() if len(links) == 1 else self._chain(links, True)

    def _compared(self, operator: ast.cmpop, left: Value, right: Value) -> Any:
        known = [side.value if isinstance(side, Thing) and side.exact else side for side in (left, right)]
        if isinstance(operator, ast.Is | ast.IsNot) and known[1] is None:
            return constant((known[0] is None) == isinstance(operator, ast.Is))
        if isinstance(operator, ast.Eq | ast.NotEq) and list(map(type, known)) == [str, str]:
            return constant((known[0] == known[1]) == isinstance(operator, ast.Eq))
        if type(operator) not in NAMES:
            raise Unsupported(f"line {self._writer.line} has the comparison {type(operator).__name__}")
        return operators.operate(self._writer, NAMES[type(operator)], left, right)

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self._chain([partial(self.value, part) for part in node.values], isinstance(node.op, ast.And))

    def _IfExp(self, node: ast.IfExp) -> Any:
        return self.either(self.condition(node.test), partial(self.value, node.body), partial(self.value, node.orelse))

    def _Subscript(self, node: ast.Subscript) -> Any:
        owner = self.value(node.value)
        if isinstance(owner, Many):
            return indexing.read(self._writer, self.selection(owner, node))
        if isinstance(owner, Group) and arrays.is_sequence(owner):
            index = numbers.as_index(self.number(node.slice))
            place = indexing.position(self._writer, Index(index, False, False), len(owner.items))
            return self.item(owner, place)
        key = self.value(node.slice)
        is_table = (
            isinstance(owner, Thing) and owner.source is not None and type(self._inputs.objects[owner.source]) is dict
        )
        if is_table and isinstance(key, Thing) and type(key.value) is str:
            return self._inputs.read(Source("item", key.value, owner.source))  # type: ignore[union-attr, arg-type]
        raise Unsupported(f"{ast.unparse(node.value)} on line {node.lineno} is not an array")

    def item(self, group: Group, place: Code, first: int = 0) -> Any:
        """At a place that has been checked."""
        if not group.items or (isinstance(place, int) and not 0 <= place < len(group.items)):
            raise Unsupported(f"an index on line {self._writer.line} lies outside its tuple")
        if isinstance(place, int) or first == len(group.items) - 1:
            return group.items[place if isinstance(place, int) else first]
        here = number(f"({place} == {first})", bool)
        return self.either(here, lambda: group.items[first], lambda: self.item(group, place, first + 1))

    def selection(self, owner: Many, node: ast.Subscript) -> Selection:
        array, items = arrays.in_memory(self._writer, owner), list[Item]()
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        trusted = self._caller.trusts(self._writer.line)
        for part in parts:
            if isinstance(part, ast.Slice):
                items.append(
                    Span(*[None if end is None else self.number(end) for end in (part.lower, part.upper, part.step)])
                )
                continue
            value = self.value(part)
            spread = isinstance(value, Group) and value.kind == "tuple" and part is node.slice
            for item in value.items if isinstance(value, Group) and spread else [value]:
                in_place = all(isinstance(earlier, Index | Span) for earlier in items) and len(items) < len(array.shape)
                proven = in_place and self.proven.get(part) == array.shape[len(items)]
                items.append(Index(item, proven, trusted) if isinstance(item, Number) else item)
        return indexing.select(self._writer, array, items)

    def _Call(self, node: ast.Call) -> Value:
        if any(option.arg is None for option in node.keywords):
            raise Unsupported(f"line {node.lineno} has a call with **")
        writes, target, name = None, None, ast.unparse(node.func)
        if not isinstance(node.func, ast.Attribute):
            target = self.value(node.func)
        elif isinstance(owner := self.value(node.func.value), Thing):
            target = self._attribute(owner, node.func.attr)
        else:
            writes = library.method(self._writer, owner, node.func.attr)
        function, arguments = self._users_function(target)
        if isinstance(target, Thing) and target.exact:
            writes = library.function(self._writer, target.value)
        if function is None and writes is None:
            raise Unsupported(f"line {node.lineno} calls {name}")
        arguments += map(self.value, node.args)
        options = {str(option.arg): self.value(option.value) for option in node.keywords}
        if function is not None:
            return self._caller.inline(function, arguments, options, node)
        assert writes is not None
        return library.call(writes, f"{name} on line {node.lineno}", arguments, options)

    def _users_function(self, target: Value | None) -> tuple[int | None, list[Value]]:
        """The input that gives it, and the argument that a method is bound to."""
        if not isinstance(target, Thing) or target.source is None:
            return None, []
        found = self._inputs.objects[target.source]
        if type(found) is MethodType:
            function, _ = self._users_function(self._inputs.read(Source("part", "__func__", target.source)))
            return function, [self._inputs.read(Source("part", "__self__", target.source))]
        if target.value is FunctionType and type(found) is FunctionType:
            return self._users_function(self._inputs.read(Source("part", "__wrapped__", target.source)))
        return (target.source if type(target.value) is CodeType and type(found) is FunctionType else None), []


def count_of(writer: Writer, walked: Value) -> Code:
    """The turns of a loop over it."""
    if isinstance(walked, Many):
        return walked.shape[0]
    if not isinstance(walked, Group):
        raise Unsupported(f"the loop on line {writer.line} is not over a range, an array or a tuple")
    if arrays.is_sequence(walked):
        return len(walked.items)
    if walked.kind in ("zip", "enumerate"):
        counts = [count_of(writer, part) for part in walked.items[: None if walked.kind == "zip" else 1]]
        return reduce(lambda a, b: a if a == b else writer.let(f"min({a}, {b})"), counts)
    start, stop, step = (indexing.code_of(end) for end in walked.items)  # type: ignore[arg-type]
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return len(range(start, stop, step))
    distance = {1: f"{stop} - {start}", -1: f"{start} - {stop}"}.get(step, f"0 - ({start} - {stop}) // {step}")  # type: ignore[arg-type]
    return writer.let(f"max({distance}, 0)", INT64)
