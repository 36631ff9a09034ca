"""Matrices from triplets that come again, from diagonals, and from other matrices."""

import operator
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array
from .._numpy.creation import arange, full, zeros
from .._numpy.shapes import concatenate
from ..runtime.algorithms.csr.pattern import index_type
from ._csr import as_sparse, csr_array, csr_matrix, issparse
from ._parts import matrix_shape
from ._sources import Triplets


class Assembler:
    """Makes matrices from new values for the same triplets, as `csr_array((values, coords), shape)` would.

    `coords` is the rows and the columns. They are sorted once, and all the matrices share one pattern and its plans.
    """

    def __init__(self, coords: Any, shape: Any = None) -> None:
        self._triplets = Triplets(coords, shape)

    def __call__(self, values: Any, dtype: DTypeLike | None = None) -> csr_array:
        return csr_array._of(*self._triplets.stored(values, dtype))


def _check_format(format: str | None) -> None:
    """A format only changes what is quick, so each of SciPy's gets compressed rows."""
    if format not in (None, "csr", "csc", "coo", "dia", "bsr", "lil", "dok"):
        raise ValueError(f"Format {format} is unknown.")


def _is_listed(diagonals: Any) -> bool:
    """Whether it is several diagonals, and not the numbers of one."""
    if hasattr(diagonals, "shape"):
        return len(diagonals.shape) > 1
    return isinstance(diagonals, list | tuple) and any(as_array(item).ndim for item in diagonals[:1])


def diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: DTypeLike | None = None
) -> csr_array:
    """A matrix with these diagonals, each a vector or a number. A positive offset is above the main diagonal."""
    _check_format(format)
    if numpy.ndim(offsets) == 0:
        if _is_listed(diagonals):
            raise ValueError("Different number of diagonals and offsets.")
        diagonals, offsets = [diagonals], [offsets]
    lines, offsets = [as_array(line).reshape(-1) for line in diagonals], [operator.index(k) for k in offsets]
    if len(lines) != len(offsets) or not lines:
        raise ValueError("Different number of diagonals and offsets.")
    if len(set(offsets)) < len(offsets):
        raise ValueError("offset array contains duplicate values")
    height, width = matrix_shape([len(lines[0]) + abs(offsets[0])] * 2 if shape is None else shape)
    if dtype is None:  # as in SciPy, integers become doubles
        dtype = numpy.result_type(*[line.dtype if line.dtype.kind in "fc" else "f8" for line in lines])
    index, rows, columns, values = index_type(max(height, width)), [], [], []
    for line, offset in zip(lines, offsets):
        first, length = max(-offset, 0), min(height + offset, width - offset, height, width)
        if length < 0:
            raise ValueError(f"Offset {offset} out of bounds")
        if len(line) != 1 and len(line) < length:
            raise ValueError(f"a diagonal of length {len(line)} at offset {offset} does not fit {(height, width)}")
        rows.append(arange(first, first + length, dtype=index))
        columns.append(arange(first + offset, first + offset + length, dtype=index))
        values.append(full(length, line[0], dtype) if len(line) == 1 else line[:length].astype(dtype))
    return Assembler((concatenate(rows), concatenate(columns)), (height, width))(concatenate(values))._without_zeros()


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: DTypeLike = float, format: str | None = None
) -> csr_array:
    """A matrix with ones on its `k`-th diagonal."""
    return diags_array([1], offsets=k, shape=(m, m if n is None else n), format=format, dtype=dtype)


def diags(
    diagonals: Any, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: DTypeLike | None = None
) -> csr_matrix:
    """`diags_array`, as a `csr_matrix`."""
    return csr_matrix(diags_array(diagonals, offsets=offsets, shape=shape, format=format, dtype=dtype))


def eye(m: int, n: int | None = None, k: int = 0, dtype: DTypeLike = float, format: str | None = None) -> csr_matrix:
    """`eye_array`, as a `csr_matrix`."""
    return csr_matrix(eye_array(m, n, k=k, dtype=dtype, format=format))


def identity(n: int, dtype: DTypeLike = float, format: str | None = None) -> csr_matrix:
    """A square `eye`."""
    return eye(n, dtype=dtype, format=format)


def _kind_of(*operands: Any) -> type[csr_array]:
    """As in SciPy, the result is an array if any sparse operand is one."""
    names = [type(operand).__name__ for operand in operands if issparse(operand)]
    return csr_array if any(name.endswith("_array") for name in names) else csr_matrix


def _pairs(outer: ndarray, inner: ndarray, function: Any) -> ndarray:
    """The function of each element of `outer` with each of `inner`. The longer axis comes first, to be the cut one."""
    if len(outer) >= len(inner):
        return function(outer[:, None], inner).reshape(-1)  # type: ignore[no-any-return]
    return function(outer, inner[:, None]).reshape(-1)  # type: ignore[no-any-return]


def kron(A: Any, B: Any, format: str | None = None) -> csr_array:
    """The Kronecker product: a block `A[i, j] * B` for each element of `A`."""
    _check_format(format)
    left, right = as_sparse(A), as_sparse(B)
    shape = matrix_shape([outer * inner for outer, inner in zip(left.shape, right.shape)])
    coords = [
        _pairs(outer.astype(index_type(extent)) * block, inner.astype(index_type(extent)), operator.add)
        for outer, inner, block, extent in zip(left.coords, right.coords, right.shape, shape)
    ]
    return _kind_of(A, B)._of(*Triplets(coords, shape).stored(_pairs(left.data, right.data, operator.mul), None))


def kronsum(A: Any, B: Any, format: str | None = None) -> csr_array:
    """`kron(I, A) + kron(B, I)`, of two square matrices: the operator on a grid, from those along its axes."""
    left, right = as_sparse(A), as_sparse(B)
    if left.shape[0] != left.shape[1] or right.shape[0] != right.shape[1]:
        raise ValueError(f"both matrices must be square, not of the shapes {left.shape} and {right.shape}")
    dtype = numpy.result_type(left.dtype, right.dtype)
    outer, inner = (eye_array(matrix.shape[0], dtype=dtype) for matrix in (right, left))
    total = kron(outer, left, format) + kron(right, inner)
    return _kind_of(A, B)._of(total._pattern, total.data)


def block_array(blocks: Any, *, format: str | None = None, dtype: DTypeLike | None = None) -> csr_array:
    """A matrix from a list of rows of matrices, in which `None` stands for zeros."""
    _check_format(format)
    if len({len(row) for row in blocks}) != 1:
        raise ValueError("blocks must be 2-D")
    given = {(i, j): as_sparse(b) for i, row in enumerate(blocks) for j, b in enumerate(row) if b is not None}
    starts = []
    for axis, count in enumerate((len(blocks), len(blocks[0]))):
        extents = [{block.shape[axis] for place, block in given.items() if place[axis] == k} for k in range(count)]
        if any(len(choices) > 1 for choices in extents):
            raise ValueError(f"the blocks have incompatible dimensions along axis {axis}: {extents}")
        starts.append(numpy.cumsum([0, *[max(choices, default=0) for choices in extents]]))
    places = {place: block.coords for place, block in given.items()}
    coords = [
        concatenate([zeros(0, int), *[own[axis] + starts[axis][place[axis]] for place, own in places.items()]])
        for axis in range(2)
    ]
    values = concatenate([block.data for block in given.values()]) if given else zeros(0)
    return Assembler(coords, (starts[0][-1], starts[1][-1]))(values, dtype)


def _joined(grid: list[list[Any]], format: str | None, dtype: DTypeLike | None) -> csr_array:
    matrix = block_array(grid, format=format, dtype=dtype)
    return _kind_of(*[block for row in grid for block in row])._of(matrix._pattern, matrix.data)


def vstack(blocks: Any, format: str | None = None, dtype: DTypeLike | None = None) -> csr_array:
    """The matrices one below the other."""
    return _joined([[block] for block in blocks], format, dtype)


def hstack(blocks: Any, format: str | None = None, dtype: DTypeLike | None = None) -> csr_array:
    """The matrices side by side."""
    return _joined([list(blocks)], format, dtype)


def block_diag(mats: Any, format: str | None = None, dtype: DTypeLike | None = None) -> csr_array:
    """The matrices along the diagonal."""
    blocks = list(mats)
    grid = [[block if i == j else None for j in range(len(blocks))] for i, block in enumerate(blocks)]
    return _joined(grid, format, dtype)
