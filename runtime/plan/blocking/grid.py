"""Lays arrays and operations on one grid, so that each access is a small shift of the point that makes it.

The grid has three axes: the one along which work streams, a middle one, and the one that is contiguous.
"""

from collections.abc import Container, Sequence
from math import prod
from typing import NamedTuple

from ....comms.geometry.boxes import contains, volume
from ....comms.geometry.layouts import Box
from ....comms.geometry.views import Shape, View, may_overlap
from ....kernels.operations import DType
from ...nodes import DEFINE, Op, Position, Read, Slot

AXES = range(3)
REACH = 8  # the longest shift
NOWHERE = -1
NO_SHIFT = (0, 0, 0)
_GRID_AXES = {1: (2,), 2: (0, 2), 3: (0, 1, 2)}


class Refusal(Exception):
    """Why some work cannot be blocked, in words for the profile."""


class Field(NamedTuple):
    """Elements of a base, with values on `box`, at whose first corner lies the element `first`.

    `axes` has the grid's axis for each of the base's. Along the grid's other axes, values repeat. A field that is
    not `whole` is either only read or only written.
    """

    slot: int
    dtype: DType
    shape: Shape
    axes: Shape
    first: Shape
    box: Box
    whole: bool = True


class Tap(NamedTuple):
    field: int
    shift: Shape


class Stage(NamedTuple):
    """Operations on the points of `box`. A `sweep` covers much of the grid; other stages are edges and points."""

    ops: list[Op]
    defined: set[int]  # slots
    box: Box
    sweep: bool
    reads: dict[Read, Tap]
    writes: dict[Read, Tap]


class Grid:
    """It takes its `domain` from the base of a first view. An axis gets a period once a shift wraps around it.

    The slots that are `apart` are never laid on it as a whole, so their views may move from one window to the next.
    """

    def __init__(self, views: Sequence[View], slots: Sequence[Slot], apart: Container[int], shape: Shape) -> None:
        if len(shape) not in _GRID_AXES:
            raise Refusal(f"the arrays have {len(shape)} axes")
        self._views, self._slots, self._shape, self._axes = views, slots, shape, _GRID_AXES[len(shape)]
        self.domain = self._box_at(NO_SHIFT, shape, self._axes)
        self.periods: Shape = NO_SHIFT
        self.fields: list[Field] = []
        self.seen_through: dict[int, int] = {}  # the view of each field that is only a part of its base
        self._apart = apart
        self._numbers: dict[Field, int] = {}
        self._whole: dict[int, int] = {}  # the field of each slot that lies on the grid as a whole
        self._origins: dict[Shape, Box] = {shape: self.domain}
        self._frozen: set[int] = set()  # families that are read in some other way, and so must not change
        self._written: dict[int, int] = {}  # the slot through which a family changes
        self._read: dict[int, set[int]] = {}
        self._records: dict[int, dict[int, View]] = {}  # of each family that is written off the grid

    def is_sweep(self, points: int) -> bool:
        return 4 * points > volume(self.domain)

    def stage(self, ops: list[Op]) -> Stage:
        """Of maps on one shape, which have no hazard but at the same point."""
        reads, writes = _accesses(ops)
        defined = {op.slot for op in ops if op.kind == DEFINE}
        shape = self._views[ops[0].points].shape
        targets = [write for write in writes if write.slot not in defined]
        if len({write.view for write in targets}) > 1:
            raise Refusal("it writes several components at once")
        along, corner = self._place(shape, reads, targets)
        box = self._box_at(corner, shape, along)
        stage, periods = Stage(ops, defined, box, self.is_sweep(volume(box)), {}, {}), list(self.periods)
        for read in reads:
            stage.reads[read] = self._read_tap(read, along, box, periods)
        for write in writes:
            if write.slot in defined:
                self._lay(write.slot, shape, along, box)
            stage.writes[write] = self._write_tap(write, along, box)
        for axis in [axis for axis in AXES if periods[axis] != self.periods[axis]]:
            if not all([contains(self.domain[axis : axis + 1], f.box[axis : axis + 1]) for f in self.fields]):
                raise Refusal("a shift wraps around arrays of different lengths")
        self.periods = tuple(periods)
        return stage

    @staticmethod
    def _box_at(corner: Sequence[int], shape: Shape, axes: Shape) -> Box:
        extents = dict(zip(axes, shape))
        return tuple([range(corner[axis], corner[axis] + extents.get(axis, 1)) for axis in AXES])

    def _number(self, field: Field) -> int:
        for span, domain, period in zip(field.box, self.domain, self.periods):
            if period and not contains((domain,), (span,)):
                raise Refusal("a shift wraps around arrays of different lengths")
        if field not in self._numbers:
            self._numbers[field] = len(self.fields)
            self.fields.append(field)
        return self._numbers[field]

    def _lay(self, slot: int, shape: Shape, axes: Shape, box: Box) -> None:
        if self._slots[slot].family in self._records:
            raise Refusal("a target is strided, or does not lie on the grid")
        self._whole[slot] = self._number(Field(slot, self._slots[slot].dtype, shape, axes, (0,) * len(shape), box))
        if self._is_like_grid(shape):
            self._origins.setdefault(shape, box)

    def _is_like_grid(self, shape: Shape) -> bool:
        return len(shape) == len(self._shape) and all([a <= 2 * b <= 4 * a for a, b in zip(shape, self._shape)])

    def _field(self, access: Read, box: Box | None = None) -> Field | None:
        """That of a whole base. One of a new shape is laid so that this access, from `box`, needs no shift."""
        view = self._views[access.view]
        new = access.slot not in self._whole and access.slot not in self._apart
        if new and self._is_like_grid(shape := view.base_shape) and not view.broadcasts:
            if shape in self._origins:
                self._lay(access.slot, shape, self._axes, self._origins[shape])
            elif box is not None:
                offsets = dict(zip(self._axes, view.offsets))
                corner = [box[axis].start - offsets.get(axis, 0) for axis in AXES]
                self._lay(access.slot, shape, self._axes, self._box_at(corner, shape, self._axes))
        return self.fields[self._whole[access.slot]] if access.slot in self._whole else None

    def _place(self, shape: Shape, reads: list[Read], writes: list[Read]) -> tuple[Shape, Shape]:
        """The grid's axis for each of the points' axes, and their first corner: at the target, or amid the reads."""
        for accesses in (writes[:1], reads):
            known = [(field, self._views[a.view]) for a in accesses if (field := self._field(a)) is not None]
            known = [(field, view) for field, view in known if not view.broadcasts and not view.tangled]
            if known:
                corners = zip(*[_corner(field, view) for field, view in known])
                field, view = known[0]
                along = tuple([field.axes[axis] if step else NOWHERE for axis, step in view.axes])
                walked = [axis for axis in along if axis != NOWHERE]
                if walked != sorted(walked):
                    raise Refusal("an array is transposed")
                return along, tuple([_middle(places) for places in corners])
        if shape in self._origins:  # a fill, or a product of profiles
            along = tuple([axis if extent > 1 else NOWHERE for axis, extent in zip(self._axes, shape)])
            return along, tuple([span.start for span in self._origins[shape]])
        raise Refusal("its arrays do not lie on the grid")

    def _shift(self, field: Field, view: View, along: Shape, box: Box) -> list[int] | None:
        for grid_axis, (axis, step) in zip(along, view.axes):
            if grid_axis != NOWHERE and (step != 1 or field.axes[axis] != grid_axis):
                return None
        return [place - span.start for place, span in zip(_corner(field, view), box)]

    def _read_tap(self, read: Read, along: Shape, box: Box, periods: list[int]) -> Tap:
        view, family = self._views[read.view], self._slots[read.slot].family
        if self._written.get(family, read.slot) != read.slot:
            raise Refusal("two of its arrays may share memory")
        self._read.setdefault(family, set()).add(read.slot)
        field = self._field(read, box)
        shift = None if field is None else self._shift(field, view, along, box)
        if shift is not None:
            turns = dict(zip(along, zip(view.shifts, view.shape)))
            for axis, period in enumerate(map(len, self.domain)):
                turn, extent = turns.get(axis, (0, 0))
                if turn and extent != period:
                    raise Refusal("a part of an array is rolled")
                if turn or abs(shift[axis]) > REACH:
                    shift[axis] = (shift[axis] - turn + period // 2) % period - period // 2
                    periods[axis] = period if abs(shift[axis]) <= REACH else periods[axis]
            if max(map(abs, shift)) <= REACH:
                return Tap(self._whole[read.slot], tuple(shift))
        if family in self._written:
            raise Refusal(f"an array that changes is read by more than a shift of {REACH}")
        self._frozen.add(family)
        return Tap(self._part(read, along, box), NO_SHIFT)

    def _part(self, access: Read, along: Shape, box: Box) -> int:
        """The field of just this view, such as a profile that is broadcast or a row that keeps a record."""
        view = self._views[access.view]
        if view.rolled or view.tangled or any([step not in (0, 1) for _, step in view.axes]):
            raise Refusal("an array is strided, reversed or rolled far")
        walkers = {axis: grid_axis for grid_axis, (axis, step) in zip(along, view.axes) if step}
        axes = tuple([walkers.get(axis, NOWHERE) for axis in range(len(view.base_shape))])
        dtype = self._slots[access.slot].dtype
        number = self._number(Field(access.slot, dtype, view.base_shape, axes, view.offsets, box, False))
        self.seen_through[number] = access.view
        return number

    def _write_tap(self, write: Read, along: Shape, box: Box) -> Tap:
        family, field, view = self._slots[write.slot].family, self._field(write, box), self._views[write.view]
        if family in self._frozen:
            raise Refusal(f"an array that changes is read by more than a shift of {REACH}")
        if self._written.setdefault(family, write.slot) != write.slot or self._read.get(family, set()) - {write.slot}:
            raise Refusal("two of its arrays may share memory")
        if field is None:
            number, records = self._part(write, along, box), self._records.setdefault(family, {})
            if any([may_overlap(view, other) for kept, other in records.items() if kept != number]):
                raise Refusal("its records overlap")
            records[number] = view
            return Tap(number, NO_SHIFT)
        shift = self._shift(field, view, along, box)
        if shift is None or max(map(abs, shift)) > REACH:
            raise Refusal("a target is strided, or does not lie on the grid")
        return Tap(self._whole[write.slot], tuple(shift))


def _accesses(ops: Sequence[Op]) -> tuple[list[Read], list[Read]]:
    """What the operations read before they have written it, and what they write."""
    reads: dict[Read, None] = {}
    writes: dict[Read, None] = {}
    for op in ops:
        if op.operator.takes or any([type(operand) is Position for operand in op.operands]):
            raise Refusal("it computes with indices")
        reads.update((read, None) for read in op.reads() if read not in writes)
        writes[Read(op.slot, op.view)] = None
    return list(reads), list(writes)


def _corner(field: Field, view: View) -> list[int]:
    """Where on the grid a view of a whole base begins, before it is rolled."""
    offsets = dict(zip(field.axes, view.offsets))
    return [span.start + offsets.get(axis, 0) for axis, span in enumerate(field.box)]


def _middle(places: Sequence[int]) -> int:
    return (min(places) + max(places)) // 2 if max(places) - min(places) <= 2 * REACH else places[0]


def grid_shape(seen: Sequence[View], points: int) -> Shape | None:
    """That of the largest base that work on so many points sweeps over, through these views."""
    shapes = {view.base_shape: None for view in seen if not view.broadcasts}
    return max([shape for shape in shapes if prod(shape) < 4 * points], key=prod, default=None)


def grid_for(ops: Sequence[Op], views: Sequence[View], slots: Sequence[Slot], apart: Container[int]) -> Grid:
    seen = [views[view] for op in ops for _, view in (*op.reads(), (op.slot, op.view))]
    shape = grid_shape(seen, views[ops[0].points].size)
    if shape is None:
        raise Refusal("it covers little of its arrays")
    return Grid(views, slots, apart, shape)
