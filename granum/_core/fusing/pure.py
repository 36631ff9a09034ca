"""The lists of what a replayed function may use as it is. Whatever they do not name is taken to be impure."""

import builtins
import cmath
import dataclasses
import enum
import functools
import inspect
import itertools
import math
import operator
import sys
import types
from typing import Any, NamedTuple

import numpy

from ..array import ndarray
from ..namespace import public
from ..symbols import NUMBER_TYPES
from .bytecode import HIDDEN

_CONSTANT_TYPES = frozenset((*NUMBER_TYPES, bool, str, bytes, range, type(None), type(...), type(NotImplemented)))

_BUILTINS = """abs all any bool complex dict divmod enumerate filter float int iter len list map max min next pow range
    reversed round slice sorted str sum tuple zip"""
_ITERTOOLS = "accumulate chain combinations islice pairwise permutations product repeat starmap zip_longest"
_OPERATORS = "abs add and_ eq floordiv ge getitem gt index invert le lt matmul mod mul ne neg or_ pow sub truediv xor"
_MATH = [value for module in (math, cmath) for value in vars(module).values() if inspect.isbuiltin(value)]
OF_NUMBERS = frozenset(map(id, [*_MATH, sum]))  # these can be worked out again from each call's own numbers
_OBJECTS = OF_NUMBERS | {
    *(id(getattr(builtins, name)) for name in _BUILTINS.split()),
    *(id(getattr(itertools, name)) for name in _ITERTOOLS.split()),
    *(id(getattr(operator, name)) for name in _OPERATORS.split()),
    *map(id, (functools.reduce, functools.partial, numpy.s_, numpy.index_exp, numpy.dtype, numpy.ndindex)),
    *map(id, (numpy.issubdtype, numpy.isdtype, numpy.promote_types, numpy.broadcast_shapes)),
}

# Granum's functions, by where they are defined. These only record operations, or else ask for a flush.
_ARRAY_MODULES = """assembly bits contractions counting creation diagonals differences formulas grids padding
    polynomials products quantiles reductions scans selection sets shapes signal sorting statistics types ufuncs"""
_PLACES = (
    *(f"granum._numpy.{module}." for module in _ARRAY_MODULES.split()),
    *("granum.fft.", "granum.linalg.", "granum.ndimage.", "granum.special.", "granum.sparse._solvers."),
    *("granum.nn.functional.", "granum.nn._hadamard.", "granum.nn._arithmetic."),
    *("granum._numpy.constants.errstate", "granum._core.layouts.resplit", "granum._core.convert.as_array"),
)
# Granum's classes whose instances never change, and those that a function may make instances of.
_INSTANCES = {"ufunc", "SpecialFunction", "Elementwise", "vectorize", "RangePolicy", "MDRangePolicy"}
_CLASSES = {"RangePolicy", "MDRangePolicy", "TeamPolicy", "PerTeam", "PerThread", "Halo", "Whole"}

_ARRAY_ATTRIBUTES = """T mT all any argmax argmin argpartition argsort astype choose clip compress conj conjugate copy
    cumprod cumsum device diagonal dot dtype fill flat flatten imag item itemsize max mean min nbytes ndim nonzero
    partition prod put ravel real repeat reshape round searchsorted shape size sort squeeze std sum swapaxes take tolist
    trace transpose var view"""
_UNLISTED = {*dir(ndarray), *dir(numpy.ndarray), "scalar_function", "pyfunc", "excluded", "otypes"} - set(
    _ARRAY_ATTRIBUTES.split()
)


def spelling(name: str) -> str:
    """How a recorded function spells a name, so that it cannot find an attribute like an array's `local`."""
    private = name.startswith(("_", "gi_", "func_")) and name not in ("_replace", "_asdict", "_fields", "_make")
    return HIDDEN + name if private or name in _UNLISTED else name


def is_constant(value: Any) -> bool:
    kind = type(value)
    if kind is slice:
        return is_constant((value.start, value.stop, value.step))
    if kind is tuple or kind is frozenset:
        return all(map(is_constant, value))
    return kind in _CONSTANT_TYPES or issubclass(kind, numpy.dtype)


class _Bare(NamedTuple):
    field: int


@functools.lru_cache(maxsize=256)
def is_record(kind: Any) -> bool:
    """A class of named tuples that has no code of its own."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_make"):
        return False
    return set(vars(kind)) <= {*vars(_Bare), *kind._fields} and is_constant(tuple(kind._field_defaults.values()))


def home(function: Any) -> str:
    """The module in which a function was written, which `functools.wraps` does not change."""
    is_function = type(function).__name__ in ("function", "cython_function_or_method")
    return str(function.__globals__.get("__name__")) if is_function else ""


def is_granums(value: Any) -> bool:
    kind = type(value)
    if kind is type:
        return bool(value.__module__.startswith("granum.pk.") and value.__name__ in _CLASSES)
    if not home(value).startswith("granum."):
        return kind.__module__.partition(".")[0] == "granum" and kind.__name__ in _INSTANCES
    inner = inspect.unwrap(value)
    return f"{home(inner)}.{getattr(inner, '__name__', '')}".startswith(_PLACES)


def _is_numpys(value: Any) -> bool:
    """A ufunc, a type of number, or a function whose namesake in Granum is listed."""
    kind = type(value)
    if kind is type and value.__module__ == "numpy":
        return issubclass(value, numpy.number | numpy.bool) or value in (numpy.errstate, numpy.finfo, numpy.iinfo)
    if kind is numpy.ufunc:  # `frompyfunc` makes others, which may do anything
        return any(getattr(sys.modules.get(name), value.__name__, None) is value for name in ("numpy", "scipy.special"))
    if not (home(value) or kind is type(numpy.sum) or kind is type(len)):
        return False
    module, name = str(value.__module__), value.__name__
    if module not in ("numpy", "numpy.linalg", "numpy.fft") or vars(sys.modules[module]).get(name) is not value:
        return False
    ours = public.module if module == "numpy" else getattr(public.module, module.removeprefix("numpy."))
    return is_granums(vars(ours).get(name))


def is_listed(value: Any) -> bool:
    """Whether it never changes, and using it has no effect but on its arguments."""
    if is_constant(value) or id(value) in _OBJECTS or (type(value) is type and is_record(value)):
        return True
    return is_granums(value) or _is_numpys(value)


def is_sparse(value: Any) -> bool:
    """One of Granum's matrices. Their methods only record operations, or else ask for a flush."""
    return type(value).__module__ == "granum.sparse._csr"


def is_value(value: Any) -> bool:
    """Whether no array can be reached through it, now or later, other than by a global name."""
    kind = type(value)
    if hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.frozen:
        return all(is_value(getattr(value, field.name)) for field in dataclasses.fields(value))
    if kind is types.FunctionType and not value.__closure__:
        return is_constant((value.__defaults__, value.__kwdefaults__))
    return all(map(is_value, value)) if kind is tuple else issubclass(kind, enum.Enum | type) or is_listed(value)


def is_launch(value: Any) -> bool:
    return home(value).startswith("granum.pk.") and value.__name__ == "parallel_for"


def is_fused(value: Any) -> bool:
    return home(value) == f"{__package__}.fuse" and hasattr(value, "__wrapped__")
