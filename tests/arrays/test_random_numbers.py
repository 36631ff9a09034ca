import copy
import itertools
import json
import math
import pickle
import pickletools

import numpy
import pytest
from compositions import few_compiles  # noqa: F401
from mpi4py import MPI

import granum
from granum.comms.geometry.layouts import on_grid
from granum.random import _stream
from granum.runtime.context import context
from support import assert_same, check, check_error, counting, grid

SAMPLES = 40_000


def successive_draws(xp):
    rng, draws = xp.random.default_rng(5), []
    for size in [1, 2, 7, (5, 9), (3, 1, 7), (5, 5, 5), (0, 3), None, (), 9001, (67, 131), 1]:
        draws += [rng.random(size, "f4"), rng.random(size), rng.bit_generator.state]
    return draws


def test_random_is_numpys_over_successive_calls():
    check(successive_draws)


def test_random_is_numpys_with_interleaved_lanes_as_on_a_gpu(monkeypatch):
    monkeypatch.setitem(_stream._LANES_AND_RUN, "cpu", (32, 3))
    check(successive_draws)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_box_that_is_cut_along_five_axes(dtype):
    shape, bits = (4, 5, 4, 5, 7), numpy.random.PCG64(3)
    box = on_grid(shape, (2,) * 5).boxes[21]
    base = _stream.allocate(shape, numpy.dtype(dtype), _stream.REPLICATED)
    _stream._fill(base, box, bits.state, 0)
    expected = numpy.random.Generator(bits).random(shape, dtype)[numpy.ix_(*box)].ravel()
    assert_same(context().space.to_host(base.shard()).ravel()[: expected.size], expected, on_host=True)


def test_a_shard_far_along_the_stream():
    start, bits = 0x1234_5678_9ABC_DEF1, numpy.random.PCG64(3)
    base = _stream.allocate((9,), numpy.dtype("f8"), _stream.REPLICATED)
    _stream._fill(base, (range(9),), bits.state, start)
    assert_same(
        context().space.to_host(base.shard()), numpy.random.Generator(bits.advance(start)).random(9), on_host=True
    )


def test_uniform_is_numpys():
    def program(xp):
        rng, out = xp.random.default_rng([1, 2]), xp.zeros((3, 4))
        rng.random(out=out)
        low = grid(xp, 7) / 3
        return out, rng.uniform(-0.1, 2.7, 23), rng.uniform(low, 50, (3, 7)), rng.uniform(1, 3), rng.uniform(-low, low)

    check(program)


@pytest.mark.ranks(3)
def test_draws_send_nothing():
    rng = granum.random.default_rng(0)
    with counting() as growth:
        held = rng.normal(size=50_000), rng.integers(9, size=50_000), rng.permutation(50_000)
    assert growth["messages"] == 0 and len(held) == 3


@pytest.mark.ranks(2, 4)
def test_any_sharding_gives_the_same_bits(configure):
    def draws():
        rng, size = granum.random.default_rng(8), (13, 11)
        return [a.to_numpy() for a in (rng.normal(size=size), rng.integers(9, size=size), rng.permutation(143))]

    configure(shard_min=0)
    sharded = draws()
    configure(shard_min=10**9)
    assert_same(sharded, draws(), on_host=True)


def test_unseeded_ranks_agree_and_runs_differ():
    random = granum.random
    random.seed()
    makers = random.default_rng, random.RandomState, lambda: random.Generator(random.PCG64())
    firsts = [make().random() for make in makers] + [random.rand(), random.default_rng(random.SeedSequence()).random()]
    assert MPI.COMM_WORLD.allgather(firsts) == [firsts] * MPI.COMM_WORLD.size
    assert len(set(firsts)) == len(firsts)


def test_states_survive_json_and_copies():
    rng = granum.random.default_rng(1)
    rng.random(3, "f4")
    granum.random.seed()
    saved, twin = json.dumps([rng.bit_generator.state, granum.random.get_state()]), copy.deepcopy(rng)
    first = rng.random(5, "f4").to_numpy(), granum.random.rand(2, 3).to_numpy()
    rng.bit_generator.state, shared = json.loads(saved)
    granum.random.set_state(shared)
    assert_same((rng.random(5, "f4"), granum.random.rand(2, 3)), first)
    assert_same(twin.random(5, "f4"), first[0])
    check(lambda xp: [child.random(3) for child in xp.random.default_rng(2).spawn(2)])


def assert_alike(sample, reference, label=""):
    """Kolmogorov and Smirnov's test of two samples, which a true pair fails once in a hundred thousand."""
    sample, reference = numpy.sort(numpy.asarray(sample), None), numpy.sort(reference, None)
    assert sample.dtype == reference.dtype, label
    both = numpy.concatenate([sample, reference])
    below = [numpy.searchsorted(values, both, "right") / values.size for values in (sample, reference)]
    assert abs(below[0] - below[1]).max() < 2.47 * math.sqrt(1 / sample.size + 1 / reference.size), label


LAWS = [
    ("standard_normal",), ("normal", 3, 2), ("lognormal", 0.5, 0.7), ("standard_exponential",), ("exponential", 3),
    ("standard_gamma", 0.2), ("gamma", 1, 2), ("gamma", 40, 0.5), ("beta", 2, 5), ("beta", 0.1, 0.2), ("chisquare", 3),
    ("f", 4, 9), ("standard_t", 3), ("standard_cauchy",), ("laplace", 1, 2), ("logistic", 1, 2), ("gumbel", 1, 2),
    ("rayleigh", 2), ("weibull", 1.5), ("weibull", 0), ("pareto", 3), ("power", 3), ("triangular", -1, 0, 4),
    ("geometric", 0.2), ("geometric", 1), ("poisson", 0), ("poisson", 3), ("poisson", 10), ("poisson", 1e6),
    ("binomial", 1, 0.3), ("binomial", 20, 0.5), ("binomial", 900, 0.8), ("binomial", 7, 1), ("binomial", 10**9, 2e-9),
    ("negative_binomial", 4, 0.3), ("integers", -3, 9), ("integers", -(2**63), 2**62), ("gamma", 0, 1),
]  # fmt: skip


@pytest.mark.ranks(1)
def test_distributions_are_numpys():
    ours, theirs = granum.random.default_rng(1), numpy.random.default_rng(2)
    for group in (LAWS[first : first + 5] for first in range(0, len(LAWS), 5)):
        samples = [getattr(ours, name)(*parameters, size=SAMPLES) for name, *parameters in group]
        for sample, (name, *parameters) in zip(samples, group):
            assert_alike(sample, getattr(theirs, name)(*parameters, size=2 * SAMPLES), (name, parameters))


@pytest.mark.ranks(1)
def test_normal_numbers_have_their_moments_and_tails_and_are_independent():
    count = 2_000_000
    x = granum.random.default_rng(3).standard_normal(count).to_numpy()
    statistics = [(x, 0, 1), (x * x, 1, 2), (x**4, 3, 96), (x[1:] * x[:-1], 0, 1), (abs(x) > 4, 6.334e-5, 6.334e-5)]
    for values, mean, variance in statistics:
        assert abs(values.mean() - mean) < 4.5 * math.sqrt(variance / count)


@pytest.mark.ranks(3)
def test_parameters_that_are_arrays():
    ours, theirs = granum.random.default_rng(1), numpy.random.default_rng(2)
    laws = [("normal", [0, 9], [1, 3]), ("integers", [0, 9], [5, 11]), ("integers", -2, [5, 11]), ("poisson", [1, 50])]
    samples = [getattr(ours, name)(*parameters, size=(SAMPLES, 2)) for name, *parameters in laws]
    samples.append(ours.dirichlet([0.5, 3], SAMPLES))
    references = [getattr(theirs, name)(*parameters, size=(SAMPLES, 2)) for name, *parameters in laws]
    for sample, reference in zip(samples, [*references, theirs.dirichlet([0.5, 3], SAMPLES)]):
        for column in range(2):
            assert_alike(sample[:, column], reference[:, column])


@pytest.mark.ranks(1, 3)
def test_multinomial():
    ours, chances = granum.random.default_rng(1), [0.1, 0, 0.45, 0.2, 0.1]  # the last takes what is left
    sample, reference = (rng.multinomial(30, chances, SAMPLES) for rng in (ours, numpy.random.default_rng(2)))
    assert_same(sample.sum(1), numpy.full(SAMPLES, 30))
    assert not sample[:, 1].any()
    for column in (0, 2, 3, 4):
        assert_alike(sample[:, column], reference[:, column])
    assert_same(ours.multinomial([0, 4], [1, 0], (3, 2)), numpy.tile([[0, 0], [4, 0]], (3, 1, 1)))
    assert_same(granum.random.multinomial(7, [1.0]), numpy.array([7]))
    for trials, bad in [(-1, [1.0]), (3, [0.7, 0.7, 0.1]), (3, [-0.5, 1]), (3, [])]:
        with pytest.raises(ValueError):
            ours.multinomial(trials, bad)


@pytest.mark.ranks(3)
def test_integers_reach_both_ends_of_their_dtype():
    rng = granum.random.default_rng(0)
    small, truths = rng.integers(-128, 127, 9000, "i1", endpoint=True), rng.integers(2, size=9000, dtype=bool)
    assert_alike(
        rng.integers(2**64, size=9000, dtype="u8"), numpy.random.default_rng(1).integers(2**64, size=9000, dtype="u8")
    )
    assert_same(granum.unique(small), numpy.arange(-128, 128).astype("i1"))
    assert_same(granum.unique(truths), numpy.array([False, True]))


@pytest.mark.ranks(1)
def test_a_range_that_does_not_divide_the_words_has_no_bias():
    # Without rejection, multiples of 3 would get half of the draws.
    values = granum.random.default_rng(0).integers(3 * 2**62, size=9000, dtype="u8").to_numpy()
    assert abs((values % 3 == 0).mean() - 1 / 3) < 0.025


@pytest.mark.ranks(1)
def test_permutations_are_even_handed():
    rng = granum.random.default_rng(0)
    seen = [tuple(rng.permutation(4).tolist()) for _ in range(2400)]
    counts = numpy.array([seen.count(order) for order in itertools.permutations(range(4))])
    assert counts.sum() == 2400 and ((counts - 100) ** 2 / 100).sum() < 60
    long = rng.permutation(200_000).to_numpy()
    assert_same(numpy.sort(long), numpy.arange(200_000), on_host=True)
    assert_alike(numpy.diff(long), numpy.diff(numpy.random.default_rng(1).permutation(200_000)))
    assert abs(numpy.corrcoef(long, numpy.arange(200_000))[0, 1]) < 0.01


@pytest.mark.ranks(1, 3)
def test_shapes_and_types_of_results():
    def described(xp):
        random, rng = xp.random, xp.random.default_rng(0)
        arrays = random.randn(2, 3), random.randint(5, size=4), random.uniform(3, 1, 4), rng.standard_normal(4, "f4")
        numbers = random.rand(), random.randn(), random.randint(5), rng.integers(5), rng.poisson(), rng.choice(3)
        return [(a.shape, a.dtype) for a in (*arrays, rng.normal(size=()), rng.normal(size=0))], list(
            map(type, numbers)
        )

    assert described(granum) == described(numpy)


@pytest.mark.ranks(3)
@pytest.mark.parametrize(
    "call",
    [
        lambda rng: rng.random(-1),
        lambda rng: rng.random(3, "i4"),
        lambda rng: rng.uniform(1, 0, 3),
        lambda rng: rng.uniform(0, math.inf, 3),
        lambda rng: rng.normal(0, -1, 3),
        lambda rng: rng.normal(0, [1, -1, 1]),
        lambda rng: rng.normal([0, 1], 1, 3),
        lambda rng: rng.poisson(math.nan, 3),
        lambda rng: rng.binomial(3, 1.5, 3),
        lambda rng: rng.triangular([0, 2], [1, 1], 5),
        lambda rng: rng.integers(3, 3, 2),
        lambda rng: rng.integers([0, 5], [9, 5]),
        lambda rng: rng.integers(300, size=2, dtype="u1"),
        lambda rng: rng.integers(3, size=2, dtype="f8"),
        lambda rng: rng.choice(0, 2),
        lambda rng: rng.choice(3, 4, replace=False),
        lambda rng: rng.choice(3, 4, p=[0.5, 0.6, 0.1]),
        lambda rng: rng.choice(3, 4, p=[0.5, 0.6, -0.1]),
        lambda rng: rng.choice(3, 3, False, p=[0.5, 0.5, 0]),
        lambda rng: rng.permutation(2.5),
    ],
)
def test_errors(call):
    check_error(lambda xp: call(xp.random.default_rng(0)))


@pytest.mark.ranks(1, 3)
def test_choice():
    ours, theirs = granum.random.default_rng(0), numpy.random.default_rng(1)
    values, p = numpy.array([4.0, 7, 9, 11, 12]), [0, 0.5, 0.1, 0.4, 0]
    for options in ({}, {"p": p}):
        assert_alike(ours.choice(values, (99, 101), **options), theirs.choice(values, 9999, **options))
    assert set(ours.choice(5, 9999, p=p).tolist()) == set(ours.choice(5, 3, False, p).tolist()) == {1, 2, 3}
    rising = numpy.arange(4000) / numpy.arange(4000).sum()
    for arguments in ((10**12, 3000, False), (4000, 3000, False), (4000, 3000, False, rising)):
        sample = ours.choice(*arguments).to_numpy()
        assert numpy.unique(sample).size == 3000
        assert_alike(sample[:1000], theirs.choice(*arguments)[:1000])
    assert ours.choice(grid(granum, 3, 4), (2, 5), axis=1).shape == (3, 2, 5)
    assert float(ours.choice(granum.asarray(values))) in values
    assert ours.choice(["heads", "tails"], 3).dtype.kind == "U"


@pytest.mark.ranks(1, 3)
def test_shuffles_keep_rows_together():
    rng, rows = granum.random.default_rng(0), numpy.arange(120.0).reshape(40, 3)
    in_place, names = granum.asarray(rows), list("abcdefghijkl")
    rng.shuffle(in_place)
    rng.shuffle(names)
    for shuffled in (in_place.to_numpy(), rng.permutation(rows).to_numpy(), rng.permutation(rows.T, 1).to_numpy().T):
        assert (shuffled != rows).any()
        assert_same(shuffled[shuffled[:, 0].argsort()], rows, on_host=True)
    each_column = rng.permuted(rows, axis=0).to_numpy()
    assert (each_column[:, 1] - each_column[:, 0] != 1).any()
    assert_same(numpy.sort(each_column, 0), rows, on_host=True)
    assert_same(numpy.sort(rng.permuted(rows).to_numpy(), None), rows.ravel(), on_host=True)
    assert names != sorted(names) == list("abcdefghijkl")


@pytest.mark.ranks(3)
def test_multivariate_normal():
    covariance = [[2, -1], [-1, 1]]
    sample = granum.random.default_rng(0).multivariate_normal([3, 5], covariance, SAMPLES).to_numpy()
    numpy.testing.assert_allclose([sample.mean(0), *numpy.cov(sample.T)], [[3, 5], *covariance], atol=0.06)


def test_pickles_name_public_paths():
    random = granum.random
    things = [random.default_rng(random.PCG64(random.SeedSequence(5))), random.RandomState(6), random.rand]
    things[0].random(3, "f4"), things[1].rand(3)
    stored = pickle.dumps(things)
    assert {word for _, word, _ in pickletools.genops(stored) if str(word).startswith("granum")} == {"granum.random"}
    with counting() as growth:
        rng, legacy, rand = pickle.loads(stored)
    assert rand is random.rand and growth["messages"] == 0
    assert_same(rng.random(5, "f4"), things[0].random(5, "f4").to_numpy())
    assert rng.spawn(1)[0].normal() == things[0].spawn(1)[0].normal()
    assert legacy.randn() == things[1].randn()


@pytest.mark.parametrize("path", ["_generator\nGenerator", "_legacy\nRandomState"])
def test_pickles_of_the_first_release_load(path):
    """They name private modules, and hold the object's attributes."""
    bits = numpy.random.PCG64(5)
    attributes = pickle.dumps({"_bits": bits, "_numpy": numpy.random.Generator(bits)}, 0)[:-1]
    rng = pickle.loads(
        f"ccopyreg\n_reconstructor\n(cgranum.random.{path}\ncbuiltins\nobject\nNtR".encode() + attributes + b"b."
    )
    assert [rng.random(), *rng.random(3).tolist()] == numpy.random.default_rng(5).random(4).tolist()
