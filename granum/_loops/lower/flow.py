"""Where the ways through a nest meet: after an `if`, at the head of a loop and after it, and at a function's end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from ...kernels.operations import INT64
from .values import Held, Move, Value, Variables, joined, moves
from .writer import Lines, Place, Step, Writer

RESULT = " result"  # the variable for what a function has returned; no program can spell it


class Edge(NamedTuple):
    """One way to a meeting point. Its `lines` will put each variable into the form that it has there."""

    lines: Lines
    variables: Variables
    place: Place


class Turning(NamedTuple):
    """A loop that is being written: the block that holds it, and the ways to its next turn and out of it."""

    block: int
    continues: list[Edge]
    breaks: list[Edge]


@dataclass
class Scope:
    """A function that is being written. `function` is the input that gives it, or None for the loop's own.

    If it is `repeatable`, it changes nothing that its caller can see, and Python calls it anew after a failed check.
    """

    prefix: str
    function: int | None
    own_names: set[str]
    repeatable: bool = False
    block: int = 0
    variables: Variables = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    loops: list[Turning] = field(default_factory=list)
    returns: list[Edge] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)

    def spelling(self, name: str) -> str:
        """In the workunit, where none of the user's text appears."""
        return f"{self.prefix}x{self.numbers.setdefault(name, len(self.numbers))}"


def common(ways: Sequence[Variables], spelling: Callable[[str], str], widening: bool = False) -> Variables:
    """The variables as they are where these ways meet."""
    met = {}
    for name in dict.fromkeys(name for way in ways for name in way):
        held = [way[name] for way in ways if name in way]
        values: list[Value] = [one.value for one in held]
        value = values[0]
        if any(other is not value for other in values):
            value = reduce(lambda a, b, name=name: joined(a, b, spelling(name), widening), values)  # type: ignore[misc]
        always = len(held) == len(ways) and all(one.bound == 1 for one in held)
        met[name] = Held(value, 1 if always else f"{spelling(name)}_bound")
    return met


def connect(writer: Writer, edge: Edge, target: Variables) -> None:
    found: list[Move] = []
    faults: list[str] = []
    for name, wanted in target.items():
        held = edge.variables.get(name)
        if held is not None and held.value is not wanted.value:
            found += moves(held.value, wanted.value, faults)
        if (bound := 0 if held is None else held.bound) != wanted.bound:
            found.append(Move(str(wanted.bound), INT64, str(bound)))
    place, writer.place = writer.place, edge.place
    with writer.into(edge.lines):
        writer.check(" or ".join(filter(None, faults)))
        writer.move(found)
    writer.place = place


def meet(writer: Writer, edges: Sequence[Edge], spelling: Callable[[str], str]) -> Variables:
    met = common([edge.variables for edge in edges], spelling)
    for edge in edges:
        connect(writer, edge, met)
    return met
