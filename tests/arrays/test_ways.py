"""The way in which large work runs on a CPU does not show in its bits."""

import numpy
import pytest

import granum
from granum.kernels.budgets import translations
from granum.kernels.build.background import Builder
from granum.runtime.context import context
from granum.runtime.plan.formulas import BY_STAND_IN, Formula
from support import assert_same, counting

pytestmark = pytest.mark.backend("openmp")


def normal(*shape, seed=0):
    return granum.asarray(numpy.random.default_rng([seed, *shape]).standard_normal(shape))


@pytest.mark.ranks(1, 3)
def test_reductions_of_every_form(both_ways):
    def program():
        results = []
        for shape in [(37, 41, 67), (700, 130, 4), (4, 5, 5001)]:
            whole = normal(*shape)
            for x in (whole, whole[:, 1:, 1:]):
                results += [numpy.asarray(x.sum(axis)) for axis in (None, 0, 2, (0, 1), (1, 2), (0, 2))]
        return results

    both_ways(program)


@pytest.mark.ranks(1)
def test_short_axes_as_they_grow(both_ways):
    """A launch is resized only if its loops, and so its sums, are those that a new one would get."""

    def work(x):
        return [(x[:, :k].sum(1), x[:, :k].sum(0), x[:, :k] * x[:, -1:]) for k in (2, 4, 5, 9, 31, 33, 3)]

    x = normal(3001, 40)
    both_ways(lambda: [result for results in work(x) for result in results])
    whole_numbers = granum.floor(x * 100)
    assert_same(work(whole_numbers), work(whole_numbers.to_numpy()))


@pytest.mark.ranks(1)
def test_remainders_of_integers_are_exact(both_ways):
    rng, least, most = numpy.random.default_rng(0), -(1 << 63), (1 << 63) - 1
    edges = numpy.array([0, 1, -1, 2, -3, 400, least, least + 1, most, most - 1, 1 << 53, (1 << 53) + 1, 1 << 62])
    values, periods = (rng.integers(least, most, 30_000) >> rng.integers(0, 64, 30_000) for _ in range(2))
    near_multiples = values // (periods | 1) * (periods | 1) + rng.integers(-1, 2, 30_000)
    a = numpy.concatenate([numpy.repeat(edges, edges.size), values, near_multiples])
    b = numpy.concatenate([numpy.tile(edges, edges.size), periods, periods | 1])

    def remainders(x, y):
        return x % y, x % 7, x % -(1 << 40), x.astype("i4") % y.astype("i4"), x.astype("i1") % y.astype("i1")

    def program():
        results = remainders(granum.asarray(a), granum.asarray(b))
        with numpy.errstate(all="ignore"):
            assert_same(results, remainders(a, b))
        return results

    both_ways(program)


@pytest.mark.ranks(1)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_remainders_are_exact(dtype, both_ways):
    rng = numpy.random.default_rng(0)
    edges = numpy.array([0, -0.0, 1, -1, numpy.inf, -numpy.inf, numpy.nan, 0.1, 0.3, 1e30, -3, 1e-40, 5e-324], dtype)
    periods = (rng.standard_normal(20_000) * 10.0 ** rng.integers(-18, 4, 20_000)).astype(dtype)
    multiples = periods * rng.integers(-99, 99, periods.size).astype(dtype)
    a = numpy.concatenate([numpy.repeat(edges, edges.size), multiples, periods[::-1]])
    b = numpy.concatenate([numpy.tile(edges, edges.size), periods, periods])

    def program():
        x, y = granum.asarray(a), granum.asarray(b)
        results = x % y, x // y, granum.fmod(x, y)
        with numpy.errstate(all="ignore"):
            expected = a % b, a // b, numpy.fmod(a, b)
        assert_same(results, expected)
        for ours, theirs in zip(results, expected):
            assert (numpy.signbit(ours.to_numpy()) == numpy.signbit(theirs))[theirs == 0].all()
        return results

    both_ways(program)


@pytest.mark.ranks(1)
def test_a_cached_kernel_is_not_translated(configure, monkeypatch):
    configure(jit="always")
    x = normal(300, 300)
    expected = (x * x - x).to_numpy()
    translations.clear()
    configure(jit="always")
    monkeypatch.setattr("granum.kernels.translate.deferred.translate", lambda *_: pytest.fail("it is translated"))
    assert_same(x * x - x, expected)


@pytest.mark.ranks(1)
def test_reductions_of_every_kind(both_ways):
    def program():
        x = normal(211, 307)
        near_one, zeros, counts = 1 + x / 300, granum.copysign(0, x), (x * 1000).astype("i4")
        arrays = [near_one, near_one.astype("f4"), near_one.astype("f2"), near_one + x * 1e-3j, zeros, counts, x > -4]
        granum.sync()
        return [getattr(array, name)(axis) for axis in (0, 1) for array in arrays for name in ("sum", "prod", "max")]

    both_ways(program)


@pytest.mark.ranks(1, 3)
def test_maps_over_views_of_every_form(both_ways):
    def program():
        a, b, table = normal(150, 150), normal(150, 150, seed=1), normal(50)
        a[1:-1, 1:-1] = granum.exp(b[:-2, 1:-1] * 0.3) + b[1:-1, 2:] * granum.arange(148)
        b[::-1, ::2] += granum.sin(a.T[:, ::2]) * a[:, :1].astype("f4") - 2
        a[...], b[...] = b * 1, a * 1
        taken = table[(abs(a) * 7).astype("i8") % 50] * granum.roll(b, (1, -2), (0, 1))
        return a, b, taken, granum.where(a > b, a + 1.5j, True), granum.erf(a), granum.erfc(a), *granum.frexp(a)

    both_ways(program)


@pytest.mark.parametrize("shape", [(301, 203), (9001, 5), (61, 33, 35), (999, 11, 3)])
def test_a_sum_does_not_depend_on_what_shares_its_kernel(shape, configure, monkeypatch):
    configure(jit="always", shard_min=1000)  # a row that came in a message would cut the points into cells
    monkeypatch.setattr(Formula, "way", lambda *_: BY_STAND_IN)
    monkeypatch.setattr(Formula, "prefers_kernel", lambda *_: False)
    x, row, flipped = normal(*shape), normal(shape[-1]), normal(*shape[::-1]).T
    for axis in (None, 0, -1, (0, 1), (-2, -1)):
        granum.sync()
        alone = numpy.asarray((x * row).sum(axis))
        stored = x * row
        granum.sync()
        assert numpy.asarray(stored.sum(axis)).tobytes() == alone.tobytes()
        neighbours = [x - row, *[flipped + x] * (granum.comm.size == 1)]
        assert numpy.asarray(stored.sum(axis)).tobytes() == alone.tobytes()
        del neighbours


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("shape", [(2100, 5), (1300, 70), (301, 5000)])
def test_a_row_pass_has_the_bits_of_its_steps(shape, configure, monkeypatch):
    a, x, outcomes = normal(*shape), normal(shape[1]), []
    for fewest in (0, 1 << 60):
        configure(jit="always")
        monkeypatch.setattr("granum.kernels.policy.ROW_PASS_POINTS", fewest)
        with counting() as growth:
            outcomes.append((a * granum.tanh((a * x).sum(axis=1))[:, None]).sum(axis=0).to_numpy())
        assert growth["row_passes"] == (fewest == 0) or granum.comm.size > 1
    assert outcomes[0].tobytes() == outcomes[1].tobytes()


@pytest.mark.ranks(1)
def test_a_function_of_a_few_row_sums_keeps_numpys_bits_in_a_loop(configure):
    configure(jit="auto")
    a, x = normal(1500, 1500), normal(1500)
    expected = numpy.tanh((a * x).sum(axis=1).to_numpy() / 50)
    for _ in range(3):
        weights = granum.tanh((a * x).sum(axis=1) / 50)
        assert (a * weights[:, None]).sum(axis=0).to_numpy().any()
        assert_same(weights, expected)
        context().builder.finish()


def test_a_loop_never_waits_for_a_compiler_and_keeps_its_bits(configure, monkeypatch):
    def turn():
        y = granum.tanh(x * 0.75)
        top = y.max()
        return float(top), float((y * y).sum()), bool((granum.tanh(x * 0.75) == top).any())

    configure(jit="auto")
    x = normal(200_003)
    monkeypatch.setattr(Builder, "load", None)
    with counting() as cold:
        first = turn()
    assert cold["interpreted"] > 0 and first[2]
    assert {turn() for _ in range(60)} == {first}
    context().builder.finish()
    turn()
    with counting() as warm:
        assert turn() == first
    assert warm["interpreted"] == 0 < warm["launches"]


def test_small_work_has_numpys_bits_while_large_work_is_pending(configure):
    configure(jit="auto")
    host = numpy.random.default_rng(0).standard_normal(100_000)
    for _ in range(40):
        x = granum.asarray(host) * 1e10
        small = granum.tanh(x[:9000] * 1e-10), x[:9001].astype("u4")
        with numpy.errstate(all="ignore"):
            assert_same(small[0], numpy.tanh(host[:9000] * 1e10 * 1e-10))
            if granum.comm.size == 1:
                assert_same(small[1], (host[:9001] * 1e10).astype("u4"))
        context().builder.finish()


@pytest.mark.ranks(1)
def test_sweeps_go_on_with_the_same_bits_until_their_block_is_built(configure, monkeypatch):
    def relax():
        u, v = start.copy(), start.copy()
        granum.sync()
        for _ in range(8):
            v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
            u, v = v, u
        return u.to_numpy().tobytes()

    configure(jit="auto", blocking="auto")
    start = granum.arange(9e6).reshape(3000, 3000) ** 0.5
    monkeypatch.setattr(Builder, "load", None)
    with monkeypatch.context() as unbuilt, counting() as cold:
        unbuilt.setattr(Builder, "offers", lambda *_: False)
        first = relax()
    assert relax() == first
    with counting() as warm:
        assert relax() == first
    assert (cold["blocked"], warm["blocked"]) == (0, 8)
