"""Krylov solvers, with SciPy's arguments and results. Every rank sees the same scalars, so all stop together."""

import math
from collections.abc import Callable
from typing import Any

import numpy
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._numpy.creation import empty
from .._numpy.products import conjugated
from ..runtime.context import context
from ._gradients import by_adjoint_solve
from ._preconditioners import Jacobi
from ._problem import Problem, finite, inner, length_of
from ._products import multiply_and_dot


def _product_and_curvature(problem: Problem, direction: ndarray) -> tuple[ndarray, Any]:
    """A sparse product on a CPU makes both in one pass. Its sum would not be the reproducible one."""
    matrix, state = problem.matrix, context()
    if matrix is not None and matrix.nnz and state.space.on_host and not state.settings.reproducible:
        product, curvature = multiply_and_dot(direction, matrix.data, matrix._pattern)
        return product, curvature[0].astype(numpy.finfo(direction.dtype).dtype)
    product = problem.multiply(direction)
    return product, inner(direction, product).real


def _overlap(left: ndarray, right: ndarray) -> ndarray:
    return (conjugated(left) * right).real


def _squares(problem: Problem, residual: ndarray, weighted: bool) -> tuple[Any, Any]:
    """The squared length of the residual and, if asked for, its product with the preconditioned one."""
    if not weighted:
        return inner(residual, residual).real, None
    # As the parts of one complex sum, they share a pass and a message.
    both = (_overlap(residual, residual) + 1j * _overlap(residual, problem.preconditioned(residual))).sum()
    return both.real, both.imag


@by_adjoint_solve
def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[ndarray], object] | None = None,
) -> tuple[ndarray, int]:
    """Conjugate gradients for a definite Hermitian `A`. Returns `x`, and 0 or the iterations that did not suffice."""
    # A step is three passes: the residual with its sums; x with the next direction; the product with its sum.
    problem = Problem(A, b, x0, M, rtol, atol, maxiter)
    x, residual = problem.start, problem.residual
    direction, sign = residual, 0.0
    previous: Any = None
    owed: Any = None  # how far x has still to go along the direction
    for turn in range(problem.turns + 1):
        square, rho = _squares(problem, residual, isinstance(M, Jacobi))
        converged = math.sqrt(finite(square)) <= problem.tolerance
        if converged or turn == problem.turns:
            break
        smoothed = problem.preconditioned(residual)
        if rho is None:
            rho = square if M is None else inner(residual, smoothed).real
        if owed is not None:
            x = x + owed * direction
        # The first is a copy, since `M` may return the same array each time.
        direction = smoothed.copy() if previous is None else smoothed + (rho / previous) * direction
        del smoothed
        product, curvature = _product_and_curvature(problem, direction)
        sign = sign or math.copysign(1, finite(curvature))
        if sign * finite(curvature) <= 0:
            raise LinAlgError("Matrix is not definite")
        owed, previous = rho / curvature, rho
        residual = residual - owed * product
        del product
        if callback is not None:
            x, owed = x + owed * direction, None
            callback(problem.as_field(x))
    return problem.as_field(x if owed is None else x + owed * direction), 0 if converged else problem.turns


@by_adjoint_solve
def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[ndarray], object] | None = None,
) -> tuple[ndarray, int]:
    """Stabilised biconjugate gradients, for any square `A`. As `cg`, and a negative number tells of a breakdown."""
    problem = Problem(A, b, x0, M, rtol, atol, maxiter)
    x = problem.start
    shadow = direction = residual = problem.residual
    previous: Any = None
    for _ in range(problem.turns):
        if length_of(residual) <= problem.tolerance:
            return problem.as_field(x), 0
        if (rho := inner(shadow, residual)) == 0:  # the shadow has lost sight of the residual, so begin anew
            shadow, previous, rho = residual, None, inner(residual, residual)
        direction = residual if previous is None else residual + (rho / previous) * direction
        smoothed = problem.preconditioned(direction)
        product = problem.multiply(smoothed)
        if problem.matrix is None:  # a function may return the same array each time
            product = product.copy()
        if (overlap := inner(shadow, product)) == 0:
            return problem.as_field(x), -11
        alpha = rho / overlap
        x, residual = x + alpha * smoothed, residual - alpha * product
        if length_of(residual) <= problem.tolerance:
            return problem.as_field(x), 0
        smoothed = problem.preconditioned(residual)
        second = problem.multiply(smoothed)
        if (overlap := inner(second, residual)) == 0:
            return problem.as_field(x), -11
        omega = overlap / inner(second, second)
        x, residual = x + omega * smoothed, residual - omega * second
        direction, previous = direction - omega * product, rho * omega / alpha
        del smoothed, product, second
        if callback is not None:
            callback(problem.as_field(x))
    return problem.as_field(x), 0 if length_of(residual) <= problem.tolerance else problem.turns


def _components(basis: ndarray, w: ndarray) -> ndarray:
    if w.ndim == 1:
        return conjugated(basis @ conjugated(w))
    return (conjugated(basis) * w).sum(axis=tuple(range(1, basis.ndim)))  # type: ignore[no-any-return]


def _combination(weights: ndarray, basis: ndarray) -> ndarray:
    if basis.ndim == 2:
        return weights @ basis
    return (weights[(..., *[None] * (basis.ndim - 1))] * basis).sum(axis=0)  # type: ignore[no-any-return]


def _orthogonalized(w: ndarray, basis: ndarray) -> tuple[ndarray, NDArray[Any]]:
    """Classical Gram-Schmidt, twice: as accurate as the modified one, in four products."""
    column = numpy.zeros(len(basis), numpy.promote_types(w.dtype, "f8"))
    for _ in range(2):
        parts = _components(basis, w)
        w = w - _combination(parts, basis)
        column += parts.to_numpy()
    return w, column


def _cycle(problem: Problem, basis: ndarray, length: float, callback: Callable[[float], object] | None) -> ndarray:
    """The best step in the Krylov space of `basis[0]`, which is a residual divided by its `length`."""
    most, dtype = len(basis), numpy.promote_types(basis.dtype, "f8")
    triangle, target = numpy.zeros((most, most), dtype), numpy.zeros(most + 1, dtype)
    target[0], eps = length, float(numpy.finfo(basis.dtype).eps)
    rotations: list[NDArray[Any]] = []
    for k in range(most):
        w, column = _orthogonalized(problem.multiply(problem.preconditioned(basis[k])), basis[: k + 1])
        rest = length_of(w)
        noise = eps * math.hypot(rest, numpy.linalg.norm(column))
        for row, rotation in enumerate(rotations):
            column[row : row + 2] = rotation @ column[row : row + 2]
        if (pivot := math.hypot(abs(column[k]), rest)) <= noise:
            raise LinAlgError("Singular matrix")
        rotations.append(numpy.array([[column[k].conj(), rest], [-rest, column[k]]]) / pivot)
        triangle[: k + 1, k] = *column[:k], pivot
        target[k : k + 2] = rotations[k] @ target[k : k + 2]
        if callback is not None:
            callback(float(abs(target[k + 1])) / problem.scale)
        if abs(target[k + 1]) <= problem.tolerance or rest <= noise or k + 1 == most:
            break
        basis[k + 1] = w / rest
    weights = numpy.linalg.solve(triangle[: k + 1, : k + 1], target[: k + 1])
    return problem.preconditioned(_combination(as_array(weights, basis.dtype), basis[: k + 1]))


@by_adjoint_solve
def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: str | None = None,
) -> tuple[ndarray, int]:
    """Restarted GMRES, preconditioned from the right. `maxiter` counts restarts.

    `callback` gets each relative residual, or with the `callback_type` "x" the iterate at each restart.
    """
    if callback_type not in (None, "pr_norm", "x"):
        raise ValueError(f"callback_type must be 'pr_norm' or 'x', not {callback_type!r}")
    if restart is not None and restart < 1:
        raise ValueError("restart must be at least 1")
    problem = Problem(A, b, x0, M, rtol, atol, maxiter)
    x, residual = problem.start, problem.residual
    basis = empty((min(restart or 20, x.size), *x.shape), x.dtype)
    for turn in range(problem.turns + 1):
        if (length := length_of(residual)) <= problem.tolerance:
            return problem.as_field(x), 0
        if turn < problem.turns:
            basis[0] = residual / length
            x = x + _cycle(problem, basis, length, None if callback_type == "x" else callback)
            residual = problem.b - problem.multiply(x)
            if callback is not None and callback_type == "x":
                callback(problem.as_field(x))
    return problem.as_field(x), problem.turns
