"""What a `for` loop walks over, in a form that can be counted and begun at any turn."""

from collections.abc import Iterable
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy

from .._core import handle

_FAR = 1 << 62


class Walk(NamedTuple):
    """`enumerate(parts[0], parts[1])` or `zip(*parts)`, not yet begun."""

    kind: str
    parts: tuple[Any, ...]


def length(walked: Any) -> int | None:
    """The number of turns, or None for anything that Python alone can walk."""
    kind = type(walked)
    if kind is range:
        return len(walked) if -_FAR < walked.start < _FAR > walked.stop > -_FAR else None
    if kind is Walk:
        counts = [length(part) or 0 for part in (walked.parts if walked.kind == "zip" else walked.parts[:1])]
        return min(counts)
    if kind is tuple or ((kind is numpy.ndarray or handle.is_array(walked)) and walked.ndim):
        return len(walked)
    return None


def described(function: Any, *arguments: Any) -> Any:
    """The result of a call in the head of a loop. That of `enumerate`, `zip` or `reversed` may be left unbegun."""
    counted = [length(argument) is not None for argument in arguments]
    if function is zip and arguments and all(counted):
        return Walk("zip", arguments)
    plain_start = len(arguments) < 3 and all([type(start) is int and abs(start) < _FAR for start in arguments[1:]])
    if function is enumerate and counted[:1] == [True] and plain_start:
        return Walk("enumerate", (*arguments, 0)[:2])
    if function is reversed and len(arguments) == 1 and type(arguments[0]) is range:
        return arguments[0][::-1]
    return function(*map(begun, arguments))


def begun(walked: Any) -> Any:
    """What the program itself would have made."""
    if type(walked) is not Walk:
        return walked
    function: Any = zip if walked.kind == "zip" else enumerate
    return function(*map(begun, walked.parts))


def rest(walked: Any, first: int) -> Any:
    """The turns from this one on."""
    if type(walked) is not Walk:
        return walked[first:] if first else walked
    if walked.kind == "zip":
        return Walk("zip", tuple(rest(part, first) for part in walked.parts))
    return Walk("enumerate", (rest(walked.parts[0], first), walked.parts[1] + first))


def reach(walked: Any, first: int, last: int) -> range:
    """From the least to the greatest index that these turns stand for, as counters or as rows."""
    if type(walked) is range:
        low, high = sorted((walked[first], walked[last - 1]))
        return range(low, high + 1)
    start = walked.parts[1] if type(walked) is Walk and walked.kind == "enumerate" else 0
    return range(first + min(start, 0), last + max(start, 0))


def turns(walked: Any, first: int, count: int) -> Iterable[Any]:
    """Those of a `while` loop bind nothing. Most of these can tell how many turns they have left."""
    if walked is None:
        return repeat((), count)
    if type(walked) in (range, tuple, numpy.ndarray):
        return iter(walked[first : first + count])  # type: ignore[no-any-return]
    return islice(begun(rest(walked, first)), count)
