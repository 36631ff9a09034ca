"""What a nest reads from outside: where each value comes from, and the form for which the nest is compiled."""

from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy

from ..._core import handle
from ..._core.fusing.cells import MISSING, in_cell
from ..._core.numbers import PLAIN
from ...kernels.monitor import is_library
from ...kernels.operations import CPP_TYPES, DType
from ...kernels.policy import LOOP_TUPLE, TINY_EXTENT, limits
from ..definitions import is_users
from ..frames import Variables, find
from ..walks import Walk
from .values import (
    INPUT,
    KINDS,
    LEAST,
    MODEST,
    MOST,
    Array,
    Code,
    Group,
    Number,
    Thing,
    Unsupported,
    Value,
    constant,
    number,
    parts,
)
from .writer import Writer

KIND_OF: dict[type, type] = {kind: kind for kind in KINDS} | PLAIN
_PLAIN_ACCESS: tuple[Any, ...] = (object.__getattribute__, SimpleNamespace.__getattribute__, tuple.__getattribute__)


class Source(NamedTuple):
    """The `key` is looked up in the way `how`, in what an earlier source has given."""

    how: str
    key: Any
    parent: int = -1


_FIELDS = (MemberDescriptorType, type(Source.how))  # of slots and of named tuples


class Geometry(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


def _attribute(owner: Any, name: str) -> Any:
    """Only what can be read without running any of the program's code."""
    kind = type(owner)
    if kind is ModuleType:
        return vars(owner).get(name, MISSING)
    member = MISSING
    for parent in (owner if kind is type else kind).__mro__:
        if (member := vars(parent).get(name, MISSING)) is not MISSING:
            break
    if kind is not type and kind.__getattribute__ not in _PLAIN_ACCESS:
        return MISSING
    is_plain = not hasattr(type(member), "__get__") or type(member) in (FunctionType, staticmethod, *_FIELDS)
    return getattr(owner, name, MISSING) if is_plain and not hasattr(kind, "__getattr__") else MISSING


def _default(function: FunctionType, name: str) -> Any:
    code = function.__code__
    by_place = dict(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ())))
    return (by_place | (function.__kwdefaults__ or {})).get(name, MISSING)


LOOKUPS: dict[str, Any] = {
    "attribute": _attribute,
    "part": getattr,
    "item": lambda table, key: table.get(key, MISSING),
    "global": lambda function, name: find(name, function.__globals__, function.__builtins__),
    "cell": lambda function, name: in_cell(function.__closure__[function.__code__.co_freevars.index(name)]),
    "default": _default,
}


def _is_fused(function: FunctionType) -> bool:
    return function.__code__.co_qualname == "fuse.<locals>.fused" and is_library(function.__code__.co_filename)


def sort_of(value: Any) -> Any:
    """What must stay the same of an object that is neither a number nor an array. It holds on to no data."""
    if is_users(value):
        return value.__code__
    kind = type(value)
    if kind is MethodType or (kind is FunctionType and _is_fused(value)):
        return kind
    named = isinstance(value, str | type | ModuleType | numpy.dtype | numpy.ufunc | FunctionType | type(len))
    return (
        value
        if named or value is None or (kind.__module__.startswith(("numpy", "granum", "_cython")) and callable(value))
        else kind
    )


def is_array(value: Any) -> bool:
    return type(value) is numpy.ndarray or handle.is_array(value)


def geometry(array: Any) -> Geometry | None:
    """Runs no pending work. None for an array that no loop can use."""
    host = array if type(array) is numpy.ndarray else array._host
    if host is None:
        if array._lazy is not None and not limits.alone:  # compacting it would need all ranks
            return None
        view = array._view
        fits = array.dtype in CPP_TYPES and view.shape and max(view.size, *view.shape) <= MODEST
        return Geometry(array.dtype, view.shape, tuple(view.strides)) if fits else None
    size = host.itemsize
    if host.dtype not in CPP_TYPES or not host.ndim or host.size > MODEST or not host.flags.aligned:
        return None
    strides = tuple([stride // size for stride in host.strides])
    whole = host.dtype.kind != "c" or not any([stride % size for stride in host.strides])
    return Geometry(host.dtype, host.shape, strides) if whole and max(host.shape) <= MODEST else None


def plain_number(value: Any) -> Any:
    """Waits for a scalar that is still on the device or in the window."""
    return value._scalar.value() if handle.is_scalar(value) else value


def items_of(value: Any) -> tuple[str, Any] | None:
    kind = type(value)
    if kind is range:
        return "range", (value.start, value.stop, value.step)
    if kind is Walk:
        return value.kind, value.parts
    return (kind.__name__, value) if (kind is tuple or kind is list) and len(value) <= LOOP_TUPLE else None


class Inputs:
    """A `general` nest is compiled for any small extents and any integers, since these have been seen to change."""

    def __init__(self, writer: Writer, variables: Variables, own_names: set[str], general: bool) -> None:
        self._writer, self._variables, self._general = writer, variables, general
        self._assigned = set(filter(variables.is_global, own_names))
        self.sources: dict[Source, int] = {}
        self.objects: list[Any] = []
        self.forms: list[Value] = []
        self.arrays: list[Any] = []  # by their roots

    def read(self, source: Source) -> Value:
        if source not in self.sources:
            if source.how == "variable":
                (value,) = self._variables.values_of([source.key])
            else:
                owner = self.objects[source.parent]
                namespace = vars(owner) if type(owner) is ModuleType else owner
                if namespace is self._variables.globals and source.key in self._assigned:
                    raise Unsupported(
                        f"line {self._writer.line} reads {source.key}, which the loop assigns, by another way"
                    )
                value = LOOKUPS[source.how](owner, source.key)
            if value is MISSING:
                raise Unsupported(f"{source.key} on line {self._writer.line} is not defined, or is no plain value")
            self.add(source, value, type(value) is int and source.key.isupper())
        return self.forms[self.sources[source]]

    def add(self, source: Source, value: Any, fixed: bool = False) -> Value:
        """An integer that is `fixed` becomes a constant, and so does the start of such a range."""
        place = len(self.forms)
        form = self._form(value, f"{INPUT}{place}", fixed) or Thing(sort_of(value), place, sort_of(value) is value)
        self.sources[source] = place
        self.objects.append(value)
        self.forms.append(form)
        self._writer.dtypes.update({code: dtype for code, dtype in parts(form) if isinstance(code, str)})
        return form

    def _form(self, value: Any, name: str, fixed: bool = False) -> Value | None:
        if type(plain := plain_number(value)) in KIND_OF:
            return self._number(plain, name, fixed, plain is not value or type(value) in PLAIN)
        if is_array(value):
            return self._array(value, name)
        if (found := items_of(value)) is None:
            return None
        kind, items = found
        stepping = [kind == "range" and place == 2 and abs(item) == 1 for place, item in enumerate(items)]
        forms = [
            constant(item) if stepping[place] else self._form(item, f"{name}_{place}", fixed and not place)
            for place, item in enumerate(items)
        ]
        return None if None in forms else Group(kind, tuple(filter(None, forms)))

    def _number(self, value: Any, name: str, fixed: bool, ours: bool) -> Number:
        kind = KIND_OF[type(value)]
        if kind is not int:
            return number(name, kind, ours)
        if not LEAST < value <= MOST:
            raise Unsupported(f"an integer on line {self._writer.line} does not fit in 64 bits")
        if fixed and not self._general:
            return constant(value)
        self._writer.know(name, value)
        most = MODEST if abs(value) <= MODEST else MOST
        return number(name, int, False, (0 if value >= 0 and not self._general else -most, most))

    def _array(self, value: Any, name: str) -> Array:
        if (found := geometry(value)) is None:
            raise Unsupported(f"an array on line {self._writer.line} has no axes, or an unusual dtype or layout")
        tiny = 1 if self._general else TINY_EXTENT
        shape: list[Code] = [n if 0 < n <= tiny else f"{name}_n{axis}" for axis, n in enumerate(found.shape)]
        strides: list[Code] = []
        packed = 1  # the stride of this axis, if all later ones are known and have no gaps
        for axis in reversed(range(len(shape))):
            self._writer.know(f"{name}_n{axis}", found.shape[axis])
            stride, extent = found.strides[axis], shape[axis]
            strides.insert(
                0, 0 if extent == 1 else stride if stride == 1 or stride == packed > 0 else f"{name}_s{axis}"
            )
            packed = packed * extent if isinstance(extent, int) else 0
        steps = [abs(stride) for stride, extent in zip(found.strides, found.shape) if extent > 1]
        root, turned = len(self.arrays), steps != sorted(steps, reverse=True)
        self.arrays.append(value)
        ours = type(value) is not numpy.ndarray
        return Array(found.dtype, name, tuple(shape), tuple(strides), frozenset([root]), root, 1, ours, turned)
