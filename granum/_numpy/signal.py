"""Convolution, interpolation and window functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.handle import from_base
from .._core.index.arrays import viewed
from .._core.rules import Call, rule
from ..kernels.operations import FLOAT64, INT64
from ..runtime.algorithms import correlation
from .creation import arange, empty, ones
from .padding import pad
from .selection import take
from .shapes import atleast_1d, concatenate, stack
from .sorting import argsort, searchsorted

__all__ = ["convolve", "correlate", "interp", "bartlett", "blackman", "hamming", "hanning", "kaiser"]

_MODES = ("valid", "same", "full")
_FEW_SUMS, _MANY_TAPS = 16, 1024
_LARGEST_BETA = 750  # past it the Bessel function overflows, whatever the count of terms


def _lines(a: Any, v: Any) -> tuple[ndarray, ndarray]:
    lines = as_array(a), as_array(v)
    if not all(line.ndim == 1 and line.size for line in lines):
        raise ValueError("both arguments must be one-dimensional, and neither can be empty")
    return lines


def _slide(signal: ndarray, taps: ndarray, mode: Any) -> ndarray:
    """The sums of products as `taps` slides along a signal that is at least as long."""
    if mode not in (*_MODES, *range(len(_MODES))):
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    choice = _MODES.index(mode) if isinstance(mode, str) else mode
    before, after = [(0, 0), (taps.size // 2, (taps.size - 1) // 2), (taps.size - 1,) * 2][choice]
    count, dtype = before + signal.size + after - taps.size + 1, numpy.promote_types(signal.dtype, taps.dtype)
    working = numpy.promote_types(dtype, FLOAT64) if dtype.kind in "fc" else INT64
    signal, taps = signal.astype(working, copy=False), taps.astype(working, copy=False)
    if count <= _FEW_SUMS and taps.size >= _MANY_TAPS:
        sums = stack([(signal[first : first + taps.size] * taps).sum() for first in range(count)])
    else:
        sums = from_base(correlation.CORRELATE.make([viewed(signal), viewed(taps)], (count,), working, -before, count))
    return sums.astype(dtype, copy=False)


def convolve(a: Any, v: Any, mode: Any = "full") -> ndarray:
    """The discrete convolution of two vectors; `mode` is "full", "same" or "valid".

    These are direct sums, in double precision for floats. For two long vectors `granum.fft` is quicker, and for more
    axes there is `granum.ndimage`.
    """
    signal, taps = sorted(_lines(*atleast_1d(a, v)), key=len, reverse=True)
    return _slide(signal, taps[::-1], mode)


def correlate(a: Any, v: Any, mode: Any = "valid") -> ndarray:
    """The sums of `a[n + k] * conj(v[n])` for each shift k that `mode` allows. Direct sums, as in `convolve`."""
    signal, taps = _lines(a, v)
    if taps.dtype.kind == "c":
        taps = apply("conjugate", taps)
    return _slide(signal, taps, mode) if signal.size >= taps.size else _slide(taps, signal, mode)[::-1].copy()


def _between(x: ndarray, interval: ndarray, knots: ndarray, values: ndarray) -> ndarray:
    """The straight line through the real values at the ends of each interval."""
    near, far = values[:-1], values[1:]
    slopes = (far - near) / (knots[1:] - knots[:-1])
    # An infinite value holds over its interval, unless the other end contradicts it.
    level = apply("isinf", near) & (apply("isfinite", far) | (near == far))
    slopes = concatenate([apply("where", level, 0.0, slopes), [0.0]])
    endless = apply("isinf", knots[:-1])
    anchors = concatenate([apply("where", endless, knots[1:], knots[:-1]), knots[-1:]])
    heights = concatenate([apply("where", endless, far, near), values[-1:]])
    slope, anchor, height = (take(table, interval) for table in (slopes, anchors, heights))
    return apply("where", x == anchor, height, slope * (x - anchor) + height)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> ndarray:
    """Straight lines through the points (xp, fp), evaluated at `x`. `xp` must increase. All three may be sharded."""
    points, knots, values = as_array(x), as_array(xp), as_array(fp)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError("xp and fp must be one-dimensional, of the same length, and not empty")
    points, knots = (array.astype(FLOAT64, casting="safe", copy=False) for array in (points, knots))
    values = values.astype(numpy.promote_types(values.dtype, FLOAT64), copy=False)
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        period, left, right = abs(period), None, None
        points, knots = points % period, knots % period
        order = argsort(knots)
        knots, values = knots[order], values[order]
        knots = concatenate([knots[-1:] - period, knots, knots[:1] + period])
        values = concatenate([values[-1:], values, values[:1]])
    # Reading an element flushes, so these come before the large temporaries.
    first, last = knots[0], knots[-1]
    left, right = values[0] if left is None else left, values[-1] if right is None else right
    interval = apply("maximum", searchsorted(knots, points, "right") - 1, 0)
    if values.dtype.kind == "c":
        result = apply(
            "make_complex", *(_between(points, interval, knots, part) for part in (values.real, values.imag))
        )
    else:
        result = _between(points, interval, knots, values)
    return apply("where", points < first, left, apply("where", points > last, right, result))


def _window(M: Any, profile: Callable[[ndarray], ndarray]) -> ndarray:
    """`profile` of M points from -1 to 1."""
    size = float(M)
    if size <= 1:
        return ones(1) if size == 1 else empty(0)
    return profile(arange(1 - size, size, 2) / (size - 1))


def bartlett(M: Any) -> ndarray:
    """A triangular window of `M` points, zero at both ends."""
    return _window(M, lambda x: 1 - abs(x))


def blackman(M: Any) -> ndarray:
    """Blackman's window of `M` points, a sum of three cosines."""
    return _window(M, lambda x: 0.42 + 0.5 * apply("cos", math.pi * x) + 0.08 * apply("cos", math.tau * x))


def hamming(M: Any) -> ndarray:
    """Hamming's window of `M` points, a raised cosine that ends at 0.08."""
    return _window(M, lambda x: 0.54 + 0.46 * apply("cos", math.pi * x))


def hanning(M: Any) -> ndarray:
    """Hann's window of `M` points, a raised cosine that ends at zero."""
    return _window(M, lambda x: 0.5 + 0.5 * apply("cos", math.pi * x))


def kaiser(M: Any, beta: Any) -> ndarray:
    """Kaiser's window of `M` points, which a greater `beta` makes narrower."""
    beta = float(beta)
    reach = min(_LARGEST_BETA, abs(beta))

    def profile(x: ndarray) -> ndarray:
        """The power series of the Bessel function I0, whose terms are all positive."""
        quarter_square = (1 - x * x) * (beta * beta / 4)
        total: Any = 1.0
        for k in range(int(reach / 2 + 5 * math.sqrt(reach)) + 8, 0, -1):
            total = 1 + quarter_square * (1 / k**2) * total
        return apply("divide", total, float(numpy.i0(beta)))

    return _window(M, profile)


@rule(correlation.CORRELATE, {0: (1,), 1: (0,)})
def _gradient_of_correlation(call: Call) -> list[Any]:
    (shift, count), (length, taps) = call.arguments, [form.shape[0] for form in call.operands]
    found: list[Any] = [None, None]
    if call.wanted[0]:
        found[0] = convolve(call.cotangent, call.values[1])[-shift : length - shift]
    if call.wanted[1]:
        padded = pad(call.values[0], (-shift, count + taps - 1 + shift - length))
        found[1] = _slide(padded, call.cotangent, "valid")
    return found
