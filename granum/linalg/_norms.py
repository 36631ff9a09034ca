"""Norms of vectors and matrices. All but those of singular values are one or two fused reductions."""

from math import inf
from typing import Any

from numpy.linalg import LinAlgError

from .. import linalg
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.forms import as_axes, listed_axes
from .._numpy import reductions
from .._numpy.creation import eye
from .._numpy.reductions import finish
from .._numpy.shapes import moveaxis
from ..comms.geometry.views import Shape
from ._decompositions import svdvals
from ._solvers import inv
from ._stacks import matrices


def _inexact(array: ndarray) -> ndarray:
    return array if array.dtype.kind in "fc" else array.astype("f8")


def _squares(array: ndarray) -> ndarray:
    if array.dtype.kind == "c":
        return apply("real", array) ** 2 + apply("imag", array) ** 2
    return _inexact(array) ** 2


def _of_vectors(array: ndarray, order: Any, axes: Shape) -> ndarray:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    if order is None or order == 2:
        return apply("sqrt", reductions.sum(_squares(array), axes))
    if order == inf:
        return reductions.max(abs(_inexact(array)), axes, initial=0)
    if order == -inf:
        return reductions.min(abs(_inexact(array)), axes)
    if order == 0:
        return reductions.sum(array != 0, axes).astype(array.dtype.char.lower() if array.dtype.kind in "fc" else "f8")
    return reductions.sum(abs(_inexact(array)) ** float(order), axes) ** (1 / float(order))


def _of_matrices(array: ndarray, order: Any) -> ndarray:
    """Over the last two axes."""
    if order in (None, "fro", "f"):
        return _of_vectors(array, 2, (-2, -1))
    if order == "nuc":
        return reductions.sum(svdvals(array), -1)
    if order not in (1, -1, 2, -2, inf, -inf):
        raise ValueError("Invalid norm order for matrices.")
    sizes = svdvals(array) if abs(order) == 2 else reductions.sum(abs(_inexact(array)), -2 if abs(order) == 1 else -1)
    return reductions.max(sizes, -1, initial=0) if order > 0 else reductions.min(sizes, -1)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> ndarray:
    """The norm of the elements along `axis`, by default of all: one fused reduction."""
    array = as_array(x)
    axes = as_axes(axis, array.ndim)
    return finish(_of_vectors(array, ord, axes), array.shape, axes, keepdims, None)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> ndarray:
    """The norm of each matrix in the last two axes. The orders 2, -2 and "nuc" have the limits of `svdvals`."""
    return norm(x, ord, (-2, -1), keepdims)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> ndarray:
    """The norm of vectors along one axis, or of matrices along two; by default the root of all squares' sum.

    It is a fused reduction, except that the matrix orders 2, -2 and "nuc" go through `svdvals`.
    """
    array = as_array(x)
    if axis is None and ord is None and not keepdims:
        return apply("sqrt", reductions.sum(_squares(array)))
    axes = tuple(range(array.ndim)) if axis is None else listed_axes(axis, array.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return finish(_of_vectors(array, ord, axes), array.shape, axes, keepdims, None)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return finish(_of_matrices(moveaxis(array, axes, (-2, -1)), ord), array.shape, axes, keepdims, None)


def cond(x: Any, p: Any = None) -> ndarray:
    """The condition number in the norm `p`: from `svdvals` by default, and from `inv` for the other norms."""
    array = matrices(x, square=p not in (None, 2, -2))
    if 0 in array.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        values = svdvals(array)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        size = _of_matrices(array, p)
        try:
            ratio = size * _of_matrices(inv(array), p)
        except LinAlgError:
            singular = linalg.slogdet(array).sign == 0
            regular = apply("where", singular[..., None, None], eye(array.shape[-1], dtype=array.dtype), array)
            ratio = apply("where", singular, inf, size * _of_matrices(inv(regular), p))
    return apply("where", apply("isnan", ratio) & ~reductions.any(apply("isnan", array), (-2, -1)), inf, ratio)
