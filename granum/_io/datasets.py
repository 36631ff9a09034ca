"""xarray datasets whose variables are sharded. xarray reads the files, and decodes fill values, packing and times."""

import mmap
import os
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from .._core import sources
from .._core.array import ndarray
from .._core.handle import from_base
from .._core.layouts import chosen_layout, resplit
from .._numpy.records.fields import is_numeric
from ..runtime.algorithms import classic_netcdf, storage
from ..runtime.context import context
from . import stores
from .damage import as_value_error
from .labels import is_labelled
from .libraries import library
from .series.zarr import is_series
from .zarr import mend, store_to_read

__all__ = ["open_dataset"]


def _in_memory(name: str, auto_complex: bool = False) -> Any:
    """HDF5 locks a file that it opens by name, which many parallel file systems refuse."""
    with open(name, "rb") as stream:
        mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    return library("netCDF4").Dataset(name, memory=mapped, auto_complex=auto_complex)


def netcdf_to_read(name: str) -> Any:
    with as_value_error(f"{name} is not a whole NetCDF file"):
        try:
            return library("netCDF4").Dataset(name)
        except OSError:
            return _in_memory(name)


def _netcdf(name: str, options: dict[str, Any]) -> Any:
    """What xarray is to open."""
    try:
        library("netCDF4").Dataset(name).close()
    except OSError:
        file = _in_memory(name, options.pop("auto_complex", False))
        store = library("xarray").backends.NetCDF4DataStore(file, options.pop("group", None))
        del options["engine"]
        return store
    return name


def _is_zarr(name: str) -> bool:
    if "://" in name or os.path.isdir(name):
        return True
    with open(name, "rb") as stream:
        if not (magic := stream.read(2)):
            raise EOFError(f"No data left in {name}")
    return magic == b"PK"


def _open(source: Any, options: dict[str, Any], closing: ExitStack) -> Any:
    name = storage.to_read(source) if isinstance(source, storage.NAME) else None
    engine = options.setdefault("engine", "zarr" if name is None or _is_zarr(name) else "netcdf4")
    is_file = name is not None and os.path.isfile(name)
    with as_value_error(f"{name or source} cannot be opened as a dataset", keep=(TypeError,)):
        if is_file:
            classic_netcdf.check_length(name or "")
        if engine == "zarr":
            source = store_to_read(source, closing)
            if name is not None and "://" not in name:
                # A copy of the metadata may be out of date. But in a series it is the copy that commits a frame.
                options.setdefault("consolidated", is_series(Path(name)))
        else:
            source = _netcdf(name, options) if name and is_file and engine == "netcdf4" else name
        with stores.quietly():
            return closing.enter_context(library("xarray").open_dataset(source, chunks=None, cache=False, **options))


def _in_one_order(lazy: Any, by_name: bool) -> Any:
    """Zarr lists a group's arrays as their metadata happens to arrive, and all ranks must read them in one order."""
    if not hasattr(lazy, "data_vars"):
        return lazy
    names = storage.from_first(sorted(lazy.variables) if by_name else list(lazy.variables))
    with context().job.together("ordering variables"):
        if set(names) != set(lazy.variables):
            raise ValueError("the ranks have opened datasets with different variables")
        return lazy[names]


def open_dataset(source: Any, *, split: Hashable | Sequence[Hashable] | None = None, **options: Any) -> Any:
    """A NetCDF file or a Zarr store as an xarray Dataset of sharded arrays, of which each rank reads its own part.

    `split` names the dimensions to cut, and other options go to `xarray.open_dataset`. To read a selection, pass
    what xarray has opened and selected from. Coordinates, strings and times are NumPy's, on every rank. Collective.
    """
    job, opened = context().job, is_labelled(source)
    is_store = type(source).__module__.startswith("zarr.storage")
    if options if opened else not (isinstance(source, storage.NAME) or is_store):
        raise TypeError("open_dataset takes a name or a Zarr store with options for xarray, or a Dataset or DataArray")
    shown = os.fsdecode(source) if isinstance(source, storage.NAME) else "the dataset"
    guard = partial(as_value_error, f"{shown} is damaged")
    mend(source, options.get("group") or "")
    with ExitStack() as closing:
        with job.together("opening a dataset"):
            lazy = source if opened else _open(source, options, closing)
        lazy = _in_one_order(lazy, options.get("engine") == "zarr")
        cut = [] if split is None else list(split) if isinstance(split, list | tuple) else [split]
        if unknown := [name for name in cut if name not in lazy.dims]:
            raise ValueError(f"there is no dimension {unknown[0]!r} to split: the dimensions are {list(lazy.dims)}")

        def sharded(variable: Any) -> Any:
            if not variable.ndim or not is_numeric(variable.dtype):
                with job.together("reading a variable"), guard():
                    sources.check_file_behind(variable)
                    return variable.values
            axes = [axis for axis, name in enumerate(variable.dims) if name in cut]
            chosen = axes if axes or (split is not None and not cut) else None
            if isinstance(held := variable._data, ndarray):
                return held if chosen is None else resplit(held, chosen)
            return from_base(sources.read(variable, None, chosen_layout(chosen, variable.shape), guard))

        if hasattr(lazy, "data_vars"):
            result = lazy.copy(data={name: sharded(lazy.variables[name]) for name in lazy.data_vars})
        else:
            result = lazy.copy(deep=False, data=sharded(lazy.variable))
        with job.together("reading coordinates"), guard():
            for name in result.coords:
                sources.check_file_behind(result.coords[name].variable)
                result.coords[name].variable.load()
    return result
