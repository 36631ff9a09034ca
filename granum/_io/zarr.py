"""Zarr stores in folders. Rank 0 writes the metadata, and each chunk is written by one rank."""

import itertools
import os
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from .._core import sources
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.handle import from_base
from .._core.layouts import Split, chosen_layout
from ..comms.geometry.layouts import Box
from ..runtime.algorithms import chunks as chunked
from ..runtime.algorithms import storage
from ..runtime.context import context
from ..runtime.graph.transfer import slices
from .damage import as_value_error
from .datasets import is_labelled, parted
from .libraries import library

__all__ = ["load_zarr", "save_zarr"]

_MARKS = ("zarr.json", ".zarray", ".zgroup")
_LARGEST_FOR_BLOSC = 1 << 30  # bytes a chunk; it takes less than 2 GiB


def load_zarr(path: storage.Name, name: str = "", *, split: Split = None) -> ndarray:
    """Read a Zarr array, or the array `name` of a group, each rank its own part. Values are as they are stored."""
    folder = os.fsdecode(path)
    guard = partial(as_value_error, f"{folder} is not a whole Zarr store")
    with context().job.together(f"opening {name}"):
        os.stat(folder)
        if not any(Path(folder, mark).exists() for mark in _MARKS):
            raise ValueError(f"{folder} is not a Zarr store")
        with guard():
            root = library("zarr").open(folder, mode="r")
            array = root.get(name) if name and not hasattr(root, "shape") else root
        if array is None or (name and array is root):
            raise KeyError(f"{folder} has no array {name!r}")
        if not hasattr(array, "shape"):
            raise ValueError(f"{Path(folder, name)} is a group: name one of its members, {sorted(array)}")
    return from_base(sources.read(array, None, chosen_layout(split, array.shape), guard))


def _store(target: Any, persist: Callable[[str], None], unit: tuple[int, ...], box: Box, values: NDArray[Any]) -> None:
    target[slices(box)] = values
    for index in itertools.product(*chunked.covering(box, unit)):
        persist(os.path.join(target.path, target.metadata.encode_chunk_key(index)))


def _write_chunks(folder: Path, arrays: dict[str, ndarray]) -> None:
    """A thread flushes each chunk to disk while the next ones are compressed."""
    job, flushes = context().job, []

    def persist(key: str) -> None:
        flushes.append(flusher.submit(storage.persist, folder / key))

    with ThreadPoolExecutor(1) as flusher:
        for name, array in arrays.items():
            # Zarr's search for chunks of nothing but fill values would take as long as compressing them.
            with job.together(f"opening {name}"), library("zarr").config.set({"array.write_empty_chunks": True}):
                target = library("zarr").open_array(str(folder), path=name, mode="r+")
            unit = target.shards or target.chunks
            chunked.write(partial(_store, target, persist, unit), array._base, array._view, unit)
        with job.together("flushing a store"):
            for flush in flushes:
                flush.result()


def _own_options(array: ndarray, labels: dict[str, Any], chunk: Any) -> dict[str, Any]:
    """The arguments of `zarr.create_array` that differ between the arrays of a store."""
    fitting = chunked.fitting(array._base, array._view)
    if isinstance(chunk, Mapping):
        chunk = tuple(chunk.get(name, size) for name, size in zip(labels["dimension_names"], fitting))
    return {"shape": array.shape, "dtype": array.dtype, "chunks": fitting if chunk is None else chunk, **labels}


def _default_codecs(dtype: numpy.dtype[Any], chunk: tuple[int, ...]) -> list[Any]:
    """On floats, LZ4 after a shuffle of the bytes packs about as well as Zarr's Zstandard, and is much faster."""
    codecs = library("zarr").codecs
    fits = prod(chunk) * dtype.itemsize <= _LARGEST_FOR_BLOSC
    return [codecs.BloscCodec(cname="lz4", shuffle="shuffle") if fits else codecs.ZstdCodec(), codecs.Crc32cCodec()]


def _check_chunks(chunk: Any, dimensions: Any) -> None:
    if isinstance(chunk, Mapping) and (unknown := [name for name in chunk if name not in dimensions]):
        raise ValueError(f"`chunks` names the dimension {unknown[0]!r}, which the data does not have")
    sizes = chunk.values() if isinstance(chunk, Mapping) else () if chunk is None else chunk
    if not all(isinstance(size, int | numpy.integer) and size > 0 for size in sizes):
        raise ValueError(f"the sizes of chunks are positive integers, not {chunk!r}")


def save_zarr(path: storage.Name, data: Any, *, chunks: Any = None, **options: Any) -> None:
    """Write an array, a dict of arrays, or an xarray Dataset or DataArray, with all ranks. Collective.

    `chunks` is a shape or, for xarray, a dict of sizes by dimension; by default it follows the layout. Other options
    go to `zarr.create_array`. An older store is replaced once the new one is whole.
    """
    job, rest = context().job, None
    labels: dict[str, dict[str, Any]] = {}
    if is_labelled(data):
        rest, arrays, labels = parted(data)
    else:
        named = data if isinstance(data, Mapping) else {"": data}
        arrays = {name: as_array(value) for name, value in named.items()}
    _check_chunks(chunks, () if rest is None else data.dims)
    own = {name: _own_options(array, labels.get(name, {}), chunks) for name, array in arrays.items()}
    with storage.replacing_folder(path, _MARKS) as draft:
        with job.together("laying out a store"):
            zarr = library("zarr")
            if job.rank == 0:
                if rest is not None:
                    rest.to_zarr(draft, mode="w", consolidated=False, zarr_format=3)
                elif isinstance(data, Mapping):
                    zarr.create_group(str(draft), zarr_format=options.get("zarr_format"))
                third = (options.get("zarr_format") or zarr.config.get("default_zarr_format")) == 3
                for name, array in arrays.items():
                    codecs = {"compressors": _default_codecs(array.dtype, own[name]["chunks"])} if third else {}
                    zarr.create_array(str(draft), name=name or None, **codecs | options | own[name])
                if rest is not None:
                    # xarray looks for consolidated metadata first; Zarr warns that it is an extension of the format.
                    with warnings.catch_warnings(action="ignore", category=UserWarning):
                        zarr.consolidate_metadata(str(draft))
                for file in draft.rglob("*"):
                    storage.persist(file)
        _write_chunks(draft, arrays)
