"""NumPy's binary files, .npy and .npz."""

import io
import os
import struct
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from .._core.layouts import Split
from ..runtime.algorithms import drafts, storage
from ..runtime.context import context
from . import direct, npy
from .crc import crc_of
from .damage import as_value_error
from .hdf5 import load_hdf5, save_hdf5
from .raw import fromfile
from .sequence import Slabs, require_alike, write_in_sequence
from .text import genfromtxt, loadtxt, savetxt

__all__ = [
    "load", "save", "savez", "savez_compressed", "loadtxt", "genfromtxt", "savetxt", "load_hdf5", "save_hdf5",
    "fromfile",
]  # fmt: skip

File = storage.Name | IO[bytes]
_ZIP_NAME_LENGTHS = struct.Struct("<26xHH")  # a member's local header, which its name and extras follow


class NpzFile(Mapping[str, Any]):
    """The arrays of a .npz file. Looking one up reads it, and is collective."""

    def __init__(
        self, stream: IO[bytes], name: str, place: npy.Place | None, options: npy.Options, closing: ExitStack
    ) -> None:
        self._stream, self._name, self._place, self._options = stream, name, place, options
        with as_value_error(f"{name} is not a whole .npz file"):
            self._zip = zipfile.ZipFile(stream)
        self._members = {member.filename.removesuffix(".npy"): member for member in self._zip.infolist()}
        self.files = list(self._members)
        self._closing = closing.pop_all()

    def __getitem__(self, key: str) -> Any:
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
                start = self._stream.tell() + sum(lengths)
                stream: Any = self._zip.open(member)
                if not member.filename.endswith(".npy") and not stream.peek(len(npy.MAGIC)).startswith(npy.MAGIC):
                    with stream:
                        return stream.read()
        # Reading through is the way, unless it would cost each rank much more than its part.
        in_parts = (
            member.compress_type == zipfile.ZIP_STORED and state.ranks > 1 and member.file_size > storage.SLAB_BYTES
        )
        with stream:
            place = place._replace(start=start) if place is not None and in_parts else None
            if place is not None and crc_of(self._stream, start, member.file_size) != member.CRC:
                with as_value_error(f"{name} is damaged"):
                    raise zipfile.BadZipFile("its CRC is not the one that was saved")
            array = npy.read(stream, name, member.file_size, place, self._options)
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


def load(
    file: File,
    mmap_mode: str | None = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: str = "ASCII",
    *,
    max_header_size: int = 10_000,
    split: Split = None,
) -> Any:
    """Read a .npy file, each rank its own part; or open a .npz file. `split` names the axes to cut, as in `resplit`.

    Strings, dates and objects are NumPy arrays on every rank. Objects need `allow_pickle`, since they can run any code.
    """
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(f"mmap_mode={mmap_mode!r} is not available: load the array, change it, and save it")
    if encoding not in ("ASCII", "latin1", "bytes"):
        raise ValueError("encoding must be 'ASCII', 'latin1', or 'bytes'")
    options = npy.Options(split, allow_pickle, {"fix_imports": fix_imports, "encoding": encoding}, max_header_size)
    with ExitStack() as closing:
        with context().job.together("opening a file"):
            if isinstance(file, storage.NAME):
                name = storage.to_read(file)
                stream: IO[bytes] = closing.enter_context(open(name, "rb"))
                status = os.fstat(stream.fileno())
                place, length = npy.Place(Path(name).absolute(), npy.identity(status)), status.st_size
            else:
                stream, place, length, name = file, None, None, "the stream"
            if not (magic := stream.read(2)):
                raise EOFError(f"No data left in {name}")
            stream.seek(-len(magic), io.SEEK_CUR)
            archive = NpzFile(stream, name, place, options, closing) if magic == b"PK" else None
        if archive is not None:
            return archive
        if allow_pickle and not npy.MAGIC.startswith(magic):
            return npy.unpickled(stream, f"{name} is not a .npy file, and", options)
        return npy.read(stream, name, length, place, options)


def _with_suffix(file: storage.Name, suffix: str) -> str:
    return os.fsdecode(file).removesuffix(suffix) + suffix


def save(file: File, arr: Any, allow_pickle: bool = True) -> None:
    """Write a .npy file, each rank its own part. An older file is replaced at the end, in one step."""
    content, job = npy.content(arr, allow_pickle), context().job
    if not isinstance(file, storage.NAME):
        return write_in_sequence(file, [content.array], lambda stream, slabs: content.write(stream, slabs[0]))
    require_alike([content.array])
    with drafts.replacing(_with_suffix(file, ".npy")) as draft:
        with job.together("writing a header"):
            if job.rank == 0:
                draft.write_bytes(content.start)
        direct.write(draft, len(content.start), content.array)


def _save_archive(
    file: File, unnamed: Sequence[Any], named: Mapping[str, Any], allow_pickle: bool, compression: int
) -> None:
    numbered = {f"arr_{number}": value for number, value in enumerate(unnamed)}
    if taken := sorted(numbered.keys() & named.keys()):
        raise ValueError(f"Cannot use un-named variables and keyword {taken[0]}")
    contents = {name: npy.content(value, allow_pickle) for name, value in {**named, **numbered}.items()}

    def write(target: Any, streams: list[Slabs]) -> None:
        with zipfile.ZipFile(target, "w", compression) as archive:
            for (name, content), slabs in zip(contents.items(), streams):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    content.write(member, slabs)

    target = _with_suffix(file, ".npz") if isinstance(file, storage.NAME) else file
    write_in_sequence(target, [content.array for content in contents.values()], write)


def savez(file: File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Write a .npz file. The arrays pass through rank 0, a slab at a time."""
    _save_archive(file, args, kwds, allow_pickle, zipfile.ZIP_STORED)


def savez_compressed(file: File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Write a deflated .npz file. The arrays pass through rank 0, a slab at a time."""
    _save_archive(file, args, kwds, allow_pickle, zipfile.ZIP_DEFLATED)
