"""Collects a nest's workunit: its lines and variables, its ways out, and the memory that it needs."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from itertools import count
from math import prod
from typing import Any, NamedTuple

from ...kernels.operations import INT64, DType
from ...kernels.policy import CALL_WORK, ELEMENTS_AN_OPERATION, LOOP_ARRAY, SMALL
from .values import Array, Code, Move, TooLarge, Variables, packed_strides, size_of

Lines = list[Any]  # of texts, of (header, lines) for a block, and of lines that are filled in later
NEST = 0  # the number of the block that holds it all
WORD = re.compile(r"[A-Za-z_]\w*")
LINE_BYTES = 64


class Cause(Enum):
    """Why the nest has stopped. After all but the first three, Python finishes the turn."""

    DONE = "the turns are done"
    PAUSE = "signal handlers may run"
    BREAK = "the loop has met its break"
    RETURN = "the function returns"
    CHECK = "Python must decide"
    GUESS = "an index is negative or out of bounds"
    LONG = "one turn takes long enough by itself"
    LARGE = "an array is large enough for the window"


class Step(NamedTuple):
    """A place in a list of statements. In a loop's body, -1 comes before the target or the test."""

    statements: list[ast.stmt]
    position: int
    loop: ast.For | ast.While | None = None


class Level(NamedTuple):
    """How far one function has come. `function` is the input that gives it, or None for the loop's own."""

    function: int | None
    steps: tuple[Step, ...]
    variables: Variables


class Place(NamedTuple):
    """Where Python would go on, from the outermost function inwards."""

    levels: tuple[Level, ...]


class Exit(NamedTuple):
    place: Place
    cause: Cause
    line: int
    reason: str


class Mark(NamedTuple):
    exits: int
    buffers: int
    room: int
    work: float
    counted_work: float


class Writer:
    """`holders` gives the arrays that variables hold now."""

    def __init__(self, holders: Callable[[], Iterable[Array]]) -> None:
        self._holders = holders
        self.lines: Lines = []
        self.dtypes: dict[str, DType] = {}
        self.exits: list[Exit] = []
        self.place = Place(())
        self.line = 0  # of the statement that is being written, which may lie in a called function
        self.buffers = self.room = 0  # their number, and their bytes
        self.written: set[int] = set()
        self.lanes: dict[int, set[int | None]] = {}  # by which each input is read or written
        self.oldest_writable: int | None = None  # a function that Python may have to repeat changes only newer buffers
        self.aliased = False  # any two inputs may overlap
        self.work = self.counted_work = 0.0  # Python's, for one outermost turn; the part of it that sites count
        self._repeats = 1.0  # of the present line, in such a turn
        self.burns = False  # fuel, inside the outermost loop
        self._serials = count(1)
        self._samples: dict[str, Code | None] = {}

    def emit(self, line: str) -> None:
        self.lines.append(line)

    def serial(self) -> int:
        return next(self._serials)

    def variable(self, dtype: DType = INT64) -> str:
        self.dtypes[name := f"t{self.serial()}"] = dtype
        return name

    def let(self, code: Code, dtype: DType = INT64) -> str:
        """A new variable with this value."""
        self.emit(f"{(name := self.variable(dtype))} = {code}")
        self._samples[name] = code
        return name

    def short(self, code: Code, dtype: DType = INT64) -> Code:
        """The same, as something that costs nothing to repeat."""
        return code if isinstance(code, int) or code.isidentifier() else self.let(code, dtype)

    def move(self, moves: Sequence[Move]) -> None:
        """All at once: none of them sees what another has stored."""
        changed: set[str] = set()
        codes = []
        for move in moves:
            codes.append(move.code if changed.isdisjoint(WORD.findall(move.code)) else self.let(move.code, move.dtype))
            changed.add(move.variable)
        for move, code in zip(moves, codes):
            self.dtypes[move.variable] = move.dtype
            self._samples.setdefault(move.variable, code)
            self.emit(f"{move.variable} = {code}")

    @contextmanager
    def into(self, lines: Lines) -> Iterator[Lines]:
        outer, self.lines = self.lines, lines
        try:
            yield lines
        finally:
            self.lines = outer

    def later(self) -> Lines:
        """Room at this point, for lines that are not known yet."""
        self.lines.append(room := list[Any]())
        return room

    def block(self, header: str) -> Any:
        self.lines.append((header, lines := list[Any]()))
        return self.into(lines)

    @contextmanager
    def loops(self, shape: Sequence[Code], independent: bool = False) -> Iterator[list[Code]]:
        """Over all indices of a shape. The turns of an `independent` one touch nothing that another turn writes."""
        outer, indices = self.lines, list[Code]()
        for axis, extent in enumerate(shape):
            indices.append(0 if extent == 1 else self.variable())
            if extent != 1:
                kind = "pk.simd" if independent and axis == len(shape) - 1 else "range"
                self.lines.append((f"for {indices[-1]} in {kind}({extent})", inner := list[Any]()))
                self.lines = inner
        try:
            yield indices
        finally:
            self.lines = outer

    def leave(self, cause: Cause, reason: str = "") -> None:
        way_out = Exit(self.place, cause, self.line, reason)
        if not (self.exits and self.exits[-1].place is self.place and self.exits[-1][1:] == way_out[1:]):
            self.exits.append(way_out)
        self.emit(f"stopped = {len(self.exits) - 1}")
        self.emit(f"pk.leave({NEST})")

    def gap(self) -> str:
        """Why the first statement that is left to Python has not been compiled."""
        return next((way_out.reason for way_out in self.exits if way_out.reason), "")

    def check(self, fault: str, cause: Cause = Cause.CHECK) -> None:
        """Leave this statement to Python if the test holds. An empty one never does."""
        if fault:
            with self.block(f"if {fault}"):
                self.leave(cause)

    def burn(self, amount: Code) -> None:
        """Count work, so that the nest can stop for signal handlers after so much of it."""
        self.burns = True
        self.emit(f"fuel -= {amount}")

    def charge(self, work: float, counted: bool = False) -> None:
        self.work += self._repeats * work
        self.counted_work += self._repeats * work * counted

    def charge_call(self, shape: Sequence[Code], calls: int = 1) -> None:
        """For calls of NumPy on so many elements."""
        self.charge(calls * CALL_WORK + (self.sample(size_of(shape)) or 0) / ELEMENTS_AN_OPERATION)

    @contextmanager
    def repeated(self, times: float) -> Iterator[None]:
        outer, self._repeats = self._repeats, self._repeats * times
        try:
            yield
        finally:
            self._repeats = outer

    def know(self, name: str, sample: Code) -> None:
        self._samples[name] = sample

    def sample(self, code: Code | None, seen: tuple[str, ...] = ()) -> int | None:
        """A typical value of an integer: that in the middle of each loop. None if it depends on the data."""
        if code is None or isinstance(code, int):
            return code
        names = set(WORD.findall(code)) - {"min", "max", "if", "else", "and", "or"}
        if "pk" in names or not names.isdisjoint(seen):
            return None
        values = {name: self.sample(self._samples.get(name), (*seen, name)) for name in names}
        try:
            return None if None in values.values() else int(eval(code, values))  # this text is ours, not the user's
        except (ArithmeticError, ValueError, TypeError):
            return None

    def passes_over(self, shape: Sequence[Code], most: int = SMALL) -> None:
        """Account for a statement's loop over so many elements."""
        size = prod([self.sample(extent) or 1 for extent in shape])
        if size > most:
            raise TooLarge(f"line {self.line} works on {size:,} elements at once, which the window does better")
        if not isinstance(amount := size_of(shape), int) or amount > 64:
            self.burn(amount)

    def buffer(self, dtype: DType, shape: Sequence[Code], ours: bool) -> Array:
        """New memory. Each place in the text has its own: one piece more than variables can still be holding."""
        shape = tuple(map(self.short, shape))
        if not isinstance(capacity := size_of(shape), int):
            self.check(
                " or ".join(
                    f"{code} > {LOOP_ARRAY}" for code in dict.fromkeys([*shape, capacity]) if type(code) is str
                ),
                Cause.LARGE,
            )
            capacity = LOOP_ARRAY
        self.buffers += 1
        nbytes, root = (capacity * dtype.itemsize // LINE_BYTES + 1) * LINE_BYTES, -self.buffers
        owners = list(dict.fromkeys(array.owner for array in self._holders() if root in array.roots))
        address = self.let(f"in_room + {self.room}")
        self.room += nbytes * (len(owners) + 1)
        if owners:
            with self.block(f"while {' or '.join(f'{address} == {owner}' for owner in owners)}"):
                self.emit(f"{address} += {nbytes}")
        strides = tuple(map(self.short, packed_strides(shape)))
        return Array(dtype, address, shape, strides, frozenset([root]), address, 1, ours)

    def mark(self) -> Mark:
        return Mark(len(self.exits), self.buffers, self.room, self.work, self.counted_work)

    def back_to(self, mark: Mark) -> None:
        """The lines that were written since are dropped."""
        del self.exits[mark.exits :]
        self.buffers, self.room, self.work, self.counted_work = mark[1:]


def rendered(lines: Lines, depth: int) -> Iterator[str]:
    for line in lines:
        if isinstance(line, str):
            yield "    " * depth + line
        elif isinstance(line, list):
            yield from rendered(line, depth)
        else:
            yield f"{'    ' * depth}{line[0]}:"
            yield from list(rendered(line[1], depth + 1)) or ["    " * (depth + 1) + "pass"]
