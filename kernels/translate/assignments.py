"""The variables of a function, and the statements that change them or the elements of arrays."""

import ast
from dataclasses import replace
from typing import Any

import numpy

from ..language import ListType, SmallType, SpanType, TupleType, Type, ViewType
from ..operations import BOOL, CPP_TYPES, promote
from . import intervals, intrinsics, small, teams, views
from .annotations import annotated_type, declared_type
from .expressions import OPERATORS, Expressions, subscripts
from .grids import SEQUENCES, Grid, Unrolled, fitted, joined, parts_of, stored_type
from .source import Source
from .structs import is_changeable
from .unit import Unit
from .values import NOTHING, Value, apply, concrete, convert, cpp_type, identifier, is_weak, kind_of, last_name, literal

_ATOMIC_ACTIONS = {operation: action for action, operation in intrinsics.ATOMICS.items()}


class Widened(Exception):
    """A variable or the result of a function needs a wider dtype than it was given: the translation starts again."""


class Assignments:
    """The half of `Function` that keeps the variables.

    A local array is copied where Python would give it a second name. That cannot show unless one of the two is
    changed in place, which is therefore refused.
    """

    _source: Source
    _unit: Unit
    _outer: "Assignments | None"
    _expressions: Expressions
    _variables: dict[str, Value]
    _own: dict[str, bool]  # this function's variables, and whether they may widen
    _widths: dict[str, Any]  # the types of those that have outgrown their first value
    _once: set[str]  # those that are assigned in one place only
    _shared: set[str]  # the local arrays that have a second name
    changed: set[str]  # those that are changed in place
    _declarations: list[str]
    _lines: list[str]
    _depth: int
    result: Type | type

    def _emit(self, line: str) -> None:
        self._lines.append("  " * self._depth + line)

    def share(self, value: Value) -> None:
        if value.root and isinstance(value.type, SmallType) and value.type.kind != "tuple":
            self._note(self._shared, value.root)

    def _change(self, array: Value) -> None:
        assert isinstance(array.type, SmallType)
        if array.type.kind == "tuple":
            raise TypeError("a tuple cannot be changed")
        if array.root in ("", small.OUTSIDE) or array.copied:
            raise TypeError("only a local array that has a name of its own can be changed here: make a .copy()")
        self._note(self.changed, array.root)

    def _note(self, arrays: set[str], root: str) -> None:
        arrays.add(root)
        if root in self._shared and root in self.changed:
            raise TypeError("a local array that is changed in place cannot have two names: make a .copy() for one")

    def _variable(self, code: str, kind: Type | type) -> Value:
        return Value(code, kind, root=code if isinstance(kind, SmallType) or is_changeable(kind) else "")

    def _declare(self, name: str, kind: Type, length: int | None = None, inferred: bool = False) -> None:
        """Variables live for the whole function, as in Python."""
        if name in self._own:
            if self._variables[name].type != kind:
                raise TypeError(f"{name} already has another type")
            return
        if inferred:
            kind = self._widths.get(name, kind)
        if isinstance(kind, TupleType):
            self._unit.define(kind)
        self._own[name] = inferred
        # An inner variable gets a name of its own, since its first value may come from the outer one.
        code = identifier(name) if name not in self._variables else f"inner_{self._variables[name].code}"
        self._variables[name] = self._variable(code, kind)
        self._expressions.intervals.pop(name, None)
        if isinstance(kind, ListType):
            self._declarations.append(f"  {CPP_TYPES[kind.dtype]} {code}[{length}];")
        else:
            self._declarations.append(f"  {cpp_type(kind)} {code}{{}};")

    def _make_room(self, name: str, value: Value) -> None:
        if name not in self._own and self._outer is not None:
            self._outer._make_room(name, value)
            return
        held = self._variables[name].type
        if isinstance(held, numpy.dtype):
            new: Any = kind_of(value)
            if not self._own[name]:
                return
        elif not self._own[name] and isinstance(held, ViewType) and isinstance(value.type, ViewType):
            new = replace(value.type, extents=held.extents) if not held.extents else value.type
        else:
            new = value.type
        if (both := joined(held, new)) is None:
            raise TypeError(f"{name} already stands for another array, or has another type or shape")
        if both != held:
            self._widths[name] = numpy.dtype(both) if isinstance(both, type) else both
            raise Widened(self)

    def _store(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value, target)
        elif isinstance(target, ast.Name):
            if target.id not in self._variables:
                kind = value.type if isinstance(value.type, SpanType) else stored_type(value)
                self._declare(target.id, kind, inferred=True)
            self._make_room(target.id, value)
            place = self._variables[target.id]
            if value.root and isinstance(value.type, SmallType):
                self.share(value)
                self.share(place)
            self._emit(f"{place.code} = {fitted(self._expressions, value, place.type).code};")
        elif is_changeable(value.type) and (field := self._field(target)) is not None:
            if field.type != value.type:
                raise TypeError(f"{ast.unparse(target)} has another type")
            self._emit(f"{field.code} = {value.code};")
        else:
            self._update(target, None, value)

    def _update(self, target: ast.expr, sign: ast.operator | None, value: Value) -> None:
        """Sets an element, a field or the elements of a part, or with a `sign` joins the value to them."""
        expressions = self._expressions
        work = Unrolled(expressions, target)
        if isinstance(value.type, SEQUENCES):  # all is read before anything is written
            given = work.grid(value)
            given = Grid(given.shape, [work.hold(item, copy=True) for item in given.items])
        else:
            given = Grid((), [value])
        if self._deposit(work, target, sign, given):
            return
        array, places = self._places(work, target)
        if places.shape and not given.shape:
            given = Grid((), [work.hold(value, copy=True)])
        if given.shape and not places.shape:
            raise TypeError("a number is needed here, not an array, a list or a tuple")
        for place, item in zip(places.items, given.broadcast(places.shape).items):
            dtype = concrete(place)
            if getattr(array.type, "kind", "") == "list" and not numpy.can_cast(concrete(item), dtype, "same_kind"):
                raise TypeError(f"this list holds {dtype}: start it with numbers of the kind that it is to hold")
            if sign is None:
                work.lines.append(f"{place.code} = {convert(item, dtype).code};")
            elif getattr(array.type, "atomic", False) and OPERATORS.get(type(sign)) in _ATOMIC_ACTIONS:
                action = _ATOMIC_ACTIONS[OPERATORS[type(sign)]]
                work.lines.append(f"{intrinsics.atomically(expressions, action, place, [item]).code};")
            else:  # the index is worked out once, since a call in it may have an effect
                result = expressions.binary(sign, Value("place", place.type), item)
                if places.shape and not numpy.can_cast(concrete(result), dtype, "same_kind"):
                    raise TypeError(f"a result of {concrete(result)} cannot be kept in an array of {dtype}")
                work.lines.append(f"{{ auto& place = {place.code}; place = {convert(result, dtype).code}; }}")
        self._emit(work.lines[0] if len(work.lines) == 1 else f"{{ {' '.join(work.lines)} }}")

    def _deposit(self, work: Unrolled, target: ast.expr, sign: ast.operator | None, given: Grid) -> bool:
        """Whether the target is in a `pk.Sum`."""
        if not isinstance(target, ast.Subscript):
            return False
        root, items = subscripts(target)
        array = self._expressions.value(root)
        if not (isinstance(array.type, ViewType) and array.type.summed):
            return False
        if not isinstance(sign, ast.Add | ast.Sub) or len(given.shape) > 1:
            raise TypeError(f"{array.type.origin} is passed as pk.Sum, so it takes only += and -= of a number or a row")
        terms = [convert(term, array.type.dtype) for term in given.items]
        terms = [apply("negative", term) for term in terms] if isinstance(sign, ast.Sub) else terms
        self._emit(f"{{ {' '.join(work.lines)} {views.deposit(self._expressions, array, items, terms, target)} }}")
        return True

    def _field(self, target: ast.expr) -> Value | None:
        """One of a `pk.classtype`'s object, which is about to be changed."""
        root = target
        while isinstance(root, ast.Attribute):
            root = root.value
        owner = self._variables.get(root.id) if isinstance(root, ast.Name) and root is not target else None
        if owner is None or not is_changeable(owner.type):
            return None
        self.changed.add(owner.root)
        return self._expressions.value(target)

    def _places(self, work: Unrolled, target: ast.expr) -> tuple[Value, Grid]:
        """What is changed, and the numbers in it that the target names."""
        expressions = self._expressions
        if (field := self._field(target)) is not None:
            return field, Grid((), [field])
        if not isinstance(target, ast.Subscript | ast.Name):
            hint = "only arrays and the objects of a pk.classtype made in the workunit can be changed"
            raise TypeError(f"a workunit cannot assign to {ast.unparse(target)}: {hint}")
        root, items = subscripts(target) if isinstance(target, ast.Subscript) else (target, [])
        array = expressions.value(root)
        if isinstance(array.type, SmallType):
            if array.root == small.OUTSIDE and array.type.kind == "array":
                raise TypeError(f"{ast.unparse(root)} can only be read here")
            self._change(array)
            return array, small.select(expressions, work, array, items, target)
        expressions.about_to_write(array)
        place = expressions.value(target)
        return array, work.grid(place) if isinstance(place.type, ViewType) else Grid((), [place])

    def _held(self, value: Value) -> Value:
        """The value as it is now, evaluated once."""
        if not isinstance(value.type, (numpy.dtype, *SEQUENCES)) and not (is_weak(value) and ".at[" in value.code):
            return value
        name = self._unit.temporary()
        self._emit(f"const {cpp_type(value.type)} {name} = {value.code};")
        return value._replace(code=name)

    def _unpack(self, targets: list[ast.expr], value: Value, node: ast.expr) -> None:
        if not isinstance(value.type, SEQUENCES):
            raise TypeError(f"{len(targets)} numbers are needed to unpack")
        held, work = self._held(value), Unrolled(self._expressions, node)
        if isinstance(held.type, TupleType):
            parts = parts_of(held)
        elif not (grid := work.grid(held)).shape[1:]:
            parts = [self._held(item) for item in grid.items]
        else:
            kind = getattr(held.type, "kind", "array")
            rows = (grid.arranged(lambda places, row=row: places[row]) for row in range(grid.shape[0]))  # type: ignore[misc]
            parts = [self._held(work.packed(row, kind))._replace(root=held.root or small.OUTSIDE) for row in rows]
        if len(parts) != len(targets):
            raise TypeError(f"{len(targets)} numbers are needed to unpack, not {len(parts)}")
        for target, part in zip(targets, parts):
            self._store(target, part)

    def _remember(self, target: ast.expr, node: ast.expr) -> None:
        """The interval of an integer that is assigned in one place only."""
        expressions = self._expressions
        if not (isinstance(target, ast.Name) and target.id in self._once and self._source.tree is not None):
            return
        kind = self._variables[target.id].type
        if kind in ("int32", "int64") and not intervals.may_wrap(expressions, node):
            low, high = intervals.interval(expressions, node)
            if kind == "int64" or -(2**31) <= low <= high < 2**31:
                expressions.intervals[target.id] = low, high

    def _Assign(self, node: ast.Assign) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(items)) if len(targets) == len(items):
                values = [self._held(self._expressions.value(item)) for item in items]
            case ast.Assign([ast.Name(name)], ast.List(items) | ast.BinOp(ast.List(items))) if not self._source.tree:
                dtype = promote(tuple(kind_of(self._expressions.value(item)) for item in items) or (BOOL,))
                self._declare_list(name, ListType(dtype), node.value)
                return
            case ast.Assign([ast.Name(name)], ast.Call(function, [ast.Name(length), model])) if (
                last_name(function) == "empty" and not self._source.tree
            ):  # `pk.empty(n, x)`: in Granum's own workunits, a list for values like x, whose length is a global
                dtype = promote((kind_of(self._expressions.value(model)),))
                self._declare(name, ListType(dtype), self._source.namespace[length])
                return
            case _:
                targets, value = node.targets, self._expressions.value(node.value)
                items = [node.value] * len(targets)
                if len(targets) > 1:
                    value = self._held(value)._replace(root=value.root or small.OUTSIDE)
                values = [value] * len(targets)
        for target, value, item in zip(targets, values, items):
            self._store(target, value)
            self._remember(target, item)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        expressions = self._expressions
        if isinstance(node.target, ast.Name) and not small.is_array(expressions.value(node.target)):
            self._store(
                node.target, expressions.value(ast.copy_location(ast.BinOp(node.target, node.op, node.value), node))
            )
        else:
            self._update(node.target, node.op, expressions.value(node.value))

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        expressions, kind = self._expressions, declared_type(node.annotation)
        if isinstance(kind, ListType) and isinstance(node.target, ast.Name):
            self._declare_list(node.target.id, kind, node.value)
        elif (
            isinstance(kind, ViewType)
            and isinstance(node.target, ast.Name)
            and "Scratch" in ast.unparse(node.annotation)
        ):
            view, complaint = teams.scratch(expressions, node.value, kind)
            self._store(node.target, view)
            leave = "return;" if self.result is NOTHING else "return {};"
            self._emit(f"if (!{self._variables[node.target.id].code}.data) {{ {complaint} {leave} }}")
        else:
            value = None if node.value is None else expressions.value(node.value)
            if isinstance(node.target, ast.Name) and not (value and isinstance(value.type, SEQUENCES) and kind is None):
                if isinstance(kind := annotated_type(node.annotation), numpy.dtype):
                    self._declare(node.target.id, kind)
                elif not isinstance(kind, SEQUENCES):
                    raise TypeError("a local variable is a number, a tuple, a list or an array")
            if value is not None and node.value is not None:
                self._store(node.target, value)
                self._remember(node.target, node.value)

    def _declare_list(self, name: str, kind: ListType, initial: ast.expr | None) -> None:
        """A user's list is a local array. Those of Granum's own workunits are bare memory, and never checked."""
        is_users = self._source.tree is not None
        match initial:
            case ast.Call(function, [ast.Constant(int(length))]) if last_name(function) == "empty":
                if not is_users:
                    return self._declare(name, kind, length)
                made = small.filled(self._expressions, SmallType(kind.dtype, (length,), "list"), literal(0))
                self._store(ast.Name(name), made)
            case ast.Call(function, [ast.Constant(int(length))]) if last_name(function) == "shared" and not is_users:
                self._declare(name, kind, length)
                self._declarations[-1] = f"  GRANUM_SHARED {self._declarations[-1].lstrip()}"
            case ast.expr() if is_users and (listed := small.listed(self._expressions, initial, kind.dtype)):
                self._store(ast.Name(name), listed)
            case ast.BinOp(ast.List([element]), ast.Mult(), ast.Constant(int(length))):
                self._declare(name, kind, length)
                value = convert(self._expressions.value(element), kind.dtype)
                self._emit(f"for (auto& element : {self._variables[name].code}) element = {value.code};")
            case ast.List(elements) if elements:
                self._declare(name, kind, len(elements))
                for position, element in enumerate(elements):
                    value = convert(self._expressions.value(element), kind.dtype)
                    self._emit(f"{self._variables[name].code}[{position}] = {value.code};")
            case _:
                raise TypeError("a list starts as [a, b, ...], [a] * n or pk.empty(n), with a constant n")
