"""The workunit of a temporal block on a GPU. A warp walks down the first axis, with all that it needs in registers.

Each lane has some `rows` along the middle axis, and some `columns` along the last, which lie a warp's width apart.
A value is named `v{version}_{age}_{row}_{column}`, where the age counts the turns since it was made.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..body import Body, Shape
from ..operations import BOOL, DType
from .writer import Loops, Writer, stored_name, type_name

Box = tuple[range, ...]
_NUMBERS = ("item", "tiles1", "tiles2", "corner0", "corner1", "corner2", "length", "end")


class Use(NamedTuple):
    version: int
    shift: Shape


class Transfer(NamedTuple):
    """A version comes from memory or goes there. Only an array with contiguous `long_rows` may have a hole."""

    version: int
    long_rows: bool


class Update(NamedTuple):
    """A body, with one of `inputs` for each load. Outside its `box`, each of its `outputs` equals that in `olds`."""

    body: Body
    inputs: tuple[Use, ...]
    outputs: tuple[int, ...]
    olds: tuple[int | None, ...]
    box: int
    sweep: bool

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
    def __init__(self, pipeline: Pipeline, warp: Warp) -> None:
        super().__init__(Body(()), Loops(0, 0, 0, ()))
        self.pipeline, self.warp = pipeline, warp
        self.parameters = [[f"{name}: pk.int64" for name in _NUMBERS]]
        self.parameters += [["patched: pk.bool"]]
        self.parameters += [[f"period{axis}: pk.int{64 if axis == 2 else 32}" for axis in warp.periodic]]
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
        if axis not in self.warp.periodic or kind == "tile":
            return plain
        wrapped = f"behind(turn, {place}, period0)" if axis == 0 else f"wrapped{axis}_{place}"
        return f"({plain} if patched else {wrapped})" if kind == "memory" else wrapped

    def declare_area(self, area: str, kind: str) -> None:
        """A box, as parameters. Which rows and columns lie within is the same in every plane, and is kept as bits."""
        warp = self.warp
        for axis in warp.axes:
            start, stop = bound_names(area, axis)
            self.parameters.append([f"{name}: pk.int{64 if axis == 2 else 32}" for name in (start, stop)])
            if axis:
                self.line(f"{area}_bits{axis}: pk.int32 = 0")
            for place in range((0, warp.rows, warp.columns)[axis]):
                within = f"{start} <= {self.coordinate(axis, place, kind)} < {stop}"
                if kind == "tile" and axis == 2:
                    left = -warp.halo[2].start - place * warp.lanes
                    within += f" and {left} <= lane < {left + warp.width}"
                self.line(f"{area}_bits{axis} |= pk.int32({within}) << {place}")

    def declare_memory(self, name: str, transfer: Transfer, kind: str) -> None:
        strides = [f"{name}_stride{axis}: pk.int64" for axis in self.warp.axes if axis < 2 or not transfer.long_rows]
        self.parameters.append([f"{name}: pk.Span[{stored_name(self.pipeline.dtypes[transfer.version])}]", *strides])
        for area in [name, f"{name}_hole"][: 1 + transfer.long_rows]:
            self.declare_area(area, kind)

    def columns_within(self, area: str, row: int) -> str:
        """As bits, in the plane `z`."""
        tests = ["{} <= z < {}".format(*bound_names(area, 0)), f"{area}_bits1 & {1 << row} != 0"]
        used = [tests[axis] for axis in self.warp.axes if axis < 2]
        return f"({area}_bits2 if {' and '.join(used)} else 0)" if used else f"{area}_bits2"

    def cells_in_memory(self, name: str, transfer: Transfer, rows: list[int], kind: str) -> Iterator[tuple[str, ...]]:
        """The variable of each cell, the test whether it lies in the array, and its element there."""
        self.line(f"z = {self.coordinate(0, self.pipeline.lags[transfer.version], kind)}")
        for row in rows:
            hole = f" & ~{self.columns_within(f'{name}_hole', row)}" if transfer.long_rows else ""
            self.line(f"bits = {self.columns_within(name, row)}{hole}")
            for column in range(self.warp.columns):
                places = ("z", self.coordinate(1, row, kind), self.coordinate(2, column, kind))
                strides = [f" * {name}_stride{axis}" * (axis < 2 or not transfer.long_rows) for axis in range(3)]
                index = " + ".join(f"({places[axis]}){strides[axis]}" for axis in self.warp.axes)
                yield f"v{transfer.version}_0_{row}_{column}", f"bits & {1 << column} != 0", f"{name}[{index}]"

    def value(self, update: Update, use: Use, row: int, column: int) -> str:
        """Beyond the warp's cells any value will do, since no result depends on it."""
        warp, (_, down, across) = self.warp, use.shift
        if not 0 <= row + down < warp.rows:
            return f"{type_name(self.pipeline.dtypes[use.version])}(0)"
        line = f"v{use.version}_{self.pipeline.age(update, use)}_{row + down}"
        columns, lanes = divmod(across, warp.lanes)
        first, second = (f"{line}_{min(max(column + columns + k, 0), warp.columns - 1)}" for k in (0, 1))
        if not lanes:
            return first
        if (name := f"{first}_{second}_{lanes}") not in self.shuffled:
            self.shuffled.add(name)
            self.line(f"{name} = pk.shuffle({second} if lane < {lanes} else {first}, lane + {lanes})")
        return name


def emit(pipeline: Pipeline, warp: Warp) -> str:
    writer = _WarpWriter(pipeline, warp)
    bodies = {body: f"body{k}" for k, body in enumerate(dict.fromkeys(update.body for update in pipeline.updates))}
    for body, name in bodies.items():
        _define(writer, body, name)
    _find_tile(writer)
    for number, load in enumerate(pipeline.loads):
        writer.declare_memory(f"source{number}", load, "memory")
    for number, store in enumerate(pipeline.stores):
        writer.declare_memory(f"target{number}", store, "tile")
    for box in dict.fromkeys(update.box for update in pipeline.updates if set(update.olds) != {None}):
        writer.declare_area(f"box{box}", "grid")
    cells = [
        (version, age, f"{row}_{column}")
        for version, ages in writer.needed.items()
        for row, oldest in ages.items()
        for column in range(warp.columns)
        for age in range(oldest, -1, -1)
    ]
    writer.line(*(f"v{k}_{age}_{cell}: {type_name(pipeline.dtypes[k])}" for k, age, cell in cells))
    longest = max(pipeline.lags[store.version] for store in pipeline.stores)
    with writer.block(f"while front < last + {longest}"):
        _turn(writer, bodies)
        writer.line(*(f"v{k}_{age}_{cell} = v{k}_{age - 1}_{cell}" for k, age, cell in cells if age), "front += 1")
        if 0 in warp.periodic:
            writer.line("turn = turn + 1 if turn + 1 < period0 else 0")
    return writer.workunit("blocked_warps", writer.parameters)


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
    writer.line("first = pk.int32(corner0 + tile0 * length)", "last = pk.int32(min(first + length, end))")
    writer.line(f"front = first + {warp.halo[0].start}", "z = front", "bits: pk.int32 = 0")
    writer.line(f"corner_y = pk.int32(corner1 + tile1 * {warp.height} + {warp.halo[1].start})")
    writer.line(f"corner_x = corner2 + tile2 * {warp.width} + {warp.halo[2].start}")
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


def _turn(writer: _WarpWriter, bodies: dict[Body, str]) -> None:
    pipeline, top = writer.pipeline, -writer.warp.halo[1].start
    for number, load in enumerate(pipeline.loads):
        rows, as_bool = sorted(writer.needed.get(load.version, ())), " != 0" * (pipeline.dtypes[load.version] == BOOL)
        for variable, test, element in writer.cells_in_memory(f"source{number}", load, rows, "memory"):
            with writer.block(f"if {test}"):
                writer.line(f"{variable} = {element}{as_bool}")
    for number, update in enumerate(pipeline.updates):
        constants = [f"constant{number}_{k}" for k in range(len(update.body.constants))]
        writer.parameters.append([f"{c}: {type_name(dtype)}" for c, dtype in zip(constants, update.body.constants)])
        _update(writer, update, bodies[update.body], constants)
    for number, store in enumerate(pipeline.stores):
        with writer.block(f"if first <= front - {pipeline.lags[store.version]} < last"):
            rows = list(range(top, top + writer.warp.height))
            for variable, test, element in writer.cells_in_memory(f"target{number}", store, rows, "tile"):
                with writer.block(f"if {test}"):
                    writer.line(f"{element} = {variable}")


def _update(writer: _WarpWriter, update: Update, function: str, constants: list[str]) -> None:
    warp, box = writer.warp, f"box{update.box}"
    rows = sorted({row for version in update.outputs for row in writer.needed.get(version, ())})
    kept = {version: old for version, old in zip(update.outputs, update.olds) if old is not None}
    for version, old in kept.items():
        for row in writer.needed.get(version, ()):
            for column in range(warp.columns):
                writer.line(f"v{version}_0_{row}_{column} = {writer.value(update, Use(old, (0, 0, 0)), row, column)}")
    if kept:
        writer.line(f"z = {writer.coordinate(0, writer.pipeline.lags[update.outputs[0]], 'grid')}")
    if update.sweep or not kept or not rows:
        return _compute(writer, update, function, constants, rows)
    # Most warps never meet an edge or a source. All lanes must agree on that, since they shuffle.
    start, stop = bound_names(box, 2)
    tests = ["{} <= z < {}".format(*bound_names(box, 0)), f"{box}_bits1 != 0"]
    tests.append("True" if 2 in warp.periodic else f"{start} - {warp.lanes * warp.columns} < corner_x < {stop}")
    with writer.block(f"if {' and '.join(tests[axis] for axis in warp.axes)}"):
        before = set(writer.shuffled)
        _compute(writer, update, function, constants, rows)
        writer.shuffled = before


def _compute(writer: _WarpWriter, update: Update, function: str, constants: list[str], rows: list[int]) -> None:
    results = [f"new{version}" for version in update.outputs]
    for row in rows:
        if set(update.olds) != {None}:
            writer.line(f"bits = {writer.columns_within(f'box{update.box}', row)}")
        for column in range(writer.warp.columns):
            arguments = [*(writer.value(update, use, row, column) for use in update.inputs), *constants]
            writer.line(f"{', '.join(results)} = {function}({', '.join(arguments)})")
            for version, old, result in zip(update.outputs, update.olds, results):
                variable = f"v{version}_0_{row}_{column}"
                if row in writer.needed.get(version, ()):
                    choice = "" if old is None else f" if bits & {1 << column} != 0 else {variable}"
                    writer.line(f"{variable} = {result}{choice}")
