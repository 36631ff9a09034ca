"""The one way to bound a cache: its entries are charged to a budget of bytes, and the oldest ones go."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from .policy import PLAN_BYTES, TRANSLATION_BYTES

Value = TypeVar("Value")


class Budget:
    """The `least` newest entries stay, whatever they weigh.

    A cache itself is a plain dict, so a hit costs nothing more. Nothing is refunded, so what goes and when depends on
    the charges alone: ranks that charge alike forget alike.
    """

    def __init__(self, nbytes: int, least: int = 1) -> None:
        self._free, self._least = nbytes, least
        self._entries: deque[tuple[Any, ...]] = deque()

    def keep(self, cache: dict[Any, Any], key: Any, value: Value, nbytes: int) -> Value:
        """Enter a value that takes about so many bytes, and return it."""
        cache[key] = value
        self.charge(nbytes, dict.pop, cache, key, None)
        return value

    def cached(self, weigh: Callable[..., int]) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
        """A decorator. `weigh` gets the function's arguments, and gives the bytes of them and of its result."""
        cache: dict[Any, Any] = {}
        return lambda function: lambda *key: cache.get(key) or self.keep(cache, key, function(*key), weigh(*key))

    def charge(self, nbytes: int, forget: Callable[..., object], *arguments: Any) -> None:
        """`forget(*arguments)` will free these bytes."""
        self._entries.append((nbytes, forget, *arguments))
        self._free -= nbytes
        while self._free < 0 and len(self._entries) > self._least:
            self._forget_oldest()

    def clear(self) -> None:
        while self._entries:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        nbytes, forget, *arguments = self._entries.popleft()
        self._free += nbytes
        forget(*arguments)


plans = Budget(PLAN_BYTES)  # for all that a rank can work out again by itself, with the same result
translations = Budget(TRANSLATION_BYTES)  # apart, since they cost much more to make again
