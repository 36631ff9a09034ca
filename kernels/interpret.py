"""Evaluates a block through NumPy, so that small work has the bits that it would have had at once. Host memory only."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from .body import Access, Block, Body, Shape
from .budgets import plans
from .launch import Task
from .monitor import counters
from .operations import DType, Operator, identity
from .spaces.host import Space, Stream
from .table import table_format

_ADDRESS = struct.Struct("=q")


def cast(values: Any, dtype: DType) -> Any:
    values = numpy.asarray(values)
    if values.dtype.kind == "c" and dtype.kind not in "cb":
        values = values.real
    return values.astype(dtype, copy=False)


class _Program(NamedTuple):
    """A body as calls of NumPy, with a cast wherever dtypes differ."""

    loads: list[int]
    calls: list[tuple[str, Callable[..., Any], tuple[str, ...]]]  # result, function, operands
    takes: bool


@plans.cached(lambda body: 1000 + 400 * len(body.steps))
def _program(body: Body) -> _Program:
    calls: list[tuple[str, Callable[..., Any], tuple[str, ...]]] = []

    def converted(name: str, dtype: DType) -> str:
        if body.dtype_of(name) == dtype:
            return name
        calls.append((f"{name} {dtype}", lambda values: cast(values, dtype), (name,)))
        return calls[-1][0]

    for number, (operator, operands) in enumerate(body.steps):
        names = tuple(map(converted, operands, operator.inputs))
        calls.append((f"t{number}", _take if operator.takes else _function(operator), names))
    outputs = [(name, body.dtype_of(f"x{array}")) for array, name in body.stores]
    outputs += [(name, operator.output) for _, operator, name in body.reductions]
    for number, (name, dtype) in enumerate(outputs):
        # A value may be a loaded array itself, which an earlier store could overwrite.
        calls.append((f"out{number}", numpy.array if len(outputs) > 1 else numpy.asarray, (converted(name, dtype),)))
    return _Program(body.loads(), calls, any(operator.takes for operator, _ in body.steps))


def _function(operator: Operator) -> Callable[..., Any]:
    ufunc = getattr(numpy, operator.name, None)
    if type(operator) is Operator and isinstance(ufunc, numpy.ufunc):
        return ufunc
    return lambda *operands: cast(operator.evaluate(*operands), operator.output)


class _Source(NamedTuple):
    """An array that a step takes from, and each point's own place in it."""

    space: Space
    address: int
    dtype: DType
    places: Any


def _take(source: _Source, distances: Any) -> Any:
    space, places = source.space, source.places + distances
    first = int(places.min())
    line = space.array(source.address + first * source.dtype.itemsize, source.dtype, (int(places.max()) - first + 1,))
    return line[places - first]


class Interpreted(Task):
    __slots__ = ("space", "body", "block", "constants", "reduced", "program")
    way = "NumPy"

    def __init__(self, space: Space, body: Body, block: Block, constants: Sequence[int], reduced: Shape) -> None:
        self.space, self.body, self.block, self.constants, self.reduced = space, body, block, constants, reduced
        self.program = _program(body)

    def run(self, table: bytes, stream: Stream) -> None:
        counters.interpreted += 1
        self._evaluate(table)

    @numpy.errstate(all="ignore")
    def _evaluate(self, table: bytes) -> None:
        body, block = self.body, self.block
        arrays = [self._window(table, array) for array in range(len(body.arrays))]
        values: dict[str, Any] = {}
        for number, dtype in enumerate(body.constants):
            parts = struct.unpack_from(f"={table_format(dtype)}", table, 8 * self.constants[number])
            values[f"c{number}"] = cast(complex(*parts) if dtype.kind == "c" else parts[0], dtype)
        if block.fresh:
            for array, operator, _ in body.reductions:
                arrays[array][...] = identity(operator)
        if all(block.shape):
            self._compute(table, arrays, values)

    def _compute(self, table: bytes, arrays: list[Any], values: dict[str, Any]) -> None:
        body, space, program = self.body, self.space, self.program
        for array in program.loads:
            if body.arrays[array] is None:
                values[f"x{array}"] = self._positions(self.block.accesses[array])
            else:
                values[f"x{array}"] = arrays[array]
        if program.takes:
            for name in {operands[0] for operator, operands in body.steps if operator.takes}:
                access = self.block.accesses[int(name[1:])]
                places = self._positions(access._replace(offset=0))
                values[name] = _Source(space, _address(table, access), body.dtype_of(name), places)
        for result, function, operands in program.calls:
            values[result] = function(*[values[name] for name in operands])
        for number, (array, _) in enumerate(body.stores):
            arrays[array][...] = values[f"out{number}"]
        for number, (array, operator, _) in enumerate(body.reductions, len(body.stores)):
            ufunc, target = getattr(numpy, operator.name), arrays[array]
            terms = numpy.broadcast_to(values[f"out{number}"], self.block.shape)
            result = ufunc.reduce(terms, self.reduced, operator.output, keepdims=True, initial=identity(operator))
            target[...] = ufunc(target, result)

    def _window(self, table: bytes, array: int) -> Any:
        """The block's part of an array, with broadcast axes at length one."""
        access, dtype = self.block.accesses[array], self.body.arrays[array]
        if dtype is None:
            return None
        shape = tuple([n if stride else 1 for n, stride in zip(self.block.shape, access.strides)])
        strides = tuple([stride * dtype.itemsize for stride in access.strides])
        return self.space.array(_address(table, access), dtype, shape, strides)

    def _positions(self, access: Access) -> Any:
        axes = numpy.ix_(*map(numpy.arange, self.block.shape))
        return numpy.asarray(sum([axis * s for axis, s in zip(axes, access.strides) if s], access.offset))


def _address(table: bytes, access: Access) -> int:
    return int(_ADDRESS.unpack_from(table, 8 * access.entry)[0]) + access.offset


class Interpreter:
    """Takes the place of a `Lowering`."""

    scratch_bytes = 0

    def __init__(self, space: Space) -> None:
        self._space = space

    def tasks(
        self, body: Body, blocks: Sequence[Block], constants: Sequence[int] = (), reduced: Shape = (), guide: int = 0
    ) -> list[list[Task]]:
        return [[Interpreted(self._space, body, block, constants, reduced)] for block in blocks]
