"""cuBLAS, cuSOLVER and cuFFT, through CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import cupy

from ..operations import DType
from .vendor import PREFIXES, Gemm, Vendor

_module = cache(import_module)  # each takes long to load, and few programs need all
_MOST_FFT_AXES = 3
_FORWARD, _INVERSE = -1, 1


@lru_cache(maxsize=8)
def _plan(shape: tuple[int, ...], dtype: DType, axes: tuple[int, ...]) -> Any:
    model = cupy.ndarray(shape, dtype, cupy.cuda.alloc(0))
    return _module("cupyx.scipy.fftpack").get_fft_plan(model, axes=axes)


class CudaVendor(Vendor):
    sorts_by_bits = sorts_stably_at_speed = True

    def prepare(self) -> None:
        pass

    def require(self, name: str) -> None:
        self.library(name)

    def library(self, name: str) -> Any:
        return _module(f"cupyx.scipy.{name}")

    @contextmanager
    def raising_failures(self) -> Iterator[None]:
        """CuPy only raises LinAlgError where it is told to."""
        with _module("cupyx").errstate(linalg="raise"), super().raising_failures():
            yield

    def prefers_gemm(self, dtype: DType, axes: int, accumulates: bool) -> bool:
        """CuPy's `matmul` copies strided blocks and transposed stacks."""
        return axes <= 3

    def gemm(self, call: Gemm) -> None:
        sizes, a, b, c, factors, stacked = call
        cublas, name = _module("cupy_backends.cuda.libs.cublas"), f"{PREFIXES[factors.dtype.char]}gemm"
        alpha = factors.ctypes.data
        head, beta = (cupy.cuda.get_cublas_handle(), a.turned, b.turned, *sizes, alpha), alpha + factors.itemsize
        if stacked == 1:
            getattr(cublas, name)(*head, a.address, a.leading, b.address, b.leading, beta, c.address, c.leading)
        else:
            left, right, result = ((matrix.address, matrix.leading, matrix.step) for matrix in (a, b, c))
            getattr(cublas, f"{name}StridedBatched")(*head, *left, *right, beta, *result, stacked)

    def fft(self, name: str, values: Any, **options: Any) -> Any:
        return getattr(self.library("fft"), name)(values, **options)

    def transforms_apart(self, values: Any, axes: tuple[int, ...]) -> bool:
        trailing = 0 < len(axes) <= _MOST_FFT_AXES and axes == tuple(range(values.ndim - len(axes), values.ndim))
        return trailing and values.flags.c_contiguous and all(values.shape[axis] > 1 for axis in axes)

    def transform_into(self, target: Any, values: Any, axes: tuple[int, ...], inverse: bool) -> None:
        _plan(values.shape, values.dtype, axes).fft(values, target, _INVERSE if inverse else _FORWARD)

    def release_cached(self) -> None:
        _plan.cache_clear()
        cupy.get_default_memory_pool().free_all_blocks()
