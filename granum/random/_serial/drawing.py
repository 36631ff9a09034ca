"""Arrays that NumPy draws on the host, a slab at a time.

Its older methods take their numbers element by element in row-major order, so slabs in that order give what one call
would, and leave the same state.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from math import prod
from typing import Any

import numpy
from numpy.typing import NDArray

from ..._core.array import ndarray
from ..._core.convert import as_array
from ..._core.forms import as_shape
from ..._core.handle import from_base, is_array
from ..._core.small import door
from ...comms.geometry.boxes import extents
from ...comms.geometry.layouts import Box
from ...comms.geometry.views import Shape
from ...kernels.policy import limits
from ...runtime.algorithms import storage
from ...runtime.context import context
from ...runtime.graph import agreement, record
from ...runtime.graph.transfer import slices

Stream = numpy.random.RandomState
WORD_BYTES = 8  # no element is larger
_NUMBERS = frozenset((int, float, numpy.float64, numpy.int64))


def fits_slab(size: int) -> bool:
    return size * WORD_BYTES <= storage.SLAB_BYTES


def taken_over(drawn: Any) -> Any:
    """Our array for one that NumPy has just drawn. Single numbers, and arrays of other things, stay as they are."""
    if type(drawn) is not numpy.ndarray or drawn.dtype.kind not in "biufc":
        return drawn
    if door.is_open() and drawn.ndim and 0 < drawn.size <= min(limits.at_once, limits.sharded_from - 1):
        door.done()
        return door.wrap(drawn)
    return as_array(drawn)


def on_host(value: Any) -> Any:
    return value.to_numpy() if is_array(value) else value


@contextmanager
def _undone_on_error(stream: Stream) -> Iterator[dict[str, Any]]:
    """NumPy checks all parameters before it draws, so a bad one in a late slab must not move the stream."""
    state = stream.get_state(legacy=False)
    try:
        yield state
    except Exception:
        stream.set_state(state)
        raise


def in_slabs(
    stream: Stream, shape: Shape, draw: Callable[[Box], NDArray[Any]], given: Any, core: Shape = ()
) -> ndarray:
    """The array of which `draw` gives each box, with the axes `core` after those of `shape`. It is not empty.

    `given` has the host values, other than the state, that the numbers follow from.
    """
    boxes = storage.slabs(shape, min(WORD_BYTES * prod(core), storage.SLAB_BYTES))
    with _undone_on_error(stream) as start:
        slabs = (((*box, *map(range, core)), draw(box)) for box in boxes)
        first = next(slabs)
        base = record.new_base(shape + core, first[1].dtype)
        agreement.made_from(base, [start, given])
        assert base.layout is not None
        own = base.layout.box(base.shape, context().rank)
        for box, values in chain([first], slabs):
            common = tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(own or (), box))
            if own is not None and all(common):
                context().space.from_host(_within(base.shard(), own, common), _within(values, box, common))
    return from_base(base)


def _within(values: Any, box: Box, part: Box) -> Any:
    return values[tuple(slice(inner.start - outer.start, inner.stop - outer.start) for outer, inner in zip(box, part))]


def _part(parameter: Any, box: Box) -> Any:
    """What broadcasts to a box. Every rank needs it, since it decides how far the stream moves."""
    spans = zip(slices(box)[len(box) - parameter.ndim :], parameter.shape)
    return on_host(parameter[tuple(span if extent > 1 else slice(None) for span, extent in spans)])


def elementwise(stream: Stream, name: str, size: Any, *given: Any, **options: Any) -> Any:
    """NumPy's method of this name, whose parameters broadcast."""
    method = getattr(stream, name)
    if size is None and _NUMBERS.issuperset(map(type, given)):
        return method(*given, **options)
    parameters = [value if is_array(value) else numpy.asarray(value) for value in given]
    shapes = [parameter.shape for parameter in parameters]
    shape = numpy.broadcast_shapes(*shapes) if size is None else as_shape(size)
    if numpy.broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"Output size {shape} is not compatible with broadcast dimensions of inputs {shapes}.")
    if fits_slab(prod(shape)):
        return taken_over(method(*map(on_host, given), size=size, **options))

    def draw(box: Box) -> Any:
        parts = [_part(array, box) if array.ndim else value for array, value in zip(parameters, given)]
        agreement.require(parts)
        return method(*parts, size=extents(box), **options)

    return in_slabs(stream, shape, draw, name)


def vectors(stream: Stream, size: Any, length: int, method: Callable[..., Any], *given: Any, **options: Any) -> Any:
    """One of NumPy's methods that draw whole vectors along a last axis, from parameters that do not broadcast."""
    given, shape = tuple(map(on_host, given)), () if size is None else as_shape(size)
    if not shape or fits_slab(prod(shape) * length):
        return taken_over(method(*given, size, **options))
    return in_slabs(stream, shape, lambda box: method(*given, extents(box), **options), given, (length,))


def integers(stream: Stream, low: Any, high: Any, size: Any, dtype: Any) -> Any:
    """NumPy's `randint`."""
    low, high = (0, low) if high is None else (low, high)
    if numpy.dtype(dtype).itemsize >= 4:
        return elementwise(stream, "randint", size, low, high, dtype=dtype)
    if size is None or fits_slab(prod(as_shape(size))) or any(map(numpy.iterable, (low, high))):
        return taken_over(stream.randint(on_host(low), on_host(high), size, dtype))
    Stream(0).randint(low, high, dtype=dtype)  # for NumPy's errors
    narrow = _NarrowIntegers(stream, int(low), int(high) - 1 - int(low), numpy.dtype(dtype))
    return in_slabs(stream, as_shape(size), narrow.draw, [low, high])


class _NarrowIntegers:
    """NumPy cuts these out of 32-bit words and drops the rest of the last word, which between slabs must be kept."""

    def __init__(self, stream: Stream, low: int, highest: int, dtype: numpy.dtype[Any]) -> None:
        self._stream, self._low, self._highest, self._dtype = stream, low, highest, dtype
        self._spare: NDArray[Any] = numpy.empty(0, numpy.int32)

    def _candidates(self, count: int) -> Any:
        """From as few words as hold so many."""
        bits = 1 if self._dtype.kind == "b" else 8 * self._dtype.itemsize
        words = self._stream.randint(1 << 32, size=-(-count * bits // 32), dtype=numpy.uint32).astype("<u4")
        if bits == 1:
            return numpy.unpackbits(words.view(numpy.uint8), bitorder="little")
        return words.view(f"<u{bits // 8}") & ((1 << self._highest.bit_length()) - 1)

    def draw(self, box: Box) -> Any:
        count, found = prod(extents(box)), [self._spare]
        if not self._highest:
            return numpy.full(extents(box), self._low, self._dtype)
        while (missing := count - sum(map(len, found))) > 0:
            candidates = self._candidates(missing)
            found.append(candidates[candidates <= self._highest])
        accepted = numpy.concatenate(found)
        self._spare = accepted[count:].copy()
        return (accepted[:count] + self._low).astype(self._dtype).reshape(extents(box))
