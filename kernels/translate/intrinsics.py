"""Calls that are no arithmetic: atomics, printf, and the methods of views and teams."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

import numpy

from ..language import SmallType, TeamType, TupleType, ViewType
from ..operations import CPP_TYPES, FLOAT32, FLOAT64, INT64, UINT64
from .annotations import scalar_type
from .outside import SEED
from .values import NOTHING, Value, apply, concrete, convert, literal

if TYPE_CHECKING:
    from .expressions import Expressions

ATOMICS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "mod": "remainder",
    "min": "minimum",
    "max": "maximum",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
PAST_CACHE = ("store_past_cache", "past_line_start")
_STEPS = {"increment": "add", "decrement": "sub"}
CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)(?:hh|h|ll|l|z)?(.?)", re.DOTALL)
_MOST_PRINTED = 32  # CUDA's limit


def atomic(expressions: Expressions, name: str, arguments: list[ast.expr]) -> Value:
    """`pk.atomic_fetch_add(view, [i, j], value)` and its kin. All give the old value."""
    action = name.removeprefix("atomic_").removeprefix("fetch_")
    if action not in (*ATOMICS, *_STEPS, "exchange", "compare_exchange"):
        raise TypeError(f"there is no atomic operation {name}")
    count = 0 if action in _STEPS else 2 if action == "compare_exchange" else 1
    if len(arguments) != 2 + count or not isinstance(arguments[1], ast.List | ast.Tuple):
        raise TypeError(f"{name} takes an array, a list of indices and {count} more argument{'s' * (count != 1)}")
    index = arguments[1].elts[0] if len(arguments[1].elts) == 1 else ast.Tuple(arguments[1].elts)
    place = expressions.place(ast.copy_location(ast.Subscript(arguments[0], index), arguments[0]))
    values = [*map(expressions.value, arguments[2:])] or [literal(1)]
    return atomically(expressions, _STEPS.get(action, action), place, values)


def atomically(expressions: Expressions, action: str, place: Value, given_values: list[Value]) -> Value:
    dtype = concrete(place)
    values = [convert(value, dtype) for value in given_values]
    expressions.unit.need("atomics")
    if action in ("add", "sub") and dtype.itemsize >= 4:
        term = values[0] if action == "add" else apply("negative", values[0])
        return Value(f"granum::atomic_add({place.code}, {term.code})", dtype)
    if dtype.kind == "c":
        raise TypeError("complex numbers can only be added and subtracted atomically")
    if action == "compare_exchange":
        return Value(f"granum::atomic_compare_exchange({place.code}, {values[0].code}, {values[1].code})", dtype)
    old, given, cpp = Value("old", dtype), Value("given", dtype), CPP_TYPES[dtype]
    new = given if action == "exchange" else convert(apply(ATOMICS[action], old, given), dtype)
    update = f"[]({cpp} old, {cpp} given) {{ return {new.code}; }}"
    return Value(f"granum::atomic_update({place.code}, {values[0].code}, {update})", dtype)


def _text(node: ast.expr) -> str:
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)) or "\0" in node.value:
        raise TypeError(f"printf needs a string constant without a null character, not {ast.unparse(node)}")
    return node.value


def _quoted(text: str) -> str:
    """Nothing but letters and digits reaches the compiler as it was written."""
    encoded = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(byte) if bytes([byte]).isalnum() else f"\\{byte:03o}" for byte in encoded) + '"'


def printf(expressions: Expressions, arguments: list[ast.expr]) -> Value:
    """Each value is converted to what its conversion expects, so no format can read past the arguments."""
    if not 1 <= len(arguments) <= 1 + _MOST_PRINTED:
        raise TypeError(f"printf takes a format and at most {_MOST_PRINTED} values")
    remaining, codes = arguments[1:], []

    def rewrite(match: re.Match[str]) -> str:
        flags, letter = match.groups()
        if match[0] == "%%":
            return "%%"
        if not letter or letter not in "diuxXoeEfFgGs":
            raise TypeError(f"printf does not know the conversion {match[0]!r}")
        if not remaining:
            raise TypeError("the format of printf needs more values")
        if letter == "s":
            codes.append(_quoted(_text(remaining.pop(0))))
            return f"%{flags}s"
        dtype = INT64 if letter in "di" else UINT64 if letter in "uxXo" else FLOAT64
        codes.append(convert(expressions.value(remaining.pop(0)), dtype).code)
        return f"%{flags}{'l' * (dtype.kind != 'f')}{letter}"

    template = _quoted(CONVERSION.sub(rewrite, _text(arguments[0])))
    if remaining:
        raise TypeError("printf has more values than its format uses")
    expressions.unit.prints = True
    return Value(f"printf({', '.join([template, *codes])})", NOTHING)


def past_cache(expressions: Expressions, name: str, arguments: list[ast.expr]) -> Value:
    """`pk.store_past_cache(span, index, list, count)` and `pk.past_line_start(span, index)`, on OpenMP."""
    place = f"{expressions.value(arguments[0]).code} + {expressions.index(arguments[1])}"
    codes = ", ".join([place, *(expressions.value(argument).code for argument in arguments[2:])])
    return Value(f"granum::{name}({codes})", INT64 if name == "past_line_start" else NOTHING)


def prefetch(address: str) -> Value:
    """`pk.prefetch(address)` or `pk.prefetch(span, index)`."""
    return Value(f"granum::prefetch(reinterpret_cast<const char*>({address}))", NOTHING)


def shape(array: Value) -> list[Value]:
    match array.type:
        case ViewType(rank=rank):
            return [Value(f"{array.code}.extent[{axis}]", INT64) for axis in range(rank)]
        case SmallType(shape=extents):
            return list(map(literal, extents))
        case TupleType(parts):
            return [literal(len(parts))]
    raise TypeError("only an array has a shape")


def extent(array: Value, axis: ast.expr | int) -> Value:
    number, extents = axis.value if isinstance(axis, ast.Constant) else axis, shape(array)
    if not isinstance(number, int) or not 0 <= number < len(extents):
        raise TypeError(f"the axis of an extent is a constant from 0 to {len(extents) - 1}")
    return extents[number]


def random(expressions: Expressions, node: ast.Call) -> Value:
    """`pk.rand(T)`: a real number from 0 up to 1, or an integer from 0 to the largest of its type."""
    dtype = scalar_type(node.args[0]) if len(node.args) == 1 else None
    if dtype is None or not (dtype.kind in "iu" or dtype in (FLOAT32, FLOAT64)):
        raise TypeError("rand takes a type of integers or of real numbers, as in pk.rand(pk.double)")
    if SEED not in expressions.variables:
        raise TypeError("only a workunit and its functions can call rand")
    bits = numpy.finfo(dtype).nmant + 1 if dtype.kind == "f" else 8 * dtype.itemsize - (dtype.kind == "i")
    drawn = convert(Value(f"(item.draw({expressions.variables[SEED].code}) >> {64 - bits})", UINT64), dtype)
    return apply("multiply", drawn, literal(2.0**-bits)) if dtype.kind == "f" else drawn


def method(owner: Value, name: str, arguments: list[ast.expr]) -> Value:
    if isinstance(owner.type, ViewType) and name == "extent" and len(arguments) == 1:
        return extent(owner, arguments[0])
    if isinstance(owner.type, TeamType) and not arguments:
        if name in ("league_rank", "league_size", "team_rank", "team_size"):
            return Value(f"{owner.code}.{name}()", INT64)
        if name == "team_barrier":
            return Value(f"{owner.code}.member.team_barrier()", NOTHING)
    if name == "conjugate" and not arguments:
        return apply(name, owner)
    raise TypeError(f"a workunit cannot call the method {name} with these arguments")
