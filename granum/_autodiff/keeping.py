"""Which values stay in memory. Whatever is dropped can be computed again, so these choices only cost time.

At first every needed value is kept. Once those outgrow the budget they all go, and checkpoints take their place: the
values that are born before a cut in the tape and read after it. All this follows from the operations alone.
"""

from dataclasses import dataclass, field

from ..comms.geometry.views import whole
from ..kernels.policy import SLIGHT_SHARE, SLIGHT_VALUE, TAPE_ARRAYS, TAPE_ARRAYS_WITH_CALLS, TAPE_BYTES, TAPE_SHARE
from ..runtime.context import context
from ..runtime.graph import record, taping
from ..runtime.graph.bases import Base
from .entries import OUTSIDE, Value

_LONGEST_WAIT = 64  # entries, for a good place to cut


@dataclass
class Checkpoint:
    cut: int
    values: list[Value] = field(default_factory=list)


def snapshot(base: Base) -> Base:
    with taping.paused:
        return record.copy(base, whole(base.shape))


class Keeper:
    """`kept` has the bytes of each value that may be dropped. `cut` is that of the latest checkpoint."""

    def __init__(self, memory: int | None) -> None:
        self._memory, self._largest, self._slight = memory, 0, 0
        self.kept: dict[Value, int] = {}
        self.fixed: list[Value] = []
        self.held = self.largest_call = 0  # bytes; the second is that of a library call's result
        self.checkpoints: list[Checkpoint] = []
        self.cut = OUTSIDE
        self.is_due = False  # for `consider`
        self._passed = self._spacing = self._waited = 0  # the first two count the bytes of needed values

    def budget(self) -> int:
        if self._memory is not None:
            return self._memory
        has_calls = 2 * self.largest_call >= self._largest
        arrays = TAPE_ARRAYS_WITH_CALLS if has_calls else TAPE_ARRAYS
        return min(max(TAPE_BYTES, arrays * self._largest), context().capacity // TAPE_SHARE)

    def fix(self, value: Value, base: Base) -> None:
        value.base, value.fixed = base, True
        self.fixed.append(value)

    def keep(self, value: Value, base: Base) -> None:
        if value.base is None:
            value.base = base if base.family is None else snapshot(base)  # a write to a relative would change it
            nbytes = self.kept[value] = value.nbytes()
            self.held += nbytes
            self._largest = max(self._largest, nbytes)

    def drop(self, value: Value) -> None:
        if value in self.kept:
            self.held -= self.kept.pop(value)
            value.base = None

    def drop_all(self) -> None:
        for value in list(self.kept):
            self.drop(value)

    def need(self, value: Value, base: Base) -> None:
        value.needed = True
        if self._is_slight(value):
            self._slight += value.nbytes()
            self.keep(value, base)
            self.held -= self.kept.pop(value)
            self.fix(value, value.base or base)
        elif self.checkpoints:
            self._passed += value.nbytes()
            self.is_due = self._passed >= self._spacing
        else:
            self.keep(value, base)
            self.is_due = self.held > self.budget()

    def _is_slight(self, value: Value) -> bool:
        """As a probe's reading is. Computing it again would save little memory, and part the sweeps around it."""
        return SLIGHT_VALUE * value.nbytes() <= self._largest and SLIGHT_SHARE * self._slight < self.budget()

    def carry(self, value: Value, base: Base) -> None:
        """A value from before the latest cut is read."""
        self.keep(value, base)
        self.checkpoints[-1].values.append(value)

    def consider(self, position: int, between_statements: bool) -> None:
        """Cut the tape here, unless a place across which fewer temporaries are carried may come soon."""
        self._waited += 1
        if not between_statements and self._waited < _LONGEST_WAIT:
            return
        if not self.checkpoints:
            self._spacing = max(self.budget() // 2, 1)
            self.drop_all()
        elif self.held > self.budget() // 2 and len(self.checkpoints) > 1:
            self._thin_out()
        self.checkpoints.append(Checkpoint(position))
        self.cut, self.is_due, self._passed, self._waited = position, False, 0, 0

    def _thin_out(self) -> None:
        """Every other checkpoint goes. The one before it takes over the values that cross both."""
        staying = self.checkpoints[::2]
        for checkpoint, going in zip(staying, self.checkpoints[1::2]):
            crossing = [value for value in going.values if value.born < checkpoint.cut]
            checkpoint.values = list(dict.fromkeys(checkpoint.values + crossing))
        wanted = {value for checkpoint in staying for value in checkpoint.values}
        for value in [value for value in self.kept if value not in wanted]:
            self.drop(value)
        self.checkpoints, self._spacing = staying, 2 * self._spacing
