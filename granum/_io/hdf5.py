"""HDF5 files. h5py handles the metadata and need not be built with MPI."""

import errno
import os
import posixpath
import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy

from .._core.layouts import Split, chosen_layout
from .._numpy.records import parts
from .._numpy.records.array import Column, Records
from .._numpy.records.fields import is_numeric
from ..runtime.algorithms import drafts, storage
from ..runtime.context import context
from . import direct
from .damage import as_value_error
from .libraries import library
from .npy import identity
from .sequence import as_saved, require_alike


def for_reading(path: str | Path) -> Any:
    """Many parallel file systems have no locks. But a file that the process has open must be opened as it was then."""
    errors = []
    for locking in (False, None, True):
        try:
            return library("h5py").File(path, "r", locking=locking)
        except OSError as error:
            errors.append(error)
    raise errors[0]


def load_hdf5(file: storage.Name, name: str, *, split: Split = None) -> Any:
    """Read the dataset `name`, each rank its own part. `split` names the axes to cut."""
    path = storage.to_read(file)
    guard = partial(as_value_error, f"{path} is not a whole HDF5 file", (OSError, RuntimeError))
    with ExitStack() as closing:
        with context().job.together(f"opening {name}"):
            if not os.stat(path).st_size:
                raise EOFError(f"No data left in {path}")
            with guard():
                dataset = closing.enter_context(for_reading(path))[name]
            if getattr(dataset, "shape", None) is None:
                raise ValueError(f"{name!r} in {path} is not a dataset with elements")
        return parts.read(dataset, chosen_layout(split, dataset.shape), guard)


def _holds_more(group: Any, names: Collection[str]) -> bool:
    """Whether a group has anything but the datasets of these absolute names, and the groups that lead to them."""
    h5py = library("h5py")

    def is_more(name: str) -> bool:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            return True
        if not isinstance(member := group[name], h5py.Group):
            return member.name not in names
        return not any(other.startswith(f"{member.name}/") for other in names) or _holds_more(member, names)

    return bool(len(group.attrs)) or any(map(is_more, group))


def _check_replaceable(root: Any, name: str) -> None:
    h5py, parent = library("h5py"), posixpath.dirname(name)
    while parent not in root:
        parent = posixpath.dirname(parent)
    if root[parent].file != root:
        raise ValueError(f"{name} lies in another file, to which {root.filename} only links")
    if isinstance(old := root.get(name), h5py.Group) and len(old):
        raise FileExistsError(errno.EEXIST, f"The group {name} is not replaced by an array", root.filename)
    if isinstance(old, h5py.Dataset) and old.is_scale:
        raise FileExistsError(errno.EEXIST, f"The scale {name} labels other datasets, and is kept", root.filename)


def _must_be_kept(path: Path, names: Collection[str]) -> bool:
    """Whether the file that is there has content that the save does not name."""
    if not library("h5py").is_hdf5(path):
        return False
    damaged = f"{path} is damaged, so its other datasets cannot be kept; remove it first"
    with as_value_error(damaged, (OSError, RuntimeError)), for_reading(path) as root:
        if root.mode != "r":
            raise OSError(errno.EBUSY, "Close the file first: h5py has it open for writing", str(path))
        for name in names:
            _check_replaceable(root, name)
        return bool(root.userblock_size) or _holds_more(root, names)


def _create(root: Any, name: str, array: Column) -> int | None:
    """Returns the offset at which the ranks have to write the elements, if they have to."""
    if isinstance(array, numpy.ndarray):
        text = array.dtype.kind in "UT"
        root.create_dataset(name, data=array.astype(library("h5py").string_dtype()) if text else array)
        return None
    dataset = root.create_dataset(name, array.shape, array.dtype, fill_time="never")
    if array.size:
        dataset[(0,) * array.ndim] = numpy.zeros((), array.dtype)  # gives it its place in the file
    return int(dataset.id.get_offset()) if array.size else None


def _status(path: Path) -> tuple[int, ...] | None:
    return identity(path.stat()) if path.exists() else None


def save_hdf5(file: storage.Name, arrays: Mapping[str, Any]) -> None:
    """Write a dataset for each name, and keep all else that the file holds. Each rank writes its parts by MPI-IO.

    The work is done on a copy of the file, which then takes its place.
    """
    if not isinstance(arrays, Mapping) or not all(isinstance(name, str) for name in arrays):
        raise TypeError("save_hdf5 takes a dict of names and arrays")
    datasets = {posixpath.normpath(f"/{name.lstrip('/')}"): as_saved(value) for name, value in arrays.items()}
    if len(datasets) < len(arrays):
        raise ValueError(f"two of the names {list(arrays)} stand for the same dataset")
    for name, array in datasets.items():
        if isinstance(array, Records) and not all(_is_fixed(column) for _, column in parts.columns(array)):
            raise TypeError(f"the records {name} have fields that HDF5 cannot hold: it takes numbers and bytes")
    require_alike(datasets.values())
    job, path, offsets, before = context().job, storage.common_path(file), [], None
    with drafts.replacing(file) as draft:
        with job.together("laying out datasets"):
            if job.rank == 0:
                before = _status(path)
                if keeping := _must_be_kept(path, datasets):
                    shutil.copyfile(path, draft)
                with library("h5py").File(draft, "r+" if keeping else "w", locking=False) as root:
                    for name in filter(root.__contains__, datasets):
                        del root[name]  # all first, so that the new ones can have their room
                    offsets = [_create(root, name, array) for name, array in datasets.items()]
        for array, offset in zip(datasets.values(), storage.from_first(offsets)):
            if offset is not None:
                direct.write(draft, offset, array)
        with job.together("looking for a change of a file"):
            if job.rank == 0 and _status(path) != before:
                raise OSError(errno.EBUSY, "Another program has changed the file during the save", str(path))


def _is_fixed(column: Column) -> bool:
    return is_numeric(column.dtype) or column.dtype.kind == "S"
