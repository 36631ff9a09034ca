"""Bits into bytes and back."""

import operator
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.convert import as_array
from .creation import empty, zeros
from .selection import lined_up

__all__ = ["packbits", "unpackbits"]


def _shifts(bitorder: str) -> range:
    """Where each of eight bits in a row lies in its byte."""
    if bitorder not in ("big", "little"):
        raise ValueError("'order' must be either 'little' or 'big'")
    return range(8) if bitorder == "little" else range(7, -1, -1)


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> ndarray:
    """Eight truth values along `axis` in each uint8, the last byte filled up with zeros."""
    shifts, (array, along) = _shifts(bitorder), lined_up(as_array(a), axis)
    if array.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    result = zeros([-(-n // 8) if k == along else n for k, n in enumerate(array.shape)], numpy.uint8)
    bits, packed = array.swapaxes(0, along), result.swapaxes(0, along)
    for first, shift in enumerate(shifts):
        packed[: len(bits[first::8])] |= (bits[first::8] != 0).astype(numpy.uint8) << shift
    return result


def unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> ndarray:
    """The bits of a uint8 array along `axis`, as zeros and ones. `count` limits how many."""
    shifts, (array, along) = _shifts(bitorder), lined_up(as_array(a), axis)
    if array.dtype != numpy.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    held = 8 * array.shape[along]
    length = held if count is None else operator.index(count) + held * (count < 0)
    if length < 0:
        raise ValueError("-count larger than number of elements")
    result = empty([length if k == along else n for k, n in enumerate(array.shape)], numpy.uint8)
    packed, bits = array.swapaxes(0, along), result.swapaxes(0, along)
    bits[held:] = 0
    for first, shift in enumerate(shifts):
        target = bits[first:held:8]
        target[...] = packed[: len(target)] >> shift & 1
    return result
