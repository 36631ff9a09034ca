"""NumPy's names that involve no array data, and so are NumPy's own."""

import warnings
from typing import Any

import numpy
from numpy import (
    False_,
    True_,
    base_repr,
    binary_repr,
    bool,
    bool_,
    byte,
    cdouble,
    complex64,
    complex128,
    complexfloating,
    csingle,
    datetime64,
    datetime_as_string,
    double,
    dtype,
    dtypes,
    e,
    euler_gamma,
    exceptions,
    float16,
    float32,
    float64,
    floating,
    format_float_positional,
    format_float_scientific,
    generic,
    get_printoptions,
    geterr,
    half,
    index_exp,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    intc,
    integer,
    intp,
    isdtype,
    isnat,
    issubdtype,
    iterable,
    little_endian,
    long,
    longlong,
    mintypecode,
    nan,
    ndindex,
    newaxis,
    number,
    pi,
    printoptions,
    promote_types,
    s_,
    set_printoptions,
    short,
    signedinteger,
    single,
    timedelta64,
    typecodes,
    typename,
    ubyte,
    uint,
    uint8,
    uint16,
    uint32,
    uint64,
    uintc,
    uintp,
    ulong,
    ulonglong,
    unsignedinteger,
    ushort,
)

__all__ = [
    "bool", "bool_", "int8", "int16", "int32", "int64", "int_", "intp", "intc", "byte", "short", "long", "longlong",
    "uint8", "uint16", "uint32", "uint64", "uint", "uintp", "uintc", "ubyte", "ushort", "ulong", "ulonglong",
    "float16", "float32", "float64", "half", "single", "double", "complex64", "complex128", "csingle", "cdouble",
    "generic", "number", "integer", "signedinteger", "unsignedinteger", "inexact", "floating", "complexfloating",
    "dtype", "dtypes", "issubdtype", "isdtype", "promote_types", "mintypecode", "typename", "typecodes", "exceptions",
    "e", "euler_gamma", "inf", "nan", "pi", "newaxis", "True_", "False_", "little_endian", "s_", "index_exp",
    "ndindex", "iterable", "base_repr", "binary_repr", "format_float_positional", "format_float_scientific",
    "printoptions", "get_printoptions", "set_printoptions", "geterr", "errstate", "seterr",
    "datetime64", "timedelta64", "datetime_as_string", "isnat",
]  # fmt: skip


def _warn_of_traps(actions: dict[str, Any]) -> None:
    if any(action in ("raise", "call") for action in actions.values()):
        message = "Granum's kernels do not trap floating-point errors: this setting holds for scalars and NumPy alone"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def errstate(**actions: Any) -> numpy.errstate:
    """A `with` block under other actions for floating-point errors.

    Granum's kernels neither warn nor trap, so this governs only what NumPy computes. "raise" and "call" warn of that.
    """
    _warn_of_traps(actions)
    return numpy.errstate(**actions)


def seterr(all: Any = None, **actions: Any) -> Any:
    """Set the actions for floating-point errors, and return the old ones. Kernels ignore them: see `errstate`."""
    _warn_of_traps(actions | {"all": all})
    return numpy.seterr(all, **actions)
