"""The ranks of a job: start-up, waiting, lockstep and failure."""

import os

import mpi4py

from . import contacts as contacts  # before any module here starts MPI

_is_configured = vars(mpi4py.rc) or any(name.startswith("MPI4PY_RC_") for name in os.environ)
if os.environ.get("GRANUM_BACKEND", "").strip().lower() in ("cuda", "gpu") and not _is_configured:
    mpi4py.rc.initialize = False  # `library.start` first looks at the library
# Threads take turns at Granum. mpi4py would ask for more, for which Open MPI drops a UCX that was built without it.
vars(mpi4py.rc).setdefault("thread_level", "serialized")
