"""Operations of the table as functions that a workunit can be made around."""

from functools import cache

from ..operations import TABLE
from ..translate import Source


@cache
def joining(name, dtype=None):
    """The function that joins b to a by an operation. One that is unary ignores b; without any, b replaces a.

    With a `dtype`, the result is converted to that, as a store would do.
    """
    result = "b" if name is None else f"pk.{name}({'a, b' if TABLE[name].arity == 2 else 'a'})"
    result = result if dtype is None else f"pk.{dtype.name}({result})"
    return Source(f"def join(a, b):\n    return {result}\n").as_function("join")
