"""The runtime's few public controls."""

from dataclasses import asdict

from ..comms.job import library
from ..kernels.monitor import counters, timeline
from ..runtime.context import context, start_on
from ..runtime.graph.flush import flush
from .small import door

__all__ = ["init", "sync", "stats", "empty_cache"]


def init(comm: library.Communicator = library.WORLD) -> None:
    """Start on the ranks of `comm`, which all call this. Without it, the first array starts Granum on the world."""
    if not library.is_usable(comm):
        raise TypeError(f"granum.init needs an mpi4py intracommunicator that this rank belongs to, not {comm!r}")
    start_on(comm)


def sync() -> None:
    """Run all that is pending, and wait for it. Collective."""
    flush("sync")
    context().job.confirm()
    space = context().space
    if space.asynchronous:
        with timeline.span("waits", "sync"):
            space.compute.finish()


def stats() -> dict[str, int]:
    """This rank's running counts. Pending work is not in them: `sync()` first."""
    return {**asdict(counters), "direct": door.calls_so_far()}


def empty_cache() -> None:
    """Give back pooled memory, and the buffers of persistent exchanges. Collective."""
    sync()
    state = context()
    state.network.close()
    state.space.release_cached()
