"""Any function of a local array, run on each shard with a halo."""

import operator
from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype
from .._core.handle import from_base
from ..comms.geometry import margins
from ..kernels.workunits.filters import CONSTANT, MIRROR, NEAREST, REFLECT, WRAP
from ..runtime.algorithms.filters import extended
from ..runtime.context import context
from ..runtime.graph import record
from ..runtime.graph.foreign import borrow, fill

__all__ = ["map_overlap"]

MODES = {"reflect": REFLECT, "mirror": MIRROR, "nearest": NEAREST, "wrap": WRAP, "constant": CONSTANT}
MODES |= {"grid-mirror": REFLECT, "grid-wrap": WRAP, "grid-constant": CONSTANT}


def _for_each_axis(name: str, value: Any, ndim: int, default: Any) -> list[Any]:
    if isinstance(value, dict):
        given = {normalize_axis_index(axis, ndim): item for axis, item in value.items()}
        return [given.get(axis, default) for axis in range(ndim)]
    if not isinstance(value, tuple | list):
        return [value] * ndim
    if len(value) != ndim:
        raise ValueError(f"`{name}` has {len(value)} items, but the array has {ndim} axes")
    return list(value)


def _margin(depth: Any, boundary: Any, dtypes: list[Any]) -> margins.Margin:
    widths = [operator.index(width) for width in (depth if isinstance(depth, tuple | list) else (depth, depth))]
    if len(widths) != 2 or min(widths) < 0:
        raise ValueError(f"a depth is a count of elements, or a pair of counts for the two sides, not {depth}")
    if boundary is None or (isinstance(boundary, str) and boundary == "none"):
        return margins.Margin(widths[0], widths[1], CONSTANT, past_edges=False)
    if not isinstance(boundary, str):
        for dtype in dtypes:
            dtype.type(boundary)  # what does not fit fails here, on every rank
        return margins.Margin(widths[0], widths[1], CONSTANT, constant=boundary)
    if (mode := (MODES | {"periodic": WRAP}).get(boundary)) is None:
        raise ValueError(f"boundary {boundary!r} is not known: use None, a number or one of {', '.join(MODES)}")
    return margins.Margin(widths[0], widths[1], mode)


def _own_part(result: Any, given: tuple[int, ...], place: tuple[slice, ...]) -> Any:
    values, own = borrow(result)[0], tuple(span.stop - span.start for span in place)
    if values.shape not in (given, own):
        raise ValueError(
            f"the function of map_overlap must return the shape of its argument, {given}, or that of the shard without "
            f"its halo, {own}, but it returned {values.shape}"
        )
    return values[place] if values.shape == given else values


def map_overlap(
    function: Callable[..., Any], *arrays: Any, depth: Any, boundary: Any = None, **options: Any
) -> ndarray:
    """Call `function(*parts, **options)` on each rank's part of the arrays, with a halo, and join the results.

    The parts are NumPy arrays, or CuPy's on a GPU, and they are copies. The function returns an array of their shape,
    or of the shape without the halo; it must not use Granum. The result has the layout of the first array.

    `depth` is the halo's width. At the array's edges there is no halo, unless `boundary` is a number to fill it with
    or a mode of `granum.ndimage`: "reflect", "mirror", "nearest" or "wrap". Both may be a tuple with an item for each
    axis, or a dict by axis; such an item of `depth` may be a pair for the two sides. Collective.
    """
    sources = [as_array(array) for array in arrays]
    if not sources or len({source.shape for source in sources}) > 1 or not sources[0].ndim:
        raise ValueError(f"map_overlap needs arrays of one shape, with axes, not {[s.shape for s in sources]}")
    state, shape, dtypes = context(), sources[0].shape, [source.dtype for source in sources]
    depths, ends = _for_each_axis("depth", depth, len(shape), 0), _for_each_axis("boundary", boundary, len(shape), None)
    reach = tuple(_margin(*pair, dtypes) for pair in zip(depths, ends))
    if not sources[0].size:
        return sources[0].astype(dtypes[0])
    first = record.laid_out(sources[0]._base, sources[0]._view)
    bases = [first, *(record.laid_out(other._base, other._view, first.layout) for other in sources[1:])]
    parts, places = zip(*[extended(base, reach) for base in bases])
    state.space.compute.finish()
    values = dtype = None
    with state.job.together("map_overlap"):
        if parts[0] is not None:
            values = _own_part(function(*parts, **options), parts[0].shape, places[0])
            dtype = as_dtype(values.dtype)
    returned = [kind for kind in state.job.share(dtype, "the dtypes of map_overlap") if kind is not None]
    result = record.new_base(shape, numpy.result_type(*returned), first.layout)
    if values is not None:
        fill(result.shard(), values)
    return from_base(result)
