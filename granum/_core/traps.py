"""Floating-point errors, while `errstate` or `seterr` asks for more than a warning.

Kernels have no flags to read. So a reduction finds the first element of each kind that may have set one, and NumPy
computes those few again: it then raises or calls as it would have for the whole array, and on every rank alike.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce, wraps
from inspect import signature
from math import prod
from operator import and_
from typing import Any

import numpy
from numpy._core.umath import _extobj_contextvar

from ..comms.geometry.views import whole
from ..kernels.operations import BOOL, INT64, DType, resolve
from ..runtime.graph import flush, record, taping
from . import handle
from .namespace import public

_INTEGER_DIVISIONS = ("floor_divide", "remainder", "fmod", "divmod", "reciprocal")
_INTEGER_BOUNDS = (2.0**31, 2.0**63, 2.0**64)  # past which the processor's conversions are invalid
_numpys_state = _extobj_contextvar.get  # a new object after each change
_last: tuple[Any, bool] = None, False


def are_set() -> bool:
    """Whether errors trap. Work must then be checked on its line, which a replay cannot do."""
    global _last
    state, last = _numpys_state(), _last
    if state is not last[0]:
        last = _last = state, not set(numpy.geterr().values()) <= {"ignore", "warn"}
    return last[1]


def silenced(function: Any) -> Any:
    """For a function whose inner operations are not NumPy's, so that their errors would be false alarms."""

    @wraps(function)
    def silent(*arguments: Any, **options: Any) -> Any:
        if not are_set():
            return function(*arguments, **options)
        with numpy.errstate(all="ignore"):
            return function(*arguments, **options)

    return silent


def _checking() -> numpy.errstate:
    flush.forbid_replay("trap floating-point errors")
    return numpy.errstate(all="ignore")


def _suspects(name: str, inputs: Sequence[Any], result: Any, stored: DType) -> Iterator[Any]:
    """A mask for each way in which a result, or its conversion to the `stored` dtype, may have set a flag."""
    size, inexact = abs(result), result.dtype.kind in "fc"
    finite = reduce(and_, [value * 0 == 0 for value in inputs])
    ordinary = reduce(and_, [value != 0 for value in inputs], finite)
    for dtype in dict.fromkeys((result.dtype, stored)):
        if dtype.kind in "fc":
            huge, tiny = size > float(numpy.finfo(dtype).max), size < float(numpy.finfo(dtype).tiny)
            yield from (huge & ordinary, huge & finite & ~ordinary, tiny & (size > 0))
            yield from [tiny & rounded for rounded in _roundings(name, inputs, result, dtype)]
        elif dtype.kind in "iu" and inexact:
            yield from [~(size < bound) for bound in _INTEGER_BOUNDS]
    if inexact:
        yield from (result != result, reduce(and_, [value == value for value in inputs], result != result))
        yield (size == 0) & ordinary
    elif name in _INTEGER_DIVISIONS:
        yield from ((result == 0) & (inputs[-1] == 0), (result < 0) & (inputs[0] < 0) & (inputs[-1] == -1))


def _lift(dtype: DType) -> float:
    """The power of two that makes every subnormal number normal."""
    return 2.0 ** (int(numpy.finfo(dtype).nmant) + 1)


def _roundings(name: str, inputs: Sequence[Any], result: Any, dtype: DType) -> Iterator[Any]:
    """Where a tiny result is not exact. Only that is an underflow, and an exact one must not hide it."""
    if dtype != result.dtype:
        if result.dtype.kind == dtype.kind:
            yield result.astype(dtype) != result
    elif name in ("multiply", "square", "divide"):
        lifted = (inputs[0] * dtype.type(_lift(dtype)), inputs[-1])
        yield abs((public.divide if name == "divide" else public.multiply)(*lifted) - result * _lift(dtype)) > 0


def _first(mask: Any) -> Any:
    """The first flat position at which a mask holds, or its size. It is pending, so that several share a pass."""
    points, choose, least = whole(mask.shape), resolve("where", BOOL, INT64, INT64), resolve("minimum", INT64, INT64)
    places = record.define(choose, points, [(mask._base, mask._view), record.Position(points.strides), mask.size])
    return handle.from_base(record.reduce(least, places, points, tuple(range(mask.ndim))))


@taping.paused
def _samples(name: str, compute: Any, given: Sequence[Any], outputs: Sequence[Any], where: Any) -> list[Any]:
    """Of each input, its elements at the first suspect of each kind. `outputs` has a dtype or None for each result."""
    inputs = [value if type(value) in (int, float, complex) else public.asarray(value) for value in given]
    shape = numpy.broadcast_shapes(*map(public.shape, (*inputs, where)))
    firsts = [
        _first(mask & where)
        for result, dtype in zip(_as_tuple(compute(*inputs)), outputs)
        for mask in _suspects(name, inputs, result, result.dtype if dtype is None else dtype)
    ]
    places = [numpy.unravel_index(place, shape) for place in sorted(set(map(int, firsts))) if place < prod(shape)]

    def picked(array: Any) -> Any:
        return numpy.array([public.broadcast_to(array, shape)[place].item() for place in places], array.dtype)

    return [picked(value) if hasattr(value, "dtype") else value for value in inputs]


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if type(results) is tuple else (results,)


def watch(name: str, inputs: Sequence[Any], options: dict[str, Any], call: Callable[[], Any]) -> Any:
    """Record a call of a ufunc. As in NumPy, its outputs are written before it traps."""
    function, out = getattr(numpy, name, None), options.get("out")
    if function is None:  # SciPy's, as `erf` is, have a state of their own
        return silenced(call)()
    dtypes = [getattr(array, "dtype", None) for array in (out if type(out) is tuple else [out] * function.nout)]
    loop = {key: options[key] for key in ("dtype", "casting", "signature") if key in options}
    with _checking():
        if any([getattr(value, "ndim", 0) or type(value) in (list, tuple) for value in inputs]):
            compute = partial(getattr(public, name), **loop)
            samples = _samples(name, compute, inputs, dtypes, options.get("where", True))
        else:  # one rank alone may compute with scalars
            with taping.paused:
                samples = [value.to_numpy() if hasattr(value, "to_numpy") else value for value in inputs]
        result = call()
    shape = numpy.broadcast(*samples).shape
    function(*samples, out=tuple([None if dtype is None else numpy.empty(shape, dtype) for dtype in dtypes]), **loop)
    return result


def watch_at(name: str, array: Any, indices: Any, given: Any, update: Callable[..., None]) -> None:
    """For `ufunc.at`. Where an index repeats, a pair of operands counts only if its own result shows in the end."""
    function = getattr(public, name)
    with _checking():
        values = [] if given is None else [public.array(given)]  # they may lie in `array`
        before = public.array(array[indices])
        update(name, array, indices, *values)
        after, direct = public.asarray(array[indices]), function(before, *values).astype(array.dtype)
        shows = (abs(direct) == abs(after)) | ((direct != direct) & (after != after))
    watch(name, [before, *values], {"out": after, "where": shows, "casting": "unsafe"}, lambda: None)
    if name in ("add", "subtract", "multiply"):
        check_fold(
            name, public.where(shows | (before == 0) & (after == 0) | ~public.isfinite(before), 1, after), values
        )


def check_cast(array: Any, dtype: DType, where: Any = True) -> None:
    if array.dtype == dtype or not are_set() or numpy.can_cast(array.dtype, dtype):
        return
    with _checking(), taping.paused:
        values = _samples("", public.asarray, [array], [dtype], where)[0] if array.ndim else array.to_numpy()
    (values if dtype.kind in "cb" else values.real).astype(dtype)


def check_fold(name: str, result: Any, operands: Sequence[Any], axes: Any = None) -> None:
    """For sums or products along `axes`. An error on the way shows in the result, unless an operand hides it."""

    def only(test: Callable[[Any], Any]) -> Any:
        lines = [test(array).all(axes if array.ndim else None, keepdims=axes is not None) for array in operands]
        return reduce(and_, lines)

    if not are_set() or result.dtype.kind not in "fc":
        return
    info, failures = numpy.finfo(result.dtype), []
    with _checking():
        if not public.isfinite(result).all():
            if (~public.isfinite(result) & only(public.isfinite)).any():
                failures.append([info.max, info.max])
            if ((result != result) & only(lambda array: array == array)).any():
                failures.append([numpy.inf, 0])
        if name == "multiply" and ((abs(result) < info.tiny) & only(lambda array: array != 0)).any():
            failures.append([info.tiny, info.tiny])
    numpy.multiply.reduce(numpy.array(failures, info.dtype).reshape(-1, 2), axis=1)


def _inexact(value: Any) -> Iterator[Any]:
    """The floats and the arrays of floats in a function's arguments or results."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _inexact(item)
    elif isinstance(value, float | complex) or getattr(getattr(value, "dtype", None), "kind", "") in ("f", "c"):
        yield value


def _oddities(values: Any) -> tuple[bool, bool]:
    """Whether there is anything that is not finite among them, and whether there is a NaN."""
    with _checking():
        odd = [value for value in _inexact(values) if not public.isfinite(value).all()]
        return bool(odd), any([public.isnan(value).any() for value in odd])


def judged_by_result(function: Any, by_steps: bool) -> Any:
    """For arithmetic whose steps are not NumPy's. It traps if it makes an infinity or a NaN that it was not given.

    An underflow leaves no such mark. It traps `by_steps` if those that can underflow are NumPy's, and else not at all.
    """
    ignored = dict.fromkeys(("divide", "over", "invalid") if by_steps else ("all",), "ignore")

    @wraps(function)
    def judged(*arguments: Any, **options: Any) -> Any:
        if not are_set():
            return function(*arguments, **options)
        had_odd, had_nan = _oddities((arguments, [value for name, value in options.items() if name != "out"]))
        with numpy.errstate(**ignored):  # type: ignore[arg-type]
            result = function(*arguments, **options)
        made = [part for part in _inexact(result) if type(part) is not float]  # the step of `linspace` may be NaN
        has_odd, has_nan = _oddities(made)
        with _checking():
            overflows = has_odd and not had_odd and any([public.isinf(part).any() for part in made])
        if overflows:
            numpy.multiply(numpy.finfo(float).max, 2)
        if has_nan and not had_nan:
            numpy.multiply(numpy.inf, 0)
        return result

    return judged


@taping.paused
def _has_underflowed(multiply: Callable[..., Any], operands: list[Any], result: Any) -> bool:
    """Whether some sum has only tiny products, and has lost digits of them. Then it underflows in any order.

    A tiny product beside larger ones does not underflow where it is fused with its addition, as in most BLAS.
    """
    info = numpy.finfo(result.dtype)
    if not (abs(result) < info.tiny).any():
        return False
    parts = [public.astype(array, result.dtype) for array in operands]
    left, right = [abs(part.real) + abs(part.imag) if result.dtype.kind == "c" else abs(part) for part in parts]
    sizes, lifted = multiply(left, right), multiply(left * _lift(result.dtype), right)
    rounded = (sizes < info.tiny) & (abs(lifted - sizes * _lift(result.dtype)) > 0)
    return bool((rounded | (sizes == 0) & (multiply(public.sign(left), public.sign(right)) > 0)).any())


def summing_products(function: Any) -> Any:
    """For `matmul` and its kin."""
    silent = silenced(function)

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        if not are_set():
            return function(*arguments, **options)
        if len(arguments) < 2:  # an operand is given by name
            call = signature(function).bind(*arguments, **options)
            arguments, options = call.args, call.kwargs
        has_out = "out" in options or bool(list(_inexact(arguments[2:])))
        operands = [public.array(operand, copy=has_out or None) for operand in arguments[:2]]  # `out` may be one
        result = silent(*arguments, **options)
        check_fold("add", result, operands)
        if result.dtype.kind in "fc" and numpy.geterr()["under"] not in ("ignore", "warn"):
            axes = () if has_out else arguments[2:]
            named = {name: value for name, value in options.items() if name not in ("out", "dtype")}
            with _checking():
                lost = _has_underflowed(lambda *pair: function(*pair, *axes, **named), operands, result)
            if lost:
                numpy.multiply(numpy.finfo(float).tiny, numpy.finfo(float).tiny)
        return result

    return checked
