"""NumPy's binary files, .npy and .npz."""

import io
import os
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy
from numpy.lib import format as npy
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_shape, dtype_of_values
from .._core.handle import from_base
from .._core.layouts import Split, chosen_layout
from ..comms.geometry.layouts import Layout, seen_through
from ..comms.geometry.views import Shape, permute, whole
from ..kernels.operations import DType
from ..runtime.algorithms import storage
from ..runtime.context import context
from ..runtime.graph.bases import Base
from .damage import as_value_error
from .hdf5 import load_hdf5, save_hdf5
from .raw import fromfile
from .text import genfromtxt, loadtxt, savetxt, write_in_sequence

__all__ = [
    "load", "save", "savez", "savez_compressed", "loadtxt", "genfromtxt", "savetxt", "load_hdf5", "save_hdf5",
    "fromfile",
]  # fmt: skip

File = storage.Name | IO[bytes]
_HEADER_READERS: dict[tuple[int, int], Callable[..., Any]] = {
    (1, 0): npy.read_array_header_1_0,
    (2, 0): npy.read_array_header_2_0,
    (3, 0): npy.read_array_header_2_0,  # it differs in the names of fields only
}
_ZIP_NAME_LENGTHS = struct.Struct("<26xHH")  # a member's local header, which its name and extras follow


class _Header(NamedTuple):
    shape: Shape  # as stored: reversed in Fortran order
    transposed: bool
    stored: DType
    dtype: DType


class _Place(NamedTuple):
    """Where MPI-IO, which opens files by name, finds the bytes of an open stream."""

    path: Path
    identity: tuple[int, ...]
    start: int = 0

    def holds(self) -> bool:
        """Whether the name still stands for the file as it was opened, on all ranks."""
        try:
            same = _identity(self.path.stat()) == self.identity
        except OSError:
            same = False
        return all(context().job.meet("looking for a change of a file", same))


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


def _read_header(stream: IO[bytes], name: object, length: int | None) -> _Header:
    with as_value_error(f"{name} is not a .npy file"):
        version = npy.read_magic(stream)
        if version not in _HEADER_READERS:
            raise ValueError(f"its version {version} is not known")
        shape, transposed, stored = _HEADER_READERS[version](stream)
        shape = as_shape(shape)
    if stored.hasobject:
        raise ValueError(f"{name} holds pickled objects, which Granum does not load")
    if length is not None and (missing := stream.tell() + prod(shape) * stored.itemsize - length) > 0:
        raise ValueError(f"{name} is truncated: an array of {stored} with the shape {shape} needs {missing} more bytes")
    return _Header(shape[::-1] if transposed else shape, transposed, stored, dtype_of_values(stored))


def _read_array(stream: IO[bytes], name: object, length: int | None, place: _Place | None, split: Split) -> ndarray:
    """With a `place`, each rank reads its part directly. Otherwise each reads through the stream."""
    with context().job.together("reading a header"):
        shape, transposed, stored, dtype = header = _read_header(stream, name, length)
    layout = chosen_layout(split, shape[::-1] if transposed else shape)
    if transposed and layout is not None:
        layout = seen_through(layout, permute(whole(shape[::-1]), tuple(range(len(shape)))[::-1]))
    base = None
    if place is not None and place.holds():
        base = storage.read(place.path, place.start + stream.tell(), shape, stored, dtype, layout)
    if base is None or place is None or not place.holds():
        base = _read_through(stream, name, header, layout)
    return from_base(base).T if transposed else from_base(base)


def _read_through(stream: IO[bytes], name: object, header: _Header, layout: Layout | None) -> Base:
    (shape, _, stored, dtype), job = header, context().job
    base = storage.empty_base(shape, dtype, layout)[0]
    assert base.layout is not None
    own = base.layout.box(shape, job.rank)
    with job.together(f"reading {shape} {stored}"):
        for slab in storage.slabs(shape, stored.itemsize):
            with as_value_error(f"{name} is damaged"):
                data = stream.read(nbytes := prod(map(len, slab)) * stored.itemsize)
            if len(data) < nbytes:
                raise ValueError(f"{name} is truncated: it ends inside an array of the shape {shape}")
            common = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(slab, own or ())]
            if own is not None and all(common):
                values = numpy.frombuffer(data, stored).reshape([len(span) for span in slab])
                context().space.from_host(_within(base.shard(), own, common), _within(values, slab, common))
    return base


def _within(values: Any, box: Sequence[range], part: Sequence[range]) -> Any:
    return values[(*(slice(p.start - b.start, p.stop - b.start) for b, p in zip(box, part)), ...)]


class NpzFile(Mapping[str, ndarray]):
    """The arrays of a .npz file. Looking one up reads it, and is collective."""

    def __init__(self, stream: IO[bytes], name: str, place: _Place | None, split: Split, closing: ExitStack) -> None:
        self._stream, self._name, self._place, self._split = stream, name, place, split
        with as_value_error(f"{name} is not a whole .npz file"):
            self._zip = zipfile.ZipFile(stream)
        self._members = {member.filename.removesuffix(".npy"): member for member in self._zip.infolist()}
        self.files = list(self._members)
        self._closing = closing.pop_all()

    def __getitem__(self, key: str) -> ndarray:
        member = self._members.get(key) or self._members.get(key.removesuffix(".npy"))
        if member is None:
            raise KeyError(f"{key} is not a file in the archive")
        state, name, place = context(), f"{member.filename} in {self._name}", self._place
        with state.job.together(f"opening {key}, {member.CRC}"):
            if self._stream.closed:
                raise ValueError(f"{self._name} has been closed")
            with as_value_error(f"{name} is damaged"):
                if member.header_offset < 0:
                    raise ValueError("it starts before the file does")
                self._stream.seek(member.header_offset)
                lengths = _ZIP_NAME_LENGTHS.unpack(self._stream.read(_ZIP_NAME_LENGTHS.size))
                start, stream = self._stream.tell() + sum(lengths), self._zip.open(member)
        # Reading through checks the CRC, so it is the way unless it would cost each rank much more than its part.
        direct = (
            member.compress_type == zipfile.ZIP_STORED and state.ranks > 1 and member.file_size > storage.SLAB_BYTES
        )
        with stream:
            place = place._replace(start=start) if place is not None and direct else None
            array = _read_array(stream, name, member.file_size, place, self._split)
            with state.job.together("the end of a member"), as_value_error(f"{name} is damaged"):
                while place is None and stream.read(storage.SLAB_BYTES):
                    pass  # the CRC is checked at the end, which a damaged header may leave unread
        return array

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        return f"NpzFile {self._name!r} with keys: {', '.join(self.files)}"

    def close(self) -> None:
        """Close the file. Arrays that have been read stay valid."""
        self._closing.close()

    def __enter__(self) -> "NpzFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_closing"):
            self.close()


def load(file: File, mmap_mode: str | None = None, allow_pickle: bool = False, *, split: Split = None) -> Any:
    """Read a .npy file, each rank its own part; or open a .npz file. Pickled objects are never read.

    `split` names the axes to cut, as in `resplit`.
    """
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(f"mmap_mode={mmap_mode!r} is not available: load the array, change it, and save it")
    with ExitStack() as closing:
        with context().job.together("opening a file"):
            if isinstance(file, storage.NAME):
                name = os.fsdecode(file)
                stream: IO[bytes] = closing.enter_context(open(name, "rb"))
                status = os.fstat(stream.fileno())
                place, length = _Place(Path(name).absolute(), _identity(status)), status.st_size
            else:
                stream, place, length, name = file, None, None, "the stream"
            if not (magic := stream.read(2)):
                raise EOFError(f"No data left in {name}")
            stream.seek(-len(magic), io.SEEK_CUR)
            archive = NpzFile(stream, name, place, split, closing) if magic == b"PK" else None
        return _read_array(stream, name, length, place, split) if archive is None else archive


def _header(array: ndarray) -> bytes:
    stream = io.BytesIO()
    npy.write_array_header_1_0(stream, {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape})
    return stream.getvalue()


def _write_array(stream: IO[bytes], array: ndarray, slabs: Iterator[NDArray[Any]]) -> None:
    stream.write(_header(array))
    for slab in slabs:
        stream.write(slab.tobytes())


def _with_suffix(file: storage.Name, suffix: str) -> str:
    return os.fsdecode(file).removesuffix(suffix) + suffix


def save(file: File, arr: Any, allow_pickle: bool = True) -> None:
    """Write a .npy file, each rank its own part. An older file is replaced at the end, in one step."""
    array, job = as_array(arr), context().job
    if not isinstance(file, storage.NAME):
        return write_in_sequence(file, [array], lambda stream, slabs: _write_array(stream, array, slabs[0]))
    header = _header(array)
    with storage.replacing(_with_suffix(file, ".npy")) as draft:
        with job.together("writing a header"):
            if job.rank == 0:
                draft.write_bytes(header)
        storage.write(draft, len(header), array._base, array._view)


def _save_archive(file: File, unnamed: Sequence[Any], named: Mapping[str, Any], compression: int) -> None:
    numbered = {f"arr_{number}": value for number, value in enumerate(unnamed)}
    if taken := sorted(numbered.keys() & named.keys()):
        raise ValueError(f"Cannot use un-named variables and keyword {taken[0]}")
    arrays = {name: as_array(value) for name, value in {**named, **numbered}.items()}

    def write(target: Any, streams: list[Iterator[NDArray[Any]]]) -> None:
        with zipfile.ZipFile(target, "w", compression) as archive:
            for (name, array), slabs in zip(arrays.items(), streams):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _write_array(member, array, slabs)

    target = _with_suffix(file, ".npz") if isinstance(file, storage.NAME) else file
    write_in_sequence(target, list(arrays.values()), write)


def savez(file: File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Write a .npz file. The arrays pass through rank 0, a slab at a time."""
    _save_archive(file, args, kwds, zipfile.ZIP_STORED)


def savez_compressed(file: File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Write a deflated .npz file. The arrays pass through rank 0, a slab at a time."""
    _save_archive(file, args, kwds, zipfile.ZIP_DEFLATED)
