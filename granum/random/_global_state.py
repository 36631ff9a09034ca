"""The state behind the module's functions. Once seeded it is NumPy's own, which SciPy and pandas draw from too."""

from collections.abc import Callable
from inspect import signature
from types import MethodType
from typing import Any, Concatenate, ParamSpec

import numpy
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from ._legacy import RandomState
from ._serial.drawing import on_host

_Parameters = ParamSpec("_Parameters")
_NUMPYS = RandomState(numpy.random.random_sample.__self__)  # type: ignore[attr-defined]


class _Unseeded:
    state: RandomState | None = None  # made at its first use, so that an import sends no message


def _numpy_is_seeded() -> bool:
    """By `seed` here or there. NumPy starts from a sequence of fresh entropy, which its `seed` drops."""
    return get_bit_generator().seed_seq is None


def _state() -> RandomState:
    if _numpy_is_seeded():
        return _NUMPYS
    _Unseeded.state = _Unseeded.state or RandomState()
    return _Unseeded.state


def _draw_in_parallel(state: RandomState | None) -> None:
    _Unseeded.state = state
    if _numpy_is_seeded():
        set_bit_generator(numpy.random.MT19937())


def _seed_numpy(seed: Any) -> None:
    if not isinstance(get_bit_generator(), numpy.random.MT19937):
        set_bit_generator(numpy.random.MT19937(0))
    numpy.random.seed(seed)


def seed(seed: Any = None) -> None:
    """Seed the functions of this module, and NumPy's, which SciPy and pandas use. They give exactly NumPy's numbers.

    Every rank then draws all numbers, and keeps its share. With None, each draws only its share again.
    """
    if seed is None:
        _draw_in_parallel(None)
    else:
        _seed_numpy(on_host(seed))


def set_state(state: Any) -> None:
    """Give the functions of this module a state from `get_state`, or from NumPy's, on any number of ranks."""
    restored = RandomState(0)
    restored.set_state(state)
    if restored._seeded is None:
        _draw_in_parallel(restored)
    else:
        _seed_numpy(0)
        numpy.random.set_state(restored.get_state(legacy=False))


def of_shared_state(method: Callable[Concatenate[RandomState, _Parameters], Any]) -> Callable[_Parameters, Any]:
    def function(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> Any:
        return method(_state(), *arguments, **options)

    function.__name__ = function.__qualname__ = method.__name__
    function.__module__, function.__doc__ = RandomState.__module__, method.__doc__
    vars(function)["__signature__"] = signature(MethodType(method, RandomState))  # without `self`
    return function
