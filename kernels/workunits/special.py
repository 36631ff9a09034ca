"""Special functions of one number. Those without loops or library calls vectorise on a CPU."""

from __future__ import annotations

from math import factorial, log, pi, sqrt

from . import special_fits as fits
from .polynomials import polynomial

LOG_PI, ROOT_TAU, LOG_ROOT_TAU, ROOT_HALF = log(pi), sqrt(2 * pi), log(2 * pi) / 2, sqrt(0.5)
DIGAMMA_ROOT, DIGAMMA_ROOT_REST = 1.4616321449683622, 9.549995429965697e-17

# The power series, in x^2 / 4. All terms are positive, so nothing cancels.
i0_near = polynomial([1 / factorial(k) ** 2 for k in range(30)])
i1_near = polynomial([0.5 / (factorial(k) * factorial(k + 1)) for k in range(30)])


def _reduced_gamma(x: float):
    """gamma(x) is `up / (down * (1 + bulge))`. One of up and down is 1, and at whole numbers the bulge is 0."""
    up, down = 1.0, 1.0
    while x >= 2:
        x -= 1
        up *= x
    while x < 0:
        down *= x
        x += 1
    if x < 1:
        down *= x
    else:
        x -= 1
    return up, down, x * (1 - x) * fits.gamma_bulge(x)


def _stirling_rest(x: float):
    inverse = 1 / x
    return inverse * fits.stirling_rest(inverse * inverse)


def _sin_pi(x: float):
    whole = pk.rint(x)
    sine = pk.sin(pi * (x - whole))
    return sine if pk.floor(0.5 * whole) == 0.5 * whole else -sine


def gamma(x: float):
    if x < 0 and x == pk.floor(x):
        return pk.nan
    if not abs(x) >= 24:
        up, down, bulge = _reduced_gamma(x)
        return up / (down * (1 + bulge))
    # The power goes in as two factors, since it overflows before the result does. So does the result beyond 200.
    y = min(abs(x), 200.0)
    half = y ** (0.5 * y - 0.25)
    rest = half * pk.exp(-y) * (ROOT_TAU * pk.exp(_stirling_rest(y)))
    return half * rest if x > 0 else pi / (y * _sin_pi(x) * rest) / half


def gammaln(x: float):
    if not pk.isfinite(x):
        return x
    y = abs(x)
    if y < 8:
        up, down, bulge = _reduced_gamma(x)
        logarithm = pk.log(abs(up * down))
        return (logarithm if x >= 2 else 0 - logarithm) - pk.log1p(bulge)
    of_size = (y - 0.5) * (pk.log(y) - 1) + (LOG_ROOT_TAU - 0.5 + _stirling_rest(y))
    if x > 0:
        return of_size
    return pk.inf if x == pk.floor(x) else LOG_PI - pk.log(abs(y * _sin_pi(x))) - of_size


def digamma(x: float):
    total = 0.0
    if x < 0:
        if x == pk.floor(x):
            return pk.nan
        total = -pi / pk.tan(pi * (x - pk.rint(x)))
        x = 1 - x
    if x >= 8:
        inverse = 1 / x
        return total + (pk.log(x) - inverse * (0.5 + inverse * fits.digamma_rest(inverse * inverse)))
    if x < 1:
        total -= 1 / x
        x += 1
    while x > 2:
        x -= 1
        total += 1 / x
    return total + (x - DIGAMMA_ROOT - DIGAMMA_ROOT_REST) * fits.digamma_slope(x)


def erf(x):
    return pk.erf(x)


def erfc(x):
    return pk.erfc(x)


def _erfinv_ratio(gap: float):
    """erfinv(x) / x, from 1 - x^2."""
    w = -pk.log(gap)
    if w < 6:
        return fits.erfinv_middle(w)
    if w == pk.inf:
        return w
    t = pk.log(w)
    return pk.sqrt(w) * (fits.erfinv_tail(t) if t < 3.25 else fits.erfinv_end(t))


def erfinv(x: float):
    return x * _erfinv_ratio((1 - x) * (1 + x))


def ndtr(x: float):
    return 0.5 * pk.erfc(-ROOT_HALF * x)


def ndtri(p: float):
    return (p - 0.5) * _erfinv_ratio(4 * p * (1 - p)) * (4 * ROOT_HALF)


def expit(x):
    return 1 / (1 + pk.exp(-x))


def logit(p):
    # Near one half the odds are near 1, and what their rounding loses is put back.
    excess = (2 * p - 1) / (1 - p)
    middle = abs(p - 0.5) < 0.25
    odds = 1 + excess if middle else p / (1 - p)
    return pk.log(odds) + ((excess - (odds - 1)) / odds if middle else 0)


def xlogy(x, y):
    product = x * pk.log(y)
    return 0 if (x == 0) & (y == y) else product


def j0(x: float):
    y = abs(x)
    inverse, sine, cosine = 1 / y, pk.sin(y), pk.cos(y)
    p, q = fits.j0_p(inverse * inverse), inverse * fits.j0_q(inverse * inverse)
    far = (p * (cosine + sine) + q * (cosine - sine)) * pk.sqrt(inverse * (1 / pi))
    return 1 + x * x * fits.j0_near(x * x) if y < 5 else far


def j1(x: float):
    y = abs(x)
    inverse, sine, cosine = 1 / y, pk.sin(y), pk.cos(y)
    p, q = fits.j1_p(inverse * inverse), inverse * fits.j1_q(inverse * inverse)
    far = (p * (sine - cosine) + q * (sine + cosine)) * pk.sqrt(inverse * (1 / pi))
    return x * fits.j1_near(x * x) if y < 5 else -far if x < 0 else far


def i0(x: float):
    y = abs(x)
    return i0_near(0.25 * x * x) if y < 16 else pk.exp(y) * fits.i0_far(1 / y) / pk.sqrt(y)


def i1(x: float):
    y = abs(x)
    return x * i1_near(0.25 * x * x) if y < 16 else pk.copysign(pk.exp(y) * fits.i1_far(1 / y) / pk.sqrt(y), x)
