"""The reference workloads: NumPy's results, and a steady state with few launches and messages."""

import numpy
import pytest

import granum
from granum.runtime.context import context
from granum.runtime.graph.flush import flush
from support import counting
from workloads import WORKLOADS, assign

SCALE = 0.008
LAUNCHES = {"triad": 1, "heat2d": 1, "heat3d": 1, "black_scholes": 1, "conjugate_gradient": 4}


def advance(state, step, steps):
    for _ in range(steps):
        state[:] = step(*state)
        granum.sync()


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name, configure):
    configure(jit="always")
    (state, step), (expected, reference) = (WORKLOADS[name](xp, SCALE, assign) for xp in (granum, numpy))
    state = list(state)
    advance(state, step, 4)
    with counting() as growth:
        advance(state, step, 5)
    for _ in range(9):
        expected = reference(*expected)
    for actual, wanted in zip(state, expected):
        numpy.testing.assert_allclose(actual.to_numpy(), wanted, rtol=1e-9, atol=1e-9)
    assert [growth[count] for count in ("compiles", "interpreted", "allocations", "requests_created")] == [0] * 4
    if granum.comm.size == 1 and name in LAUNCHES:
        assert growth["launches"] == 5 * LAUNCHES[name]
    assert (growth["host_staged_bytes"] > 0) == (context().network.transport.staged and growth["messages"] > 0)


@pytest.mark.parametrize("name", ["heat2d", "conjugate_gradient"])
def test_over_nccl_the_host_runs_ahead(name, configure):
    if not context().network.transport.on_streams:
        pytest.skip("runs over NCCL")
    configure(jit="always")
    (state, step), (expected, reference) = (WORKLOADS[name](xp, SCALE, assign) for xp in (granum, numpy))
    for _ in range(3):  # the last hundred steps are warm
        before = granum.stats()
        for _ in range(100):
            state, expected = step(*state), reference(*expected)
            flush()
        growth = {count: total - before[count] for count, total in granum.stats().items()}
    assert [growth[count] for count in ("host_waits", "host_staged_bytes", "bytes_to_host", "allocations")] == [0] * 4
    assert growth["messages"] >= 100
    if context().space.compute.batches and not growth["stand_in_launches"]:
        assert growth["graph_launches"] == {"heat2d": 100, "conjugate_gradient": 200}[name]
    numpy.testing.assert_allclose(state[0].to_numpy(), expected[0], rtol=1e-6, atol=1e-6)
