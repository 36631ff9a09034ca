"""Evaluates a small block through NumPy, where a compile would take far longer than the work."""

import struct
import warnings
from collections.abc import Sequence
from typing import Any

import numpy

from .body import Access, Block, Body, Shape
from .launch import Task, table_format
from .monitor import counters
from .operations import DType, identity
from .spaces.host import Space, Stream


def cast(values: Any, dtype: DType) -> Any:
    values = numpy.asarray(values)
    if values.dtype.kind == "c" and dtype.kind not in "cb":
        values = values.real
    return values.astype(dtype, copy=False)


class Interpreted(Task):
    __slots__ = ("space", "body", "block", "constants", "reduced")

    def __init__(self, space: Space, body: Body, block: Block, constants: Sequence[int], reduced: Shape) -> None:
        self.space, self.body, self.block, self.constants, self.reduced = space, body, block, constants, reduced

    def run(self, table: bytes, stream: Stream) -> None:
        counters.interpreted += 1
        stream.finish()
        with numpy.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            self._evaluate(table)

    def _evaluate(self, table: bytes) -> None:
        body, block, space = self.body, self.block, self.space
        values = {f"x{array}": self._load(table, array) for array in body.loads()}
        for number, (dtype, entry) in enumerate(zip(body.constants, self.constants)):
            parts = struct.unpack_from(f"={table_format(dtype)}", table, 8 * entry)
            values[f"c{number}"] = cast(complex(*parts) if dtype.kind == "c" else parts[0], dtype)
        for number, (operator, operands) in enumerate(body.steps):
            result = operator.evaluate(*(cast(values[name], dtype) for name, dtype in zip(operands, operator.inputs)))
            values[f"t{number}"] = cast(result, operator.output)
        for array, name in body.stores:
            space.from_host(self._window(table, array), cast(values[name], body.dtype_of(f"x{array}")))
        for array, operator, name in body.reductions:
            ufunc, target = getattr(numpy, operator.name), self._window(table, array)
            terms = numpy.broadcast_to(cast(values[name], operator.output), block.shape)
            result = ufunc.reduce(terms, self.reduced, operator.output, keepdims=True, initial=identity(operator))
            space.from_host(target, result if block.fresh else ufunc(space.to_host(target), result))

    def _window(self, table: bytes, array: int) -> Any:
        """The block's part of an array, with broadcast axes at length one."""
        access, dtype = self.block.accesses[array], self.body.dtype_of(f"x{array}")
        (address,) = struct.unpack_from("=q", table, 8 * access.entry)
        shape = tuple(n if stride else 1 for n, stride in zip(self.block.shape, access.strides))
        return self.space.array(
            address + access.offset, dtype, shape, tuple(s * dtype.itemsize for s in access.strides)
        )

    def _load(self, table: bytes, array: int) -> Any:
        if self.body.arrays[array] is None:
            return _positions(self.block.shape, self.block.accesses[array])
        return self.space.to_host(self._window(table, array)).copy()


def _positions(shape: Shape, access: Access) -> Any:
    return sum((axis * s for axis, s in zip(numpy.indices(shape, sparse=True), access.strides)), access.offset)


class Interpreter:
    """Stands in for a `Lowering`."""

    scratch_bytes = 0

    def __init__(self, space: Space) -> None:
        self._space = space

    def tasks(
        self, body: Body, blocks: Sequence[Block], constants: Sequence[int] = (), reduced: Shape = (), guide: int = 0
    ) -> list[list[Task]]:
        return [[Interpreted(self._space, body, block, constants, reduced)] for block in blocks]
