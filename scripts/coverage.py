"""Writes docs/coverage.md: which names of `numpy.__all__` are Granum's own. Run it after adding a function."""

import sys
import textwrap
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy

PAGE = Path(__file__).parent.parent / "docs" / "coverage.md"
# Granum's own wrappers around NumPy's settings: no array passes through them.
SETTINGS = {"seterr"}


class Coverage(NamedTuple):
    own: list[str]
    borrowed: list[str]
    gathering: list[str]
    other: list[str]
    other_of_numpy: list[str]


def _own_names(granum: ModuleType) -> set[str]:
    """An import such as that of `granum.ma` leaves a name behind, for a module that has no file."""
    modules = {name: value for name, value in vars(granum).items() if isinstance(value, ModuleType)}
    return set(dir(granum)) - {name for name, module in modules.items() if not hasattr(module, "__file__")}


def survey() -> Coverage:
    import granum

    coverage, own_names = Coverage([], [], [], [], []), _own_names(granum)
    for name in sorted(set(numpy.__all__) - {"__version__"}):
        theirs, present = getattr(numpy, name), name in own_names
        if not callable(theirs) or isinstance(theirs, type):
            (coverage.other if present else coverage.other_of_numpy).append(name)
        elif not present:
            coverage.gathering.append(name)
        else:
            (coverage.borrowed if getattr(granum, name) is theirs or name in SETTINGS else coverage.own).append(name)
    return coverage


def _section(title: str, note: str, names: list[str]) -> str:
    listed = textwrap.fill(" ".join(f"`{name}`" for name in names), 120)
    return f"## {title}\n\n{textwrap.fill(note, 120)}\n\n{listed}\n"


def page() -> str:
    own, borrowed, gathering, other, other_of_numpy = survey()
    head = f"""\
# Coverage of NumPy

Every name in `numpy.__all__` exists in Granum. Those that it has no version of
[run through NumPy](libraries.md#what-runs-through-numpy). This page lists them for NumPy {numpy.__version__}.
`python scripts/coverage.py` writes it.

| | on sharded arrays, or without array data | through NumPy |
|---|---|---|
| functions, {len(own) + len(borrowed) + len(gathering)} in all | {len(own)} of Granum's, and {len(borrowed)} of \
NumPy's | {len(gathering)} |
| types, constants and modules | {len(other)} | {len(other_of_numpy)} |
"""
    copies = (
        "Each rank runs NumPy's function on a whole, read-only copy of any Granum array, as `GRANUM_GATHER` allows."
    )
    classes = "The functions of these modules work as those above. The classes are NumPy's, and so are their instances."
    sections = [
        _section("Functions", "These work on Granum's arrays, as `granum.name(x)` or `numpy.name(x)`.", own),
        _section("Functions that are NumPy's own", "These involve no array data.", borrowed),
        _section("Functions that run through NumPy", copies, gathering),
        _section("Types, constants and modules", "The dtypes and constants are NumPy's own objects.", other),
        _section("Types, constants and modules of NumPy's", classes, other_of_numpy),
    ]
    return "\n".join([head, *sections])


if __name__ == "__main__":
    sys.path[0] = str(PAGE.parent.parent)  # the checkout's Granum, whichever is installed
    PAGE.write_text(page())
