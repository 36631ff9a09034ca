"""NumPy's older interface. It draws from PCG64 too, so its numbers are not those of NumPy's Mersenne Twister."""

from collections.abc import Callable
from inspect import signature
from types import MethodType
from typing import Any, Concatenate, ParamSpec

from numpy.typing import DTypeLike

from . import _laws as laws
from ._generator import default_rng
from ._picking import Picking

_Parameters = ParamSpec("_Parameters")


class RandomState(Picking):
    """NumPy's older interface. It draws from PCG64, so a seed does not give the Mersenne Twister's numbers.

    The numbers are the same for any count of ranks. Every rank must make the same calls, even for one number.
    """

    __module__ = "granum.random"

    def __init__(self, seed: Any = None) -> None:
        self.seed(seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._bits,)

    def seed(self, seed: Any = None) -> None:
        """Start afresh from a seed; with None, all ranks take the entropy of rank 0."""
        super().__init__(default_rng(seed).bit_generator)

    def get_state(self, legacy: bool = False) -> dict[str, Any]:
        """The state, as the dict of NumPy's `PCG64.state`. It is the same on every rank."""
        return dict(self._bits.state)

    def set_state(self, state: Any) -> None:
        """Go back to a state from `get_state`, on any number of ranks."""
        self._bits.state = state

    def random(self, size: Any = None) -> Any:
        """Floats from 0 to below 1.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._unit(size)

    random_sample = random

    def rand(self, *shape: int) -> Any:
        """Floats from 0 to below 1, with the extents as separate arguments.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        """Standard normal numbers, with the extents as separate arguments.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self.standard_normal(shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: DTypeLike = int) -> Any:
        """Integers from `low` to below `high`, or from 0 to below `low`.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._integers(low, high, size, dtype, endpoint=False)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Floats from `low` to below `high`.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._uniform(low, high, size, ordered=False)

    def standard_normal(self, size: Any = None) -> Any:
        """Normal numbers with the mean 0 and the standard deviation 1.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._draw(laws.standard_normal, size)

    def standard_exponential(self, size: Any = None) -> Any:
        """Exponential waiting times with the mean 1.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._draw(laws.standard_exponential, size)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        """Gamma-distributed numbers with the mean `shape` and the scale 1.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._draw(laws.standard_gamma, size, shape)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        """Elements of the vector `a`, or numbers below the integer `a`, with the chances `p`.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._choice(a, size, replace, p, 0)

    def permutation(self, x: Any) -> Any:
        """A copy of `x` with its rows in random order, or the numbers below the integer `x`.

        A seed gives the same array on any number of ranks, but not the one that NumPy gives.
        """
        return self._permutation(x, 0)

    def shuffle(self, x: Any) -> None:
        """Put the rows of `x` in random order, in place. The order is not NumPy's."""
        self._shuffle(x, 0)


class _Shared:
    """The state behind the module's functions. It is seeded at its first use, so that an import sends no message."""

    state: RandomState | None = None


def seed(seed: Any = None) -> None:
    """Seed the functions of this module. They then repeat on any number of ranks, but not NumPy's numbers."""
    _Shared.state = RandomState(seed)


def set_state(state: Any) -> None:
    """Give the functions of this module a state from `get_state`, on any number of ranks."""
    restored = RandomState(0)
    restored.set_state(state)
    _Shared.state = restored


def of_shared_state(method: Callable[Concatenate[RandomState, _Parameters], Any]) -> Callable[_Parameters, Any]:
    def function(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> Any:
        _Shared.state = _Shared.state or RandomState()
        return method(_Shared.state, *arguments, **options)

    function.__name__ = function.__qualname__ = method.__name__
    function.__module__, function.__doc__ = RandomState.__module__, method.__doc__
    vars(function)["__signature__"] = signature(MethodType(method, RandomState))  # without `self`
    return function
