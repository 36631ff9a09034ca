"""Typed pieces of C++, and arithmetic on them under NumPy's rules."""

import ast
import math
import re
from typing import Any, NamedTuple

import numpy

from ..language import AccType, ListType, SmallType, SpanType, TeamType, TupleType, Type, ViewType
from ..operations import CPP_TYPES, FLOAT16, FLOAT32, TABLE, DType, Kind, Operator, resolve


class Value(NamedTuple):
    """`code` binds as tightly as a name. A Python literal has the weak type int, float or complex.

    So has a number from outside the function, which is typed as the literal `like` would be. `root` is the
    variable whose memory a small array is or, if it is `copied`, whose memory it would share in Python.
    """

    code: str
    type: Type | type
    like: Any = None
    root: str = ""
    copied: bool = False


NOTHING = type(None)


def last_name(node: ast.expr) -> str:
    """`sqrt`, `math.sqrt` and `pk.sqrt` are one function."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def cpp_type(kind: Type | type) -> str:
    match kind:
        case SpanType(dtype) | ListType(dtype):
            return f"{CPP_TYPES[dtype]}*"
        case ViewType(dtype, streamed=True):
            return f"granum::Slot<{CPP_TYPES[dtype]}>"
        case ViewType(dtype, rank, summed=True):
            return f"granum::Deposits<{CPP_TYPES[dtype]}, {rank}>"
        case ViewType(dtype, rank, unit, limited=int(axes)):
            return f"granum::Limited<{CPP_TYPES[dtype]}, {rank}, {unit}, {axes}>"
        case ViewType(dtype, rank, unit):
            return f"granum::View<{CPP_TYPES[dtype]}, {rank}, {unit}, {str(kind.steady).lower()}>"
        case TeamType():
            return "const granum::Team&"
        case TupleType(dtypes):
            return re.sub(r"\W+", "_", f"tuple{len(dtypes)}_{'_'.join(map(cpp_type, dtypes))}").replace("__", "_")
        case SmallType(dtype, shape):
            return f"granum::Small<{CPP_TYPES[dtype]}, {math.prod(shape)}>"
        case AccType(dtype):
            return CPP_TYPES[dtype]
    return "void" if kind is NOTHING else CPP_TYPES[numpy.dtype(kind)]


def identifier(name: str) -> str:
    """A C++ name that no keyword, macro or other Python name can clash with."""
    return f"v_{name}" if name.isascii() and name.isidentifier() else f"u_{name.encode().hex()}"


def _real(number: float) -> str:
    text = "double(NAN)" if math.isnan(number) else "double(INFINITY)" if math.isinf(number) else repr(abs(number))
    return f"(-{text})" if math.copysign(1, number) < 0 else text


def literal(number: Any) -> Value:
    if isinstance(number, numpy.generic):
        return convert(literal(number.item()), number.dtype)
    if isinstance(number, bool):
        return Value(str(number).lower(), numpy.dtype(bool))
    if isinstance(number, int):
        if not -(2**63) <= number < 2**64:
            raise TypeError(f"{number} does not fit in 64 bits")
        if abs(number) < 2**31:
            return Value(f"({number})" if number < 0 else str(number), int)
        return Value(f"{number}ULL" if number >= 2**63 else f"int64_t({number % 2**64}ULL)", int)
    if isinstance(number, float):
        return Value(_real(number), float)
    return Value(f"granum::complex<double>{{{_real(number.real)}, {_real(number.imag)}}}", complex)


def kind_of(value: Value) -> Kind:
    if value.type is NOTHING:
        raise TypeError("a number is needed here, but this call returns nothing")
    if not isinstance(value.type, numpy.dtype | type):
        raise TypeError("a number is needed here, not an array, a tuple or a team")
    return value.type


def concrete(value: Value) -> DType:
    """The dtype that a variable takes from this value."""
    return numpy.dtype(kind_of(value))


def is_weak(value: Value) -> bool:
    return isinstance(value.type, type) and value.type is not NOTHING


def weakened(value: Value) -> Value:
    """As a Python number, which takes the dtype of what it meets."""
    weak = {"i": int, "f": float, "c": complex}.get(concrete(value).kind)
    return value if weak is None else Value(convert(value, numpy.dtype(weak)).code, weak)


def convert(value: Value, dtype: DType) -> Value:
    kind = kind_of(value)
    if not isinstance(kind, type) and kind == dtype:
        return value
    source = numpy.dtype(kind)
    plain = FLOAT16 not in (source, dtype) and "c" not in (source.kind, dtype.kind)
    if plain and source.kind + dtype.kind not in ("fi", "fu", "bf"):
        return Value(f"{CPP_TYPES[dtype]}({value.code})", dtype)
    return Value(f"granum::cast<{CPP_TYPES[dtype]}>({value.code})", dtype)


def apply(name: str, *operands: Value) -> Value:
    """An operation of the table."""
    if len(operands) != TABLE[name].arity:
        raise TypeError(f"{name} takes {TABLE[name].arity} arguments, not {len(operands)}")
    return _expand(resolve(name, *map(kind_of, operands)), operands)


def _expand(operator: Operator, operands: tuple[Value, ...]) -> Value:
    operation = TABLE[operator.name]

    def widened(dtype: DType) -> DType:
        return FLOAT32 if dtype == FLOAT16 and operation.widens_half else dtype

    codes = [convert(convert(value, dtype), widened(dtype)).code for value, dtype in zip(operands, operator.inputs)]
    kinds = {dtype.kind for dtype in operator.inputs}
    kind = "m" if kinds == {"i", "u"} else operator.inputs[-(operator.name == "where")].kind
    template = next((cpp for key, cpp in operation.cpp.items() if key != "any" and kind in key), operation.cpp["any"])
    working, result = CPP_TYPES[widened(operator.inputs[0])], widened(operator.output)
    names = [f"x{k}" for k in range(len(codes))]
    if any(template.count(f"{{{k}}}") > 1 and not code.isidentifier() for k, code in enumerate(codes)):
        # An operand that the template repeats must still be evaluated once.
        parameters = ", ".join(f"auto {name}" for name in names)
        code = f"[]({parameters}) {{ return {template.format(*names, T=working)}; }}({', '.join(codes)})"
    else:
        code = template.format(*codes, T=working)
    return convert(Value(f"{CPP_TYPES[result]}({code})", result), operator.output)
