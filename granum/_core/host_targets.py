"""NumPy arrays that a function is to change. Such an array is whole on every rank, so NumPy does the work."""

from collections.abc import Callable
from typing import Any

from .array import ndarray


def on_host(value: Any) -> Any:
    """With NumPy's arrays in place of Granum's. Collective."""
    if type(value) in (list, tuple):
        return type(value)(map(on_host, value))
    return value.to_numpy()[()] if isinstance(value, ndarray) else value


def change(function: Callable[..., object], *arguments: Any) -> None:
    function(*on_host(arguments))
