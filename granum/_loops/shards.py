"""Independent turns over sharded arrays: each rank takes the turns whose rows it holds."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy

from ..comms.job.lockstep import checksum
from ..kernels.policy import limits
from ..runtime.context import context
from ..runtime.graph import readers
from . import memory, walks
from .lower.plan import Plan
from .memory import Memory
from .words import Entry


class Division(NamedTuple):
    """Of the turns up to `last`. Turn 0 has the index `start`, and this rank's shards begin at `first_row`."""

    start: int
    last: int
    first_row: int
    turns: list[range]  # by rank

    def rows(self, turns: range) -> range:
        return range(turns.start + self.start, turns.stop + self.start)


def may_divide(plan: Plan, roots: list[int]) -> bool:
    """As far as the plan tells, if these arrays are the sharded ones."""
    found = plan.independence
    if found is None or found.transient is None or limits.asynchronous:
        return False
    return all(found.lanes.get(root, 0) == 0 for root in roots)


def divide(plan: Plan, entry: Entry, first: int, last: int) -> Division | None:
    """Runs the arrays' pending work. All ranks come to the same answer."""
    walked, arrays, found = entry.walked, entry.arrays, plan.independence
    start = walks.reach(walked, 0, 1).start
    counts_rows = walked.step == 1 if type(walked) is range else walks.reach(walked, 0, 1) == range(1)
    if found is None or not counts_rows or start + first < 0 or not any(map(memory.is_sharded, arrays)):
        return None
    if any(type(arrays[root]) is numpy.ndarray for root in plan.written):  # each rank may have its own
        return None
    for array in arrays:
        if type(array) is not numpy.ndarray:
            readers.settle(array._head)
    roots = [root for root in found.lanes if memory.is_sharded(arrays[root])]
    cuts = [_rows_by_rank(arrays[root]) for root in roots]
    if not (roots and may_divide(plan, roots) and cuts[0] and all(own == cuts[0] for own in cuts)):
        return None
    # Python takes the turns that may fail, and the last one if that leaves arrays in variables.
    extents = [arrays[root].shape[found.lanes[root]] for root in (*roots, *plan.written)]
    last = min(last, min(extents) - start) - bool(found.transient)
    turns = [range(max(rows.start - start, first), min(rows.stop - start, last)) for rows in cuts[0]]
    return Division(start, last, cuts[0][context().rank].start, turns) if last > first else None


def _rows_by_rank(array: Any) -> list[range]:
    """Nothing, unless it is a whole base whose rows go to the ranks in their order."""
    base = array._base
    boxes = base.layout.boxes
    by_rows = all(len(cuts) == 2 for cuts in base.layout.cuts[1:]) and list(boxes) == sorted(boxes)
    if base.mirror is not None or not (array._view.whole and by_rows):
        return []
    return [boxes[rank][0] if rank in boxes else range(0) for rank in range(context().ranks)]


def agree(entry: Entry, arrays: Memory) -> bool:
    """Whether all ranks have the same numbers and NumPy arrays, so that any of them can take any turn. Collective."""
    own = checksum([entry.words, [array for array in entry.arrays if type(array) is numpy.ndarray]])
    votes = context().job.share(None if any(arrays.overlap()) else own, "the inputs of a loop")
    return None not in votes and len(set(votes)) == 1


def complete(part: Any, division: Division) -> None:
    """Each rank has written the rows of its own turns, in this part of an array that all of them hold. Collective."""
    rows = part.copy()
    if rows.size:
        context().job.allgather(rows, [0, *accumulate(len(turns) * rows[:1].nbytes for turns in division.turns)])
        memory.overwrite(part, rows)
