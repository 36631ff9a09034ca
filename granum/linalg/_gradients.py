"""The rules of the solvers and the factorizations."""

from collections.abc import Callable
from typing import Any

import numpy

from .._core.array import ndarray
from .._core.elementwise import apply
from .._core.rules import RESULT, SECOND_RESULT, Call, rule
from .._numpy.creation import eye, zeros
from .._numpy.diagonals import tril, triu
from ..kernels.errors import GradientError
from . import _solvers, _tridiagonal
from ._decompositions import eigh, svd
from ._solvers import inv, solve, solve_triangular
from ._stacks import _run_routine, adjoint


def _named(*names: str, **options: Any) -> Callable[[Any], bool]:
    return lambda routine: routine.name in names and options.items() <= routine.options.items()


def _outer(left: ndarray, right: ndarray) -> ndarray:
    """For vectors, or for columns side by side."""
    return left[:, None] * right if left.ndim == 1 else left @ right.mT


def _in_triangle(cotangent: ndarray, lower: bool = True) -> ndarray:
    """For a Hermitian matrix of which only one triangle is read."""
    both = cotangent + adjoint(cotangent)
    return (tril(both) if lower else triu(both)) * (1 - 0.5 * eye(both.shape[-1]))


@rule(_solvers._spread_solve, {0: (0, RESULT), 1: (0,)})
@rule(_run_routine, {0: (0, RESULT), 1: (0,)}, _named("solve"))
def _of_solve(call: Call) -> list[Any]:
    sides = solve(call.values[0].mT, call.cotangent)
    return [-_outer(sides, call.values[RESULT]) if call.wanted[0] else None, sides]


@rule(_solvers._spread_inverse, {0: (RESULT,)})
@rule(_run_routine, {0: (RESULT,)}, _named("inv"))
def _of_inverse(call: Call) -> list[Any]:
    turned = call.values[RESULT].mT
    return [-(turned @ call.cotangent @ turned)]


@rule(_run_routine, {0: (0, RESULT)}, _named("det"))
def _of_determinant(call: Call) -> list[Any]:
    return [(call.cotangent * call.values[RESULT])[..., None, None] * inv(call.values[0]).mT]


@rule(_solvers._spread_slogdet, {0: (0, RESULT)})
@rule(_run_routine, {0: (0, RESULT)}, _named("slogdet"))
def _of_logarithm(call: Call) -> list[Any]:
    (of_sign, of_size), sign = call.cotangents, call.values[RESULT]
    factor = zeros(sign.shape, sign.dtype) if of_size is None else of_size
    if of_sign is not None and sign.dtype.kind == "c":
        factor = factor + 1j * apply("imag", of_sign * sign)
    return [factor[..., None, None] * inv(call.values[0]).mT]


@rule(_solvers._spread_cholesky, {0: (RESULT,)})
@rule(_run_routine, {0: (RESULT,)}, _named("cholesky"))
def _of_cholesky(call: Call) -> list[Any]:
    factor = call.values[RESULT]
    middle = tril(factor.mT @ call.cotangent) * (1 - 0.5 * eye(factor.shape[-1]))
    return [_in_triangle(solve(adjoint(factor), solve(factor.mT, middle).mT).mT)]


@rule(_solvers._solve_triangle, {0: (0, RESULT), 1: (0,)})
def _of_triangle(call: Call) -> list[Any]:
    (trans, lower, unit_diagonal), matrix = call.arguments, call.values[0]
    plain, conjugated = trans in (0, "N"), trans in (2, "C")
    sides = solve_triangular(matrix.conj() if conjugated else matrix, call.cotangent, int(plain), lower, unit_diagonal)
    if not call.wanted[0]:
        return [None, sides]
    full = -_outer(sides, call.values[RESULT])
    full = full if plain else adjoint(full) if conjugated else full.T
    return [tril(full, -bool(unit_diagonal)) if lower else triu(full, +bool(unit_diagonal)), sides]


@rule(_run_routine, {0: (0,)}, _named("eigvalsh"))
def _of_eigenvalues(call: Call) -> list[Any]:
    triangle = call.arguments[0].options["UPLO"]
    vectors = eigh(call.values[0], triangle)[1]
    return [_in_triangle((vectors.conj() * call.cotangent[..., None, :]) @ vectors.mT, triangle == "L")]


def _refuse_phases(turned: ndarray, of_vectors: ndarray) -> None:
    if turned.dtype.kind == "c":
        by_phases = abs(turned.diagonal(0, -2, -1).imag).max()
        if by_phases > numpy.finfo(turned.dtype).eps ** 0.5 * max(abs(of_vectors).max(), 1):
            raise GradientError("the function depends on the phases of eigenvectors, which are arbitrary")


@rule(_run_routine, {0: (RESULT, SECOND_RESULT)}, _named("eigh"))
def _of_eigensystem(call: Call) -> list[Any]:
    """As in JAX, the function must not tell the vectors of one value apart."""
    (of_values, of_vectors), values, vectors = call.cotangents, call.values[RESULT], call.values[SECOND_RESULT]
    diagonal = eye(values.shape[-1], dtype=bool)
    middle = zeros(vectors.shape, vectors.dtype)
    if of_vectors is not None:
        turned, gaps = vectors.mT @ of_vectors, values[..., None, :] - values[..., None]
        _refuse_phases(turned, of_vectors)
        middle = apply("where", diagonal | (turned == 0), 0, turned / apply("where", diagonal, 1, gaps))
    if of_values is not None:
        middle = middle + diagonal * of_values[..., None]
    return [_in_triangle(vectors.conj() @ middle @ vectors.mT, call.arguments[0].options["UPLO"] == "L")]


@rule(_run_routine, {0: (0,)}, _named("svd", compute_uv=False))
def _of_singular_values(call: Call) -> list[Any]:
    left, _, right = svd(call.values[0], full_matrices=False)
    return [((left * call.cotangent[..., None, :]) @ right).conj()]


_BANDS = (1, 2, 3)


@rule(_tridiagonal._solve, {0: _BANDS, **dict.fromkeys(_BANDS, (*_BANDS, RESULT))})
def _of_tridiagonal(call: Call) -> list[Any]:
    """The bands beside the diagonal have no entries outside the matrix, so in the transpose they just trade places."""
    (axis,), (lower, diagonal, upper) = call.arguments, [call.values[place] for place in _BANDS]
    sides = _tridiagonal._solve(call.cotangent, upper, diagonal, lower, axis)
    if RESULT not in call.values:
        return [sides]
    x, later, earlier = call.values[RESULT], _tridiagonal._band("lower", axis), _tridiagonal._band("upper", axis)
    found = [sides, -sides[later] * x[earlier], -sides * x, -sides[earlier] * x[later]]
    return [part if part.size else None for part in found]
