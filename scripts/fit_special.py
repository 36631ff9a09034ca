"""Writes kernels/workunits/special_fits.py: the polynomials behind `granum.special`. It needs mpmath."""

import textwrap
from pathlib import Path

import mpmath as mp

PAGE = Path(__file__).parent.parent / "kernels" / "workunits" / "special_fits.py"
TOLERANCE = 4e-17
NODES = 64
mp.mp.dps = 50


def inverse_error_ratio(w):
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    if w < 10:
        return mp.erfinv(x) / x
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) + w + mp.log1p(x), mp.sqrt(w)) / x


def inverse_error_tail(t):
    return inverse_error_ratio(mp.exp(t)) / mp.exp(t / 2)


def hankel(order, z):
    """P + iQ of a Bessel function's form for large x, at z = 1 / x^2."""
    x = 1 / mp.sqrt(z)
    return mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj((2 * order + 1) * mp.pi / 4 - x)


def stirling_rest(z):
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma_rest(z):
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 1 / (2 * x) - mp.digamma(x)) / z


def scaled_i(order, x):
    return mp.besseli(order, x) * mp.sqrt(x) / mp.exp(x)


ROOT = mp.findroot(mp.digamma, 1.46)
# The name, the interval, what the polynomial stands for, and that as a function.
FITS = [
    ("gamma_bulge", 0, 1, "(1 / gamma(1 + t) - 1) / (t (1 - t))", lambda t: (mp.rgamma(1 + t) - 1) / (t * (1 - t))),
    ("stirling_rest", 0, 1 / 64, "x times what Stirling's formula lacks of gammaln(x), at t = 1 / x^2", stirling_rest),
    ("digamma_slope", 1, 2, "digamma(t) / (t - its root)", lambda t: mp.digamma(t) / (t - ROOT)),
    ("digamma_rest", 0, 1 / 64, "x^2 (log(x) - 1 / 2x - digamma(x)), at t = 1 / x^2", digamma_rest),
    ("erfinv_middle", 0, 6, "erfinv(x) / x, at t = -log(1 - x^2)", inverse_error_ratio),
    ("erfinv_tail", 1.75, 3.25, "erfinv(x) / (x sqrt(w)), at t = log(w) and w = -log(1 - x^2)", inverse_error_tail),
    ("erfinv_end", 3.25, 6.625, "the same, as far as the smallest probabilities reach", inverse_error_tail),
    ("j0_near", 0, 25, "(j0(x) - 1) / t, at t = x^2", lambda t: (mp.j0(mp.sqrt(t)) - 1) / t),
    ("j1_near", 0, 25, "j1(x) / x, at t = x^2", lambda t: mp.j1(mp.sqrt(t)) / mp.sqrt(t)),
    ("j0_p", 0, 0.04, "Hankel's P of order 0, at t = 1 / x^2", lambda t: hankel(0, t).real),
    ("j0_q", 0, 0.04, "x times Hankel's Q of order 0", lambda t: hankel(0, t).imag / mp.sqrt(t)),
    ("j1_p", 0, 0.04, "Hankel's P of order 1", lambda t: hankel(1, t).real),
    ("j1_q", 0, 0.04, "x times Hankel's Q of order 1", lambda t: hankel(1, t).imag / mp.sqrt(t)),
    ("i0_far", 0, 0.0625, "i0(x) sqrt(x) / exp(x), at t = 1 / x", lambda t: scaled_i(0, 1 / t)),
    ("i1_far", 0, 0.0625, "i1(x) sqrt(x) / exp(x), at t = 1 / x", lambda t: scaled_i(1, 1 / t)),
]


def fit(function, middle, radius):
    """The Chebyshev series, cut where its terms no longer count, in powers of (t - middle) / radius."""
    angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
    values = [function(middle + radius * mp.cos(angle)) for angle in angles]
    series = [mp.fdot(values, [mp.cos(n * angle) for angle in angles]) * (2 if n else 1) / NODES for n in range(NODES)]
    while abs(series[-1]) < TOLERANCE * min(max(map(abs, values)) / 4, 1):
        series.pop()
    if len(series) > NODES - 8:
        raise ValueError("the series has not converged")
    powers, previous, current = [0] * len(series), [0, 1], [1]
    for weight in series:
        for power, factor in enumerate(current):
            powers[power] += weight * factor
        doubled = [0, *(2 * factor for factor in current)]
        previous, current = current, [a - b for a, b in zip(doubled, [*previous, 0, 0])]
    return [float(power) for power in powers]


def page():
    parts = ['"""Written by scripts/fit_special.py."""\n\nfrom .polynomials import polynomial\n']
    for name, low, high, meaning, function in FITS:
        middle, radius = (low + high) / 2, (high - low) / 2
        numbers = ", ".join(map(repr, fit(function, mp.mpf(middle), mp.mpf(radius))))
        listed = textwrap.fill(numbers, 119, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
        parts.append(f"# {meaning}\n{name} = polynomial([\n{listed},\n], {middle!r}, {radius!r})  # fmt: skip\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
