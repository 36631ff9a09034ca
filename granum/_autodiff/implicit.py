"""The gradient of an iterative solver, by one more solve with the adjoint operator, and not through its iterations."""

from collections.abc import Callable
from typing import Any

from .._core.array import ndarray
from .._core.rules import Call
from .._numpy.creation import zeros_like
from ..kernels.errors import GradientError
from ..runtime.graph import taping
from .custom import opaque
from .tape import Tape
from .transforms import Pullback

Operator = Callable[[ndarray], ndarray]


def is_taping() -> bool:
    return isinstance(taping.tape, Tape) and taping.tape.is_taping()


def _adjoint(multiply: Operator, x: ndarray) -> Operator:
    """Of the operator as it is now, whatever becomes of the arrays and the variables that it reads."""
    pullback = Pullback(multiply, [x], False, None)
    pullback.result = None
    pullback.outlast_function(copies=True)
    return lambda y: pullback(y.conj())[0].conj()


def solution(
    solve: Callable[[], tuple[ndarray, int]],
    multiply: Operator,
    b: ndarray,
    solve_other: Callable[[Operator, ndarray], tuple[ndarray, int]],
    shows_iterates: bool,
) -> tuple[ndarray, int]:
    """`solve` finds the x of `multiply(x) = b`. Its change is the solution for the change of the residual at that x."""
    tape = taping.tape
    assert isinstance(tape, Tape)
    start = b - multiply(zeros_like(b))  # whatever the operator works out once and keeps must be on the tape
    if shows_iterates and tape.follows(start._base):
        raise GradientError("a solver's iterates have no gradient: leave out the callback, or use granum.custom_vjp")
    del start
    with tape.aside(blind=True):
        x, status = solve()
    residual = b - multiply(x)
    if not tape.follows(residual._base):
        return x, status
    if status:
        raise GradientError("the solver has not converged, so its result has no gradient: allow it more iterations")
    with tape.aside(blind=True):
        adjoint = _adjoint(multiply, x)

    def pull(call: Call) -> list[Any]:
        found, status = solve_other(adjoint, call.cotangent.conj())
        if status:
            raise GradientError("the adjoint solve of a gradient has not converged: allow the solver more iterations")
        return [found.conj()]

    return opaque(tape, [residual], [x], pull)[0], status
