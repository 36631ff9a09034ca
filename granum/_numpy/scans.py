"""Running sums and products."""

from functools import partial
from math import prod
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .._core import orders, traps
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply, deliver, run, warn_of_lost_imaginary_part
from .._core.forms import as_dtype
from .._core.handle import from_base
from .._core.layouts import blocks_of
from .._core.library_calls import library_call, like_first
from .._core.rules import RESULT, Call, rule
from ..kernels.operations import FLOAT64, DType, copy_as
from ..runtime.algorithms import scan
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.calls import SCAN, Algorithm
from .creation import empty, full
from .shapes import along, concatenate, flip

__all__ = ["cumsum", "cumprod", "cumulative_sum", "cumulative_prod", "nancumsum", "nancumprod"]


def _scan(source: Viewed, name: str, axis: int, dtype: DType, working: DType) -> Base:
    return scan.scan(name, *source, axis, dtype, working)


_SCAN = Algorithm(SCAN, _scan)


@library_call(like_first)
def running_products(factors: ndarray, axis: int) -> ndarray:
    """The product of a run may leave the dtype's range where NumPy's running product does not, or the other way round.

    Some result then fails to follow from the one before it, and the lines are taken from end to end instead.
    """
    dtype, length, layout = factors.dtype, factors.shape[axis], blocks_of(factors)
    scanned = partial(scan.scan, "multiply", factors._base, factors._view, axis, dtype, dtype)
    shard = layout.local_shape(factors.shape, layout.origin)
    if shard[axis] < length or scan.tiling(prod(shard[:axis]), length, prod(shard[axis + 1 :]), dtype)[0] < length:
        result = from_base(scanned())
        if _agree(along(result, axis, 1, None), along(result, axis, None, -1) * along(factors, axis, 1, None)).all():
            return result
    return from_base(scanned(in_order=True))


def _agree(found: ndarray, wanted: ndarray) -> Any:
    info, size = numpy.finfo(found.dtype), abs(wanted)
    close = abs(found - wanted) < size * min(1024 * float(info.eps), 1 / 32)
    fading = (size < info.tiny) & (abs(found) <= 2 * size)
    return close | fading | (found == wanted) | (found != found) & (wanted != wanted)


def accumulate(name: str, array: ndarray, axis: int = 0, dtype: DTypeLike | None = None) -> ndarray:
    """`ufunc.accumulate` for an associative operation of the table, with NumPy's choice of dtype if none is given."""
    if name not in scan.OPERATIONS:
        raise TypeError(f"{name}.accumulate needs an associative operation: {', '.join(sorted(scan.OPERATIONS))}")
    if not array.ndim:
        raise TypeError("cannot accumulate on a scalar")
    axis = normalize_axis_index(axis, array.ndim)
    target = as_dtype(getattr(numpy, name).accumulate(numpy.empty(0, array.dtype), dtype=dtype).dtype)
    warn_of_lost_imaginary_part(array.dtype, target)
    working = numpy.promote_types(target, FLOAT64) if name == "add" and target.kind in "fc" else target
    if not array.size:
        return empty(array.shape, target)
    order = orders.of_operands(array.shape, array._view.strides)
    turned, place = (array.transpose(order), order.index(axis)) if order else (array, axis)
    if name == "multiply" and target.kind in "fc":
        base = running_products(run(copy_as(target), [turned]) if array.dtype != target else turned, place)._base
    else:
        base = _SCAN.make([(turned._base, turned._view)], turned.shape, target, name, place, target, working)
    result = orders.turned_back(base, order)
    if name in ("add", "multiply"):
        traps.check_fold(name, result, [array], (axis,))
    return result


def _delivered(name: str, result: ndarray, out: Any) -> ndarray:
    if out is None:
        return result
    if getattr(out, "shape", result.shape) != result.shape:
        raise ValueError(f"output parameter has the shape {out.shape}, but the result has {result.shape}")
    return deliver(name, result, out, "unsafe")


def _running(name: str, a: Any, axis: int | None, dtype: DTypeLike | None, out: Any) -> ndarray:
    array = as_array(a)
    if axis is None or not array.ndim:
        array = array.reshape(-1)
    if dtype is None and isinstance(out, ndarray):
        dtype = numpy.promote_types(array.dtype, out.dtype)
    return accumulate(name, array, 0 if axis is None else axis, dtype)


def cumsum(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> ndarray:
    """Running sums along `axis`, or along the flattened array. Floats are added in double precision.

    Along an axis that is cut, the ranks exchange only their totals; the last bits then depend on the number of ranks.
    """
    return _delivered("add", _running("add", a, axis, dtype, out), out)


def cumprod(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> ndarray:
    """Running products along `axis`, or along the flattened array. Ranks exchange only their totals."""
    return _delivered("multiply", _running("multiply", a, axis, dtype, out), out)


def _cumulative(name: str, x: Any, axis: int | None, dtype: DTypeLike | None, out: Any, initial: bool) -> ndarray:
    array = as_array(x)
    if axis is None and array.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    result = _running(name, array, axis, dtype, out)
    if initial:
        shape = list(result.shape)
        shape[axis or 0] = 1
        result = concatenate([full(shape, name == "multiply", result.dtype), result], axis or 0)
    return _delivered(name, result, out)


def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> ndarray:
    """The Array API's `cumsum`: several axes need `axis`, and `include_initial` puts a 0 in front."""
    return _cumulative("add", x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> ndarray:
    """The Array API's `cumprod`: several axes need `axis`, and `include_initial` puts a 1 in front."""
    return _cumulative("multiply", x, axis, dtype, out, include_initial)


def _without_nan(a: Any, filler: int) -> ndarray:
    array = as_array(a)
    return apply("where", apply("isnan", array), filler, array) if array.dtype.kind in "fc" else array


def nancumsum(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> ndarray:
    """As `cumsum`, taking NaN for 0."""
    return cumsum(_without_nan(a, 0), axis, dtype, out)


def nancumprod(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> ndarray:
    """As `cumprod`, taking NaN for 1."""
    return cumprod(_without_nan(a, 1), axis, dtype, out)


def _from_the_end(array: ndarray, axis: int) -> ndarray:
    return flip(accumulate("add", flip(array, axis), axis), axis)


@rule(_SCAN, {0: ()}, lambda name, *_: name == "add")
def _gradient_of_sums(call: Call) -> list[Any]:
    return [_from_the_end(call.cotangent, call.arguments[1])]


@rule(running_products, {0: (0, RESULT)})
def _gradient_of_products(call: Call) -> list[Any]:
    """Nothing is divided by zero: a line's first zero gets the products without it, and what follows gets nothing."""
    (axis,), factors = call.arguments, call.values[0]
    zeros = accumulate("add", factors == 0, axis)
    is_first = (zeros == 1) & (factors == 0)
    others = running_products(apply("where", is_first, 1, factors), axis)
    sums, without = (
        _from_the_end(apply("where", call.cotangent == 0, 0, call.cotangent * products), axis)
        for products in (call.values[RESULT], others)
    )
    return [apply("where", is_first, without, apply("where", sums == 0, 0, sums / factors))]
