"""Users' subclasses of `ndarray`. Work runs on plain arrays over the same memory, and its results get the class."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy

from ..handle import as_class, is_any_scalar, is_array, is_subclass, plain
from ..namespace import public

Arguments = tuple[Any, ...]
Options = dict[str, Any]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The functions whose results have the class in NumPy too, where `subok` does not say otherwise. These take it from
# their first argument, and give even a single number as an array of that class:
_REDUCTIONS = _names("""
    sum prod min max amin amax mean any all std var ptp average nansum nanprod nanmin nanmax nanmean nanstd nanvar
""")
# These give numbers as they are:
_FROM_THE_FIRST = _names("""
    argmin argmax nanargmin nanargmax count_nonzero median nanmedian percentile nanpercentile quantile nanquantile trace
    cumsum cumprod cumulative_sum cumulative_prod nancumsum nancumprod diff ediff1d gradient trapezoid dot inner
    reshape ravel transpose permute_dims swapaxes moveaxis rollaxis matrix_transpose squeeze expand_dims
    flip fliplr flipud rot90 roll tile repeat resize insert delete trim_zeros diag diagflat diagonal
    split array_split hsplit vsplit dsplit unstack take take_along_axis choose packbits unpackbits
    sort argsort partition argpartition unique_values setdiff1d real imag angle round around fix nan_to_num i0
    real_if_close isreal isposinf isneginf asanyarray require astype empty_like zeros_like ones_like full_like
    linalg.matrix_power linalg.inv linalg.cholesky linalg.pinv linalg.diagonal linalg.matrix_transpose
""")
_FROM_ANY = _names("""
    matmul matvec vecmat vecdot kron clip isclose compress extract polyadd polysub polyval
    linalg.solve linalg.matmul linalg.vecdot
""")
_FOR_EACH = _names("atleast_1d atleast_2d atleast_3d meshgrid ix_")
# NumPy's functions of these names call the argument's method.
_BY_METHOD = _names("sum prod min max mean any all std var argmin argmax cumsum cumprod clip round take repeat")
_AS_REDUCE = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}


def adopt(array: Any, kind: type, origin: Any) -> Any:
    """An instance of `kind` over the array's memory, which the class gets to finalise."""
    instance = as_class(array, kind)
    if (finalize := getattr(instance, "__array_finalize__", None)) is not None:
        finalize(origin)
    return instance


def wrap(instance: Any, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
    """What `__array_wrap__` does unless it is overridden."""
    return adopt(public.asarray(array), type(instance), instance)


def _overrides(value: Any, name: str) -> bool:
    return is_subclass(value) and getattr(type(value), name) is not getattr(public.ndarray, name)


def overrides_functions(kind: Any) -> bool:
    return issubclass(kind, public.ndarray) and kind.__array_function__ is not public.ndarray.__array_function__


def _leader(values: Iterable[Any]) -> Any:
    """The instance whose class the result gets: the first of the highest priority. None if there is none."""
    return max(filter(is_subclass, values), key=lambda value: value.__array_priority__, default=None)


class _Call:
    """Plain arrays in place of the instances among the arguments of one call."""

    def __init__(self, arguments: Arguments, options: Options) -> None:
        self._pairs: list[tuple[Any, Any]] = []
        self.arguments = [self._plain(value) for value in arguments]
        self.options = {key: self._plain(value) for key, value in options.items() if key != "subok"}
        out = options.get("out")
        self._outputs = out if type(out) is tuple else (out,)

    def _plain(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self._plain, value))
        if is_subclass(value) or is_array(value):
            self._pairs.append((value, plain(value) if is_subclass(value) else value))
            return self._pairs[-1][1]
        return value

    def result(self, found: Any, leader: Any, numbers_too: bool, context: Any = None) -> Any:
        """With the class of `leader`, if there is one. An argument that comes back is the caller's own again."""
        if type(found) in (list, tuple):
            return type(found)([self.result(item, leader, numbers_too, context) for item in found])
        for given, array in self._pairs:
            if found is array and (leader is not None or any(given is output for output in self._outputs)):
                return given
        if leader is None or not (is_array(found) or (numbers_too and is_any_scalar(found))):
            return found
        if context is not None:
            return leader.__array_wrap__(public.asarray(found), context or None, not found.ndim)
        return adopt(public.asarray(found), type(leader), leader)


def keep(function: Callable[..., Any], instance: Any, *arguments: Any) -> Any:
    """`function` of the plain array, with the class of the instance if the result is an array."""
    found = function(plain(instance), *arguments)
    return adopt(found, type(instance), instance) if is_array(found) else found


def run_ufunc(function: Callable[..., Any], ufunc: Any, inputs: Arguments, options: Options) -> Any:
    """`function` does the work of the ufunc, or of one of its methods if `ufunc` is None."""
    call, leader = _Call(inputs, options), _leader(inputs) if options.get("subok", True) else None
    found = function(*call.arguments, **call.options)
    return call.result(found, leader, True, () if ufunc is None else (ufunc, inputs, 0))


def _taken_over(protocol: str, values: Iterable[Any], *arguments: Any, **options: Any) -> Any:
    """The answer of the first class that overrides a protocol of NumPy's, or NotImplemented if none overrides it."""
    classes = {type(value): value for value in values if _overrides(value, protocol)}
    # A subclass is asked before its parent.
    for kind in sorted(
        classes, key=lambda kind: any(other is not kind and issubclass(other, kind) for other in classes)
    ):
        method = getattr(classes[kind], protocol)
        if method is not None and (found := method(*arguments, **options)) is not NotImplemented:
            return found
    if classes:
        raise TypeError(f"{protocol} of {', '.join(kind.__name__ for kind in classes)} does not support this call")
    return NotImplemented


def call_ufunc(ufunc: Any, method: str, inputs: Arguments, options: Options) -> Any:
    if method == "__call__" and len(inputs) > ufunc.nin and "out" not in options:
        outputs = inputs[ufunc.nin :]
        inputs, options = inputs[: ufunc.nin], options | {"out": outputs + (None,) * (ufunc.nout - len(outputs))}
    elif options.get("out") is not None and type(options["out"]) is not tuple:
        options = options | {"out": (options["out"],)}
    found = _taken_over("__array_ufunc__", (*inputs, *(options.get("out") or ())), ufunc, method, *inputs, **options)
    if found is not NotImplemented:
        return found
    return run_ufunc(getattr(ufunc, method), ufunc if method == "__call__" else None, inputs, options)


def operate(function: Callable[..., Any], name: str, operands: Arguments, in_place: bool = False) -> Any:
    """One of Python's operators. `name` is that of its ufunc."""
    ufunc = numpy.matmul if name == "matmul" else getattr(public, name)
    options = {"out": operands[:1]} if in_place else {}
    found = _taken_over("__array_ufunc__", operands, ufunc, "__call__", *operands, **options)
    if found is not NotImplemented:
        return found
    found = run_ufunc(function, ufunc, operands, {})
    return operands[0] if in_place else found


def run_function(function: Callable[..., Any], name: str, arguments: Arguments, options: Options) -> Any:
    """A public function, whatever the classes override."""
    call = _Call(arguments, options)
    found = function(*call.arguments, **call.options)
    if name in _FOR_EACH and len(arguments) > 1:
        return tuple([call.result(item, _leader([given]), False) for item, given in zip(found, arguments)])
    if name == "unique" and type(found) is tuple:
        return call.result(found[0], _leader(arguments[:1]), False), *found[1:]
    keeps = options.get("subok", name in _REDUCTIONS or name in _FROM_THE_FIRST or name in ("unique", *_FOR_EACH))
    leader = _leader(arguments if name in _FROM_ANY else arguments[:1] if keeps else ())
    return call.result(found, leader, name in _REDUCTIONS)


def call_function(function: Callable[..., Any], name: str, arguments: Arguments, options: Options) -> Any:
    values = (*arguments, *options.values())
    kinds = tuple({type(value): None for value in values if is_subclass(value) or is_array(value)})
    # NumPy's constructors pass over the protocol, and overrides rely on that to get at their plain arrays.
    if not name.startswith(("as", "array")) or name in ("astype", "array_equal", "array_equiv", "array_split"):
        found = _taken_over("__array_function__", values, function, kinds, arguments, options)
        if found is not NotImplemented:
            return found
    if name in _BY_METHOD and arguments and is_subclass(arguments[0]):
        return getattr(arguments[0], name)(*arguments[1:], **options)
    return run_function(function, name, arguments, options)


def _call_method(name: str, *arguments: Any, **options: Any) -> Any:
    if name in _AS_REDUCE and _overrides(arguments[0], "__array_ufunc__"):
        named = {"axis": None} | dict(zip(("axis", "out" if name[0] == "m" else "dtype"), arguments[1:3])) | options
        if len(arguments) <= 3:
            return call_ufunc(getattr(public, _AS_REDUCE[name]), "reduce", arguments[:1], named)
    function = getattr(public, name)
    if name in ("conj", "conjugate"):
        return function(*arguments, **options)
    return run_function(function, name, arguments, options | {"subok": True} if name in ("copy", "array") else options)


class _Methods:
    """The public functions as the methods of an instance use them: an override of a method may call its parent's."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(_call_method, name)


METHODS = _Methods()
