"""All that fusion learns of offsets and extents. Its result holds for any views that give the same answers."""

from collections.abc import Sequence
from math import prod

from ...comms.geometry.views import Shape, View, may_overlap
from ..nodes import REDUCE, Op, Read


class Facts:
    def __init__(self, views: Sequence[View]) -> None:
        self._views = views  # the latest that gave these answers
        self._overlaps: dict[tuple[int, int], bool] = {}
        self._sizes: dict[tuple[int, Shape], int] = {}

    def overlap(self, first: int, second: int) -> bool:
        answer = self._overlaps[first, second] = may_overlap(self._views[first], self._views[second])
        return answer

    def without_component(self, number: int) -> tuple[object, ...]:
        """Equal for views whose elements lie side by side. It need not hold later: one rank may fuse any writes."""
        view = self._views[number]
        last_walked = max([axis for axis, _ in view.axes], default=-1)
        return view.base_shape, view.axes, view.offsets[: last_walked + 1]

    def result_size(self, op: Op, slot: int) -> int:
        """The elements of one of an operation's results, roughly."""
        view = op.view if slot == op.slot else next(o.view for o in op.operands if type(o) is Read and o.slot == slot)
        reduced = op.detail if op.kind == REDUCE else ()
        answer = self._sizes[view, reduced] = _rough_size(self._views[view], reduced)
        return answer

    def hold_for(self, views: Sequence[View]) -> bool:
        if (self._overlaps or self._sizes) and views != self._views:
            for (first, second), answer in self._overlaps.items():
                if may_overlap(views[first], views[second]) != answer:
                    return False
            for (view, reduced), size in self._sizes.items():
                if _rough_size(views[view], reduced) != size:
                    return False
            self._views = views
        return True


def _rough_size(view: View, reduced: Shape) -> int:
    """Rounded up to a power of two, so that slices that grow or shrink seldom need a new schedule."""
    size = prod(extent for axis, extent in enumerate(view.shape) if axis not in reduced) if reduced else view.size
    return 1 << (size - 1).bit_length()
