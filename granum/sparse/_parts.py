"""Between Granum's arrays and the parts of them that the sparse algorithms work on."""

import operator
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.forms import as_dtype
from .._core.handle import from_base
from ..comms.geometry.layouts import Layout
from ..kernels.operations import DType
from ..kernels.spaces.memory import Buffer
from ..runtime.algorithms.scratch import Local, address
from ..runtime.algorithms.shards import shards_in
from ..runtime.context import context
from ..runtime.graph import agreement, flush, record
from ..runtime.graph.bases import Base, allocate


def own_part(vector: ndarray, layout: Layout) -> Local:
    """This rank's elements in that layout, contiguous and only to be read. Collective."""
    if not vector.size:
        return allocate((0,), vector.dtype).shard()
    if vector._view.axes[0] != (len(vector._view.base_shape) - 1, 1):
        vector = vector.copy()
    record.compute(vector._base)
    agreement.run_on([vector._base], (), large=layout.origin >= 0)
    return shards_in(vector._base, vector._view, layout).values


def from_parts(own: Local, length: int, layout: Layout) -> ndarray:
    """The vector of which each rank has made its part, in that memory. Nothing else may use it afterwards."""
    if not len(own):
        return from_base(allocate((length,), own.dtype, layout))
    return from_base(Base((length,), own.dtype, layout, Buffer(address(own), own.nbytes, own)))


def begin_pattern() -> None:
    """Before work on a pattern, which runs on its line since its sizes depend on the data."""
    flush.forbid_replay("make a sparse pattern")
    context().space.take_stream()


def entry_type(dtype: DTypeLike) -> DType:
    if as_dtype(dtype) == numpy.float16:
        raise ValueError("a sparse matrix cannot have the dtype float16: use float32")
    return as_dtype(dtype)


def matrix_shape(shape: Any) -> tuple[int, int]:
    extents = tuple(map(operator.index, shape))
    if len(extents) != 2:
        raise ValueError(f"a sparse matrix has two axes, not the shape {extents}")
    if not 0 <= min(extents) <= max(extents) < 2**63:
        raise ValueError(f"the elements of a shape cannot be negative or exceed 64 bits, as in {extents}")
    return extents[0], extents[1]
