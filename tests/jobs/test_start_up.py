"""What a job says when its machine or its settings are wrong, and how ranks share a node."""

import os
import sys

import pytest

from support import run_job

FIRST_ARRAY = "import granum; print(granum.ones(100_000).sum(), granum.ones(1).device)"


@pytest.mark.parametrize(
    ("environment", "advice"),
    [
        ({"GRANUM_BACKEND": "tpu"}, "set it to one of openmp, cpu, cuda, gpu"),
        ({"GRANUM_SHARD_MIN": "many"}, "set it to a number"),
        ({"GRANUM_BACKEND": "CUDA", "CUDA_VISIBLE_DEVICES": ""}, "use GRANUM_BACKEND=openmp"),
        ({"GRANUM_BACKEND": "cpu", "CXX": "no-such-compiler", "GRANUM_CACHE_DIR": "cache"}, "install g++"),
        ({"GRANUM_BACKEND": "cpu", "CXX": "g++ -fno-such-option"}, "cannot build Granum's kernels"),
        ({"GRANUM_IO_HINTS": "striping"}, "set it to pairs"),
        ({"GRANUM_CACHE_DIR": "file/cache"}, "set GRANUM_CACHE_DIR to a writable folder"),
        ({"Kokkos_ROOT": "."}, "holds no installed Kokkos"),
        ({"GRANUM_TRACE": "file/run.json"}, "cannot be written"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_a_bad_set_up_gets_one_message(environment, advice, tmp_path):
    (tmp_path / "file").touch()
    job = run_job(FIRST_ARRAY, ranks=3, cwd=tmp_path, **environment)
    assert job.returncode != 0
    assert job.stderr.count(advice) == 1, job.stderr
    assert "Traceback" not in job.stderr
    assert "100000" not in job.stdout


def test_an_uncaught_exception_on_one_rank_ends_the_job():
    script = """
        import granum
        a = granum.ones(100_000)
        if granum.comm.rank == 1:
            raise KeyError("only here")
        print("sum", a.sum())
    """
    job = run_job(script, ranks=3)
    assert job.returncode != 0
    assert "rank 1" in job.stderr and "KeyError: 'only here'" in job.stderr
    assert "sum" not in job.stdout


@pytest.mark.backend("openmp")
@pytest.mark.parametrize(("ranks", "requested"), [(1, None), (2, None), (2, 3)])
def test_ranks_share_the_cores(ranks, requested):
    script = """
        import os, granum
        from granum.runtime.context import context
        job = context().job
        granum.print(job.threads, job.crowded, os.environ.get("OMP_WAIT_POLICY"))
    """
    cores = len(os.sched_getaffinity(0))
    threads = requested or max(cores // ranks, 1)
    crowded = threads * ranks > cores
    unbound = {"OMPI_MCA_hwloc_base_binding_policy": "none", "PRTE_MCA_hwloc_default_binding_policy": "none"}
    job = run_job(script, ranks, OMP_NUM_THREADS=requested, OMP_WAIT_POLICY=None, **unbound)
    assert job.stdout == f"{threads} {crowded} {'passive' if crowded else None}\n", job.stderr


def test_debug_shows_the_workunit_and_its_cpp():
    """Also of a kernel that the program does not wait for."""
    job = run_job("import granum\nfor _ in range(40): float(granum.ones(1_000_000).sum())", GRANUM_DEBUG=4)
    for text in ("flush: 2 operations", "@pk.workunit", "pk.Acc[pk.float64, pk.add]", "granum::parallel_reduce("):
        assert text in job.stderr


@pytest.mark.backend("openmp")
def test_debug_names_the_way_of_each_step():
    script = """
        import granum
        from granum.runtime.context import context
        x = granum.ones(100_000)
        (x[:9] * x[1:10]).to_numpy()
        for _ in range(2):
            for _ in range(50):
                float(x.sum())
            context().builder.finish()
        x.cumsum().to_numpy()
    """
    said = run_job(script, GRANUM_DEBUG=2).stderr
    for text in ("map by NumPy: multiply", "reduce by stand-in: add", "reduce by kernel: add", "scan by algorithm"):
        assert text in said


def test_a_reserve_serves_all_allocations():
    script = "import granum; a = granum.ones(100_000) * 2; a.to_numpy(); print(granum.stats()['allocations'])"
    assert run_job(script, GRANUM_POOL_RESERVE="4e6").stdout == "0\n"


@pytest.mark.backend("openmp")
def test_a_warm_cache_needs_no_compiler():
    assert run_job(FIRST_ARRAY).returncode == 0
    job = run_job(FIRST_ARRAY, PATH=os.path.dirname(sys.executable))
    assert job.stdout == "100000.0 cpu\n", job.stderr


@pytest.mark.backend("cuda")
def test_gpu_direct_is_refused_by_an_mpi_that_cannot_do_it():
    script = """
        import granum
        from granum.comms.transport.gpu_direct import ask_library
        granum.print(granum.ones(100_000).sum(), ask_library().direct)
    """
    aware = run_job(script, ranks=2).stdout == "100000.0 True\n"
    job = run_job(script, ranks=2, GRANUM_GPU_DIRECT="on")
    assert (job.returncode == 0) == aware
    assert aware or job.stderr.count("cannot take device memory") == 1


@pytest.mark.parametrize("before", ["pass", "gc.disable(); gc.freeze()"])
def test_the_import_leaves_the_collector_as_it_was(before):
    job = run_job(f"""
        import gc, sys
        {before}
        collects, frozen = gc.isenabled(), gc.get_freeze_count() > 0
        import granum
        assert (gc.isenabled(), gc.get_freeze_count() > 0) == (collects, frozen)
        assert "numpy.random" not in sys.modules
    """)
    assert job.returncode == 0, job.stderr


def test_uniform_numbers_need_no_compile():
    job = run_job(
        """
        import numpy, granum
        from granum.runtime.context import context
        context().space.modules.load = None
        ours, theirs = granum.random.default_rng(3), numpy.random.default_rng(3)
        for dtype in "f4", "f4", "f8":
            assert (ours.random(40_001, dtype).to_numpy() == theirs.random(40_001, dtype)).all()
        """,
        GRANUM_BACKEND="cpu",
        GRANUM_JIT=None,
    )
    assert job.returncode == 0, job.stderr
