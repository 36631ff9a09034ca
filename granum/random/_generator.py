"""NumPy's `Generator`."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype, as_shape
from .._core.handle import is_any_scalar
from .._core.host_targets import on_host
from .._numpy.selection import take_along_axis
from .._numpy.sorting import argsort
from ..kernels.operations import FLOAT32, FLOAT64, INT64
from . import _laws as laws
from ._distributions import shape_for, single
from ._picking import Picking
from ._seeding import agreed
from ._stream import draw


def _floats(make: Callable[[Any], Any], size: Any, dtype: DTypeLike, out: Any) -> Any:
    """What `make(size)` draws, in `dtype` and in `out`."""
    target = numpy.dtype(dtype)
    if target not in (FLOAT32, FLOAT64):
        raise TypeError(f"Unsupported dtype {target!r}: random floats are float32 or float64")
    if out is None:
        values = make(size)
        return values.astype(target, copy=False) if isinstance(values, ndarray) else float(target.type(values))
    if not isinstance(out, ndarray | numpy.ndarray) or is_any_scalar(out) or out.dtype != target:
        raise TypeError(f"`out` must be an array of {target}")
    if size is not None and as_shape(size) != out.shape:
        raise ValueError("size must match out.shape when used together")
    out[...] = make(out.shape) if isinstance(out, ndarray) else on_host(make(out.shape))
    return out


class Generator(Picking):
    """Draws arrays in place, with the same numbers for any count of ranks or threads. Make one with `default_rng`.

    Every rank must make the same calls, even for one number. Parameters may be sharded arrays, and broadcast.
    """

    __module__ = "granum.random"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._bits,)

    @property
    def bit_generator(self) -> numpy.random.PCG64:
        """NumPy's own object. Its `state` can be read, saved as JSON, and set."""
        return self._bits

    def __repr__(self) -> str:
        return "Generator(PCG64)"

    def spawn(self, n_children: int) -> list["Generator"]:
        """So many independent generators. Every rank gets the same ones."""
        return [Generator(child) for child in self._bits.spawn(n_children)]

    def random(self, size: Any = None, dtype: DTypeLike = FLOAT64, out: Any = None) -> Any:
        """Floats from 0 to below 1. They are NumPy's numbers for this seed, bit for bit, on any ranks."""
        if dtype is FLOAT64 and out is None:
            return self._unit(size)

        def make(size: Any) -> Any:
            shape, target = shape_for(size), as_dtype(dtype)
            return draw(self._bits, shape, target) if shape else single(self._host.random(dtype=target), size)

        return _floats(make, size, dtype, out)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Floats from `low` to below `high`. They are NumPy's numbers for this seed, bit for bit, on any ranks."""
        return self._uniform(low, high, size, ordered=True)

    def standard_normal(self, size: Any = None, dtype: DTypeLike = FLOAT64, out: Any = None) -> Any:
        """Normal numbers with the mean 0 and the standard deviation 1.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return _floats(lambda size: self._draw(laws.standard_normal, size), size, dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: DTypeLike = FLOAT64, method: str = "zig", out: Any = None
    ) -> Any:
        """Exponential waiting times with the mean 1. `method` makes no difference.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return _floats(lambda size: self._draw(laws.standard_exponential, size), size, dtype, out)

    def standard_gamma(self, shape: Any, size: Any = None, dtype: DTypeLike = FLOAT64, out: Any = None) -> Any:
        """Gamma-distributed numbers with the mean `shape` and the scale 1.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return _floats(lambda size: self._draw(laws.standard_gamma, size, shape), size, dtype, out)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: DTypeLike = INT64, endpoint: bool = False
    ) -> Any:
        """Integers from `low` to below `high`, or from 0 to below `low`. `endpoint` includes the bound.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._integers(low, high, size, dtype, endpoint)

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True
    ) -> Any:
        """Slices of `a` along `axis`, or numbers below the integer `a`, with the chances `p`.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._choice(a, size, replace, p, axis)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """A copy of `x` in random order along `axis`, or the numbers below the integer `x`.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._permutation(x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put the slices of `x` along `axis` in random order, in place. The order is not NumPy's."""
        self._shuffle(x, axis)

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Any:
        """A copy with each line along `axis` in a random order of its own. With an axis, it costs a sort."""
        array = as_array(x)
        if out is not None and out.shape != array.shape:
            raise ValueError("out must have the same shape as x")
        if axis is None:
            result = self._permutation(array.reshape(-1), 0).reshape(array.shape)
        else:
            result = take_along_axis(array, argsort(draw(self._bits, array.shape), axis), axis)
        if out is None:
            return result
        out[...] = result
        return out


def default_rng(seed: Any = None) -> Generator:
    """A `Generator` on PCG64. Give every rank the same seed; with None, all take the entropy of rank 0."""
    if isinstance(seed, Generator):
        return seed
    seed = seed.tolist() if isinstance(seed, ndarray) else agreed(seed)
    return Generator(numpy.random.default_rng(seed).bit_generator)  # type: ignore[arg-type]
