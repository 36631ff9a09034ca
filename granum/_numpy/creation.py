"""Functions that make arrays. Each rank makes its own shard, and only if it is ever needed in memory."""

import math
import operator
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core import elementwise, layouts, orders, sources, traps
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype, as_shape, check_device, dtype_of_values
from .._core.handle import from_base
from .._core.layouts import Split, chosen_layout
from .._core.orders import Order
from .._core.scalars import scalar
from .._core.sharing import from_dlpack
from ..comms.geometry.views import Shape, whole
from ..kernels.operations import INT64, DType, copy_as
from ..runtime.graph import record, transfer
from ..runtime.graph.bases import check_room

__all__ = [
    "asarray", "array", "asanyarray", "ascontiguousarray", "astype", "copy", "empty", "zeros", "ones", "full",
    "empty_like", "zeros_like", "ones_like", "full_like", "arange", "linspace", "eye", "identity",
    "asfortranarray", "asarray_chkfinite", "require", "fromiter", "frombuffer", "fromstring",
]  # fmt: skip


def positions(shape: Shape, weights: Shape) -> ndarray:
    """Each element's indices, weighted and summed."""
    return from_base(record.define(copy_as(INT64), whole(shape), [record.Position(weights)]))


def _converted(source: ndarray, dtype: DTypeLike | None, shape: Shape, order: Order, split: Split = None) -> ndarray:
    """A new array, never a scalar, with `source` broadcast to `shape`."""
    target = source.dtype if dtype is None else as_dtype(dtype)
    elementwise.warn_of_lost_imaginary_part(source.dtype, target)
    traps.check_cast(source, target)
    operands = [elementwise.operand(source, target, shape)]
    return elementwise.define(copy_as(target), shape, operands, order, chosen_layout(split, shape))


def unset(shape: Shape, dtype: DType, order: Order, split: Split = None) -> ndarray:
    """A new array whose elements are of no account."""
    layout = orders.turned_layout(chosen_layout(split, shape), shape, order)
    return orders.turned_back(transfer.unset(tuple([shape[k] for k in order]) or shape, dtype, layout), order)


def in_order(array: ndarray, order: Order) -> ndarray:
    """A new array that nobody else holds, or a copy of it if its axes lie otherwise."""
    if array.ndim < 2 or orders.like(array, "K", array.shape) == order:
        return array
    return _converted(array, None, array.shape, order)


def _filled(shape: Shape, fill_value: Any, dtype: DTypeLike | None, order: Order, split: Split = None) -> ndarray:
    value = as_array(fill_value, dtype)
    if value.ndim:
        value = elementwise.fitted(value, shape)
    check_room(shape, value.dtype if dtype is None else as_dtype(dtype))
    return _converted(value, dtype, shape, order, split)


def asarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    split: Split = None,
) -> ndarray:
    """`a` as a Granum array. One that already fits is returned as it is; anything else is copied.

    Host data must be the same on every rank, and each keeps its own part of it. Of an array of Zarr, h5py or netCDF4,
    or a memory map, each rank reads only that part. `split` names the axes to cut, as in `resplit`.
    """
    if type(a) is list and order in (None, "K") and dtype is device is split is None and copy is not False:
        return as_array(a)
    check_device(device)
    a = a if type(a) is ndarray else sources.unwrapped(a)
    layout = None if split is None or not hasattr(a, "shape") else chosen_layout(split, tuple(a.shape))
    source = as_array(a, dtype, layout)
    as_it_is = type(source) is ndarray and (dtype is None or as_dtype(dtype) == source.dtype)
    as_it_is = as_it_is and not (copy and source is a)
    if (order := orders.letter(order, "K")) in "CF":
        as_it_is = as_it_is and source.flags[order]
    if split is not None:
        as_it_is = as_it_is and layouts.blocks_of(source) is chosen_layout(split, source.shape)
    if copy is False and not (as_it_is and source is a):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if as_it_is:
        return source
    return _converted(source, dtype, source.shape, orders.like(source, order, source.shape), split)


def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    split: Split = None,
) -> ndarray:
    """As `asarray`, but a copy by default, with at least `ndmin` axes."""
    result = asarray(object, dtype, order, copy=copy, split=split)
    return result[(None,) * (ndmin - result.ndim)] if ndmin and ndmin > result.ndim else result


asanyarray = asarray


def ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> ndarray:
    """`a` in row-major order without gaps, copied if need be. Its memory is still spread over the ranks."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: DTypeLike | None = None) -> ndarray:
    """`a` with the strides of column-major order, copied if need be: a transposed view of a row-major array."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def asarray_chkfinite(a: Any, dtype: DTypeLike | None = None, order: Any = None) -> ndarray:
    """As `asarray`, with a ValueError on every rank for a NaN or an infinity. Runs the pending work."""
    result = asarray(a, dtype, order)
    if not elementwise.apply("isfinite", result).all():
        raise ValueError("array must not contain infs or NaNs")
    return result


def require(a: Any, dtype: DTypeLike | None = None, requirements: Any = None) -> ndarray:
    """`a` with the dtype and the flags asked for, such as "C", "F" or "W"; a copy only if it lacks one."""
    numpy.require(0, requirements=requirements)  # refuses what it does not know
    wanted = {name[0].upper() for name in requirements or ()}
    order = "F" if "F" in wanted else "C" if "C" in wanted else "A"
    result = asarray(a, dtype, order)
    if ("W" in wanted and not result.flags.writeable) or ("O" in wanted and not result.flags.owndata):
        return copy(result, order)
    return result


def fromiter(iter: Any, dtype: DTypeLike, count: int = -1) -> ndarray:
    """A vector of an iterable's items. Every rank runs the iterable, and must get the same items."""
    return asarray(numpy.fromiter(iter, as_dtype(dtype), count))


def frombuffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0) -> ndarray:
    """A vector of the values in a buffer. One that can be written is shared or read-only, as with `from_dlpack`."""
    values = numpy.frombuffer(buffer, dtype, count, offset)
    return from_dlpack(values) if values.flags.writeable else asarray(values)


def fromstring(string: Any, dtype: DTypeLike = float, count: int = -1, *, sep: str) -> ndarray:
    """A vector of the numbers in a text, between separators `sep`. Every rank parses all of it."""
    return asarray(numpy.fromstring(string, as_dtype(dtype), count, sep=sep))


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: Any = None) -> ndarray:
    """`x` converted to `dtype`. The conversion fuses with its neighbours. A foreign byte order is a TypeError."""
    check_device(device)
    source, target = as_array(x), as_dtype(dtype)
    if target == source.dtype and not copy:
        return source
    if type(source) is scalar:
        elementwise.warn_of_lost_imaginary_part(source.dtype, target)
        return elementwise.run(copy_as(target), [source])
    return _converted(source, target, source.shape, orders.like(source, "K", source.shape))


def copy(a: Any, order: Any = "K", subok: bool = False) -> ndarray:
    """A new array with the values that `a` has now. It is stored only if it is still needed at a flush."""
    return a if isinstance(a, scalar) else asarray(a, order=order, copy=True)


def empty(
    shape: Any, dtype: DTypeLike | None = None, order: Any = "C", *, device: Any = None, split: Split = None
) -> ndarray:
    """An array whose elements are not set. Each rank allocates its part; `split` names the axes to cut."""
    check_device(device)
    extents = as_shape(shape)
    return unset(extents, as_dtype(dtype), orders.named(order, extents), split)


def full(
    shape: Any,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: Any = "C",
    *,
    device: Any = None,
    split: Split = None,
) -> ndarray:
    """An array with `fill_value` everywhere, stored only once it is needed. `split` names the axes to cut."""
    check_device(device)
    extents = as_shape(shape)
    return _filled(extents, fill_value, dtype, orders.named(order, extents), split)


def zeros(
    shape: Any, dtype: DTypeLike | None = None, order: Any = "C", *, device: Any = None, split: Split = None
) -> ndarray:
    """An array of zeros, stored only once it is needed. `split` names the axes to cut, as in `resplit`."""
    return full(shape, 0, as_dtype(dtype), order, device=device, split=split)


def ones(
    shape: Any, dtype: DTypeLike | None = None, order: Any = "C", *, device: Any = None, split: Split = None
) -> ndarray:
    """An array of ones, stored only once it is needed. `split` names the axes to cut, as in `resplit`."""
    return full(shape, 1, as_dtype(dtype), order, device=device, split=split)


def _like(a: Any, dtype: DTypeLike | None, shape: Any) -> tuple[Any, Shape, DType]:
    model = a if isinstance(a, ndarray | numpy.ndarray) else as_array(a)
    extents = model.shape if shape is None else as_shape(shape)
    return model, extents, dtype_of_values(model.dtype) if dtype is None else as_dtype(dtype)


def empty_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> ndarray:
    """An array with the shape, dtype and layout of `a`, whose elements are not set."""
    check_device(device)
    model, extents, target = _like(a, dtype, shape)
    if layouts.is_unusual(model, extents):
        return zeros_like(model, target, order)
    return unset(extents, target, orders.like(model, order, extents))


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
    """An array with the shape, dtype and layout of `a`, and `fill_value` everywhere."""
    check_device(device)
    model, extents, target = _like(a, dtype, shape)
    filled = _filled(extents, fill_value, target, orders.like(model, order, extents))
    return layouts.placed_as(model, filled) if layouts.is_unusual(model, extents) else filled


def zeros_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> ndarray:
    """Zeros with the shape, dtype and layout of `a`."""
    return full_like(a, 0, dtype, order, shape=shape, device=device)


def ones_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> ndarray:
    """Ones with the shape, dtype and layout of `a`."""
    return full_like(a, 1, dtype, order, shape=shape, device=device)


def _host(value: Any) -> Any:
    return value.to_numpy()[()] if isinstance(value, ndarray) and not value.ndim else value


def arange(
    start: Any = None, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None, *, device: Any = None
) -> ndarray:
    """The numbers from `start` to before `stop`, `step` apart. Each rank works out its own, and sends nothing."""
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
    """`num` evenly spaced numbers from `start` to `stop`. Each rank works out its own, and sends nothing."""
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
    """A matrix with ones on diagonal `k` and zeros elsewhere. In an expression it fuses, and takes no memory."""
    check_device(device)
    shape = as_shape((N, N if M is None else M))
    check_room(shape, as_dtype(dtype))
    if orders.named(order, shape):
        return eye(shape[1], shape[0], -operator.index(k), dtype).T
    return astype(positions(shape, (-1, 1)) == operator.index(k), as_dtype(dtype))


def identity(n: int, dtype: DTypeLike | None = None) -> ndarray:
    """The `n` by `n` unit matrix. In an expression it fuses, and takes no memory."""
    return eye(n, dtype=dtype)
