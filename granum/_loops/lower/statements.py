"""A loop's statements, and those of the functions that it calls, as lines of a workunit."""

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from ...kernels import policy
from ...kernels.operations import INT64
from .. import syntax
from ..definitions import definition
from ..frames import Variables as Frame
from . import arrays, bounds, flow, indexing, numbers, operators
from .arrays import Impure, Many
from .expressions import NAMES, Expressions, count_of
from .flow import RESULT, Edge, Scope, Turning
from .indexing import Index, Selection
from .inputs import Inputs, Source
from .values import (
    NONE,
    Array,
    Code,
    Group,
    Held,
    Move,
    Number,
    Thing,
    TooLarge,
    Unsupported,
    Value,
    Variables,
    arrays_in,
    constant,
    integer,
    minus,
    moves,
    plus,
    settled,
    times,
)
from .writer import Cause, Level, Lines, Place, Step, Writer

_MOST_PASSES = 12  # over a loop's body, until its types have settled
_MOST_STATEMENTS = 4000  # in all passes: called functions are written out at each call
_FEW_TURNS = 64


def walk_name(loop: ast.For) -> str:
    """The hidden variable with what the loop walks over, and its turn."""
    return f" walk {loop.lineno} {loop.col_offset}"


class Lowering:
    """`doubted` are the lines on which an index has turned out to be negative; None stands for all."""

    def __init__(self, frame: Frame, own_names: set[str], general: bool, doubted: set[int] | None) -> None:
        self.writer = Writer(self._held_arrays)
        self.inputs = Inputs(self.writer, frame, own_names, general)
        self.expressions = Expressions(self.writer, self.inputs, frame, self)
        self.scopes = [Scope("v", None, own_names)]
        self._top_level = frame.top_level  # where annotations are kept
        self.walks_lists = False
        self._index_checks = bounds.IndexChecks(self.writer, self.expressions, doubted)
        self._calls: dict[tuple[str, ast.Call], Scope] = {}
        self._heads: dict[tuple[str, ast.AST], Variables] = {}  # from the last pass over an enclosing loop
        self._with_effects: set[ast.expr] = set()
        self._branches = self._statements = 0

    def _held_arrays(self) -> Iterator[Array]:
        for scope in self.scopes:
            for held in scope.variables.values():
                yield from arrays_in(held.value)

    def trusts(self, line: int) -> bool:
        return self._index_checks.trusts(line)

    def stand(self, line: int) -> None:
        """From here on, a failed check has Python go on at the present step."""
        self.writer.line = line
        if not self.scopes[-1].repeatable:
            levels = (Level(scope.function, tuple(scope.steps), dict(scope.variables)) for scope in self.scopes)
            self.writer.place = Place(tuple(levels))

    def edge(self) -> Edge:
        return Edge(self.writer.later(), dict(self.scopes[-1].variables), self.writer.place)

    def block(self, statements: list[ast.stmt], loop: syntax.Loop | None = None) -> bool:
        """Returns whether its end can be reached."""
        steps = self.scopes[-1].steps
        steps.append(Step(statements, 0, loop))
        try:
            for position, statement in enumerate(statements):
                steps[-1] = Step(statements, position, loop)
                self.stand(statement.lineno)
                if not self._statement(statement):
                    return False
            steps[-1] = Step(statements, len(statements), loop)
            self.stand(self.writer.line)
            return True
        finally:
            steps.pop()

    def _statement(self, node: ast.stmt) -> bool:
        """One that only some turns reach, such as a `print`, need not be compiled."""
        writer, scope = self.writer, self.scopes[-1]
        self._statements += 1
        if self._statements > _MOST_STATEMENTS:
            raise TooLarge("it is too long, with the functions that it calls")
        handler: Callable[[Any], bool | None] | None = getattr(self, f"_{type(node).__name__}", None)
        place, edges = writer.place, [scope.returns, *[ways for loop in scope.loops for ways in loop[1:]]]
        counts = [len(ways) for ways in edges]
        mark, variables, lines = writer.mark(), dict(scope.variables), writer.later()
        try:
            if handler is None:
                raise Unsupported(f"line {node.lineno} has a {type(node).__name__}")
            counted = scope.function is None or bool(scope.loops)
            writer.charge(0 if isinstance(node, ast.If | syntax.Loop) else syntax.weight([node]) - 1, counted)
            with writer.into(lines):
                return handler(node) is not False
        except Unsupported as error:
            if isinstance(error, Impure) and not scope.repeatable and self._is_new_call(node):
                again = True
            elif (
                self._branches
                and not isinstance(error, TooLarge)
                and not (isinstance(error, Impure) and scope.repeatable)
            ):
                again = False
            else:
                raise
            lines.clear()
            writer.back_to(mark)
            writer.place, writer.line, scope.variables = place, node.lineno, variables
            for ways, count in zip(edges, counts):
                del ways[count:]
            if again:
                return self._statement(node)
            writer.leave(Cause.CHECK, str(error))
            return False

    def _is_new_call(self, node: ast.stmt) -> bool:
        """A call that is a statement's whole value may have effects: Python can finish it, and then the statement."""
        call = node.value if isinstance(node, ast.Expr | ast.Assign | ast.Return) else None
        if not isinstance(call, ast.Call) or call in self._with_effects:
            return False
        self._with_effects.add(call)
        return True

    def bind(self, values: dict[str, Value]) -> None:
        """All at once."""
        scope, found = self.scopes[-1], list[Move]()
        for name, value in values.items():
            held = settled(value, scope.spelling(name))
            found += moves(value, held, [])
            scope.variables[name] = Held(held)
        self.writer.move(found)

    def _keepable(self, value: Value) -> Any:
        """Nothing that could change, or be used up, while a variable holds it."""
        if isinstance(value, Group):
            if value.kind not in ("tuple", "range"):
                raise Unsupported(f"line {self.writer.line} keeps a {value.kind} in a variable")
            return Group(value.kind, tuple(map(self._keepable, value.items)))
        return arrays.stored(self.writer, value)

    def _pairs(self, target: ast.expr, value: Value) -> Iterator[tuple[ast.expr, Value]]:
        if not isinstance(target, ast.Tuple | ast.List):
            yield target, value
            return
        if isinstance(value, Many):
            array = arrays.in_memory(self.writer, value)
            arrays.same_extent(self.writer, array.shape[0], len(target.elts))
            items: Sequence[Value] = [self._row(array, constant(k)) for k in range(len(target.elts))]
        elif isinstance(value, Group) and arrays.is_sequence(value) and len(value.items) == len(target.elts):
            items = [arrays.stored(self.writer, item) for item in value.items]
        else:
            raise Unsupported(f"line {self.writer.line} cannot unpack its value")
        for pair in zip(target.elts, items):
            yield from self._pairs(*pair)

    def _row(self, array: Array, index: Number) -> Any:
        return indexing.read(self.writer, indexing.select(self.writer, array, [Index(index, True, True)]))

    def assign(self, targets: Sequence[ast.expr], value: Value) -> None:
        value = arrays.stored(self.writer, value) if len(targets) > 1 else value
        pairs = [pair for target in targets for pair in self._pairs(target, value)]
        names: dict[str, Value] = {}
        stores: list[Callable[[], None]] = []
        for target, item in pairs:
            if isinstance(target, ast.Name):
                names[target.id] = self._keepable(item)
            elif isinstance(target, ast.Subscript):
                reads_memory = any(isinstance(part, ast.Subscript | ast.Call) for part in syntax.walk([target.slice]))
                selection = self._target(target)
                if names.keys() & syntax.read([target]) or (stores and (reads_memory or not selection.in_order)):
                    raise Unsupported(f"a target on line {target.lineno} may depend on an earlier one")
                stores.append(indexing.prepare_store(self.writer, selection, item, len(pairs) == 1))
            else:
                raise Unsupported(f"line {target.lineno} assigns to {ast.unparse(target)}")
        for store in stores:
            store()
        self.bind(names)

    def _target(self, node: ast.Subscript) -> Selection:
        if not isinstance(owner := self.expressions.value(node.value), Array):
            raise Unsupported(f"{ast.unparse(node.value)} on line {node.lineno} is not an array")
        return self.expressions.selection(owner, node)

    def _Assign(self, node: ast.Assign) -> None:
        self.assign(node.targets, self._whole_value(node.value))

    def _whole_value(self, node: ast.expr) -> Value:
        value = self.expressions.value(node)
        self.scopes[-1].variables.pop(RESULT, None)
        return value

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is None or self._top_level:
            raise Unsupported(f"line {node.lineno} has an annotation")
        self.assign([node.target], self.expressions.value(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        writer, target, name = self.writer, node.target, NAMES[type(node.op)]
        owner = self.expressions.value(target.value) if isinstance(target, ast.Subscript | ast.Attribute) else None
        selection: Selection | None
        if isinstance(owner, Array) and isinstance(target, ast.Subscript):
            selection = self.expressions.selection(owner, target)
            old = indexing.read(writer, selection)
        else:
            old = self.expressions.value(target)
            if owner is not None and not (isinstance(old, Array) and self._takes_stores(owner)):
                raise Unsupported(f"line {node.lineno} assigns to {ast.unparse(target)}")
            selection = indexing.whole(old) if isinstance(old, Array) else None
        new = operators.operate(writer, name, old, self.expressions.value(node.value))
        if selection is None:
            return self.assign([target], new)
        if selection.shape and (name == "matmul" or not numpy.can_cast(new.dtype, old.dtype, "same_kind")):
            raise Unsupported(f"NumPy cannot do line {node.lineno} in place")
        return indexing.prepare_store(writer, selection, new)()

    def _takes_stores(self, owner: Value) -> bool:
        """`self.u += 1` stores the array that is there, which must go unnoticed."""
        if not isinstance(owner, Thing) or owner.source is None:
            return False
        kind: Any = type(self.inputs.objects[owner.source])
        return kind is dict or (kind.__setattr__ is object.__setattr__ and not issubclass(kind, tuple | type))

    def _Expr(self, node: ast.Expr) -> None:
        self._whole_value(node.value)

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Raise(self, node: ast.Raise) -> bool:
        self.writer.leave(Cause.CHECK)
        return False

    def _Assert(self, node: ast.Assert) -> None:
        self.writer.check(f"not {self.expressions.condition(node.test).code}" * __debug__)

    def _If(self, node: ast.If) -> bool:
        writer, scope = self.writer, self.scopes[-1]
        writer.charge(syntax.weight([node.test]), scope.function is None or bool(scope.loops))
        test = self.expressions.condition(node.test)
        if test.constant is not None:
            return self.block(node.body if test.constant else node.orelse)
        before, edges = scope.variables, []
        self._branches += 1
        try:
            for header, statements in ((f"if {test.code}", node.body), ("else", node.orelse)):
                scope.variables = dict(before)
                with writer.block(header), writer.repeated(0.5):
                    if self.block(statements):
                        edges.append(self.edge())
        finally:
            self._branches -= 1
        scope.variables = flow.meet(writer, edges, scope.spelling)
        return bool(edges)

    def _Break(self, node: ast.Break) -> bool:
        loop = self.scopes[-1].loops[-1]
        if len(self.scopes) == 1 and len(self.scopes[0].loops) == 1:
            self.writer.leave(Cause.BREAK)
        else:
            loop.breaks.append(self.edge())
            self.writer.emit(f"pk.leave({loop.block})")
        return False

    def _Continue(self, node: ast.Continue) -> bool:
        self.scopes[-1].loops[-1].continues.append(self.edge())
        self.writer.emit("continue")
        return False

    def _Return(self, node: ast.Return | None) -> bool:
        scope = self.scopes[-1]
        if scope.function is None:
            self.writer.leave(Cause.RETURN)
            return False
        value = self._keepable(NONE if node is None or node.value is None else self._whole_value(node.value))
        held = settled(value, scope.spelling(RESULT))
        self.writer.move(list(moves(value, held, [])))
        scope.returns.append(Edge(self.writer.later(), {RESULT: Held(held)}, self.writer.place))
        self.writer.emit(f"pk.leave({scope.block})")
        return False

    def inline(self, function: int, arguments: list[Value], options: dict[str, Value], node: ast.Call) -> Value:
        """Write out the body of a user's function."""
        writer, caller, real = self.writer, self.scopes[-1], self.inputs.objects[function]
        if (tree := definition(real)) is None or (obstacle := syntax.obstacle(tree.body)):
            raise Unsupported(f"in {real.__name__}, {'the source cannot be read' if tree is None else obstacle}")
        if any(self.inputs.objects[scope.function].__code__ is real.__code__ for scope in self.scopes[1:]):  # type: ignore[index]
            raise Unsupported(f"{real.__name__} calls itself")
        given = {name: self._keepable(value) for name, value in self._parameters(function, arguments, options).items()}
        earlier = self._calls.setdefault((caller.prefix, node), Scope(f"f{len(self._calls)}", function, set()))
        repeatable = caller.repeatable or node not in self._with_effects
        scope = Scope(earlier.prefix, function, {*given, *syntax.assigned(tree.body)}, repeatable, writer.serial())
        scope.numbers = earlier.numbers
        line, oldest, branches = writer.line, writer.oldest_writable, self._branches
        if repeatable and oldest is None:
            writer.oldest_writable = writer.buffers + 1
        self.scopes.append(scope)
        try:
            with writer.block(f"with pk.block({scope.block})"):
                self.bind(given)
                if self.block(tree.body):
                    self._Return(None)
        finally:
            self.scopes.pop()
            writer.oldest_writable, self._branches = oldest, branches
        if not scope.returns:
            raise Unsupported(f"{real.__name__} never returns")
        result = flow.meet(writer, scope.returns, scope.spelling)[RESULT]
        if not repeatable:  # Python must not call it again
            caller.variables[RESULT] = result
            self.stand(line)
        writer.line = line
        return result.value

    def _parameters(self, function: int, arguments: list[Value], options: dict[str, Value]) -> dict[str, Value]:
        real = self.inputs.objects[function]
        code = real.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = dict(zip(names[: code.co_argcount], arguments))
        by_name = set(names[code.co_posonlyargcount :]) - set(given)
        unusual = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        if unusual or len(given) < len(arguments) or not by_name.issuperset(options):
            raise Unsupported(f"the arguments of {real.__name__} on line {self.writer.line} are not plain ones")
        given |= options
        return {
            name: given[name] if name in given else self.inputs.read(Source("default", name, function))
            for name in names
        }

    def _walkable(self, value: Value) -> Any:
        if isinstance(value, Group) and value.kind in ("zip", "enumerate"):
            return Group(value.kind, tuple(map(self._walkable, value.items)))
        if isinstance(value, Group) and value.kind in ("list", "reversed"):
            self.walks_lists |= value.kind == "list"
            value = Group("tuple" if value.kind == "list" else "range", value.items)
        return self._keepable(value)

    def item(self, walked: Value, turn: Code, outermost: bool = False) -> Any:
        """What a turn of a loop is given."""
        if isinstance(walked, Array):
            return self._row(walked, integer(turn)._replace(turn=outermost))
        assert isinstance(walked, Group)
        if walked.kind == "tuple":
            return self.expressions.item(walked, turn)

        def of(part: Value) -> Any:
            """Only one count may pass for the turn. An array that is walked over is indexed by nothing else."""
            return self.item(part, turn, outermost and isinstance(part, Array))

        if walked.kind == "zip":
            return Group("tuple", tuple(map(of, walked.items)))
        first: Any = walked.items[walked.kind == "enumerate"]
        if walked.kind == "enumerate":
            counter = integer(plus(indexing.code_of(first), turn), first.low, min(first.high, 1 << 62) + (1 << 62) - 1)
            return Group("tuple", (counter._replace(turn=outermost), of(walked.items[0])))
        stop, step = (end for end in walked.items[1:] if isinstance(end, Number))
        low = first.low if step.low >= 0 else min(first.low, stop.low + 1)
        high = first.high if step.high < 0 else max(first.high, stop.high - 1)
        code = plus(indexing.code_of(first), times(turn, indexing.code_of(step)))
        return integer(code, low, high)._replace(turn=outermost)

    def check_indices_first(self, loop: ast.For, walked: Value, first: Code, last: Code) -> None:
        """Before the turns from `first` to `last`, of which there is one at least."""
        if isinstance(walked, Group) and walked.kind == "range" and isinstance(loop.target, ast.Name):
            ends = [numbers.named(self.writer, self.item(walked, turn)) for turn in (first, last)]
            self._index_checks.write(loop, self.scopes[-1], loop.target.id, ends)

    def turns(
        self, loop: syntax.Loop, head: Variables, header: str, begin: Callable[[], bool]
    ) -> tuple[Variables, Turning]:
        """Write a loop whose variables come in as `head`. Returns the form that they have at the start of any turn."""
        writer, scope, mark = self.writer, self.scopes[-1], self.writer.mark()
        changing = syntax.assigned(syntax.turn_of(loop))
        known = {name: held for name, held in self._heads.get((scope.prefix, loop), {}).items() if name in changing}
        head = head | flow.common([{name: head[name] for name in known if name in head}, known], scope.spelling, True)
        lines: Lines = writer.later()
        for _ in range(_MOST_PASSES):
            turning, scope.variables = Turning(writer.serial(), [], []), dict(head)
            scope.loops.append(turning)
            try:
                with writer.into(lines), writer.block(header):
                    scope.steps.append(Step(loop.body, -1, loop))
                    try:
                        self.stand(loop.lineno)
                        goes_on = begin()
                    finally:
                        scope.steps.pop()
                    if goes_on and self.block(loop.body, loop):
                        turning.continues.append(self.edge())
            finally:
                scope.loops.pop()
            wider = flow.common([head, *[edge.variables for edge in turning.continues]], scope.spelling, True)
            if wider == head:
                for edge in turning.continues:
                    flow.connect(writer, edge, head)
                self._heads[scope.prefix, loop] = head
                return head, turning
            head = wider
            lines.clear()
            writer.back_to(mark)
        raise Unsupported(f"the types in the loop on line {loop.lineno} keep changing")

    def _inner_loop(self, loop: syntax.Loop, entry: Edge, header: str, begin: Callable[[], bool]) -> bool:
        writer, scope = self.writer, self.scopes[-1]
        if loop.orelse:
            raise Unsupported(f"the loop on line {loop.lineno} has an else")
        with writer.into(lines := list[Any]()):
            head, turning = self.turns(loop, dict(scope.variables), header, begin)
            if isinstance(loop, ast.For):
                scope.variables = head
                scope.steps[-1] = scope.steps[-1]._replace(position=scope.steps[-1].position + 1)
                self.stand(loop.lineno)
                turning.breaks.append(self.edge())
        writer.lines.append((f"with pk.block({turning.block})", lines))
        flow.connect(writer, entry, head)
        scope.variables = flow.meet(writer, turning.breaks, scope.spelling)
        return bool(turning.breaks)

    def _For(self, loop: ast.For) -> bool:
        writer, scope, name = self.writer, self.scopes[-1], walk_name(loop)
        self.bind({name: self._walkable(self.expressions.value(loop.iter))})
        walked, turn = scope.variables[name].value, f"{scope.spelling(name)}_turn"
        count = count_of(writer, walked)
        writer.burn(
            times(count if isinstance(count, int) else f"min({count}, {policy.LONG_TURN})", syntax.weight(loop.body))
        )
        if not isinstance(count, int) or count > _FEW_TURNS:
            writer.check(f"fuel < {-policy.LONG_TURN}", Cause.LONG)
            with writer.block(f"if {count} > 0"):
                self.check_indices_first(loop, walked, 0, minus(count, 1))
        writer.dtypes[turn] = INT64
        writer.know(turn, (writer.sample(count) or 0) // 2)
        scope.variables[name] = Held(Group("tuple", (walked, integer(turn))))

        def begin() -> bool:
            self.assign([loop.target], self.item(walked, turn))
            return True

        try:
            with writer.repeated(writer.sample(count) or 1):
                goes_on = self._inner_loop(loop, self.edge(), f"for {turn} in range({count})", begin)
        finally:  # another call of this function has other indices
            for access in bounds.linear_accesses(loop):
                self.expressions.proven.pop(access.position, None)
        scope.variables.pop(name, None)
        return goes_on

    def _While(self, loop: ast.While) -> bool:
        writer, scope = self.writer, self.scopes[-1]

        def begin() -> bool:
            writer.burn(syntax.weight(syntax.turn_of(loop)))
            writer.check(f"fuel < {-policy.LONG_TURN}", Cause.LONG)
            test = self.expressions.condition(loop.test)
            if not test.constant:
                with writer.block(f"if not {test.code}"):
                    scope.loops[-1].breaks.append(self.edge())
                    writer.emit(f"pk.leave({scope.loops[-1].block})")
            return True

        return self._inner_loop(loop, self.edge(), "while True", begin)
