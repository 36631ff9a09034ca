"""Launchers, child processes, binding, and the check of a site."""

import os
import subprocess
import sys

import pytest

from support import finish_job, run_job, start_job

UNBOUND = {"OMPI_MCA_hwloc_base_binding_policy": "none", "PRTE_MCA_hwloc_default_binding_policy": "none"}


def test_a_task_that_finds_itself_alone_stops_unless_that_is_meant():
    script = "import os; os.environ['SLURM_STEP_NUM_TASKS'] = '4'; import granum; print(granum.arange(3).sum())"
    job = run_job(script)
    assert (job.returncode, job.stdout) == (1, "") and "SLURM_MPI_TYPE" in job.stderr and "Traceback" not in job.stderr
    assert run_job(script, GRANUM_INDEPENDENT=1).stdout == "3\n"


@pytest.mark.backend("openmp")
@pytest.mark.parametrize(
    "top", ["from mpi4py import MPI; import granum", "__name__ == '__main__' or __import__('granum')", ""]
)
def test_a_spawned_worker_is_a_job_of_its_own(top, tmp_path):
    """The rank may import Granum before it starts the worker, or only afterwards."""
    (tmp_path / "pool.py").write_text(f"""if True:
        import multiprocessing
        {top}

        def total(n):
            import granum
            return granum.comm.size, int(granum.arange(n).sum())

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                totals = pool.apply_async(total, (100_000,)).get(60), total(100_000)
            import granum
            granum.print(*totals)
    """)
    job = finish_job(start_job([tmp_path / "pool.py"], ranks=2))
    assert job.stdout == "(1, 4999950000) (2, 4999950000)\n", job.stderr


FORKING = """
    import multiprocessing, os, random, numpy, granum

    def total(k):
        x = granum.ones(200_000) * k
        for _ in range(30 * (k == 3)):  # a kernel that no cache holds
            x = x + 1 - 1 if random.getrandbits(1) else x - 1 + 1
        return float(x.sum())

    def saved(k):
        granum.save("worker.npy", granum.sort(granum.arange(200_000)[::-1] * k))
        return int(numpy.load("worker.npy")[-1])

    def in_worker(function, *arguments):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                return pool.apply_async(function, arguments).get(100)
            except RuntimeError as error:
                return error
"""


@pytest.mark.backend("openmp")
def test_a_worker_that_is_forked_from_one_rank_computes(tmp_path):
    """Before the first array; with the parent's threads running and work pending; with a compile; with a file."""
    script = f"""{FORKING}
    first = in_worker(total, 2)
    total(1)
    pending = granum.arange(200_000) % 2
    def of_parent(): return int(pending.sum())
    print(first, in_worker(of_parent), in_worker(total, 2), in_worker(total, 3), in_worker(saved, 2), of_parent())
    """
    job = run_job(script, cwd=tmp_path, OMP_NUM_THREADS=2, GRANUM_JIT="always")
    assert job.stdout == "400000.0 100000 400000.0 600000.0 399998 100000\n", job.stderr


@pytest.mark.backend("openmp")
def test_a_worker_that_is_forked_from_one_of_several_ranks_sends_nothing(tmp_path):
    script = f"""{FORKING}
    def small(): return float(granum.ones(9).sum())
    def shifted(): return granum.roll(granum.ones(200_000), 1).local.size
    refused = [in_worker(total, 2)]
    total(1), shifted()
    refused += [in_worker(total, 1), in_worker(shifted), in_worker(saved, 2)]
    granum.print(*refused, in_worker(small), total(2), sep="\\n")
    """
    job = run_job(script, ranks=2, cwd=tmp_path)
    *refused, small, total = job.stdout.splitlines() or pytest.fail(job.stderr)
    assert ["get_context('spawn')" in line for line in refused] == [True] * 4 and (small, total) == ("9.0", "400000.0")


def test_a_forked_worker_is_refused_the_gpu():
    script = f"""{FORKING}
    from granum.runtime.context import context
    total(1)
    on_host, context().space.on_host = context().space.on_host, False
    print(in_worker(total, 2))
    context().space.on_host = on_host
    print(total(2))
    """
    job = run_job(script)
    assert job.stdout.startswith("a forked process cannot use its parent's GPU"), job.stderr
    assert job.stdout.endswith("\n400000.0\n")


@pytest.mark.backend("openmp")
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("ranks", "first"), [(2, "0"), (2, "ctypes.CDLL('libgomp.so.1')"), (1, "ctypes.CDLL('libgomp.so.1')")]
)
def test_bound_threads_use_all_cores_whatever_was_loaded_first(ranks, first):
    script = f"""
        import ctypes, os
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        {first}
        import granum
        from granum.kernels.build.crew import crew
        from granum.runtime.context import context
        cores = granum.comm.allgather(os.sched_getaffinity(0))
        granum.print(context().job.threads, len(set().union(*cores)), len(cores[0]), len(crew.cores))
    """
    job = run_job(script, ranks, OMP_PROC_BIND="spread", OMP_PLACES="threads", OMP_NUM_THREADS=None, **UNBOUND)
    assert job.stdout == f"{2 // ranks} 2 {2 // ranks} 2\n", job.stderr


@pytest.mark.backend("openmp")
def test_an_mpi_that_crashes_on_device_memory_names_the_remedy():
    script = """
        import ctypes, mmap, types, numpy
        from granum.comms.transport.gpu_direct import Verdict, prove
        from granum.runtime.context import context

        def unreadable(values):  # as device memory is to the host
            array = numpy.frombuffer(mmap.mmap(-1, values.nbytes), "u1")
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes), 0)
            return array

        space = types.SimpleNamespace(to_device=unreadable, to_host=id)
        prove(context().job, space, Verdict(True, "it says yes"))
    """
    job = run_job(script, ranks=2)
    assert job.returncode != 0 and "(it says yes), but failed at it: set GRANUM_GPU_DIRECT=off" in job.stderr


@pytest.mark.parametrize("exists", [True, False])
def test_the_check_of_a_site(exists, tmp_path):
    folder = tmp_path / "12:00"
    if exists:
        folder.mkdir()
    job = finish_job(start_job(["-m", "granum", "check", folder], ranks=2, GRANUM_IO_HINTS="cb_nodes=1"))
    results = {line[:14].strip(): line[14:22].strip() for line in job.stdout.split("\n\n")[-1].splitlines()}
    passed = dict.fromkeys(["compile", "halos", "reductions", "in a node"], "ok")
    assert results == passed | {"file": "ok" if exists else "FAILED"}, job.stderr
    assert (job.returncode == 0) == exists and not list(folder.glob("*"))


@pytest.mark.parametrize("ranks", [1, 2])
def test_mpi_is_started_although_another_library_has_held_it_back(ranks):
    script = """
        import mpi4py
        mpi4py.rc(initialize=False, finalize=False)
        from mpi4py import MPI
        import granum as np
        u = np.ones((400, 400))
        np.print(np.comm.size, (u[1:] + u[:-1]).sum())
    """
    job = run_job(script, ranks)
    assert (job.returncode, job.stdout) == (0, f"{ranks} 319200.0\n"), job.stderr


def test_teams_find_their_local_rank_under_any_launcher():
    script = """
        import os
        from mpi4py import MPI
        from granum.comms.job.ranks import Job
        world = MPI.COMM_WORLD
        for name in [name for name in os.environ if "LOCAL" in name]:
            del os.environ[name]
        team = world.Split(world.rank // 2)
        found = [Job(team).local_rank]
        os.environ["PALS_LOCAL_RANKID"] = str(7 - world.rank)
        found = world.gather([*found, Job(team).local_rank])
        world.rank or print(found)
    """
    job = run_job(script, ranks=3)
    assert job.stdout == "[[0, 7], [1, 6], [2, 5]]\n", job.stderr


@pytest.mark.parametrize("asked", [None, "multiple"])
def test_mpi_is_asked_for_no_more_threads_than_are_needed(asked):
    level = (asked or "serialized").upper()
    script = f"import granum; from mpi4py import MPI; assert MPI.Query_thread() == MPI.THREAD_{level}"
    job = run_job(script, MPI4PY_RC_THREAD_LEVEL=asked)
    assert job.returncode == 0, job.stderr


def test_each_thread_enters_the_space_once():
    script = """
        import threading, granum
        from granum.runtime.context import context
        entered, space = [], context().space
        enter = space.enter_thread
        space.enter_thread = lambda: (entered.append(threading.current_thread().name), enter())
        def work(): print(granum.ones(100_000).sum(), granum.ones(100_000).sum())
        (thread := threading.Thread(target=work, name="other")).start(), thread.join(), work()
        print(entered)
    """
    job = run_job(script)
    assert job.stdout == "100000.0 100000.0\n" * 2 + "['other']\n", job.stderr


@pytest.mark.parametrize(("device", "backend"), [("cpu", "openmp"), ("gpu", "cuda")])
def test_the_batch_scripts_run_a_program_that_does_not_heed_the_warning(device, backend, tmp_path):
    (tmp_path / "job.sbatch").write_text(finish_job(start_job(["-m", "granum", "slurm", device])).stdout)
    (tmp_path / "srun").write_text('#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\nexec "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable), os.environ["PATH"]])
    program = (
        "import os, signal, sys; signal.raise_signal(signal.SIGUSR1); print(os.environ['GRANUM_BACKEND'], sys.argv)"
    )
    command = ["bash", tmp_path / "job.sbatch", "-c", program, "two words"]
    said = subprocess.check_output(command, env=os.environ | {"PATH": path, "SLURM_CPUS_PER_TASK": "1"}, text=True)
    assert said == f"{backend} ['-c', 'two words']\n"


@pytest.mark.skipif("Kokkos_ROOT" in os.environ, reason="an installed Kokkos keeps its name")
@pytest.mark.parametrize("first", [True, False], ids=["loaded before", "loaded after"])
def test_another_library_keeps_its_own_kokkos(first, tmp_path):
    """This one stands for a Kokkos that has not been started, while Granum's has."""
    source = """
        namespace Kokkos { __attribute__((noinline)) bool is_initialized() noexcept { return false; }
                           void finalize() { __builtin_trap(); } }
        extern "C" int started() { return Kokkos::is_initialized(); }
    """
    subprocess.run(
        ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "other.so"], input=source.encode(), check=True
    )
    script = f"""
        import ctypes, granum
        def load(): return ctypes.CDLL({str(tmp_path / "other.so")!r}, ctypes.RTLD_GLOBAL)
        {first} and load()
        print(granum.ones(100_000).sum(), load().started())
    """
    job = run_job(script)
    assert (job.returncode, job.stdout) == (0, "100000.0 0\n"), job.stderr
