"""The host's small numbers around a swap whose sizes depend on the data."""

from typing import Any

import numpy
from numpy.typing import NDArray

from ..job.gather import even_parts
from ..job.lockstep import history
from ..job.ranks import Job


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
