"""Reductions, products and small linear systems, as loops."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy

from ...kernels.operations import BOOL, FLOAT16, FLOAT64, INT64, DType, identity, resolve
from ...kernels.policy import LOOP_PRODUCT, SMALL
from . import arrays
from .values import Array, Code, Formula, Unsupported, Value, number, plus, size_of, spelt
from .writer import Writer

_LANES = 16  # partial sums, which the compiler keeps in vectors
_LANES_FROM = 32  # terms


def _total(writer: Writer, name: str, shape: Sequence[Code], term: arrays.Element, dtype: DType) -> str:
    """Writes the loops that join all terms, and returns the variable with the result."""
    chosen = resolve(name, dtype, dtype)
    start = f"pk.{dtype.name}({spelt(identity(chosen).item())})"
    total = writer.let(start, dtype)
    if not (dtype.kind == "f" and (writer.sample(shape[-1]) or 0) >= _LANES_FROM):
        with writer.loops(shape) as indices:
            writer.emit(f"{total} = pk.{name}({total}, {term(indices)})")
        return total
    lanes, first, lane = f"lanes{writer.serial()}", writer.variable(), writer.variable()
    writer.emit(f"{lanes}: list[pk.{dtype.name}] = [{start}] * {_LANES}")
    most = writer.let(f"{shape[-1]} & {-_LANES}")
    with writer.loops(shape[:-1]) as indices:
        with (
            writer.block(f"for {first} in pk.simd(0, {most}, {_LANES})"),
            writer.block(f"for {lane} in pk.simd({_LANES})"),
        ):
            writer.emit(f"{lanes}[{lane}] = pk.{name}({lanes}[{lane}], {term([*indices, plus(first, lane)])})")
        with writer.block(f"for {first} in range({most}, {shape[-1]})"):
            writer.emit(f"{total} = pk.{name}({total}, {term([*indices, first])})")
    with writer.block(f"for {lane} in range({_LANES})"):
        writer.emit(f"{total} = pk.{name}({total}, {lanes}[{lane}])")
    return total


def _along(writer: Writer, source: Formula, axes: Sequence[int], dtype: DType, fold: Any, most: int = SMALL) -> Any:
    """`fold` gets the extents of those axes and what spells a term, and writes the loops for one result."""
    kept = [axis for axis in range(len(source.shape)) if axis not in axes]
    writer.passes_over(source.shape, most)
    writer.charge_call(source.shape, 3)

    def one(outer: Sequence[Code]) -> str:
        def term(inner: Sequence[Code]) -> str:
            by_axis = dict(zip([*kept, *axes], [*outer, *inner]))
            return source.element([by_axis[axis] for axis in range(len(by_axis))])

        return f"pk.{dtype.name}({fold([source.shape[axis] for axis in axes], term)})"

    if not kept:
        return number(writer.let(one([]), dtype), dtype.type, source.ours)
    if source.turned and len(kept) > 1:
        raise Unsupported(f"line {writer.line} makes an array that NumPy would lay out by columns")
    result = writer.buffer(dtype, [source.shape[axis] for axis in kept], source.ours)
    with writer.loops(result.shape) as indices:
        writer.emit(f"{arrays.at(result, indices)} = {one(indices)}")
    return result


def refuse_empty(writer: Writer, source: Formula, axes: Sequence[int]) -> None:
    count = size_of([source.shape[axis] for axis in axes])
    writer.check("" if isinstance(count, int) and count else f"{count} == 0")


def reduced(writer: Writer, name: str, source: Formula, axes: Sequence[int]) -> Any:
    """By a ufunc. Sums of floats run in double precision, as the kernels' do."""
    dtype = getattr(numpy, name).reduce(numpy.ones(1, source.dtype)).dtype
    if dtype == FLOAT16 or (dtype.kind == "c" and name in ("maximum", "minimum")):
        raise Unsupported(f"a reduction of {dtype} is not compiled")
    if name in ("maximum", "minimum"):
        refuse_empty(writer, source, axes)
    working = numpy.promote_types(dtype, FLOAT64) if name == "add" and dtype.kind in "fc" else dtype
    terms = arrays.converted(source, working)
    return _along(writer, terms, axes, dtype, lambda shape, term: _total(writer, name, shape, term, working))


def place_of_extreme(writer: Writer, symbol: str, source: Formula, axes: Sequence[int]) -> Any:
    """The first of equal ones counts, and so does the first NaN."""
    if source.dtype.kind == "c":
        raise Unsupported("complex numbers are compared")
    refuse_empty(writer, source, axes)

    def fold(shape: Sequence[Code], term: arrays.Element) -> str:
        best, place, seen = writer.let(term([0] * len(shape)), source.dtype), writer.variable(), writer.variable()
        writer.emit(f"{place} = {seen} = 0")
        with writer.loops(shape) as indices:
            value = writer.let(term(indices), source.dtype)
            with writer.block(f"if {best} == {best} and not {best} {symbol} {value}"):
                writer.emit(f"{best} = {value}")
                writer.emit(f"{place} = {seen}")
            writer.emit(f"{seen} += 1")
        return place

    return _along(writer, source, axes, INT64, fold)


def product(writer: Writer, left: Value, right: Value, ours: bool = False) -> Any:
    """Of vectors and matrices."""
    a, b = arrays.formula(writer, left), arrays.formula(writer, right)
    dtype = numpy.promote_types(a.dtype, b.dtype)
    if not {len(a.shape), len(b.shape)} <= {1, 2} or dtype in (BOOL, FLOAT16):
        raise Unsupported(f"the product on line {writer.line} is not one of plain vectors and matrices")
    terms = arrays.same_extent(writer, a.shape[-1], b.shape[0])
    # An operand whose elements are used several times is computed once.
    a = arrays.formula(writer, arrays.in_memory(writer, left)) if len(b.shape) == 2 else a
    b = arrays.formula(writer, arrays.in_memory(writer, right)) if len(a.shape) == 2 else b
    a, b, rows = arrays.converted(a, dtype), arrays.converted(b, dtype), len(a.shape) - 1

    def element(indices: Sequence[Code]) -> str:
        return f"({a.element([*indices[:rows], indices[-1]])} * {b.element([indices[-1], *indices[rows:-1]])})"

    shape = (*a.shape[:-1], *b.shape[1:], terms)
    source = Formula(dtype, shape, element, (), ours or a.ours or b.ours)
    most = LOOP_PRODUCT if len(shape) == 3 else SMALL
    return _along(writer, source, [len(shape) - 1], dtype, lambda n, term: _total(writer, "add", n, term, dtype), most)


def solved(writer: Writer, matrix: Formula, right: Formula) -> Array:
    """By elimination with row pivoting, as LAPACK does it. That takes over at a pivot of zero."""
    if len(matrix.shape) != 2 or len(right.shape) not in (1, 2) or {matrix.dtype, right.dtype} != {FLOAT64}:
        raise Unsupported(f"the system on line {writer.line} is not a single one of float64")
    n = arrays.same_extent(writer, arrays.same_extent(writer, *matrix.shape), right.shape[0])
    writer.passes_over((n, n, n), LOOP_PRODUCT)
    writer.charge_call((n, n, n), 10)
    a, result = arrays.copied(writer, matrix), arrays.copied(writer, right)
    x = result if len(result.shape) == 2 else replace(result, shape=(n, 1), strides=(1, 1))
    k, row, column, pivot = (writer.variable() for _ in range(4))
    with writer.block(f"for {k} in range({n})"):
        writer.emit(f"{pivot} = {k}")
        larger = f"abs({arrays.at(a, [row, k])}) > abs({arrays.at(a, [pivot, k])})"
        with writer.block(f"for {row} in range({k} + 1, {n})"), writer.block(f"if {larger}"):
            writer.emit(f"{pivot} = {row}")
        writer.check(f"not (abs({arrays.at(a, [pivot, k])}) > 0.0)")
        for array in (a, x):
            with writer.block(f"for {column} in range({array.shape[1]})"):
                one, other = arrays.at(array, [k, column]), arrays.at(array, [pivot, column])
                writer.emit(f"{one}, {other} = {other}, {one}")
        with writer.block(f"for {row} in range({k} + 1, {n})"):
            factor = writer.let(f"{arrays.at(a, [row, k])} / {arrays.at(a, [k, k])}", FLOAT64)
            for array in (a, x):
                with writer.block(f"for {column} in range({array.shape[1]})"):
                    writer.emit(f"{arrays.at(array, [row, column])} -= {factor} * {arrays.at(array, [k, column])}")
    with writer.block(f"for {k} in range({n} - 1, -1, -1)"), writer.block(f"for {column} in range({x.shape[1]})"):
        with writer.block(f"for {row} in range({k} + 1, {n})"):
            writer.emit(f"{arrays.at(x, [k, column])} -= {arrays.at(a, [k, row])} * {arrays.at(x, [row, column])}")
        writer.emit(f"{arrays.at(x, [k, column])} /= {arrays.at(a, [k, k])}")
    return result
