"""Bases: distributed buffers."""

from math import prod
from typing import Any, Protocol

import numpy

from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import Shape
from ...kernels.operations import DType
from ...kernels.spaces.memory import Buffer
from ..context import context


class Mirror(Protocol):
    """Keeps a base equal to part of another, where a reshape that NumPy gives as a view had to move data."""

    def pull(self, base: "Base") -> None: ...

    def push(self, base: "Base") -> None: ...


class Base:
    """`layout` and `buffer` are None until the window that defines the base has run.

    Bases that share memory form a family: `parent` leads to its head, whose `version` counts the writes to all.
    """

    __slots__ = ("shape", "dtype", "layout", "buffer", "parent", "mirror", "version", "__weakref__")

    def __init__(self, shape: Shape, dtype: DType, layout: Layout | None = None, buffer: Buffer | None = None) -> None:
        self.shape, self.dtype, self.layout, self.buffer = shape, dtype, layout, buffer
        self.parent: Base | None = None
        self.mirror: Mirror | None = None
        self.version = 0

    def head(self) -> "Base":
        base = self
        while base.parent is not None:
            base = base.parent
        return base

    def alias(self, shape: Shape, dtype: DType, layout: Layout) -> "Base":
        """Another reading of the same memory. The base must have been computed."""
        child = Base(shape, dtype, layout, self.buffer)
        child.parent, child.mirror = self, self.mirror
        return child

    def expose(self) -> None:
        """From now on, code outside Granum may read and write this memory. The base must have been computed."""
        assert self.buffer is not None
        self.buffer.exposed = True
        if (head := self.head()) is not OUTSIDE:
            head.parent = OUTSIDE

    def shard(self) -> Any:
        """This rank's elements, as an array of the space's own module. The base must have been computed."""
        assert self.layout is not None and self.buffer is not None
        shape = self.layout.local_shape(self.shape, context().rank)
        return context().space.array(self.buffer.address, self.dtype, shape, owner=self.buffer)


OUTSIDE = Base((), numpy.dtype(bool))  # heads all exposed bases, since any two of them may overlap


def check_room(shape: Shape, dtype: DType) -> None:
    """Refuse at once an array that could never be stored."""
    state, nbytes = context(), prod(shape) * dtype.itemsize
    if nbytes >= 2**63:
        raise ValueError("array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum possible size.")
    if nbytes // state.ranks > state.capacity:
        raise MemoryError(
            f"cannot allocate {nbytes // state.ranks:,} bytes on each rank for an array of shape {shape} and dtype "
            f"{dtype}: a rank has {state.capacity:,} bytes in all, of which Granum holds {state.space.pool.in_use:,}"
        )


def allocate(shape: Shape, dtype: DType, layout: Layout | None = None) -> Base:
    """A base whose elements are not set."""
    state = context()
    check_room(shape, dtype)
    layout = REPLICATED if 0 in shape else layout or state.default_layout(shape)
    return Base(
        shape, dtype, layout, state.space.pool.take(prod(layout.local_shape(shape, state.rank)) * dtype.itemsize)
    )
