"""Polynomials, given by their coefficients with the highest power first."""

import operator
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy
from numpy import poly1d

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.handle import is_followed
from .._core.namespace import public
from ..runtime.graph import taping
from .creation import arange, ones, zeros, zeros_like
from .diagonals import diag, vander
from .shapes import concatenate
from .signal import convolve

__all__ = [
    "polyval", "polyfit", "polyadd", "polysub", "polymul", "polydiv", "polyder", "polyint", "roots", "poly", "poly1d",
]  # fmt: skip


def _keeping_poly1d(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `poly1d` is NumPy's, with its coefficients on the host, and so are the results of its algebra."""

    @wraps(function)
    def algebra(*arguments: Any, **options: Any) -> Any:
        if poly1d not in map(type, arguments):
            return function(*arguments, **options)
        on_host = [value.to_numpy() if isinstance(value, ndarray) else value for value in arguments]
        return getattr(numpy, function.__name__)(*on_host, **options)

    return algebra


def polyval(p: Any, x: Any) -> ndarray:
    """The polynomial with the coefficients `p`, highest power first, at `x`. One fused expression."""
    points = as_array(x)
    value = zeros_like(points)
    for coefficient in p if isinstance(p, ndarray) or is_followed(p) else numpy.asarray(p):
        value = value * points + coefficient
    return value


def polyfit(
    x: Any, y: Any, deg: int, rcond: float | None = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    """The coefficients, highest power first, of the least-squares polynomial of degree `deg`.

    The points stay sharded: `linalg.lstsq` solves for a matrix with `deg + 1` columns.
    """
    points, values, terms = as_array(x) + 0.0, as_array(y) + 0.0, int(deg) + 1
    if terms <= 0:
        raise ValueError("expected deg >= 0")
    if points.ndim != 1 or not points.size:
        raise TypeError("expected a non-empty 1D vector for x")
    if values.ndim not in (1, 2) or len(values) != len(points):
        raise TypeError("expected y to be a 1D or 2D array of the same length as x")
    rcond = len(points) * numpy.finfo(points.dtype).eps if rcond is None else rcond
    design, columns = vander(points, terms), (slice(None), *[None] * (values.ndim - 1))
    if w is not None:
        weights = as_array(w) + 0.0
        if weights.shape != points.shape:
            raise TypeError("expected w to be a 1D array of the same length as x")
        design, values = design * weights[:, None], values * weights[columns]
    lengths = apply("sqrt", (design * design).sum(0))  # columns of one length are better conditioned
    design = design / lengths
    solution, residuals, rank, singular = public.linalg.lstsq(design, values, rcond)
    coefficients = solution / lengths[columns]
    if full:
        return coefficients, residuals, rank, singular, rcond
    if rank != terms:
        warnings.warn("Polyfit may be poorly conditioned", numpy.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return coefficients
    if cov != "unscaled" and len(points) <= terms:
        raise ValueError("the number of data points must exceed order to scale the covariance matrix")
    spread = public.linalg.inv(design.T @ design) / (lengths[:, None] * lengths)
    variance = 1 if cov == "unscaled" else residuals / (len(points) - terms)
    return coefficients, spread[(slice(None), *columns)] * variance


def _coefficients(p: Any) -> ndarray:
    array = as_array(p)
    return array if array.ndim else array[None]


def _termwise(name: str, a1: Any, a2: Any) -> ndarray:
    pair = _coefficients(a1), _coefficients(a2)
    length = max(map(len, pair))
    return apply(name, *(concatenate([zeros(length - len(p), p.dtype), p]) if len(p) < length else p for p in pair))


@_keeping_poly1d
def polyadd(a1: Any, a2: Any) -> ndarray:
    """The coefficients of the sum of two polynomials, highest power first."""
    return _termwise("add", a1, a2)


@_keeping_poly1d
def polysub(a1: Any, a2: Any) -> ndarray:
    """The coefficients of the difference of two polynomials, highest power first."""
    return _termwise("subtract", a1, a2)


def _without_leading_zeros(p: ndarray) -> ndarray:
    if taping.follows(p._base):  # a coefficient that is zero has a gradient too
        return p
    return p[int((p != 0).argmax()) :] if p.any() else zeros(1, p.dtype)


@_keeping_poly1d
def polymul(a1: Any, a2: Any) -> Any:
    """The coefficients of the product of two polynomials, highest power first."""
    return convolve(*(_without_leading_zeros(_coefficients(p)) for p in (a1, a2)))


@_keeping_poly1d
def polyder(p: Any, m: int = 1) -> ndarray:
    """The coefficients of a polynomial's `m`-th derivative, highest power first."""
    if operator.index(m) < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    result = as_array(p)
    for _ in range(min(m, len(result))):
        result = result[:-1] * arange(len(result) - 1, 0, -1)
    return result


@_keeping_poly1d
def polyint(p: Any, m: int = 1, k: Any = None) -> ndarray:
    """The coefficients of a polynomial's `m`-th antiderivative, with the constants `k`, highest power first."""
    if operator.index(m) < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    result, constants = as_array(p), _coefficients(0.0 if k is None else k)
    if 1 < len(constants) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    if len(constants) == 1 and m > 1:
        constants = constants * ones(m)
    for step in range(m):
        result = concatenate([result / arange(len(result), 0, -1), constants[step : step + 1]])
    return result


@_keeping_poly1d
def polydiv(u: Any, v: Any) -> tuple[ndarray, ndarray]:
    """The quotient and the remainder of two polynomials, highest power first. It takes a step for each power."""
    rest, divisor = _coefficients(u) + 0.0, _coefficients(v) + 0.0
    rest, scale = rest.astype(numpy.result_type(rest.dtype, divisor.dtype)), 1.0 / divisor[0]
    quotient = zeros(max(len(rest) - len(divisor) + 1, 1), rest.dtype)
    for k in range(len(rest) - len(divisor) + 1):
        quotient[k] = factor = scale * rest[k]
        rest[k : k + len(divisor)] -= factor * divisor
    if taping.follows(rest._base):
        return quotient, rest[-max(len(divisor) - 1, 1) :]
    kept = ~(abs(rest) <= 1e-8)  # NumPy's measure of a leading zero
    return quotient, rest[int(kept.argmax()) if kept.any() else -1 :]


def roots(p: Any) -> ndarray:
    """The roots of the polynomial with the coefficients `p`, highest power first.

    They are the eigenvalues of its companion matrix, so the degree is limited as for `linalg.eigvals`.
    """
    given = _coefficients(p)
    if given.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    if not given.any():
        return zeros(0)
    at_zero = int((given[::-1] != 0).argmax())
    terms = _without_leading_zeros(given[: len(given) - at_zero])
    terms = terms if terms.dtype.kind in "fc" else terms.astype(float)
    found = zeros(0)
    if len(terms) > 1:
        companion = diag(ones(len(terms) - 2, terms.dtype), -1)
        companion[0] = -terms[1:] / terms[0]
        found = public.linalg.eigvals(companion)
        if terms.dtype.kind == "f" and not found.imag.any():
            found = found.real
    return concatenate([found, zeros(at_zero, found.dtype)])


def poly(seq_of_zeros: Any) -> Any:
    """The coefficients, highest power first, of the polynomial with these roots, or a square matrix's eigenvalues."""
    given = _coefficients(seq_of_zeros)
    if given.ndim == 2 and given.shape[0] == given.shape[1] != 0:
        given = public.linalg.eigvals(given)
    if given.ndim != 1:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    if not len(given):
        return 1.0
    given = given.astype(numpy.mintypecode(given.dtype.char))
    result = zeros(len(given) + 1, given.dtype)
    result[0] = 1
    for root in given:
        result[1:] -= root * result[:-1]
    paired = given.dtype.kind == "c" and (public.sort(given) == public.sort(given.conj())).all()
    return result.real.copy() if paired else result
