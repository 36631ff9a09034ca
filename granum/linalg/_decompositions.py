"""QR, singular values and eigenvalues. Tall matrices go through TSQR, and others to LAPACK as they are."""

from functools import partial
from typing import Any, NamedTuple

import numpy
from numpy.linalg import LinAlgError

from .._core.array import from_base, ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._numpy import reductions
from .._numpy.creation import empty
from .._numpy.diagonals import tril
from .._numpy.products import matmul
from ..comms.geometry.layouts import make_layout, on_grid
from ..runtime.algorithms.blas import array_module, gemm
from ..runtime.algorithms.blocks import block_in, place
from ..runtime.context import context
from ..runtime.graph import record
from ._stacks import LARGEST_SIDE, adjoint, floating, is_spread, matrices, on_stacks, real_dtype

_FAN_IN = 4  # triangles that one rank joins at each level of TSQR, at least
_REAL_IF_POSSIBLE = numpy.lib.NumpyVersion(numpy.__version__) < "2.5.0"  # later, `eig` is always complex
_NO_EIGENVALUES = "Eigenvalues did not converge"


class QRResult(NamedTuple):
    Q: ndarray
    R: ndarray


class SVDResult(NamedTuple):
    U: ndarray
    S: ndarray
    Vh: ndarray


class EigResult(NamedTuple):
    eigenvalues: ndarray
    eigenvectors: ndarray


def _is_tall(array: ndarray) -> bool:
    return is_spread(array) and array.shape[1] <= min(len(array) // 4, LARGEST_SIDE)


def _whole_qr(array: ndarray, mode: str, limited: bool = True) -> list[ndarray]:
    rows, columns = array.shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    results = [((rows, inner), array.dtype), ((inner, columns), array.dtype)][mode == "r" :]
    return on_stacks("qr", [array], results, "QR did not converge", limited=limited, mode=mode)


def _tall_qr(array: ndarray, mode: str, most_parts: int) -> list[ndarray]:
    """Each rank reduces its rows to a triangle, and the stack of those is factored in the same way on fewer ranks.

    The first rows join that stack as they are, which gives the factors the signs of LAPACK's.
    """
    rank, (rows, n) = context().rank, array.shape
    parts = min(most_parts, rows // (2 * n))
    if parts < 2:
        return _whole_qr(array, mode, limited=False)
    by_rows = on_grid(array.shape, (parts, 1))
    stacked = make_layout([[0, *range(2 * n, (parts + 2) * n, n)], [0, n]], [range(parts), [0]])
    own, head = block_in(array._base, array._view, by_rows).values, n * (rank == 0)
    triangles = record.new_base(((parts + 1) * n, n), array.dtype, stacked)
    if rank < parts:
        local = array_module().linalg.qr(own[head:], mode)
        place(triangles.shard()[:head], own[:head])
        place(triangles.shard()[head:], local if mode == "r" else local[1])
    joined = _tall_qr(from_base(triangles), mode, parts // _FAN_IN)
    if mode == "r":
        return joined
    turn = block_in(joined[0]._base, joined[0]._view, stacked).values
    q = record.new_base(array.shape, array.dtype, by_rows)
    if rank < parts:
        place(q.shard()[:head], turn[:head])
        gemm(local[0], turn[head:], q.shard()[head:])
    return [from_base(q), joined[1]]


def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"Unrecognized mode {mode!r}: it must be 'reduced', 'complete' or 'r'")
    array = matrices(a)
    tall = mode != "complete" and _is_tall(array)
    factors = _tall_qr(array, mode, context().ranks) if tall else _whole_qr(array, mode)
    return factors[0] if mode == "r" else QRResult(*factors)


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    array = matrices(a, square=hermitian)
    if hermitian:
        array = tril(array) + adjoint(tril(array, -1))
    if not compute_uv:
        return svdvals(array)
    if not full_matrices and _is_tall(array):
        q, r = qr(array)
        u, s, vh = svd(r)
        return SVDResult(q @ u, s, vh)
    if not full_matrices and _is_tall(array.T):
        u, s, vh = svd(array.T, full_matrices=False)
        return SVDResult(vh.T, s, u.T)
    (m, n), k = array.shape[-2:], min(array.shape[-2:])
    left, right = ((m, m), (n, n)) if full_matrices else ((m, k), (k, n))
    results = [(left, array.dtype), ((k,), real_dtype(array.dtype)), (right, array.dtype)]
    return SVDResult(*on_stacks("svd", [array], results, "SVD did not converge", full_matrices=bool(full_matrices)))


def svdvals(x: Any, /) -> ndarray:
    array = matrices(x)
    if _is_tall(array) or _is_tall(array.T):
        array = qr(array if _is_tall(array) else array.T, "r")
    results = [((min(array.shape[-2:]),), real_dtype(array.dtype))]
    return on_stacks("svd", [array], results, "SVD did not converge", compute_uv=False)[0]


def _above(values: ndarray, ratio: Any) -> ndarray:
    """Which singular values exceed this part of the largest."""
    return values > values[..., :1] * as_array(ratio)[..., None]


def _noise(array: ndarray) -> float:
    return max(array.shape[-2:]) * float(numpy.finfo(array.dtype).eps)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    matrix, sides = floating(matrices(a, single=True), b)
    if sides.ndim not in (1, 2) or len(sides) != len(matrix):
        raise LinAlgError("Incompatible dimensions")
    # As in NumPy, single precision is worked in double, on which the default cut-off depends.
    dtype, double = matrix.dtype, numpy.promote_types(matrix.dtype, "f8")
    columns = (sides if sides.ndim == 2 else sides[:, None]).astype(double, copy=False)
    u, s, vh = svd(matrix.astype(double, copy=False), full_matrices=False)
    ratio = max(matrix.shape) * numpy.finfo(double).eps if rcond is None else rcond
    kept = _above(s, ratio if ratio >= 0 else numpy.finfo(double).eps / 2)
    rank, projected = kept.sum(dtype=numpy.int32), adjoint(u) @ columns
    x = adjoint(vh) @ (apply("where", kept, 1 / s, 0)[:, None] * projected)
    residuals = empty(0)
    if int(rank) == matrix.shape[1] < len(matrix):
        residuals = (abs(columns - u @ projected) ** 2).sum(axis=0)
    real = real_dtype(dtype)
    return (x if sides.ndim == 2 else x[:, 0]).astype(dtype), residuals.astype(real), rank, s.astype(real)


_UNSET: Any = object()


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> ndarray:
    array = matrices(a)
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else _noise(array) if rtol is None else rtol
    u, s, vh = svd(array, full_matrices=False, hermitian=hermitian)
    return matmul(adjoint(vh) * apply("where", _above(s, rcond), 1 / s, 0)[..., None, :], adjoint(u))


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> ndarray:
    array = as_array(A)
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if array.ndim < 2:
        return reductions.any(array != 0).astype(numpy.int64)
    array = matrices(array)
    values: ndarray = svd(array, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return reductions.sum(values > as_array(tol)[..., None], -1)
    return reductions.sum(_above(values, _noise(array) if rtol is None else rtol), -1)


def _symmetric(name: str, a: Any, triangle: str) -> list[ndarray]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    array = matrices(a, square=True)
    results = [(array.shape[-1:], real_dtype(array.dtype)), (array.shape[-2:], array.dtype)]
    return on_stacks(name, [array], results[: 1 + (name == "eigh")], _NO_EIGENVALUES, UPLO=triangle.upper())


def eigh(a: Any, UPLO: str = "L") -> EigResult:
    return EigResult(*_symmetric("eigh", a, UPLO))


def eigvalsh(a: Any, UPLO: str = "L") -> ndarray:
    return _symmetric("eigvalsh", a, UPLO)[0]


def _on_host(name: str, block: Any) -> Any:
    """cuSOLVER has the general eigenproblem in its latest versions only."""
    return getattr(numpy.linalg, name)(context().space.to_host(block))


def _general(name: str, a: Any) -> list[ndarray]:
    array = matrices(a, square=True)
    dtype = numpy.promote_types(array.dtype, "c8")
    results = [(array.shape[-1:], dtype), (array.shape[-2:], dtype)][: 1 + (name == "eig")]
    found = on_stacks(name, [array], results, _NO_EIGENVALUES, function=partial(_on_host, name))
    if array.dtype.kind == "f" and _REAL_IF_POSSIBLE and not found[0].imag.any():
        return [part.real.copy() for part in found]
    return found


def eig(a: Any) -> EigResult:
    return EigResult(*_general("eig", a))


def eigvals(a: Any) -> ndarray:
    return _general("eigvals", a)[0]
