"""`granum.fuse`: a function's Python runs once for each signature, and its schedule from then on."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from itertools import count
from typing import Any, NamedTuple

import numpy

from ...kernels.monitor import counters
from ...runtime.graph import turns
from ...runtime.graph.bases import Base
from ...runtime.graph.flush import flush, is_pending
from ...runtime.graph.replay import Replay, Results, Trace, recording
from ...runtime.graph.scalars import Scalar
from ...runtime.graph.window import window
from .. import handle
from ..array import ndarray
from ..scalars import scalar
from ..small.shortcuts import surfaced
from ..symbols import NUMBER_TYPES, Arithmetic, Symbol
from .captures import Captures

_MOST_SIGNATURES = 64
_MOST_RECORDINGS = 8  # of one signature; past these, calls that fit none run the function itself


class _Call:
    """The arguments, sorted into what a signature holds and what each replay is given."""

    def __init__(self) -> None:
        self.key: list[Any] = []
        self.arrays: list[ndarray] = []
        self.numbers: list[Any] = []
        self.containers: list[Any] = []


class _Static(NamedTuple):
    """An argument whose value is part of the signature."""

    value: Any


Builder = Callable[[Results, list[Any], _Call], Any]  # makes a result from a replay's bases, values and arguments


def _is_sequence(value: Any) -> bool:
    return type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_make"))


def _maker(sequence: Any) -> Any:
    return getattr(type(sequence), "_make", type(sequence))


def _flatten(values: Any, call: _Call) -> None:
    for value in values:
        kind = type(value)
        if kind is ndarray:
            array = value
            array._settle()
            call.arrays.append(array)
            call.key.append(array._known_view)
        elif kind in NUMBER_TYPES:
            call.numbers.append(value)
            call.key.append(kind)
        elif kind is scalar:
            call.arrays.append(handle.over(value._scalar.base or value._base, value._view, False))
            call.key.append(scalar)
        elif kind is not _Static and (kind is dict or _is_sequence(value)):
            call.containers.append(value)
            call.key.append((kind, tuple(value) if kind is dict else len(value)))
            _flatten(value.values() if kind is dict else value, call)
        elif isinstance(value, numpy.ndarray):
            raise TypeError("a function under granum.fuse takes Granum arrays: convert with granum.asarray first")
        else:
            static = value.value if kind is _Static else value
            call.key.append((_Static, type(static), static))


def _replaced(value: Any, arrays: Iterator[ndarray], symbols: Iterator[Symbol], containers: list[Any]) -> Any:
    """The argument as the function sees it while it is recorded. This walks as `_flatten` does."""
    kind = type(value)
    if kind is ndarray:
        return next(arrays)
    if kind is scalar:
        return scalar(Scalar(value.dtype, base=next(arrays)._base))
    if kind in NUMBER_TYPES:
        return next(symbols)
    if kind is _Static or not (kind is dict or _is_sequence(value)):
        return value.value if kind is _Static else value
    place = len(containers)
    containers.append(None)
    items = [_replaced(item, arrays, symbols, containers) for item in (value.values() if kind is dict else value)]
    containers[place] = dict(zip(value, items)) if kind is dict else _maker(value)(items)
    return containers[place]


class _Builders:
    """`given` has, by identity, the builder of each array and container that the function was passed."""

    def __init__(self, trace: Trace, arrays: list[ndarray], containers: list[Any]) -> None:
        self._trace = trace
        self._given: dict[int, Builder] = {id(a): partial(_argument, "arrays", k) for k, a in enumerate(arrays)}
        for place, container in enumerate(containers):
            if type(container) in (list, dict):
                self._given[id(container)] = partial(_argument, "containers", place)

    def of(self, result: Any) -> Builder:
        return self._given.get(id(result)) or self.afresh(result)

    def afresh(self, result: Any) -> Builder:
        if type(result) is dict:
            return partial(_dictionary, {name: self.of(item) for name, item in result.items()})
        if type(result) is Symbol:
            return partial(_number, result.place)
        if _is_sequence(result):
            return partial(_sequence, _maker(result), [self.of(item) for item in result])
        if type(result) is scalar and result._scalar.size:
            return partial(_scalar, self._trace.wanted(result._scalar.base or result._base))
        if type(result) is ndarray:
            return partial(_array, self._trace.wanted(result._base), result._view, result._writeable)
        return partial(_constant, result)


def _dictionary(parts: dict[Any, Builder], results: Results, values: list[Any], call: _Call) -> Any:
    return {name: part(results, values, call) for name, part in parts.items()}


def _sequence(make: Any, parts: list[Builder], results: Results, values: list[Any], call: _Call) -> Any:
    return make([part(results, values, call) for part in parts])


def _constant(value: Any, results: Results, values: list[Any], call: _Call) -> Any:
    return value


def _argument(field: str, place: int, results: Results, values: list[Any], call: _Call) -> Any:
    return getattr(call, field)[place]


def _number(place: int, results: Results, values: list[Any], call: _Call) -> Any:
    return values[place]


def _scalar(slot: int, results: Results, values: list[Any], call: _Call) -> Any:
    return surfaced(handle.over_scalar(Scalar.of(results.base(slot))))


def _array(slot: int, view: Any, writeable: bool, results: Results, values: list[Any], call: _Call) -> ndarray:
    return handle.over(results.base(slot), view, writeable)


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else list(container)


class _Recording:
    def __init__(self, function: Callable[..., Any], given: Any, call: _Call) -> None:
        self.arithmetic = Arithmetic(call.numbers)
        self.replay, uploads = self._record(function, given, call)
        self.replay.check_nothing_escaped()
        # Looked at afterwards, so that the function's own side effects do not count as changes.
        self._captures = Captures([function, *(part[2] for part in call.key if type(part) is tuple and len(part) == 3)])
        for array in uploads:
            self._captures.watch_array(array)

    def _record(self, function: Callable[..., Any], given: Any, call: _Call) -> tuple[Replay, list[Any]]:
        with recording([array._base for array in call.arrays]) as trace:
            arrays = [ndarray(base, a._view, a._writeable) for base, a in zip(trace.inputs, call.arrays)]
            containers: list[Any] = []
            symbols = map(partial(Symbol, self.arithmetic), count())  # a generator would hold this frame in a cycle
            remaining = iter(arrays)
            arguments = [_replaced(argument, remaining, symbols, containers) for argument in given[0]]
            options = _replaced(given[1], remaining, symbols, containers) if given[1] else {}
            before = list(map(_contents, containers))
            builders = _Builders(trace, arrays, containers)
            self._build = builders.of(function(*arguments, **options))
            if any([stand_in._view != array._view for stand_in, array in zip(arrays, call.arrays)]):
                raise TypeError("a function under granum.fuse cannot change the shape of an argument in place")
            self._updates = [
                (place, builders.afresh(container))
                for place, container in enumerate(containers)
                if list(map(id, _contents(container))) != list(map(id, before[place]))
            ]
            return Replay(trace), trace.uploads

    def values_for(self, call: _Call, bases: list[Base]) -> list[Any] | None:
        """The numbers that a replay needs, if the function would record the same again."""
        same = self._captures.unchanged() and self.replay.fits(bases)
        return self.arithmetic.repeat(call.numbers) if same else None

    def run(self, call: _Call, bases: list[Base], values: list[Any]) -> Any:
        results = self.replay.run(bases, values)
        for place, build in self._updates:
            container, contents = call.containers[place], build(results, values, call)
            container.clear()
            (container.update if type(container) is dict else container.extend)(contents)
        return self._build(results, values, call)


def _replay(function: Callable[..., Any], known: dict[Any, list[_Recording]], given: Any) -> tuple[bool, Any]:
    """Whether a recording serves this call, and its result."""
    call = _Call()
    _flatten(given[0], call)
    if given[1]:
        call.key.append("by name")
        _flatten(given[1:], call)
    if is_pending():
        flush("a fused function is called")
    bases = []
    for array in call.arrays:
        base = array._known_base
        if base.mirror is not None:
            return False, None
        bases.append(base)
        call.key += (base.dtype, base.layout, array._writeable)
    mutable = [id(container) for container in call.containers if type(container) in (list, dict)]
    if len(mutable) > 1 and len(set(mutable)) < len(mutable):
        return False, None
    signature = tuple(call.key)
    recordings = known.get(signature, [])
    for candidate in recordings:
        if (values := candidate.values_for(call, bases)) is not None:
            return True, candidate.run(call, bases, values)
    if len(recordings) >= _MOST_RECORDINGS:
        return False, None
    new = _Recording(function, given, call)
    if len(known) >= _MOST_SIGNATURES:
        del known[next(iter(known))]
    known[signature] = [new, *recordings]
    return True, new.run(call, bases, new.arithmetic.values)


def fuse(function: Any = None, /, *, static: str | Sequence[str] = ()) -> Any:
    """Record the array operations of a function once, and replay them on later calls.

    It is recorded again for other shapes, dtypes or layouts, and for other values of what is neither an array nor a
    number. Numbers stay arguments, unless their values decide what is recorded or they are named in `static`.
    """
    if function is None:
        return partial(fuse, static=static)
    names = [static] if isinstance(static, str) else list(static)
    parameters = list(inspect.signature(function).parameters)
    if unknown := [name for name in names if name not in parameters]:
        raise ValueError(f"{function.__name__} has no parameter {unknown[0]}")
    places = [parameters.index(name) for name in names]
    known: dict[Any, list[_Recording]] = {}

    @wraps(function)
    def fused(*arguments: Any, **options: Any) -> Any:
        given: tuple[Any, Any] = arguments, options
        if names:
            marked = tuple([_Static(value) if k in places else value for k, value in enumerate(arguments)])
            given = marked, {name: _Static(value) if name in names else value for name, value in options.items()}
        turns.take()
        try:
            if window.trace is None:
                replayed, result = _replay(function, known, given)
                if replayed:
                    return result
                counters.unfused_calls += 1
        finally:
            turns.give()
        return function(*arguments, **options)

    return fused
