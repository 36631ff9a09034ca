"""The workunit of a temporal block on a GPU. A warp walks down the first axis, with all that it needs in registers.

Each lane has some `rows` along the middle axis, and some `columns` along the last, which lie a warp's width apart.
A value is named `v{version}_{age}_{row}_{column}`, where the age counts the turns since it was made.
Most warps meet no edge and no source. They run a second, *quiet* pipeline, which tests nothing.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ..body import Body, Shape
from ..operations import BOOL, DType
from .writer import Loops, Writer, stored_name, type_name

Box = tuple[range, ...]
_NUMBERS = ("item", "tiles0", "tiles1", "tiles2", "corner0", "corner1", "corner2", "length", "lead", "rim", "end")
_PREFETCHED = 1  # planes ahead: so few warps fit beside their registers that they cannot hide the wait for memory


class Use(NamedTuple):
    version: int
    shift: Shape


class Transfer(NamedTuple):
    """A version of a field comes from memory or goes there. Only a field with `long_rows` may have a hole."""

    version: int
    field: int
    long_rows: bool


class Update(NamedTuple):
    """A body, with one of `inputs` for each load. Outside its `box`, each of its `outputs` equals that in `olds`."""

    stage: int
    body: Body
    inputs: tuple[Use, ...]
    outputs: tuple[int, ...]
    olds: tuple[int | None, ...]
    box: int
    sweep: bool

    @property
    def selects(self) -> bool:
        return set(self.olds) != {None}

    @property
    def constants(self) -> list[str]:
        return [f"constant{self.stage}_{number}" for number in range(len(self.body.constants))]

    def uses(self) -> list[Use]:
        return [*self.inputs, *[Use(old, (0, 0, 0)) for old in self.olds if old is not None]]


class Pipeline(NamedTuple):
    """Each change of a field makes a new version of it, which is computed `lags` planes behind the front."""

    dtypes: tuple[DType, ...]
    lags: tuple[int, ...]
    loads: tuple[Transfer, ...]
    updates: tuple[Update, ...]
    stores: tuple[Transfer, ...]

    def age(self, update: Update, use: Use) -> int:
        return self.lags[update.outputs[0]] - use.shift[0] - self.lags[use.version]

    @property
    def longest(self) -> int:
        return max(self.lags, default=0)

    def oldest(self) -> dict[int, int]:
        ages: dict[int, int] = {}
        for update in self.updates:
            for use in update.uses():
                ages[use.version] = max(ages.get(use.version, 0), self.age(update, use))
        return ages


class Warp(NamedTuple):
    """It stores the results on its cells but for the `halo`. `axes` are those of the grid that are in use."""

    lanes: int
    rows: int
    columns: int
    halo: Box
    axes: Shape
    periodic: Shape

    @property
    def height(self) -> int:
        return self.rows - len(self.halo[1]) + 1

    @property
    def width(self) -> int:
        return self.lanes * self.columns - len(self.halo[2]) + 1


def bound_names(area: str, axis: int) -> tuple[str, str]:
    return f"{area}_start{axis}", f"{area}_stop{axis}"


class _WarpWriter(Writer):
    """Writes the two pipelines in turn."""

    def __init__(self, warp: Warp) -> None:
        super().__init__(Body(()), Loops(0, 0, 0, ()))
        self.warp = warp
        self.functions: dict[Body, str] = {}

    def begin(self, pipeline: Pipeline, quiet: bool) -> None:
        self.pipeline, self.quiet, self.letter = pipeline, quiet, "vq"[quiet]
        self.needed = self._needed_rows()
        self.shuffled: set[str] = set()

    def _needed_rows(self) -> dict[int, dict[int, int]]:
        """For each version, the oldest age at which each of its rows is used."""
        pipeline, top = self.pipeline, -self.warp.halo[1].start
        needed = {store.version: dict.fromkeys(range(top, top + self.warp.height), 0) for store in pipeline.stores}
        for update in reversed(pipeline.updates):
            for row in {row for version in update.outputs for row in needed.get(version, ())}:
                for use in update.uses():
                    if 0 <= (other := row + use.shift[1]) < self.warp.rows:
                        ages = needed.setdefault(use.version, {})
                        ages[other] = max(ages.get(other, 0), pipeline.age(update, use))
        return needed

    def coordinate(self, axis: int, place: int, kind: str) -> str:
        """Of a row, of a column, or of the plane at a lag: on the `grid`, in `memory`, or else in the tile."""
        plain = (f"front - {place}", f"corner_y + {place}", f"corner_x + lane + {place * self.warp.lanes}")[axis]
        if axis not in self.warp.periodic or kind == "tile" or self.quiet:
            return plain
        wrapped = f"behind(turn, {place}, period0)" if axis == 0 else f"wrapped{axis}_{place}"
        return f"({plain} if patched else {wrapped})" if kind == "memory" else wrapped

    def owns(self, column: int) -> str:
        """Whether this lane stores the results in one of its columns."""
        left = -self.warp.halo[2].start - column * self.warp.lanes
        return f"{left} <= lane < {left + self.warp.width}"

    def find_cells(self, area: str, kind: str) -> None:
        """Which rows and columns lie within a box is the same in every plane, and is kept as bits."""
        for axis in self.warp.axes[0 in self.warp.axes :]:
            start, stop = bound_names(area, axis)
            self.line(f"{area}_bits{axis}: pk.int32 = 0")
            for place in range((0, self.warp.rows, self.warp.columns)[axis]):
                own = f" and {self.owns(place)}" * (kind == "tile" and axis == 2)
                within = f"{start} <= {self.coordinate(axis, place, kind)} < {stop}{own}"
                self.line(f"{area}_bits{axis} |= pk.int32({within}) << {place}")

    def columns_within(self, area: str, row: int) -> str:
        """As bits, in the plane `z`."""
        tests = ["{} <= z < {}".format(*bound_names(area, 0)), f"{area}_bits1 & {1 << row} != 0"]
        used = [tests[axis] for axis in self.warp.axes if axis < 2]
        return f"({area}_bits2 if {' and '.join(used)} else 0)" if used else f"{area}_bits2"

    def cells_in_memory(self, name: str, transfer: Transfer, rows: list[int], kind: str) -> Iterator[tuple[str, ...]]:
        """The variable of each cell, the test whether it is transferred, and its index in memory."""
        self.line(f"z = {self.coordinate(0, self.pipeline.lags[transfer.version], kind)}")
        for row in rows:
            if not self.quiet:
                hole = f" & ~{self.columns_within(f'{name}_hole', row)}" if transfer.long_rows else ""
                self.line(f"bits = {self.columns_within(name, row)}{hole}")
            for column in range(self.warp.columns):
                places = ("z", self.coordinate(1, row, kind), self.coordinate(2, column, kind))
                strides = [f" * {name}_stride{axis}" * (axis < 2 or not transfer.long_rows) for axis in range(3)]
                index = " + ".join(f"({places[axis]}){strides[axis]}" for axis in self.warp.axes)
                test = self.owns(column) if kind == "tile" else "True"
                variable = f"{self.letter}{transfer.version}_0_{row}_{column}"
                yield variable, test if self.quiet else f"bits & {1 << column} != 0", index

    def value(self, update: Update, use: Use, row: int, column: int) -> str:
        """Beyond the warp's cells any value will do, since no result depends on it."""
        warp, (_, down, across) = self.warp, use.shift
        if not 0 <= row + down < warp.rows:
            return f"{type_name(self.pipeline.dtypes[use.version])}(0)"
        line = f"{self.letter}{use.version}_{self.pipeline.age(update, use)}_{row + down}"
        columns, lanes = divmod(across, warp.lanes)
        first, second = (f"{line}_{min(max(column + columns + k, 0), warp.columns - 1)}" for k in (0, 1))
        if not lanes:
            return first
        if (name := f"{first}_{second}_{lanes}") not in self.shuffled:
            self.shuffled.add(name)
            self.line(f"{name} = pk.shuffle({second} if lane < {lanes} else {first}, lane + {lanes})")
        return name


def emit(general: Pipeline, quiet: Pipeline, warp: Warp) -> str:
    writer = _WarpWriter(warp)
    writer.begin(quiet, True)
    for number, body in enumerate(dict.fromkeys(update.body for update in general.updates)):
        _define(writer, body, writer.functions.setdefault(body, f"body{number}"))
    _find_tile(writer)
    if quiet.stores:
        with writer.block(f"if {' and '.join(_signs_of_quiet(writer, general))}"):
            _walk(writer)
            writer.line("return")
    writer.begin(general, False)
    _wrap_around(writer)
    for area, kind in _areas(general).items():
        writer.find_cells(area, kind)
    _walk(writer)
    return writer.workunit("blocked_warps", _parameters(general, warp))


def _transfers(pipeline: Pipeline) -> dict[str, Transfer]:
    return {f"source{t.field}": t for t in pipeline.loads} | {f"target{t.field}": t for t in pipeline.stores}


def _areas(pipeline: Pipeline) -> dict[str, str]:
    """The boxes that the workunit is given, each with the kind of its coordinates."""
    areas = {f"box{update.box}": "grid" for update in pipeline.updates if not update.sweep or update.selects}
    for name, transfer in _transfers(pipeline).items():
        kind = "memory" if name.startswith("source") else "tile"
        areas |= dict.fromkeys([name, f"{name}_hole"][: 1 + transfer.long_rows], kind)
    return areas


def _parameters(pipeline: Pipeline, warp: Warp) -> list[list[str]]:
    types = ("pk.int32", "pk.int32", "pk.int64")
    rows = [[f"{name}: pk.int64" for name in _NUMBERS], ["patched: pk.bool"]]
    rows.append([f"period{axis}: {types[axis]}" for axis in warp.periodic])
    for name, transfer in _transfers(pipeline).items():
        strides = [f"{name}_stride{axis}: pk.int64" for axis in warp.axes if axis < 2 or not transfer.long_rows]
        rows.append([f"{name}: pk.Span[{stored_name(pipeline.dtypes[transfer.version])}]", *strides])
    for area in _areas(pipeline):
        rows.append([f"{name}: {types[axis]}" for axis in warp.axes for name in bound_names(area, axis)])
    for update in pipeline.updates:
        rows.append([f"{name}: {type_name(dtype)}" for name, dtype in zip(update.constants, update.body.constants)])
    return rows


def _signs_of_quiet(writer: _WarpWriter, general: Pipeline) -> list[str]:
    """All that must hold of a tile for the quiet pipeline to be right."""
    warp, quiet = writer.warp, writer.pipeline
    reach = max(quiet.longest, warp.halo[0].stop)
    cells = [(f"front - {quiet.longest}", f"last + {reach}"), ("corner_y", f"corner_y + {warp.rows}")]
    cells.append(("corner_x", f"corner_x + {warp.lanes * warp.columns}"))
    top, left = f"corner_y - {warp.halo[1].start}", f"corner_x - {warp.halo[2].start}"
    results = [("first", "last"), (top, f"{top} + {warp.height}"), (left, f"{left} + {warp.width}")]

    def holds(area: str, ends: list[tuple[str, str]]) -> str:
        tests = ("{0} <= {2} and {3} <= {1}".format(*bound_names(area, axis), *ends[axis]) for axis in warp.axes)
        return f"({' and '.join(tests)})"

    def meets(area: str, ends: list[tuple[str, str]]) -> str:
        tests = ("{0} < {3} and {2} < {1}".format(*bound_names(area, axis), *ends[axis]) for axis in warp.axes)
        return f"({' and '.join(tests)})"

    signs = [f"0 <= {cells[axis][0]} and {cells[axis][1]} <= period{axis}" for axis in warp.periodic]
    signs += [holds(f"source{load.field}", cells) for load in quiet.loads]
    signs += [holds(f"box{update.box}", cells) for update in general.updates if update.sweep and update.selects]
    signs += [f"not {meets(f'box{update.box}', cells)}" for update in general.updates if not update.sweep]
    for store in general.stores:
        name, computed = f"target{store.field}", any(store.field == other.field for other in quiet.stores)
        in_hole = f" and not {holds(f'{name}_hole', results)}" * store.long_rows
        writer.line(f"{name}_wanted = {meets(name, results)}{in_hole}")
        signs.append(f"(not {name}_wanted or {holds(name, results)})" if computed else f"not {name}_wanted")
    return list(dict.fromkeys(signs))


def _walk(writer: _WarpWriter) -> None:
    pipeline = writer.pipeline
    cells = [
        (version, f"{writer.letter}{version}_{{}}_{row}_{column}", age)
        for version, ages in writer.needed.items()
        for row, oldest in ages.items()
        for column in range(writer.warp.columns)
        for age in range(oldest, -1, -1)
    ]
    writer.line(*(f"{name.format(age)}: {type_name(pipeline.dtypes[version])}" for version, name, age in cells))
    with writer.block(f"while front < last + {pipeline.longest}"):
        _turn(writer)
        writer.line(*(f"{name.format(age)} = {name.format(age - 1)}" for _, name, age in cells if age), "front += 1")
        if 0 in writer.warp.periodic and not writer.quiet:
            writer.line("turn = turn + 1 if turn + 1 < period0 else 0")


def _define(writer: _WarpWriter, body: Body, name: str) -> None:
    writer.body = body
    parameters = [*(f"x{array}" for array in body.loads()), *(f"c{k}" for k in range(len(body.constants)))]
    with writer.block(f"def {name}({', '.join(parameters)})"):
        writer.run_steps()
        writer.line("return " + ", ".join(f"{type_name(body.dtype_of(f'x{k}'))}({v})" for k, v in body.stores))


def _find_tile(writer: _WarpWriter) -> None:
    warp = writer.warp
    writer.line(f"lane = pk.int32(item & {warp.lanes - 1})", f"tile = item >> {warp.lanes.bit_length() - 1}")
    writer.unravel("tile", ["tile0", "tile1", "tile2"], ["", "tiles1", "tiles2"])
    # The first and the last walk are short, since they cannot be quiet.
    writer.line("first = pk.int32(min(corner0 + lead + (tile0 - 1) * length, end - rim) if tile0 > 0 else corner0)")
    writer.line("last = pk.int32(min(corner0 + lead + tile0 * length, end - rim) if tile0 + 1 < tiles0 else end)")
    writer.line(f"front = first + {warp.halo[0].start}", "z = front", "bits: pk.int32 = 0")
    writer.line(f"corner_y = pk.int32(corner1 + tile1 * {warp.height} + {warp.halo[1].start})")
    writer.line(f"corner_x = corner2 + tile2 * {warp.width} + {warp.halo[2].start}")


def _wrap_around(writer: _WarpWriter) -> None:
    warp = writer.warp
    for axis in warp.periodic:
        for place in range((0, warp.rows, warp.columns)[axis]):
            writer.line(f"wrapped{axis}_{place} = ({writer.coordinate(axis, place, 'tile')}) % period{axis}")
    if 0 in warp.periodic:
        writer.line("turn = front % period0")
        with writer.block("def behind(plane, lag, period)"):
            writer.line("earlier = plane - pk.int32(lag)")
            with writer.block("while earlier < 0"):
                writer.line("earlier += period")
            writer.line("return earlier")


def _turn(writer: _WarpWriter) -> None:
    pipeline, top = writer.pipeline, -writer.warp.halo[1].start
    for load in pipeline.loads:
        rows, as_bool = sorted(writer.needed.get(load.version, ())), " != 0" * (pipeline.dtypes[load.version] == BOOL)
        name = f"source{load.field}"
        for variable, test, index in writer.cells_in_memory(name, load, rows, "memory"):
            with writer.block(f"if {test}"):
                writer.line(f"{variable} = {name}[{index}]{as_bool}")
                if 0 in writer.warp.axes:
                    writer.line(
                        f"pk.prefetch({name}, {index} + min({_PREFETCHED}, {name}_stop0 - 1 - z) * {name}_stride0)"
                    )
    for update in pipeline.updates:
        _update(writer, update)
    for store in pipeline.stores:
        name, rows = f"target{store.field}", list(range(top, top + writer.warp.height))
        wanted = f" and {name}_wanted" * writer.quiet
        with writer.block(f"if first <= front - {pipeline.lags[store.version]} < last{wanted}"):
            for variable, test, index in writer.cells_in_memory(name, store, rows, "tile"):
                with writer.block(f"if {test}"):
                    writer.line(f"{name}[{index}] = {variable}")


def _update(writer: _WarpWriter, update: Update) -> None:
    warp, box = writer.warp, f"box{update.box}"
    rows = sorted({row for version in update.outputs for row in writer.needed.get(version, ())})
    for version, old in zip(update.outputs, update.olds):
        for row, column in product(writer.needed.get(version, ()), range(warp.columns)):
            if old is not None:
                writer.line(f"v{version}_0_{row}_{column} = {writer.value(update, Use(old, (0, 0, 0)), row, column)}")
    if update.selects:
        writer.line(f"z = {writer.coordinate(0, writer.pipeline.lags[update.outputs[0]], 'grid')}")
    if update.sweep or not update.selects or not rows:
        return _compute(writer, update, rows)
    # All lanes must agree on whether they meet an edge or a source, since they shuffle.
    start, stop = bound_names(box, 2)
    tests = ["{} <= z < {}".format(*bound_names(box, 0)), f"{box}_bits1 != 0"]
    tests.append("True" if 2 in warp.periodic else f"{start} - {warp.lanes * warp.columns} < corner_x < {stop}")
    with writer.block(f"if {' and '.join(tests[axis] for axis in warp.axes)}"):
        before = set(writer.shuffled)
        _compute(writer, update, rows)
        writer.shuffled = before


def _compute(writer: _WarpWriter, update: Update, rows: list[int]) -> None:
    results = [f"new_{writer.letter}{version}" for version in update.outputs]
    for row in rows:
        if update.selects:
            writer.line(f"bits = {writer.columns_within(f'box{update.box}', row)}")
        for column in range(writer.warp.columns):
            arguments = [*(writer.value(update, use, row, column) for use in update.inputs), *update.constants]
            writer.line(f"{', '.join(results)} = {writer.functions[update.body]}({', '.join(arguments)})")
            for version, old, result in zip(update.outputs, update.olds, results):
                variable = f"{writer.letter}{version}_0_{row}_{column}"
                if row in writer.needed.get(version, ()):
                    choice = "" if old is None else f" if bits & {1 << column} != 0 else {variable}"
                    writer.line(f"{variable} = {result}{choice}")
