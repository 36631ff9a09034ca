"""How the ranks of a job on GPUs choose their transport."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from granum import SetupError
from granum.comms.transport import choice, gpu_direct
from granum.comms.transport.gpu_direct import Sight, Verdict

AWARE, UNAWARE = Verdict(True, "it says yes"), Verdict(False, "it says no")
OWN_GPUS, ONE_GPU = [Sight("here", gpu, 2) for gpu in "ab"], [Sight("here", "a", 1)] * 2
BLIND, TWO_HOSTS = [Sight("here", gpu, 1) for gpu in "ab"], [Sight(host, "a", 1) for host in ("here", "there")]


@pytest.fixture
def choose(monkeypatch):
    """Plays rank 0 of two. The other rank has the second of each pair."""

    def run(
        settings=("auto", "auto"), mpis=(UNAWARE, UNAWARE), sights=OWN_GPUS, trial="", threads=True, installed=True
    ):
        def load():
            if not installed:
                raise SetupError("NCCL is not installed")
            return SimpleNamespace(release="2.28.9")

        shared = {"GPU-direct": settings, "the MPI libraries": mpis, "GPUs": sights}
        job = SimpleNamespace(rank=0, size=2, share=lambda _, subject: list(shared[subject]), together=nullcontext)
        monkeypatch.setattr(gpu_direct, "prove", lambda *_: None)
        monkeypatch.setattr(choice, "Nccl", load)
        monkeypatch.setattr(choice, "NcclTransport", lambda *_: SimpleNamespace(name="NCCL"))
        monkeypatch.setattr(choice.trial, "connect", lambda *_: trial)
        monkeypatch.setattr(choice.library, "allows_threads", lambda: threads)
        return choice.choose(job, SimpleNamespace(on_host=False, gpus=lambda: sights[0][1:]), settings[0])

    return run


@pytest.mark.parametrize(
    ("site", "name", "reason", "announced"),
    [
        ({"mpis": (AWARE, AWARE)}, "MPI", "it says yes", False),
        ({"mpis": (AWARE, AWARE), "sights": ONE_GPU}, "MPI", "it says yes", False),
        ({"mpis": (AWARE, AWARE), "sights": TWO_HOSTS}, "MPI", "it says yes", False),
        ({"mpis": (AWARE, AWARE), "sights": BLIND, "settings": ("auto", "on")}, "MPI", "it says yes", False),
        ({"mpis": (AWARE, AWARE), "sights": BLIND}, "NCCL", "has passed its trial", False),
        ({"mpis": (AWARE, AWARE), "sights": BLIND, "installed": False}, "staged MPI", "--gpus-per-node", True),
        ({"mpis": (AWARE, AWARE), "settings": ("auto", "off")}, "staged MPI", "GRANUM_GPU_DIRECT=off", False),
        ({"mpis": (AWARE, AWARE), "settings": ("nccl", "nccl"), "sights": ONE_GPU}, "NCCL", "2.28.9", False),
        ({"mpis": (AWARE, UNAWARE)}, "NCCL", "it says no on rank 1; NCCL 2.28.9 has passed", False),
        ({"sights": TWO_HOSTS}, "NCCL", "has passed its trial", False),
        ({"sights": ONE_GPU}, "staged MPI", "a GPU for each rank", False),
        ({"installed": False}, "staged MPI", "not installed", False),
        ({"threads": False}, "staged MPI", "MPI_THREAD_MULTIPLE", False),
        ({"trial": "it hangs"}, "staged MPI", "it hangs", True),
    ],
)
def test_the_safe_transport_is_chosen(choose, capsys, site, name, reason, announced):
    transport, why = choose(**site)
    assert transport.name == name and reason in why
    assert (reason in capsys.readouterr().err) == announced


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ({"settings": ("auto", "on"), "mpis": (UNAWARE, AWARE)}, "cannot take device memory"),
        ({"settings": ("nccl", "auto"), "trial": "it hangs"}, r"NCCL cannot be used \(it hangs\)"),
        ({"settings": ("nccl", "off")}, "on some ranks only"),
    ],
)
def test_insisting_on_what_does_not_work_is_an_error(choose, site, message):
    with pytest.raises(SetupError, match=message):
        choose(**site)
