"""Decides whether MPI is handed device memory."""

import ctypes
import os
from typing import NamedTuple

from mpi4py import MPI

from ...kernels.errors import SetupError
from ..job.ranks import Job

_MPICH_CUDA = 0  # MPIX_GPU_SUPPORT_CUDA


class Route(NamedTuple):
    direct: bool
    reason: str


def ask_library() -> Route:
    """A device pointer can crash an MPI that does not expect one, so only the library's own word counts."""
    if "CRAY MPICH" in MPI.Get_library_version().upper():
        enabled = os.environ.get("MPICH_GPU_SUPPORT_ENABLED") == "1"
        return Route(enabled, f"Cray MPICH, and MPICH_GPU_SUPPORT_ENABLED is {'' if enabled else 'not '}1")
    library = ctypes.CDLL(MPI.__file__)
    if hasattr(library, "MPIX_GPU_query_support"):
        answer = ctypes.c_int(0)
        library.MPIX_GPU_query_support(_MPICH_CUDA, ctypes.byref(answer))
        return Route(bool(answer.value), f"MPIX_GPU_query_support says {'yes' if answer.value else 'no'}")
    if hasattr(library, "MPIX_Query_cuda_support"):
        aware = bool(library.MPIX_Query_cuda_support())
        return Route(aware, f"MPIX_Query_cuda_support says {'yes' if aware else 'no'}")
    return Route(False, "the MPI library has no query for CUDA support")


def agree(job: Job, setting: str, own: Route) -> Route:
    """The one route of all ranks, given this rank's GRANUM_GPU_DIRECT and its library's answer."""
    answers: list[tuple[str, Route]] = job.comm.allgather((setting, own))
    wishes = {wish for wish, _ in answers}
    unable = [f"{route.reason} on rank {rank}" for rank, (_, route) in enumerate(answers) if not route.direct]
    if "on" in wishes and unable:
        raise SetupError(
            f"GRANUM_GPU_DIRECT=on, but this MPI cannot take device memory ({unable[0]}): "
            "use a CUDA-aware MPI, or set GRANUM_GPU_DIRECT=auto to stage through the host"
        )
    if "off" in wishes:
        return Route(False, "GRANUM_GPU_DIRECT=off")
    return Route(False, unable[0]) if unable else own
