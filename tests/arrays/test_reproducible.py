"""GRANUM_REPRODUCIBLE: sums that do not depend on the order of their terms, and so not on ranks or threads."""

import math

import numpy
import pytest

import granum
from support import assert_same, counting

pytestmark = pytest.mark.ranks(1, 3)


@pytest.fixture(autouse=True)
def reproducible(configure):
    configure(reproducible=True, jit="always")


def wild(*shape, seed=0):
    rng = numpy.random.default_rng(seed)
    return rng.standard_normal(shape) * 10.0 ** rng.integers(-12, 12, shape)


@pytest.mark.parametrize("scale", [1.0, 1e290, 1e-300, 1e-322])
def test_sums_are_rounded_once_in_any_order(scale):
    values = wild(3001) * scale
    assert [float(granum.sum(order)) for order in (values, numpy.sort(values))] == [math.fsum(values)] * 2


@pytest.mark.parametrize(
    ("terms", "total"),
    [
        ([0.0], 0.0),
        ([1e308, 1e308, -1e308], 1e308),
        ([-1e308, -1e308], -math.inf),
        ([-1e308, -1e308, math.inf], math.inf),
        ([math.inf, -math.inf], math.nan),
        ([1.0, math.nan], math.nan),
        ([1e16, 1.0, -1e16], 1.0),
    ],
)
def test_edges(terms, total):
    values = granum.asarray(numpy.pad(terms, (0, 3001 - len(terms))))
    assert_same(values.sum(), numpy.float64(total))
    assert_same(granum.asarray(numpy.tile(values.to_numpy(), (4, 1))).sum(axis=1), numpy.full(4, total))


def test_axes_means_dots_and_norms():
    values, vector = wild(4, 3001), wild(3001, seed=1)
    mixed = numpy.random.default_rng(0).permutation(3001)

    def results(a, v):
        a, v, z = granum.asarray(a), granum.asarray(v), granum.asarray(v + 1j * a[0])
        return [numpy.asarray(r) for r in (a.sum(axis=1), v.mean(), v @ v, granum.linalg.norm(v), z.sum())]

    found = results(values, vector)
    assert_same(results(values[:, mixed].copy(), vector[mixed]), found, on_host=True)
    sums = numpy.array([math.fsum(row) for row in values])
    expected = [sums, vector.mean(), vector @ vector, numpy.linalg.norm(vector), math.fsum(vector) + 1j * sums[0]]
    assert_same(found, expected, ulps=16, on_host=True)


def test_a_warm_dot_is_one_pass_and_stores_nothing():
    x = granum.asarray(wild(3001))
    for _ in range(5):
        x @ x
    with counting() as growth:
        x @ x
    assert growth["launches"] == (1 if granum.comm.size == 1 else 2)
