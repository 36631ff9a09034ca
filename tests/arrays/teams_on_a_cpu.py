"""Lets a GPU's workunits run on a CPU, each thread as a fibre."""

from pathlib import Path

from granum.kernels.translate.unit import Unit


def prelude_with_teams(lanes):
    """To put in the place of `Unit.prelude`."""
    teams, prelude = Path(__file__).with_suffix(".hpp").read_text(), Unit.prelude
    return lambda unit: f"#define LANES {lanes}\n{teams}{prelude(unit)}"
