"""`granum.fuse`: a pure function's Python runs once for each signature, and its schedule from then on.

A function is recorded where it can have no effect (`outside.py`). So a recording that meets anything which a replay
could not repeat is dropped, and the function runs as if there had been none.
"""

import dataclasses
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from importlib import import_module
from itertools import count
from types import FunctionType, MethodType
from typing import Any, NamedTuple
from weakref import ref

import numpy

from ...kernels.monitor import counters, timeline, user_line
from ...kernels.policy import MOST_MISSES, MOST_OWNING, MOST_RECORDINGS, MOST_SIGNATURES, limits
from ...runtime.context import context
from ...runtime.graph import taping, turns
from ...runtime.graph.bases import Base
from ...runtime.graph.flush import flush, is_pending
from ...runtime.graph.replay import Replay, Results, Trace, Unreplayable, recording
from ...runtime.graph.scalars import Scalar
from .. import handle, traps
from ..array import ndarray
from ..namespace import public
from ..scalars import scalar
from ..small.shortcuts import surfaced
from ..symbols import NUMBER_TYPES, Arithmetic, Symbol
from . import bytecode, guards, pure
from .guards import Guards
from .outside import Outside

_PLAINLY, _RECORDED, _REPLAYED = range(3)  # how a call can be served
_NOT_RUN = object()


class _Call:
    """The arguments, sorted into what a signature holds and what each replay is given."""

    def __init__(self) -> None:
        self.key: list[Any] = []
        self.arrays: list[ndarray] = []
        self.bases: list[Base] = []
        self.numbers: list[Any] = []
        self.containers: list[Any] = []
        self.objects: list[Any] = []
        self.obstacle = ""


class _Static(NamedTuple):
    """An argument whose value is part of the signature."""

    value: Any


Builder = Callable[[Results, list[Any], _Call], Any]  # makes a result from a replay's bases, values and arguments


def _is_container(kind: type) -> bool:
    return kind is tuple or kind is list or kind is dict or (issubclass(kind, tuple) and pure.is_record(kind))


def _maker(sequence: Any) -> Any:
    return getattr(type(sequence), "_make", type(sequence))


def _key_of(value: Any) -> Any:
    """What cannot change is known by its value, and all else by its identity."""
    kind = type(value)
    if value is None or kind is str or kind is bool or kind is int or (kind is float and value):
        return kind, value
    if kind is tuple:
        return kind, *[_key_of(item) for item in value]
    if kind is MethodType:
        return kind, id(value.__func__), id(value.__self__)
    if hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.frozen:
        names = vars(value) if kind.__dictoffset__ else [field.name for field in dataclasses.fields(value)]
        return kind, *names, *[_key_of(getattr(value, name)) for name in names]
    return (kind, repr(value)) if pure.is_constant(value) else id(value)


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
        elif kind is not _Static and _is_container(kind):
            if kind is list or kind is dict:
                for other in call.containers:
                    if other is value:
                        call.obstacle = "take one list or dict twice"
                        return
            call.containers.append(value)
            call.key.append((kind, _key_of(tuple(value)) if kind is dict else len(value)))
            _flatten(value.values() if kind is dict else value, call)
        elif isinstance(value, numpy.ndarray):
            call.obstacle = "take a NumPy array as an argument"
        else:
            call.objects.append(value.value if kind is _Static else value)
            call.key.append(_key_of(call.objects[-1]))


class _StandIns:
    """The arguments as the function sees them while it is recorded."""

    def __init__(self, call: _Call, trace: Trace, arithmetic: Arithmetic, outside: Outside) -> None:
        self.arrays = [ndarray(base, a._view, a._writeable) for base, a in zip(trace.inputs, call.arrays)]
        self.containers: list[Any] = []
        self._outside, self._arrays = outside, iter(self.arrays)
        self._symbols: Iterator[Symbol] = map(partial(Symbol, arithmetic), count())

    def of(self, value: Any) -> Any:
        """This walks as `_flatten` does."""
        kind = type(value)
        if kind is ndarray:
            return next(self._arrays)
        if kind is scalar:
            return scalar(Scalar(value.dtype, base=next(self._arrays)._base))
        if kind in NUMBER_TYPES:
            return next(self._symbols)
        if kind is _Static or not _is_container(kind):
            return self._outside.watch(value.value if kind is _Static else value)
        place = len(self.containers)
        self.containers.append(None)
        items = [self.of(item) for item in (value.values() if kind is dict else value)]
        made = dict(zip(map(self._outside.watch, value), items)) if kind is dict else _maker(value)(items)
        self.containers[place] = made
        return made


class _Builders:
    """`given` has, by identity, the builder of each thing that the function did not make."""

    def __init__(self, trace: Trace, call: _Call, stand_ins: _StandIns, outside: Outside) -> None:
        self._trace = trace
        self._made: set[int] = set()
        self._given: dict[int, Builder] = {key: partial(_constant, value) for key, value in outside.originals.items()}
        objects = [outside.watch(value) for value in call.objects]
        for field, values in (("arrays", stand_ins.arrays), ("containers", stand_ins.containers), ("objects", objects)):
            for place, value in enumerate(values):
                if not pure.is_constant(value):
                    self._given[id(value)] = partial(_argument, field, place)

    def of(self, result: Any) -> Builder:
        if id(result) in self._given:
            return self._given[id(result)]
        if type(result) is list or type(result) is dict:
            if id(result) in self._made:
                self._trace.refuse("return one list or dict twice")
            self._made.add(id(result))
        return self.afresh(result)

    def afresh(self, result: Any) -> Builder:
        kind = type(result)
        if kind is dict and pure.is_constant(tuple(result)):
            return partial(_dictionary, {name: self.of(item) for name, item in result.items()})
        if kind is Symbol:
            return partial(_number, result.place)
        if kind is not dict and _is_container(kind):
            return partial(_sequence, _maker(result), [self.of(item) for item in result])
        if kind is scalar and result._scalar.size:
            return partial(_scalar, self._trace.wanted(result._scalar.base or result._base))
        if kind is ndarray:
            return partial(_array, self._trace.wanted(result._base), result._view, result._writeable)
        if kind is not scalar and not pure.is_constant(result):
            self._trace.refuse(f"return a new {kind.__name__}")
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


class _Recording:
    """A replay, or else the `obstacle` to one. It is `lasting` if its guards tell when it would come out otherwise."""

    def __init__(self, function: Callable[..., Any], given: Any, call: _Call, checks: Guards) -> None:
        self.arithmetic, self._guards = Arithmetic(call.numbers), checks
        self.obstacle, self.lasting = "", True
        self._updates: list[tuple[int, Builder]] = []  # of the containers that the function changes
        self._identities = list(map(id, call.objects))
        self.objects: list[Any] = []  # those that the signature knows by their identities: alive, or watched
        with recording(call.bases) as trace, warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            outside = Outside(trace.refuse, self._guards, self.arithmetic.call)
            try:
                self._record(function, given, call, trace, outside)
                if warned:
                    trace.refuse("warn")
            except Unreplayable:
                pass
            except Exception as error:  # the function itself will raise it, after its earlier statements have run
                name = str(error.name) if isinstance(error, AttributeError) else ""
                if name.startswith(bytecode.HIDDEN):
                    self.obstacle = f"use the attribute {name.removeprefix(bytecode.HIDDEN)}"
                else:
                    self.obstacle, self.lasting = f"raise {type(error).__name__}", False
            self.obstacle = trace.obstacle or self.obstacle  # a library may have caught the exception
            self.branches, self._compares_identity = outside.branches, outside.compares_identity
            self._reached = set(map(id, outside.originals.values()))
            outside.close()
        if not self.obstacle and self._is_aliased(call):
            self.obstacle, self.lasting = "take an argument that the function also reaches by another name", False

    def _record(self, function: Any, given: Any, call: _Call, trace: Trace, outside: Outside) -> None:
        stand_ins = _StandIns(call, trace, self.arithmetic, outside)
        arguments = [stand_ins.of(argument) for argument in given[0]]
        options = stand_ins.of(given[1]) if given[1] else {}
        before = list(map(guards.contents, stand_ins.containers))
        result = outside.watch(function)(*arguments, **options)
        outside.check_nothing_changed()
        builders = _Builders(trace, call, stand_ins, outside)
        self._build = builders.of(result)
        for place, container in enumerate(stand_ins.containers):
            if list(map(id, guards.contents(container))) != list(map(id, before[place])):
                self._updates.append((place, builders.afresh(container)))
        self._replay = Replay(trace)
        if self._updates and self._replay.can_fail:
            trace.refuse("change a list or a dict beside a step that may raise")
        if outside.has_host_arrays and self._replay.writes_exposed(call.bases):
            trace.refuse("read a NumPy array whose memory it may write")

    def _is_aliased(self, call: _Call) -> bool:
        """Whether the function could find that two names stand for one object, where its stand-ins were two."""
        for place, _ in self._updates:
            if id(call.containers[place]) in self._reached:
                return True
        if not self._compares_identity:
            return False
        held = [id(value) for value in (*call.arrays, *call.containers)]
        others = list(map(id, call.objects)) != self._identities
        return others or len(set(held)) < len(held) or not self._reached.isdisjoint(held)

    def values_for(self, call: _Call) -> list[Any] | None:
        """The numbers that a replay needs, if the function would record the same again."""
        if not self._guards.hold():
            return None
        if not self.obstacle:
            if (self._updates or self._compares_identity) and self._is_aliased(call):
                return None
            if not self._replay.fits(call.bases):
                return None
        return self.arithmetic.repeat(call.numbers)

    def run(self, call: _Call, values: list[Any]) -> Any:
        results = self._replay.run(call.bases, values)
        if not self._updates:
            return self._build(results, values, call)
        changes = [(call.containers[place], build(results, values, call)) for place, build in self._updates]
        for container, items in changes:
            container.clear()
            (container.update if type(container) is dict else container.extend)(items)
        return self._build(results, values, call)


class _Fused:
    """A function's recordings, by signature. Once there is an `_obstacle`, it is never replayed again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._known: dict[Any, list[Any]] = {}  # the newest first, and None for each that has lost an object
        self._owning: list[Any] = []  # the signatures that keep an argument alive
        inner = function.__func__ if type(function) is MethodType else function
        self._obstacle = bytecode.survey(inner.__code__).obstacle if type(inner) is FunctionType else ""
        self._misses, self._first, self._votes = 0, True, False

    def _find(self, call: _Call, given: Any) -> tuple[int, Any, Any]:
        """How the call can be served, by which recording, and with which numbers."""
        if is_pending():
            flush("a fused function is called")
        for array in call.arrays:
            base = array._known_base
            if base.mirror is not None:
                call.obstacle = "take a view whose elements lie on other ranks"
                return _PLAINLY, None, None
            call.bases.append(base)
            call.key += (base.dtype, base.layout, array._writeable)
        signature = tuple(call.key)
        recordings = self._known.get(signature, [])
        for candidate in recordings:
            if candidate is not None and (values := candidate.values_for(call)) is not None:
                return _PLAINLY if candidate.obstacle else _REPLAYED, candidate, values
        if len(recordings) >= MOST_RECORDINGS:
            call.obstacle = "follow a value that keeps changing, unless it is an argument that only enters arithmetic"
            return _PLAINLY, None, None
        checks = Guards(partial(_drop_recording, ref(self), signature, len(recordings)))
        candidate = _Recording(self._function, given, call, checks)
        on_loss = partial(_drop_signature, ref(self), signature)
        candidate.objects = [guards.held(part, on_loss) for value in call.objects for part in _parts(value)]
        self._votes = self._votes or candidate.branches
        if candidate.lasting:
            if len(self._known) >= MOST_SIGNATURES:
                del self._known[next(iter(self._known))]
            self._known[signature] = [candidate, *recordings]
            if not recordings and any(map(guards.owns, candidate.objects)):
                self._owning.append(signature)
                if len(self._owning) > MOST_OWNING:
                    self._known.pop(self._owning.pop(0), None)
        return _PLAINLY if candidate.obstacle else _RECORDED, candidate, candidate.arithmetic.values

    def _agreed(self, outcome: int) -> int:
        """A replay sends other messages than the function does, and a branch may take one rank alone to a `print`."""
        votes = context().job.meet("a fused function", 2 * outcome + self._votes)
        self._first, self._votes = False, bool(max(votes) != min(votes) or votes[0] % 2)
        return int(min(votes)) // 2

    def _pass(self, obstacle: str) -> Any:
        counters.unfused_calls += 1
        if timeline.profile is not None:
            name = getattr(self._function, "__name__", "the function")
            timeline.remark(f"fuse cannot speed up {name}, since it would have to {obstacle}", user_line())
        return _NOT_RUN

    def attempt(self, given: Any) -> Any:
        """The result of a replay, if one serves this call."""
        if self._obstacle or traps.are_set():
            return self._pass(self._obstacle or "trap floating-point errors")
        if taping.tape is not None:
            return self._pass("tell a gradient's tape what it does")
        call = _Call()
        _flatten(given[0], call)
        if given[1]:
            call.key.append("by name")
            _flatten(given[1:], call)
        if call.obstacle:
            return self._pass(call.obstacle)
        outcome, found, values = self._find(call, given)
        if (self._votes or self._first) and not limits.alone:
            outcome = self._agreed(outcome)
        if outcome == _REPLAYED:
            self._misses = 0
            return found.run(call, values)
        obstacle = call.obstacle if found is None else found.obstacle
        self._misses += 1
        if self._misses >= MOST_MISSES:
            self._obstacle, self._known = obstacle or "serve calls that are never alike", {}
        if outcome == _RECORDED:
            return found.run(call, values)
        return self._pass(obstacle or "do what the function does on another rank")


def _parts(value: Any) -> tuple[Any, ...]:
    """A bound method is made anew for each call."""
    return (value.__func__, value.__self__) if type(value) is MethodType else (value,)


def _drop_signature(reference: Any, signature: Any, _: object) -> None:
    """An argument has died, and another object may get its identity."""
    if (fused := reference()) is not None:
        fused._known.pop(signature, None)


def _drop_recording(reference: Any, signature: Any, older: int, _: object) -> None:
    """Its place stays, since the ranks must count alike whatever each of them still holds."""
    if (fused := reference()) is not None and len(recordings := fused._known.get(signature, ())) > older:
        recordings[-1 - older] = None


def _places_of(function: Callable[..., Any], names: list[str]) -> list[int]:
    # From Python 3.14 on, `signature` evaluates annotations unless it is asked for their text.
    as_text = {"annotation_format": import_module("annotationlib").Format.STRING} if sys.version_info >= (3, 14) else {}
    parameters = list(inspect.signature(function, **as_text).parameters)
    if unknown := [name for name in names if name not in parameters]:
        raise ValueError(f"{function.__name__} has no parameter {unknown[0]}")
    return [parameters.index(name) for name in names]


def fuse(function: Any = None, /, *, static: str | Sequence[str] = ()) -> Any:
    """Record the array operations of a pure function once, and replay them later. Any other function just runs.

    It is recorded again for other shapes, dtypes or layouts, and when anything else that it reads has changed. Numbers
    stay arguments, unless their values decide what is recorded or they are named in `static`. Its long loops over
    elements and small arrays are compiled, and so are those of the functions that it calls.
    """
    if function is None:
        return partial(fuse, static=static)
    names = [static] if isinstance(static, str) else list(static)
    places = _places_of(function, names) if names else []
    prepared: list[Any] = []

    @wraps(function)
    def fused(*arguments: Any, **options: Any) -> Any:
        if not prepared:  # by now the functions that it calls are defined too
            with_sites = public._give_sites(function, (*arguments, *options.values()))
            prepared.append((with_sites, _Fused(with_sites)))
        with_sites, state = prepared[0]
        given: tuple[Any, Any] = arguments, options
        if names:
            marked = tuple([_Static(value) if k in places else value for k, value in enumerate(arguments)])
            given = marked, {name: _Static(value) if name in names else value for name, value in options.items()}
        turns.take()
        try:
            result = state.attempt(given)
        finally:
            turns.give()
        return with_sites(*arguments, **options) if result is _NOT_RUN else result

    return fused
