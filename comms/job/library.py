"""What the rest of Granum may know of the MPI library."""

import ctypes
import os
from functools import partial

import mpi4py
from mpi4py import MPI

from ...kernels.settings import settings
from ...kernels.shutdown import at_shutdown

Communicator = MPI.Intracomm
WORLD = MPI.COMM_WORLD
BINDING = f"mpi4py {mpi4py.__version__}"
_BUILT_FOR_CUDA = "opal_built_with_cuda_support"  # unlike the query, this is known before MPI starts


def start() -> None:
    """mpi4py starts MPI when it is imported, unless Granum or a library such as Devito has told it not to."""
    if not MPI.Is_initialized():
        MPI.Init_thread(MPI.THREAD_MULTIPLE if _may_use_nccl() else MPI.THREAD_SERIALIZED)
        at_shutdown(partial(_finish, os.getpid()))


def _may_use_nccl() -> bool:
    """Its sentry is a second thread in MPI. An Open MPI that is built for CUDA must not lose its UCX for that."""
    if settings().backend != "cuda":
        return False
    if settings().gpu_direct != "auto":
        return settings().gpu_direct == "nccl"
    return not (vendor() == "Open MPI" and ctypes.c_bool.in_dll(ctypes.CDLL(MPI.__file__), _BUILT_FOR_CUDA).value)


def allows_threads() -> bool:
    return MPI.Query_thread() == MPI.THREAD_MULTIPLE


def _finish(starter: int) -> None:
    if is_running() and os.getpid() == starter:
        MPI.Finalize()


def vendor() -> str:
    return MPI.get_vendor()[0]


def release() -> str:
    return ".".join(map(str, MPI.get_vendor()[1]))


def is_running() -> bool:
    return not MPI.Is_finalized()


def world_size() -> int:
    """Zero while it cannot be told."""
    return WORLD.size if MPI.Is_initialized() and is_running() else 0


def is_usable(communicator: object) -> bool:
    return isinstance(communicator, MPI.Intracomm) and communicator != MPI.COMM_NULL
