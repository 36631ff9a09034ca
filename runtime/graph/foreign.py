"""Memory that belongs to other libraries."""

from typing import Any

import numpy

from ..context import context

_HOST_DEVICES = (1, 3)  # DLPack's CPU, and pinned memory


def wait_for_device() -> None:
    context().space.wait_for_others()


def borrow(source: Any) -> tuple[Any, bool]:
    """A NumPy or CuPy array over the memory of `source`, which it keeps alive, and whether that may be written."""
    space = context().space
    if hasattr(type(source), "local_slices"):
        raise TypeError("this takes an array of one rank, such as `x.local`, not a Granum array")
    if not isinstance(source, numpy.ndarray) and isinstance(source, space.xp.ndarray):
        return space.borrow(source)
    interface = getattr(source, "__cuda_array_interface__", None)
    exported = hasattr(source, "__dlpack__") and not isinstance(source, numpy.ndarray)
    if interface is not None or (exported and source.__dlpack_device__()[0] not in _HOST_DEVICES):
        return space.borrow(source)
    if exported:
        array = numpy.from_dlpack(source)
    elif hasattr(source, "__array_interface__"):
        array = numpy.asarray(source)
    else:
        try:
            array = numpy.asarray(memoryview(source))  # type: ignore[arg-type]
        except TypeError:
            raise TypeError(f"a {type(source).__name__} is no array: it offers neither DLPack nor a buffer") from None
    return array, array.flags.writeable


def fill(shard: Any, values: Any) -> None:
    """Copy a borrowed array, or a part of one, into the space. Its owner may change it as soon as this returns."""
    if not values.size:
        return
    if isinstance(values, numpy.ndarray):
        context().space.from_host(shard, values)
    else:
        wait_for_device()
        shard[...] = values
        wait_for_device()
