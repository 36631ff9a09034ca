"""Arithmetic on single numbers, as Python does it on its own and NumPy on its scalars."""

import operator
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy

from ...kernels.operations import BOOL, COMPARISONS, FLOAT64, INT64, TABLE, UINT64, DType, Operator, resolve
from .values import (
    COMPLEX128,
    EXACT,
    KINDS,
    LEAST,
    MOST,
    PYTHONS,
    Code,
    Number,
    Unsupported,
    as_dtype,
    cast,
    constant,
    dtype_of,
    holder,
    is_integral,
    limits_of,
    number,
    outside,
)
from .writer import Writer

OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "negative": operator.neg,
    "positive": operator.pos,
    "invert": operator.invert,
    "absolute": abs,
}
# By the name in the table, the name in the C library.
_SAME_NAMES = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh erf erfc hypot"
LIBM = {name: name for name in _SAME_NAMES.split()}
LIBM |= {"power": "pow", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2"}
_SAFE_PRODUCT = 9e18  # a little below 2 ** 63, for the rounding of the estimate


class Case(NamedTuple):
    """An operation on operands of one class each. Python must do it if any of the `faults` holds."""

    result: Number
    faults: Sequence[str] = ()


def _narrowed(value: Number, kind: type) -> Number:
    """The number in the case that it has this class."""
    if len(value.kinds) == 1:
        return value
    least, most = limits_of(dtype_of(kind))
    code = as_dtype(value, dtype_of(kind))
    return number(code, kind, value.ours, (max(value.low, least), min(value.high, most)) if is_integral(kind) else None)


def named(writer: Writer, value: Number) -> Number:
    """The same, as something that costs nothing to repeat."""
    if value.constant is not None:
        return value
    return value._replace(code=str(writer.short(value.code, value.storage)), tag=writer.short(value.tag))


def for_each_kind(writer: Writer, operands: Sequence[Number], case_of: Callable[..., Case]) -> Number:
    """Applies an operation to numbers whose classes may only be known when the loop runs."""
    if all(len(operand.kinds) == 1 for operand in operands):
        case = case_of(*operands)
        if any(case.faults):
            case = case_of(*[named(writer, operand) for operand in operands])
            writer.check(" or ".join(filter(None, case.faults)))
        return case.result
    operands = [named(writer, operand) for operand in operands]
    cases = {}
    for kinds in product(*[operand.kinds for operand in operands]):
        tests = [f"{one.tag} == {KINDS.index(kind)}" for one, kind in zip(operands, kinds) if len(one.kinds) > 1]
        cases[f"({' and '.join(tests)})"] = _direct(case_of(*map(_narrowed, operands, kinds)), operands)
    results = [case.result for case in cases.values()]
    kinds = tuple(sorted({result.kinds[0] for result in results}, key=KINDS.index))
    storage = holder(kinds)
    least, most = limits_of(storage)
    faults = {}
    for when, case in cases.items():
        lost = outside(case.result, least, most) if case.result.storage.kind in "iu" else ""
        faults[when] = f"({' or '.join(filter(None, [*case.faults, lost])) or False})"
    writer.check("" if set(faults.values()) == {"(False)"} else _by_case(faults))
    code = _by_case({when: as_dtype(case.result, storage) for when, case in cases.items()})
    tag: Code = results[0].tag if len(kinds) == 1 else _by_case({w: str(case.result.tag) for w, case in cases.items()})
    low, high = min(result.low for result in results), max(result.high for result in results)
    return Number(code, kinds, tag, any(result.ours for result in results), max(low, least), min(high, most))


def _direct(case: Case, operands: Sequence[Number]) -> Case:
    """Without the casts to a class and back, which change nothing. Cases then often have the same code."""
    code = case.result.code
    for operand, kind in [(one, kind) for one in operands for kind in one.kinds]:
        if dtype_of(kind) != operand.storage:
            there = as_dtype(operand, dtype_of(kind))
            code = code.replace(f"pk.{operand.storage.name}({there})", operand.code)
            if operand.storage == FLOAT64:
                code = code.replace(f"pk.float32({there})", f"pk.float32({operand.code})")
    return Case(case.result._replace(code=code), case.faults)


def _by_case(codes: dict[str, str]) -> str:
    tests: dict[str, list[str]] = {}
    for when, code in codes.items():
        tests.setdefault(code, []).append(when)
    *firsts, last = sorted(tests, key=lambda code: len(tests[code]))
    return (
        "(" * bool(firsts)
        + "".join(f"{code} if {' or '.join(tests[code])} else " for code in firsts)
        + last
        + ")" * bool(firsts)
    )


@cache
def _outcome(name: str, kinds: tuple[type, ...]) -> type:
    """The class of the result, which is best learnt by trying."""
    try:
        with warnings.catch_warnings(action="error"):
            return KINDS[KINDS.index(type(OPERATORS[name](*[kind(1) for kind in kinds])))]
    except (TypeError, ValueError, Warning):
        raise Unsupported(f"there is no {name} of {' and '.join(kind.__name__ for kind in kinds)}") from None


def operate(writer: Writer, name: str, *operands: Number) -> Number:
    """One of Python's operators."""
    values = [operand.constant for operand in operands]
    if None not in values and not (name in ("power", "left_shift") and abs(values[1]) > 64):
        try:
            return constant(OPERATORS[name](*values))
        except (ArithmeticError, ValueError, TypeError, Unsupported):
            pass  # it may never run

    def case_of(*given: Number) -> Case:
        kind = _outcome(name, tuple(operand.kinds[0] for operand in given))
        case = _pythons(name, kind, given) if kind in PYTHONS else _numpys(name, given)
        if name == "remainder" and all(one.kinds in ((int,), (numpy.int64,)) for one in given):
            case = Case(_periodic(case.result, given[0], given[1]), case.faults)
        if case.result.kinds != (kind,):
            raise Unsupported(f"{name} gives a {kind.__name__} here")
        return case

    return for_each_kind(writer, operands, case_of)


def _periodic(result: Number, a: Number, b: Number) -> Number:
    """An index on a ring is mostly in range already, and needs no division."""
    if b.constant is not None or b.low < 0 or not (a.code.isidentifier() and b.code.isidentifier()):
        return result
    return result._replace(code=f"({a.code} if pk.uint64({a.code}) < pk.uint64({b.code}) else {result.code})")


def ufunc(writer: Writer, name: str, operands: Sequence[Number], ours: bool) -> Number:
    result = for_each_kind(writer, operands, lambda *given: _numpys(name, given))
    return result._replace(ours=result.ours or ours)


def weak_kind(value: Number, kind: type, comparing: bool) -> Any:
    """What NumPy's promotion makes of a class. Integers are compared exactly, whatever their dtypes."""
    return dtype_of(kind) if kind is bool or kind not in PYTHONS or (comparing and kind is int) else kind


def operator_for(name: str, kinds: Sequence[Any]) -> Operator:
    try:
        return resolve(name, *kinds)
    except TypeError:
        raise Unsupported(f"NumPy has no {name} for these types") from None


def misfit(value: Number, dtype: DType) -> str:
    """NumPy refuses a Python integer that the other operand's dtype cannot hold."""
    return outside(value, *limits_of(dtype)) if int in value.kinds and dtype.kind in "iu" else ""


def spelling(chosen: Operator, codes: Sequence[str], from_libm: bool) -> str:
    if from_libm and chosen.name in LIBM and chosen.output.char in "fd":
        return f"pk.libm_{LIBM[chosen.name]}({', '.join(codes)})"
    symbol = TABLE[chosen.name].symbol
    return f"({codes[0]} {symbol} {codes[1]})" if symbol else f"pk.{chosen.name}({', '.join(codes)})"


def _numpys(name: str, operands: Sequence[Number]) -> Case:
    exact = name in COMPARISONS and all(is_integral(operand.kinds[0]) for operand in operands)
    chosen = operator_for(name, [weak_kind(operand, operand.kinds[0], exact) for operand in operands])
    faults = [misfit(operand, dtype) for operand, dtype in zip(operands, chosen.inputs)]
    codes = [as_dtype(operand, dtype) for operand, dtype in zip(operands, chosen.inputs)]
    if name == "power" and chosen.output.kind == "i":
        faults.append(outside(operands[1], 0, MOST))
    bounds = _bounds(name, operands) if chosen.output.kind in "iu" else None
    least, most = limits_of(chosen.output)
    bounds = bounds if bounds and least <= bounds[0] and bounds[1] <= most else None
    ours = any(operand.ours for operand in operands)
    return Case(number(spelling(chosen, codes, True), chosen.output.type, ours, bounds), faults)


def _bounds(name: str, operands: Sequence[Number]) -> tuple[int, int] | None:
    """Of the exact result on integers."""
    a, b = operands[0], operands[-1]
    corners = list(product(*[(operand.low, operand.high) for operand in operands]))
    monotonic = name in ("add", "subtract", "multiply", "negative", "positive") or (
        name == "floor_divide" and b.low > 0
    )
    if monotonic or (name in ("left_shift", "right_shift") and 0 <= b.low <= b.high < 64):
        values = [OPERATORS[name](*corner) for corner in corners]
        return min(values), max(values)
    if name == "power" and b.low == b.high and 0 <= b.low < 64:
        most = max(-a.low, a.high) ** b.low
        return -most * (b.low % 2), most
    if name == "remainder" and b.low >= 0:
        return 0, max(b.high - 1, 0)
    if name == "bitwise_and" and (a.low >= 0 or b.low >= 0):
        return 0, min(operand.high for operand in operands if operand.low >= 0)
    if name in ("bitwise_or", "bitwise_xor") and a.low >= 0 and b.low >= 0:
        return 0, (1 << max(a.high, b.high).bit_length()) - 1
    if name in ("absolute", "floor_divide"):
        most = max(-a.low, a.high)
        return 0 if name == "absolute" or (a.low >= 0 and b.low >= 0) else -most, most
    return None


def _pythons(name: str, kind: type, operands: Sequence[Number]) -> Case:
    letters = {operand.storage.kind for operand in operands}
    if "c" in letters:
        return _on_complex(name, kind, operands)
    if "f" in letters or kind is float or (name == "power" and operands[1].high < 0):
        return _on_floats(name, kind, operands)
    return _on_integers(name, kind, operands)


def _may_be_zero(value: Number) -> str:
    known = value.constant or (value.storage.kind != "f" and (value.low > 0 or value.high < 0))
    return "" if known else f"{value.code} == 0"


def _on_floats(name: str, kind: type, operands: Sequence[Number]) -> Case:
    code = spelling(resolve(name, *[FLOAT64] * len(operands)), [as_dtype(one, FLOAT64) for one in operands], True)
    faults = []
    if name in COMPARISONS or all(operand.storage.kind != "f" for operand in operands):  # Python does not round these
        faults += [outside(operand, -EXACT, EXACT) for operand in operands if operand.storage.kind == "i"]
    if name in ("divide", "floor_divide", "remainder"):
        faults.append(_may_be_zero(operands[1]))
    if name == "power":
        faults.append(f"not pk.isfinite({code})")
    return Case(number(code, bool if kind is bool else float), faults)


def _on_complex(name: str, kind: type, operands: Sequence[Number]) -> Case:
    codes = [as_dtype(operand, COMPLEX128) for operand in operands]
    if name == "absolute":
        code = f"pk.libm_hypot(pk.real({codes[0]}), pk.imag({codes[0]}))"
    elif name == "power" and operands[1].constant == 2:
        code = f"({codes[0]} * {codes[0]})"
    elif name in ("add", "subtract", "multiply", "negative", "positive"):
        code = spelling(resolve(name, *[COMPLEX128] * len(operands)), codes, True)
    else:
        raise Unsupported(f"{name} of Python's complex numbers is not compiled")
    return Case(number(code, kind), [f"not pk.isfinite({code})"])


def _on_integers(name: str, kind: type, operands: Sequence[Number]) -> Case:
    """Python's have no limit, so it takes over when a result needs more than 64 bits."""
    a, b = operands[0], operands[-1]
    x, y = codes = [one.code if one.kinds == (int,) else as_dtype(one, INT64) for one in (a, b)]
    code = spelling(resolve(name, *[INT64] * len(operands)), codes[: len(operands)], False)
    if kind is bool:
        return Case(number(code if name in COMPARISONS else f"pk.bool({code})", bool))
    faults = []
    if name in ("floor_divide", "remainder"):
        faults.append(_may_be_zero(b))
    if name in ("power", "left_shift", "right_shift"):
        faults.append(outside(b, 0, MOST))
    low, high = _bounds(name, operands) or (LEAST - 1, MOST + 1)
    if low < LEAST or high > MOST:
        faults.append(_overflow(name, x, y, code, b.constant))
    return Case(number(code, int, False, (max(low, LEAST), min(high, MOST))), faults)


def _overflow(name: str, x: str, y: str, result: str, known: Any) -> str:
    if name in ("add", "subtract") and known is not None:
        step = known if name == "add" else -known
        return f"{x} > {MOST - step}" if step > 0 else f"{x} < {LEAST - step}"
    return {
        "add": f"(({x} ^ {result}) & ({y} ^ {result})) < 0",
        "subtract": f"(({x} ^ {y}) & ({x} ^ {result})) < 0",
        "multiply": f"abs(pk.float64({x}) * pk.float64({y})) > {_SAFE_PRODUCT}",
        "power": f"abs(pk.libm_pow(pk.float64({x}), pk.float64({y}))) > {_SAFE_PRODUCT}",
        "left_shift": f"({y} > 62 or ({result} >> {y}) != {x})",
        **dict.fromkeys(("negative", "absolute", "floor_divide"), f"{x} < {-MOST}"),
    }.get(name, "")


def truth(value: Number) -> str:
    return cast(value.code, value.storage, BOOL)


def as_index(value: Number) -> Number:
    """As Python's `int`, for a number that can stand in an index or a range."""
    if not all(is_integral(kind) and dtype_of(kind) != BOOL for kind in value.kinds):
        raise Unsupported("an index may be something else than an integer")
    if value.kinds == (int,):
        return value
    if value.storage == UINT64:  # one that does not fit is out of bounds either way
        return number(f"pk.int64(min({value.code}, pk.uint64({MOST})))", int, False, (0, min(value.high, MOST)))
    return number(as_dtype(value, INT64), int, False, (value.low, value.high))


def converted(writer: Writer, value: Number, dtype: DType) -> str:
    """For a store or a conversion. Whether a value that does not fit wraps or raises is left to NumPy."""
    if value.storage.kind == "c" and dtype.kind not in "cb":
        raise Unsupported("a complex number loses its imaginary part")
    if dtype.kind in "iu" and (value.storage != dtype or value.constant is not None):
        value, (least, most) = named(writer, value), limits_of(dtype)
        if value.storage.kind == "f":
            wide = as_dtype(value, FLOAT64)
            writer.check(f"not ({wide} >= {float(least)!r} and {wide} < {float(min(most, MOST) + 1)!r})")
        else:
            writer.check(outside(value, least, most))
    elif dtype.char in "efF" and value.storage.kind in "iu":  # NumPy goes by way of a double
        value = named(writer, value)
        writer.check(outside(value, -EXACT, EXACT))
    return as_dtype(value, dtype)
