"""Any function of a local array, run on each shard with a halo."""

import operator
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_dtype
from .._core.handle import from_base
from ..comms.geometry import margins
from ..comms.geometry.layouts import REPLICATED
from ..comms.geometry.views import Shape
from ..kernels.workunits.filters import CONSTANT, MIRROR, NEAREST, REFLECT, WRAP
from ..runtime.algorithms.filters import extended
from ..runtime.context import context
from ..runtime.graph import agreement, record
from ..runtime.graph.foreign import borrow, fill
from .surroundings import Surroundings

__all__ = ["map_overlap"]

MODES = {"reflect": REFLECT, "mirror": MIRROR, "nearest": NEAREST, "wrap": WRAP, "constant": CONSTANT}
MODES |= {"grid-mirror": REFLECT, "grid-wrap": WRAP, "grid-constant": CONSTANT}
_ROWS_CHECKED = 4
_WAY_OUT = "pass `check_depth=False`"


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


class _Strip(NamedTuple):
    """Copies of the arrays around one cut, with a wider halo along `axis`."""

    axis: int
    parts: list[Any]
    rows: slice  # along the axis, the rows of the shard that lie at the cut
    start: int  # where those begin in the strip


def _strips(wide: list[Any], place: tuple[slice, ...], usual: tuple[slice, ...]) -> Iterator[_Strip]:
    """`place` is the shard within the `wide` parts, and `usual` the shard with the halo that was asked for."""
    for axis, (own, span, extent) in enumerate(zip(place, usual, wide[0].shape)):
        count, after = min(_ROWS_CHECKED, own.stop - own.start), extent - own.stop
        # An edge of the array counts too: a function that wraps round there finds the shard's other end.
        for first in {0, own.stop - own.start - count} if span.start > 0 or span.stop < extent else ():
            halo = max(own.start, after)
            start, stop = max(own.start + first - halo, 0), own.start + first + count + halo
            index = (*usual[:axis], slice(start, stop), *usual[axis + 1 :])
            yield _Strip(
                axis, [part[index].copy() for part in wide], slice(first, first + count), own.start + first - start
            )


def _are_close(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Running sums and FFTs round differently on a strip."""
    if a.dtype.kind not in "fc":
        return numpy.array_equal(a, b)
    eps = float(numpy.finfo(a.dtype).eps)
    tolerance = min(1e6 * eps, eps**0.5) * float(abs(a[numpy.isfinite(a)]).max(initial=0))
    return numpy.allclose(a, b, 0, tolerance, equal_nan=True)


def _check_depth(call: Callable[..., Any], strip: _Strip, values: Any, given: Shape, place: tuple[slice, ...]) -> None:
    axis, shape = strip.axis, strip.parts[0].shape
    try:
        found = borrow(call(*strip.parts))[0]
    except Exception as error:
        error.add_note(f"This call, on a strip along a cut, was to check `depth`: {_WAY_OUT}.")
        raise
    if found.shape == shape:
        index, start = place, strip.start
    elif found.shape == tuple(extent - whole + own for extent, whole, own in zip(shape, given, values.shape)):
        index, start = (slice(None),) * len(shape), strip.start - place[axis].start
    else:
        raise ValueError(f"the function of map_overlap returns {found.shape} for a strip of {shape}: {_WAY_OUT}")
    rows = slice(start, start + strip.rows.stop - strip.rows.start)
    wider, first = found[(*index[:axis], rows, *index[axis + 1 :])], values[(*[slice(None)] * axis, strip.rows)]
    if not _are_close(*(part if isinstance(part, numpy.ndarray) else part.get() for part in (wider, first))):
        raise ValueError(
            f"`depth` is too small along axis {axis}: at a cut between ranks, the function of map_overlap gives other "
            f"values with a wider halo. Periodic edges need `boundary='wrap'`. "
            f"If it is random, or is meant to depend on the shard, {_WAY_OUT}"
        )


def _widened(margin: margins.Margin) -> margins.Margin:
    more = max(margin.before, margin.after, _ROWS_CHECKED)
    return margin._replace(before=margin.before + more, after=margin.after + more)


def map_overlap(
    function: Callable[..., Any],
    *arrays: Any,
    depth: Any,
    boundary: Any = None,
    check_depth: bool = True,
    **options: Any,
) -> ndarray:
    """Call `function(*parts, **options)` on each rank's part of the arrays, with a halo, and join the results.

    The parts are NumPy arrays, or CuPy's on a GPU, and they are copies. The function returns an array of their shape,
    or of the shape without the halo; it must not use Granum. The result has the layout of the first array.

    `depth` is the halo's width. At the array's edges there is no halo, unless `boundary` is a number to fill it with
    or a mode of `granum.ndimage`: "reflect", "mirror", "nearest" or "wrap". Both may be a tuple with an item for each
    axis, or a dict by axis; such an item of `depth` may be a pair for the two sides.

    The function is also called on a thin strip along each cut between ranks, with a wider halo. Other values there are
    a `ValueError`, unless `check_depth` is False. Collective.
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
    assert first.layout is not None
    surroundings = None
    if first.layout is not REPLICATED:
        agreement.require(ends)
        surroundings = Surroundings((function, options)) if check_depth else None
    cut = [check_depth and len(owners) > 1 for owners in first.layout.owners] or [False] * len(shape)
    wider = tuple(_widened(margin) if is_cut else margin for margin, is_cut in zip(reach, cut))
    parts, places = map(list, zip(*[extended(base, wider) for base in bases]))
    place, strips = places[0], []
    if any(cut) and parts[0] is not None:
        usual = tuple(
            slice(max(own.start - margin.before, 0), min(own.stop + margin.after, extent))
            for own, margin, extent in zip(place, reach, parts[0].shape)
        )
        strips = list(_strips(parts, place, usual))
        parts = [part[usual].copy() for part in parts]
        place = tuple(slice(own.start - span.start, own.stop - span.start) for own, span in zip(place, usual))
    state.space.compute.finish()
    values = dtype = None
    with state.job.together("map_overlap"):
        if parts[0] is not None:
            values = _own_part(function(*parts, **options), parts[0].shape, place)
            dtype = as_dtype(values.dtype)
    with state.job.together("checking a depth") if any(cut) else nullcontext():
        for strip in strips:
            _check_depth(partial(function, **options), strip, values, parts[0].shape, place)
    changed = surroundings is not None and surroundings.have_changed()
    returned, changes = zip(*state.job.share((dtype, changed), "the dtypes of map_overlap"))
    if surroundings is not None:
        surroundings.require_same(any(changes))
    result = record.new_base(shape, numpy.result_type(*[kind for kind in returned if kind is not None]), first.layout)
    if values is not None:
        fill(result.shard(), values)
    return from_base(result)
