"""An array's checksum: a sum over its elements, so the same for any layout, rank count and backend."""

import zlib

import numpy

from .._core.array import ndarray
from .._core.handle import from_base
from .._numpy.creation import positions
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


def checksum(array: ndarray) -> str:
    """Of the dtype, the shape and the bits. Collective."""
    values, total = array if array.ndim else array[None], 0
    for part in (values.real, values.imag) if values.itemsize > 8 else (values,):
        total = 3 * total + int(_mixed_sum(part.view(f"u{part.itemsize}")))
    return f"{zlib.crc32(f'{array.dtype.name} {list(array.shape)}'.encode()):08x}-{total % 2**64:016x}"
