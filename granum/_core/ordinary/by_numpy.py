"""Runs a call through NumPy, on every rank, with a whole copy of each Granum array. See `GRANUM_GATHER`.

The copies are read-only, so a write to one is an error, except for declared outputs, which are written back.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from ...kernels.operations import CPP_TYPES
from .. import gathers, numbers
from ..handle import Handle, is_any_scalar, is_ours
from ..namespace import public

_CHANGING_THEIR_FIRST = ("at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "setfield")


class ByField:
    """The base of arrays of records. NumPy and pandas would take them for sequences of rows."""

    def whole(self, writeable: bool) -> NDArray[Any]:
        """As NumPy's structured array. A large gather is announced."""
        values = numpy.array(self)
        if writeable or values.dtype.hasobject:  # memory that holds objects cannot be lent
            values.flags.writeable = writeable
            return values
        return gathers.read_only(values.view(f"V{values.itemsize}")).view(values.dtype)


class _Copy(NamedTuple):
    array: Any
    values: NDArray[Any]


def _may_hold(items: Iterable[Any], *kinds: type) -> bool:
    """Spares a long list of words the walk through its items."""
    return any(issubclass(kind, (list, tuple, dict, *kinds)) for kind in set(map(type, items)))


class _Call:
    def __init__(self, name: str, keeps_views: bool) -> None:
        self._name, self._keeps_views = name, keeps_views
        self._copies: list[_Copy] = []
        self._host_memory: list[Any] = []

    def given(self, value: Any, output: bool = False) -> Any:
        """An argument as NumPy takes it."""
        if type(value) is dict:
            return {key: self.given(item, output or key == "out") for key, item in value.items()}
        if type(value) in (list, tuple) and _may_hold(value, Handle, ByField, numpy.ndarray, *numbers.PLAIN):
            return type(value)([self.given(item, output) for item in value])
        if isinstance(value, numpy.ndarray):
            self._host_memory += [value, getattr(value, "mask", None)]
        if isinstance(value, ByField):
            self._copies.append(_Copy(value, value.whole(output)))
            return self._copies[-1].values
        if not is_ours(value):
            return value
        if is_any_scalar(value):
            return value.to_numpy()[()]
        gathers.announce(value, sys._getframe(), self._name)
        values = gathers.whole_copy(value)
        values = values if output and value._writeable else gathers.read_only(values, value)
        self._copies.append(_Copy(value, values))
        return self._copies[-1].values

    def write_back(self) -> None:
        for array, values in self._copies:
            if values.flags.writeable:
                array[...] = values

    def result(self, found: Any) -> Any:
        """Plain arrays of numbers become Granum's. All else stays NumPy's."""
        if type(found) in (list, tuple) or (isinstance(found, tuple) and hasattr(found, "_make")):
            if not _may_hold(found, numpy.ndarray, numpy.number):
                return found
            return getattr(type(found), "_make", type(found))([self.result(item) for item in found])
        for array, values in self._copies:
            if found is values:
                return array
        if type(found) is not numpy.ndarray or found.dtype not in CPP_TYPES:
            return numbers.ours(found)
        is_gathered = gathers.is_gathered(found)
        if self._keeps_views and not is_gathered and self._is_host_view(found):
            return found
        array = public.asarray(found)
        array._writeable = not is_gathered
        return array

    def _is_host_view(self, found: NDArray[Any]) -> bool:
        """As the mask of a masked array is. A write to a Granum array would not reach that memory."""
        owner = found if found.base is None else found.base
        if not (isinstance(owner, numpy.ndarray) and owner.flags.owndata):
            return True
        return any(
            isinstance(held, numpy.ndarray) and numpy.may_share_memory(found, held) for held in self._host_memory
        )


def call(
    function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any], keeps_views: bool = True
) -> Any:
    """Collective. Without `keeps_views`, even a result that lies in the memory of a NumPy argument is copied."""
    name = getattr(function, "__name__", type(function).__name__)
    run = _Call(f"NumPy's {name}", keeps_views)
    changed = name in _CHANGING_THEIR_FIRST or (name == "byteswap" and any((*arguments[1:], *options.values())))
    given = [run.given(value, changed and not place) for place, value in enumerate(arguments)]
    named = run.given(options)
    found = function(*given, **named)
    run.write_back()
    outputs = options.get("out") if type(options.get("out")) is tuple else (options.get("out"),)
    return found if any(found is output for output in outputs or ()) else run.result(found)
