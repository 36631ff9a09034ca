"""The steps on a sparse matrix that wait in the window. The matrix's values are an operand like any other."""

from .._core.array import ndarray
from .._core.handle import from_base
from .._core.library_calls import Result, library_call
from ..comms.geometry.layouts import REPLICATED
from ..kernels.operations import FLOAT64, DType
from ..runtime.algorithms.csr import vectors
from ..runtime.algorithms.csr.pattern import Matrix, Pattern
from ..runtime.graph import record
from ..runtime.graph.bases import Base
from ._parts import from_parts, own_part


def local_matrix(data: ndarray, pattern: Pattern) -> Matrix:
    return Matrix(pattern, own_part(data, pattern.entry_layout))


def _by_rows(pattern: Pattern, dtype: DType) -> Base:
    return record.new_base(pattern.frame.shape[:1], dtype, pattern.row_layout)


@library_call(lambda x, data, pattern, dtype: Result(pattern.frame.shape[:1], dtype))
def multiply(x: ndarray, data: ndarray, pattern: Pattern, dtype: DType) -> ndarray:
    matrix, own, result = local_matrix(data, pattern), own_part(x, pattern.column_layout), _by_rows(pattern, dtype)
    vectors.multiply(matrix, own, result.shard())
    return from_base(result)


@library_call(lambda x, data, pattern: [Result(x.shape, x.dtype), Result((1,), FLOAT64)])
def multiply_and_dot(x: ndarray, data: ndarray, pattern: Pattern) -> list[ndarray]:
    """`A @ x`, and `vdot(x, A @ x).real` as an array of one element. The product must have the dtype of `x`."""
    matrix, own = local_matrix(data, pattern), own_part(x, pattern.column_layout)
    result, dot = _by_rows(pattern, x.dtype), record.new_base((1,), FLOAT64, REPLICATED)
    vectors.multiply_and_dot(matrix, own, result.shard(), dot.shard())
    return [from_base(result), from_base(dot)]


@library_call(lambda data, pattern, offset: Result(pattern.frame.shape[:1], data.dtype))
def read_diagonal(data: ndarray, pattern: Pattern, offset: int) -> ndarray:
    """An element for each row."""
    matrix, result = local_matrix(data, pattern), _by_rows(pattern, data.dtype)
    vectors.read_diagonal(matrix, offset, result.shard())
    return from_base(result)


@library_call(lambda data, pattern: Result(data.shape, data.dtype))
def transpose_values(data: ndarray, pattern: Pattern) -> ndarray:
    """For a pattern that has its `transposition`."""
    entries = pattern.transposition.entries(own_part(data, pattern.entry_layout))
    return from_parts(entries, pattern.nnz, pattern.transposition.pattern.entry_layout)
