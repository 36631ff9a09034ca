"""Polynomials with fixed coefficients, as functions that workunits can call."""

from collections.abc import Callable, Sequence

from ..translate import Source

_CHAINS = 4


def _horner(terms: Sequence[object], variable: str) -> str:
    return f"{terms[0]} + {variable} * ({_horner(terms[1:], variable)})" if len(terms) > 1 else str(terms[0])


def polynomial(coefficients: Sequence[float], middle: float = 0.0, radius: float = 1.0) -> Callable[[float], float]:
    """The sum of `coefficients[k] * ((t - middle) / radius) ** k`. There are at least five."""

    def evaluate(t: float) -> float:
        return sum(coefficient * ((t - middle) / radius) ** k for k, coefficient in enumerate(coefficients))

    # The processor runs the chains side by side. The first term is added last, so that it is rounded once.
    chains = [f"({_horner(coefficients[first::_CHAINS], 'power')})" for first in range(1, _CHAINS + 1)]
    evaluate.source = Source(
        "def polynomial(t: float) -> float:\n"
        f"    u = (t - {middle!r}) * {1 / radius!r}\n"
        "    power = (u * u) ** 2\n"
        f"    return {_horner([coefficients[0], *chains], 'u')}\n"
    )
    return evaluate
