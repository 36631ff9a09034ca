"""After a seed, the older interface gives NumPy's numbers and leaves NumPy's state, in one call or in many slabs."""

import pickle

import numpy
import pytest
from folders import folder  # noqa: F401

import granum
from granum.runtime.algorithms import storage
from support import assert_same, check, check_error, counting, grid

LAWS = [
    ("random_sample",), ("uniform", -1, 3), ("standard_normal",), ("normal", 3, 2), ("lognormal", 0.5, 0.7),
    ("standard_exponential",), ("exponential", 3), ("standard_gamma", 0.2), ("gamma", 4, 2), ("beta", 2, 5),
    ("chisquare", 3), ("f", 4, 9), ("standard_t", 3), ("standard_cauchy",), ("laplace", 1, 2), ("logistic", 1, 2),
    ("gumbel", 1, 2), ("rayleigh", 2), ("weibull", 1.5), ("pareto", 3), ("power", 3), ("triangular", -1, 0, 4),
    ("geometric", 0.2), ("poisson", 30), ("binomial", 900, 0.8), ("negative_binomial", 4, 0.3), ("randint", -3, 9),
    ("randint", 0, 2**40), ("hypergeometric", 9, 20, 12), ("logseries", 0.6), ("noncentral_chisquare", 3, 2),
    ("noncentral_f", 3, 9, 2), ("vonmises", 1, 4), ("wald", 2, 3), ("zipf", 2.5), ("tomaxint",),
    ("random_integers", 2, 5), ("multinomial", 20, [0.2, 0.5, 0.3]), ("dirichlet", [0.5, 3]),
]  # fmt: skip


@pytest.fixture(autouse=True)
def unseeded_afterwards():
    yield
    granum.random.seed()


@pytest.fixture(params=[False, True], ids=["one call", "slabs"])
def slabs(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(storage, "SLAB_BYTES", 8 * 11)


def with_next(state, results):
    """The next numbers show the state."""
    return results, state.randn(), state.rand()


@pytest.mark.parametrize("size", [None, (), 0, 37, (5, 13), (7, 2, 3)])
def test_distributions(slabs, size):
    def program(xp):
        state = xp.random.RandomState(7)
        return with_next(state, [getattr(state, name)(*parameters, size=size) for name, *parameters in LAWS])

    check(program)


def test_parameters_that_are_arrays(slabs):
    def program(xp):
        state, wide, tall = xp.random.RandomState([1, 2]), grid(xp, 5, 13), grid(xp, 5, 1, dtype="int64")
        results = [state.normal(wide, [2.0]), state.poisson(tall, (2, 5, 13)), state.randint(tall, 100, (5, 13))]
        results += [state.binomial(tall, numpy.linspace(0, 1, 13)), state.randint(tall, 100, (5, 13), "int8")]
        return with_next(state, results)

    check(program)
    check(lambda xp: xp.random.RandomState(1).multivariate_normal([30, 50], [[2, -1], [-1, 1]], (9, 4)), ulps=4)


def test_narrow_integers(slabs):
    bounds = {
        "?": (0, 2),
        "i1": (-128, 128),
        "u1": (3, 20),
        "i2": (-9, 700),
        "u2": (5, 6),
        "i4": (0, 9),
        "u8": (0, 2**64),
    }

    def program(xp):
        state = xp.random.RandomState(3)
        return with_next(state, [state.randint(*ends, (7, 13), dtype) for dtype, ends in bounds.items()])

    check(program)


@pytest.mark.parametrize("count", [0, 1, 12, 301])
def test_permutations(slabs, count):
    def program(xp):
        state, rows, names = xp.random.RandomState(count), grid(xp, count, 3), list("abcdef")
        state.shuffle(rows)
        state.shuffle(names)
        return with_next(state, [rows, names, state.permutation(count), state.permutation(rows[:, 0])])

    check(program)


def test_choice(slabs):
    chances = numpy.arange(40.0) ** 4 / (numpy.arange(40.0) ** 4).sum()

    def program(xp):
        state, values = xp.random.RandomState(5), grid(xp, 40)
        results = [state.choice(40, (3, 9)), state.choice(values, 30, False), state.choice(["a", "b"], 3).tolist()]
        results += [state.choice(values, (3, 9), p=xp.asarray(chances)), state.choice(40, 25, False, chances)]
        results += [state.choice(40), state.choice(values, p=chances), state.choice([4, 5]), state.choice(10**12, 3)]
        return with_next(state, [*results, state.bytes(5)])

    check(program)


@pytest.mark.parametrize(
    "call",
    [
        lambda state: state.normal(0, [1.0] * 30 + [-1.0]),
        lambda state: state.normal([0, 1], 1, 30),
        lambda state: state.rand(-1),
        lambda state: state.randint(300, size=30, dtype="u1"),
        lambda state: state.randint(3, 3, 30),
        lambda state: state.choice(30, 40, False),
        lambda state: state.choice([[1, 2]], 3),
        lambda state: state.choice(30, 20, p=[0.5] * 30),
        lambda state: state.permutation(2.5),
        lambda state: state.seed(-1),
        lambda state: state.set_state(("other", [1], 0)),
    ],
)
def test_errors_leave_the_state(slabs, call):
    states = {xp: xp.random.RandomState(0) for xp in (numpy, granum)}
    check_error(lambda xp: call(states[xp]))
    assert states[granum].rand() == numpy.random.RandomState(0).rand()


def test_the_global_state_is_numpys():
    stats, pandas = pytest.importorskip("scipy.stats"), pytest.importorskip("pandas")

    def program(xp):
        xp.random.seed(11)
        results = [xp.random.randn(3), float(stats.norm.rvs()), pandas.Series(range(9)).sample(3).tolist()]
        saved = xp.random.get_state()
        results += [xp.random.rand(5, 7), saved[0], saved[1].tolist(), saved[2:]]
        xp.random.seed()
        xp.random.set_state(saved)
        results += [float(stats.norm.rvs()), xp.random.randint(9, size=20)]
        numpy.random.seed(12)  # as another library would
        return results, xp.random.permutation(20)

    check(program)


def test_without_a_seed_and_from_pcg64_the_draws_are_parallel():
    granum.random.seed(1)
    granum.random.seed()
    twin = numpy.random.PCG64(0)
    twin.state = granum.random.get_state()
    assert_same(granum.random.rand(37), numpy.random.Generator(twin).random(37))
    granum.random.seed(1)
    granum.random.set_state(granum.random.PCG64(6).state)
    for state in (granum.random, granum.random.RandomState(granum.random.PCG64(6))):
        assert_same(state.rand(37), numpy.random.default_rng(6).random(37))
    assert (granum.random.vonmises(0, 1, 37) != granum.random.vonmises(0, 1, 37)).all()


def test_stored_states_go_on(folder):  # noqa: F811
    state, twin = granum.random.RandomState(4), numpy.random.RandomState(4)
    assert state.randn() == twin.randn()  # which leaves a second normal number in the state
    granum.checkpoint.save(folder / "run", {"state": state})
    wanted = twin.randn(21)
    for restored in (granum.checkpoint.load(folder / "run")["state"], pickle.loads(pickle.dumps(state))):
        assert_same(restored.randn(21), wanted)


@pytest.mark.ranks(2, 3, 4)
def test_a_rank_gathers_nothing(configure, monkeypatch):
    configure(shard_min=16)
    monkeypatch.setattr(storage, "SLAB_BYTES", 8 * 100)
    with counting() as growth:
        held = granum.random.RandomState(0).randn(3000), granum.random.RandomState(0).permutation(3000)
    assert growth["bytes_gathered"] < 100 and not any(granum.layout(array).replicated for array in held)
