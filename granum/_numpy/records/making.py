"""Makes records, column by column."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy
from numpy.typing import NDArray

from ..._core import sources
from ..._core.array import ndarray
from ..._core.layouts import ArrayLayout, Split, chosen_layout
from ..._core.namespace import public
from ...comms.geometry.layouts import REPLICATED, Layout, balanced, make_layout
from ...comms.geometry.views import Shape
from ...kernels.operations import DType
from ...runtime.context import context
from .array import Column, Records, with_numpys_rows
from .fields import is_numeric, is_records, names_of, native


def with_own_axes(layout: Layout, own: Shape) -> Layout:
    """The layout of a column, given that of the records. A field's own axes are not cut."""
    if layout is REPLICATED or not all(own):
        return REPLICATED
    return make_layout([*layout.cuts, *((0, n) for n in own)], [*layout.owners, *[(0,)] * len(own)], layout.origin)


def usual_layout(shape: Shape, dtype: DType) -> Layout:
    """That of an array of this shape; but few records with large fields are sharded too."""
    state, widest = context(), max((prod(dtype[name].shape) for name in names_of(dtype)), default=1)
    return REPLICATED if not shape or state.replicates(prod(shape) * widest) else balanced(shape, state.ranks)


def built(
    shape: Shape, dtype: DType, layout: Layout | None, numbers: Callable[[DType, ArrayLayout], ndarray]
) -> Column:
    """An array of any dtype, whose columns of numbers come from `numbers`. The others hold zeros."""
    layout = layout or usual_layout(shape, dtype)
    if is_numeric(dtype):
        return numbers(native(dtype), ArrayLayout(shape, layout))
    if not is_records(dtype):
        return numpy.zeros(shape, dtype)
    dtype, columns = native(dtype), {}
    for name in names_of(dtype):
        own = dtype[name].shape
        columns[name] = built((*shape, *own), dtype[name].base, with_own_axes(layout, own), numbers)
    return Records(columns, dtype)


def zeros(shape: Shape, dtype: DType, split: Split = None) -> Records:
    records: Records = built(
        shape, dtype, chosen_layout(split, shape), lambda kind, cuts: public.zeros(cuts.shape, kind, split=cuts)
    )
    return records


def from_host(values: NDArray[Any], layout: Layout | None = None) -> Column:
    """A copy of a NumPy array of any dtype, of whose numbers each rank keeps its own part."""
    if is_numeric(values.dtype):
        split = None if layout is None else ArrayLayout(values.shape, layout)
        return public.asarray(values, split=split) if values.ndim else public.asarray(values[None]).reshape(())
    if not is_records(values.dtype):
        return values.copy()  # a view would keep the other columns alive
    layout, dtype = layout or usual_layout(values.shape, values.dtype), native(values.dtype)
    columns = {name: from_host(values[name], with_own_axes(layout, dtype[name].shape)) for name in names_of(dtype)}
    return Records(columns, dtype)


def resplit(records: Records, split: Split) -> Records:
    copy = zeros(records.shape, records.dtype, split)
    copy[...] = records
    return copy


def converted(value: Any, dtype: DType | None, split: Split, copy: bool | None) -> Any:
    """`asarray`, for a value that holds records or a dtype that asks for them."""
    if isinstance(value, Records) and split is None and (dtype is None or dtype == value.dtype):
        return Records((value.copy("K") if copy else value)._columns, value.dtype) if copy or not value.ndim else value
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if dtype is not None and not is_records(dtype):
        raise TypeError(f"Cannot cast records to {dtype}: pick a field by its name")
    if not isinstance(value, Records | ndarray):
        values = numpy.asarray(with_numpys_rows(sources.without_mask(value)), dtype)
        return from_host(values, chosen_layout(split, values.shape))
    records = zeros(value.shape, value.dtype if dtype is None else dtype, split)
    records[...] = value
    return records
