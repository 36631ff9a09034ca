"""Python functions and their statements to C++."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy

from ..errors import WorkunitError
from ..language import AccType, ListType, SpanType, TupleType, Type, ViewType
from ..operations import BOOL, CPP_TYPES, INT64, DType, Kind, promote
from . import teams
from .expressions import Expressions, annotated_type, passed
from .signature import always_returns, parameter_type
from .source import Source
from .unit import Unit
from .values import NOTHING, Value, concrete, convert, cpp_type, identifier, is_weak, kind_of, last_name

_LOOP_HINTS = {"range": "", "simd": "GRANUM_SIMD ", "interleaved": "GRANUM_INTERLEAVE ", "unrolled": "GRANUM_UNROLL "}
_WHOLE = (ViewType, TupleType, SpanType)  # what a variable can stand for, besides a number


class _Widened(Exception):
    """A variable or the result of a function needs a wider dtype than it was given: the translation starts again."""


def _joined(held: Kind, new: Kind) -> Kind:
    """The type that holds both. Signed and unsigned 64-bit integers have none, and stay as they were."""
    if isinstance(held, type) and isinstance(new, type):
        return type(held() + new())
    joined = promote((held, new))
    return held if joined.kind == "f" and {numpy.dtype(held).kind, numpy.dtype(new).kind} == {"i", "u"} else joined


class Function:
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
        self._widths: dict[str, DType] = {}  # of the variables that have outgrown their first value
        self._returned: list[Kind] = []
        while True:
            try:
                self._translate(given)
                return
            except _Widened as restart:
                if restart.args[0] is not self:
                    raise

    def _translate(self, given: Sequence[Type | type | None]) -> None:
        outer = self._outer
        self._expressions = Expressions(self._source, self._unit, self)
        self._variables = self._expressions.variables
        self._variables.update(outer._variables if outer else {})
        self._own: dict[str, bool] = {}  # this function's variables, and whether they may widen
        self.nested: dict[str, ast.FunctionDef] = dict(outer.nested) if outer else {}
        self.nested.pop(self.name, None)
        self._declarations: list[str] = []
        self._lines: list[str] = []
        self._depth = 1
        self.parameters: dict[str, Type] = {}
        self.result: Type | type = NOTHING
        if self._source.written_by_hand:
            names = (node for node in ast.walk(self._node) if isinstance(node, ast.Name))
            self._expressions.local_names = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        with self._locating(self._node):
            self._read_signature(given)
            self._block(self._node.body)
            if self.result is not NOTHING and not always_returns(self._node.body):
                raise TypeError(f"{self.name} can end without returning a value")

    def _signature(self) -> str:
        return ", ".join(
            f"{cpp_type(kind)}{'&' * isinstance(kind, AccType)}{' __restrict__' * isinstance(kind, SpanType)} "
            + "given_" * (parameter in self._widths)
            + identifier(parameter)
            for parameter, kind in self.parameters.items()
        )

    def definition(self, qualifier: str, name: str) -> str:
        header = f"{qualifier} {cpp_type(self.result)} {name}({self._signature()}) {{"
        return "\n".join([header, *self._declarations, *self._lines, "}"])

    def call(self, helper: Callable[..., Any], arguments: list[Value]) -> Value:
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
        return Value(f"{name}({passed(arguments, list(function.parameters.values()))})", function.result)

    def closure(self, name: str, given: Sequence[Type | type]) -> tuple[str, list[Type], Type | type]:
        """A nested function as a C++ lambda, with the types of its parameters and of its result."""
        if name not in self.nested:
            raise TypeError(f"{name} is not a function defined inside this one")
        inner = Function(self._source, self.nested[name], given, self._unit, self)
        # `@pk.outlined` gives a function all registers, where a long caller would leave its loops too few.
        outlined = "outlined" in map(last_name, self.nested[name].decorator_list)
        header = f"[&]({inner._signature()}){' __attribute__((noinline))' * outlined} -> {cpp_type(inner.result)} {{"
        code = "\n".join([header, *inner._declarations, *inner._lines, "}"])
        return code, list(inner.parameters.values()), inner.result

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
            self._variables[name] = Value(identifier(name), kind.dtype if isinstance(kind, AccType) else seen_as)
            if (like := lifted.get(name)) is not None:
                self._variables[name] = Value(identifier(name), type(like), like)
            self._own[name] = parameter.annotation is None and isinstance(kind, numpy.dtype)
            if name in self._widths:
                start = convert(Value(f"given_{identifier(name)}", kind), self._widths[name])
                self._declarations.append(f"  {cpp_type(start.type)} {identifier(name)} = {start.code};")
                self._variables[name] = Value(identifier(name), start.type)
        if self._node.returns and ast.unparse(self._node.returns) != "None":
            self.result = annotated_type(self._node.returns)

    def _emit(self, line: str) -> None:
        self._lines.append("  " * self._depth + line)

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
        self._block(statements)
        self._depth -= 1
        self._emit("}")

    def _declare(self, name: str, kind: Type, length: int | None = None, inferred: bool = False) -> None:
        """Variables live for the whole function, as in Python."""
        if name in self._own:
            if self._variables[name].type != kind:
                raise TypeError(f"{name} already has another type")
            return
        if inferred:
            kind = self._widths.get(name, kind)
        self._own[name] = inferred
        # An inner variable gets a name of its own, since its first value may come from the outer one.
        code = identifier(name) if name not in self._variables else f"inner_{self._variables[name].code}"
        self._variables[name] = Value(code, kind)
        if isinstance(kind, ListType):
            self._declarations.append(f"  {CPP_TYPES[kind.dtype]} {code}[{length}];")
        else:
            self._declarations.append(f"  {cpp_type(kind)} {code}{{}};")

    def _make_room(self, name: str, value: Value) -> None:
        if name not in self._own and self._outer is not None:
            self._outer._make_room(name, value)
            return
        held = self._variables[name].type
        if self._own[name] and isinstance(held, numpy.dtype) and (joined := _joined(held, kind_of(value))) != held:
            self._widths[name] = numpy.dtype(joined)
            raise _Widened(self)

    def _store(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value)
            return
        if isinstance(target, ast.Subscript):
            place = self._expressions.place(target)
        elif isinstance(target, ast.Name):
            if target.id not in self._variables:
                whole = value.type if isinstance(value.type, _WHOLE) else concrete(value)
                self._declare(target.id, whole, inferred=True)
            self._make_room(target.id, value)
            place = self._variables[target.id]
            if isinstance(place.type, _WHOLE):
                if value.type != place.type:
                    raise TypeError(f"{target.id} already stands for another array, or has another type")
                self._emit(f"{place.code} = {value.code};")
                return
        else:
            raise TypeError(f"a workunit cannot assign to {ast.unparse(target)}")
        self._emit(f"{place.code} = {convert(value, concrete(place)).code};")

    def _held(self, value: Value) -> Value:
        """The value as it is now, evaluated once."""
        if is_weak(value) or not isinstance(value.type, numpy.dtype | TupleType | ViewType):
            return value
        name = f"held{len(self._lines)}_{len(self._variables)}"
        self._emit(f"const {cpp_type(value.type)} {name} = {value.code};")
        return Value(name, value.type)

    def _unpack(self, targets: list[ast.expr], value: Value) -> None:
        if not isinstance(value.type, TupleType) or len(value.type.dtypes) != len(targets):
            raise TypeError(f"{len(targets)} numbers are needed to unpack")
        held = self._held(value)
        for number, (target, dtype) in enumerate(zip(targets, value.type.dtypes)):
            self._store(target, Value(f"{held.code}.item{number}", dtype))

    def _Assign(self, node: ast.Assign) -> None:
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=items)) if len(targets) == len(
                items
            ):
                values = [self._held(self._expressions.value(item)) for item in items]
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.List(elts=items) | ast.BinOp(ast.List(elts=items))):
                dtype = promote(tuple(kind_of(self._expressions.value(item)) for item in items) or (BOOL,))
                if dtype.kind not in "fc":
                    raise TypeError(f"say what the list holds, as in `{name}: list[int] = ...`")
                self._declare_list(name, ListType(dtype), node.value)
                return
            case _:
                targets, value = node.targets, self._expressions.value(node.value)
                values = [value] if len(targets) == 1 else [self._held(value)] * len(targets)
        for target, value in zip(targets, values):
            self._store(target, value)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        expressions = self._expressions
        if isinstance(node.target, ast.Subscript) and any(isinstance(part, ast.Call) for part in ast.walk(node.target)):
            place = expressions.place(node.target)  # a call in the index may have an effect, so it is made once
            result = expressions.binary(node.op, Value("place", place.type), expressions.value(node.value))
            self._emit(f"{{ auto& place = {place.code}; place = {convert(result, concrete(place)).code}; }}")
        else:
            self._store(node.target, expressions.binary(node.op, *map(expressions.value, (node.target, node.value))))

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        kind = annotated_type(node.annotation)
        if not isinstance(node.target, ast.Name) or not isinstance(kind, numpy.dtype | ListType | ViewType):
            raise TypeError("a local variable is a number, a list of numbers or a view")
        if isinstance(kind, ListType):
            self._declare_list(node.target.id, kind, node.value)
        elif isinstance(kind, ViewType) and "Scratch" in ast.unparse(node.annotation):
            view, complaint = teams.scratch(self._expressions, node.value, kind)
            self._store(node.target, view)
            leave = "return;" if self.result is NOTHING else "return {};"
            self._emit(f"if (!{self._variables[node.target.id].code}.data) {{ {complaint} {leave} }}")
        else:
            value = None if node.value is None else self._expressions.value(node.value)
            if not isinstance(kind, ViewType):
                self._declare(node.target.id, kind)
            if value is not None:
                self._store(node.target, value)

    def _declare_list(self, name: str, kind: ListType, initial: ast.expr | None) -> None:
        match initial:
            case ast.Call(func=function, args=[ast.Constant(value=int(length))]) if last_name(function) == "empty":
                self._declare(name, kind, length)
            case ast.BinOp(left=ast.List(elts=[element]), op=ast.Mult(), right=ast.Constant(value=int(length))):
                self._declare(name, kind, length)
                value = convert(self._expressions.value(element), kind.dtype)
                self._emit(f"for (auto& element : {self._variables[name].code}) element = {value.code};")
            case ast.List(elts=elements) if elements:
                self._declare(name, kind, len(elements))
                for position, element in enumerate(elements):
                    value = convert(self._expressions.value(element), kind.dtype)
                    self._emit(f"{self._variables[name].code}[{position}] = {value.code};")
            case _:
                raise TypeError("a list starts as [a, b, ...], [a] * n or pk.empty(n), with a constant n")

    def _If(self, node: ast.If) -> None:
        self._nested(f"if ({self._expressions.condition(node.test)})", node.body)
        if node.orelse:
            self._nested("else", node.orelse)

    def _While(self, node: ast.While) -> None:
        if node.orelse:
            raise TypeError("a loop in a workunit has no else")
        self._nested(f"while ({self._expressions.condition(node.test)})", node.body)

    def _For(self, node: ast.For) -> None:
        loop = node.iter
        ranged = isinstance(loop, ast.Call) and last_name(loop.func) in _LOOP_HINTS and 1 <= len(loop.args) <= 3
        if not (ranged and isinstance(loop, ast.Call) and isinstance(node.target, ast.Name)) or node.orelse:
            raise TypeError("a loop in a workunit is `for name in range(...)`, without else")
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
        self._nested(f"{hint}for (int64_t {setup}; {test}; {advance})", node.body, first)

    def _Return(self, node: ast.Return) -> None:
        if node.value is None or ast.unparse(node.value) == "None":
            if self._returned or self.result is not NOTHING:
                raise TypeError(f"{self.name} returns a value elsewhere, so it must here")
            self._emit("return;")
            return
        items = node.value.elts if isinstance(node.value, ast.Tuple) else [node.value]
        values = [self._expressions.value(item) for item in items]
        several = isinstance(node.value, ast.Tuple)
        if isinstance(kind := values[0].type, TupleType):
            held, several = self._held(values[0]), True
            values = [Value(f"{held.code}.item{number}", dtype) for number, dtype in enumerate(kind.dtypes)]
        if self._node.returns is None:
            dtypes = self._result_dtypes(list(map(kind_of, values)))
            self.result = TupleType(dtypes) if several else dtypes[0]
        if isinstance(self.result, TupleType):
            self._emit(f"return {self._expressions.pack(values, self.result).code};")
        elif isinstance(self.result, numpy.dtype) and not several:
            self._emit(f"return {convert(values[0], self.result).code};")
        else:
            raise TypeError(f"this does not fit the result that {self.name} declares")

    def _result_dtypes(self, kinds: list[Kind]) -> tuple[DType, ...]:
        """Those that hold what every return gives."""
        earlier = self._returned
        if earlier and len(earlier) != len(kinds):
            raise TypeError(f"{self.name} returns {len(earlier)} numbers elsewhere")
        self._returned = list(map(_joined, earlier or kinds, kinds))
        dtypes = tuple(map(numpy.dtype, self._returned))
        if not earlier or dtypes != tuple(map(numpy.dtype, earlier)):
            raise _Widened(self)
        return dtypes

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
