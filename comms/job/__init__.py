"""The ranks of a job: start-up, waiting, lockstep and failure."""

import mpi4py

from . import contacts as contacts  # before any module here starts MPI

# Threads take turns at Granum. mpi4py would ask for more, for which Open MPI drops a UCX that was built without it.
vars(mpi4py.rc).setdefault("thread_level", "serialized")
