"""The transforms, with NumPy's arguments, dtypes and errors."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from .._core import orders
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.library_calls import Result, library_call
from .._core.orders import ROW_MAJOR, Order
from .._numpy.creation import empty
from .._numpy.products import conjugated
from .._numpy.selection import into
from ..comms.geometry.views import Shape
from ..kernels.operations import DType
from ..kernels.policy import limits
from ..kernels.spaces.vendor import Kind
from ..runtime.context import context
from ._planned import Planned, planned, record_planned
from ._stages import complex_transform, real_forward, real_inverse, resized

Numbers = Sequence[Any] | None
Plan = tuple[tuple[int, int], ...]  # each transform's axis and length
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _norm(norm: str | None) -> str:
    if norm is not None and norm not in _OPPOSITE:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return norm or "backward"


def _plan(array: ndarray, s: Numbers, axes: Numbers, from_half: bool = False) -> Plan:
    """With `from_half`, the last transform makes real points of half a spectrum."""
    context().space.vendor.require("fft")  # a missing library is reported on the line of the call
    return _plan_for(
        array.shape, None if s is None else _integers(s), None if axes is None else _integers(axes), from_half
    )


def _integers(numbers: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([None if number is None else operator.index(number) for number in numbers])


@lru_cache(maxsize=256)
def _plan_for(shape: Shape, s: Numbers, axes: Numbers, from_half: bool) -> Plan:
    if axes is None:
        axes = range(-len(shape if s is None else s), 0)
    sizes = [None] * len(axes) if s is None else s
    if len(sizes) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    plan = []
    for number, (axis, size) in enumerate(zip(axes, sizes), 1):
        axis = normalize_axis_index(axis, len(shape))
        if size is None and from_half and number == len(axes):
            size = 2 * (shape[axis] - 1)
        elif size is None or size == -1:
            size = shape[axis]
        plan.append((axis, _points(size)))
    return tuple(plan)


def _points(n: Any) -> int:
    if operator.index(n) < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    return int(n)


def _fitted(array: ndarray, plan: Plan) -> ndarray:
    for axis, length in plan:
        array = array if length == array.shape[axis] else resized(array, axis, length)
    return array


def _complex(array: ndarray, plan: Plan, inverse: bool, norm: str, owned: bool = False, later: Shape = ()) -> ndarray:
    axes, dtype = tuple(axis for axis, _ in plan), numpy.result_type(array.dtype, 1j)
    if len(set(axes)) < len(axes):
        return _complex(_complex(array, plan[-1:], inverse, norm), plan[:-1], inverse, norm)
    if array.dtype != dtype:
        array, owned = array.astype(dtype), True
    array = _fitted(array, plan)
    return complex_transform(array, axes, inverse, norm, owned, later) if array.size else array.copy()


def _shape_after(array: ndarray, plan: Plan) -> Shape:
    lengths = dict(plan[::-1])  # the first of a plan runs last
    return tuple(lengths.get(axis, extent) for axis, extent in enumerate(array.shape))


def _complex_result(array: ndarray, plan: Plan, *_: Any) -> Result:
    return Result(_shape_after(array, plan), numpy.result_type(array.dtype, 1j))


def _half_result(array: ndarray, plan: Plan, norm: str) -> Result:
    axis, n = plan[-1]
    return _complex_result(array, (*plan[:-1], (axis, n // 2 + 1)))


def _real_result(array: ndarray, plan: Plan, norm: str) -> Result:
    dtype = numpy.finfo(numpy.result_type(array.dtype, 1j)).dtype
    return Result(_shape_after(array, plan[::-1]), array.dtype if array.dtype == "f2" and len(plan) == 1 else dtype)


_complex_node = library_call(_complex_result)(_complex)


@lru_cache(maxsize=256)
def _in_one_call(kind: Kind, shape: Shape, dtype: DType, plan: Plan, norm: str) -> tuple[Order, Planned] | None:
    """With the order that the operand's axes need for it: as they are, or else with the transformed ones last."""
    lengths, axes = dict(plan), range(len(shape))
    if len(lengths) < len(plan) or dtype == "f2" or not plan:
        return None
    full = tuple([lengths.get(axis, shape[axis]) for axis in axes])
    if (found := planned(kind, full, tuple(lengths), dtype, norm)) is not None:
        return ROW_MAJOR, found
    order = (*[axis for axis in axes if axis not in lengths], *lengths)
    found = planned(kind, tuple([full[axis] for axis in order]), tuple(axes[-len(plan) :]), dtype, norm)
    return None if found is None else (order, found)


def transform(kind: Kind, array: ndarray, plan: Plan, norm: str) -> ndarray:
    """Record it as one call of the library where that can be, and otherwise as an algorithm in stages."""
    may_be_planned = limits.alone and context().space.vendor.plans_transforms
    if may_be_planned and (found := _in_one_call(kind, array.shape, array.dtype, plan, norm)) is not None:
        order, call = found
        array = array.transpose(order) if order else array
        if array.shape != call.source_shape:
            array = _fitted(array, tuple(enumerate(call.source_shape)))
        return orders.turned_back(record_planned(call, array), order)
    if kind in (Kind.FORWARD, Kind.INVERSE):
        return _complex_node(array, plan, kind is Kind.INVERSE, norm)
    return (_from_real if kind is Kind.FROM_REAL else _to_real)(array, plan, norm)


def _either_way(a: Any, s: Numbers, axes: Numbers, norm: str | None, inverse: bool) -> ndarray:
    array = as_array(a)
    plan = _plan(array, s, axes)
    return transform(Kind.INVERSE if inverse else Kind.FORWARD, array, plan, _norm(norm)) if plan else array


def fftn(a: Any, s: Numbers = None, axes: Numbers = None, norm: str | None = None, out: Any = None) -> ndarray:
    """The discrete Fourier transform over `axes`, by default all.

    Axes that are cut cost a transpose between the ranks. The result stays in the transposed layout, from which the
    inverse starts.
    """
    return into(out, _either_way(a, s, axes, norm, inverse=False))


def ifftn(a: Any, s: Numbers = None, axes: Numbers = None, norm: str | None = None, out: Any = None) -> ndarray:
    """The inverse of `fftn`.

    Axes that are cut cost a transpose between the ranks.
    """
    return into(out, _either_way(a, s, axes, norm, inverse=True))


def _half_spectrum(array: ndarray, axis: int, n: int, norm: str) -> ndarray:
    dtype = numpy.result_type(array.dtype, 1j)
    array = _fitted(array.astype(numpy.finfo(dtype).dtype, copy=False), ((axis, n),))
    if not array.size:
        return resized(array, axis, n // 2 + 1).astype(dtype)
    return real_forward(array, axis, norm, dtype)


@library_call(_half_result)
def _from_real(array: ndarray, plan: Plan, norm: str) -> ndarray:
    return _complex(_half_spectrum(array, *plan[-1], norm), plan[:-1], False, norm, owned=True)


def rfftn(a: Any, s: Numbers = None, axes: Numbers = None, norm: str | None = None, out: Any = None) -> ndarray:
    """The discrete Fourier transform of real values, without the negative frequencies of the last transformed axis.

    Axes that are cut cost a transpose between the ranks.
    """
    array, scaling = as_array(a), _norm(norm)
    plan = _plan(array, s, axes)
    if array.dtype.kind == "c":
        raise TypeError(f"a real transform cannot take an array of {array.dtype}")
    return into(out, transform(Kind.FROM_REAL, array, plan, scaling))


@library_call(_real_result)
def _to_real(array: ndarray, plan: Plan, norm: str) -> ndarray:
    (axis, n), dtype = plan[-1], numpy.finfo(numpy.result_type(array.dtype, 1j)).dtype
    half = _fitted(_complex(array, plan[-2::-1], True, norm, later=(axis,)), ((axis, n // 2 + 1),))
    if half.size:
        result = real_inverse(half, axis, n, norm, dtype, owned=len(plan) > 1)
    else:
        result = empty(resized(half, axis, n).shape, dtype)
    return result.astype(_real_result(array, plan, norm).dtype, copy=False)


def irfftn(a: Any, s: Numbers = None, axes: Numbers = None, norm: str | None = None, out: Any = None) -> ndarray:
    """The inverse of `rfftn`. Give `s` if the last axis had an odd length.

    Axes that are cut cost a transpose between the ranks.
    """
    array, scaling = as_array(a), _norm(norm)
    return into(out, transform(Kind.TO_REAL, array, _plan(array, s, axes, from_half=True), scaling))


def _along_one_axis(general: Callable[..., ndarray], summary: str) -> Callable[..., ndarray]:
    def function(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> ndarray:
        return general(a, None if n is None else [_points(n)], [axis], norm, out)

    function.__name__ = function.__qualname__ = general.__name__[:-1]
    function.__doc__ = f"{summary}\n\n`n` crops or pads the axis. An axis that is cut costs a transpose."
    return function


def _along_two_axes(general: Callable[..., ndarray], summary: str) -> Callable[..., ndarray]:
    def function(
        a: Any, s: Numbers = None, axes: Numbers = (-2, -1), norm: str | None = None, out: Any = None
    ) -> ndarray:
        return general(a, s, axes, norm, out)

    function.__name__ = function.__qualname__ = f"{general.__name__[:-1]}2"
    function.__doc__ = f"{summary}\n\nThis is `{general.__name__}`, by default over the last two axes."
    return function


fft = _along_one_axis(fftn, "The discrete Fourier transform along one axis.")
ifft = _along_one_axis(ifftn, "The inverse of `fft`.")
rfft = _along_one_axis(rfftn, "The discrete Fourier transform of real values, without the negative frequencies.")
irfft = _along_one_axis(irfftn, "The inverse of `rfft`. Give `n` if the length was odd.")
fft2 = _along_two_axes(fftn, "The discrete Fourier transform over two axes.")
ifft2 = _along_two_axes(ifftn, "The inverse of `fft2`.")
rfft2 = _along_two_axes(rfftn, "The discrete Fourier transform of real values over two axes.")
irfft2 = _along_two_axes(irfftn, "The inverse of `rfft2`. Give `s` if the last axis had an odd length.")


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> ndarray:
    """The real spectrum of a signal with Hermitian symmetry, of which `a` is the first half."""
    return irfft(conjugated(as_array(a)), n, axis, _OPPOSITE[_norm(norm)], out)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> ndarray:
    """The inverse of `hfft`."""
    return into(out, rfft(a, n, axis, _OPPOSITE[_norm(norm)]).conj())
