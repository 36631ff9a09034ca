"""Execution spaces: memory, streams and the traits of a device."""

from ..build.toolchain import openmp_toolchain
from ..settings import settings
from .host import Space


def open_space(threads: int, local_rank: int) -> Space:
    if settings().backend == "cuda":
        from .cuda import CudaSpace

        return CudaSpace(local_rank)
    return Space(openmp_toolchain(), threads)
