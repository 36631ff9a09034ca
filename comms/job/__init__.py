"""The ranks of a job: start-up, waiting, lockstep and failure."""

from . import contacts as contacts  # before any module here starts MPI
