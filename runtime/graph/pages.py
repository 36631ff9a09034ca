"""Single elements of an array on a GPU. The host keeps the pages that it has read, until a kernel writes to the array.

A program that walks along an array, as a recurrence or a table of offsets does, then waits for the device once a page.
"""

from math import prod
from typing import Any

from ...comms.geometry.views import View
from ...kernels.budgets import Budget
from ..context import context
from . import readers, record, turns
from .bases import BUSY, Base

_PAGE = 512  # elements
_budget = Budget(2 << 20)
_KEY = "pages"


def _held(base: Base) -> dict[int, Any] | None:
    """The pages that have the base's present values."""
    found = base.findings
    if found is None or found[0] != base.head().version or base.head().pinned:
        return None
    pages: dict[int, Any] | None = found[1].get(_KEY)
    return pages


def has(base: Base, offset: int) -> bool:
    pages = _held(base)
    return pages is not None and offset // _PAGE in pages


def read(base: Base, offset: int) -> Any:
    """As a NumPy scalar."""
    pages = _held(base)
    page = None if pages is None else pages.get(offset // _PAGE)
    return (_fetch(base, offset // _PAGE) if page is None else page)[offset % _PAGE]


def _fetch(base: Base, number: int) -> Any:
    if base.buffer is None or base.head().readable == BUSY or base.head().pinned or base.mirror is not None:
        record.compute(base)
    assert base.buffer is not None
    first = number * _PAGE
    start, count = base.buffer.address + first * base.dtype.itemsize, min(_PAGE, prod(base.shape) - first)
    pages = readers.findings(base).setdefault(_KEY, {})
    return _budget.keep(pages, number, context().space.read(start, base.dtype, count), _PAGE * base.dtype.itemsize)


def store(base: Base, view: View, value: Any) -> None:
    """Record the store of a Python number that fits the dtype. The pages follow it, and so stay right."""
    turns.take()
    try:
        pages = _held(base)
        record.write(base, view, value)
        if pages is not None and base.mirror is None:
            if view.offset // _PAGE in pages:
                pages[view.offset // _PAGE][view.offset % _PAGE] = value
            readers.findings(base)[_KEY] = pages
    finally:
        turns.give()
