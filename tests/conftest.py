"""tests/arrays runs on every rank count, tests/units in one process, and tests/jobs starts jobs of its own."""

import sys

import pytest


def pytest_runtest_setup(item):
    from mpi4py import MPI

    from granum.kernels.settings import settings

    size = MPI.COMM_WORLD.size if MPI.COMM_WORLD.size <= 4 else 3  # larger jobs take the tests of an uneven one
    if (counts := item.get_closest_marker("ranks")) and size not in counts.args:
        pytest.skip(f"runs on {counts.args} ranks")
    if (backends := item.get_closest_marker("backend")) and settings().backend not in backends.args:
        pytest.skip(f"runs on {backends.args}")


def pytest_exception_interact(node, call, report):
    """A rank that fails alone would leave the others waiting for its messages."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.COMM_WORLD.size > 1:
        rank = mpi.COMM_WORLD.rank
        print(f"\nrank {rank} FAILED {report.nodeid}\n{report.longreprtext}", file=sys.__stderr__, flush=True)
        from support import all_ranks_arrive

        if not all_ranks_arrive(seconds=3):
            mpi.COMM_WORLD.Abort(1)


@pytest.fixture
def configure(monkeypatch):
    """Change settings for one test, as in `configure(shard_min=0, jit="always")`."""
    import granum
    from granum.kernels.settings import settings
    from granum.runtime.graph.flush import forget_plans

    def change(**values):
        granum.sync()
        for name, value in ({"whole_max": 0} | values if "shard_min" in values else values).items():
            monkeypatch.setattr(settings(), name, value)
        forget_plans()

    yield change
    granum.sync()
    monkeypatch.undo()
    forget_plans()


@pytest.fixture
def staged(monkeypatch):
    """Messages go through the host, whatever the job's transport is."""
    import granum
    from granum.comms.transport.by_mpi import MpiTransport
    from granum.runtime.context import context

    granum.empty_cache()
    monkeypatch.setattr(context().network, "transport", MpiTransport(context().job, context().space, staged=True))
    yield
    granum.empty_cache()


@pytest.fixture
def without_kernels(configure):
    """For tests whose subject is not their many small kernels. NumPy stands in, with the same shards and messages."""
    from granum.kernels.settings import settings

    if settings().jit == "always":
        configure(jit="auto", whole_max=0)


@pytest.fixture(params=["as it comes", "recorded"])
def either_way(request, monkeypatch):
    """Small arrays then also take the way of large ones."""
    import granum
    from granum.kernels.policy import limits

    granum.sync()
    if request.param == "recorded":
        monkeypatch.setattr(limits, "at_once", 0)


@pytest.fixture
def both_ways(configure, monkeypatch):
    """Runs a program by kernels and by their stand-ins, and asserts that its results have the same bits."""
    import numpy

    import granum
    from granum.runtime.plan.formulas import BY_KERNEL, BY_STAND_IN, Formula

    def bits(result):
        values = numpy.asarray(result).copy().reshape(-1)
        parts = values.view(values.real.dtype)
        if parts.dtype.kind == "f":
            parts[numpy.isnan(parts)] = numpy.nan  # C++ leaves the sign of a NaN open
        return values.tobytes()

    def compare(program):
        outcomes = []
        for way in (BY_KERNEL, BY_STAND_IN):
            configure(jit="always")
            monkeypatch.setattr(Formula, "way", lambda *_, way=way: way)
            monkeypatch.setattr(Formula, "prefers_kernel", lambda *_: False)
            before = granum.stats()["interpreted"]
            outcomes.append([bits(result) for result in program()])
            assert (granum.comm.allreduce(granum.stats()["interpreted"] - before) > 0) == (way is BY_STAND_IN)
        assert [number for number, (one, other) in enumerate(zip(*outcomes)) if one != other] == []

    return compare
