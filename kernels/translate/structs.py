"""Objects that a workunit makes itself: those of `pk.classtype`, named tuples and dataclasses."""

from __future__ import annotations

import ast
import inspect
from typing import TYPE_CHECKING, Any

import numpy

from ..language import TupleType
from .annotations import annotated_type
from .grids import pack, parts_of, stored_type
from .outside import BY_VALUE, NUMBERS, Method, Struct
from .values import Value, cpp_type, literal

if TYPE_CHECKING:
    from .expressions import Expressions


def is_changeable(kind: Any) -> bool:
    return isinstance(kind, TupleType) and hasattr(kind.made_from, BY_VALUE)


def _method(expressions: Expressions, made_from: type | None, name: str) -> Method | None:
    methods = expressions.unit.structs[made_from].methods if made_from else ()
    return next((method for method in methods if method.name == name), None)


def _invoke(expressions: Expressions, method: Method, arguments: list[Value]) -> Value:
    return expressions.scope.call(method.function, [*arguments, *map(literal, method.numbers)])


def make(expressions: Expressions, struct: Struct | type, node: ast.Call) -> Value:
    """Inside its own methods, a class stands for itself."""
    made_from = struct.made_from if isinstance(struct, Struct) else struct
    if isinstance(struct, Struct):
        expressions.unit.structs[made_from] = struct
    named = {str(keyword.arg): expressions.value(keyword.value) for keyword in node.keywords}
    given = inspect.signature(made_from).bind(*map(expressions.value, node.args), **named)
    given.apply_defaults()
    if not all(isinstance(value, (Value, *NUMBERS)) for value in given.arguments.values()):
        raise TypeError(f"the fields of {made_from.__name__} must be numbers")
    values = [value if isinstance(value, Value) else literal(value) for value in given.arguments.values()]
    start = _method(expressions, made_from, "__init__")
    if start is None and not hasattr(made_from, "__post_init__"):
        return pack(expressions, values, TupleType(tuple(map(stored_type, values)), tuple(given.arguments), made_from))
    if start is None or not hasattr(made_from, BY_VALUE):
        raise TypeError(f"{made_from.__name__} runs code when it is made, so it must be a pk.classtype with __init__")
    fields = {
        part.target.attr: annotated_type(part.annotation)
        for part in ast.walk(start.function.source.parse())
        if isinstance(part, ast.AnnAssign) and isinstance(part.target, ast.Attribute)
    }
    if not all(isinstance(kind, numpy.dtype) for kind in fields.values()):
        raise TypeError(f"the fields of {made_from.__name__} must be numbers")
    kind, name = TupleType(tuple(fields.values()), tuple(fields), made_from), expressions.unit.temporary()
    expressions.unit.define(kind)
    expressions.unit.need("small")
    call = _invoke(expressions, start, [Value(name, kind, root=name), *values])
    return Value(f"[&]() GRANUM_INLINED {{ {cpp_type(kind)} {name}{{}}; {call.code}; return {name}; }}()", kind)


def attribute(expressions: Expressions, owner: Value, name: str) -> Value:
    """A field or a property."""
    kind = owner.type
    assert isinstance(kind, TupleType)
    if name in kind.names:
        return parts_of(owner)[kind.names.index(name)]
    if isinstance(getattr(kind.made_from, name, None), property):
        return call(expressions, owner, name, [])
    hint = f": declare it in __init__, as in `self.{name}: float = 0`" * is_changeable(kind)
    raise TypeError(f"this object has no field {name}{hint}")


def call(expressions: Expressions, owner: Value, name: str, arguments: list[Value]) -> Value:
    assert isinstance(owner.type, TupleType)
    if (method := _method(expressions, owner.type.made_from, name)) is None:
        raise TypeError(f"a workunit cannot call the method {name}")
    return _invoke(expressions, method, [owner, *arguments])
