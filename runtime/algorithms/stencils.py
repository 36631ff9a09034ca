"""Runs a hand-written kernel over global indices: the interior on the shards, the boundary on small patches.

A patch is one strided box with all that a slab of the boundary reads, put together from the rank's shard and the
halos. So the kernel indexes plain arrays, and is the same for both.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy

from ...comms.geometry.halos import Halos, Message, Part, Read
from ...comms.geometry.layouts import REPLICATED, Box, Layout, make_layout, seen_through
from ...comms.geometry.views import Shape, View
from ...kernels.body import SCRATCH, ZERO, Access, Block, Body, contiguous_strides
from ...kernels.launch import Argument, Launch, Task
from ...kernels.lower import Lowering
from ..context import context
from ..plan.actions import Compute

_FIRST_SLOT_ENTRY = 2
_ALIGNMENT = 16


class Field(NamedTuple):
    """A view of a base in `layout`: replicated, or `aligned` with the indices. `reach` is the halo's widths."""

    layout: Layout
    view: View
    itemsize: int
    reach: Shape


class _Stored(NamedTuple):
    """A box of a field in memory."""

    box: Box
    access: Access

    def at(self, corner: Sequence[int], itemsize: int) -> Access:
        entry, offset, strides = self.access
        distance = sum((index - span.start) * stride for index, span, stride in zip(corner, self.box, strides))
        return Access(entry, offset + distance * itemsize, strides)


@lru_cache(maxsize=256)
def aligned(home: Layout, indices: int, shape: Shape) -> Layout:
    """The layout of `shape` with the first cuts of `home`, and its other axes whole."""
    if home is REPLICATED or 0 in shape:
        return REPLICATED
    inner = [*(cuts[1:-1] for cuts in home.cuts[:indices]), *[()] * (len(shape) - indices)]
    cuts = [(0, *(min(cut, extent) for cut in points), extent) for points, extent in zip(inner, shape)]
    return make_layout(cuts, [*home.owners[:indices], *[(0,)] * (len(shape) - indices)], home.origin)


def _common(a: Box, b: Box) -> Box:
    return tuple(range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b))


def _needed(field: Field, work: Box) -> Box:
    everything = tuple(map(range, field.view.shape))
    grown = tuple(range(span.start - width, span.stop + width) for span, width in zip(work, field.reach))
    return _common(grown + everything[len(grown) :], everything)


def _packed(entry: int, offset: int, box: Box) -> _Stored:
    return _Stored(box, Access(entry, offset, contiguous_strides(tuple(map(len, box)))))


def _rounded(nbytes: int) -> int:
    return -(-nbytes // _ALIGNMENT) * _ALIGNMENT


class Stencil:
    """The table holds: zero, scratch, the fields, one spare buffer, the messages; `entries` counts these."""

    def __init__(self, points: Box, home: Layout, fields: Sequence[Field]) -> None:
        state = context()
        self._points, self._home, self._fields, self._rank = points, home, fields, state.rank
        self._lowering = Lowering(state.space.backend, False)
        self._layouts = [seen_through(f.layout, f.view) if f.view.size else REPLICATED for f in fields]
        self._haloed = [k for k, field in enumerate(fields) if any(field.reach) and self._layouts[k] is not REPLICATED]
        peers = [peer for peer in sorted(home.boxes) if peer != state.rank] if self._haloed else []
        self._sends = [message for peer in peers if (message := self._message(peer, state.rank, peer)).parts]
        self._receives = [message for peer in peers if (message := self._message(peer, peer, state.rank)).parts]
        self.spare_entry = _FIRST_SLOT_ENTRY + len(fields)
        self.entries = self.spare_entry + 1 + len(self._sends) + len(self._receives)
        self._shards = [self._shard(number) for number in range(len(fields))]

    def _inside(self, rank: int, margins: Sequence[int]) -> Box | None:
        """The points that lie this far from the cuts around a rank's block. The outer blocks have no outer end."""
        if self._home is REPLICATED:
            box = self._points
        elif (block := self._home.boxes.get(rank)) is None:
            return None
        else:
            spans = [
                range(
                    span.start + margin if span.start else all_.start,
                    span.stop - margin if span.stop < cuts[-1] else all_.stop,
                )
                for span, margin, cuts, all_ in zip(block, margins, self._home.cuts, self._points)
            ]
            box = _common(tuple(spans), self._points)
        return box if all(box) else None

    def _work(self, rank: int) -> Box | None:
        return self._inside(rank, [0] * len(self._points))

    def _message(self, peer: int, holder: int, reader: int) -> Message:
        work, parts, key, nbytes = self._work(reader), [], [], 0
        for number in self._haloed:
            field, shard = self._fields[number], self._layouts[number].boxes.get(holder)
            if work is not None and shard is not None and all(box := _common(_needed(field, work), shard)):
                parts.append(Part(number, box, nbytes))
                key.append((field.itemsize, field.view, box))
                nbytes += _rounded(prod(map(len, box)) * field.itemsize)
        return Message(peer, tuple(parts), nbytes, repr(key))

    def _shard(self, number: int) -> _Stored:
        (layout, view, itemsize, _), seen = self._fields[number], self._layouts[number]
        box, entry = seen.box(view.shape, self._rank), _FIRST_SLOT_ENTRY + number
        if box is None or not view.size:
            return _packed(entry, 0, (range(0),) * len(view.shape))
        read = Read(0, layout, view, itemsize)
        _, offset, strides = Halos([read], view.shape, seen, self._rank, context().ranks).place(read, box)
        return _Stored(box, Access(entry, offset, strides))

    def _copy(self, number: int, source: _Stored, target: _Stored) -> list[Task]:
        """The launches that copy what two boxes share."""
        box, itemsize = _common(source.box, target.box), self._fields[number].itemsize
        if not all(box):
            return []
        corner, word = [span.start for span in box], numpy.dtype("c16" if itemsize == 16 else f"u{itemsize}")
        block = Block(tuple(map(len, box)), (source.at(corner, itemsize), target.at(corner, itemsize)))
        return self._lowering.tasks(Body((word, word), stores=((1, "x0"),)), [block], guide=1)[0]

    def _views(self, places: list[_Stored]) -> list[Argument]:
        """The words of each field, as if all of it lay around the stored box."""
        arguments = []
        for (_, view, itemsize, _), stored in zip(self._fields, places):
            entry, offset, strides = stored.at([0] * len(view.shape), itemsize)
            numbers = (*view.shape, *(stride * itemsize for stride in strides))
            arguments.append((entry, offset, *(word for number in numbers for word in (ZERO, number))))
        return arguments

    def step(self, launch: Callable[[Box, list[Argument]], Launch]) -> Compute:
        """`launch` is called for each box of points, in the order in which they run."""
        step = Compute(slots=list(range(len(self._fields) + 1)), sends=self._sends, receives=self._receives)
        for entry, message in enumerate(self._sends, self.spare_entry + 1):
            copies = (self._copy(k, self._shards[k], _packed(entry, offset, box)) for k, box, offset in message.parts)
            step.packs.append([task for tasks in copies for task in tasks])
        if (work := self._work(self._rank)) is not None:
            margins = [max(widths) for widths in zip(*(self._fields[k].reach for k in self._haloed))]
            interior = self._inside(self._rank, margins) if self._receives else work
            if interior is not None:
                step.interior.append(launch(interior, self._views(self._shards)))
            for slab in [work] if interior is None else _around(interior, work):
                places = [self._patch(step, k, slab) if k in self._haloed else s for k, s in enumerate(self._shards)]
                step.boundary.append(launch(slab, self._views(places)))
        context().space.modules.load(task.kernel for task in step.tasks() if isinstance(task, Launch))
        return step

    def _patch(self, step: Compute, number: int, slab: Box) -> _Stored:
        patch = _packed(SCRATCH, step.scratch_bytes, _needed(self._fields[number], slab))
        step.scratch_bytes += _rounded(prod(map(len, patch.box)) * self._fields[number].itemsize)
        sources = [self._shards[number]]
        for entry, message in enumerate(self._receives, self.entries - len(self._receives)):
            sources += [_packed(entry, part.offset, part.box) for part in message.parts if part.source == number]
        step.boundary += [task for source in sources for task in self._copy(number, source, patch)]
        return patch


def _around(inner: Box, outer: Box) -> Iterator[Box]:
    """Disjoint slabs that cover the rest of `outer`."""
    for axis, (inside, outside) in enumerate(zip(inner, outer)):
        for span in (range(outside.start, inside.start), range(inside.stop, outside.stop)):
            if span:
                yield (*inner[:axis], span, *outer[axis + 1 :])
