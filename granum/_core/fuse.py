"""`granum.fuse`: a function's Python runs once for each signature, and its plan from then on."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from typing import Any

import numpy

from ..comms.geometry.layouts import REPLICATED
from ..runtime.graph.bases import Base
from ..runtime.graph.replay import Parameter, Replay, recording, stand_in
from ..runtime.graph.scalars import Scalar, evaluate
from ..runtime.graph.window import window
from ..runtime.plan.plans import Plan
from .array import ndarray, scalar
from .convert import as_array

_MOST_SIGNATURES = 64
_NUMBERS = (float, int, complex)

# Makes a result from a replay's plan and buffers, its numbers, and the bases that are known so far by slot.
Builder = Callable[[Plan, list[Any], list[Any], dict[int, Base]], Any]


def _is_sequence(value: Any) -> bool:
    return type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_make"))


def _like(sequence: Any, items: list[Any]) -> Any:
    return getattr(type(sequence), "_make", type(sequence))(items)


class _Static:
    """An argument whose value is part of the signature."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _flatten(values: Any, key: list[Any], arrays: list[ndarray], numbers: list[Any]) -> None:
    """Sort arguments into what a signature holds and what each replay is given."""
    for value in values:
        kind = type(value)
        if kind is ndarray:
            arrays.append(value)
            key.append(value._view)
        elif kind in _NUMBERS:
            if kind is int and not -(2**63) <= value < 2**63:
                raise OverflowError(f"{value} does not fit in 64 bits")
            numbers.append(value)
            key.append(kind)
        elif kind is scalar and value._scalar.size:
            arrays.append(ndarray(value._scalar.base or value._base, value._view, False))
            key.append(scalar)
        elif kind is scalar or isinstance(value, numpy.number):
            numbers.append((value._scalar.value() if kind is scalar else value).item())
            key.append(value.dtype.type)
        elif _is_sequence(value) or kind is dict:
            key.append((kind, tuple(value) if kind is dict else len(value)))
            _flatten(value.values() if kind is dict else value, key, arrays, numbers)
        elif isinstance(value, numpy.ndarray):
            raise TypeError("a function under granum.fuse takes Granum arrays: convert with granum.asarray first")
        else:
            static = value.value if kind is _Static else value
            key.append((_Static, type(static), static))


def _replaced(value: Any, arrays: Iterator[ndarray], positions: Iterator[int]) -> Any:
    """The argument as the function sees it while it is recorded. This walks as `_flatten` does."""
    kind = type(value)
    if kind is ndarray:
        return next(arrays)
    if kind is scalar and value._scalar.size:
        return scalar(Scalar(value.dtype, base=next(arrays)._base))
    if kind in _NUMBERS:
        return scalar(stand_in(next(positions), numpy.dtype(kind), kind))
    if kind is scalar or isinstance(value, numpy.number):
        return scalar(stand_in(next(positions), as_array(value).dtype, None))
    if kind is dict:
        return {name: _replaced(item, arrays, positions) for name, item in value.items()}
    if _is_sequence(value):
        return _like(value, [_replaced(item, arrays, positions) for item in value])
    return value.value if kind is _Static else value


def _on_host(formula: Any, numbers: list[Any], known: dict[int, Scalar]) -> Scalar:
    if type(formula) is Parameter:
        return Scalar(formula.dtype, formula.dtype.type(numbers[formula.position]))
    if formula.operator is not None and id(formula) not in known:
        operands = [_on_host(operand, numbers, known) for operand in formula.operands]
        known[id(formula)] = Scalar(formula.dtype, evaluate(formula.operator, operands))
    return known.get(id(formula), formula)


def _detached(formula: Any, known: dict[int, Scalar]) -> Any:
    """A formula of numbers, without the bases that recording has given to its parts."""
    if type(formula) is Scalar and formula.operator is not None and id(formula) not in known:
        copy = known[id(formula)] = Scalar(formula.dtype)
        copy.operator, copy.operands = formula.operator, [_detached(operand, known) for operand in formula.operands]
    return known.get(id(formula), formula)


def _builder(result: Any, outputs: list[Base]) -> Builder:
    if _is_sequence(result) or type(result) is dict:
        parts = [_builder(item, outputs) for item in (result.values() if type(result) is dict else result)]
        names, make = list(result) if type(result) is dict else None, getattr(type(result), "_make", type(result))
        if names is not None:
            return lambda *replay: {name: part(*replay) for name, part in zip(names, parts)}
        return lambda plan, buffers, numbers, bases: make([part(plan, buffers, numbers, bases) for part in parts])
    if not isinstance(result, ndarray) or (type(result) is scalar and not result._scalar.size):
        return lambda *replay: result
    if type(result) is scalar and result._scalar.weak:
        formula = _detached(result._scalar, {})
        return lambda plan, buffers, numbers, bases: _on_host(formula, numbers, {}).value().item()
    base = (result._scalar.base if type(result) is scalar else None) or result._base
    outputs.append(base)
    slot, shape, dtype = window.slots.setdefault(base, len(window.slots)), base.shape, base.dtype
    view, writeable = result._view, result._writeable
    if type(result) is scalar:
        return lambda plan, buffers, numbers, bases: scalar(Scalar.of(Base((), dtype, REPLICATED, buffers[slot])))
    captured = base if base.buffer is not None and base not in (window.trace or ()) else None

    def build(plan: Plan, buffers: list[Any], numbers: list[Any], bases: dict[int, Base]) -> ndarray:
        if slot not in bases:
            bases[slot] = captured or Base(shape, dtype, plan.layouts[slot], buffers[slot])
        return ndarray(bases[slot], view, writeable)

    return build


def _record(
    function: Callable[..., Any], arguments: Any, options: Any, arrays: list[ndarray]
) -> tuple[Replay, Builder]:
    stand_ins = [ndarray(Base(a._base.shape, a.dtype, a._base.layout), a._view, a._writeable) for a in arrays]
    outputs: list[Base] = []
    with recording([array._base for array in stand_ins]):
        arguments, options = _replaced((arguments, options), iter(stand_ins), iter(range(2**62)))
        build = _builder(function(*arguments, **options), outputs)
        return Replay(len(arrays), outputs), build


def fuse(function: Any = None, /, *, static: str | Sequence[str] = ()) -> Any:
    """Record the array operations of a function once, and replay them on later calls.

    It is recorded again for other shapes, dtypes or layouts, and for other values of what is neither an array nor a
    number. Numbers stay arguments, unless their parameters are named in `static`.
    """
    if function is None:
        return partial(fuse, static=static)
    names = [static] if isinstance(static, str) else list(static)
    parameters = list(inspect.signature(function).parameters)
    if unknown := [name for name in names if name not in parameters]:
        raise ValueError(f"{function.__name__} has no parameter {unknown[0]}")
    places = [parameters.index(name) for name in names]
    replays: dict[tuple[Any, ...], tuple[Replay, Builder]] = {}

    @wraps(function)
    def fused(*arguments: Any, **options: Any) -> Any:
        if window.trace is not None:
            return function(*arguments, **options)
        if names:
            arguments = tuple([_Static(value) if k in places else value for k, value in enumerate(arguments)])
            options = {name: _Static(value) if name in names else value for name, value in options.items()}
        key: list[Any] = []
        arrays: list[ndarray] = []
        numbers: list[Any] = []
        _flatten((arguments, options) if options else arguments, key, arrays, numbers)
        if window.ops or window.leftover is not None:
            window.flush()
        bases = []
        for array in arrays:
            bases.append(base := array._base)
            key += (base.dtype.num, base.layout, array._writeable)
        key.append(not options)
        known = replays.get(signature := tuple(key))
        if known is None:
            known = _record(function, arguments, options, arrays)
            known[0].check_nothing_escaped()
            if len(replays) >= _MOST_SIGNATURES:
                del replays[next(iter(replays))]
            replays[signature] = known
        given = dict(enumerate(bases))
        plan, buffers = known[0].run(bases, numbers)
        return known[1](plan, buffers, numbers, given)

    return fused
