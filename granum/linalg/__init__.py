"""NumPy's `linalg`, and SciPy's LU and triangular solvers, on sharded arrays."""

from numpy.linalg import LinAlgError

from .._numpy.contractions import axpy, tensordot, vecdot
from .._numpy.products import matmul
from .._numpy.small_work import publish as _publish
from . import _gradients as _gradients
from ._decompositions import eig, eigh, eigvals, eigvalsh, lstsq, matrix_rank, pinv, qr, svd, svdvals
from ._norms import cond, matrix_norm, norm, vector_norm
from ._products import cross, diagonal, matrix_power, matrix_transpose, multi_dot, outer, tensorinv, tensorsolve, trace
from ._solvers import cholesky, det, inv, lu, lu_factor, lu_solve, slogdet, solve, solve_triangular
from ._tridiagonal import solve_tridiagonal

__all__ = [
    "LinAlgError", "axpy", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv",
    "lstsq", "lu", "lu_factor", "lu_solve", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose",
    "multi_dot", "norm", "outer", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals", "tensordot",
    "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm", "solve_tridiagonal",
]  # fmt: skip

_publish(globals())
