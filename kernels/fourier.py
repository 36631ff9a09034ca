"""Fourier transforms of many lines on OpenMP: `include/fourier.cpp`, with a plan from here.

SciPy's wheels are built for the oldest vector unit, start threads of their own, and make a new array for each result.
"""

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy
from numpy.typing import NDArray

from .monitor import counters
from .operations import DType
from .policy import FOURIER_LENGTH, FOURIER_LINES
from .spaces.host import Space, address
from .spaces.vendor import Kind

_RADICES = (4, 2, 3, 5, 7, 11)


class _Plan(ctypes.Structure):
    _fields_ = [
        *[(name, ctypes.c_int64) for name in ("kind", "single", "length", "lines", "inner")],
        *[(name, ctypes.c_void_p) for name in ("source", "target", "roots", "radices")],
        ("scale", ctypes.c_double),
    ]


@lru_cache(maxsize=64)
def _radices(length: int) -> "ctypes.Array[ctypes.c_int64] | None":
    """None if the length has another factor."""
    found = []
    for radix in _RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return (ctypes.c_int64 * (len(found) + 1))(*found) if length == 1 else None


@lru_cache(maxsize=16)
def _roots(length: int, dtype: DType) -> NDArray[Any]:
    """Each is a quarter turn, which is exact, times one of at most an eighth, whose angle is then accurate."""
    quarters = (8 * numpy.arange(length) + length) // (2 * length)
    angles = (4 * numpy.arange(length) - quarters * length) * (numpy.arccos(numpy.longdouble(0)) / length)
    roots: NDArray[Any] = (numpy.cos(angles) - 1j * numpy.sin(angles)) * numpy.array([1, -1j, -1, 1j, 1])[quarters]
    return roots.astype(dtype)


def serves(space: Space, values: Any, lengths: Sequence[int]) -> bool:
    """Whether it can transform a local array along axes that have, or will have, these lengths."""
    return (
        space.on_host
        and values.flags.c_contiguous
        and all(n <= FOURIER_LENGTH and values.size >= FOURIER_LINES * n and _radices(n) is not None for n in lengths)
    )


def transform(space: Space, kind: Kind, target: NDArray[Any], source: NDArray[Any], axis: int, scale: float) -> None:
    """The arrays have one precision. For a complex transform they may be the same."""
    full = target if kind is Kind.TO_REAL else source
    length, dtype = full.shape[axis], (source if kind is Kind.TO_REAL else target).dtype
    roots = _roots(length, dtype)
    radices = _radices(length // 2 if full.dtype.kind == "f" and length % 2 == 0 else length)
    assert radices is not None
    sizes = kind, dtype == "c8", length, full.size // length, prod(full.shape[axis + 1 :])
    plan = _Plan(*sizes, address(source), address(target), address(roots), ctypes.addressof(radices), scale)
    enter = space.library.granum_fourier
    enter.restype = ctypes.c_char_p
    counters.launches += 1
    if error := enter(ctypes.byref(plan), space.compute.instance):
        raise RuntimeError(f"Kokkos could not run a Fourier transform: {error.decode()}")
