"""The functions of Python, `math` and NumPy that a compiled loop can call."""

import builtins
import inspect
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy

from ..._core.namespace import public
from ...kernels.operations import BOOL, CPP_TYPES, FLOAT64, INT64, UFUNCS, DType
from . import arrays, folds, indexing, numbers
from .arrays import Many
from .values import (
    EXACT,
    KINDS,
    LEAST,
    MODEST,
    MOST,
    NONE,
    PYTHONS,
    Array,
    Code,
    Formula,
    Group,
    Number,
    Thing,
    Unsupported,
    Value,
    as_dtype,
    constant,
    holder,
    integer,
    is_integral,
    limits_of,
    number,
    outside,
    packed_strides,
    plus,
    size_of,
)
from .writer import Writer

_ZERO, _ONE = constant(0), constant(1)
_OF_MATH = {name: f"pk.libm_{name}" for name in (*numbers.LIBM.values(), "asinh", "acosh", "atanh", "cbrt", "fmod")}
_OF_MATH |= {name: f"pk.{name}" for name in ("sqrt", "fabs", "copysign", "isnan", "isinf", "isfinite")}
_BINARY = ("pow", "atan2", "hypot", "fmod", "copysign")
_FOLDS = {"sum": "add", "prod": "multiply", "any": "logical_or", "all": "logical_and"}
_FOLDS |= {"max": "maximum", "amax": "maximum", "min": "minimum", "amin": "minimum"}
METHODS = frozenset([*_FOLDS, "mean", "argmax", "argmin", "dot", "copy", "astype", "conjugate", "clip", "cumsum"]) - {
    "amax",
    "amin",
}


def _need(value: Value, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise Unsupported("a function is given an argument that it is not compiled for")
    return value


def _known(value: Value) -> Any:
    """An argument that shapes the code."""
    if isinstance(value, Group) and value.kind == "tuple":
        return tuple(map(_known, value.items))
    if isinstance(value, Number) and value.constant is None:
        raise Unsupported("an axis or an option is not a constant")
    if isinstance(value, Thing) and not value.exact:
        raise Unsupported("an option is not a constant")
    return value.constant if isinstance(value, Number) else _need(value, Thing).value


def _dtype(value: Value, default: DType) -> DType:
    dtype = default if value == NONE else numpy.dtype(_known(value))
    if dtype not in CPP_TYPES:
        raise Unsupported(f"arrays of {dtype} are not compiled")
    return dtype


def _axes(axis: Value, source: Formula) -> list[int]:
    given, rank = _known(axis), len(source.shape)
    axes = list(range(rank)) if given is None else list(given) if type(given) is tuple else [given]
    if (
        not axes
        or any(type(k) is not int or not -rank <= k < rank for k in axes)
        or len({k % rank for k in axes}) < len(axes)
    ):
        raise Unsupported("the axes of a reduction do not fit its array")
    return sorted(k % rank for k in axes)


def chosen(writer: Writer, test: str, a: Number, b: Number) -> Number:
    """`a if test else b`, where both have been computed."""
    kinds = tuple(sorted({*a.kinds, *b.kinds}, key=KINDS.index))
    storage = holder(kinds)
    least, most = limits_of(storage)
    for value in (a, b):
        writer.check(outside(value, least, most) if value.storage.kind in "iu" else "")
    test = test if a.tag == b.tag else writer.let(test, BOOL)
    tag = a.tag if a.tag == b.tag else writer.let(f"{a.tag} if {test} else {b.tag}")
    code = writer.let(f"{as_dtype(a, storage)} if {test} else {as_dtype(b, storage)}", storage)
    return Number(code, kinds, tag, a.ours or b.ours, max(min(a.low, b.low), least), min(max(a.high, b.high), most))


class Builtins:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def _extreme(self, comparison: str, values: Sequence[Value]) -> Number:
        """A later one must beat the best so far, which a NaN never does."""
        values = _need(values[0], Group).items if len(values) == 1 and arrays.is_sequence(values[0]) else values
        if len(values) < 2:
            raise Unsupported("min and max of Python are compiled for several numbers")
        best, *others = [numbers.named(self._writer, _need(value, Number)) for value in values]
        for other in others:
            bounds = (min if comparison == "less" else max)(
                (best.low, best.high), (other.low, other.high), key=lambda b: b[comparison == "less"]
            )
            beats = numbers.operate(self._writer, comparison, other, best)
            best = chosen(self._writer, beats.code, other, best)
            if all(map(is_integral, best.kinds)):
                best = (
                    best._replace(high=min(best.high, bounds[1]))
                    if comparison == "less"
                    else best._replace(low=max(best.low, bounds[0]))
                )
        return best

    def min(self, *values: Value) -> Number:
        return self._extreme("less", values)

    def max(self, *values: Value) -> Number:
        return self._extreme("greater", values)

    def abs(self, value: Value, /) -> Any:
        return operate(self._writer, "absolute", value)

    def pow(self, base: Value, exponent: Value, /) -> Any:
        return operate(self._writer, "power", base, exponent)

    def divmod(self, a: Value, b: Value, /) -> Value:
        a, b = (numbers.named(self._writer, _need(value, Number)) for value in (a, b))
        return Group("tuple", (operate(self._writer, "floor_divide", a, b), operate(self._writer, "remainder", a, b)))

    def len(self, value: Value, /) -> Number:
        if isinstance(value, Group) and arrays.is_sequence(value):
            return constant(len(value.items))
        return integer(_need(value, Many).shape[0])

    def bool(self, value: Value, /) -> Number:
        return number(numbers.truth(_need(value, Number)), bool)

    def int(self, value: Value, /) -> Number:
        given = _need(value, Number)
        bounds = (given.low, min(given.high, MOST)) if given.storage.kind in "biu" else None
        return (
            given
            if given.kinds == (int,)
            else number(numbers.converted(self._writer, given, INT64), int, False, bounds)
        )

    def float(self, value: Value, /) -> Number:
        if isinstance(value, Thing) and type(value.value) is str:
            return constant(float(value.value))
        return number(numbers.converted(self._writer, _need(value, Number), FLOAT64), float)

    def complex(self, real: Value, imag: Value = _ZERO) -> Number:
        return number(
            f"complex({self.float(_need(real, Number)).code}, {self.float(_need(imag, Number)).code})", complex
        )

    def round(self, value: Value, /) -> Number:
        return self._rounded("rint", _need(value, Number))

    def _rounded(self, how: str, value: Number) -> Number:
        if value.kinds == (int,):
            return value
        if numpy.bool in value.kinds or (value.storage.kind != "f" and how == "rint"):
            raise Unsupported("one of NumPy's integers is rounded")
        if value.storage.kind != "f":
            self._writer.check(outside(value, -EXACT, EXACT))
        return self.int(number(f"pk.{how}({self.float(value).code})", float))

    def _of_math(self, name: str, *values: Value) -> Number:
        """Where the result is not finite, Python may raise."""
        if name in ("floor", "ceil") and len(values) == 1:
            return self._rounded(name, _need(values[0], Number))
        if name not in _OF_MATH or len(values) != 1 + (name in _BINARY):
            raise Unsupported(f"math.{name} is not compiled")
        codes = [self._writer.let(self.float(_need(value, Number)).code, FLOAT64) for value in values]
        code = f"{_OF_MATH[name]}({', '.join(codes)})"
        if name.startswith("is"):
            return number(code, bool)
        result = self._writer.let(code, FLOAT64)
        self._writer.check("" if name in ("fabs", "copysign") else f"not pk.isfinite({result})")
        return number(result, float)

    def range(self, *given: Value) -> Group:
        if not 1 <= len(given) <= 3:
            raise Unsupported("range takes one to three numbers")
        bounds = [numbers.named(self._writer, numbers.as_index(_need(value, Number))) for value in given]
        start, stop, step = ([_ZERO] * (len(bounds) == 1) + bounds + [_ONE])[:3]
        far = [outside(bound, LEAST // 4, MOST // 4) for bound in (start, stop, step)]
        zero = "" if step.low > 0 or step.high < 0 else f"{step.code} == 0"
        self._writer.check(" or ".join(filter(None, [*far, zero])))
        near = [
            one._replace(low=max(one.low, LEAST // 4), high=min(one.high, MOST // 4)) for one in (start, stop, step)
        ]
        return Group("range", tuple(near))

    def enumerate(self, iterable: Value, start: Value = _ZERO) -> Group:
        first = numbers.as_index(_need(start, Number))
        self._writer.check(outside(first, LEAST // 4, MOST // 4))
        return Group("enumerate", (iterable, first))

    def zip(self, first: Value, *others: Value) -> Group:
        return Group("zip", (first, *others))

    def reversed(self, value: Value, /) -> Group:
        """Only the head of a loop may use it, so it passes for the range itself."""
        start, stop, step = (
            _need(value, Group).items if isinstance(value, Group) and value.kind == "range" else (NONE,) * 3
        )
        if not (isinstance(step, Number) and step.constant in (1, -1)):
            raise Unsupported("reversed is compiled for ranges with a step of one")
        ends = [operate(self._writer, "subtract", end, step) for end in (stop, start)]
        return Group("reversed", (*ends, constant(-step.constant)))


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
            return numbers.ufunc(self._writer, name, [_need(value, Number) for value in values], self._ours)
        return arrays.elementwise(self._writer, name, values, self._ours)

    def _fold(self, name: str, a: Value, axis: Value = NONE) -> Any:
        source = self._source(a)
        return folds.reduced(self._writer, name, source, _axes(axis, source))

    def _scalar(self, dtype: DType, value: Value, /) -> Number:
        return number(numbers.converted(self._writer, _need(value, Number), dtype), dtype.type)

    def mean(self, a: Value, axis: Value = NONE) -> Any:
        source = self._source(a)
        axes, dtype = _axes(axis, source), source.dtype if source.dtype.kind in "fc" else FLOAT64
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
        _need(axis, Number | Thing)
        return folds.place_of_extreme(self._writer, symbol, source, _axes(axis, source))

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
            _need(a if isinstance(a, Number) and a.storage == FLOAT64 else NONE, Number)
        return self._ufunc("minimum", self._ufunc("maximum", a, low), high)

    def roll(self, a: Value, shift: Value) -> Formula:
        source = self._source(a)
        (extent,) = source.shape
        by = self._writer.let(f"{numbers.as_index(_need(shift, Number)).code} % max({extent}, 1)")
        return arrays.rearranged(source, [extent], lambda i: [f"({i[0]} - {by} + ({extent} if {i[0]} < {by} else 0))"])

    def diff(self, a: Value) -> Value:
        array, spans = arrays.in_memory(self._writer, self._source(a)), [(_ONE, None), (None, constant(-1))]
        (_,) = array.shape
        later, earlier = (indexing.select(self._writer, array, [indexing.Span(*ends, None)]).array for ends in spans)
        return self._ufunc("not_equal" if array.dtype == BOOL else "subtract", later, earlier)

    def flatnonzero(self, a: Value) -> Array:
        (positions,) = indexing.nonzero(self._writer, self._source(a))
        return positions

    def _shape(self, shape: Value) -> list[Code]:
        given = shape.items if isinstance(shape, Group) and arrays.is_sequence(shape) else [shape]
        extents = [numbers.named(self._writer, numbers.as_index(_need(item, Number))) for item in given]
        self._writer.check(" or ".join(filter(None, [outside(extent, 0, MODEST) for extent in extents])))
        if not extents or any(extent.high < 0 for extent in extents):
            raise Unsupported("a new array has no axes, or a negative one")
        return list(map(indexing.code_of, extents))

    def _filled(self, shape: Sequence[Code], value: Value, dtype: DType, ours: bool) -> Formula:
        return replace(arrays.for_store(self._writer, _need(value, Number), dtype, shape), ours=ours)

    def full(self, shape: Value, fill_value: Value, dtype: Value = NONE) -> Formula:
        own = arrays.formula(self._writer, fill_value).dtype
        return self._filled(self._shape(shape), fill_value, _dtype(dtype, own), self._ours)

    def zeros(self, shape: Value, dtype: Value = NONE) -> Formula:
        return self.full(shape, constant(0.0), dtype)

    def ones(self, shape: Value, dtype: Value = NONE) -> Formula:
        return self.full(shape, constant(1.0), dtype)

    def full_like(self, a: Value, fill_value: Value, dtype: Value = NONE) -> Formula:
        like = self._source(a)
        return replace(self._filled(like.shape, fill_value, _dtype(dtype, like.dtype), like.ours), turned=like.turned)

    def zeros_like(self, a: Value, dtype: Value = NONE) -> Formula:
        return self.full_like(a, _ZERO, dtype)

    def ones_like(self, a: Value, dtype: Value = NONE) -> Formula:
        return self.full_like(a, _ONE, dtype)

    empty, empty_like = zeros, zeros_like  # all ranks must hold the same

    def eye(self, N: Value, *, dtype: Value = NONE) -> Formula:
        ones = Formula(BOOL, tuple(self._shape(_need(N, Number)) * 2), lambda i: f"({i[0]} == {i[1]})", (), self._ours)
        return arrays.converted(ones, _dtype(dtype, FLOAT64))

    identity = eye

    def arange(self, *bounds: Value) -> Formula:
        if len(bounds) > 2 or any(set(_need(bound, Number).kinds) - {int, numpy.int64} for bound in bounds):
            raise Unsupported("arange is compiled for integers, without a step")
        start, stop, _ = (
            self._writer.let(_need(end, Number).code) for end in Builtins(self._writer).range(*bounds).items
        )
        (count,) = self._shape(integer(self._writer.let(f"max({stop} - {start}, 0)"), 0, MOST))
        return Formula(INT64, (count,), lambda i: str(plus(start, i[0])), (), self._ours)

    def array(self, object: Value, dtype: Value = NONE) -> Value:
        if isinstance(object, Group) and arrays.is_sequence(object):
            return arrays.stacked(
                self._writer, object.items, None if dtype == NONE else _dtype(dtype, BOOL), self._ours
            )
        source = self._source(object)
        return replace(arrays.converted(source, _dtype(dtype, source.dtype)), ours=self._ours)

    def asarray(self, a: Value, dtype: Value = NONE) -> Value:
        if isinstance(a, Many) and a.ours != self._ours:
            raise Unsupported("an array goes from one library to the other")
        return a if isinstance(a, Many) and _dtype(dtype, a.dtype) == a.dtype else self.array(a, dtype)

    def astype(self, a: Value, dtype: Value) -> Formula:
        return arrays.converted(self._source(a), _dtype(dtype, FLOAT64))

    def copy(self, a: Value) -> Formula:
        return self._source(a)

    def stack(self, arrays_: Value, /) -> Array:
        sources = [self._source(item) for item in _need(arrays_ if arrays.is_sequence(arrays_) else NONE, Group).items]
        return arrays.stacked(self._writer, sources, None, any(source.ours for source in sources))

    def concatenate(self, arrays_: Value, /) -> Array:
        sources = [self._source(item) for item in _need(arrays_ if arrays.is_sequence(arrays_) else NONE, Group).items]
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
        if len(_axes(axis, source)) > 2 and axis != NONE:
            raise Unsupported("a norm has too many axes")
        lengths = self._ufunc("absolute", source if source.dtype.kind in "fc" else arrays.converted(source, FLOAT64))
        return self._ufunc("sqrt", self._fold("add", self._ufunc("square", lengths), axis))

    def solve(self, a: Value, b: Value) -> Array:
        matrix, right = self._source(a), self._source(b)
        return folds.solved(self._writer, matrix, replace(right, ours=matrix.ours or right.ours))

    def inv(self, a: Value) -> Array:
        return self.solve(a, self.eye(integer(self._source(a).shape[0])))


def operate(writer: Writer, name: str, *operands: Value) -> Any:
    """One of Python's operators, on numbers or arrays."""
    if name == "matmul":
        return folds.product(writer, _need(operands[0], Many), _need(operands[1], Many))
    if all(isinstance(operand, Number) for operand in operands):
        return numbers.operate(writer, name, *[_need(operand, Number) for operand in operands])
    return arrays.operate(writer, name, *operands)


def attribute(writer: Writer, owner: Number | Many, name: str) -> Value:
    if isinstance(owner, Number):
        if name in ("real", "imag") and len(owner.kinds) == 1 and owner.storage.kind in "fc":
            part = numbers.ufunc(writer, name, [owner], False)
            return number(part.code, float) if owner.kinds[0] in PYTHONS else part
    elif name in ("shape", "ndim", "size", "dtype"):
        shape = Group("tuple", tuple(map(integer, owner.shape)))
        size = integer(size_of(owner.shape), 0, MODEST if len(owner.shape) == 1 else EXACT)
        return {"shape": shape, "ndim": constant(len(owner.shape)), "size": size, "dtype": Thing(owner.dtype)}[name]  # type: ignore[return-value]
    elif name == "T":
        array = arrays.in_memory(writer, owner)
        packed = array.turned and array.strides[::-1] == packed_strides(array.shape[::-1])
        turned = len(array.shape) > 1 and not packed
        return replace(array, shape=array.shape[::-1], strides=array.strides[::-1], whole=0, turned=turned)
    raise Unsupported(f"line {writer.line} uses the attribute {name}")


def _of_numpy(writer: Writer, name: str, ours: bool) -> Any:
    functions = Numpy(writer, ours)
    if name in _FOLDS:
        return partial(functions._fold, _FOLDS[name])
    if name in UFUNCS:
        return partial(functions._ufunc, name)
    return None if name.startswith("_") else getattr(functions, name, None)


def method(writer: Writer, owner: Value, name: str) -> Callable[..., Value] | None:
    if name not in METHODS or not isinstance(owner, Many) or (name == "conjugate" and owner.dtype.kind != "c"):
        return None
    if name == "copy":  # unlike the function, it lays the elements out by rows
        return lambda: replace(arrays.formula(writer, owner), turned=False)
    return partial(_of_numpy(writer, name, owner.ours), owner)


def function(writer: Writer, value: Any) -> Callable[..., Value] | None:
    """What writes a call of this function."""
    name = getattr(value, "__name__", None)
    if type(name) is not str or name.startswith("_"):
        return None
    if vars(builtins).get(name) is value:
        return getattr(Builtins(writer), name, None)
    if vars(math).get(name) is value:
        return partial(Builtins(writer)._of_math, name)
    if isinstance(value, type) and value in KINDS:
        return partial(Numpy(writer, False)._scalar, numpy.dtype(value))
    modules = (numpy, numpy.linalg), (public.module, sys.modules.get(f"{public.module.__name__}.linalg", public.module))
    for ours, (main, linalg) in enumerate(modules):
        if vars(linalg if name in ("norm", "solve", "inv") else main).get(name) is value:
            return _of_numpy(writer, name, bool(ours))  # type: ignore[no-any-return]
    return None


def call(writes: Callable[..., Value], name: str, arguments: Sequence[Value], options: dict[str, Value]) -> Value:
    try:
        inspect.signature(writes).bind(*arguments, **options)
        return writes(*arguments, **options)
    except (TypeError, ValueError):  # too many arguments, or too many axes
        raise Unsupported(f"{name} is not compiled with these arguments") from None
