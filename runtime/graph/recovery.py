"""After a failed compile or allocation, what has not run is pending again, so that no array is lost."""

from typing import Any

from ..nodes import DEFINE, REDUCE, Op, Read, Slot
from ..plan.schedule import Schedule
from ..plan.steps import Frame
from .bases import Base
from .trie import Node
from .window import window


def keep_unfinished(
    end: Node, schedule: Schedule | None, frame: Frame, bases: list[Any], slots: list[Slot], origins: list[str]
) -> None:
    """`bases` are the live ones of the window that led to `end`, by slot."""
    ops, nodes = end.ops(), end.path(0)
    numbers = _still_needed(ops, schedule, frame, bases, slots)
    shapes = {slot: frame.views[view].base_shape for op in ops for slot, view in _views_of(op)}
    redefined = {slot for number in numbers for slot in ops[number].results()}
    revived = [base or Base(shapes.get(slot, ()), slots[slot].dtype) for slot, base in enumerate(bases)]
    for slot, base in enumerate(revived):
        if slot not in redefined:
            base.layout, base.buffer = frame.layouts[slot], frame.buffers[slot]
        if bases[slot] is None and slot != slots[slot].family < len(bases):
            base.family = revived[slots[slot].family]
    window.clear()
    window.add_again([nodes[number] for number in numbers], revived, frame.views, frame.constants)
    window.origins += [origins[number] for number in numbers if origins]


def _still_needed(
    ops: list[Op], schedule: Schedule | None, frame: Frame, bases: list[Any], slots: list[Slot]
) -> list[int]:
    finished = {number for step in frame.steps[: frame.done] for number in step.ops}
    if schedule is not None and schedule.recipe is not None and frame.spared is not None:
        finished -= {number for number, op in enumerate(ops) if op.slot == schedule.recipe.slot}
    wanted = {slot for slot, base in enumerate(bases) if base is not None}
    # The scalar that the failed call was to return is of no use to anybody.
    wanted -= {op.slot for op in ops if op.kind == REDUCE and len(op.detail) == len(frame.views[op.view].shape)}
    numbers = []
    for number, op in reversed(list(enumerate(ops))):
        seen = not wanted.isdisjoint((op.slot, *op.results())) or slots[op.slot].family != op.slot
        stored = op.kind == DEFINE and frame.buffers[op.slot] is not None and number in finished
        if seen and not stored and (number not in finished or op.kind == DEFINE):
            wanted.update([op.slot, *dict(op.reads())])
            numbers.append(number)
    return numbers[::-1]


def _views_of(op: Op) -> list[Read]:
    return [Read(op.slot, op.view), *[operand for operand in op.operands if type(operand) is Read]]
