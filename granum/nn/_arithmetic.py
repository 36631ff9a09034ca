"""What the layers share: their precision, and products that suit a single token."""

from math import prod
from typing import Any

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import broadcast_shapes
from .._numpy.products import matmul
from .._numpy.reductions import reduce, wide
from ..comms.geometry.views import permute
from ..kernels.operations import FLOAT16, FLOAT32


def real_floats(value: Any, purpose: str) -> ndarray:
    array = as_array(value)
    if array.dtype.kind != "f":
        raise TypeError(f"{purpose} needs float16, float32 or float64, not {array.dtype}")
    return array


def widened(array: ndarray) -> ndarray:
    """Halves overflow and round too soon to compute in."""
    return array.astype(FLOAT32) if array.dtype == FLOAT16 else array


def narrowed(result: ndarray, like: ndarray) -> ndarray:
    return result if result.dtype == like.dtype else result.astype(like.dtype)


def transposed(array: ndarray) -> ndarray:
    last = array.ndim - 1
    return array._through(permute(array._view, (*range(last - 1), last, last - 1)))


def row_products(left: ndarray, right: ndarray) -> ndarray:
    """`left @ right.mT`, for at least two axes each.

    Where each element of `right` is used once, BLAS gains nothing. Fused, the product runs where `right` lies,
    converts it on the fly, and needs no flush. It is summed in double precision, like Granum's other sums.
    """
    if left.shape[-2] == 1 and prod(broadcast_shapes(left.shape, right.shape)) == right.size:
        terms = left * right
        total = reduce("add", terms, (terms.ndim - 1,), wide(terms.dtype))
        return total.astype(terms.dtype, copy=False)[..., None, :]
    return matmul(left, transposed(right))
