"""Padding, one axis after the other. Each side is filled as the front of a view; for the far side it is reversed."""

from typing import Any, cast

import numpy

from .._core import layouts
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply
from .._core.handle import is_followed
from .._core.namespace import public
from .._core.ordinary import by_numpy
from .creation import empty, linspace
from .shapes import moveaxis

_STATISTICS = {"maximum": "max", "minimum": "min", "mean": "mean", "median": "median"}
# The one option of each mode, and its default.
_OPTIONS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    **{mode: {} for mode in ("edge", "wrap", "empty")},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
}


def _pairs(values: Any, ndim: int) -> Any:
    """A value for each side of each axis."""
    if is_followed([values]):
        return public.broadcast_to(as_array(values), (ndim, 2))
    return numpy.broadcast_to(numpy.asarray(values), (ndim, 2))


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        by_axis, pad_width = pad_width, numpy.zeros((ndim, 2), int)
        for axis, width in by_axis.items():
            pad_width[axis] = _widths(width, 1)[0]
    widths = numpy.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (widths < 0).any():
        raise ValueError("index can't contain negative values")
    return list(_pairs(widths, ndim).tolist())


def _continue(line: ndarray, width: int, mode: str, odd: bool) -> None:
    """Wrap or mirror. Each turn copies all that is filled, so a wide margin takes few."""
    while width:
        filled = line[width:]
        source = filled[1:] if mode == "reflect" else filled
        count = min(width, len(source))
        values = source[-count:] if mode == "wrap" else source[:count][::-1]
        line[width - count : width] = 2 * filled[:1] - values if odd else values
        width -= count


def _statistic(values: ndarray, mode: str, length: Any) -> ndarray:
    if length is not None and round(length) < (mode in ("maximum", "minimum")):
        raise ValueError(f"stat_length of {length} yields no value for padding")
    result: ndarray = getattr(public, _STATISTICS[mode])(values[: None if length is None else round(length)], 0)
    return apply("rint", result) if values.dtype.kind in "iu" and result.dtype.kind == "f" else result


def _fill_front(line: ndarray, width: int, mode: str, option: Any) -> None:
    margin, values = line[:width], line[width:]
    if mode == "constant":
        margin[...] = option
    elif mode == "edge" or (mode in ("reflect", "symmetric") and len(values) == 1):
        margin[...] = values[:1]
    elif mode == "linear_ramp":
        end = option if is_followed(option) else option.item()
        margin[...] = linspace(end, values[0], width, endpoint=False, dtype=line.dtype)
    elif mode in _STATISTICS:
        margin[...] = _statistic(values, mode, option)
    elif mode != "empty":
        _continue(line, width, mode, option == "odd")


def pad(array: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> ndarray:
    """A larger copy with `pad_width` new elements before and after each axis, which `mode` fills.

    A function as `mode` runs through NumPy. For a stencil, slices or `granum.ndimage` spare this copy.
    """
    if callable(mode):
        return cast(ndarray, by_numpy.call(numpy.pad, (array, pad_width, mode), kwargs, False))
    source = as_array(array)
    if mode not in _OPTIONS:
        raise ValueError(f"mode {mode!r} is not supported: use one of {', '.join(_OPTIONS)}")
    if unknown := kwargs.keys() - _OPTIONS[mode].keys():
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {sorted(unknown)}")
    widths = _widths(pad_width, source.ndim)
    options = _pairs(next(iter((_OPTIONS[mode] | kwargs).values()), None), source.ndim)
    for axis, extent in enumerate(source.shape):
        if not extent and any(widths[axis]) and mode not in ("constant", "empty"):
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")
    shape = [extent + sum(pair) for extent, pair in zip(source.shape, widths)]
    result = empty(shape, source.dtype, split=layouts.padded(source, widths))
    inside = [slice(before, before + extent) for extent, (before, _) in zip(source.shape, widths)]
    result[(*inside, ...)] = source
    for axis, (before, after) in enumerate(widths):
        line = moveaxis(result[(..., *inside[axis + 1 :])], axis, 0)
        for side, width, option in zip(
            (line[: len(line) - after], line[before:][::-1]), (before, after), options[axis]
        ):
            if width and side.size:
                _fill_front(side, width, mode, option)
    return result
