"""Shards to and from one file, by collective MPI-IO."""

import errno
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from mpi4py import MPI
from numpy.typing import NDArray

from ...kernels.body import contiguous_strides
from ...kernels.build.crew import crew
from ...kernels.operations import DType
from ...kernels.settings import settings
from ..geometry.layouts import Box
from ..geometry.views import Shape
from ..job.ranks import Job

_ERRNOS = {MPI.ERR_NO_SPACE: errno.ENOSPC, MPI.ERR_QUOTA: errno.EDQUOT, MPI.ERR_ACCESS: errno.EACCES}


class Region(NamedTuple):
    """An array that lies in a file in row-major order."""

    path: Path
    offset: int
    shape: Shape
    stored: DType


def look_again(path: str | os.PathLike[str]) -> None:
    """Before a rank uses what another has just made.

    For up to a minute NFS remembers what a name stood for, or that it was not found. Opening its folder ends that.
    """
    for folder in reversed(Path(path).absolute().parents):
        with suppress(OSError):
            os.close(os.open(folder, os.O_RDONLY))


@contextmanager
def _as_os_error(job: Job, path: Path) -> Iterator[None]:
    with job.together("using a file"):
        try:
            yield
        except MPI.Exception as error:
            number = _ERRNOS.get(error.Get_error_class(), errno.EIO)
            detail = error.Get_error_string().strip().splitlines()[-1]
            raise OSError(number, f"{os.strerror(number)} ({detail})", str(path)) from None


@contextmanager
def _opened(job: Job, path: Path, mode: int) -> Iterator[MPI.File]:
    """Collective. ROMIO takes what precedes a colon for the name of a driver, so such a path gets an alias."""
    name = path
    with ExitStack() as cleaning:
        with job.together("naming a file"):
            look_again(path)
            if ":" in str(path) and MPI.get_vendor()[0] != "Open MPI":
                (name := crew.folder() / secrets.token_hex(8)).symlink_to(path.absolute())
                cleaning.callback(name.unlink)
        hints = MPI.Info.Create(settings().io_hints)
        cleaning.callback(hints.Free)
        with _as_os_error(job, path):
            file = MPI.File.Open(job.comm, str(name), mode, hints)
        try:
            yield file
        finally:
            with _as_os_error(job, path):
                file.Close()


def create(job: Job, path: Path) -> None:
    """Collective: make an empty file. Hints for striping count only if it is MPI that makes it."""
    with _opened(job, path, MPI.MODE_CREATE | MPI.MODE_WRONLY):
        pass


def _file_type(shape: Shape, box: Box, itemsize: int) -> tuple[int, MPI.Datatype]:
    """Where a box starts in a row-major file, and which bytes it has from there. Subarray types count in 32 bits."""
    strides = [stride * itemsize for stride in contiguous_strides(shape)]
    run, kind = itemsize, None
    for span, stride in zip(box[::-1], strides[::-1]):
        if kind is None and stride == run:
            run *= len(span)
        elif len(span) > 1:
            inner = kind or MPI.BYTE.Create_contiguous(run)
            kind = inner.Create_hvector(len(span), 1, stride)
            inner.Free()
    start = sum(span.start * stride for span, stride in zip(box, strides))
    return start, (kind or MPI.BYTE.Create_contiguous(run)).Commit()


def _transfer(
    job: Job,
    region: Region,
    boxes: Sequence[Box],
    take: Callable[[Box], NDArray[Any]] | None,
    put: Callable[[Box, NDArray[Any]], None] | None,
) -> None:
    """A box from each rank at a time."""
    (path, offset, shape, stored), writing = region, take is not None
    rounds = max(job.meet(f"{'writing' if writing else 'reading'} {shape} {stored}", len(boxes)))
    if not rounds:
        return
    with _opened(job, path, MPI.MODE_RDWR if writing else MPI.MODE_RDONLY) as file:
        for number in range(rounds):
            values, start, kind, status = numpy.empty(0, stored), 0, MPI.BYTE, MPI.Status()
            if mine := number < len(boxes):
                box = boxes[number]
                start, kind = _file_type(shape, box, stored.itemsize)
                values = numpy.ascontiguousarray(take(box)) if take else numpy.empty(tuple(map(len, box)), stored)
            with _as_os_error(job, path):
                file.Set_view(offset + start, MPI.BYTE, kind)
                (file.Write_all if writing else file.Read_all)([values.reshape(-1).view("u1"), MPI.BYTE], status)
                if mine and status.Get_count() != values.nbytes:
                    raise OSError(errno.EIO, f"Only a part could be {'written' if writing else 'read'}", str(path))
            if mine:
                kind.Free()
                if put:
                    put(box, values)
            if writing and job.size > 1 and number + 1 < rounds:
                # MPI may read the holes of the next round and write them back, so it must see what this one wrote.
                for _ in range(2):  # the standard's way: a sync, a barrier and a sync
                    with _as_os_error(job, path):
                        file.Sync()


def read_boxes(job: Job, region: Region, boxes: Sequence[Box], put: Callable[[Box, NDArray[Any]], None]) -> None:
    """Collective: hand the elements of this rank's boxes to `put`."""
    _transfer(job, region, boxes, None, put)


def write_boxes(job: Job, region: Region, boxes: Sequence[Box], take: Callable[[Box], NDArray[Any]]) -> None:
    """Collective: store what `take` gives for this rank's boxes."""
    _transfer(job, region, boxes, take, None)
