"""The rules of the sparse product, by the vector and by the matrix's values, of assembly, and of the solvers."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from .._autodiff import implicit
from .._core.array import ndarray
from .._core.elementwise import apply
from .._core.rules import Call, rule
from . import _products, _sources
from ._csr import as_sparse, csr_array
from ._problem import _field, _operator, length_of

Solver = TypeVar("Solver", bound=Callable[..., tuple[ndarray, int]])


@rule(_products.multiply, {0: (1,), 1: (0,)})
def _of_product(call: Call) -> list[Any]:
    pattern, found = call.arguments[0], list[Any]([None, None])
    if call.wanted[0]:
        found[0] = csr_array._of(pattern, call.values[1]).T @ call.cotangent
    if call.wanted[1]:
        rows, columns = csr_array._of(pattern, call.values[0]).coords
        found[1] = call.cotangent[rows] * call.values[0][columns]
    return found


@rule(_products.read_diagonal, {0: ()})
def _of_diagonal(call: Call) -> list[Any]:
    pattern, offset = call.arguments
    rows, columns = csr_array._of(pattern, call.cotangent).coords
    return [apply("where", columns - rows == offset, call.cotangent[rows], 0)]


@rule(_products.transpose_values, {0: ()})
def _of_transpose(call: Call) -> list[Any]:
    return [csr_array._of(call.arguments[0].transposition.pattern, call.cotangent).T.data]


@rule(_sources.assembled, {0: ()})
def _of_assembly(call: Call) -> list[Any]:
    return [call.arguments[0].by_triplet(call.cotangent)]


def by_adjoint_solve(solver: Solver) -> Solver:
    """Gives a solver its gradient, by `b` and by whatever `A` depends on."""

    @wraps(solver)
    def solve(A: Any, b: Any, x0: Any = None, **options: Any) -> tuple[ndarray, int]:
        if not implicit.is_taping():
            return solver(A, b, x0, **options)
        sides = _field("b", b)
        multiply = _operator(as_sparse(A) if hasattr(A, "tocsr") else A, sides.shape)
        other = {name: value for name, value in options.items() if name not in ("callback", "atol")}

        def first() -> tuple[ndarray, int]:
            if options.get("atol") and not options.get("rtol", 1):  # the cotangent has a scale of its own
                other["rtol"] = min(options["atol"] / (length_of(sides) or 1.0), 1e-5)
            return solver(A, b, x0, **options)

        def second(adjoint: implicit.Operator, given: ndarray) -> tuple[ndarray, int]:
            return solver(adjoint, given, **other)

        return implicit.solution(first, multiply, sides, second, options.get("callback") is not None)

    return cast(Solver, solve)
