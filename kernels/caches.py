"""Caches for what `functools` cannot key."""

from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def remember(cache: dict[_Key, _Value], most: int, key: _Key, value: _Value) -> _Value:
    """A full cache starts afresh, so that a hit costs no bookkeeping."""
    if len(cache) >= most:
        cache.clear()
    cache[key] = value
    return value
