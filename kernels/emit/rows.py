"""The workunit that takes rows of a matrix through several bodies while they are at hand, as in `a.T @ f(a @ x)`.

Results that are summed over the rows go to scratch memory, as a partial result for each part of the rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..body import Body, Shape
from ..operations import BOOL
from .cuda import join_lanes
from .openmp import count_splits, map_loop, reduce_along
from .writer import BROADCAST, Loops, Tiling, Writer, ceil_divide, start_value, stored_name, type_name

ALONG_ROWS, OVER_ROWS = (1,), (0,)

_SLAB = 1 << 14  # points that a core takes through all stages at once
_TOGETHER = 4  # rows that share the update of a partial result
_WARP, _ENOUGH_ITEMS, _FEWEST_ROWS = 32, 1 << 20, 16
_MOST_COLUMNS, _FEW_COLUMNS = 8, 4  # of a lane; few leave registers for more warps, but take more shuffles
_COLUMN = "i1 = lane + k * lanes"


class Stage(NamedTuple):
    """All stages have the same arrays and constants. One that is not `wide` has one point in each row."""

    body: Body
    wide: bool
    reduced: Shape


class Team(NamedTuple):
    """So many lanes share a row, of which each has so many columns."""

    lanes: int
    columns: int

    @property
    def each_column(self) -> str:
        return f"for k in pk.unrolled({self.columns})"


class Program(NamedTuple):
    stages: tuple[Stage, ...]
    kinds: tuple[str, ...]  # of each array's stride along a row
    team: Team


def _in_turn(writer: Writer, program: Program) -> Iterator[Stage]:
    for number, stage in enumerate(program.stages):
        writer.body, writer.suffix = stage.body, f"_{number}"
        yield stage


def _partials(program: Program) -> list[tuple[int, str]]:
    """The array and the first value of each result that is summed over the rows."""
    stages = [stage for stage in program.stages if stage.reduced == OVER_ROWS]
    return [(array, start_value(operator)) for stage in stages for array, operator, _ in stage.body.reductions]


def _source(writer: Writer, numbers: list[str]) -> str:
    rows = [[f"{name}: pk.int64" for name in ("item", "n0", "n1", *numbers)]]
    for array, dtype in enumerate(writer.body.arrays):
        rows.append([f"a{array}: {'pk.int64' if dtype is None else f'pk.Span[{stored_name(dtype)}]'}"])
        rows[-1].append(f"s{array}_0: pk.int64")
    rows.append([f"c{number}: {type_name(dtype)}" for number, dtype in enumerate(writer.body.constants)])
    return writer.workunit("fused_rows", rows)


class Cores:
    """A work item is a part of the rows, which it takes in slabs that stay in the core's cache."""

    longest_row = 1 << 14
    pads_rows = False

    @staticmethod
    def team(shape: Shape) -> Team:
        return Team(1, 1)

    @staticmethod
    def tile(shape: Shape) -> Tiling:
        """The parts are those of a sum over the rows that runs by itself, so that the two have the same bits."""
        rows, parts = ceil_divide(_SLAB, shape[1] * _TOGETHER) * _TOGETHER, count_splits(shape[1], shape[0], True)
        return Tiling(parts, {"length": ceil_divide(shape[0], parts), "rows": rows}, parts)

    @staticmethod
    def emit(program: Program) -> str:
        writer = Writer(program.stages[0].body, Loops(2, 0, 1, program.kinds))
        for array, start in _partials(program):
            with writer.block("for i1 in pk.simd(n1)"):
                writer.line(f"a{array}[item * n1 + i1] = {start}")
        writer.line("end = min(item * length + length, n0)")
        with writer.block("for low in range(item * length, end, rows)"):
            writer.line("high = min(low + rows, end)")
            for stage in _in_turn(writer, program):
                if stage.reduced == ALONG_ROWS:
                    with writer.block("for i0 in range(low, high)"):
                        reduce_along(writer, "0", "n1")
                        writer.line(
                            *(f"{writer.element(array)} = total{array}" for array, _, _ in stage.body.reductions)
                        )
                elif stage.reduced == OVER_ROWS:
                    _add_slab(writer)
                elif stage.wide:
                    _at_each_point(
                        writer, ["for i0 in range(low, high)", f"for i1 in pk.{map_loop(stage.body)}(0, n1)"]
                    )
                else:
                    _at_each_point(writer, ["for i0 in pk.simd(low, high)"])
        return _source(writer, ["length", "rows"])


def _at_each_point(writer: Writer, loops: list[str], *first: str) -> None:
    with writer.nest(loops):
        writer.line(*first)
        writer.load()
        writer.compute("a{}[item * n1 + i1]")


def _add_slab(writer: Writer) -> None:
    columns, together = "for i1 in pk.simd(n1)", f"for k in pk.unrolled({_TOGETHER})"
    writer.line(f"rest = high - ((high - low) & {_TOGETHER - 1})")
    _at_each_point(writer, [f"for start in range(low, rest, {_TOGETHER})", columns, together], "i0 = start + k")
    _at_each_point(writer, ["for i0 in range(rest, high)", columns])


class Warps:
    """A team of lanes holds a row in registers, and walks down the matrix. Values of whole rows pass as variables."""

    longest_row = _WARP * _MOST_COLUMNS
    pads_rows = True  # lanes compute with zeros past the end of a row

    @staticmethod
    def team(shape: Shape) -> Team:
        """The kernel knows the count of lanes, so that one address serves all of a lane's columns."""
        columns = _FEW_COLUMNS if _WARP < shape[1] <= _WARP * _FEW_COLUMNS else _MOST_COLUMNS
        return Team(1 << (ceil_divide(shape[1], columns) - 1).bit_length(), columns)

    @staticmethod
    def tile(shape: Shape) -> Tiling:
        lanes = Warps.team(shape).lanes
        items = min(ceil_divide(ceil_divide(shape[0], _FEWEST_ROWS) * lanes, _WARP) * _WARP, _ENOUGH_ITEMS)
        return Tiling(items, {"teams": items // lanes}, items // lanes)

    @staticmethod
    def emit(program: Program) -> str:
        writer = Writer(program.stages[0].body, Loops(2, 0, 1, program.kinds))
        writer.line(f"lanes = {program.team.lanes}", "lane = item & (lanes - 1)", "team = pk.quotient(item, lanes)")
        writer.line("columns = pk.int32(pk.quotient(n1 - lane + lanes - 1, lanes))")
        for array, start in _partials(program):
            _declare(writer, f"partial{array}", array, program.team)
            with writer.block(program.team.each_column):
                writer.line(f"partial{array}[k] = {start}")
        # All lanes of a warp must shuffle, so teams past the last row read it again.
        with writer.block("for front in range(0, n0, teams)"):
            writer.line("live = front + team < n0", "i0 = min(front + team, n0 - 1)")
            _load_row(writer, program)
            for stage in _in_turn(writer, program):
                if stage.wide:
                    _across_lanes(writer, stage, program.team)
                else:
                    writer.run_steps()
                    _pass_on(writer, {array: writer.variable(name) for array, name in stage.body.stores})
        with writer.nest([program.team.each_column, "if k < columns"] if _partials(program) else []):
            writer.line(
                *(f"a{array}[team * n1 + lane + k * lanes] = partial{array}[k]" for array, _ in _partials(program))
            )
        return _source(writer, ["teams"])


def _declare(writer: Writer, name: str, array: int, team: Team) -> None:
    """A value for each of a lane's columns."""
    writer.line(f"{name}: list[{type_name(writer.body.dtype_of(f'x{array}'))}] = pk.empty({team.columns})")


def _loaded(writer: Writer, array: int) -> str:
    return writer.element(array) + " != 0" * (writer.body.dtype_of(f"x{array}") == BOOL)


def _pass_on(writer: Writer, values: dict[int, str]) -> None:
    """Results of the whole row, which every lane has."""
    names = ", ".join(f"x{array}" for array in values)
    typed = [f"{type_name(writer.body.dtype_of(f'x{array}'))}({value})" for array, value in values.items()]
    writer.line(f"{names} = {', '.join(typed)}")
    with writer.block("if live and lane == 0"):
        writer.line(*(f"{writer.element(array)} = x{array}" for array in values))


def _load_row(writer: Writer, program: Program) -> None:
    """All loads come first, so that they are in flight together."""
    loads: dict[int, None] = {}
    made: set[int] = set()
    for stage in program.stages:
        loads |= {array: None for array in stage.body.loads() if array not in made}
        made.update(dict(stage.body.stores), [array for array, _, _ in stage.body.reductions])
    stored = {array for stage in program.stages for array, _ in stage.body.stores}
    for array in sorted(stored | set(loads)):
        if program.kinds[array] != BROADCAST:
            _declare(writer, f"row{array}", array, program.team)
    with writer.block(program.team.each_column):
        writer.line(_COLUMN)
        for array in [array for array in loads if program.kinds[array] != BROADCAST]:
            zero = f"{type_name(writer.body.dtype_of(f'x{array}'))}(0)"
            writer.line(f"row{array}[k] = {_loaded(writer, array)} if k < columns else {zero}")
    writer.line(*(f"x{k} = {_loaded(writer, k)}" for k in loads if program.kinds[k] == BROADCAST))


def _across_lanes(writer: Writer, stage: Stage, team: Team) -> None:
    body, kinds = stage.body, writer.loops.kinds
    totals = body.reductions if stage.reduced == ALONG_ROWS else ()
    writer.line(*(f"total{array}: {type_name(op.output)} = {start_value(op)}" for array, op, _ in totals))
    with writer.block(team.each_column):
        writer.line(_COLUMN, *(f"x{array} = row{array}[k]" for array in body.loads() if kinds[array] != BROADCAST))
        writer.run_steps()
        writer.line(*(f"row{array}[k] = {writer.variable(name)}" for array, name in body.stores))
        with writer.block("if live and k < columns"):
            writer.output("total{}" if totals else "partial{}[k]")
    if totals:
        join_lanes(writer, "pk.shuffle(total{}, item ^ distance)")
        _pass_on(writer, {array: f"total{array}" for array, _, _ in totals})
