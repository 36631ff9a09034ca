"""Arguments of other libraries that keep the lead, as they do with NumPy: their labels and rules for NaN survive."""

import inspect
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy

from .namespace import public

# NumPy's versions of these call the argument's own method, or work through its operators and indexing.
_BY_THE_ARGUMENT = (
    "all", "any", "amax", "amin", "argmax", "argmin", "argsort", "around", "array_split", "clip",
    "cumprod", "cumsum", "fix", "flip", "hsplit", "imag", "isneginf", "isposinf", "isreal", "max", "mean", "min",
    "permute_dims", "prod", "real", "round", "split", "squeeze", "std", "sum", "repeat", "take", "transpose",
    "trim_zeros", "var", "vsplit",
)  # fmt: skip

_PLAIN_DATA = ("granum", "numpy", "dask")  # Dask refuses arrays that it does not know, so it is read as a source
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "matmul": operator.matmul,
}  # fmt: skip


class _Leading(dict[type, bool]):
    """Whether a class takes over NumPy's ufuncs, as those of pandas and xarray do."""

    def __missing__(self, kind: type) -> bool:
        ours = any(parent.__module__.partition(".")[0] in _PLAIN_DATA for parent in kind.__mro__)
        answer = self[kind] = not ours and getattr(kind, "__array_ufunc__", None) is not None
        return answer


LEADS = _Leading()


def gathered(value: Any) -> Any:
    """For a library that works on NumPy's arrays alone. A large gather is announced."""
    return numpy.asarray(value) if isinstance(value, public.ndarray) else value


def is_sparse(value: Any) -> bool:
    """SciPy's sparse matrices take part in operators, but not in ufuncs."""
    return hasattr(value, "nnz") and not hasattr(value, "__array_ufunc__")


def refuses_ufuncs(other: Any) -> bool:
    return getattr(other, "__array_ufunc__", True) is None


def yields_to(other: Any) -> bool:
    return LEADS[type(other)] or is_sparse(other)


def operate(name: str, left: Any, right: Any) -> Any:
    """An operator between an array and an operand that leads, or a sparse matrix of SciPy."""
    if not (is_sparse(left) or is_sparse(right)):
        return getattr(numpy, name)(left, right)
    return _OPERATORS[name](gathered(left), gathered(right)) if name in _OPERATORS else NotImplemented


def call(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The leading input decides. xarray then calls the ufunc again on the arrays inside, which stay sharded."""
    theirs = getattr(numpy, ufunc.__name__, None)
    if isinstance(theirs, numpy.ufunc):
        return getattr(theirs, method)(*inputs, **options)
    first = next(value for value in inputs if LEADS[type(value)])
    if (result := first.__array_ufunc__(ufunc, method, *inputs, **options)) is NotImplemented:
        raise TypeError(f"{type(first).__name__} does not support {ufunc.__name__} with these operands")
    return result


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **options: Any) -> Any:
    """NumPy's would gather, since xarray's method has no `out`."""
    bounds = options.pop("min", a_min), options.pop("max", a_max)
    return a.clip(*bounds) if out is None and not options else numpy.clip(a, *bounds, out=out, **options)


def _deferring(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    by_method = ours.__name__ in ("repeat", "take")

    @wraps(ours)
    def function(*arguments: Any, **options: Any) -> Any:
        # xarray lacks the methods `repeat` and `take`, and NumPy's way round that is a gather.
        if arguments and LEADS[type(arguments[0])] and (not by_method or hasattr(arguments[0], ours.__name__)):
            return theirs(*arguments, **options)
        return ours(*arguments, **options)

    return function


def install(namespace: dict[str, Any]) -> None:
    wrapped: dict[Any, Any] = {}  # so that synonyms stay one function
    for name in _BY_THE_ARGUMENT:
        # Past NumPy's dispatch, which would come back here for a Granum array among the other arguments.
        theirs = _clip if name == "clip" else inspect.unwrap(getattr(numpy, name))
        namespace[name] = wrapped.setdefault(namespace[name], _deferring(namespace[name], theirs))
