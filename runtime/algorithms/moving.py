"""Moving sums and means along an axis that is not cut, on a CPU."""

from math import prod
from typing import NamedTuple

from ...kernels.emit.writer import ceil_divide
from ...kernels.workunits import moving
from ..graph import record
from ..graph.bases import Base, Viewed
from ..graph.calls import LIBRARY, Algorithm
from .scratch import run, table


class Moving(NamedTuple):
    """A window of `length` begins `before` its place. With fewer than `least` numbers in it, the result is NaN."""

    axis: int
    length: int
    before: int
    least: int
    mean: bool


def moving_sums(source: Viewed, how: Moving) -> Base:
    base = record.laid_out(*source)
    assert base.layout is not None
    result, values = record.new_base(base.shape, base.dtype, base.layout), base.shard()
    if values.size:
        outer, extent, inner = prod(values.shape[: how.axis]), base.shape[how.axis], prod(values.shape[how.axis + 1 :])
        items = outer * ceil_divide(extent, how.length) * ceil_divide(inner, moving.LANES)
        plan = table(extent, inner, how.length, how.before, how.least, how.mean)
        run(moving.moving_block, items, result.shard(), values, plan)
    return result


MOVING_SUMS = Algorithm(LIBRARY, moving_sums)
