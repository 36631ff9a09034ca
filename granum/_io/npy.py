"""The format of one .npy file, be it a member of an archive."""

import io
import os
import pickle
import struct
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy
from numpy.lib import format as npy

from .._core.forms import as_shape
from .._core.layouts import Split, chosen_layout
from .._numpy.records.array import Column, Records
from .._numpy.records.fields import is_records
from .._numpy.records.making import from_host
from .._numpy.records.parts import Receiver
from ..comms.geometry.layouts import Layout, seen_through
from ..comms.geometry.views import Shape, permute, whole
from ..kernels.operations import DType
from ..runtime.algorithms import storage
from ..runtime.context import context
from . import direct
from .damage import as_value_error
from .sequence import Slabs, as_saved

MAGIC = npy.MAGIC_PREFIX
_HEADER_LENGTH = struct.Struct("<I")  # from version 2 on


class Options(NamedTuple):
    """The arguments of `load` that bear on an array."""

    split: Split
    allow_pickle: bool
    for_pickle: dict[str, Any]
    max_header_size: int


class Place(NamedTuple):
    """Where MPI-IO, which opens files by name, finds the bytes of an open stream."""

    path: Path
    identity: tuple[int, ...]
    start: int = 0

    def holds(self) -> bool:
        """Whether the name still stands for the file as it was opened, on all ranks."""
        try:
            same = identity(self.path.stat()) == self.identity
        except OSError:
            same = False
        return all(context().job.meet("looking for a change of a file", same))


def identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


class _Header(NamedTuple):
    shape: Shape  # as stored: reversed in Fortran order
    transposed: bool
    stored: DType


def _as_version_2(stream: IO[bytes]) -> IO[bytes]:
    """Version 3 differs only in being UTF-8, and NumPy has no public reader for it. A header may hold escapes."""
    (length,) = _HEADER_LENGTH.unpack(stream.read(_HEADER_LENGTH.size))
    text = stream.read(length).decode().encode("latin-1", "backslashreplace")
    return io.BytesIO(_HEADER_LENGTH.pack(len(text)) + text)


def _read_header(stream: IO[bytes], name: object, length: int | None, options: Options) -> _Header:
    with as_value_error(f"{name} is not a .npy file"):
        if (version := npy.read_magic(stream)) not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"its version {version} is not known")
        reader = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        limit = 2**32 if options.allow_pickle else options.max_header_size
        shape, transposed, stored = reader(_as_version_2(stream) if version == (3, 0) else stream, limit)
        shape = as_shape(shape)
    missing = 0 if length is None or stored.hasobject else stream.tell() + prod(shape) * stored.itemsize - length
    if missing > 0:
        raise ValueError(f"{name} is truncated: an array of {stored} with the shape {shape} needs {missing} more bytes")
    return _Header(shape[::-1] if transposed else shape, transposed, stored)


def unpickled(stream: IO[bytes], name: object, options: Options) -> Any:
    if not options.allow_pickle:
        raise ValueError(
            f"{name} holds pickled objects, which can run any code: if you trust it, set allow_pickle=True"
        )
    with context().job.together("unpickling"), as_value_error(f"{name} cannot be unpickled", keep=(UnicodeError,)):
        return pickle.load(stream, **options.for_pickle)


def read(stream: IO[bytes], name: object, length: int | None, place: Place | None, options: Options) -> Column:
    """With a `place`, each rank reads its part directly. Otherwise each reads through the stream."""
    with context().job.together("reading a header"):
        shape, transposed, stored = header = _read_header(stream, name, length, options)
    layout = chosen_layout(options.split, shape[::-1] if transposed else shape)
    if stored.hasobject:
        values = unpickled(stream, name, options)
        return from_host(values, layout) if is_records(stored) else values
    if transposed and layout is not None:
        layout = seen_through(layout, permute(whole(shape[::-1]), tuple(range(len(shape)))[::-1]))
    array = None
    if place is not None and place.holds():
        array = direct.read(place.path, place.start + stream.tell(), shape, stored, layout)
    if array is None or place is None or not place.holds():
        array = _read_through(stream, name, header, layout)
    return array.T if transposed else array


def _read_through(stream: IO[bytes], name: object, header: _Header, layout: Layout | None) -> Column:
    shape, _, stored = header
    receiver = Receiver(shape, stored, layout)
    with context().job.together(f"reading {shape} {stored}"):
        for slab in storage.slabs(shape, stored.itemsize):
            with as_value_error(f"{name} is damaged"):
                data = stream.read(nbytes := prod(map(len, slab)) * stored.itemsize)
            if len(data) < nbytes:
                raise ValueError(f"{name} is truncated: it ends inside an array of the shape {shape}")
            receiver.put(slab, numpy.frombuffer(data, stored).reshape([len(span) for span in slab]))
    return receiver.array


class _Escaped(list[Any]):
    """A description of fields whose names fit into any version of the header."""

    def __repr__(self) -> str:
        return ascii(list(self))


class Content(NamedTuple):
    """A file's bytes: `start`, and then the elements of `array`."""

    start: bytes
    array: Column

    def write(self, stream: IO[bytes], slabs: Slabs) -> None:
        stream.write(self.start)
        for slab in slabs:
            stream.write(slab.tobytes())


def content(value: Any, allow_pickle: bool) -> Content:
    """Collective. Every rank pickles objects, since Granum arrays may be among them."""
    array, stream = as_saved(value), io.BytesIO()
    if array.dtype.hasobject:
        npy.write_array(stream, array.to_numpy() if isinstance(array, Records) else array, allow_pickle=allow_pickle)
        return Content(stream.getvalue(), numpy.empty(0))
    described = npy.dtype_to_descr(array.dtype)
    descr = _Escaped(described) if isinstance(described, list) else described
    npy.write_array_header_1_0(stream, {"descr": descr, "fortran_order": False, "shape": array.shape})
    return Content(stream.getvalue(), array)
