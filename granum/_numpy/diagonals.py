"""Diagonals and triangles."""

import operator
from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from .._core import host_targets
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.forms import as_dtype, as_shape
from ..comms.geometry.views import Shape
from ..kernels.operations import INT64
from ..runtime.algorithms import reshape as reshaping
from ..runtime.graph.bases import check_room
from . import shapes
from .assembly import resize
from .creation import arange, empty, ones, positions
from .padding import pad
from .scans import cumprod
from .selection import nonzero
from .shapes import flip, moveaxis, reshape, with_axes

__all__ = [
    "diag", "diagflat", "diagonal", "fill_diagonal", "tri", "tril", "triu", "diag_indices", "diag_indices_from",
    "mask_indices", "tril_indices", "tril_indices_from", "triu_indices", "triu_indices_from", "vander",
]  # fmt: skip

Indices = tuple[ndarray, ...]


def _offsets(shape: Shape) -> ndarray:
    """The number of each element's diagonal, in the last two axes."""
    return positions(shape, (0,) * (len(shape) - 2) + (-1, 1))


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    """A read-only view of the diagonal `offset` places above the main one, as the last axis."""
    array, offset = with_axes(a, 2), operator.index(offset)
    matrices = moveaxis(array, normalize_axis_tuple((axis1, axis2), array.ndim), (-2, -1))
    corner = matrices[..., max(-offset, 0) :, max(offset, 0) :]
    length = min(corner.shape[-2:])
    square = corner[..., :length, :length]
    if length < 2 or not square.size:
        line = square[..., 0] if length else empty(square.shape[:-1], array.dtype)
        return ndarray(line._base, line._view, writeable=False)
    return ndarray(*reshaping.diagonal(square._base, square._view), writeable=False)


def diag(v: Any, k: int = 0) -> ndarray:
    """Diagonal `k` of a matrix, as a read-only view; or a new matrix with a vector on that diagonal."""
    array, k = as_array(v), operator.index(k)
    if array.ndim == 2:
        return diagonal(array, k)
    if array.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    shape = (array.size + abs(k),) * 2
    check_room(shape, array.dtype)
    by_column = pad(array, (max(k, 0), max(-k, 0))) if k else array
    return apply("where", _offsets(shape) == k, by_column, array.dtype.type(0))


def diagflat(v: Any, k: int = 0) -> ndarray:
    """A new square matrix with all elements of `v` on diagonal `k`."""
    return diag(reshape(v, -1), k)


def diag_indices(n: int, ndim: int = 2) -> Indices:
    """Index arrays for the main diagonal of an array with `ndim` axes of length `n`."""
    return (arange(n),) * ndim


def diag_indices_from(arr: Any) -> Indices:
    """Index arrays for the main diagonal of `arr`, of which only the shape is used."""
    array = with_axes(arr, 2)
    if len(set(array.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    return diag_indices(len(array), array.ndim)


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    """Set the main diagonal of `a` in place. If `a` is NumPy's, every rank changes its own copy."""
    if isinstance(a, numpy.ndarray):
        return host_targets.change(numpy.fill_diagonal, a, val, wrap)
    if not isinstance(a, ndarray):
        raise TypeError(f"fill_diagonal writes to an array, not to {type(a).__name__}")
    if a.ndim == 2:
        rows, columns = a.shape
        steps = arange(0, a.size if wrap else min(a.size, columns * columns), columns + 1)
        index = divmod(steps, columns) if rows > columns and wrap else diag_indices(min(rows, columns))
    else:
        index = diag_indices_from(a)
    values = as_array(val, a.dtype)
    if values.size:
        a[index] = resize(values, index[0].size) if values.ndim else values


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> ndarray:
    """A matrix with ones on and below diagonal `k`. In an expression it fuses, and takes no memory."""
    shape = as_shape([max(operator.index(extent), 0) for extent in (N, N if M is None else M)])
    check_room(shape, as_dtype(dtype))
    return (_offsets(shape) <= k).astype(dtype, copy=False)


def _triangle(m: Any, keeps: str, k: int) -> ndarray:
    array = as_array(m)
    if not array.ndim:
        raise TypeError("a triangle is taken from an array with axes")
    shape = array.shape if array.ndim > 1 else array.shape * 2
    return apply("where", apply(keeps, _offsets(shape[-2:]), k), array, array.dtype.type(0))


def tril(m: Any, k: int = 0) -> ndarray:
    """A copy with zeros above diagonal `k` of the last two axes. It fuses with its neighbours."""
    return _triangle(m, "less_equal", k)


def triu(m: Any, k: int = 0) -> ndarray:
    """A copy with zeros below diagonal `k` of the last two axes. It fuses with its neighbours."""
    return _triangle(m, "greater_equal", k)


def mask_indices(n: int, mask_func: Callable[..., Any], k: int = 0) -> Indices:
    """The indices at which `mask_func(ones((n, n)), k)` is not zero. The function gets a Granum array."""
    return nonzero(mask_func(ones((n, n), INT64), k))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> Indices:
    """The rows and the columns on and below diagonal `k`. A mask from `tri` is cheaper than these indices."""
    return nonzero(tri(n, m, k, bool))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> Indices:
    """The rows and the columns on and above diagonal `k`. A mask from `tri` is cheaper than these indices."""
    return nonzero(~tri(n, m, k - 1, bool))


def _matrix_shape(arr: Any) -> Shape:
    if shapes.ndim(arr) != 2:
        raise ValueError("input array must be 2-d")
    return shapes.shape(arr)


def tril_indices_from(arr: Any, k: int = 0) -> Indices:
    """`tril_indices` for the shape of a matrix."""
    rows, columns = _matrix_shape(arr)
    return tril_indices(rows, k, columns)


def triu_indices_from(arr: Any, k: int = 0) -> Indices:
    """`triu_indices` for the shape of a matrix."""
    rows, columns = _matrix_shape(arr)
    return triu_indices(rows, k, columns)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> ndarray:
    """A matrix with `N` powers of each element of `x` in a row, the highest first unless `increasing`."""
    line = as_array(x)
    if line.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    shape, dtype = as_shape((line.size, line.size if N is None else N)), numpy.promote_types(line.dtype, INT64)
    check_room(shape, dtype)
    powers = cumprod(apply("where", positions(shape, (0, 1)) == 0, dtype.type(1), line[:, None]), 1)
    return powers if increasing else flip(powers, 1).copy()
