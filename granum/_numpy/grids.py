"""Coordinate grids and ranges. They come from global positions, and are stored only if somebody keeps them."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply, call, kind_of, prepare
from .._core.forms import NotNumeric, as_dtype, as_shape
from .._core.ordinary import by_numpy
from ..comms.geometry.views import Shape
from ..kernels.operations import BOOL, FLOAT64, INT64, promote
from ..runtime.graph.bases import check_room
from .creation import arange, empty, linspace, positions
from .selection import nonzero
from .shapes import broadcast_arrays, concatenate, moveaxis, ndim, on_axis, reshape, stack

__all__ = ["meshgrid", "mgrid", "ogrid", "r_", "c_", "ix_", "indices", "fromfunction", "logspace", "geomspace"]


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[ndarray, ...]:
    """For vectors of coordinates, a full grid of each. With "xy", the first two axes are exchanged.

    A grid that you keep is stored; `sparse=True` gives arrays that broadcast and take almost no memory.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = tuple(on_axis(reshape(x, -1), axis, len(xi)) for x, axis in zip(xi, axes))
    if not sparse:
        grids = broadcast_arrays(*grids)
    for grid in grids if copy else ():
        check_room(grid.shape, grid.dtype)
    return tuple(grid.copy() for grid in grids) if copy else grids


def _coordinates(shape: Shape, dtype: DTypeLike) -> list[ndarray]:
    check_room(shape, as_dtype(dtype))
    axes = range(len(shape))
    return [positions(shape, tuple(int(k == axis) for k in axes)).astype(dtype, copy=False) for axis in axes]


def indices(dimensions: Any, dtype: DTypeLike = int, sparse: bool = False) -> Any:
    """For each axis of a shape, every element's index along it. Each rank works out its own part."""
    shape = as_shape(tuple(dimensions))
    if sparse:
        return tuple(on_axis(arange(extent, dtype=dtype), axis, len(shape)) for axis, extent in enumerate(shape))
    return stack(_coordinates(shape, dtype)) if shape else empty(0, dtype)


def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: DTypeLike = float, **kwargs: Any) -> Any:
    """Call `function` once, with a Granum array of indices for each axis. They fuse, and take no memory."""
    return function(*_coordinates(as_shape(shape), dtype), **kwargs)


def ix_(*args: Any) -> tuple[ndarray, ...]:
    """Index vectors shaped so that `a[ix_(rows, columns)]` picks every combination of them."""
    lines = []
    for given in args:
        line = as_array(given)
        if line.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if not line.size and not hasattr(given, "dtype"):
            line = line.astype(INT64)
        lines.append(nonzero(line)[0] if line.dtype == BOOL else line)
    return tuple(on_axis(line, axis, len(lines)) for axis, line in enumerate(lines))


def _bounds(item: slice) -> list[Any]:
    bounds = 0 if item.start is None else item.start, item.stop, 1 if item.step is None else item.step
    return [bound.to_numpy()[()] if isinstance(bound, ndarray) else bound for bound in bounds]


def _steps(item: slice) -> tuple[Any, Any, int, Any]:
    """The start, step and length of a slice of a grid, and the dtype. An imaginary step is a count of points."""
    start, stop, step = _bounds(item)
    if not numpy.iscomplexobj(step):
        return start, step, math.ceil((stop - start) / step), numpy.result_type(start, stop, step)
    count = int(abs(step))
    return start, (stop - start) / float(max(count - 1, 1)), count, numpy.result_type(start, stop, abs(step))


class _Grid:
    """Coordinates from slices, as in `mgrid[0:4, 0:1:5j]`; an imaginary step counts points, with both ends.

    `mgrid` stacks full grids, and `ogrid` gives vectors that broadcast. Each rank works out its own part.
    """

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            if not numpy.iscomplexobj(key.step):
                return arange(*_bounds(key))
            start, step, count, dtype = _steps(key)
            return arange(count, dtype=dtype) * step + start
        starts, steps, counts, dtypes = zip(*map(_steps, key))
        dtype = numpy.result_type(*dtypes)
        grids = (
            indices([max(n, 0) for n in counts], dtype, True) if self.sparse else _coordinates(as_shape(counts), dtype)
        )
        scaled = tuple(grid * step + start for grid, step, start in zip(grids, steps, starts))
        return scaled if self.sparse else stack(scaled)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)


class _Concatenator:
    """`r_[a, 0, 1:4]` joins arrays, numbers and ranges along the first axis, and `c_[a, b]` as columns.

    A first string is "axis", "axis, least ndim" or "axis, least ndim, place". NumPy's "r" and "c" are refused.
    """

    def __init__(self, numpys: Any, *defaults: int) -> None:
        self._numpys, self._defaults = numpys, defaults

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._joined(key)
        except NotNumeric:
            return by_numpy.call(self._numpys.__getitem__, (key,), {})

    def _joined(self, key: Any) -> ndarray:
        items, settings = list(key) if isinstance(key, tuple) else [key], []
        if items and isinstance(items[0], str):
            if not all(word.strip().removeprefix("-").isdecimal() for word in items[0].split(",")):
                raise ValueError(f"unknown special directive {items[0]!r}: it is one to three integers")
            settings = list(map(int, items.pop(0).split(",")))
        axis, ndmin, place = *settings, *self._defaults[len(settings) :]
        values = [self._range(item) if isinstance(item, slice) else prepare(item) for item in items]
        dtype = promote(tuple(map(kind_of, values)))
        return concatenate([self._raised(as_array(value, dtype), ndmin, place) for value in values], axis, dtype=dtype)

    @staticmethod
    def _range(item: slice) -> Any:
        start, stop, step = _bounds(item)
        return linspace(start, stop, int(abs(step))) if numpy.iscomplexobj(step) else arange(start, stop, step)

    @staticmethod
    def _raised(array: ndarray, ndmin: int, place: int) -> ndarray:
        """With new axes of length one, so that the array's own start at `place`."""
        missing = max(ndmin - array.ndim, 0)
        before = min(place + missing + 1 if place < 0 else place, missing)
        return reshape(array, (1,) * before + array.shape + (1,) * (missing - before))


r_, c_ = _Concatenator(numpy.r_, 0, 1, -1), _Concatenator(numpy.c_, -1, 2, 0)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> ndarray:
    """`num` powers of `base`, with evenly spaced exponents from `start` to `stop`."""
    base = prepare(base)
    if ndim(base):
        start, stop, base = broadcast_arrays(start, stop, base)
    powers = call("power", (base, linspace(start, stop, num, endpoint)))
    return moveaxis(powers if dtype is None else powers.astype(dtype, copy=False), 0, axis)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: DTypeLike | None = None, axis: int = 0
) -> ndarray:
    """`num` numbers from `start` to `stop`, each a fixed multiple of the one before."""
    first, last = as_array(start), as_array(stop)
    if (first == 0).any() or (last == 0).any():
        raise ValueError("Geometric sequence cannot include zero")
    working = numpy.result_type(first.dtype, last.dtype, FLOAT64 if dtype is None else dtype, 1.0)
    sign = apply("sign", first.astype(working))
    first, last = first / sign, last / sign
    values = logspace(apply("log10", first), apply("log10", last), num, endpoint)
    values[:1] = first
    if endpoint and operator.index(num) > 1:
        values[-1:] = last
    values = (values * sign).astype(working if dtype is None else dtype, copy=False)
    return moveaxis(values, 0, normalize_axis_index(axis, values.ndim))
