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
_ours, _plain = OURS, PLAIN  # the same, where compiled code finds them sooner
_claimed: list[type] = []
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OPERATORS = {name: getattr(operator, f"__{name}__") for name in (*_BINARY, *_COMPARISONS)}


def claim_class(kind: type) -> None:
    """Have these numbers pass for instances of `kind` too, whose layout rules out deriving from it."""
    _claimed.append(kind)


def plain(number: Any) -> Any:
    """NumPy's scalar for one of ours."""
    kind = _plain[type(number)]
    if kind is _bool:
        return _NUMPYS_TRUE if number is _TRUE else _NUMPYS_FALSE
    return native.retyped(kind, number)


def ours(value: Any) -> Any:
    """Our scalar for one of NumPy's. Anything else passes."""
    if type(value) is _bool:
        return _TRUE if value is _NUMPYS_TRUE else _FALSE
    kind = _ours.get(type(value))
    return value if kind is None else native.retyped(kind, value)


def operate(name: str, left: Any, right: Any) -> Any:
    """One of Python's operators, of which one operand at least is ours."""
    if type(right) in _plain:
        right = plain(right)
    elif type(right) is not float and type(right) is not int and hasattr(type(right), "_outranks_numbers"):
        return NotImplemented
    return ours(_OPERATORS[name](plain(left) if type(left) in _plain else left, right))


def _binary(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: operate(name, self, other)


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: operate(name, other, self)


def _as_numpy_does(name: str) -> Callable[..., Any]:
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        result = getattr(plain(self), name)(*arguments, **options)
        return tuple([ours(part) for part in result]) if type(result) is tuple else ours(result)

    return method


def _converting(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda self: function(plain(self))


def _subclass(kind: Any) -> Any:
    members: dict[str, Any] = {"__slots__": (), "__module__": "granum", "__hash__": kind.__hash__}
    members["__class__"] = property(lambda _: _claimed[0])  # what `isinstance` falls back on
    for name in _BINARY:
        members[f"__{name}__"], members[f"__r{name}__"] = _binary(name), _reflected(name)
    for name in _COMPARISONS:
        members[f"__{name}__"] = _binary(name)
    unary = ("__neg__", "__pos__", "__abs__", "__invert__", "__divmod__", "__rdivmod__", "__repr__", "__str__")
    for name in (*unary, "astype", "round", "conj", "conjugate"):
        members[name] = _as_numpy_does(name)
    members["real"] = property(lambda self: ours(plain(self).real))
    members["imag"] = property(lambda self: ours(plain(self).imag))
    # NumPy takes long to find the dtype of a subclass.
    members["dtype"] = numpy.dtype(kind)
    members["item"] = lambda self, *index: plain(self).item(*index)
    for name, function in {"__float__": float, "__int__": int, "__index__": operator.index}.items():
        if hasattr(kind, name):
            members[name] = _converting(function)  # type: ignore[arg-type]
    if kind is _bool:
        members["__bool__"] = lambda self: self is _TRUE  # NumPy's own asks for its own True
    made = type(kind.__name__, (kind,), members)
    native.untrack(made)
    return made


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
native.quicken({numpy.dtype(kind).num: made for kind, made in OURS.items()}, (_FALSE, _TRUE), operate)
