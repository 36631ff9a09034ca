"""How ranks agree on handing device memory to MPI."""

from types import SimpleNamespace

import pytest

from granum import SetupError
from granum.comms.transport import gpu_direct
from granum.comms.transport.gpu_direct import Sight, Verdict, agree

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


@pytest.mark.parametrize(
    ("second", "setting", "direct"),
    [
        (Sight("here", "b", 1), "auto", False),
        (Sight("here", "b", 1), "on", True),
        (Sight("here", "b", 2), "auto", True),
        (Sight("here", "a", 1), "auto", True),
        (Sight("there", "b", 1), "auto", True),
    ],
)
def test_ranks_that_cannot_see_each_others_gpu_stage_through_the_host(second, setting, direct, monkeypatch, capsys):
    tried, sights = [], [Sight("here", "a", second.visible), second]
    monkeypatch.setattr(gpu_direct, "agree", lambda *_: AWARE)
    monkeypatch.setattr(gpu_direct, "prove", lambda *given: tried.append(given))
    job = SimpleNamespace(rank=0, share=lambda own, subject: [(sight, setting) for sight in sights])
    verdict = gpu_direct.decide(job, SimpleNamespace(gpus=lambda: sights[0][1:]), setting)
    assert verdict.direct == bool(tried) == direct
    assert ("--gpus-per-node" in capsys.readouterr().err) != direct
