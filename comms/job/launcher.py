"""What the launcher has told this process through its environment."""

import os

from mpi4py import MPI

from ...kernels.errors import SetupError
from ...kernels.settings import settings
from . import contacts, library


def variable(*names: str) -> int:
    """The leading number in the first of these environment variables that has one, or 0."""
    values = (os.environ.get(name, "").split(",")[0].strip() for name in names)
    return next((int(value) for value in values if value.isdecimal()), 0)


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
