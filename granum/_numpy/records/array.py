"""The array of records, and its rows.

A column holds one field. Its first axes are those of the records, and any further ones are the field's own. Numbers
are Granum arrays, nested records are `Records`, and all else is a NumPy array on every rank.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike, NDArray

from ..._core import protocols
from ..._core.array import ndarray
from ..._core.namespace import public
from ..._core.ordinary import by_numpy
from ...comms.geometry.views import Shape
from ...kernels.operations import DType
from .fields import names_of

Column = Any


class Records(by_numpy.ByField):
    """A structured array whose numeric fields are sharded. `x[name]` is a view of a field; other indices pick rows."""

    __array_ufunc__ = None  # so that `numpy_array == records` comes here

    def __init__(self, columns: dict[str, Column], dtype: DType) -> None:
        self._in_order, self._dtype = list(columns.values()), dtype
        name, first = next(iter(columns.items()))
        self._shape: Shape = first.shape[: first.ndim - dtype[name].ndim]

    @property
    def _columns(self) -> dict[str, Column]:
        """By the names that the dtype has now, since programs assign to `dtype.names`."""
        return dict(zip(names_of(self._dtype), self._in_order))

    @property
    def dtype(self) -> DType:
        """The structured dtype; `dtype.names` lists the fields."""
        return self._dtype

    @property
    def shape(self) -> Shape:
        """The extents of the whole array."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of records."""
        return prod(self._shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one record in a file."""
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all records in a file."""
        return self.size * self.itemsize

    @property
    def T(self) -> Records:
        """A view with the axes reversed."""
        return self.transpose()

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def _each(self, change: Callable[[Column, Shape], Column]) -> Records:
        """The records whose columns `change` makes from these. It is also told each field's own shape."""
        columns = {name: change(column, self._dtype[name].shape) for name, column in self._columns.items()}
        return Records(columns, self._dtype)

    def _fields(self, index: Any) -> Column:
        """What a name or a list of names picks, or None for any other index."""
        if isinstance(index, str):
            if index not in self._columns:
                raise ValueError(f"no field of name {index}: the fields are {', '.join(map(repr, self._columns))}")
            return self._columns[index]
        if isinstance(index, list) and index and all(isinstance(name, str) for name in index):
            dtype = self._dtype[index]
            return Records({name: self._columns[name] for name in index}, dtype)
        return None

    def __getitem__(self, index: Any) -> Any:
        if (fields := self._fields(index)) is not None:
            return fields
        items = _items(index)
        picked = self._each(lambda column, own: column[_for_column(column, items, own)])
        return picked if picked.ndim or _has_ellipsis(items) else Row(picked._columns, self._dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        if (fields := self._fields(index)) is not None:
            fields[...] = value
            return
        # The index and the value may be views of the columns that are about to change.
        items = tuple(item.copy() if isinstance(item, ndarray | numpy.ndarray) else item for item in _items(index))
        for (name, column), part in zip(self._columns.items(), self._by_field(value)):
            column[_for_column(column, items, self._dtype[name].shape)] = part

    def _by_field(self, value: Any) -> list[Any]:
        """What an assignment gives each field: the value's field in the same position, or else the whole value."""
        if not isinstance(value, Records | ndarray | numpy.ndarray):
            value = numpy.asarray(with_numpys_rows(value), self._dtype)
        value, names, parts = value.copy(), names_of(value.dtype), []
        if names and len(names) != len(self._columns):
            raise TypeError(f"Cannot assign records of {value.dtype} to those of {self._dtype}")
        for place, name in enumerate(self._columns):
            part = (value._columns if isinstance(value, Records) else value)[names[place]] if names else value
            lacking = self._dtype[name].ndim - (part.ndim - value.ndim)
            parts.append(part[(*[slice(None)] * value.ndim, *[None] * lacking, ...)] if lacking > 0 else part)
        return parts

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, Records | numpy.ndarray | numpy.void) or names_of(other.dtype) != tuple(self._columns):
            raise TypeError("Cannot compare records with anything but records of the same field names")
        equal = public.asarray(True)
        for name, column in self._columns.items():
            same = public.asarray(column == other[name])
            equal = equal & public.all(same, tuple(range(same.ndim - self._dtype[name].ndim, same.ndim)))
        return equal

    def __ne__(self, other: Any) -> Any:
        return public.logical_not(self == other)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("The truth value of an array of records is ambiguous, unless it has one element")
        return bool(self.to_numpy())

    def copy(self, order: Any = "C") -> Records:
        """New records with the same values."""
        return type(self)(self._each(lambda column, _: column.copy(order))._columns, self._dtype)

    def __copy__(self) -> Records:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Records:
        return self.copy("K")

    def __reduce__(self) -> tuple[Any, ...]:
        return public.asarray, (self.to_numpy(),)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Any:
        """The values in another structured dtype, whose fields take those in the same positions."""
        return public.asarray(self, dtype, copy=copy or None)

    def fill(self, value: Any) -> None:
        """Set every record to `value`."""
        self[...] = value

    def reshape(self, *shape: Any) -> Records:
        """The same records in another shape. See `granum.reshape` for when data moves."""
        extents = numpy.broadcast_to(False, self._shape).reshape(*shape).shape
        return self._each(lambda column, own: column.reshape((*extents, *own)))

    def ravel(self) -> Records:
        """The records along one axis; a view if that is possible."""
        return self.reshape(-1)

    def flatten(self) -> Records:
        """A copy with one axis."""
        return self.ravel().copy()

    def transpose(self, *axes: Any) -> Records:
        """A view with the axes in the given order, or reversed."""
        given = axes[0] if len(axes) == 1 else axes or None
        order = range(self.ndim)[::-1] if given is None else normalize_axis_tuple(given, self.ndim)
        return self._each(lambda column, _: column.transpose((*order, *range(self.ndim, column.ndim))))

    def argsort(self, axis: int = -1, kind: Any = None, order: Any = None) -> Any:
        """See `granum.argsort`. Fields are compared in turn, those named in `order` first."""
        return public.argsort(self, axis, order=order)

    def sort(self, axis: int = -1, kind: Any = None, order: Any = None) -> None:
        """Sort along an axis, in place. Fields are compared in turn, those named in `order` first."""
        self[...] = public.sort(self, operator.index(axis), order=order)

    def _packed(self, gather: Callable[[ndarray], NDArray[Any]]) -> NDArray[Any]:
        values = numpy.zeros(self._shape, self._dtype)
        for name, column in self._columns.items():
            if isinstance(column, Records):
                values[name] = column._packed(gather)
            else:
                values[name] = gather(column) if isinstance(column, ndarray) else column
        return values

    def to_numpy(self) -> NDArray[Any]:
        """The whole as NumPy's structured array, on every rank."""
        return self._packed(ndarray.to_numpy)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("Granum's records cannot become a NumPy array without a copy")
        values = numpy.asarray(self._packed(numpy.asarray), dtype)
        values.flags.writeable = bool(copy)  # a write would not reach the records
        return values

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function.__module__ == "numpy.lib.recfunctions":  # unlike the rest, these do not convert their arguments
            return by_numpy.call(function._implementation, arguments, options)
        others = [kind for kind in types if not issubclass(kind, Records)]
        return protocols.call_function(function, others, arguments, options)

    def tolist(self) -> Any:
        """The records as tuples in nested lists, on every rank."""
        return self.to_numpy().tolist()

    def item(self) -> Any:
        """The only record as a tuple, on every rank."""
        return self.reshape(()).tolist()

    def tobytes(self) -> bytes:
        """The whole array, on every rank."""
        return self.to_numpy().tobytes()

    def tofile(self, fid: Any, sep: str = "", format: str = "%s") -> None:
        """Write the records in row-major order with no header, each rank its own; or with `sep`, as text."""
        public._tofile(self, fid, sep, format)

    def _shown(self, show: Callable[[Any], str]) -> str:
        if self.size <= numpy.get_printoptions()["threshold"]:
            return show(self.to_numpy())
        return f"Records(shape={self._shape}, dtype={self._dtype})"

    def __repr__(self) -> str:
        return self._shown(repr)

    def __str__(self) -> str:
        return self._shown(str)


class Row(Records):
    """One record, as NumPy's `void` is: a view, whose fields are found by name or by position."""

    def __len__(self) -> int:
        return len(self._columns)

    def _named(self, index: Any) -> Any:
        if not isinstance(index, int | numpy.integer):
            return index
        if not -len(self) <= index < len(self):
            raise IndexError(f"invalid index ({index}) for a record of {len(self)} fields")
        return names_of(self._dtype)[index]

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(name := self._named(index))
        return found[()] if isinstance(name, str | list) and not found.ndim else found

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(self._named(index), value)

    def __repr__(self) -> str:
        return repr(self.to_numpy()[()])


def with_numpys_rows(value: Any) -> Any:
    """For nested lists of rows, which NumPy would take for sequences of their fields."""
    if type(value) is list:
        return [with_numpys_rows(item) for item in value]
    return value.to_numpy()[()] if isinstance(value, Row) else value


def _items(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _has_ellipsis(items: tuple[Any, ...]) -> bool:
    return any(item is Ellipsis for item in items)


def _for_column(column: Column, items: tuple[Any, ...], own: Shape) -> tuple[Any, ...]:
    """An index of the records as one of a column. It spares the field's own axes, and gives no bare element."""
    items = tuple(operator.index(item) if _is_integer(item) else item for item in items)
    if isinstance(column, numpy.ndarray):
        items = tuple(item.to_numpy() if isinstance(item, ndarray) else item for item in items)
    if (own or all(type(item) is int for item in items)) and not _has_ellipsis(items):
        items = (*items, ...)
    return (*items, *[slice(None)] * len(own))


def _is_integer(item: Any) -> bool:
    return isinstance(item, ndarray | numpy.ndarray | numpy.integer) and not item.ndim and item.dtype.kind in "iu"
