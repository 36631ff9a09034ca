"""The variables of a running function, or of a module's top level, to read and to assign from outside."""

import ctypes
import sys
from collections.abc import Iterator, Mapping, MutableMapping
from inspect import CO_OPTIMIZED
from types import FrameType
from typing import Any

from .._core.fusing.cells import MISSING, in_cell


class Variables(MutableMapping[str, Any]):
    """Names mean what they mean to the frame's own code. As the locals of `exec`, it makes that code the frame's."""

    def __init__(self, frame: FrameType) -> None:
        self._frame, code = frame, frame.f_code
        self.globals, self.builtins, self.code = frame.f_globals, frame.f_builtins, code
        self.shared = (*code.co_cellvars, *code.co_freevars)  # with other functions

    @property
    def top_level(self) -> bool:
        return not self.code.co_flags & CO_OPTIMIZED

    def is_global(self, name: str) -> bool:
        """From Python 3.12 on, the top level lists the variables of its comprehensions as its own."""
        return self.top_level or (name not in self.code.co_varnames and name not in self.shared)

    def values_of(self, names: list[str]) -> list[Any]:
        own = self._frame.f_locals
        found = [
            own.get(name, MISSING)
            if name in own or not self.is_global(name)
            else find(name, self.globals, self.builtins)
            for name in names
        ]
        self._forget(own)
        return found

    def assign(self, values: Mapping[str, Any]) -> None:
        own = self._frame.f_locals
        if self.top_level:  # these are the globals, unless `exec` has been given others
            own.update(values)
            return
        for name, value in values.items():
            (self.globals if self.is_global(name) else own)[name] = value
        if sys.version_info < (3, 13):
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(self._frame), 0)
        self._forget(own)

    def _forget(self, own: Any) -> None:
        """Until Python 3.13 these are copies, which would keep the function's arrays alive."""
        if sys.version_info < (3, 13) and not self.top_level:
            own.clear()

    def __getitem__(self, name: str) -> Any:
        (value,) = self.values_of([name])
        if value is not MISSING:
            return value
        if self.is_global(name):
            raise KeyError(name)
        raise unbound(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self.assign({name: value})

    def __delitem__(self, name: str) -> None:
        raise TypeError("a compiled loop deletes no variable")

    def __iter__(self) -> Iterator[str]:
        names = [*self.code.co_varnames, *self.shared]
        return iter([name for name, value in zip(names, self.values_of(names)) if value is not MISSING])

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Called(Variables):
    """Those of a function that a compiled loop has called, and that Python must now finish."""

    def __init__(self, function: Any, values: dict[str, Any]) -> None:
        self.globals, self.builtins, self.code = function.__globals__, function.__builtins__, function.__code__
        self.shared, self._values = (*self.code.co_cellvars, *self.code.co_freevars), values
        self._cells = dict(zip(self.code.co_freevars, function.__closure__ or ()))

    def values_of(self, names: list[str]) -> list[Any]:
        return [self._value_of(name) for name in names]

    def _value_of(self, name: str) -> Any:
        if name in self._cells:
            return in_cell(self._cells[name])
        return find(name, self.globals, self.builtins) if self.is_global(name) else self._values.get(name, MISSING)

    def assign(self, values: Mapping[str, Any]) -> None:
        self._values.update(values)


def variables_of(frame: FrameType) -> Variables:
    """A frame that finishes a turn has those of the frame that it stands in for."""
    if not frame.f_code.co_flags & CO_OPTIMIZED and isinstance(frame.f_locals, Variables):
        return frame.f_locals
    return Variables(frame)


def find(name: str, namespace: Mapping[str, Any], builtins: Mapping[str, Any]) -> Any:
    return namespace[name] if name in namespace else builtins.get(name, MISSING)


def unbound(name: str) -> UnboundLocalError:
    return UnboundLocalError(f"cannot access local variable {name!r} where it is not associated with a value")
