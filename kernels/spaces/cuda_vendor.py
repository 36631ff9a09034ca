"""cuBLAS, cuSOLVER and cuFFT, through CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, lru_cache
from importlib import import_module
from math import prod
from types import SimpleNamespace
from typing import Any

import cupy

from ..operations import DType
from .vendor import PREFIXES, Gemm, Kind, Transform, Vendor

_module = cache(import_module)  # each takes long to load, and few programs need all
_MOST_FFT_AXES, _MOST_FFT_POINTS = 3, 2**31 - 1
_FFT_TYPES = {Kind.FROM_REAL: {"F": "R2C", "D": "D2Z"}, Kind.TO_REAL: {"F": "C2R", "D": "Z2D"}}
_COMPLEX_FFT_TYPES = {"F": "C2C", "D": "Z2Z"}
_AT_ONCE = nullcontext()


@cache
def _blocking_stream() -> Any:
    return cupy.cuda.Stream(non_blocking=False)


@contextmanager
def _behind_default_stream() -> Iterator[None]:
    """Around the first run of a plan. Granum's streams would overtake cuFFT's upload of its tables."""
    own, blocking = cupy.cuda.get_current_stream(), _blocking_stream()
    blocking.wait_event(own.record())
    blocking.use()
    try:
        yield
    finally:
        own.use()
        own.wait_event(blocking.record())


class _Plan:
    """The `lines` follow each other in memory, or each point has those of all of them side by side."""

    def __init__(self, lengths: tuple[int, ...], lines: int, interleaved: bool, fft_type: str) -> None:
        cufft = _module("cupy.cuda.cufft")
        spacing, kind = (lengths, lines, 1) if interleaved else (None, 1, 1), getattr(cufft, f"CUFFT_{fft_type}")
        self._plan, self._has_run = cufft.PlanNd(lengths, *spacing, *spacing, kind, lines, "C", -1, None), False

    def run(self, target: int, source: int, direction: int) -> None:
        with _AT_ONCE if self._has_run else _behind_default_stream():
            self._plan.fft(_at(source), _at(target), direction)
        self._has_run = True


_plan = lru_cache(maxsize=16)(_Plan)


def _at(address: int) -> SimpleNamespace:
    """All that a plan asks of an array."""
    return SimpleNamespace(data=SimpleNamespace(ptr=address))


@lru_cache(maxsize=256)
def _transform(kind: Kind, shape: tuple[int, ...], axes: tuple[int, ...], dtype: DType) -> Transform | None:
    """cuFFT takes up to three neighbouring axes, with further ones either before or after them."""
    first, last = min(axes), max(axes)
    lengths = tuple([shape[axis] for axis in sorted(axes) if shape[axis] > 1])
    before, after = prod(shape[:first]), prod(shape[last + 1 :])
    if not 0 < len(lengths) <= _MOST_FFT_AXES or not 0 < prod(shape) <= _MOST_FFT_POINTS:
        return None
    if prod(lengths) != prod(shape[first : last + 1]) or min(before, after) > 1:
        return None
    if kind in _FFT_TYPES and (axes[-1] != last or shape[last] == 1 or after > 1):
        return None
    key = lengths, before * after, after > 1, _FFT_TYPES.get(kind, _COMPLEX_FFT_TYPES)[dtype.char]
    direction = 1 if kind in (Kind.INVERSE, Kind.TO_REAL) else -1
    return lambda target, source: _plan(*key).run(target, source, direction)


class CudaVendor(Vendor):
    sorts_by_bits = sorts_stably_at_speed = plans_transforms = True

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
        with _behind_default_stream():  # CuPy may make a plan in any call
            return getattr(self.library("fft"), name)(values, **options)

    def plan_transform(
        self, kind: Kind, shape: tuple[int, ...], axes: tuple[int, ...], dtype: DType
    ) -> Transform | None:
        return _transform(kind, shape, axes, dtype)

    def release_cached(self) -> None:
        _plan.cache_clear()
        cupy.get_default_memory_pool().free_all_blocks()
