"""Running means and extremes along an axis. A long window is put together from short ones."""

from math import isqrt
from typing import Any

import numpy

from .._core.array import ndarray
from .._numpy.padding import pad
from ..kernels.operations import FLOAT64, DType
from ..kernels.workunits.filters import CONSTANT, NEAREST, SUM
from ..runtime.algorithms.filters import Filter
from ._common import along, run

_LONGEST_IN_ONE_PASS = 64


def running(join: int, source: ndarray, axis: int, places: range, mode: int, cval: float, dtype: DType) -> ndarray:
    """Join the real values at these places from each element. A sum is divided by their count."""
    size = len(places)

    def over(values: ndarray, shifts: Any, fill: float, dtype: DType = FLOAT64, divisor: int = 1) -> ndarray:
        listed, modes = along(axis, source.ndim, shifts), (mode,) * source.ndim
        return run(values, Filter(join, listed, numpy.ones(len(listed)), modes, fill, divisor), dtype)

    if size <= _LONGEST_IN_ONE_PASS or not source.size:
        return over(source, places, cval, dtype, size if join == SUM else 1)
    # The results of a short, centred window continue past the edges as the array does: at once if that wraps or is
    # mirrored, and otherwise from where the window has left the array.
    short = min(range(3, 2 * isqrt(size), 2), key=lambda length: length + sum(divmod(size, length)))
    half, values, margin = short // 2, source, 0
    if mode in (CONSTANT, NEAREST):
        margin, options = half, {"constant_values": cval} if mode == CONSTANT else {}
        values = pad(source.astype(FLOAT64, copy=False), {axis: half}, "constant" if options else "edge", **options)
    inside = (*[slice(None)] * axis, slice(margin, margin + source.shape[axis]))
    pieces, middles = over(values, range(-half, half + 1), cval), places[half:-half:short]
    if join != SUM:
        return over(pieces, [*middles, places[-1 - half]], cval)[inside].astype(dtype)
    total = over(pieces, middles, cval * short)[inside]
    if rest := places[len(middles) * short :]:
        total = total + over(source, rest, cval)
    return (total / size).astype(dtype, copy=False)
