"""The transforms, with NumPy's arguments, dtypes and errors."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from .._core import elementwise
from .._core.array import ndarray
from .._core.convert import as_array
from .._numpy.creation import empty
from .._numpy.products import conjugated
from ..comms.geometry.views import Shape
from ._stages import complex_transform, real_forward, real_inverse, resized

Numbers = Sequence[Any] | None
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _norm(norm: str | None) -> str:
    if norm is not None and norm not in _OPPOSITE:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return norm or "backward"


def _plan(array: ndarray, s: Numbers, axes: Numbers, from_half: bool = False) -> list[tuple[int, int]]:
    """Each transform's axis and length. With `from_half`, the last one makes real points of half a spectrum."""
    if axes is None:
        axes = range(-(array.ndim if s is None else len(s)), 0)
    sizes = [None] * len(axes) if s is None else s
    if len(sizes) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    plan = []
    for number, (axis, size) in enumerate(zip(axes, sizes), 1):
        axis = normalize_axis_index(axis, array.ndim)
        if size is None and from_half and number == len(axes):
            size = 2 * (array.shape[axis] - 1)
        elif size is None or size == -1:
            size = array.shape[axis]
        plan.append((axis, _points(size)))
    return plan


def _points(n: Any) -> int:
    if operator.index(n) < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    return int(n)


def _fitted(array: ndarray, plan: list[tuple[int, int]]) -> ndarray:
    for axis, length in plan:
        array = array if length == array.shape[axis] else resized(array, axis, length)
    return array


def _complex(
    array: ndarray, plan: list[tuple[int, int]], inverse: bool, norm: str, owned: bool = False, later: Shape = ()
) -> ndarray:
    axes, dtype = tuple(axis for axis, _ in plan), numpy.result_type(array.dtype, 1j)
    if len(set(axes)) < len(axes):
        return _complex(_complex(array, plan[-1:], inverse, norm), plan[:-1], inverse, norm)
    if array.dtype != dtype:
        array, owned = array.astype(dtype), True
    array = _fitted(array, plan)
    return complex_transform(array, axes, inverse, norm, owned, later) if array.size else array.copy()


def _deliver(result: ndarray, out: Any) -> ndarray:
    if out is None:
        return result
    if getattr(out, "shape", result.shape) != result.shape:
        raise ValueError("output array has wrong shape.")
    return elementwise.deliver("positive", result, out)


def _either_way(a: Any, s: Numbers, axes: Numbers, norm: str | None, inverse: bool) -> ndarray:
    array = as_array(a)
    plan = _plan(array, s, axes)
    return _complex(array, plan, inverse, _norm(norm)) if plan else array


def fftn(a: Any, s: Numbers = None, axes: Numbers = None, norm: str | None = None, out: Any = None) -> ndarray:
    return _deliver(_either_way(a, s, axes, norm, inverse=False), out)


def ifftn(a: Any, s: Numbers = None, axes: Numbers = None, norm: str | None = None, out: Any = None) -> ndarray:
    return _deliver(_either_way(a, s, axes, norm, inverse=True), out)


def _half_spectrum(array: ndarray, axis: int, n: int, norm: str) -> ndarray:
    dtype = numpy.result_type(array.dtype, 1j)
    array = _fitted(array.astype(numpy.finfo(dtype).dtype, copy=False), [(axis, n)])
    if not array.size:
        return resized(array, axis, n // 2 + 1).astype(dtype)
    return real_forward(array, axis, norm, dtype)


def rfftn(a: Any, s: Numbers = None, axes: Numbers = None, norm: str | None = None, out: Any = None) -> ndarray:
    array, scaling = as_array(a), _norm(norm)
    plan = _plan(array, s, axes)
    if array.dtype.kind == "c":
        raise TypeError(f"a real transform cannot take an array of {array.dtype}")
    return _deliver(_complex(_half_spectrum(array, *plan[-1], scaling), plan[:-1], False, scaling, owned=True), out)


def irfftn(a: Any, s: Numbers = None, axes: Numbers = None, norm: str | None = None, out: Any = None) -> ndarray:
    array, scaling = as_array(a), _norm(norm)
    plan = _plan(array, s, axes, from_half=True)
    (axis, n), dtype = plan[-1], numpy.finfo(numpy.result_type(array.dtype, 1j)).dtype
    half = _fitted(_complex(array, plan[-2::-1], True, scaling, later=(axis,)), [(axis, n // 2 + 1)])
    if not half.size:
        return _deliver(empty(resized(half, axis, n).shape, dtype), out)
    result = real_inverse(half, axis, n, scaling, dtype, owned=len(plan) > 1)
    return _deliver(result.astype("f2") if array.dtype == "f2" and len(plan) == 1 else result, out)


def _along_one_axis(transform: Callable[..., ndarray]) -> Callable[..., ndarray]:
    def function(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> ndarray:
        return transform(a, None if n is None else [_points(n)], [axis], norm, out)

    function.__name__ = function.__qualname__ = transform.__name__[:-1]
    return function


def _along_two_axes(transform: Callable[..., ndarray]) -> Callable[..., ndarray]:
    def function(
        a: Any, s: Numbers = None, axes: Numbers = (-2, -1), norm: str | None = None, out: Any = None
    ) -> ndarray:
        return transform(a, s, axes, norm, out)

    function.__name__ = function.__qualname__ = f"{transform.__name__[:-1]}2"
    return function


fft, ifft, rfft, irfft = map(_along_one_axis, (fftn, ifftn, rfftn, irfftn))
fft2, ifft2, rfft2, irfft2 = map(_along_two_axes, (fftn, ifftn, rfftn, irfftn))


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> ndarray:
    return irfft(conjugated(as_array(a)), n, axis, _OPPOSITE[_norm(norm)], out)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> ndarray:
    return _deliver(rfft(a, n, axis, _OPPOSITE[_norm(norm)]).conj(), out)
