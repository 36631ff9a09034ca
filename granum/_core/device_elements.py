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
from ..runtime.graph import pages, record, turns
from ..runtime.graph.bases import Base
from ..runtime.graph.scalars import Scalar
from ..runtime.graph.window import window
from . import numbers
from .handle import over_scalar

_MOST_SITES = 1024
_PATIENCE = 2  # fetches in a row, after which reads join the window
_NEEDED = -1
_fetches: dict[object, int] = {}


def read(base: Base, view: View) -> Any:
    """The scalar for a view without axes."""
    frame = calling_frame(sys._getframe())
    site = frame and (id(frame.f_code), frame.f_lasti)
    turns.take()
    try:
        value, fetches = pages.look_up(base, view.offset), _fetches.get(site, 0)
        if value is not None:
            if fetches > 0:
                _fetches[site] = 0
            return numbers.ours(value)
        if fetches >= _PATIENCE:
            pending = record.element(base, view)
            pending.reader = partial(_needed, site, pending.base)
            return over_scalar(pending)
        if len(_fetches) >= _MOST_SITES:
            _fetches.clear()
        _fetches[site] = fetches if fetches == _NEEDED else fetches + 1
        return numbers.ours(pages.fetch(base, view.offset))
    finally:
        turns.give()


def _needed(site: object, element: Any) -> Any:
    _fetches[site] = _NEEDED
    return Scalar(element.dtype, base=element).value()


def store(base: Base, view: View, value: Any) -> bool:
    """Record the store of a plain number, which spares the pages. Returns False for any other value."""
    kind = numbers.PLAIN.get(type(value), type(value))
    if window.trace is not None or not (kind is base.dtype.type or kind is int or kind is float):
        return False
    value = numpy.asarray(value, base.dtype)[()]
    turns.take()
    try:
        held = pages.held(base)
        record.write(base, view, value.item())
        if held is not None and base.mirror is None:
            pages.keep(base, held, view.offset, value)
        return True
    finally:
        turns.give()
