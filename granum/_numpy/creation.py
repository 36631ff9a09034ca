"""Functions that make arrays. Each rank makes its own shard, and only if it is ever needed in memory."""

import math
import operator
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core import elementwise
from .._core.array import from_base, ndarray, scalar
from .._core.convert import as_array, as_dtype, as_shape, check_device
from ..comms.geometry.layouts import Layout
from ..comms.geometry.views import Shape, whole
from ..kernels.operations import INT64, copy_as
from ..runtime.graph import record
from ..runtime.graph.bases import check_room
from ..runtime.graph.window import window

__all__ = [
    "asarray", "array", "asanyarray", "ascontiguousarray", "astype", "copy", "empty", "zeros", "ones", "full",
    "empty_like", "zeros_like", "ones_like", "full_like", "arange", "linspace", "eye", "identity",
    "asfortranarray", "asarray_chkfinite", "require", "fromiter", "frombuffer", "fromstring",
]  # fmt: skip


def positions(shape: Shape, weights: Shape) -> ndarray:
    """Each element's indices, weighted and summed."""
    return from_base(record.define(copy_as(INT64), whole(shape), [record.Position(weights)]))


def _converted(source: ndarray, dtype: DTypeLike | None, shape: Shape, layout: Layout | None = None) -> ndarray:
    """A new array, never a scalar, with `source` broadcast to `shape`."""
    target = source.dtype if dtype is None else as_dtype(dtype)
    elementwise.warn_of_lost_imaginary_part(source.dtype, target)
    return from_base(record.define(copy_as(target), whole(shape), [elementwise.operand(source, target, shape)], layout))


def asarray(
    a: Any, dtype: DTypeLike | None = None, order: Any = None, *, device: Any = None, copy: bool | None = None
) -> ndarray:
    """Host data must be the same on every rank; each keeps its own part of it."""
    check_device(device)
    source = as_array(a, dtype)
    as_it_is = type(source) is ndarray and (dtype is None or as_dtype(dtype) == source.dtype)
    if copy is False and not (as_it_is and source is a):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return source if as_it_is and not (copy and source is a) else _converted(source, dtype, source.shape)


def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> ndarray:
    result = asarray(object, dtype, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


asanyarray = asarray


def ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> ndarray:
    result = array(a, dtype, copy=None, ndmin=1)
    return result if result._view.whole or result.flags.c_contiguous else copy(result)


def asfortranarray(a: Any, dtype: DTypeLike | None = None) -> ndarray:
    return ascontiguousarray(array(a, dtype, copy=None, ndmin=1).T).T


def asarray_chkfinite(a: Any, dtype: DTypeLike | None = None, order: Any = None) -> ndarray:
    result = asarray(a, dtype)
    if not elementwise.apply("isfinite", result).all():
        raise ValueError("array must not contain infs or NaNs")
    return result


def require(a: Any, dtype: DTypeLike | None = None, requirements: Any = None) -> ndarray:
    numpy.require(0, requirements=requirements)  # refuses what it does not know
    wanted, result = {name[0].upper() for name in requirements or ()}, asarray(a, dtype)
    if ("W" in wanted and not result.flags.writeable) or ("O" in wanted and not result.flags.owndata):
        result = copy(result)
    if result.ndim and wanted & {"C", "F"}:
        return asfortranarray(result) if "F" in wanted else ascontiguousarray(result)
    return result


def fromiter(iter: Any, dtype: DTypeLike, count: int = -1) -> ndarray:
    return asarray(numpy.fromiter(iter, dtype, count))


def frombuffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0) -> ndarray:
    """A copy: each rank takes its own part of the buffer."""
    return asarray(numpy.frombuffer(buffer, dtype, count, offset))


def fromstring(string: Any, dtype: DTypeLike = float, count: int = -1, *, sep: str) -> ndarray:
    return asarray(numpy.fromstring(string, dtype, count, sep=sep))


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: Any = None) -> ndarray:
    check_device(device)
    source, target = as_array(x), as_dtype(dtype)
    if target == source.dtype and not copy:
        return source
    if type(source) is scalar:
        elementwise.warn_of_lost_imaginary_part(source.dtype, target)
        return elementwise.run(copy_as(target), [source])
    return _converted(source, target, source.shape)


def copy(a: Any, order: Any = "K", subok: bool = False) -> ndarray:
    return a if isinstance(a, scalar) else asarray(a, copy=True)


def empty(shape: Any, dtype: DTypeLike | None = None, order: Any = "C", *, device: Any = None) -> ndarray:
    check_device(device)
    if window.trace is not None:  # each call needs its own
        return zeros(shape, dtype)
    return from_base(record.new_base(as_shape(shape), as_dtype(dtype)))


def full(
    shape: Any, fill_value: Any, dtype: DTypeLike | None = None, order: Any = "C", *, device: Any = None
) -> ndarray:
    check_device(device)
    extents, value = as_shape(shape), as_array(fill_value, dtype)
    if elementwise.broadcast_shapes(value.shape, extents) != extents:
        raise ValueError(f"could not broadcast input array from shape {value.shape} into shape {extents}")
    check_room(extents, value.dtype if dtype is None else as_dtype(dtype))
    return _converted(value, dtype, extents)


def zeros(shape: Any, dtype: DTypeLike | None = None, order: Any = "C", *, device: Any = None) -> ndarray:
    return full(shape, 0, as_dtype(dtype), device=device)


def ones(shape: Any, dtype: DTypeLike | None = None, order: Any = "C", *, device: Any = None) -> ndarray:
    return full(shape, 1, as_dtype(dtype), device=device)


def _like(a: Any, dtype: DTypeLike | None, shape: Any) -> tuple[Any, DTypeLike]:
    model = a if isinstance(a, ndarray | numpy.ndarray) else as_array(a)
    return model.shape if shape is None else shape, model.dtype if dtype is None else dtype


def empty_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> ndarray:
    return empty(*_like(a, dtype, shape), device=device)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> ndarray:
    shape, dtype = _like(a, dtype, shape)
    return full(shape, fill_value, dtype, device=device)


def zeros_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> ndarray:
    return zeros(*_like(a, dtype, shape), device=device)


def ones_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> ndarray:
    return ones(*_like(a, dtype, shape), device=device)


def _host(value: Any) -> Any:
    return value.to_numpy()[()] if isinstance(value, ndarray) and not value.ndim else value


def arange(
    start: Any = None, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None, *, device: Any = None
) -> ndarray:
    check_device(device)
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    start, stop, step = _host(start), _host(stop), 1 if step is None else _host(step)
    target = as_dtype(numpy.result_type(INT64, *map(numpy.asarray, (start, stop, step))) if dtype is None else dtype)
    start, stop, step = (value.item() if isinstance(value, numpy.generic) else value for value in (start, stop, step))
    span = (stop - start) / step
    if not math.isfinite(span):
        raise ValueError("arange: cannot compute length" if math.isnan(span) else "Maximum allowed size exceeded")
    count = max(math.ceil(span), int(span == 0 and stop != start and math.copysign(1, span) > 0))
    check_room((count,), target)
    if count <= 2:
        return asarray(numpy.arange(start, stop, step, dtype=target))
    if target.kind == "b":
        raise TypeError("arange() is only supported for booleans when the result has at most length 2.")
    # As NumPy does: the step is the difference of the first two elements, and halves are worked out in float32.
    first, second = numpy.array([start, start + step], target).astype(numpy.float32 if target == "f2" else target)
    with numpy.errstate(over="ignore"):
        delta = second - first
    index = positions((count,), (1,))
    values = index.astype(first.dtype, copy=False) * delta + first
    return (elementwise.apply("where", index == 1, second, values) if first + delta != second else values).astype(
        target, copy=False
    )


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    check_device(device)
    if operator.index(num) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    first, last = (elementwise.prepare(bound) for bound in (start, stop))
    working = numpy.result_type(*(b.dtype if isinstance(b, ndarray) else b for b in (first, last)), 1.0)
    first, last = (astype(as_array(bound, working), working, copy=False) for bound in (first, last))
    intervals, delta = int(num) - bool(endpoint), last - first
    check_room((int(num), *delta.shape), working)
    index = positions((int(num), *delta.shape), (1,) + (0,) * delta.ndim)
    step = delta / intervals if intervals > 0 else as_array(math.nan)
    if intervals <= 0:
        values = index.astype(working) * delta
    elif not delta.ndim and not bool(step != 0):
        values = index.astype(working) / intervals * delta  # the step has underflowed
    else:
        values = index.astype(working) * step
    values = values + first
    if endpoint and num > 1:
        values = elementwise.apply("where", index == intervals, last, values)
    if dtype is not None:
        values = (elementwise.apply("floor", values) if as_dtype(dtype).kind in "iu" else values).astype(dtype)
    order = list(range(1, values.ndim))
    order.insert(numpy.lib.array_utils.normalize_axis_index(axis, values.ndim), 0)
    values = values.transpose(order)
    return (values, step) if retstep else values


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None, order: Any = "C", *, device: Any = None
) -> ndarray:
    check_device(device)
    shape = as_shape((N, N if M is None else M))
    check_room(shape, as_dtype(dtype))
    return astype(positions(shape, (-1, 1)) == operator.index(k), as_dtype(dtype))


def identity(n: int, dtype: DTypeLike | None = None) -> ndarray:
    return eye(n, dtype=dtype)
