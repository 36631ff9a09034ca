"""The public functions that make records or take them. Each stands in front of the function of the same name."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from ..._core import sources
from ..._core.array import ndarray
from ..._core.forms import as_shape
from ..._core.layouts import Split, chosen_layout
from ..._core.namespace import public
from . import making, parts
from .array import Column, Records
from .fields import is_records, names_of

_SPELLINGS = (str, list, dict, tuple, numpy.dtypes.VoidDType)  # those that a structured dtype may have


def _dtype(dtype: Any) -> Any:
    return None if dtype is None else numpy.dtype(dtype)


def _in_order(column: Column, order: Any) -> Column:
    if order not in ("C", "F", "c", "f"):
        return column
    if isinstance(column, Records):
        return column._each(lambda inner, _: _in_order(inner, order))
    return (numpy if isinstance(column, numpy.ndarray) else public).asarray(column, order=order)


def _asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None, split: Split = None
) -> Any:
    if type(a) in (list, tuple) and a and type(a[0]) is Records:
        a = _stack(a)
    elif sources.is_sliceable(a) and is_records(a.dtype) and copy is not False:
        a, split, copy = parts.read(a, chosen_layout(split, tuple(a.shape))), None, None
    return _in_order(making.converted(a, _dtype(dtype), split, copy), order)


def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    split: Split = None,
) -> Any:
    records = _asarray(object, dtype, order, copy=copy, split=split)
    return records[(None,) * (ndmin - records.ndim)] if ndmin > records.ndim else records


def _zeros(shape: Any, dtype: Any, order: Any = "C", *, device: Any = None, split: Split = None) -> Records:
    records = making.zeros(as_shape(shape), numpy.dtype(dtype), split)
    return records.copy("F") if order in ("F", "f") else records


def _full(shape: Any, fill_value: Any, dtype: Any, order: Any = "C", **options: Any) -> Records:
    records = _zeros(shape, dtype, order, **options)
    records[...] = fill_value
    return records


def _ones(shape: Any, dtype: Any, order: Any = "C", **options: Any) -> Records:
    return _full(shape, 1, dtype, order, **options)


def _like(
    make: Callable[..., Any], a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Any:
    return make(public.shape(a) if shape is None else shape, dtype=a.dtype if dtype is None else dtype)


def _full_like(a: Any, fill_value: Any, *arguments: Any, **options: Any) -> Any:
    return _like(partial(public.full, fill_value=fill_value), a, *arguments, **options)


def _joined(columns: list[Column], axis: int) -> Column:
    if isinstance(columns[0], Records):
        return _concatenate(columns, axis)
    return (numpy if isinstance(columns[0], numpy.ndarray) else public).concatenate(columns, axis)


def _concatenate(arrays: Any, axis: int | None = 0) -> Records:
    dtype = numpy.result_type(*(part.dtype for part in arrays))
    pieces = [making.converted(part, dtype, None, None) for part in arrays]
    if axis is None:
        pieces, axis = [part.ravel() for part in pieces], 0
    axis = normalize_axis_index(axis, pieces[0].ndim)
    return Records({name: _joined([part[name] for part in pieces], axis) for name in names_of(dtype)}, dtype)


def _stack(arrays: Any, axis: int = 0) -> Records:
    before = [slice(None)] * normalize_axis_index(axis, arrays[0].ndim + 1)
    return _concatenate([part[(*before, None, ...)] for part in arrays], axis)


def _keys(column: Column, ndim: int) -> list[Any]:
    """Arrays of numbers with `ndim` axes that order a column, the weightiest first."""
    if column.ndim > ndim:
        lanes = (column[(*[slice(None)] * ndim, place)] for place in range(column.shape[ndim]))
        return [key for lane in lanes for key in _keys(lane, ndim)]
    if isinstance(column, Records):
        return [key for name in names_of(column.dtype) for key in _keys(column[name], ndim)]
    if isinstance(column, numpy.ndarray):
        return [numpy.unique(column, return_inverse=True)[1].reshape(column.shape)]
    return [column]


def _argsort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Any:
    numpy.empty(0, a.dtype).sort(kind=kind, order=order, stable=stable)  # refuses what it does not know
    records, first = public.asarray(a), [order] if isinstance(order, str) else list(order or ())
    records, axis = (records.ravel(), 0) if axis is None else (records, axis)
    names = dict.fromkeys((*first, *names_of(records.dtype)))
    return public.lexsort([key for name in names for key in _keys(records[name], records.ndim)][::-1], axis)


def _sort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Any:
    records, axis = (public.asarray(a).ravel(), 0) if axis is None else (public.asarray(a), axis)
    index = list(public.indices(records.shape, sparse=True))
    index[axis] = _argsort(records, axis, kind, order, stable=stable)
    return records[tuple(index)]


_FOR_RECORDS: dict[str, Callable[..., Any]] = {
    "array": _array,
    "asarray": _asarray,
    "empty": _zeros,
    "zeros": _zeros,
    "ones": _ones,
    "full": _full,
    "empty_like": partial(_like, lambda shape, dtype: public.empty(shape, dtype)),
    "zeros_like": partial(_like, lambda shape, dtype: public.zeros(shape, dtype)),
    "ones_like": partial(_like, lambda shape, dtype: public.ones(shape, dtype)),
    "full_like": _full_like,
    "frombuffer": lambda *arguments, **options: making.from_host(numpy.frombuffer(*arguments, **options)),
    "fromiter": lambda *arguments, **options: making.from_host(numpy.fromiter(*arguments, **options)),
    "copy": lambda a, order="K", subok=False: _array(a, order=order),
    "resplit": lambda x, split: making.resplit(_asarray(x), split),
    "reshape": lambda a, shape: _asarray(a).reshape(shape),
    "ravel": lambda a: _asarray(a).ravel(),
    "transpose": lambda a, axes=None: _asarray(a).transpose(axes),
    "concatenate": _concatenate,
    "stack": _stack,
    "argsort": _argsort,
    "sort": _sort,
}
_PLACE_OF_DTYPE = {"full": 2, "full_like": 2} | dict.fromkeys(
    ("array", "asarray", "empty", "zeros", "ones", "empty_like", "zeros_like", "ones_like",
     "frombuffer", "fromiter"), 1,
)  # fmt: skip


def _holds_records(value: Any) -> bool:
    first = value[0] if type(value) in (list, tuple) and value else value
    return type(first) is not ndarray and is_records(getattr(first, "dtype", None))


def _also_for_records(name: str, usual: Callable[..., Any]) -> Callable[..., Any]:
    for_records, place = _FOR_RECORDS[name], _PLACE_OF_DTYPE.get(name)

    @wraps(usual)
    def function(*arguments: Any, **options: Any) -> Any:
        dtype = arguments[place] if place and len(arguments) > place else options.get("dtype")
        asked = isinstance(dtype, _SPELLINGS) and is_records(numpy.dtype(dtype))
        chosen = for_records if asked or (arguments and _holds_records(arguments[0])) else usual
        return chosen(*arguments, **options)

    return function


def install(namespace: dict[str, Any]) -> None:
    for name in _FOR_RECORDS:
        usual, function = namespace[name], _also_for_records(name, namespace[name])
        namespace.update({synonym: function for synonym, value in namespace.items() if value is usual})
