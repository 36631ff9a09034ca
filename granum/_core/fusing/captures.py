"""What a fused function reads besides its arguments: globals, closures, and the attributes of objects among them."""

import dis
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy

_MOST_WATCHED = 512  # values; a call looks at each
_DEEPEST = 4
_GONE = object()
_PLAIN = (bool, int, float, complex, str, bytes, numpy.generic)

Getter = Callable[[], Any]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _GONE


def _item(items: list[Any], place: int) -> Any:
    return items[place] if place < len(items) else _GONE


def _is_library(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] in ("granum", "numpy", "scipy", "builtins")


class Captures:
    """The values that a function can reach by name, as they were when it was recorded."""

    def __init__(self, roots: list[Any]) -> None:
        self._watched: list[tuple[Getter, Any]] = []
        self._arrays: list[tuple[Any, bytes]] = []
        self._seen: dict[int, Any] = {}  # kept alive, or a later object could get one's id
        self._names: set[str] = set()  # of the attributes that the code found so far uses
        for root in roots:
            self._look_into(root, 0)
        self._seen.clear()

    def watch_array(self, array: Any) -> None:
        self._arrays.append((array, array.tobytes()))

    def _watch(self, getter: Getter, depth: int) -> None:
        if len(self._watched) < _MOST_WATCHED:
            value = getter()
            self._watched.append((getter, value))
            self._look_into(value, depth + 1)

    def _look_into(self, value: Any, depth: int) -> None:
        if depth > _DEEPEST or id(value) in self._seen or isinstance(value, _PLAIN):
            return
        self._seen[id(value)] = value
        if isinstance(value, numpy.ndarray):
            self.watch_array(value)
        elif isinstance(value, MethodType):
            self._look_into(value.__func__, depth)
            self._look_into(value.__self__, depth)
        elif isinstance(value, partial):
            self._look_into((value.func, value.args, value.keywords), depth)
        elif isinstance(value, FunctionType):
            self._look_into_function(value, depth)
        elif isinstance(value, dict):
            for key in value:
                self._watch(partial(value.get, key, _GONE), depth)
        elif isinstance(value, list | tuple):
            for place in range(min(len(value), _MOST_WATCHED)):
                if isinstance(value, tuple):  # its items cannot change
                    self._look_into(value[place], depth + 1)
                else:
                    self._watch(partial(_item, value, place), depth)
        elif not (getattr(value, "__name__", "") in ("granum", "numpy", "math") or _is_library(value)):
            self._look_into_object(value, depth)

    def _look_into_function(self, function: FunctionType, depth: int) -> None:
        if _is_library(function):
            return
        instructions = [one for code in _codes(function.__code__) for one in dis.get_instructions(code)]
        self._names |= {one.argval for one in instructions if one.opname in ("LOAD_ATTR", "LOAD_METHOD")}
        for name in dict.fromkeys(one.argval for one in instructions if one.opname == "LOAD_GLOBAL"):
            if name in function.__globals__:
                self._watch(partial(function.__globals__.get, name, _GONE), depth)
        for cell in function.__closure__ or ():
            self._watch(partial(_contents, cell), depth)
        self._look_into((function.__defaults__, function.__kwdefaults__, getattr(function, "__wrapped__", None)), depth)

    def _look_into_object(self, value: Any, depth: int) -> None:
        """Only plain attributes that the code names: a property could do anything."""
        done: set[str] = set()
        while names := sorted(self._names - done):
            done.update(names)
            for name in names:
                member = None if isinstance(value, ModuleType) else getattr(type(value), name, None)
                if isinstance(member, FunctionType):
                    self._look_into(member, depth)
                elif not isinstance(member, property) and (
                    member is not None or name in getattr(value, "__dict__", ())
                ):
                    self._watch(partial(getattr, value, name, _GONE), depth)

    def unchanged(self) -> bool:
        for getter, then in self._watched:
            now = getter()
            if now is not then and not (
                type(now) is type(then) and isinstance(now, _PLAIN) and repr(now) == repr(then)
            ):
                return False
        return not self._arrays or all(array.tobytes() == then for array, then in self._arrays)
