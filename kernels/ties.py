"""How an axis of an array goes with an index of a user's launch, and so which elements a work item may use."""

from functools import cache
from typing import NamedTuple


class Tie(NamedTuple):
    """Along `axis`, the work item at i has `finer` elements from `finer * i` on, or else the element `i // coarser`.

    It may read `width` more on each side. If the axis `wraps`, the array goes on past its ends with its own images.
    """

    axis: int
    index: int  # type: ignore[assignment]
    width: int = 0
    finer: int = 1
    coarser: int = 1
    wraps: bool = False

    @property
    def has_halo(self) -> bool:
        """Whether a work item may read what is not its own alone."""
        return self.width > 0 or self.coarser > 1 or self.wraps

    def reads(self, items: range) -> range:
        """The elements that some work items, at least one, may use."""
        last = (items.stop * self.finer - 1) // self.coarser
        return range(items.start * self.finer // self.coarser - self.width, last + 1 + self.width)

    def readers(self, elements: range) -> range:
        """The work items that may use any of these elements."""
        first, stop = (elements.start - self.width) * self.coarser, (elements.stop + self.width) * self.coarser
        return range(first // self.finer, -(-stop // self.finer))

    def confined_to(self, elements: range) -> range:
        """The work items that use no others."""
        first, stop = (elements.start + self.width) * self.coarser, (elements.stop - self.width) * self.coarser
        return range(-(-first // self.finer), stop // self.finer)

    def element_cut(self, cut: int) -> int:
        return -(-cut * self.finer // self.coarser)

    def index_cut(self, cut: int) -> int:
        return -(-cut * self.coarser // self.finer)


Ties = tuple[Tie, ...]  # one for each index, in their order; none if all of the array may be used


@cache
def leading(indices: int) -> Ties:
    """Index k goes with axis k, and reaches no further."""
    return tuple(Tie(axis, axis) for axis in range(indices))
