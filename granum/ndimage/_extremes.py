"""The least and the greatest value of a neighbourhood."""

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from ..kernels.workunits.filters import MAXIMUM, MINIMUM
from ..runtime.algorithms.filters import Filter
from ._common import as_axes, as_mode, axis_by_axis, deliver, marked, result_dtype, run, window
from ._windows import running


def _as_real(input: Any) -> ndarray:
    source = as_array(input)
    if source.dtype.kind == "c":
        raise TypeError("complex numbers have no minimum or maximum filter")
    return source


def _on_line(join: int, input: Any, size: int, axis: int, output: Any, mode: Any, cval: Any, origin: int) -> ndarray:
    source = _as_real(input)
    axis, dtype = normalize_axis_index(axis, source.ndim), result_dtype(source, output)
    result = running(join, source, axis, window(size, origin), as_mode(mode), float(cval), dtype)
    return deliver(result, source, dtype, output)


def _on_footprint(
    join: int, source: ndarray, marks: NDArray[numpy.bool], output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> ndarray:
    listed, dtype = as_axes(axes, source.ndim), result_dtype(source, output)
    if marks.ndim != len(listed):
        raise RuntimeError(f"a footprint of the shape {marks.shape} does not fit {len(listed)} axes")
    shifts = marked(marks, listed, source.ndim, origin)
    fill = float(numpy.array(float(cval)).astype(source.dtype))  # here SciPy's constant has the input's dtype
    how = Filter(join, shifts, numpy.ones(len(shifts)), (as_mode(mode),) * source.ndim, fill)
    return deliver(run(source, how, dtype), source, dtype, output)


def _around(
    join: int, input: Any, size: Any, footprint: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> ndarray:
    source = _as_real(input)
    if footprint is not None:
        marks = numpy.asarray(footprint.to_numpy() if isinstance(footprint, ndarray) else footprint, bool)
        if not marks.any():
            raise ValueError("All-zero footprint is not supported.")
        if not marks.all():
            return _on_footprint(join, source, marks, output, mode, cval, origin, axes)
        size = marks.shape
    if size is None:
        raise RuntimeError("no footprint provided: give `size` or `footprint`")

    def on_line(values: ndarray, size: Any, **options: Any) -> ndarray:
        return _on_line(join, values, int(size), **options)

    return axis_by_axis(on_line, source, output, axes, lambda n: n > 1, size=size, mode=mode, cval=cval, origin=origin)


def minimum_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> ndarray:
    """The running minimum of `size` elements along `axis`; NaN if one of them is. See `correlate1d` for the rest."""
    return _on_line(MINIMUM, input, size, axis, output, mode, cval, origin)


def maximum_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> ndarray:
    """The running maximum of `size` elements along `axis`; NaN if one of them is. See `correlate1d` for the rest."""
    return _on_line(MAXIMUM, input, size, axis, output, mode, cval, origin)


def minimum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> ndarray:
    """The minimum of a box of `size` around each element, or of the places that a boolean `footprint` marks."""
    return _around(MINIMUM, input, size, footprint, output, mode, cval, origin, axes)


def maximum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> ndarray:
    """The maximum of a box of `size` around each element, or of the places that a boolean `footprint` marks."""
    return _around(MAXIMUM, input, size, footprint, output, mode, cval, origin, axes)
