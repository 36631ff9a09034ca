"""Whether the ranks can share out the calls of a Python function: not if they depend on the calls before them, and
only if it reads the same values on all ranks."""

import builtins
import dis
import random
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from inspect import getattr_static
from itertools import islice, pairwise
from queue import Queue, SimpleQueue
from types import BuiltinMethodType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy

from ..comms.job.lockstep import checksum
from ..kernels.monitor import is_library
from ..runtime.graph import agreement

_STREAMS = (Iterator, defaultdict, SimpleQueue, Queue, random.Random)
_RANDOM_MODULES = ("random", "numpy.random", "granum.random")
_CHANGING_NAMES = {
    *set(dir(list) + dir(deque)) - {*dir(tuple), "copy"},
    *set(dir(dict)) - {*dir(MappingProxyType), "fromkeys"},
    *set(dir(set)) - set(dir(frozenset)),
    *("at", "copyto", "fill", "place", "put", "putmask"),  # NumPy's
    *("get_nowait", "move_to_end", "read", "readline", "seek", "send", "write"),
    *("setattr", "delattr", "setitem", "iadd", "insort", "insort_left", "insort_right"),
    *("heapify", "heappop", "heappush", "heappushpop", "heapreplace"),
}
_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR")
_FETCHES = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
_NUMBERS = (int, float, complex, numpy.number, numpy.ndarray)
_ITEMS_FOLLOWED = 64


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _is_stream(value: Any) -> bool:
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    numpys = (numpy.random.Generator, numpy.random.RandomState)  # named here, since that imports `numpy.random`
    return isinstance(value, _STREAMS + numpys) or ".".join(str(home).split(".")[:2]) in _RANDOM_MODULES


def _holds_state(value: Any) -> bool:
    if isinstance(value, FunctionType):
        return bool(vars(value).keys() - {"__wrapped__"})
    if isinstance(value, type):
        return value.__module__ not in ("builtins", "numpy")
    is_container = isinstance(value, list | dict | set | deque | bytearray | array | numpy.ndarray)
    return is_container or (hasattr(value, "__dict__") and not isinstance(value, ModuleType | numpy.ufunc))


def _updates_in_place(function: FunctionType) -> bool:
    """Whether it has `name += ...`, where the name may stand for an object from outside."""
    code, pairs = function.__code__, list(pairwise(_steps(function.__code__)))
    given = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]  # the first is an element
    # One step may store a name and load the next.
    stores = [(last, store.argrepr.partition(",")[0]) for last, store in pairs if store.opname.startswith("STORE_FAST")]
    outer = {*given, *(name for last, name in stores if last.opname in _FETCHES)}
    return any(name in outer for last, name in stores if last.opname == "BINARY_OP" and last.argrepr.endswith("="))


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


def is_sequential(function: Any) -> bool:
    """Whether it may draw from a generator or an iterator, or change something that outlives the call."""
    return _reached(function) is None


def require_same_surroundings(function: Any) -> None:
    """For sharded work. State that the function changes may differ between the ranks, and so may text, like a path."""
    reached = _reached(function) or {}
    items = [item for value in reached.values() if type(value) in (list, tuple, dict) for item in _items(value)]
    numbers = [value for value in (*reached.values(), *items) if isinstance(value, _NUMBERS)]
    agreement.require(sorted(set(map(checksum, numbers))))  # the order of finding them differs between processes


def _items(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _reached(function: Any) -> dict[int, Any] | None:
    """All that it may read, by identity, or None if it is sequential.

    The user's own functions are followed, and of other objects the attributes that those name.
    """
    reached: dict[int, Any] = {}
    names, found, stores = {"__call__"}, [function], False
    while latest := {id(value): value for value in found if id(value) not in reached}:
        reached |= latest
        found = [held for value in latest.values() for held in _held(value)]
        for value in latest.values():
            if isinstance(value, MethodType | BuiltinMethodType):
                names.add(getattr(value, "__name__", ""))
            if not isinstance(value, FunctionType) or is_library(value.__code__.co_filename):
                continue
            stores = stores or _updates_in_place(value)
            stores = stores or any(type(words) is tuple and "out" in words for words in value.__code__.co_consts)
            for step in _steps(value.__code__):
                is_outer = step.opname == "STORE_DEREF" and step.argval in value.__code__.co_freevars
                if is_outer or step.opname == "STORE_GLOBAL":
                    return None
                stores = stores or step.opname in _STORES
                if step.opname == "LOAD_GLOBAL":
                    found.append(value.__globals__.get(step.argval, vars(builtins).get(step.argval)))
                elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_NAME"):
                    names.add(step.argval)
        if "rvs" in names or names.intersection(_RANDOM_MODULES) or any(map(_is_stream, latest.values())):
            return None
        found += [getattr_static(value, name, None) for value in reached.values() for name in names]
    changes = (stores or names & _CHANGING_NAMES) and any(map(_holds_state, reached.values()))
    return None if changes else reached
