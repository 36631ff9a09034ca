"""Python functions and their statements to C++."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy

from ..errors import WorkunitError
from ..language import AccType, SmallType, SpanType, TupleType, Type
from ..operations import INT64
from . import intervals
from .annotations import declared_type
from .assignments import Assignments, Widened
from .expressions import Expressions
from .grids import SEQUENCES, fitted, joined, pack, parts_of
from .paths import parameters_of, stored_names
from .sequences import as_range_loop
from .signature import always_returns, parameter_type
from .source import Source
from .structs import is_changeable
from .unit import Unit
from .values import NOTHING, Value, concrete, convert, cpp_type, identifier, kind_of, last_name

_LOOP_HINTS = {"range": "", "simd": "GRANUM_SIMD ", "interleaved": "GRANUM_INTERLEAVE ", "unrolled": "GRANUM_UNROLL "}


class Function(Assignments):
    """One translated function. `given` are the types of the arguments, for parameters without annotations.

    A function defined inside another has that as its `outer`, and shares its variables.
    """

    def __init__(
        self,
        source: Source,
        node: ast.FunctionDef,
        given: Sequence[Type | type | None],
        unit: Unit,
        outer: "Function | None" = None,
    ) -> None:
        self._source, self._node, self._unit, self._outer = source, node, unit, outer
        self.name = node.name
        self._widths = {}
        self._returned: list[Any] = []
        self._stored = stored_names(node) if source.written_by_hand else []
        self._once = {name for name in self._stored if self._stored.count(name) == 1}
        self._once -= {parameter.arg for parameter in parameters_of(node)}
        while True:
            try:
                self._translate(given)
                return
            except Widened as restart:
                if restart.args[0] is not self:
                    raise

    def _translate(self, given: Sequence[Type | type | None]) -> None:
        outer = self._outer
        assert outer is None or isinstance(outer, Function)
        self._expressions = Expressions(self._source, self._unit, self)
        self._variables = self._expressions.variables
        self._variables.update(outer._variables if outer else {})
        self._own = {}
        self._shared, self.changed = (outer._shared, outer.changed) if outer else (set(), set())
        self._returned_roots: set[str] = set()
        if outer:
            self._once &= outer._once
            self._expressions.intervals.update(outer._expressions.intervals)
        self.nested: dict[str, ast.FunctionDef] = dict(outer.nested) if outer else {}
        self.nested.pop(self.name, None)
        self._declarations, self._lines = [], []
        self._depth = 1
        self.parameters: dict[str, Type] = {}
        self.result = NOTHING
        self._expressions.local_names = set(self._stored)
        with self._locating(self._node):
            self._read_signature(given)
            self._block(self._node.body)
            self._check_parameters()
            if self.result is not NOTHING and not always_returns(self._node.body):
                raise TypeError(f"{self.name} can end without returning a value")

    def _by_reference(self, name: str) -> bool:
        kind = self.parameters[name]
        if name in self._stored and not self._changes(name):
            return isinstance(kind, AccType)
        return isinstance(kind, AccType | SmallType) or is_changeable(kind)

    def _changes(self, name: str) -> bool:
        kind = self.parameters[name]
        return (isinstance(kind, SmallType) or is_changeable(kind)) and identifier(name) in self.changed

    def _signature(self) -> str:
        parameters = [
            f"{cpp_type(kind)}{'&' * self._by_reference(name)}{' __restrict__' * isinstance(kind, SpanType)} "
            + "given_" * (name in self._widths)
            + identifier(name)
            for name, kind in self.parameters.items()
        ]
        return ", ".join(["const granum::Item& item"] * self._unit.has_items + parameters)

    def definition(self, qualifier: str, name: str) -> str:
        header = f"{qualifier} {cpp_type(self.result)} {name}({self._signature()}) {{"
        return "\n".join([header, *self._declarations, *self._lines, "}"])

    def call(self, helper: Any, arguments: list[Value]) -> Value:
        known, given = self._unit.helpers, [value.type for value in arguments]
        key = (helper, *[(kind, type(kind)) for kind in given])  # a dtype compares equal to Python's type
        if key not in known:
            known[key] = None
            name, source = f"helper{len(known)}", Source.of(helper)
            function = Function(source, source.parse(), given, self._unit)
            self._unit.definitions.append(function.definition("GRANUM_FUNCTION", name))
            known[key] = name, function
        if known[key] is None:
            raise TypeError("a function that a workunit calls cannot be recursive")
        name, function = known[key]
        return self._call_of(name, function, arguments)

    def call_nested(self, name: str, arguments: list[Value]) -> Value:
        return self._call_of(*self._lambda(name, [value.type for value in arguments]), arguments)

    def _call_of(self, code: str, function: "Function", arguments: list[Value]) -> Value:
        """A function that changes a local array, or returns it, does so to the caller's."""
        codes, root = [], ""
        for (name, kind), value in zip(function.parameters.items(), arguments):
            if function._changes(name) and value.root and is_changeable(kind):
                self.changed.add(value.root)
            elif function._changes(name) and value.root:
                self._change(value)
            if identifier(name) in function._returned_roots or identifier(name) in function._shared:
                root = root or value.root
            if function._by_reference(name) and not isinstance(kind, AccType):
                self._unit.need("small")
                codes.append(f"granum::lasting({value.code})")
            else:
                codes.append(convert(value, kind).code if isinstance(kind, numpy.dtype) else value.code)
        root = root or min(
            function._returned_roots - {function._variables[own].root for own in function._own}, default=""
        )
        result = Value(self._unit.call(code, *codes), function.result)
        return result._replace(root=root, copied=True) if root and isinstance(result.type, SmallType) else result

    def closure(self, name: str, given: Sequence[Type | type]) -> tuple[str, list[Type], Type | type]:
        """A nested function as a C++ lambda, with the types of its parameters and of its result."""
        code, inner = self._lambda(name, given)
        return code, list(inner.parameters.values()), inner.result

    def _lambda(self, name: str, given: Sequence[Type | type]) -> tuple[str, "Function"]:
        if name not in self.nested:
            raise TypeError(f"{name} is not a function defined inside this one")
        inner = Function(self._source, self.nested[name], given, self._unit, self)
        # `@pk.outlined` gives a function all registers, where a long caller would leave its loops too few.
        outlined = "outlined" in map(last_name, self.nested[name].decorator_list)
        header = f"[&]({inner._signature()}){' __attribute__((noinline))' * outlined} -> {cpp_type(inner.result)} {{"
        return "\n".join([header, *inner._declarations, *inner._lines, "}"]), inner

    @contextmanager
    def _locating(self, node: ast.AST) -> Iterator[None]:
        try:
            yield
        except WorkunitError:
            raise
        except TypeError as error:
            raise self._source.error(node, str(error)) from None

    def _read_signature(self, given: Sequence[Type | type | None]) -> None:
        arguments = self._node.args
        parameters = arguments.posonlyargs + arguments.args
        if arguments.vararg or arguments.kwarg or arguments.kwonlyargs or arguments.defaults:
            raise TypeError("parameters of a workunit are plain names, without defaults")
        lifted = {} if self._outer else self._source.lifted
        further = len(lifted)
        if (given or self._source.written_by_hand) and len(given) != len(parameters):
            raise TypeError(f"{self.name} takes {len(parameters) - further} arguments, not {len(given) - further}")
        for position, parameter in enumerate(parameters):
            name, seen_as = parameter.arg, parameter_type(parameter, given[position] if given else None)
            kind = self.parameters[name] = numpy.dtype(seen_as) if isinstance(seen_as, type) else seen_as
            if name in self._expressions.local_names:
                seen_as = kind
            self._variables[name] = self._variable(
                identifier(name), kind.dtype if isinstance(kind, AccType) else seen_as
            )
            self._expressions.intervals.pop(name, None)
            if (like := lifted.get(name)) is not None:
                self._variables[name] = Value(identifier(name), type(like), like)
            self._own[name] = parameter.annotation is None and isinstance(kind, numpy.dtype)
            if name in self._widths:
                start = fitted(self._expressions, Value(f"given_{identifier(name)}", kind), self._widths[name])
                self._declarations.append(f"  {cpp_type(self._widths[name])} {identifier(name)} = {start.code};")
                self._variables[name] = self._variable(identifier(name), self._widths[name])
        self._declared = declared_type(self._node.returns)
        if isinstance(self._declared, numpy.dtype | TupleType):
            self.result = self._declared

    def _check_parameters(self) -> None:
        rebound = [part.targets for part in ast.walk(self._node) if isinstance(part, ast.Assign)]
        for name in filter(self._changes, self.parameters):
            if any(name in stored_names(target) for targets in rebound for target in targets):
                raise TypeError(f"{name} is the caller's and is changed in place, so it cannot be assigned to")

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            with self._locating(statement):
                handler = getattr(self, f"_{type(statement).__name__}", None)
                if handler is None:
                    raise TypeError(f"a workunit cannot use a statement of the kind {type(statement).__name__}")
                handler(statement)

    def _nested(self, header: str, statements: list[ast.stmt], *first: str) -> None:
        self._emit(f"{header} {{")
        self._depth += 1
        for line in first:
            self._emit(line)
        known = self._expressions.intervals
        before = set(known)
        self._block(statements)
        for name in known.keys() - before:  # it is still zero if the block has not run
            known[name] = min(known[name][0], 0), max(known[name][1], 0)
        self._depth -= 1
        self._emit("}")

    def _If(self, node: ast.If) -> None:
        self._nested(f"if ({self._expressions.condition(node.test)})", node.body)
        if node.orelse:
            self._nested("else", node.orelse)

    def _While(self, node: ast.While) -> None:
        if node.orelse:
            raise TypeError("a loop in a workunit has no else")
        test = self._expressions.condition(node.test)
        self._unit.may_spin = True
        self._nested(f"while ({test}{' && !item.failed' * self._unit.has_items})", node.body)

    def _For(self, node: ast.For) -> None:
        loop = node.iter
        if node.orelse:
            raise TypeError("a loop in a workunit has no else")
        if not (isinstance(loop, ast.Call) and last_name(loop.func) in _LOOP_HINTS):
            return self._block(as_range_loop(self._expressions, node))
        if not (1 <= len(loop.args) <= 3 and isinstance(node.target, ast.Name)):
            raise TypeError("a loop over a range is `for name in range([start,] stop[, step])`")
        bounds = [self._expressions.index(bound) for bound in loop.args]
        start, stop = ("0", bounds[0]) if len(bounds) == 1 else bounds[:2]
        # The bounds are evaluated once, and assigning to the target does not steer the loop.
        at, end, step = (f"{name}{self._depth}" for name in ("at", "end", "step"))
        hint = _LOOP_HINTS[last_name(loop.func)]
        setup, test, advance = f"{at} = {start}, {end} = {stop}", f"{at} < {end}", f"++{at}"
        if len(bounds) == 3:
            setup, advance = f"{setup}, {step} = {bounds[2]}", f"{at} += {step}"
            test = test if hint else f"{step} > 0 ? {test} : {step} < 0 && {at} > {end}"
        if node.target.id not in self._own:
            self._declare(node.target.id, INT64, inferred=True)
        target = self._variables[node.target.id]
        first = f"{target.code} = {convert(Value(at, INT64), concrete(target)).code};"
        steady = self._source.tree and not any(node.target.id in stored_names(part) for part in node.body)
        steady = steady and not any(node.target.id in stored_names(inner) for inner in self.nested.values())
        known = (
            intervals.counter(self._expressions, loop.args) if steady and target.type in ("int32", "int64") else None
        )
        self._unit.may_spin |= any([intervals.constant(self._expressions, bound) is None for bound in loop.args])
        with self._expressions.naming(node.target.id, target, known):
            self._nested(f"{hint}for (int64_t {setup}; {test}; {advance})", node.body, first)

    def _Return(self, node: ast.Return) -> None:
        if node.value is None or ast.unparse(node.value) == "None":
            if self._returned or self.result is not NOTHING:
                raise TypeError(f"{self.name} returns a value elsewhere, so it must here")
            self._emit("return;")
            return
        items = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
        values = [self._expressions.value(item) for item in items]
        self._returned_roots.update(value.root for value in values if value.root)
        form = TupleType(()) if isinstance(node.value, ast.Tuple) else None
        if form is None and isinstance(kind := values[0].type, TupleType):
            form, values = kind, parts_of(self._held(values[0]))
        if not isinstance(self._declared, numpy.dtype | TupleType):
            parts = self._result_types(
                [part.type if isinstance(part.type, SEQUENCES) else kind_of(part) for part in values]
            )
            self.result = parts[0] if form is None else replace(form, dtypes=parts)
        if isinstance(self.result, TupleType) != (form is not None):
            raise TypeError(f"this does not fit the result that {self.name} declares")
        if isinstance(self.result, TupleType):
            self._emit(f"return {pack(self._expressions, values, self.result).code};")
        else:
            self._emit(f"return {fitted(self._expressions, values[0], self.result).code};")

    def _result_types(self, kinds: list[Any]) -> tuple[Any, ...]:
        """Those that hold what every return gives."""
        earlier = self._returned
        self._returned = list(map(joined, earlier or kinds, kinds))
        if (earlier and len(earlier) != len(kinds)) or any(kind is None for kind in self._returned):
            raise TypeError(f"{self.name} returns something of another kind or length elsewhere")
        now, before = (
            [numpy.dtype(k) if isinstance(k, type) else k for k in part] for part in (self._returned, earlier)
        )
        if now != before:
            raise Widened(self)
        return tuple(now)

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        self.nested[node.name] = node

    def _Nonlocal(self, node: ast.Nonlocal) -> None:
        pass

    def _Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):  # a docstring is no code
            self._emit(f"{self._expressions.value(node.value).code};")

    def _Break(self, node: ast.Break) -> None:
        self._emit("break;")

    def _With(self, node: ast.With) -> None:
        """In generated workunits, `with pk.block(3):` holds statements that `pk.leave(3)` jumps out of."""
        match node.items:
            case [ast.withitem(ast.Call(args=[ast.Constant(int(number))]))] if not self._source.written_by_hand:
                self._nested("", node.body)
                self._emit(f"after_block{number:d}:;")
            case _:
                raise TypeError("a workunit cannot use a statement of the kind With")

    def _Continue(self, node: ast.Continue) -> None:
        self._emit("continue;")

    def _Pass(self, node: ast.Pass) -> None:
        pass
