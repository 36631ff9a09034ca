"""Loops for CPU cores: a work item is a tile, with a vectorised loop innermost.

The order of a reduction follows from the count of its results and the count of its terms, which are numbered through
all reduced loops. So it is the same however those loops merge, and `include/interpreter.cpp` can keep it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

from ..body import Body, Shape
from .writer import STRIDED, Loops, Tiling, Writer, ceil_divide, start_value, stored_name, type_name

LOWEST_RANK = 2  # of a map
_TILE = 16384  # points: enough to pay for a work item, few enough to share out evenly
_CROSSED_TILE, _CROSSED_ROWS = 2048, 64  # what one row of a tile fetches must stay in the cache for the next
LANES = 32  # separate accumulators, which lift the wait for the previous addition
_LINE_BYTES = 64
CACHE_BYTES = 32 << 20  # results larger than this will have left the cache before they are read
STREAMED_ROW = 1024  # points at the least: the partial lines at a row's ends cost more than a shorter one gains
_STREAMED_STEPS = 48  # longer bodies are bound by arithmetic
_SERIES_STEPS = 24  # what an inlined exp or log counts for
_UNROLLED_STEPS = 256
_COLUMNS = 4096  # shorter pieces of a row would defeat the prefetcher
_STRIDED_COLUMNS = 256  # results whose terms lie between them, and so are fetched together
_ROWS = 4  # rows that are read side by side, which keeps more loads from memory in flight
_SHORTEST_SPLIT = 64
_ENOUGH_ITEMS = 64


def tile(body: Body, loops: Loops, shape: Shape, serial: bool) -> Tiling:
    """The tiling depends on sizes alone, never on the count of threads."""
    if loops.reduced:
        return _tile_reduction(loops, shape) if loops.kept else _tile_total(prod(shape), serial)
    *outer, height, width = (max(extent, 1) for extent in shape)
    columns = _even_part(width)
    rows = max(_TILE // columns, 1)
    if loops.streamed and height > 1:
        rows, columns = _ROWS, ceil_divide(width, ceil_divide(width, _COLUMNS))
    if loops.crossed and height * width > _CROSSED_TILE:
        rows = min(height, _CROSSED_ROWS)
        columns = _CROSSED_TILE // rows
    tiles = {"row_tiles": ceil_divide(height, rows), "column_tiles": ceil_divide(width, columns)}
    total = prod(outer) * prod(tiles.values()) if all(shape) else 0
    batch = max(_TILE // (min(rows, height) * columns), 1)
    arguments = {"rows": rows, "columns": columns, "tiles": total, "batch": batch, **tiles}
    return Tiling(max(ceil_divide(total, batch), 1), arguments)


def _even_part(points: int) -> int:
    length = ceil_divide(points, ceil_divide(points, _TILE))
    return ceil_divide(length, _LINE_BYTES) * _LINE_BYTES if points > _TILE else length  # all begin alike in a line


def _tile_total(terms: int, serial: bool) -> Tiling:
    length = _even_part(max(terms, 1))
    tiles = ceil_divide(terms, length)
    batch = max(tiles, 1) if serial else 1
    return Tiling(max(ceil_divide(tiles, batch), 1), {"split_length": length, "tiles": tiles, "batch": batch})


def count_splits(results: int, terms: int, across: bool) -> int:
    """Into how many parts each result's terms are cut. Memory runs either `across` the results or along the terms."""
    items = ceil_divide(results, _TILE) if across else results
    return max(min(_ENOUGH_ITEMS // items, results * terms // (items * _TILE), terms // _SHORTEST_SPLIT), 1)


def _tile_reduction(loops: Loops, shape: Shape) -> Tiling:
    kept, terms, across = shape[: loops.kept], prod(shape[loops.kept :]), loops.inner < loops.kept
    columns = min(kept[-1], _STRIDED_COLUMNS if STRIDED in loops.kinds else _COLUMNS) if across else 1
    column_tiles = ceil_divide(kept[-1], columns)
    total, splits = prod(kept[:-1]) * column_tiles, count_splits(prod(kept), terms, across)
    length = ceil_divide(terms, splits)
    batch = max(_TILE // max(columns * length, 1), 1)
    arguments = {"columns": columns, "column_tiles": column_tiles, "tiles": total * splits, "batch": batch}
    return Tiling(
        ceil_divide(total * splits, batch), arguments | {"split_tiles": total, "split_length": length}, splits
    )


def streamed(body: Body, loops: Loops, shape: Shape) -> tuple[int, ...]:
    """The results that are best written past the cache."""
    if (loops.kept and loops.reduced) or STRIDED in loops.kinds:
        return ()
    if shape[-1] < STREAMED_ROW or len(body.steps) > _STREAMED_STEPS:
        return ()
    arrays = [array for array, _ in body.stores if array not in body.loads()]
    if loops.reduced:
        arrays = [array for array in arrays if LANES * body.dtype_of(f"x{array}").itemsize >= _LINE_BYTES]
    nbytes = prod(shape) * sum(body.dtype_of(f"x{array}").itemsize for array in arrays)
    return tuple(arrays) if nbytes >= CACHE_BYTES else ()


def emit(body: Body, loops: Loops) -> str:
    writer = Writer(body, loops)
    with writer.block("for tile in range(item * batch, min(item * batch + batch, tiles))"):
        if loops.kept and loops.reduced:
            _reduce_axes(writer)
            names = ["columns", "column_tiles", "split_tiles", "split_length", "split_size", "fresh"]
        elif loops.reduced:
            _find_split(writer, "tile")
            reduce_along(writer, "low", "high")
            for array, operator, _ in body.reductions:
                writer.accumulate(operator, f"a{array}", f"total{array}")
            names = ["split_length"]
        else:
            _sweep(writer)
            names = ["rows", "columns", "row_tiles", "column_tiles"]
    return writer.source("item", ["tiles", "batch", *names])


def _sweep(writer: Writer) -> None:
    last = writer.loops.rank - 1
    outer = range(last - 1)
    writer.unravel(
        "tile",
        [*(f"i{axis}" for axis in outer), "row", "column"],
        [*(f"n{axis}" for axis in outer), "row_tiles", "column_tiles"],
    )
    writer.line("first = column * columns", f"last = min(first + columns, n{last})")
    rows = f"for i{last - 1} in range(row * rows, min(row * rows + rows, n{last - 1}))"
    if writer.loops.streamed:
        _stream_rows(writer, rows)
    else:
        with writer.block(rows), writer.block(f"for i{last} in pk.{map_loop(writer.body)}(first, last)"):
            writer.load()
            writer.compute()


def map_loop(body: Body) -> str:
    """The kind of a map's innermost loop."""
    return "interleaved" if _is_long_chain(body) else "simd"


def _is_long_chain(body: Body) -> bool:
    """Whether a turn is too long for the processor to begin the next by itself, yet short enough to unroll."""
    length = sum(_SERIES_STEPS if operator.name in ("exp", "log") else 1 for operator, _ in body.steps)
    return _STREAMED_STEPS < length <= _UNROLLED_STEPS and all(op.output.kind != "c" for op, _ in body.steps)


def _stream_rows(writer: Writer, rows: str) -> None:
    """Results gather in short lists that begin on cache lines, and go to memory from there."""
    inner, streamed = f"i{writer.loops.rank - 1}", writer.loops.streamed
    length = max(LANES, *(_LINE_BYTES // writer.body.dtype_of(f"x{array}").itemsize for array in streamed))
    _declare_staging(writer, length)
    with writer.nest([f"for place in range(first, last + {length}, {length})", rows]):
        writer.line(f"{inner} = first")
        writer.line(f"line = place - pk.past_line_start(a{streamed[0]}, {writer.index(streamed[0])})")
        writer.line("start = min(max(line, first), last)", f"count = max(min(line + {length}, last) - start, 0)")
        with writer.block("for lane in pk.simd(count)"):
            writer.line(f"{inner} = start + lane")
            writer.load()
            writer.compute(staging="staged{}[lane]")
        _store_staged(writer, "count")


def _declare_staging(writer: Writer, length: int) -> None:
    for array in writer.loops.streamed:
        writer.line(f"staged{array}: list[{stored_name(writer.body.dtype_of(f'x{array}'))}] = pk.empty({length})")


def _store_staged(writer: Writer, count: str) -> None:
    if streamed := writer.loops.streamed:
        writer.line(f"i{writer.loops.rank - 1} = start")
        writer.line(*(f"pk.store_past_cache(a{k}, {writer.index(k)}, staged{k}, {count})" for k in streamed))


def _find_split(writer: Writer, split: str) -> None:
    terms = " * ".join(f"n{axis}" for axis in range(writer.loops.kept, writer.loops.rank))
    writer.line(f"low = {split} * split_length", f"high = min(low + split_length, {terms})")


@contextmanager
def _rows_of_terms(writer: Writer, first: str, last: str) -> Iterator[tuple[str, str]]:
    """Walk the outer reduced loops over these terms, and give the bounds of the innermost one."""
    *outer, inner = range(writer.loops.kept, writer.loops.rank)
    if not outer:
        yield first, last
        return
    writer.line(f"length = max(n{inner}, 1)")
    with writer.block(f"for row in range(pk.quotient({first}, length), pk.quotient({last} + length - 1, length))"):
        writer.unravel("row", [f"i{axis}" for axis in outer], [f"n{axis}" for axis in outer])
        writer.line("origin = row * length", f"begin = max({first} - origin, 0)", f"end = min({last} - origin, length)")
        yield "begin", "end"


def _reduce_axes(writer: Writer) -> None:
    kept, rank, reductions = writer.loops.kept, writer.loops.rank, writer.body.reductions
    outer = range(kept - 1)
    writer.unravel("tile", ["split", "place"], ["", "split_tiles"])
    writer.unravel("place", [*(f"i{axis}" for axis in outer), "column"], [*(f"n{a}" for a in outer), "column_tiles"])
    _find_split(writer, "split")
    if writer.loops.inner >= kept:
        writer.line(f"i{kept - 1} = column")
        reduce_along(writer, "low", "high")
        for array, operator, _ in reductions:
            writer.deliver(array, operator, f"total{array}")
        return
    # Memory runs across the results, so each lane is a result of its own.
    position = f"i{kept - 1} = first + lane"
    writer.line("first = column * columns", f"width = min(columns, n{kept - 1} - first)")
    _start_lanes(writer, "lanes", _COLUMNS, "width")
    lanes, row = "for lane in pk.simd(width)", f"i{rank - 1}"
    with _rows_of_terms(writer, "low", "high") as (low, high):
        if len(writer.body.steps) <= 8:
            writer.line(f"rest = {high} - (max({high} - {low}, 0) & {_ROWS - 1})")
            with writer.nest([f"for start in range({low}, rest, {_ROWS})", lanes, f"for k in pk.unrolled({_ROWS})"]):
                writer.line(position, f"{row} = start + k")
                writer.load()
                writer.compute("lanes{}[lane]")
            low = "rest"
        with writer.nest([f"for {row} in range({low}, {high})", lanes]):
            writer.line(position)
            writer.load()
            writer.compute("lanes{}[lane]")
    with writer.block("for lane in range(width)"):
        writer.line(position)
        for array, operator, _ in reductions:
            writer.deliver(array, operator, f"lanes{array}[lane]")


def _start_lanes(writer: Writer, name: str, capacity: int, width: int | str) -> None:
    for array, operator, _ in writer.body.reductions:
        writer.line(f"{name}{array}: list[{stored_name(operator.output)}] = pk.empty({capacity})")
    _for_lanes(writer, width, *(f"{name}{array}[lane] = {start_value(op)}" for array, op, _ in writer.body.reductions))


def _for_lanes(writer: Writer, width: int | str, *lines: str) -> None:
    with writer.block(f"for lane in pk.simd({width})"):
        writer.line(*lines)


def reduce_along(writer: Writer, first: str, last: str) -> None:
    """Reduce these terms into the totals. They go to the lanes in turn, but a last, short turn to the total."""
    reductions = writer.body.reductions
    _start_lanes(writer, "lanes", LANES, LANES)
    writer.line(*(f"total{array}: {type_name(op.output)} = {start_value(op)}" for array, op, _ in reductions))
    writer.line(f"rest = {last} - (max({last} - {first}, 0) & {LANES - 1})")
    _declare_staging(writer, LANES)
    if writer.loops.reduced > 1:
        _reduce_rows(writer, first, last)
    else:
        _reduce_row(writer, first, "rest")
        _reduce_singly(writer, "rest", last, "total{}")
    half = LANES
    while half := half // 2:
        with writer.block(f"for lane in pk.simd({half})"):
            for array, operator, _ in reductions:
                writer.accumulate(operator, f"lanes{array}[lane]", f"lanes{array}[lane + {half}]")
    for array, operator, _ in reductions:
        writer.accumulate(operator, f"total{array}", f"lanes{array}[0]")


def _reduce_rows(writer: Writer, first: str, last: str) -> None:
    """A row may begin at any lane, so between rows the lanes lie in a ring, whose first place is for the term `head`.

    Room for a copy of the ring follows, from which it is read at any turn, and then the total.
    """
    arrays, inner = [array for array, _, _ in writer.body.reductions], f"i{writer.loops.rank - 1}"

    def take_lanes(term: str) -> None:
        writer.line(f"turn = ({term} - head) & {LANES - 1}", f"head = {term}")
        _for_lanes(writer, LANES, *(f"ring{array}[{LANES} + lane] = ring{array}[lane]" for array in arrays))
        _for_lanes(writer, LANES, *(f"lanes{array}[lane] = ring{array}[turn + lane]" for array in arrays))

    _start_lanes(writer, "ring", 2 * LANES + 1, 2 * LANES + 1)
    writer.line(f"head = {first}")
    with _rows_of_terms(writer, first, last) as (begin, end):
        writer.line(f"stop = {end} - (max({end} - {begin}, 0) & {LANES - 1})")
        writer.line(f"stop = stop - {LANES} if origin + stop > rest and stop > {begin} else stop")
        with writer.block(f"if stop > {begin}"):
            take_lanes(f"origin + {begin}")
            _reduce_row(writer, begin, "stop")
            _for_lanes(writer, LANES, *(f"ring{array}[lane] = lanes{array}[lane]" for array in arrays))
        place = f"(origin + {inner} - head) & {LANES - 1} if origin + {inner} < rest else {2 * LANES}"
        _reduce_singly(writer, "stop", end, f"ring{{}}[{place}]")
    take_lanes(first)
    writer.line(*(f"total{array} = ring{array}[{2 * LANES}]" for array in arrays))


def _reduce_row(writer: Writer, first: str, last: str) -> None:
    """Loops over lanes have fixed lengths, so lanes are registers. Unlike a map's, they do not follow cache lines."""
    with writer.block(f"for start in range({first}, {last}, {LANES})"):
        with writer.block(f"for lane in pk.simd({LANES})"):
            writer.line(f"i{writer.loops.rank - 1} = start + lane")
            writer.load()
            writer.compute("lanes{}[lane]", staging="staged{}[lane]")
        _store_staged(writer, str(LANES))


def _reduce_singly(writer: Writer, first: str, last: str, accumulator: str) -> None:
    with writer.block(f"for i{writer.loops.rank - 1} in range({first}, {last})"):
        writer.load()
        writer.compute(accumulator)
