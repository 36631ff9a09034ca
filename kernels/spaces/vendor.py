"""The libraries that work on a space's local blocks: BLAS, LAPACK and FFT. On the host, NumPy's and SciPy's."""

import ctypes
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy

from ..operations import DType

PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}


class Matrices(NamedTuple):
    """A stack of matrices as BLAS takes it: by columns unless `turned`, and with distances in elements."""

    address: int
    turned: int
    leading: int
    step: int


class Gemm(NamedTuple):
    """`c = alpha * a @ b + beta * c`, `stacked` times. `factors` holds alpha and beta, in the dtype of all."""

    sizes: tuple[int, int, int]  # m, n, k
    a: Matrices
    b: Matrices
    c: Matrices
    factors: Any
    stacked: int


class Kind(IntEnum):
    """Of a Fourier transform."""

    FORWARD, INVERSE, FROM_REAL, TO_REAL = range(4)


Transform = Callable[[int, int], None]  # takes the addresses of the target and of the source


def require_scipy() -> None:
    if not find_spec("scipy"):
        raise ModuleNotFoundError("this function needs SciPy: pip install 'granum[linalg]'")


@cache
def _share_cores(library: str, threads: int) -> None:
    """Once for each library, since NumPy and SciPy each bring a BLAS that would take all of the node's cores."""
    import_module("threadpoolctl").threadpool_limits(threads, "blas")


@cache
def _scipy(name: str, threads: int) -> Any:
    require_scipy()
    if name != "fft":  # which needs no BLAS
        import_module("scipy.linalg")
        _share_cores("scipy", threads)
    return import_module(f"scipy.{name}")


@cache
def _gemm(prefix: str, threads: int) -> Callable[..., None] | None:
    """SciPy's own wrapper copies strided blocks, so this is the routine that it exports for Cython."""
    if not find_spec("scipy"):
        return None
    capsule = import_module("scipy.linalg.cython_blas").__pyx_capi__[f"{prefix}gemm"]
    _share_cores("scipy", threads)
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    routine = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(routine)


class Vendor:
    sorts_by_bits = False  # floats by radix, where a NaN with a sign comes first and the two zeros differ
    sorts_stably_at_speed = False
    plans_transforms = False

    def __init__(self, threads: int) -> None:
        self._threads, self._has_scipy = threads, False

    def prepare(self) -> None:
        """Before a call of the array module that reaches its BLAS or LAPACK."""
        _share_cores("numpy", self._threads)

    def require(self, name: str) -> None:
        """Raise if `library` would, without the time that its import takes."""
        if not self._has_scipy:
            require_scipy()
            self._has_scipy = True

    def library(self, name: str) -> Any:
        """`linalg` or `fft`, with SciPy's interface."""
        return _scipy(name, self._threads)

    @contextmanager
    def raising_failures(self) -> Iterator[None]:
        with warnings.catch_warnings(action="ignore"), numpy.errstate(all="ignore"):
            yield

    def prefers_gemm(self, dtype: DType, axes: int, accumulates: bool) -> bool:
        """Over the array module's `matmul`. NumPy's cannot accumulate."""
        return accumulates and axes == 2 and _gemm(PREFIXES[dtype.char], self._threads) is not None

    def gemm(self, call: Gemm) -> None:
        sizes, a, b, c, factors, _ = call
        routine, alpha = _gemm(PREFIXES[factors.dtype.char], self._threads), factors.ctypes.data
        assert routine is not None
        m, n, k, lda, ldb, ldc = (ctypes.byref(ctypes.c_int(n)) for n in (*sizes, a.leading, b.leading, c.leading))
        turns = [b"T" if matrix.turned else b"N" for matrix in (a, b)]
        routine(*turns, m, n, k, alpha, a.address, lda, b.address, ldb, alpha + factors.itemsize, c.address, ldc)

    def fft(self, name: str, values: Any, **options: Any) -> Any:
        return getattr(self.library("fft"), name)(values, **options, workers=self._threads)

    def plan_transform(
        self, kind: Kind, shape: tuple[int, ...], axes: tuple[int, ...], dtype: DType
    ) -> Transform | None:
        """What transforms a row-major array in one call and without scaling, if the library has that.

        `dtype` is complex and `shape` has the full lengths. A real transform halves the last of `axes`. A complex
        one may work in place. `TO_REAL` needs a source with Hermitian symmetry, and destroys it. It takes only
        the array's last axes, at most three.
        """
        return None

    def release_cached(self) -> None:
        pass
