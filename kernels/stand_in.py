"""What runs on OpenMP until a kernel is built: `include/interpreter.cpp`, with a plan from here.

It has the kernel's loops, expressions and order of summation, and so its bits. It needs no compiler.
"""

import ctypes
from collections.abc import Mapping, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numpy

from .body import Block, Body
from .budgets import plans
from .emit.writer import Loops, Tiling, ceil_divide
from .interpret import Interpreter
from .launch import Task
from .lower import Lowering
from .monitor import counters
from .operations import FLOAT64, INT64, UINT64, DType, Operator, identity
from .policy import Way
from .spaces.host import Space, Stream
from .table import Argument
from .translate.loops import cast_symbol, symbol

_STRIP, _TILE = 1024, 8192  # points: what the interpreter takes at once, and what pays for a work item
_IN_TABLE: dict[str, DType] = {"f": FLOAT64, "c": numpy.dtype("c16"), "u": UINT64}  # all else is an int64


def has_loop(operator: Operator) -> bool:
    """Whether the stand-in can do it. A function in the workunit language needs a compiler."""
    return type(operator) is Operator or operator.takes or _passed_on(operator) is not None


def _passed_on(operator: Operator) -> int | None:
    """The operand that is its result, as for a copy."""
    names = [f"x{number}" for number in range(len(operator.inputs))]
    return names.index(text) if (text := operator.spell(names)) in names else None


@cache
def _address(library: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def _words(numbers: Sequence[int]) -> "ctypes.Array[ctypes.c_int64]":
    return (ctypes.c_int64 * len(numbers))(*numbers)


class _Value(NamedTuple):
    """What a loop makes of earlier values. Without a `loop`, the elements of the array in `operands`."""

    loop: str
    operands: tuple[int, ...]
    constant: bool = False

    def inputs(self) -> tuple[int, ...]:
        return self.operands if self.loop else ()


class _Program:
    """A body as instructions. Its arrays are the body's, its constants, and the addresses of the body's elements."""

    def __init__(self, library: ctypes.CDLL, body: Body) -> None:
        self._body, self._numbers, self._named = body, dict[_Value, int](), dict[str, int]()
        values = self._values = list[_Value]()
        for number, (operator, names) in enumerate(body.steps):
            self._named[f"t{number}"] = self._step(operator, names)
        totals = [self._output(name, operator.output) for _, operator, name in body.reductions]
        stored = [self._output(name, body.dtype_of(f"x{array}")) for array, name in body.stores]
        order = sorted(range(len(values)), key=lambda number: not values[number].constant)
        registers = _registers(values, order, {*stored, *totals})
        instructions, stores, reductions = list[int](), list[int](), list[int]()
        for number in order:
            loop, operands, _ = values[number]
            given = [registers[operand] for operand in operands] if loop else operands
            instructions += [_address(library, loop) if loop else 0, registers[number], *[*given, 0, 0][:3]]
        for (array, _), number in zip(body.stores, stored):
            stores += [array, registers[number]]
        for (array, operator, _), number in zip(body.reductions, totals):
            join = _address(library, symbol(operator.name, [operator.output] * 2))
            start = numpy.frombuffer(identity(operator).tobytes().ljust(16, b"\0"), INT64).tolist()
            reductions += [array, registers[number], join, *start]
        constants = sum([value.constant for value in values])
        direct = stored.index(order[-1]) if constants < len(values) and order[-1] in stored else -1
        self._lists = [_words(numbers) for numbers in (instructions, stores, reductions)]
        self.counts = [max(registers.values()) + 1, constants, len(values), len(stored), len(totals), direct]
        self.addresses = [ctypes.addressof(numbers) for numbers in self._lists]

    def _add(self, value: _Value) -> int:
        if value not in self._numbers:
            self._numbers[value] = len(self._values)
            self._values.append(value)
        return self._numbers[value]

    def _apply(self, loop: str, *operands: int) -> int:
        return self._add(_Value(loop, operands, all([self._values[operand].constant for operand in operands])))

    def _get(self, name: str, dtype: DType) -> int:
        body, number, own = self._body, int(name[1:]), self._body.dtype_of(name)
        if name[0] == "c":
            value, held = self._add(_Value("", (len(body.arrays) + number,), True)), _IN_TABLE.get(own.kind, INT64)
            value = value if held == own else self._apply(cast_symbol(held, own), value)
        else:
            value = self._named[name] if name[0] == "t" else self._add(_Value("", (number,)))
        return value if own == dtype else self._apply(cast_symbol(own, dtype), value)

    def _step(self, operator: Operator, operands: tuple[str, ...]) -> int:
        if operator.takes:
            places = self._add(_Value("", (len(self._body.arrays) + len(self._body.constants) + int(operands[0][1:]),)))
            return self._apply(f"granum_take_{operator.output.itemsize}", places, self._get(operands[1], INT64))
        if (kept := _passed_on(operator)) is not None:
            return self._get(operands[kept], operator.inputs[kept])
        return self._apply(symbol(operator.name, operator.inputs), *map(self._get, operands, operator.inputs))

    def _output(self, name: str, dtype: DType) -> int:
        """A load may be the array itself, which a store could overwrite."""
        number = self._get(name, dtype)
        is_load = not self._values[number].loop
        return self._apply(cast_symbol(dtype, dtype), number) if is_load and self._body.stores else number


def _registers(values: list[_Value], order: list[int], outputs: set[int]) -> dict[int, int]:
    """Values share registers, so that a long formula stays in the cache."""
    last_use = {operand: number for number in order for operand in values[number].inputs()}
    registers, free, count = dict[int, int](), list[int](), 0
    for number in order:
        registers[number] = free.pop() if free else count
        count = max(count, registers[number] + 1)
        for operand in set(values[number].inputs()) - outputs:
            if last_use[operand] == number and not values[operand].constant:
                free.append(registers[operand])
    return registers


_program = plans.cached(lambda library, body: 1000 + 600 * len(body.steps))(_Program)


class StandIn(Task):
    """Its plan is a `Plan` of interpreter.cpp."""

    __slots__ = ("_enter", "_program", "_plan", "_lists")
    way = "stand-in"

    def __init__(self, space: Space, body: Body, loops: Loops, tiling: Tiling, given: Mapping[str, Argument]) -> None:
        def number(name: str) -> int:
            return given[name][1] if name in given else 0

        across = loops.reduced > 0 and loops.inner < loops.kept
        axes = [axis for axis in range(loops.rank) if axis != loops.inner] + [loops.inner]
        shape = [number(f"n{axis}") for axis in axes]
        outer = loops.kept - across if loops.reduced else 0
        width = shape[-1] if across else 1
        terms = prod(shape[outer : loops.rank - across])
        if loops.reduced and not loops.kept:  # the threads' shares of the tiles show in the bits
            length, splits, batch = number("split_length"), number("tiles"), number("batch")
        else:
            length = number("split_length") if loops.reduced else _TILE
            splits = tiling.splits if loops.reduced else ceil_divide(terms, _TILE)
            batch = max(_TILE // max(length * min(width, _STRIP), 1), 1)
        tiles = prod(shape[:outer]) * splits * ceil_divide(width, _STRIP)

        sizes = [0 if dtype is None else dtype.itemsize for dtype in body.arrays]
        strides = _words([number(f"s{k}_{axis}") * (size or 1) for k, size in enumerate(sizes) for axis in axes])
        places = [(*given[f"a{k}"], ctypes.addressof(strides) + 8 * k * len(axes)) for k in range(len(sizes))]
        arrays = [(entry, offset, size, steps) for (entry, offset, steps), size in zip(places, sizes)]
        for k, dtype in enumerate(body.constants):
            arrays.append((given[f"c{k}"][0], 0, _IN_TABLE.get(dtype.kind, INT64).itemsize, 0))
        arrays += [(entry, offset, 0, steps) for entry, offset, steps in places]

        program = self._program = _program(space.library, body)
        self._lists = _words(shape), _words([word for array in arrays for word in array]), strides
        work = [max(ceil_divide(tiles, batch), 1), tiles, batch, terms, max(splits, 1), length, number("split_size")]
        loop_nest = [width, across, outer, number("fresh"), loops.rank]
        addresses = [*map(ctypes.addressof, self._lists[:2]), *program.addresses]
        self._plan = _words([*work, *loop_nest, *program.counts, *addresses])
        self._enter = space.library.granum_interpret
        self._enter.restype = ctypes.c_char_p

    def run(self, table: bytes, stream: Stream) -> None:
        counters.interpreted += 1
        if error := self._enter(self._plan, table, stream.instance):
            raise RuntimeError(f"Kokkos could not run a stand-in: {error.decode()}")


class _StandIns(Lowering):
    def __init__(self, space: Space, serial: bool) -> None:
        super().__init__(space.backend, serial)
        self._space = space

    def _task(self, body: Body, loops: Loops, block: Block, tiling: Tiling, arguments: Mapping[str, Argument]) -> Task:
        return StandIn(self._space, body, loops, tiling, arguments)


def lowering_for(way: Way, space: Space, serial: bool) -> Lowering | Interpreter:
    if way is Way.NUMPY:
        return Interpreter(space)
    return _StandIns(space, serial) if way is Way.STAND_IN else Lowering(space.backend, serial)
