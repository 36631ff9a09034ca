"""An array's checksum: a sum over its elements, so the same for any layout, rank count and backend."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.handle import from_base
from .._numpy.creation import positions
from .._numpy.records.array import Column
from .._numpy.records.fields import is_numeric
from ..kernels.body import contiguous_strides
from ..kernels.operations import resolve
from ..runtime.graph import record

_WIDE, _NARROW = numpy.uint64(0xD6E8FEB86659FD93), numpy.uint32(0x045D9F3B)


def _mixed_sum(words: ndarray) -> ndarray:
    """The mix is one-to-one, so a change of any one element changes the sum."""
    factor = _WIDE if words.itemsize == 8 else _NARROW
    half, mixed = 4 * factor.itemsize, words.astype(factor.dtype, copy=False)
    place = positions(words.shape, contiguous_strides(words.shape)).astype(factor.dtype)
    mixed = (mixed ^ (mixed >> half)) * factor + place
    mixed = (mixed ^ (mixed >> half)) * factor
    mixed = mixed ^ (mixed >> half)
    # Unlike `sum`, this runs only after `mixed` has gone, which is therefore never stored.
    add = resolve("add", mixed.dtype, mixed.dtype)
    return from_base(record.reduce(add, mixed._base, mixed._view, tuple(range(mixed.ndim))))


def _described(kind: str, shape: tuple[int, ...], total: int) -> str:
    return f"{zlib.crc32(f'{kind} {list(shape)}'.encode()):08x}-{total % 2**64:016x}"


def _of_fields(array: Column, of_field: Callable[[Column], str]) -> str:
    fields = " ".join(f"{name}:{of_field(array[name])}" for name in array.dtype.names)
    return _described("records", array.shape, zlib.crc32(fields.encode()))


def host_checksum(values: NDArray[Any]) -> str:
    """Of a NumPy array that holds no objects. The gaps between fields have no part in it."""
    if values.dtype.names is not None:
        return _of_fields(values, host_checksum)
    native = numpy.ascontiguousarray(values, values.dtype.newbyteorder("="))
    octets = native.reshape(-1).view("u1")
    if native.dtype.char in "gG" and numpy.finfo(native.dtype).nmant == 63:  # x86 leaves rubbish after its ten bytes
        octets = octets.reshape(-1, numpy.dtype("g").itemsize)[:, :10].flatten()
    return _described(native.dtype.str, values.shape, zlib.crc32(octets.data))


def checksum(array: Column) -> str:
    """Of the dtype, the shape and the bits. Collective."""
    if array.dtype.names is not None:
        return _of_fields(array, checksum)
    if not is_numeric(array.dtype):
        return host_checksum(array)
    values, total = as_array(array if array.ndim else array[None]), 0
    for part in (values.real, values.imag) if values.itemsize > 8 else (values,):
        total = 3 * total + int(_mixed_sum(part.view(f"u{part.itemsize}")))
    return _described(array.dtype.name, array.shape, total)
