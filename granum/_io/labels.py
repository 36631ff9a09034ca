"""xarray's objects on their way into a file. xarray encodes all labels, and Granum writes the sharded values."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy

from .._core.array import ndarray
from .libraries import library
from .sequence import require_alike
from .stores import DIMENSIONS

# The attributes that xarray moves to `encoding` when it decodes. All else there tells how values were packed and
# chunked in another file, which may not suit these.
_KEPT_ENCODING = (
    "units", "calendar", "bounds", "grid_mapping", "climatology", "geometry", "node_coordinates", "node_count",
    "part_node_count", "interior_ring", "cell_measures", "formula_terms",
)  # fmt: skip


def is_labelled(value: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(value, xarray.Dataset | xarray.DataArray)


def as_dataset(data: Any) -> Any:
    """A Dataset, a DataArray or a dict of DataArrays as a Dataset. None for anything else."""
    if is_labelled(data):
        if hasattr(data, "data_vars"):
            return data
        if data.name is None:
            raise ValueError("a DataArray needs a name to be saved: call `rename` first")
        return data.to_dataset()
    if isinstance(data, Mapping) and data and all(map(is_labelled, data.values())):
        xarray = library("xarray")
        return xarray.Dataset(dict(zip(data, xarray.align(*data.values(), join="exact", copy=False))))
    return None


def _on_host(attributes: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: value.tolist() if isinstance(value, ndarray) else value for key, value in attributes.items()}


class Labels:
    """A dataset taken apart: its Granum `arrays`, and a skeleton that has only their shapes. Collective."""

    def __init__(self, dataset: Any) -> None:
        self.arrays: dict[str, ndarray] = {}
        self.skeleton = skeleton = dataset.copy()
        skeleton.attrs = _on_host(skeleton.attrs)
        for name, variable in skeleton.variables.items():
            if not all(isinstance(label, str) for label in (name, *variable.dims)):
                raise TypeError(f"arrays and dimensions are named by strings, unlike {name!r} over {variable.dims}")
            if "/" in name:
                raise ValueError(f"xarray would not find {name!r} again, since a slash parts groups")
            variable.attrs = _on_host(variable.attrs)
            variable.encoding = {key: value for key, value in variable.encoding.items() if key in _KEPT_ENCODING}
            if isinstance(held := variable._data, ndarray):
                self.arrays[name] = held
                variable.data = numpy.broadcast_to(numpy.zeros((), held.dtype), held.shape)
            elif isinstance(held, numpy.ndarray) or name in skeleton.indexes:  # others are still in their file
                require_alike([variable.values])

    def lay_out(self, folder: Path, zarr_format: int) -> dict[str, dict[str, Any]]:
        """On one rank: write all but the Granum arrays. Returns their labels, as arguments of `zarr.create_array`."""
        zarr, skeleton = library("zarr"), self.skeleton
        # What xarray writes for one element of each variable, it would write for all.
        sample = skeleton.isel(dict.fromkeys(skeleton.dims, slice(1)))
        sample.to_zarr(memory := zarr.storage.MemoryStore(), consolidated=False, zarr_format=zarr_format)
        encoded, rest = zarr.open_group(memory, mode="r"), skeleton.drop_vars(self.arrays)
        rest.to_zarr(folder, consolidated=False, zarr_format=zarr_format)
        # Which variables are coordinates, and of which others, shows only in the whole.
        group = zarr.open_group(folder, mode="r+")
        group.attrs.put(encoded.attrs.asdict())
        for name in rest.variables:
            if "coordinates" in encoded[name].attrs:
                group[name].attrs["coordinates"] = encoded[name].attrs["coordinates"]
        return {
            name: {
                "attributes": {key: value for key, value in encoded[name].attrs.items() if key != DIMENSIONS},
                "dimension_names": skeleton.variables[name].dims,
                "fill_value": encoded[name].fill_value,
            }
            for name in self.arrays
        }
