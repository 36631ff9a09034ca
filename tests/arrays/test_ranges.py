"""Products keep NumPy's range, and single-precision factorisations its accuracy, however the work is divided."""

import numpy
import pytest

from support import check

COUNT = 70_000  # several runs of a scan, and more than NumPy does at once


def _line(*stretches):
    return numpy.concatenate([numpy.resize(values, COUNT // len(stretches)) for values in stretches])


def _ones_but(**factors):
    values = numpy.ones(COUNT)
    values[[int(name[2:]) for name in factors]] = list(factors.values())
    return values


LINES = {
    "a zero first": numpy.arange(float(COUNT)),
    "lanes that drift apart": _line([2.0, 0.5]),
    "underflow, then growth": _line([0.5], [4.0]),
    "overflow, then a zero": _line([2.0], [0.0]),
    "a run that leaves the range": _ones_but(at5=2.0**-1000, at60000=2.0**1000, at60001=2.0**1000),
    "a run that underflows": _ones_but(at5=2.0**1000, at60000=2.0**-1000, at60001=2.0**-1000),
    "infinity and NaN": _ones_but(at5=-numpy.inf, at60000=numpy.nan),
    "harmless": _ones_but(at5=3, at60000=-0.25),
    "complex": _line([2j, 0.5], [0, 4.0]),
}


@pytest.mark.parametrize("name", LINES)
def test_products_of_a_long_line(name):
    def program(xp):
        x = xp.asarray(LINES[name])
        return x.prod(), x.cumprod(), xp.nanprod(x), xp.multiply.reduce(x, initial=0)

    check(program)


def test_products_along_axes():
    values = numpy.full((1200, 60), 2, "f4")
    values[3, ::2], values[1::2, 1::2] = 0, 0.5

    def program(xp):
        x = xp.asarray(values)
        return (
            x.prod(0),
            xp.multiply.accumulate(x),
            x.T.cumprod(1),
            x.reshape(40, 30, 60).prod((0, 1)),
            x[:, 1::2].T.prod(),
        )

    check(program)


@pytest.mark.parametrize("dtype", "fd")
def test_sine_and_cosine_reach_their_peaks(dtype):
    def program(xp):
        turns = xp.arange(COUNT) % (200 if dtype == "f" else COUNT)
        peaks = xp.cos((turns * xp.pi).astype(dtype)), xp.sin(((turns + 0.5) * xp.pi).astype(dtype))
        return [peak.astype(int) for peak in (*peaks, xp.cos((turns * 1e-14).astype(dtype)))]

    check(program)


def test_single_precision_is_factored_in_double(configure):
    configure(shard_min=16)
    x = numpy.linspace(0, 1, 40)
    square = (numpy.exp(-10 * (x[:, None] - x) ** 2) + 1e-5 * numpy.eye(40)).astype("f4")
    tall, side = numpy.vander(x, 8).astype("f4"), numpy.sin(6 * x).astype("f4")

    def program(xp):
        a, t, b, linalg = xp.asarray(square), xp.asarray(tall), xp.asarray(side), xp.linalg
        solved = linalg.solve(a, b), linalg.inv(a).diagonal(), linalg.cholesky(a).diagonal(), linalg.lstsq(t, b)[0]
        return (
            solved,
            linalg.slogdet(a),
            linalg.det(a * 8192),
            linalg.qr(t).R.diagonal(),
            linalg.svd(t, False).S,
            linalg.svdvals(t),
        )

    check(program, ulps=8)
