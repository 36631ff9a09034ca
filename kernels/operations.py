"""The operation table: every elementwise function, with its C++ for each kind of dtype.

NumPy supplies the dtype rules. Array operations, reductions and users' workunits all go through this table.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy

DType = numpy.dtype[Any]
Kind = DType | type  # Python's int, float and complex stand for NumPy's weak scalars

BOOL, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64 = map(numpy.dtype, ("?", "i8", "u8", "f2", "f4", "f8"))
CPP_TYPES: dict[DType, str] = {
    BOOL: "bool",
    **{numpy.dtype(f"{sign}int{bits}"): f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    FLOAT16: "granum::half",
    FLOAT32: "float",
    FLOAT64: "double",
    numpy.dtype("c8"): "granum::complex<float>",
    numpy.dtype("c16"): "granum::complex<double>",
}


@dataclass(frozen=True)
class Operation:
    """`cpp` maps dtype kinds to expressions in {0}, {1}, ... and the type {T}; the key `any` serves the rest."""

    cpp: dict[str, str]
    rule: Callable[[tuple[Kind, ...]], tuple[DType, ...]]  # operand kinds -> loop dtypes, the result's last
    evaluate: Callable[..., Any]
    arity: int
    symbol: str = ""
    widens_half: bool = True


def _like(ufunc: numpy.ufunc, output: int = 0) -> Callable[[tuple[Kind, ...]], tuple[DType, ...]]:
    def rule(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
        if all(isinstance(kind, type) for kind in kinds):
            kinds = tuple(numpy.dtype(kind) for kind in kinds)
        loop = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))
        return (*loop[: ufunc.nin], loop[ufunc.nin + output])

    return rule


def promote(kinds: tuple[Kind, ...]) -> DType:
    return numpy.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))


def _where_rule(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    return (BOOL, *[promote(kinds[1:])] * 3)


def _part_rule(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    return promote(kinds), numpy.zeros((), promote(kinds)).real.dtype


def _complex_rule(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    whole = promote((*kinds, complex))
    return (*[numpy.zeros((), whole).real.dtype] * 2, whole)


def _make_complex(real: Any, imag: Any) -> Any:
    result = numpy.empty(numpy.broadcast(real, imag).shape, numpy.result_type(real, 0j))
    result.real, result.imag = real, imag
    return result


def _from_math(function: Callable[[float], float]) -> Callable[..., Any]:
    return lambda x: numpy.vectorize(function, otypes=[x.dtype])(x)


TABLE: dict[str, Operation] = {}


def _ufunc(name: str, any: str = "", symbol: str = "", widens_half: bool = True, **by_kind: str) -> None:
    ufunc = getattr(numpy, name)
    TABLE[name] = Operation({**by_kind, "any": any}, _like(ufunc), ufunc, ufunc.nin, symbol, widens_half)


def _on_complex(function: str, argument: str = "{0}") -> str:
    return f"granum::from_platform(granum::platform::{function}(granum::to_platform({argument})))"


_ufunc("add", "{0} + {1}", "+", b="{0} | {1}")
_ufunc("subtract", "{0} - {1}", "-")
_ufunc("multiply", "{0} * {1}", "*", b="{0} & {1}", f="granum::times({0}, {1})")
_ufunc("divide", "{0} / {1}", "/")
_ufunc("floor_divide", "granum::floor_divide({0}, {1})", "//")
_ufunc("remainder", "granum::remainder({0}, {1})", "%")
_ufunc("fmod", "granum::fmod({0}, {1})")
_ufunc("power", "granum::integer_power({0}, {1})", "**", f="granum::pow({0}, {1})", c="granum::power({0}, {1})")
_ufunc("float_power", f="granum::pow({0}, {1})", c="granum::power({0}, {1})")
_ufunc("negative", "-{0}", iu="granum::wrapping_negative({0})")
_ufunc("positive", "{0}")
_ufunc("square", "{0} * {0}", f="granum::times({0}, {0})")
_ufunc("reciprocal", "granum::cast<{T}>(1) / {0}", i="{0} == 1 || {0} == -1 ? {0} : 0", u="{0} == 1")
_ufunc("absolute", "{0}", i="granum::magnitude({0})", f="std::fabs({0})", c="granum::length({0})")
_ufunc("sign", "({0} > 0) - ({0} < 0)", f="{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}", c="granum::sign({0})")
_ufunc("conjugate", "{0}", c="{T}{{{0}.re, -{0}.im}}")
_ufunc("heaviside", "{0} > 0 ? 1 : {0} < 0 ? 0 : {0} == 0 ? {1} : {0}")
_ufunc("gcd", "granum::gcd(granum::magnitude({0}), granum::magnitude({1}))")
_ufunc("lcm", "granum::lcm(granum::magnitude({0}), granum::magnitude({1}))")

_ufunc("maximum", "({0} > {1}) | ({0} != {0}) ? {0} : {1}")
_ufunc("minimum", "({0} < {1}) | ({0} != {0}) ? {0} : {1}")
_ufunc("fmax", "({0} >= {1}) | ({1} != {1}) ? {0} : {1}")
_ufunc("fmin", "({0} <= {1}) | ({1} != {1}) ? {0} : {1}")

COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
for _name, _symbol in COMPARISONS.items():
    _ufunc(_name, f"{{0}} {_symbol} {{1}}", _symbol, m=f"granum::order({{0}}, {{1}}) {_symbol} 0")  # m: mixed signs
for _name, _symbol in {"and": "&", "or": "|", "xor": "^"}.items():
    _ufunc(f"bitwise_{_name}", f"{{0}} {_symbol} {{1}}", _symbol)
    _ufunc(f"logical_{_name}", f"granum::cast<bool>({{0}}) {_symbol} granum::cast<bool>({{1}})")
_ufunc("logical_not", "!granum::cast<bool>({0})")
_ufunc("invert", "~{0}", b="!{0}")
_ufunc("left_shift", "granum::left_shift({0}, {1})", "<<")
_ufunc("right_shift", "granum::right_shift({0}, {1})", ">>")
_ufunc("bitwise_count", "granum::count_bits(granum::magnitude({0}))")

_ufunc("isnan", "{0} != {0}")
_ufunc("isinf", "false", f="std::fabs({0}) == INFINITY", c="std::isinf({0}.re) || std::isinf({0}.im)")
_ufunc("isfinite", "true", f="std::fabs({0}) < INFINITY", c="std::isfinite({0}.re) && std::isfinite({0}.im)")
_ufunc("signbit", "std::copysign({T}(1), {0}) < 0")
_ufunc("nextafter", "granum::nextafter({0}, {1})", widens_half=False)
_ufunc("spacing", "granum::spacing({0})", widens_half=False)
_ufunc("ldexp", "granum::ldexp({0}, {1})")
_ufunc("rint", "std::rint({0})", c="{T}{{std::rint({0}.re), std::rint({0}.im)}}")
for _name in ("floor", "ceil", "trunc"):
    _ufunc(_name, "{0}", f=f"std::{_name}({{0}})")

_ufunc("sqrt", "std::sqrt({0})", c=_on_complex("sqrt"))
_ufunc("arctan", "granum::atan({0})", c=_on_complex("atan"))
for _name in ("sin", "cos"):
    _ufunc(f"arc{_name}", f"granum::a{_name}({{0}})", c=_on_complex(f"a{_name}"))
for _name in ("sinh", "cosh", "tanh"):
    _ufunc(f"arc{_name}", f"std::a{_name}({{0}})", c=_on_complex(f"a{_name}"))
_ufunc("exp", "granum::exp({0})", c="granum::complex_exp({0})")
for _name in ("log", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _ufunc(_name, f"granum::{_name}({{0}})", c=_on_complex(_name))
for _name in ("expm1", "log1p"):
    _ufunc(_name, f"granum::{_name}({{0}})")
_ufunc("exp2", "granum::exp2({0})", c=_on_complex("exp", "granum::scaled({0}, M_LN2)"))
_ufunc("log2", "granum::log2({0})", c=f"granum::scaled({_on_complex('log')}, M_LOG2E)")
_ufunc("log10", "granum::log10({0})", c=f"granum::scaled({_on_complex('log')}, M_LOG10E)")
_ufunc("logaddexp", "granum::logaddexp({0}, {1})")
_ufunc("logaddexp2", "granum::logaddexp2({0}, {1})")
_ufunc("cbrt", "std::cbrt({0})")
_ufunc("fabs", "std::fabs({0})")
_ufunc("arctan2", "granum::atan2({0}, {1})")
_ufunc("hypot", "granum::hypot({0}, {1})")
_ufunc("copysign", "std::copysign({0}, {1})")
for _name in ("degrees", "rad2deg"):
    _ufunc(_name, "{0} * ({T}(180) / {T}(M_PI))")
for _name in ("radians", "deg2rad"):
    _ufunc(_name, "{0} * ({T}(M_PI) / {T}(180))")

UFUNCS = tuple(TABLE)

# Functions that are no ufunc in NumPy, or one result of a ufunc that has two.
_FRACTION = "std::copysign(std::isinf({0}) ? {T}(0) : {0} - std::trunc({0}), {0})"
_WHERE = {"c": "granum::where({0}, {1}, {2})", "any": "{0} ? {1} : {2}"}
TABLE |= {
    "erf": Operation({"any": "granum::erf({0})"}, _like(numpy.cbrt), _from_math(math.erf), 1),
    "erfc": Operation({"any": "granum::erfc({0})"}, _like(numpy.cbrt), _from_math(math.erfc), 1),
    "where": Operation(_WHERE, _where_rule, numpy.where, 3, widens_half=False),
    "real": Operation({"c": "{0}.re", "any": "{0}"}, _part_rule, numpy.real, 1),
    "imag": Operation({"c": "{0}.im", "any": "0"}, _part_rule, numpy.imag, 1),
    "make_complex": Operation({"any": "granum::complex<{T}>{{{0}, {1}}}"}, _complex_rule, _make_complex, 2),
    "mantissa": Operation({"any": "granum::mantissa({0})"}, _like(numpy.frexp), lambda x: numpy.frexp(x)[0], 1),
    "exponent": Operation({"any": "granum::exponent({0})"}, _like(numpy.frexp, 1), lambda x: numpy.frexp(x)[1], 1),
    "fraction": Operation({"any": _FRACTION}, _like(numpy.modf), lambda x: numpy.modf(x)[0], 1),
    "quotient": Operation({"any": "granum::quotient({0}, {1})"}, lambda _: (INT64,) * 3, numpy.floor_divide, 2),
    "modulo": Operation({"any": "granum::modulo({0}, {1})"}, lambda _: (INT64,) * 3, numpy.remainder, 2),
    "multiply_high": Operation(
        {"any": "granum::multiply_high({0}, {1})"},
        lambda _: (UINT64,) * 3,
        numpy.vectorize(lambda a, b: int(a) * int(b) >> 64, otypes=[UINT64]),
        2,
    ),
}


class Operator:
    """An operation at fixed dtypes. Operators are shared, so identity is equality.

    Operands are cast to `inputs` before it sees them. `functions` are the workunit functions its spelling calls.
    """

    __slots__ = ("name", "inputs", "output", "code")
    functions: tuple[Callable[..., Any], ...] = ()
    interpretable = True
    takes = False  # its first operand is a whole array, in which its second says where to read

    def __init__(self, name: str, inputs: tuple[DType, ...], output: DType) -> None:
        self.name, self.inputs, self.output = name, inputs, output
        self.code = zlib.crc32(f"{name} {output}".encode())  # the same in every process

    def may_spin(self) -> bool:
        """Whether it might never end on values that the program has not given it."""
        return False

    def spell(self, operands: list[str]) -> str:
        """The expression in the workunit language."""
        symbol = TABLE[self.name].symbol
        if self.name == "remainder" and self.output.kind == "i":
            return f"pk.{self.output.name}(pk.modulo({', '.join(operands)}))"
        if symbol and self.inputs[0] != BOOL:
            return f" {symbol} ".join(operands)
        return f"pk.{self.name}({', '.join(operands)})"

    def evaluate(self, *operands: Any) -> Any:
        """The same through NumPy, for scalars and for small work that is not worth a compile."""
        return TABLE[self.name].evaluate(*operands)

    def __repr__(self) -> str:
        return f"{self.name}[{', '.join(map(str, self.inputs))}]"


class _Copy(Operator):
    __slots__ = ()

    def spell(self, operands: list[str]) -> str:
        return operands[0]

    def evaluate(self, *operands: Any) -> Any:
        return operands[0]


@cache
def copy_as(dtype: DType) -> Operator:
    return _Copy("copy", (dtype,), dtype)


class _Take(Operator):
    __slots__ = ()
    takes = True


@cache
def take_from(dtype: DType) -> Operator:
    """The element that lies so many places past a point's own in an array that the rank holds whole."""
    return _Take("take", (dtype, INT64), dtype)


@cache
def _operator(name: str, loop: tuple[DType, ...]) -> Operator:
    if not all(dtype in CPP_TYPES for dtype in loop):
        raise TypeError(f"{name} has no kernel for {', '.join(map(str, loop[:-1]))}")
    return Operator(name, loop[:-1], loop[-1])


@cache
def resolve(name: str, *kinds: Kind) -> Operator:
    """The operator that NumPy would pick for these operands. Raises NumPy's TypeError if there is none."""
    return _operator(name, TABLE[name].rule(kinds))


def identity(operator: Operator) -> Any:
    """The value from which a reduction starts."""
    name, dtype = operator.name, operator.output
    if name in ("maximum", "minimum", "fmax", "fmin"):
        upward = "max" in name
        if dtype.kind in "iu":
            return dtype.type(numpy.iinfo(dtype).min if upward else numpy.iinfo(dtype).max)
        if dtype.kind == "b":
            return dtype.type(not upward)
        edge = math.nan if name.startswith("f") else -math.inf if upward else math.inf
        return dtype.type(complex(edge, edge) if dtype.kind == "c" else edge)
    return numpy.asarray(getattr(numpy, name).identity).astype(dtype)[()]
