"""GRANUM_PROFILE."""

import re

import pytest

from granum.kernels.settings import settings
from support import finish_job, run_job, start_job

SCRIPT = """\
import time
import granum as np
a = np.ones((400, 400))
for t in range(7):
    a[1:] += a[:-1]
    total = float(a.sum())
time.sleep(1.5)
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
    assert float(rows[7][1]) > 1000, "the sleep counts as Python's time on its own line"
    assert "slow.py:7  time.sleep(1.5)" in job.stderr
    deferred = ranks == 1 and settings().backend == "cuda"
    assert f"7 flushes at slow.py:6: {'a value is needed' if deferred else 'a reduction to a scalar'}" in job.stderr
    assert 10 in rows and "duck_array_ops" not in job.stderr, "a library's work belongs to the line that calls it"
    if ranks > 1:
        assert int(rows[8][-1]) >= 400 * 400 * 8 // ranks, "bytes gathered"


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
