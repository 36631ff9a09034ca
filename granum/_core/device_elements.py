"""Reading and storing one element on a GPU, in a job of one rank.

A read gives a real number, from a page on the host. Where the pages do not help, as for the pivot of an elimination,
it joins the window instead, unless Python has been seen to need the value. Each place in the program is judged alone.
"""

import sys
from functools import partial
from typing import Any

import numpy

from ..comms.geometry.views import View
from ..kernels.monitor import calling_frame
from ..kernels.operations import FLOAT64
from ..runtime.graph import pages, record, turns
from ..runtime.graph.bases import Base
from ..runtime.graph.scalars import Scalar
from ..runtime.graph.window import window
from . import numbers
from .handle import over_scalar

_MOST_SITES = 1024
_PATIENCE = 2  # fetches in a row, after which reads join the window
_fetches: dict[object, int] = {}  # of the places whose last read found no page
_needing: set[object] = set()  # the places whose values Python has asked for


def _site() -> object:
    frame = calling_frame(sys._getframe())
    return frame and (id(frame.f_code), frame.f_lasti)


def read(base: Base, view: View) -> Any:
    """The scalar for a view without axes."""
    turns.take()
    try:
        value = pages.look_up(base, view.offset)
        if value is not None:
            if _fetches:
                _fetches.pop(_site(), None)
            return numbers.ours(value)
        site = _site()
        fetches = _fetches.get(site, 0)
        if fetches >= _PATIENCE:
            pending = record.element(base, view)
            pending.reader = partial(_needed, site, pending.base)
            return over_scalar(pending)
        if len(_fetches) + len(_needing) >= _MOST_SITES:
            _fetches.clear()
            _needing.clear()
        if site not in _needing:
            _fetches[site] = fetches + 1
        return numbers.ours(pages.fetch(base, view.offset))
    finally:
        turns.give()


def _needed(site: object, element: Any) -> Any:
    _fetches.pop(site, None)
    _needing.add(site)
    return Scalar(element.dtype, base=element).value()


def store(base: Base, view: View, value: Any) -> bool:
    """Record the store of a plain number, which spares the pages. Returns False for any other value."""
    kind = numbers.PLAIN.get(type(value), type(value))
    if window.trace is not None or not (kind is base.dtype.type or kind is int or kind is float):
        return False
    value = float(value) if base.dtype is FLOAT64 else numpy.asarray(value, base.dtype).item()
    turns.take()
    try:
        held = pages.held(base)
        record.write(base, view, value)
        if held is not None and base.mirror is None:
            pages.keep(base, held, view.offset, value)
        return True
    finally:
        turns.give()
