"""Krylov solvers, with SciPy's arguments and results. Every rank sees the same scalars, so all stop together."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._numpy.creation import empty, zeros
from .._numpy.products import conjugated, vdot
from ..linalg import norm
from ._csr import csr_array

Operator = Callable[[ndarray], ndarray]


def _operator(given: Any, n: int) -> Operator:
    if not (callable(given) or isinstance(given, csr_array)):
        given = csr_array(given) if hasattr(given, "tocsr") else as_array(given)
    if getattr(given, "shape", (n, n)) != (n, n):
        raise ValueError(f"expected a matrix of shape {(n, n)} to go with b, but got the shape {given.shape}")
    function = given if callable(given) else partial(operator.matmul, given)

    def checked(x: ndarray) -> ndarray:
        result = as_array(function(x))
        if result.shape != (n,):
            raise ValueError(f"the operator must return a vector of shape {(n,)}, not {result.shape}")
        return result

    return checked


def _vector(name: str, value: Any) -> ndarray:
    array = as_array(value)
    if not array.ndim or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be a vector, not of shape {array.shape}")
    return array if array.ndim == 1 else array[:, 0]


class _Problem:
    def __init__(self, A: Any, b: Any, x0: Any, M: Any, rtol: float, atol: float, maxiter: int | None) -> None:
        self.b = _vector("b", b)
        n = len(self.b)
        start = zeros(n, self.b.dtype) if x0 is None else _vector("x0", x0)
        if len(start) != n:
            raise ValueError(f"x0 has {len(start)} elements, but b has {n}")
        if not (rtol >= 0 and atol >= 0) or (maxiter is not None and maxiter < 1):
            raise ValueError("rtol and atol must not be negative, and maxiter must be at least 1")
        self.multiply, self.precondition = _operator(A, n), None if M is None else _operator(M, n)
        self.scale = _finite(float(norm(self.b)))
        self.tolerance, self.turns = max(rtol * self.scale, atol), 10 * n if maxiter is None else maxiter
        start = start.astype(numpy.result_type(start.dtype, self.b.dtype, 1.0)) * bool(self.scale)
        self.residual = self.b - self.multiply(start)
        self.start = start.astype(self.residual.dtype, copy=False)

    def preconditioned(self, x: ndarray) -> ndarray:
        return x if self.precondition is None else self.precondition(x)


def _finite(length: float) -> float:
    if not math.isfinite(length):
        raise LinAlgError("the residual is not finite: the matrix is singular, or an input has infs or NaNs")
    return length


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
    problem = _Problem(A, b, x0, M, rtol, atol, maxiter)
    x = problem.start
    direction = residual = problem.residual
    previous: ndarray | None = None
    sign, curvature = 0.0, None
    for turn in range(problem.turns + 1):
        smoothed = problem.preconditioned(residual)
        rho = vdot(residual, smoothed).real
        length = math.sqrt(float(rho)) if M is None else float(norm(residual))
        if curvature is not None:
            sign = sign or math.copysign(1, float(curvature))
            if sign * float(curvature) <= 0:
                raise LinAlgError("Matrix is not definite")
        if _finite(length) <= problem.tolerance:
            return x, 0
        if turn == problem.turns:
            break
        direction = smoothed if previous is None else smoothed + (rho / previous) * direction
        del smoothed
        product = problem.multiply(direction)
        curvature, previous = vdot(direction, product).real, rho
        x, residual = x + (rho / curvature) * direction, residual - (rho / curvature) * product
        if callback is not None:
            callback(x)
    return x, problem.turns


def _orthogonalized(w: ndarray, basis: ndarray) -> tuple[ndarray, NDArray[Any]]:
    """Classical Gram-Schmidt, twice: as accurate as the modified one, in four products."""
    column = numpy.zeros(len(basis), numpy.promote_types(w.dtype, "f8"))
    for _ in range(2):
        parts = conjugated(basis @ conjugated(w))
        w = w - parts @ basis
        column += parts.to_numpy()
    return w, column


def _cycle(problem: _Problem, basis: ndarray, length: float, callback: Callable[[float], object] | None) -> ndarray:
    """The best step in the Krylov space of `basis[0]`, which is a residual divided by its `length`."""
    most, dtype = len(basis), numpy.promote_types(basis.dtype, "f8")
    triangle, target = numpy.zeros((most, most), dtype), numpy.zeros(most + 1, dtype)
    target[0], eps = length, float(numpy.finfo(basis.dtype).eps)
    rotations: list[NDArray[Any]] = []
    for k in range(most):
        w, column = _orthogonalized(problem.multiply(problem.preconditioned(basis[k])), basis[: k + 1])
        rest = _finite(float(norm(w)))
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
    return problem.preconditioned(as_array(weights, basis.dtype) @ basis[: k + 1])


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
    callback: Callable[[float], object] | None = None,
) -> tuple[ndarray, int]:
    """Restarted GMRES, preconditioned from the right. `maxiter` counts restarts; `callback` gets relative residuals."""
    if restart is not None and restart < 1:
        raise ValueError("restart must be at least 1")
    problem = _Problem(A, b, x0, M, rtol, atol, maxiter)
    x, residual = problem.start, problem.residual
    basis = empty((min(restart or 20, len(x)), len(x)), x.dtype)
    for turn in range(problem.turns + 1):
        if (length := _finite(float(norm(residual)))) <= problem.tolerance:
            return x, 0
        if turn < problem.turns:
            basis[0] = residual / length
            x = x + _cycle(problem, basis, length, callback)
            residual = problem.b - problem.multiply(x)
    return x, problem.turns
