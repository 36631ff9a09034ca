"""Between bases and files. Everything here is collective, and an error on any rank is raised on all."""

import errno
import itertools
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ...comms.geometry.layouts import REPLICATED, Box, Layout
from ...comms.geometry.views import Shape, View, select, whole
from ...comms.transport.files import create, transfer_pieces
from ...kernels.operations import DType
from ..context import context
from ..graph import record
from ..graph.bases import Base
from ..graph.transfer import download, local_part, slices

SLAB_BYTES = 16 << 20  # the most that a rank has in transit
NAME = (str, bytes, os.PathLike)
Name = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def slabs(shape: Shape, itemsize: int, whole_rows: bool = False) -> Iterator[Box]:
    """Boxes that follow each other in row-major order."""
    most = max(SLAB_BYTES // itemsize, prod(shape[1:]) if whole_rows else 1)
    if not shape:
        yield ()
    elif all(shape):
        axis = next(k for k in range(len(shape)) if prod(shape[k + 1 :]) <= most)
        step, rest = most // prod(shape[axis + 1 :]), tuple(map(range, shape[axis + 1 :]))
        for *leading, start in itertools.product(*map(range, shape[:axis]), range(0, shape[axis], step)):
            yield (*(range(k, k + 1) for k in leading), range(start, min(start + step, shape[axis])), *rest)


def pieces_of(box: Box | None, shard: Any) -> list[tuple[Box, Any]]:
    """A shard in slabs, each with its place in the whole array."""
    if box is None:
        return []
    return [
        (tuple(own[part.start : part.stop] for own, part in zip(box, slab)), shard[slices(slab)] if slab else shard)
        for slab in slabs(shard.shape, shard.dtype.itemsize)
    ]


def empty_base(shape: Shape, dtype: DType, layout: Layout | None = None) -> tuple[Base, list[tuple[Box, Any]]]:
    """A new base, and the pieces of it that this rank has to fill."""
    base = record.new_base(shape, dtype, layout)
    assert base.layout is not None
    return base, pieces_of(base.layout.box(shape, context().rank), base.shard())


def read(path: Path, offset: int, shape: Shape, stored: DType, dtype: DType, layout: Layout | None = None) -> Base:
    """The row-major elements at `offset` of a file that all ranks can open."""
    base, pieces = empty_base(shape, dtype, layout)
    transfer_pieces(context().job, context().space, path, offset, shape, stored, pieces, writing=False)
    return base


def computed(base: Base, view: View) -> tuple[Base, View]:
    """The same elements, of which each rank holds a box. Sliding windows reach into other ranks, so they are copied."""
    record.compute(base)
    if view.tangled and base.layout is not REPLICATED:
        base, view = record.copy(base, view), whole(view.shape)
        record.compute(base)
    return base, view


def write(path: Path, offset: int, base: Base, view: View) -> None:
    """Store a view's elements in row-major order, at `offset` of a file that exists."""
    job, (base, view) = context().job, computed(base, view)
    with job.together(f"writing {view} of array {base.serial}"):
        if job.rank == 0 and shutil.disk_usage(path).free < view.size * base.dtype.itemsize:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        if job.rank == 0 and path.stat().st_size < (end := offset + view.size * base.dtype.itemsize):
            os.truncate(path, end)
        path.open("r+b").close()
    pieces = [] if base.layout is REPLICATED and job.rank else pieces_of(*local_part(base, view))
    transfer_pieces(context().job, context().space, path, offset, view.shape, base.dtype, pieces, writing=True)


def funnel(
    arrays: Sequence[tuple[Base, View]],
    consume: Callable[[list[Iterator[NDArray[Any]]]], None] | None,
    whole_rows: bool = False,
) -> None:
    """For formats that are written in sequence. `consume`, on the ranks that have one, reads each array's slabs."""
    job, agreed = context().job, False
    everywhere = any(job.meet("writing in sequence", consume is not None)[1:])

    def pull(base: Base, view: View) -> Iterator[NDArray[Any]]:
        nonlocal agreed
        for box in slabs(view.shape, base.dtype.itemsize, whole_rows):
            agreed = True
            with job.together("a slab"):
                pass  # meets a rank that has failed since the last slab
            values = download(base, select(view, slices(box)), everywhere)
            agreed = False
            yield values

    streams = [pull(*array) for array in arrays]
    try:
        if consume is not None:
            consume(streams)
        for _ in itertools.chain(*streams):
            pass
    except Exception:
        if agreed:
            raise
        with job.together("a slab"):
            raise
    with job.together("a slab"):
        pass


def common_path(file: Name) -> Path:
    """The absolute path of something that all ranks are about to write."""
    paths = context().job.share(os.fsdecode(file), "a path")
    if odd := next((path for path in paths if path != paths[0]), None):
        raise ValueError(f"all ranks write one file together, but they name both {paths[0]!r} and {odd!r}")
    return Path(os.path.realpath(paths[0]))


def persist(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL or not path.is_dir():  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def _draft_beside(path: Path) -> Path:
    number = context().job.meet("a draft", secrets.randbits(48))[0]
    return path.with_name(f".partial-{number:012x}-{path.name[-48:]}")


@contextmanager
def replacing(file: Name) -> Iterator[Path]:
    """Yields an empty file, which takes the place of `file` once the block has succeeded."""
    job, path = context().job, common_path(file)
    draft = _draft_beside(path)
    try:
        with job.together("starting a file"):
            if job.rank == 0:
                if path.exists():
                    if not (path.is_file() or path.is_dir()):
                        raise OSError(errno.EINVAL, "Only a regular file can be replaced", str(path))
                    path.open("r+b").close()
                draft.touch(exist_ok=False)  # unlike MPI's, its errors are exact
                draft.unlink()
        create(job, draft)
        with job.together("giving a file its mode"):
            if job.rank == 0 and path.exists():
                shutil.copymode(path, draft)
        yield draft
        with job.together("flushing a file"):
            if job.local_rank == 0 or job.rank == 0:
                persist(draft)
        with job.together("finishing a file"):
            if job.rank == 0:
                draft.replace(path)
                persist(path.parent)
    except BaseException as error:
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            error.filename = os.fsdecode(file)
        if job.rank == 0 and draft.exists():
            draft.unlink()
        raise


@contextmanager
def replacing_folder(folder: Name, telltales: Sequence[str]) -> Iterator[Path]:
    """`replacing` for a folder. One that exists must be empty, or hold one of the files `telltales`."""
    job, path = context().job, common_path(folder)
    draft = _draft_beside(path)
    aside = draft.with_name(draft.name.replace(".partial", ".replaced", 1))
    try:
        with job.together("starting a folder"):
            if job.rank == 0:
                if path.exists() and (names := os.listdir(path)) and not set(telltales) & set(names):
                    raise FileExistsError(errno.EEXIST, "A folder with other content is not replaced", str(path))
                draft.mkdir()
        yield draft
        with job.together("finishing a folder"):
            if job.rank == 0:
                persist(draft)
                if path.exists():
                    shutil.copymode(path, draft)
                    path.rename(aside)
                draft.rename(path)
                persist(path.parent)
                shutil.rmtree(aside, ignore_errors=True)
    except BaseException as error:
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            error.filename = os.fsdecode(folder)
        if job.rank == 0:
            if aside.exists() and not path.exists():
                aside.rename(path)
            shutil.rmtree(draft, ignore_errors=True)
        raise
