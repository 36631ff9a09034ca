"""The typed form of values. Their parts are pieces of the workunit, or plain integers where those are known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy

from ...kernels.operations import CPP_TYPES, FLOAT64, INT64, UINT64, DType

Code = int | str
LEAST, MOST = -(1 << 63), (1 << 63) - 1
EXACT = 1 << 53  # a double holds every integer up to this one
MODEST = (1 << 31) - 1  # sums and products of two such integers need no check
PYTHONS = (bool, int, float, complex)
KINDS: tuple[type, ...] = (*PYTHONS, *(dtype.type for dtype in CPP_TYPES))
COMPLEX128 = numpy.dtype(complex)
INPUT = "in_"  # begins the names of the workunit's variables that never change


class Unsupported(Exception):
    """The loop stays with Python. The message says why."""


class TooLarge(Unsupported):
    """The window does better."""


class Number(NamedTuple):
    """Its class is one of `kinds`, and `tag` is the place of that class in KINDS. `code` has the dtype `storage`.

    If it is an integer, it lies from `low` to `high`. `ours` tells Granum's scalars from NumPy's. A `turn` is the
    variable of the outermost loop.
    """

    code: str
    kinds: tuple[type, ...]
    tag: Code
    ours: bool = False
    low: int = LEAST
    high: int = MOST
    constant: Any = None
    turn: bool = False

    @property
    def storage(self) -> DType:
        return holder(self.kinds)


@dataclass(frozen=True)
class Array:
    """Strided memory. `address` counts bytes, and `strides` count elements.

    It lies in one of `roots`: an input, by its number, or a buffer of the nest, by a negative one. `owner` says which:
    the input's number or the buffer's address. It is `whole` if it is that very object. Of a `turned` one, the last
    axis may not be the fastest. `lane` is the input's axis on which the outermost loop's variable has selected it.
    """

    dtype: DType
    address: Code
    shape: tuple[Code, ...]
    strides: tuple[Code, ...]
    roots: frozenset[int]
    owner: Code
    whole: Code
    ours: bool
    turned: bool = False
    lane: int | None = None


class Read(NamedTuple):
    """An `aligned` array is read at the very index of the element that is computed."""

    array: Array
    aligned: bool


@dataclass(frozen=True)
class Formula:
    """An array that is not stored. `element` spells its value at some indices, and can neither fail nor store."""

    dtype: DType
    shape: tuple[Code, ...]
    element: Callable[[Sequence[Code]], str]
    reads: tuple[Read, ...]
    ours: bool
    turned: bool = False


@dataclass(frozen=True)
class Group:
    """A tuple, a list that nothing changes, a range (start, stop, step), or an unbegun enumerate or zip."""

    kind: str
    items: tuple["Value", ...]


@dataclass(frozen=True, eq=False)
class Thing:
    """Any other object: a constant, or what the input `source` gives. Unless it is `exact`, `value` is its sort."""

    value: Any
    source: int | None = None
    exact: bool = True

    def __eq__(self, other: object) -> bool:
        return type(other) is Thing and self.source == other.source and self.value is other.value


Value = Number | Array | Formula | Group | Thing
NONE = Thing(None)


class Held(NamedTuple):
    """A variable. Where `bound` is 0 when the nest ends, the nest has not assigned it."""

    value: Value
    bound: Code = 1


Variables = dict[str, Held]


@cache
def dtype_of(kind: type) -> DType:
    return numpy.dtype(kind)


@cache
def holder(kinds: tuple[type, ...]) -> DType:
    """The dtype that holds each of these exactly, provided that an integer is not too large."""
    dtypes = set(map(dtype_of, kinds))
    letters = {dtype.kind for dtype in dtypes}
    if len(dtypes) == 1:
        return dtypes.pop()
    return COMPLEX128 if "c" in letters else FLOAT64 if "f" in letters else UINT64 if UINT64 in dtypes else INT64


@cache
def limits_of(dtype: DType) -> tuple[int, int]:
    """The integers that it holds without a gap."""
    if dtype.kind in "iu":
        return int(numpy.iinfo(dtype).min), int(numpy.iinfo(dtype).max)
    return (0, 1) if dtype.kind == "b" else (-EXACT, EXACT)


def is_integral(kind: type) -> bool:
    return dtype_of(kind).kind in "biu"


def number(code: str, kind: type, ours: bool = False, bounds: tuple[int, int] | None = None) -> Number:
    kind = kind if kind in KINDS else numpy.dtype(dtype_of(kind).name).type  # `longlong` equals int64
    low, high = bounds or (limits_of(dtype_of(kind)) if is_integral(kind) else (0, 0))
    return Number(code, (kind,), KINDS.index(kind), ours, low, high)


def spelt(value: Any) -> str:
    if isinstance(value, complex):
        return f"complex({spelt(value.real)}, {spelt(value.imag)})"
    text = repr(value).replace("inf", "pk.inf").replace("nan", "pk.nan")
    return f"({text})" if text.startswith("-") else text


def constant(value: bool | int | float | complex) -> Number:
    if type(value) is int and not LEAST < value <= MOST:
        raise Unsupported(f"{value} does not fit in 64 bits")
    bounds = (int(value), int(value)) if isinstance(value, int) else None
    return number(spelt(value), type(value), False, bounds)._replace(constant=value)


def integer(code: Code, low: int = 0, high: int = MODEST) -> Number:
    """One of Python's, by default an extent."""
    return constant(code) if isinstance(code, int) else number(code, int, False, (low, high))


def cast(code: Code, source: DType, target: DType) -> str:
    return str(code) if source == target else f"pk.{target.name}({code})"


def as_dtype(value: Number, dtype: DType) -> str:
    """A literal has no dtype of its own in a workunit, so it is always cast."""
    return f"pk.{dtype.name}({value.code})" if value.constant is not None else cast(value.code, value.storage, dtype)


def outside(value: Number, low: int, high: int) -> str:
    """The test that an integer does not lie between these, or nothing if it must."""
    tests = [f"{value.code} < {spelt(low)}"] * (value.low < low) + [f"{value.code} > {high}"] * (value.high > high)
    return f"({' or '.join(tests)})" if tests else ""


def plus(a: Code, b: Code) -> Code:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if a == 0 else a if b == 0 else f"({a} + {b})"


def minus(a: Code, b: Code) -> Code:
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    return 0 if a == b else a if b == 0 else f"({a} - {b})"


def times(a: Code, b: Code) -> Code:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return 0 if 0 in (a, b) else b if a == 1 else a if b == 1 else f"({a} * {b})"


def size_of(shape: Sequence[Code]) -> Code:
    return reduce(times, [1, *shape])


def packed_strides(shape: Sequence[Code]) -> tuple[Code, ...]:
    return tuple(size_of(shape[axis + 1 :]) for axis in range(len(shape)))


def is_steady(code: Code) -> bool:
    return isinstance(code, int) or (code.startswith(INPUT) and code.isidentifier())


def parts(value: Value) -> Iterator[tuple[Code, DType]]:
    """In an order that is the same for all values that can be joined."""
    if isinstance(value, Number):
        yield (value.code if value.constant is None else 0), value.storage
        yield value.tag, INT64
    elif isinstance(value, Array):
        for code in (value.address, value.owner, value.whole, *value.shape, *value.strides):
            yield code, INT64
    elif isinstance(value, Group):
        for item in value.items:
            yield from parts(item)


def arrays_in(value: Value) -> Iterator[Array]:
    if isinstance(value, Array):
        yield value
    elif isinstance(value, Group):
        for item in value.items:
            yield from arrays_in(item)


def is_numeric(value: Value) -> bool:
    return isinstance(value, Number) or (isinstance(value, Group) and all(map(is_numeric, value.items)))


def has_list(value: Value) -> bool:
    return isinstance(value, Group) and (value.kind == "list" or any(map(has_list, value.items)))


def _with_parts(array: Array, name: str, keeps: Callable[[int], bool], **changes: Any) -> Array:
    codes = [code if keeps(place) else f"{name}_p{place}" for place, (code, _) in enumerate(parts(array))]
    shape, strides = tuple(codes[3 : 3 + len(array.shape)]), tuple(codes[3 + len(array.shape) :])
    return replace(array, address=codes[0], owner=codes[1], whole=codes[2], shape=shape, strides=strides, **changes)


def settled(value: Value, name: str) -> Value:
    """As a variable holds it: each part that can change is in one of the workunit's variables of that name."""
    if isinstance(value, Number):
        code = value.code if value.constant is not None or is_steady(value.code) else f"{name}_{value.storage.name}"
        return value._replace(code=code, tag=value.tag if is_steady(value.tag) else f"{name}_tag")
    if isinstance(value, Array):
        codes = [code for code, _ in parts(value)]
        return _with_parts(value, name, lambda place: is_steady(codes[place]))
    if isinstance(value, Group):
        return Group(value.kind, tuple(settled(item, f"{name}_{k}") for k, item in enumerate(value.items)))
    return value


def joined(a: Value, b: Value, name: str, widening: bool = False) -> Value:
    """What can hold both. With `widening`, bounds that grow do so in leaps, so that a loop's types soon settle."""
    if isinstance(a, Number) and isinstance(b, Number):
        return _joined_numbers(a, b, name, widening)
    if (
        isinstance(a, Array)
        and isinstance(b, Array)
        and (a.dtype, len(a.shape), a.ours) == (b.dtype, len(b.shape), b.ours)
    ):
        same = [one == other for one, other in zip(parts(a), parts(b))]
        lane = a.lane if a.lane == b.lane else None
        return _with_parts(a, name, same.__getitem__, roots=a.roots | b.roots, turned=a.turned or b.turned, lane=lane)
    if isinstance(a, Group) and isinstance(b, Group) and (a.kind, len(a.items)) == (b.kind, len(b.items)):
        pairs = enumerate(zip(a.items, b.items))
        return Group(a.kind, tuple(joined(one, other, f"{name}_{k}", widening) for k, (one, other) in pairs))
    if isinstance(a, Thing) and a == b:
        return a
    raise Unsupported("one variable holds values of different sorts")


def _joined_numbers(a: Number, b: Number, name: str, widening: bool) -> Number:
    kinds = tuple(sorted({*a.kinds, *b.kinds}, key=KINDS.index))
    storage = holder(kinds)
    kept = a.code == b.code and a.storage == b.storage == storage
    low, high = min(a.low, b.low), max(a.high, b.high)
    if widening and low < a.low:
        low = 0 if low >= 0 else -MODEST if -MODEST <= low < 2 * a.low - 2 else LEAST
    if widening and high > a.high:
        leaps = [bound for bound in (MODEST, 2 * MODEST + 1) if 2 * a.high + 2 < high <= bound]
        high = leaps[0] if leaps else max(MOST, high)
    least, most = limits_of(storage)
    code, tag = a.code if kept else f"{name}_{storage.name}", a.tag if a.tag == b.tag else f"{name}_tag"
    low, high = max(low, least), min(high, most)
    return Number(code, kinds, tag, a.ours or b.ours, low, high, a.constant if kept else None, a.turn and b.turn)


class Move(NamedTuple):
    variable: str
    dtype: DType
    code: str


def moves(source: Value, target: Value, faults: list[str]) -> Iterator[Move]:
    """What makes `target` hold `source`. `faults` gets the tests that an integer would not survive that."""
    if isinstance(source, Number) and isinstance(target, Number):
        if source.storage != target.storage and source.storage.kind in "iu":
            faults.append(outside(source, *limits_of(target.storage)))
        if source.code != target.code:
            yield Move(target.code, target.storage, as_dtype(source, target.storage))
        if source.tag != target.tag:
            yield Move(str(target.tag), INT64, str(source.tag))
    elif isinstance(source, Group) and isinstance(target, Group):
        for pair in zip(source.items, target.items):
            yield from moves(*pair, faults)
    else:
        for (code, _), (variable, _) in zip(parts(source), parts(target)):
            if code != variable:
                yield Move(str(variable), INT64, str(code))
