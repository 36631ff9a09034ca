"""Finds what writes a compiled loop's call of a function or a method."""

import builtins
import inspect
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy

from ..._core.namespace import public
from ...kernels.operations import UFUNCS
from . import arrays
from .arrays import Many
from .of_numpy import Numpy
from .of_python import Builtins
from .values import KINDS, Unsupported, Value
from .writer import Writer

_FOLDS = {"sum": "add", "prod": "multiply", "any": "logical_or", "all": "logical_and"}
_FOLDS |= {"max": "maximum", "amax": "maximum", "min": "minimum", "amin": "minimum"}
METHODS = frozenset([*_FOLDS, "mean", "argmax", "argmin", "dot", "copy", "astype", "conjugate", "clip", "cumsum"]) - {
    "amax",
    "amin",
}


def _of_numpy(writer: Writer, name: str, ours: bool) -> Any:
    functions = Numpy(writer, ours)
    if name in _FOLDS:
        return partial(functions._fold, _FOLDS[name])
    if name in UFUNCS:
        return partial(functions._ufunc, name)
    return None if name.startswith("_") else getattr(functions, name, None)


def method(writer: Writer, owner: Value, name: str) -> Callable[..., Value] | None:
    if name not in METHODS or not isinstance(owner, Many) or (name == "conjugate" and owner.dtype.kind != "c"):
        return None
    if name == "copy":  # unlike the function, it lays the elements out by rows
        return lambda: replace(arrays.formula(writer, owner), turned=False)
    return partial(_of_numpy(writer, name, owner.ours), owner)


def function(writer: Writer, value: Any) -> Callable[..., Value] | None:
    """What writes a call of this function."""
    name = getattr(value, "__name__", None)
    if type(name) is not str or name.startswith("_"):
        return None
    if vars(builtins).get(name) is value:
        return getattr(Builtins(writer), name, None)
    if vars(math).get(name) is value:
        return partial(Builtins(writer)._of_math, name)
    if isinstance(value, type) and value in KINDS:
        return partial(Numpy(writer, False)._scalar, numpy.dtype(value))
    modules = (numpy, numpy.linalg), (public.module, sys.modules.get(f"{public.module.__name__}.linalg", public.module))
    for ours, (main, linalg) in enumerate(modules):
        if vars(linalg if name in ("norm", "solve", "inv") else main).get(name) is value:
            return _of_numpy(writer, name, bool(ours))  # type: ignore[no-any-return]
    return None


def call(writes: Callable[..., Value], name: str, arguments: Sequence[Value], options: dict[str, Value]) -> Value:
    try:
        inspect.signature(writes).bind(*arguments, **options)
        return writes(*arguments, **options)
    except (TypeError, ValueError):  # too many arguments, or too many axes
        raise Unsupported(f"{name} is not compiled with these arguments") from None
