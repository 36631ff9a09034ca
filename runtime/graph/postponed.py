"""The operand of the last reduction, which the flush has not stored, since it usually dies as that call returns."""

from typing import Any
from weakref import ref

from ..context import context
from ..plan.schedule import Schedule
from ..plan.steps import Frame
from .window import window


class _Result:
    """It holds the memories of its inputs against writes, and lets go of their buffers as soon as its base dies."""

    def __init__(self, schedule: Schedule, frame: Frame, bases: list[Any], heads: list[Any]) -> None:
        assert schedule.recipe is not None
        recipe = self._recipe = schedule.recipe
        self._schedule, self._frame = schedule, frame
        self._base: Any = ref(bases[recipe.slot], self._drop)
        frame.buffers = [buffer if slot in recipe.inputs else None for slot, buffer in enumerate(frame.buffers)]
        self._heads = [ref(head) for head in heads]

    def _drop(self, _: object) -> None:
        self._frame.buffers = []

    def compute(self) -> list[Any]:
        """Returns the heads that it held."""
        base, frame, slot = self._base(), self._frame, self._recipe.slot
        if base is not None:
            frame.way, frame.shared_layout, frame.steps = frame.spared, base.layout, ()
            for op in self._recipe.ops:
                frame.layouts[op.slot] = None
            self._schedule.later().run(context(), frame)
            base.buffer = frame.buffers[slot]
        self._base = None  # its callback holds this object
        return [head for reference in self._heads if (head := reference()) is not None]


_waiting: list[_Result] = []


def leave(schedule: Schedule, frame: Frame, bases: list[Any], heads: list[Any]) -> list[tuple[Any, bool]]:
    """`heads` has that of each slot's memory, also where the base itself was an alias that has died.

    Returns those that the caller must hold, and whether each will be written.
    """
    assert schedule.recipe is not None
    own = schedule.recipe.slot
    held = [(heads[slot], slot == own) for slot in (own, *schedule.recipe.inputs) if heads[slot] is not None]
    _waiting.append(_Result(schedule, frame, bases, [head for head, _ in held]))
    return held


def is_waiting() -> bool:
    return bool(_waiting)


def settle() -> None:
    """This needs no message, so one rank alone may do it."""
    if _waiting:
        heads = _waiting[0].compute()
        _waiting.clear()
        for head in heads:
            if head not in window.slots and head not in window.heads:
                head.release()
