"""`numpy.testing` for Granum's arrays. Its assertions gather what they compare, so every rank must call them."""

import functools
from typing import Any

import numpy.testing

from ._core.array import ndarray as ndarray
from ._core.host_targets import on_host
from .runtime.graph.taping import paused as _paused


def __getattr__(name: str) -> Any:
    if name not in numpy.testing.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    original = getattr(numpy.testing, name)
    if not name.startswith("assert_") or not any(word in name for word in ("equal", "close", "array")):
        return original

    @functools.wraps(original)
    @_paused  # comparing loses no gradient
    def assertion(*arguments: Any, **options: Any) -> Any:
        return original(*on_host(arguments), **{key: on_host(value) for key, value in options.items()})

    return assertion
