"""HDF5 files. h5py handles the metadata and need not be built with MPI."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from .._core import sources
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.handle import from_base
from .._core.layouts import Split, chosen_layout
from ..runtime.algorithms import storage
from ..runtime.context import context
from .damage import as_value_error
from .libraries import library


def load_hdf5(file: storage.Name, name: str, *, split: Split = None) -> ndarray:
    """Read the dataset `name`, each rank its own part. `split` names the axes to cut."""
    path = os.fsdecode(file)
    guard = partial(as_value_error, f"{path} is not a whole HDF5 file", (OSError, RuntimeError))
    with ExitStack() as closing:
        with context().job.together(f"opening {name}"):
            if not os.stat(path).st_size:
                raise EOFError(f"No data left in {path}")
            with guard():
                dataset = closing.enter_context(library("h5py").File(path, "r", locking=False))[name]
            if getattr(dataset, "shape", None) is None:
                raise ValueError(f"{name!r} in {path} is not a dataset with elements")
        return from_base(sources.read(dataset, None, chosen_layout(split, dataset.shape), guard))


def save_hdf5(file: storage.Name, arrays: Mapping[str, Any]) -> None:
    """Write a new file with a dataset for each name. Rank 0 lays it out, and each rank writes its parts by MPI-IO."""
    if not isinstance(arrays, Mapping):
        raise TypeError("save_hdf5 takes a dict of names and arrays")
    job, datasets, offsets = context().job, {name: as_array(value) for name, value in arrays.items()}, []
    with storage.replacing(file) as draft:
        with job.together("laying out datasets"):
            if job.rank == 0:
                with library("h5py").File(draft, "w", locking=False) as root:
                    for name, array in datasets.items():
                        dataset = root.create_dataset(name, array.shape, array.dtype, fill_time="never")
                        if array.size:
                            dataset[(0,) * array.ndim] = array.dtype.type(0)  # gives it its place in the file
                        offsets.append(dataset.id.get_offset())
        for array, offset in zip(datasets.values(), job.share(offsets)[0]):
            if array.size:
                storage.write(draft, offset, array._base, array._view)
