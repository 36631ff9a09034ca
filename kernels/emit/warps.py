"""The workunit of a temporal block on a GPU. A tile walks down the first axis, with all that it needs in registers.

A value is named `v{version}_{age}_{row}_{column}`, where the age counts the turns since it was made. A lane gets the
columns beside its own by shuffle, and the rows beside its own from other warps, through shared memory.
Most tiles meet no edge and no source. They run a second, *quiet* pipeline, which tests nothing.
"""

from itertools import pairwise
from typing import NamedTuple

from ..body import Body
from ..operations import BOOL, DType
from .pipelines import Pipeline, Transfer, Update, Use, Warp
from .writer import Loops, Writer, stored_name, type_name

_NUMBERS = ("item", "tiles0", "tiles1", "tiles2", "corner0", "corner1", "corner2", "length", "lead", "rim", "end")
_PREFETCHED = 2  # planes ahead: so few warps fit beside their registers that they cannot hide the wait for memory
UNROLLED = 3  # quiet turns: values of the usual ages are then back in their registers, without having moved
_SHARED_BYTES = 40 << 10  # of the 48 KiB that any GPU gives a team


class _Cell(NamedTuple):
    """A value of a lane. The rows and columns beyond its own are those of its neighbours."""

    version: int
    age: int
    row: int
    column: int


class _Place(NamedTuple):
    """Where a cell lies in its plane. It is loaded or stored if the `test` holds."""

    variable: str
    test: str
    position: str


def bound_names(area: str, axis: int) -> tuple[str, str]:
    return f"{area}_start{axis}", f"{area}_stop{axis}"


class _WarpWriter(Writer):
    """Writes the two pipelines in turn."""

    def __init__(self, warp: Warp, dtypes: set[DType]) -> None:
        super().__init__(Body(()), Loops(0, 0, 0, ()))
        self.warp = warp
        self.functions: dict[Body, str] = {}
        self.shared: dict[DType, int] = {}  # the length of the shared list for each
        self._most_passed = max(_SHARED_BYTES // (2 * warp.threads * sum([dtype.itemsize for dtype in dtypes], 1)), 1)

    def begin(self, pipeline: Pipeline, quiet: bool) -> None:
        self.pipeline, self.quiet, self.letter = pipeline, quiet, "vq"[quiet]
        self.needed = {store.version: 0 for store in pipeline.stores}  # the oldest age at which each version is used
        self.updates: list[Update] = []  # on which a store depends
        for update in reversed(pipeline.updates):
            if not self.needed.keys().isdisjoint(update.outputs):
                self.updates.insert(0, update)
                for use in update.uses():
                    self.needed[use.version] = max(self.needed.get(use.version, 0), pipeline.age(update, use))
        self.at_hand: set[_Cell] = set()  # what this turn has got from other lanes and warps

    def name(self, cell: _Cell) -> str:
        return self.letter + "_".join(map(str, cell)).replace("-", "m")

    def coordinate(self, axis: int, place: int, kind: str) -> str:
        """Of a row, of a column, or of the plane at a lag: on the `grid`, in `memory`, or else in the tile."""
        plain = (f"front - {place}", f"corner_y + first_row + {place}", f"corner_x + first_column + {place}")[axis]
        if axis not in self.warp.periodic or kind == "tile" or self.quiet:
            return plain
        wrapped = f"behind(turn, {place}, period0)" if axis == 0 else f"wrapped{axis}_{place}"
        return f"({plain} if patched else {wrapped})" if kind == "memory" else wrapped

    def owns(self, axis: int, place: int) -> str:
        """Whether this lane stores the results in one of its rows or columns."""
        first, count = ("first_row", self.warp.height) if axis == 1 else ("first_column", self.warp.width)
        start = -self.warp.halo[axis].start - place
        return f"{start} <= {first} < {start + count}"

    def find_cells(self, area: str, kind: str) -> None:
        """Which cells lie within a box is the same in each of its planes, and is kept as a bit for each."""
        warp = self.warp
        self.line(f"{area}_bits: pk.int32 = 1")
        for axis, places, spacing in (1, warp.rows, warp.columns), (2, warp.columns, 1):
            if axis in warp.axes:
                start, stop = bound_names(area, axis)
                self.line("bits = 0")
                for place in range(places):
                    own = f" and {self.owns(axis, place)}" * (kind == "tile")
                    within = f"{start} <= {self.coordinate(axis, place, kind)} < {stop}{own}"
                    self.line(f"bits |= pk.int32({within}) << {place * spacing}")
                self.line(f"{area}_bits *= bits")

    def cells_within(self, area: str) -> str:
        """As bits, in the plane `z`."""
        start, stop = bound_names(area, 0)
        return f"({area}_bits if {start} <= z < {stop} else 0)" if 0 in self.warp.axes else f"{area}_bits"

    def has_bit(self, row: int, column: int) -> str:
        return f"bits & {1 << row * self.warp.columns + column} != 0"

    def places_in_memory(self, name: str, transfer: Transfer, kind: str) -> list[_Place]:
        """Also points `{name}_plane` at this lane's first cell, or at 0 along an axis that may wrap around."""
        warp, wrapping = self.warp, () if self.quiet or kind == "tile" else self.warp.periodic

        def offset(indices: dict[int, str]) -> str:
            strides = {axis: f" * {name}_stride{axis}" * (axis < 2 or not transfer.long_rows) for axis in warp.axes}
            return " + ".join(f"pk.int64({indices[axis]}){strides[axis]}" for axis in strides if axis in indices) or "0"

        self.line(f"z = {self.coordinate(0, self.pipeline.lags[transfer.version], kind)}")
        if not self.quiet:
            hole = f" & ~{self.cells_within(f'{name}_hole')}" if transfer.long_rows else ""
            self.line(f"bits = {self.cells_within(name)}{hole}")
        first = {0: "z"} | {axis: self.coordinate(axis, 0, "tile") for axis in (1, 2) if axis not in wrapping}
        self.line(f"{name}_plane = pk.advanced({name}, {offset(first)})")
        places = []
        for row, column in warp.places():
            steps = {1: row, 2: column}.items()
            rest = {axis: self.coordinate(axis, step, kind) if axis in wrapping else str(step) for axis, step in steps}
            owned = f"{self.owns(1, row)} and {self.owns(2, column)}" if kind == "tile" else "True"
            test = owned if self.quiet else self.has_bit(row, column)
            places.append(_Place(self.name(_Cell(transfer.version, 0, row, column)), test, offset(rest)))
        return places

    def cell(self, update: Update, use: Use, row: int, column: int) -> _Cell:
        return _Cell(use.version, self.pipeline.age(update, use), row + use.shift[1], column + use.shift[2])

    def fetch_rows(self, update: Update) -> None:
        """Get what an update needs of other warps. All warps of the tile must come here."""
        warp = self.warp
        cells = [self.cell(update, use, *place) for use in update.inputs for place in warp.places()]
        foreign = {c._replace(column=c.column % warp.columns) for c in cells if not 0 <= c.row < warp.rows}
        wanted = sorted(foreign - self.at_hand)
        self.at_hand |= foreign
        for start in range(0, len(wanted), self._most_passed):
            self._pass_between_warps(wanted[start : start + self._most_passed])

    def _pass_between_warps(self, cells: list[_Cell]) -> None:
        """The two halves of shared memory take turns, so that one barrier does."""
        warp, stores, loads = self.warp, [], []
        for number, cell in enumerate(cells):
            dtype, (warps, row) = self.pipeline.dtypes[cell.version], divmod(cell.row, warp.rows)
            self.shared[dtype] = max(self.shared.get(dtype, 0), 2 * (number + 1) * warp.threads)
            memory, start = f"shared_{dtype.name}", f"{2 * number * warp.threads} + half"
            neighbour = f"(thread + {warps % warp.stacked * warp.lanes}) & {warp.threads - 1}"
            stores.append(f"{memory}[{start} + thread] = {self.name(cell._replace(row=row))}")
            loads.append(f"{self.name(cell)} = {memory}[{start} + ({neighbour})]")
        self.line(f"half ^= {warp.threads}", *stores, "pk.barrier()", *loads)

    def value(self, cell: _Cell) -> str:
        """Beyond the tile's cells any value will do, since no result depends on it."""
        lanes, column = divmod(cell.column, self.warp.columns)
        if lanes and cell not in self.at_hand:
            self.at_hand.add(cell)
            theirs = self.name(cell._replace(column=column))
            self.line(f"{self.name(cell)} = pk.shuffle({theirs}, lane + {lanes % self.warp.lanes})")
        return self.name(cell)


def emit(general: Pipeline, quiet: Pipeline, warp: Warp) -> str:
    writer = _WarpWriter(warp, set(general.dtypes))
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
    for dtype, length in writer.shared.items():
        writer.first_line(f"shared_{dtype.name}: list[{type_name(dtype)}] = pk.shared({length})")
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
    reach = max(quiet.longest + UNROLLED - 1, warp.halo[0].stop)
    cells = [(f"front - {quiet.longest}", f"last + {reach}"), ("corner_y", f"corner_y + {warp.cells[0]}")]
    cells.append(("corner_x", f"corner_x + {warp.cells[1]}"))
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
    pipeline, warp, ageing = writer.pipeline, writer.warp, []
    for version, oldest in writer.needed.items():
        for row, column in warp.places():
            names = [writer.name(_Cell(version, age, row, column)) for age in range(oldest, -1, -1)]
            writer.line(*(f"{name}: {type_name(pipeline.dtypes[version])}" for name in names))
            ageing += [f"{older} = {newer}" for older, newer in pairwise(names)]
    turns = UNROLLED if writer.quiet and 0 in warp.axes else 1
    with writer.nest([f"while front < last + {pipeline.longest}", f"for _ in pk.unrolled({turns})"]):
        for load in pipeline.loads:
            if load.version in writer.needed:
                _load(writer, load)
        for update in writer.updates:
            _update(writer, update)
        for store in pipeline.stores:
            _store(writer, store)
        writer.line(*ageing, "front += 1")
        if 0 in warp.periodic and not writer.quiet:
            writer.line("turn = turn + 1 if turn + 1 < period0 else 0")


def _define(writer: _WarpWriter, body: Body, name: str) -> None:
    writer.body = body
    parameters = [*(f"x{array}" for array in body.loads()), *(f"c{k}" for k in range(len(body.constants)))]
    with writer.block(f"def {name}({', '.join(parameters)})"):
        writer.run_steps()
        writer.line("return " + ", ".join(f"{type_name(body.dtype_of(f'x{k}'))}({v})" for k, v in body.stores))


def _find_tile(writer: _WarpWriter) -> None:
    warp = writer.warp
    writer.line(f"thread = pk.int32(item & {warp.threads - 1})", f"lane = thread & {warp.lanes - 1}")
    writer.line(f"first_row = (thread >> {warp.lanes.bit_length() - 1}) * {warp.rows}")
    writer.line(f"first_column = lane * {warp.columns}")
    # The shuffle tells the compiler that the lanes agree on all that follows from the tile, which halves the code.
    writer.line(f"tile = pk.shuffle(item >> {warp.threads.bit_length() - 1}, 0)")
    writer.unravel("tile", ["tile0", "tile1", "tile2"], ["", "tiles1", "tiles2"])
    # The first and the last walk are short, since they cannot be quiet.
    writer.line("first = pk.int32(min(corner0 + lead + (tile0 - 1) * length, end - rim) if tile0 > 0 else corner0)")
    writer.line("last = pk.int32(min(corner0 + lead + tile0 * length, end - rim) if tile0 + 1 < tiles0 else end)")
    writer.line(f"front = first + {warp.halo[0].start}", "z = front", "bits: pk.int32 = 0", "half: pk.int32 = 0")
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


def _load(writer: _WarpWriter, load: Transfer) -> None:
    name, dtype = f"source{load.field}", writer.pipeline.dtypes[load.version]
    places, as_bool = writer.places_in_memory(name, load, "memory"), " != 0" * (dtype == BOOL)
    for variable, test, position in places:
        writer.line(f"{variable} = {name}_plane[{position}]{as_bool} if {test} else {type_name(dtype)}(0)")
    if 0 in writer.warp.axes:
        ahead = f"min({_PREFETCHED}, {name}_stop0 - 1 - z) * {name}_stride0"
        writer.line(f"{name}_plane = pk.advanced({name}_plane, {ahead})")
        for _, test, position in places[:: writer.warp.columns]:
            with writer.block(f"if {test}"):
                writer.line(f"pk.prefetch({name}_plane, {position})")


def _store(writer: _WarpWriter, store: Transfer) -> None:
    name = f"target{store.field}"
    wanted = f" and {name}_wanted" * writer.quiet
    with writer.block(f"if first <= front - {writer.pipeline.lags[store.version]} < last{wanted}"):
        for variable, test, position in writer.places_in_memory(name, store, "tile"):
            with writer.block(f"if {test}"):
                writer.line(f"{name}_plane[{position}] = {variable}")


def _update(writer: _WarpWriter, update: Update) -> None:
    warp, box = writer.warp, f"box{update.box}"
    for version, old in zip(update.outputs, update.olds):
        if old is not None and version in writer.needed:
            for place in warp.places():
                former = writer.cell(update, Use(old, (0, 0, 0)), *place)
                writer.line(f"{writer.name(_Cell(version, 0, *place))} = {writer.name(former)}")
    if update.selects:
        writer.line(f"z = {writer.coordinate(0, writer.pipeline.lags[update.outputs[0]], 'grid')}")
    if update.sweep or not update.selects:
        return _compute(writer, update)
    # All threads of a tile must agree on whether they meet an edge or a source, since they pass values.
    tests = ["{} <= z < {}".format(*bound_names(box, 0))]
    for axis, corner, cells in zip((1, 2), ("corner_y", "corner_x"), warp.cells):
        start, stop = bound_names(box, axis)
        tests.append("True" if axis in warp.periodic else f"{start} - {cells} < {corner} < {stop}")
    with writer.block(f"if {' and '.join(tests[axis] for axis in warp.axes)}"):
        before = set(writer.at_hand)
        _compute(writer, update)
        writer.at_hand = before


def _compute(writer: _WarpWriter, update: Update) -> None:
    results = [f"new_{writer.letter}{version}" for version in update.outputs]
    writer.fetch_rows(update)
    if update.selects:
        writer.line(f"bits = {writer.cells_within(f'box{update.box}')}")
    for place in writer.warp.places():
        arguments = [*(writer.value(writer.cell(update, use, *place)) for use in update.inputs), *update.constants]
        writer.line(f"{', '.join(results)} = {writer.functions[update.body]}({', '.join(arguments)})")
        for version, old, result in zip(update.outputs, update.olds, results):
            if version in writer.needed:
                variable = writer.name(_Cell(version, 0, *place))
                choice = "" if old is None else f" if {writer.has_bit(*place)} else {variable}"
                writer.line(f"{variable} = {result}{choice}")
