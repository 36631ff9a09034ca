"""The few places where pandas, xarray and Zarr offer other arrays no protocol.

Each patch acts on Granum's arrays alone.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import numpy

from ._core.array import ndarray
from ._core.deferral import gathered


def _patch(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """`replacement` gets the original function before its arguments."""
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *arguments, **options: replacement(original, *arguments, **options)))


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


def _label_of_extreme(original: Any, *, array: Any, dim: Any = None, **options: Any) -> Any:
    """`idxmax` along times or strings, which only NumPy can hold: the places are found first, and then gathered."""
    name = array.dims[0] if dim is None and array.ndim == 1 else dim
    if not isinstance(array.variable._data, ndarray) or name not in array.coords or array[name].dtype.kind in "biufc":
        return original(array=array, dim=dim, **options)
    numbered = array.assign_coords({name: numpy.arange(array.sizes[name])})
    places = original(array=numbered, dim=name, **options | {"fill_value": -1}).as_numpy()
    labels = places.copy(data=array[name].values[places.values])
    return labels.where(places >= 0, options["fill_value"]) if (places < 0).any() else labels


def _adapt_xarray() -> None:
    adapter = import_module("xarray.core.indexing").ArrayApiIndexingAdapter
    _patch(adapter, "_vindex_get", _pointwise)
    _patch(adapter, "_vindex_set", _pointwise)
    _patch(import_module("xarray.core.variable").Variable, "_validate_indexers", _validate_masks)
    _patch(import_module("xarray.computation.computation"), "_calc_idxminmax", _label_of_extreme)


def _adapt_zarr() -> None:
    """Zarr takes anything with a shape for host memory, and would use it from several threads in any order."""
    buffer = import_module("zarr.core.buffer.cpu").NDBuffer
    original = buffer.from_ndarray_like.__func__
    buffer.from_ndarray_like = classmethod(lambda kind, values: original(kind, gathered(values)))


def _with_gathered(original: Any, *arguments: Any, **options: Any) -> Any:
    return original(*map(gathered, arguments), **options)


def _adapt_pandas() -> None:
    """Here pandas knows no arrays but NumPy's: the keys of `groupby`, and the other operand of a frame."""
    _patch(import_module("pandas.core.groupby.grouper"), "_convert_grouper", _with_gathered)
    _patch(import_module("pandas").DataFrame, "_align_for_op", _with_gathered)


_ADAPTERS = {"pandas": _adapt_pandas, "xarray": _adapt_xarray, "zarr": _adapt_zarr}


def _run_and_adapt(original: Any, module: Any) -> None:
    original(module)
    _adapt(module.__name__)


def _adapt(name: str) -> None:
    with suppress(ImportError, AttributeError):  # a release that has moved these names must still import
        _ADAPTERS[name]()


class _AfterImport:
    """Importing the libraries here would cost every program a second."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _ADAPTERS else None
        if spec is not None and spec.loader is not None:
            _patch(spec.loader, "exec_module", _run_and_adapt)
        return spec


def install() -> None:
    for name in _ADAPTERS.keys() & sys.modules.keys():
        _adapt(name)
    sys.meta_path.insert(0, _AfterImport)
