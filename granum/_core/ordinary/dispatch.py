"""Stands before Granum's own functions and operators, and passes on the calls that they cannot serve.

Small work on plain arrays never comes here.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy

from .. import elementwise, handle, traps
from ..forms import NotNumeric, is_masked_array, is_numeric
from ..handle import Handle
from ..namespace import public
from . import by_numpy, subclasses

NumpyArray = numpy.ndarray
_OTHER_SCALARS = (numpy.datetime64, numpy.timedelta64)
_ARRAYS_BY_TYPE: dict[type, bool] = {}


def _is_numpy_array(value: Any) -> bool:
    """`isinstance` is slow to say no, above all to Granum's numbers."""
    kind = type(value)
    if kind not in _ARRAYS_BY_TYPE:
        _ARRAYS_BY_TYPE[kind] = issubclass(kind, NumpyArray)
    return _ARRAYS_BY_TYPE[kind]


def _is_numpys(value: Any) -> bool:
    """Whether NumPy alone can do work on it. Records are left to the functions, which shard some by field."""
    if not _is_numpy_array(value):
        return type(value) in _OTHER_SCALARS
    if not is_numeric(value.dtype):
        return value.dtype.names is None
    return type(value) is not NumpyArray and (isinstance(value, numpy.matrix) or is_masked_array(value))


def is_unusual(value: Any) -> bool:
    if handle.is_array(value) or type(value) is float or type(value) is int or value is None:
        return False
    return handle.is_subclass(value) or _is_numpys(value)


def _any_unusual(arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    for value in arguments:
        if is_unusual(value):
            return True
    for value in options.values():
        if is_unusual(value) or (type(value) is tuple and _any_unusual(value, {})):
            return True
    return False


def _is_number(value: Any) -> bool:
    return type(value) is int or type(value) is float or type(value) is complex


def _are_plain(arguments: tuple[Any, ...]) -> bool:
    """Whether each is a plain array, None, a Python number, or a sequence that begins with one and so is no dtype."""
    for value in arguments:
        is_sequence = (type(value) is tuple or type(value) is list) and len(value) > 0
        if not (handle.is_array(value) or value is None or _is_number(value[0] if is_sequence else value)):
            return False
    return True


def has_subclass(arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    out = options.get("out")
    return any(
        [handle.is_subclass(value) for value in (*arguments, *options.values(), *(out if type(out) is tuple else ()))]
    )


def needs_numpy(arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """netCDF4 gives masked arrays without a mask. Beside a Granum array these count as data, which spares a gather."""
    values = [*arguments, *options.values()]
    numpys = [value for value in values if _is_numpys(value)]
    if any([handle.is_array(value) for value in values]):
        return any([getattr(value, "mask", None) is not numpy.False_ for value in numpys])
    return bool(numpys)


def operate(array: Handle, function: Any, name: str, left: Any, right: Any) -> Any:
    """Python's operator on `array`, which is one of the operands."""
    if is_unusual(left) or is_unusual(right):
        if handle.is_subclass(left) or handle.is_subclass(right):
            return subclasses.operate(function, name, (left, right))
        if needs_numpy((left, right), {}):
            return by_numpy.call(function, (left, right), {})
    try:
        return elementwise.as_operator(array, name, left, right)
    except NotNumeric:
        if left is None or right is None:  # a slip, which is not worth a gather
            raise
    return by_numpy.call(function, (left, right), {})


def _keywords(function: Any) -> frozenset[str] | None:
    """None if it may take any."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    if any([parameter.kind is parameter.VAR_KEYWORD for parameter in parameters]):
        return None
    return frozenset([parameter.name for parameter in parameters if parameter.kind is not parameter.POSITIONAL_ONLY])


def _is_numpys_alone(options: dict[str, Any], known: frozenset[str], numpys: Any) -> bool:
    """Whether some keywords are NumPy's and not Granum's, as those of a newer NumPy are."""
    accepted = _keywords(numpys)
    unknown = options.keys() - known
    return bool(unknown) and (accepted is None or unknown <= accepted)


def guarded_function(ours: Callable[..., Any], direct: Callable[..., Any], name: str) -> Callable[..., Any]:
    """`name` is the function's below `granum` and `numpy`, such as "linalg.solve". NumPy may have none.

    `direct` does the same as `ours` in fewer calls, given plain arguments, no keyword and no trap.
    """
    module, _, own_name = name.rpartition(".")
    find = operator.attrgetter(name)
    keywords = functools.cache(lambda: _keywords(ours))  # reading all signatures would slow the import

    def counterpart() -> Any:
        return getattr(getattr(numpy, module) if module else numpy, own_name, None)

    @functools.wraps(ours)
    def function(*arguments: Any, **options: Any) -> Any:
        by_keyword = False
        if options and (known := keywords()) is not None and not known.issuperset(options):
            options.pop("like", None)  # all arrays of numbers are Granum's
            by_keyword = counterpart() is not None and _is_numpys_alone(options, known, counterpart())
        is_plain = not options and _are_plain(arguments) and not traps.are_set()
        if not is_plain and _any_unusual(arguments, options):
            if has_subclass(arguments, options):
                return subclasses.call_function(find(public), name, arguments, options)
            if counterpart() is not None and needs_numpy(arguments, options):
                return by_numpy.call(counterpart(), arguments, options, False)
        if not by_keyword:
            try:
                return direct(*arguments) if is_plain else ours(*arguments, **options)
            except NotNumeric:
                if counterpart() is None:
                    raise
        return by_numpy.call(counterpart(), arguments, options, False)

    return function


def guarded_method(ours: Callable[..., Any]) -> Callable[..., Any]:
    """For a method of Granum's ufuncs. `_recorded` stands for the call."""
    name = "__call__" if ours.__name__ == "_recorded" else ours.__name__

    def counterpart(ufunc: Any) -> Any:
        numpys = getattr(numpy, ufunc.__name__, None)
        return None if not isinstance(numpys, numpy.ufunc) else numpys if name == "__call__" else getattr(numpys, name)

    @functools.wraps(ours)
    def method(*arguments: Any, **options: Any) -> Any:
        if _any_unusual(arguments, options):
            if has_subclass(arguments, options):
                return subclasses.call_ufunc(arguments[0], name, arguments[1:], options)
            if counterpart(arguments[0]) is not None and needs_numpy(arguments, options):
                return by_numpy.call(counterpart(arguments[0]), arguments[1:], options, False)
        try:
            return ours(*arguments, **options)
        except NotNumeric:
            if counterpart(arguments[0]) is None:
                raise
        return by_numpy.call(counterpart(arguments[0]), arguments[1:], options, False)

    return method
