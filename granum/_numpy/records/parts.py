"""Between arrays of any dtype and boxes of packed elements, as files hold them.

The array may be Granum's, records, or NumPy's, which every rank holds whole.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from ..._core import sources
from ..._core.array import ndarray
from ..._core.handle import from_base
from ...comms.geometry.layouts import REPLICATED, Box, Layout, seen_through
from ...comms.geometry.views import Shape, select, whole
from ...kernels.operations import DType
from ...runtime.algorithms import storage
from ...runtime.context import context
from ...runtime.graph import record, transfer
from .array import Column, Records
from .fields import is_numeric, names_of
from .making import built, usual_layout, with_own_axes

Path = tuple[str, ...]  # the names that lead to a column; none for an array that has no fields


class _Shard(NamedTuple):
    """What this rank holds of one column."""

    path: Path
    box: Box | None  # of the records
    values: Any
    on_host: bool


def columns(array: Column, path: Path = ()) -> Iterator[tuple[Path, Column]]:
    if not isinstance(array, Records):
        yield path, array
        return
    for name in names_of(array.dtype):
        yield from columns(array[name], (*path, name))


def _field(packed: NDArray[Any], path: Path) -> Any:
    return _field(packed[path[0]], path[1:]) if path else packed


def _within(values: Any, box: Box, part: Box) -> Any:
    return values[(*(slice(p.start - b.start, p.stop - b.start) for b, p in zip(box, part)), ...)]


class Receiver:
    """A new `array`, for which this rank has to `put` the elements of `box`."""

    def __init__(self, shape: Shape, stored: DType, layout: Layout | None) -> None:
        layout, everything = layout or usual_layout(shape, stored), tuple(map(range, shape))
        self.array = built(
            shape, stored, layout, lambda dtype, cuts: from_base(record.new_base(cuts.shape, dtype, cuts._blocks))
        )
        own = layout.box(shape, context().rank)
        self._shards = [
            _Shard(path, own, column._base.shard(), False)
            if isinstance(column, ndarray)
            else _Shard(path, everything, column, True)
            for path, column in columns(self.array)
            if column.size
        ]
        self.box = everything if any(shard.on_host for shard in self._shards) else own

    def put(self, box: Box, packed: NDArray[Any]) -> None:
        for shard in self._shards:
            common = tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, shard.box or ()))
            if shard.box is not None and all(common):
                target, values = _within(shard.values, shard.box, common), _field(packed, shard.path)
                if shard.on_host:
                    target[...] = _within(values, box, common)
                else:
                    context().space.from_host(target, _within(values, box, common))


class Sender:
    """An array from which this rank can `take` the elements of `box`. Each element is in the box of one rank."""

    def __init__(self, array: Column) -> None:
        self._dtype, self._shards = array.dtype, list[_Shard]()
        rank, everything, layout = context().rank, tuple(map(range, array.shape)), None
        for path, column in columns(array):
            if not isinstance(column, ndarray) or not column.size:
                self._shards += [_Shard(path, everything, column, True)] if column.size else []
                continue
            base, view = storage.computed(column._base, column._view)
            assert base.layout is not None
            present = seen_through(base.layout, view)
            if present is not REPLICATED:
                layout = layout or (present if column.ndim == array.ndim else usual_layout(array.shape, array.dtype))
                if present is not (wanted := with_own_axes(layout, column.shape[array.ndim :])):
                    base, view = storage.computed(record.copy(base, view, wanted), whole(view.shape))
            self._shards.append(_Shard(path, *transfer.local_part(base, view), False))
        alone = layout is None or layout is REPLICATED
        self.box = None if alone and rank else (layout or REPLICATED).box(array.shape, rank)

    def take(self, box: Box) -> NDArray[Any]:
        packed = numpy.zeros([len(span) for span in box], self._dtype) if self._dtype.names else None
        for shard in self._shards:
            assert shard.box is not None
            part = _within(shard.values, shard.box, box)
            values: NDArray[Any] = part if shard.on_host else context().space.to_host(part)
            if packed is None or not shard.path:
                return values
            _field(packed, shard.path)[...] = values
        assert packed is not None
        return packed


def download(array: Column, box: Box, everywhere: bool) -> NDArray[Any]:
    """The elements of a box on every rank, or else on the first alone. Axes beyond the box are whole. Collective."""
    box = (*box, *map(range, array.shape[len(box) :]))
    if isinstance(array, ndarray):
        return transfer.download(array._base, select(array._view, transfer.slices(box)), everywhere)
    if isinstance(array, numpy.ndarray):
        return numpy.asarray(_within(array, tuple(map(range, array.shape)), box))
    packed = numpy.zeros([len(span) for span in box], array.dtype)
    for name in names_of(array.dtype):
        packed[name] = download(array[name], box, everywhere)
    return packed


def read(source: Any, layout: Layout | None, guard: Callable[[], AbstractContextManager[None]] = nullcontext) -> Column:
    """From an array of h5py or Zarr, each rank what it needs. Collective, and an error on any rank is raised on all."""
    shape, stored, job = tuple(source.shape), numpy.dtype(source.dtype), context().job
    if is_numeric(stored):
        return from_base(sources.read(source, None, layout, guard))
    if not stored.names:
        with job.together(f"reading {shape} {stored}"), guard():
            return numpy.asarray(source[...], stored)
    if (layout or usual_layout(shape, stored)) is not REPLICATED:
        sources.require_same(source, lambda index: numpy.asarray(source[index]).tolist(), stored.itemsize)
    receiver = Receiver(shape, stored, layout)
    with job.together(f"reading {shape} {stored}"), guard():
        for box in storage.slabs_of(receiver.box, stored.itemsize):
            receiver.put(box, numpy.asarray(source[transfer.slices(box)]))
    return receiver.array
