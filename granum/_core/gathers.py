"""Tells the user when another library turns a large sharded array into a whole copy on every rank."""

import sys
import threading
import warnings
from contextlib import nullcontext
from types import FrameType
from typing import TYPE_CHECKING

from ..comms.geometry.layouts import REPLICATED
from ..kernels.monitor import script_frame
from ..runtime.context import context
from ..runtime.graph import record

if TYPE_CHECKING:
    from .array import ndarray

__all__ = ["GatherWarning", "GatherError"]

LARGE = 1 << 20  # bytes
_warned: set[tuple[str, int]] = set()


class GatherWarning(RuntimeWarning):
    """Another library has copied a large sharded array to every rank. See `GRANUM_GATHER`."""


class GatherError(RuntimeError):
    """Another library asked for a whole copy of a large sharded array, under `GRANUM_GATHER=error`."""


def announce_if_for_library(array: "ndarray", caller: FrameType) -> None:
    """`to_numpy` is how users ask for a gather, but these two libraries call it by themselves."""
    if str(caller.f_globals.get("__name__")).startswith(("pandas.", "xarray.")):
        announce(array, caller)


def announce(array: "ndarray", caller: FrameType) -> None:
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
        f"{library} turns a sharded array of shape {array.shape} into a NumPy array, which gathers "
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
