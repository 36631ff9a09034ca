"""A block: consecutive stages of a chain, under its own numbering, so that equal blocks share one binding."""

from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ....comms.geometry.boxes import contains, hull, moved, spread, without
from ....comms.geometry.layouts import Box
from ....comms.geometry.views import Shape
from ....kernels.body import Body
from ....kernels.operations import DType
from ...nodes import Read
from ..formulas import Formula, Numbering, formula_of
from .grid import NO_SHIFT, Field, Grid, Stage, Tap

HERE: Box = (range(1),) * 3  # the box of shifts that holds only no shift


class Code(NamedTuple):
    """What this rank needs of a stage: a body, with a tap for each of its arrays, and the place of its constants."""

    body: Body
    taps: tuple[Tap, ...]
    constants: int

    def loads(self) -> list[Tap]:
        return [self.taps[array] for array in self.body.loads()]

    def stores(self) -> list[Tap]:
        return [self.taps[array] for array, _ in self.body.stores]


class Pass(NamedTuple):
    """A stage. `reads` and `writes` are all that were recorded, whether their results are alive or not."""

    box: Box
    sweep: bool
    reads: tuple[Tap, ...]
    writes: tuple[Tap, ...]
    work: int  # for each point, in loads and simple operations
    code: Code
    may_spin: bool  # some operator that was recorded


class Block(NamedTuple):
    """The fields that it `defines` have no values before it. Of its `results`, these boxes must reach memory."""

    fields: tuple[Field, ...]
    periods: Shape
    stages: tuple[Pass, ...]
    defines: frozenset[int]
    results: tuple[tuple[int, tuple[Box, ...]], ...]


class Names(NamedTuple):
    """The window's slot and constant for each of a block's own.

    The fields of a slot whose views may move count their `first` element from that of the view in `anchors`.
    """

    slots: list[int]
    constants: list[int]
    anchors: dict[int, int]


class _Lowered(NamedTuple):
    """A stage's part in any block that stores the same results of it, with the grid's numbers for the fields."""

    body: Body
    taps: list[Tap]
    constants: list[int]
    work: int


class Builder:
    """Makes the blocks of one grid. The views of the `moving` slots may lie elsewhere in a later window."""

    def __init__(self, grid: Grid, dtypes: Sequence[DType], moving: Container[int]) -> None:
        self._grid, self._dtypes, self._moving = grid, dtypes, moving
        # The search builds each stage into several blocks. A stage goes by the identity of its operations.
        self._formulas: dict[int, tuple[Formula, Numbering]] = {}
        self._lowered: dict[tuple[int, frozenset[int]], _Lowered] = {}

    def block(self, stages: Sequence[Stage], kept: set[int], doomed: dict[int, Box]) -> tuple[Block, Names]:
        """It stores the slots that it defines if they are `kept`, and leaves out the `doomed` box of a field."""
        taps = dict.fromkeys([tap for stage in stages for tap in (*stage.reads.values(), *stage.writes.values())])
        numbers = {field: own for own, field in enumerate(dict.fromkeys([tap.field for tap in taps]))}
        renamed = {tap: Tap(numbers[tap.field], tap.shift) for tap in taps}
        names, stored = Names([], [], {}), kept | _carried(stages)
        passes = tuple([self._pass(stage, stored, renamed, names.constants) for stage in stages])
        defined = {slot for stage in stages for slot in stage.defined}
        results = []
        for field, box in written_by(stages).items():
            slot = self._grid.fields[field].slot
            if slot in kept or slot not in defined:
                results.append((numbers[field], tuple(without(box, doomed.get(field)))))
        defines = frozenset([own for field, own in numbers.items() if self._grid.fields[field].slot in defined])
        return Block(self._fields(list(numbers), names), self._grid.periods, passes, defines, tuple(results)), names

    def _fields(self, numbers: list[int], names: Names) -> tuple[Field, ...]:
        slots, origins, fields = dict[int, int](), dict[int, Shape](), []
        for number in numbers:
            field = self._grid.fields[number]
            own, first = slots.setdefault(field.slot, len(slots)), field.first
            if field.slot in self._moving:
                names.anchors.setdefault(own, self._grid.seen_through[number])
                first = tuple([index - origin for index, origin in zip(first, origins.setdefault(own, first))])
            fields.append(field._replace(slot=own, first=first))
        names.slots.extend(slots)
        return tuple(fields)

    def _pass(self, stage: Stage, stored: set[int], renamed: dict[Tap, Tap], constants: list[int]) -> Pass:
        key = id(stage.ops), frozenset(stage.defined & stored)
        if key not in self._lowered:
            self._lowered[key] = self._lower(stage, key[1])
        lowered, rename = self._lowered[key], renamed.__getitem__
        code = Code(lowered.body, tuple(map(rename, lowered.taps)), len(constants))
        constants += lowered.constants
        reads, writes = tuple(map(rename, stage.reads.values())), tuple(map(rename, stage.writes.values()))
        may_spin = any([op.operator.may_spin() for op in stage.ops if op.operator.functions])
        return Pass(stage.box, stage.sweep, reads, writes, lowered.work, code, may_spin)

    def _lower(self, stage: Stage, stored: frozenset[int]) -> _Lowered:
        if id(stage.ops) not in self._formulas:
            self._formulas[id(stage.ops)] = formula_of(stage.ops, self._dtypes)
        formula, (slots, views, constants) = self._formulas[id(stage.ops)]
        signature = formula.flow.signature(frozenset([own for own, slot in enumerate(slots) if slot in stored]), ())
        taps = stage.reads | stage.writes
        arrays = [taps[Read(slots[a.slot], views[a.view])] for a in signature.arrays if type(a) is Read]
        return _Lowered(signature.body, arrays, [constants[k] for k in signature.constants], work_of(formula))


def work_of(formula: Formula) -> int:
    """For each point, in loads and simple operations."""
    return formula.passes - sum([op.operator.name == "copy" for op in formula.ops])


def _carried(stages: Sequence[Stage]) -> set[int]:
    """The slots that some stage uses without having defined them."""
    return {slot for stage in stages for slot, _ in (*stage.reads, *stage.writes) if slot not in stage.defined}


def _taps(stage: Stage | Pass) -> tuple[Iterable[Tap], Iterable[Tap]]:
    if isinstance(stage, Pass):
        return stage.reads, stage.writes
    return stage.reads.values(), stage.writes.values()


def written_by(stages: Sequence[Stage | Pass]) -> dict[int, Box]:
    """For each field that changes, a box around all that does."""
    boxes: dict[int, Box] = {}
    for (field, shift), box in dict.fromkeys([(tap, stage.box) for stage in stages for tap in _taps(stage)[1]]):
        box = moved(box, shift) if any(shift) else box
        boxes[field] = _joined(boxes[field], box) if field in boxes else box
    return boxes


def _joined(first: Box, second: Box) -> Box:
    """The hull of two. Mostly one of them is that already."""
    return first if first == second or contains(first, second) else hull([first, second])


def overwritten_by(stages: Sequence[Stage | Pass]) -> dict[int, Box]:
    """The parts of fields whose old values these stages replace unread."""
    seen, boxes = set[int](), {}
    for stage in stages:
        reads, writes = _taps(stage)
        seen.update([field for field, _ in reads])
        for field, shift in writes:
            if field not in seen:
                seen.add(field)
                boxes[field] = moved(stage.box, shift)
    return boxes


class Reach(NamedTuple):
    """The shifts from a point of a block's results to all on which it depends: in each field, and in each stage."""

    fields: dict[int, Box]
    stages: list[Box]


@lru_cache(maxsize=1024)
def _stencils(taps: tuple[Tap, ...]) -> list[tuple[int, Box]]:
    """For each field, a box around the shifts of its taps."""
    fields = dict.fromkeys([field for field, _ in taps])
    return [(field, hull([moved(HERE, shift) for own, shift in taps if own == field])) for field in fields]


def reach_of(stages: Sequence[Pass]) -> Reach:
    needs = {field: HERE for stage in stages for field, _ in stage.writes}
    computed = []
    for stage in reversed(stages):
        shifts = HERE
        for field, shift in stage.writes:
            shifts = _joined(moved(needs[field], tuple([-by for by in shift])) if any(shift) else needs[field], shifts)
        computed.append(shifts)
        for field, stencil in _stencils(stage.reads):
            needs[field] = _joined(shifts if stencil == HERE else spread(shifts, stencil), needs.get(field, HERE))
    return Reach(needs, computed[::-1])


class Move(NamedTuple):
    """A step of a tile: it runs the `stage` of this number, or else copies the one field of its taps in or out."""

    reads: list[Tap]
    writes: list[Tap]
    stage: int | None = None


def moves_of(block: Block) -> list[Move]:
    """A field comes in just before its first use, and goes out right after its last change."""
    results = {field for field, boxes in block.results if boxes}
    stores = [stage.code.stores() for stage in block.stages]
    leaving: dict[int, list[int]] = {}
    for field, number in {f: k for k, writes in enumerate(stores) for f, _ in writes if f in results}.items():
        leaving.setdefault(number, []).append(field)
    present, moves = set(block.defines), []
    for number, (stage, writes) in enumerate(zip(block.stages, stores)):
        reads = stage.code.loads()
        for field, _ in (*reads, *writes):
            if field not in present:
                present.add(field)
                moves.append(Move([], [Tap(field, NO_SHIFT)]))
        if writes:
            moves.append(Move(reads, writes, number))
        for field in leaving.get(number, ()):
            moves.append(Move([Tap(field, NO_SHIFT)], []))
    return moves
