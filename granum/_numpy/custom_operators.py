"""Users' scalar functions as operators that broadcast and fuse like the built-in ones."""

import itertools
from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core import elementwise as _elementwise
from .._core.array import ndarray
from .._core.forms import as_dtype, as_shape
from .._core.small.shortcuts import surfacing
from ..comms.geometry.layouts import REPLICATED
from ..comms.geometry.views import whole
from ..kernels.language import TupleType
from ..kernels.operations import DType, Kind, Operator
from ..kernels.translate import Frozen, Source, lifted, may_spin, result_type, surroundings
from ..runtime.context import context
from ..runtime.graph import turns
from ..runtime.graph.bases import Base
from ..runtime.graph.replay import depends_on
from ..runtime.nodes import DEFINE, Constant, Op
from ..runtime.plan.schedule import fused
from ..runtime.plan.steps import Frame
from .creation import positions

_numbers = itertools.count()


class _Custom(Operator):
    """One result of a user's function, at fixed kinds of argument."""

    interpretable = False

    def __init__(self, function: Any, kinds: tuple[Kind, ...], output: DType, item: int | None) -> None:
        super().__init__(f"user_{function.__code__.co_name.strip('<>')}", tuple(map(numpy.dtype, kinds)), output)
        self.functions, self._kinds, self._item = (function,), kinds, item
        self._may_spin: bool | None = None

    def may_spin(self) -> bool:
        if self._may_spin is None:
            self._may_spin = may_spin(Source.of(self.functions[0]), self._kinds)
        return self._may_spin

    def rewritten(self, rewrite: Callable[[Source], Source]) -> "_Custom":
        """The same result of another function with the same parameters, such as this one's derivative."""
        function: Any = self.functions[0]
        frozen = Frozen(f"user{next(_numbers)}", function.__code__, rewrite(function.source))
        return _Custom(frozen, self._kinds, self.output, self._item)

    def spell(self, operands: list[str]) -> str:
        given = (f"pk.weak({name})" if isinstance(kind, type) else name for name, kind in zip(operands, self._kinds))
        call = f"{self.functions[0].__name__}({', '.join(given)}){'' if self._item is None else f'[{self._item}]'}"
        return f"pk.{self.output.name}({call})"

    def evaluate(self, *operands: Any) -> Any:
        """On scalars, which one rank may do alone: the kernel runs for one point, outside the window."""
        state, places = context(), []
        constants: list[Any] = []
        for value in operands:
            places.append(Constant(len(constants)))
            number = value.item()
            constants += (number.real, number.imag) if isinstance(number, complex) else (number,)
        op = Op(DEFINE, self, 0, 0, 0, tuple(places), REPLICATED)
        step, frame = fused([op], [self.output], {0}, set()), Frame([whole(())], constants, [None], [None])
        turns.take()
        try:
            step.run(state, frame)
        finally:
            turns.give()
        return state.space.to_host(Base((), self.output, REPLICATED, frame.buffers[0]).shard())[()]


class Elementwise:
    """What `elementwise` returns. Workunits and other such functions may call it on numbers."""

    def __init__(self, function: Any, indices: int, dtype: DTypeLike | None) -> None:
        if not hasattr(function, "__code__"):
            raise TypeError(f"elementwise takes a Python function or a method, not {function!r}")
        if not 0 <= indices <= function.__code__.co_argcount:
            raise ValueError(f"{function.__name__} cannot take {indices} indices")
        update_wrapper(self, function)
        self.scalar_function, self._indices = function, indices
        self._dtype = None if dtype is None else as_dtype(dtype)
        self._operators: dict[tuple[Any, ...], list[_Custom]] = {}

    def _resolve(self, function: Any, kinds: tuple[Kind, ...]) -> list[_Custom]:
        # Generated workunits know a function by its name.
        frozen = Frozen(f"user{next(_numbers)}", function.__code__, Source.of(function))
        result = result_type(frozen.source, kinds)
        if isinstance(result, TupleType):
            return [
                _Custom(frozen, kinds, dtype if self._dtype is None else self._dtype, item)
                for item, dtype in enumerate(result.dtypes)
            ]
        return [_Custom(frozen, kinds, result if self._dtype is None else self._dtype, None)]

    @surfacing
    def __call__(self, *arguments: Any, out: Any = None, shape: Any = None) -> Any:
        inputs = [_elementwise.prepare(argument) for argument in arguments]
        if self._indices or shape is not None:
            shapes = [value.shape for value in (*inputs, out) if isinstance(value, ndarray)]
            full = _elementwise.broadcast_shapes(*shapes, () if shape is None else as_shape(shape))
            if len(full) != self._indices:
                raise ValueError(f"the function takes {self._indices} indices, but its result has the shape {full}")
            inputs[:0] = [positions(full, tuple(int(k == axis) for k in range(len(full)))) for axis in range(len(full))]
        function, numbers = lifted(self.scalar_function)
        depends_on(surroundings, self.scalar_function)
        inputs += map(_elementwise.prepare, numbers.values())
        kinds = tuple(map(_elementwise.kind_of, inputs))
        key = (function, *kinds, *map(type, kinds))  # a dtype compares equal to Python's type
        if key not in self._operators:
            self._operators[key] = self._resolve(function, kinds)
        operators = self._operators[key]
        results = [_elementwise.run(operator, inputs) for operator in operators]
        if out is not None:
            targets = out if isinstance(out, tuple) else (out,)
            if len(targets) != len(results):
                raise ValueError(f"`out` must have {len(results)} arrays")
            results = [_elementwise.deliver("positive", *pair) for pair in zip(results, targets)]
        return results[0] if operators[0]._item is None else tuple(results)
