"""Transforms in stages: a local transform takes the axes that no rank shares, and a transpose frees the others.

A result stays in the layout of its last stage, in which the inverse transform starts.
"""

import math
from typing import Any

from .._core.array import ndarray
from .._core.elementwise import apply
from .._core.handle import from_base
from .._numpy.creation import arange, copy, positions, zeros
from .._numpy.shapes import concatenate, reshape_temporary, swapaxes
from ..comms.geometry.layouts import REPLICATED, Layout, balanced, make_layout, on_grid, seen_through
from ..comms.geometry.views import Shape
from ..kernels import fourier
from ..kernels.operations import DType
from ..kernels.spaces.vendor import Kind
from ..runtime.algorithms.scratch import address
from ..runtime.algorithms.shards import copy_into, redistributed, shards_in
from ..runtime.context import context
from ..runtime.graph import record
from ..runtime.graph.bases import Base
from ._planned import by_plan, scale_of

_SHORT = 32  # points, below which a lone transform is left to one rank
_LONGEST_CHIRP = math.isqrt(2**63 - 1)


def _library(name: str, values: Any, **options: Any) -> Any:
    return context().space.vendor.fft(name, values, **options)


def _is_whole(layout: Layout, axis: int) -> bool:
    return layout is REPLICATED or len(layout.owners[axis]) == 1


def _layout_for(array: ndarray, axes: Shape, later: Shape = ()) -> Layout | None:
    """A layout in which some of `axes` are whole, and if possible the `later` ones too.

    None if the last of `axes` is so long, and the other axes so short, that it must itself be shared out.
    """
    state, shape = context(), array.shape
    record.compute(array._base)
    assert array._base.layout is not None
    if state.replicates(array.size):
        return REPLICATED
    current = seen_through(array._base.layout, array._view)
    if current is not REPLICATED and len(current.boxes) == state.ranks and any(_is_whole(current, k) for k in axes):
        return current
    free = [axis for axis in range(array.ndim) if axis not in axes + later]
    order = (*free, *later, *sorted(axes, key=lambda axis: -shape[axis])[:-1])
    for count in range(len(free), len(order) + 1):
        if math.prod(shape[axis] for axis in order[:count]) >= state.ranks:
            return balanced(shape, state.ranks, order[:count])
    if shape[axes[-1]] >= max(state.ranks**2, _SHORT):
        return None
    return balanced(shape, state.ranks, order) if order else on_grid(shape, (1,))


def _writable(array: ndarray, layout: Layout, owned: bool) -> Base:
    as_it_is = owned and array._view.whole and array._base.layout is layout
    return array._base if as_it_is else redistributed(array._base, array._view, layout)


def resized(array: ndarray, axis: int, length: int) -> ndarray:
    """Cut off, or filled up with zeros."""
    front = (slice(None),) * axis + (slice(min(length, array.shape[axis])),)
    if length <= array.shape[axis]:
        return array[front]
    padded = zeros((*array.shape[:axis], length, *array.shape[axis + 1 :]), array.dtype)
    padded[front] = array
    return padded


def _phases(numerators: ndarray, period: int, inverse: bool, dtype: DType) -> ndarray:
    angles = numerators * ((2 if inverse else -2) * math.pi / period)
    return (apply("cos", angles) + 1j * apply("sin", angles)).astype(dtype, copy=False)


def _by_chirps(array: ndarray, inverse: bool, norm: str) -> ndarray:
    """Bluestein's way for a length without useful factors: a convolution, whose length is a power of two."""
    n, last = array.shape[-1], array.ndim - 1
    if n > _LONGEST_CHIRP:
        raise ValueError(f"a transform of more than {_LONGEST_CHIRP} points needs a length with two large factors")
    length = 1 << (2 * n - 2).bit_length()

    def chirp(index: ndarray, sign: bool) -> ndarray:
        return _phases(index * index % (2 * n), 2 * n, sign, array.dtype)

    weights = chirp(arange(n), inverse)
    distances = apply("minimum", length // 2 - abs(arange(length) - length // 2), n)
    spectrum = complex_transform(chirp(distances, not inverse), (0,), False, "backward", owned=True)
    spectrum = spectrum * complex_transform(resized(array * weights, last, length), (last,), False, "backward")
    scale = scale_of(n, inverse, norm)
    return complex_transform(spectrum, (last,), True, "backward", owned=True)[..., :n] * weights * scale


def _long_transform(array: ndarray, axis: int, inverse: bool, norm: str) -> ndarray:
    """One axis is folded into a matrix, whose columns are transformed, turned in phase, and transformed as rows."""
    lines, n = array.swapaxes(axis, -1), array.shape[axis]
    rows = next(factor for factor in range(math.isqrt(n), 0, -1) if n % factor == 0)
    if rows < context().ranks:
        return swapaxes(_by_chirps(lines, inverse, norm), axis, -1)
    shape, ahead = (*lines.shape[:-1], rows, n // rows), (0,) * (array.ndim - 1)
    folded = complex_transform(lines.reshape(shape), (array.ndim - 1,), inverse, norm)
    folded = folded * _phases(
        positions(shape, (*ahead, 1, 0)) * positions(shape, (*ahead, 0, 1)), n, inverse, array.dtype
    )
    folded = complex_transform(folded, (array.ndim,), inverse, norm, owned=True)
    return swapaxes(reshape_temporary(folded.swapaxes(-1, -2), lines.shape), axis, -1)


def complex_transform(
    array: ndarray, axes: Shape, inverse: bool, norm: str, owned: bool = False, later: Shape = ()
) -> ndarray:
    """Along distinct axes. The memory of an `owned` array may be used for the result."""
    while axes:
        layout = _layout_for(array, axes, later)
        if layout is None:
            array, axes, owned = _long_transform(array, axes[-1], inverse, norm), axes[:-1], False
            continue
        ready = tuple(sorted(axis for axis in axes if _is_whole(layout, axis)))
        if not owned and array._view.whole and array._base.layout is layout:
            source, result = array._base, record.new_base(array.shape, array.dtype, layout)
        else:
            source = result = _writable(array, layout, owned)
        array = from_base(result)
        _transform_shard(result, source, ready, inverse, norm)
        del source  # before the next stage needs memory
        axes, owned = tuple(axis for axis in axes if axis not in ready), True
    return array


def _transform_shard(result: Base, source: Base, axes: Shape, inverse: bool, norm: str) -> None:
    """Both have one layout, and may be the same."""
    if by_plan(Kind.INVERSE if inverse else Kind.FORWARD, result, source, axes, norm):
        return
    context().space.take_stream()
    target, values = result.shard(), source.shard()
    axes = tuple(axis for axis in axes if values.size and values.shape[axis] > 1)
    if _by_own_kernel(target, values, axes, inverse, norm):
        return
    if result is not source:
        copy_into(target, values)
    if axes:
        found = _library("ifftn" if inverse else "fftn", target, axes=axes, norm=norm, overwrite_x=True)
        if address(found) != address(target):
            copy_into(target, found)


def _by_own_kernel(target: Any, values: Any, axes: Shape, inverse: bool, norm: str) -> bool:
    """Transform, and say so, if that kernel serves these local values."""
    space, lengths = context().space, [values.shape[axis] for axis in axes]
    if not (axes and values.size and fourier.serves(space, values, lengths)):
        return False
    kind, scale = Kind.INVERSE if inverse else Kind.FORWARD, scale_of(math.prod(lengths), inverse, norm)
    for axis in reversed(axes):
        fourier.transform(space, kind, target, values, axis, scale)
        values, scale = target, 1
    return True


def _local_real(kind: Kind, values: Any, result: Base, axis: int, n: int, norm: str) -> ndarray:
    """An inverse transform may change the values."""
    space, inverse = context().space, kind is Kind.TO_REAL
    if values.size and fourier.serves(space, values, [n]):
        fourier.transform(space, kind, result.shard(), values, axis, scale_of(n, inverse, norm))
    elif values.size:
        # NumPy ignores these imaginary parts, and cuFFT leaves their effect undefined.
        for point in (0, n // 2)[: 2 - n % 2] if inverse else ():
            values[(*[slice(None)] * axis, slice(point, point + 1))].imag = 0
        name, options = ("irfft", {"n": n, "overwrite_x": True}) if inverse else ("rfft", {})
        copy_into(result.shard(), _library(name, values, axis=axis, norm=norm, **options))
    return from_base(result)


def _new_like(shape: Shape, layout: Layout, axis: int, length: int, dtype: DType) -> Base:
    """In the same layout, with another length along a whole axis."""
    if layout is not REPLICATED:
        layout = make_layout([*layout.cuts[:axis], (0, length), *layout.cuts[axis + 1 :]], layout.owners, layout.origin)
    return record.new_base((*shape[:axis], length, *shape[axis + 1 :]), dtype, layout)


def real_forward(array: ndarray, axis: int, norm: str, dtype: DType) -> ndarray:
    """A new array of `dtype`."""
    layout, half = _layout_for(array, (axis,)), array.shape[axis] // 2 + 1
    if layout is None:
        return copy(resized(_long_transform(array.astype(dtype), axis, False, norm), axis, half))
    in_place = array._view.whole and array._base.layout is layout
    values = shards_in(array._base, array._view, layout).values
    result = _new_like(array.shape, layout, axis, half, dtype)
    if in_place and by_plan(Kind.FROM_REAL, result, array._base, (axis,), norm):
        return from_base(result)
    return _local_real(Kind.FROM_REAL, values, result, axis, array.shape[axis], norm)


def real_inverse(array: ndarray, axis: int, n: int, norm: str, dtype: DType, owned: bool) -> ndarray:
    """From `n // 2 + 1` complex points to `n` of `dtype`."""
    layout, before = _layout_for(array, (axis,)), (slice(None),) * axis
    if layout is None:
        mirrored = array[(*before, slice((n - 1) // 2, 0, -1))].conj()
        return apply("real", _long_transform(concatenate([array, mirrored], axis), axis, True, norm))
    source, result = _writable(array, layout, owned), _new_like(array.shape, layout, axis, n, dtype)
    if by_plan(Kind.TO_REAL, result, source, (axis,), norm):
        return from_base(result)
    return _local_real(Kind.TO_REAL, source.shard(), result, axis, n, norm)
