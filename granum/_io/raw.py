"""Files of bare elements, with no header, as Fortran and C programs write them."""

import operator
import os
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import DTypeLike, NDArray

from .._core.array import ndarray
from .._core.forms import dtype_of_values
from .._core.handle import from_base
from .._core.layouts import Split, chosen_layout
from .._numpy.creation import asarray
from ..runtime.algorithms import storage
from ..runtime.context import context
from .text import write_in_sequence


def fromfile(
    file: Any, dtype: DTypeLike = float, count: int = -1, sep: str = "", offset: int = 0, *, split: Split = None
) -> ndarray:
    """A vector of the elements that start `offset` bytes into a file, each rank reading its own part.

    `dtype` describes the file, and the result has the machine's byte order. A file with fewer than `count` elements is
    a ValueError. Every rank reads all of an open file, and of a text with the separator `sep`.
    """
    stored, job = numpy.dtype(dtype), context().job
    native, count = dtype_of_values(stored), operator.index(count)
    if sep or not isinstance(file, storage.NAME):
        with job.together("reading a file through"):
            values = numpy.fromfile(file, stored, count, sep, offset)
            _check_count(file, len(values), count, stored)
        job.meet(f"{len(values)} elements")
        return asarray(values, split=split)
    path = Path(os.fsdecode(file)).absolute()
    with job.together("opening a file"), path.open("rb") as stream:
        length = os.fstat(stream.fileno()).st_size
        if not 0 <= operator.index(offset) <= length:
            raise ValueError(f"the offset {offset} is outside {path}, which has {length} bytes")
        held = (length - offset) // stored.itemsize
        _check_count(path, held, count, stored)
    shape = (held if count < 0 else count,)
    job.meet(f"{shape[0]} elements")
    return from_base(storage.read(path, offset, shape, stored, native, chosen_layout(split, shape)))


def _check_count(file: object, held: int, count: int, stored: numpy.dtype[Any]) -> None:
    if held < count:
        raise ValueError(f"{file} holds {held} elements of {stored}, and not the {count} that are asked for")


def tofile(array: ndarray, file: Any, sep: str, format: str) -> None:
    if not sep and isinstance(file, storage.NAME):
        with storage.replacing(file) as draft:
            return storage.write(draft, 0, array._base, array._view)

    def write(target: Any, slabs: list[Iterator[NDArray[Any]]]) -> None:
        stream: Any
        with target.open("wb") if isinstance(target, Path) else nullcontext(target) as stream:
            between = sep if hasattr(stream, "encoding") else sep.encode()
            for number, slab in enumerate(slabs[0]):
                if sep:
                    stream.write(between * (number > 0))
                    slab.tofile(stream, sep, format)
                else:
                    stream.write(slab.tobytes())

    write_in_sequence(file, [array], write)
