"""NumPy's older interface. With a seed it gives NumPy's very numbers; without one, it draws in parallel."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core.array import ndarray
from ..runtime.graph.flush import forbid_replay
from . import _laws as laws
from ._generator import default_rng
from ._picking import Picking
from ._serial import drawing, picking
from ._serial.drawing import Stream


class RandomState(Picking):
    """NumPy's older interface. A seed gives exactly NumPy's numbers, on any count of ranks.

    Every rank then draws all of them, and keeps its share. Without a seed, or given a `PCG64`, each draws only its
    share, as a `Generator` does. Every rank must make the same calls, even for one number.
    """

    __module__ = "granum.random"
    _seeded: Stream | None = None  # NumPy's own object, unless the draws are parallel

    def __init__(self, seed: Any = None) -> None:
        self.seed(seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._seeded or self._bits,)

    def seed(self, seed: Any = None) -> None:
        """Start afresh from a seed; with None, all ranks take the entropy of rank 0."""
        if seed is None or isinstance(seed, numpy.random.PCG64 | numpy.random.SeedSequence):
            super().__init__(default_rng(seed).bit_generator)
            self._seeded = None
        else:
            self._seeded = seed if isinstance(seed, Stream) else Stream(drawing.on_host(seed))

    def get_state(self, legacy: bool = True) -> Any:
        """NumPy's state if there was a seed, and otherwise the dict of `PCG64.state`. All ranks have the same."""
        return dict(self._bits.state) if self._seeded is None else self._seeded.get_state(legacy)  # type: ignore[call-overload]

    def set_state(self, state: Any) -> None:
        """Go back to a state from `get_state`, or from NumPy's, on any number of ranks."""
        kind = state.get("bit_generator") if isinstance(state, dict) else "MT19937"
        if kind == "PCG64":
            bits = numpy.random.PCG64(0)
            bits.state = state
            return self.seed(bits)
        stream = Stream(getattr(numpy.random, kind)(0) if kind in ("Philox", "SFC64", "PCG64DXSM") else 0)
        stream.set_state(state if isinstance(state, dict) else tuple(map(drawing.on_host, state)))
        self.seed(stream)

    @property
    def _stream(self) -> Stream:
        """For what NumPy draws: everything after a seed, and otherwise the distributions that have no formula."""
        forbid_replay("draw random numbers")
        return self._seeded or Stream(self._bits)

    def _draw(self, law: Callable[..., ndarray], size: Any, *given: Any) -> Any:
        if self._seeded is None:
            return super()._draw(law, size, *given)
        return drawing.elementwise(self._stream, law.__name__, size, *given)

    def _draw_prepared(self, law: Callable[..., ndarray], size: Any, *parameters: Any) -> Any:
        if self._seeded is None:
            return super()._draw_prepared(law, size, *parameters)
        return self._draw(law, size, *parameters)

    def random(self, size: Any = None) -> Any:
        """Floats from 0 to below 1."""
        return self._unit(size) if self._seeded is None else drawing.elementwise(self._stream, "random_sample", size)

    random_sample = random

    def rand(self, *shape: int) -> Any:
        """Floats from 0 to below 1, with the extents as separate arguments."""
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        """Standard normal numbers, with the extents as separate arguments."""
        return self.standard_normal(shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: DTypeLike = int) -> Any:
        """Integers from `low` to below `high`, or from 0 to below `low`.

        After a seed, each rank briefly holds the whole result if the bounds are arrays and `dtype` has under 32 bits.
        """
        if self._seeded is None:
            return self._integers(low, high, size, dtype, endpoint=False)
        return drawing.integers(self._stream, low, high, size, dtype)

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        """Integers from `low` to `high`, or from 1 to `low`, with both ends. NumPy has deprecated it for `randint`."""
        low, high = (1, low) if high is None else (low, high)
        return self.randint(low, int(high) + 1, size, numpy.int64)

    def tomaxint(self, size: Any = None) -> Any:
        """Integers from 0 to the largest `int64`. Every rank draws all of them, and keeps its share."""
        return drawing.elementwise(self._stream, "tomaxint", size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Floats from `low` to below `high`."""
        if self._seeded is None:
            return self._uniform(low, high, size, ordered=False)
        return drawing.elementwise(self._stream, "uniform", size, low, high)

    def standard_normal(self, size: Any = None) -> Any:
        """Normal numbers with the mean 0 and the standard deviation 1."""
        return self._draw(laws.standard_normal, size)

    def standard_exponential(self, size: Any = None) -> Any:
        """Exponential waiting times with the mean 1."""
        return self._draw(laws.standard_exponential, size)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        """Gamma-distributed numbers with the mean `shape` and the scale 1."""
        return self._draw(laws.standard_gamma, size, shape)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        """Counts of good items in a sample without replacement. Every rank draws all, and keeps its share."""
        return drawing.elementwise(self._stream, "hypergeometric", size, ngood, nbad, nsample)

    def logseries(self, p: Any, size: Any = None) -> Any:
        """Counts from 1 up, with chances as `p ** k / k`. Every rank draws all, and keeps its share."""
        return drawing.elementwise(self._stream, "logseries", size, p)

    def noncentral_chisquare(self, df: Any, nonc: Any, size: Any = None) -> Any:
        """Chi-squared numbers with the non-centrality `nonc`. Every rank draws all, and keeps its share."""
        return drawing.elementwise(self._stream, "noncentral_chisquare", size, df, nonc)

    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
        """Fisher's F with the non-centrality `nonc`. Every rank draws all, and keeps its share."""
        return drawing.elementwise(self._stream, "noncentral_f", size, dfnum, dfden, nonc)

    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        """Angles around `mu`, with the concentration `kappa`. Every rank draws all, and keeps its share."""
        return drawing.elementwise(self._stream, "vonmises", size, mu, kappa)

    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        """Inverse Gaussian numbers. Every rank draws all, and keeps its share."""
        return drawing.elementwise(self._stream, "wald", size, mean, scale)

    def zipf(self, a: Any, size: Any = None) -> Any:
        """Counts from 1 up, with chances as `k ** -a`. Every rank draws all, and keeps its share."""
        return drawing.elementwise(self._stream, "zipf", size, a)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        """How `n` trials fall among outcomes with the chances `pvals`, along a new last axis."""
        if self._seeded is None:
            return super().multinomial(n, pvals, size)
        return drawing.vectors(self._stream, size, len(pvals), self._stream.multinomial, n, pvals)

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        """Shares that sum to one along a new last axis, with the concentrations `alpha`."""
        if self._seeded is None:
            return super().dirichlet(alpha, size)
        return drawing.vectors(self._stream, size, len(alpha), self._stream.dirichlet, alpha)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: Any = "warn",
        tol: float = 1e-8,
        *,
        method: Any = "svd",
    ) -> Any:
        """Normal vectors with this mean and covariance, along a new last axis. Every rank factors the whole matrix."""
        if self._seeded is None:
            return super().multivariate_normal(mean, cov, size, check_valid, tol, method=method)
        draw, centre = self._stream.multivariate_normal, numpy.asarray(drawing.on_host(mean))
        return drawing.vectors(self._stream, size, centre.size, draw, centre, cov, check_valid=check_valid, tol=tol)

    def bytes(self, length: int) -> bytes:
        """So many random bytes, the same on every rank."""
        return super().bytes(length) if self._seeded is None else self._stream.bytes(length)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        """Elements of the vector `a`, or numbers below the integer `a`, with the chances `p`."""
        if self._seeded is None:
            return self._choice(a, size, replace, p, 0)
        return picking.choice(self._stream, a, size, replace, p)

    def permutation(self, x: Any) -> Any:
        """A copy of `x` with its rows in random order, or the numbers below the integer `x`."""
        return self._permutation(x, 0) if self._seeded is None else picking.permutation(self._stream, x)

    def shuffle(self, x: Any) -> None:
        """Put the rows of `x` in random order, in place."""
        return self._shuffle(x, 0) if self._seeded is None else picking.shuffle(self._stream, x)
