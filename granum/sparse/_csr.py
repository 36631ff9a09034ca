"""Compressed sparse rows: a pattern, which never changes, and a Granum array with the values of its entries."""

import operator
from collections.abc import Callable
from importlib import import_module
from typing import Any, NoReturn, Self

import numpy
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.handle import over
from .._numpy.creation import arange, full, ones, zeros
from .._numpy.shapes import concatenate, stack
from ..kernels.operations import INT64
from ..kernels.spaces.vendor import require_scipy
from ..runtime.algorithms.csr import algebra
from ..runtime.algorithms.csr.assembly import gathered, transposition
from ..runtime.algorithms.csr.pattern import Matrix, Pattern, own_span
from ..runtime.context import context
from ..runtime.graph import readers, taping
from . import _products
from ._parts import begin_pattern, entry_type, from_parts, matrix_shape
from ._sources import Triplets, from_local_rows, from_source


def _read_only(array: ndarray) -> ndarray:
    return over(array._base, array._view, writeable=False)


def issparse(value: Any) -> bool:
    """Whether it is a sparse matrix, of Granum's or of SciPy's."""
    return hasattr(value, "tocsr")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex) or getattr(value, "shape", None) == ()


class csr_array:
    """A sparse matrix of which each rank keeps some rows, made from what `scipy.sparse.csr_array` takes.

    Granum's arrays, as in `csr_array((values, (rows, columns)), shape)`, stay sharded. Duplicates are added.
    """

    __array_ufunc__ = None
    __array_priority__ = 20.0
    __hash__ = object.__hash__
    ndim = 2
    format = "csr"
    has_sorted_indices = has_canonical_format = True
    _pattern: Pattern
    _values: "ndarray | csr_array"  # or the matrix whose transpose this is

    def __init__(self, arg1: Any, shape: Any = None, dtype: DTypeLike | None = None, copy: bool = True) -> None:
        if not isinstance(arg1, csr_array):
            self._pattern, self._values = from_source(arg1, shape, dtype)
        elif shape is None or matrix_shape(shape) == arg1.shape:
            self._pattern, self._values = arg1._pattern, arg1.data.astype(entry_type(dtype or arg1.dtype))
        else:
            raise ValueError(f"inconsistent shapes: {shape} != {arg1.shape}")

    @classmethod
    def _of(cls, pattern: Pattern, values: "ndarray | csr_array") -> Self:
        matrix = cls.__new__(cls)
        matrix._pattern, matrix._values = pattern, values
        return matrix

    @classmethod
    def _from_local_matrix(cls, matrix: Matrix) -> Self:
        return cls._of(matrix.pattern, from_parts(matrix.values, matrix.pattern.nnz, matrix.pattern.entry_layout))

    @classmethod
    def from_local(cls, rows: Any, shape: Any = None, dtype: DTypeLike | None = None) -> Self:
        """The rows of all ranks, in the order of the ranks. `rows` and `shape` are this rank's, with all columns."""
        return cls._of(*from_local_rows(rows, shape, dtype))

    def _local_matrix(self) -> Matrix:
        begin_pattern()
        return _products.local_matrix(self.data, self._pattern)

    def _with_data(self, data: ndarray) -> Self:
        return self._of(self._pattern, data.astype(entry_type(data.dtype), copy=False))

    @property
    def shape(self) -> tuple[int, int]:
        """The counts of rows and columns."""
        return self._pattern.frame.shape

    @property
    def dtype(self) -> numpy.dtype[Any]:
        """That of the values."""
        return self._values.dtype

    @property
    def nnz(self) -> int:
        """The count of stored entries on all ranks, zeros among them included."""
        return self._pattern.nnz

    @property
    def data(self) -> ndarray:
        """The values of the entries, row by row. Writing to them changes the matrix and keeps its plans."""
        if not isinstance(self._values, csr_array):
            return self._values
        source, data = self._values._pattern, self._values.data
        if not data.size:
            return data
        known = readers.findings(data._base)
        view, values = known.get(source, (None, data))
        # One base may hold the values of several matrices, and a gradient's tape may not have seen them transposed.
        if view != data._view or (taping.follows(data._base) and not taping.follows(values._base)):
            values = _products.transpose_values(data, source)
            known[source] = data._view, values
        return _read_only(values)

    @data.setter
    def data(self, values: Any) -> None:
        values = as_array(values)
        if values.shape != (self.nnz,):
            raise ValueError(f"expected {self.nnz} values, one for each entry, but got the shape {values.shape}")
        self._values = values.astype(entry_type(values.dtype), copy=False)

    def _by_entry(self, own: Any) -> ndarray:
        return _read_only(from_parts(own, self.nnz, self._pattern.entry_layout))

    @property
    def indices(self) -> ndarray:
        """The column of each entry, as a read-only copy. They ascend within a row."""
        begin_pattern()
        return self._by_entry(self._pattern.columns.copy())

    @property
    def indptr(self) -> ndarray:
        """Where each row's entries begin, and where the last ends, as a read-only copy."""
        begin_pattern()
        pattern = self._pattern
        own = pattern.starts[:-1].astype(INT64) + own_span(pattern.entry_cuts, self.nnz).start
        return _read_only(concatenate([from_parts(own, self.shape[0], pattern.row_layout), full(1, self.nnz)]))

    @property
    def coords(self) -> tuple[ndarray, ndarray]:
        """The row and the column of each entry, as read-only copies."""
        begin_pattern()
        return self._by_entry(self._pattern.entry_rows()), self.indices

    @property
    def local(self) -> Any:
        """A copy of this rank's rows with all columns, as SciPy's `csr_array`, or on a GPU as CuPy's `csr_matrix`."""
        (pattern, values), space = self._local_matrix(), context().space
        require_scipy()
        make = (
            import_module("scipy.sparse").csr_array if space.on_host else import_module("cupyx.scipy.sparse").csr_matrix
        )
        rows = make((values, pattern.columns, pattern.starts), shape=(pattern.count, self.shape[1]), copy=True)
        space.compute.finish()
        return rows

    @property
    def local_slices(self) -> tuple[slice, slice]:
        """Where `local` lies in the matrix. Of a small matrix, every rank has all rows."""
        return slice(self._pattern.frame.rows.start, self._pattern.frame.rows.stop), slice(0, self.shape[1])

    def to_scipy(self) -> Any:
        """The whole matrix on every rank, as SciPy's `csr_array`."""
        require_scipy()
        parts = tuple(part.to_numpy() for part in (self.data, self.indices, self.indptr))
        return import_module("scipy.sparse").csr_array(parts, shape=self.shape)

    def toarray(self) -> ndarray:
        """The dense matrix, as a Granum array."""
        dense = zeros(self.shape, self.dtype)
        dense[self.coords] = self.data
        return dense

    def tocsr(self, copy: bool = False) -> Self:
        """The matrix itself, or a copy. A transpose gets values of its own, as in SciPy."""
        return self.astype(self.dtype, copy=copy or isinstance(self._values, csr_array))

    def sum_duplicates(self) -> None:
        """Nothing is left to do: a row's columns are always distinct, and ascend."""

    sort_indices = sum_duplicates

    def eliminate_zeros(self) -> None:
        """Drop the entries that are zero. If there are any, the matrix gets a new pattern and new `data`."""
        kept = self._without_zeros()
        self._pattern, self._values = kept._pattern, kept._values

    def copy(self) -> Self:
        """A matrix with values of its own."""
        return self.astype(self.dtype)

    def astype(self, dtype: DTypeLike, casting: Any = "unsafe", copy: bool = True) -> Self:
        """The same entries in another dtype."""
        unchanged = not copy and entry_type(dtype) == self.dtype
        return self if unchanged else self._with_data(self.data.astype(dtype, casting=casting))

    def conj(self) -> Self:
        """The complex conjugate."""
        return self._with_data(self.data.conj()) if self.dtype.kind == "c" else self.copy()

    conjugate = conj

    def transpose(self) -> Self:
        """The transpose, which follows later writes to `data`. It is planned once for a pattern."""
        if isinstance(self._values, csr_array):
            return self._of(self._values._pattern, self._values._values)
        if self._pattern.transposition is None:
            begin_pattern()
            self._pattern.transposition = transposition(self._pattern)
        return self._of(self._pattern.transposition.pattern, self._of(self._pattern, self._values))

    T = property(transpose)

    def diagonal(self, k: int = 0) -> ndarray:
        """The elements `[i, i + k]`, as a vector that is cut as the rows are."""
        rows = range(max(-k, 0), min(self.shape[0], self.shape[1] - k))
        if not (rows and self.nnz):
            return zeros(len(rows), self.dtype)
        by_row = _products.read_diagonal(self.data, self._pattern, operator.index(k))
        return by_row if len(rows) == len(by_row) else by_row[rows.start : rows.stop]

    def trace(self, offset: int = 0) -> ndarray:
        """The sum of a diagonal."""
        return self.diagonal(offset).sum()  # type: ignore[no-any-return]

    def count_nonzero(self) -> int:
        """The count of entries that are not zero."""
        return int((self.data != 0).sum())

    def sum(self, axis: Any = None, dtype: DTypeLike | None = None) -> ndarray:
        """The sum of all elements, or the vector of those along an axis."""
        axes = (0, 1) if axis is None else normalize_axis_tuple(axis, 2)
        if len(axes) == 2:
            return self.data.sum(dtype=dtype)  # type: ignore[no-any-return]
        (axis,) = axes
        wide = numpy.zeros(0, self.dtype).sum(dtype=dtype).dtype
        rows = (self if axis else self.T).astype(wide, copy=False)
        return as_array(rows @ ones(self.shape[axis], wide))

    def mean(self, axis: Any = None, dtype: DTypeLike | None = None) -> ndarray:
        """The mean of all elements, or the vector of those along an axis. Zeros count."""
        axes = (0, 1) if axis is None else normalize_axis_tuple(axis, 2)
        count = (self.shape[0] if 0 in axes else 1) * (self.shape[1] if 1 in axes else 1)
        return self.sum(axis, dtype or (self.dtype if self.dtype.kind in "fc" else "f8")) / float(count)

    def dot(self, other: Any) -> Any:
        """The product with a vector, with each column of a dense matrix, or with a sparse matrix."""
        if _is_number(other):
            return self.multiply(other)
        x = as_sparse(other) if issparse(other) else as_array(other)
        if x.ndim not in (1, 2) or x.shape[0] != self.shape[1]:
            raise ValueError(f"dimension mismatch: a matrix of shape {self.shape} cannot multiply the shape {x.shape}")
        dtype = numpy.result_type(self.dtype, x.dtype)
        if isinstance(x, csr_array):
            return self._product(x, dtype)._without_zeros()
        if not (x.size and self.nnz):
            return zeros((self.shape[0], *x.shape[1:]), dtype)
        if x.ndim == 2:
            return stack([self.dot(column) for column in x.T], axis=1)
        return _products.multiply(x, self.data, self._pattern, dtype)

    def _product(self, other: "csr_array", dtype: DTypeLike) -> Self:
        left, right = self.astype(dtype, copy=False), other.astype(dtype, copy=False)
        return self._from_local_matrix(algebra.matrix_product(left._local_matrix(), right._local_matrix()))

    def _without_zeros(self) -> Self:
        """SciPy's sums and products store none. An entry that is zero may still have a gradient, and then stays."""
        if self._is_followed() or self.data.all():
            return self
        return self._from_local_matrix(algebra.without_zeros(self._local_matrix()))

    def _is_followed(self) -> bool:
        return taping.tape is not None and taping.follows(self.data._base)

    def _by_numbers(self, move: Callable[[Self], Self]) -> Self:
        """For a gradient, work that only moves entries is done on their numbers, which then fetch the values."""
        moved = move(self._with_data(arange(1.0, self.nnz + 1)))
        return moved._with_data(concatenate([zeros(1, self.dtype), self.data])[moved.data.astype(INT64)])

    def _cut_as(self, other: "csr_array") -> Self:
        if other._pattern.frame.row_cuts is None or other._pattern.frame == self._pattern.frame:
            return self
        if self._is_followed():
            return self._by_numbers(lambda numbers: numbers._cut_as(other))
        pattern, values = algebra.in_frame(self._local_matrix(), other._pattern.frame)
        return self._from_local_matrix(Matrix(pattern, values.copy()))

    def _spread(self, pattern: Pattern, sources: Any) -> ndarray:
        if sources is None:
            return self.data
        if self._is_followed():
            return self._by_numbers(lambda numbers: self._of(pattern, numbers._spread(pattern, sources))).data
        return from_parts(gathered(self._local_matrix().values, sources), pattern.nnz, pattern.entry_layout)

    def _elementwise(self, function: Callable[[Any, Any], Any], other: Any) -> Self:
        """With another sparse matrix, by a function that makes zero of two zeros."""
        right = as_sparse(other)
        if right.shape != self.shape:
            raise ValueError(f"inconsistent shapes: {self.shape} and {right.shape}")
        if right._pattern is self._pattern:
            return self._with_data(function(self.data, right.data))._without_zeros()
        begin_pattern()
        right = right._cut_as(self)
        left = self._cut_as(right)
        pattern, from_left, from_right = algebra.union(left._pattern, right._pattern)
        pattern = pattern or (left if from_left is None else right)._pattern
        data = function(left._spread(pattern, from_left), right._spread(pattern, from_right))
        return self._of(pattern, data)._without_zeros()

    def multiply(self, other: Any) -> Self:
        """The elementwise product with a number, a sparse matrix, or an array that broadcasts to this shape."""
        if issparse(other):
            return self._elementwise(operator.mul, other)
        return self._with_data(self.data * self._at_entries(other))

    def _at_entries(self, other: Any) -> Any:
        if _is_number(other):
            return other
        array = as_array(other)
        extents = (1, *array.shape)[-2:]
        if array.ndim > 2 or any(extent not in (1, own) for extent, own in zip(extents, self.shape)):
            raise ValueError(f"inconsistent shapes: {self.shape} and {array.shape}")
        index = tuple(0 if extent == 1 else indices for extent, indices in zip(extents, self.coords))
        return array[index[2 - array.ndim :]]

    def _sum_with(self, function: Callable[[Any, Any], Any], other: Any) -> Any:
        if issparse(other):
            return self._elementwise(function, other)
        if not _is_number(other):
            return function(self.toarray(), as_array(other))
        if other != 0:
            raise NotImplementedError("adding a nonzero scalar to a sparse array is not supported")
        return self._with_data(function(self.data, self.dtype.type(0)))

    def __add__(self, other: Any) -> Any:
        return self._sum_with(operator.add, other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self._sum_with(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return self._sum_with(lambda own, others: others - own, other)

    def __mul__(self, other: Any) -> Any:
        return self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        return self.multiply(other)

    def __truediv__(self, other: Any) -> Self:
        if issparse(other):
            raise TypeError("the quotient of two sparse matrices is dense: divide their `toarray()`")
        return self._with_data(self.data / self._at_entries(other))

    def _update(self, function: Callable[[Any, Any], Any], other: Any) -> Any:
        if not _is_number(other):
            return NotImplemented
        function((self._values if isinstance(self._values, csr_array) else self).data, other)
        return self

    def __imul__(self, other: Any) -> Any:
        return self._update(operator.imul, other)

    def __itruediv__(self, other: Any) -> Any:
        return self._update(operator.itruediv, other)

    def power(self, n: Any) -> Self:
        """Each element to a power."""
        if not _is_number(n) or n == 0:
            raise NotImplementedError("the power must be a number other than zero, which would give a dense matrix")
        return self._with_data(self.data**n)

    def __neg__(self) -> Self:
        return self._with_data(-self.data)

    def __abs__(self) -> Self:
        return self._with_data(abs(self.data))

    def __ne__(self, other: Any) -> Any:
        if issparse(other):
            return self._elementwise(operator.ne, other)
        if _is_number(other) and other == 0:
            return self._with_data(self.data != 0)._without_zeros()
        return self.__eq__(other)

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("this comparison would give a dense matrix: use `(A != B).nnz`, or compare `toarray()`")

    def __matmul__(self, other: Any) -> Any:
        if _is_number(other):
            raise ValueError("Scalar operands are not allowed, use '*' instead")
        return self.dot(other)

    def __rmatmul__(self, other: Any) -> Any:
        if issparse(other):
            return type(self)(other) @ self
        return (self.T @ as_array(other).T).T

    def __getitem__(self, index: Any) -> Any:
        """A slice, a mask or a list for each axis. Whole rows and columns are picked, as by a product."""
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        if _is_number(rows) and _is_number(columns):
            return self[[operator.index(rows)]][:, [operator.index(columns)]].sum(dtype=self.dtype)
        if not (isinstance(rows, slice) or isinstance(columns, slice)):
            raise NotImplementedError("only whole rows and columns can be picked, as in `A[rows][:, columns]`")
        if self._is_followed():
            return self._by_numbers(lambda numbers: numbers[rows, columns])
        result = self
        if not (isinstance(rows, slice) and rows == slice(None)):
            result = self._picker(rows, self.shape[0])._product(result, self.dtype)
        if not (isinstance(columns, slice) and columns == slice(None)):
            result = result._product(self._picker(columns, self.shape[1]).T, self.dtype)
        return self.copy() if result is self else result

    def _picker(self, index: Any, extent: int) -> Self:
        picked = arange(extent)[index]
        if picked.ndim != 1:
            raise NotImplementedError("rows and columns are picked by a slice, a mask or a list, as in `A[[3]]`")
        count = len(picked)
        return self._of(*Triplets((arange(count), picked), (count, extent)).stored(ones(count, self.dtype), None))

    def __bool__(self) -> NoReturn:
        raise ValueError("the truth value of a sparse matrix is ambiguous: use `nnz` or `count_nonzero()`")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("Granum's sparse matrix is no array: use `toarray()`, `to_scipy()` or `local`")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ((self.data, self.indices, self.indptr), self.shape)

    def __repr__(self) -> str:
        kind = f"granum.sparse.{type(self).__name__}"
        return f"<{kind} of dtype {self.dtype} with {self.nnz} stored elements and shape {self.shape}>"


def as_sparse(matrix: Any) -> csr_array:
    return matrix if isinstance(matrix, csr_array) else csr_array(matrix)


class csr_matrix(csr_array):
    """A `csr_array` for which, as in SciPy, `*` is the matrix product and a sum along an axis keeps both axes."""

    def __mul__(self, other: Any) -> Any:
        return self.dot(other)

    def __rmul__(self, other: Any) -> Any:
        return self.multiply(other) if _is_number(other) else self.__rmatmul__(other)

    def sum(self, axis: Any = None, dtype: DTypeLike | None = None) -> ndarray:
        """The sum of all elements, or the row or column of those along an axis."""
        total = super().sum(axis, dtype)
        return total if not total.ndim else total[:, None] if normalize_axis_tuple(axis, 2) == (1,) else total[None]
