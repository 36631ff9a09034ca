"""QR of a tall matrix on all ranks, with the signs of LAPACK's factors."""

from typing import Any

import numpy
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.handle import from_base
from .._numpy.creation import eye, zeros
from ..comms.geometry.layouts import make_layout, on_grid
from ..runtime.algorithms.blas import array_module, gemm
from ..runtime.algorithms.shards import copy_into, shards_in
from ..runtime.context import context
from ..runtime.graph import record
from ._stacks import adjoint, on_stacks

_FAN_IN = 4  # triangles that one rank joins at each level of TSQR, at least
_ROWS_PER_COLUMN = 8  # in a rank's share, so that the triangles that one rank joins are no larger than that share
_NARROWEST, _WIDEST = 32, 256  # panels


def whole_qr(array: ndarray, mode: str, limited: bool = True) -> list[ndarray]:
    rows, columns = array.shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    results = [((rows, inner), array.dtype), ((inner, columns), array.dtype)][mode == "r" :]
    return on_stacks("qr", [array], results, "QR did not converge", limited=limited, mode=mode)


def tall_qr(array: ndarray, mode: str) -> list[ndarray]:
    ranks, (rows, columns) = context().ranks, array.shape
    width = max(rows // (_ROWS_PER_COLUMN * ranks), _NARROWEST)
    return _tsqr(array, mode, ranks) if columns <= width else _by_panels(array, mode, min(width, _WIDEST))


def _tsqr(array: ndarray, mode: str, most_parts: int) -> list[ndarray]:
    """Each rank reduces its rows to a triangle, and the stack of those is factored in the same way on fewer ranks.

    The first rows join that stack as they are, which gives the factors the signs of LAPACK's.
    """
    rank, (rows, n) = context().rank, array.shape
    parts = min(most_parts, rows // (2 * n))
    if parts < 2:
        return whole_qr(array, mode, limited=False)
    by_rows = on_grid(array.shape, (parts, 1))
    stacked = make_layout([[0, *range(2 * n, (parts + 2) * n, n)], [0, n]], [range(parts), [0]])
    own, head = shards_in(array._base, array._view, by_rows).values, n * (rank == 0)
    triangles = record.new_base(((parts + 1) * n, n), array.dtype, stacked)
    if rank < parts:
        local = array_module().linalg.qr(own[head:], mode)
        copy_into(triangles.shard()[:head], own[:head])
        copy_into(triangles.shard()[head:], local if mode == "r" else local[1])
    joined = _tsqr(from_base(triangles), mode, parts // _FAN_IN)
    if mode == "r":
        return joined
    turn = shards_in(joined[0]._base, joined[0]._view, stacked).values
    q = record.new_base(array.shape, array.dtype, by_rows)
    if rank < parts:
        copy_into(q.shard()[:head], turn[:head])
        gemm(local[0], turn[head:], q.shard()[head:])
    return [from_base(q), joined[1]]


def _reflection(top: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Given the top square of orthonormal columns Q: signs S, and the K for which, with W = I - QS, I - W K W^H is the
    product of Householder's reflections whose first columns are QS.

    The signs are those that keep the pivots of an LU of W away from zero.
    """
    rest, signs = top.copy(), numpy.ones(len(top), top.real.dtype)
    with numpy.errstate(all="ignore"):
        for k in range(len(top)):
            signs[k] = -1 if rest[k, k].real > 0 else 1
            rest[k + 1 :, k + 1 :] -= numpy.outer(rest[k + 1 :, k] / (rest[k, k] - signs[k]), rest[k, k + 1 :])
        core = numpy.linalg.inv(numpy.eye(len(top), dtype=top.dtype) - top * signs).conj().T.copy()
    for small in (signs, core):
        context().job.broadcast(small)  # the host's rounding may differ between ranks
    return signs, core


def _by_panels(array: ndarray, mode: str, width: int) -> list[ndarray]:
    """Householder's method in blocks: TSQR factors a panel of columns, and matrix products reflect the rest."""
    rows, columns = array.shape
    work, r, reflections = array.copy(), zeros((columns, columns), array.dtype), []
    for first in range(0, columns, width):
        last = min(first + width, columns)
        q, r[first:last, first:last] = _tsqr(work[first:, first:last], "reduced", context().ranks)
        signs, core = map(as_array, _reflection(q[: last - first].to_numpy()))
        w = eye(rows - first, last - first, dtype=array.dtype) - q * signs
        if last < columns:
            work[first:, last:] -= w @ (adjoint(core) @ (adjoint(w) @ work[first:, last:]))
            r[first:last, last:] = work[first:last, last:] * signs[:, None]
        if mode != "r":
            work[first:, first:last] = w
            reflections.append((first, last, signs, core))
    if mode == "r":
        return [r]
    q = eye(rows, columns, dtype=array.dtype)
    for first, last, signs, core in reflections[::-1]:
        w = work[first:, first:last]
        q[first:last, first:last] *= signs
        q[first:, first:] -= w @ (core @ (adjoint(w) @ q[first:, first:]))
    return [q, r]
