"""What the launcher has told this process through its environment."""

import os

from mpi4py import MPI

from ...kernels.errors import SetupError
from ...kernels.settings import settings
from . import contacts, library

# Of Open MPI, MPICH and Intel MPI, MVAPICH, Cray's PALS, Flux and LSF. Slurm's comes last, since others run inside it.
_LOCAL_RANKS = (
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "FLUX_TASK_LOCAL_ID",
    "JSM_NAMESPACE_LOCAL_RANK",
    "SLURM_LOCALID",
)
_LOCAL_SIZES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE", "PALS_LOCAL_SIZE")


def variable(*names: str, default: int = 0) -> int:
    """The leading number in the first of these environment variables that has one."""
    values = (os.environ.get(name, "").split(",")[0].strip() for name in names)
    return next((int(value) for value in values if value.isdecimal()), default)


def local_rank() -> int:
    """Among all processes of the node. The rank in the world deals out GPUs as well, if nodes are filled in turn."""
    return variable(*_LOCAL_RANKS, default=MPI.COMM_WORLD.Get_rank())


def local_size() -> int:
    """The count of the node's processes, or 0 if the launcher does not tell it."""
    return variable(*_LOCAL_SIZES)


def tasks_started() -> int:
    return 1 if contacts.IS_CHILD else variable("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS") or 1


def keep_children_out() -> None:
    """A child that starts MPI must become a job of its own, and not claim its parent's place in this one."""
    if MPI.Is_initialized() and (contacts.names() or MPI.COMM_WORLD.Get_size() > 1):
        contacts.drop()


def mismatch() -> str | None:
    """What to do, if the launcher's tasks have not found each other."""
    if tasks_started() == 1 or MPI.COMM_WORLD.Get_size() > 1 or settings().independent:
        return None
    return (
        f"the launcher started {tasks_started()} processes, but each is a job of one rank: use the mpirun of the MPI "
        f"that mpi4py has loaded ({library.vendor()}), or give srun its type (--mpi= or SLURM_MPI_TYPE: pmi2 for "
        "MPICH, pmix for Open MPI, cray_shasta on a Cray; Intel MPI also needs I_MPI_PMI_LIBRARY). "
        "If the processes are meant to run apart, set GRANUM_INDEPENDENT=1"
    )


def refuse_mismatch() -> None:
    """Such copies of a program would each do all the work, and overwrite each other's files."""
    if problem := mismatch():
        raise SetupError(problem)
