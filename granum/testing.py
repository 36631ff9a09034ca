"""`numpy.testing` for Granum's arrays. Its assertions gather what they compare, so every rank must call them."""

import functools
from typing import Any

import numpy.testing

from ._core.array import ndarray


def _gathered(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_gathered, value))
    return value.to_numpy()[()] if isinstance(value, ndarray) else value


def __getattr__(name: str) -> Any:
    if name not in numpy.testing.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    original = getattr(numpy.testing, name)
    if not name.startswith("assert_") or not any(word in name for word in ("equal", "close", "array")):
        return original

    @functools.wraps(original)
    def assertion(*arguments: Any, **options: Any) -> Any:
        return original(*_gathered(arguments), **{key: _gathered(value) for key, value in options.items()})

    return assertion
