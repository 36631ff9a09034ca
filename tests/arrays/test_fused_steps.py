"""Whole steps of real solvers under `granum.fuse`, and the ways in which a replay could differ from the function."""

import numpy
import pytest
import scipy.sparse

import granum
from granum import pk
from support import assert_same, counting, grid, scrambled


def uniform(xp, *shape, seed=0):
    return xp.asarray(numpy.random.default_rng(seed).uniform(0.1, 1.0, shape))


# Each solver returns its first state, and a step from a state and the number of a turn to the next state.


def kalman(xp):
    seen, move, sense = uniform(xp, 8, 3), xp.eye(6) + 0.1 * xp.eye(6, k=3), xp.eye(3, 6)

    def step(x, p, t):
        x, p = move @ x, move @ p @ move.T + 0.01 * xp.eye(6)
        gain = p @ sense.T @ xp.linalg.inv(sense @ p @ sense.T + xp.eye(3))
        return x + gain @ (seen[t] - sense @ x), p - gain @ sense @ p

    return (xp.zeros(6), xp.eye(6)), step


def lattice_gas(xp):
    moves, weights = xp.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]]), xp.array([2.0, 1, 1, 1, 1]) / 6
    opposite, rock = xp.array([0, 3, 4, 1, 2]), uniform(xp, 13, 10) > 0.8

    def step(f, t):
        f[[1, 3], 0, :] = f[[3, 1], 1, :]
        density, relaxed = f.sum(axis=0), xp.empty_like(f)
        for k in range(5):
            relaxed[k] = 0.3 * f[k] + 0.7 * weights[k] * density * (1 + 0.1 * moves[k, 0])
            relaxed[k, rock] = f[opposite[k], rock]
        for k in range(5):
            f[k] = xp.roll(relaxed[k], (moves[k, 0], moves[k, 1]), axis=(0, 1))
        return (f,)

    return (weights[:, None, None] * uniform(xp, 5, 13, 10, seed=1),), step


def membrane(xp, n=13):
    def step(old, u, probe, t):
        new = 2 * u - old
        new[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        new[0], new[-1], new[:, 0], new[:, -1] = new[1], new[-2], new[:, 1], new[:, -2]
        new[n // 3, n // 2] += xp.sin(0.1 * t)
        probe[t] = new[n // 2, n // 2]
        return u, new, probe

    return (xp.zeros((n, n)), xp.zeros((n, n)), xp.zeros(8)), step


def power_iteration(xp):
    a = uniform(xp, 23, 23)

    def step(x, t):
        x = (a @ x) @ a
        x /= xp.linalg.norm(x)
        return (x,)

    return (xp.ones(23),), step


def multigrid(xp):
    def smooth(u, f):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] + f[1:-1, 1:-1])

    def cycle(u, f):
        smooth(u, f)
        if len(u) > 4:
            r, half = xp.zeros_like(u), len(u) // 2
            r[1:-1, 1:-1] = f[1:-1, 1:-1] + u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
            coarse = cycle(xp.zeros((half, half)), r.reshape(half, 2, half, 2).sum(axis=(1, 3)))
            u += xp.repeat(xp.repeat(coarse, 2, axis=0), 2, axis=1)
            smooth(u, f)
        return u

    source = uniform(xp, 16, 16)
    return (xp.zeros((16, 16)),), lambda u, t: (cycle(u, source),)


def navier_stokes(xp, n=12, dt=0.05):
    """The step of examples/navier_stokes.py."""
    ky, kx = xp.fft.fftfreq(n, 1 / n)[:, None], xp.fft.rfftfreq(n, 1 / n)
    squared, resolved = kx**2 + ky**2, (abs(kx) < n / 3) & (abs(ky) < n / 3)
    decay = xp.exp(-0.5 * dt * 5e-4 * squared)

    def on_grid(spectrum):
        return xp.fft.irfft2(spectrum, (n, n))

    def advection(w):
        stream = w / xp.maximum(squared, 1)
        u, v = on_grid(1j * ky * stream), on_grid(-1j * kx * stream)
        return -dt * resolved * xp.fft.rfft2(u * on_grid(1j * kx * w) + v * on_grid(1j * ky * w))

    def step(w, t):
        first = advection(w)
        second = advection(decay * (w + first / 2))
        third = advection(decay * w + second / 2)
        fourth = advection(decay * (decay * w + third))
        return (decay * (decay * (w + first / 6) + (second + third) / 3) + fourth / 6,)

    return (resolved * xp.fft.rfft2(uniform(xp, n, n)),), step


def sweep(xp):
    def step(u, t):
        c = xp.zeros_like(u)
        for i in range(1, len(u)):
            pivot = 3.0 + c[i - 1]
            c[i] = -1.0 / pivot
            u[i] = (u[i] + u[i - 1]) / pivot
        for i in range(len(u) - 2, -1, -1):
            u[i] -= c[i] * u[i + 1]
        return (u,)

    return (uniform(xp, 7, 9),), step


def algorithms(xp):
    host = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(21, 21)).tocsr()
    matrix = granum.sparse.csr_array(host) if xp is granum else host

    def step(x, t):
        order = xp.argsort(x)
        y = xp.cumsum(x[order]) - xp.sort(matrix @ x)
        y[order[:3]] = t
        large = y > 1
        y[large] = y[large] / 3
        return (y.reshape(3, 7).T.ravel() + x,)

    return (uniform(xp, 21),), step


@pytest.mark.parametrize(
    "solver", [kalman, lattice_gas, membrane, power_iteration, multigrid, navier_stokes, sweep, algorithms]
)
def test_a_fused_step_matches_the_plain_one(solver):
    def solve(xp, wrap):
        state, step = solver(xp)
        step = wrap(step)
        for t in range(5):
            state = step(*state, t)
        return state

    with counting() as growth:
        fused = solve(granum, granum.fuse)
    assert growth["unfused_calls"] == 0
    for actual, expected in zip(fused, solve(numpy, lambda step: step), strict=True):
        assert type(actual) is granum.ndarray
        numpy.testing.assert_allclose(actual.to_numpy(), expected, rtol=1e-11, atol=1e-12)


@pk.workunit
def doubled(i: int, x: pk.View1D[pk.double]):
    x[i] *= 2.0


def test_a_workunit_is_replayed_in_its_place():
    @granum.fuse
    def step(x):
        x += 1
        pk.parallel_for(len(x), doubled, x=x)
        return x + 1

    x = grid(granum, 11)
    results = [step(x), step(x)]
    assert_same(results, [2 * scrambled(11) + 3, 4 * scrambled(11) + 7])


def test_integers_keep_the_arithmetic_of_python():
    small, one = granum.arange(0, 250, 50, dtype="uint8"), granum.ones(3)
    for function, array, numbers in [
        (lambda a, k: a < k, small, (100, 256, -1, 7)),
        (lambda a, k: granum.clip(a, 0, k), small, (100, 256)),
        (lambda a, k: a / k**3, one, (2, 3_000_000)),
        (lambda a, k: a * ((k > 0) + (k > -1)), one, (1, 0, -1)),
        (lambda a, k: a + k // 3 + k % 3, one, (7, -7)),
    ]:
        fused = granum.fuse(function)
        for k in numbers:
            assert_same(fused(array, k), function(array, k).to_numpy())
    with pytest.raises(OverflowError):
        added = granum.fuse(lambda a, k: a + k)
        added(small, 1)
        added(small, 256)


def test_changes_to_containers_are_made_on_each_call():
    @granum.fuse
    def step(state, fields):
        state["u"] = state["u"] + 1
        state["t"] += 0.5
        fields.reverse()

    state, fields = {"u": granum.zeros(3), "t": 0.0}, [granum.zeros(3), granum.ones(3)]
    for _ in range(3):
        step(state, fields)
    assert_same([state, fields], [{"u": numpy.full(3, 3.0), "t": 1.5}, [numpy.ones(3), numpy.zeros(3)]])


def test_captured_values_are_never_stale():
    weights, options = numpy.ones(3), {"shift": 0}
    scaled = granum.fuse(lambda a: a * weights + options["shift"])
    results = [scaled(granum.ones(3))]
    weights.fill(5)
    results.append(scaled(granum.ones(3)))
    options["shift"] = 2
    results.append(scaled(granum.ones(3)))
    assert_same(results, [numpy.full(3, value) for value in (1.0, 5.0, 7.0)])


def test_arguments_that_share_memory():
    def program(xp, wrap):
        @wrap
        def both(a, b):
            a += 1
            b *= 2

        x, y = grid(xp, 6, 7), grid(xp, 42)
        for pair in [(x, y), (x, x.ravel()), (y.reshape(6, 7), y), (x, y), (x[1:], x[:-1]), (x.T, x)]:
            both(*pair)
        return x, y

    assert_same(program(granum, granum.fuse), program(numpy, lambda function: function))
