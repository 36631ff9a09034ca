"""Finds the rule of an elementwise operation or a reduction."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ..kernels.operations import Operator
from ..runtime.nodes import DEFINE, REDUCE
from .entries import no_rule
from .partials import OF_REDUCTIONS, PARTIALS, Slope, of_complex_sign, slope_of
from .points import defined
from .tangents import derivative


class Slopes(NamedTuple):
    """The rule of one operator, for some of its operands. `places` are those of all the values that it needs."""

    each: Sequence[Slope]
    places: Sequence[int]


def _by_derivative(operator: Any, place: int) -> Slope:
    derived = operator.rewritten(partial(derivative, operator, place))

    def function(g: Any, *operands: Any) -> Any:
        return g * defined(derived, g.view.points(), [(operand.base, operand.view) for operand in operands])

    return Slope(place, function, range(len(operator.inputs)))


@lru_cache(maxsize=1024)
def rule_for(kind: str, operator: Operator, wanted: tuple[int, ...]) -> Slopes | None:
    """For the operands at the `wanted` places. None if the result's derivative by all of them is zero."""
    name = operator.name
    if (kind is not DEFINE and kind is not REDUCE) or operator.takes:
        return Slopes((), (1,) if operator.takes else ())  # a write and a gather only move the cotangent
    if hasattr(operator, "rewritten"):
        slopes = [_by_derivative(operator, place) for place in wanted]
    else:
        functions = (OF_REDUCTIONS if kind is REDUCE else PARTIALS).get(name)
        if functions is None:
            raise no_rule(f"{name}.reduce" if kind is REDUCE else name)
        if name in ("sign", "imag") and operator.inputs[0].kind == ("c" if name == "sign" else "f"):
            functions = (of_complex_sign if name == "sign" else None,)
        slopes = [slope_of(place, function) for place in wanted if (function := functions[place]) is not None]
    places = dict.fromkeys([place for slope in slopes for place in slope.places])
    return Slopes(slopes, tuple(places)) if slopes else None
