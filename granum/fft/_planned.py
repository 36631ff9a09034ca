"""Transforms that one call of a GPU's library does, on memory as it lies.

The library does not scale. On one rank, the operand is therefore cast and scaled in the window, where that fuses with
whatever computes it.
"""

from functools import cache, lru_cache
from math import prod
from typing import NamedTuple

import numpy

from .._core.array import ndarray
from ..comms.geometry.layouts import REPLICATED
from ..comms.geometry.views import Shape, whole
from ..kernels import launch
from ..kernels.launch import Pointer
from ..kernels.operations import DType, Operator, copy_as, resolve
from ..kernels.spaces.vendor import Kind, Transform
from ..kernels.workunits import spectra
from ..runtime.context import context
from ..runtime.graph import record, taping
from ..runtime.graph.bases import Base
from ..runtime.graph.calls import LIBRARY, BareAlgorithm
from ..runtime.plan.steps import Stored


def scale_of(n: int, inverse: bool, norm: str) -> float:
    return float(n**-0.5 if norm == "ortho" else 1 / n if inverse == (norm == "backward") else 1)


class Planned(NamedTuple):
    """`lengths` are the full ones of the `axes`, and `scale` is what the norm asks for."""

    kind: Kind
    axes: Shape
    lengths: Shape
    norm: str
    scale: float
    source_dtype: DType
    source_shape: Shape
    dtype: DType
    shape: Shape
    transform: Transform

    def run(self, target: int, source: int) -> None:
        """Between these addresses. Only a transform to real points is scaled, since it needs a copy anyway."""
        space, dtype, size = context().space, self.source_dtype, prod(self.source_shape)
        space.take_stream()
        if self.kind is Kind.TO_REAL:
            copy = space.pool.take(size * dtype.itemsize)
            *others, length = self.lengths
            planes, rows = [1, 1, *[n for _, n in sorted(zip(self.axes, others)) if n > 1]][-2:]
            arguments = Pointer(copy.address, dtype), Pointer(source, dtype), self.dtype.type(self.scale)
            launch.call(space, spectra.copy_symmetric, size, *arguments, planes, rows, length)
            source = copy.address
        elif source % self.dtype.itemsize:  # another library's array may begin anywhere
            copy = space.pool.take(size * dtype.itemsize)
            space.compute.copy(copy.address, source, size * dtype.itemsize)
            source = copy.address
        self.transform(target, source)


@lru_cache(maxsize=256)
def planned(kind: Kind, shape: Shape, axes: Shape, dtype: DType, norm: str) -> Planned | None:
    """`shape` has the full lengths, and `dtype` gives the precision. None if the library needs several calls."""
    spectral = numpy.result_type(dtype, 1j)
    if (transform := context().space.vendor.plan_transform(kind, shape, axes, spectral)) is None:
        return None
    real, lengths = numpy.finfo(spectral).dtype, tuple([shape[axis] for axis in axes])
    halved = tuple([n // 2 + 1 if axis == axes[-1] else n for axis, n in enumerate(shape)])
    source = (real if kind is Kind.FROM_REAL else spectral, halved if kind is Kind.TO_REAL else shape)
    result = (real if kind is Kind.TO_REAL else spectral, halved if kind is Kind.FROM_REAL else shape)
    scale = scale_of(prod(lengths), kind in (Kind.INVERSE, Kind.TO_REAL), norm)
    return Planned(kind, axes, lengths, norm, scale, *source, *result, transform)


def by_plan(kind: Kind, result: Base, source: Base, axes: Shape, norm: str) -> bool:
    """Transform the shard of a computed base, and say so, if one call does that."""
    state, full = context(), result if kind is Kind.TO_REAL else source
    if not state.space.vendor.plans_transforms:
        return False
    assert full.layout is not None and result.buffer is not None and source.buffer is not None
    if (plan := planned(kind, full.layout.local_shape(full.shape, state.rank), axes, full.dtype, norm)) is None:
        return False
    plan.run(result.buffer.address, source.buffer.address)
    if plan.scale != 1 and kind is not Kind.TO_REAL:
        parts = Pointer(result.buffer.address, numpy.finfo(plan.dtype).dtype)
        launch.call(state.space, spectra.multiply_by, 2 * prod(plan.shape), parts, parts.dtype.type(plan.scale))
    return True


class _Scaling(Operator):
    """A complex number times a real one. A complex product would make a NaN of the zero beside an infinity."""

    __slots__ = ()

    def spell(self, operands: list[str]) -> str:
        return "complex(({0}).real * {1}, ({0}).imag * {1})".format(*operands)


@cache
def _scaling(dtype: DType) -> Operator:
    if dtype.kind == "c":
        return _Scaling("multiply", (dtype, numpy.finfo(dtype).dtype), dtype)
    return resolve("multiply", dtype, dtype)


def _transform(source: Stored, plan: Planned) -> Stored:
    result = context().space.pool.take(prod(plan.shape) * plan.dtype.itemsize)
    plan.run(result.address, source.buffer.address)
    return Stored(whole(plan.shape), plan.dtype, REPLICATED, result)


def _transform_in_place(values: Stored, plan: Planned) -> None:
    plan.run(values.buffer.address, values.buffer.address)


TRANSFORM, _IN_PLACE = BareAlgorithm(LIBRARY, _transform), BareAlgorithm(LIBRARY, _transform_in_place)


def record_planned(plan: Planned, array: ndarray) -> Base:
    """The transform of an array that has the plan's shape, in a job of one rank."""
    base, view, dtype = array._base, array._view, plan.source_dtype
    if plan.scale != 1 and plan.kind is not Kind.TO_REAL:
        base = record.define(_scaling(dtype), view.points(), [(base, view), plan.scale])
    elif base.dtype != dtype or not view.whole:
        base = record.define(copy_as(dtype), view.points(), [(base, view)])
    if base is not array._base and plan.dtype == dtype and taping.tape is None:
        _IN_PLACE.update((base, view.points()), [], plan)
        return base
    return TRANSFORM.make([(base, view.points())], plan.shape, plan.dtype, plan)
