"""What a recording has read besides its arguments. It holds for as long as all of that is as it was.

The program's objects are held weakly, so that a recording keeps none of them, and none of their arrays, alive.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any
from weakref import proxy, ref

import numpy

from . import pure

_BY_VALUE = (int, float, complex, str, bytes, numpy.number)


def same(now: Any, then: Any) -> bool:
    """`repr` tells the zeros apart, and finds NaN equal."""
    return now is then or (type(now) is type(then) and issubclass(type(now), _BY_VALUE) and repr(now) == repr(then))


def contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else list(container)


class _Weak(ref[Any]):
    """Unlike a reference of the program's own, it stands for its object."""


def held(value: Any, on_loss: Callable[[Any], None]) -> Any:
    """A weak reference, if the value may lead to arrays and allows one. Otherwise the value itself."""
    if issubclass(type(value), (ModuleType, *_BY_VALUE)) or pure.is_value(value):
        return value
    with suppress(TypeError):
        return _Weak(value, on_loss)
    return value


def owns(holder: Any) -> bool:
    """Whether a result of `held` may keep arrays alive."""
    return type(holder) is not _Weak and type(holder) is not ModuleType and not pure.is_value(holder)


def _is_still(now: Any, then: Any) -> bool:
    return (now is then() and now is not None) if type(then) is _Weak else same(now, then)


class Guards:
    """`on_loss` is called when an object has died, after which they can never hold again."""

    def __init__(self, on_loss: Callable[[Any], None]) -> None:
        self._on_loss = on_loss
        self._values: list[tuple[Callable[[], Any], Any]] = []
        self._containers: list[tuple[Any, list[Any]]] = []
        self._host_arrays: list[tuple[Any, tuple[Any, ...]]] = []
        self._arrays: list[tuple[Any, Any, Any, bool]] = []

    def value(self, read: Callable[[], Any]) -> Any:
        """Returns what it reads now."""
        value = read()
        self._values.append((read, held(value, self._on_loss)))
        return value

    def attribute(self, owner: Any, name: str, default: Any) -> Any:
        is_weak = type(held(owner, self._on_loss)) is _Weak
        return self.value(partial(getattr, proxy(owner, self._on_loss) if is_weak else owner, name, default))

    def container(self, container: Any) -> None:
        self._containers.append((container, [held(item, self._on_loss) for item in contents(container)]))

    def host_array(self, array: Any) -> None:
        self._host_arrays.append((ref(array, self._on_loss), (array.shape, array.dtype, array.tobytes())))

    def array(self, array: Any) -> None:
        """One of ours. Its elements may change, since each replay reads them in place."""
        self._arrays.append((ref(array, self._on_loss), array._base, array._view, array._writeable))

    def hold(self) -> bool:
        for read, then in self._values:
            now = read()
            if now is not then and not _is_still(now, then):
                return False
        for reference, base, view, writeable in self._arrays:
            if (array := reference()) is None:
                return False
            if array._known_base is not base or array._known_view is not view or array._writeable != writeable:
                return False
        for container, earlier in self._containers:
            items = contents(container)
            if len(items) != len(earlier):
                return False
            for place in range(len(items)):
                if not _is_still(items[place], earlier[place]):
                    return False
        for reference, state in self._host_arrays:
            if (host := reference()) is None or (host.shape, host.dtype, host.tobytes()) != state:
                return False
        return True
