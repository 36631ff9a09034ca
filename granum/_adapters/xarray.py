"""What xarray needs beyond NumPy's protocols and the Array API."""

from importlib import import_module
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.handle import from_base
from .._core.layouts import layout
from ..runtime.algorithms.moving import MOVING_SUMS, Moving
from ..runtime.context import context
from ..runtime.graph import record
from .patching import patch

SMALLEST_IN_ONE_PASS = 1 << 16  # elements
# What xarray passes by itself. Any other option is the user's.
_ROLLING_OPTIONS = {
    "array_agg_func", "bottleneck_move_func", "numbagg_move_func", "rolling_agg_func", "keep_attrs", "fillna",
    "sliding_window_view_kwargs",
}  # fmt: skip


def _pointwise(original: Any, adapter: Any, indexer: Any, *value: Any) -> Any:
    """xarray refuses to index by several arrays wherever it finds the Array API, which has no such thing."""
    if not isinstance(adapter.array, ndarray):
        return original(adapter, indexer, *value)
    as_numpys = import_module("xarray.core.nputils").NumpyVIndexAdapter(adapter.array)
    return as_numpys.__setitem__(indexer.tuple, *value) if value else as_numpys[indexer.tuple]


def _validate_masks(original: Any, variable: Any, key: Any) -> Any:
    """xarray asks a mask for NumPy's `data`, and needs only its shape."""
    masks = (isinstance(item, ndarray) and item.dtype.kind == "b" for item in key)
    return original(variable, tuple(numpy.broadcast_to(False, k.shape) if mask else k for k, mask in zip(key, masks)))


def _moving_for(rolling: Any, options: dict[str, Any]) -> Moving | None:
    """If this is a plain sum or mean of many floats along one axis, on a CPU."""
    data, name = rolling.obj.variable._data, (options["rolling_agg_func"] or options["array_agg_func"]).__name__
    if not isinstance(data, ndarray) or data.size < SMALLEST_IN_ONE_PASS or data.dtype.char not in "fd":
        return None
    if name not in ("sum", "_mean") or rolling.ndim != 1 or not options.keys() <= _ROLLING_OPTIONS:
        return None
    axis, length = rolling.obj.get_axis_num(rolling.dim[0]), int(rolling.window[0])
    if length > data.shape[axis] or not context().space.on_host:
        return None
    before = length // 2 if rolling.center[0] else length - 1
    return Moving(axis, length, before, int(rolling.min_periods), name == "_mean")


def _in_one_pass(original: Any, rolling: Any, **options: Any) -> Any:
    """A moving sum needs none of xarray's windows, if its axis is not cut."""
    whole, how = rolling.obj, _moving_for(rolling, options)
    data = whole.variable._data
    if how is None or how.axis in layout(data).split:
        return original(rolling, **options)
    values = from_base(record.laid_out(data._base, data._view))
    if how.axis in layout(values).split:  # the copy of a view may be cut otherwise
        return original(rolling, **options)
    sums = MOVING_SUMS.make([(values._base, values._view)], data.shape, data.dtype, how)
    result = whole.copy(deep=False, data=from_base(sums))
    result.attrs, result.encoding = whole.attrs if options["keep_attrs"] else {}, {}
    return result


def adapt_points() -> None:
    adapter = import_module("xarray.core.indexing").ArrayApiIndexingAdapter
    patch(adapter, "_vindex_get", _pointwise)
    patch(adapter, "_vindex_set", _pointwise)


def adapt_masks() -> None:
    patch(import_module("xarray").Variable, "_validate_indexers", _validate_masks)


def adapt_rolling() -> None:
    patch(import_module("xarray.computation.rolling").DataArrayRolling, "_array_reduce", _in_one_pass)
