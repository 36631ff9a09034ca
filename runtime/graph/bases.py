"""Bases: distributed buffers."""

from collections.abc import Callable
from math import prod
from typing import Any, Protocol
from weakref import ref

import numpy

from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import Shape, View
from ...kernels.operations import DType
from ...kernels.policy import limits
from ...kernels.spaces.memory import Buffer
from ..context import Context, context
from . import turns

BUSY = -1

Viewed = tuple["Base", View]


class Mirror(Protocol):
    """Keeps a base equal to a view of its `source`, where NumPy has a view but the elements lie on other ranks."""

    source: "Base"
    view: View

    def pull(self, base: "Base") -> None: ...

    def push(self, base: "Base", written: View) -> None: ...

    def again(self, shape: Shape) -> Callable[["Base"], "Base"]:
        """What makes the same mirror of another source."""


class Base:
    """`layout` and `buffer` are None until the window that defines the base has run.

    An alias reads the memory of its `parent` in another way, and a base with a `mirror` is a copy that follows its
    source. Both belong to the family of a `head`, which keeps the state of them all: `version` counts writes, and
    `readable` and `writable` equal `epoch` while no pending operation stands in NumPy's way.
    """

    def __init__(self, shape: Shape, dtype: DType, layout: Layout | None = None, buffer: Buffer | None = None) -> None:
        self.begin_as(None)
        self.shape, self.dtype, self.layout, self.buffer = shape, dtype, layout, buffer
        if buffer is None:
            self.readable = self.writable = BUSY

    def begin_as(self, values: Any) -> None:
        """The result of a NumPy call needs no more than this until `adopt`."""
        self.shape = self.dtype = self.layout = self.buffer = None  # type: ignore[assignment]
        self.epoch = self.readable = self.writable = 1
        self.version = self.serial = self.touches = self.credit = 0
        self.pinned = self.kept_whole = False
        # For `agreement`: a checksum, the version that it is of, and whether the ranks compute this base together.
        self.digest, self.digested, self.spread = 0, -1, False
        self.parent: Base | None = None
        self.family: Base | None = None
        self.mirror: Mirror | None = None
        self.values = values  # all of a replicated head, as a read-only NumPy array
        self.members: set[ref[Base]] | None = None
        self.writes: Any = None  # the last few, for mirrors to catch up with
        self.findings: Any = None  # what is known of the values of some version

    def head(self) -> "Base":
        return self if self.family is None else self.family

    def join(self, relative: Any) -> None:
        head = self.family = relative.head()
        self.serial = relative.serial
        members = head.hold_whole()
        members.add(ref(self, members.discard))  # a WeakSet takes longer to make than the rest of a reshape

    def hold_whole(self) -> "set[ref[Base]]":
        """Others read this head's memory as it lies, so if it is whole it must stay so. Returns its members."""
        if self.members is None:
            self.members = set()
        return self.members

    def alias(self, shape: Shape, dtype: DType, layout: Layout) -> "Base":
        """Another reading of the same memory. The base must have been computed."""
        child = Base(shape, dtype, layout, self.buffer)
        child.parent, child.mirror = self.parent or self, self.mirror
        child.join(self)
        return child

    def hold(self, written: bool) -> None:
        """A pending operation reads this head's memory, or writes it."""
        self.writable = BUSY
        if written:
            self.readable = BUSY

    def release(self) -> None:
        """No operation on this head's family is pending."""
        self.readable = self.writable = self.epoch

    def adopt(self) -> None:
        """Complete a base that has only been the `values` of a NumPy call so far."""
        values = self.values
        self.dtype, self.layout, self.shape = values.dtype, REPLICATED, values.shape
        self.buffer = Buffer(values.ctypes.data, values.nbytes, values)
        self.kept_whole = values.size >= limits.sharded_from

    def expose(self) -> None:
        """From now on, code outside Granum may read and write this memory. The base must have been computed."""
        assert self.buffer is not None
        turns.take()  # another thread may count on its values until that turn is over
        self.buffer.exposed = self.head().pinned = True
        turns.give()

    @property
    def exposed(self) -> bool:
        """Any two exposed bases may overlap, and either may change unseen."""
        buffer = self.head().buffer
        return (buffer is not None and buffer.exposed) or (self.buffer is not None and self.buffer.exposed)

    def shard(self) -> Any:
        """This rank's elements, as an array of the space's own module. The base must have been computed."""
        assert self.layout is not None and self.buffer is not None
        state = context()
        shape = self.layout.local_shape(self.shape, state.rank)
        return state.space.array(self.buffer.address, self.dtype, shape, owner=self.buffer)

    def on_host(self, view: View) -> Any:
        """A read-only NumPy array over a view of a computed, replicated base in host memory."""
        head, size = self.head(), self.dtype.itemsize
        if head.values is None:
            head.values = head.shard()
            head.values.setflags(write=False)
        if head is self and view.whole:
            return head.values
        strides = tuple([stride * size for stride in view.strides])
        return numpy.ndarray(view.shape, self.dtype, head.values, view.offset * size if view.size else 0, strides)


def check_room(shape: Shape, dtype: DType) -> None:
    """Refuse at once an array that could never be stored."""
    _check_bytes(context(), shape, dtype, prod(shape) * dtype.itemsize)


def _check_bytes(state: Context, shape: Shape, dtype: DType, nbytes: int) -> None:
    if nbytes >= 2**63:
        raise ValueError("array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum possible size.")
    if nbytes // state.ranks > state.capacity:
        raise MemoryError(
            f"cannot allocate {nbytes // state.ranks:,} bytes on each rank for an array of shape {shape} and dtype "
            f"{dtype}: a rank has {state.capacity:,} bytes in all, of which Granum holds {state.space.pool.in_use:,}"
        )


def allocate(shape: Shape, dtype: DType, layout: Layout | None = None) -> Base:
    """A base whose elements are not set."""
    state, nbytes = context(), prod(shape) * dtype.itemsize
    _check_bytes(state, shape, dtype, nbytes)
    layout = REPLICATED if not nbytes else layout or (REPLICATED if limits.alone else state.default_layout(shape))
    if layout is not REPLICATED:
        nbytes = prod(layout.local_shape(shape, state.rank)) * dtype.itemsize
    return Base(shape, dtype, layout, state.space.pool.take(nbytes))
