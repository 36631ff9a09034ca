"""The few places where NumPy, SciPy, pandas, xarray and Zarr must be told of Granum's arrays.

Each patch acts on Granum's arrays alone.
"""

import sys
import warnings
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from .._core.deferral import gathered
from .._core.ordinary.by_numpy import ByField
from . import masked, shuffling, transforms, xarray, xarray_writers
from .patching import patch


def _adapt_zarr() -> None:
    """Zarr takes anything with a shape for host memory, and would use it from several threads in any order."""
    buffer = import_module("zarr.core.buffer.cpu").NDBuffer
    original = buffer.from_ndarray_like.__func__
    buffer.from_ndarray_like = classmethod(lambda kind, values: original(kind, gathered(values)))


def _with_gathered(original: Any, *arguments: Any, **options: Any) -> Any:
    return original(*map(gathered, arguments), **options)


def _adapt_groups() -> None:
    patch(import_module("pandas.core.groupby.grouper"), "_convert_grouper", _with_gathered)


def _adapt_frames() -> None:
    pandas = import_module("pandas")
    patch(pandas.DataFrame, "_align_for_op", _with_gathered)
    if pandas.__version__.startswith("2."):  # it would take a mask for a list of labels
        patch(import_module("pandas.core.common"), "is_bool_indexer", _with_gathered)


def _with_records(original: Any, owner: Any, data: Any = None, *arguments: Any, **options: Any) -> Any:
    return original(owner, data.whole(True) if isinstance(data, ByField) else data, *arguments, **options)


def _adapt_records() -> None:
    """pandas looks for fields in NumPy's own arrays alone."""
    frame = import_module("pandas").DataFrame
    patch(frame, "__init__", _with_records)
    original = frame.from_records.__func__
    frame.from_records = classmethod(wraps(original)(lambda *given, **named: _with_records(original, *given, **named)))


# For each library: its patches, and what is lost without each.
_ADAPTERS = {
    "numpy.ma": {masked.adapt: "a masked array keeps the values that its Granum array had when it was made"},
    "numpy.random": {shuffling.adapt: "its `shuffle` may lose rows of a Granum array"},
    "pandas": {
        _adapt_groups: "`groupby` does not take a Granum array",
        _adapt_frames: "a frame may not take a Granum array as its operand",
        _adapt_records: "a frame made from Granum's records has one column: give it `to_numpy()`",
    },
    "scipy.fft": {transforms.adapt: "its transforms gather Granum arrays"},
    "xarray": {
        xarray_writers.adapt: "its writers are not safe on several ranks",
        xarray.adapt_points: "it cannot index a Granum array by several arrays",
        xarray.adapt_masks: "it may not take a Granum array as a mask",
        xarray.adapt_rolling: "rolling sums and means are slower",
    },
    "zarr": {_adapt_zarr: "assigning a Granum array to one of its arrays is not safe on several ranks"},
}


def _run_and_adapt(original: Any, module: Any) -> None:
    original(module)
    _adapt(module.__name__)


def _adapt(name: str) -> None:
    for adapt, loss in _ADAPTERS[name].items():
        try:
            adapt()
        except (ImportError, AttributeError) as error:  # a release that has moved these names must still import
            warnings.warn(f"Granum cannot adapt this release of {name}, so {loss} ({error})", RuntimeWarning, 2)


class _AfterImport:
    """Importing the libraries here would cost every program a second."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _ADAPTERS else None
        if spec is not None and spec.loader is not None:
            patch(spec.loader, "exec_module", _run_and_adapt)
        return spec


def install() -> None:
    for name in _ADAPTERS.keys() & sys.modules.keys():
        _adapt(name)
    sys.meta_path.insert(0, _AfterImport)
