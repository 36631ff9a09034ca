"""A failure on one rank ends the job, and says where. Each job has ten seconds from its first line."""

import textwrap

import pytest

from granum.kernels.settings import settings
from support import run_job

PROLOGUE = """\
import os, signal, sys, time
import granum as np
from mpi4py import MPI
world = MPI.COMM_WORLD
rank = world.rank
"""
ARRAYS = """\
x, y = np.asarray([1.0] * 50), np.asarray([2.0] * 50)
x.sum(), (x * x).sum(), x.max()
world.Barrier(); signal.alarm(10)
"""


def run(script, ranks=2, arrays=ARRAYS, **environment):
    """The script starts on line 9."""
    job = run_job(PROLOGUE + arrays + textwrap.dedent(script).lstrip("\n"), ranks, GRANUM_SHARD_MIN=0, **environment)
    assert "Alarm clock" not in job.stdout + job.stderr
    return job


FAILURES = {
    "exception": ("if rank == 1: 1 / 0\nx.sum()", ["rank 1 of 2 failed", "ZeroDivisionError"]),
    "exit": ("if rank == 1: sys.exit(3)\nworld.Barrier()", ["rank 1 of 2 called sys.exit(3) at <string>:9"]),
    "quiet exit": (
        "if rank == 1: raise SystemExit\nx.sum()",
        ["rank 1 of 2 has reached the end", "rank 0 of 2 began to wait at <string>:10"],
    ),
    "signal": (
        "if rank == 1: os.kill(os.getpid(), signal.SIGTERM)\nx.sum()",
        ["rank 1 of 2 got SIGTERM at <string>:"],
    ),
    "other reduction": (
        "if rank == 0: print(f'wrong {x.max()}')\nx.sum()",
        ["different operations", "rank 0 of 2 began to wait at <string>:9", "rank 1 of 2 began to wait at <string>:10"],
    ),
    "other array": ("if rank == 0: print(f'wrong {(x * x).sum()}')\n(y * y).sum()", ["different operations"]),
    "read against reduction": ("if rank == 0: print(f'wrong {x.to_numpy()}')\nx.sum()", ["different operations"]),
    "fused call on one rank": (
        """
        bump = np.fuse(lambda a: a.__iadd__(1))
        bump(x), x.sum()
        if rank == 0: bump(x)
        print(f'wrong {x.sum()}')
        """,
        ["different operations"],
    ),
    "threads in another order": (
        """
        import threading
        def total(a):
            time.sleep(0.3 * ((a is x) == rank))
            print('right' if a.sum() == 50 * (1 + (a is y)) else 'wrong')
        for a in x, y: threading.Thread(target=total, args=[a]).start()
        time.sleep(5)
        """,
        ["different operations"],
    ),
    "threads at once": (
        """
        import threading
        if rank == 1: time.sleep(2)
        for _ in range(2): threading.Thread(target=x.sum).start()
        time.sleep(5)
        """,
        ["two threads use Granum at once"],
    ),
    "halos of other lengths": (
        "for _ in range(3000): x[:] = np.roll(x, 1 + 2 * rank)\nprint(f'wrong {x.local}')",
        ["different operations", "rank 0 of 2 began to wait at <string>:9"],
    ),
    "other halo": ("z = np.roll(x if rank else y, 1) + x\nprint(f'wrong {z.local}')", ["different operations"]),
}


@pytest.mark.parametrize("name", FAILURES)
def test_failure_ends_the_job(name):
    if name == "threads at once" and settings().gpu_direct == "nccl":
        pytest.skip("no thread waits for the other rank, so they take turns")
    script, messages = FAILURES[name]
    job = run(script)
    assert job.returncode != 0
    assert "wrong" not in job.stdout
    assert all(message in job.stderr for message in messages), job.stderr


def test_exit_before_the_first_array():
    job = run("if rank == 1: sys.exit('no input')\nnp.ones(9).sum()", arrays="signal.alarm(10)\n")
    assert job.returncode != 0
    assert "rank 1 of 2 called sys.exit('no input')" in job.stderr


def test_timeout_reports_every_waiting_rank():
    script = """
        from granum.kernels.settings import settings; settings().timeout = 1
        if rank == 0: float(x.sum())
        if rank == 1: time.sleep(0.6); float(x.sum())
        world.Barrier()
    """
    job = run(script, ranks=3, GRANUM_TIMEOUT=100)
    assert job.returncode != 0
    for message in (
        "GRANUM_TIMEOUT=1 ",
        "rank 0 of 3 began to wait at <string>:10",
        "1 of 3 began to wait at <string>:11",
    ):
        assert message in job.stderr


def test_what_is_not_a_failure():
    script = """
        import pytest; from granum.comms.job import watch; from granum.kernels.build.modules import Kernel
        from granum.kernels.settings import settings
        from granum.runtime.context import context
        s = x.sum() if rank else np.sum(x)
        if rank == 0: print(s * 2)
        world.Barrier()
        try: sys.exit(1)
        except SystemExit: pass
        watch.REPORT_SECONDS = 0.3
        if rank == 1: time.sleep(1)
        float(x.sum())
        settings().timeout = 1
        if rank == 1:
            modules, settings().stand_ins = context().space.modules, "off"
            modules._kokkos.compile_module = lambda *_: time.sleep(2) or 1 / 0
            with pytest.raises(ZeroDivisionError): modules.load([Kernel('slow', '', '// never built')])
        float(x.sum())
        settings().timeout = 0
        MPI.Finalize()
    """
    job = run(script)
    assert (job.returncode, job.stdout) == (0, "100.0\n"), job.stderr
    assert "rank 0 of 2 began to wait at <string>:19" in job.stderr and "goes on waiting" in job.stderr


def test_sub_communicators_and_the_users_own_messages():
    script = """
        half = world.Split(rank // 2)
        np.init(half)
        mine = half.irecv()
        x = np.asarray([rank // 2 + 1.0] * 50)
        for _ in range(rank // 2 + 1): total = (np.roll(x, 1) + x).sum()
        assert total == 100 * (rank // 2 + 1) and np.comm == half and not mine.test()[0]
        half.Barrier()
        half.send("hello", (half.rank + 1) % half.size)
        assert mine.wait() == "hello"
        try: np.init(world)
        except RuntimeError: print("refused")
    """
    job = run(script, ranks=3, arrays="")
    assert (job.returncode, job.stdout.count("refused")) == (0, 3), job.stderr


def test_info_warns_of_a_foreign_launcher_and_of_too_many_threads():
    script = "import os, sys, granum.__main__ as m; os.environ['PMI_SIZE'] = '4'; sys.argv[1:] = ['info']; m.main()"
    job = run_job(script, OMP_NUM_THREADS=300, GRANUM_BACKEND="openmp")
    for text in ("Kokkos", "GPU-direct", "each is a job of one rank", "more threads than cores"):
        assert text in job.stdout, job.stderr
