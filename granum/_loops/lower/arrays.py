"""Array expressions as loops: formulas, their storing, and assignments that may overlap."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy

from ...kernels.operations import COMPARISONS, DType
from . import numbers
from .values import (
    MOST,
    Array,
    Code,
    Formula,
    Group,
    Number,
    Read,
    Unsupported,
    Value,
    as_dtype,
    cast,
    is_integral,
    number,
    outside,
    plus,
    size_of,
    times,
)
from .writer import Writer

Many = Array | Formula
Element = Callable[[Sequence[Code]], str]
_SHORT_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}
_VECTORS_FROM = 32  # elements


class Impure(Unsupported):
    """A function stores to memory that its caller can see, so Python could not just call it again."""


def offset(array: Array, indices: Sequence[Code]) -> Code:
    return reduce(plus, [0, *map(times, indices, array.strides)])


def at(array: Array, indices: Sequence[Code]) -> str:
    return f"pk.span_at({array.address}, pk.{array.dtype.name})[{offset(array, indices)}]"


def note_read(writer: Writer, array: Array) -> None:
    for root in array.roots:
        writer.lanes.setdefault(root, set()).add(array.lane)


def note_write(writer: Writer, array: Array) -> None:
    if writer.oldest_writable is not None and max(array.roots) > -writer.oldest_writable:
        raise Impure(f"the function that writes on line {writer.line} is called inside an expression")
    note_read(writer, array)
    writer.written |= array.roots


def formula(writer: Writer, value: Value) -> Formula:
    """Any operand, as an array. A number has no axes."""
    if isinstance(value, Formula):
        return value
    if isinstance(value, Array):
        note_read(writer, value)
        return Formula(value.dtype, value.shape, lambda i: at(value, i), (Read(value, True),), value.ours, value.turned)
    if isinstance(value, Number) and len(set(map(numpy.dtype, value.kinds))) == 1:
        code = writer.let(value.code, value.storage)
        return Formula(value.storage, (), lambda _: code, (), value.ours)
    if isinstance(value, Group) and value.kind in ("tuple", "list") and value.items:
        return formula(writer, stacked(writer, value.items, None, False))
    raise Unsupported(f"line {writer.line} needs an array or a number of one type")


def rearranged(source: Formula, shape: Sequence[Code], indices_of: Callable[..., Sequence[Code]]) -> Formula:
    reads = tuple(Read(read.array, False) for read in source.reads)
    return replace(source, shape=tuple(shape), element=lambda i: source.element(indices_of(i)), reads=reads)


def converted(source: Formula, dtype: DType) -> Formula:
    if source.dtype.kind == "c" and dtype.kind not in "cb":
        raise Unsupported("complex numbers lose their imaginary parts")
    if source.dtype.kind == "f" and dtype.kind == "u" and dtype.itemsize >= 4:
        raise Unsupported(f"floats become {dtype}, which NumPy does in several ways")
    return replace(source, dtype=dtype, element=lambda i: cast(source.element(i), source.dtype, dtype))


def same_extent(writer: Writer, a: Code, b: Code) -> Code:
    """Python takes over if they differ, be it to broadcast or to raise."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise Unsupported(f"the shapes on line {writer.line} do not fit")
    writer.check("" if a == b else f"{a} != {b}")
    return b if isinstance(b, int) else a


def common_shape(writer: Writer, shapes: Sequence[Sequence[Code]]) -> tuple[Code, ...]:
    extents: list[Code] = []
    for axis in range(-max(map(len, shapes)), 0):
        given = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        extents.append(reduce(lambda a, b: same_extent(writer, a, b), given) if given else 1)
    return tuple(extents)


def broadcast(source: Formula, shape: Sequence[Code]) -> Formula:
    """To a shape that is known to fit."""
    lead = len(shape) - len(source.shape)
    if not lead and [extent == 1 for extent in source.shape] == [extent == 1 for extent in shape]:
        return replace(source, shape=tuple(shape))
    return rearranged(source, shape, lambda i: [0 if n == 1 else k for n, k in zip(source.shape, i[lead:])])


def fitted(writer: Writer, source: Formula, shape: Sequence[Code]) -> Formula:
    """As the right side of an assignment to this shape."""
    if len(source.shape) > len(shape):
        raise Unsupported(f"line {writer.line} assigns more axes than its target has")
    for given, wanted in zip(reversed(source.shape), reversed(shape)):
        if given != 1:
            same_extent(writer, given, wanted)
    return broadcast(source, shape)


def elementwise(writer: Writer, name: str, operands: Sequence[Value], ours: bool = False) -> Formula:
    given = [one if isinstance(one, Number) else formula(writer, one) for one in operands]
    integral = [
        all(map(is_integral, one.kinds)) if isinstance(one, Number) else one.dtype.kind in "biu" for one in given
    ]
    exact = name in COMPARISONS and all(integral)
    choices: list[list[Any]] = [[]]
    for one in given:
        kinds = [numbers.weak_kind(one, kind, exact) for kind in one.kinds] if isinstance(one, Number) else [one.dtype]
        choices = [[*earlier, kind] for earlier in choices for kind in kinds]
    chosen, *others = dict.fromkeys(numbers.operator_for(name, kinds) for kinds in choices)
    if others:
        raise Unsupported(f"the dtype on line {writer.line} changes from turn to turn")
    if name == "power" and chosen.output.kind == "i":
        if not isinstance(given[1], Number):
            raise Unsupported("integers are raised to an array of powers")
        writer.check(outside(given[1], 0, MOST))
    sources = []
    for one, dtype in zip(given, chosen.inputs):
        if isinstance(one, Number):
            writer.check(numbers.misfit(one, dtype))
            one = number(as_dtype(one, dtype), dtype.type, one.ours)
        sources.append(converted(formula(writer, one), dtype))
    shape = common_shape(writer, [source.shape for source in sources])
    wide = [source for source in sources if len(source.shape) > 1]
    sources = [broadcast(source, shape) for source in sources]
    size = writer.sample(size_of(shape)) or 0
    from_libm = size < _VECTORS_FROM
    writer.charge_call(shape)

    def element(indices: Sequence[Code]) -> str:
        return numbers.spelling(chosen, [source.element(indices) for source in sources], from_libm)

    reads = tuple(read for source in sources for read in source.reads)
    ours = ours or any(source.ours for source in sources)
    return Formula(chosen.output, shape, element, reads, ours, bool(wide) and all(source.turned for source in wide))


def operate(writer: Writer, name: str, *operands: Value) -> Formula:
    """One of Python's operators. NumPy has short cuts for some powers."""
    base, exponent = operands[0], operands[-1]
    if not all(isinstance(operand, Number | Many) for operand in operands):
        raise Unsupported(f"line {writer.line} has an operand that is neither a number nor an array")
    if name == "power" and isinstance(base, Many) and isinstance(exponent, Number):
        if base.dtype.kind == "b":
            raise Unsupported("booleans are raised to a power")
        if (base.dtype.kind in "fc" and exponent.constant in _SHORT_POWERS) or exponent.code == "2":
            return elementwise(writer, _SHORT_POWERS[exponent.constant], [base])
    return elementwise(writer, name, operands)


def fill(writer: Writer, place: Element, source: Formula, independent: bool = True) -> None:
    writer.passes_over(source.shape)
    with writer.loops(source.shape, independent) as indices:
        writer.emit(f"{place(indices)} = {source.element(indices)}")


def copied(writer: Writer, source: Formula) -> Array:
    array = writer.buffer(source.dtype, source.shape, source.ours)
    fill(writer, lambda indices: at(array, indices), source)
    return array


def stored(writer: Writer, value: Value) -> Any:
    """With memory of its own for each formula, as a variable needs."""
    if isinstance(value, Group):
        return Group(value.kind, tuple(stored(writer, item) for item in value.items))
    if isinstance(value, Formula) and value.turned:
        raise Unsupported(f"line {writer.line} makes an array that NumPy would lay out by columns")
    return copied(writer, value) if isinstance(value, Formula) else value


def in_memory(writer: Writer, value: Value) -> Array:
    """For a moment's use."""
    return value if isinstance(value, Array) else copied(writer, formula(writer, value))


def may_overlap(writer: Writer, a: Array, b: Array) -> bool:
    return not a.roots.isdisjoint(b.roots) or (writer.aliased and max(a.roots) >= 0 and max(b.roots) >= 0)


def unaffected(writer: Writer, source: Formula, target: Array, in_order: bool) -> Formula:
    """A formula that stores to the target do not change. Stores `in_order` may overwrite what has just been read."""
    for array, aligned in source.reads:
        same = (array.address, array.strides, array.dtype) == (target.address, target.strides, target.dtype)
        if may_overlap(writer, array, target) and not (same and aligned and in_order):
            return formula(writer, copied(writer, source))
    return source


def for_store(writer: Writer, value: Value, dtype: DType, shape: Sequence[Code]) -> Formula:
    """The right side of an assignment, after all of its checks."""
    if isinstance(value, Number):
        value = number(numbers.converted(writer, value, dtype), dtype.type)
    elif isinstance(value, Group) and value.kind in ("tuple", "list") and value.items:
        value = stacked(writer, value.items, dtype, False)
    return converted(fitted(writer, formula(writer, value), shape), dtype)


def stacked(writer: Writer, items: Sequence[Value], dtype: DType | None, ours: bool) -> Array:
    """As `np.array` makes it from a list."""
    items = [stacked(writer, item.items, dtype, ours) if is_sequence(item) else item for item in items]  # type: ignore[union-attr]
    if items and all(isinstance(item, Number) for item in items):
        dtype = _common_dtype(items) if dtype is None else dtype
        sources = [for_store(writer, item, dtype, ()) for item in items]
    elif items and all(isinstance(item, Many) for item in items):
        sources = [formula(writer, item) for item in items]
        dtype = numpy.result_type(*[source.dtype for source in sources]) if dtype is None else dtype
    else:
        raise Unsupported(f"line {writer.line} makes an array of something else than numbers or arrays")
    if len({len(source.shape) for source in sources}) > 1:
        raise Unsupported(f"the shapes on line {writer.line} do not fit")
    shape = [reduce(lambda a, b: same_extent(writer, a, b), extents) for extents in zip(*[s.shape for s in sources])]
    array = writer.buffer(dtype, (len(items), *shape), ours)
    for row, source in enumerate(sources):
        fill(writer, lambda indices, row=row: at(array, [row, *indices]), converted(source, dtype))  # type: ignore[misc]
    return array


def is_sequence(value: Value) -> bool:
    return isinstance(value, Group) and value.kind in ("tuple", "list")


def _common_dtype(items: Sequence[Any]) -> DType:
    found = {numpy.dtype(bool)}
    for item in items:
        found = {numpy.promote_types(dtype, kind) for dtype in found for kind in item.kinds}
    if len(found) > 1:
        raise Unsupported("the dtype of a new array changes from turn to turn")
    return found.pop()
