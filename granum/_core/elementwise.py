"""Records an elementwise operation: NumPy's dtype rules, broadcasting, and delivery into `out`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy

from ..comms.geometry.layouts import Layout
from ..comms.geometry.views import Shape, View, broadcast, whole
from ..kernels.operations import BOOL, COMPARISONS, FLOAT32, FLOAT64, DType, Kind, Operator, copy_as, resolve
from ..runtime.graph import record, turns
from ..runtime.graph.bases import Base
from ..runtime.graph.scalars import Scalar
from . import deferral, handle, masks, orders, traps
from .convert import as_array, as_mask, as_scalar
from .numbers import PLAIN, plain
from .small.shortcuts import surfaced
from .symbols import Symbol

if TYPE_CHECKING:
    from .array import ndarray

_WEAK = frozenset((int, float, complex))
_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}
_COMPLEX128 = numpy.dtype(complex)
_MULTIPLIED_OUT = 17
_MOST_LOOPS = 6
_loops: dict[str, tuple[Any, ...]] = {}
_INTEGER_RANGES = {
    dtype: range(numpy.iinfo(dtype).min, numpy.iinfo(dtype).max + 1) for dtype in map(numpy.dtype, "bhilBHIL")
}


def kind_of_number(value: Any) -> type:
    """The type of a number, or of the one that a symbol stands for."""
    return type(value.sample if type(value) is Symbol else value)


def is_weak(value: Any) -> bool:
    return kind_of_number(value) in _WEAK


def prepare(value: Any) -> Any:
    """An array, or a Python number whose dtype is still open."""
    return value if is_weak(value) else as_array(value)


def kind_of(prepared: Any) -> Kind:
    return kind_of_number(prepared) if is_weak(prepared) else prepared.dtype


def apply(name: str, *inputs: Any) -> ndarray:
    """An operation of the table, as a step of Granum's own: it never traps."""
    return _apply(name, inputs)


def call(name: str, inputs: tuple[Any, ...]) -> ndarray:
    """A ufunc, as the user calls it."""
    return traps.watch(name, inputs, {}, partial(apply, name, *inputs)) if traps.are_set() else _apply(name, inputs)


def as_unary_operator(name: str, array: Any) -> Any:
    return surfaced(_apply(name, (array,)))


def _is_own(value: Any) -> bool:
    kind = type(value)
    return handle.is_array(value) or kind is float or kind is int or kind in PLAIN or handle.is_scalar(value)


def as_operator(array: Any, name: str, left: Any, right: Any) -> Any:
    """Python's operator on `array`, which is one of the operands."""
    if name == "power" and type(right) is int and right == 2 and handle.is_array(left):
        result = call("square", (left,))  # as in NumPy, where booleans then give int8
    elif _is_own(left) and _is_own(right):
        result = call(name, (left, right))
    elif name == "multiply" and _repeats(array, left if right is array else right):
        return (left if right is array else right) * array.__index__()
    elif right is array:  # a reflected operator
        result = deferral.operate(name, left, right) if deferral.is_sparse(left) else call(name, (left, right))
    elif name in ("equal", "not_equal"):
        result = equality(name, array, right)
    else:
        result = NotImplemented if deferral.refuses_ufuncs(right) else operate(name, array, right)
    return result if handle.is_array(result) else surfaced(result)


def _repeats(count: Any, other: Any) -> bool:
    """`[0] * count` is a longer list, as it is with NumPy's integers."""
    return handle.is_scalar(count) and type(other) in (list, tuple, str, bytes) and count.dtype.kind in "iu"


def in_place(array: Any, name: str, other: Any) -> Any:
    turns.take()  # no other thread or handler may write between the read and the write
    try:
        if traps.are_set():
            return traps.watch(name, (array, other), {"out": array}, partial(in_place, array, name, other))
        return deliver(name, _apply(name, (array, other)), array)
    finally:
        turns.give()


def _resolved(name: str, kinds: list[Any]) -> Any:
    """Comparing with the last few loops of this operation is quicker than hashing dtypes."""
    recent = _loops.get(name, ())
    for known, operator in recent:
        if len(known) == len(kinds) and known[0] is kinds[0] and known[-1] is kinds[-1]:
            return operator
    operator = resolve(name, *kinds)
    if len(kinds) <= 2:
        _loops[name] = ((kinds, operator), *recent[: _MOST_LOOPS - 1])
    return operator


def _is_row_major(view: View) -> bool:
    """A quick test, which spares the usual operands a look at `orders`."""
    if view.whole or len(view.shape) < 2:
        return True
    before = 0
    for stride in view.strides:
        if before and abs(stride) > before:
            return False
        before = abs(stride) or before
    return True


def _apply(name: str, inputs: tuple[Any, ...]) -> ndarray:
    """Most calls are on arrays, scalars and Python numbers; they never leave this function."""
    kinds: list[Kind] = []
    operands: list[Any] = []
    first, alike, straight = None, True, True
    for value in inputs:
        kind = type(value)
        if handle.is_array(value):
            array = value
            if array._lazy is not None:
                return _apply_generally(name, inputs)
            array._settle()
            view, base = array._known_view, array._known_base
            straight = straight and _is_row_major(view)
            if first is None:
                first = view
            elif first.shape is not view.shape and first.shape != view.shape:
                alike = False
            kinds.append(base.dtype)
            operands.append((base, view))
        elif kind is float or kind is int or kind is complex:
            kinds.append(kind)
            operands.append(value)
        elif handle.is_scalar(value):
            number = value._scalar
            kinds.append(number.dtype)
            operands.append(number)
        elif kind in PLAIN:
            kinds.append(value.dtype)
            operands.append(Scalar(value.dtype, plain(value)))
        else:
            return _apply_generally(name, inputs)
    if first is not None and alike and not first.shape:
        return _apply_generally(name, inputs)
    if name == "power":
        if type(inputs[1]) not in (int, float) or (kinds[0] is not FLOAT64 and kinds[0] is not FLOAT32):
            return _apply_generally(name, inputs)
        if inputs[1] in _POWERS:
            return _apply(_POWERS[inputs[1]], inputs[:1])
    operator = _resolved(name, kinds)
    for position in range(len(operands)):
        value = operands[position]
        kind = type(value)
        if kind is float or kind is int:
            dtype = operator.inputs[position]
            floating = dtype is FLOAT64 or dtype.kind == "f"
            if not floating and (kind is float or value not in _INTEGER_RANGES.get(dtype, ())):
                return _apply_generally(name, inputs)
            if first is None:
                operands[position] = Scalar(dtype, dtype.type(value))
            elif floating:
                operands[position] = float(value)
        elif kind is complex and (first is None or operator.inputs[position] is not _COMPLEX128):
            return _apply_generally(name, inputs)
    if first is None:
        return handle.over_scalar(record.combine(operator, operands))
    if alike:
        points = first.points()
    else:
        shape = _common_shape([handle.view_of(value).shape for value in inputs if handle.is_array(value)])
        points = whole(shape)
        operands = [_stretched(value, shape) if type(value) is tuple else value for value in operands]
    if not straight:
        return define(operator, points.shape, operands, _order_of(points.shape, operands))
    return handle.over(record.define(operator, points, operands), points, True)


def _order_of(shape: Shape, operands: list[Any]) -> orders.Order:
    return orders.of_operands(shape, *[read[1].strides for read in operands if type(read) is tuple])


def _stretched(operand: Any, shape: Shape) -> Any:
    base, view = operand
    return operand if view.shape == shape else (base, broadcast(view, shape))


def _apply_generally(name: str, given: Sequence[Any]) -> ndarray:
    inputs = [prepare(value) for value in given]
    operator = resolve(name, *map(kind_of, inputs))
    inputs = [_settled(name, value, dtype) for value, dtype in zip(inputs, operator.inputs)]
    if name == "power":
        base, exponent = inputs
        simple = type(exponent) in (int, float) and exponent in _POWERS and kind_of(base) == operator.output
        if simple and (operator.output.kind in "fc" or exponent in (1, 2)):
            return apply(_POWERS[exponent], base)
        if (
            type(exponent) is int
            and 2 < exponent < _MULTIPLIED_OUT
            and kind_of(base) == operator.output
            and operator.output.kind == "c"
        ):
            return _multiplied_out(base, exponent)
        if operator.inputs[1].kind == "i" and _any_negative(exponent):
            raise ValueError("Integers to negative integer powers are not allowed.")
    elif name == "where":  # NumPy's own rule for an integer that the dtype cannot hold
        for place, dtype in enumerate(operator.inputs):
            if _out_of_range(inputs[place], dtype):
                inputs[place] = numpy.where(True, inputs[place], dtype.type(0)).item()
    elif name in COMPARISONS and any(map(_out_of_range, inputs, operator.inputs)):
        return _foregone(name, inputs)
    return run(operator, inputs)


def _multiplied_out(base: ndarray, exponent: int) -> ndarray:
    """A whole power of complex numbers by NumPy's own steps, which then vectorise."""
    result = base if exponent & 1 else None
    while exponent := exponent >> 1:
        base = apply("multiply", base, base)
        if exponent & 1:
            result = base if result is None else apply("multiply", result, base)
    return cast("ndarray", result)


def _settled(name: str, value: Any, dtype: DType) -> Any:
    """A symbol's own value, where that decides which operation is recorded."""
    if type(value) is not Symbol:
        return value
    special = value.test(lambda number: _out_of_range(number, dtype) or (name == "power" and number in _POWERS))
    return value.fixed() if special else value


def _any_negative(exponent: Any) -> bool:
    if not handle.is_ours(exponent):
        return bool(exponent < 0)
    return exponent.dtype.kind == "i" and bool((exponent < 0).any())


def _out_of_range(value: Any, dtype: DType) -> bool:
    return type(value) is int and dtype.kind in "iu" and value not in _INTEGER_RANGES[dtype]


def _foregone(name: str, inputs: list[Any]) -> ndarray:
    """A comparison with an integer that the array's dtype cannot reach has one answer for all elements."""
    answer = getattr(numpy, name)(*(value if type(value) is int else 0 for value in inputs))
    return _filled(inputs[1] if type(inputs[0]) is int else inputs[0], bool(answer))


def _filled(model: Any, answer: bool) -> ndarray:
    shape = getattr(model, "shape", ())
    return define(copy_as(BOOL), shape, [answer], orders.like(model, "K", shape)) if shape else as_array(answer)


def equality(name: str, array: ndarray, other: Any) -> Any:
    if other is None or isinstance(other, str | bytes):
        return _filled(array, name == "not_equal")
    if is_weak(other) or type(other) is Symbol or handle.is_ours(other):
        return apply(name, array, other)
    if not (isinstance(other, int | float | complex | list | tuple | range) or hasattr(other, "__array__")):
        return NotImplemented
    return operate(name, array, other) if getattr(other, "__array_ufunc__", True) is not None else NotImplemented


def operate(name: str, left: ndarray, right: Any) -> Any:
    """An operator. A scalar meets another library's array on that library's terms, so one rank alone may do it."""
    foreign = hasattr(right, "__array_ufunc__") and not (handle.is_ours(right) or type(right) is Symbol)
    if handle.is_scalar(left) and foreign and getattr(right, "ndim", None) != 0 and not handle.is_followed(left):
        return getattr(numpy, name)(left._scalar.value(), right)
    return deferral.operate(name, left, right) if deferral.yields_to(right) else call(name, (left, right))


def broadcast_shapes(*shapes: Shape) -> Shape:
    return _common_shape([tuple(shape) for shape in shapes])


def _common_shape(shapes: list[Shape]) -> Shape:
    extents: list[int] = []  # from the last axis on
    for shape in shapes:
        for place in range(len(shape)):
            extent = shape[-1 - place]
            if place == len(extents):
                extents.append(extent)
            elif extents[place] == 1:
                extents[place] = extent
            elif extent != 1 and extent != extents[place]:
                listed = " ".join([str(shape).replace(" ", "") for shape in shapes])
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    extents.reverse()
    return tuple(extents)


def operand(value: Any, dtype: DType, shape: Shape) -> Any:
    """A prepared value, as `record` takes it."""
    if handle.is_array(value) and handle.view_of(value).shape == shape:
        return value._base, handle.view_of(value)
    if type(value) in _WEAK:
        return value if type(value) is float and dtype.kind == "f" else dtype.type(value).item()
    if type(value) is Symbol:
        return value.as_scalar(dtype)
    if handle.is_any_scalar(value):
        return value._scalar
    return value._base, value._view if value._view.shape == shape else broadcast(value._view, shape)


def _scalar_of(value: Any, dtype: DType) -> Scalar:
    if type(value) is Symbol:
        return value.as_scalar(dtype)
    return Scalar(dtype, dtype.type(value)) if type(value) in _WEAK else as_scalar(value)._scalar


def run(operator: Operator, inputs: Sequence[Any]) -> ndarray:
    """Broadcast prepared inputs and record the operator on them. Without any axes, the result is a scalar."""
    for value in inputs:
        if handle.is_array(value) and value._lazy is not None:
            if (selection := masks.on_selections(run, operator, inputs)) is not None:
                return selection
            break
    shape = broadcast_shapes(*[value.shape for value in inputs if not is_weak(value)])
    if not shape:
        return handle.over_scalar(record.combine(operator, list(map(_scalar_of, inputs, operator.inputs))))
    operands = [operand(value, dtype, shape) for value, dtype in zip(inputs, operator.inputs)]
    return define(operator, shape, operands, _order_of(shape, operands))


def define(
    operator: Operator, shape: Shape, operands: list[Any], order: orders.Order, layout: Layout | None = None
) -> ndarray:
    """A new array of the operator's results, whose axes lie in this order."""
    if order:
        operands = [(read[0], orders.turned(read[1], order)) if type(read) is tuple else read for read in operands]
    points = orders.turned(whole(shape), order).points()
    base = record.define(operator, points, operands, orders.turned_layout(layout, shape, order))
    return orders.turned_back(base, order)


def _write(base: Base, view: View, source: Any) -> None:
    """A pending result is stored in its own order, and so by the kernel that computes it."""
    if type(source) is tuple and not _is_row_major(source[1]) and source[0].layout is None:
        order = orders.of_operands(view.shape, source[1].strides)
        view, source = orders.turned(view, order), (source[0], orders.turned(source[1], order))
    record.write(base, view, source)


def warn_of_lost_imaginary_part(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        warnings.warn("Casting complex values to real discards the imaginary part", numpy.exceptions.ComplexWarning, 4)


def assign(target: ndarray, value: Any) -> None:
    """`target[...] = value`."""
    view = handle.view_of(target)
    if not target._writeable:
        raise ValueError("assignment destination is read-only")
    if not handle.is_scalar(value) and (not handle.is_array(value) or handle.view_of(value).shape != view.shape):
        value = fitted(as_array(value, target.dtype), view.shape)
    base = target._base
    if value.dtype is not base.dtype:
        warn_of_lost_imaginary_part(value.dtype, base.dtype)
        traps.check_cast(value, base.dtype)
    _write(base, view, operand(value, base.dtype, view.shape))


def fitted(value: ndarray, shape: Shape) -> ndarray:
    given = value.shape
    if len(given) > len(shape) and set(given[: len(given) - len(shape)]) == {1}:
        value = value[(0,) * (len(given) - len(shape)) + (...,)]
    if value.ndim > len(shape) or any(n not in (1, m) for n, m in zip(value.shape[::-1], shape[::-1])):
        raise ValueError(f"could not broadcast input array from shape {given} into shape {shape}".replace(", ", ","))
    return value


def check_cast(name: str, source: DType, target: DType, casting: Any = "same_kind") -> None:
    if source != target and not numpy.can_cast(source, target, casting):
        # NumPy's own exception class is private; this call raises it.
        try:
            numpy.positive(numpy.empty(0, source), out=numpy.empty(0, target), casting=casting)
        except TypeError as error:
            error.ufunc = getattr(numpy, name, numpy.positive)  # type: ignore[attr-defined]
            raise error from None


def deliver(name: str, result: ndarray, out: Any, casting: Any = "same_kind", where: Any = True) -> ndarray:
    """Store the result of the ufunc `name` in `out`, and return that. A NumPy array gets all of it, on every rank."""
    if handle.is_array(out) and handle.is_array(result) and where is True and out._writeable:
        if out._lazy is not None and masks.replace(out, result):
            return out
        base, view = out._base, out._view
        if result._view.shape == view.shape and result._base.dtype == base.dtype:
            _write(base, view, (result._base, result._view))
            return out
    if handle.is_subclass(out):
        deliver(name, result, handle.plain(out), casting, where)
        return out
    if not handle.is_array(out) and not isinstance(out, numpy.ndarray):
        raise TypeError(f"`out` must be an array, not {type(out).__name__}")
    check_cast(name, result.dtype, out.dtype, casting)
    mask = where if where is True else as_mask(where)
    if (shape := broadcast_shapes(result.shape, getattr(mask, "shape", ()), out.shape)) != out.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {out.shape} doesn't match the broadcast shape {shape}"
        )
    if isinstance(out, numpy.ndarray):
        numpy.copyto(out, result.to_numpy(), casting, numpy.asarray(mask))
        return cast("ndarray", out)
    if not out._writeable:
        raise ValueError("output array is read-only")
    if mask is not True:
        warn_of_lost_imaginary_part(result.dtype, out.dtype)
        traps.check_cast(result, out.dtype, mask)
        result = apply("where", mask, run(copy_as(out.dtype), [result]), out)
    assign(out, result)
    return out
