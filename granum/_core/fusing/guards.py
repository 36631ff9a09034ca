"""What a recording has read besides its arguments. It holds for as long as all of that is as it was."""

from collections.abc import Callable
from typing import Any

import numpy

_BY_VALUE = (int, float, complex, str, bytes, numpy.number)


def same(now: Any, then: Any) -> bool:
    """`repr` tells the zeros apart, and finds NaN equal."""
    return now is then or (type(now) is type(then) and issubclass(type(now), _BY_VALUE) and repr(now) == repr(then))


def contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else list(container)


class Guards:
    def __init__(self) -> None:
        self._values: list[tuple[Callable[[], Any], Any]] = []
        self._containers: list[tuple[Any, list[Any]]] = []
        self._host_arrays: list[tuple[Any, tuple[Any, ...]]] = []
        self._arrays: list[tuple[Any, Any, Any, bool]] = []

    def value(self, read: Callable[[], Any]) -> Any:
        """Returns what it reads now."""
        value = read()
        self._values.append((read, value))
        return value

    def container(self, container: Any) -> None:
        self._containers.append((container, contents(container)))

    def host_array(self, array: Any) -> None:
        self._host_arrays.append((array, (array.shape, array.dtype, array.tobytes())))

    def array(self, array: Any) -> None:
        """One of ours. Its elements may change, since each replay reads them in place."""
        self._arrays.append((array, array._base, array._view, array._writeable))

    def hold(self) -> bool:
        for read, then in self._values:
            now = read()
            if now is not then and not same(now, then):
                return False
        for array, base, view, writeable in self._arrays:
            if array._known_base is not base or array._known_view is not view or array._writeable != writeable:
                return False
        for container, earlier in self._containers:
            items = contents(container)
            if len(items) != len(earlier):
                return False
            for place in range(len(items)):
                if not same(items[place], earlier[place]):
                    return False
        for host, state in self._host_arrays:
            if (host.shape, host.dtype, host.tobytes()) != state:
                return False
        return True
