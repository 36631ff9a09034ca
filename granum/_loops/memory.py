"""The arrays of one run of a nest, in the host's memory. On a GPU those are copies, which go back afterwards."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy

from .._core import handle
from .._core.small import door
from ..comms.geometry.layouts import REPLICATED
from ..kernels.policy import COSTLY_WHOLE, limits
from ..kernels.spaces.host import host_array
from ..runtime.algorithms.reshape import strided
from ..runtime.context import context
from ..runtime.graph import readers, transfer
from ..runtime.graph.bases import Base
from ..runtime.graph.residence import make_ready

NumpyArray = numpy.ndarray


def address_of(host: Any) -> int:
    return int(host.ctypes.data)


def bytes_to_copy(arrays: Sequence[Any]) -> int:
    """Between a GPU and its host, each way."""
    heads = {array._head for array in arrays if type(array) is not NumpyArray} if limits.asynchronous else ()
    return sum(prod(head.shape) * head.dtype.itemsize for head in heads)


def are_writeable(arrays: Sequence[Any]) -> bool:
    return all([array.flags.writeable if type(array) is NumpyArray else array._writeable for array in arrays])


def can_be_whole(array: Any) -> bool:
    """Whether every rank holds it, or may come to if the loop goes on."""
    if type(array) is NumpyArray or array._base.layout is REPLICATED:
        return True
    return prod(array._head.shape) <= max(limits.whole_max, limits.at_once, limits.sharded_from - 1)


def is_sharded(array: Any) -> bool:
    """Also while that is not known yet."""
    if type(array) is NumpyArray or door.hosted(array) is not NotImplemented:
        return False
    return array._base.layout is not REPLICATED or array._base.mirror is not None


def is_spread(array: Any) -> bool:
    """Whether it is sharded, and too large for a few accesses to make it whole."""
    return not limits.alone and is_sharded(array) and prod(array._head.shape) > COSTLY_WHOLE


def overwrite(host: Any, values: Any) -> None:
    """Also for the read-only NumPy array over one of Granum's."""
    host_array(address_of(host), host.dtype, host.shape, host.strides, host)[...] = values


def share_memory(a: Any, b: Any) -> bool:
    """Before pending work has run, so only as far as that can be told then."""
    if type(a) is NumpyArray and type(b) is NumpyArray:
        return bool(numpy.may_share_memory(a, b))
    return type(a) is type(b) and a._head is b._head


def overlaps_itself(host: Any) -> bool:
    if host.flags.forc:
        return False
    reach = host.itemsize
    for stride, extent in sorted([(abs(stride), n) for stride, n in zip(host.strides, host.shape) if n > 1]):
        if stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


class Memory:
    """`hosts` has a NumPy array for each of `arrays`, once `open` has succeeded."""

    def __init__(self, arrays: list[Any], written: Sequence[int]) -> None:
        self.arrays, self._written = arrays, written
        self.hosts: list[Any] = []
        self.first_rows: dict[int, int] = {}  # of the hosts that are shards, by their roots
        self._copies: dict[Base, Any] = {}

    def open(self, accesses: int = 0) -> bool:
        """Runs pending work, as NumPy's small work would. The answer is no if an array stays sharded.

        The `accesses` that Python would otherwise make count towards making such an array whole.
        """
        for array in filter(is_sharded, self.arrays) if accesses else ():
            array._head.touches += accesses
        for root, array in enumerate(self.arrays):
            if type(array) is not NumpyArray and not self._is_ready(array, root in self._written):
                return False
        self.first_rows = {}
        self.hosts = [self._host_of(array) for array in self.arrays]
        return True

    def open_shards(self, first_row: int) -> None:
        """For computed arrays in the host's memory, of which the sharded ones are cut alike along their first axes."""
        self.first_rows = {root: first_row for root, array in enumerate(self.arrays) if is_sharded(array)}
        self.hosts = [
            array._base.shard() if root in self.first_rows else self._host_of(array)
            for root, array in enumerate(self.arrays)
        ]

    def address(self, root: int) -> int:
        """Of the array's first element, wherever that would lie."""
        host = self.hosts[root]
        return address_of(host) - (self.first_rows[root] * host[:1].nbytes if root in self.first_rows else 0)

    def part(self, root: int, axis: int, indices: range) -> Any:
        """Of a host, with that axis first."""
        first = self.first_rows.get(root, 0)
        return numpy.moveaxis(self.hosts[root], axis, 0)[indices.start - first : indices.stop - first]

    def _is_ready(self, array: Any, written: bool) -> bool:
        if not limits.asynchronous and (door.may_write(array) if written else door.hosted(array) is not NotImplemented):
            return True
        return make_ready([array._base], array._base if written else None, False)

    def _host_of(self, array: Any) -> Any:
        if type(array) is NumpyArray:
            return array
        if not limits.asynchronous:
            return array._host if array._has_host() else array._base.on_host(array._view)
        base, view = array._base, array._view
        if (head := base.head()) not in self._copies:
            self._copies[head] = context().space.to_host(head.shard())
        size = base.dtype.itemsize
        strides = [stride * size for stride in view.strides]
        return NumpyArray(view.shape, base.dtype, self._copies[head], view.offset * size if view.size else 0, strides)

    def overlap(self) -> tuple[bool, bool]:
        """Whether a written array may share memory with another; and with one of another dtype, or within itself."""
        some = badly = False
        for root in self._written:
            host = self.hosts[root]
            badly = badly or overlaps_itself(host)
            for place, other in enumerate(self.hosts):
                if place != root and numpy.may_share_memory(host, other):
                    some, badly = True, badly or other.dtype != host.dtype
        # Arrays from another library may overlap, which their copies would not.
        badly = badly or (bool(self._written) and sum(head.exposed for head in self._copies) > 1)
        return some, badly

    def before_writes(self) -> None:
        for root in self._written:
            if type(array := self.arrays[root]) is not NumpyArray:
                readers.before_write(array._head, None, False)

    def close(self, accesses: int) -> None:
        """The accesses count towards keeping an array whole on all ranks."""
        for array in self.arrays:
            if type(array) is not NumpyArray:
                array._head.touches += accesses
        if self._copies:
            written = [self.arrays[root] for root in self._written]
            for head in dict.fromkeys(array._base.head() for array in written if type(array) is not NumpyArray):
                context().space.from_host(head.shard(), self._copies[head])


def new_array(values: Any, ours: bool) -> Any:
    """Takes over a fresh NumPy array."""
    if not ours:
        return values
    return door.wrap(values) if door.is_open() else handle.from_base(transfer.upload(values, values.dtype, REPLICATED))


def view_of(array: Any, distance: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """It starts so many elements after the array's first."""
    if type(array) is NumpyArray:
        size, as_strided = array.itemsize, numpy.lib.stride_tricks.as_strided
        first = as_strided(array, (2,), (distance * size,))[1:]
        return as_strided(first, shape, tuple([stride * size for stride in strides]))
    offset = array._view.offset + distance if prod(shape) else 0
    base, view = strided(array._base, offset, shape, strides)
    return handle.over(base, view, array._writeable)
