"""A GPU's way to deposit and to select. A CPU runs those of its workunits that need no warps, on few points."""

import os

import numpy
import pytest

import granum
from granum.kernels.policy import limits
from granum.runtime.algorithms import by_indices, grouping
from granum.runtime.context import context
from support import assert_same, check, counting

pytestmark = pytest.mark.ranks(1, 3)
SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:12" if granum.comm.size == 1 else "0:3").split(":")))
on_gpu = pytest.mark.skipif(not context().space.lockstep, reason="needs warps")


@pytest.fixture(autouse=True)
def without_lanes(monkeypatch):
    monkeypatch.setattr(by_indices, "lanes_for", lambda elements: 0)
    monkeypatch.setattr(limits, "at_once", 0)


def terms(rng, shape, dtype="f8"):
    """Of many magnitudes, so that their sum shows its order."""
    return (rng.normal(size=shape) * 10.0 ** rng.integers(0, 4, shape)).astype(dtype)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_deposits_have_the_bits_of_a_loop(seed, monkeypatch):
    many = context().space.lockstep
    monkeypatch.setattr(grouping, "STRETCH", [5000 if many else 97, grouping.STRETCH][seed % 2])

    def program(xp):
        rng, results = numpy.random.default_rng(seed), []
        for _ in range(6):
            points = int(rng.choice([1, 33, 1000, *[1025, 20_011] * many]))
            extent = int(rng.choice([1, 7, 300, 70_001]))
            places = (extent * rng.random(points) ** rng.choice([1, 8])).astype("i8")
            index, columns = (
                xp.asarray(places - extent * rng.integers(2))[:: rng.choice([1, -1])],
                xp.asarray(places % 3),
            )
            a = xp.asarray(terms(rng, (extent, 5), rng.choice(["f8", "f4", "i8"])))
            target, key, shape = [
                (a[:, 1], index, (points,)),
                (a[::-1, 1:4], (index, columns), (points,)),
                (a[:, ::-2], index, (points, 3)),
                (a.T, (slice(1, 3), index), (2, points)),
            ][rng.integers(4)]
            values = xp.asarray(terms(rng, shape, "i8" if a.dtype == "i8" else "f8"))
            use = rng.integers(4)
            if use:
                xp.add.at(target, key, [values, values[::-1], values[..., :1]][use - 1])
            else:
                target[key] = values.astype(a.dtype)
            results.append(a)
        return results

    check(program)


@pytest.mark.ranks(1)
def test_an_unchanged_index_is_sorted_only_twice(monkeypatch):
    monkeypatch.setattr(limits, "paged", True)
    sorts, sort = [], grouping._sorted_entries
    monkeypatch.setattr(grouping, "_sorted_entries", lambda *arguments: sorts.append(1) or sort(*arguments))

    def program(xp):
        rng = numpy.random.default_rng(0)
        index, small, large = xp.asarray(rng.integers(0, 9, 500)), xp.zeros(9), xp.zeros(900)
        for target in (small, large, small):
            for _ in range(5):
                xp.add.at(target, index, xp.asarray(terms(rng, 500)))
            if target is large:
                index[::2] = 8
        return small, large

    check(program)
    assert len(sorts) == 6


def test_a_fused_deposit_follows_its_index():
    @granum.fuse
    def deposit(sums, index, values):
        for _ in range(3):
            granum.add.at(sums, index, values)

    rng, sums, expected = numpy.random.default_rng(0), granum.zeros(9), numpy.zeros(9)
    for _ in range(4):
        index, values = rng.integers(0, 9, 500), terms(rng, 500)
        deposit(sums, granum.asarray(index), granum.asarray(values))
        numpy.add.at(expected, numpy.tile(index, 3), numpy.tile(values, 3))
    assert_same(sums, expected)


@on_gpu
def test_deposits_of_other_dtypes_and_operations():
    def program(xp):
        rng, results = numpy.random.default_rng(0), []
        for name, dtype in (("add", "f2"), ("add", "i1"), ("add", "u4"), ("add", "c16"), ("maximum", "f8"),
                            ("logical_xor", "?"), ("subtract", "i4")):  # fmt: skip
            for extent in (3, 300):
                index, values = xp.asarray(rng.integers(0, extent, 3000)), rng.integers(0, 9, 3000).astype(dtype)
                results.append(xp.zeros(extent, dtype))
                getattr(xp, name).at(results[-1], index, xp.asarray(values))
        return results

    check(program)


@on_gpu
@pytest.mark.ranks(1)
def test_several_full_stretches():
    rng = numpy.random.default_rng(0)
    places, weights = rng.integers(0, 100_000, grouping.STRETCH + 5000), terms(rng, grouping.STRETCH + 5000)
    index, values = granum.asarray(places), granum.asarray(weights)
    for _ in range(3):
        with counting() as growth:
            sums = granum.bincount(index, values)
        assert_same(sums, numpy.bincount(places, weights))
    assert growth["launches"] == 3 and growth["bytes_to_host"] == 0


@on_gpu
@pytest.mark.parametrize("bins", [1, 10, 512, 513, 70_000])
def test_counts_and_sums_in_bins(bins):
    rng = numpy.random.default_rng(bins)
    for points in (2, 1000, 200_003):
        places, weights = rng.integers(0, bins, points), rng.random(points)
        index, values = granum.asarray(places), granum.asarray(weights)
        assert_same(granum.bincount(index, minlength=bins), numpy.bincount(places, minlength=bins))
        sums = [granum.bincount(index, values, bins).to_numpy() for _ in range(2)]
        assert sums[0].tobytes() == sums[1].tobytes()
        numpy.testing.assert_allclose(sums[0], numpy.bincount(places, weights, bins), rtol=1e-12)


@on_gpu
@pytest.mark.parametrize("size", [1, 1023, 1025, 300_001, (1 << 21) + 33])
def test_selections_across_tiles_and_rows(size):
    def program(xp):
        a = xp.asarray(numpy.random.default_rng(size).random(size))
        return [(a[a < bound][::-1], xp.flatnonzero(a < bound)) for bound in (0, 0.01, 0.7, 1)]

    check(program)
