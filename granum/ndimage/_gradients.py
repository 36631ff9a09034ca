"""The rule of the linear filters: the mirrored filter, whose margins are then folded back as the mode has laid them."""

from typing import Any

import numpy

from .._core.array import ndarray
from .._core.rules import Call, rule
from .._numpy.padding import pad
from .._numpy.selection import ufunc_at
from ..kernels.workunits.filters import CONSTANT, EVEN, ODD, SUM, WEIGHTED, folded
from ..runtime.algorithms.filters import FILTER, Filter
from ._common import run


def _mirrored(how: Filter) -> Filter:
    return how._replace(shifts=-how.shifts, modes=(CONSTANT,) * len(how.modes), constant=0.0)


def _folded(padded: ndarray, axis: int, before: int, extent: int, mode: int) -> ndarray:
    lines = padded.swapaxes(0, axis)
    inside = lines[before : before + extent]
    for margin in filter(None, (range(-before, 0), range(extent, len(lines) - before))):
        places = numpy.array([folded(place, extent, mode) for place in margin])  # type: ignore[no-untyped-call]
        ufunc_at("add", inside, places, lines[margin.start + before : margin.stop + before])
    return inside.swapaxes(0, axis)  # type: ignore[no-any-return]


@rule(FILTER, {0: ()}, lambda how, dtype: how.join in (WEIGHTED, EVEN, ODD, SUM))
def _of_filter(call: Call) -> list[Any]:
    (how, dtype), shape = call.arguments, call.cotangent.shape
    continues = numpy.array(how.modes) != CONSTANT
    before, after = -how.shifts.min((0, 1), initial=0) * continues, how.shifts.max((0, 1), initial=0) * continues
    result = run(pad(call.cotangent, numpy.stack([before, after], 1)), _mirrored(how), dtype)
    for axis, mode in enumerate(how.modes):
        result = _folded(result, axis, int(before[axis]), shape[axis], mode)
    return [result]
