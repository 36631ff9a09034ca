"""The libraries of the file formats, which are optional."""

from importlib import import_module
from typing import Any

_EXTRAS = {"h5py": "hdf5", "zarr": "zarr", "netCDF4": "netcdf", "xarray": "zarr or netcdf"}


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise ImportError(f"this format needs {name}: install Granum with its {_EXTRAS[name]} extra") from None
