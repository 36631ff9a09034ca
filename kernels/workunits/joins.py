"""Operations of the table as functions that a workunit can be made around."""

from functools import cache

from ..operations import TABLE
from ..translate import Source


@cache
def joining(name):
    """The function that joins b to a by an operation. One that is unary ignores b; without any, b replaces a."""
    result = "b" if name is None else f"pk.{name}({'a, b' if TABLE[name].arity == 2 else 'a'})"
    return Source(f"def join(a, b):\n    return {result}\n").as_function("join")
