"""What can be saved, and formats that one rank writes from start to end."""

import hashlib
import io
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy
from numpy.typing import NDArray

from .._core import sources
from .._core.array import ndarray
from .._core.convert import as_array, holds_arrays
from .._core.flat import flatiter
from .._numpy.records import parts
from .._numpy.records.array import Column, Records
from .._numpy.records.fields import is_numeric
from ..comms.geometry.layouts import REPLICATED
from ..runtime.algorithms import drafts, storage
from ..runtime.context import context
from ..runtime.graph.transfer import local_part
from .checksums import host_checksum

Slabs = Iterator[NDArray[Any]]
_SMALL_BYTES = 1 << 17
_OWN, _CONSOLE = 0, 1  # keys of open files; all others are positive too


def as_saved(value: Any) -> Column:
    """Numbers as a Granum array, records as they are, and all else as a NumPy array."""
    if isinstance(value := sources.unwrapped(value), Records):
        return value[...]
    dtype = getattr(value, "dtype", None)
    if (isinstance(dtype, numpy.dtype) and is_numeric(dtype)) or isinstance(value, flatiter) or holds_arrays(value):
        return as_array(value)
    values = numpy.asarray(sources.without_mask(value))
    return as_array(values) if is_numeric(values.dtype) else values


def as_small(array: Column) -> NDArray[Any] | None:
    """The values, if they are too few for a file or a round of MPI-IO of their own, and need not be gathered."""
    if array.size * array.dtype.itemsize > _SMALL_BYTES or not array.dtype.itemsize:
        return None
    if isinstance(array, ndarray):
        return array.to_numpy() if storage.computed(array._base, array._view)[0].layout is REPLICATED else None
    return array if isinstance(array, numpy.ndarray) else None


def require_alike(arrays: Iterable[Column]) -> None:
    """Of what every rank holds whole, one copy goes into a file. So that nothing is lost, all must be the same."""
    state, digests = context(), []
    if state.ranks == 1:
        return
    for _, column in itertools.chain.from_iterable(map(parts.columns, arrays)):
        if isinstance(column, ndarray):
            base, view = storage.computed(column._base, column._view)
            if base.layout is REPLICATED:
                digests.append(host_checksum(state.space.to_host(local_part(base, view)[1])))
        elif not column.dtype.hasobject:
            digests.append(host_checksum(column))
    storage.require_same("an array to be saved", repr(digests))


def funnel(arrays: Sequence[Column], consume: Callable[[list[Slabs]], None] | None, whole_rows: bool = False) -> None:
    """`consume`, on the ranks that have one, reads each array's slabs. An error on any rank is raised on all."""
    job, agreed = context().job, False
    everywhere = any(job.meet("writing in sequence", consume is not None)[1:])

    def pull(array: ndarray) -> Slabs:
        nonlocal agreed
        for box in storage.slabs(array.shape, array.dtype.itemsize, whole_rows):
            agreed = True
            with job.together("a slab"):
                pass  # meets a rank that has failed since the last slab
            values = parts.download(array, box, everywhere)
            agreed = False
            yield values

    streams = [pull(array) for array in arrays]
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


def _key(stream: Any) -> int:
    """A number that is equal on the ranks that have the same file open. Device numbers differ between nodes."""
    try:
        descriptor = stream.fileno()
    except (AttributeError, OSError):
        return _OWN
    if descriptor in (1, 2):
        return _CONSOLE  # the launcher joins all ranks' output
    identity = repr((os.readlink(f"/proc/self/fd/{descriptor}"), os.fstat(descriptor).st_ino))
    return 2 + int.from_bytes(hashlib.sha256(identity.encode()).digest()[:7])


def _is_plain(stream: Any) -> bool:
    """Whether it passes its bytes on as they are. A compressor adds some of its own on every rank."""
    binary = getattr(stream, "buffer", stream)
    return isinstance(getattr(binary, "raw", binary), io.FileIO)


def _write_open(stream: Any, arrays: Sequence[Column], write: Callable[[bool], None]) -> None:
    """Of the ranks that have the same file open, the first writes. The others then go on from where it has ended."""
    job, key = context().job, _OWN
    with job.together("looking at an open file"):
        key = _key(stream) if job.size > 1 else _OWN
    keys = job.meet("an open file", key)
    shared = key != _OWN and keys.count(key) > 1
    if any(other != _OWN and count > 1 for other, count in Counter(keys).items()):
        require_alike(arrays)
    writer, end = keys.index(key) if shared else job.rank, 0
    with job.together("sharing an open file"):
        if shared and key != _CONSOLE and not _is_plain(stream):
            raise ValueError(f"several ranks have the same file open as a {type(stream).__name__}: pass its name")
        if shared:
            stream.flush()
    write(writer == job.rank)
    with job.together("flushing an open file"):
        if shared:
            stream.flush()
            with suppress(OSError):  # a pipe has no position
                end = os.lseek(stream.fileno(), 0, os.SEEK_CUR)
    end = job.meet("the end of an open file", end)[writer]
    if writer != job.rank and key != _CONSOLE and stream.seekable():
        stream.seek(end)


def write_in_sequence(
    file: Any, arrays: Sequence[Column], write: Callable[[Any, list[Slabs]], None], whole_rows: bool = False
) -> None:
    """Each file is written once: a named one by rank 0, and an open one by the first rank that has it."""

    def run(target: Any, here: bool) -> None:
        funnel(arrays, partial(write, target) if here else None, whole_rows)

    if not isinstance(file, storage.NAME):
        return _write_open(file, arrays, partial(run, file))
    require_alike(arrays)
    with drafts.replacing(file) as draft:
        run(draft, context().rank == 0)
