"""How long a classic NetCDF file (CDF-1, 2 or 5) has to be. Its library does not tell, and reads zeros past the end."""

import os
from math import prod
from typing import IO, NamedTuple

_ITEMSIZES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), 1))  # by the number of the type


class _Variable(NamedTuple):
    begin: int
    nbytes: int  # in one record, if it has records
    has_records: bool


def _padded(nbytes: int) -> int:
    return nbytes + -nbytes % 4


class _Header:
    """Reads on from the magic number. Numbers are big-endian, and a list is a tag, a count and the items."""

    def __init__(self, stream: IO[bytes], version: int) -> None:
        self._stream, self._count_bytes, self._offset_bytes = stream, 8 if version == 5 else 4, 4 if version == 1 else 8

    def _number(self, nbytes: int) -> int:
        if len(data := self._stream.read(nbytes)) < nbytes:
            raise EOFError
        return int.from_bytes(data, "big")

    def _count(self) -> int:
        return self._number(self._count_bytes)

    def _skip(self, itemsize: int = 1) -> None:
        """A name, or the values of an attribute."""
        self._stream.seek(_padded(self._count() * itemsize), os.SEEK_CUR)

    def _items(self) -> range:
        self._number(4)
        return range(self._count())

    def _skip_attributes(self) -> None:
        for _ in self._items():
            self._skip()
            self._skip(_ITEMSIZES[self._number(4)])

    def _variable(self, dimensions: list[int]) -> _Variable:
        self._skip()
        shape = [dimensions[self._count()] for _ in range(self._count())]
        self._skip_attributes()
        itemsize, _ = _ITEMSIZES[self._number(4)], self._count()  # the stored size may have overflowed
        return _Variable(self._number(self._offset_bytes), itemsize * prod(filter(None, shape)), 0 in shape)

    def needed_length(self) -> int:
        records, dimensions = self._count(), []
        records *= records != 256**self._count_bytes - 1  # a stream does not say how many it has
        for _ in self._items():
            self._skip()
            dimensions.append(self._count())
        self._skip_attributes()
        variables = [self._variable(dimensions) for _ in self._items()]
        sizes = [variable.nbytes for variable in variables if variable.has_records]
        stride = sum(map(_padded, sizes) if len(sizes) > 1 else sizes)
        ends = [
            variable.begin + variable.nbytes + variable.has_records * (records - 1) * stride
            for variable in variables
            if records or not variable.has_records
        ]
        return max(ends, default=0)


def check_length(path: str) -> None:
    """A ValueError if this is a classic file that lacks some of its values. Any other file passes."""
    with open(path, "rb") as stream:
        if (magic := stream.read(4)) not in (b"CDF\1", b"CDF\2", b"CDF\5"):
            return
        try:
            needed = _Header(stream, magic[3]).needed_length()
        except (EOFError, LookupError, OverflowError):
            raise ValueError(f"{path} is truncated or damaged in its header") from None
        if (length := os.fstat(stream.fileno()).st_size) < needed:
            raise ValueError(f"{path} is truncated: its variables need {needed} bytes, and it has {length}")
