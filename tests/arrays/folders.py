"""A folder that all ranks share."""

import shutil
import tempfile
from pathlib import Path

import pytest

import granum
from granum.runtime.algorithms import storage


@pytest.fixture
def folder(monkeypatch):
    monkeypatch.setattr(storage, "SLAB_BYTES", 160)  # so that small arrays take several rounds
    path = Path(granum.comm.bcast(tempfile.mkdtemp() if granum.comm.rank == 0 else None))
    yield path
    on_first_rank(shutil.rmtree, path)


def on_first_rank(function, *arguments, **options):
    granum.comm.Barrier()
    if granum.comm.rank == 0:
        function(*arguments, **options)
    granum.comm.Barrier()
