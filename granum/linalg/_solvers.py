"""LU and Cholesky factorizations, and what they solve."""

from typing import Any, NamedTuple

import numpy
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.elementwise import apply, broadcast_shapes
from .._core.handle import from_base
from .._core.library_calls import Result, library_call, like_first
from .._numpy import diagonals
from .._numpy.creation import arange, copy, eye
from .._numpy.diagonals import tril, triu
from .._numpy.shapes import broadcast_to, moveaxis, reshape_temporary
from ..comms.geometry.layouts import REPLICATED, balanced
from ..runtime.algorithms import factorizations
from ..runtime.algorithms.blas import vendor
from ..runtime.algorithms.shards import copy_into, redistributed, shards_in
from ..runtime.context import context
from ._stacks import adjoint, doubled, floating, is_spread, matrices, on_stacks, real_dtype

_LEAF = 256  # rows of a triangle that every rank fetches whole
_SINGULAR = "Singular matrix"
_PIVOT = numpy.dtype("int32")


class SlogdetResult(NamedTuple):
    sign: ndarray
    logabsdet: ndarray


def _like_sides(matrix: ndarray, sides: ndarray, *_: Any) -> Result:
    return like_first(sides)


@library_call(like_first, can_fail=True)
def _spread_cholesky(array: ndarray) -> ndarray:
    return from_base(factorizations.cholesky(array._base, array._view))


def cholesky(a: Any, /, *, upper: bool = False) -> ndarray:
    """The triangular factor of a positive definite Hermitian matrix, or of each in a stack.

    A sharded matrix is factored in blocks by all ranks. One that is not definite raises LinAlgError on every rank.
    """
    array = matrices(a, square=True)
    # The upper triangle of a matrix is the lower one of its transpose, whose factor is the transpose of the one wanted.
    array = array.swapaxes(-1, -2) if upper else array
    if is_spread(array):
        factor = _spread_cholesky(doubled(array)).astype(array.dtype, copy=False)
    else:
        (factor,) = on_stacks("cholesky", [array], [(array.shape[-2:], array.dtype)], "Matrix is not positive definite")
    return factor.swapaxes(-1, -2) if upper else factor


def _factored(array: ndarray) -> tuple[ndarray, NDArray[Any]]:
    if not array.size:
        return array.copy(), numpy.empty(0, numpy.int32)
    factors, pivots = factorizations.lu(array._base, array._view)
    return from_base(factors), pivots


def _row_order(pivots: NDArray[Any], rows: int) -> NDArray[Any]:
    """The rows of the matrix in the order in which the factors give them."""
    order = list(range(rows))
    for row, other in enumerate(pivots.tolist()):
        order[row], order[other] = order[other], order[row]
    return numpy.array(order, numpy.int64)


def _factor_results(array: ndarray) -> list[Result]:
    return [like_first(array), Result((min(array.shape),), _PIVOT), Result(array.shape[:1], _PIVOT)]


@library_call(_factor_results, can_fail=True)
def _factors_and_rows(array: ndarray) -> list[ndarray]:
    """The factors, the pivots, and the place of each row of the matrix in the factors."""
    factors, pivots = _factored(array)
    return [factors, as_array(pivots, _PIVOT), as_array(numpy.argsort(_row_order(pivots, len(array))), _PIVOT)]


def lu_factor(a: Any) -> tuple[ndarray, ndarray]:
    """As SciPy's: both factors in one matrix, and the row that each row was exchanged with."""
    factors, pivots, _ = _factors_and_rows(matrices(a, single=True))
    return factors, pivots


def lu(a: Any, permute_l: bool = False, *, p_indices: bool = False) -> tuple[ndarray, ...]:
    """As SciPy's: `p, l, u` with `a == p @ l @ u`, or `a == l[p] @ u` with `p_indices`, or `p @ l, u`."""
    factors, pivots, places = _factors_and_rows(matrices(a, single=True))
    rows, rank = len(factors), len(pivots)
    lower = tril(factors[:, :rank], -1) + eye(rows, rank, dtype=factors.dtype)
    factors[...] = triu(factors)  # in place, which spares a matrix
    upper = factors if rank == rows else factors[:rank].copy()
    if permute_l:
        return lower[places], upper
    if p_indices:
        return places, lower, upper
    return (places[:, None] == arange(rows)).astype(real_dtype(factors.dtype)), lower, upper


def _solve_leaf(triangle: ndarray, x: ndarray, **options: bool) -> None:
    """Each rank solves for some of the columns."""
    ranks, solve_locally = context().ranks, vendor("linalg").solve_triangular
    corner = shards_in(triangle._base, triangle._view, REPLICATED).values
    solved = redistributed(x._base, x._view, balanced(x.shape, ranks, (1,)) if ranks > 1 else REPLICATED)
    if (own := solved.shard()).size:
        copy_into(own, solve_locally(corner, own, check_finite=False, **options))
    x[...] = from_base(solved)


def _substitute(triangle: ndarray, x: ndarray, lower: bool, unit_diagonal: bool) -> None:
    """Overwrite `x` with the solution. Nearly all the work is in the products, which choose what to move."""
    if len(x) <= _LEAF or context().ranks == 1:
        _solve_leaf(triangle, x, lower=lower, unit_diagonal=unit_diagonal)
        return
    first, second = (slice(None, len(x) // 2), slice(len(x) // 2, None))[:: 1 if lower else -1]
    _substitute(triangle[first, first], x[first], lower, unit_diagonal)
    x[second] -= triangle[second, first] @ x[first]
    _substitute(triangle[second, second], x[second], lower, unit_diagonal)


def _system(a: Any, b: Any) -> tuple[ndarray, ndarray]:
    matrix, sides = floating(matrices(a, square=True, single=True), b)
    if sides.ndim not in (1, 2) or len(sides) != len(matrix):
        raise ValueError(f"shapes of a {matrix.shape} and b {sides.shape} are incompatible")
    return matrix, sides


def _check_diagonal(triangle: ndarray) -> None:
    if (diagonals.diagonal(triangle) == 0).any():
        raise LinAlgError(_SINGULAR)


def _transposed(matrix: ndarray, trans: Any) -> ndarray:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return matrix if trans in (0, "N") else matrix.T if trans in (1, "T") else adjoint(matrix)


def _solved(triangle: ndarray, x: ndarray, *sweeps: tuple[bool, bool]) -> ndarray:
    for lower, unit_diagonal in sweeps if x.size else ():
        _substitute(triangle, x if x.ndim == 2 else x[:, None], lower, unit_diagonal)
    return x


def solve_triangular(a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False) -> ndarray:
    """As SciPy's. The other triangle of `a` is never read."""
    return _solve_triangle(*_system(a, b), trans, lower, unit_diagonal)


@library_call(_like_sides, can_fail=True)
def _solve_triangle(matrix: ndarray, sides: ndarray, trans: Any, lower: bool, unit_diagonal: bool) -> ndarray:
    triangle = _transposed(matrix, trans)
    if not unit_diagonal:
        _check_diagonal(matrix)
    return _solved(triangle, sides.copy(), (bool(lower) == (triangle is matrix), bool(unit_diagonal)))


def lu_solve(lu_and_piv: tuple[Any, Any], b: Any, trans: Any = 0) -> ndarray:
    """Solve with the result of `lu_factor`."""
    return _solve_factored(*_system(lu_and_piv[0], b), as_array(lu_and_piv[1]), trans)


@library_call(_like_sides, can_fail=True)
def _solve_factored(factors: ndarray, sides: ndarray, exchanges: Any, trans: Any) -> ndarray:
    triangles = _transposed(factors, trans)
    pivots = exchanges.to_numpy()
    if pivots.shape != (len(factors),) or ((pivots < 0) | (pivots >= len(factors))).any():
        raise ValueError(f"the pivots must be {len(factors)} row numbers, as lu_factor gives them")
    _check_diagonal(factors)
    order = _row_order(pivots, len(factors))
    if triangles is factors:
        return _solved(factors, sides[order], (True, True), (False, False))
    return _solved(triangles, sides.copy(), (True, False), (False, True))[numpy.argsort(order)]


@library_call(_like_sides, can_fail=True)
def _spread_solve(matrix: ndarray, sides: ndarray) -> ndarray:
    return lu_solve(_factored(matrix), sides)


def solve(a: Any, b: Any) -> ndarray:
    """The `x` of `a @ x = b`, for one matrix or a stack.

    A sharded matrix is factored by all ranks, with partial pivoting. A pivot of zero raises LinAlgError on every rank.
    """
    matrix, sides = floating(matrices(a, square=True), b)
    if not sides.ndim or sides.shape[max(sides.ndim - 2, 0)] != matrix.shape[-1]:
        raise ValueError(
            f"solve: a matrix of shape {matrix.shape} does not fit right-hand sides of shape {sides.shape}"
        )
    if matrix.ndim == 2 and sides.ndim > 2 and sides.size:
        columns = moveaxis(sides, -2, 0)
        return moveaxis(reshape_temporary(solve(matrix, columns.reshape(len(matrix), -1)), columns.shape), 0, -2)
    if sides.size and (is_spread(matrix) or (matrix.ndim == 2 and not context().replicates(sides.size))):
        return _spread_solve(doubled(matrix), doubled(sides)).astype(sides.dtype, copy=False)
    return _solve_stacks(matrix, sides[:, None])[..., 0] if sides.ndim == 1 else _solve_stacks(matrix, sides)


def _solve_stacks(matrix: ndarray, sides: ndarray) -> ndarray:
    if matrix.shape[:-2] != sides.shape[:-2]:
        stack = broadcast_shapes(matrix.shape[:-2], sides.shape[:-2])
        matrix, sides = (broadcast_to(array, stack + array.shape[-2:]) for array in (matrix, sides))
    if not sides.size:
        return copy(sides)
    return on_stacks("solve", [matrix, sides], [(sides.shape[-2:], sides.dtype)], _SINGULAR)[0]


def inv(a: Any) -> ndarray:
    """The inverse of a matrix, or of each in a stack. To apply it to a few vectors, `solve` costs less."""
    array = matrices(a, square=True)
    if not is_spread(array):
        return on_stacks("inv", [array], [(array.shape[-2:], array.dtype)], _SINGULAR)[0]
    return _spread_inverse(doubled(array)).astype(array.dtype, copy=False)


@library_call(like_first, can_fail=True)
def _spread_inverse(array: ndarray) -> ndarray:
    factors, pivots = _factored(array)
    _check_diagonal(factors)
    order = as_array(_row_order(pivots, len(array)))
    permutation = (order[:, None] == arange(len(array))).astype(array.dtype)
    return _solved(factors, permutation, (True, True), (False, False))


def slogdet(a: Any) -> SlogdetResult:
    """The sign of the determinant and the logarithm of its size, which does not overflow as `det` may."""
    array = matrices(a, square=True)
    if not is_spread(array):
        return SlogdetResult(*on_stacks("slogdet", [array], [((), array.dtype), ((), real_dtype(array.dtype))], ""))
    sign, logarithm = _spread_slogdet(doubled(array))
    return SlogdetResult(sign.astype(array.dtype), logarithm.astype(real_dtype(array.dtype)))


@library_call(lambda array: [Result((), array.dtype), Result((), real_dtype(array.dtype))], can_fail=True)
def _spread_slogdet(array: ndarray) -> SlogdetResult:
    factors, pivots = _factored(array)
    diagonal = diagonals.diagonal(factors)
    if (diagonal == 0).any():
        return SlogdetResult(as_array(0, array.dtype), as_array(-numpy.inf, real_dtype(array.dtype)))
    parity = -1 if numpy.count_nonzero(pivots != numpy.arange(len(pivots))) % 2 else 1
    return SlogdetResult((diagonal / abs(diagonal)).prod() * parity, apply("log", abs(diagonal)).sum())


def det(a: Any) -> ndarray:
    """The determinant of a matrix, or of each in a stack, from its LU factors. See `slogdet` for large ones."""
    array = matrices(a, square=True)
    if not is_spread(array):
        return on_stacks("det", [array], [((), array.dtype)], "")[0]
    sign, logarithm = slogdet(doubled(array))
    return (sign * apply("exp", logarithm)).astype(array.dtype)
