"""The functions that take gradients: their conventions, their refusals, their memory, and seeded programs."""

import math
import os
import pickle
import threading
from collections import namedtuple

import numpy
import pytest
from differentiable import Program, check
from numpy.testing import assert_allclose, assert_array_equal

import granum as np
from granum._autodiff import keeping
from granum.runtime.context import context
from granum.runtime.plan.formulas import Formula

X = numpy.linspace(0.5, 2, 30).reshape(6, 5)
SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:3").split(":")))
one_rank = pytest.mark.ranks(1)


@pytest.fixture(autouse=True)
def sharded(configure, monkeypatch):
    monkeypatch.setattr(Formula, "prefers_kernel", lambda *_: False)  # each program would compile dozens
    configure(shard_min=0 if np.comm.size % 2 else 16, jit="auto")


@pytest.mark.parametrize("seed", SEEDS)
def test_seeded_programs(seed, monkeypatch):
    if seed % 2:  # some values then stay among the checkpoints, as the readings of probes do
        monkeypatch.setattr(keeping, "SLIGHT_VALUE", 1)
        monkeypatch.setattr(keeping, "SLIGHT_SHARE", 1)
    program = Program(seed if "FUZZ_SEEDS" in os.environ else seed + 10 * np.comm.size)
    print(program.text)
    gradients = check(program.function, *program.values)
    frugal = np.grad(lambda *values: program.function(np, *values), (0, 1, 2), memory=4000)(*program.values)
    for one, other in zip(gradients, frugal):
        assert_allclose(one, other, 1e-11, 1e-13)  # NumPy, which stands in for small kernels, rounds by the strides


def wave(np, speed, steps):
    old, u, total = np.zeros_like(speed), np.zeros_like(speed), 0.0
    for t in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
        old[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + speed[1:-1, 1:-1] ** 2 * around
        old[9, 9] += math.sin(t / 3)
        old, u = u, old
        total += ((u[2, ::8] - 0.01) ** 2).sum()
    return total


@pytest.mark.ranks(1, 4)
@pytest.mark.backend("openmp")
def test_a_long_loop_fits_and_keeps_its_bits(monkeypatch):
    speed, calls, peaks = np.full((96, 96), 0.5), [], []
    steps, share = 90 if np.comm.size == 1 else 40, speed.nbytes // np.comm.size

    def measured(memory):
        from granum.kernels.monitor import counters

        np.sync()
        monkeypatch.setattr(counters, "peak_bytes", before := context().space.pool.in_use)
        gathered = counters.bytes_gathered
        gradient = np.grad(lambda speed: calls.append(0) or wave(np, speed, steps), memory=memory)(speed)
        assert counters.bytes_gathered == gathered
        peaks.append((counters.peak_bytes - before) / share)
        return gradient.to_numpy()

    assert_array_equal(measured(1 << 30), measured(12 * share))
    assert len(calls) == 2
    assert steps <= peaks[0] < steps + 30  # one grid a step
    assert peaks[1] < 32


@pytest.mark.ranks(1, 2)
def test_the_wave():
    check(lambda np, speed: wave(np, speed, 20), 0.3 + 0.1 * numpy.random.default_rng(0).random((17, 19)))


@one_rank
def test_a_linear_loop_keeps_nothing_and_its_adjoint_is_one_pass_more(monkeypatch):
    from granum.kernels.monitor import counters

    def heat(u):
        v = u.copy()
        for _ in range(100):
            v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
            u, v = v, u
        return u.sum()

    start = np.ones((64, 64))
    np.sync()
    monkeypatch.setattr(counters, "peak_bytes", before := context().space.pool.in_use)
    np.grad(heat)(start)
    assert counters.peak_bytes - before < 16 * start.nbytes


@one_rank
def test_conventions():
    Pair = namedtuple("Pair", "left right")

    def function(scale, tree, power=2):
        total = scale * (tree["x"] ** power).sum() + tree["more"][0].left * tree["more"][1]
        return total, {"total": total, "note": "text"}

    tree = {"x": X.astype("f4").T, "more": [Pair(3.0, None), numpy.float32(2)]}
    (value, aux), (by_scale, by_tree) = np.value_and_grad(function, (0, 1), has_aux=True)(0.5, tree, power=3)
    assert isinstance(value, float) and aux == {"total": value, "note": "text"}
    assert_allclose(by_scale, (X**3).sum(), 1e-6)
    assert by_tree["more"] == [Pair(2.0, None), 3.0] and by_tree["more"][1].dtype == "f4"
    assert by_tree["x"].dtype == "f4" and by_tree["x"].flags.f_contiguous
    assert_allclose(by_tree["x"], 1.5 * X.T**2, 1e-6)
    assert np.grad(function, -2, has_aux=True)(0.5, tree)[1]["note"] == "text"
    assert np.grad(lambda z: (z * z).real)(1 + 2j) == 2 + 4j  # as in JAX, this is not conjugated
    assert_array_equal(np.grad(lambda x: 1.0)(X), 0 * X)
    assert np.grad(lambda x: x.sum())(numpy.zeros((0, 3))).shape == (0, 3)


def test_the_function_gets_a_copy_and_constants_may_change():
    x, factor = np.array(X), np.array(X)

    def function(own):
        own *= factor
        factor[...] = 7
        return (own * x).sum()

    assert_allclose(np.grad(function)(x), X * X)
    assert_array_equal(x, X)


@pytest.mark.ranks(1, 3)
def test_a_selection_from_before_the_function():
    values = numpy.cos(numpy.arange(40_000.0))
    source = np.array(values)
    selection = source[source > 0]

    def function(scale):
        scaled = selection * scale
        assert str(scaled)  # which needs its elements side by side
        return scaled[::2].sum()

    assert_allclose(np.grad(function)(2.0), values[values > 0][::2].sum())


@pytest.mark.backend("openmp")
def test_constants_that_change_unseen():
    shared, later = np.array(X), np.array(X)
    shard = shared.local

    def function(x):
        total = (x * shared).sum() + (x * later).sum()
        shard[...] = 1
        later.local[...] = 2
        return total + (x * shared).sum() + (x * later).sum()

    assert_allclose(np.grad(function)(X), 2 * X + 3)


def test_one_rank_alone_may_use_a_scalar(capsys):
    def function(x):
        total = 0.0
        for _ in range(20):
            total = total + (x * x).sum()
            x = x * 1.0
            if np.comm.rank == 0:
                print(f"{np.sqrt(total * 2):.3f}", total, total > 3, int(total))
        print(x, repr(x[0, 0]), bool(x[0, 0, ...]))
        return total

    assert_allclose(np.grad(function)(X), 40 * X)


@pytest.mark.ranks(1, 2)
def test_vjp():
    factor = np.array(X)
    (y, s), pull, aux = np.vjp(lambda x, s: ((np.exp(x * factor), s * s), "aux"), X, 3.0, has_aux=True)
    assert (s, aux) == (9, "aux")
    y[...] = 0
    for scale in (1, 2):
        by_x, by_s = pull((scale * X, 1.0))
        assert_allclose(by_x, scale * X * X * numpy.exp(X * X))
        assert by_s == 6
    with pytest.raises(ValueError, match="shape"):
        pull((X.T, 1.0))
    factor += 1
    with pytest.raises(np.GradientError, match="has been changed"):
        pull((X, 1.0))


@pytest.mark.ranks(1, 3)
def test_custom_vjp_and_stop_gradient():
    @np.custom_vjp
    def on_host(x, scale, count=2):
        return {"y": np.asarray(float(scale) * numpy.sin(x.to_numpy())), "count": count}

    def backward(kept, cotangent):
        x, scale = kept
        return cotangent["y"] * scale * np.cos(x), (cotangent["y"] * np.sin(x)).sum(), None

    on_host.defvjp(lambda x, scale, count: (on_host(x, scale, count), (x, scale)), backward)

    def function(x, scale):
        y = on_host(x, scale=scale)["y"]
        x[...] = 0
        y *= np.stop_gradient(y).to_numpy() + float(np.stop_gradient(scale))
        return y.sum()

    by_x, by_scale = np.grad(function, (0, 1))(X, 2.0)
    assert_allclose(by_x, (2 * numpy.sin(X) + 2) * 2 * numpy.cos(X))
    assert_allclose(by_scale, ((2 * numpy.sin(X) + 2) * numpy.sin(X)).sum())
    clipped = np.custom_vjp(lambda most, x: x, nondiff_argnums=(0,))
    clipped.defvjp(lambda most, x: (x, None), lambda most, _, g: (np.minimum(g, most),))
    assert np.grad(lambda s: 5 * clipped(3, s))(1.0) == 3


@one_rank
def test_fused_functions_and_random_draws():
    step = np.fuse(lambda u, rate: u + rate * np.sin(u))
    step(np.array(X), 0.5), step(np.array(X), 0.5)
    assert_allclose(np.grad(lambda x: step(x, 0.5).sum())(X), 1 + 0.5 * numpy.cos(X))
    fused = np.fuse(np.grad(lambda x: (x * x).sum()))
    for scale in (1, 2):
        assert_allclose(fused(np.array(scale * X)), 2 * scale * X)
    noise = np.random.default_rng(1).normal(size=X.shape)
    assert_array_equal(np.grad(lambda x: (x * np.random.default_rng(1).normal(size=X.shape)).sum())(X), noise)


@one_rank
def test_a_loop_that_fuse_would_compile_runs_on_the_tape():
    @np.fuse
    def recurrence(x, rate):
        for i in range(1, len(x)):
            x[i] += rate * x[i - 1]
        return x[-1]

    count = 300
    for _ in range(2):
        recurrence(np.ones(100 * count), 0.5)
    assert_allclose(np.grad(recurrence)(numpy.ones(count), 0.99), 0.99 ** numpy.arange(count)[::-1])


@np.pk.workunit
def doubling(i, x):
    x[i] *= 2


@np.pk.workunit
def filling(i, x, value):
    x[i] = value


def in_a_thread(function):
    failures = []

    def run():
        try:
            function()
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    raise failures[0]


def through_a_closure(x):
    function = np.custom_vjp(lambda y: y * x)
    function.defvjp(lambda y: (y * x, None), lambda _, g: (g,))
    return function(x)


def into_shared_memory(x):
    shared = np.zeros(x.shape)
    assert shared.local is not None
    shared[...] = x


LEAKS = {
    "float": lambda x: float(x.sum()),
    "math": lambda x: math.sin(x[0, 0]),
    "item": lambda x: x[0, 0].item(),
    "tolist": lambda x: x.tolist(),
    "local": lambda x: x.local,
    "numpy": lambda x: numpy.asarray(x),
    "into numpy": lambda x: numpy.zeros(3).__setitem__(0, x.mean()),
    "numpy in place": lambda x: numpy.zeros(x.shape).__iadd__(x),
    "pickle": lambda x: pickle.dumps(x),
    "bits": lambda x: x.view("i8") + 1,
    "no rule": lambda x: np.maximum.accumulate(x),
    "no rule in place": lambda x: np.multiply.at(x, [0, 0], 2.0),
    "factorization": lambda x: np.linalg.qr(x),
    "workunit": lambda x: np.pk.parallel_for(5, doubling, x=x[0]),
    "workunit's number": lambda x: np.pk.parallel_for(5, filling, x=np.zeros(5), value=x.sum()),
    "closure": through_a_closure,
    "shared memory": into_shared_memory,
}


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("name", LEAKS)
def test_what_would_lose_a_part_raises_on_its_line(name):
    def function(x):
        with pytest.raises(np.GradientError, match="custom_vjp"):
            LEAKS[name](x)
        return (x * x).sum()

    assert_allclose(np.grad(function)(X), 2 * X)


@one_rank
def test_bad_calls():
    as_matrix = np.custom_vjp(lambda x: np.sparse.csr_array(x))
    as_matrix.defvjp(lambda x: (as_matrix(x), None), lambda _, g: (g,))
    for error, text, call in [
        (TypeError, "not int64", lambda: np.grad(lambda x: x * 1.0)(3)),
        (TypeError, "one real number", lambda: np.grad(lambda x: x)(X)),
        (TypeError, "must return arrays", lambda: np.grad(lambda x: "text")(X)),
        (TypeError, "pair", lambda: np.grad(np.sum, has_aux=True)(X)),
        (TypeError, "argnums", lambda: np.grad(np.sum, 1)(X)),
        (TypeError, "not csr_array", lambda: np.grad(lambda x: np.stop_gradient(np.sparse.csr_array(x)).sum())(X)),
        (TypeError, "not csr_array", lambda: np.grad(lambda x: as_matrix(x).sum())(X)),
        (ValueError, "memory", lambda: np.grad(np.sum, memory=0)),
        (np.GradientError, "one at a time", lambda: np.grad(np.grad(np.sin))(1.0)),
        (np.GradientError, "custom_vjp", lambda: np.grad(lambda x: in_a_thread(lambda: x * x))(X)),
    ]:
        with pytest.raises(error, match=text):
            call()
    before = np.stats()["direct"]
    assert np.ones(3).sum() == 3
    assert np.stats()["direct"] > before or np.ones(1).device == "gpu"  # small work goes to NumPy again
