"""Collectives on arrays in host memory. Each takes O(log P) messages a rank, on average."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy
from numpy.typing import NDArray

from ...kernels.monitor import counters
from ..job import gather
from ..job.ranks import Job

_FIRST_RANK_TAG = 18
_TURN_BYTES = 16 << 20
_MOST_TURNS = 8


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
