"""Zarr stores. Rank 0 writes the metadata, and each chunk is written by one rank."""

import itertools
import os
import zipfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.layouts import Split, chosen_layout
from .._numpy.records import parts
from .._numpy.records.array import Column
from ..comms.geometry.layouts import Box
from ..comms.geometry.views import Shape
from ..runtime.algorithms import chunks as chunked
from ..runtime.algorithms import drafts, storage
from ..runtime.context import context
from ..runtime.graph.transfer import slices
from . import stores
from .damage import as_value_error
from .labels import Labels, as_dataset
from .libraries import library
from .sequence import Slabs, as_saved, funnel, require_alike

__all__ = ["load_zarr", "save_zarr"]

_LARGEST_FOR_BLOSC = 1 << 30  # bytes a chunk; it takes less than 2 GiB
_NOT_OPTIONS = ("store", "name", "shape", "data", "write_data")  # of `zarr.create_array`


def _close(store: Any) -> None:
    with suppress(AttributeError):  # Zarr's answer if it never came to open it
        store.close()


def mend(source: Any, member: str = "") -> None:
    """Undo or finish a save that was killed between its renames. Collective."""
    job = context().job
    with job.together("mending a store"):
        if job.rank == 0 and isinstance(source, storage.NAME) and "://" not in os.fsdecode(source):
            root = Path(os.path.realpath(os.fsdecode(source)))
            path = root / member.strip("/")
            # The first thing that a save moves away is the metadata of what it names. A group may still lack a member.
            if not all(any(os.path.isfile(place / mark) for mark in stores.MARKS) for place in (root, path)):
                drafts.settle(path, () if os.path.isfile(root) else reversed(path.parents))
            if not os.path.exists(path / ".zarray"):  # that folder is full of chunks
                drafts.settle(path, [path])


def store_to_read(source: Any, closing: ExitStack, member: str = "") -> Any:
    """What Zarr opens for a folder, a zip file, a URL or a store of its own."""
    if not isinstance(source, storage.NAME):
        return source
    if "://" in (name := os.fsdecode(source)):
        return name
    storage.to_read(Path(name, member, stores.MARKS[0]))
    os.stat(name)
    if any(Path(name, mark).exists() for mark in stores.MARKS):
        return name
    if not zipfile.is_zipfile(name):
        raise ValueError(f"{name} is not a Zarr store")
    closing.callback(_close, zipped := library("zarr").storage.ZipStore(name, mode="r"))
    return zipped


def load_zarr(path: Any, name: str = "", *, split: Split = None) -> Any:
    """Read a Zarr array, or the array `name` of a group, each rank its own part. Values are as they are stored.

    `path` is a folder, a zip file, or a URL, store, group or array that Zarr can open on every rank.
    """
    shown = os.fsdecode(path) if isinstance(path, storage.NAME) else path
    guard = partial(as_value_error, f"{shown} is not a whole Zarr store")
    mend(path, name)
    with ExitStack() as closing:
        with context().job.together(f"opening {name}"):
            zarr = library("zarr")
            root = store_to_read(path, closing, name)
            with guard():
                if not isinstance(root, zarr.Array | zarr.Group):
                    root = zarr.open(root, mode="r", use_consolidated=False)
                array = root.get(name) if name and stores.is_group(root) else root
            if array is None or (name and array is root):
                raise KeyError(f"{shown} has no array {name!r}")
            if stores.is_group(array):
                raise ValueError(f"{shown}/{name} is a group: name one of its members, {sorted(array)}")
        return parts.read(array, chosen_layout(split, array.shape), guard)


def _store(target: Any, persist: Callable[[str], None], unit: Shape, box: Box, values: NDArray[Any]) -> None:
    target[slices(box)] = values
    for index in itertools.product(*chunked.covering(box, unit)):
        persist(os.path.join(target.path, target.metadata.encode_chunk_key(index)))


def _in_sequence(store: Callable[[Box, NDArray[Any]], None], array: Column, streams: list[Slabs]) -> None:
    for box, values in zip(storage.slabs(array.shape, array.dtype.itemsize), streams[0]):
        store(box, values)


def _write_chunks(folder: Path, arrays: dict[str, Column]) -> None:
    """A thread flushes each chunk to disk while the next ones are compressed. Only numbers are written in parallel."""
    job, flushes = context().job, []

    def persist(key: str) -> None:
        flushes.append(flusher.submit(storage.persist, folder / key))

    with ThreadPoolExecutor(1) as flusher:
        for name, array in arrays.items():
            # Zarr's search for chunks of nothing but fill values would take as long as compressing them.
            with job.together(f"opening {name}"), library("zarr").config.set({"array.write_empty_chunks": True}):
                storage.to_read(folder / name / stores.MARKS[0])
                target = library("zarr").open_array(str(folder), path=name, mode="r+")
            store = partial(_store, target, persist, unit := target.shards or target.chunks)
            if isinstance(array, ndarray):
                chunked.write(store, array._base, array._view, unit)
            else:
                funnel([array], None if job.rank else partial(_in_sequence, store, array))
        with job.together("flushing a store"):
            for flush in flushes:
                flush.result()


def _check_sizes(option: str, sizes: Any, dimensions: Any) -> None:
    if isinstance(sizes, Mapping) and (unknown := [name for name in sizes if name not in dimensions]):
        raise ValueError(f"`{option}` names the dimension {unknown[0]!r}, which the data does not have")
    listed = sizes.values() if isinstance(sizes, Mapping) else () if sizes is None else numpy.ravel(sizes).tolist()
    if not all(isinstance(size, int | numpy.integer) and size > 0 for size in listed):
        raise ValueError(f"the sizes of {option} are positive integers, not {sizes!r}")


def _by_axis(sizes: Any, dimensions: Any, default: Shape) -> Shape:
    if isinstance(sizes, Mapping):
        return tuple(int(sizes.get(name, size)) for name, size in zip(dimensions, default))
    return tuple(map(int, sizes)) if numpy.iterable(sizes) else (int(sizes),) * len(default)


class _Grid(NamedTuple):
    """What the caller has asked for. Each is a size, a shape, a dict of sizes by dimension, or None."""

    chunks: Any
    shards: Any

    def options(self, fitting: Shape, dimensions: Any) -> dict[str, Shape]:
        chunk = fitting if self.chunks is None else _by_axis(self.chunks, dimensions, fitting)
        if self.shards is None:
            return {"chunks": chunk}
        shard = _by_axis(self.shards, dimensions, chunk)
        # A shard holds whole chunks, so those sizes that were left to us are made to divide it.
        dividing = tuple(next(n for n in range(min(c, s), 0, -1) if s % n == 0) for c, s in zip(chunk, shard))
        chunk = dividing if self.chunks is None else _by_axis(self.chunks, dimensions, dividing)
        return {"shards": shard, "chunks": chunk}


def _default_codecs(dtype: numpy.dtype[Any], chunk: Shape) -> list[Any]:
    """On floats, LZ4 after a shuffle of the bytes packs about as well as Zarr's Zstandard, and is much faster."""
    codecs = library("zarr").codecs
    fits = prod(chunk) * dtype.itemsize <= _LARGEST_FOR_BLOSC
    return [codecs.BloscCodec(cname="lz4", shuffle="shuffle") if fits else codecs.ZstdCodec(), codecs.Crc32cCodec()]


def _create(folder: Path, name: str, array: Column, options: dict[str, Any]) -> None:
    if options["zarr_format"] == 3:
        options = {"compressors": _default_codecs(array.dtype, options["chunks"])} | options
    elif (names := options.pop("dimension_names", None)) is not None:
        # In format 2 xarray takes the fill value for a gap, so there must be none unless that is meant.
        options = {"fill_value": None} | options | {"attributes": options["attributes"] | {stores.DIMENSIONS: names}}
    library("zarr").create_array(str(folder), name=name or None, shape=array.shape, **{"dtype": array.dtype} | options)


def _inherited(old: Path, ndim: int) -> dict[str, Any]:
    """A plain array takes the names of its axes from the one that it replaces."""
    names = stores.dimensions(there) if stores.is_array(there := stores.node(old)) else None
    return {"dimension_names": names} if names is not None and len(names) == ndim else {}


def _members(data: Any) -> dict[str, Column]:
    if not isinstance(data, Mapping):
        return {"": as_saved(data)}
    for name in data:
        if not isinstance(name, str) or {"", ".", "..", *stores.METADATA} & set(name.split("/")):
            raise ValueError(f"{name!r} cannot name an array of a Zarr group")
    return {name: as_saved(value) for name, value in data.items()}


def save_zarr(
    path: storage.Name, data: Any, *, chunks: Any = None, shards: Any = None, overwrite: bool = True, **options: Any
) -> None:
    """Write an array, a dict of arrays, or an xarray Dataset or DataArray, with all ranks. Collective.

    Arrays of the same names are replaced once the new ones are whole, and all else in the store is kept. Without
    `overwrite`, a store that exists is an error. `chunks` and `shards` are shapes or, for xarray, dicts of sizes by
    dimension; by default chunks follow the layout. Other options go to `zarr.create_array`.
    """
    if taken := [name for name in _NOT_OPTIONS if name in options]:
        raise TypeError(f"save_zarr takes no option {taken[0]!r}")
    job, dataset = context().job, as_dataset(data)
    labels = None if dataset is None else Labels(dataset)
    arrays: dict[str, Column] = _members(data) if labels is None else labels.arrays
    if isinstance(shards, str) or (isinstance(shards, Mapping) and dataset is None):
        options["shards"], shards = shards, None  # Zarr's own forms
    for option, sizes in (grid := _Grid(chunks, shards))._asdict().items():
        _check_sizes(option, sizes, () if dataset is None else dataset.dims)
    require_alike(arrays.values())
    fitting = {
        name: chunked.fitting(array._base, array._view)
        if isinstance(array, ndarray)
        else chunked.fitting_block(array.shape, array.dtype.itemsize)
        for name, array in arrays.items()
    }
    with drafts.replacing_in_folder(path) as draft:
        with job.together("laying out a store"), stores.quietly():
            zarr = library("zarr")
            if job.rank == 0:
                options["zarr_format"] = version = stores.format_for(draft.target, options.get("zarr_format"))
                encoded = {} if labels is None else labels.lay_out(draft.new, version)
                if labels is None and isinstance(data, Mapping):
                    zarr.create_group(str(draft.new), zarr_format=version)
                for name, array in arrays.items():
                    own = encoded.get(name) or _inherited(draft.target / name, array.ndim)
                    attributes = own.get("attributes", {}) | dict(options.get("attributes") or {})
                    cut = grid.options(fitting[name], own.get("dimension_names"))
                    _create(draft.new, name, array, own | options | cut | {"attributes": attributes})
                stores.plan(draft, labels is not None, overwrite)  # refuses before the work, and not after it
                for file in (*draft.new.rglob("*"), draft.new):
                    if not file.is_symlink():
                        storage.persist(file)
        _write_chunks(draft.new, arrays)
        with job.together("finishing a store"), stores.quietly():
            if job.rank == 0:
                stores.commit(draft, labels is not None, overwrite)
