"""What a solver is given, checked and in one form."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
from numpy.linalg import LinAlgError

from .._core.array import ndarray
from .._core.convert import as_array
from .._numpy.creation import zeros_like
from .._numpy.products import conjugated, vdot
from ..comms.geometry.views import Shape
from ..linalg import vector_norm
from ..runtime.context import context
from ._csr import as_sparse, csr_array, issparse

Operator = Callable[[ndarray], ndarray]


def _is_scipys(given: Any) -> bool:
    return any(
        kind.__name__ == "LinearOperator" and kind.__module__.startswith("scipy.") for kind in type(given).__mro__
    )


class _UsersProduct:
    """A `matvec` that refuses its first Granum array, as SuperLU's `solve` does, gets NumPy's, unless it is sharded."""

    def __init__(self, matvec: Callable[[Any], Any]) -> None:
        self._matvec = matvec
        self._needs_numpy: bool | None = None  # until its first call

    def __call__(self, x: ndarray) -> ndarray:
        if self._needs_numpy is None:
            product = self._first(x)
        else:
            product = self._matvec(numpy.array(x) if self._needs_numpy else x)
        return as_array(product).reshape(-1)

    def _first(self, x: ndarray) -> Any:
        self._needs_numpy = False
        try:
            return self._matvec(x)
        except TypeError as error:
            if not context().replicates(x.size):
                error.add_note(
                    "The matvec of a LinearOperator was given a sharded Granum array. If it takes only NumPy's, use "
                    "granum.sparse.Jacobi or SmoothedAggregation, or gather by hand: lambda x: matvec(x.to_numpy())"
                )
                raise
            self._needs_numpy = True
            return self._matvec(numpy.array(x))  # if this fails too, the traceback has both errors


def _without_gathers(given: Any) -> Callable[[ndarray], Any]:
    """SciPy's `matvec` makes a NumPy array of its vector. What it wraps can work on Granum's."""
    name = type(given).__name__ if type(given).__module__.startswith("scipy.") else ""
    if name == "MatrixLinearOperator":
        return _function(given.args[0])
    if name == "_ScaledLinearOperator":
        inner = _function(given.args[0])
        return lambda x: given.args[1] * inner(x)
    if name in ("_SumLinearOperator", "_ProductLinearOperator"):
        left, right = map(_function, given.args)
        return (lambda x: left(x) + right(x)) if name == "_SumLinearOperator" else lambda x: left(right(x))
    return _UsersProduct(given._matvec)


def _function(given: Any) -> Callable[[ndarray], Any]:
    if _is_scipys(given):
        return _without_gathers(given)
    if callable(given):
        return given  # type: ignore[no-any-return]
    if hasattr(given, "matvec"):
        return given.matvec  # type: ignore[no-any-return]
    return partial(operator.matmul, as_sparse(given) if issparse(given) else as_array(given))


def _takes_fields(given: Any) -> bool:
    """A plain function gets arrays in the shape of `b`. Whatever has the shape of a matrix gets them flat."""
    return callable(given) and not hasattr(given, "shape")


def _in_shape(array: ndarray, shape: Shape) -> ndarray:
    return array if array.shape == shape else array.reshape(shape)


def _operator(given: Any, field: Shape) -> Operator:
    n = math.prod(field)
    given = as_array(given) if isinstance(given, list | tuple) else given
    if tuple(getattr(given, "shape", (n, n))) != (n, n):
        raise ValueError(f"expected a matrix of shape {(n, n)} to go with b, but got the shape {given.shape}")
    function, shape = _function(given), field if _takes_fields(given) else (n,)

    def checked(x: ndarray) -> ndarray:
        result = as_array(function(_in_shape(x, shape)))
        if result.shape != shape:
            raise ValueError(f"the operator must return an array of shape {shape}, not {result.shape}")
        return _in_shape(result, x.shape)

    return checked


def _field(name: str, value: Any) -> ndarray:
    """As in SciPy, a single column is a vector."""
    array = as_array(value)
    if not array.ndim:
        raise ValueError(f"{name} must be a vector or a field, not of shape {array.shape}")
    return array[:, 0] if array.shape[1:] == (1,) else array


def inner(left: ndarray, right: ndarray) -> ndarray:
    """`vdot`, without the reshape, which would move a field that is cut along several axes."""
    return vdot(left, right) if left.ndim == 1 else (conjugated(left) * right).sum()


def finite(length: Any) -> float:
    if not math.isfinite(length):
        raise LinAlgError("the residual is not finite: the matrix is singular, or an input has infs or NaNs")
    return float(length)


def length_of(field: ndarray) -> float:
    return finite(vector_norm(field))


def _unit_of(b: ndarray) -> float:
    """One, or a power of two near the size of `b` if the squares of its residuals might leave the dtype's range."""
    if b.dtype.kind not in "fc" or not b.size:
        return 1.0
    exponent, most = math.frexp(finite(abs(b).max()))[1], numpy.finfo(b.dtype).maxexp
    return 1.0 if abs(exponent) < most // 4 else math.ldexp(1, max(min(exponent, most - 2), 2 - most))


class Problem:
    """The solver works in the shape that `A` takes, and in units that suit `b`. `matrix` is `A`, if that is sparse."""

    def __init__(self, A: Any, b: Any, x0: Any, M: Any, rtol: float, atol: float, maxiter: int | None) -> None:
        b = _field("b", b)
        start = zeros_like(b) if x0 is None else _field("x0", x0)
        if start.shape not in (b.shape, (b.size,)):
            raise ValueError(f"x0 has the shape {start.shape}, but b has the shape {b.shape}")
        if not (rtol >= 0 and atol >= 0) or (maxiter is not None and maxiter < 1):
            raise ValueError("rtol and atol must not be negative, and maxiter must be at least 1")
        self.matrix: csr_array | None = as_sparse(A) if issparse(A) else None
        self.multiply = _operator(A if self.matrix is None else self.matrix, b.shape)
        self.precondition = None if M is None else _operator(M, b.shape)
        self._unit = _unit_of(b)
        if self._unit != 1:
            b, start, atol = b / self._unit, start / self._unit, atol / self._unit
        self._field, self.b = b.shape, b if _takes_fields(A) else _in_shape(b, (b.size,))
        self.scale = length_of(self.b)
        self.tolerance, self.turns = max(rtol * self.scale, atol), 10 * b.size if maxiter is None else maxiter
        start = _in_shape(start, self.b.shape).astype(numpy.result_type(start.dtype, b.dtype, 1.0)) * bool(self.scale)
        self.residual = self.b - self.multiply(start)
        self.start = start.astype(self.residual.dtype, copy=False)

    def preconditioned(self, x: ndarray) -> ndarray:
        if self.precondition is None:
            return x
        result = self.precondition(x)  # one in single precision must not drag the whole solver down
        return result.astype(numpy.result_type(result.dtype, x.dtype), copy=False)

    def as_field(self, x: ndarray) -> ndarray:
        """An iterate as the user gets it."""
        return _in_shape(x if self._unit == 1 else x * self._unit, self._field)
