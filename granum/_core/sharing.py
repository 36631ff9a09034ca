"""A rank's own shard, shared with other libraries without a copy.

Memory that has been shared stays so: every later operation on it runs at once, which orders it with whatever the
other library does between two statements.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy
from numpy.lib.array_utils import normalize_axis_index

from ..comms.geometry.layouts import REPLICATED, Box, Layout, make_layout
from ..comms.geometry.views import Shape, whole
from ..kernels.operations import DType
from ..kernels.spaces.host import address
from ..kernels.spaces.memory import Buffer
from ..runtime.context import context
from ..runtime.graph import agreement, readers, record, residence, taping, transfer
from ..runtime.graph.bases import Base
from ..runtime.graph.foreign import borrow, fill
from . import gathers
from .forms import as_dtype, check_device, dtype_of_values
from .handle import from_base, is_ours, is_scalar, over
from .namespace import public

if TYPE_CHECKING:
    from .array import ndarray

__all__ = ["from_local", "from_dlpack"]

_CPU = 1  # in DLPack


def placed(array: ndarray) -> ndarray:
    """The array, computed and in its lasting layout: once the user has seen that, small work must not change it."""
    if array._view.tangled and record.known_layout(array._base) is not REPLICATED:
        copy = record.copy(array._base, array._view)  # windows that straddle a cut lie on no rank
        array = over(copy, whole(copy.shape), writeable=False)
    record.compute(array._base)
    residence.settle(array._base)
    return array


def _is_second_copy(array: ndarray) -> bool:
    """Whether it is a mirror of memory that the program can still read, and that an outside write would miss."""
    readers.before_read(array._base)  # a mirror for which nothing had to move ends here
    if array._base.mirror is None:
        return False
    # An array over the mirror refers to it and to the head. The mirror itself refers to the head twice.
    others = sys.getrefcount(array._base.family) - sys.getrefcount(array._base) - 2
    return bool(others) or array._base.head().exposed


def local(array: ndarray) -> Any:
    array = placed(array)
    writeable = array._writeable and not _is_second_copy(array)
    if array._writeable and not writeable and not context().space.on_host:  # CuPy has no read-only arrays
        raise BufferError(
            "this view had to move its elements, so a write to its shard would not reach the array that it was made "
            "from: take `x.copy().local`, or assign to `x`"
        )
    base = array._base
    taping.before_unseen_write(base)
    base.expose()
    context().space.compute.finish()
    shard = transfer.local_part(base, array._view)[1]
    context().job.confirm()
    if not writeable and isinstance(shard, numpy.ndarray):
        shard.setflags(write=False)
    return shard


@taping.paused
def local_slices(array: ndarray) -> tuple[slice, ...]:
    array = placed(array)
    box = transfer.local_part(array._base, array._view)[0]
    return (slice(0, 0),) * array.ndim if box is None else transfer.slices(box)


def dlpack_device(array: ndarray) -> tuple[int, int]:
    space = context().space
    return space.dlpack_kind, space.device_id


def dlpack(
    array: ndarray,
    stream: Any = None,
    max_version: Any = None,
    dl_device: Any = None,
    copy: Any = None,
    honours_read_only: bool = True,
) -> Any:
    """The whole array: its own memory if every rank holds all of it, and otherwise a read-only copy."""
    space, own = context().space, dlpack_device(array)
    device = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if device not in (own, (_CPU, 0)):
        raise BufferError(f"an array on the DLPack device {own} cannot be exported to {device}")
    if not is_scalar(array):
        array = placed(array)
    # CuPy cannot mark memory as read-only.
    shareable = device == own and (is_scalar(array) or array._base.layout is REPLICATED)
    shareable = shareable and (array._writeable or space.on_host)
    if copy is False and not shareable:
        raise BufferError("this array cannot be exported as a whole without a copy; each rank's shard is `.local`")
    if shareable and not copy and not is_scalar(array):
        exported = local(array)
    elif not copy and array._writeable:  # the consumer expects its writes to reach the array
        if device[0] != _CPU or not honours_read_only:
            raise BufferError("only a copy of this array can be exported: pass copy=True, or export `x.local`")
        exported = gathers.read_only(array.to_numpy())
    else:
        exported = array.to_numpy() if device[0] == _CPU else space.to_device(array.to_numpy())
    return exported.__dlpack__(stream=stream, max_version=max_version)


class _Offer(NamedTuple):
    """What one rank says of its shard. All ranks judge all offers, so they fail alike."""

    shape: Shape
    dtype: DType
    writeable: bool
    box: Box | None


def _obstacle(values: Any) -> str:
    """Why Granum cannot work in this memory, if it cannot."""
    on_host = isinstance(values, numpy.ndarray)
    if not values.size:
        return ""
    if on_host and not context().space.on_host:
        return "it is in host memory, and the job runs on the GPU"
    if not values.flags.c_contiguous:
        return "it is not contiguous in row-major order"
    if not values.dtype.isnative or (on_host and not values.flags.aligned):
        return "it is not aligned, or not in native byte order"
    return ""


def _wrapped(values: Any, shape: Shape, layout: Layout, writeable: bool) -> ndarray:
    buffer = Buffer(address(values) if values.size else 0, values.nbytes, values)
    base = Base(shape, as_dtype(values.dtype), layout, buffer)
    base.expose()
    return over(base, whole(shape), writeable)


def _offer(shard: Any, slices: Any, copy: bool) -> tuple[Any, _Offer]:
    values, writeable = borrow(shard)
    if not copy and (obstacle := _obstacle(values)):
        raise ValueError(f"this shard cannot be shared, since {obstacle}: pass copy=True")
    box = None
    if slices is not None:
        plain = all(isinstance(s, slice) and s.step in (None, 1) and (s.start or 0) >= 0 for s in slices)
        box = tuple(range(s.start or 0, s.stop) for s in slices) if plain else None
        if box is None or tuple(map(len, box)) != values.shape:
            raise ValueError(f"{slices} is not the place of a shard of shape {values.shape}")
    return values, _Offer(values.shape, dtype_of_values(values.dtype), writeable, box)


def _joined(offers: list[_Offer], axis: int) -> list[Box]:
    """Shards laid end to end. One that has no extent along the axis takes no part."""
    axis, boxes, start = normalize_axis_index(axis, len(offers[0].shape)), [], 0
    for shape, *_ in offers:
        boxes.append(tuple(range(start, start + n) if k == axis else range(n) for k, n in enumerate(shape)))
        start += shape[axis]
    if len({box[:axis] + box[axis + 1 :] for box in boxes if box[axis]}) > 1:
        raise ValueError(f"the shards differ in more than axis {axis}: {[offer.shape for offer in offers]}")
    return boxes


def _layout_of(boxes: list[Box]) -> tuple[Shape, Layout]:
    filled = {rank: box for rank, box in enumerate(boxes) if all(box)}
    shape = tuple(max(span.stop for span in spans) for spans in zip(*(filled.values() or boxes)))
    if not filled and all(shape):
        raise ValueError("every shard is empty, but they differ in shape")
    if not filled or boxes == [tuple(map(range, shape))] * len(boxes):
        return shape, REPLICATED
    cuts = [sorted({0, *(span.stop for span in spans)}) for spans in zip(*filled.values())]
    corners = {tuple(span.start for span in box): rank for rank, box in filled.items()}
    origin = corners.get((0,) * len(shape), 0)
    owners = [
        [corners.get(tuple(cut * (k == axis) for k in range(len(shape))), origin) - origin for cut in points[:-1]]
        for axis, points in enumerate(cuts)
    ]
    layout = make_layout(cuts, owners, origin)
    if layout.boxes != filled:
        raise ValueError(f"the shards do not tile an array of shape {shape} as a regular grid of ranks")
    return shape, layout


def from_local(shard: Any, axis: int | None = 0, *, slices: Any = None, copy: bool = False) -> ndarray:
    """An array made of each rank's `shard`, in the same memory unless `copy` is set. Collective.

    The shards are joined along `axis` in the order of the ranks, or each lies at its `slices`, as given by
    `x.local_slices`. With `axis=None`, every rank passes the whole array.
    """
    record.settle()
    job, values = context().job, None
    own: _Offer | Exception
    try:
        values, own = _offer(shard, slices, copy)
    except (TypeError, ValueError, BufferError) as error:
        own = error
    offers: list[Any] = job.share(own, "shards")
    for offer in offers:
        if isinstance(offer, Exception):
            raise offer
    if len({(len(offer.shape), offer.dtype, offer.box is None) for offer in offers}) > 1:
        raise ValueError("all ranks must pass shards of one dtype and one count of axes, and all or none their slices")
    if slices is None and axis is None and len({offer.shape for offer in offers}) > 1:
        raise ValueError("with axis=None, every rank passes the whole array, but the shapes differ")
    if slices is None and axis is not None:
        shape, layout = _layout_of(_joined(offers, axis))
    else:
        shape, layout = _layout_of([offer.box or tuple(map(range, offer.shape)) for offer in offers])
    if not copy:
        return _wrapped(values, shape, layout, all(offer.writeable for offer in offers))
    base = record.new_base(shape, offers[0].dtype, layout)
    fill(base.shard(), values)
    return from_base(base)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> ndarray:
    """`x` is the whole array, the same on every rank. Its memory is shared on one rank, or if `copy` is False.

    Where it cannot be shared, the copy is read-only unless `copy` is True, since a write would not reach `x`.
    """
    check_device(device)
    if is_ours(x):
        return public.asarray(x, copy=copy)
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"{type(x).__name__!r} object has no attribute '__dlpack__'")
    values, writeable = borrow(x)
    obstacle = _obstacle(values)
    if copy is False and obstacle:
        raise BufferError(f"this array cannot be shared, since {obstacle}")
    if copy is False or (copy is None and not obstacle and context().ranks == 1):
        record.settle()
        return _wrapped(values, values.shape, REPLICATED, writeable)
    base = record.new_base(values.shape, dtype_of_values(values.dtype))
    assert base.layout is not None
    agreement.made_from(base, values)
    if (box := base.layout.box(base.shape, context().rank)) is not None:
        fill(base.shard(), values[transfer.slices(box)] if box else values)
    return over(base, whole(base.shape), bool(copy))
