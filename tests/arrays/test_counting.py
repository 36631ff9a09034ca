"""Histograms, medians and quantiles."""

import numpy
import pytest
from compositions import few_compiles  # noqa: F401

import granum
from granum._numpy.quantiles import _METHODS
from granum.runtime.algorithms import searching
from support import check, grid, scrambled

HOLES = numpy.where(scrambled(7, 9, seed=2) < 25, numpy.nan, scrambled(7, 9))
HOLES[3], HOLES[5] = numpy.nan, scrambled(9)


@pytest.mark.parametrize("most_tallied", [0, searching.MOST_TALLIED])
def test_bincount(monkeypatch, most_tallied):
    monkeypatch.setattr(searching, "MOST_TALLIED", most_tallied)
    monkeypatch.setattr(searching, "chunks", lambda total: (3, 0))

    def program(xp):
        x = grid(xp, 200, dtype="i8") % 11
        return xp.bincount(x), xp.bincount(x, grid(xp, 200), 15), xp.bincount(x[:2]), xp.bincount(x[:0], minlength=2)

    check(program)


@pytest.mark.ranks(1, 2, 3)
def test_histogram():
    def program(xp):
        a = grid(xp, 7, 9)
        return [
            xp.histogram(a),
            xp.histogram(a / 10, 30, (0, 3)),
            xp.histogram(xp.asarray(HOLES), [5.0, 20.0, 20.0, 81.0], weights=a),
            xp.histogram(a, 4, weights=grid(xp, 7, 9, dtype="i8"), density=True),
            xp.histogram(xp.ones(5), 3),
            xp.histogram(xp.asarray([1, numpy.nan, numpy.inf, -numpy.inf, 2]), 3, (0, 2)),
            xp.histogram(xp.zeros(0), 2),
        ]

    check(program)


@pytest.mark.ranks(1, 3)
def test_rules_for_the_number_of_bins():
    rules = ("auto", "fd", "doane", "scott", "rice", "sturges", "sqrt")
    check(lambda xp: [xp.histogram_bin_edges(grid(xp, 150) ** 2, rule) for rule in rules])
    check(lambda xp: xp.histogram_bin_edges(grid(xp, 150), "auto", (10, 40)))


@pytest.mark.ranks(1)
def test_stones_rule():
    check(lambda xp: xp.histogram_bin_edges(xp.asarray(numpy.random.default_rng(0).normal(size=150)), "stone"))


@pytest.mark.ranks(1, 3)
def test_histograms_of_several_dimensions():
    def program(xp):
        points = grid(xp, 60, 3)
        x, y, weights = points.T
        return [
            xp.histogramdd(points, (2, 3, [0.0, 50.0, 81.0])),
            xp.histogramdd(x, 3),
            xp.histogram2d(x, y, 4, [(0, 50), (10, 90)], density=True, weights=weights),
            xp.histogram2d(x, y, [0.0, 30.0, 99.0]),
        ]

    check(program)


@pytest.mark.ranks(1, 2, 3)
def test_median():
    def program(xp):
        a, holes = grid(xp, 4, 3, 5), xp.asarray(HOLES)
        return [
            *(xp.median(a, axis) for axis in (None, 0, -1, (2, 0))),
            xp.median(a, 1, keepdims=True),
            xp.median(grid(xp, 6, dtype="i8")),
            *(function(holes, axis) for function in (xp.median, xp.nanmedian) for axis in (None, 1)),
        ]

    check(program)


@pytest.mark.ranks(1, 3)
def test_every_method_of_quantiles():
    levels = [0, 0.05, 0.125, 0.25, 0.375, 0.5, 0.625, 0.7, 1]
    check(lambda xp: [xp.quantile(grid(xp, n), levels, method=method) for method in _METHODS for n in (12, 13)])


@pytest.mark.ranks(1, 3)
def test_shapes_dtypes_and_nan_of_quantiles():
    def program(xp):
        a, holes = grid(xp, 7, 9), xp.asarray(HOLES)
        return [
            xp.percentile(a, [[10, 50], [33, 100]], axis=0, keepdims=True),
            xp.percentile(a, 40, axis=1, out=xp.empty(7)),
            xp.quantile(a.astype("f4"), 0.3),
            xp.quantile(a.astype("f4"), [0.3]),
            xp.quantile(a.astype("i8"), 1),
            xp.quantile(holes, 0.3, axis=1),
            xp.nanquantile(holes, [0.3, 1.0], axis=1),
            xp.nanquantile(holes, 0.6, axis=0, method="closest_observation"),
            xp.nanpercentile(holes, 35),
        ]

    check(program)


@pytest.mark.ranks(1, 3)
def test_weighted_quantiles():
    def program(xp):
        a, weights, options = grid(xp, 7, 9), grid(xp, 7, 9, seed=1) % 4, {"method": "inverted_cdf"}
        return [
            xp.quantile(a, [0, 0.4, 1], weights=weights, **options),
            xp.quantile(a, 0.4, axis=1, weights=weights[0], **options),
            xp.nanquantile(xp.asarray(HOLES), 0.4, axis=1, weights=weights + 1, **options),
        ]

    check(program)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.bincount(xp.asarray([1, -1])),
        lambda xp: xp.bincount(grid(xp, 3)),
        lambda xp: xp.bincount(xp.asarray([1, 2]), [1.0]),
        lambda xp: xp.bincount(xp.asarray([2**50])),
        lambda xp: xp.histogram(xp.asarray(HOLES)),
        lambda xp: xp.histogram(grid(xp, 3), 0),
        lambda xp: xp.histogram(grid(xp, 3), 2.5),
        lambda xp: xp.histogram(grid(xp, 3), "guess"),
        lambda xp: xp.histogram(grid(xp, 3), [2.0, 1.0]),
        lambda xp: xp.histogram(grid(xp, 3), range=(2, 1)),
        lambda xp: xp.histogram2d(grid(xp, 3), grid(xp, 4)),
        lambda xp: xp.quantile(grid(xp, 3), 1.5),
        lambda xp: xp.percentile(grid(xp, 3), 5, method="guess"),
        lambda xp: xp.quantile(grid(xp, 3), 0.5, weights=[1, 1, 1]),
        lambda xp: xp.median(grid(xp, 3), axis=1),
    ],
)
def test_errors(program):
    with pytest.raises(Exception) as expected:
        program(numpy)
    with pytest.raises(MemoryError if issubclass(expected.type, MemoryError) else expected.type):
        program(granum)
