"""The table in which launches find the addresses and numbers of one run. `include/arguments.hpp` reads it.

    | zero | scratch | slots ... | sends ... | receives ... | values ... |        8 bytes an entry

A launch is planned once. For each word of its arguments it names an entry, and a number to add to what is there.
"""

import struct
from collections.abc import Iterable

from .body import ZERO
from .operations import DType

Argument = tuple[int, ...]  # for each word of a value: a table entry, and what is added to it
FIRST_SLOT = 2


def table_format(dtype: DType) -> str:
    """How a number lies in a table, a letter for each entry: integers as 64 bits, the rest as doubles."""
    return {"f": "d", "c": "dd", "u": "Q"}.get(dtype.kind, "q")


def fixed(*numbers: int) -> Argument:
    """Words that are known when the launch is planned."""
    return tuple([word for number in numbers for word in (ZERO, number)])


def looked_up(first: int, count: int = 1) -> Argument:
    """Words that so many entries in a row give to each run."""
    return tuple([word for entry in range(first, first + count) for word in (entry, 0)])


class Table:
    """The layout of a table with so many addresses, and then values in these formats of `struct`.

    `slots`, `sends` and `receives` are the entries of the addresses, and `values` has the first entry of each value.
    `pack(0, scratch, *addresses, *numbers)` gives the table of a run.
    """

    __slots__ = ("slots", "sends", "receives", "values", "entries", "pack")

    def __init__(self, slots: int = 0, sends: int = 0, receives: int = 0, formats: Iterable[str] = ()) -> None:
        self.slots = range(FIRST_SLOT, FIRST_SLOT + slots)
        self.sends = range(self.slots.stop, self.slots.stop + sends)
        self.receives = range(self.sends.stop, self.sends.stop + receives)
        self.values: list[int] = []
        self.entries = self.receives.stop
        layout = "=" + "q" * self.entries
        for spelling in formats:
            self.values.append(self.entries)
            self.entries += struct.calcsize(f"={spelling}") // 8
            layout += spelling
        self.pack = struct.Struct(layout).pack
