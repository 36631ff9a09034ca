"""Whether MPI can be handed device memory."""

import ctypes
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy
from mpi4py import MPI

from ...kernels.errors import SetupError
from ...kernels.spaces.host import Space, address
from ..job.failure import said_on_crash
from ..job.ranks import Job

BLIND_REMEDY = "ask Slurm for --gpus-per-node, not --gpus-per-task, or add --gpu-bind=none"
_MPICH_CUDA = 0  # MPIX_GPU_SUPPORT_CUDA
_TRIAL_BYTES = (64, 1 << 18)  # MPIs send short and long messages in different ways


class Verdict(NamedTuple):
    direct: bool
    reason: str


def ask_library() -> Verdict:
    """A device pointer can crash an MPI that does not expect one, so only the library's own word counts."""
    if "CRAY MPICH" in MPI.Get_library_version().upper():
        enabled = os.environ.get("MPICH_GPU_SUPPORT_ENABLED") == "1"
        return Verdict(enabled, f"Cray MPICH, and MPICH_GPU_SUPPORT_ENABLED is {'' if enabled else 'not '}1")
    library = ctypes.CDLL(MPI.__file__)
    if hasattr(library, "MPIX_GPU_query_support"):
        answer = ctypes.c_int(0)
        library.MPIX_GPU_query_support(_MPICH_CUDA, ctypes.byref(answer))
        return Verdict(bool(answer.value), f"MPIX_GPU_query_support says {'yes' if answer.value else 'no'}")
    if hasattr(library, "MPIX_Query_cuda_support"):
        aware = bool(library.MPIX_Query_cuda_support())
        return Verdict(aware, f"MPIX_Query_cuda_support says {'yes' if aware else 'no'}")
    return Verdict(False, "the MPI library has no query for CUDA support")


class Sight(NamedTuple):
    """A rank's host, the address of its GPU on the bus, and how many GPUs it can see."""

    host: str
    gpu: str | None
    visible: int


def blind_ranks(sights: Sequence[Sight]) -> list[int]:
    """Those that cannot see all GPUs in use on their node, as under Slurm's --gpus-per-task. CUDA IPC fails on them."""
    in_use = Counter(host for host, gpu in {(sight.host, sight.gpu) for sight in sights} if gpu)
    return [rank for rank, sight in enumerate(sights) if sight.gpu and sight.visible < in_use[sight.host]]


def ask_all(job: Job) -> Verdict:
    """Collective: the one verdict of all ranks' libraries."""
    verdicts = job.share(ask_library(), "the MPI libraries")
    unable = [f"{verdict.reason} on rank {rank}" for rank, verdict in enumerate(verdicts) if not verdict.direct]
    return Verdict(False, unable[0]) if unable else verdicts[0]


def prove(job: Job, space: Space, verdict: Verdict) -> None:
    """Collective: pass device memory round the ranks. Some libraries answer for their build, not for this machine."""
    if job.size == 1:
        return
    problem = (
        f"MPI claims to take device memory ({verdict.reason}), but failed at it: set GRANUM_GPU_DIRECT=off to stage "
        "through the host, or use an MPI whose transport is built for CUDA (UCX; on a Cray, the GTL library)"
    )
    before, after = (job.rank - 1) % job.size, (job.rank + 1) % job.size
    for nbytes in _TRIAL_BYTES:
        sent, arrived = (space.to_device(numpy.full(nbytes, n, numpy.uint8)) for n in (job.rank % 255 + 1, 0))
        space.to_host(sent), space.to_host(arrived)  # the copies to the device are over
        source, target = address(sent), address(arrived)
        job.barrier()
        try:
            with said_on_crash(f"granum: {problem}\n"):
                receive = job.comm.Irecv(MPI.buffer.fromaddress(target, nbytes), before, 0)
                job.wait([receive, job.comm.Isend(MPI.buffer.fromaddress(source, nbytes), after, 0)])
        except MPI.Exception as error:
            raise SetupError(f"{problem} ({error})") from None
        with job.together("trying GPU-direct"):
            if (space.to_host(arrived) != before % 255 + 1).any():
                raise SetupError(problem)
