"""Launches the tiles of a temporal block on CPU cores.

One kernel serves a set of kinds of rows, however often and in whatever order they come: a table of orders tells it.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy

from .body import Shape
from .emit.tiles import Kind, emit
from .emit.writer import ceil_divide
from .launch import Launch, Task
from .lower import translate_bodies
from .spaces.host import Stream
from .table import Table, fixed, looked_up
from .translate import Translation
from .workunits.tiles import CURSOR_WORDS, RECORD_WORDS, clip_orders

Box = tuple[range, ...]
_OUTER = Table(slots=1)  # holds only the address of the step's table


class Place(NamedTuple):
    """In a tile, an array's element lies `origin + point . strides + tile . steps` bytes past a table's address.

    An array with `rows` is a ring in the worker's own memory, where row z lies at `(z + shift) % rows`.
    """

    entry: int
    origin: int
    strides: Shape
    steps: Shape = (0, 0, 0)
    rows: int = 0
    shift: int = 0


class Order(NamedTuple):
    """Work `lag` rows behind the front, on the points of `box` that lie `near` a tile's first corner.

    It has a place for each row of its kind. `constants` is the table entry of its first constant.
    """

    kind: Kind
    lag: int
    box: Box
    near: Box
    places: tuple[Place, ...]
    constants: int = 0


class TileKernel(NamedTuple):
    translation: Translation
    kinds: dict[Kind, int]


@lru_cache(maxsize=256)
def tile_kernel(kinds: frozenset[Kind]) -> TileKernel:
    ordered = sorted(kinds, key=repr)
    translation = translate_bodies("openmp", emit(ordered), [kind.body for kind in ordered], clip_orders)
    return TileKernel(translation, {kind: number for number, kind in enumerate(ordered)})


def record_bytes(orders: Sequence[Order]) -> int:
    """The room that a worker needs for its notes, in whole cache lines."""
    return ceil_divide(sum([RECORD_WORDS + CURSOR_WORDS * len(order.places) for order in orders]), 8) * 64


class _TileLaunch(Launch):
    """Its kernel reads the table for itself."""

    __slots__ = ("orders",)
    orders: object

    def run(self, table: bytes, stream: Stream) -> None:
        super().run(_OUTER.pack(0, 0, numpy.frombuffer(table, numpy.uint8).ctypes.data), stream)


class Tiles(NamedTuple):
    """Tiles of one `size` that cover a box. Each worker has `share` bytes of scratch memory, from `memory` on."""

    kernel: TileKernel
    box: Box
    size: Shape
    workers: int
    memory: int
    share: int

    def tasks(self, orders: Sequence[Order], step: int, rounds: int) -> list[Task]:
        """The front moves by `step` rows. The tiles are dealt out to so many launches."""
        words = numpy.array([word for order in orders for word in self._words(order)], numpy.int64)
        counts = [ceil_divide(len(span), size) for span, size in zip(self.box, self.size)]
        numbers = {"orders_address": words.ctypes.data, "count": len(orders), "step": step, "workers": self.workers}
        numbers |= {"memory": self.memory, "memory_bytes": self.share}
        numbers |= {"records_offset": self.share - record_bytes(orders), "tiles1": counts[1], "tiles2": counts[2]}
        for axis, (span, size) in enumerate(zip(self.box, self.size)):
            numbers |= {f"corner{axis}": span.start, f"size{axis}": size}
        tasks: list[Task] = []
        total = prod(counts)
        length = ceil_divide(total, rounds * self.workers) * self.workers
        for first in range(0, total, length):
            numbers |= {"first_tile": first, "tiles": min(length, total - first)}
            arguments = {name: fixed(number) for name, number in numbers.items()}
            arguments["table_address"] = looked_up(_OUTER.slots[0])
            launch = _TileLaunch(self.kernel.translation, self.workers, arguments)
            launch.orders, launch.divisible = words, False
            tasks.append(launch)
        return tasks

    def _words(self, order: Order) -> list[int]:
        words = [self.kernel.kinds[order.kind], order.lag, len(order.places), order.constants]
        words += [end for span in (*order.box, *order.near) for end in (span.start, span.stop)]
        for entry, origin, strides, steps, rows, shift in order.places:
            words += (entry, origin, *strides, *steps, rows, shift)
        return words
