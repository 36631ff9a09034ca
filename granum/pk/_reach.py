"""Reads from a workunit's text whether it stays within the reach of each array. Where it may not, it is checked."""

import ast
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from ..comms.geometry.layouts import Box
from ..comms.geometry.views import Shape
from ..kernels.ties import Tie, Ties
from ..kernels.translate import Frozen, Source
from ..kernels.translate.outside import Table
from ..kernels.translate.values import last_name
from ._spans import ANYWHERE, Interval, Span

_OPPOSITES = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}
_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Eq: ast.Eq, ast.NotEq: ast.NotEq}
_LIMITS = {"int": 2**31, "int32": 2**31, "int64": 2**63}
_TEAM = object()
_RANGES = ("range", "simd", "interleaved", "unrolled")
_NESTED_RANGES = ("TeamThreadRange", "ThreadVectorRange", "TeamVectorRange")


class Array(NamedTuple):
    """An argument. Along the axes that have no `ties`, only its edges count."""

    name: str
    shape: Shape
    ties: Ties


class _Anchor(NamedTuple):
    """What distances are measured from: an index of the work item, times `finer` or divided by `coarser`."""

    index: int  # type: ignore[assignment]
    finer: int = 1
    coarser: int = 1

    @staticmethod
    def of(tie: Tie) -> "_Anchor":
        return _Anchor(tie.index, tie.finer, tie.coarser)


class _State(NamedTuple):
    """What holds at some place in the text. A variable is a Span, an Array or the team, or else is left out."""

    own: tuple[Interval, ...]
    variables: dict[str, Any]

    def setting(self, name: str, value: Any) -> "_State":
        return _State(self.own, {**self.variables, name: value})

    def forgetting(self, names: Iterable[str]) -> "_State":
        return _State(self.own, self.variables | dict.fromkeys(names))


def _either(first: _State | None, second: _State | None) -> _State | None:
    """None is a place that no work item reaches."""
    if first is None or second is None:
        return first or second
    variables: dict[str, Any] = {}
    for name, value in first.variables.items():
        other = second.variables.get(name)
        if type(value) is Span and type(other) is Span:
            variables[name] = value.given(first.own).joined(other.given(second.own))
        elif value is other:
            variables[name] = value
    return _State(tuple(map(Interval.joined, first.own, second.own)), variables)


def _stored(nodes: Iterable[ast.AST]) -> list[str]:
    parts = (part for node in nodes for part in ast.walk(node))
    return [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]


def _parameters(definition: ast.FunctionDef) -> list[ast.arg]:
    return definition.args.posonlyargs + definition.args.args


def _subscripts(node: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """`a[i][j]` is `a[i, j]`."""
    if not isinstance(node, ast.Subscript):
        return node, []
    root, earlier = _subscripts(node.value)
    return root, earlier + (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])


def _converted(value: Any, annotation: ast.expr | None) -> Any:
    """An annotated variable may be too narrow for its value."""
    if type(value) is not Span or annotation is None:
        return value
    limit = _LIMITS.get(last_name(annotation), 0)
    return value if -limit <= value.value.low and value.value.high < limit else None


class _Reader:
    """Follows one function, and adds to `doubtful` the arrays of which some use is not shown to be in reach.

    Arithmetic may overflow at `limit`, which is lower once this function or a caller has an integer of 32 bits.
    """

    def __init__(
        self, source: Source, definition: ast.FunctionDef, anchors: list[_Anchor], doubtful: set[str], limit: int
    ) -> None:
        self._source, self._definition, self._anchors, self._doubtful = source, definition, anchors, doubtful
        annotations = filter(None, (getattr(part, "annotation", None) for part in ast.walk(definition)))
        self._limit = min([limit, *(_LIMITS.get(last_name(annotation), limit) for annotation in annotations)])
        self._assigned = _stored([definition])
        self._nested: dict[str, ast.FunctionDef] = {}
        annotated = [part for part in ast.walk(definition) if isinstance(part, ast.AnnAssign)]
        self._annotations = {parameter.arg: parameter.annotation for parameter in _parameters(definition)}
        self._annotations |= {last_name(part.target): part.annotation for part in annotated}
        # A nested function shares the variables around it, and may change them whenever it is called.
        self._shared = set(
            _stored(part for part in list(ast.walk(definition))[1:] if isinstance(part, ast.FunctionDef))
        )

    def run(self, own: tuple[Interval, ...], given: dict[str, Any]) -> None:
        variables = {}
        for parameter in _parameters(self._definition):
            name, value = parameter.arg, _converted(given.get(parameter.arg), parameter.annotation)
            if type(value) is Array and name in self._assigned:
                self._doubtful.add(value.name)
            variables[name] = None if name in self._shared else value
        self._block(self._definition.body, _State(own, variables))

    def _block(self, statements: list[ast.stmt], state: _State | None) -> _State | None:
        for statement in statements:
            state = state and self._statement(statement, state)
        return state

    def _set(self, state: _State, name: str, span: Span | None) -> _State:
        return state.setting(name, None if name in self._shared else _converted(span, self._annotations.get(name)))

    def _statement(self, node: ast.stmt, state: _State) -> _State | None:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                return self._set(state, name, self._span(value, state))
            case ast.AnnAssign(ast.Name(id=name), _, ast.expr() as value):
                return self._set(state, name, self._span(value, state))
            case ast.Assign([ast.Tuple(elts=targets)], ast.Attribute(owner, "shape")) if all(
                isinstance(target, ast.Name) for target in targets
            ):
                array = self._value(owner, state)
                for axis, target in enumerate(targets):
                    state = self._set(state, last_name(target), self._span(ast.Constant(_extent(array, axis)), state))
                return state
            case ast.Assign([ast.Subscript() as target], value) | ast.AugAssign(ast.Subscript() as target, _, value):
                self._operand(target, state)
                self._operand(value, state)
                return state
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)) if all(
                isinstance(target, ast.Name) for target in targets
            ):
                for name, span in [(last_name(a), self._span(b, state)) for a, b in zip(targets, values)]:
                    state = self._set(state, name, span)
                return state
            case ast.Assign(targets, value):  # one target may be indexed by another
                self._span(value, state)
                return self._assigning(targets, state)
            case ast.If(test, body, orelse):
                return _either(*(self._block(*pair) for pair in zip((body, orelse), self._split(test, state))))
            case ast.While(test, body):
                state = state.forgetting(_stored(body))
                self._block(body, self._split(test, state)[0])
                return state
            case ast.For(target, source, body):
                counter = self._turns(source, state)
                state = self._assigning([target], state.forgetting(_stored(body)))
                self._block(body, self._set(state, target.id, counter) if isinstance(target, ast.Name) else state)
                return state
            case ast.FunctionDef(name):
                self._nested[name] = node
                return state
        for part in ast.iter_child_nodes(node):
            self._span(part, state)
        return None if isinstance(node, ast.Return | ast.Break | ast.Continue) else state.forgetting(_stored([node]))

    def _assigning(self, targets: list[ast.expr], state: _State) -> _State:
        """After values of which nothing is known have gone to these targets."""
        state = state.forgetting(_stored(targets))
        for target in targets:
            self._span(target, state)
        return state

    def _turns(self, source: ast.expr, state: _State) -> Span | None:
        """Of the variable of a loop."""
        if isinstance(source, ast.Call) and last_name(source.func) in _RANGES:
            return self._counter([self._span(bound, state) for bound in source.args], state)
        value = self._value(source, state)
        return _items(value, state) if type(value) is Table else self._as_span(value, state) and None

    def _run_nested(self, name: str, index: Span | None, state: _State) -> None:
        """Where it is used, with what is known of its first parameter."""
        node = self._nested.pop(name)
        parameters = _parameters(node)
        state = state.forgetting(parameter.arg for parameter in parameters)
        if parameters and parameters[0].arg not in self._shared:
            state = state.setting(parameters[0].arg, _converted(index, parameters[0].annotation))
        self._block(node.body, state)
        self._nested[name] = node

    def _counter(self, bounds: list[Any], state: _State) -> Span | None:
        zero, one = (Span.between(k, k, len(state.own)).given(state.own) for k in (0, 1))
        if None in bounds or not bounds:
            return None
        start, stop, step = [zero, *bounds, one] if len(bounds) == 1 else [*bounds, one][:3]
        if step.value.low <= 0:
            return start.joined(stop.plus(one)) if step.value.high < 0 else None
        return start.joined(stop.minus(one))

    def _split(self, test: ast.expr, state: _State) -> tuple[_State | None, _State | None]:
        """What holds where the test is true, and where it is false."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return self._split(operand, state)[::-1]
            case ast.BoolOp(operator, values):
                order = 1 if isinstance(operator, ast.And) else -1
                onward: _State | None = state
                settled = None
                for value in values:
                    onward, left = self._split(value, onward)[::order] if onward else (None, None)
                    settled = _either(settled, left)
                return (onward, settled) if order == 1 else (settled, onward)
            case ast.Compare(left_side, [sign], [right_side]) if type(sign) in _OPPOSITES:
                sides = (left_side, self._span(left_side, state)), (right_side, self._span(right_side, state))
                return _compared(state, sides, type(sign)), _compared(state, sides, _OPPOSITES[type(sign)])
            case ast.Compare(first, [_, _, *_] as signs, others):
                links: list[ast.expr] = [ast.Compare(a, [s], [b]) for a, s, b in zip([first, *others], signs, others)]
                return self._split(ast.BoolOp(ast.And(), links), state)
        self._span(test, state)
        return state, state

    def _span(self, node: ast.AST, state: _State) -> Span | None:
        """Of an integer. Any other use of an array than by its indices or its extents puts it in doubt."""
        return self._as_span(self._value(node, state), state)

    def _operand(self, node: ast.expr, state: _State) -> Span | None:
        """A row that is computed with or assigned to is used whole, and gets no name by which to leave it."""
        if isinstance(node, ast.Subscript) and last_name(node.value) != "shape":
            return self._as_span(self._element(node, state, whole_rows=True), state)
        return self._span(node, state)

    def _as_span(self, value: Any, state: _State) -> Span | None:
        if type(value) is Array:
            self._doubtful.add(value.name)
        if type(value) is int:
            value = Span.between(value, value, len(state.own))
        return value.given(state.own) if type(value) is Span else None

    def _value(self, node: ast.AST, state: _State) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name) if name in self._nested:
                return self._run_nested(name, None, state)
            case ast.Name(id=name):
                is_local = name in state.variables or name in self._assigned
                return state.variables.get(name) if is_local else self._source.namespace.get(name)
            case ast.Attribute(owner, name):
                (self._value if name in ("shape", "size", "ndim", "dtype") else self._span)(owner, state)
                return None
            case ast.ListComp(element, loops) | ast.GeneratorExp(element, loops):
                for loop in loops:
                    counter, state = self._turns(loop.iter, state), state.forgetting(_stored([loop.target]))
                    state = state.setting(last_name(loop.target), counter)
                self._span(element, state)
                return None
            case ast.Subscript(ast.Attribute(owner, "shape"), ast.Constant(value=int(axis))):
                return _extent(self._value(owner, state), axis)
            case ast.Subscript():
                return self._element(node, state)
            case ast.UnaryOp(ast.USub(), operand):
                return self._value(ast.BinOp(ast.Constant(0), ast.Sub(), operand), state)
            case ast.BinOp(left, operator, right):
                first, second = self._operand(left, state), self._operand(right, state)
                span = first and second and _arithmetic(operator, first, second)
                if span and not -self._limit <= span.value.low <= span.value.high < self._limit:
                    return Span.between(-(2**63), 2**63 - 1, len(state.own))
                return first and second and span and self._scaled(span, operator, first, second)
            case ast.IfExp(test, body, orelse):
                spans = [self._span(part, own) for part, own in zip((body, orelse), self._split(test, state)) if own]
                return reduce(lambda a, b: a and b and a.joined(b), spans) if spans else None
            case ast.BoolOp():
                self._split(node, state)
                return None
            case ast.Call(function, arguments, keywords):
                for keyword in keywords:
                    self._span(keyword.value, state)
                return self._call(function, arguments, state)
        for part in ast.iter_child_nodes(node):
            self._span(part, state)
        return None

    def _scaled(self, span: Span, operator: ast.operator, first: Span, second: Span) -> Span:
        """The result of an operation, with its distances from the anchors whose scale that operation applies."""
        distances = list(span.distances)
        for number, (index, finer, coarser) in enumerate(self._anchors):
            if isinstance(operator, ast.Mult) and finer > 1 and (finer, finer) in (first.value, second.value):
                low, high = (first if second.value == (finer, finer) else second).distances[index]
                distances[number] = Interval(low * finer, high * finer)
            elif isinstance(operator, ast.FloorDiv) and coarser > 1 and second.value == (coarser, coarser):
                low, high = first.distances[index]
                distances[number] = Interval(low // coarser, -(-high // coarser))
        return Span(span.value, tuple(distances))

    def _element(self, node: ast.Subscript, state: _State, whole_rows: bool = False) -> Span | None:
        root, indices = _subscripts(node)
        array, spans = self._value(root, state), [self._span(index, state) for index in indices]
        if type(array) is not Array:
            return _items(array, state) if type(array) is Table else None
        ties = {tie.axis: tie for tie in array.ties}
        for axis, extent in enumerate(array.shape):
            span, tie = spans[axis] if axis < len(spans) else None, ties.get(axis)
            if span and re.fullmatch(r"-[1-9]\d*", ast.unparse(indices[axis])):  # it counts from the end
                span = span.plus(Span.between(extent, extent, len(state.own)))
            if not (self._allows(span, extent, tie) if span else whole_rows and axis >= len(spans) and not tie):
                self._doubtful.add(array.name)
        return None

    def _allows(self, span: Span, extent: int, tie: Tie | None) -> bool:
        inside = span.value.low >= 0 and span.value.high < extent
        if tie is None:
            return inside
        low, high = span.distances[self._anchors.index(_Anchor.of(tie))]
        return (inside or tie.wraps) and -tie.width <= low and high < tie.finer + tie.width

    def _call(self, function: ast.expr, arguments: list[ast.expr], state: _State) -> Any:
        name = last_name(function)
        called = self._value(function.value if isinstance(function, ast.Attribute) else function, state)
        if type(called) is Frozen:
            definition = called.source.parse()
            values = [self._value(argument, state) for argument in arguments]
            values = [Span.between(value, value, len(state.own)) if type(value) is int else value for value in values]
            names = (parameter.arg for parameter in _parameters(definition))
            reader = _Reader(called.source, definition, self._anchors, self._doubtful, self._limit)
            return reader.run(state.own, dict(zip(names, values)))
        match arguments:
            case [ast.Call(kind, [_, *bounds]), ast.Name(id=inner)] if last_name(kind) in _NESTED_RANGES:
                if inner in self._nested:
                    return self._run_nested(inner, self._counter([self._span(b, state) for b in bounds], state), state)
            case [array, ast.List(indices) | ast.Tuple(indices), *others] if name.startswith("atomic_"):
                self._element(ast.Subscript(array, ast.Tuple(indices)), state)
                arguments = others
        if name != "extent":
            self._as_span(called, state)
        if called is _TEAM and name == "league_rank":
            return _own_index(0, state.own)
        if name == "len" and len(arguments) == 1:
            return _extent(self._value(arguments[0], state), 0)
        if name == "extent" and len(arguments) == 1:
            return _extent(called, self._value(arguments[0], state))
        spans: list[Any] = [self._span(argument, state) for argument in arguments]
        if name in ("min", "max") and len(spans) > 1 and None not in spans:
            choose = min if name == "min" else max
            return reduce(lambda a, b: a.bounded_by(b, choose, choose), spans)
        return None


def _items(table: Table, state: _State) -> Span | None:
    """Of a tuple from outside."""
    if not all(type(item) is int for item in table.items):
        return None
    return Span.between(min(table.items), max(table.items), len(state.own))


def _extent(array: Any, axis: Any) -> int | None:
    return array.shape[axis] if type(array) is Array and axis in range(len(array.shape)) else None


def _own_index(axis: int, own: tuple[Interval, ...]) -> Span:
    return Span(own[axis], tuple(Interval(0, 0) if k == axis else ANYWHERE for k in range(len(own))))


def _arithmetic(operator: ast.operator, first: Span, second: Span) -> Span | None:
    if isinstance(operator, ast.Add | ast.Sub):
        return first.plus(second) if isinstance(operator, ast.Add) else first.minus(second)
    if isinstance(operator, ast.Mod) and first.value.low >= 0 and first.value.high < second.value.low:
        return first
    if isinstance(operator, ast.Mult):
        ends = [a * b for a in first.value for b in second.value]
    elif isinstance(operator, ast.FloorDiv) and second.value.low > 0:
        ends = [a // b for a in first.value for b in second.value]
    elif isinstance(operator, ast.Mod) and second.value.low > 0:
        ends = [0, second.value.high - 1]
    else:
        return None
    return Span.between(min(ends), max(ends), len(first.distances))


def _compared(state: _State, sides: Any, sign: type[ast.cmpop]) -> _State | None:
    """What holds if the comparison does. Each side is its text and its span."""
    left, right = sides
    if left[1] is None or right[1] is None:
        return state
    for (node, span), (_, other), relation in ((left, right, sign), (right, left, _MIRRORED[sign])):
        (low, high), (least, most) = span.value, other.value
        if relation is ast.NotEq:
            low, high = low + (least == most == low), high - (least == most == high)
        if relation in (ast.Gt, ast.GtE, ast.Eq):
            low = max(low, least + (relation is ast.Gt))
        if relation in (ast.Lt, ast.LtE, ast.Eq):
            high = min(high, most - (relation is ast.Lt))
        value = Interval(low, high)
        own = tuple(index.within(value.minus(distance)) for index, distance in zip(state.own, span.distances))
        if any(interval.low > interval.high for interval in (value, *own)):
            return None
        state = _State(own, state.variables)
        if isinstance(node, ast.Name):
            state = state.setting(node.id, Span(value, span.distances))
    return state


@lru_cache(maxsize=1024)
def doubtful(
    workunit: Callable[..., Any], rank: int, box: Box, arrays: tuple[Array, ...], integers: tuple[tuple[str, int], ...]
) -> frozenset[str]:
    """The arrays that some work item may use beyond their reach or their edges. `rank` is 0 for teams."""
    source, found = Source.of(workunit), set[str]()
    ties = (tie for array in arrays for tie in array.ties)
    definition, anchors = source.parse(), list(dict.fromkeys([*map(_Anchor, range(len(box))), *map(_Anchor.of, ties)]))
    own = tuple(
        Interval(box[index].start * finer // coarser, (box[index].stop - 1) * finer // coarser)
        for index, finer, coarser in anchors
    )
    given: dict[str, Any] = {array.name: array for array in arrays}
    given |= {name: Span.between(value, value, len(own)) for name, value in integers}
    for axis, parameter in enumerate(_parameters(definition)[: len(box)]):
        parameter.annotation, given[parameter.arg] = None, _own_index(axis, own) if rank else _TEAM
    if all(box):
        _Reader(source, definition, anchors, found, _LIMITS["int64"]).run(own, given)
    return frozenset(found)


@lru_cache(maxsize=1024)
def only_sets_own(workunit: Callable[..., Any], rank: int, array: str) -> bool:
    """Whether every work item sets its own element of the parameter `array`, and does nothing else with it."""
    definition = Source.of(workunit).parse()
    nodes, own = list(ast.walk(definition)), [parameter.arg for parameter in _parameters(definition)[:rank]]
    assignments = (statement for statement in definition.body if isinstance(statement, ast.Assign))
    targets = (_subscripts(target) for statement in assignments for target in statement.targets)
    return (
        any(list(map(ast.unparse, [root, *indices])) == [array, *own] for root, indices in targets)
        and sum(isinstance(node, ast.Name) and node.id == array for node in nodes) == 1
        and set(own).isdisjoint(_stored([definition]))
        and not any(isinstance(node, ast.Return) for node in nodes)
    )
