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


def _laid_out(expressions: Expressions, made_from: type, given: list[Value]) -> TupleType:
    """A field is a number, or an object of a class that `__init__` names or is given one of."""
    start = _method(expressions, made_from, "__init__")
    if start is None:
        raise TypeError(f"{made_from.__name__} needs an __init__ that annotates its fields")
    source, fields = start.function.source, dict[str, Any]()
    kinds: list[Any] = [value.type for value in given]
    known = {kind.made_from.__name__: kind for kind in kinds if is_changeable(kind)}
    for part in ast.walk(source.parse()):
        if not (isinstance(part, ast.AnnAssign) and isinstance(part.target, ast.Attribute)):
            continue
        text, name = ast.unparse(part.annotation).strip("'"), part.target.attr
        inner = source.namespace.get(text)
        if isinstance(inner, Struct) and hasattr(inner.made_from, BY_VALUE):
            expressions.unit.structs[inner.made_from] = inner
            fields[name] = _laid_out(expressions, inner.made_from, given)
        else:
            fields[name] = known.get(text) or annotated_type(part.annotation)
        if not (isinstance(fields[name], numpy.dtype) or is_changeable(fields[name])):
            raise TypeError(f"the fields of {made_from.__name__} must be numbers, or objects of a pk.classtype")
    kind = TupleType(tuple(fields.values()), tuple(fields), made_from)
    expressions.unit.define(kind)
    return kind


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
    kind, name = _laid_out(expressions, made_from, values), expressions.unit.temporary()
    expressions.unit.need("small")
    call = _invoke(expressions, start, [Value(name, kind, root=name), *values])
    return Value(f"[&]() GRANUM_INLINED {{ {cpp_type(kind)} {name}{{}}; {call.code}; return {name}; }}()", kind)


def attribute(expressions: Expressions, owner: Value, name: str) -> Value:
    """A field or a property."""
    kind = owner.type
    assert isinstance(kind, TupleType)
    if name in kind.names:
        return parts_of(owner)[kind.names.index(name)]._replace(root=owner.root * is_changeable(kind))
    if isinstance(getattr(kind.made_from, name, None), property):
        return call(expressions, owner, name, [])
    hint = f": declare it in __init__, as in `self.{name}: float = 0`" * is_changeable(kind)
    raise TypeError(f"this object has no field {name}{hint}")


def call(expressions: Expressions, owner: Value, name: str, arguments: list[Value]) -> Value:
    assert isinstance(owner.type, TupleType)
    if (method := _method(expressions, owner.type.made_from, name)) is None:
        raise TypeError(f"a workunit cannot call the method {name}")
    return _invoke(expressions, method, [owner, *arguments])
