"""Approximate inverses of a sparse matrix, for the `M` of a solver."""

from typing import Any

import numpy
from numpy.linalg import LinAlgError

from .._autodiff.entries import no_rule
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.library_calls import library_call, like_first
from ..runtime.algorithms.csr import multigrid
from ..runtime.graph import taping
from ._csr import as_sparse, csr_array
from ._parts import from_parts, own_part


class _Preconditioner:
    shape: tuple[int, int]
    dtype: numpy.dtype[Any]

    def _accept(self, A: Any) -> tuple[csr_array, ndarray]:
        """The matrix in floats, and its diagonal."""
        matrix = as_sparse(A)
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"expected a square matrix, not one of shape {matrix.shape}")
        self.shape, self.dtype = matrix.shape, matrix.dtype if matrix.dtype.kind in "fc" else numpy.dtype("f8")
        matrix = matrix.astype(self.dtype, copy=False)
        diagonal = matrix.diagonal()
        if not diagonal.all():
            row = int((diagonal == 0).argmax())
            raise LinAlgError(f"{type(self).__name__} needs a diagonal without zeros, but row {row} has one")
        return matrix, diagonal

    def _apply(self, vector: ndarray) -> ndarray:
        raise NotImplementedError

    def __call__(self, r: Any) -> ndarray:
        vector = as_array(r)
        if vector.shape != self.shape[:1]:
            raise ValueError(f"dimension mismatch: expected a vector of shape {self.shape[:1]}, not {vector.shape}")
        return self._apply(vector)

    __matmul__ = __call__


class Jacobi(_Preconditioner):
    """Divides by the diagonal that `A` has now. It needs no pass of its own, and helps where rows differ in scale."""

    def __init__(self, A: Any) -> None:
        self._inverse = 1 / self._accept(A)[1]

    def _apply(self, vector: ndarray) -> ndarray:
        return vector * self._inverse


class SmoothedAggregation(_Preconditioner):
    """One V-cycle of algebraic multigrid, for the values that `A` has now.

    It suits scalar elliptic problems, such as diffusion, on any mesh: the iterations barely grow with its size.
    """

    def __init__(self, A: Any) -> None:
        matrix, self._diagonal = self._accept(A)
        if not apply("isfinite", matrix.data).all():
            raise LinAlgError("the matrix has infs or NaNs")
        with numpy.errstate(all="ignore"), taping.paused:  # a solution does not depend on its preconditioner
            self._levels = multigrid.coarsen(matrix._local_matrix())

    def _apply(self, vector: ndarray) -> ndarray:
        if taping.follows(self._diagonal._base):
            raise no_rule("SmoothedAggregation outside a solver")
        vector = vector.astype(numpy.result_type(vector.dtype, self.dtype), copy=False)
        return _cycle(vector, self) if vector.size else vector.copy()

    def __repr__(self) -> str:
        patterns = [level.matrix.pattern for level in self._levels]
        sizes = ", ".join(f"{pattern.frame.shape[0]:,} ({pattern.nnz:,})" for pattern in patterns)
        return f"<granum.sparse.SmoothedAggregation with levels of so many unknowns (entries): {sizes}>"


@library_call(like_first)
def _cycle(b: ndarray, hierarchy: SmoothedAggregation) -> ndarray:
    layout = hierarchy._levels[0].matrix.pattern.row_layout
    return from_parts(multigrid.cycle(hierarchy._levels, own_part(b, layout)), len(b), layout)
