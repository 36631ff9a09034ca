"""Which transport carries array data: a CUDA-aware MPI; else NCCL; else MPI through the host."""

import socket
from typing import NamedTuple

from ...kernels.errors import SetupError
from ...kernels.spaces.host import Space
from ..job import library
from ..job.failure import say
from ..job.ranks import Job
from . import gpu_direct
from .by_mpi import MpiTransport
from .gpu_direct import Sight
from .interface import Transport
from .nccl import trial
from .nccl.library import Nccl
from .nccl.transport import NcclTransport


class Choice(NamedTuple):
    transport: Transport
    reason: str


class _Unfit(Exception):
    """Raised on all ranks. A `surprise` is worth telling, since the job was set up for that transport."""

    def __init__(self, reason: str, surprise: bool = False) -> None:
        super().__init__(reason)
        self.surprise = surprise


def _agreed(job: Job, setting: str) -> str:
    """The one setting of all ranks. A rank that turns GPU-direct off does so for all."""
    wishes = set(job.share(setting, "GPU-direct")) - {"auto"}
    if "nccl" in wishes and len(wishes) > 1:
        raise SetupError("GRANUM_GPU_DIRECT is nccl on some ranks only: have the launcher pass it to all")
    return "off" if "off" in wishes else next(iter(wishes), "auto")


def _sights(job: Job, space: Space) -> list[Sight]:
    return job.share(Sight(socket.gethostname(), *space.gpus()), "GPUs")


def _direct_mpi(job: Job, space: Space, insist: bool) -> Choice:
    """An MPI may abort the job where CUDA IPC fails, so that is tried only if the user insists."""
    verdict = gpu_direct.ask_all(job)
    if not verdict.direct:
        raise _Unfit(verdict.reason)
    if (blind := gpu_direct.blind_ranks(_sights(job, space))) and not insist:
        raise _Unfit(f"rank {blind[0]} cannot see the other GPUs of its node: {gpu_direct.BLIND_REMEDY}", True)
    gpu_direct.prove(job, space, verdict)
    return Choice(MpiTransport(job, space, staged=False), verdict.reason)


def _nccl(job: Job, space: Space, insist: bool) -> Choice:
    gpus = [(sight.host, sight.gpu) for sight in _sights(job, space)]
    if len(set(gpus)) < len(gpus) and not insist:
        raise _Unfit("NCCL needs a GPU for each rank")
    try:
        with job.together("loading NCCL"):
            nccl = Nccl()
            if not library.allows_threads():
                raise SetupError(
                    "NCCL needs MPI_THREAD_MULTIPLE: set GRANUM_GPU_DIRECT=nccl, or if the program starts MPI itself, "
                    "MPI4PY_RC_THREAD_LEVEL=multiple"
                )
    except SetupError as error:
        raise _Unfit(str(error)) from None
    if failure := trial.connect(job, space, nccl):
        raise _Unfit(failure, True)
    return Choice(NcclTransport(job, space, nccl), f"NCCL {nccl.release} has passed its trial")


def choose(job: Job, space: Space, setting: str) -> Choice:
    """Collective."""
    if space.on_host:
        return Choice(MpiTransport(job, space, staged=False), "arrays are in host memory")
    setting, staged = _agreed(job, setting), MpiTransport(job, space, staged=True)
    if setting == "off":
        return Choice(staged, "GRANUM_GPU_DIRECT=off")
    ways = {"on": [_direct_mpi], "nccl": [_nccl], "auto": [_direct_mpi, _nccl]}[setting]
    refusals: list[_Unfit] = []
    for way in ways:
        if way is _nccl and job.size == 1:
            return Choice(staged, "; ".join([*map(str, refusals), "one rank needs no NCCL"]))
        try:
            transport, reason = way(job, space, setting != "auto")
        except _Unfit as refusal:
            refusals.append(refusal)
        else:
            return Choice(transport, "; ".join([*map(str, refusals), reason]))
    reason = "; ".join(map(str, refusals))
    if setting != "auto":
        problem = "this MPI cannot take device memory" if setting == "on" else "NCCL cannot be used"
        raise SetupError(
            f"GRANUM_GPU_DIRECT={setting}, but {problem} ({reason}): mend that, or set GRANUM_GPU_DIRECT=auto to "
            "use what works"
        )
    if job.rank == 0 and any(refusal.surprise for refusal in refusals):
        say(f"messages go through the host, since {reason}")
    return Choice(staged, reason)


def candidates(used: Transport, setting: str) -> dict[str, Transport | str]:
    """Collective: each transport by its name, or why it cannot be used."""
    job, space = used.job, used.space
    found: dict[str, Transport | str] = {used.name: used}
    if space.on_host or job.size == 1 or _agreed(job, setting) == "off":
        return found
    for name, way in (("MPI", _direct_mpi), ("NCCL", _nccl)):
        try:
            found[name] = found.get(name) or way(job, space, False).transport
        except (_Unfit, SetupError) as refusal:
            found[name] = str(refusal)
    staged = MpiTransport(job, space, staged=True)
    return {**found, staged.name: found.get(staged.name, staged)}
