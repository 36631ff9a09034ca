"""`help()` has something to say about every public name."""

import inspect
from enum import Enum
from types import ModuleType

import pytest

import granum
from granum._io.files import NpzFile
from granum._numpy.records.array import Records
from granum._numpy.ufuncs import BY_NAME

_INTERNAL = ("granum.comms", "granum.kernels", "granum.runtime")


def is_ours(value):
    if isinstance(value, ModuleType):
        return value.__name__.startswith("granum.") and value.__name__ not in _INTERNAL
    return str(getattr(value, "__module__", None)).startswith("granum") and not isinstance(value, Enum)


def public(path, owner):
    """A module or a class, and all that it offers, each with its dotted name. Plain data needs no docstring."""
    yield path, owner
    if isinstance(owner, ModuleType):
        members = {name: getattr(owner, name) for name in getattr(owner, "__all__", dir(owner)) if name != "comm"}
        members = {name: value for name, value in members.items() if is_ours(value)}
    elif isinstance(owner, type):
        members = {name: value for kind in owner.__mro__[::-1] if is_ours(kind) for name, value in vars(kind).items()}
        members = {name: getattr(owner, name) for name, value in members.items() if is_code(value)}
    else:
        members = {}
    for name, value in members.items():
        if not name.startswith("_"):
            yield from public(f"{path}.{name}", value)


def is_code(value):
    return inspect.isroutine(value) or isinstance(value, property) or inspect.isgetsetdescriptor(value)


def undocumented(path, owner):
    def lacks(value):
        text = (value.__doc__ or "").strip()
        made_up = isinstance(value, type) and text.startswith(f"{value.__name__}(")  # by NamedTuple or dataclass
        return not text or made_up or (isinstance(value, granum.ufunc) and text == granum.ufunc.__doc__.strip())

    return [name for name, value in public(path, owner) if lacks(value)]


@pytest.mark.parametrize("owner", [granum, NpzFile, Records])
def test_every_public_name_has_a_docstring(owner):
    assert undocumented(owner.__name__, owner) == []


def test_a_missing_docstring_is_found(monkeypatch):
    for value in (granum.sum, granum.linalg.solve, granum.random.Generator.beta, granum.nn.Linear, granum.ndarray.T):
        monkeypatch.setattr(value, "__doc__", None)
    monkeypatch.delattr(granum.sin, "__doc__")
    names = {"sum", "linalg.solve", "random.Generator.beta", "nn.Linear", "ndarray.T", "sin"}
    assert {f"granum.{name}" for name in names} <= set(undocumented("granum", granum))


def test_every_ufunc_is_written_out():
    assert all(getattr(granum, name) is function for name, function in BY_NAME.items())


def test_functions_show_their_parameters():
    assert list(inspect.signature(granum.random.normal).parameters) == ["loc", "scale", "size"]
    assert list(inspect.signature(granum.mean).parameters)[:2] == ["a", "axis"]
