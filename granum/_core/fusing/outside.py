"""The world as a function sees it while it is recorded, in which nothing that it does can have an effect.

    it reaches for                  and gets                          the guard is on
    what `pure` lists               the thing itself
    a Granum array                  another array over its memory     its view
    a list, dict or NumPy array     a copy, which must not change     its contents
    a sparse matrix                 another over the same `data`      its pattern, and which array that is
    anything else                   a `Watched`                       each attribute, global and cell that is read

A watched Python function is called as a twin with these globals and cells. Any other use of a `Watched` ends the
recording, and the function itself then runs.
"""

import builtins
import enum
import operator
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import numpy

from ...kernels.policy import MOST_WATCHED_ITEMS
from .. import handle
from . import bytecode, pure
from .cells import MISSING, in_cell
from .guards import Guards, contents

_PLAIN_STORES: tuple[Any, ...] = (object.__setattr__, SimpleNamespace.__setattr__)
_PLAIN_ACCESS: tuple[Any, ...] = (object.__getattribute__, SimpleNamespace.__getattribute__, tuple.__getattribute__)


class _Super(NamedTuple):
    after: type
    instance: Any


_FIELDS = (MemberDescriptorType, type(_Super.after))  # of slots and of named tuples


@lru_cache(maxsize=1024)
def _prepared(code: CodeType) -> tuple[bytecode.Survey, CodeType]:
    return bytecode.survey(code), bytecode.renamed(code, pure.spelling)


def _named(value: Any) -> str:
    is_named = issubclass(type(value), type | ModuleType | type(len)) or pure.home(value)
    return str(value.__name__) if is_named else f"an object of the class {type(value).__name__}"


def has_twin(function: Any) -> bool:
    """Whether it is a Python function to look into. Granum's and NumPy's are listed instead, or else refused."""
    home = pure.home(function)
    is_looked_into = home.startswith("granum.nn.") or home.partition(".")[0] not in ("granum", "numpy")
    return type(function) is FunctionType and is_looked_into


class Watched:
    __slots__ = ("parts",)

    def __init__(self, outside: "Outside", real: Any) -> None:
        object.__setattr__(self, "parts", (outside, real))

    def __getattribute__(self, name: str) -> Any:
        outside, real = _parts(self)
        if name.startswith("_") and name != pure.spelling(name):  # only a library asks so, to find out what this is
            outside.refuse(f"hand {_named(real)} to a library")
        return outside.attribute(real, name.removeprefix(bytecode.HIDDEN))

    def __setattr__(self, name: str, value: Any) -> None:
        outside, real = _parts(self)
        outside.assign(real, name.removeprefix(bytecode.HIDDEN), value)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        outside, real = _parts(self)
        return outside.call(real, arguments, options)


def _parts(watched: Watched) -> tuple["Outside", Any]:
    return object.__getattribute__(watched, "parts")


def real(value: Any) -> Any:
    """What a `Watched`, or each in a tuple, stands for."""
    return tuple(map(real, value)) if type(value) is tuple else _parts(value)[1] if type(value) is Watched else value


def _add_special_methods() -> None:
    def forward(name: str) -> Callable[..., Any]:
        return lambda self, *arguments: _parts(self)[0].special(real(self), name, arguments)

    binary = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
    others = """eq ne lt le gt ge hash bool len iter reversed contains getitem setitem neg pos abs
        index int float complex repr str format"""
    for name in (*others.split(), *(side + name for name in binary for side in ("", "r", "i"))):
        setattr(Watched, f"__{name}__", forward(f"__{name}__"))


_add_special_methods()


class _Globals(dict[str, Any]):
    """Fetches each global when it is first used. `given` has them as they were fetched."""

    def __init__(self, outside: "Outside", actual: dict[str, Any]) -> None:
        super().__init__(__builtins__=builtins, __name__=actual.get("__name__"))  # the interpreter looks for these
        self._outside, self._actual = outside, actual
        self.given: dict[str, Any] = {}

    def __missing__(self, spelt: str) -> Any:
        name, guards = spelt.removeprefix(bytecode.HIDDEN), self._outside.guards
        value = guards.value(partial(self._actual.get, name, MISSING))
        if value is MISSING and (value := vars(builtins).get(name, MISSING)) is MISSING:
            self._outside.refuse(f"find {name}")
        self[spelt] = self.given[spelt] = self._outside.watch(value)
        return self[spelt]


class Outside:
    """Of one recording. `originals` has, by the identity of what the function was given, what that stands for.

    `calculate` calls a function of numbers, and `assigns` is an outer name that some function stores into, or empty.
    """

    def __init__(
        self, refuse: Callable[[str], NoReturn], guards: Guards, calculate: Callable[..., Any] = operator.call
    ) -> None:
        self.refuse, self.guards, self._calculate = refuse, guards, calculate
        self.assigns = ""
        self.originals: dict[int, Any] = {}
        self.branches = self.compares_identity = self.has_host_arrays = False
        self._given: dict[int, Any] = {}  # by the identity of the original
        self._attributes: dict[tuple[int, str], Any] = {}
        self._members: dict[tuple[tuple[type, ...], str], Any] = {}
        self._namespaces: dict[int, _Globals] = {}
        self._cells: dict[int, CellType] = {}
        self._twins: dict[FunctionType, FunctionType] = {}
        self._untouched: list[tuple[str, Callable[[], bool]]] = []  # what must hold at the end, or else what was done

    def check_nothing_changed(self) -> None:
        for action, holds in self._untouched:
            if not holds():
                self.refuse(action)
        for namespace in self._namespaces.values():
            for name, value in namespace.given.items():
                if namespace[name] is not value:
                    self.refuse(f"assign to {name.removeprefix(bytecode.HIDDEN)}")

    def close(self) -> None:
        """Its cycles would keep the program's arrays alive until the next collection."""
        vars(self).clear()

    def watch(self, value: Any) -> Any:
        """What the function gets in place of a value from outside. It is the same each time."""
        if id(value) not in self._given:
            given = self._given[id(value)] = self._stand_in(value)
            self.originals[id(given)] = value
        return self._given[id(value)]

    def _stand_in(self, value: Any) -> Any:
        kind: Any = type(value)
        if id(value) in pure.OF_NUMBERS:
            return partial(self._calculate, value)
        if pure.is_listed(value) or handle.is_scalar(value):
            return value
        # Reading a selection or a mirror changes it, on the grounds of operations that may never run.
        if handle.is_array(value) and value._lazy is None and value._base.mirror is None:
            self.guards.array(value)
            return handle.over(value._base, value._view, value._writeable)
        if pure.is_sparse(value):
            return self._sparse_copy(value)
        if kind is numpy.ndarray and not value.dtype.hasobject:
            return self._host_copy(value)
        if (kind is tuple or pure.is_record(kind)) and len(value) <= MOST_WATCHED_ITEMS:
            return tuple.__new__(kind, map(self.watch, value))
        if (kind is list or kind is dict) and len(value) <= MOST_WATCHED_ITEMS:
            return self._container_copy(value)
        return Watched(self, value)

    def _host_copy(self, array: Any) -> Any:
        self.guards.host_array(array)
        self.has_host_arrays, copy = True, array.copy("K")
        copy.flags.writeable = array.flags.writeable
        self._untouched.append(("write to a NumPy array", lambda: copy.tobytes() == array.tobytes()))
        return copy

    def _sparse_copy(self, matrix: Any) -> Any:
        self.guards.container(vars(matrix))
        copy = object.__new__(type(matrix))
        vars(copy).update(vars(matrix))
        before = list(map(id, contents(vars(copy))))
        self._untouched.append(("change a sparse matrix", lambda: list(map(id, contents(vars(copy)))) == before))
        return copy

    def _container_copy(self, container: Any) -> Any:
        self.guards.container(container)
        copy = self._given[id(container)] = type(container)()  # it may hold itself
        if type(container) is list:
            copy += map(self.watch, container)
        elif pure.is_constant(tuple(container)) or all(isinstance(key, enum.Enum | str) for key in container):
            copy.update({self.watch(key): self.watch(item) for key, item in container.items()})
        else:
            return Watched(self, container)
        before = contents(copy)
        action = f"change a {type(container).__name__} that is no argument"
        self._untouched.append((action, lambda: list(map(id, contents(copy))) == list(map(id, before))))
        return copy

    def _namespace(self, actual: dict[str, Any]) -> _Globals:
        if id(actual) not in self._namespaces:
            self._namespaces[id(actual)] = _Globals(self, actual)
        return self._namespaces[id(actual)]

    def _cell(self, name: str, cell: CellType) -> CellType:
        if id(cell) not in self._cells:
            value = self.guards.value(partial(in_cell, cell))
            twin = self._cells[id(cell)] = CellType() if value is MISSING else CellType(self.watch(value))
            given = in_cell(twin)
            self._untouched.append((f"assign to {name}", lambda: in_cell(twin) is given))
        return self._cells[id(cell)]

    def _twin(self, function: FunctionType) -> FunctionType:
        if function not in self._twins:
            code, defaults, by_name = (
                self.guards.attribute(function, name, None) for name in ("__code__", "__defaults__", "__kwdefaults__")
            )
            survey, renamed = _prepared(code)
            if survey.obstacle:
                self.refuse(f"{survey.obstacle}, as {function.__qualname__} does")
            self.assigns = self.assigns or survey.assigns
            self.branches |= survey.branches
            self.compares_identity |= survey.compares_identity
            cells = tuple(map(self._cell, code.co_freevars, function.__closure__ or ()))
            twin = FunctionType(renamed, self._namespace(function.__globals__), None, self.watch(defaults), cells)
            twin.__kwdefaults__ = self.watch(by_name)
            self._twins[function] = twin
        return self._twins[function]

    def call(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        kind, home = type(function), pure.home(function)
        if pure.is_fused(function):
            return self.watch(function.__wrapped__)(*arguments, **options)
        if pure.is_launch(function):
            return self._launch(function, arguments, options)
        if has_twin(function):
            return self._twin(function)(*arguments, **options)
        if kind is MethodType:
            return self.watch(function.__func__)(self.watch(function.__self__), *arguments, **options)
        if kind is partial:
            earlier, named = self.watch(function.args), self.watch(function.keywords)
            return self.watch(function.func)(*earlier, *arguments, **{**named, **options})
        if function is isinstance or function is issubclass:
            return function(*map(real, arguments))
        if function is getattr and type(arguments[0]) is Watched and len(arguments) == 2:
            return self.attribute(real(arguments[0]), arguments[1])
        if function is super:
            return Watched(self, _Super(*map(real, arguments or _implied_by(sys._getframe(2)))))
        if home or type(method := self._member(kind.__mro__, "__call__")) is not FunctionType:
            self.refuse(f"call {_named(function)}")
        return self._bound(method, function, kind)(*arguments, **options)

    def _launch(self, launch: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """The translator needs the workunit itself, and reports what that reads."""
        if type(arguments[-1]) is not Watched:
            self.refuse("launch a workunit that the function defines")
        return launch(*map(real, arguments), **options)

    def _member(self, classes: tuple[type, ...], name: str) -> Any:
        """As it lies in the first of the classes that has it."""
        if (classes, name) not in self._members:
            found = MISSING
            for kind in classes:
                read = partial(vars(kind).get, name, MISSING)
                found = read() if kind is object else self.guards.value(read)
                if found is not MISSING:
                    break
            self._members[classes, name] = found
        return self._members[classes, name]

    def _bound(self, member: Any, instance: Any, owner: type) -> Any:
        """What Python's descriptors make of a member. `instance` is absent where the class itself is asked."""
        kind = type(member)
        if kind is FunctionType or pure.is_fused(member):
            return self.watch(member) if instance is MISSING else partial(self.watch(member), self.watch(instance))
        if kind is staticmethod:
            return self.watch(member.__func__)
        if kind is classmethod:
            return partial(self.watch(member.__func__), self.watch(owner))
        if kind is property and instance is not MISSING:
            return self.watch(member.fget)(self.watch(instance))
        if member is MISSING or hasattr(kind, "__get__"):
            self.refuse(f"tell what an attribute of {owner.__name__} will give")
        return self.watch(member)

    def _is_stored(self, instance: Any, name: str) -> bool:
        """Whether the attribute is plain data in the instance."""
        kind = type(instance)
        if kind.__getattribute__ not in _PLAIN_ACCESS:
            self.refuse(f"read the attributes of {_named(instance)}")
        member = next((vars(parent)[name] for parent in kind.__mro__ if name in vars(parent)), None)
        if type(member) in _FIELDS:
            return True
        return not hasattr(type(member), "__set__") and bool(kind.__dictoffset__) and name in vars(instance)

    def _stored(self, owner: Any, name: str) -> Any:
        if (id(owner), name) not in self._attributes:
            if (value := self.guards.attribute(owner, name, MISSING)) is MISSING:
                self.refuse(f"find {name}")
            self._attributes[id(owner), name] = self.watch(value)
        return self._attributes[id(owner), name]

    def attribute(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        if kind is ModuleType:
            if owner.__name__ in ("granum", "numpy", "scipy"):
                getattr(owner, name)  # they import their submodules on first use
            if name not in vars(owner):
                self.refuse(f"find {owner.__name__}.{name}")
            return self._namespace(vars(owner))[pure.spelling(name)]
        if kind is _Super:
            classes = type(owner.instance).__mro__
            return self._bound(
                self._member(classes[classes.index(owner.after) + 1 :], name), owner.instance, classes[0]
            )
        if issubclass(kind, enum.EnumType) and name in owner.__members__:
            return self.watch(owner[name])
        if issubclass(kind, type) and not hasattr(kind, name):
            return self._bound(self._member(owner.__mro__, name), MISSING, owner)
        if (issubclass(kind, enum.Enum) and name in ("name", "value")) or self._is_stored(owner, name):
            return self._stored(owner, name)
        if (id(owner), f"no {name}") not in self._attributes and kind.__dictoffset__:  # one would hide the class's
            self._attributes[id(owner), f"no {name}"] = self.guards.value(partial(vars(owner).get, name, MISSING))
        return self._bound(self._member(kind.__mro__, name), owner, kind)

    def assign(self, owner: Any, name: str, value: Any) -> None:
        """Only what is there may be stored, as `self.u += 1` does."""
        plain = type(owner).__setattr__ in _PLAIN_STORES
        if not (plain and self._is_stored(owner, name) and value is self._stored(owner, name)):
            self.refuse(f"assign to {name}")

    def special(self, instance: Any, name: str, arguments: tuple[Any, ...]) -> Any:
        """The method behind an operator or a builtin."""
        kind: Any = type(instance)
        member = self._member(kind.__mro__, name)
        if name in ("__eq__", "__ne__", "__hash__") and kind.__eq__ is object.__eq__ and kind.__ne__ is object.__ne__:
            return id(instance) if name == "__hash__" else getattr(object, name)(instance, real(arguments[0]))
        if name == "__bool__" and member is MISSING:
            return self._member(kind.__mro__, "__len__") is MISSING or len(self.watch(instance)) > 0
        if name == "__len__" and member is MISSING:
            raise TypeError(f"object of type {kind.__name__!r} has no len()")
        if type(member) is not FunctionType:
            self.refuse(f"use {name} of {_named(instance)}")
        return self._bound(member, instance, kind)(*arguments)


def _implied_by(frame: Any) -> tuple[Any, Any]:
    """The arguments that `super()` takes from its caller."""
    return frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
