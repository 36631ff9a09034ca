"""Files of bare elements, with no header, as Fortran and C programs write them."""

import operator
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core.layouts import Split, chosen_layout
from .._numpy.records.array import Column
from .._numpy.records.making import from_host
from ..runtime.algorithms import drafts, storage
from ..runtime.context import context
from . import direct
from .sequence import Slabs, require_alike, write_in_sequence


def fromfile(
    file: Any, dtype: DTypeLike = float, count: int = -1, sep: str = "", offset: int = 0, *, split: Split = None
) -> Any:
    """A vector of the elements that start `offset` bytes into a file, each rank reading its own part.

    `dtype` describes the file, and the result has the machine's byte order. As in NumPy, `count` is the most that is
    read. Every rank reads all of an open file, and of a text with the separator `sep`.
    """
    stored, job, count = numpy.dtype(dtype), context().job, operator.index(count)
    if stored.hasobject or not stored.itemsize:
        raise ValueError(f"Cannot read elements of {stored} from a file")
    file = storage.to_read(file) if isinstance(file, storage.NAME) else file
    if sep or not isinstance(file, str):
        with job.together("reading a file through"):
            values = numpy.fromfile(file, stored, count, sep, offset)
        job.meet(f"{len(values)} elements")
        return from_host(values, chosen_layout(split, values.shape))
    path = Path(file).absolute()
    with job.together("opening a file"), path.open("rb") as stream:
        length = os.fstat(stream.fileno()).st_size
        if not 0 <= operator.index(offset) <= length:
            raise ValueError(f"the offset {offset} is outside {path}, which has {length} bytes")
    held = (length - offset) // stored.itemsize
    shape = (held if count < 0 else min(count, held), *stored.shape)
    job.meet(f"{shape[0]} elements")
    return direct.read(path, offset, shape, stored.base, chosen_layout(split, shape))


def tofile(array: Column, file: Any, sep: str, format: str) -> None:
    if not sep and array.dtype.hasobject:
        raise OSError("cannot write object arrays to a file in binary mode")
    if not sep and isinstance(file, storage.NAME):
        require_alike([array[...]])
        with drafts.replacing(file) as draft:
            return direct.write(draft, 0, array[...])

    def write(target: Any, slabs: list[Slabs]) -> None:
        stream: Any
        with target.open("wb") if isinstance(target, Path) else nullcontext(target) as stream:
            between = sep if hasattr(stream, "encoding") else sep.encode()
            for number, slab in enumerate(slabs[0]):
                if sep:
                    stream.write(between * (number > 0))
                    slab.tofile(stream, sep, format)
                else:
                    stream.write(slab.tobytes())

    write_in_sequence(file, [array[...]], write)
