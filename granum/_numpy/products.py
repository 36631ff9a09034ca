"""Products of vectors and matrices: BLAS on local blocks, or fused multiplications and sums where those are better."""

from functools import lru_cache
from math import prod
from typing import Any

from .._core import elementwise
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype
from .._core.handle import over
from .._core.orders import ROW_MAJOR
from .._core.rules import Call, rule
from ..comms.geometry.views import Shape, View, permute, select, whole, with_unit_axes
from ..kernels.operations import DType, resolve
from ..kernels.policy import THIN_PRODUCT, is_fused_product
from ..runtime.algorithms import summa
from ..runtime.context import context
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.calls import LIBRARY, Algorithm
from .creation import asarray, in_order
from .reductions import reduce, wide
from .shapes import reshape

__all__ = ["dot", "vdot", "matmul"]


def _product(left: Viewed, right: Viewed, shape: Shape) -> Base:
    return summa.multiply(*left, *right, shape)


_PRODUCT = Algorithm(LIBRARY, _product)


def conjugated(array: ndarray) -> ndarray:
    return array.conj() if array.dtype.kind == "c" else array


def contract(left: ndarray, right: ndarray, axis: int = -1) -> ndarray:
    """The sum of products along an axis. The products are never stored."""
    dtype = resolve("multiply", left.dtype, right.dtype).output
    terms = left.astype("f4") * right if dtype.char == "e" else left * right
    total = reduce("add", terms, (terms.ndim + axis,), wide(dtype))
    return total if total.dtype is dtype else total.astype(dtype, copy=False)


def deliver(result: ndarray, out: Any, casting: Any = "same_kind") -> ndarray:
    if type(out) is tuple and len(out) == 1:
        out = out[0]
    if out is None:
        return result
    if isinstance(out, ndarray) and out.shape[max(out.ndim - result.ndim, 0) :] != result.shape:
        raise ValueError(f"output array has the shape {out.shape}, but the product has the shape {result.shape}")
    return elementwise.deliver("matmul", result, out, casting)


def dot(a: Any, b: Any, out: Any = None) -> ndarray:
    """Sums of products along the last axis of `a` and the last but one of `b`. For matrices it is `matmul`."""
    left, right = as_array(a), as_array(b)
    if left.ndim == 1 and left.shape == right.shape:
        return matmul(left, right, out)
    if not left.ndim or not right.ndim:
        return deliver(left * right, out)
    inner = max(right.ndim - 2, 0)
    if left.shape[-1] != right.shape[inner]:
        raise ValueError(
            f"shapes {left.shape} and {right.shape} not aligned: "
            f"{left.shape[-1]} (dim {left.ndim - 1}) != {right.shape[inner]} (dim {inner})"
        )
    if left.ndim == 1 or right.ndim <= 2:
        return matmul(left, right, out)
    # Each matrix of the left operand meets each one of the right; its rows then move ahead of the right's stack.
    pairs = matmul(left[(..., *[None] * inner, slice(None), slice(None))], right)
    ahead = left.ndim - 2
    return deliver(pairs.transpose(*range(ahead), -2, *range(ahead, ahead + inner), -1).copy(), out)


def vdot(a: Any, b: Any, /) -> ndarray:
    """The sum of `conj(a) * b` over all elements: one fused pass, and a scalar that every rank holds."""
    left = reshape(conjugated(as_array(a)), -1)
    return dot(left, reshape(as_array(b), left.shape))


@lru_cache(maxsize=1024)
def _as_matrices(left: View, right: View, dtype: DType) -> tuple[Shape, Shape, Shape, View] | None:
    """The shapes of both operands and their product as stacks of matrices, and the result's view of that product.

    None where the product is better fused.
    """
    if not left.shape or not right.shape:
        raise ValueError(f"matmul: Input operand {int(bool(left.shape))} does not have enough dimensions")
    first = left.shape if len(left.shape) > 1 else (1, *left.shape)
    second = right.shape if len(right.shape) > 1 else (*right.shape, 1)
    (m, k), (inner, n) = first[-2:], second[-2:]
    if k != inner:
        raise ValueError(
            f"matmul: Input operand 1 has a mismatch in its core dimension 0 (size {inner} is different from {k})"
        )
    stack = elementwise.broadcast_shapes(first[:-2], second[:-2])
    if is_fused_product(m, n, k, prod(stack), dtype, context().space.on_host):
        return None
    first, second = ((1,) * (len(stack) + 2 - len(shape)) + shape for shape in (first, second))
    shape = stack + (m,) * (len(left.shape) > 1) + (n,) * (len(right.shape) > 1)
    return first, second, (*stack, m, n), with_unit_axes(whole((*stack, m, n)), shape)


@lru_cache(maxsize=256)
def _side_by_side(left: View, right: View) -> tuple[View, View, int]:
    """Views whose product has all the terms, and the axis along which to sum those.

    With a vector, the points follow the matrix as it lies in memory, so that `a @ x` and `y @ a` can share a pass.
    """
    if len(left.shape) > 1 and len(right.shape) > 1:
        rows = select(left, (..., None, slice(None)))
        return rows, select(_turned(right), (..., None, slice(None), slice(None))), -1
    matrix, vector = (left, right) if len(right.shape) == 1 else (_turned(right), left)
    if len(matrix.shape) > 1 and abs(matrix.strides[-2]) == 1 < abs(matrix.strides[-1]):
        return _turned(matrix), select(vector, (slice(None), None)), -2
    return matrix, vector, -1


def _turned(view: View) -> View:
    last = len(view.shape) - 1
    return permute(view, (*range(last - 1), last, last - 1))


def _fused(left: ndarray, right: ndarray) -> ndarray:
    if left.ndim == right.ndim == 2 and 1 in (len(left), right.shape[1]):  # a vector in the shape of a matrix
        return _fused(left, right[:, 0])[:, None] if right.shape[1] == 1 else _fused(left[0], right)[None]
    if left.ndim > 1 < right.ndim and 0 < left.shape[-1] <= THIN_PRODUCT and min(left.itemsize, right.itemsize) > 2:
        terms = [left[..., k : k + 1] * right[..., k : k + 1, :] for k in range(left.shape[-1])]
        return sum(terms[1:], terms[0])
    first, second, axis = _side_by_side(left._view, right._view)
    if left.ndim == 1 < right.ndim:
        left, right = right, left
    return contract(over(left._base, first, False), over(right._base, second, False), axis)


def matmul(
    x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind", order: Any = "K"
) -> ndarray:
    """The matrix product `x1 @ x2`. Axes before the last two are stacks, which broadcast.

    Blocks go to BLAS, and only panels travel between the ranks. The last bits depend on the number of ranks.
    """
    left, right = as_array(x1), as_array(x2)
    if order != "K" and out is None:
        product = matmul(left, right, dtype=dtype, casting=casting)
        return asarray(product, order=order) if product.ndim else product
    if dtype is not None:
        left, right = (operand.astype(as_dtype(dtype), casting=casting, copy=False) for operand in (left, right))
    if out is None and left.ndim == 1 and left.shape == right.shape:
        return contract(left, right)
    target = left.dtype if left.dtype is right.dtype else resolve("multiply", left.dtype, right.dtype).output
    matrices = _as_matrices(left._view, right._view, target)
    if matrices is None:
        return deliver(in_order(_fused(left, right), ROW_MAJOR), out, casting)
    if target.char == "e":
        return deliver(matmul(left, right, dtype="f4").astype(target), out, casting)
    if left.dtype is not right.dtype:
        left, right = left.astype(target, copy=False), right.astype(target, copy=False)
    first, second, shape, view = matrices
    views = with_unit_axes(left._view, first), with_unit_axes(right._view, second)
    result = ndarray(_PRODUCT.make([(left._base, views[0]), (right._base, views[1])], shape, target, shape), view)
    return result if out is None else deliver(result, out, casting)


def _summed_product(left: ndarray, right: ndarray, shape: Shape) -> ndarray:
    """`left @ right`. If one matrix has served a whole stack, the stack joins the sum, and no product is stored."""
    if prod(shape[:-2]) > 1 or left.shape[:-2] != right.shape[:-2]:
        return matmul(left, right)
    return reshape(matmul(reshape(left.mT, (-1, shape[-2])).T, reshape(right, (-1, shape[-1]))), shape)


@rule(_PRODUCT, {0: (1,), 1: (0,)})
def _gradient_of_product(call: Call) -> list[Any]:
    left, right = call.operands
    return [
        _summed_product(call.cotangent, call.values[1].mT, left.shape) if call.wanted[0] else None,
        _summed_product(call.values[0].mT, call.cotangent, right.shape) if call.wanted[1] else None,
    ]
