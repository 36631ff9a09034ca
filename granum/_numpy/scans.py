"""Running sums and products."""

from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .._core import orders
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply, deliver, warn_of_lost_imaginary_part
from .._core.forms import as_dtype
from ..kernels.operations import FLOAT64, DType
from ..runtime.algorithms import scan
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.calls import SCAN, Algorithm
from .creation import empty, full
from .shapes import concatenate

__all__ = ["cumsum", "cumprod", "cumulative_sum", "cumulative_prod", "nancumsum", "nancumprod"]


def _scan(source: Viewed, name: str, axis: int, dtype: DType, working: DType) -> Base:
    return scan.scan(name, *source, axis, dtype, working)


_SCAN = Algorithm(SCAN, _scan)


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
    view, axis = orders.turned(array._view, order), order.index(axis) if order else axis
    return orders.turned_back(_SCAN.make([(array._base, view)], view.shape, target, name, axis, target, working), order)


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
