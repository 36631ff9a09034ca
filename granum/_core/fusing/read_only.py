"""An outside world in which nothing can change at all, so that no call of a function can depend on an earlier one.

`fuse` finds changes when its one call is over. Many calls could undo each other's, so here a change is refused at once.
Each rank makes its own calls, which must send no message: so Granum's functions and whole arrays become NumPy's.
"""

import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import BuiltinMethodType, FunctionType, ModuleType
from typing import Any, NoReturn

from ...comms.geometry.layouts import REPLICATED
from ...runtime.graph import transfer
from ...runtime.graph.replay import Unreplayable
from .. import handle
from ..array import ndarray
from . import bytecode, pure
from .guards import Guards
from .outside import Outside, Watched, has_twin

_ATOMS = frozenset((int, float, complex, bool, str, type(None)))
# `fuse` does not list these, since it would have to follow its symbols through them.
_BUILTINS = {id(getattr(builtins, name)) for name in ("bin", "chr", "format", "frozenset", "hex", "oct", "ord", "repr")}
_ERRORS = (ArithmeticError, AssertionError, LookupError, UnboundLocalError, ValueError)  # no stand-in causes these
_READING = {*dir(tuple), *dir(frozenset), "get", "items", "keys", "values", "__reversed__"}
_NAMESAKES = {"granum.special": "scipy.special", "granum.linalg": "numpy.linalg", "granum.fft": "numpy.fft"}


def _frozen(kind: type) -> type:
    """A subclass with only the methods that read."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise Unreplayable(f"change a {kind.__name__}")

    return type(kind.__name__, (kind,), dict.fromkeys(vars(kind).keys() - _READING, refuse))


class _FrozenSet(_frozen(set)):  # type: ignore[misc]
    """A set's order depends on its history, which a copy lacks."""

    _order: tuple[Any, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._order)

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"


_FROZEN: dict[type, type] = {list: _frozen(list), dict: _frozen(dict), set: _FrozenSet}


def _namesake(function: Any) -> Any:
    """NumPy's or SciPy's function for one of Granum's, or None."""
    name = getattr(function, "__name__", "")
    for ours, theirs in (("granum", "numpy"), *_NAMESAKES.items()):
        if vars(import_module(ours)).get(name) is function:
            return getattr(import_module(theirs), name, None)
    return None


class ReadOnly(Outside):
    """Nothing may be pending. `obstacle` is what a function has tried that it cannot do here, or is empty."""

    def __init__(self) -> None:
        super().__init__(self._refuse, Guards(lambda _: None))
        self.obstacle = ""
        self.error: Exception | None = None  # one that the function itself would have raised
        self._numbers: dict[tuple[int, str], Any] = {}

    def _refuse(self, action: str) -> NoReturn:
        self.obstacle = self.obstacle or action  # a library may catch the exception
        raise Unreplayable(action)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Around calls. What ends them becomes the `obstacle` or the `error`."""
        try:
            try:
                yield
            finally:
                self.check_nothing_changed()
        except Unreplayable as refusal:
            self.obstacle = self.obstacle or str(refusal)
        except Exception as error:
            if isinstance(error, _ERRORS) and "read-only" not in str(error):
                self.error = error
            else:
                self.obstacle = self.obstacle or f"tell why it raises {type(error).__name__}"

    def entry(self, function: Any) -> Any:
        """What a library may call in place of a function, with the least delay."""
        given = self.watch(function)
        return self._twin(function) if type(given) is Watched and has_twin(function) else partial(given)

    def watch(self, value: Any) -> Any:
        return value if type(value) in _ATOMS else super().watch(value)

    def _stand_in(self, value: Any) -> Any:
        kind: Any = type(value)
        if value is ndarray or pure.is_sparse(value) or pure.is_launch(value):
            self.refuse("use a class or a launch of Granum's")
        if value is list or value is dict:  # `list.append` would change a frozen list
            return Watched(self, value)
        if pure.is_granums(value):
            return _namesake(value) or self.refuse("call a function of Granum's that NumPy lacks")
        if pure.is_listed(value) or id(value) in _BUILTINS:
            return value
        if kind is type and value.__module__ == "builtins" and issubclass(value, _ERRORS):
            return value
        if kind is ModuleType:
            return self._module(value)
        if kind in _FROZEN:
            return self._frozen_copy(value)
        if kind is BuiltinMethodType and type(value.__self__) in _FROZEN:  # as in `vectorize(table.get)`
            return getattr(self.watch(value.__self__), pure.spelling(value.__name__))
        if kind is tuple or pure.is_record(kind):
            return tuple.__new__(kind, map(self.watch, value))
        if handle.is_scalar(value):
            return value._scalar.value()
        if handle.is_array(value):
            if value._lazy is not None or value._base.mirror is not None or value._base.layout is not REPLICATED:
                self.refuse("read a sharded array that is no argument")
            return self._host_copy(transfer.download_computed(value._base, value._view))
        return super()._stand_in(value)

    def _host_copy(self, array: Any) -> Any:
        copy = array.copy("K")
        copy.flags.writeable = False
        self._untouched.append(("write to a NumPy array", lambda: copy.tobytes() == array.tobytes()))  # as `at` may
        return copy

    def _frozen_copy(self, container: Any) -> Any:
        kind = type(container)
        copy = self._given[id(container)] = _FROZEN[kind]()  # it may hold itself
        if kind is dict:
            dict.update(copy, {self.watch(key): self.watch(item) for key, item in container.items()})
        elif kind is set:
            copy._order = tuple(map(self.watch, container))
            set.update(copy, copy._order)
        else:
            list.extend(copy, map(self.watch, container))
        return copy

    def _module(self, module: ModuleType) -> ModuleType:
        """It keeps each attribute that it is asked for, which makes `math.sqrt` as quick as ever."""
        twin = ModuleType(module.__name__)

        def fetch(spelt: str) -> Any:
            value = vars(twin)[spelt] = self.attribute(module, spelt.removeprefix(bytecode.HIDDEN))
            return value

        vars(twin)["__getattr__"] = fetch
        return twin

    def attribute(self, owner: Any, name: str) -> Any:
        """Numbers are remembered, for speed."""
        key = id(owner), name
        if key not in self._numbers:
            value = super().attribute(owner, name)
            if type(value) not in _ATOMS or id(owner) not in self._given:
                return value
            self._numbers[key] = value
        return self._numbers[key]

    def _twin(self, function: FunctionType) -> FunctionType:
        if function not in self._twins:
            twin = super()._twin(function)
            twin.__code__ = bytecode.without_sites(twin.__code__)  # a compiled loop would not see the stand-ins
        if self.assigns:
            self.refuse(f"assign to {self.assigns}")
        return self._twins[function]

    def call(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if type(function) is FunctionType and function in self._twins:
            return self._twin(function)(*arguments, **options)
        if function is list or function is dict or function is set:
            return function(*arguments, **options)
        return super().call(function, arguments, options)
