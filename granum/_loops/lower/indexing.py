"""Subscripts of arrays: elements, views, and selections by arrays and masks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...kernels.operations import INT64, UINT64
from . import arrays, numbers
from .arrays import Many
from .values import (
    MODEST,
    Array,
    Code,
    Formula,
    Number,
    Read,
    Thing,
    Unsupported,
    Value,
    minus,
    number,
    plus,
    size_of,
    times,
)
from .writer import Cause, Writer


class Span(NamedTuple):
    """A slice."""

    start: Number | None
    stop: Number | None
    step: Number | None


class Index(NamedTuple):
    """An integer. It may be `proven` to lie on its axis, or `trusted` not to be negative, which is then checked."""

    value: Number
    proven: bool
    trusted: bool


class Selection(NamedTuple):
    """Elements of `array`, whose places `place` spells. A basic index gives the view itself, which is `in_order`."""

    array: Array
    shape: tuple[Code, ...]
    place: arrays.Element
    in_order: bool
    reads: tuple[Read, ...] = ()


Item = Span | Index | Value
_NEAR = 64
_ALL = Span(None, None, None)


def code_of(value: Number) -> Code:
    return value.code if value.constant is None else int(value.constant)


def wraps(index: Number) -> bool:
    """Whether it is known to get just below zero, as `i - 1` does on a ring."""
    return -_NEAR <= index.low < 0 or index.high < 0


def position(writer: Writer, index: Index, extent: Code) -> Code:
    value = numbers.as_index(index.value)
    if index.proven:
        return writer.short(code_of(value))
    code, trusted = writer.short(code_of(value)), index.trusted and not wraps(value)
    if value.high < 0:
        code = writer.short(plus(extent, code))
    elif value.low < 0 and not trusted:
        code = writer.let(f"{code} + {extent} if {code} < 0 else {code}")
    if not (
        isinstance(extent, int) and ((value.low >= 0 and value.high < extent) or -extent <= value.low <= value.high < 0)
    ):
        guessed = trusted and value.low < 0 <= value.high
        writer.check(f"pk.uint64({code}) >= pk.uint64({extent})", Cause.GUESS if guessed else Cause.CHECK)
    return code


def _bound(writer: Writer, given: Number | None, extent: Code, default: Code, backwards: bool) -> Code:
    if given is None:
        return default
    value, floor, ceiling = numbers.as_index(given), -backwards, minus(extent, int(backwards))
    code = writer.short(code_of(value))
    if code == 0 and not backwards:
        return 0
    if isinstance(code, int) and isinstance(extent, int):
        return slice(code, None, -1 if backwards else 1).indices(extent)[0]
    from_end, from_start = f"max({code} + {extent}, {floor})", f"min({code}, {ceiling})"
    both = f"{from_end} if {code} < 0 else {from_start}"
    return writer.let(from_start if value.low >= 0 else from_end if value.high < 0 else both)


def _sliced(writer: Writer, span: Span, extent: Code) -> tuple[Code, Code, Code]:
    """The first index, the count and the step."""
    step = 1 if span.step is None else writer.short(code_of(numbers.as_index(span.step)))
    if not isinstance(step, int):
        writer.check(f"{step} <= 0 or {step} > {MODEST}")
    elif not 0 < abs(step) <= MODEST:
        raise Unsupported(f"a slice has the step {step}")
    backwards = isinstance(step, int) and step < 0
    start = _bound(writer, span.start, extent, minus(extent, 1) if backwards else 0, backwards)
    stop = _bound(writer, span.stop, extent, -1 if backwards else extent, backwards)
    distance, stride = (minus(start, stop), minus(0, step)) if backwards else (minus(stop, start), step)
    if span.start is None and span.stop is None and stride == 1:
        return start, extent, step
    if isinstance(distance, int) and isinstance(stride, int):
        return start, max(-(-distance // stride), 0), step
    count = f"max({distance}, 0)"
    return start, writer.let(count if stride == 1 else f"({count} + {stride} - 1) // {stride}"), step


def _axes_of(item: Item) -> int:
    if isinstance(item, Thing):
        return 0
    return len(item.shape) if isinstance(item, Many) and item.dtype.kind == "b" else 1


def select(writer: Writer, array: Array, items: Sequence[Item]) -> Selection:
    """Makes all checks."""
    items = [arrays.formula(writer, item) if arrays.is_sequence(item) else item for item in items]  # type: ignore[arg-type]
    missing = len(array.shape) - sum(map(_axes_of, items))
    dots = [place for place, item in enumerate(items) if isinstance(item, Thing) and item.value is Ellipsis]
    if missing < 0 or len(dots) > 1 or (dots and not missing):
        raise Unsupported(f"the index on line {writer.line} does not fit its array")
    first = dots[0] if dots else len(items)
    items[first : first + 1] = [_ALL] * missing
    shape: list[Code] = []
    strides: list[Code] = []
    pickers: dict[int, Formula] = {}  # by the axis of the view
    offset: Code = 0
    axis, lane = 0, array.lane
    for item in items:
        if isinstance(item, Index):
            offset = plus(offset, times(position(writer, item, array.shape[axis]), array.strides[axis]))
            lane = axis if item.value.turn and array.whole == 1 else lane
        elif isinstance(item, Span):
            start, count, step = _sliced(writer, item, array.shape[axis])
            offset = plus(offset, times(start, array.strides[axis]))
            shape.append(count)
            strides.append(writer.short(times(step, array.strides[axis])))
        elif isinstance(item, Thing) and item.value is None:
            shape.append(1)
            strides.append(0)
        elif isinstance(item, Many):
            for picker in _pickers(writer, arrays.formula(writer, item), array.shape[axis:]):
                pickers[len(shape)] = picker
                shape.append(array.shape[axis])
                strides.append(array.strides[axis])
                axis += 1
            continue
        else:
            raise Unsupported(f"line {writer.line} has an index that is no integer, slice or array")
        axis += _axes_of(item)
    if not shape:  # an element, which needs no address of its own
        place = f"pk.span_at({array.address}, pk.{array.dtype.name})[{offset}]"
        return Selection(replace(array, lane=lane), (), lambda _: place, True)
    address = writer.short(plus(array.address, times(offset, array.dtype.itemsize)))
    turned = array.turned and sum(extent != 1 for extent in shape) > 1
    view = replace(
        array, address=address, shape=tuple(shape), strides=tuple(strides), whole=0, turned=turned, lane=lane
    )
    if not pickers:
        return Selection(view, view.shape, lambda indices: arrays.at(view, indices), True)
    advanced = [place for place, item in enumerate(items) if isinstance(item, Index | Many)]
    if advanced[-1] - advanced[0] >= len(advanced):
        raise Unsupported(f"slices stand between the index arrays on line {writer.line}")
    return _picked(writer, view, pickers)


def _picked(writer: Writer, view: Array, pickers: dict[int, Formula]) -> Selection:
    common = arrays.common_shape(writer, [picker.shape for picker in pickers.values()])
    spread = [arrays.broadcast(picker, common) for picker in pickers.values()]
    first, last = min(pickers), max(pickers) + 1

    def place(indices: Sequence[Code]) -> str:
        own = indices[first : first + len(common)]
        return arrays.at(
            view, [*indices[:first], *[one.element(own) for one in spread], *indices[first + len(common) :]]
        )

    reads = tuple(Read(read.array, False) for picker in spread for read in picker.reads)
    ours = view.ours or any(picker.ours for picker in spread)
    if ours != view.ours:
        raise Unsupported(f"line {writer.line} indexes an array of NumPy by one of Granum")
    return Selection(view, (*view.shape[:first], *common, *view.shape[last:]), place, False, reads)


def _pickers(writer: Writer, given: Formula, extents: Sequence[Code]) -> list[Formula]:
    """For each axis that an index array or a mask stands for, its positions: stored, checked and not negative."""
    if given.dtype.kind == "b":
        for own, extent in zip(given.shape, extents):
            arrays.same_extent(writer, own, extent)
        return [arrays.formula(writer, found) for found in nonzero(writer, given)]
    if given.dtype.kind not in "iu" or given.dtype == UINT64:
        raise Unsupported(f"line {writer.line} has an index array of {given.dtype}")
    positions = writer.buffer(INT64, given.shape, given.ours)
    writer.passes_over(given.shape)
    with writer.loops(given.shape) as indices:
        index = Index(number(given.element(indices), given.dtype.type), False, False)
        writer.emit(f"{arrays.at(positions, indices)} = {position(writer, index, extents[0])}")
    return [arrays.formula(writer, positions)]


def nonzero(writer: Writer, mask: Formula) -> list[Array]:
    found = [writer.buffer(INT64, [size_of(mask.shape)], mask.ours) for _ in mask.shape]
    count = writer.let(0)
    writer.know(count, size_of(mask.shape))
    writer.passes_over(mask.shape)
    with writer.loops(mask.shape) as indices:
        for positions, index in zip(found, indices):
            writer.emit(f"{arrays.at(positions, [count])} = {index}")
        writer.emit(f"{count} += pk.int64(pk.bool({mask.element(indices)}))")
    return [replace(positions, shape=(count,)) for positions in found]


def read(writer: Writer, selection: Selection) -> Any:
    array = selection.array
    if selection.shape and selection.in_order:
        return array
    arrays.note_read(writer, array)
    if not selection.shape:
        return number(writer.let(selection.place(()), array.dtype), array.dtype.type, array.ours)
    # NumPy puts the picked axes first in memory.
    turned = array.turned or (len(selection.shape) > 1 and selection.shape[0] is array.shape[0])
    return Formula(
        array.dtype, selection.shape, selection.place, (Read(array, False), *selection.reads), array.ours, turned
    )


def whole(array: Array) -> Selection:
    return Selection(array, array.shape, lambda indices: arrays.at(array, indices), True)


def prepare_store(writer: Writer, target: Selection, value: Value, alone: bool = True) -> Callable[[], None]:
    """Makes all checks, and returns what then stores. Unless it is `alone`, other stores may come in between."""
    array = target.array
    arrays.note_write(writer, array)
    if not target.shape:
        if not isinstance(value, Number):
            raise Unsupported(f"line {writer.line} stores an array in an element")
        code = numbers.converted(writer, value, array.dtype)
        return lambda: writer.emit(f"{target.place(())} = {code}")
    source = arrays.for_store(writer, value, array.dtype, target.shape)
    if alone or not any(arrays.may_overlap(writer, read.array, array) for read in source.reads):
        source = arrays.unaffected(writer, source, array, target.in_order)
        return lambda: arrays.fill(writer, target.place, source, target.in_order)
    spare = writer.buffer(array.dtype, target.shape, False)

    def store() -> None:
        arrays.fill(writer, lambda indices: arrays.at(spare, indices), source)
        arrays.fill(writer, target.place, arrays.formula(writer, spare), target.in_order)

    return store
