"""How ranks agree on handing device memory to MPI."""

from types import SimpleNamespace

import pytest

from granum import SetupError
from granum.comms.transport.gpu_direct import Verdict, agree

AWARE, UNAWARE = Verdict(True, "it says yes"), Verdict(False, "it says no")


def verdict_of_first(*ranks):
    return agree(SimpleNamespace(share=lambda own, subject: list(ranks)), *ranks[0])


def test_direct_needs_every_rank():
    assert verdict_of_first(("auto", AWARE), ("on", AWARE)) == AWARE
    assert verdict_of_first(("auto", AWARE), ("auto", UNAWARE)) == Verdict(False, "it says no on rank 1")
    assert verdict_of_first(("auto", AWARE), ("off", AWARE)) == Verdict(False, "GRANUM_GPU_DIRECT=off")


def test_insisting_on_an_unaware_mpi_is_an_error():
    with pytest.raises(SetupError, match="cannot take device memory"):
        verdict_of_first(("auto", UNAWARE), ("on", AWARE))
