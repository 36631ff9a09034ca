"""The pattern and the values of a matrix, from what users have."""

from importlib import import_module
from itertools import accumulate
from typing import Any

import numpy
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.index.checks import extremes
from .._core.layouts import blocks_of
from .._core.library_calls import Result, library_call
from .._numpy.assembly import repeat
from .._numpy.creation import arange, ones
from .._numpy.selection import nonzero
from ..comms.geometry.layouts import REPLICATED, Layout
from ..kernels.policy import SMALL
from ..kernels.spaces.vendor import require_scipy
from ..runtime.algorithms.csr.assembly import Assembly
from ..runtime.algorithms.csr.pattern import Frame, Pattern, even_cuts, index_type, layout_of, uploaded
from ..runtime.context import context
from ..runtime.graph import agreement, taping
from ..runtime.graph.bases import check_room
from ._parts import begin_pattern, entry_type, from_parts, matrix_shape, own_part

Stored = tuple[Pattern, ndarray]


def _indices(given: Any, name: str) -> ndarray:
    array = as_array(given)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one axis, not the shape {array.shape}: use `ravel`")
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must be integers, not {array.dtype}")
    return array


def _extent(indices: ndarray, axis: int, given: int | None) -> int:
    """That of the matrix along an axis, which must hold all of these indices."""
    if not indices.size:
        if given is None:
            raise ValueError("cannot infer dimensions from zero sized index arrays")
        return given
    ((lowest, highest),) = extremes([indices])
    if lowest < 0:
        raise ValueError(f"negative axis {axis} index: {lowest}")
    if given is not None and highest >= given:
        raise ValueError(f"axis {axis} index {highest} exceeds matrix dimension {given}")
    return highest + 1 if given is None else given


def _narrowed(indices: ndarray, axis: int, given: int | None) -> tuple[ndarray, int]:
    """Checked indices in the smallest dtype for their extent, and that extent."""
    narrow = indices.astype(index_type(given or 0), copy=False)  # first, to share the pass that checks them
    extent = _extent(indices, axis, given)
    return narrow if narrow.dtype == index_type(extent) else indices.astype(index_type(extent), copy=False), extent


class Triplets:
    """Checked rows and columns, and the way from a value for each to the entries of the matrix."""

    def __init__(self, coords: Any, shape: Any) -> None:
        begin_pattern()
        rows, columns = coords
        rows, columns = _indices(rows, "the rows"), _indices(columns, "the columns")
        if rows.shape != columns.shape:
            raise ValueError(f"there are {len(rows)} rows but {len(columns)} columns: each triplet needs both")
        height, width = (None, None) if shape is None else matrix_shape(shape)
        (rows, height), (columns, width) = _narrowed(rows, 0, height), _narrowed(columns, 1, width)
        frame = Frame.usual(matrix_shape((height, width)), len(rows))
        check_room(frame.shape[:1], numpy.dtype(numpy.int64))
        self._count, self._layout = len(rows), self._layout_for(rows, frame)
        self._assembly = Assembly(frame, own_part(rows, self._layout), own_part(columns, self._layout))

    @staticmethod
    def _layout_for(rows: ndarray, frame: Frame) -> Layout:
        """For a sharded matrix, each triplet must be on one rank."""
        if frame.row_cuts is None:
            return REPLICATED
        return layout_of(even_cuts(len(rows))) if (own := blocks_of(rows)) is REPLICATED else own

    def stored(self, values: Any, dtype: DTypeLike | None) -> Stored:
        given, pattern = as_array(values, dtype), self._assembly.pattern
        if given.shape != (self._count,):
            raise ValueError(f"expected {self._count} values, one for each triplet, but got the shape {given.shape}")
        given = given.astype(entry_type(given.dtype if dtype is None else dtype), copy=False)
        begin_pattern()
        if pattern.nnz and taping.follows(given._base):
            return pattern, assembled(given, self)
        return pattern, self.entries(given)

    @property
    def nnz(self) -> int:
        return self._assembly.pattern.nnz

    def entries(self, values: ndarray) -> ndarray:
        """The values of the matrix, from one for each triplet."""
        own = self._assembly.entries(own_part(values, self._layout))
        return from_parts(own, self.nnz, self._assembly.pattern.entry_layout)

    def by_triplet(self, entries: ndarray) -> ndarray:
        """For each triplet, the value of its entry."""
        begin_pattern()
        own = self._assembly.by_triplet(own_part(entries, self._assembly.pattern.entry_layout))
        return from_parts(own, self._count, self._layout)


@library_call(lambda values, triplets: Result((triplets.nnz,), values.dtype))
def assembled(values: ndarray, triplets: Triplets) -> ndarray:
    """As a node, for a gradient's tape."""
    return triplets.entries(values)


def _checked(source: Any, shape: Any, dtype: DTypeLike | None) -> Any:
    """A SciPy CSR array whose indices are safe to follow, ascending and distinct. The source stays as it is."""
    require_scipy()
    if type(source).__module__.startswith("cupyx."):
        source = source.get()
    matrix = import_module("scipy.sparse").csr_array(source, shape=shape, dtype=dtype)
    matrix_shape(matrix.shape)
    entry_type(matrix.dtype)
    matrix.check_format(full_check=True)
    if (numpy.diff(matrix.indptr) < 0).any():
        raise ValueError("indptr must be a non-decreasing sequence")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _from_scipy(matrix: Any, rows: range, frame: Frame) -> Stored:
    """`rows` are those of SciPy's matrix that become this rank's."""
    starts = matrix.indptr[rows.start : rows.stop + 1]
    own = slice(int(starts[0]), int(starts[-1]))
    columns = uploaded(matrix.indices[own], index_type(frame.shape[1]))
    pattern = Pattern(frame, uploaded(starts - starts[0], index_type(len(columns))), columns)
    return pattern, from_parts(uploaded(matrix.data[own], entry_type(matrix.dtype)), pattern.nnz, pattern.entry_layout)


def from_local_rows(rows: Any, shape: Any, dtype: DTypeLike | None) -> Stored:
    begin_pattern()
    job = context().job
    with job.together("sparse rows"):
        if _has_arrays(rows):
            raise TypeError("a rank's own rows are made from its own data, such as `x.local`, not from Granum's arrays")
        own = _checked(rows, shape, dtype)
    counts, widths, dtypes = zip(*job.share((*own.shape, own.dtype)))
    if len(set(widths)) > 1:
        raise ValueError(f"the rows of all ranks must have one length, but they have {sorted(set(widths))}")
    cuts = (0, *accumulate(map(int, counts)))
    frame = Frame.of((cuts[-1], int(widths[0])), cuts if job.size > 1 else None)
    return _from_scipy(own.astype(numpy.result_type(*dtypes), copy=False), range(own.shape[0]), frame)


def _has_arrays(source: Any) -> bool:
    if isinstance(source, tuple | list) and len(source) <= 3:
        return any(map(_has_arrays, source))
    return isinstance(source, ndarray) and source.ndim > 0


def _from_dense(array: ndarray, shape: Any, dtype: DTypeLike | None) -> Stored:
    if matrix_shape(array.shape) != array.shape if shape is None else matrix_shape(shape) != array.shape:
        raise ValueError(f"inconsistent shapes: {shape} != {array.shape}")
    coords = nonzero(ones(array.shape, bool) if taping.follows(array._base) else array)  # a zero has a gradient too
    return Triplets(coords, array.shape).stored(array[coords], dtype)


def _from_compressed(values: Any, columns: Any, indptr: Any, shape: Any, dtype: DTypeLike | None) -> Stored:
    starts, columns = _indices(indptr, "indptr").astype("i8", copy=False), _indices(columns, "indices")
    if not len(starts) or (shape is not None and matrix_shape(shape)[0] != len(starts) - 1):
        raise ValueError(f"indptr has {len(starts)} elements, but needs one more than the matrix has rows")
    lengths = starts[1:] - starts[:-1]
    if starts[0] != 0 or starts[-1] != len(columns) or (lengths < 0).any():
        raise ValueError("indptr must be a non-decreasing sequence from 0 to the count of indices")
    shape = (len(lengths), _extent(columns, 1, None)) if shape is None else shape
    return Triplets((repeat(arange(len(lengths)), lengths), columns), shape).stored(values, dtype)


def from_source(source: Any, shape: Any, dtype: DTypeLike | None) -> Stored:
    """What SciPy's `csr_array` takes. Granum's arrays and long triplets are worked on by all ranks together."""
    begin_pattern()
    parts = len(source) if isinstance(source, tuple) else 0
    if parts == 2 and (_has_arrays(source) or (type(source[0]) is numpy.ndarray and source[0].size > SMALL)):
        return Triplets(source[1], shape).stored(source[0], dtype)
    if parts == 3 and _has_arrays(source):
        return _from_compressed(source[0], source[1], source[2], shape, dtype)
    if _has_arrays(source):
        return _from_dense(as_array(source), shape, dtype)
    matrix = _checked(source, shape, dtype)
    frame = Frame.usual(matrix_shape(matrix.shape), matrix.nnz)
    if frame.row_cuts:
        agreement.require([matrix.data, matrix.indices, matrix.indptr])
    return _from_scipy(matrix, frame.rows, frame)
