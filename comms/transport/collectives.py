"""Collectives on array data. Each takes O(log P) messages a rank, on average."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy
from mpi4py import MPI
from numpy.typing import NDArray

from ...kernels.monitor import counters
from ...kernels.spaces.host import Space, host_array
from ...kernels.spaces.memory import Buffer
from ..job import gather
from ..job.lockstep import history
from ..job.ranks import Job
from .staging import Port, stage

_FIRST_TAG = 1000  # lower tags are free for other exchanges
_SIZE_TAGS = 30011  # a prime that keeps tags below 32,767, which is all that MPI guarantees
_FIRST_RANK_TAG = 18
_TURN_BYTES = 16 << 20
_MOST_TURNS = 8


def tag_for(nbytes: int) -> int:
    """Ranks that are out of step must not pair up messages of different lengths."""
    return _FIRST_TAG + nbytes % _SIZE_TAGS


class Allgather:
    """Brings each rank's partial results to all, which then join them in one order and get the same bits.

    Each rank's fingerprint travels behind its results; beside them, in host memory, if they stay on the device.
    """

    def __init__(self, job: Job, space: Space, nbytes: int, staged: bool, on_host: bool) -> None:
        self._job, self._on_host = job, on_host
        self.own, self.all = Port(space, nbytes, staged), Port(space, nbytes * job.size, staged)
        part = numpy.dtype(f"V{nbytes}")
        self._table = numpy.zeros(job.size, [*[("part", part)] * on_host, ("fingerprint", "i8")])
        self._fingerprints = self._table["fingerprint"]
        memories = [gather.even_parts(self._table.ctypes.data, self._table.itemsize, job.size)]
        if on_host:
            parts = self._table["part"]
            self._packing = parts[job.rank : job.rank + 1], host_array(self.own.wire.address, part, (1,), None, None)
            self._unpacking = host_array(self.all.wire.address, part, (job.size,), None, None), parts
        else:
            memories.append(gather.even_parts(self.all.wire.address, nbytes, job.size))
            self.own.buffer = self.own.wire = Buffer(self.all.wire.address + job.rank * nbytes, nbytes, self.all.wire)
        turns, comm = gather.rounds(job.rank, job.size), job.meetings
        self._rounds = [gather.requests(t, memories, tag_for(nbytes), comm.Recv_init, comm.Send_init) for t in turns]
        counters.requests_created += sum(map(len, self._rounds))

    def run(self) -> None:
        job = self._job
        counters.messages += 1
        counters.bytes_sent += self.own.nbytes
        history.advance(self.own.nbytes)
        self._fingerprints[job.rank] = history.seal()
        if self._on_host:
            self._packing[0][...] = self._packing[1]
        for requests in self._rounds:
            MPI.Prequest.Startall(requests)
            job.wait(requests)
        job.compare(self._fingerprints)
        if self._on_host:
            self._unpacking[0][...] = self._unpacking[1]

    def close(self) -> None:
        for requests in self._rounds:
            for request in requests:
                request.Free()


def broadcast(
    job: Job, space: Space, port: Port, nbytes: int, root: int, meanwhile: Sequence[Callable[[], object]]
) -> None:
    """Overwrite the start of a port's buffer with that of `root`, in the order of the compute stream."""
    if job.rank == root:
        counters.messages += 1
        counters.bytes_sent += nbytes
        stage(space.compute, port.wire.address, port.buffer.address, nbytes)
    space.compute.finish()
    job.broadcast(MPI.buffer.fromaddress(port.wire.address, nbytes), root, meanwhile)
    if job.rank != root:
        stage(space.compute, port.buffer.address, port.wire.address, nbytes)


def complete(job: Job, parts: Mapping[int, NDArray[Any]]) -> None:
    """Give every rank all parts of a host array. `parts` has a view of each owner's; this rank's is filled in."""
    nbytes = sum(part.nbytes for part in parts.values())
    turns = min(-(-nbytes // _TURN_BYTES), _MOST_TURNS)  # so that the packed copy is small beside the array
    for turn in range(turns):
        slabs = {owner: _slab(part, turn, turns) for owner, part in parts.items()}
        starts = [0, *accumulate(slabs[rank].nbytes if rank in slabs else 0 for rank in range(job.size))]
        packed = numpy.empty(starts[-1], numpy.uint8)
        views = {k: packed[starts[k] : starts[k + 1]].view(slab.dtype).reshape(slab.shape) for k, slab in slabs.items()}
        if job.rank in slabs:
            views[job.rank][...] = slabs[job.rank]
            counters.messages += 1
            counters.bytes_sent += slabs[job.rank].nbytes
        job.allgather(packed, starts)
        for owner in slabs.keys() - {job.rank}:
            slabs[owner][...] = views[owner]


def send_to_first(job: Job, parts: Mapping[int, NDArray[Any]]) -> None:
    """Like `complete`, but for rank 0 alone. The other ranks need only their own part."""
    packed = {k: numpy.asarray(part, order="C") for k, part in parts.items() if k and job.rank in (0, k)}
    post = job.comm.Isend if job.rank else job.comm.Irecv
    job.wait(
        [
            post(piece, owner - job.rank, _FIRST_RANK_TAG)
            for owner, part in packed.items()
            for piece in gather.pieces(part.ctypes.data, part.nbytes)
        ]
    )
    for owner, part in packed.items():
        if job.rank:
            counters.messages += 1
            counters.bytes_sent += part.nbytes
        else:
            parts[owner][...] = part


def _slab(part: NDArray[Any], turn: int, turns: int) -> NDArray[Any]:
    part = numpy.atleast_1d(part)
    axis = max(range(part.ndim), key=lambda axis: min(part.shape[axis], 4 * turns))
    length = part.shape[axis]
    return part[(slice(None),) * axis + (slice(length * turn // turns, length * (turn + 1) // turns),)]
