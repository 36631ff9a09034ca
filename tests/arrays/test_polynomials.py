"""Polynomials, and bits packed into bytes."""

import pytest

from support import check, check_error, grid

pytestmark = pytest.mark.ranks(1, 3)


def test_values_and_algebra():
    def program(xp):
        x, p, q = grid(xp, 5, 7), grid(xp, 7), xp.asarray([0.0, 2.0, -1.0])
        values = xp.polyval([2, 0, -3], x), xp.polyval(q, x), xp.polyval([1, 2], 3), xp.polyval([], x)
        calculus = xp.polyder(p), xp.polyder(q, 5), xp.polyint(p), xp.polyint(q, 2, [4, 5])
        return values, xp.polyadd(p, q), xp.polysub(q, p), xp.polymul(p, q), calculus

    check(program)


def test_fits():
    def program(xp):
        x, y = xp.linspace(-1, 2, 23), grid(xp, 23)
        return xp.polyfit(x, y, 2), xp.polyfit(x, y, 2, w=x + 2, cov=True)

    check(program, ulps=10**5)


@pytest.mark.usefixtures("without_kernels")
def test_roots_and_division():
    def program(xp):
        cubic, pair = xp.asarray([0, 2, -12, 22, -12, 0]), xp.asarray([1 + 2j, 3, 1 - 2j])
        found = [xp.roots(p) for p in (cubic, [1, 0, 4], xp.asarray([2, 1], "f4"), [3, 0, 0], [0, 0], [1j, 2])]
        made = xp.poly(cubic), xp.poly(pair), xp.poly(pair[:2]), xp.poly(xp.asarray([[2, 1], [0, 3]])), xp.poly([])
        return found, made, xp.polydiv(cubic, [1, -1]), xp.polydiv(cubic, [2, 0, 1]), xp.polydiv([1, 2], cubic[1:])

    check(program, ulps=1000)


def test_poly1d_of_a_fit_is_evaluated_on_the_shards():
    def program(xp):
        x = xp.linspace(1, 2, 23)
        curve = xp.poly1d(xp.polyfit(x, x * x + x + 3, 2))
        others = curve.deriv(), xp.polyder(curve), curve * curve + 1, xp.polyadd(curve, x[:2]), xp.polyint(curve)
        return curve(x), xp.polyval(curve, x), [other(x) for other in others], curve.order

    check(program, ulps=10**5)


def test_bits():
    def program(xp):
        flags, packed = grid(xp, 3, 19) > 50, grid(xp, 3, 2, dtype="u1") * 2 + 1
        return (
            [xp.packbits(flags), xp.packbits(flags, 1, "little"), xp.packbits(flags[:0], 1)],
            [xp.unpackbits(packed, 1, count, order) for count, order in ((None, "big"), (-3, "little"), (19, "big"))],
        )

    check(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.polyfit(xp.ones(3), xp.ones(4), 1),
        lambda xp: xp.polyfit(xp.ones(3), xp.ones(3), -1),
        lambda xp: xp.polyder(xp.ones(3), -1),
        lambda xp: xp.roots(xp.ones((2, 2))),
        lambda xp: xp.roots([1, xp.nan, 2]),
        lambda xp: xp.poly(xp.ones((2, 3))),
        lambda xp: xp.packbits(xp.ones(3)),
        lambda xp: xp.packbits(xp.ones(3, bool), bitorder="middle"),
        lambda xp: xp.unpackbits(xp.ones(3, int)),
        lambda xp: xp.unpackbits(xp.ones(1, "u1"), count=-9),
    ],
)
def test_errors_are_numpys(program):
    check_error(program)
