"""Views: arrays of one rank that both Python and workunits can index."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy

from .._core.forms import as_dtype, as_shape
from ..runtime.context import context
from ..runtime.graph.foreign import borrow
from ._names import Layout, element_type

__all__ = ["View", "array", "from_numpy", "from_cupy"]


class View:
    """Starts at zero. `data` is a NumPy array; on a GPU it lies in managed memory, which both sides can reach."""

    __slots__ = ("_data", "managed", "_atomic")

    def __init__(
        self, shape: Any, dtype: Any = float, space: Any = None, layout: Any = None, trait: Any = None
    ) -> None:
        extents, element, memory = as_shape(shape), as_dtype(element_type(dtype)), context().space
        left = getattr(layout, "name", "") == "LayoutLeft"
        extents = extents[::-1] if left else extents
        self.managed = not memory.on_host and prod(extents) > 0
        data = memory.shared_zeros(extents, element)
        self._data: Any = data.T if left else data
        self._atomic = getattr(trait, "name", "") == "Atomic"

    @staticmethod
    def _over(data: Any, managed: bool, atomic: bool = False) -> "View":
        view = View.__new__(View)
        view._data, view.managed, view._atomic = data, managed, atomic
        return view

    @property
    def data(self) -> Any:
        """The elements, without a copy. Assigning to this copies values in; a new shape takes new memory."""
        return self._data

    @data.setter
    def data(self, values: Any) -> None:
        if numpy.shape(values) != self.shape:
            other = View(numpy.shape(values), self.dtype, layout=self.layout)
            self._data, self.managed = other._data, other.managed
        self._data[...] = values

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return tuple(self.data.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return int(self.data.size)

    @property
    def dtype(self) -> Any:
        """The type of the elements, a `numpy.dtype`."""
        return self.data.dtype

    @property
    def layout(self) -> Layout:
        """`LayoutLeft` if the memory is column-major, and otherwise `LayoutRight`."""
        flags = self.data.flags
        return Layout.LayoutLeft if flags.f_contiguous and not flags.c_contiguous else Layout.LayoutRight

    def rank(self) -> int:
        """The number of axes, in Kokkos's word. It has nothing to do with MPI's ranks."""
        return len(self.shape)

    def extent(self, axis: int) -> int:
        """The length of one axis."""
        return self.shape[axis]

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        self.data.fill(value)

    def resize(self, axis: int, extent: int) -> None:
        """Move to new memory, keeping the elements that fit."""
        shape = list(self.shape)
        shape[axis] = extent
        resized, kept = View(shape, self.dtype, layout=self.layout), tuple(map(slice, map(min, shape, self.shape)))
        resized.data[kept] = numpy.asarray(self)[kept]
        self._data, self.managed = resized.data, resized.managed

    def __getitem__(self, index: Any) -> Any:
        part = self._data[index]
        if not part.ndim:
            return part.item()
        # An index array gives a copy, in ordinary memory.
        managed = self.managed and (type(index) is int or numpy.may_share_memory(part, self._data))
        return View._over(part, managed, self._atomic)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._data[index] = value.data if isinstance(value, View) else value

    def __deepcopy__(self, memo: Any) -> "View":
        """As in PyKokkos, a view is a handle, and the copy of an object that holds it has the same one."""
        return self

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        data = self.data if isinstance(self.data, numpy.ndarray) else context().space.to_host(self.data)
        return numpy.array(data, dtype, copy=copy)

    def __repr__(self) -> str:
        return str(self.data)


def array(source: Any, space: Any = None, layout: Any = None) -> View:
    """A view that shares the memory of a NumPy, CuPy or other array. A list is copied."""
    if isinstance(source, View):
        return source
    return View._over(numpy.array(source) if isinstance(source, list | tuple) else borrow(source)[0], False)


from_numpy = from_cupy = array
