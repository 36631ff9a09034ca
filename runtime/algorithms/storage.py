"""What all file formats need. Where ranks act together here, an error on any of them is raised on all."""

import errno
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path
from typing import TypeVar, cast

from ...comms.geometry.layouts import REPLICATED, Box
from ...comms.geometry.views import Shape, View, whole
from ...comms.job.lockstep import checksum
from ...comms.transport.files import look_again
from ..context import context
from ..graph import record
from ..graph.bases import Base

Value = TypeVar("Value")

SLAB_BYTES = 16 << 20  # the most that a rank has in transit
NAME = (str, bytes, os.PathLike)
Name = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def slabs(shape: Shape, itemsize: int, whole_rows: bool = False) -> Iterator[Box]:
    """Boxes that follow each other in row-major order."""
    most = max(SLAB_BYTES // max(itemsize, 1), prod(shape[1:]) if whole_rows else 1)
    if not shape:
        yield ()
    elif all(shape) and itemsize:
        axis = next(k for k in range(len(shape)) if prod(shape[k + 1 :]) <= most)
        step, rest = most // prod(shape[axis + 1 :]), tuple(map(range, shape[axis + 1 :]))
        for *leading, start in itertools.product(*map(range, shape[:axis]), range(0, shape[axis], step)):
            yield (*(range(k, k + 1) for k in leading), range(start, min(start + step, shape[axis])), *rest)


def slabs_of(box: Box | None, itemsize: int) -> list[Box]:
    """The same for a box of a larger array."""
    if box is None:
        return []
    return [
        tuple(own[part.start : part.stop] for own, part in zip(box, slab))
        for slab in slabs(tuple(map(len, box)), itemsize)
    ]


def computed(base: Base, view: View) -> tuple[Base, View]:
    """The same elements, of which each rank holds a box. Sliding windows reach into other ranks, so they are copied."""
    record.compute(base)
    if view.tangled and base.layout is not REPLICATED:
        base, view = record.copy(base, view), whole(view.shape)
        record.compute(base)
    return base, view


def reserve(path: Path, offset: int, nbytes: int) -> None:
    """Make room at `offset` of a file that exists, and see that every rank may write to it."""
    job = context().job
    with job.together(f"making room for {nbytes} bytes"):
        if job.rank == 0 and shutil.disk_usage(path).free < nbytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        if job.rank == 0 and path.stat().st_size < offset + nbytes:
            os.truncate(path, offset + nbytes)
        look_again(path)
        path.open("r+b").close()


def from_first(value: Value) -> Value:
    """Rank 0's small Python value, on every rank."""
    job = context().job
    return cast(Value, job.share(None if job.rank else value, "a value of the first rank")[0])


def are_same(subject: str, text: str) -> bool:
    """Whether all ranks give the same text."""
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).digest()
    return len(set(context().job.meet(subject, int.from_bytes(digest[:7])))) == 1


def require_same(subject: str, text: str) -> None:
    if not are_same(subject, text):
        raise ValueError(
            f"{subject} differs between the ranks, and only that of rank 0 would be kept: make it the same on all, "
            "or join the ranks' parts with granum.from_local"
        )


def require_same_source(name: str, content: Iterable[object]) -> None:
    """Before each rank reads its part of one array. If the ranks name different sources, each reads its `content`
    through, and those must be equal, as copies in the nodes' own folders are."""
    if are_same("a source", name):
        return
    digest = 0
    with context().job.together("comparing sources"):
        for piece in content:
            digest = checksum(piece, digest)
    if not are_same("the content of a source", str(digest)):
        first, odd, *_ = dict.fromkeys(context().job.share(name, "a source"))
        raise ValueError(
            f"the ranks read one array together, but from both {first} and {odd}, which differ: "
            "to join each rank's own data, read it with NumPy and use granum.from_local"
        )


def common_path(file: Name) -> Path:
    """The absolute path of something that all ranks are about to write. Only rank 0 looks it up."""
    job, name = context().job, os.fsdecode(file)
    if not are_same("a path", name):
        first, odd, *_ = dict.fromkeys(job.share(name, "a path"))
        raise ValueError(f"all ranks write one file together, but they name both {first!r} and {odd!r}")
    return Path(from_first(name if job.rank else os.path.realpath(name)))


def to_read(file: Name) -> str:
    """The name of something to be read, which another rank may just have written. Not collective."""
    look_again(name := os.fsdecode(file))
    return name


def patch(path: Path, pieces: Iterable[tuple[int, bytes]]) -> None:
    """Write each piece at its offset, in this order. No kill tears a piece that lies within 512 aligned bytes."""
    with path.open("r+b") as stream:
        for offset, data in pieces:
            stream.seek(offset)
            stream.write(data)
            stream.flush()


def persist(path: Path, data_only: bool = False) -> None:
    """Without a file's times and mode, a change in place needs no turn at the file system's journal."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        (os.fdatasync if data_only else os.fsync)(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL or not path.is_dir():  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
