"""A series as a Zarr group. Chunks are plain bytes, and the group's copy of its members' metadata commits a frame."""

import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from ..._core.array import ndarray
from ..._core.namespace import public
from ..._numpy.records.array import Column
from ...comms.geometry.layouts import Box
from ...comms.geometry.views import Shape
from ...comms.transport.files import look_again
from ...runtime.algorithms import chunks as chunked
from ...runtime.algorithms import drafts, storage
from ...runtime.context import context
from .. import stores
from ..libraries import library
from .contents import ATTRIBUTE, TIME, Contents, Variable
from .store import Store, Values, staged

_METADATA = "zarr.json"
_SHARED_CHUNK_BYTES, _MOST_FRAMES_A_CHUNK = 1 << 16, 1024  # small frames share a chunk, so that files stay few
_FLUSHERS = 4  # threads; flushes that come together share the file system's commits
_CHUNK = re.compile(r"c\.(?P<first>\d+)(\.\d+)*")
_COUNTED = re.compile(rb'\{"shape": \[[ \d]{20}[,\]]')


def _counted(frames: int) -> bytes:
    """The start of a field's metadata. Its width is fixed, since a change in place costs far less than a new file."""
    return b'{"shape": [%20d' % frames


def _replace(file: Path, data: bytes) -> None:
    storage.persist(draft := staged(file, data))
    draft.replace(file)
    storage.persist(file.parent)


def _metadata(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / _METADATA).read_bytes()))


def _members(root: dict[str, Any]) -> dict[str, Any]:
    return dict(root["consolidated_metadata"]["metadata"])


def is_series(folder: Path) -> bool:
    root = _metadata(folder) if (folder / _METADATA).is_file() else {}
    return ATTRIBUTE in root.get("attributes", {}) and bool(root.get("consolidated_metadata"))


def _chunk_file(folder: Path, index: Iterable[int]) -> Path:
    return folder / ".".join(["c", *map(str, index)])


def _write_box(
    folder: Path, chunk: Shape, frame: Shape, flush: Callable[[Path], object], box: Box, values: NDArray[Any]
) -> None:
    """`frame` has the number of the frame, or nothing for a constant. The box parts only between chunks."""
    depth, own = prod(chunk[: len(frame)]), chunk[len(frame) :]
    for index in itertools.product(*chunked.covering(box, own)):
        starts = [k * size - span.start for k, size, span in zip(index, own, box)]
        within: Any = (*(slice(start, start + size) for start, size in zip(starts, own)), ...)
        part = values[within]
        if part.shape != own:
            part = numpy.pad(part, [(0, size - extent) for size, extent in zip(own, part.shape)])
        file, place = _chunk_file(folder, (*(number // depth for number in frame), *index)), sum(frame) % depth
        with file.open("r+b" if place else "wb") as stream:
            stream.seek(place * part.nbytes)
            stream.write(numpy.ascontiguousarray(part).reshape(-1).view("u1").data)
            if not place:
                stream.write(bytes((depth - 1) * part.nbytes))
        flush(file)
        if not (place or box):
            flush(folder)  # for an array that is left until all ranks have made their files


def _fitting(variable: Variable, array: Any) -> Shape:
    if variable.nbytes <= _SHARED_CHUNK_BYTES:
        return variable.shape
    return chunked.fitting(array._base, array._view)


class ZarrStore(Store):
    LIBRARY = "zarr"

    def __init__(self, path: Path, contents: Contents) -> None:
        super().__init__(path, contents)
        self._chunks: dict[str, Shape] = {}
        self._staged, self._flusher = Path(), ThreadPoolExecutor(_FLUSHERS, "granum-flush")

    @staticmethod
    def description(path: Path) -> str | None:
        return str(_metadata(path)["attributes"][ATTRIBUTE]) if is_series(path) else None

    def _lay_out(self, folder: Path) -> None:
        zarr, fields = library("zarr"), self.contents.fields
        group = zarr.create_group(str(folder), zarr_format=3, attributes={ATTRIBUTE: self.contents.to_json()})
        for variable in (*self.contents.constants, *fields):
            timed = variable in fields
            group.create_array(
                variable.name,
                shape=(0,) * timed + variable.shape,
                dtype=variable.dtype,
                chunks=self._chunks[variable.name],
                dimension_names=(TIME,) * timed + variable.dims,
                compressors=None,
                chunk_key_encoding={"name": "default", "separator": "."},
            )
        zarr.consolidate_metadata(str(folder))
        for file in (*folder.rglob("*"), folder):
            storage.persist(file)

    def create(self, constants: Values, frame: Values) -> None:
        job = context().job
        self._chunks = {known.name: _fitting(known, constants[known.name]) for known in self.contents.constants}
        for field in self.contents.fields:
            depth = min(max(_SHARED_CHUNK_BYTES // field.nbytes, 1), _MOST_FRAMES_A_CHUNK)
            self._chunks[field.name] = (depth, *_fitting(field, frame[field.name]))
        with drafts.replacing_in_folder(self.path) as draft:
            with job.together("laying out a store"), stores.quietly():
                if job.rank == 0:
                    self._lay_out(draft.new)
            self._write(draft.new, (), constants, lambda: ())
            with job.together("finishing a store"):
                if job.rank == 0:
                    draft.commit_as_new()

    def constant(self, name: str) -> Column:
        stored: Column = public.load_zarr(self.path, name)
        return stored

    def times(self) -> list[float]:
        members = _members(_metadata(self.path))
        for field in self.contents.fields:
            member = members[field.name]
            plain = [codec["name"] for codec in member["codecs"]] == ["bytes"]
            flat = member["chunk_key_encoding"] == {"name": "default", "configuration": {"separator": "."}}
            if not (plain and flat and (member["shape"][1:], member["data_type"]) == (list(field.shape), field.dtype)):
                raise ValueError(f"another program has changed the layout of {field.name!r}")
        return list(library("zarr").open_group(str(self.path), mode="r")[TIME][...].tolist())

    def count(self) -> int:
        return int(_members(_metadata(self.path))[TIME]["shape"][0])

    def _stored_chunks(self) -> dict[str, Shape]:
        members = _members(_metadata(self.path))
        return {
            f.name: tuple(members[f.name]["chunk_grid"]["configuration"]["chunk_shape"]) for f in self.contents.fields
        }

    def _stage(self, frames: int) -> list[Path]:
        """The group's metadata for so many frames. A field's own first gets the form that `_set_counts` needs."""
        root = _metadata(self.path)
        for field in self.contents.fields:
            file, member = self.path / field.name / _METADATA, _metadata(self.path / field.name)
            if not _COUNTED.match(file.read_bytes()):
                count, *shape = member["shape"]
                rest = json.dumps({"shape": [0, *shape]} | {key: member[key] for key in member if key != "shape"})
                _replace(file, _counted(count) + rest.removeprefix('{"shape": [0').encode())
            member["shape"][0] = frames
            root["consolidated_metadata"]["metadata"][field.name] = member
        self._staged = staged(self.path / _METADATA, json.dumps(root).encode())
        return [self._staged]

    def _set_counts(self, frames: int) -> list[Path]:
        files = [self.path / field.name / _METADATA for field in self.contents.fields]
        for file in files:
            storage.patch(file, [(0, _counted(frames))])
        return files

    def _drop_chunks(self) -> None:
        """Those that no metadata counts."""
        frames = self.count()
        for name, chunk in self._stored_chunks().items():
            counted = max(frames, _metadata(self.path / name)["shape"][0])
            for match in filter(None, map(_CHUNK.fullmatch, os.listdir(self.path / name))):
                if int(match["first"]) * chunk[0] >= counted:
                    os.unlink(self.path / name / match.string)

    def cut(self, times: Sequence[float]) -> None:
        self._drop_chunks()  # first, since the rest needs room
        self._stage(len(times))
        storage.persist(self._staged)
        self._staged.replace(self.path / _METADATA)
        for file in (self.path, *self._set_counts(len(times))):
            storage.persist(file)
        self._drop_chunks()

    def _write(self, folder: Path, frame: Shape, arrays: Values, stage: Callable[[], Sequence[Path]]) -> None:
        """Threads flush each file to disk while the next ones are written. Rank 0 also stages metadata."""
        job, flushes = context().job, []

        def flush(file: Path) -> None:
            flushes.append(self._flusher.submit(storage.persist, file, data_only=True))

        sharded = {name: array for name, array in arrays.items() if isinstance(array, ndarray)}
        try:
            with job.together("writing small values"):
                for name in arrays:
                    look_again(folder / name / _METADATA)
                    if job.rank == 0 and name not in sharded:
                        _write_box(folder / name, self._chunks[name], frame, flush, (), arrays[name])
                for draft in stage() if job.rank == 0 else ():
                    flush(draft)
            for name, array in sharded.items():
                store = partial(_write_box, folder / name, chunk := self._chunks[name], frame, flush)
                chunked.write(store, array._base, array._view, chunk[len(frame) :])
            with job.together("flushing a store"):
                for name in sharded if job.rank == 0 else ():
                    flush(folder / name)
                for started in flushes:
                    started.result()
        finally:
            wait(flushes)

    def write(self, number: int, time: float, frame: Values) -> None:
        job = context().job
        if not self._chunks:
            with job.together("reading the chunks of a series"):
                chunks = self._stored_chunks() if job.rank == 0 else {}
            self._chunks = storage.from_first(chunks)
        self._write(self.path, (number,), frame, partial(self._stage, number + 1))

    def commit(self, number: int) -> None:
        changed = self._set_counts(number + 1)
        self._staged.replace(self.path / _METADATA)
        list(self._flusher.map(partial(storage.persist, data_only=True), (self.path, *changed)))

    def close(self) -> None:
        self._flusher.shutdown()
