"""An array's elements one by one, in row-major order. Each element that is read is one collective step."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy

from .convert import as_array
from .memory import may_share_memory
from .namespace import public

if TYPE_CHECKING:
    from .array import ndarray

__all__ = ["flatiter", "ndenumerate"]


class flatiter:
    """What `ndarray.flat` gives."""

    def __init__(self, array: ndarray) -> None:
        self.base, self.index = array, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> flatiter:
        return self

    def __next__(self) -> ndarray:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def copy(self) -> ndarray:
        """The elements as a new array with one axis."""
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.copy().__array__(dtype, copy)

    def _element(self, index: Any) -> tuple[Any, ...] | None:
        """The place of the element that an integer names; None for any other index."""
        if not isinstance(index, int | numpy.integer) or isinstance(index, bool):
            return None
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"index {position} is out of bounds for size {len(self)}")
        return numpy.unravel_index(position % len(self), self.base.shape)

    def __getitem__(self, index: Any) -> ndarray:
        place = self._element(index)
        return self.base[place] if place is not None else public.copy(self.base.reshape(-1)[index])

    def __setitem__(self, index: Any, values: Any) -> None:
        if (place := self._element(index)) is not None:
            self.base[place] = values
            return
        line, source = self.base.reshape(-1), as_array(values, self.base.dtype)
        if not self.base.flags.writeable:
            raise ValueError("underlying array is read-only")
        if source.ndim and source.size:  # the values are repeated as often as needed
            shape = line[index].shape
            source = source.reshape(-1)
            count = int(numpy.prod(shape))
            source = (source if source.size == count else source[public.arange(count) % source.size]).reshape(shape)
        if source.size:
            line[index] = source
            if not may_share_memory(line, self.base):
                self.base[...] = line.reshape(self.base.shape)


def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], ndarray]]:
    """Each index with its element. Every rank must take each step, so this is for small arrays."""
    array = as_array(arr)
    return ((index, array[index]) for index in numpy.ndindex(array.shape))
