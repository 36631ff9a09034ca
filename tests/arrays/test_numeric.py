"""Elementwise functions that are no ufuncs, questions about dtypes, and the rest of the ways to make an array."""

import numpy
import pytest

import granum
from support import check, check_error, grid, scrambled

pytestmark = pytest.mark.ranks(1, 2, 3)

nan, inf = numpy.nan, numpy.inf
SPECIAL = [0.0, -0.0, 0.5, 1.5, 2.5, -2.675, 1234.5678, 1e-9, inf, -inf, nan]


def test_rounding():
    def program(xp):
        x, n = xp.asarray(SPECIAL), xp.asarray([5, 15, 25, -35, 149, 150, 0, 1, 2, 3, 2**40])
        z = grid(xp, 11, dtype="c16") / 8
        return (
            [xp.round(a, places) for a in (x, x.astype("f4"), n, z) for places in (0, 2, -1)],
            xp.around(x, 1, xp.zeros(11)),
            x.round(),
            xp.fix(x),
            xp.round(x[5], 2),
        )

    check(program)


def test_closeness_and_equality():
    def program(xp):
        x, n = xp.asarray(SPECIAL), grid(xp, 11, dtype="u1")
        return (
            xp.isclose(x, x * (1 + 1e-6)),
            xp.isclose(x, -x, atol=1, equal_nan=True),
            xp.isclose(n, n + 1, rtol=xp.full(11, 0.02)),
            xp.isclose(x, 0),
            xp.isclose(1.0, 1 + 1e-9),
            xp.allclose(x, x),
            xp.array_equal(x, x),
            xp.array_equal(x, SPECIAL, equal_nan=True),
            [xp.array_equal(x, other) for other in (x[1:], None, "text")],
            [xp.array_equiv(n, other) for other in (n[None], n[1:])],
        )

    check(program)


def test_special_values_and_complex_parts():
    def program(xp):
        x, changed = xp.asarray(SPECIAL), xp.asarray(SPECIAL)
        z = xp.asarray([complex(a, b) for a, b in zip(SPECIAL, SPECIAL[::-1])])
        assert xp.nan_to_num(changed, copy=False, nan=7, neginf=-1) is changed
        return (
            [f(a) for a in (x, z) for f in (xp.nan_to_num, xp.angle, xp.iscomplex, xp.isreal)],
            [xp.angle(z, deg=True), xp.sinc(x[:8] * 0.3), xp.isposinf(x), xp.isneginf(x), changed],
            [xp.real_if_close(x[:8] + tiny) for tiny in (1e-15j, 1e-13j)],
        )

    check(program, ulps=4)


def test_i0():
    check(lambda xp: xp.i0(xp.asarray(numpy.append(numpy.linspace(-30, 30, 121), [700, nan]))), ulps=16)


def test_copyto():
    def program(xp):
        a, b, host = grid(xp, 11), xp.zeros(11, "i4"), numpy.zeros(11)
        xp.copyto(a, 7, where=a > 50)
        xp.copyto(b, a[None] / 2, casting="unsafe")
        xp.copyto(host, a, where=a > 20)
        return a, b, host

    check(program, on_host=True)


@pytest.mark.ranks(1, 3)
def test_piecewise():
    def program(xp):
        x = grid(xp, 11)
        return xp.piecewise(x, [x < 20, x > 70], [-1, lambda v, k: v * k, 5], 2), xp.piecewise(x, x > 50, [xp.sqrt])

    check(program)


def test_questions_about_dtypes():
    def program(xp):
        x, n = xp.ones(3, "f4"), xp.ones(3, "i2")
        return (
            [xp.result_type(x, n, 1j), xp.can_cast(n, "f4"), xp.can_cast(x, int), xp.common_type(x, n)],
            [xp.finfo(x.dtype).eps, xp.iinfo(n.dtype).max, xp.min_scalar_type(n), xp.min_scalar_type(n[0])],
            [(xp.isscalar(v), xp.iscomplexobj(v), xp.isrealobj(v)) for v in (x, x[0], x[0, ...], x * 1j, [x], 2j, "")],
            [xp.isdtype(x.dtype, "real floating"), xp.issubdtype(n.dtype, xp.integer), xp.promote_types("i8", "f2")],
        )

    check(program)
    assert granum.finfo(granum.ones(2, "c8")).bits == 32 and granum.iinfo(granum.ones(2, "i1")).min == -128


def test_other_ways_to_make_an_array():
    def program(xp):
        a = grid(xp, 3, 5)
        laid_out = xp.asfortranarray(a), xp.ascontiguousarray(a.T), xp.require(a.T, "f4", ["C", "W"]), xp.asanyarray(a)
        return (
            [(x, x.flags.c_contiguous, xp.isfortran(x)) for x in laid_out],
            xp.fromiter((k * k for k in range(7)), float),
            xp.frombuffer(scrambled(7).tobytes(), offset=8),
            xp.fromstring("1 2 3", int, sep=" "),
            xp.asarray_chkfinite(a),
            [xp.zeros_like(a), xp.ones_like(a, int), xp.full_like(a, 2, shape=4), xp.empty_like(a).shape],
            [xp.identity(3), xp.eye(3, 4, 1), xp.linspace(0, 1, 5), xp.array([a[0], a[1]], ndmin=3), xp.empty(2).shape],
        )

    check(program)


def test_copies_casts_and_parts():
    def program(xp):
        z = grid(xp, 11, dtype="c16")
        copied, cast = xp.copy(z), xp.astype(z, "c8")
        z[3:] = 1j
        return copied, cast, xp.real(z), xp.imag(z), xp.astype(z, z.dtype, copy=False) is z

    check(program)


def test_text_follows_the_print_options():
    def program(xp):
        a = grid(xp, 9, 11) / 7
        texts = [xp.array_repr(a), xp.array_str(a, precision=1), xp.array2string(a, separator=";", threshold=5)]
        with xp.printoptions(threshold=20, edgeitems=2, precision=3):
            return texts, xp.array_repr(a), xp.array_str(a.T)

    check(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.round(xp.ones(3), 0.5),
        lambda xp: xp.isclose(xp.ones(3), xp.ones(4)),
        lambda xp: xp.isposinf(xp.ones(3, complex)),
        lambda xp: xp.i0(xp.ones(3, complex)),
        lambda xp: xp.copyto(xp.ones(3, int), xp.ones(3)),
        lambda xp: xp.copyto(xp.ones(3, "u1"), 300),
        lambda xp: xp.copyto(xp.ones(3), xp.ones(4)),
        lambda xp: xp.copyto([1, 2], xp.ones(2)),
        lambda xp: xp.piecewise(xp.ones(3), [xp.ones(3, bool)], [1, 2, 3]),
        lambda xp: xp.asarray_chkfinite([1, nan]),
    ],
)
def test_errors_are_numpys(program):
    check_error(program)
