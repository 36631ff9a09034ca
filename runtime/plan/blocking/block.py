"""A block: consecutive stages of a chain, under its own numbering, so that equal blocks share one binding."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from ....comms.geometry.boxes import hull, moved, without
from ....comms.geometry.layouts import Box
from ....comms.geometry.views import Shape
from ....kernels.body import Body
from ....kernels.operations import DType
from ...nodes import DEFINE, Read
from ..formulas import formula_of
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


class Builder:
    """Makes the blocks of one grid. The views of the `moving` slots may lie elsewhere in a later window."""

    def __init__(self, grid: Grid, dtypes: Sequence[DType], moving: Container[int]) -> None:
        self._grid, self._dtypes, self._moving = grid, dtypes, moving

    def block(self, stages: Sequence[Stage], kept: set[int], doomed: dict[int, Box]) -> tuple[Block, Names]:
        """It stores the slots that it defines if they are `kept`, and leaves out the `doomed` box of a field."""
        taps = [tap for stage in stages for tap in (*stage.reads.values(), *stage.writes.values())]
        numbers = {field: own for own, field in enumerate(dict.fromkeys([tap.field for tap in taps]))}
        names, stored = Names([], [], {}), kept | _carried(stages)
        passes = tuple([self._pass(stage, stored, numbers, names.constants) for stage in stages])
        defined = {op.slot for stage in stages for op in stage.ops if op.kind == DEFINE}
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

    def _pass(self, stage: Stage, stored: set[int], numbers: dict[int, int], constants: list[int]) -> Pass:
        formula, numbering = formula_of(stage.ops, self._dtypes)
        own = frozenset([number for number, slot in enumerate(numbering.slots) if slot in stored])
        signature = formula.flow.signature(own & formula.flow.defined, ())
        taps = {access: Tap(numbers[tap.field], tap.shift) for access, tap in (stage.reads | stage.writes).items()}
        arrays = [Read(numbering.slots[a.slot], numbering.views[a.view]) for a in signature.arrays if type(a) is Read]
        code = Code(signature.body, tuple([taps[array] for array in arrays]), len(constants))
        constants += [numbering.constants[position] for position in signature.constants]
        reads, writes = (tuple([taps[access] for access in part]) for part in (stage.reads, stage.writes))
        work = formula.passes - sum([op.operator.name == "copy" for op in stage.ops])
        return Pass(stage.box, stage.sweep, reads, writes, work, code)


def _carried(stages: Sequence[Stage]) -> set[int]:
    """The slots that some stage uses without having defined them."""
    carried: set[int] = set()
    for stage in stages:
        defined = {op.slot for op in stage.ops if op.kind == DEFINE}
        carried |= {slot for slot, _ in (*stage.reads, *stage.writes)} - defined
    return carried


def _taps(stage: Stage | Pass) -> tuple[Sequence[Tap], Sequence[Tap]]:
    if isinstance(stage, Pass):
        return stage.reads, stage.writes
    return list(stage.reads.values()), list(stage.writes.values())


def written_by(stages: Sequence[Stage | Pass]) -> dict[int, Box]:
    """For each field that changes, a box around all that does."""
    boxes: dict[int, set[Box]] = {}
    for stage in stages:
        for field, shift in _taps(stage)[1]:
            boxes.setdefault(field, set()).add(moved(stage.box, shift))
    return {field: hull(found) for field, found in boxes.items()}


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


def reach_of(stages: Sequence[Pass]) -> Reach:
    needs = {field: HERE for stage in stages for field, _ in stage.writes}
    computed = []
    for stage in reversed(stages):
        wanted = {moved(needs[field], tuple([-by for by in shift])) for field, shift in stage.writes}
        computed.append(hull([HERE, *wanted]))
        for field, shift in stage.reads:
            needs[field] = hull([needs.get(field, HERE), moved(computed[-1], shift)])
    return Reach(needs, computed[::-1])


class Move(NamedTuple):
    """A step of a tile: it runs the `stage` of this number, or else copies the one field of its taps in or out."""

    reads: list[Tap]
    writes: list[Tap]
    stage: int | None = None


def moves_of(block: Block) -> list[Move]:
    """A field comes in just before its first use, and goes out right after its last change."""
    results = {field for field, boxes in block.results if boxes}
    last = {f: k for k, stage in enumerate(block.stages) for f, _ in stage.code.stores() if f in results}
    present, moves = set(block.defines), []
    for number, stage in enumerate(block.stages):
        reads, writes = stage.code.loads(), stage.code.stores()
        for field, _ in (*reads, *writes):
            if field not in present:
                present.add(field)
                moves.append(Move([], [Tap(field, NO_SHIFT)]))
        if writes:
            moves.append(Move(reads, writes, number))
        moves += [Move([Tap(field, NO_SHIFT)], []) for field, stage_number in last.items() if stage_number == number]
    return moves
