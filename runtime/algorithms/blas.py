"""The vendor's general matrix product on local blocks, with strides and transposes passed as they are."""

import ctypes
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from math import prod
from typing import Any

import numpy

from ..context import context
from ..cores import share_with_blas
from .blocks import place, unset
from .scratch import address

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_LONGEST = 2**31 - 1  # both libraries count in 32 bits


def require_scipy() -> None:
    if not find_spec("scipy"):
        raise ModuleNotFoundError("this function needs SciPy: pip install 'granum[linalg]'")


@cache
def vendor(name: str) -> Any:
    """`linalg` or `fft` of SciPy, or of CuPy's counterpart of it."""
    if context().space.asynchronous:
        return import_module(f"cupyx.scipy.{name}")
    require_scipy()
    import_module("scipy.linalg")
    share_with_blas("scipy")
    return import_module(f"scipy.{name}")


def array_module() -> Any:
    """NumPy or CuPy, for calls that reach its BLAS or LAPACK."""
    share_with_blas("numpy")
    context().space.take_stream()
    return context().space.xp


@contextmanager
def raising_failures() -> Iterator[None]:
    """CuPy only raises LinAlgError where it is told to."""
    strict = import_module("cupyx").errstate(linalg="raise") if context().space.asynchronous else nullcontext()
    with strict, warnings.catch_warnings(action="ignore"), numpy.errstate(all="ignore"):
        yield


@cache
def _host_gemm(prefix: str) -> Callable[..., None] | None:
    """SciPy's own wrapper copies strided blocks, so this is the routine that it exports for Cython."""
    if not find_spec("scipy"):
        return None
    capsule = import_module("scipy.linalg.cython_blas").__pyx_capi__[f"{prefix}gemm"]
    share_with_blas("scipy")
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    routine = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(routine)


def _storage(matrix: Any) -> tuple[int, int] | None:
    """Whether BLAS finds the matrix stored by columns (1) or by rows (0), and its leading dimension."""
    (rows, columns), (down, across) = matrix.shape[-2:], [stride // matrix.itemsize for stride in matrix.strides[-2:]]
    if (across == 1 or columns == 1) and (rows == 1 or columns <= down <= _LONGEST):
        return 0, down if rows > 1 else columns
    if (down == 1 or rows == 1) and (columns == 1 or rows <= across <= _LONGEST):
        return 1, across if columns > 1 else rows
    return None


def _stored(matrix: Any) -> tuple[Any, int, int]:
    if _storage(matrix) is None or min(matrix.strides) < 0:
        source, matrix = matrix, unset(matrix.shape, matrix.dtype)
        place(matrix, source)
    storage = _storage(matrix)
    assert storage is not None
    return matrix, *storage


def _vendor_gemm(a: Any, b: Any, c: Any, alpha: int, beta: int) -> None:
    # BLAS sees rows as columns, so it is asked for the transpose of c, which is that of b times that of a.
    (a, a_turned, lda), (b, b_turned, ldb), (_, _, ldc) = _stored(a), _stored(b), _stored(c)
    (m, n), k, prefix = c.shape[-2:], a.shape[-1], _PREFIXES[c.dtype.char]
    factors = numpy.array([alpha, beta], c.dtype)
    scale, keep = factors.ctypes.data, factors.ctypes.data + c.itemsize
    if not context().space.asynchronous:
        routine = _host_gemm(prefix)
        assert routine is not None
        sizes = [ctypes.byref(ctypes.c_int(size)) for size in (n, m, k, ldb, lda, ldc)]
        turns = [b"T" if turned else b"N" for turned in (b_turned, a_turned)]
        routine(*turns, *sizes[:3], scale, address(b), sizes[3], address(a), sizes[4], keep, address(c), sizes[5])
        return
    cublas = import_module("cupy_backends.cuda.libs.cublas")
    head = (context().space.xp.cuda.get_cublas_handle(), b_turned, a_turned, n, m, k, scale)
    if c.ndim == 2:
        getattr(cublas, f"{prefix}gemm")(*head, address(b), ldb, address(a), lda, keep, address(c), ldc)
        return
    a_step, b_step, c_step = (x.strides[0] // x.itemsize if len(x) > 1 else 0 for x in (a, b, c))
    operands = (address(b), ldb, b_step, address(a), lda, a_step)
    getattr(cublas, f"{prefix}gemmStridedBatched")(*head, *operands, keep, address(c), ldc, c_step, len(c))


def gemm(a: Any, b: Any, c: Any, sign: int = 0) -> None:
    """`c = a @ b`, or with a sign `c += sign * (a @ b)`. All have one dtype and as many axes; `c` is stored by rows."""
    if not c.size:
        return
    xp = array_module()
    if c.ndim > 2:
        if prod(b.shape[:-2]) == 1 and a.flags.c_contiguous and c.flags.c_contiguous:
            a, b, c = a.reshape(-1, a.shape[-1]), b[(0,) * (b.ndim - 2)], c.reshape(-1, c.shape[-1])
        elif 1 in c.shape[:-2]:
            index = tuple([0 if extent == 1 else slice(None) for extent in c.shape[:-2]])
            a, b, c = a[index], b[index], c[index]
    # NumPy's matmul cannot accumulate, and CuPy's copies strided blocks and transposed stacks.
    direct = (sign and c.ndim == 2 and _host_gemm(_PREFIXES[c.dtype.char])) if xp is numpy else c.ndim <= 3
    if direct and max(*c.shape, a.shape[-1]) <= _LONGEST:
        _vendor_gemm(a, b, c, sign or 1, abs(sign))
        return
    with numpy.errstate(all="ignore"):
        if not sign:
            xp.matmul(a, b, out=c)
        else:
            place(c, xp.matmul(a if sign > 0 else -a, b, out=unset(c.shape, c.dtype)), add=True)
