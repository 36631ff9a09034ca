"""The vendor's general matrix product on local blocks, with strides and transposes passed as they are."""

from contextlib import AbstractContextManager
from functools import lru_cache
from math import prod
from typing import Any

import numpy

from ...comms.geometry.views import View
from ...kernels.operations import DType
from ...kernels.spaces.vendor import Gemm, Matrices
from ..context import context
from ..graph.bases import Base
from .scratch import address, pointer
from .shards import copy_into, unset

_LONGEST = 2**31 - 1  # BLAS counts in 32 bits


def vendor(name: str) -> Any:
    """`linalg` or `fft` of SciPy, or of CuPy's counterpart of it."""
    return context().space.vendor.library(name)


def array_module() -> Any:
    """NumPy or CuPy, for calls that reach its BLAS or LAPACK."""
    space = context().space
    space.vendor.prepare()
    space.take_stream()
    return space.xp


def raising_failures() -> AbstractContextManager[None]:
    return context().space.vendor.raising_failures()


def _storage(rows: int, columns: int, down: int, across: int) -> tuple[int, int] | None:
    """Whether BLAS finds the matrix stored by columns (1) or by rows (0), and its leading dimension."""
    if (across == 1 or columns == 1) and (rows == 1 or columns <= down <= _LONGEST):
        return 0, down if rows > 1 else columns
    if (down == 1 or rows == 1) and (columns == 1 or rows <= across <= _LONGEST):
        return 1, across if columns > 1 else rows
    return None


def _stored(matrix: Any) -> tuple[Matrices, Any]:
    """As BLAS takes it, and the array that holds that memory."""
    storage = _storage(*matrix.shape[-2:], *[stride // matrix.itemsize for stride in matrix.strides[-2:]])
    if storage is None or min(matrix.strides) < 0:
        copy = unset(matrix.shape, matrix.dtype)
        copy_into(copy, matrix)
        return _stored(copy)
    step = matrix.strides[0] // matrix.itemsize if matrix.ndim > 2 and len(matrix) > 1 else 0
    return Matrices(address(matrix), *storage, step), matrix


def _vendor_gemm(a: Any, b: Any, c: Any, alpha: int, beta: int) -> None:
    (left, a), (right, b), (result, _) = _stored(a), _stored(b), _stored(c)
    # BLAS sees rows as columns, so it is asked for the transpose of c, which is that of b times that of a.
    sizes, factors = (c.shape[-1], c.shape[-2], a.shape[-1]), numpy.array([alpha, beta], c.dtype)
    context().space.vendor.gemm(Gemm(sizes, right, left, result, factors, len(c) if c.ndim > 2 else 1))


@lru_cache(maxsize=256)
def _as_they_lie(left: View, right: View, dtype: DType) -> Gemm | None:
    """With offsets in place of the addresses."""
    if len(left.shape) > 2 or max(*left.shape, *right.shape) > _LONGEST or min(*left.strides, *right.strides) < 0:
        return None
    (m, k), n = left.shape, right.shape[1]
    first, second = _storage(m, k, *left.strides), _storage(k, n, *right.strides)
    if first is None or second is None or not context().space.vendor.prefers_gemm(dtype, 2, False):
        return None
    a, b = Matrices(right.offset * dtype.itemsize, *second, 0), Matrices(left.offset * dtype.itemsize, *first, 0)
    return Gemm((n, m, k), a, b, Matrices(0, 0, n, 0), numpy.array([1, 0], dtype), 1)


def gemm_on_bases(left: Base, left_view: View, right: Base, right_view: View, result: Base) -> bool:
    """Multiply views of replicated bases, and say so, if that takes one call and no copy."""
    if (call := _as_they_lie(left_view, right_view, result.dtype)) is None:
        return False
    a, b, c = [
        Matrices(pointer(base).address + at.address, at.turned, at.leading, 0)
        for base, at in ((right, call.a), (left, call.b), (result, call.c))
    ]
    space = context().space
    space.take_stream()
    space.vendor.gemm(Gemm(call.sizes, a, b, c, call.factors, 1))
    return True


def gemm(a: Any, b: Any, c: Any, sign: int = 0) -> None:
    """`c = a @ b`, or with a sign `c += sign * (a @ b)`. All have one dtype and as many axes; `c` is stored by rows."""
    if not c.size:
        return
    xp = array_module()
    if c.ndim > 2:
        if prod(b.shape[:-2]) == 1 and a.flags.c_contiguous and c.flags.c_contiguous:
            a, b, c = a.reshape(-1, a.shape[-1]), b[(0,) * (b.ndim - 2)], c.reshape(-1, c.shape[-1])
        elif 1 in c.shape[:-2]:
            index = tuple([0 if extent == 1 else slice(None) for extent in c.shape[:-2]])
            a, b, c = a[index], b[index], c[index]
    direct = context().space.vendor.prefers_gemm(c.dtype, c.ndim, bool(sign))
    if direct and max(*c.shape, a.shape[-1]) <= _LONGEST:
        _vendor_gemm(a, b, c, sign or 1, abs(sign))
        return
    with numpy.errstate(all="ignore"):
        if not sign:
            xp.matmul(a, b, out=c)
        else:
            copy_into(c, xp.matmul(a if sign > 0 else -a, b, out=unset(c.shape, c.dtype)), add=True)
