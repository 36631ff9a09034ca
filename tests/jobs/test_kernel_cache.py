"""The cache on disk: shared by ranks and jobs, and proof against kills and damage."""

import os
import signal
import time
import uuid

import numpy
import pytest

import granum
from support import finish_job, run_job, start_job

pytestmark = pytest.mark.backend("openmp")


@pytest.fixture
def script(monkeypatch):
    """A program whose kernel no cache has seen: its additions and subtractions spell a random number."""
    monkeypatch.setenv("GRANUM_JIT", "always")
    signs = [1 if bit == "1" else -1 for bit in f"{uuid.uuid4().int:0128b}"[-40:]]
    return f"""if True:
        import fcntl, granum
        fcntl.flock = fcntl.lockf = None
        from granum.runtime.context import context
        a = granum.ones(120_000)
        granum.sync()
        before = granum.stats()["compiles"]
        for sign in {signs}:
            a = a + 1 if sign > 0 else a - 1
        assert (a.to_numpy() == {1 + sum(signs)}).all()
        compiles = granum.comm.allreduce(granum.stats()["compiles"] - before)
        modules = context().space.modules
        granum.print(compiles, modules._folder / list(modules._loaded)[-1])
    """


def compiles_and_module(job):
    assert job.returncode == 0, job.stderr
    count, module = job.stdout.strip().split(" ", 1)
    return int(count), module


def test_a_kernel_compiles_once_for_all_nodes_and_later_jobs(script, tmp_path):
    two_nodes = (
        f"import os, tempfile; from mpi4py import MPI; tempfile.tempdir = '{tmp_path}/%d' % (MPI.COMM_WORLD.rank % 2)"
    )
    for node in "01":
        (tmp_path / node).mkdir()
    assert compiles_and_module(run_job(f"{two_nodes}\n{script}", ranks=3))[0] == 1
    assert not list(tmp_path.glob("*/*"))
    assert compiles_and_module(run_job(script))[0] == 0


def test_jobs_may_race_for_a_kernel(script):
    jobs = [start_job(["-c", script]) for _ in range(2)]
    assert sum(compiles_and_module(finish_job(job))[0] for job in jobs) in (1, 2)


def test_one_rank_of_a_node_reads_the_cache():
    script = """
        import sys, granum
        from granum.kernels.settings import settings
        opened, cache = [], str(settings().cache_dir)
        sys.addaudithook(lambda event, what: event in ("open", "ctypes.dlopen") and opened.append(str(what[0])))
        (granum.ones(120_000) * 3).sum()
        granum.print(*granum.comm.allreduce([path for path in opened if path.startswith(cache)]))
    """
    run_job(script, ranks=3, GRANUM_JIT="always")
    opened = run_job(script, ranks=3, GRANUM_JIT="always").stdout.split()
    assert sum(path.endswith("libgranum.so") for path in opened) == 1
    assert len(opened) > 2


@pytest.mark.parametrize(("ranks", "begun"), [(2, True), (1, False)], ids=["after work", "as the first work"])
def test_an_exit_handler_compiles_and_saves_before_anything_stops(script, ranks, begun, tmp_path):
    program = f"""
        import atexit

        @atexit.register  # before any handler of Granum's
        def last():
            exec({script!r}, names := {{}})
            granum.save("a.npy", granum.roll(names["a"], 1) - names["a"] + granum.arange(120_000))
            assert names["context"]().space.library._ZN12GranumKokkos14is_initializedEv() & 1

        import granum
        {begun} and granum.roll(granum.arange(120_000), 1).sum()
    """
    job = run_job(program, ranks, cwd=tmp_path, TMPDIR=tmp_path)
    assert compiles_and_module(job)[0] == 1 and "Error" not in job.stderr, job.stderr
    assert (numpy.load(tmp_path / "a.npy") == numpy.arange(120_000)).all() and not list(tmp_path.glob("granum-*"))


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 5000), os.remove])
def test_a_damaged_module_is_built_again(script, damage):
    damage(compiles_and_module(run_job(script))[1])
    assert compiles_and_module(run_job(script))[0] == 1


def start_slow_compile(script, folder):
    """Returns once the compiler runs, which it does until the file `go` exists."""
    compiles_and_module(run_job(script.replace("a + 1 if", "1 + a if")))  # so that only the new kernel is missing
    (slow := folder / "g++").write_text(f"""#!/bin/bash
        if [[ $* == *part0.cpp* ]]; then
            echo $$ >{folder}/pid && mv {folder}/pid {folder}/began
            until [[ -e {folder}/go ]] || ((SECONDS > 60)); do sleep 0.05; done
        fi
        exec g++ "$@"
    """)
    slow.chmod(0o755)
    before = "import granum; stop = granum.checkpoint.StopRequest()"
    after = "if stop.received(): granum.checkpoint.save('saved', {'a': a, 'step': 7})"
    job = start_job(["-c", f"{before}\n{script.rstrip()}\n{after}"], cwd=folder, CXX=slow, TMPDIR=folder)
    while not (folder / "began").exists():
        assert job.poll() is None, job.communicate()
        time.sleep(0.02)
    return job, int((folder / "began").read_text())


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGKILL], ids=["the job's", "one that kills"])
def test_a_signal_to_the_compiler_spares_the_checkpoint(number, script, tmp_path):
    job, compiler = start_slow_compile(script, tmp_path)
    os.killpg(job.pid, signal.SIGUSR1)
    os.killpg(compiler, number)
    (tmp_path / "go").touch()
    assert compiles_and_module(finish_job(job))[0] == 1
    assert (int((tmp_path / "began").read_text()) != compiler) == (number == signal.SIGKILL)  # whether it ran again
    saved = granum.checkpoint.load(tmp_path / "saved")
    assert (saved["step"], saved["a"].shape) == (7, (120_000,))


def test_a_killed_compile_leaves_nothing_in_the_way(script, tmp_path):
    job, compiler = start_slow_compile(script, tmp_path)
    for group in (job.pid, compiler):
        os.killpg(group, signal.SIGKILL)
    job.communicate()
    assert list(tmp_path.glob("granum-*"))
    assert compiles_and_module(run_job(script, TMPDIR=tmp_path))[0] == 1
    assert not list(tmp_path.glob("granum-*"))
