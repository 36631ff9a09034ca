"""Between bases and host arrays."""

from typing import Any

import numpy
from numpy.typing import NDArray

from ...comms.geometry.halos import Halos, Read, reach
from ...comms.geometry.layouts import REPLICATED, Box, Layout, seen_through
from ...comms.geometry.views import Shape, View, select, whole
from ...comms.job.lockstep import history
from ...comms.transport.collectives import complete, send_to_first
from ...kernels.monitor import counters
from ...kernels.operations import DType, copy_as
from ...kernels.policy import FEW_VALUES, limits
from ..context import context
from . import agreement, pages, record, taping, turns
from .bases import Base, allocate
from .scalars import Scalar
from .window import window


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop) for span in box)


def _part(values: NDArray[Any], box: Box) -> NDArray[Any]:
    return values[slices(box)] if box else values


def upload(values: NDArray[Any], dtype: DType, layout: Layout | None = None) -> Base:
    """Each rank copies its own part of `values`, which is the same on all of them."""
    state, shape = context(), values.shape
    base = allocate(shape, dtype, layout) if window.is_recording() else record.new_base(shape, dtype, layout)
    if not window.is_recording():  # one rank alone may record a function again
        history.number(base, values.size)
    agreement.made_from(base, values)
    assert base.layout is not None and base.buffer is not None
    if limits.asynchronous and 0 < values.size <= FEW_VALUES and base.layout is REPLICATED:
        state.space.write(base.buffer.address, dtype, values)
    elif values.size and (box := base.layout.box(base.shape, state.rank)) is not None:
        state.space.from_host(base.shard(), _part(values, box))
    if not window.is_recording():
        return base
    return record.copy(base, whole(base.shape))  # each call needs its own


def unset(shape: Shape, dtype: DType, layout: Layout | None) -> Base:
    """A base whose values are of no account, except that the ranks' copies of a whole one must agree."""
    if not window.is_recording():
        base = record.new_base(shape, dtype, layout)
        if base.layout is REPLICATED and not limits.alone and 0 not in shape:
            context().space.from_host(base.shard(), numpy.zeros((), dtype))
        if taping.tape is not None:
            taping.tape.note_unset(base)
        return base
    return record.define(copy_as(dtype), whole(shape), [dtype.type(0).item()], layout)


def element(base: Base, view: View) -> Scalar:
    """The value of a view without axes. Only a fused function or a gradient has it wait in the window."""
    turns.take()
    try:
        if taping.tape is not None and (taped := taping.tape.element(base, view)) is not None:
            return taped
        if window.trace is None:
            return Scalar(base.dtype, pages.read(base, view.offset) if limits.paged else download(base, view)[()])
        result = Scalar(base.dtype, base=record.copy(base, view, None if limits.alone else REPLICATED))
        result.reader = window.trace.reader(base, view)
        return result
    finally:
        turns.give()


def local_part(base: Base, view: View) -> tuple[Box | None, Any]:
    """The box of a computed view that this rank holds, and its elements in place, in the space's array module."""
    state = context()
    if taping.tape is not None:
        taping.tape.check_read(base)
    assert base.layout is not None and base.buffer is not None
    if base.layout is not REPLICATED and base.head().digest:
        agreement.require(base.head().digest)
    layout = seen_through(base.layout, view) if view.size else REPLICATED
    box = layout.box(view.shape, state.rank)
    if box is None or not view.size:
        return box, state.space.xp.empty(layout.local_shape(view.shape, state.rank), base.dtype)
    read = Read(0, base.layout, view, base.dtype.itemsize)
    _, offset, strides = Halos([read], view.shape, layout, state.rank, state.ranks).locate(read, box)
    strides = tuple(stride * read.itemsize for stride in strides)
    return box, state.space.array(base.buffer.address + offset, base.dtype, tuple(map(len, box)), strides, base.buffer)


def download(base: Base, view: View, everywhere: bool = True) -> NDArray[Any]:
    """The whole view, on every rank's host, or else only on the first's. Only the view's own elements travel."""
    record.compute(base)
    return download_computed(base, view, everywhere)


def download_computed(base: Base, view: View, everywhere: bool = True) -> NDArray[Any]:
    if view.tangled and view.size and base.layout is not REPLICATED:
        box = reach(view, tuple(map(range, view.shape)))
        values = download_computed(base, select(whole(base.shape), slices(box)), everywhere)
        first = values[tuple(slice(offset - span.start, None) for offset, span in zip(view.offsets, box))]
        strides = [step * values.strides[axis] for axis, step in view.axes]
        return numpy.lib.stride_tricks.as_strided(first, view.shape, strides).copy()
    state = context()
    assert base.layout is not None
    if not view.size:
        return numpy.empty(view.shape, base.dtype)
    own_box, own = local_part(base, view)
    if base.layout is REPLICATED:  # what comes from a GPU is a copy already
        return numpy.require(state.space.to_host(own), requirements=["C", "OWNDATA"])
    result = numpy.empty(view.shape, base.dtype)
    if own_box is not None:
        _part(result, own_box)[...] = state.space.to_host(own)
    counters.bytes_gathered += result.nbytes
    state.job.meet(f"reading {view} of array {base.serial}, {base.dtype}")
    deliver = complete if everywhere else send_to_first
    deliver(state.job, {rank: _part(result, box) for rank, box in seen_through(base.layout, view).boxes.items()})
    return result
