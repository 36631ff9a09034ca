"""NumPy's functions that a compiled loop can call."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy

from ...kernels.operations import BOOL, FLOAT64, INT64, DType
from . import arrays, folds, indexing, numbers
from .arguments import ONE, ZERO, known_axes, known_dtype, need
from .arrays import Many
from .of_python import Builtins
from .operators import operate
from .values import (
    EXACT,
    MODEST,
    MOST,
    NONE,
    Array,
    Code,
    Formula,
    Group,
    Number,
    Thing,
    Unsupported,
    Value,
    constant,
    integer,
    number,
    outside,
    plus,
    size_of,
)
from .writer import Writer


class Numpy:
    """Each method stands for the function of its name. `ours` says that it is Granum's."""

    def __init__(self, writer: Writer, ours: bool) -> None:
        self._writer, self._ours = writer, ours

    def _source(self, value: Value) -> Formula:
        source = arrays.formula(self._writer, value)
        if not source.shape:
            raise Unsupported("a function of arrays is given a number")
        return replace(source, ours=source.ours or self._ours)

    def _ufunc(self, name: str, *values: Value) -> Value:
        if len(values) != getattr(numpy, name).nin:
            raise Unsupported(f"{name} is given an output")
        if all(isinstance(value, Number) for value in values):
            return numbers.ufunc(self._writer, name, [need(value, Number) for value in values], self._ours)
        return arrays.elementwise(self._writer, name, values, self._ours)

    def _fold(self, name: str, a: Value, axis: Value = NONE) -> Any:
        source = self._source(a)
        return folds.reduced(self._writer, name, source, known_axes(axis, source))

    def _scalar(self, dtype: DType, value: Value, /) -> Number:
        return number(numbers.converted(self._writer, need(value, Number), dtype), dtype.type)

    def mean(self, a: Value, axis: Value = NONE) -> Any:
        source = self._source(a)
        axes, dtype = known_axes(axis, source), source.dtype if source.dtype.kind in "fc" else FLOAT64
        folds.refuse_empty(self._writer, source, axes)
        total = folds.reduced(self._writer, "add", arrays.converted(source, dtype), axes)
        return operate(self._writer, "divide", total, integer(size_of([source.shape[k] for k in axes]), 0, EXACT))

    def count_nonzero(self, a: Value) -> Any:
        if type(numpy.count_nonzero([1])) is not numpy.intp:
            raise Unsupported("count_nonzero of this NumPy gives Python's integers")
        return self._fold("add", arrays.converted(self._source(a), BOOL))

    def argmax(self, a: Value, axis: Value = NONE) -> Any:
        return self._place(">=", self._source(a), axis)

    def argmin(self, a: Value, axis: Value = NONE) -> Any:
        return self._place("<=", self._source(a), axis)

    def _place(self, symbol: str, source: Formula, axis: Value) -> Any:
        need(axis, Number | Thing)
        return folds.place_of_extreme(self._writer, symbol, source, known_axes(axis, source))

    def cumsum(self, a: Value) -> Array:
        source = self._source(a)
        source = arrays.converted(source, numpy.ones(1, source.dtype).cumsum().dtype)
        (extent,), result = source.shape, arrays.copied(self._writer, source)
        with self._writer.block(f"for {(k := self._writer.variable())} in range(1, {extent})"):
            self._writer.emit(f"{arrays.at(result, [k])} += {arrays.at(result, [plus(k, -1)])}")
        return result

    def dot(self, a: Value, b: Value) -> Any:
        return folds.product(self._writer, a, b, self._ours)

    matmul = dot

    def outer(self, a: Value, b: Value) -> Formula:
        left, right = (self._source(arrays.in_memory(self._writer, value)) for value in (a, b))
        ((rows,), (_,)) = left.shape, right.shape
        return arrays.elementwise(
            self._writer, "multiply", [arrays.rearranged(left, (rows, 1), lambda i: i[:1]), right]
        )

    def cross(self, a: Value, b: Value) -> Array:
        sources = [self._source(value) for value in (a, b)]
        dtype = numpy.promote_types(sources[0].dtype, sources[1].dtype)
        for source in sources:
            (extent,) = source.shape
            arrays.same_extent(self._writer, extent, 3)
        x, y = ([number(arrays.converted(s, dtype).element([k]), dtype.type) for k in range(3)] for s in sources)
        terms = [
            [operate(self._writer, "multiply", x[i], y[j]) for i, j in (pair, pair[::-1])]
            for pair in ((1, 2), (2, 0), (0, 1))
        ]
        items = [operate(self._writer, "subtract", *pair) for pair in terms]
        return arrays.stacked(self._writer, items, dtype, sources[0].ours or sources[1].ours)

    def where(self, condition: Value, x: Value, y: Value, /) -> Formula:
        return arrays.elementwise(self._writer, "where", [self._source(condition), x, y])

    def clip(self, a: Value, low: Value, high: Value, /) -> Value:
        if not (isinstance(a, Many) and a.dtype == FLOAT64):  # otherwise the three may promote in another way
            need(a if isinstance(a, Number) and a.storage == FLOAT64 else NONE, Number)
        return self._ufunc("minimum", self._ufunc("maximum", a, low), high)

    def roll(self, a: Value, shift: Value) -> Formula:
        source = self._source(a)
        (extent,) = source.shape
        by = self._writer.let(f"{numbers.as_index(need(shift, Number)).code} % max({extent}, 1)")
        return arrays.rearranged(source, [extent], lambda i: [f"({i[0]} - {by} + ({extent} if {i[0]} < {by} else 0))"])

    def diff(self, a: Value) -> Value:
        array, spans = arrays.in_memory(self._writer, self._source(a)), [(ONE, None), (None, constant(-1))]
        (_,) = array.shape
        later, earlier = (indexing.select(self._writer, array, [indexing.Span(*ends, None)]).array for ends in spans)
        return self._ufunc("not_equal" if array.dtype == BOOL else "subtract", later, earlier)

    def flatnonzero(self, a: Value) -> Array:
        (positions,) = indexing.nonzero(self._writer, self._source(a))
        return positions

    def _shape(self, shape: Value) -> list[Code]:
        given = shape.items if isinstance(shape, Group) and arrays.is_sequence(shape) else [shape]
        extents = [numbers.named(self._writer, numbers.as_index(need(item, Number))) for item in given]
        self._writer.check(" or ".join(filter(None, [outside(extent, 0, MODEST) for extent in extents])))
        if not extents or any(extent.high < 0 for extent in extents):
            raise Unsupported("a new array has no axes, or a negative one")
        return list(map(indexing.code_of, extents))

    def _filled(self, shape: Sequence[Code], value: Value, dtype: DType, ours: bool) -> Formula:
        return replace(arrays.for_store(self._writer, need(value, Number), dtype, shape), ours=ours)

    def full(self, shape: Value, fill_value: Value, dtype: Value = NONE) -> Formula:
        own = arrays.formula(self._writer, fill_value).dtype
        return self._filled(self._shape(shape), fill_value, known_dtype(dtype, own), self._ours)

    def zeros(self, shape: Value, dtype: Value = NONE) -> Formula:
        return self.full(shape, constant(0.0), dtype)

    def ones(self, shape: Value, dtype: Value = NONE) -> Formula:
        return self.full(shape, constant(1.0), dtype)

    def full_like(self, a: Value, fill_value: Value, dtype: Value = NONE) -> Formula:
        like = self._source(a)
        return replace(
            self._filled(like.shape, fill_value, known_dtype(dtype, like.dtype), like.ours), turned=like.turned
        )

    def zeros_like(self, a: Value, dtype: Value = NONE) -> Formula:
        return self.full_like(a, ZERO, dtype)

    def ones_like(self, a: Value, dtype: Value = NONE) -> Formula:
        return self.full_like(a, ONE, dtype)

    empty, empty_like = zeros, zeros_like  # all ranks must hold the same

    def eye(self, N: Value, *, dtype: Value = NONE) -> Formula:
        ones = Formula(BOOL, tuple(self._shape(need(N, Number)) * 2), lambda i: f"({i[0]} == {i[1]})", (), self._ours)
        return arrays.converted(ones, known_dtype(dtype, FLOAT64))

    identity = eye

    def arange(self, *bounds: Value) -> Formula:
        if len(bounds) > 2 or any(set(need(bound, Number).kinds) - {int, numpy.int64} for bound in bounds):
            raise Unsupported("arange is compiled for integers, without a step")
        start, stop, _ = (
            self._writer.let(need(end, Number).code) for end in Builtins(self._writer).range(*bounds).items
        )
        (count,) = self._shape(integer(self._writer.let(f"max({stop} - {start}, 0)"), 0, MOST))
        return Formula(INT64, (count,), lambda i: str(plus(start, i[0])), (), self._ours)

    def array(self, object: Value, dtype: Value = NONE) -> Value:
        if isinstance(object, Group) and arrays.is_sequence(object):
            return arrays.stacked(
                self._writer, object.items, None if dtype == NONE else known_dtype(dtype, BOOL), self._ours
            )
        source = self._source(object)
        return replace(arrays.converted(source, known_dtype(dtype, source.dtype)), ours=self._ours)

    def asarray(self, a: Value, dtype: Value = NONE) -> Value:
        if isinstance(a, Many) and a.ours != self._ours:
            raise Unsupported("an array goes from one library to the other")
        return a if isinstance(a, Many) and known_dtype(dtype, a.dtype) == a.dtype else self.array(a, dtype)

    def astype(self, a: Value, dtype: Value) -> Formula:
        return arrays.converted(self._source(a), known_dtype(dtype, FLOAT64))

    def copy(self, a: Value) -> Formula:
        return self._source(a)

    def stack(self, arrays_: Value, /) -> Array:
        sources = [self._source(item) for item in need(arrays_ if arrays.is_sequence(arrays_) else NONE, Group).items]
        return arrays.stacked(self._writer, sources, None, any(source.ours for source in sources))

    def concatenate(self, arrays_: Value, /) -> Array:
        sources = [self._source(item) for item in need(arrays_ if arrays.is_sequence(arrays_) else NONE, Group).items]
        if {len(source.shape) for source in sources} != {1}:
            raise Unsupported("concatenate is compiled for vectors")
        dtype, ours = numpy.result_type(*[source.dtype for source in sources]), any(source.ours for source in sources)
        result = self._writer.buffer(dtype, [reduce(plus, [source.shape[0] for source in sources])], ours)
        start: Code = 0
        for source in sources:
            place = partial(lambda first, i: arrays.at(result, [plus(first, i[0])]), start)
            arrays.fill(self._writer, place, arrays.converted(source, dtype))
            start = plus(start, source.shape[0])
        return result

    hstack = concatenate

    def norm(self, x: Value, *, axis: Value = NONE) -> Value:
        source = self._source(x)
        if len(known_axes(axis, source)) > 2 and axis != NONE:
            raise Unsupported("a norm has too many axes")
        lengths = self._ufunc("absolute", source if source.dtype.kind in "fc" else arrays.converted(source, FLOAT64))
        return self._ufunc("sqrt", self._fold("add", self._ufunc("square", lengths), axis))

    def solve(self, a: Value, b: Value) -> Array:
        matrix, right = self._source(a), self._source(b)
        return folds.solved(self._writer, matrix, replace(right, ours=matrix.ours or right.ours))

    def inv(self, a: Value) -> Array:
        return self.solve(a, self.eye(integer(self._source(a).shape[0])))
