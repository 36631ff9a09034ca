"""The way of device memory through the host, for an MPI that cannot take it."""

from ...kernels.monitor import Span, counters, timeline
from ...kernels.spaces.host import Space, Stream
from ...kernels.spaces.memory import Buffer


class Port:
    """A buffer of the execution space, and the memory that MPI sees: the same, or a pinned copy."""

    __slots__ = ("nbytes", "buffer", "wire")

    def __init__(self, space: Space, nbytes: int, staged: bool, spare: int = 0) -> None:
        self.nbytes = nbytes
        self.buffer = space.pool.take(nbytes + spare)
        self.wire: Buffer = space.staging(nbytes + spare) if staged else self.buffer


def stage(stream: Stream, target: int, source: int, nbytes: int) -> None:
    """Queue a copy between a buffer and its wire, either way, unless they are the same memory."""
    if nbytes and target != source:
        counters.host_staged_bytes += nbytes
        begin = stream.timestamp() if timeline.recording else None
        stream.copy(target, source, nbytes)
        if timeline.recording:
            timeline.spans.append(Span(stream.name, "staging copy", begin, stream.timestamp(), nbytes))
