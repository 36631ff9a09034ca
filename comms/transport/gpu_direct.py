"""Decides whether MPI is handed device memory."""

import ctypes
import os
import signal
import socket
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy
from mpi4py import MPI

from ...kernels.errors import SetupError
from ...kernels.spaces.host import Space, address
from ..job.failure import say
from ..job.ranks import Job

BLIND_REMEDY = "ask Slurm for --gpus-per-node, not --gpus-per-task, or add --gpu-bind=none"
_MPICH_CUDA = 0  # MPIX_GPU_SUPPORT_CUDA
_TRIAL_BYTES = (64, 1 << 18)  # MPIs send short and long messages in different ways
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)
_SIGACTION_BYTES = 256  # room for the C structure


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


def decide(job: Job, space: Space, setting: str) -> Verdict:
    """Collective. An MPI may abort the job where CUDA IPC fails, so that is tried only if the user insists."""
    verdict = agree(job, setting, ask_library())
    if not verdict.direct:
        return verdict
    sights, settings = zip(*job.share((Sight(socket.gethostname(), *space.gpus()), setting), "GPUs"))
    if (blind := blind_ranks(sights)) and "on" not in settings:
        verdict = Verdict(False, f"rank {blind[0]} cannot see the other GPUs of its node")
        if job.rank == 0:
            say(f"messages go through the host, since {verdict.reason}: {BLIND_REMEDY}")
    else:
        prove(job, space, verdict)
    return verdict


def agree(job: Job, setting: str, own: Verdict) -> Verdict:
    """The one verdict of all ranks, given this rank's GRANUM_GPU_DIRECT and its library's answer."""
    answers: list[tuple[str, Verdict]] = job.share((setting, own), "GPU-direct")
    wishes = {wish for wish, _ in answers}
    unable = [f"{verdict.reason} on rank {rank}" for rank, (_, verdict) in enumerate(answers) if not verdict.direct]
    if "on" in wishes and unable:
        raise SetupError(
            f"GRANUM_GPU_DIRECT=on, but this MPI cannot take device memory ({unable[0]}): "
            "use a CUDA-aware MPI, or set GRANUM_GPU_DIRECT=auto to stage through the host"
        )
    if "off" in wishes:
        return Verdict(False, "GRANUM_GPU_DIRECT=off")
    return Verdict(False, unable[0]) if unable else own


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
            with _last_words(f"granum: {problem}\n"):
                receive = job.comm.Irecv(MPI.buffer.fromaddress(target, nbytes), before, 0)
                job.wait([receive, job.comm.Isend(MPI.buffer.fromaddress(source, nbytes), after, 0)])
        except MPI.Exception as error:
            raise SetupError(f"{problem} ({error})") from None
        with job.together("trying GPU-direct"):
            if (space.to_host(arrived) != before % 255 + 1).any():
                raise SetupError(problem)


@contextmanager
def _last_words(text: str) -> Iterator[None]:
    """Say this if the block crashes. Python's own handlers never run then, since the crashed call does not return."""

    @ctypes.CFUNCTYPE(None, ctypes.c_int)  # type: ignore[untyped-decorator]
    def crashed(_: int) -> None:
        os.write(2, text.encode())
        os._exit(1)

    libc, saved = ctypes.CDLL(None), {number: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in _CRASHES}
    for number, action in saved.items():
        libc.sigaction(number, None, action)
        libc.signal(number, crashed)
    try:
        yield
    finally:
        for number, action in saved.items():
            libc.sigaction(number, action, None)
