"""Single elements of an array on a GPU. The host keeps the pages that it has read, until a kernel writes to the array.

A program that walks along an array, as a recurrence or a table of offsets does, then waits for the device once a page.
"""

from math import prod
from typing import Any

from ..context import context
from . import record
from .bases import BUSY, Base

PAGE = 512  # elements
_MOST_PAGES = 64  # of one base
_KEY = "pages"


def held(base: Base) -> dict[int, Any] | None:
    """The pages that have the base's present values."""
    found = base.findings
    if found is None or found[0] != base.head().version or base.head().pinned:
        return None
    pages: dict[int, Any] | None = found[1].get(_KEY)
    return pages


def look_up(base: Base, offset: int) -> Any:
    """A NumPy scalar, or None if the device would have to be asked."""
    pages = held(base)
    page = None if pages is None else pages.get(offset // PAGE)
    return None if page is None else page[offset % PAGE]


def fetch(base: Base, offset: int) -> Any:
    if base.buffer is None or base.head().readable == BUSY or base.head().pinned or base.mirror is not None:
        record.compute(base)
    assert base.buffer is not None
    first = offset - offset % PAGE
    start, count = base.buffer.address + first * base.dtype.itemsize, min(PAGE, prod(base.shape) - first)
    pages = record.findings(base).setdefault(_KEY, {})
    if len(pages) >= _MOST_PAGES:
        pages.clear()
    page = pages[offset // PAGE] = context().space.read(start, base.dtype, count)
    return page[offset - first]


def keep(base: Base, pages: dict[int, Any], offset: int, value: Any) -> None:
    """The pages were `held` until the last operation, which stores this value at one offset."""
    page = pages.get(offset // PAGE)
    if page is not None:
        page[offset % PAGE] = value
    base.findings = base.head().version, {_KEY: pages}
