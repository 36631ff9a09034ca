"""The variables by which MPI finds its launcher. A child that starts MPI with them would claim its parent's place."""

import os
import sys

_CHILD = "_GRANUM_CHILD"  # set for the children of a launched process
# Those that tell a rank its number stay, since programs read them.
_CONTACTS = ("PMI_FD", "PMI_PORT", "PMI_ID", "PMIX_NAMESPACE", "PMIX_RANK", "PMIX_ID", "PMIX_SERVER_URI")
_CONTACTS_OF_OPEN_MPI_4 = ("OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix")


def names() -> list[str]:
    return [name for name in os.environ if name.startswith(_CONTACTS + _CONTACTS_OF_OPEN_MPI_4)]


def drop() -> None:
    """From here on, a process that starts MPI with this environment is a job of its own."""
    for name in names():
        del os.environ[name]
    os.environ[_CHILD] = "1"


def _is_worker() -> bool:
    """A spawned worker imports the main module before it learns of its parent."""
    process = sys.modules.get("multiprocessing.process")
    return process is not None and bool(process.parent_process() or hasattr(process.current_process(), "_inheriting"))


if _is_worker() and "mpi4py.MPI" not in sys.modules:  # its parent need not have imported Granum
    drop()
IS_CHILD = _CHILD in os.environ
