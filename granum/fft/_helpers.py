"""Frequencies and shifts. They fuse with what reads them."""

from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype
from .._numpy.creation import arange
from .._numpy.shapes import roll
from .._numpy.ufuncs import where


def _spacing(n: int, d: float) -> float:
    if not isinstance(n, int | numpy.integer):
        raise ValueError("n should be an integer")
    if n < 0:
        raise ValueError("negative dimensions are not allowed")
    return 1.0 / (n * d)


def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: DTypeLike | None = None) -> ndarray:
    """The frequency of each term of `fft` for `n` samples spaced by `d`. It fuses with what reads it."""
    spacing, index = _spacing(n, d), arange(n, device=device)
    signed: ndarray = where(index < (n + 1) // 2, index, index - int(n))
    return (signed * spacing).astype(as_dtype(dtype), copy=False)


def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: DTypeLike | None = None) -> ndarray:
    """The frequency of each term of `rfft` for `n` samples spaced by `d`. It fuses with what reads it."""
    spacing = _spacing(n, d)
    return (arange(n // 2 + 1, device=device) * spacing).astype(as_dtype(dtype), copy=False)


def _shifted(x: Any, axes: Any, sign: int) -> ndarray:
    array = as_array(x)
    chosen = range(array.ndim) if axes is None else axes if numpy.iterable(axes) else [axes]
    return roll(array, [sign * (array.shape[axis] // 2) for axis in chosen], tuple(chosen))


def fftshift(x: Any, axes: Any = None) -> ndarray:
    """Roll the zero frequency to the middle of `axes`. Along a cut axis, data moves between ranks."""
    return _shifted(x, axes, 1)


def ifftshift(x: Any, axes: Any = None) -> ndarray:
    """Undo `fftshift`, also for odd lengths."""
    return _shifted(x, axes, -1)
