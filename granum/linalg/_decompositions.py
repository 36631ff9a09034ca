"""QR, singular values and eigenvalues. Tall matrices go through TSQR, and others to LAPACK as they are."""

from functools import partial
from typing import Any, NamedTuple

import numpy
from numpy.linalg import LinAlgError

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.library_calls import Result, library_call, like_first
from .._numpy import reductions
from .._numpy.creation import empty
from .._numpy.diagonals import tril
from .._numpy.products import matmul
from ..runtime.context import context
from ._stacks import LARGEST_SIDE, adjoint, doubled, floating, is_spread, matrices, on_stacks, real_dtype
from ._tall_qr import tall_qr, whole_qr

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


def _thin_factors(array: ndarray, mode: str) -> list[Result]:
    return [like_first(array), Result((array.shape[1],) * 2, array.dtype)][mode == "r" :]


_tall_factors = library_call(_thin_factors, can_fail=True)(tall_qr)


def qr(a: Any, mode: str = "reduced") -> Any:
    """The orthonormal and the triangular factor, or with `mode="r"` the second alone. There is no mode "raw".

    All ranks share a matrix with at least 4 rows for each of its at most 4,096 columns. Others go to rank 0, and on
    several ranks may have at most 4,096 x 4,096 elements.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"Unrecognized mode {mode!r}: it must be 'reduced', 'complete' or 'r'")
    array = matrices(a)
    tall = mode != "complete" and _is_tall(array)
    found = _tall_factors(doubled(array), mode) if tall else whole_qr(array, mode)
    factors = [factor.astype(array.dtype, copy=False) for factor in found]
    return factors[0] if mode == "r" else QRResult(*factors)


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """`U`, `S` and `Vh` of the singular value decomposition. The vectors may differ from NumPy's in sign.

    With `full_matrices=False`, all ranks share a matrix that is at least 4 times as long one way as the other. Others
    go to rank 0, and on several ranks may have at most 4,096 x 4,096 elements.
    """
    array = matrices(a, square=hermitian)
    if hermitian:
        array = tril(array) + adjoint(tril(array, -1))
    if not compute_uv:
        return svdvals(array)
    if not full_matrices and _is_tall(array):
        q, r = qr(doubled(array))
        u, s, vh = svd(r)
        return SVDResult(
            (q @ u).astype(array.dtype, copy=False), s.astype(real_dtype(array.dtype)), vh.astype(array.dtype)
        )
    if not full_matrices and _is_tall(array.T):
        u, s, vh = svd(array.T, full_matrices=False)
        return SVDResult(vh.T, s, u.T)
    (m, n), k = array.shape[-2:], min(array.shape[-2:])
    left, right = ((m, m), (n, n)) if full_matrices else ((m, k), (k, n))
    results = [(left, array.dtype), ((k,), real_dtype(array.dtype)), (right, array.dtype)]
    return SVDResult(*on_stacks("svd", [array], results, "SVD did not converge", full_matrices=bool(full_matrices)))


def svdvals(x: Any, /) -> ndarray:
    """The singular values, largest first. Sizes are limited as for `svd` with `full_matrices=False`."""
    array = matrices(x)
    if _is_tall(array) or _is_tall(array.T):
        triangle = qr(doubled(array if _is_tall(array) else array.T), "r")
        return svdvals(triangle).astype(real_dtype(array.dtype))
    results = [((min(array.shape[-2:]),), real_dtype(array.dtype))]
    return on_stacks("svd", [array], results, "SVD did not converge", compute_uv=False)[0]


def _above(values: ndarray, ratio: Any) -> ndarray:
    """Which singular values exceed this part of the largest."""
    return values > values[..., :1] * as_array(ratio)[..., None]


def _noise(array: ndarray) -> float:
    return max(array.shape[-2:]) * float(numpy.finfo(array.dtype).eps)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """The least-squares solution, the residuals, the rank and the singular values, through `svd`."""
    matrix, sides = floating(matrices(a, single=True), b)
    if sides.ndim not in (1, 2) or len(sides) != len(matrix):
        raise LinAlgError("Incompatible dimensions")
    dtype, columns = matrix.dtype, doubled(sides if sides.ndim == 2 else sides[:, None])
    u, s, vh = svd(doubled(matrix), full_matrices=False)
    ratio = max(matrix.shape) * numpy.finfo(s.dtype).eps if rcond is None else rcond
    kept = _above(s, ratio if ratio >= 0 else numpy.finfo(s.dtype).eps / 2)
    rank, projected = kept.sum(dtype=numpy.int32), adjoint(u) @ columns
    x = adjoint(vh) @ (apply("where", kept, 1 / s, 0)[:, None] * projected)
    residuals = empty(0)
    if int(rank) == matrix.shape[1] < len(matrix):
        residuals = (abs(columns - u @ projected) ** 2).sum(axis=0)
    real = real_dtype(dtype)
    return (x if sides.ndim == 2 else x[:, 0]).astype(dtype), residuals.astype(real), rank, s.astype(real)


_UNSET: Any = object()


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> ndarray:
    """The pseudo-inverse, through `svd`. Singular values up to `rcond` times the largest count as zero."""
    array = matrices(a)
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else _noise(array) if rtol is None else rtol
    u, s, vh = svd(array, full_matrices=False, hermitian=hermitian)
    return matmul(adjoint(vh) * apply("where", _above(s, rcond), 1 / s, 0)[..., None, :], adjoint(u))


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> ndarray:
    """The number of singular values above a tolerance, which by default is the level of rounding."""
    array = as_array(A)
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if array.ndim < 2:
        return int(reductions.any(array != 0))  # type: ignore[return-value]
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
    """The eigenvalues of a Hermitian matrix in rising order, and its eigenvectors as columns.

    One matrix is decomposed by rank 0 alone; on several ranks it may have at most 4,096 x 4,096 elements.
    """
    return EigResult(*_symmetric("eigh", a, UPLO))


def eigvalsh(a: Any, UPLO: str = "L") -> ndarray:
    """The eigenvalues of a Hermitian matrix in rising order. Sizes are limited as for `eigh`."""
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
    """The eigenvalues of a square matrix, and its right eigenvectors as columns. It runs on the host's cores.

    One matrix is decomposed by rank 0 alone; on several ranks it may have at most 4,096 x 4,096 elements.
    """
    return EigResult(*_general("eig", a))


def eigvals(a: Any) -> ndarray:
    """The eigenvalues of a square matrix. It runs where `eig` does, with the same limit."""
    return _general("eigvals", a)[0]
