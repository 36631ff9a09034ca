"""NumPy's functions, submodules and methods that Granum has no version of, under Granum's names."""

import sys
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy

from . import by_numpy


def _counterpart(module: str) -> str:
    return "numpy" + module.removeprefix("granum")


class _Function:
    """It has the attributes of NumPy's too, such as `reduce` in `ma.add.reduce`."""

    def __init__(self, numpys: Callable[..., Any]) -> None:
        self._numpys = numpys
        update_wrapper(self, numpys, updated=())

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return by_numpy.call(self._numpys, arguments, options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _adopted(getattr(self._numpys, name))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Function, (self._numpys,)

    def __repr__(self) -> str:
        return repr(self._numpys)


def _adopted(value: Any) -> Any:
    """Classes, type aliases and constants stay as they are. So do ufuncs, which find Granum by NumPy's protocol."""
    stays = not callable(value) or isinstance(value, type | numpy.ufunc) or hasattr(type(value), "__getitem__")
    return value if stays else _Function(value)


@cache
def _member(module: str, numpys: ModuleType, name: str) -> Any:
    if name.startswith("_") or not hasattr(numpys, name):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    value = getattr(numpys, name)
    return _module(f"{module}.{name}", value) if isinstance(value, ModuleType) else _adopted(value)


@cache
def _module(name: str, numpys: ModuleType) -> ModuleType:
    module = ModuleType(name, numpys.__doc__)
    names = getattr(numpys, "__all__", None) or [member for member in dir(numpys) if not member.startswith("_")]
    vars(module).update(__path__=[], __all__=names, __dir__=lambda: names, __getattr__=partial(_member, name, numpys))
    return module


def missing(module: str, name: str) -> Any:
    """What a module of Granum's gives for a name that it lacks: that of NumPy's module in the same place."""
    return _member(module, import_module(_counterpart(module)), name)


class _Submodules:
    """Serves `import granum.ma`. It is asked last, so Granum's own modules come first."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent = _counterpart(name).rpartition(".")[0]
        if not name.startswith("granum.") or "._" in name or not hasattr(sys.modules.get(parent), "__path__"):
            return None
        return None if find_spec(_counterpart(name)) is None else ModuleSpec(name, cls)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _module(spec.name, import_module(_counterpart(spec.name)))

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """It is complete."""


def _method(name: str) -> Callable[..., Any]:
    def method(*arguments: Any, **options: Any) -> Any:
        return by_numpy.call(getattr(numpy.ndarray, name), arguments, options)

    method.__name__, method.__doc__ = name, f"NumPy's `{name}`, on a whole copy of the array on every rank."
    return method


def install(array_class: type) -> None:
    sys.meta_path.append(_Submodules)
    for name, member in vars(numpy.ndarray).items():
        if callable(member) and not name.startswith("_") and not hasattr(array_class, name):
            setattr(array_class, name, _method(name))
