"""The numbers that a user's function names, which must be the same on all ranks if each calls it for its own part."""

import builtins
import dis
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from inspect import getattr_static
from itertools import islice
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakSet

import numpy

from .._core.fusing import bytecode
from ..comms.job.lockstep import checksum
from ..kernels.monitor import is_library
from ..runtime.graph import agreement

_NUMBERS = (int, float, complex, numpy.number, numpy.ndarray)
_ITEMS_FOLLOWED = 64
_stateful: WeakSet[CodeType] = WeakSet()


class Surroundings:
    """As they are now. Text may differ between the ranks, like a path, and so may state that the function changes."""

    def __init__(self, function: Any) -> None:
        self._function, reached = function, _reached(function)
        items = [item for value in reached if type(value) in (list, tuple, dict) for item in _items(value)]
        numbers = [value for value in (*reached, *items) if isinstance(value, _NUMBERS)]
        self._checksums = sorted(set(map(checksum, numbers)))  # the order of finding them differs between processes
        self._codes = [value.__code__ for value in reached if _is_users(value)]

    def have_changed(self) -> bool:
        return Surroundings(self._function)._checksums != self._checksums

    def require_same(self, changed: bool = False) -> None:
        """For sharded work. A function that has once `changed` them on any rank is spared: it may keep a cache."""
        if changed:
            _stateful.update(self._codes)
        elif _stateful.isdisjoint(self._codes):
            agreement.require(self._checksums)


def _is_users(value: Any) -> bool:
    return isinstance(value, FunctionType) and not is_library(value.__code__.co_filename)


def _held(value: Any) -> Iterator[Any]:
    if isinstance(value, MethodType | BuiltinMethodType):
        yield from (value.__self__, getattr(value, "__func__", None))
    elif isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, dict | list | tuple):
        yield from islice(_items(value), _ITEMS_FOLLOWED)
    elif isinstance(value, FunctionType):
        yield from (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is still empty
                yield cell.cell_contents


def _items(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _reached(function: Any) -> list[Any]:
    """The user's own functions are followed, and of other objects the attributes that those name."""
    reached: dict[int, Any] = {}
    names, found = {"__call__"}, [function]
    while latest := {id(value): value for value in found if id(value) not in reached}:
        reached |= latest
        found = [held for value in latest.values() for held in _held(value)]
        for value in filter(_is_users, latest.values()):
            for step in (step for code in bytecode.codes(value.__code__) for step in dis.get_instructions(code)):
                if step.opname == "LOAD_GLOBAL":
                    found.append(value.__globals__.get(step.argval, vars(builtins).get(step.argval)))
                elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                    names.add(step.argval)
        found += [getattr_static(value, name, None) for value in reached.values() for name in names]
    return list(reached.values())
