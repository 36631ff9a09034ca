"""Arrays that lie in a file in row-major order, of which each rank reads or writes its own part."""

from pathlib import Path

from .._numpy.records.array import Column
from .._numpy.records.parts import Receiver, Sender
from ..comms.geometry.layouts import Layout
from ..comms.geometry.views import Shape
from ..comms.transport.files import Region, read_boxes, write_boxes
from ..kernels.operations import DType
from ..runtime.algorithms import storage
from ..runtime.context import context


def read(path: Path, offset: int, shape: Shape, stored: DType, layout: Layout | None) -> Column:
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
