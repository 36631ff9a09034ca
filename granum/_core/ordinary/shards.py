"""Another library's elementwise ufunc, which each rank runs on its own part of the operands."""

from math import prod
from typing import Any

import numpy

from ...comms.geometry.layouts import REPLICATED
from ...comms.geometry.views import Shape
from ...kernels.operations import DType
from ...kernels.policy import limits
from ...runtime.context import context
from ...runtime.graph import agreement, record
from ...runtime.graph.bases import Base
from ...runtime.graph.foreign import fill
from .. import elementwise
from ..convert import as_array
from ..forms import NotNumeric, as_dtype
from ..handle import from_base
from ..namespace import public
from . import by_numpy


def _operand(value: Any) -> Any:
    """An array with axes, or a number. Python's numbers stay so, since their dtype is still open."""
    if type(value) in (int, float, complex):
        return value
    array = as_array(value)
    return array if array.ndim else array.to_numpy()[()]


def _has_axes(operand: Any) -> bool:
    return bool(getattr(operand, "shape", ()))


def _result_dtypes(ufunc: Any, operands: list[Any], options: dict[str, Any]) -> list[DType]:
    """A call on no elements also raises the errors of type, on all ranks alike."""
    found = ufunc(*[numpy.empty(0, value.dtype) if _has_axes(value) else value for value in operands], **options)
    return [as_dtype(numpy.asarray(part).dtype) for part in (found if ufunc.nout > 1 else [found])]


def _aligned(operands: list[Any], shape: Shape) -> list[Any]:
    """With computed bases of this shape in place of the arrays, all laid out as the largest one is."""
    aligned, layout = list(operands), None
    places = [place for place, value in enumerate(operands) if _has_axes(value)]
    for place in sorted(places, key=lambda place: -operands[place].size):
        base, view = elementwise.operand(operands[place], operands[place].dtype, shape)
        aligned[place] = record.laid_out(base, view, layout)
        layout = aligned[place].layout
    return aligned


def _results(ufunc: Any, operands: list[Any], shape: Shape, dtypes: list[DType], options: dict[str, Any]) -> list[Base]:
    """The ufunc sees host memory, so on a GPU the shards go there and back."""
    state, aligned = context(), _aligned(operands, shape)
    layout = next(value.layout for value in aligned if type(value) is Base)
    if layout is not REPLICATED:
        agreement.require([value for value in aligned if type(value) is not Base])
    results = [record.new_base(shape, dtype, layout) for dtype in dtypes]
    shards = [result.shard() for result in results]
    state.space.compute.finish()
    with state.job.together(ufunc.__name__):
        inputs = [state.space.to_host(value.shard()) if type(value) is Base else value for value in aligned]
        outputs = [shard if state.space.on_host else numpy.empty(shard.shape, shard.dtype) for shard in shards]
        ufunc(*inputs, out=tuple(outputs), **options)
        for shard, output in zip(shards, outputs):
            if output is not shard:
                fill(shard, output)
    return results


def crossed(left: Any, right: Any) -> tuple[Any, Any]:
    """The operands of `outer`, as those of a call."""
    return public.asanyarray(left)[(..., *[None] * public.ndim(right))], right


def call(ufunc: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Collective, and runs at once. As with Granum's own, all elements are computed, and `where` picks among them."""
    rest = {key: value for key, value in options.items() if key not in ("out", "where")}
    try:
        operands = list(map(_operand, inputs))
        dtypes = _result_dtypes(ufunc, operands, rest)
    except NotNumeric:
        return by_numpy.call(ufunc, inputs, options)
    shape = elementwise.broadcast_shapes(*[getattr(value, "shape", ()) for value in operands])
    if prod(shape) <= max(limits.at_once, 1):
        found = by_numpy.call(ufunc, tuple(operands), rest)
        results = list(found) if ufunc.nout > 1 else [found]
    else:
        results = [from_base(base) for base in _results(ufunc, operands, shape, dtypes, rest)]
    casting, where = options.get("casting", "same_kind"), options.get("where", True)
    for place, out in enumerate(options.get("out", ())):
        if out is not None:
            results[place] = elementwise.deliver("positive", as_array(results[place]), out, casting, where)
    return results[0] if ufunc.nout == 1 else tuple(results)
