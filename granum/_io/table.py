"""Text columns of several dtypes, in place of NumPy's structured array."""

from collections.abc import Iterator
from typing import Any

import numpy
from numpy.typing import DTypeLike, NDArray

from .._core.array import ndarray
from .._numpy.creation import asarray


class Table:
    """What `loadtxt` and `genfromtxt` give for a structured dtype. `table[name]` is a column, and other indices
    pick rows. Numbers are Granum arrays; strings and dates stay NumPy's, whole on every rank."""

    def __init__(self, columns: dict[str, Any], shape: tuple[int, ...]) -> None:
        self._columns, self.shape = columns, shape

    @property
    def dtype(self) -> numpy.dtype[Any]:
        """The structured dtype that NumPy's array would have; `dtype.names` lists the columns."""
        return numpy.dtype([(name, column.dtype, column.shape[self.ndim :]) for name, column in self._columns.items()])

    @property
    def ndim(self) -> int:
        """The number of axes of the rows: 1, or 0 for a file of one row."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of rows."""
        return int(numpy.prod(self.shape))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def _column(self, name: str) -> Any:
        if name not in self._columns:
            raise ValueError(f"no field of name {name}: the columns are {', '.join(map(repr, self._columns))}")
        return self._columns[name]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return self._column(index)
        if isinstance(index, list) and index and all(isinstance(name, str) for name in index):
            return Table({name: self._column(name) for name in index}, self.shape)
        rows = {name: _rows(column, index) for name, column in self._columns.items()}
        name, first = next(iter(rows.items()))
        picked = Table(rows, first.shape[: first.ndim - (self._columns[name].ndim - self.ndim)])
        return picked if picked.shape else picked.to_numpy()[()]

    def __setitem__(self, name: str, values: Any) -> None:
        if not isinstance(name, str):
            raise TypeError("a table is changed a column at a time: write table[name][rows] = values")
        self._column(name)[...] = values

    def to_numpy(self) -> NDArray[Any]:
        """The whole table as a structured array, on every rank."""
        records = numpy.empty(self.shape, self.dtype)
        for name, column in self._columns.items():
            records[name] = column.to_numpy() if isinstance(column, ndarray | Table) else column
        return records

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a table cannot become a NumPy array without a copy")
        return numpy.asarray(self.to_numpy(), dtype)

    def tolist(self) -> Any:
        """The rows as tuples, on every rank."""
        return self.to_numpy().tolist()

    def __repr__(self) -> str:
        return f"Table(shape={self.shape}, dtype={self.dtype})"


def _rows(column: Any, index: Any) -> Any:
    if not isinstance(column, numpy.ndarray):
        return column[index]
    return numpy.asarray(column[index.to_numpy() if isinstance(index, ndarray) else index], column.dtype)


def as_column(values: NDArray[Any]) -> Any:
    """One field of what NumPy has parsed, or all of them."""
    if values.dtype.names is not None:
        return Table({name: as_column(values[name]) for name in values.dtype.names}, values.shape)
    if values.dtype.kind not in "biufc":
        return values.copy()  # a view would keep the other columns alive
    return asarray(values)
