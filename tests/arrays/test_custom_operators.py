"""`granum.elementwise` and `granum.fuse`."""

import numpy
import pytest

import granum
from granum import pk
from support import assert_same, counting, grid, scrambled


@granum.elementwise
def collatz(n, limit):
    steps = 0
    while n > 1 and steps < limit:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, n


@granum.elementwise
def leaky(x, slope):
    if x == 7:
        return 0
    return x if x > 50 else slope * x


@granum.elementwise(indices=2, dtype="float32")
def ramp(row, column, slope):
    return leaky(10.0 * row + column, slope)


def test_broadcasting_dtypes_indices_and_fusion():
    n, limit, x = scrambled(9, 1, dtype="i8"), scrambled(7, dtype="i8"), scrambled(9, 7, dtype="f4")
    arrays = [granum.asarray(values) for values in (n, limit, x)]
    with counting() as growth:
        fused = leaky(arrays[2] + 1, 0.5) * 2
    results = *collatz(*arrays[:2]), fused, ramp(0.25, shape=(9, 7)), leaky(arrays[2], 2, out=arrays[2])
    expected = [
        *numpy.vectorize(collatz.scalar_function)(n, limit),
        numpy.vectorize(leaky.scalar_function, "f")(x + 1, 0.5) * 2,
        numpy.vectorize(leaky.scalar_function, "f")(10 * numpy.arange(9)[:, None] + numpy.arange(7), 0.25),
        numpy.vectorize(leaky.scalar_function, "f")(x, 2),
    ]
    assert_same(results, expected)
    assert growth["launches"] == 1


def test_python_integers_are_not_squeezed_into_small_dtypes():
    @granum.elementwise
    def inside(x, limit):
        return -1 < x < 300, x < limit, x + 1000

    values = scrambled(9, dtype="u1")
    assert_same(inside(values, 256), [numpy.ones(9, bool), numpy.ones(9, bool), values.astype("i8") + 1000])


def test_one_rank_alone_may_apply_it_to_scalars():
    total = grid(granum, 9).sum()
    if granum.comm.rank == 0:
        assert leaky(total / total, 0.5) == 0.5


def test_errors_come_at_the_call():
    def sometimes(x):
        if x > 0:
            return x

    with pytest.raises(pk.WorkunitError, match=r"test_custom_operators.py:\d+: .*without returning"):
        granum.elementwise(sometimes)(granum.ones(3))
    with pytest.raises(TypeError, match="takes 2 arguments"):
        leaky(granum.ones(3))
    with pytest.raises(ValueError, match="2 indices"):
        ramp(1.0, shape=5)


def conjugate_gradient(x, r, p, q, rr):
    q[1:-1] = 3.0 * p[1:-1] - p[:-2] - p[2:]
    alpha = rr / (p * q).sum()
    x, r = x + alpha * p, r - alpha * q
    following = (r * r).sum()
    return x, r, r + following / rr * p, q, following


def test_replays_match_the_function():
    def solve(xp, step):
        r = xp.asarray(numpy.pad(scrambled(38), 1))
        state = xp.zeros(40), r, r.copy(), xp.zeros(40), (r * r).sum()
        for _ in range(6):
            state = step(*state)
        return state

    with counting() as growth:
        fused = solve(granum, granum.fuse(conjugate_gradient))
    for actual, expected in zip(fused, solve(numpy, conjugate_gradient)):
        numpy.testing.assert_allclose(numpy.asarray(actual), expected, rtol=1e-9, atol=1e-9)
    assert growth["unfused_calls"] == 0


def test_numbers_stay_arguments_and_stay_weak():
    def advance(state, dt, *, turns):
        rate = dt
        for _ in range(turns):
            rate = rate * 0.5 + rate * dt
        return {"u": state["u"] * rate + state["count"], "count": state["count"] + 1}

    fused = granum.fuse(advance, static="turns")
    for dt in [0.25 * k - 0.5 for k in range(12)]:  # more values than a signature has recordings
        state = {"u": scrambled(30, dtype="f4"), "count": int(4 * dt)}
        with counting() as growth:
            result = fused({**state, "u": granum.asarray(state["u"])}, dt, turns=4)
        assert_same(result, advance(state, dt, turns=4))
        assert type(result["count"]) is int
        assert growth["unfused_calls"] == 0


def test_shared_captured_and_allocated_arrays():
    def program(xp, wrap):
        bias = grid(xp, 30, seed=1)

        @wrap
        def move(target, source):
            target[1:] = source[:-1]
            bias[...] += 1
            fresh = xp.empty(30)
            fresh[...] = target + bias
            return fresh, target[::2]

        a, b = grid(xp, 30), grid(xp, 30, seed=2)
        results = [move(a, b), move(a, a), move(b, a), move(bias, bias)]
        results[0][1][...] = -1
        return results, a, b, bias

    assert_same(program(granum, granum.fuse), program(numpy, lambda function: function))
