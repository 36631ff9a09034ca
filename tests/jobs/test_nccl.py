"""The trial of NCCL, and failures while the device waits, over a mock. `ci/gpu` has the real library."""

import pytest
from test_failures import ARRAYS, FAILURES, PROLOGUE

from support import ROOT, run_job

pytestmark = pytest.mark.backend("openmp")


def run(script, ranks=2, mock="MockNccl", arrays=ARRAYS, **environment):
    """As in test_failures.py, the script starts on line 9."""
    start = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); from mock_nccl import *; install({mock}); "
    job = run_job(start + PROLOGUE + arrays + script, ranks, GRANUM_SHARD_MIN=0, **environment)
    assert "Alarm clock" not in job.stdout + job.stderr
    return job


@pytest.mark.parametrize("name", ["quiet exit", "other reduction", "read against reduction", "halos of other lengths"])
def test_ranks_out_of_step_end_the_job(name):
    script, messages = FAILURES[name]
    job = run(script)
    assert job.returncode != 0 and "wrong" not in job.stdout
    assert all(message in job.stderr for message in messages), job.stderr


def test_the_timeout_counts_while_the_device_waits():
    job = run("from granum.kernels.settings import settings; settings().timeout = 1\nif rank: time.sleep(9)\nx.sum()")
    assert "GRANUM_TIMEOUT=1 " in job.stderr and "rank 0 of 2 began to wait at <string>:11" in job.stderr


def test_other_host_values_are_refused_with_their_line():
    job = run("z = x * (1.0 + (rank == 2))\nprint(f'wrong {z.sum()}')", ranks=3)
    assert job.returncode != 0 and "wrong" not in job.stdout
    assert "rank 0 and rank 2 have given different values to work on sharded arrays, at <string>:9" in job.stderr


def test_a_lost_link_ends_the_job():
    job = run("""
from granum.comms.transport.nccl import sentry
sentry.GRACE_SECONDS, MockNccl.failure = 0, lambda _: 'NCCL reports: no route'
MockNccl.add_words = lambda *_: time.sleep(9)
x.sum()
""")
    assert "cannot send or receive, which ends the job\ngranum: NCCL reports: no route" in job.stderr


def test_a_trial_that_fails_or_hangs_is_survived():
    script = """
from granum.comms.transport.nccl import trial
from granum.runtime.context import context
import threading
trial.TRIAL_SECONDS, trial._ABORT_SECONDS, aborted = 1, 0.5, threading.Event()
def refuse(): raise RuntimeError('no network')
def until_aborted(): aborted.wait(); refuse()
def outcome(method, fault, abort=lambda: None):
    nccl = MockNccl(world.Dup())
    real, nccl.abort = getattr(nccl, method), abort
    setattr(nccl, method, lambda *given: fault(lambda: real(*given), given))
    try: np.print(trial.connect(context().job, context().space, nccl))
    except np.SetupError as error: np.print(error)
outcome('connect', lambda real, _: refuse())
outcome('connect', lambda real, _: time.sleep(99))
outcome('broadcast', lambda real, _: None)
outcome('exchange', lambda real, _: until_aborted(), aborted.set)
outcome('exchange', lambda real, _: time.sleep(99))
np.print(np.ones(9).sum())
"""
    job = run(script, arrays="", OMP_NUM_THREADS=1)
    late = "NCCL has not passed its trial in 1 seconds"
    assert job.stdout.splitlines() == [
        "no network on rank 0",
        late,
        "NCCL has delivered wrong values on rank 0",
        late,
        f"{late}, and it still holds the GPU: set GRANUM_GPU_DIRECT=off to stage through the host",
        "9.0",
    ], job.stderr
