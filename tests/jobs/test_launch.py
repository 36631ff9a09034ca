"""Launchers, child processes, binding, and the check of a site."""

import os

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
        from granum.comms.transport.gpu_direct import Route, prove
        from granum.runtime.context import context

        def unreadable(values):  # as device memory is to the host
            array = numpy.frombuffer(mmap.mmap(-1, values.nbytes), "u1")
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes), 0)
            return array

        space = types.SimpleNamespace(device="cpu", xp=types.SimpleNamespace(asarray=unreadable), to_host=id)
        prove(context().job, space, Route(True, "it says yes"))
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
