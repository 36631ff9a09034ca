"""The workunit of a temporal block on CPU cores. A work item takes some tiles, and carries out their records."""

from collections.abc import Sequence

from ..body import Body
from ..launch import table_format
from ..workunits.tiles import CURSOR_WORDS, RECORD_WORDS
from .openmp import map_loop
from .writer import Loops, Writer, stored_name, type_name

PARAMETERS = (
    "table_address orders_address count memory memory_bytes records_offset workers first_tile tiles tiles1 tiles2 "
    "corner0 corner1 corner2 size0 size1 size2 step"
).split()


class _RowWriter(Writer):
    """Array k's row begins at the address `row{k}`."""

    strided = False

    def element(self, array: int) -> str:
        dtype = stored_name(self.body.dtype_of(f"x{array}"))
        if self.strided:
            return f"pk.span_at(row{array} + i * stride{array}, {dtype})[0]"
        return f"pk.span_at(row{array}, {dtype})[i]"


def emit(bodies: Sequence[Body]) -> str:
    """An order's kind is the place of its body."""
    writer = _RowWriter(bodies[0], Loops(0, 0, 0, ()))
    writer.line(
        "table = pk.span_at(table_address, pk.int64)",
        "orders = pk.span_at(orders_address, pk.int64)",
        "rings = memory + item * memory_bytes",
        "records = pk.span_at(table[1] + rings + records_offset, pk.int64)",
    )
    for kind, writer.body in enumerate(bodies):
        with writer.block(f"def run{kind}(at, rows)"):
            _rows(writer)
    with writer.block("for tile in range(first_tile + tiles * item // workers, first_tile + tiles * (item + 1) // workers)"):
        writer.unravel("tile", ["tile0", "tile1", "tile2"], ["", "tiles1", "tiles2"])
        corner = ", ".join(f"corner{axis} + tile{axis} * size{axis}" for axis in range(3))
        writer.line(f"words, first, last = clip_orders(orders, count, table, records, rings, tile0, tile1, tile2, {corner})")
        with writer.block("for front in range(first + step, last + step, step)"):
            writer.line("record = 0")
            with writer.block("while record < words"):
                writer.line("due = min(front - records[record + 1], records[record + 5]) - records[record + 4]")
                with writer.block("if due > 0"):
                    writer.line("records[record + 4] += due")
                    for kind in range(len(bodies)):
                        with writer.block(f"{'el' * bool(kind)}if records[record] == {kind}"):
                            writer.line(f"run{kind}(record, due)")
                writer.line(f"record += {RECORD_WORDS} + records[record + 2] * {CURSOR_WORDS}")
    return writer.workunit("blocked_tiles", [[f"{name}: pk.int64" for name in ("item", *PARAMETERS)]])


def _rows(writer: _RowWriter) -> None:
    """Some rows of one record. Each array's cursor moves on, and in a ring comes round again."""
    body, entry = writer.body, 0
    for number, dtype in enumerate(body.constants):
        words = [f"table[records[at + 3] + {entry + k}]" for k in range(len(table_format(dtype)))]
        if dtype.kind in "fc":
            words = [f"pk.bits_as_float64({word})" for word in words]
        writer.line(f"c{number} = {type_name(dtype)}({'complex' * (len(words) > 1)}({', '.join(words)}))")
        entry += len(words)
    cursors = {array: RECORD_WORDS + array * CURSOR_WORDS for array in range(len(body.arrays))}
    writer.line("height = records[at + 6]", "width = records[at + 7]")
    with writer.block("for plane in range(rows)"):
        with writer.block("for line in range(height)"):
            writer.line(*(f"row{k} = records[at + {c}] + line * records[at + {c + 2}]" for k, c in cursors.items()))
            if not body.steps and len(body.arrays) == 2:  # only copies touch memory outside the rings
                _copy(writer, cursors)
            else:
                _row(writer, map_loop(body))
        for cursor in cursors.values():
            writer.line(f"moved = records[at + {cursor}] + records[at + {cursor + 1}]")
            back = f"records[at + {cursor + 5}] if moved == records[at + {cursor + 4}] else 0"
            writer.line(f"records[at + {cursor}] = moved - ({back})")


def _row(writer: _RowWriter, loop: str) -> None:
    with writer.block(f"for i in pk.{loop}(width)"):
        writer.load()
        writer.compute()


def _copy(writer: _RowWriter, cursors: dict[int, int]) -> None:
    writer.line(*(f"stride{array} = records[at + {cursor + 3}]" for array, cursor in cursors.items()))
    with writer.block(f"if stride0 == stride1 == {writer.body.dtype_of('x0').itemsize}"):
        _row(writer, "simd")
    with writer.block("else"):
        writer.strided = True
        _row(writer, "range")
        writer.strided = False
