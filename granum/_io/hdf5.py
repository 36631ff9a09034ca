"""HDF5 files. h5py handles the metadata and need not be built with MPI."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy

from .._core.array import from_base, ndarray
from .._core.convert import as_array, as_dtype
from ..runtime.algorithms import storage
from ..runtime.context import context
from ..runtime.graph import transfer


def _h5py() -> Any:
    try:
        import h5py
    except ImportError:
        raise ImportError("HDF5 files need h5py: install Granum with its hdf5 extra") from None
    return h5py


def load_hdf5(file: str | os.PathLike[str], name: str) -> ndarray:
    """Read the dataset `name`, each rank its own part."""
    state = context()
    with ExitStack() as closing:
        with state.job.together(f"opening {name}"):
            dataset = closing.enter_context(_h5py().File(file, "r"))[name]
            if getattr(dataset, "shape", None) is None:
                raise ValueError(f"{name!r} in {os.fspath(file)} is not a dataset with elements")
            dtype = as_dtype(dataset.dtype)
        base, pieces = storage.empty_base(dataset.shape, dtype)
        with state.job.together(f"reading {dataset.shape} {dtype}"):
            for box, piece in pieces:
                state.space.from_host(piece, numpy.asarray(dataset[transfer.slices(box)]))
    return from_base(base)


def save_hdf5(file: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    """Write a new file with a dataset for each name. Rank 0 lays it out, and each rank writes its parts by MPI-IO."""
    if not isinstance(arrays, Mapping):
        raise TypeError("save_hdf5 takes a dict of names and arrays")
    job, datasets, offsets = context().job, {name: as_array(value) for name, value in arrays.items()}, []
    with storage.replacing(file) as draft:
        with job.together("laying out datasets"):
            if job.rank == 0:
                with _h5py().File(draft, "w") as root:
                    for name, array in datasets.items():
                        dataset = root.create_dataset(name, array.shape, array.dtype, fill_time="never")
                        if array.size:
                            dataset[(0,) * array.ndim] = array.dtype.type(0)  # gives it its place in the file
                        offsets.append(dataset.id.get_offset())
        for array, offset in zip(datasets.values(), job.share(offsets)[0]):
            if array.size:
                storage.write(draft, offset, array._base, array._view)
