"""Tells a function whose calls depend on the calls before them, so that the ranks cannot share them out."""

import dis
import random
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from inspect import getattr_static
from itertools import islice
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy

from ..kernels.monitor import is_library

_STREAMS = (Iterator, random.Random, numpy.random.Generator, numpy.random.RandomState)
_RANDOM_MODULES = ("random", "numpy.random", "granum.random")
_CHANGING_METHODS = {"add", "append", "appendleft", "extend", "insert", "pop", "popleft", "remove", "update"}
_ITEMS_FOLLOWED = 64


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _is_stream(value: Any) -> bool:
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return isinstance(value, _STREAMS) or ".".join(str(home).split(".")[:2]) in _RANDOM_MODULES


def _holds_state(value: Any) -> bool:
    is_container = isinstance(value, list | dict | set | deque | numpy.ndarray)
    return is_container or (
        hasattr(value, "__dict__") and not isinstance(value, ModuleType | FunctionType | numpy.ufunc)
    )


def _held(value: Any) -> Iterator[Any]:
    if isinstance(value, MethodType | BuiltinMethodType):
        yield from (value.__self__, getattr(value, "__func__", None))
    elif isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, dict | list | tuple):
        yield from islice(value.values() if isinstance(value, dict) else value, _ITEMS_FOLLOWED)
    elif isinstance(value, FunctionType):
        yield from value.__defaults__ or ()
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is still empty
                yield cell.cell_contents


def is_sequential(function: Any) -> bool:
    """Whether it may draw from a generator or an iterator, or change something that outlives the call.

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
            for step in _steps(value.__code__):
                is_outer = step.opname == "STORE_DEREF" and step.argval in value.__code__.co_freevars
                if is_outer or step.opname == "STORE_GLOBAL":
                    return True
                stores = stores or step.opname in ("STORE_ATTR", "STORE_SUBSCR")
                if step.opname == "LOAD_GLOBAL":
                    found.append(value.__globals__.get(step.argval))
                elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_NAME"):
                    names.add(step.argval)
        if "rvs" in names or names.intersection(_RANDOM_MODULES) or any(map(_is_stream, latest.values())):
            return True
        found += [getattr_static(value, name, None) for value in reached.values() for name in names]
    return (stores or bool(names & _CHANGING_METHODS)) and any(map(_holds_state, reached.values()))
