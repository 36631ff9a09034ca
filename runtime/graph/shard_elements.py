"""Single elements of a sharded array on CPUs. Every rank keeps the pages that it has read, until other work writes.

A program that walks along such an array then sends messages once a page. All ranks make the same accesses, so they
keep the same pages.
"""

from math import prod
from typing import Any

from ...comms.geometry.layouts import REPLICATED
from ...comms.geometry.views import Shape, View, select, whole
from ...kernels.budgets import Budget
from ...kernels.policy import limits
from ..context import context
from . import agreement, postponed, readers, record, transfer, turns
from .bases import BUSY, Base

_PAGE = 512  # elements at most
_budget = Budget(2 << 20)
_KEY = "pages of shards"


def serves(base: Base) -> bool:
    """Whether it is sharded, and nothing changes it but through this base."""
    is_plain = base.family is None and base.members is None and not base.pinned
    return limits.at_once > 0 and is_plain and base.layout is not None and base.layout is not REPLICATED


def _page_of(shape: Shape, index: Shape) -> tuple[Shape, int, Shape]:
    """A page is a stretch of one axis, with all later axes. Gives its corner, its length, and the place in it."""
    axis = 0
    while (inner := prod(shape[axis + 1 :])) > _PAGE:
        axis += 1
    length = _PAGE // inner
    place = index[axis] % length
    return (*index[:axis], index[axis] - place), length, (place, *index[axis + 1 :])


@turns.in_one
def read(base: Base, view: View) -> Any:
    """As a NumPy scalar. Collective."""
    if (pages := readers.findings(base).get(_KEY)) is None:  # a probe reads one element between other work
        readers.findings(base)[_KEY] = {}
        return transfer.download(base, view)[()]
    corner, length, place = _page_of(base.shape, view.offsets)
    if (page := pages.get(corner)) is None:
        part = select(whole(base.shape), [*corner[:-1], slice(corner[-1], corner[-1] + length)])
        page = _budget.keep(pages, corner, transfer.download(base, part), _PAGE * base.dtype.itemsize)
    return page[place]


@turns.in_one
def store(base: Base, view: View, value: Any) -> bool:
    """A NumPy scalar of the base's dtype, unless pending work uses the base. The pages follow it, and stay right."""
    postponed.settle()  # which one rank alone may have pending
    if base.writable == BUSY:
        return False
    assert base.layout is not None
    agreement.require((view.code, value.item()))
    pages, box = readers.findings(base).get(_KEY, {}), base.layout.box(base.shape, context().rank)
    with record.writing(base):
        if box is not None and all([index in span for index, span in zip(view.offsets, box)]):
            base.shard()[tuple([index - span.start for index, span in zip(view.offsets, box)])] = value
    corner, _, place = _page_of(base.shape, view.offsets)
    if corner in pages:
        pages[corner][place] = value
    readers.findings(base)[_KEY] = pages
    return True
