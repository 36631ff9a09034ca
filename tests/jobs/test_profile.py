"""GRANUM_PROFILE, and a profile of a job that ends early."""

import os
import re
import signal

import pytest

from support import finish_job, run_job, start_job

SCRIPT = """\
import time
import granum as np
a = np.ones((400, 400))
for t in range(21):
    a[1:] += a[:-1]
    total = float(a.sum())
time.sleep(1.5 if np.comm.rank == np.comm.size - 1 else 0.1)
a.to_numpy()
import xarray
xarray.DataArray(a).mean('dim_0').std().item()
"""


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_profile_charges_the_users_own_lines(ranks, tmp_path):
    (tmp_path / "slow.py").write_text(SCRIPT)
    job = finish_job(start_job([tmp_path / "slow.py"], ranks, GRANUM_PROFILE=1))
    assert job.returncode == 0, job.stderr
    rows = {int(line): row.split() for row, line in re.findall(r"^([ \d.]+) slow\.py:(\d+)", job.stderr, re.MULTILINE)}
    times = [float(row[0]) for row in rows.values()]
    assert times == sorted(times, reverse=True)
    assert float(rows[7][1]) > 1000 / ranks, "the sleep counts as Python's time on its own line"
    assert "slow.py:7  time.sleep(1.5" in job.stderr and job.stderr.count("profile of") == 1
    assert "slow.py:6: reads a result 21 times" in job.stderr
    assert not re.search("window|block|flush|shutil", job.stderr)
    assert 10 in rows and "duck_array_ops" not in job.stderr, "a library's work belongs to the line that calls it"
    if ranks > 1:
        assert int(rows[8][-1]) >= 400 * 400 * 8 // ranks, "bytes gathered"
        least, most, slowest = map(float, rows[7][6:9])
        assert least < 1000 < most and slowest == 1


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_time_limit_does_not_lose_the_profile(ranks):
    script = """
import contextlib, itertools, os, granum as np
a = np.ones((400, 400))
with np.profile() if np.comm.size == 1 else contextlib.nullcontext():
    for step in itertools.count():
        a += a.max()
        if step == 30:
            os.write(1, b"%d\\n" % os.getpid())
"""
    job = start_job(["-c", script], ranks, GRANUM_PROFILE=int(ranks > 1))
    for process in [int(job.stdout.readline()) for _ in range(ranks)]:
        os.kill(process, signal.SIGTERM)
    job = finish_job(job)
    assert job.returncode != 0 and job.stderr.count("profile of") == 1, job.stderr
    assert "<string>:6: reads a result" in job.stderr
    assert ranks == 1 or all(f"rank {rank} of 2: busy" in job.stderr for rank in range(2))


def test_a_rank_that_fails_alone_ends_the_job_with_its_profile():
    script = """
        import sys, granum as np
        a = np.ones(40_000)
        if np.comm.rank:
            sys.exit(3)
        a.sum()
    """
    job = run_job(script, ranks=2, GRANUM_PROFILE=1)
    assert job.returncode != 0 and "called sys.exit(3)" in job.stderr and "rank 1 of 2: busy" in job.stderr


def test_a_build_in_the_background_takes_none_of_the_scripts_time():
    script = """
        import time, granum
        from granum.kernels.build.modules import Kernel
        from granum.runtime.context import context
        context().space.modules._compile = lambda *_, **__: time.sleep(2)
        context().builder.offers(Kernel("slow", "", "// never built"), wanted=True)
        time.sleep(1.5)
    """
    rows = re.findall(r"^([ \d.]+) <string>:\d+", run_job(script, GRANUM_PROFILE=1).stderr, re.MULTILINE)
    assert max(float(row.split()[1]) for row in rows) > 1000
