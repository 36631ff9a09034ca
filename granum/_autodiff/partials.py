"""The rules of elementwise operations and of reductions.

Each operand has a function that gives its cotangent, or None if it has no gradient. The function's parameters name what
it needs: the result's cotangent `g`, the operands `x`, `y` and `z`, and the result `out`. Ties and kinks go as in JAX.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from .._core.namespace import public
from .._core.rules import RESULT
from .._numpy.user_functions import elementwise
from .points import apply

Partial = Callable[..., Any]
_PLACES = {"x": 0, "y": 1, "z": 2, "out": RESULT}
_LOG2, _LOG10, _ROOT_PI, _ROOT_TAU = math.log(2), math.log(10), math.sqrt(math.pi), math.sqrt(math.tau)

sin, cos, sinh, cosh, exp, exp2, log, sqrt = (
    partial(apply, name) for name in ("sin", "cos", "sinh", "cosh", "exp", "exp2", "log", "sqrt")
)
where, equal, sign, conjugate = (partial(apply, name) for name in ("where", "equal", "sign", "conjugate"))


def _same(g: Any) -> Any:
    return g


def _of_size(g: Any, x: Any) -> Any:
    return g * conjugate(sign(x)) if x.is_complex else g * sign(x)


def _of_base(g: Any, x: Any, y: Any) -> Any:
    return where(equal(y, 0), 0, g * y * apply("power", x, y - 1))


def _of_exponent(g: Any, x: Any, out: Any) -> Any:
    return where(equal(x, 0), 0, g * out * log(x))


def _share(g: Any, own: Any, other: Any, out: Any) -> Any:
    """Of the greater or the lesser of two."""
    return where(equal(own, out), where(equal(other, out), 0.5 * g, g), 0)


def _signed(g: Any, x: Any, y: Any) -> Any:
    return where(apply("signbit", y), -g, g) * sign(x)


def of_complex_sign(g: Any, x: Any, out: Any) -> Any:
    return (g - conjugate(g * out * out)) / (2 * apply("absolute", x))


@elementwise
def _trigamma(x):  # type: ignore[no-untyped-def]
    y, total = 1.0 - x if x < 0.5 else x + 0.0, 0.0
    while y < 16:
        total += 1 / (y * y)
        y += 1
    r = 1 / (y * y)
    total += r / 2 + (1 + r * (1 / 6 - r * (1 / 30 - r * (1 / 42 - r * (1 / 30 - r * 5 / 66))))) / y
    return (math.pi / math.sin(math.pi * x)) ** 2 - total if x < 0.5 else total


def _special(name: str, x: Any) -> Any:
    return x.through(getattr(public.special, name))


_EXTREME = (lambda g, x, y, out: _share(g, x, y, out), lambda g, x, y, out: _share(g, y, x, out))

PARTIALS: dict[str, tuple[Partial | None, ...]] = {
    **dict.fromkeys(("copy", "positive", "fraction", "real"), (_same,)),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "sign", "spacing"), (None,)),
    **dict.fromkeys(("maximum", "minimum", "fmax", "fmin"), _EXTREME),
    **dict.fromkeys(("power", "float_power"), (_of_base, _of_exponent)),
    **dict.fromkeys(("absolute", "fabs"), (_of_size,)),
    **dict.fromkeys(("degrees", "rad2deg"), (lambda g: g * (180 / math.pi),)),
    **dict.fromkeys(("radians", "deg2rad"), (lambda g: g * (math.pi / 180),)),
    "add": (_same, _same),
    "subtract": (_same, lambda g: -g),
    "negative": (lambda g: -g,),
    "multiply": (lambda g, y: g * y, lambda g, x: g * x),
    "divide": (lambda g, y: g / y, lambda g, x, y: -(g / y) * (x / y)),
    "floor_divide": (None, None),
    "remainder": (_same, lambda g, x, y: -g * apply("floor_divide", x, y)),
    "fmod": (_same, lambda g, x, y, out: -g * apply("rint", (x - out) / y)),
    "square": (lambda g, x: 2 * g * x,),
    "reciprocal": (lambda g, out: -g * out * out,),
    "sqrt": (lambda g, out: 0.5 * g / out,),
    "cbrt": (lambda g, out: g / (3 * out * out),),
    "exp": (lambda g, out: g * out,),
    "exp2": (lambda g, out: _LOG2 * g * out,),
    "expm1": (lambda g, x: g * exp(x),),
    "log": (lambda g, x: g / x,),
    "log2": (lambda g, x: g / (_LOG2 * x),),
    "log10": (lambda g, x: g / (_LOG10 * x),),
    "log1p": (lambda g, x: g / (1 + x),),
    "logaddexp": (lambda g, x, y: g / (1 + exp(y - x)), lambda g, x, y: g / (1 + exp(x - y))),
    "logaddexp2": (lambda g, x, y: g / (1 + exp2(y - x)), lambda g, x, y: g / (1 + exp2(x - y))),
    "sin": (lambda g, x: g * cos(x),),
    "cos": (lambda g, x: -g * sin(x),),
    "tan": (lambda g, out: g * (1 + out * out),),
    "sinh": (lambda g, x: g * cosh(x),),
    "cosh": (lambda g, x: g * sinh(x),),
    "tanh": (lambda g, out: g * (1 - out) * (1 + out),),
    "arcsin": (lambda g, x: g / sqrt((1 - x) * (1 + x)),),
    "arccos": (lambda g, x: -g / sqrt((1 - x) * (1 + x)),),
    "arctan": (lambda g, x: g / (1 + x * x),),
    "arcsinh": (lambda g, out: g / cosh(out),),
    "arccosh": (lambda g, out: g / sinh(out),),
    "arctanh": (lambda g, x: g / ((1 - x) * (1 + x)),),
    "arctan2": (lambda g, x, y: g * y / (x * x + y * y), lambda g, x, y: -g * x / (x * x + y * y)),
    "hypot": (
        lambda g, x, out: where(equal(out, 0), 0, g * x / out),
        lambda g, y, out: where(equal(out, 0), 0, g * y / out),
    ),
    "copysign": (_signed, None),
    "heaviside": (None, lambda g, x: where(equal(x, 0), g, 0)),
    "beside": (None, _same),
    "nextafter": (_same, None),
    "ldexp": (lambda g, y: apply("ldexp", g, y), None),
    "mantissa": (lambda g, x: apply("ldexp", g, -apply("exponent", x)),),
    "where": (None, lambda g, x: where(x, g, 0), lambda g, x: where(x, 0, g)),
    "conjugate": (lambda g: conjugate(g),),
    "imag": (lambda g: apply("make_complex", 0, -g),),
    "make_complex": (lambda g: apply("real", g), lambda g: -apply("imag", g)),
    "erf": (lambda g, x: (2 / _ROOT_PI) * g * exp(-x * x),),
    "erfc": (lambda g, x: (-2 / _ROOT_PI) * g * exp(-x * x),),
    "erfinv": (lambda g, out: (_ROOT_PI / 2) * g * exp(out * out),),
    "ndtr": (lambda g, x: g * exp(-0.5 * x * x) / _ROOT_TAU,),
    "ndtri": (lambda g, out: _ROOT_TAU * g * exp(0.5 * out * out),),
    "expit": (lambda g, x, out: g * out / (1 + exp(x)),),
    "logit": (lambda g, x: g / (x * (1 - x)),),
    "xlogy": (lambda g, y: g * log(y), lambda g, x, y: where(equal(x, 0), 0, g * x / y)),
    "gamma": (lambda g, x, out: g * out * _special("digamma", x),),
    "gammaln": (lambda g, x: g * _special("digamma", x),),
    "digamma": (lambda g, x: g * x.through(_trigamma),),
    "j0": (lambda g, x: -g * _special("j1", x),),
    "j1": (lambda g, x, out: g * where(equal(x, 0), 0.5, _special("j0", x) - out / x),),
    "i0": (lambda g, x: g * _special("i1", x),),
    "i1": (lambda g, x, out: g * where(equal(x, 0), 0.5, _special("i0", x) - out / x),),
}

# Here `g` and `out` are spread over the reduced axes. The backward pass shares an extreme's cotangent among its ties.
EXTREMES = ("maximum", "minimum", "fmax", "fmin")
OF_REDUCTIONS: dict[str, tuple[Partial | None, ...]] = {
    **dict.fromkeys(EXTREMES, (lambda g, x, out: where(equal(x, out), g, 0),)),
    "add": (_same,),
    "hypot": PARTIALS["hypot"][:1],
    "logaddexp": (lambda g, x, out: g * exp(x - out),),
    "logaddexp2": (lambda g, x, out: g * exp2(x - out),),
}


class Slope(NamedTuple):
    """`function` takes the result's cotangent and the values at `places`, and gives that of the operand at `place`."""

    place: int
    function: Partial
    places: Sequence[int]


def slope_of(place: int, function: Partial) -> Slope:
    code = function.__code__
    return Slope(place, function, [_PLACES[name] for name in code.co_varnames[1 : code.co_argcount]])
