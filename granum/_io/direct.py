"""Arrays that lie in a file in row-major order, of which each rank reads or writes its own part."""

from collections.abc import Iterator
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
    sender = Sender(array)
    storage.reserve(path, offset, array.size * array.dtype.itemsize)
    boxes = storage.slabs_of(sender.box, array.dtype.itemsize)
    write_boxes(context().job, Region(path, offset, array.shape, array.dtype), boxes, sender.take)
