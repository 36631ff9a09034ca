"""Whole copies that the user has not asked for by name: they are read-only, and large ones are announced."""

import sys
import threading
import warnings
import weakref
from contextlib import nullcontext
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy
from numpy.typing import NDArray

from ..comms.geometry.layouts import REPLICATED
from ..kernels.monitor import script_frame
from ..runtime.context import context
from ..runtime.graph import record
from .handle import is_array, is_subclass, plain

if TYPE_CHECKING:
    from .array import ndarray

__all__ = ["GatherWarning", "GatherError"]

LARGE = 1 << 20  # bytes
_warned: set[tuple[str, int]] = set()


class GatherWarning(RuntimeWarning):
    """Another library has copied a large sharded array to every rank. See `GRANUM_GATHER`."""


class GatherError(RuntimeError):
    """Another library asked for a whole copy of a large sharded array, under `GRANUM_GATHER=error`."""


class _Gathered:
    """Lends a whole copy to NumPy, in such a way that its `writeable` flag cannot be set."""

    def __init__(self, values: NDArray[Any], source: "ndarray | None") -> None:
        head = None if source is None else source._base.head()
        self.origin = None if head is None else (weakref.ref(head), head.version)
        self._values, interface = values, values.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], True)}


def whole_copy(array: "ndarray") -> NDArray[Any]:
    """As `to_numpy`, with the axes in the array's order in memory, which NumPy's iterators and `order="K"` follow."""
    array = plain(array) if is_subclass(array) else array
    if not is_array(array) or array.ndim < 2 or 0 in (strides := array.strides):
        return array.to_numpy()
    order = sorted(range(array.ndim), key=lambda axis: -abs(strides[axis]))
    return (
        array.to_numpy()
        if order == sorted(order)
        else array.transpose(order).to_numpy().transpose(numpy.argsort(order))
    )


def read_only(values: NDArray[Any], source: "ndarray | None" = None) -> NDArray[Any]:
    """With the `source` that it is a copy of, `is_outdated` knows of later writes to that."""
    return numpy.asarray(_Gathered(values, source))


def _owner(value: Any) -> Any:
    while isinstance(value, numpy.ndarray):
        value = value.base
    return value


def is_gathered(value: Any) -> bool:
    """Whether a NumPy array lies in memory that has come from `read_only`."""
    return type(_owner(value)) is _Gathered


def is_outdated(value: Any) -> bool:
    """Whether a NumPy array lies in the copy of a Granum array whose memory has been written to since."""
    if type(owner := _owner(value)) is not _Gathered or owner.origin is None:
        return False
    reference, version = owner.origin
    return (head := reference()) is not None and head.version != version


def announce_if_for_library(array: "ndarray", caller: FrameType) -> None:
    """`to_numpy` is how users ask for a gather, but these two libraries call it by themselves."""
    if str(caller.f_globals.get("__name__")).startswith(("pandas.", "xarray.")):
        announce(array, caller)


def announce(array: "ndarray", caller: FrameType, by: str = "") -> None:
    """Before a gather that the user has not asked for by name. Collective, with one outcome for all ranks."""
    if array.nbytes < LARGE or (state := context()).ranks == 1 or state.settings.gather == "allow":
        return
    record.compute(array._base)
    if array._base.layout is REPLICATED:
        return
    # A library may work on a thread of its own while the user's line waits.
    frame = (
        script_frame(caller) or script_frame(sys._current_frames().get(threading.main_thread().ident or 0)) or caller
    )
    library = "a library" if frame is caller else str(caller.f_globals.get("__name__")).partition(".")[0]
    message = (
        f"{by or library} turns a sharded array of shape {array.shape} into a NumPy array, which gathers "
        f"{array.nbytes / 2**20:,.1f} MiB on each of {state.ranks} ranks. If that is meant, pass `x.to_numpy()`, or "
        "set GRANUM_GATHER=allow; `x.local` is this rank's part alone."
    )
    if state.settings.gather == "error":
        raise GatherError(message)
    if (line := (frame.f_code.co_filename, frame.f_lineno)) not in _warned:
        # One rank shows it, but a filter that makes it an error must stop them all.
        with warnings.catch_warnings(record=True) if state.rank else nullcontext():
            warnings.warn_explicit(message, GatherWarning, *line, frame.f_globals.get("__name__"))
        _warned.add(line)
