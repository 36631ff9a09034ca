"""The workunit of a temporal block on CPU cores. A work item takes some tiles, and carries out their records."""

from collections.abc import Sequence
from typing import NamedTuple

from ..body import Body
from ..operations import DType
from ..table import table_format
from ..workunits.tiles import CURSOR_WORDS, RECORD_WORDS
from .openmp import map_loop
from .writer import Loops, Writer, stored_name, type_name

_LINE_BYTES = 64
_PARAMETERS = (
    "item table_address orders_address count memory memory_bytes records_offset workers first_tile tiles tiles1 tiles2 "
    "corner0 corner1 corner2 size0 size1 size2 step"
)


class Kind(NamedTuple):
    """A body on rows. For each of its arrays, `rows` has the number of a row and a shift along it.

    Rows are contiguous, unless the kind is `strided`.
    """

    body: Body
    rows: tuple[tuple[int, int], ...]
    strided: bool = False


def copy_of(dtype: DType) -> Kind:
    return Kind(Body((dtype, dtype), stores=((1, "x0"),)), ((0, 0), (1, 0)), strided=True)


PREFETCH = Kind(Body(()), ((0, 0),))  # asks for a row, and goes on without waiting


class _RowWriter(Writer):
    kind: Kind
    strided = False

    def element(self, array: int) -> str:
        dtype, (row, shift) = stored_name(self.body.dtype_of(f"x{array}")), self.kind.rows[array]
        if self.strided:
            return f"pk.span_at(row{row} + i * {_cursor(row, 3)}, {dtype})[0]"
        return f"pk.span_at(row{row}, {dtype})[i + {shift}]"

    def loop(self, header: str, strided: bool = False) -> None:
        self.strided = strided
        with self.block(header):
            self.load()
            self.compute()


def _cursor(row: int, word: int) -> str:
    return f"records[at + {RECORD_WORDS + row * CURSOR_WORDS + word}]"


def emit(kinds: Sequence[Kind]) -> str:
    """An order names its kind by its place among these."""
    writer = _RowWriter(Body(()), Loops(0, 0, 0, ()))
    writer.line(
        "table = pk.span_at(table_address, pk.int64)",
        "orders = pk.span_at(orders_address, pk.int64)",
        "rings = memory + item * memory_bytes",
        "records = pk.span_at(table[1] + rings + records_offset, pk.int64)",
    )
    for number, writer.kind in enumerate(kinds):
        writer.body = writer.kind.body
        writer.line("@pk.outlined")
        with writer.block(f"def along{number}(at, line, start, stop)"):
            _along_row(writer)
        with writer.block(f"def run{number}(at, rows)"):
            _over_rows(writer, f"along{number}")
    share = "first_tile + tiles * item // workers, first_tile + tiles * (item + 1) // workers"
    with writer.block(f"for tile in range({share})"):
        writer.unravel("tile", ["tile0", "tile1", "tile2"], ["", "tiles1", "tiles2"])
        place = ", ".join(["tile0, tile1, tile2", *(f"corner{k} + tile{k} * size{k}" for k in range(3))])
        writer.line(f"words, first, last = clip_orders(orders, count, table, records, rings, {place})")
        with writer.block("for front in range(first + step, last + step, step)"):
            _advance(writer, len(kinds))
    return writer.workunit("blocked_tiles", [[f"{name}: pk.int64" for name in _PARAMETERS.split()]])


def _advance(writer: Writer, kinds: int) -> None:
    """Each record catches up with the front."""
    writer.line("record = 0")
    with writer.block("while record < words"):
        writer.line("due = min(front - records[record + 1], records[record + 5]) - records[record + 4]")
        with writer.block("if due > 0"):
            writer.line("records[record + 4] += due")
            for kind in range(kinds):
                with writer.block(f"{'el' * bool(kind)}if records[record] == {kind}"):
                    writer.line(f"run{kind}(record, due)")
        writer.line(f"record += {RECORD_WORDS} + records[record + 2] * {CURSOR_WORDS}")


def _over_rows(writer: _RowWriter, along: str) -> None:
    """After each plane the cursors move on, and in a ring come round again."""
    body = writer.body
    writer.line("height = records[at + 6]", "width = records[at + 7]", "whole = width")
    # A last vector that overlaps the one before is quicker than single elements, where doing some twice does no harm.
    lanes = _LINE_BYTES // min([body.dtype_of(f"x{array}").itemsize for array, _ in body.stores], default=_LINE_BYTES)
    repeatable = lanes > 1 and not any([array in body.loads() for array, _ in body.stores])
    if repeatable:
        writer.line(f"whole = width if width < {lanes} else width & {-lanes}")
    with writer.block("for plane in range(rows)"):
        with writer.block("for line in range(height)"), writer.block("for part in range(1 + (whole < width))"):
            writer.line(f"{along}(at, line, width - {lanes} if part else 0, width if part else whole)")
        for row in dict(writer.kind.rows):
            writer.line(f"moved = {_cursor(row, 0)} + {_cursor(row, 1)}")
            writer.line(f"{_cursor(row, 0)} = moved - ({_cursor(row, 5)} if moved == {_cursor(row, 4)} else 0)")


def _along_row(writer: _RowWriter) -> None:
    body, entry = writer.body, 0
    for number, dtype in enumerate(body.constants):
        words = [f"table[records[at + 3] + {entry + k}]" for k in range(len(table_format(dtype)))]
        if dtype.kind in "fc":
            words = [f"pk.bits_as_float64({word})" for word in words]
        writer.line(f"c{number} = {type_name(dtype)}({'complex' * (len(words) > 1)}({', '.join(words)}))")
        entry += len(words)
    writer.line(*(f"row{row} = {_cursor(row, 0)} + line * {_cursor(row, 2)}" for row in dict(writer.kind.rows)))
    if writer.kind == PREFETCH:
        with writer.block(f"for address in range(row0, row0 + stop * {_cursor(0, 3)}, {_LINE_BYTES})"):
            writer.line("pk.prefetch(address)")
    elif writer.kind.strided:
        with writer.block(f"if {_cursor(0, 3)} == {_cursor(1, 3)} == {body.dtype_of('x0').itemsize}"):
            writer.loop("for i in pk.simd(start, stop)")
        with writer.block("else"):
            writer.loop("for i in range(start, stop)", strided=True)
    else:
        writer.loop(f"for i in pk.{map_loop(body)}(start, stop)")
