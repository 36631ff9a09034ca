"""Reductions over any axes."""

import warnings
from functools import cache, lru_cache
from math import prod as product
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core import elementwise, masks, orders, traps
from .._core.array import ndarray
from .._core.convert import as_array, as_scalar
from .._core.elementwise import apply
from .._core.forms import as_axes, as_dtype
from .._core.handle import from_base, over, over_scalar
from .._core.library_calls import Result, library_call
from .._core.rules import Call, rule
from ..comms.geometry.views import Shape, View, permute
from ..kernels.operations import BOOL, DType, identity, resolve
from ..kernels.settings import settings
from ..runtime.graph import record, taping
from .creation import positions
from .reproducible import reproducible_sum
from .scans import running_products

__all__ = ["sum", "prod", "min", "max", "amin", "amax", "mean", "any", "all"]

_WITHOUT_IDENTITY = ("minimum", "maximum", "fmin", "fmax")


def reduce(name: str, array: ndarray, axes: Shape, dtype: DType) -> ndarray:
    """Join the elements along `axes` by an operation of the table, in `dtype` and in any order."""
    if array.ndim > 1 and (order := orders.of_operands(array.shape, array._view.strides)):
        # In the order of memory, in which a pending operand is computed and NumPy's result lies.
        view, turned_axes, back = _in_order(array._view, order, axes)
        result = reduce(name, over(array._base, view, False), turned_axes, dtype)
        return result.transpose(back) if back else result
    is_exact = settings().reproducible and not taping.follows(array._base)  # no gradient goes through its integers
    if name == "add" and is_exact and dtype.kind in "fc" and axes and array.size:
        return reproducible_sum(array, axes, dtype, _reduce_as_it_comes)
    if name == "multiply" and dtype.kind in "fc" and axes and array.size:
        return _product(array.astype(dtype, copy=False), axes)
    return _reduce_as_it_comes(name, array, axes, dtype)


@lru_cache(maxsize=256)
def _in_order(view: View, order: Shape, axes: Shape) -> tuple[View, Shape, Shape]:
    """The turned view, its reduced axes, and what turns the result back if that is needed."""
    kept = [axis for axis in order if axis not in axes]
    back = () if kept == sorted(kept) else orders.inverse(tuple(kept))
    return permute(view, order), tuple(sorted(map(order.index, axes))), back


def _kept(array: ndarray, axes: Shape) -> Shape:
    return tuple(extent for axis, extent in enumerate(array.shape) if axis not in axes)


@library_call(lambda factors, axes: Result(_kept(factors, axes), factors.dtype))
def _product(factors: ndarray, axes: Shape) -> ndarray:
    """Any order will do if no choice of factors leaves the dtype's range, or none leads back. Else it is NumPy's."""

    def total(array: ndarray) -> ndarray:
        return from_base(record.reduce(resolve("multiply", array.dtype, array.dtype), array._base, array._view, axes))

    result, info = total(factors), numpy.finfo(factors.dtype)
    most, least = total(apply("maximum", abs(factors), 1)), total(apply("minimum", abs(factors), 1))
    if ((most < info.max) & (least > info.tiny) | (most == 1) | (least == 1) | (most != most)).all():
        return result
    lines = factors.transpose(sorted(range(factors.ndim), key=axes.__contains__)).reshape(*result.shape, -1)
    return running_products(lines, result.ndim)[..., -1].copy()


def _reduce_as_it_comes(name: str, array: ndarray, axes: Shape, dtype: DType) -> ndarray:
    operator = resolve(name, dtype, dtype)
    if not axes:
        return (array if array.ndim else as_scalar(array)).astype(dtype)
    if (total := masks.reduced(array, operator)) is not None:
        return over_scalar(total)
    view = array._view
    if len(axes) == len(view.shape):
        return over_scalar(record.reduce_to_scalar(operator, array._base, view))
    return from_base(record.reduce(operator, array._base, view, axes))


@cache
def wide(dtype: DType) -> DType:
    """Sums of floats run in double precision, which keeps long ones at least as accurate as NumPy's."""
    return numpy.promote_types(dtype, numpy.float64) if dtype.kind in "fc" else dtype


def finish(result: ndarray, shape: Shape, axes: Shape, keepdims: bool, out: Any) -> ndarray:
    if keepdims and shape:
        result = result[tuple(None if axis in axes else slice(None) for axis in range(len(shape)))]
    if out is None:
        return result
    if getattr(out, "shape", result.shape) != result.shape:
        raise ValueError(f"output parameter has the shape {out.shape}, but the reduction gives {result.shape}")
    return elementwise.deliver("add", result, out, "unsafe")


def reduction(
    name: str, a: Any, axis: Any, dtype: DTypeLike | None, out: Any, keepdims: bool, initial: Any, where: Any
) -> ndarray:
    array = as_array(a)
    axes = () if not array.ndim and axis in (0, -1) else as_axes(axis, array.ndim)
    plain = dtype is out is initial is None and where is True and not keepdims and not traps.are_set()
    if plain and (array.dtype.char in "dD" if name == "add" else name in _WITHOUT_IDENTITY and array.size):
        return reduce(name, array, axes, array.dtype)
    if dtype is None and name in ("add", "multiply"):
        dtype = out.dtype if isinstance(out, ndarray) else _sum_dtype(array.dtype)
    target = array.dtype if dtype is None else as_dtype(dtype)
    if name in _WITHOUT_IDENTITY and initial is None:
        if where is not True:
            raise ValueError(
                f"reduction operation '{name}' does not have an identity, "
                "so to use a where mask one has to specify 'initial'"
            )
        if 0 in (array.shape[k] for k in axes):
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
    result = _joined(name, array, axes, target, initial, where)
    if name in ("add", "multiply") and traps.are_set():
        terms = [_masked(array, where, array.dtype.type(1)), as_array(1 if initial is None else initial)]
        traps.check_fold(name, finish(result, array.shape, axes, True, None), terms, axes)
    return finish(result, array.shape, axes, keepdims, out)


@traps.silenced
def _joined(name: str, array: ndarray, axes: Shape, target: DType, initial: Any, where: Any) -> ndarray:
    working = wide(target) if name == "add" else numpy.dtype("f4") if name == "multiply" and target == "f2" else target
    if (working != target or where is not True) and not numpy.can_cast(array.dtype, target):
        array = array.astype(target)
    if where is not True:
        array = _masked(array, where, identity(resolve(name, target, target)))
    start = None if initial is None else as_array(initial, target).astype(target)
    if start is not None and name == "multiply" and axes and array.size:  # it may keep the product in range
        first = positions(array.shape, tuple(int(axis in axes) for axis in range(array.ndim))) == 0
        array, start = apply("where", first, start * array.astype(target), array.astype(target)), None
    result = reduce(name, array, axes, working)
    return (result if start is None else apply(name, result, start)).astype(target, copy=False)


def _sum_dtype(dtype: DType) -> DType:
    return numpy.dtype("i8" if dtype.kind in "bi" else "u8" if dtype.kind == "u" else dtype)


def _masked(array: ndarray, where: Any, filler: Any) -> ndarray:
    masked = apply("where", where, array, filler)
    if masked.shape != array.shape:
        raise ValueError(f"a where mask cannot be broadcast to the shape {array.shape}")
    return masked


def sum(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> ndarray:
    """The sum over `axis`, or over all elements, fused with the expression that makes `a`.

    Floats are added in double precision. Their last bits depend on the number of ranks, unless GRANUM_REPRODUCIBLE is
    set. The sum of all elements is a scalar that every rank holds.
    """
    return reduction("add", a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> ndarray:
    """The product over `axis`, or over all elements. It leaves the dtype's range only where NumPy's does."""
    return reduction("multiply", a, axis, dtype, out, keepdims, initial, where)


def min(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> ndarray:
    """The least element over `axis`, or of all; NaN if there is one. Fused with the expression that makes `a`."""
    return reduction("minimum", a, axis, None, out, keepdims, initial, where)


def max(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> ndarray:
    """The greatest element over `axis`, or of all; NaN if there is one. Fused with the expression that makes `a`."""
    return reduction("maximum", a, axis, None, out, keepdims, initial, where)


amin, amax = min, max


def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> ndarray:
    """Whether some element over `axis` is true. Fused, and the same on every rank, so that all may branch on it."""
    return reduction("logical_or", a, axis, BOOL, out, keepdims, None, where)


def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> ndarray:
    """Whether every element over `axis` is true. Fused, and the same on every rank, so that all may branch on it."""
    return reduction("logical_and", a, axis, BOOL, out, keepdims, None, where)


def mean(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ndarray:
    """The average over `axis`, or of all elements: a fused `sum` in double precision, divided by the count."""
    array = as_array(a)
    axes = as_axes(axis, array.ndim)
    target = as_dtype(array.dtype if dtype is None and array.dtype.kind in "fc" else dtype)
    total = sum(array, axes, wide(target), where=where)  # first, since it counts a selection on its way
    count: Any = product(array.shape[k] for k in axes)
    if count == 0:
        warnings.warn("Mean of empty slice", RuntimeWarning, stacklevel=2)
    if where is not True:
        count = sum(apply("logical_and", where, apply("logical_or", array, True)), axes)
    return finish((total / count).astype(target, copy=False), array.shape, axes, keepdims, out)


@rule(_product, {0: (0,)})
def _gradient_of_product(call: Call) -> list[Any]:
    """The product of the other factors, also where some are zero."""
    (axes,), factors = call.arguments, call.values[0]
    is_zero = factors == 0
    others = apply("where", is_zero, 1, factors)
    g, whole = (finish(each, factors.shape, axes, True, None) for each in (call.cotangent, prod(others, axes)))
    counts = (g != 0) & (sum(is_zero, axes, keepdims=True) == is_zero)
    return [apply("where", counts, g * whole / others, 0)]
