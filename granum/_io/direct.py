"""Arrays that lie in a file in row-major order, of which each rank reads or writes its own part."""

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path

from .._numpy.records.array import Column
from .._numpy.records.making import usual_layout
from .._numpy.records.parts import Receiver, Sender
from ..comms.geometry.layouts import REPLICATED, Layout
from ..comms.geometry.views import Shape
from ..comms.transport.files import Region, read_boxes, write_boxes
from ..kernels.operations import DType
from ..runtime.algorithms import storage
from ..runtime.context import context
from .sequence import as_small


def _content(path: Path, offset: int, count: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(offset)
        for start in range(0, count, storage.SLAB_BYTES):
            yield file.read(min(storage.SLAB_BYTES, count - start))


def read(path: Path, offset: int, shape: Shape, stored: DType, layout: Layout | None) -> Column:
    if (layout or usual_layout(shape, stored)) is not REPLICATED:
        storage.require_same_source(f"{path} at {offset}", _content(path, offset, prod(shape) * stored.itemsize))
    receiver = Receiver(shape, stored, layout)
    boxes = storage.slabs_of(receiver.box, stored.itemsize)
    read_boxes(context().job, Region(path, offset, shape, stored), boxes, receiver.put)
    return receiver.array


def write(path: Path, offset: int, array: Column) -> None:
    """Into a file that exists."""
    storage.reserve(path, offset, array.size * array.dtype.itemsize)
    _fill(Region(path, offset, array.shape, array.dtype), array)


def _fill(region: Region, array: Column) -> None:
    sender = Sender(array)
    boxes = storage.slabs_of(sender.box, region.stored.itemsize)
    write_boxes(context().job, region, boxes, lambda box: sender.take(box).astype(region.stored, copy=False))


def write_several(path: Path, placed: Sequence[tuple[Region, Column]]) -> None:
    """Into room that has been reserved. Rank 0 alone writes the small ones."""
    job, on_host = context().job, []
    for region, array in placed:
        if array.shape == region.shape and (values := as_small(array)) is not None:
            on_host.append((region.offset, values.astype(region.stored).tobytes()))
        else:
            _fill(region, array)
    with job.together("writing small values"):
        if job.rank == 0:
            storage.patch(path, on_host)
