"""How ranks agree on handing device memory to MPI."""

from types import SimpleNamespace

import pytest

from granum import SetupError
from granum.comms.transport.gpu_direct import Route, agree

AWARE, UNAWARE = Route(True, "it says yes"), Route(False, "it says no")


def route_of_first(*ranks):
    return agree(SimpleNamespace(share=lambda own, subject: list(ranks)), *ranks[0])


def test_direct_needs_every_rank():
    assert route_of_first(("auto", AWARE), ("on", AWARE)) == AWARE
    assert route_of_first(("auto", AWARE), ("auto", UNAWARE)) == Route(False, "it says no on rank 1")
    assert route_of_first(("auto", AWARE), ("off", AWARE)) == Route(False, "GRANUM_GPU_DIRECT=off")


def test_insisting_on_an_unaware_mpi_is_an_error():
    with pytest.raises(SetupError, match="cannot take device memory"):
        route_of_first(("auto", UNAWARE), ("on", AWARE))
