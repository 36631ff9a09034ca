"""Elementwise functions that are no ufuncs, and comparisons of whole arrays. They fuse with their neighbours."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy

from .._core import elementwise, orders
from .._core.array import ndarray
from .._core.convert import as_array, as_mask, holds_arrays
from .._core.elementwise import apply
from .._core.forms import NotNumeric
from .._core.scalars import scalar
from .creation import in_order, zeros, zeros_like

__all__ = [
    "round", "around", "fix", "isclose", "allclose", "array_equal", "array_equiv", "nan_to_num", "angle", "sinc",
    "isposinf", "isneginf", "iscomplex", "isreal", "real_if_close", "copyto", "piecewise", "i0",
]  # fmt: skip

_I0_SERIES = [1 / math.factorial(k) ** 2 for k in range(36)]  # in (x / 2)^2
_I0_ASYMPTOTIC = [math.comb(2 * k, k) ** 2 * math.factorial(k) / 32**k for k in range(25)]  # in 1 / x
_I0_FAR = 20.0  # where both of them are exact to the last digit


def _into(out: Any, result: ndarray) -> ndarray:
    return result if out is None else elementwise.deliver("positive", result, out)


def _by_parts(function: Any, array: ndarray) -> ndarray:
    return apply("make_complex", function(apply("real", array)), function(apply("imag", array)))


def round(a: Any, decimals: int = 0, out: Any = None) -> ndarray:
    """Round to so many decimals; a half goes to the even neighbour. It fuses with its neighbours."""
    array, places = as_array(a), operator.index(decimals)
    if array.dtype.kind == "c":
        rounded = _by_parts(lambda part: round(part, places), array)
        return _into(out, in_order(rounded, orders.like(array, "K", array.shape)))
    if array.dtype.kind in "iu" and places >= 0:
        return _into(out, array.copy("K"))
    if places == 0:
        return _into(out, apply("rint", array))
    if array.dtype.kind == "b":
        raise TypeError("booleans can only be rounded to 0 decimals")
    factor = math.prod([10.0] * min(abs(places), 309))  # step by step, as NumPy rounds it
    rounded = apply("rint", array * factor) / factor if places > 0 else apply("rint", array / factor) * factor
    return _into(out, in_order(rounded.astype(array.dtype, copy=False), orders.like(array, "A", array.shape)))


around = round


def fix(x: Any, out: Any = None) -> ndarray:
    """Round towards zero. It fuses with its neighbours."""
    return _into(out, apply("trunc", x))


def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> ndarray:
    """Where `abs(a - b) <= atol + rtol * abs(b)`. It fuses with its neighbours."""
    x, y, rtol, atol = map(elementwise.prepare, (a, b, rtol, atol))
    if isinstance(y, ndarray):
        y = y.astype(numpy.result_type(y.dtype, 1.0), copy=False)
    elif type(y) is int:
        y = float(y)
    with numpy.errstate(invalid="ignore"):
        near = apply("less_equal", abs(x - y), atol + rtol * abs(y)) & apply("isfinite", y) | apply("equal", x, y)
    return near | apply("isnan", x) & apply("isnan", y) if equal_nan else near


def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere: a Python bool, the same on every rank. Runs the pending work."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def _comparable(a1: Any, a2: Any) -> tuple[ndarray, ndarray] | None:
    try:
        return as_array(a1), as_array(a2)
    except NotNumeric:
        raise  # NumPy compares these
    except (TypeError, ValueError):
        return None


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Whether shapes and elements are equal: a Python bool, the same on every rank. Nothing is gathered."""
    if not any(isinstance(a, ndarray) or holds_arrays(a) for a in (a1, a2)):
        return bool(numpy.array_equal(a1, a2, equal_nan))
    if (pair := _comparable(a1, a2)) is None or pair[0].shape != pair[1].shape:
        return False
    x, y = pair
    return bool(((x == y) | (x != x) & (y != y) if equal_nan else x == y).all())


def array_equiv(a1: Any, a2: Any) -> bool:
    """Whether the arrays broadcast together and are then equal: a Python bool, the same on every rank."""
    if (pair := _comparable(a1, a2)) is None:
        return False
    if any(1 not in (n, m) and n != m for n, m in zip(pair[0].shape[::-1], pair[1].shape[::-1])):
        return False
    return bool((pair[0] == pair[1]).all())


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> ndarray:
    """With `nan` for each NaN, and the extreme finite numbers for infinities. In place if `copy` is false."""
    array = as_array(x)
    if array.dtype.kind not in "fc":
        return array.copy("K") if copy else array
    limits = numpy.finfo(array.dtype)
    for_nan, highest, lowest = (
        as_array(default if given is None else given, limits.dtype).astype(limits.dtype, copy=False)
        for given, default in ((nan, 0), (posinf, limits.max), (neginf, limits.min))
    )

    def finite(part: ndarray) -> ndarray:
        bounded = apply("where", part == math.inf, highest, apply("where", part == -math.inf, lowest, part))
        return apply("where", part != part, for_nan, bounded)

    result = _by_parts(finite, array) if array.dtype.kind == "c" else finite(array)
    in_place = not copy and not isinstance(x, scalar) and isinstance(x, ndarray | numpy.ndarray)
    return _into(x if in_place else None, result)


def angle(z: Any, deg: bool = False) -> ndarray:
    """The argument of complex numbers, from -pi to pi, or in degrees. It fuses with its neighbours."""
    array = as_array(z)
    radians = apply("arctan2", apply("imag", array) if array.dtype.kind == "c" else 0, apply("real", array))
    return radians * (180 / math.pi) if deg else radians


def sinc(x: Any) -> ndarray:
    """`sin(pi * x) / (pi * x)`, and 1 at zero. It fuses with its neighbours."""
    turn = as_array(x) * math.pi
    turn = apply("where", turn, turn, numpy.finfo(turn.dtype).eps)
    return apply("sin", turn) / turn


def _is_infinity(x: Any, infinity: float, out: Any) -> ndarray:
    array = as_array(x)
    if array.dtype.kind == "c":
        raise TypeError(f"This operation is not supported for {array.dtype} values because it would be ambiguous.")
    return _into(out, array == infinity)


def isposinf(x: Any, out: Any = None) -> ndarray:
    """Where `x` is plus infinity. It fuses with its neighbours."""
    return _is_infinity(x, math.inf, out)


def isneginf(x: Any, out: Any = None) -> ndarray:
    """Where `x` is minus infinity. It fuses with its neighbours."""
    return _is_infinity(x, -math.inf, out)


def iscomplex(x: Any) -> ndarray:
    """Where the imaginary part is not zero. `iscomplexobj` asks about the dtype instead."""
    array = as_array(x)
    return array.imag != 0 if array.dtype.kind == "c" else zeros(array.shape, bool)[()]


def isreal(x: Any) -> ndarray:
    """Where the imaginary part is zero. `isrealobj` asks about the dtype instead."""
    return apply("equal", as_array(x).imag, 0)


def real_if_close(a: Any, tol: float = 100) -> ndarray:
    """The real part, if all imaginary parts are below `tol` epsilons; otherwise `a`. Runs the pending work."""
    array = as_array(a)
    if array.dtype.kind != "c":
        return array
    limit = numpy.finfo(array.dtype).eps * tol if tol > 1 else tol
    return array.real if (abs(apply("imag", array)) < limit).all() else array


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Write `src` into `dst` where `where` holds. A `dst` of NumPy's gets all the values, on every rank."""
    if type(dst) is not ndarray and not isinstance(dst, numpy.ndarray):
        raise TypeError(f"copyto() argument 1 must be an array, not {type(dst).__name__}")
    if type(src) in (int, float, complex):  # NumPy's rules for Python's numbers look at the value
        number = numpy.empty((), dst.dtype)
        numpy.copyto(number, src, casting)
        src = number
    source = as_array(src)
    if not numpy.can_cast(source.dtype, dst.dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {source.dtype!r} to {dst.dtype!r} according to the rule {casting!r}"
        )
    mask = where if where is True else as_mask(where)
    elementwise.deliver("positive", elementwise.fitted(source, dst.shape), dst, "unsafe", mask)


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> ndarray:
    """`funclist[k]` of the elements that `condlist[k]` picks; one more function serves all the others.

    The functions get Granum arrays. Each selection runs the pending work, whereas `where` and `select` fuse.
    """
    array = as_array(x)
    single = numpy.isscalar(condlist) or (array.ndim and not isinstance(condlist[0], list | ndarray | numpy.ndarray))
    if array.ndim and isinstance(condlist, ndarray):
        single = condlist.ndim == 1
    conditions = [as_array(condition).astype(bool) for condition in ([condlist] if single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(operator.or_, conditions))
    elif len(funclist) != len(conditions):
        count = len(conditions)
        raise ValueError(f"with {count} condition(s), either {count} or {count + 1} functions are expected")
    result = zeros_like(array)
    for condition, piece in zip(conditions, funclist):
        if not callable(piece):
            result[condition] = piece
        elif (chosen := array[condition]).size:
            result[condition] = piece(chosen, *args, **kw)
    return result


def _series(coefficients: Sequence[float], x: ndarray) -> ndarray:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def i0(x: Any) -> ndarray:
    """The modified Bessel function of the first kind and order 0. It fuses with its neighbours."""
    array = as_array(x)
    if array.dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    size = abs(array.astype(float, copy=False))
    near, far = apply("minimum", size, _I0_FAR), apply("maximum", size, _I0_FAR)
    growing = apply("exp", far) * _series(_I0_ASYMPTOTIC, 1.0 / far) / apply("sqrt", 2 * math.pi * far)
    result = apply("where", size <= _I0_FAR, _series(_I0_SERIES, near * near / 4), growing)
    return result.astype(array.dtype, copy=False) if array.dtype.kind == "f" else result
