"""Helpers for comparing Granum with NumPy, and for starting jobs."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
import warnings
from pathlib import Path

import numpy
import pytest

ROOT = Path(__file__).parent.parent
DTYPES = [
    numpy.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
]


def scrambled(*shape, dtype="float64", seed=0):
    """Small whole numbers in no order, so that a misplaced element shows and sums are exact."""
    values = numpy.random.default_rng(seed).integers(0, 100, shape)
    kind = numpy.dtype(dtype).kind
    return numpy.asarray(values % 2 if kind == "b" else values + 1j * (values % 7) if kind == "c" else values).astype(
        dtype
    )


def grid(xp, *shape, dtype="float64", seed=0):
    return xp.asarray(scrambled(*shape, dtype=dtype, seed=seed))


def assert_same(actual, expected, ulps=0, where="result", on_host=False):
    """Shapes, dtypes and values, through nested tuples, lists and dicts. `ulps` is a tolerance, in units of eps.

    A NumPy array among the actual values has been gathered, which fails unless `on_host` expects that.
    """
    if isinstance(expected, dict):
        assert list(actual) == list(expected), where
        for key in expected:
            assert_same(actual[key], expected[key], ulps, f"{where}[{key!r}]", on_host)
    elif isinstance(expected, tuple | list):
        assert len(actual) == len(expected), where
        for number, pair in enumerate(zip(actual, expected)):
            assert_same(*pair, ulps, f"{where}[{number}]", on_host)
    elif isinstance(expected, numpy.ndarray | numpy.generic):
        assert on_host or not isinstance(actual, numpy.ndarray), f"{where} is a NumPy array"
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), where
        if ulps and expected.dtype.kind in "fc":
            info = numpy.finfo(expected.dtype)
            tolerance = {"rtol": ulps * float(info.eps), "atol": ulps * float(info.smallest_subnormal)}
            numpy.testing.assert_allclose(numpy.asarray(actual), expected, err_msg=where, **tolerance)
        else:
            numpy.testing.assert_array_equal(numpy.asarray(actual), expected, err_msg=where)
    else:
        assert actual == expected, where


def check(program, ulps=0, on_host=False):
    """Run `program(xp)` with NumPy and with Granum. All that it returns is recorded before any of it is read,
    so many operations share one compiled module."""
    import granum

    with numpy.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        assert_same(program(granum), program(numpy), ulps, on_host=on_host)


def check_error(program):
    """`program(xp)` fails under NumPy, and under Granum with the same class of exception."""
    import granum

    with pytest.raises(Exception) as expected:
        program(numpy)
    public = next(kind for kind in expected.type.__mro__ if not kind.__module__.startswith("numpy._"))
    with pytest.raises(public):
        program(granum)


@contextlib.contextmanager
def counting():
    """Yields a dict that, afterwards, holds how much each of `granum.stats()` grew in the block."""
    import granum
    from granum.runtime.context import context

    granum.sync()
    if context().space.on_host:
        context().builder.finish()  # or the clock would decide what is counted
    before, growth = granum.stats(), {}
    yield growth
    granum.sync()
    growth.update({name: count - before[name] for name, count in granum.stats().items()})


def all_ranks_arrive(seconds):
    from mpi4py import MPI

    request, deadline = MPI.COMM_WORLD.Ibarrier(), time.monotonic() + seconds
    while not (arrived := request.Test()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return arrived


def start_job(arguments, ranks=1, cwd=None, **environment):
    """Start Python under mpirun, or alone for one rank. A variable given as None is unset."""
    variables = {name: str(value) for name, value in (os.environ | environment).items() if value is not None}
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [*launcher, sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=variables, cwd=cwd, start_new_session=True, **pipes)


def finish_job(job, timeout=240):
    try:
        stdout, stderr = job.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(job.pid, signal.SIGTERM)
        pytest.fail(f"the job did not end within {timeout} s:\n{job.communicate()}")
    return subprocess.CompletedProcess(job.args, job.returncode, stdout, stderr)


def run_job(script, ranks=1, timeout=240, cwd=None, **environment):
    """Run the text of a script as a job of its own."""
    return finish_job(start_job(["-c", textwrap.dedent(script)], ranks, cwd, **environment), timeout)
