"""Goes back through a tape whose needed values do not all fit in memory.

A stretch that does not fit is cut in two. The values that cross the cut are computed and kept, and the later part goes
first. The cuts are spaced binomially, which with room for s checkpoints gets through about s**(r + 1) / (r + 1)! steps
while computing none of them more than r times.
"""

from collections.abc import Callable, Iterable
from math import comb

import numpy

from ..runtime.graph import flush
from .entries import Value
from .recompute import restore
from .tape import Tape

_SEARCHED = 256  # entries, among which a cut takes the place that the fewest bytes cross


class _Plan:
    """By position on the tape: the bytes of the needed values that are born before it, and of those that cross it."""

    def __init__(self, tape: Tape) -> None:
        self._tape, self._last_use = tape, dict[Value, int]()
        needed, change = [0] * (len(tape.entries) + 1), [0] * (len(tape.entries) + 2)
        last_use = self._last_use
        for position in range(len(tape.entries) - 1, -1, -1):
            entry, matters = tape.entries[position], False
            for value in entry.needs:
                last_use.setdefault(value, position)
            for value in entry.results:
                if value in last_use and not value.fixed:
                    matters, nbytes = True, value.nbytes()
                    needed[position + 1] += nbytes * value.needed
                    change[position + 1] += nbytes
                    change[last_use[value] + 1] -= nbytes
            for value in entry.inputs() if matters else ():
                last_use.setdefault(value, position)
        self._needed, self._crossing = numpy.cumsum(needed), numpy.cumsum(change)

    def cut(self, start: int, stop: int) -> int | None:
        """None if the stretch fits, or cutting it would save nothing."""
        keeper = self._tape.keeper
        room, total = keeper.budget() - keeper.held, int(self._needed[stop] - self._needed[start])
        if total <= room or stop - start < 2:
            return None
        checkpoint = max(int(self._crossing[self._cheapest(start, stop, 0.5)]), 1)
        if total <= 2 * checkpoint:
            return None
        slots, repeats = max(room // checkpoint, 1), 1
        while repeats < slots and comb(slots + repeats, repeats + 1) * checkpoint < total:
            repeats += 1
        return self._cheapest(start, stop, min((repeats + 1) / (slots + repeats), 0.5))

    def _cheapest(self, start: int, stop: int, part: float) -> int:
        aim = self._needed[start] + part * (self._needed[stop] - self._needed[start])
        last = min(max(int(numpy.searchsorted(self._needed, aim)), start + 1), stop - 1)
        first = max(last - min(_SEARCHED, (last - start) // 3), start + 1)
        return last - int(numpy.argmin(self._crossing[first : last + 1][::-1]))

    def crossing(self, start: int, cut: int) -> Iterable[Value]:
        born = (value for entry in self._tape.entries[start:cut] for value in entry.results)
        return [value for value in born if self._last_use.get(value, 0) >= cut]


def _restore(tape: Tape, values: Iterable[Value]) -> None:
    """In windows of its own, which then repeat, and hold nothing that the stretch before it has let go."""
    flush.flush("a gradient computes values again")
    restore(tape, values)
    flush.flush("a gradient computes values again")


def go_back(tape: Tape, walk: Callable[[int, int], None]) -> None:
    """Calls `walk` with the start and the stop of each stretch, the last one first, once its values are kept."""
    entries = tape.entries
    if all(value.base is not None for entry in entries for value in entry.needs):
        return walk(0, len(entries))
    plan, stop = _Plan(tape), len(entries)
    starts = [0, *[each.cut for each in tape.keeper.checkpoints if tape.keeper.kept and 0 < each.cut < stop]]
    while starts:
        if (cut := plan.cut(starts[-1], stop)) is not None:
            _restore(tape, plan.crossing(starts[-1], cut))
            starts.append(cut)
        else:
            start = starts.pop()
            _restore(tape, [value for entry in entries[start:stop] for value in entry.needs])
            walk(start, stop)
            stop = start
