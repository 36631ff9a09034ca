"""The programs of the porting guide and of the page on notebooks, and the climate example."""

import re
import runpy

import pytest
from matplotlib.image import imread

from support import ROOT, finish_job, run_job, start_job

xarray = pytest.importorskip("xarray")
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")


def test_the_porting_guide_runs_and_agrees_with_numpy(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/porting.md").read_text(), re.DOTALL)
    job = run_job("\n".join(blocks), ranks=2, cwd=tmp_path, GRANUM_GATHER="error", GRANUM_PROFILE=1)
    assert job.returncode == 0, job.stderr
    plain = {}
    exec(blocks[0].replace("import granum as np", "import numpy as np"), plain)
    u, step = plain["u"], plain["step"]
    assert job.stdout.count(f"mean {u.mean():.4f}\n") == 1
    for _ in range(20):
        step(u)
    assert f"smoothed peak {float(xarray.DataArray(u).rolling(dim_1=5).mean().max()):.4f}" in job.stdout
    for _ in range(100):
        step(u)
    assert f"step 100: spread {u.std():.6f}" in job.stdout
    assert "rank 1: [256:512, 0:512]" in job.stdout and "profile" in job.stderr
    assert imread(tmp_path / "plate.png").shape[:2] == (128, 128)


def test_the_porting_guides_job_survives_a_kill(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/porting.md").read_text(), re.DOTALL)
    start = """
import os, granum as np
u, steps = np.arange(2.0), []
def step(u):
    u *= 1.01
    steps.append(1)
    if len(steps) == 60:
        os.kill(os.getpid(), 9)
"""
    script = start + next(block for block in blocks if "StopRequest" in block) + "print(len(steps))"
    assert run_job(script, cwd=tmp_path).returncode == -9
    assert run_job(script, cwd=tmp_path).stdout == f"step 100: spread {1.01**100 / 2:.6f}\n50\n"


def test_the_climate_example_matches_xarray_on_numpy(tmp_path):
    script = ROOT / "examples/climate.py"
    job = finish_job(start_job([script], ranks=3, cwd=tmp_path, GRANUM_GATHER="error"))
    assert job.returncode == 0, job.stderr
    cube = xarray.open_zarr(tmp_path / "climate-input.zarr", chunks=None)["temperature"].load()
    wanted = runpy.run_path(str(script))["analyse"](cube)
    xarray.testing.assert_allclose(xarray.open_zarr(tmp_path / "climate.zarr", chunks=None), wanted, rtol=0, atol=1e-3)
    assert f"at latitude {float(wanted['smoothed'].mean('lon').idxmax('lat')):.1f}" in job.stdout
    assert imread(tmp_path / "climate.png").std() > 0.1


def test_the_notebook_runs_on_two_ranks(tmp_path):
    pytest.importorskip("ipyparallel")
    cells = re.findall(r"```python\n(.*?)```", (ROOT / "docs/notebooks.md").read_text(), re.DOTALL)
    script = f"""
        from IPython import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell).raise_error()
    """
    job = run_job(script, cwd=tmp_path, IPYTHONDIR=tmp_path)
    assert job.returncode == 0, job.stdout + job.stderr
    assert job.stdout.count("sum 261120.0") == 1 and "rank 1: [256:512, 0:512]" in job.stdout
    assert "(64, 64)" in job.stdout
