"""xarray datasets whose variables are sharded. xarray reads the files, and decodes fill values, packing and times."""

import os
import sys
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy

from .._core import sources
from .._core.array import ndarray
from .._core.handle import from_base
from .._core.layouts import chosen_layout, resplit
from ..runtime.algorithms import storage
from ..runtime.context import context
from .damage import as_value_error
from .libraries import library

__all__ = ["open_dataset"]


def is_labelled(value: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(value, xarray.Dataset | xarray.DataArray)


def _check_length(name: str) -> None:
    """The NetCDF library reads zeros past the end of a classic file."""
    with library("netCDF4").Dataset(name) as file:
        if file.data_model.startswith("NETCDF3"):
            needed = sum(int(variable.size) * variable.dtype.itemsize for variable in file.variables.values())
            if (length := os.path.getsize(name)) < needed:
                raise ValueError(f"it is truncated: its variables need {needed} bytes, and it has {length}")


def _open(name: str, options: dict[str, Any]) -> Any:
    engine = options.pop("engine", "zarr" if os.path.isdir(name) else "netcdf4")
    if not os.stat(name).st_size and engine != "zarr":
        raise EOFError(f"No data left in {name}")
    library("zarr" if engine == "zarr" else "netCDF4")
    with as_value_error(f"{name} cannot be opened as a dataset", keep=(TypeError,)):
        if engine == "netcdf4":
            _check_length(name)
        return library("xarray").open_dataset(name, engine=engine, chunks=None, cache=False, **options)


def open_dataset(source: Any, *, split: Hashable | Sequence[Hashable] | None = None, **options: Any) -> Any:
    """A NetCDF file or a Zarr store as an xarray Dataset of sharded arrays, of which each rank reads its own part.

    `split` names the dimensions to cut, and other options go to `xarray.open_dataset`. To read a selection, pass
    what xarray has opened and selected from. Coordinates, strings and times are NumPy's, on every rank. Collective.
    """
    job, named = context().job, isinstance(source, storage.NAME)
    if not named and (options or not is_labelled(source)):
        raise TypeError("open_dataset takes the name of a file with options for xarray, or a Dataset or DataArray")
    guard = partial(as_value_error, f"{os.fsdecode(source) if named else 'the dataset'} is damaged")
    with ExitStack() as closing:
        with job.together("opening a dataset"):
            lazy = closing.enter_context(_open(os.fsdecode(source), options)) if named else source
        cut = [] if split is None else list(split) if isinstance(split, list | tuple) else [split]
        if unknown := [name for name in cut if name not in lazy.dims]:
            raise ValueError(f"there is no dimension {unknown[0]!r} to split: the dimensions are {list(lazy.dims)}")

        def sharded(variable: Any) -> Any:
            if not variable.ndim or variable.dtype.kind not in "biufc":
                with job.together("reading a variable"), guard():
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
                result.coords[name].variable.load()
    return result


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, numpy.ndarray | numpy.generic | ndarray) else value


def parted(data: Any) -> tuple[Any, dict[str, ndarray], dict[str, dict[str, Any]]]:
    """A dataset without its Granum arrays; those arrays; and their labels as arguments of `zarr.create_array`."""
    if not hasattr(data, "data_vars"):
        if data.name is None:
            raise ValueError("a DataArray needs a name to be saved: call `rename` first")
        data = data.to_dataset()
    arrays, labels = {}, {}
    for name, variable in data.variables.items():
        if isinstance(variable._data, ndarray):
            if not all(isinstance(label, str) for label in (name, *variable.dims)):
                raise TypeError(f"Zarr names arrays and dimensions by strings, unlike {name!r} over {variable.dims}")
            attributes = {key: _plain(value) for key, value in variable.attrs.items()}
            extra = [str(other) for other in data[name].coords if other not in data.dims and other != name]
            attributes |= {"coordinates": " ".join(extra)} if extra else {}
            arrays[name], labels[name] = variable._data, {"dimension_names": variable.dims, "attributes": attributes}
    rest = data.drop_vars(arrays)
    # Chunks and codecs of the file that a variable came from may not suit this one.
    rest = rest.copy().assign_attrs({key: _plain(value) for key, value in rest.attrs.items()})
    for variable in rest.variables.values():
        variable.encoding = {key: value for key, value in variable.encoding.items() if key in ("units", "calendar")}
    return rest, arrays, labels
