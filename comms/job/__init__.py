"""The ranks of a job: start-up, waiting, lockstep and failure."""

import os

import mpi4py

from . import contacts as contacts  # before any module here starts MPI

if os.environ.get("GRANUM_BACKEND", "").strip().lower() in ("cuda", "gpu") and "thread_level" not in vars(mpi4py.rc):
    vars(mpi4py.rc).setdefault("initialize", False)  # `library.start` first looks at the library
# Threads take turns at Granum. mpi4py would ask for more, for which Open MPI drops a UCX that was built without it.
vars(mpi4py.rc).setdefault("thread_level", "serialized")
