"""Saving to a NetCDF file. xarray encodes the labels, and each rank writes its own part of the values."""

import errno
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy

from .._numpy.records.array import Column, Records
from ..runtime.algorithms import drafts, storage
from ..runtime.context import context
from . import cdf, direct
from .datasets import netcdf_to_read
from .labels import Labels, as_dataset, is_labelled
from .libraries import library
from .sequence import as_saved, require_alike
from .series.contents import ATTRIBUTE

__all__ = ["save_netcdf"]


def _labelled(data: Any) -> Any:
    """Plain arrays share a dimension where they have the same length on the same axis."""
    if (dataset := as_dataset(data)) is not None:
        return dataset
    lengths: dict[int, int] = {}
    named, variables = data if isinstance(data, Mapping) else {"data": data}, {}
    labelled = {name: value for name, value in named.items() if is_labelled(value)}
    for name, value in named.items():
        if name in labelled:
            continue
        if isinstance(array := as_saved(value), Records):
            raise TypeError(f"NetCDF cannot hold the records {name!r}: save each field under a name of its own")
        dims = [f"dim_{k}" if lengths.setdefault(k, n) == n else f"dim_{k}_{n}" for k, n in enumerate(array.shape)]
        variables[name] = dims, array
    return as_dataset(labelled).assign(variables) if labelled else library("xarray").Dataset(variables)


def _as_characters(variable: Any) -> Any:
    """The format has no strings, only characters along one more dimension."""
    values, attributes = variable.values, dict(variable.attrs)
    if values.dtype.kind != "S":
        if not all(isinstance(item, str) for item in values.flat):
            raise TypeError("NetCDF holds no objects other than strings")
        values = numpy.array([item.encode() for item in values.flat], "S").reshape(values.shape)
        attributes["_Encoding"] = "utf-8"
    characters = numpy.ascontiguousarray(values[..., None]).view("S1")
    return library("xarray").Variable((*variable.dims, f"string{values.itemsize}"), characters, attributes)


def _encoded(labels: Labels) -> tuple[list[cdf.Variable], dict[str, Column], dict[str, Any]]:
    """The variables, their values, and the file's attributes."""
    conventions = library("xarray").conventions
    variables, attributes = conventions.encode_dataset_coordinates(labels.skeleton)
    for name in labels.arrays:  # what xarray writes for one element, it would write for all
        variables[name] = variables[name][(slice(1),) * variables[name].ndim]
    variables, attributes = conventions.cf_encoder(variables, attributes)
    described, values = [], {}
    for name, variable in variables.items():
        variable = _as_characters(variable) if variable.dtype.kind in "SUOT" else variable
        array = values[name] = labels.arrays[name] if name in labels.arrays else numpy.asarray(variable.values)
        described.append(cdf.Variable(name, variable.dims, array.shape, array.dtype, variable.attrs))
    return described, values, dict(attributes)


def _kept_attributes(path: Path, names: Collection[str], overwrite: bool) -> dict[str, Any]:
    """Those of the file that is there, unless it must not be replaced."""
    if not path.exists():
        return {}
    if not overwrite:
        raise FileExistsError(errno.EEXIST, "A file is not replaced with overwrite=False", str(path))
    with path.open("rb") as stream:
        if not stream.read(4).startswith((b"CDF", b"\x89HDF")):
            return {}
    with netcdf_to_read(str(path)) as old:
        if others := [name for name in (*old.variables, *old.groups) if name not in names]:
            raise FileExistsError(errno.EEXIST, f"The save would destroy {others[0]!r}: remove the file", str(path))
        return {name: old.getncattr(name) for name in old.ncattrs() if name not in ("coordinates", ATTRIBUTE)}


def save_netcdf(path: storage.Name, data: Any, *, overwrite: bool = True) -> None:
    """Write an xarray Dataset or DataArray, a dict of arrays, or one array as `data`, with all ranks. Collective.

    A file that exists is replaced once the new one is whole. That is an error without `overwrite`, or if the file has a
    variable that is not saved again. The format is CDF-5, without compression.
    """
    job, labels, target = context().job, Labels(_labelled(data)), storage.common_path(path)
    require_alike(labels.arrays.values())
    kept: dict[str, Any] = {}
    with job.together("encoding a dataset"):
        variables, values, attributes = _encoded(labels)
        if job.rank == 0:
            kept = _kept_attributes(target, values, overwrite)
    attributes = storage.from_first(kept) | attributes
    with job.together("laying out a file"):
        plan = cdf.Plan(variables, attributes)
    storage.require_same("the labels of a dataset", plan.header.hex())
    with drafts.replacing(path) as draft:
        with job.together("writing a header"):
            if job.rank == 0:
                draft.write_bytes(plan.header)
        storage.reserve(draft, 0, plan.length())
        direct.write_several(draft, [(plan.region(draft, name), array) for name, array in values.items()])
