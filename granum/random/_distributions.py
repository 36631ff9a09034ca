"""The methods that `Generator` and `RandomState` share: NumPy's signatures and checks around the formulas."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.forms import as_shape
from .._core.numbers import OURS
from .._numpy import reductions
from .._numpy.creation import asarray, full
from .._numpy.products import matmul
from .._numpy.shapes import stack
from ..comms.geometry.views import Shape
from ..kernels.operations import FLOAT64, INT64, DType
from ..runtime.context import context
from ..runtime.graph.flush import forbid_replay
from . import _laws as laws
from ._stream import draw

# NumPy checks parameters before it draws, so drawing nothing from this generator gives its very errors.
CHECKER = numpy.random.default_rng(0)
_REAL = frozenset((float, int, numpy.float64, OURS[numpy.float64]))


def parameter(value: Any, dtype: DType = FLOAT64) -> Any:
    """A Python number, or an array with axes."""
    if dtype is FLOAT64 and type(value) in _REAL:
        return float(value)
    array = as_array(value)
    if array.dtype.kind == "c":
        raise TypeError("the parameters of a distribution are real")
    return array.astype(dtype, copy=False) if array.ndim else dtype.type(array.item()).item()


def shape_for(size: Any, *parameters: Any) -> Shape:
    shapes = [value.shape for value in parameters if type(value) is ndarray]
    if not shapes:
        return () if size is None else as_shape(size)
    shape = numpy.broadcast_shapes(*shapes) if size is None else as_shape(size)
    if numpy.broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"Output size {shape} is not compatible with broadcast dimensions of inputs {shapes}.")
    return shape


def extremes(*parameters: Any) -> list[list[Any]]:
    """The least values and the greatest, which stand for all in a check."""
    if ndarray not in map(type, parameters):
        return [list(parameters)]
    if any(isinstance(value, ndarray) and not value.size for value in parameters):
        return []
    ends = [[end(v) if isinstance(v, ndarray) else v for v in parameters] for end in (reductions.min, reductions.max)]
    return [[value.item() if isinstance(value, ndarray) else value for value in values] for values in ends]


def single(value: Any, size: Any) -> Any:
    """One number that was drawn on the host: as it is, or an array without axes for `size=()`."""
    return value if size is None else asarray(value)


class Distributions:
    """One number at a time comes from NumPy's generator on the host, which shares the state."""

    def __init__(self, bit_generator: numpy.random.PCG64) -> None:
        if not isinstance(bit_generator, numpy.random.PCG64):
            raise TypeError(f"Granum draws its random numbers from PCG64, not from {type(bit_generator).__name__}")
        self._bits, self._numpy = bit_generator, numpy.random.Generator(bit_generator)

    @property
    def _host(self) -> numpy.random.Generator:
        forbid_replay("draw random numbers")
        return self._numpy

    def _draw(self, law: Callable[..., ndarray], size: Any, *given: Any) -> Any:
        return self._draw_prepared(law, size, *map(parameter, given))

    def _draw_prepared(self, law: Callable[..., ndarray], size: Any, *parameters: Any) -> Any:
        shape = shape_for(size, *parameters)
        if not shape:
            return single(getattr(self._host, law.__name__)(*parameters), size)
        for values in extremes(*parameters):
            getattr(CHECKER, law.__name__)(*values, size=0)
        return law(partial(draw, self._bits, shape), *parameters)

    def _unit(self, size: Any) -> Any:
        shape = () if size is None else as_shape(size)
        return draw(self._bits, shape) if shape else single(self._host.random(), size)

    def _uniform(self, low: Any, high: Any, size: Any, ordered: bool) -> Any:
        low, high = parameter(low), parameter(high)
        shape, width = shape_for(size, low, high), high - low
        for (extreme,) in () if type(width) is float and 0 <= width < inf else extremes(width):
            CHECKER.uniform(0, extreme if ordered else abs(extreme), size=0)
        return draw(self._bits, shape) * width + low if shape else single(low + width * self._host.random(), size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Normal numbers with the mean `loc` and the standard deviation `scale`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.normal, size, loc, scale)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        """Numbers whose logarithm is normal, with this `mean` and `sigma`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.lognormal, size, mean, sigma)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Exponential waiting times with the mean `scale`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.exponential, size, scale)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        """Gamma-distributed numbers with the mean `shape * scale`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.gamma, size, shape, scale)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        """Beta-distributed numbers between 0 and 1, with the mean `a / (a + b)`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.beta, size, a, b)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        """Chi-squared numbers with `df` degrees of freedom.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.chisquare, size, df)

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Any:
        """Fisher's F, with the numerator's and the denominator's degrees of freedom.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.f, size, dfnum, dfden)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        """Student's t with `df` degrees of freedom.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.standard_t, size, df)

    def standard_cauchy(self, size: Any = None) -> Any:
        """Cauchy numbers with the centre 0 and the half-width 1.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.standard_cauchy, size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Numbers whose density falls off exponentially on both sides of `loc`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.laplace, size, loc, scale)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Logistic numbers with the centre `loc` and the width `scale`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.logistic, size, loc, scale)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Gumbel's distribution of maxima, with the mode `loc` and the width `scale`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.gumbel, size, loc, scale)

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        """The lengths of plane vectors whose components are normal with the deviation `scale`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.rayleigh, size, scale)

    def weibull(self, a: Any, size: Any = None) -> Any:
        """Weibull numbers with the exponent `a` and the scale 1.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.weibull, size, a)

    def pareto(self, a: Any, size: Any = None) -> Any:
        """Pareto numbers of the second kind, from 0 up, with the exponent `a`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.pareto, size, a)

    def power(self, a: Any, size: Any = None) -> Any:
        """Numbers between 0 and 1 with the density `a * x ** (a - 1)`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.power, size, a)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        """Numbers whose density rises from `left` to `mode`, and falls to `right`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        left, mode, right = map(parameter, (left, mode, right))
        if reductions.any((left > mode) | (mode > right) | (left == right)):
            raise ValueError("a triangular distribution needs left <= mode <= right, and left < right")
        return self._draw_prepared(laws.triangular, size, left, mode, right)

    def geometric(self, p: Any, size: Any = None) -> Any:
        """Counts of trials up to the first success, which has the chance `p`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.geometric, size, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        """Poisson counts with the mean `lam`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.poisson, size, lam)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """Counts of successes in `n` trials, each with the chance `p`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw_prepared(laws.binomial, size, parameter(n, INT64), parameter(p))

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """Counts of failures before success number `n`, each success having the chance `p`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        return self._draw(laws.negative_binomial, size, n, p)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> ndarray:
        """How `n` trials fall among outcomes with the chances `pvals`, along a new last axis.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives. Every rank holds `pvals`,
        which is one vector, and the outcomes are drawn in halves: about log2 of their number of binomial draws.
        """
        trials, chances = parameter(n, INT64), numpy.array(pvals, FLOAT64)
        if chances.ndim != 1:
            raise ValueError("pvals must be one vector of chances")
        shape = shape_for(size, trials)
        for (least,) in extremes(trials)[:1]:
            CHECKER.multinomial(least, chances, size=0)
        chances[-1] = max(1 - chances[:-1].sum(), 0)  # as in NumPy, the last outcome takes what is left
        levels = (len(chances) - 1).bit_length()
        padded = numpy.pad(chances, (0, 2**levels - len(chances)))
        counts = full((*shape, 1), as_array(trials)[..., None], INT64)
        for level in range(levels):
            first, second = padded.reshape(2**level, 2, -1).sum(-1).T
            share = numpy.divide(first, first + second, out=numpy.zeros_like(first), where=first > 0)
            taken = laws.binomial(partial(draw, self._bits, counts.shape), counts, as_array(share))
            counts = stack([taken, counts - taken], -1).reshape(*shape, 2 ** (level + 1))
        return asarray(counts[..., : len(chances)], copy=True)

    def dirichlet(self, alpha: Any, size: Any = None) -> ndarray:
        """Shares that sum to one along a new last axis, with the concentrations `alpha`.

        A seed gives the same array on any number of ranks: NumPy's from `RandomState`, and another from `Generator`.
        """
        weights = as_array(alpha)
        if weights.ndim != 1 or not (weights >= 0).all():
            raise ValueError("alpha must be one-dimensional, and none of it negative")
        logarithms = laws.log_of_gamma(draw(self._bits, (*shape_for(size), weights.size)), weights)
        shares = apply("exp", logarithms - logarithms.max(-1, keepdims=True))
        return apply("divide", shares, shares.sum(-1, keepdims=True))

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: Any = "warn",
        tol: float = 1e-8,
        *,
        method: Any = "svd",
    ) -> ndarray:
        """Normal vectors with this mean and covariance, along a new last axis.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives. Every rank factors the
        whole covariance matrix on its host.
        """
        centre, spread = numpy.asarray(mean, FLOAT64), numpy.asarray(cov, FLOAT64)
        CHECKER.multivariate_normal(centre, spread, 0, check_valid, tol, method=method)
        variances, axes = numpy.linalg.eigh(spread)
        root, job = axes * numpy.sqrt(abs(variances)) @ axes.T, context().job
        job.broadcast(root)  # LAPACK's rounding may depend on a rank's threads
        normals = laws.standard_normal(partial(draw, self._bits, (*shape_for(size), centre.size)))
        return matmul(normals, root) + centre

    def bytes(self, length: int) -> bytes:
        """So many random bytes, the same on every rank."""
        return self._host.bytes(length)
