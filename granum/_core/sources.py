"""Arrays of other libraries that are read by slicing, such as those of Zarr, h5py and netCDF4."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy
from numpy.typing import NDArray

from ..comms.geometry.layouts import REPLICATED, Layout
from ..comms.geometry.views import Shape
from ..comms.job.lockstep import checksum, mapped_file
from ..kernels.operations import DType
from ..runtime.algorithms import chunks, classic_netcdf, storage
from ..runtime.context import context
from ..runtime.graph.bases import Base
from ..runtime.graph.flush import forbid_replay
from ..runtime.graph.transfer import slices
from . import forms
from .handle import is_ours


def is_sliceable(value: Any) -> bool:
    """pandas' objects take indices for labels, and the slices of a sparse matrix are sparse."""
    return (
        isinstance(getattr(value, "dtype", None), numpy.dtype)
        and hasattr(value, "__getitem__")
        and not type(value).__module__.startswith("granum.")  # slicing records is collective
        and bool(getattr(value, "shape", ()))
        and not isinstance(value, numpy.ndarray)
        and not (hasattr(value, "__pandas_priority__") or hasattr(value, "nnz"))
    )


def unwrapped(value: Any) -> Any:
    """The array inside one of xarray's, if that is in memory."""
    if not hasattr(type(value), "dims"):
        return value
    held = getattr(getattr(value, "variable", value), "_data", None)
    return held if is_ours(held) or isinstance(held, numpy.ndarray) else value


def without_mask(values: Any) -> Any:
    """netCDF4 gives masked arrays even where nothing is missing."""
    if not forms.is_masked_array(values):
        return values
    if numpy.ma.is_masked(values):
        raise TypeError(
            "Granum has no masked arrays, and this one has gaps: pass `a.filled(value)`, and `a.mask` separately; "
            "`granum.open_dataset` reads a file's gaps as NaN"
        )
    return values.data


def _chunk_shape(source: Any) -> Shape | None:
    chunk: Any = None
    if hasattr(source, "encoding"):  # xarray
        chunk = [source.encoding.get("preferred_chunks", {}).get(name, 1) for name in source.dims]
    else:
        with suppress(NotImplementedError):  # Zarr's answer for chunks of several sizes
            chunk = source.chunking() if hasattr(source, "chunking") else getattr(source, "chunks", None)
    regular = isinstance(chunk, list | tuple) and all(isinstance(size, int) and size > 0 for size in chunk)
    return tuple(chunk) if regular and len(chunk) == len(source.shape) else None


def check_file_behind(source: Any) -> None:
    """For a variable of xarray or netCDF4, whose library would read zeros past the end of a truncated file."""
    path = source.encoding.get("source") if hasattr(source, "encoding") else None
    if hasattr(source, "set_auto_scale") and source.group().data_model.startswith("NETCDF3"):
        source.group().sync()  # the program may be writing it
        path = source.group().filepath()
    if isinstance(path, str) and os.path.isfile(path):
        classic_netcdf.check_length(path)


def _selection(source: Any) -> str:
    """Of an array of xarray: the indices that it is yet to apply to a file, or a checksum of what it holds."""
    held: Any = getattr(getattr(source, "variable", source), "_data", None)
    keys: list[Any] = []
    while hasattr(held, "array"):
        keys += getattr(getattr(held, "key", None), "tuple", ())
        held = held.array
    return f"{keys} ({checksum([keys, held]):x})"


def _name(source: Any) -> str:
    """Where the elements are stored, as far as the library tells."""
    if hasattr(source, "encoding"):  # xarray
        return f"{source.encoding.get('source')}, {getattr(source, 'name', '')}{_selection(source)}"
    if hasattr(source, "set_auto_scale"):  # netCDF4
        return f"{source.group().filepath()}, {source.group().path} {source.name}"
    if hasattr(getattr(source, "file", None), "filename"):  # h5py
        return f"{source.file.filename}, {source.name}"
    return str(getattr(source, "store_path", ""))  # Zarr


def require_same(source: Any, fetch: Callable[[tuple[slice, ...]], Any], itemsize: int) -> None:
    """Collective."""
    pieces = (fetch(slices(slab)) for slab in storage.slabs(tuple(source.shape), itemsize))
    storage.require_same_source(_name(source), pieces)


def require_same_map(values: NDArray[Any]) -> None:
    """Of a large mapped file the ranks compare only a sample, so they must mean the same part of the same file."""
    if context().ranks > 1 and (whole := mapped_file(values)) is not None:
        forbid_replay("read a mapped file")
        start = whole.offset + values.ctypes.data - whole.ctypes.data
        pieces = (values[slices(slab)].copy() for slab in storage.slabs(values.shape, values.itemsize))
        storage.require_same_source(f"{whole.filename} at {start}, by steps of {values.strides}", pieces)


def read(
    source: Any,
    dtype: DType | None = None,
    layout: Layout | None = None,
    guard: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Base:
    """Each rank slices out its own part, under `guard`. Collective, and an error on any rank is raised on all."""

    def fetch(index: tuple[slice, ...]) -> NDArray[Any]:
        with guard():
            values = numpy.asanyarray(source[index])
        return numpy.asarray(without_mask(values))

    with context().job.together("looking at a source"):
        check_file_behind(source)
        shape, chunk = forms.as_shape(source.shape), _chunk_shape(source)
        if dtype is None:
            # netCDF4 declares the dtype in the file, but gives unpacked values.
            given = fetch((slice(0, 0),) * len(shape)).dtype if hasattr(source, "set_auto_scale") else source.dtype
            dtype = forms.dtype_of_values(given)
    if (layout or context().default_layout(shape)) is not REPLICATED:
        require_same(source, fetch, dtype.itemsize)
    return chunks.read(fetch, shape, dtype, chunk, layout)
