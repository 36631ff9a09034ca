"""Reading one element while work on its array is pending.

A flush gives a real number. But where a loop only stores the element again, as `trace[t] = u[9, 9]` does, the read
had better join the window. Such a place in the program is learnt from its first turn. On several ranks, one rank alone
may use a scalar later, so there the read always happens at once.
"""

import sys
from typing import Any, NamedTuple

from ..kernels.monitor import calling_frame
from ..runtime.context import context
from ..runtime.graph import record, residence
from ..runtime.graph.bases import BUSY, gate
from ..runtime.graph.window import window
from . import handle, indexing, numbers
from .array import ndarray
from .scalars import scalar

_MOST_SITES = 1024
_sites: set[object] = set()


class _Read(NamedTuple):
    site: object
    number: Any
    place: tuple[int, Any]

    def note_store(self, array: ndarray, index: Any, value: Any) -> None:
        """Called for the first store after the read."""
        gate.probe = None
        if value is self.number or (id(array._head) == self.place[0] and _is_at(array, index, self.place[1])):
            if len(_sites) >= _MOST_SITES:
                _sites.clear()
            _sites.add(self.site)


def _is_at(array: ndarray, index: Any, view: Any) -> bool:
    items = index if type(index) is tuple else (index,)
    return all(type(item) is int for item in items) and indexing.view_of(array, index)._view == view


def read(element: ndarray) -> Any:
    """The scalar for a view without axes."""
    base, view, site = element._base, element._view, None
    if window.trace is not None:
        return scalar(record.element(base, view))
    if context().ranks == 1 and element._head.readable == BUSY:
        frame = calling_frame(sys._getframe())
        site = frame and (frame.f_code, frame.f_lasti)
        if site in _sites and residence.may_join():
            return scalar(record.element(base, view))
    at_once = handle.is_open() and handle.ready([element], None, False)
    number = numbers.ours((element._host if at_once else element.to_numpy())[()])
    if site is not None:
        gate.probe = _Read(site, number, (id(element._head), view))
    return number
