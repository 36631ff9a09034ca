"""Makes parameters of the numbers and arrays that a user's function reads from outside, for each launch to fill.

A path (see `paths.py`) names its parameter. A function that is called brings its own along, as `flux:gamma`. An object
is never passed: the parameter that gets it, such as `self`, is *bound*, which makes it a root of paths.

An integer or a table stays a constant until it is seen to change, since the compiler unrolls loops and spares
divisions for it.
"""

import ast
import builtins
import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy

from ..errors import WorkunitError
from .outside import MEMBERS, NUMBERS, SEED, Frozen, Method, Struct, Table, as_table, is_struct
from .paths import CallSite, Path, Paths, Redirect, parameters_of, spell_out_objects, stored_names
from .source import Source

Arguments = dict[str, Any]

_LIBRARIES = ("math", "cmath", "numpy", "granum", "pykokkos")
_MOST_TEXTS = 1024
_CHANGING = object()
# Integers from one of these up to the next fit the same dtypes, and are alike as exponents.
_INTEGER_CLASSES = (-(2**63), -(2**31), -(2**15), -(2**7), 0, 2, 3, 2**7, 2**8, 2**15, 2**16, 2**31, 2**32)


def _is_numpys(value: Any) -> bool:
    return type(value) is numpy.ndarray


class Rules(NamedTuple):
    """What the caller can pass to a kernel.

    With `stored_only`, what a property or the like would give is left out, so that the translation fails. Where it
    `passes_arrays`, all that `is_array` accepts is an argument; but with `tables`, a small NumPy array never is.
    """

    stored_only: bool = False
    passes_arrays: bool = False
    tables: bool = True
    is_array: Callable[[Any], bool] = _is_numpys


_NUMBERS_ONLY = Rules()


def _is_users(value: Any) -> bool:
    return (
        type(value) is FunctionType
        and not hasattr(value, "source")
        and str(value.__module__).partition(".")[0] not in _LIBRARIES
    )


def _is_function(value: Any) -> bool:
    """A method is none, and would keep its object alive."""
    if not (callable(value) and isinstance(value, Hashable)):
        return False
    return isinstance(getattr(value, "__self__", None), ModuleType | None)


def _unbound(value: Any) -> tuple[Any, tuple[Any, ...]]:
    """The function behind something that can be called, and the object that it gets first."""
    value = getattr(value, "scalar_function", value)
    if type(value) is MethodType:
        return value.__func__, (value.__self__,)
    call = getattr(type(value), "__call__", None)  # noqa: B004
    return (call, (value,)) if _is_users(call) else (value, ())


def _is_object(value: Any, rules: Rules) -> bool:
    if value is None or isinstance(value, NUMBERS) or rules.is_array(value):
        return False
    return type(value) not in (tuple, list) or as_table(value) is None


def _like(value: Any) -> Any:
    """For a Python number, another that behaves as it does beside any dtype."""
    if isinstance(value, numpy.generic | bool) or not isinstance(value, NUMBERS):
        return None
    if isinstance(value, int):
        return _INTEGER_CLASSES[bisect_right(_INTEGER_CLASSES, value) - 1]
    return 0.0 if isinstance(value, float) else 0j


class _Reading:
    """What one function finds outside at one call: `arguments` for parameters, and `fixed` things for its namespace."""

    def __init__(self) -> None:
        self.arguments: Arguments = {}
        self.fixed: dict[str, Any] = {}
        self.redirects: dict[CallSite, Redirect] = {}

    def adopt(self, name: str, value: Any) -> str:
        """A called function's argument. An array is passed once, by whatever path it is reached."""
        if not isinstance(value, NUMBERS):
            name = next((known for known, other in self.arguments.items() if other is value), name)
        self.arguments[name] = value
        return name


class _Text:
    """What is known of one code object with some parameters bound. Closures that share it share their translations."""

    def __init__(self, function: FunctionType, bound: Mapping[str, Any], rules: Rules) -> None:
        self.code, source = function.__code__, Source.of(function)
        tree, free = source.parse(), self.code.co_freevars
        if assigned := bound.keys() & stored_names(tree):
            raise source.error(tree, f"{min(assigned)} is an object from outside, and cannot be assigned to")
        tree.args.posonlyargs, tree.args.args = [], [given for given in parameters_of(tree) if given.arg not in bound]
        self._source = replace(source, namespace={}, tree=tree, bound=frozenset(bound))

        def is_object(path: Path) -> bool:
            value = path.follow(path.start(function, bound), rules.is_array, True)[1]
            return _is_object(value, rules) and not hasattr(value, "dtype")

        spell_out_objects(tree, free, is_object)
        finder = Paths(free)
        finder.visit(self._source.parse())
        self._modules: dict[str, Any] = {}
        self._paths: dict[str, Path] = {}
        for text, path in finder.found.items():
            root = path.start(function, bound)
            if isinstance(root, ModuleType) and root.__name__.partition(".")[0] in _LIBRARIES:
                self._modules[path.root] = root
            elif root is not None or path.cell is not None or path.root in bound or not hasattr(builtins, path.root):
                self._paths[text] = path
        self._calls = [site for site in finder.calls if site.function in self._paths]
        self._draws = any(site.function.rpartition(".")[2] == "rand" for site in finder.calls)
        self._first: dict[str, Any] = {}  # of each integer and table, its only value so far
        self._variants: dict[tuple[Any, ...], Frozen] = {}
        self.constant = None if self._paths or self._draws else self.read(function, bound, (), rules)[0]

    def read(
        self, function: FunctionType, bound: Mapping[str, Any], callers: tuple[Any, ...], rules: Rules
    ) -> tuple[Frozen, Arguments]:
        reading, found = _Reading(), {}
        for whole, path in self._paths.items():
            root = path.start(function, bound)
            text, value = path.follow(root, rules.is_array, rules.stored_only)
            found[whole] = value if text == whole else None
            if (dtype := _declared(root, path, value)) is not None:
                reading.arguments[text] = _as_member(value, dtype)
                continue
            self._sort(text, value, reading, (*callers, function), rules)
        for site in self._calls:
            helper, owner = _unbound(found[site.function])
            if _is_users(helper) and helper not in callers:
                self._follow(site, helper, owner, found, reading, (*callers, function), rules)
        if self._draws and rules.passes_arrays:
            reading.arguments[SEED] = numpy.uint64(0)
        classes = {name: _like(value) for name, value in reading.arguments.items()}
        key: tuple[Any, ...] = (*classes.items(), *reading.fixed.items(), *reading.redirects.values())
        key += (*map(type, classes.values()), *map(type, reading.fixed.values()))
        if key not in self._variants:
            self._variants[key] = self._variant(function, bound, classes, reading)
        return self._variants[key], reading.arguments

    def _sort(self, text: str, value: Any, reading: _Reading, callers: tuple[Any, ...], rules: Rules) -> None:
        """Each path is an argument, or else a constant or a library's function."""
        if isinstance(value, numpy.number | numpy.bool | float | complex):
            reading.arguments[text] = value
        elif isinstance(value, int):
            if not isinstance(value, bool) and -(2**63) <= value < 2**63 and self._varies(text, value):
                reading.arguments[text] = int(value)
            else:
                reading.fixed[text] = value
        elif (rules.tables or not _is_numpys(value)) and (table := as_table(value)) is not None:
            if self._varies(text, table.spelling):
                names = tuple([f"{text}#{place}" for place in range(len(table.items))])
                reading.arguments.update(zip(names, table.items))
                table = Table(table.shape, names, table.dtype, "")
            reading.fixed[text] = table
        elif rules.passes_arrays and rules.is_array(value):
            reading.arguments[text] = value
        elif is_struct(value):
            reading.fixed[text] = value if value in callers else _struct(value, (*callers, value), rules)
        elif _is_function(value):
            helper = _unbound(value)[0]
            if helper in callers or not _is_users(helper):
                reading.fixed[text] = value

    def _follow(
        self,
        site: CallSite,
        helper: FunctionType,
        owner: tuple[Any, ...],
        found: Mapping[str, Any],
        reading: _Reading,
        callers: tuple[Any, ...],
        rules: Rules,
    ) -> None:
        """A call of another function of the user's, which is specialised for the objects that it gets."""
        names = helper.__code__.co_varnames[: helper.__code__.co_argcount]
        bound, origins, dropped = dict(zip(names, owner)), {}, []
        if bound and getattr(found[site.function], "__name__", "") == site.function.rpartition(".")[2] != site.function:
            origins[names[0]] = site.function.rpartition(".")[0]
        for place, (name, text) in enumerate(zip(names[len(owner) :], site.arguments)):
            if _is_object(found.get(text), rules):
                bound[name], origins[name] = found[text], text
                dropped.append(place)
        called = f"{site.function}({', '.join(site.arguments)})" if dropped else site.function
        reading.fixed[called], its_own = _text_of(helper, bound, rules).read(helper, bound, callers, rules)
        further = []
        for name, value in its_own.items():
            root = re.split(r"\W", name, maxsplit=1)[0]
            ours = (
                name if name == SEED else origins[root] + name[len(root) :] if root in origins else f"{called}:{name}"
            )
            further.append(reading.adopt(ours, value))
        reading.redirects[site] = Redirect(called, tuple(dropped), tuple(further))

    def _varies(self, text: str, value: Any) -> bool:
        if self._first.setdefault(text, value) != value:
            self._first[text] = _CHANGING
        return self._first[text] is _CHANGING

    def _variant(
        self, function: FunctionType, bound: Mapping[str, Any], classes: Arguments, reading: _Reading
    ) -> Frozen:
        fixed = reading.fixed
        # A library's function keeps its spelling, since the translator knows it by its last name.
        theirs = [self._paths[text] for text, value in fixed.items() if callable(value) and not is_struct(value)]
        roots = {path.root: path.start(function, bound) for path in theirs}
        modules = {name: root for name, root in roots.items() if isinstance(root, ModuleType)}
        named = {*classes, *(text for text, value in fixed.items() if not callable(value) or is_struct(value))}
        named |= {path.texts[-1] for path in theirs if path.root not in modules}
        tree = Paths(self.code.co_freevars, named, reading.redirects).visit(self._source.parse())
        tree.args.args += [ast.arg(name) for name in classes]
        source = replace(self._source, namespace=self._modules | modules | fixed, tree=tree, lifted=classes)
        return Frozen(function.__name__, self.code, source)


def _declared(root: Any, path: Path, value: Any) -> Any:
    """The dtype in the annotation of a functor's member, if the path is such a one and a number."""
    if len(path.steps) == 1 and type(value) in (int, float, bool):
        return getattr(root, MEMBERS, {}).get(path.steps[0][1])
    return None


def _as_member(value: Any, dtype: Any) -> Any:
    """A member with an annotation is always a parameter. A float is not cut down to an integer."""
    if dtype == numpy.float64:
        return float(value)
    return dtype.type(value) if dtype.kind in "bfc" else value


def _struct(made_from: type, callers: tuple[Any, ...], rules: Rules) -> Struct:
    methods = {}
    rules = rules._replace(passes_arrays=False, tables=True)
    for name, member in (item for base in made_from.__mro__[::-1] for item in vars(base).items()):
        function: Any = member.fget if isinstance(member, property) else member
        if _is_users(function) and (name == "__init__" or not name.startswith("__")):
            if function.__code__.co_filename.startswith("<string") or function.__module__ == "collections":
                continue  # generated, as for a dataclass
            with suppress(WorkunitError):  # it has no source, and may never be called
                frozen, numbers = _text_of(function, {}, rules).read(function, {}, callers, rules)
                methods[name] = Method(name, frozen, tuple(numbers.values()))
    return Struct(made_from, tuple(methods.values()))


_texts: dict[tuple[Any, ...], _Text] = {}  # by the identity of the code, which each keeps alive


def _text_of(function: FunctionType, bound: Mapping[str, Any], rules: Rules) -> _Text:
    key = (id(function.__code__), *bound)
    text = _texts.get(key)
    if text is None:
        if len(_texts) >= _MOST_TEXTS:
            _texts.clear()
        text = _texts[key] = _Text(function, bound, rules)
    return text


def lifted(
    function: Callable[..., Any],
    rules: Rules = _NUMBERS_ONLY,
    objects: Mapping[str, Any] | None = None,
) -> tuple[Any, Arguments]:
    """What to translate in place of a function or a method, and the arguments for its further parameters, as they
    are now. The parameters named in `objects` are bound to these, and left out.
    """
    bound = objects or {}
    if type(function) is MethodType and type(function.__func__) is FunctionType:
        bound, function = (
            {**dict.fromkeys(function.__code__.co_varnames[:1], function.__self__), **bound},
            function.__func__,
        )
    if type(function) is not FunctionType or "source" in function.__dict__:
        return function, {}
    text = _text_of(function, bound, rules)
    return text.read(function, bound, (), rules) if text.constant is None else (text.constant, {})


class _Same:
    """Equal for one and the same array. One that Granum does not follow must hold the same numbers too."""

    def __init__(self, array: Any) -> None:
        host: Any = (
            array if _is_numpys(array) else None if hasattr(array, "local_slices") else getattr(array, "data", None)
        )
        self._array, self._held = array, host.tobytes() if _is_numpys(host) else host and object()

    def __eq__(self, other: Any) -> bool:
        return type(other) is _Same and self._array is other._array and self._held == other._held


def surroundings(
    function: Callable[..., Any],
    rules: Rules = _NUMBERS_ONLY,
    objects: Mapping[str, Any] | None = None,
) -> tuple[Any, ...]:
    """This is equal for as long as all that the function reads from outside stays the same."""
    variant, arguments = lifted(function, rules, objects)
    return variant, *(repr(value) if isinstance(value, NUMBERS) else _Same(value) for value in arguments.values())
