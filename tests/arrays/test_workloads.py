"""The reference workloads: NumPy's results, and a steady state with few launches and messages."""

import numpy
import pytest

import granum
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
    from granum.runtime.context import context

    assert (growth["host_staged_bytes"] > 0) == (context().network.staged and growth["messages"] > 0)
