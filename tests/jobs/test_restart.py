"""Checkpoints and series across jobs."""

import itertools
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest

from readers import frames_in
from support import ROOT, finish_job, run_job, start_job

CG = """
import hashlib, os
import granum as np

def laplace(v):
    w = 2.5 * v
    w[1:] -= v[:-1]
    w[:-1] -= v[1:]
    return w

if np.checkpoint.exists("saved"):
    x, r, p, rr, start = np.checkpoint.load("saved").values()
else:
    r = np.sin(np.arange(40001.0) ** 2)
    x, p, rr, start = np.zeros_like(r), r.copy(), r @ r, 0
for step in range(start, int(os.environ["STEPS"])):
    q = laplace(p)
    alpha = rr / (p @ q)
    x, r = x + alpha * p, r - alpha * q
    previous, rr = rr, r @ r
    p = r + rr / previous * p
np.checkpoint.save("saved", {"x": x, "r": r, "p": p, "rr": rr, "step": step + 1})
np.print(start, float(rr) < 1e-6, hashlib.sha256(x.to_numpy()).hexdigest())
"""


def test_cg_resumed_on_other_ranks_has_the_same_bits(tmp_path):
    def cg(folder, ranks, steps, threads=1):
        (tmp_path / folder).mkdir(exist_ok=True)
        job = run_job(CG, ranks, cwd=tmp_path / folder, STEPS=steps, GRANUM_REPRODUCIBLE=1, OMP_NUM_THREADS=threads)
        assert job.returncode == 0, job.stderr
        return job.stdout.split()

    cg("broken", 4, 9)
    assert cg("broken", 3, 24) == ["9", "True", cg("whole", 1, 24, threads=2)[2]]


def send(number, processes):
    for process in processes:
        os.kill(process, number)


def stop(processes):
    send(signal.SIGSTOP, processes)
    while any(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "T" for pid in processes):
        time.sleep(0.001)


def test_fifty_kills_lose_nothing(tmp_path):
    """The job is stopped at random moments, and what is on disk then is what a kill would leave."""
    script = """
import itertools, os, numpy, granum as np
os.write(1, b"%d\\n" % os.getpid())
for step in itertools.count():
    arrays = [np.asarray(numpy.full(30000, step + k)) for k in range(2)]
    np.checkpoint.save("saved", {"step": step, "arrays": arrays})
"""
    job = start_job(["-c", script], ranks=2, cwd=tmp_path)
    try:
        ranks, deadline = [int(job.stdout.readline()) for _ in range(2)], time.monotonic() + 200
        while not (tmp_path / "saved/checkpoint.json").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        for number in range(50):
            time.sleep(random.uniform(0, 0.05))
            stop(ranks)
            shutil.copytree(tmp_path / "saved", tmp_path / f"killed-{number}")
            send(signal.SIGCONT, ranks)
        send(signal.SIGKILL, ranks[:1])
    finally:
        job.terminate()
        finish_job(job)
    script = """
        import granum as np
        steps = []
        for folder in [f"killed-{number}" for number in range(50)] + ["saved"]:
            state = np.checkpoint.load(folder)
            steps.append(state["step"])
            assert [set(a.tolist()) for a in state["arrays"]] == [{steps[-1]}, {steps[-1] + 1}]
            np.checkpoint.save(folder, state)
        assert steps == sorted(steps) and steps[0] < steps[-1]
    """
    check = run_job(script, cwd=tmp_path)
    assert check.returncode == 0, check.stderr


def test_heat_refuses_a_bad_file_in_one_line(tmp_path):
    (tmp_path / "bad.npy").write_text("no array in here")
    job = finish_job(start_job([ROOT / "examples/heat.py", "bad.npy"], ranks=2, cwd=tmp_path))
    assert job.returncode == 1
    assert job.stderr.count("bad.npy is not a .npy file") == 1 and "Traceback" not in job.stderr


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_thirty_kills_lose_no_frame_of_a_series(tmp_path):
    """As above. The job keeps going back to an earlier frame, as after restarts."""
    pytest.importorskip("h5py"), pytest.importorskip("netCDF4"), pytest.importorskip("zarr")
    script = """
import itertools, os, numpy, granum as np
for step in itertools.count():
    for name in ("run.h5", "run.nc", "run.zarr"):
        with np.series(f"live/{name}", resume=True) as out:
            for time in range(max(step - 1, 0), step + 1):
                out.append(time, u=np.asarray(numpy.full(17000, time, "i2")), total=time)
    os.write(1, b"%d\\n" % os.getpid() * (step == 1))
    if np.comm.rank == 0:
        os.symlink(str(step), "next"), os.replace("next", "finished")
"""
    (tmp_path / "live").mkdir()
    job, finished = start_job(["-c", script], ranks=2, cwd=tmp_path), []
    try:
        ranks = [int(job.stdout.readline()) for _ in range(2)]
        for number in range(30):
            time.sleep(random.uniform(0, 0.05))
            stop(ranks)
            shutil.copytree(tmp_path / "live", tmp_path / str(number))
            finished.append(int(os.readlink(tmp_path / "finished")))
            send(signal.SIGCONT, ranks)
    finally:
        job.terminate()
        finish_job(job)
    for (number, step), name in itertools.product(enumerate(finished), ("run.h5", "run.nc", "run.zarr")):
        found = frames_in(tmp_path / str(number) / name)
        times = list(range(len(found["time"])))
        assert len(times) >= step and found["time"].tolist() == found["total"][times].tolist() == times
        assert (found["u"][times].min(1) == found["u"][times].max(1)).all() and found["u"][times, 0].tolist() == times
