"""What the rest of Granum may know of the MPI library."""

import mpi4py
from mpi4py import MPI

Communicator = MPI.Intracomm
WORLD = MPI.COMM_WORLD
BINDING = f"mpi4py {mpi4py.__version__}"


def vendor() -> str:
    return MPI.get_vendor()[0]


def release() -> str:
    return ".".join(map(str, MPI.get_vendor()[1]))


def is_running() -> bool:
    return not MPI.Is_finalized()


def is_usable(communicator: object) -> bool:
    return isinstance(communicator, MPI.Intracomm) and communicator != MPI.COMM_NULL
