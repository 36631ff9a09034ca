"""What an integer in a workunit can be: bounds on its value, and on its distance from each index of the work item."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple


class Interval(NamedTuple):
    """Both ends are included."""

    low: float
    high: float

    def plus(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def minus(self, other: "Interval") -> "Interval":
        return Interval(self.low - other.high, self.high - other.low)

    def within(self, other: "Interval") -> "Interval":
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def joined(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))


ANYWHERE = Interval(-inf, inf)


class Span(NamedTuple):
    value: Interval
    distances: tuple[Interval, ...]

    @staticmethod
    def between(low: float, high: float, indices: int) -> "Span":
        return Span(Interval(low, high), (ANYWHERE,) * indices)

    def given(self, own: Sequence[Interval]) -> "Span":
        """As tight as it gets, where the work item's indices lie in these intervals."""
        value = self.value
        for distance, index in zip(self.distances, own):
            value = value.within(index.plus(distance))
        return Span(value, tuple(distance.within(value.minus(index)) for distance, index in zip(self.distances, own)))

    def plus(self, other: "Span") -> "Span":
        pairs = zip(self.distances, other.distances)
        distances = tuple(first.plus(other.value).within(second.plus(self.value)) for first, second in pairs)
        return Span(self.value.plus(other.value), distances)

    def minus(self, other: "Span") -> "Span":
        return Span(self.value.minus(other.value), tuple(distance.minus(other.value) for distance in self.distances))

    def bounded_by(self, other: "Span", low: Callable[..., float], high: Callable[..., float]) -> "Span":
        """Each lower end is `low` of the two, and each upper end `high` of the two."""
        pairs = zip((self.value, *self.distances), (other.value, *other.distances))
        value, *distances = (Interval(low(a.low, b.low), high(a.high, b.high)) for a, b in pairs)
        return Span(value, tuple(distances))

    def joined(self, other: "Span") -> "Span":
        return self.bounded_by(other, min, max)
