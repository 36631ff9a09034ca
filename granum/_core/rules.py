"""How an algorithm states its gradient. The rule stands beside the algorithm, and `_autodiff` applies it.

A cotangent is the gradient of the final number with respect to some array. A rule is the transpose of the algorithm's
derivative, without conjugation, as in JAX.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..runtime.graph.calls import Result

RESULT, SECOND_RESULT = -1, -2  # places, beside those of the operands
TARGET = -1 << 20  # that of the array which an algorithm changes, whose cotangent is always wanted


class Call(NamedTuple):
    """What a rule is given.

    `values` has the operands and results that it has asked for, by place. `cotangents` has that of each result, or None
    for zeros. For an algorithm that changes an array, it has the cotangent of that array, which the rule must turn into
    the one from before the change.
    """

    cotangents: Sequence[Any]
    values: Mapping[int, Any]
    operands: Sequence[Result]
    wanted: Sequence[bool]
    arguments: tuple[Any, ...]

    @property
    def cotangent(self) -> Any:
        return self.cotangents[0]


class Rule(NamedTuple):
    """`pull` returns a cotangent for each wanted operand, which is summed over the axes that the operand lacks.

    In place of an array it may return a function that adds the cotangent to the array that it is given. `needs` has an
    entry for each operand that has a gradient: the places of the values which that takes.
    """

    pull: Callable[[Call], Sequence[Any]]
    needs: Mapping[int, Sequence[int]]
    applies: Callable[..., bool] | None = None  # to the plain arguments
    is_wrapped: bool = False  # a `library_call` has those in a tuple, as the one argument of its algorithm

    def arguments(self, given: tuple[Any, ...]) -> tuple[Any, ...]:
        return given[0] if self.is_wrapped else given

    def fits(self, wanted: Iterable[int], given: tuple[Any, ...]) -> bool:
        return self.needs.keys() >= set(wanted) and (self.applies is None or self.applies(*self.arguments(given)))

    def places(self, wanted: Iterable[int]) -> list[int]:
        """Those of all the values that the cotangents of these operands take."""
        return sorted({place for own in (*wanted, TARGET) for place in self.needs.get(own, ())})


def rule(
    algorithm: Any, needs: Mapping[int, Sequence[int]], applies: Callable[..., bool] | None = None
) -> Callable[[Callable[[Call], Sequence[Any]]], Callable[[Call], Sequence[Any]]]:
    """Decorates the `pull` of an `Algorithm` or of a `library_call`."""

    def register(pull: Callable[[Call], Sequence[Any]]) -> Callable[[Call], Sequence[Any]]:
        owner = getattr(algorithm, "algorithm", algorithm)
        owner.rules = (*owner.rules, Rule(pull, needs, applies, owner is not algorithm))
        return pull

    return register
