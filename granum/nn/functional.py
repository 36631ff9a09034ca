"""The functions behind the layers, as in `torch.nn.functional`."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.forms import as_shape
from .._numpy.reductions import reduce, wide
from ..comms.geometry.views import Shape, View, broadcast, select, whole
from ..kernels.operations import FLOAT16
from ._arithmetic import narrowed, real_floats, row_products, widened

__all__ = ["linear", "embedding", "layer_norm", "rms_norm", "softmax", "gelu", "silu", "relu"]


def _parameter(name: str, value: Any, shape: Shape) -> ndarray:
    array = as_array(value)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


def linear(input: Any, weight: Any, bias: Any = None) -> ndarray:
    """`input @ weight.T + bias`, with a weight of shape (outputs, inputs)."""
    x, matrix = real_floats(input, "linear"), as_array(weight)
    if matrix.ndim != 2 or x.shape[-1:] != matrix.shape[1:]:
        raise ValueError(f"linear: an input of shape {x.shape} does not fit a weight of shape {matrix.shape}")
    if x.ndim > 2 and x.shape[-2] == 1:
        return linear(x[..., 0, :], matrix, bias)[..., None, :]  # a batch of single tokens shares one pass
    result = row_products(widened(x), matrix) if x.ndim > 1 else row_products(widened(x)[None], matrix)[0]
    if bias is not None:
        result = result + _parameter("bias", bias, matrix.shape[:1])
    return narrowed(result, x) if x.dtype == FLOAT16 == numpy.promote_types(x.dtype, matrix.dtype) else result


def embedding(input: Any, weight: Any) -> ndarray:
    """The rows of `weight` that `input` names. Negative numbers are refused, not counted from the end."""
    ids, table = input if isinstance(input, ndarray) else numpy.asarray(input), as_array(weight)
    if table.ndim != 2:
        raise ValueError(f"embedding: the weight must have two axes, not the shape {table.shape}")
    if ids.dtype.kind not in "iu":
        raise TypeError(f"embedding needs integers, not {ids.dtype}")
    if ids.size and (lowest := int(ids.min())) < 0:
        raise IndexError(f"index {lowest} is out of bounds for an embedding of {len(table)} rows")
    return table[ids] if ids.ndim else table[int(ids)].copy()


@lru_cache(maxsize=1024)
def _spread_view(reduced: Shape, shape: Shape, axes: Shape) -> View:
    index = [None if axis in axes else slice(None) for axis in range(len(shape))]
    return broadcast(select(whole(reduced), index), shape)


def _spread(name: str, x: ndarray, axes: Shape) -> ndarray:
    """A reduction, seen in the shape of `x`, so that what follows fuses into one kernel."""
    result = reduce(name, x, axes, wide(x.dtype) if name == "add" else x.dtype).astype(x.dtype, copy=False)
    return result._through(_spread_view(result.shape, x.shape, axes))


def _normalize(x: ndarray, normalized_shape: Any, weight: Any, bias: Any, eps: float, centre: bool) -> ndarray:
    shape = as_shape(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"an input of shape {x.shape} does not end in the normalized shape {shape}")
    axes, count = tuple(range(x.ndim - len(shape), x.ndim)), float(math.prod(shape))
    y = widened(x)
    if centre:
        y = y - _spread("add", y, axes) / count
    y = y / apply("sqrt", _spread("add", y * y, axes) / count + float(eps))
    if weight is not None:
        y = y * _parameter("weight", weight, shape)
    if bias is not None:
        y = y + _parameter("bias", bias, shape)
    return narrowed(y, x)


def layer_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> ndarray:
    """Zero mean and unit variance over the last axes, then `weight` and `bias`."""
    return _normalize(real_floats(input, "layer_norm"), normalized_shape, weight, bias, eps, centre=True)


def rms_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, eps: float | None = None
) -> ndarray:
    """Unit mean square over the last axes, then `weight`. `eps` defaults to that of the working precision."""
    x = real_floats(input, "rms_norm")
    if eps is None:
        eps = float(numpy.finfo(numpy.promote_types(x.dtype, "f4")).eps)
    return _normalize(x, normalized_shape, weight, None, eps, centre=False)


def softmax(input: Any, dim: int = -1) -> ndarray:
    """Exponentials that sum to one along `dim`, without overflow. `-inf` masks an element."""
    x = real_floats(input, "softmax")
    axes, y = (normalize_axis_index(dim, x.ndim),), widened(x)
    y = apply("exp", y - _spread("maximum", y, axes))
    return narrowed(y / _spread("add", y, axes), x)


def _gated(x: ndarray, minus_logit: ndarray) -> ndarray:
    return x / (1.0 + apply("exp", minus_logit))


def gelu(input: Any, approximate: str = "none") -> ndarray:
    """`x` times the normal distribution function; `approximate="tanh"` is the form that GPT-2 uses."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    x = real_floats(input, "gelu")
    y = widened(x)
    if approximate == "none":
        return narrowed(0.5 * y * apply("erfc", y * -math.sqrt(0.5)), x)
    # (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u)), which vectorises and does not cancel.
    slope = -2 * math.sqrt(2 / math.pi)
    return narrowed(_gated(y, y * (slope + 0.044715 * slope * y * y)), x)


def silu(input: Any) -> ndarray:
    """`x / (1 + exp(-x))`. It fuses with its neighbours."""
    x = real_floats(input, "silu")
    y = widened(x)
    return narrowed(_gated(y, -y), x)


def relu(input: Any) -> ndarray:
    """`maximum(x, 0)`. It fuses with its neighbours."""
    return apply("maximum", input, 0)
