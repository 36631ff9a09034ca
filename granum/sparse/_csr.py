"""Compressed sparse rows."""

from importlib import import_module
from itertools import accumulate
from typing import Any, Self

import numpy
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype
from .._core.handle import from_base
from .._core.library_calls import Result, library_call
from .._numpy.creation import zeros
from .._numpy.shapes import stack
from ..comms.geometry.layouts import REPLICATED, Layout, make_layout
from ..kernels.spaces.vendor import require_scipy
from ..runtime.algorithms.csr import Entries, LocalRows
from ..runtime.algorithms.shards import shards_in
from ..runtime.context import context
from ..runtime.graph import agreement, record


def _checked(source: Any, shape: Any, dtype: DTypeLike | None) -> Any:
    """A SciPy CSR array whose indices are safe to follow."""
    if isinstance(source, ndarray):
        raise TypeError("a sparse matrix is made from host data: pass `x.to_numpy()`, or use `from_local`")
    require_scipy()
    matrix = import_module("scipy.sparse").csr_array(source, shape=shape, dtype=dtype)
    if matrix.ndim != 2:
        raise ValueError(f"a sparse matrix has two axes, not the shape {matrix.shape}")
    as_dtype(matrix.dtype)
    matrix.check_format(full_check=True)
    if (numpy.diff(matrix.indptr) < 0).any():
        raise ValueError("indptr must be a non-decreasing sequence")
    return matrix


def _even_cuts(length: int) -> list[int]:
    return [-(-length * rank // context().ranks) for rank in range(context().ranks + 1)]


def _layout(cuts: list[int] | None) -> Layout:
    return make_layout([cuts], [range(context().ranks)]) if cuts and cuts[-1] else REPLICATED


class csr_array:
    """Made from what `scipy.sparse.csr_array` takes, the same on every rank. Each rank keeps its own rows."""

    __array_ufunc__ = None
    ndim = 2

    def __init__(self, arg1: Any, shape: Any = None, dtype: DTypeLike | None = None) -> None:
        state, matrix = context(), _checked(arg1, shape, dtype)
        if state.replicates(max(matrix.nnz, *matrix.shape)):
            self._keep(matrix, None, matrix.nnz)
        else:
            agreement.require([matrix.data, matrix.indices, matrix.indptr])
            cuts = _even_cuts(matrix.shape[0])
            self._keep(matrix[cuts[state.rank] : cuts[state.rank + 1]], cuts, matrix.nnz)

    @classmethod
    def from_local(cls, rows: Any, shape: Any = None, dtype: DTypeLike | None = None) -> Self:
        """The rows of all ranks, in the order of the ranks. `rows` and `shape` are this rank's, with all columns."""
        job = context().job
        with job.together("sparse rows"):
            own = _checked(rows, shape, dtype)
        counts, widths, entries, dtypes = zip(*job.share((*own.shape, own.nnz, own.dtype)))
        if len(set(widths)) > 1:
            raise ValueError(f"the rows of all ranks must have one length, but they have {sorted(set(widths))}")
        matrix = cls.__new__(cls)
        cuts = [0, *accumulate(counts)] if job.size > 1 else None
        matrix._keep(own.astype(numpy.result_type(*dtypes), copy=False), cuts, sum(entries))
        return matrix

    def _keep(self, rows: Any, cuts: list[int] | None, nnz: int) -> None:
        height, width = int(cuts[-1] if cuts else rows.shape[0]), int(rows.shape[1])
        self.shape, self.dtype, self.nnz = (height, width), as_dtype(rows.dtype), int(nnz)
        # The vectors of a square matrix are cut as its rows are, so that a solver never has to move them.
        column_cuts = cuts if cuts is None or height == width else _even_cuts(width)
        self._layouts = _layout(cuts), _layout(column_cuts)
        self._rows = LocalRows(
            Entries(rows.data.astype(self.dtype, copy=False), rows.indices, rows.indptr), column_cuts
        )
        self._diagonal = rows.diagonal(cuts[context().rank] if cuts else 0)
        self._diagonal_layout = _layout(cuts and [min(cut, width) for cut in cuts])

    def diagonal(self) -> ndarray:
        """The main diagonal, as a vector that is cut as the rows are."""
        base = record.new_base((min(self.shape),), self.dtype, self._diagonal_layout)
        if self._diagonal.size:
            context().space.from_host(base.shard(), self._diagonal)
        return from_base(base)

    def dot(self, other: Any) -> ndarray:
        """The product with a vector, or with each column of a matrix."""
        x = as_array(other)
        if x.ndim not in (1, 2) or len(x) != self.shape[1]:
            raise ValueError(f"dimension mismatch: a matrix of shape {self.shape} cannot multiply the shape {x.shape}")
        dtype = numpy.result_type(self.dtype, x.dtype)
        if not (x.size and self.nnz):
            return zeros((self.shape[0], *x.shape[1:]), dtype)
        if x.ndim == 2:
            return stack([self.dot(column) for column in x.T], axis=1)
        if x._view.axes[0] != (len(x._view.base_shape) - 1, 1):
            x = x.copy()  # the workunit reads neighbouring elements
        return _multiply(x, self, dtype)

    __matmul__ = dot

    def __repr__(self) -> str:
        return f"<granum.sparse.csr_array of dtype {self.dtype} with {self.nnz} stored elements and shape {self.shape}>"


@library_call(lambda x, matrix, dtype: Result(matrix.shape[:1], dtype))
def _multiply(x: ndarray, matrix: csr_array, dtype: Any) -> ndarray:
    own = shards_in(x._base, x._view, matrix._layouts[1]).values
    result = record.new_base(matrix.shape[:1], dtype, matrix._layouts[0])
    matrix._rows.multiply(own, result.shard())
    return from_base(result)
