"""Scalars whose values are known: subclasses of NumPy's own scalar types, and so real numbers to every library."""

import ctypes
import operator
from collections.abc import Callable
from typing import Any

import numpy

from ..kernels.operations import CPP_TYPES
from . import native

OURS: dict[Any, Any] = {}  # for each of NumPy's types
PLAIN: dict[Any, Any] = {}  # for each of ours
_claimed: list[type] = []
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")


def claim_class(kind: type) -> None:
    """Have these numbers pass for instances of `kind` too, whose layout rules out deriving from it."""
    _claimed.append(kind)


def plain(number: Any) -> Any:
    """NumPy's scalar for one of ours."""
    kind = PLAIN[type(number)]
    if kind is _bool:
        return _NUMPYS_TRUE if number is _TRUE else _NUMPYS_FALSE
    return native.retyped(kind, number)


def ours(value: Any) -> Any:
    """Our scalar for one of NumPy's. Anything else passes."""
    if type(value) is _bool:
        return _TRUE if value is _NUMPYS_TRUE else _FALSE
    kind = OURS.get(type(value))
    return value if kind is None else native.retyped(kind, value)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if type(other) is not float and type(other) is not int:
            if type(other) in PLAIN:
                other = plain(other)
            elif hasattr(type(other), "_outranks_numbers"):
                return NotImplemented
        return ours(function(plain(self), other))

    return method


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        return ours(function(other, plain(self)))

    return method


def _as_numpy_does(name: str) -> Callable[..., Any]:
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        result = getattr(plain(self), name)(*arguments, **options)
        return tuple([ours(part) for part in result]) if type(result) is tuple else ours(result)

    return method


def _subclass(kind: Any) -> Any:
    members: dict[str, Any] = {"__slots__": (), "__module__": "granum", "__hash__": kind.__hash__}
    members["__class__"] = property(lambda _: _claimed[0])  # what `isinstance` falls back on
    for name in _BINARY:
        function = getattr(operator, f"__{name}__")
        members[f"__{name}__"], members[f"__r{name}__"] = _binary(function), _reflected(function)
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        members[f"__{name}__"] = _binary(getattr(operator, name))
    unary = ("__neg__", "__pos__", "__abs__", "__invert__", "__divmod__", "__rdivmod__", "__repr__", "__str__")
    for name in (*unary, "astype", "round", "conj", "conjugate"):
        members[name] = _as_numpy_does(name)
    members["real"] = property(lambda self: ours(plain(self).real))
    members["imag"] = property(lambda self: ours(plain(self).imag))
    if kind is _bool:
        members["__bool__"] = lambda self: self is _TRUE  # NumPy's own asks for its own True
    return type(kind.__name__, (kind,), members)


def _truth(value: bool) -> Any:
    """NumPy's constructor only ever gives its own two booleans."""
    allocate = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_ssize_t)
    truth = allocate(("PyType_GenericAlloc", ctypes.pythonapi))(OURS[_bool], 0)
    ctypes.c_bool.from_address(id(truth) + object.__basicsize__).value = value
    return truth


_bool, _NUMPYS_TRUE, _NUMPYS_FALSE = numpy.bool_, numpy.True_, numpy.False_
for _dtype in CPP_TYPES:
    OURS[_dtype.type] = _subclass(_dtype.type)
    PLAIN[OURS[_dtype.type]] = _dtype.type
OURS[numpy.longlong], OURS[numpy.ulonglong] = OURS[numpy.int64], OURS[numpy.uint64]
_TRUE, _FALSE = _truth(True), _truth(False)
