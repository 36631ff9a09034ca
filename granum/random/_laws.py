"""The distributions, as fused formulas. Each call of `source` draws a new array of uniform numbers.

Functions have the names and parameters of NumPy's methods.
"""

import math
from collections.abc import Callable
from typing import Any

from .._core.array import ndarray
from .._core.elementwise import apply, run
from .._core.small import door
from ..kernels.operations import FLOAT64, INT64, UINT64, DType, Operator
from ..kernels.workunits import samplers
from ..runtime.graph.flush import is_pending

Source = Callable[[], ndarray]
Parameter = float | ndarray


class Sampler(Operator):
    """Always compiled, with all that fuses with it, so that a seed gives the same bits at every size."""

    interpretable = False

    def __init__(self, function: Callable[..., Any], inputs: tuple[DType, ...], output: DType) -> None:
        super().__init__(function.__name__, inputs, output)
        self.functions = (function,)

    def spell(self, operands: list[str]) -> str:
        return f"{self.name}({', '.join(operands)})"

    def __call__(self, *inputs: Any) -> ndarray:
        alone = not is_pending()
        result = run(self, inputs)
        if alone and door.is_small(result):
            door.ready([result], None, False)  # what follows is then quicker through NumPy than through the window
        return result


_open_uniform = Sampler(samplers.open_uniform, (FLOAT64,), FLOAT64)
_exponential = Sampler(samplers.exponential, (FLOAT64,), FLOAT64)
_normal = Sampler(samplers.normal, (FLOAT64,), FLOAT64)
_poisson = Sampler(samplers.poisson, (FLOAT64, FLOAT64), INT64)
_binomial = Sampler(samplers.binomial, (FLOAT64, INT64, FLOAT64), INT64)
log_of_gamma = Sampler(samplers.log_of_gamma, (FLOAT64, FLOAT64), FLOAT64)
up_to = Sampler(samplers.up_to, (INT64, UINT64), UINT64)
shuffled = Sampler(samplers.shuffled, (INT64, UINT64, UINT64, UINT64, INT64), INT64)


def standard_normal(source: Source) -> ndarray:
    return _normal(source())


def normal(source: Source, loc: Parameter, scale: Parameter) -> ndarray:
    return standard_normal(source) * scale + loc


def lognormal(source: Source, mean: Parameter, sigma: Parameter) -> ndarray:
    return apply("exp", normal(source, mean, sigma))


def standard_exponential(source: Source) -> ndarray:
    return _exponential(source())


def exponential(source: Source, scale: Parameter) -> ndarray:
    return standard_exponential(source) * scale


def standard_gamma(source: Source, shape: Parameter) -> ndarray:
    return apply("exp", log_of_gamma(source(), shape))


def gamma(source: Source, shape: Parameter, scale: Parameter) -> ndarray:
    return standard_gamma(source, shape) * scale


def beta(source: Source, a: Parameter, b: Parameter) -> ndarray:
    return 1 / (1 + apply("exp", log_of_gamma(source(), b) - log_of_gamma(source(), a)))


def chisquare(source: Source, df: Parameter) -> ndarray:
    return gamma(source, df / 2, 2.0)


def f(source: Source, dfnum: Parameter, dfden: Parameter) -> ndarray:
    return chisquare(source, dfnum) * dfden / (chisquare(source, dfden) * dfnum)


def standard_t(source: Source, df: Parameter) -> ndarray:
    return standard_normal(source) / apply("sqrt", chisquare(source, df) / df)


def standard_cauchy(source: Source) -> ndarray:
    return apply("tan", (_open_uniform(source()) - 0.5) * math.pi)


def laplace(source: Source, loc: Parameter, scale: Parameter) -> ndarray:
    side = _open_uniform(source()) * 2 - 1
    return apply("copysign", apply("log", 1 - abs(side)), side) * scale + loc


def logistic(source: Source, loc: Parameter, scale: Parameter) -> ndarray:
    level = _open_uniform(source())
    return apply("log", level / (1 - level)) * scale + loc


def gumbel(source: Source, loc: Parameter, scale: Parameter) -> ndarray:
    return -apply("log", -apply("log", _open_uniform(source()))) * scale + loc


def rayleigh(source: Source, scale: Parameter) -> ndarray:
    return apply("sqrt", exponential(source, 2.0)) * scale


def weibull(source: Source, a: Parameter) -> ndarray:
    return apply("where", a == 0, 0.0, apply("exp", apply("divide", apply("log", standard_exponential(source)), a)))


def pareto(source: Source, a: Parameter) -> ndarray:
    return apply("expm1", standard_exponential(source) / a)


def power(source: Source, a: Parameter) -> ndarray:
    return apply("exp", -standard_exponential(source) / a)


def triangular(source: Source, left: Parameter, mode: Parameter, right: Parameter) -> ndarray:
    level, width = source(), right - left
    rising = apply("sqrt", level * (width * (mode - left))) + left
    falling = -apply("sqrt", (1 - level) * (width * (right - mode))) + right
    return apply("where", level * width <= mode - left, rising, falling)


def geometric(source: Source, p: Parameter) -> ndarray:
    # The bound keeps a certain success from the logarithm of 0.
    failures = standard_exponential(source) / -apply("log1p", apply("maximum", -p, 2.0**-53 - 1))
    return apply("minimum", apply("floor", failures) + 1, math.nextafter(2.0**63, 0)).astype(INT64)


def poisson(source: Source, lam: Parameter) -> ndarray:
    return _poisson(source(), lam)


def binomial(source: Source, n: Parameter, p: Parameter) -> ndarray:
    return _binomial(source(), n, p)


def negative_binomial(source: Source, n: Parameter, p: Parameter) -> ndarray:
    return poisson(source, gamma(source, n, (1 - p) / p))
