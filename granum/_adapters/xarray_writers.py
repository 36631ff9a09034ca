"""xarray's own writers on several ranks. Left alone, every rank would write the same file at once."""

import inspect
import io
import os
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy

from .._core.array import ndarray
from ..runtime.algorithms import storage
from ..runtime.context import context
from .patching import patch

_PLACES = ("group", "region", "append_dim", "mode", "groups")  # the options that say what a call writes where


def _variables(data: Any) -> Iterator[Any]:
    """Of a DataArray, a Dataset, a DataTree, or a list of Datasets."""
    if isinstance(data, list):
        for dataset in data:
            yield from _variables(dataset)
    elif hasattr(type(data), "subtree"):
        for node in data.subtree:
            yield from node.to_dataset(inherit=False).variables.values()
    elif hasattr(type(data), "data_vars"):
        yield from data.variables.values()
    elif hasattr(type(data), "coords"):
        yield from (data.variable, *data.coords.variables.values())


def _gathered(data: Any) -> Any:
    copy = [dataset.copy(deep=False) for dataset in data] if isinstance(data, list) else data.copy(deep=False)
    for variable in _variables(copy):
        if isinstance(variable._data, ndarray):
            variable.data = numpy.asarray(variable._data)
    return copy


def _is_own(target: Any) -> bool:
    """Whether it lies in the rank's memory."""
    return target is None or isinstance(target, io.BytesIO | dict) or type(target).__name__ == "MemoryStore"


def _names(target: Any) -> list[str]:
    targets: Sequence[Any] = target if isinstance(target, list) else [target]
    if not all(isinstance(name, storage.NAME) for name in targets):
        raise TypeError(f"on several ranks xarray writes Granum's arrays to a name, not to a {type(target).__name__}")
    return [name if "://" in name else os.path.abspath(os.path.expanduser(name)) for name in map(os.fsdecode, targets)]


def _once(original: Any, *arguments: Any, **options: Any) -> Any:
    """All ranks gather, under the rule of GRANUM_GATHER. Of those that give the same name, the first writes."""
    call = inspect.signature(original).bind(*arguments, **options)
    of_data, of_target = list(call.signature.parameters)[:2]
    given = call.arguments
    if original.__name__ == "save_mfdataset" and not hasattr(type(given[of_data]), "data_vars"):
        given[of_data], given[of_target] = list(given[of_data]), list(given[of_target])
    ours = any(isinstance(variable._data, ndarray) for variable in _variables(given[of_data]))
    if not ours or (job := context().job).size == 1:
        return original(*call.args, **call.kwargs)
    if not given.get("compute", True):
        raise ValueError("on several ranks xarray cannot put off writing Granum's arrays: leave `compute` true")
    with job.together("the target of xarray"):
        names = None if _is_own(given.get(of_target)) else _names(given[of_target])
    calls = job.share((names, repr([given.get(option) for option in _PLACES])), "the target of xarray")
    if len({repr(call) for call in calls}) > len({repr(names) for names, _ in calls}):
        raise ValueError("the ranks give xarray the same name with other options: all must make the same call")
    given[of_data], result = _gathered(given[of_data]), None
    with job.together("writing with xarray"):
        if names is None or calls.index(calls[job.rank]) == job.rank:
            result = original(*call.args, **call.kwargs)
    for name in names or ():
        storage.to_read(name)
    return result


def adapt() -> None:
    xarray = import_module("xarray")
    for kind in (xarray.Dataset, xarray.DataArray, xarray.DataTree):
        patch(kind, "to_netcdf", _once)
        patch(kind, "to_zarr", _once)
    patch(xarray, "save_mfdataset", _once)
