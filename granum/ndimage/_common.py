"""The arguments that all filters share, with SciPy's errors, and the one way in which they run."""

import operator
import warnings
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from .._core import elementwise
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype
from .._core.handle import from_base
from .._numpy.overlap import MODES
from ..kernels.operations import DType
from ..runtime.algorithms.filters import FILTER, Filter

_SHORT_ROW = 24


def as_mode(mode: Any) -> int:
    if not isinstance(mode, str) or mode not in MODES:
        raise RuntimeError(f"boundary mode {mode!r} is not supported: use one of {', '.join(MODES)}")
    return MODES[mode]


def as_axes(axes: Any, ndim: int) -> list[int]:
    """In the order given."""
    if axes is None:
        return list(range(ndim))
    listed = [normalize_axis_index(operator.index(axis), ndim) for axis in (axes if numpy.iterable(axes) else [axes])]
    if len(set(listed)) != len(listed):
        raise ValueError("axes must be unique")
    return listed


def per_axis(value: Any, axes: Sequence[int]) -> list[Any]:
    if isinstance(value, str) or not numpy.iterable(value):
        return [value] * len(axes)
    if len(values := list(value)) != len(axes):
        raise RuntimeError(f"a sequence argument has {len(values)} items, but {len(axes)} axes are filtered")
    return values


def middle(size: int, origin: Any) -> int:
    """The place in a filter that lies on the point."""
    if not 0 <= (place := size // 2 + operator.index(origin)) < size:
        raise ValueError(f"invalid origin {origin}: it must be from {-(size // 2)} to {(size - 1) // 2}")
    return place


def window(size: Any, origin: Any) -> range:
    """The places of a window, from the point."""
    if operator.index(size) < 1:
        raise RuntimeError(f"incorrect filter size {size}")
    return range(-middle(size, origin), size - middle(size, origin))


def along(axis: int, ndim: int, first: Any, second: Any = None) -> NDArray[numpy.int64]:
    """The shifts of terms that lie on one axis."""
    shifts = numpy.zeros((len(first), 2, ndim), numpy.int64)
    shifts[:, 0, axis], shifts[:, 1, axis] = first, first if second is None else second
    return shifts


def marked(footprint: NDArray[numpy.bool], axes: Sequence[int], ndim: int, origin: Any) -> NDArray[numpy.int64]:
    """The shifts of a footprint's marked places. As in SciPy, its axes go with the ascending `axes`, while
    `origin` follows their given order."""
    origins = [value for _, value in sorted(zip(axes, per_axis(origin, axes)))]
    shifts = numpy.zeros((numpy.count_nonzero(footprint), 2, ndim), numpy.int64)
    shifts[:, :, sorted(axes)] = (numpy.argwhere(footprint) - list(map(middle, footprint.shape, origins)))[:, None]
    return shifts


def result_dtype(source: ndarray, output: Any, complex_weights: bool = False) -> DType:
    is_complex = complex_weights or source.dtype.kind == "c"
    if output is None:
        return numpy.promote_types(source.dtype, numpy.complex64) if is_complex else source.dtype
    if isinstance(output, ndarray | numpy.ndarray) and output.shape != source.shape:
        raise RuntimeError(f"output shape not correct: it is {output.shape}, and the input's is {source.shape}")
    dtype = as_dtype(output.dtype if isinstance(output, ndarray | numpy.ndarray) else output)
    if is_complex and dtype.kind != "c":
        if not isinstance(output, type | numpy.dtype):
            raise RuntimeError("output must have complex dtype")
        warnings.warn("promoting specified output dtype to complex", stacklevel=3)
        return numpy.promote_types(dtype, numpy.complex64)
    return dtype


def deliver(result: ndarray, source: ndarray, dtype: DType, output: Any) -> ndarray:
    result = result.astype(dtype, copy=result is source)
    return elementwise.deliver("positive", result, output) if isinstance(output, ndarray | numpy.ndarray) else result


def run(source: ndarray, how: Filter, dtype: DType) -> ndarray:
    """On real values."""
    if not source.ndim:
        return run(source[None], how._replace(shifts=along(0, 1, [0] * len(how.weights)), modes=(0,)), dtype)[0]
    if not source.size:
        return source.astype(dtype)
    if dtype.kind == "b":  # SciPy stores a byte, so a sum between -1 and 1 is false
        return run(source, how, numpy.dtype(numpy.uint8)).astype(dtype)
    # The kernel works along rows that begin at the last axis of the filter. Short ones are worth two copies to avoid.
    last = max(numpy.flatnonzero(how.shifts.any((0, 1))), default=0)
    if prod(source.shape[last:]) < _SHORT_ROW <= max(source.shape):
        order = numpy.argsort(source.shape, stable=True)
        turned = how._replace(shifts=how.shifts[..., order], modes=tuple(how.modes[axis] for axis in order))
        result = run(source.transpose(order.tolist()), turned, dtype)
        return result.transpose(order.argsort().tolist()).astype(dtype)
    return from_base(FILTER.make([(source._base, source._view)], source.shape, dtype, how, dtype))


def by_parts(work: Callable[[ndarray, float, DType], ndarray], source: ndarray, cval: Any, dtype: DType) -> ndarray:
    """`work(values, cval, dtype)` is linear and real, so it takes the parts of complex values one at a time."""
    if source.dtype.kind != "c":
        if numpy.iscomplexobj(cval):
            raise ValueError("Cannot provide a complex-valued cval when the input is real.")
        return work(source, float(cval), dtype)
    part = numpy.zeros((), dtype).real.dtype
    real, imag = work(source.real, complex(cval).real, part), work(source.imag, complex(cval).imag, part)
    return elementwise.apply("make_complex", real, imag)


def axis_by_axis(
    filter1d: Callable[..., ndarray], input: Any, output: Any, axes: Any, acts: Callable[[Any], Any], **options: Any
) -> ndarray:
    """One pass for each axis whose first option `acts`. Options are given for each axis, or once for all."""
    source = result = as_array(input)
    dtype, listed = result_dtype(source, output), as_axes(axes, source.ndim)
    for axis, *values in zip(listed, *(per_axis(value, listed) for value in options.values())):
        if acts(values[0]):
            result = filter1d(result, axis=axis, output=dtype, **dict(zip(options, values)))
    return deliver(result, source, dtype, output)
