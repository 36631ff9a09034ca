"""Swaps whose sizes depend on the data: every rank has a stretch of bytes for every other."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy
from numpy.typing import NDArray

from ...kernels.monitor import counters, timeline
from ...kernels.spaces.memory import Buffer, size_class
from ..job.gather import even_parts, pieces
from ..job.lockstep import history
from ..job.ranks import Job
from .channels import Network
from .staging import stage

_TAG = 17
_LARGEST_KEPT = 64 << 20  # bytes of pinned memory, which is slow to allocate
_wires: dict[str, Buffer] = {}


def swap_counts(job: Job, outgoing: NDArray[numpy.int64]) -> NDArray[numpy.int64]:
    """Given a number for each rank, the number that each rank has for this one."""
    outgoing = numpy.ascontiguousarray(outgoing)
    incoming = numpy.empty_like(outgoing)
    job.wait([job.comm.Ialltoall(outgoing, incoming)])
    return incoming


def share(job: Job, own: NDArray[Any]) -> NDArray[Any]:
    """Every rank's small host array, all of one shape, along a new first axis. The ranks' seals travel with them."""
    own = numpy.ascontiguousarray(own)
    everyone = numpy.empty(job.size, [("part", own.dtype, own.shape), ("seal", "i8")])
    everyone["part"][job.rank], everyone["seal"][job.rank] = own, history.seal()
    job.allgather(everyone, even_parts(0, everyone.itemsize, job.size).starts)
    job.compare(everyone["seal"])
    return everyone["part"].copy()


def _wire(network: Network, purpose: str, nbytes: int) -> Buffer:
    wire = _wires.get(purpose)
    if wire is None or wire.nbytes < nbytes:
        wire = network.space.staging(size_class(nbytes))
        if nbytes <= _LARGEST_KEPT:
            _wires[purpose] = wire
    return wire


def _stage_others(network: Network, target: int, source: int, starts: Sequence[int]) -> None:
    """Copy all stretches but this rank's own."""
    rank = network.job.rank
    for begin, end in ((0, starts[rank]), (starts[rank + 1], starts[-1])):
        stage(network.space.compute, target + begin, source + begin, end - begin)


def swap(network: Network, source: int, sent: Sequence[int], target: int, received: Sequence[int]) -> None:
    """Collective. At both addresses of the execution space, the ranks' stretches of so many bytes lie in order."""
    job, compute = network.job, network.space.compute
    sent_starts, received_starts = ([0, *accumulate(sizes)] for sizes in (sent, received))
    outgoing, incoming = source, target
    if network.staged:
        wires = _wire(network, "out", sent_starts[-1]), _wire(network, "in", received_starts[-1])
        outgoing, incoming = wires[0].address, wires[1].address
        _stage_others(network, outgoing, source, sent_starts)
    compute.finish()
    with timeline.span("messages", "all-to-all", sent_starts[-1] - sent[job.rank]):
        peers = [(job.rank + distance) % job.size for distance in range(1, job.size)]
        receives = [
            job.comm.Irecv(piece, peer, _TAG)
            for peer in peers[::-1]
            for piece in pieces(incoming + received_starts[peer], received[peer])
        ]
        sends = [
            job.comm.Isend(piece, peer, _TAG)
            for peer in peers
            for piece in pieces(outgoing + sent_starts[peer], sent[peer])
        ]
        counters.messages += len(sends)
        counters.bytes_sent += sent_starts[-1] - sent[job.rank]
        if sent[job.rank]:
            compute.copy(target + received_starts[job.rank], source + sent_starts[job.rank], sent[job.rank])
        if receives or sends:
            job.wait([*receives, *sends])
    if network.staged:
        _stage_others(network, target, incoming, received_starts)
        compute.finish()  # the wire may be freed or filled again
