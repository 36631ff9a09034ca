"""Differences, convolutions, interpolation and windows."""

import numpy
import pytest
from compositions import few_compiles  # noqa: F401

from granum.runtime.algorithms import correlation
from support import check, check_error, grid

MODES = ("full", "same", "valid")


def test_differences():
    def program(xp):
        a = grid(xp, 5, 7)
        return (
            [xp.diff(a, n, axis) for n in (0, 1, 2) for axis in (0, -1)],
            (xp.diff(a[:2], 9, 0), xp.diff(a > 50), xp.diff(a, prepend=0, append=a[:, :2])),
            (xp.ediff1d(a), xp.ediff1d(a[0], [1, 2], -1.0), xp.ediff1d(a[0, :1])),
        )

    check(program)


@pytest.mark.ranks(1, 3)
def test_gradient_and_trapezoid():
    def program(xp):
        a, x = grid(xp, 5, 7), xp.asarray([0, 1, 3, 4, 8, 9, 11])
        results = [
            *xp.gradient(a),
            *xp.gradient(a, 0.5, x, edge_order=2),
            *(xp.gradient(a, x[:5], axis=0), xp.gradient(x), xp.gradient(a[0], xp.arange(7.0) * 2)),
            *(xp.trapezoid(a), xp.trapezoid(a, x[:5], axis=0), xp.trapezoid(a, a), xp.trapezoid(x, dx=0.5)),
        ]
        return [result + 1000 for result in results], xp.gradient(a[0].astype("f4"), 2)

    check(program, ulps=4)


@pytest.mark.ranks(3)
def test_unwrap():
    def program(xp):
        a = grid(xp, 9, 4)
        return xp.unwrap(a, axis=0) + 1000, xp.unwrap(a[:, 0].astype(int), period=10), xp.unwrap(a, 30, period=7)

    check(program, ulps=4)


def convolutions(xp):
    sizes = [(1, 1), (9, 1), (23, 4), (4, 23), (5, 22), (8, 8), (3001, 37)]
    pairs = [(grid(xp, n), grid(xp, m, seed=1)) for n, m in sizes]
    return [slide(a, v, mode) for a, v in pairs for mode in MODES for slide in (xp.convolve, xp.correlate)]


def test_convolutions():
    check(convolutions)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("width", [1, 1024])
def test_taps_in_pieces_and_one_sum_an_item_as_on_a_gpu(monkeypatch, width):
    monkeypatch.setattr(correlation, "MOST_TAPS", 7)
    monkeypatch.setattr(correlation, "run_length", lambda _: width)
    check(convolutions)


@pytest.mark.ranks(3)
def test_long_kernels_dtypes_and_infinities():
    def program(xp):
        a, v, waves = grid(xp, 4000), grid(xp, 3998, seed=1), grid(xp, 11, dtype="c16")
        return (
            [xp.correlate(a, v, mode) for mode in MODES],
            (xp.correlate(waves, waves[:4], "same"), xp.correlate(waves[:4], waves, "same")),
            [xp.convolve(grid(xp, 11, dtype=dtype), grid(xp, 3, dtype=dtype)) for dtype in ("?", "u1", "f4")],
            (xp.convolve(a[:9] + 1, [1, numpy.inf, 1]), xp.convolve(2.0, a[8::-2])),
        )

    check(program)


@pytest.mark.ranks(1, 3)
def test_interp():
    def program(xp):
        inf, nan = numpy.inf, numpy.nan
        x = xp.asarray([-inf, -1, 0, 0.5, 2, 2.5, 3, 4, 6.5, 7, 8, inf, nan])
        knots, values = xp.asarray([0.0, 2, 3, 3, 7]), grid(xp, 5)
        return (
            (xp.interp(x, knots, values), xp.interp(x, knots, values, -1, -2), xp.interp(2.5, knots, values)),
            (xp.interp(x, knots, [1, inf, 2, inf, inf]), xp.interp(x[:-1], [2.0], [5.0])),
            xp.interp(x[1:-2], [5, 1, 2.5], values[:3], period=4),
            xp.interp(x[:-1], knots, values * (1 + 2j)),
        )

    check(program, ulps=4)


@pytest.mark.ranks(3)
def test_windows():
    def program(xp):
        windows = [xp.bartlett, xp.blackman, xp.hamming, xp.hanning, lambda size: xp.kaiser(size, 8.6)]
        return [window(size) + 1 for window in windows for size in (0, 1, 12)], xp.kaiser(11, 30)

    check(program, ulps=64)


@pytest.mark.ranks(3)
@pytest.mark.parametrize(
    "call",
    [
        lambda xp, a: xp.diff(a, -1),
        lambda xp, a: xp.diff(a[0, 0]),
        lambda xp, a: xp.ediff1d(a, 1j),
        lambda xp, a: xp.gradient(a, 1, 2, 3),
        lambda xp, a: xp.gradient(a, a[0], axis=0),
        lambda xp, a: xp.gradient(a[:1]),
        lambda xp, a: xp.gradient(a, edge_order=3),
        lambda xp, a: xp.convolve(a, a),
        lambda xp, a: xp.convolve(a[0], []),
        lambda xp, a: xp.correlate(a[0], a[0], "wide"),
        lambda xp, a: xp.interp(a, a[0], a[:, 0]),
        lambda xp, a: xp.interp(a, [], []),
        lambda xp, a: xp.interp(a, a[0], a[0], period=0),
    ],
)
def test_errors(call):
    check_error(lambda xp: call(xp, grid(xp, 3, 4)))
